//! The rules of groups, one case at a time.

use std::time::Duration;

use tickcast_gapfill::internal::ConnectionId;
use tickcast_wire::internal::FrameKind;
use tickcast_wire::internal::control::{Refusal, Reply, Request};
use tickcast_wire::{Channel, Mode, Seq, Session};

use crate::rig::{Received, Source};
use crate::world::{Assignment, COMMITTED, JOIN_ID, World, assignment, commit, join, renew};

const ALL: u64 = u64::MAX;

impl World {
    fn member(&mut self, mode: Mode) -> (ConnectionId, Assignment) {
        let connection = self.connect();
        (connection, assignment(&self.ask(connection, &join(self.source.session(), "desk", mode, "EQ/>"))))
    }

    #[track_caller]
    fn assert_refused(&mut self, connection: ConnectionId, request: &Request, refusal: Refusal, words: &[&str]) {
        let received = self.ask(connection, request);
        let (_, found, why) = received[0].refusal();
        assert!(received.len() == 1 && found == refusal && words.iter().all(|word| why.contains(word)), "{received:?}");
    }

    /// Lets time pass while some members renew. Gives what the first of them received.
    fn renewing(&mut self, members: &[(ConnectionId, u64)], milliseconds: u64) -> Vec<Received> {
        let mut received = Vec::new();
        for _ in 0..milliseconds / 250 {
            self.pass(250);
            members.iter().for_each(|&(member, generation)| self.send(member, &renew(generation)));
            received.extend(self.receive(members[0].0));
        }
        received.retain(|received| !matches!(received, Received::Reply(Reply::Renewed { .. })));
        received
    }
}

#[test]
fn exclusive_refuses_a_second_until_the_first_is_past_its_lease() {
    let mut world = World::new();
    let ((first, own), second) = (world.member(Mode::Exclusive), world.connect());
    assert_eq!((own.slots, own.offsets), (ALL, [0; 64]));
    world.assert_refused(second, &join(Session(1), "desk", Mode::Exclusive, "EQ/>"), Refusal::GroupConflict, &["desk"]);
    world.pass(5000);
    assert_eq!(world.ask(first, &commit(own.generation, ALL, 40)), [COMMITTED], "nobody else wants its slots");
    assert_eq!(world.member(Mode::Exclusive).1.offsets, [40; 64]);
    assert!(matches!(world.receive(first)[0].refusal(), (JOIN_ID, Refusal::Replaced, _)));
    world.assert_refused(first, &commit(own.generation, ALL, 50), Refusal::Replaced, &[]);
}

#[test]
fn failover_goes_to_the_longest_standing_at_once_when_the_owner_closes() {
    let mut world = World::new();
    let [(first, own), (second, waiting), (third, _)] = [(); 3].map(|()| world.member(Mode::Failover));
    assert_eq!((own.slots, waiting.slots), (ALL, 0));
    world.assert_refused(second, &commit(waiting.generation, 1, 9), Refusal::Replaced, &["slot 0"]);
    world.server.disk.stalled = true;
    world.send(first, &commit(own.generation, ALL, 30));
    world.server.close(first);
    let taken = assignment(&world.receive(second));
    assert_eq!((taken.slots, taken.offsets, world.receive(third)), (ALL, [30; 64], vec![]));
}

#[test]
fn a_member_that_does_not_renew_is_replaced_and_may_join_again() {
    let mut world = World::new();
    let [(stuck, own), (standby, waiting)] = [(); 2].map(|()| world.member(Mode::Failover));
    assert_eq!(world.renewing(&[(standby, waiting.generation)], 2500), []);
    assert_eq!(world.ask(stuck, &commit(own.generation, ALL, 7)), [COMMITTED], "but it renews nothing");
    assert_eq!(assignment(&world.renewing(&[(standby, waiting.generation)], 750)).slots, ALL);
    assert!(matches!(world.receive(stuck)[0].refusal(), (JOIN_ID, Refusal::Replaced, _)));
    world.assert_refused(stuck, &commit(own.generation, ALL, 9), Refusal::Replaced, &[]);
    assert_eq!(assignment(&world.ask(stuck, &join(Session(1), "desk", Mode::Failover, "EQ/>"))).slots, 0);
    world.server.close(standby);
    assert_eq!(assignment(&world.receive(stuck)).slots, ALL);
    world.assert_refused(stuck, &commit(own.generation, ALL, 9), Refusal::Replaced, &["generation"]);
}

#[test]
fn a_stop_of_the_server_costs_nobody_a_lease() {
    let mut world = World::new();
    let [(owner, _), (standby, waiting)] = [(); 2].map(|()| world.member(Mode::Failover));
    world.now += Duration::from_secs(60);
    assert_eq!(world.renewing(&[(standby, waiting.generation)], 500), []);
    assert_eq!(world.receive(owner), []);
}

