//! A seeded simulation of members that join, work, stall and die, while the server restarts and its disk fails.
//!
//! Each member works through its slots' sequence numbers, and commits and releases as the protocol asks. Checked
//! throughout: a slot has one owner; its next owner starts no later than work has got, and no earlier than was
//! acknowledged; and after a clean hand-over, exactly where the last one stopped. At the end the group must be even,
//! and complete.

use std::collections::{BTreeMap, VecDeque};

use tickcast_gapfill::internal::ConnectionId;
use tickcast_wire::internal::FrameKind;
use tickcast_wire::internal::control::{Refusal, Reply, Request, SLOTS};
use tickcast_wire::{Mode, Seq, Session};

use crate::rig::{Received, ZERO, seeded};
use crate::world::{JOIN_ID, World, join, renew};

struct Member {
    connection: ConnectionId,
    /// Sent by the server, and not yet acted on.
    inbox: VecDeque<Reply>,
    /// What the server has given it, as of the last reply sent and the last release.
    granted: u64,
    latest: (u64, u64),
    /// What it has acted on.
    owned: u64,
    generation: u64,
    offsets: [Seq; SLOTS],
    positions: [Seq; SLOTS],
    commits: BTreeMap<u64, [Seq; SLOTS]>,
    stalled_steps: u32,
    complete: bool,
}

struct Simulation {
    world: World,
    mode: Mode,
    members: Vec<Member>,
    /// For each slot: how far anyone has worked, and how far was acknowledged.
    worked: [Seq; SLOTS],
    acknowledged: [Seq; SLOTS],
    /// Where the last owner stopped, if it let go cleanly.
    released_at: [Option<Seq>; SLOTS],
    next_id: u64,
    /// Clean hand-overs, replacements and failed syncs.
    seen: [u32; 3],
}

fn each(slots: u64) -> impl Iterator<Item = usize> {
    (0..SLOTS).filter(move |slot| slots >> slot & 1 == 1)
}

impl Simulation {
    fn add_member(&mut self) {
        let connection = self.world.connect();
        self.world.send(connection, &join(Session(1), "desk", self.mode, ""));
        self.members.push(Member {
            connection,
            inbox: VecDeque::new(),
            granted: 0,
            latest: (0, 0),
            owned: 0,
            generation: 0,
            offsets: [Seq(0); SLOTS],
            positions: [Seq(0); SLOTS],
            commits: BTreeMap::new(),
            stalled_steps: 0,
            complete: false,
        });
    }

    /// Collects what the server has said, and checks it at once, however late a member acts on it.
    fn listen(&mut self) {
        let mut gone = Vec::new();
        for member in &mut self.members {
            for received in self.world.receive(member.connection) {
                let Received::Reply(reply) = received else { panic!("{received:?}") };
                match &reply {
                    Reply::Offsets { offsets, .. } => member.offsets = **offsets,
                    &Reply::Assign { generation, slots, .. } => {
                        assert!(generation > member.latest.0);
                        assert_eq!(slots & !member.latest.1 & member.granted, 0, "given back before it was released");
                        for slot in each(slots & !member.latest.1) {
                            let start = member.offsets[slot];
                            assert!((self.acknowledged[slot]..=self.worked[slot]).contains(&start));
                            self.seen[0] +=
                                self.released_at[slot].take().inspect(|at| assert_eq!(start, *at)).iter().len() as u32;
                            member.positions[slot] = start;
                        }
                        (member.granted, member.latest) = (member.granted | slots, (generation, slots));
                    }
                    Reply::Committed { id } => {
                        let offsets = member.commits.remove(id).unwrap();
                        each(u64::MAX)
                            .for_each(|slot| self.acknowledged[slot] = offsets[slot].max(self.acknowledged[slot]));
                    }
                    Reply::Refused { refusal: Refusal::Storage, .. } => self.seen[2] += 1,
                    Reply::Refused { id: JOIN_ID, refusal, .. } => {
                        assert!(
                            *refusal == Refusal::Replaced
                                || (self.mode, *refusal) == (Mode::Exclusive, Refusal::GroupConflict)
                        );
                        self.seen[1] += u32::from(*refusal == Refusal::Replaced);
                        gone.push(member.connection);
                        break;
                    }
                    Reply::Renewed { complete, .. } => member.complete = *complete,
                    other => panic!("{other:?}"),
                }
                member.inbox.extend(matches!(reply, Reply::Assign { .. }).then_some(reply));
            }
        }
        self.members.retain(|member| !gone.contains(&member.connection));
        gone.into_iter().for_each(|connection| self.world.server.close(connection));
        let granted = self.members.iter().map(|member| member.granted);
        assert_eq!(granted.clone().map(u64::count_ones).sum::<u32>(), granted.fold(0, |all, it| all | it).count_ones());
    }

