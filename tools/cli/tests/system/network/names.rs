//! Gap-fill names that move, fail, hang or have several addresses. Each test has its own `/etc/hosts`, and its only name
//! server is on its own loopback.

use std::fs;
use std::net::UdpSocket;

use crate::doctor::assert_verdicts;
use crate::rig::*;

/// Any other name fails at once, or hangs while a socket holds the name server's port.
fn use_hosts(text: &str) {
    cover_file("/etc/hosts", "hosts", text);
    cover_file("/etc/nsswitch.conf", "nsswitch", "hosts: files dns\n");
    cover_file("/etc/resolv.conf", "resolv", "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n");
}

#[test]
fn subscribers_and_a_mirror_follow_a_name_that_appears_and_moves() {
    isolated(|| {
        use_hosts("");
        // They hear no multicast, so all that they get has come from the name.
        let names = "--gapfill feed:7702 --gapfill unknown:7702 --gapfill copy:7702";
        let mirror = format!("gapfill --mirror --dir copy --listen 127.0.0.9:7702 {names}");
        let mut mirror = Process::start(&mirror);
        let mut subscribers = ["", "--transport tcp"].map(|how| reader(&format!("--gapfill feed:7702 {how}")));
        subscribers[0].await_log("cannot look up the gap-fill server feed:7702");
        mirror.await_log("cannot look up the gap-fill server unknown:7702");
        for (host, last) in [("127.0.0.2", 100), ("127.0.0.3", 200)] {
            fs::write("hosts", format!("{host} feed\n127.0.0.9 copy\n")).unwrap();
            let mut publisher = publisher("--dir state --no-multicast --gapfill unknown:7702 --gapfill feed:7702");
            publisher.assert_said(&[&format!("gap-fill at {host}:7702")]);
            publisher.publish(last - 99..=last);
            subscribers.iter_mut().for_each(|subscriber| subscriber.await_event(last));
            reader("--transport tcp --gapfill copy:7702").await_event(last);
            publisher.kill();
        }
        subscribers.iter_mut().for_each(|subscriber| assert_exact(subscriber.kill(), 1..=200));
    });
}

#[test]
fn a_resolver_that_hangs_stops_no_command_and_stays_off_the_pinned_core() {
    isolated(|| {
        use_hosts("127.0.0.2 feed\n");
        let name_server = UdpSocket::bind("127.0.0.1:53").unwrap();
        let names = "--gapfill hangs:7702 --gapfill feed:7702";
        let mut publisher = publisher(&format!("--dir state {names}"));
        let mut subscriber = reader(&format!("{names} --core 0 --wait block"));
        let _mirror = Process::start(&format!("gapfill --mirror --dir copy --listen 127.0.0.9:7702 {names}"));
        publisher.publish(1..=100);
        subscriber.await_event(100);
        subscriber.await_log("hangs:7702: the resolver does not answer");
        assert!(wait_readable(std::os::fd::AsRawFd::as_raw_fd(&name_server), PATIENCE));
        let resolvers = subscriber.threads("resolver");
        let is_pinned = |status: &String| status.contains("Cpus_allowed_list:\t0\n");
        let has_one_cpu = is_pinned(&fs::read_to_string("/proc/self/status").unwrap());
        assert!(resolvers.len() == 2 && (has_one_cpu || !resolvers.iter().any(is_pinned)), "{resolvers:?}");

        let commands = ["topics", "top --once", "groups list"].map(|it| Process::start(&format!("{it} {names}")));
        commands.into_iter().for_each(|mut command| _ = command.await_exit(0));
        assert_verdicts(&[(names, 0, "hangs:7702 takes too long")]);
        reader("--transport tcp --gapfill 127.0.0.9:7702").await_event(100);
        publisher.close_input();
        assert_exact(subscriber.await_exit(0), 1..=100);
    });
}

#[test]
fn each_address_of_a_name_is_tried() {
    isolated(|| {
        use_hosts("127.0.0.2 feed\n127.0.0.3 feed\n::1 feed\n");
        // Older C libraries give only the first line without it.
        if fs::exists("/etc/host.conf").unwrap() {
            cover_file("/etc/host.conf", "host.conf", "multi on\n");
        }
        let mut subscriber = reader("--transport tcp --gapfill feed:7702");
        for (host, last) in [("127.0.0.3", 100), ("[::1]", 200), ("127.0.0.2", 300)] {
            let mut publisher = publisher(&format!("--dir state --gapfill {host}:7702"));
            publisher.publish(last - 99..=last);
            subscriber.await_event(last);
            run("groups list --gapfill feed:7702", 0);
            if last == 200 {
                assert_verdicts(&[("--gapfill unknown:7702 --gapfill feed:7702", 0, "feed answers")]);
            }
            publisher.kill();
        }
        assert_exact(subscriber.kill(), 1..=300);
        run("publish - --gapfill 198.18.0.1:7702 --gapfill unknown:7702", 1).assert_said(&["look up", "unknown:7702"]);
    });
}

#[test]
#[ignore = "needs etcd"]
fn a_standby_starts_with_an_unknown_name_and_takes_over_while_none_resolves() {
    isolated(|| {
        use_hosts("127.0.0.2 a\n127.0.0.3 b\n");
        let etcd = Cluster::start(1);
        let candidate = |own: &str| {
            let options = format!("--dir {own} --gapfill unknown:7702 --gapfill {own}:7702 --ring-size 4MiB");
            Process::start(&format!("publish - --standby --etcd {} --linger 100ms {options}", etcd.urls()))
        };
        let mut a = candidate("a");
        a.await_log("publishing session");
        let mut b = candidate("b");
        b.await_log("the publisher at a:7702 leads");
        a.publish(1..=100);
        reader("--transport tcp --gapfill b:7702").await_event(100);
        fs::write("hosts", "").unwrap();
        a.close_input();
        b.await_log("gap-fill at 127.0.0.3:7702");
    });
}
