use tickcast_wire::internal::control::{Refusal, Reply, Request, SLOTS};
use tickcast_wire::{Mode, Seq};

use super::{CommitState, LEASE_NS, Membership, State};
use crate::engine::channel::Channels;
use crate::engine::context::Context;
use crate::engine::tests::{CHANNEL, SESSION, connect, context, pass, requests, status, take_all};
use crate::engine::time::SECOND;
use crate::{Error, Group, Start};

/// A member that commits by hand and has asked to join, at a server that has messages 10 to 99.
struct Rig {
    cx: Context,
    channels: Channels,
    membership: Membership,
    join: u64,
}

impl Rig {
    fn new() -> Self {
        let group = Group::new("desk".parse().unwrap(), Mode::Shared).manual_commit();
        let mut cx = context(|settings| {
            settings.group = Some(group.clone());
            settings.start = Start::Earliest;
        });
        let channels = Channels::new(&mut cx).unwrap();
        let mut rig = Self { cx, channels, membership: Membership::new(group, 2, 1, 0), join: 0 };
        rig.rejoin();
        rig
    }

    fn rejoin(&mut self) {
        connect(&mut self.cx, 0, &status(SESSION, 10..100, true));
        let [Request::Join { id, .. }] = self.run_timers(SECOND)[..] else { panic!("it did not join") };
        self.join = id;
    }

    fn run_timers(&mut self, after_ns: u64) -> Vec<Request> {
        pass(&mut self.cx.clock, after_ns);
        self.membership.run_timers(&mut self.channels, &mut self.cx);
        requests(&mut self.cx).into_iter().map(|(_, request)| request).collect()
    }

    fn reply(&mut self, reply: Reply) {
        self.membership.handle_reply(reply, &mut self.channels, &mut self.cx);
    }

    /// `stored` are the offsets of the first slots.
    fn assign(&mut self, generation: u64, slots: u64, stored: &[u64]) {
        self.reply(Reply::Offsets { id: self.join, channel: CHANNEL, offsets: offsets(stored) });
        self.reply(Reply::Assign { id: self.join, generation, slots });
    }

    fn refuse(&mut self, refusal: Refusal) -> Option<Error> {
        self.reply(Reply::Refused { id: self.join, refusal, why: "no".into() });
        self.cx.error.take().map(|error| *error)
    }

    fn position(&self) -> Seq {
        self.channels.get(CHANNEL).unwrap().health(&self.cx).next.unwrap()
    }
}

fn offsets(first: &[u64]) -> Box<[Seq; SLOTS]> {
    Box::new(std::array::from_fn(|slot| Seq(first.get(slot).copied().unwrap_or(0))))
}

#[test]
fn a_slot_with_no_offset_has_its_start_stored_at_once() {
    let mut rig = Rig::new();
    assert!(!rig.membership.lets_channels_start());
    rig.assign(1, 0b11, &[50]);
    assert!(matches!(&rig.run_timers(0)[0], Request::Commit { offsets: sent, .. } if *sent == offsets(&[0, 10])));
    assert_eq!(rig.position(), Seq(10));
}

#[test]
fn a_gained_slot_takes_the_channel_back() {
    let mut rig = Rig::new();
    rig.assign(1, 0b01, &[50, 20]);
    assert_eq!(rig.position(), Seq(50));
    take_all(&mut rig.cx);
    rig.assign(2, 0b11, &[50, 20]);
    assert_eq!(rig.position(), Seq(20));
}

#[test]
fn an_offset_that_has_expired_is_an_error() {
    let mut rig = Rig::new();
    rig.assign(1, 0b01, &[9]);
    assert!(matches!(rig.cx.error.take().map(|error| *error), Some(Error::Unavailable { .. })));
}

#[test]
fn a_lost_slot_is_released_only_after_its_progress_is_sent() {
    let mut rig = Rig::new();
    rig.assign(1, 0b11, &[50, 50]);
    rig.membership.share_mut().progress.move_to(CHANNEL, Seq(70));
    rig.assign(2, 0b01, &[50, 50]);
    let [Request::Renew { id, generation: 0, .. }] = rig.run_timers(0)[..] else { panic!("it released too soon") };
    rig.reply(Reply::Renewed { id, complete: false });

    rig.membership.commit(None, rig.cx.clock.now);
    let requests = rig.run_timers(0);
    let [Request::Commit { id, offsets: sent, .. }, Request::Renew { generation: 2, .. }] = &requests[..] else {
        panic!("{requests:?}");
    };
    assert_eq!(sent[..2], [Seq(70); 2]);
    assert_eq!(rig.membership.commit_state(&rig.channels), CommitState::Pending(None));
    rig.reply(Reply::Committed { id: *id });
    assert_eq!(rig.membership.commit_state(&rig.channels), CommitState::Stored);
}

#[test]
fn a_lease_that_is_not_renewed_gives_up_every_slot() {
    let mut rig = Rig::new();
    rig.assign(1, 0b11, &[50, 50]);
    rig.run_timers(LEASE_NS);
    assert!(matches!(rig.membership.state, State::Rejoining { .. }) && rig.membership.share().owned().is_empty());
    assert!(!rig.cx.servers[2].is_up());
}

#[test]
fn a_conflict_is_an_error_unless_it_may_be_with_the_members_own_old_connection() {
    assert!(Rig::new().refuse(Refusal::GroupConflict).is_some());

    let mut rig = Rig::new();
    rig.assign(1, 0b01, &[50]);
    rig.membership.leave(rig.cx.clock.now);
    rig.rejoin();
    assert!(rig.refuse(Refusal::GroupConflict).is_none());
    pass(&mut rig.cx.clock, LEASE_NS);
    rig.rejoin();
    assert!(rig.refuse(Refusal::GroupConflict).is_some());
}

#[test]
fn the_search_ends_when_no_server_keeps_groups() {
    let mut rig = Rig::new();
    assert!(rig.refuse(Refusal::Busy).is_none() && matches!(rig.membership.state, State::Searching));
    rig.rejoin();
    assert!(matches!(rig.refuse(Refusal::Unsupported), Some(Error::Refused { .. })));
}
