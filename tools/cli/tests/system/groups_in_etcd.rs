//! Consumer groups that outlive their server: an origin, a mirror and a real etcd, any of which may fail.

use std::fs;

use tickcast_wire::Seq;

use crate::groups::{await_group_at, await_handled, handled};
use crate::rig::*;

const ORIGIN: &str = "--gapfill 127.0.0.1:7702";
const MIRROR: &str = "--gapfill 127.0.0.1:7703";
const BOTH: &str = "--gapfill 127.0.0.1:7702 --gapfill 127.0.0.1:7703";
const PREFIX: &str = "/tickcast/239.255.77.1:7701";

fn server(options: &str) -> Process {
    let mut server = Process::start(&format!("gapfill {options}"));
    server.await_log("listens on");
    server
}

fn mirror(options: &str) -> Process {
    server(&format!("--mirror --dir copy --listen 127.0.0.1:7703 {ORIGIN} {options}"))
}

/// The origin's server, the mirror and the publisher.
fn feed(origins_etcd: &str, mirrors_etcd: &str) -> [Process; 3] {
    let origin = server(&format!("--dir state --etcd {origins_etcd}"));
    [origin, mirror(&format!("--etcd {mirrors_etcd}")), publisher("--dir state --no-gapfill")]
}

fn member(servers: &str, options: &str) -> Process {
    Process::start(&format!("subscribe --group desk --from earliest {servers} {options}"))
}

fn await_claim(etcd: &Cluster, port: &str) {
    eventually(&format!("the server on port {port} has the group"), || {
        etcd.control(&format!("get {PREFIX}/claims/desk --print-value-only")).contains(port)
    });
}

#[test]
fn a_mirror_with_no_etcd_refuses_groups_and_members_pass_it_by() {
    isolated(|| {
        let (mut publisher, _mirror) = (publisher("--dir state"), mirror(""));
        publisher.publish(1..=20);
        run(&format!("subscribe --group desk {MIRROR}"), 1).assert_said(&["is a mirror", "--etcd"]);
        run(&format!("groups {MIRROR}"), 1).assert_said(&["is a mirror"]);
        let mirror_first = format!("{MIRROR} {ORIGIN}");
        assert_exact(member(&mirror_first, "--count 20").await_exit(0), 1..=20);
        await_group_at(&mirror_first, "offset", 21);
    });
}

#[test]
#[ignore = "needs etcd"]
fn members_follow_their_group_when_its_server_is_killed() {
    isolated(|| {
        let etcd = Cluster::start(1);
        let [mut origin, _mirror, mut publisher] = feed(&etcd.urls(), &etcd.urls());
        let first = member(BOTH, "--mode shared");
        await_claim(&etcd, "7702");
        let mut members = [first, member(&format!("{MIRROR} {ORIGIN}"), "--mode shared")];
        await_group_at(MIRROR, "members", 2);
        run(&format!("subscribe --group desk --mode shared --give-up 300ms {MIRROR}"), 1)
            .assert_said(&["in use on the server at 127.0.0.1:7702"]);
        publisher.publish(1..=300);
        await_group_at(MIRROR, "offset", 301);

        publisher.publish(301..=400);
        origin.kill();
        publisher.publish(401..=600);
        await_handled(&mut members, 600);
        await_claim(&etcd, "7703");
        await_group_at(BOTH, "offset", 601);
        assert!(handled(&mut members).into_iter().take_while(|&number| number <= 300).eq(1..=300));
    });
}

#[test]
#[ignore = "needs etcd"]
fn a_group_outlives_a_server_that_is_cut_off_and_then_a_member_of_etcd() {
    isolated(|| {
        let mut etcd = Cluster::start(3);
        let lone = (etcd.leader() + 1) % 3;
        let [mut origin, _mirror, mut publisher] = feed(&Cluster::url(lone), &etcd.urls());
        // Each knows one server, so both would be active if the two servers did not exclude each other.
        let mut stranded = member(ORIGIN, "--mode failover");
        publisher.publish(1..=100);
        await_group_at(ORIGIN, "offset", 101);
        let mut heir = member(MIRROR, "--mode failover --give-up 1m");
        heir.await_log("in use on the server");

        etcd.signal(lone, libc::SIGSTOP);
        let mut last = 100;
        heir.await_that("takes over", |heir| {
            last += 1;
            publisher.publish([last]);
            messages(heir.lines()).count() > 0
        });
        let stopped_at = messages(stranded.lines()).count() as u64;
        publisher.publish(last + 1..=last + 100);
        await_group_at(MIRROR, "offset", last + 101);
        origin.await_log("lost touch with etcd");
        etcd.signal(lone, libc::SIGCONT);

        eventually("the member is back", || etcd.is_healthy());
        etcd.kill(etcd.leader());
        publisher.publish(last + 101..=last + 200);
        await_group_at(MIRROR, "offset", last + 201);
        assert_exact(stranded.kill(), 1..=stopped_at);
        // The stranded member went on for its lease, but none of that was acknowledged.
        assert!(stopped_at > 100);
        assert_exact(heir.stop(0), 101..=last + 200);
    });
}