#[test]
fn a_slot_moves_only_once_it_is_released_and_brings_the_last_commit() {
    let mut world = World::new();
    let [(first, own), (second, waiting)] = [(); 2].map(|()| world.member(Mode::Shared));
    let kept = assignment(&world.receive(first));
    assert_eq!((kept.slots.count_ones(), waiting.slots), (32, 0));
    world.ask(first, &renew(own.generation));
    assert_eq!(world.receive(second), [], "that renewal is of the old generation");
    world.send(first, &commit(kept.generation, ALL, 55));
    world.ask(first, &renew(kept.generation));
    let given = assignment(&world.receive(second));
    assert_eq!((given.slots, given.offsets), (!kept.slots, [55; 64]));
    world.assert_refused(first, &commit(kept.generation, ALL, 60), Refusal::Replaced, &[]);

    world.member(Mode::Shared);
    let [of_first, of_second] = [first, second].map(|member| assignment(&world.receive(member)).slots);
    assert_eq!((of_first & !kept.slots, of_second & !given.slots), (0, 0), "nothing moves between these two");
    assert_eq!((of_first | of_second).count_ones(), 43);
}

#[test]
fn a_member_that_renews_but_never_releases_is_replaced() {
    let mut world = World::new();
    let [(first, own), (second, waiting)] = [(); 2].map(|()| world.member(Mode::KeyShared));
    let received = world.renewing(&[(second, waiting.generation), (first, own.generation)], 3250);
    assert_eq!(assignment(&received).slots, ALL);
}

#[test]
fn a_member_that_is_still_working_is_given_time_to_release() {
    let mut world = World::new();
    let [(first, own), (second, waiting)] = [(); 2].map(|()| world.member(Mode::KeyShared));
    for _ in 0..20 {
        world.ask(first, &Request::Renew { id: 72, generation: own.generation, working: true });
        assert_eq!(world.renewing(&[(second, waiting.generation)], 500), []);
    }
    assert_eq!(assignment(&world.renewing(&[(second, waiting.generation)], 3250)).slots, ALL);
}

#[test]
fn a_group_remembers_its_snapshot_until_every_slot_is_past_it() {
    let mut world = World::new();
    let mut request = join(Session(1), "desk", Mode::Exclusive, "EQ/>");
    let Request::Join { snapshot_at, .. } = &mut request else { unreachable!() };
    snapshot_at.push((Channel(0), Seq(90)));
    let pending = Received::Reply(Reply::SnapshotAt { id: JOIN_ID, channel: Channel(0), next: Seq(90) });
    for (offset, slots, committed) in [(1, ALL, 50), (50, ALL - 1, 95), (50, ALL, 95), (95, ALL, 95)] {
        let member = world.connect();
        let received = world.ask(member, &request);
        assert_eq!((assignment(&received).offsets[0], received.contains(&pending)), (offset, offset < 90));
        world.send(member, &commit(assignment(&received).generation, slots, committed));
        world.pass(100);
        assert!(world.receive(member).contains(&COMMITTED));
        world.restart();
    }
}

#[test]
fn members_must_agree_and_an_empty_group_checks_only_its_patterns() {
    let mut world = World::new();
    let ((member, own), other) = (world.member(Mode::KeyShared), world.connect());
    let conflict = Refusal::GroupConflict;
    world.assert_refused(
        other,
        &join(Session(1), "desk", Mode::Failover, "EQ/>"),
        conflict,
        &["key-shared", "failover"],
    );
    world.assert_refused(other, &join(Session(1), "desk", Mode::KeyShared, "FX/>"), conflict, &["EQ/>", "FX/>"]);
    world.assert_refused(other, &join(Session(1), "../x", Mode::Shared, ""), Refusal::BadRequest, &["../x"]);
    world.send(member, &commit(own.generation, ALL, 20));
    world.send(member, &commit(own.generation, 0b110, 90));
    world.server.close(member);
    world.assert_refused(other, &join(Session(1), "desk", Mode::KeyShared, "FX/>"), conflict, &["EQ/>", "reset"]);
    assert_eq!(world.member(Mode::Shared).1.offsets, [20; 64], "a slot means something else now, so none is ahead");
}

#[test]
fn an_offset_never_moves_back_or_into_the_future() {
    let mut world = World::new();
    let (member, own) = world.member(Mode::Exclusive);
    world.assert_refused(member, &commit(own.generation, ALL, 102), Refusal::BadRequest, &["102", "101"]);
    for offset in [101, 5] {
        assert_eq!(world.ask(member, &commit(own.generation, ALL, offset)), [COMMITTED]);
    }
    world.restart();
    let again = world.member(Mode::Exclusive).1;
    assert_eq!((again.slots, again.offsets), (ALL, [101; 64]));
}

