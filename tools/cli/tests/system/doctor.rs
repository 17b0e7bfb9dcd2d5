//! `tickcast doctor` names each cause, by its own words, while that cause is really there.

use std::net::{TcpListener, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use tickcast_wire::internal::{FrameHeader, FrameKind};
use tickcast_wire::{Channel, Seq, Session, Timestamp};

use crate::network::{add_link, drop_packets};
use crate::rig::*;

/// Runs them all at once. The words must be in the fault if the status is 1. The doctor has a deadline, which a very
/// busy machine can miss, so each has three tries.
#[track_caller]
pub(crate) fn assert_verdicts(cases: &[(&str, i32, &str)]) {
    let (mut left, mut wrong) = (cases.to_vec(), String::new());
    for _ in 0..3 {
        let mut doctors = left
            .iter()
            .map(|(options, ..)| Process::start(&format!("doctor {options}")))
            .collect::<Vec<_>>()
            .into_iter();
        wrong.clear();
        left.retain(|&(options, status, words)| {
            let mut doctor = doctors.next().unwrap();
            let code = doctor.await_status().code();
            let said = doctor.lines().iter().map(|line| line.0.clone() + "\n").collect::<String>() + &doctor.log();
            let is_right = code == Some(status) && said.rsplit("FAIL").next().unwrap().contains(words);
            wrong.extend((!is_right).then(|| format!("`doctor {options}` gave {code:?}, without {words:?}:\n{said}")));
            !is_right
        });
    }
    assert!(left.is_empty(), "{wrong}");
}

#[test]
fn mistakes_in_the_options_are_named() {
    isolated(|| {
        fs::write("two.toml", "[[channel]]\nmulticast = ['239.255.77.1:7701']\ntopics = ['EQ/']\n[[channel]]\nmulticast = ['239.255.77.2:7701']\n").unwrap();
        fs::write("feed.key", "5a".repeat(32)).unwrap();
        fs::write("other.key", "6b".repeat(32)).unwrap();
        let _keyed = publisher("--multicast 239.255.77.3:7701 --gapfill 127.0.0.1:7703 --key-file feed.key");
        let (mut publisher, mut member) = (publisher(""), reader("--group risk"));
        publisher.publish(1..=10);
        member.await_event(10);
        let (_mute, _holder) = (TcpListener::bind("127.0.0.1:7708").unwrap(), UdpSocket::bind("0.0.0.0:7711").unwrap());
        let keyed = |key| format!("--multicast 239.255.77.3:7701 --gapfill 127.0.0.1:7703 {key}");
        assert_verdicts(&[
            // The publisher is idle by now, and every topic quiet.
            ("EQ/US/NYSE/KO --output csv --count 5", 0, "1 of 1 match"),
            ("--transport shm", 0, "shared memory"),
            ("--transport tcp --multicast 239.255.77.9:7701", 0, "would receive"),
            ("EQ/US/NYSE/ EQ/US/IXE/", 0, "try EQ/US/IEX/"),
            ("--gapfill 127.0.0.1:7708 --gapfill 127.0.0.1:7702 EQ/", 0, "1 of 1 match"),
            (&format!("--multicast {GROUP} --multicast 239.255.77.9:7701"), 0, "line B is silent"),
            ("--socket-buffer 1GiB", 0, "net.core.rmem_max=1073741824"),
            (&keyed("--key-file feed.key"), 0, "the tags match"),
            (&keyed("--key-file feed.key"), 0, "in clear text"),
            (&keyed("--key-file other.key"), 1, "another key"),
            (&keyed(""), 1, "the subscriber has none"),
            ("--key-file feed.key", 1, "no tag"),
            ("--interface eth9", 1, "lo (127.0.0.1)"),
            ("--multicast 239.255.77.1:7711", 1, "cannot join"),
            ("--multicast 239.255.77.9:7701", 1, "give --multicast 239.255.77.1:7701"),
            ("--multicast 239.255.77.9:7701 --gapfill 127.0.0.1:7709", 1, "no publisher"),
            ("--feed two.toml EQ/", 1, "the routing differs"),
            ("--gapfill 127.0.0.1:7709", 1, "127.0.0.1:7709 is refused"),
            ("--gapfill 127.0.0.1:7708", 1, "does not answer"),
            ("--gapfill 127.0.0.1:7703", 1, "another feed"),
            ("EQ/US/NYSE", 1, "a prefix ends in /: try EQ/US/NYSE/"),
            ("eq/us/", 1, "case matters: try EQ/US/"),
            ("--from 5000", 1, "has 1 to 10"),
            ("--group risk", 1, "exclusive"),
            ("--core 99999", 1, "CPU 99999"),
        ]);
        publisher.publish([11]);
        member.await_event(11);
    });
}

#[test]
fn a_publisher_that_is_idle_doubled_hung_or_finished() {
    isolated(|| {
        let (mut first, _server) = (publisher("--dir state --no-gapfill"), gapfill());
        assert_verdicts(&[("EQ/", 0, "no topics yet")]);
        let mut rival = publisher("--no-gapfill");
        assert_verdicts(&[("", 1, "two publishers")]);
        rival.kill();
        first.pause();
        assert_verdicts(&[("", 1, "no publisher is running"), ("--transport tcp", 1, "no publisher is running")]);
        first.resume();
        first.publish(1..=10);
        first.close_input();
        first.await_log("published 10");
        let ended =
            [("", 1, "has ended"), ("--transport tcp", 1, "has ended"), ("--from earliest EQ/", 0, "1 of 1 match")];
        assert_verdicts(&ended);
        first.stop(0);
        assert_verdicts(&ended);
    });
}

#[test]
fn another_version_and_a_feed_file_that_never_comes() {
    isolated(|| {
        let mut frame = FrameHeader::new(FrameKind::Heartbeat, Session(1), Channel(0), Seq(1)).mark(Timestamp(1));
        frame[6] = 9;
        tool("mkfifo pipe.toml");
        static DONE: AtomicBool = AtomicBool::new(false);
        thread::spawn(move || {
            let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
            while !DONE.load(Relaxed) {
                socket.send_to(&frame, GROUP).unwrap();
                thread::sleep(Duration::from_millis(50));
            }
        });
        assert_verdicts(&[("", 1, "protocol version 9"), ("--feed pipe.toml", 1, "could not be read in time")]);
        DONE.store(true, Relaxed);
    });
}

#[test]
#[ignore = "needs ip and nft"]
fn firewalls_links_and_cores() {
    isolated(|| {
        add_link();
        tool("ip link set far down");
        let _publishers = [publisher(""), publisher("--multicast 239.255.77.3:7701 --gapfill 127.0.0.1:7703")];
        drop_packets("input", "ip daddr 239.255.77.3");
        drop_packets("input", "tcp dport 7702");
        assert_verdicts(&[
            ("--multicast 239.255.77.3:7701 --gapfill 127.0.0.1:7703", 1, "multicast does not arrive"),
            ("", 1, "TCP to 127.0.0.1:7702 is blocked"),
            ("--interface far", 1, "ip link set far up"),
            ("--interface near", 1, "no carrier"),
        ]);
        tool("nft flush ruleset");
        let mut pinned = Process::start("subscribe --core 0 --wait block");
        pinned.await_open();
        assert_verdicts(&[("--core 0", 0, "CPU 0 is shared")]);
    });
}

#[test]
#[ignore = "needs ip"]
fn a_link_whose_mtu_lets_only_small_datagrams_through() {
    isolated(|| {
        add_link();
        tool("ip link set near gso_max_segs 1");
        tool("ip link set far mtu 1000");
        tool("ip address add 198.18.1.2/24 dev far");
        // Both ends are this host's.
        for (setting, value) in [("far/accept_local", "1"), ("far/rp_filter", "0"), ("all/rp_filter", "0")] {
            fs::write(format!("/proc/sys/net/ipv4/conf/{setting}"), value).unwrap();
        }
        fs::write("fitting.toml", "mtu = 1000\nmulticast = '239.255.77.3:7701'\ngapfill = '127.0.0.1:7703'").unwrap();
        let feeds = ["--gapfill 127.0.0.1:7702", "--feed fitting.toml"];
        let mut publishers = feeds.map(|feed| publisher(&format!("--interface near {feed}")));
        let [too_large, fitting] = feeds.map(|feed| format!("--interface far {feed}"));
        thread::scope(|scope| {
            let cases = [(&*too_large, 1, "MTU may be too low (far has 1000)"), (&*fitting, 0, "would receive")];
            let doctors = scope.spawn(move || assert_verdicts(&cases));
            while !doctors.is_finished() {
                publishers.iter_mut().for_each(|publisher| publisher.publish(1..=100));
                thread::sleep(Duration::from_millis(100));
            }
        });
    });
}
