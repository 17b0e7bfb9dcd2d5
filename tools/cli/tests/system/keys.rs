//! With a shared key: every datagram is encrypted, and one without a good tag changes nothing but a counter.

use std::collections::HashSet;
use std::fs;
use std::net::{SocketAddr, UdpSocket};
use std::os::unix::fs::PermissionsExt;

use socket2::{Domain, Socket, Type};
use tickcast_trust::{Decryptor, ENCRYPTION_BYTES, Encryptor, Keys};
use tickcast_wire::internal::{Frame, FrameBuilder, FrameHeader, FrameKind};
use tickcast_wire::*;

use crate::mirror_rings::{mirror, remote_publisher};
use crate::network::publish_until_live;
use crate::rig::*;

const KEY: &str = "--key-file keys/feed.key";
const LINE_B: &str = "239.255.77.2:7701";

fn keys(file: &str) -> Keys {
    let mut feed = Feed::default();
    feed.key_files.push(file.into());
    Keys::load(&feed).unwrap()
}

fn decrypt(datagram: &[u8], group: &str) -> Vec<u8> {
    let (mut decryptor, mut datagram) =
        (Decryptor::new(&keys("keys/feed.key"), group.parse().unwrap()).unwrap(), datagram.to_vec());
    let frames = decryptor.decrypt(&mut datagram, Timestamp::now()).unwrap();
    datagram[frames].into()
}

/// Hears single datagrams of a group, and can send to it.
fn tap(group: &str) -> UdpSocket {
    let (socket, address) = (Socket::new(Domain::IPV4, Type::DGRAM, None).unwrap(), group.parse().unwrap());
    let SocketAddr::V4(group) = address else { unreachable!() };
    socket.set_reuse_address(true).unwrap();
    socket.set_recv_buffer_size(4 << 20).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.bind(&address.into()).unwrap();
    socket.set_multicast_if_v4(&[127, 0, 0, 1].into()).unwrap();
    socket.join_multicast_v4(group.ip(), &[127, 0, 0, 1].into()).unwrap();
    socket.into()
}

fn receive(tap: &UdpSocket) -> Vec<u8> {
    let mut buffer = [0; 9000];
    let length = tap.recv(&mut buffer).unwrap();
    buffer[..length].into()
}

#[test]
fn every_datagram_is_encrypted_within_the_mtu_and_believed() {
    isolated(|| {
        run("keygen keys", 0);
        let feed = format!("{KEY} --multicast {GROUP} --multicast {LINE_B}");
        let (mut salts, mut nonces) = (HashSet::new(), HashSet::new());
        for offload in ["", "--no-udp-offload"] {
            let taps = [GROUP, LINE_B].map(|group| (tap(group), group));
            let mut publisher = publisher(&format!("{feed} {offload}"));
            let mut subscriber = reader(&feed);
            publisher.publish([1]);
            subscriber.await_event(1);
            publisher.publish(2..=1200);
            publisher.close_input();
            assert_exact(subscriber.await_exit(0), 1..=1200);
            assert_eq!(["rejected", "corrupt", "foreign"].map(|name| subscriber.counter(name)), [0; 3]);
            assert!(subscriber.counter("repaired") < 600, "{}", subscriber.stats());
            for (tap, group) in &taps {
                let (mut longest, mut kind) = (0, FrameKind::Data);
                while kind != FrameKind::End {
                    let datagram = receive(tap);
                    let frames = decrypt(&datagram, group);
                    let words: HashSet<_> = frames.chunks(8).collect();
                    assert!(!datagram[32..].chunks(8).any(|word| words.contains(word)), "{datagram:x?}");
                    salts.insert(datagram[8..24].to_vec());
                    assert!(nonces.insert(datagram[8..32].to_vec()));
                    kind = Frame::parse(&frames).unwrap().kind();
                    longest = longest.max(datagram.len());
                }
                assert_eq!(longest, 1472);
            }
            publisher.stop(0);
            assert_eq!(publisher.log().matches("in clear text").count(), 1, "it has no TLS");
        }
        assert!(salts.len() >= 4, "each run and line has its own");
    });
}

#[test]
fn forged_altered_plain_moved_and_recorded_datagrams_change_only_a_counter() {
    isolated(|| {
        run("keygen keys", 0);
        run("keygen keys --key other", 0);
        let (tap, mut publisher, mut subscriber) = (tap(GROUP), publisher(KEY), reader(KEY));
        // It has no key, so it shows what the lie would have done.
        let mut dupe = reader("");
        publisher.publish(1..=10);
        [&mut subscriber, &mut dupe].into_iter().for_each(|it| it.await_event(10));

        let genuine = receive(&tap);
        let session = FrameHeader::peek(&decrypt(&genuine, GROUP)).unwrap().session();
        let (mut builder, mut buffer) = (FrameBuilder::new(session, Channel(0), Seq(11)), [0; 200]);
        assert!(builder.push(&mut buffer, &Tick::new("LIE", Timestamp(1), Quote::new()).unwrap(), 0));
        let length = builder.seal(&mut buffer, Timestamp::now());
        let (lie, now) = (&buffer[..length], Timestamp::now());
        let encrypted = |file, group: &str, time| {
            let mut encryptor = Encryptor::new(&keys(file), group.parse().unwrap()).unwrap().unwrap();
            let mut datagram = vec![0; lie.len() + ENCRYPTION_BYTES];
            encryptor.batch(time).unwrap().encrypt(lie, &mut datagram);
            datagram
        };
        let mut altered = genuine.clone();
        altered[20] ^= 1;
        let datagrams = [
            lie.to_vec(),
            FrameHeader::new(FrameKind::End, session, Channel(0), Seq(11)).mark(now).to_vec(),
            [&genuine[..32], lie, &genuine[genuine.len() - 16..]].concat(),
            [&genuine, lie].concat(),
            [lie, &[1; 4], b"TAG1", &[2; 24]].concat(),
            altered,
            genuine[..genuine.len() - 1].to_vec(),
            Vec::new(),
            encrypted("keys/feed.key", LINE_B, now),
            encrypted("keys/other.key", GROUP, now),
            encrypted("keys/feed.key", GROUP, Timestamp(now.0 - 61_000_000_000)),
        ];
        for datagram in datagrams.iter().cycle().take(99) {
            tap.send_to(datagram, GROUP).unwrap();
        }
        dupe.await_that("believes the lie", |it| it.lines().iter().any(|line| line.field("topic") == Some("LIE")));
        subscriber.await_log("a recording");
        publisher.publish(11..=20);
        publisher.close_input();

        assert_exact(subscriber.await_exit(0), 1..=20);
        assert_eq!(subscriber.counter("rejected"), 99);
        assert_eq!(["corrupt", "foreign", "doubted", "lost"].map(|name| subscriber.counter(name)), [0; 4]);
        subscriber.assert_said(&["not encrypted and have no tag", "forged", "another key", "upgrade the publisher"]);
        assert_eq!(subscriber.log().matches("rejecting").count(), 5, "each reason is told once");
    });
}