    fn work(&mut self, at: usize, commits: bool) {
        let (member, next) = (&mut self.members[at], self.world.source.next());
        for slot in each(member.owned) {
            (member.positions[slot], self.worked[slot]) = (next, next);
        }
        let (mut held, assignment) = (member.owned, member.inbox.pop_front());
        if let Some(Reply::Assign { generation, slots, .. }) = assignment {
            (member.generation, member.owned) = (generation, slots);
        } else if !commits {
            held = 0;
        }
        if held != 0 {
            self.next_id += 1;
            let offsets =
                std::array::from_fn(|slot| if held >> slot & 1 == 1 { member.positions[slot] } else { Seq(0) });
            member.commits.insert(self.next_id, offsets);
            let request = Request::Commit {
                id: self.next_id,
                generation: member.generation,
                channel: ZERO,
                offsets: offsets.into(),
            };
            self.world.send(member.connection, &request);
        }
        each(held & !member.owned).for_each(|slot| self.released_at[slot] = Some(member.positions[slot]));
        member.granted &= !(held & !member.owned);
        self.world.send(member.connection, &renew(member.generation));
    }

    fn step(&mut self, random: &mut fastrand::Rng) {
        self.world.pass(100);
        self.listen();
        for connection in self.members.iter().map(|member| member.connection).collect::<Vec<_>>() {
            let Some(at) = self.members.iter().position(|member| member.connection == connection) else { continue };
            if self.members[at].stalled_steps > 0 {
                self.members[at].stalled_steps -= 1;
            } else if random.bool() {
                self.work(at, random.bool());
                self.listen();
            }
        }
    }

    fn disturb(&mut self, random: &mut fastrand::Rng) {
        self.world.source.publish(1, 3);
        let victim = (!self.members.is_empty()).then(|| random.usize(..self.members.len()));
        match (random.u32(..200), victim) {
            (..12, _) if self.members.len() < 5 => self.add_member(),
            (12..16, Some(at)) => self.world.server.close(self.members.remove(at).connection),
            (16..22, Some(at)) => self.members[at].stalled_steps = random.u32(..60),
            (22..26, _) => self.world.server.disk.failing ^= true,
            (26..30, _) => self.world.server.disk.stalled ^= true,
            (30, _) => {
                self.world.restart();
                self.released_at = [None; SLOTS];
                std::mem::take(&mut self.members).iter().for_each(|_| self.add_member());
            }
            _ => {}
        }
    }
}

#[test]
fn slots_are_never_shared_skipped_or_needlessly_repeated() {
    let (mut random, mut seen) = (seeded(), [0; 3]);
    for mode in Mode::ALL {
        let (worked, released_at, members) = ([Seq(0); SLOTS], [None; SLOTS], Vec::new());
        let mut it = Simulation {
            world: World::new(),
            mode,
            members,
            worked,
            acknowledged: worked,
            released_at,
            next_id: 100,
            seen,
        };
        for _ in 0..1500 {
            it.disturb(&mut random);
            it.step(&mut random);
        }
        (it.world.server.disk.failing, it.world.server.disk.stalled) = (false, false);
        it.world.source.mark(FrameKind::End);
        it.add_member();
        (0..150).for_each(|_| it.step(&mut random));
        assert_eq!(it.acknowledged, [it.world.source.next(); SLOTS], "{mode}");
        assert!(it.members.iter().all(|member| member.complete));
        let mut shares: Vec<_> = it.members.iter().map(|member| member.owned.count_ones()).collect();
        shares.sort_unstable();
        let (least, most) = (shares[0], shares[shares.len() - 1]);
        assert!(
            if matches!(mode, Mode::Shared | Mode::KeyShared) { most - least <= 1 } else { most == 64 },
            "{shares:?}"
        );
        seen = it.seen;
    }
    assert!(seen.iter().all(|&count| count > 5), "too few faults: {seen:?}");
}