#[test]
#[ignore = "needs etcd"]
fn a_server_that_has_lost_its_claim_stores_nothing() {
    isolated(|| {
        let etcd = Cluster::start(1);
        let (mut publisher, mut member) = (publisher(&format!("--dir state --etcd {}", etcd.urls())), member("", ""));
        publisher.publish(1..=100);
        await_group_at("", "offset", 101);
        // Its lease is still good, so only the conditions of its writes stand in its way.
        etcd.control(&format!(r#"put {PREFIX}/claims/desk {{"gapfill":"rival:1","version":1}}"#));
        publisher.publish(101..=200);
        member.await_log("in use on the server at rival:1");
        await_group_at("", "offset", 101);
        etcd.control(&format!("del {PREFIX}/claims/desk"));
        await_group_at("", "offset", 201);
        assert_exact(member.stop(0), 1..=200);
    });
}

#[test]
#[ignore = "needs etcd"]
fn with_etcd_down_nothing_is_acknowledged_and_the_feed_goes_on() {
    isolated(|| {
        let mut etcd = Cluster::start(1);
        let mut publisher = publisher(&format!("--dir state --etcd {}", etcd.urls()));
        let (mut patient, mut plain) = (member("", ""), reader(""));
        let mut leaving = Process::start("subscribe --group other --from earliest");
        publisher.publish(1..=100);
        await_group_at("", "offset", 101);
        leaving.await_event(100);

        etcd.kill(0);
        publisher.publish(101..=200);
        leaving.await_event(200);
        leaving.stop(1);
        leaving.assert_said(&["etcd"]);
        run("groups", 1).assert_said(&["etcd is unavailable"]);
        run("subscribe --group third --give-up 300ms", 1).assert_said(&["etcd is unavailable"]);
        publisher.await_log("lost touch with etcd");
        publisher.publish(201..=300);
        plain.await_event(300);

        etcd.restart(0);
        await_group_at("", "offset", 301);
        assert_exact(patient.stop(0), 1..=300);
        let mut again = run("subscribe --group other --count 1", 0);
        assert!(messages(again.lines()).next().unwrap().event() <= 101);
    });
}

#[test]
#[ignore = "needs etcd"]
fn offsets_move_from_a_directory_and_any_server_resets_and_deletes_them() {
    isolated(|| {
        let (mut alone, mut publisher) = (gapfill(), publisher("--dir state --no-gapfill"));
        publisher.publish(1..=100);
        assert_exact(member("", "--count 40").await_exit(0), 1..=40);
        alone.stop(0);
        let file = fs::read_to_string("state/groups/desk.offsets").unwrap();
        fs::write("state/groups/torn.offsets", &file[..50]).unwrap();

        let etcd = Cluster::start(1);
        let option = format!("--etcd {}", etcd.urls());
        let (mut origin, _mirror) = (server(&format!("--dir state {option}")), mirror(&option));
        origin.await_log("group desk have moved");
        assert_eq!(etcd.control(&format!("get {PREFIX}/offsets/desk --print-value-only")), file + "\n");
        assert_exact(member(MIRROR, "--count 10").await_exit(0), 41..=50);
        assert_exact(member(ORIGIN, "--count 10").await_exit(0), 51..=60);
        run("subscribe --group torn", 1).assert_said(&["its record in etcd is damaged"]);
        run(&format!("groups reset desk 7 {MIRROR}"), 0);
        assert_exact(member(ORIGIN, "--count 1").await_exit(0), 7..=7);
        run(&format!("groups delete desk {MIRROR}"), 0);
        run("groups delete torn", 0);
        run("groups delete torn", 1).assert_said(&["there is no group torn"]);

        origin.stop(0);
        run("groups --dir state", 1).assert_said(&["kept in etcd"]);
        let mut forgetful = gapfill();
        run("subscribe --group desk", 1).assert_said(&["kept in etcd"]);
        forgetful.stop(0);
        let _origin = server(&format!("--dir state {option}"));
        run("groups", 0).assert_said(&["there are no groups"]);
    });
}

#[test]
#[ignore = "needs etcd"]
fn an_offset_from_an_era_that_no_server_has_gives_a_break() {
    isolated(|| {
        let etcd = Cluster::start(1);
        let lead = |dir| publisher(&format!("--dir {dir} --standby --etcd {}", etcd.urls()));
        let mut first = lead("first");
        first.publish(1..=100);
        assert_exact(member("", "--count 40").await_exit(0), 1..=40);
        first.stop(0);

        let mut second = lead("second");
        second.publish(101..=110);
        let mut resumed = member("", "--count 10");
        let lines = resumed.await_exit(3);
        let breaks = lines.iter().filter(|line| line.is("break")).map(|it| (it.number("after"), it.number("next")));
        assert_eq!(Vec::from_iter(breaks), [(40, Seq::first_of_era(1).0)]);
        assert_exact(lines, 101..=110);
        await_group_at("", "offset", Seq::first_of_era(1).0 + 10);
    });
}