#[test]
fn a_wrong_key_is_named_and_a_second_key_is_accepted() {
    isolated(|| {
        run("keygen keys", 0);
        run("keygen keys --key next", 0);
        fs::write("keys/feed.toml", "key_file = ['next.key', 'feed.key']").unwrap();
        let mut publisher = publisher(&format!("{KEY} --dir state"));
        let start = |options| Process::start(&format!("subscribe --gapfill 127.0.0.1:7709 {options}"));
        let [mut keyless, mut wrong, mut both] = ["", "--key-file keys/next.key", "--feed keys/feed.toml"].map(start);
        keyless.await_log("encrypted with a key, and the subscriber has none");
        wrong.await_log("another key");
        let mut last = 0;
        both.await_that("hears the feed", |it| {
            last += 1;
            publisher.publish([last]);
            messages(it.lines()).count() > 0
        });
        for refused in [&mut keyless, &mut wrong] {
            assert!(refused.stop(0).is_empty() && refused.counter("rejected") > 0);
        }
        publisher.stop(0);

        let mut publisher = crate::rig::publisher("--feed keys/feed.toml --dir state");
        publisher.publish([9000]);
        both.await_event(9000);
        both.stop(0);
        assert_eq!(both.counter("rejected"), 0);
        publisher.stop(0);

        let mut historian = Process::start(&format!("subscribe --accept-history --from earliest --until-end {KEY}"));
        historian.await_open();
        run(&format!("replay state --multicast {GROUP} {KEY}"), 0);
        assert_eq!(messages(historian.await_exit(0)).next_back().unwrap().event(), 9000);
        assert!(historian.counter("rejected") == 0 && historian.counter("datagrams") > 0);
    });
}

#[test]
fn a_mirror_with_both_keys_stays_live_through_a_change() {
    isolated(|| {
        run("keygen keys", 0);
        run("keygen keys --key next", 0);
        let copy = mirror(&format!("--key-file keys/next.key {KEY}"));
        let (mut subscriber, mut last) = (Process::start("subscribe --transport shm --from earliest"), 0);
        for key in [KEY, "--key-file keys/next.key"] {
            let mut publisher = remote_publisher(&format!("{key} --dir state"));
            last = publish_until_live(&mut publisher, &mut subscriber, last);
            subscriber.await_event(last);
            publisher.stop(0);
        }
        assert_exact(subscriber.lines(), 1..=last);
        assert!(!copy.log().contains("rejecting"));
    });
}

#[test]
fn keygen_keeps_its_files_private_and_never_overwrites() {
    isolated(|| {
        let made = run("keygen keys", 0);
        let mode = |path: &str| fs::metadata(format!("keys/{path}")).unwrap().permissions().mode() & 0o777;
        assert_eq!(["feed.key", "authority/ca.key", "server/tls.key", "client/tls.key"].map(mode), [0o600; 4]);
        let key = fs::read_to_string("keys/feed.key").unwrap();
        assert!(!made.log().contains(key.trim()));
        for again in ["", "--key feed", "--client server", "--server authority"] {
            run(&format!("keygen keys {again}"), 1).assert_said(&["never overwritten"]);
        }
        assert_eq!(fs::read_to_string("keys/feed.key").unwrap(), key);
        run("keygen keys --client ../risk", 2);
        run("keygen keys --server b --host 10.0.0.5:7702", 2).assert_said(&["no port"]);
        run("keygen elsewhere --client risk", 1).assert_said(&["authority", "first"]);
        mount_tmpfs("full", "16k");
        run("keygen full", 1).assert_said(&["No space"]);
        assert_eq!(fs::read_dir("full").unwrap().count(), 0);

        for command in ["subscribe", "publish --synthetic --dir state"] {
            run(&format!("{command} --key-file absent.key"), 1).assert_said(&["absent.key", "keygen"]);
            run(&format!("{command} --key-file keys/client/tls.key"), 1).assert_said(&["64 hexadecimal"]);
            run(&format!("{command} --tls-dir keys"), 1).assert_said(&["keys/ca.crt"]);
        }
        assert!(!fs::exists("state/state").unwrap(), "a refused start begins no session");
        fs::set_permissions("keys/feed.key", fs::Permissions::from_mode(0o644)).unwrap();
        publisher(KEY).assert_said(&["feed.key", "chmod 600"]);
    });
}