#[test]
fn nothing_is_acknowledged_or_complete_until_it_is_synced() {
    let mut world = World::new();
    world.source.mark(FrameKind::End);
    let (member, own) = world.member(Mode::Exclusive);
    let renewed = |complete| [Received::Reply(Reply::Renewed { id: 72, complete })];
    world.server.disk.stalled = true;
    assert_eq!(world.ask(member, &commit(own.generation, ALL, 101)), []);
    assert_eq!(world.ask(member, &renew(own.generation)), renewed(false));
    (world.server.disk.stalled, world.server.disk.failing) = (false, true);
    assert_eq!(world.receive(member)[0].refusal().1, Refusal::Storage);
    world.assert_refused(member, &commit(own.generation, ALL, 101), Refusal::Storage, &[]);
    world.server.disk.failing = false;
    assert_eq!(world.ask(member, &commit(own.generation, ALL, 101)), [COMMITTED]);
    assert_eq!(world.ask(member, &renew(own.generation)), renewed(true));
}

#[test]
fn after_a_restart_the_first_member_back_waits_a_moment_for_the_rest() {
    let mut world = World::new();
    let (member, own) = world.member(Mode::Shared);
    assert_eq!(world.ask(member, &commit(own.generation, ALL, 10)), [COMMITTED]);
    world.restart();
    let (first, waiting) = world.member(Mode::Shared);
    world.pass(300);
    let (second, _) = world.member(Mode::Shared);
    world.pass(500);
    let shares = [first, second].map(|member| assignment(&world.receive(member)).slots.count_ones());
    assert_eq!((waiting.slots, shares), (0, [32, 32]));
}

#[test]
fn a_new_session_ends_memberships_and_its_old_offsets_are_an_error() {
    let mut world = World::new();
    let (member, own) = world.member(Mode::Exclusive);
    assert_eq!(world.ask(member, &commit(own.generation, ALL, 10)), [COMMITTED]);
    world.source = Source::in_memory(2, 1 << 20);
    world.show();
    world.pass(200);
    assert!(matches!(world.receive(member)[0].refusal(), (JOIN_ID, Refusal::WrongSession, _)));
    let again = join(Session(2), "desk", Mode::Exclusive, "EQ/>");
    world.assert_refused(member, &again, Refusal::BadOffset, &["desk", "00000001", "00000002"]);
}

#[test]
fn members_and_groups_past_their_limits_are_refused() {
    let mut world = World::new();
    for _ in 0..256 {
        world.member(Mode::Failover);
    }
    let late = world.connect();
    world.assert_refused(late, &join(Session(1), "desk", Mode::Failover, "EQ/>"), Refusal::Full, &["256"]);
    for number in 1..4096 {
        let connection = world.connect();
        world.send(connection, &join(Session(1), &format!("g{number}"), Mode::Exclusive, ""));
    }
    world.assert_refused(late, &join(Session(1), "more", Mode::Exclusive, ""), Refusal::Full, &["4096"]);
}

#[test]
fn each_of_a_groups_channels_has_offsets_of_its_own() {
    let (mut world, rings) = (World::new(), [(); 2].map(|()| Source::in_memory(1, 0).ring.reader()));
    world.source.info.multicast.resize(3, Vec::new());
    world.server.show(world.source.info.clone(), [world.source.ring.reader()].into_iter().chain(rings).collect());
    let mut request = join(Session(1), "desk", Mode::Exclusive, "");
    let Request::Join { channels, .. } = &mut request else { unreachable!() };
    *channels = 0b101;
    let offsets = |channel, at| {
        Received::Reply(Reply::Offsets { id: JOIN_ID, channel: Channel(channel), offsets: Box::new([Seq(at); 64]) })
    };
    let member = world.connect();
    let generation = assignment(&world.ask(member, &request)).generation;
    assert_eq!(world.ask(member, &commit(generation, ALL, 50)), [COMMITTED]);
    let elsewhere = Request::Commit { id: 1, generation, channel: Channel(1), offsets: Box::new([Seq(1); 64]) };
    world.assert_refused(member, &elsewhere, Refusal::BadRequest, &["channel 1"]);
    assert_eq!(world.ask(member, &request)[..2], [offsets(0, 50), offsets(2, 0)]);

    world.server.close(member);
    let operator = world.connect();
    let reset =
        Request::ResetGroup { id: 71, session: Session(1), group: "desk".into(), offsets: vec![(Channel(2), Seq(1))] };
    assert_eq!(world.ask(operator, &reset), [COMMITTED]);
    world.assert_refused(operator, &join(Session(1), "desk", Mode::Exclusive, "FX/>"), Refusal::GroupConflict, &[]);
    assert_eq!(world.ask(operator, &request)[..2], [offsets(0, 50), offsets(2, 1)]);
}
