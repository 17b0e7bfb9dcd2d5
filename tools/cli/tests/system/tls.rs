//! Gap-fill behind TLS: every client works through it, every mistake is named, and nobody crowds the others out.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use rcgen::{CertificateParams, CertifiedIssuer, KeyPair};
use socket2::{Domain, Socket, Type};

use crate::rig::*;

const SERVER: &str = "--tls-dir keys/server";
const CLIENT: &str = "--tls-dir keys/client";

fn connect_from(source: [u8; 4]) -> TcpStream {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from((source, 0)).into()).unwrap();
    socket.connect(&GAPFILL.parse::<SocketAddr>().unwrap().into()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.into()
}

fn said_before_closing(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into()
}

#[test]
fn every_kind_of_client_works_over_tls() {
    isolated(|| {
        run("keygen keys", 0);
        run("keygen keys --client risk", 0);
        let (mut publisher, mut server) =
            (publisher("--dir state --no-gapfill"), Process::start(&format!("gapfill --dir state {SERVER}")));
        server.await_log("listens on");
        let mut follower = reader(&format!("{CLIENT} --transport tcp --gapfill localhost:7702"));
        let mut member = reader("--tls-dir keys/risk --group risk");
        let mut lossy = reader(&format!("{CLIENT} --socket-buffer 4KiB"));
        publisher.publish([1]);
        lossy.await_event(1);
        publish_past(&mut lossy, &mut publisher, &mut follower, (2, 10_000));
        publisher.close_input();
        for subscriber in [&mut follower, &mut member, &mut lossy] {
            assert_exact(subscriber.await_exit(0), 1..=10_000);
        }
        assert!(lossy.counter("kernel_drops") > 0 && lossy.counter("requests") > 0, "{}", lossy.stats());
        assert_exact(run(&format!("replay {GAPFILL} {CLIENT}"), 0).lines(), 1..=10_000);
        run(&format!("verify localhost:7702 {CLIENT}"), 0);
        run(&format!("analyze --replay {GAPFILL} --window tumbling:1h --output none {CLIENT}"), 0);
        run(&format!("groups delete risk {SERVER}"), 0).assert_said(&["deleted group risk"]);
    });
}

#[test]
fn a_mirror_has_the_key_and_is_both_client_and_server() {
    isolated(|| {
        run("keygen keys --host localhost", 0);
        run("keygen keys --server mirror --host 127.0.0.1", 0);
        let mut publisher = publisher(&format!("{SERVER} --key-file keys/feed.key"));
        publisher.publish(1..=100);
        let _mirror = Process::start(
            "gapfill --mirror --dir copy --listen 127.0.0.1:7703 --gapfill localhost:7702 --tls-dir keys/mirror \
             --key-file keys/feed.key",
        );
        let mut follower = reader(&format!("{CLIENT} --transport tcp --gapfill 127.0.0.1:7703"));
        follower.await_event(100);
        publisher.publish(101..=200);
        publisher.close_input();
        assert_exact(follower.await_exit(0), 1..=200);
        run("replay 127.0.0.1:7703", 1).assert_said(&["requires TLS"]);
    });
}

/// Directories `name` for each, from one authority, whose certificates ended in that year.
fn certify(identities: [(&str, i32); 2]) {
    let authority = CertifiedIssuer::self_signed(CertificateParams::default(), KeyPair::generate().unwrap()).unwrap();
    for (name, last_year) in identities {
        let (mut params, key) = (CertificateParams::new(["127.0.0.1".into()]).unwrap(), KeyPair::generate().unwrap());
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let certificate = params.signed_by(&key, &authority).unwrap().pem();
        fs::create_dir(name).unwrap();
        for (file, text) in [("ca.crt", authority.pem()), ("tls.crt", certificate), ("tls.key", key.serialize_pem())] {
            fs::write(format!("{name}/{file}"), text).unwrap();
        }
    }
}

#[test]
fn each_mistake_is_named_by_each_client_and_nothing_is_served() {
    isolated(|| {
        run("keygen keys", 0);
        run("keygen keys --server far --host far.example", 0);
        run("keygen other", 0);
        // It trusts the server, which does not trust it.
        fs::copy("keys/client/ca.crt", "other/client/ca.crt").unwrap();
        certify([("current", 4000), ("expired", 2001)]);
        let cases = [
            (SERVER, "", "requires TLS", "does not speak TLS"),
            ("", CLIENT, "does not speak TLS", "closed gap-fill client"),
            (SERVER, "--tls-dir other/server", "not from the authority", "does not trust"),
            (SERVER, "--tls-dir other/client", "does not trust the authority", "not from the authority"),
            ("--tls-dir keys/far", CLIENT, "does not name 127.0.0.1", "--host"),
            (CLIENT, CLIENT, "not a server's", "--server"),
            ("--tls-dir expired", "--tls-dir current", "its TLS certificate has expired", "this side's"),
            ("--tls-dir current", "--tls-dir expired", "this side's TLS certificate has expired", "has expired"),
        ];
        for (server, client, cause, logged) in cases {
            let mut publisher = publisher(server);
            publisher.publish(1..=10);
            for command in [&format!("replay {GAPFILL}"), "groups"] {
                run(&format!("{command} {client}"), 1).assert_said(&[cause]);
            }
            let mut subscriber = reader(&format!("--transport tcp {client}"));
            subscriber.await_log(cause);
            publisher.await_log(logged);
            assert!(subscriber.kill().is_empty());
            publisher.kill();
        }
        fs::copy("keys/server/tls.key", "keys/client/tls.key").unwrap();
        run(&format!("subscribe {CLIENT}"), 1).assert_said(&["must be the key of tls.crt"]);
    });
}

#[test]
fn stalled_handshakes_take_no_place_and_are_closed() {
    isolated(|| {
        run("keygen keys", 0);
        let mut publisher = publisher(&format!("{SERVER} --max-connections 4"));
        let mut stalled: Vec<_> = (0..50).map(|_| connect_from([127, 0, 0, 1])).collect();
        stalled.iter_mut().step_by(2).for_each(|stream| stream.write_all(&[22, 3, 1, 2, 0, 1]).unwrap());
        publisher.publish(1..=100);
        publisher.close_input();
        assert_exact(reader(&format!("{CLIENT} --transport tcp")).await_exit(0), 1..=100);
        stalled.into_iter().for_each(|stream| assert_eq!(said_before_closing(stream), ""));
        publisher.await_log("did not finish the TLS handshake");
    });
}

#[test]
fn the_limits_are_set_by_options_and_one_address_cannot_take_every_place() {
    isolated(|| {
        run("gapfill --dir state --connection-buffer 1KiB", 2).assert_said(&["32KiB"]);
        let mut publisher = publisher("--max-connections 8 --connection-buffer 32KiB");
        publisher.publish(1..=3000);
        publisher.close_input();
        let _greedy: Vec<_> = (0..6).map(|_| connect_from([127, 0, 0, 2])).collect();
        assert!(said_before_closing(connect_from([127, 0, 0, 2])).contains("6 connections from 127.0.0.2"));
        let rest: Vec<_> = (0..2).map(|_| connect_from([127, 0, 0, 3])).collect();
        let mut late = reader("");
        late.await_log("--max-connections");
        drop(rest);
        assert_exact(late.await_exit(0), 1..=3000);
    });
}
