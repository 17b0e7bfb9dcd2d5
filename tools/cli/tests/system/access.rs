//! Who may change a group, and who keeps a place at a server that is short of descriptors.

use std::io::{ErrorKind, Read};
use std::net::TcpStream;

use crate::rig::*;

#[test]
#[ignore = "needs ip"]
fn only_the_servers_own_host_or_an_operator_resets_or_deletes_a_group() {
    isolated(|| {
        tool("ip address add 198.18.0.1/32 dev lo");
        tool("ip address add 198.18.0.2/32 dev lo");
        let come_from = |source| tool(&format!("ip route replace local 198.18.0.1 dev lo table local src {source}"));
        run("keygen keys --host 198.18.0.1", 0);
        run("keygen keys --operator ops", 0);
        let plain = "--gapfill 198.18.0.1:7702";
        let [server, client, operator] = ["server", "client", "ops"].map(|it| format!("{plain} --tls-dir keys/{it}"));
        for (server, client, operator) in [(plain, plain, None), (&server, &client, Some(&operator))] {
            let mut publisher = publisher(server);
            publisher.publish(1..=10);
            come_from("198.18.0.2");
            run(&format!("subscribe --group desk --from earliest --count 5 {client}"), 0);
            for change in ["reset desk 2", "delete desk"] {
                run(&format!("groups {change} {client}"), 1).assert_said(&["own host", "--operator"]);
            }
            assert_eq!(run(&format!("groups --json {client}"), 0).lines()[0].number("offset"), 6);
            if let Some(operator) = operator {
                run(&format!("groups reset desk 2 {operator}"), 0);
            }
            come_from("198.18.0.1");
            run(&format!("groups delete desk {client}"), 0);
        }
    });
}

#[test]
fn with_few_descriptors_stuck_clients_make_way_and_subscribers_never_do() {
    isolated(|| {
        tool(&format!("prlimit --pid {} --nofile=100:100", std::process::id()));
        let (mut server, mut publisher) = (gapfill(), publisher("--dir state --no-gapfill"));
        let mut early = reader("");
        publisher.publish([1]);
        early.await_event(1);
        let mut stuck: Vec<_> = (0..60).map(|_| TcpStream::connect(GAPFILL).unwrap()).collect();
        server.await_log("ulimit -n");
        let mut late = reader("--transport tcp");
        late.await_event(1);
        publisher.publish(2..=100);
        publisher.close_input();
        assert_exact(early.await_exit(0), 1..=100);
        assert_exact(late.await_exit(0), 1..=100);
        let mut told = Vec::new();
        for stream in &mut stuck {
            stream.set_nonblocking(true).unwrap();
            let read = stream.read_to_end(&mut told);
            assert!(read.is_ok() || read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock));
        }
        let told = String::from_utf8_lossy(&told);
        assert!(told.contains("ulimit -n") && told.contains("another client needs its place"), "{told:?}");
        assert!(!early.log().contains("turned away") && !server.log().contains("must wait"));
        server.stop(0);
    });
}
