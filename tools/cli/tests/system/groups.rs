//! Consumer groups through the command, in every mode, while members and gap-fill come and go.

use std::collections::BTreeSet;

use crate::rig::*;

fn member(mode: &str) -> Process {
    reader(&format!("--group desk --mode {mode}"))
}

fn await_group(field: &str, value: u64) {
    await_group_at("", field, value);
}

pub(crate) fn await_group_at(servers: &str, field: &str, value: u64) {
    eventually(&format!("the group's {field} is {value}"), || {
        let mut list = Process::start(&format!("groups --json {servers}"));
        list.await_status();
        list.lines().first().is_some_and(|group| group.field(field) == Some(&value.to_string()))
    });
}

/// All that the members have printed between them, sorted, with any repeats.
pub(crate) fn handled(members: &mut [Process]) -> Vec<u64> {
    let mut events = Vec::new();
    for member in members {
        assert_eq!(count(member.lines(), "lost"), 0);
        events.extend(messages(member.lines()).inspect(|line| line.assert_true_to_its_event()).map(Line::event));
    }
    events.sort_unstable();
    events
}

pub(crate) fn await_handled(members: &mut [Process], last: u64) {
    eventually(&format!("all to {last} is handled"), || BTreeSet::from_iter(handled(members)).into_iter().eq(1..=last));
}

#[test]
fn an_exclusive_group_resumes_and_refuses_others() {
    isolated(|| {
        let mut publisher = publisher("--dir state");
        publisher.publish(1..=200);
        assert_exact(run("subscribe --group desk --from earliest --count 70", 0).lines(), 1..=70);
        let mut second = member("exclusive");
        second.await_event(200);
        run("subscribe --group desk", 1).assert_said(&["desk", "exclusive"]);
        run("subscribe --group desk --mode shared", 1).assert_said(&["desk", "shared"]);
        run("subscribe --group ../desk", 2);
        assert_exact(second.stop(0), 71..=200);
        run("subscribe --group desk EQ/US/IEX/", 1).assert_said(&["desk", "patterns"]);
        publisher.kill();

        let mut publisher = crate::rig::publisher("--dir state");
        publisher.publish(201..=300);
        publisher.close_input();
        assert_exact(member("exclusive").await_exit(0), 201..=300);
    });
}

#[test]
fn a_standby_takes_over_from_a_killed_member_and_from_a_stopped_one() {
    isolated(|| {
        let mut publisher = publisher("--dir state");
        let mut members = [1, 2].map(|count| (member("failover"), await_group("members", count)).0);
        publisher.publish(1..=100);
        await_group("offset", 101);
        assert_exact(members[0].kill(), 1..=100);
        publisher.publish(101..=200);
        await_group("offset", 201);

        let mut third = member("failover");
        await_group("members", 2);
        members[1].pause();
        publisher.publish(201..=300);
        third.await_event(300);
        members[1].resume();
        publisher.publish(301..=400);
        publisher.close_input();
        assert_exact(third.await_exit(0), 201..=400);
        assert_exact(members[1].await_exit(0), 101..=200);
    });
}

/// Members join and leave cleanly, which repeats nothing; then one is stopped, and gap-fill is killed.
fn shares_through_changes(mode: &str, check_shares: impl FnOnce([Vec<u64>; 2])) {
    let (mut server, mut publisher) = (gapfill(), publisher("--dir state --no-gapfill"));
    let mut members = [(); 3].map(|()| member(mode));
    await_group("members", 3);
    // Slots move a moment after a member joins.
    let mut last = 0;
    eventually("two members have a share", || {
        publisher.publish(last + 1..=last + 7);
        last += 7;
        members.iter_mut().filter_map(|member| messages(member.lines()).next().map(drop)).count() >= 2
    });
    members[2].stop(0);
    publisher.publish(last + 1..=last + 300);
    await_group("offset", last + 301);
    assert!(handled(&mut members).into_iter().eq(1..=last + 300), "clean hand-overs repeat nothing");

    let before = members.each_mut().map(|member| member.lines().len());
    publisher.publish(last + 301..=last + 600);
    await_handled(&mut members, last + 600);
    let shares = [0, 1].map(|at| messages(&members[at].lines()[before[at]..]).map(Line::event).collect());
    check_shares(shares);

    members[0].pause();
    publisher.publish(last + 601..=last + 900);
    await_handled(&mut members, last + 900);
    members[0].resume();
    server.kill();
    publisher.publish(last + 901..=last + 1200);
    let _server = gapfill();
    publisher.close_input();
    members[..2].iter_mut().for_each(|member| assert!(!member.await_exit(0).is_empty()));
    await_handled(&mut members, last + 1200);
    await_group("lag", 0);
    assert!(handled(&mut members).into_iter().take_while(|&number| number <= last + 300).eq(1..=last + 300));
}

#[test]
fn a_shared_group_splits_the_messages() {
    isolated(|| shares_through_changes("shared", |shares| assert!(shares.iter().all(|share| share.len() > 100))));
}

#[test]
fn a_key_shared_group_gives_each_topic_to_one_member_in_order() {
    isolated(|| {
        shares_through_changes("key-shared", |shares| {
            let [one, other] = shares.each_ref().map(|share| BTreeSet::from_iter(share.iter().copied().map(topic)));
            assert!(one.is_disjoint(&other) && shares.iter().all(|share| share.is_sorted()));
        });
    });
}
