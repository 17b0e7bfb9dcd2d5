//! The server's core with a clock that tests move by hand, and the requests of group members.

use std::time::Duration;

use tickcast_gapfill::internal::{ConnectionId, SimDisk, SimServer};
use tickcast_wire::internal::Frame;
use tickcast_wire::internal::control::{Reply, Request, SLOTS};
use tickcast_wire::{Mode, Seq, Session};

use crate::rig::{Received, Source, ZERO, encoded, note};

pub(crate) struct World {
    pub(crate) source: Source,
    pub(crate) server: SimServer,
    pub(crate) now: Duration,
}

impl World {
    /// With the sequence numbers 1 to 100 published.
    pub(crate) fn new() -> Self {
        let mut source = Source::in_memory(1, 1 << 20);
        source.publish(10, 10);
        let mut world = Self { source, server: SimServer::new(SimDisk::default()), now: Duration::ZERO };
        world.restart();
        world
    }

    pub(crate) fn restart(&mut self) {
        self.server = SimServer::new(self.server.disk.clone());
        self.show();
    }

    pub(crate) fn show(&mut self) {
        self.server.show(self.source.info.clone(), vec![self.source.ring.reader()]);
        self.server.advance(self.now);
    }

    pub(crate) fn pass(&mut self, milliseconds: u64) {
        for _ in 0..milliseconds.div_ceil(50) {
            self.now += Duration::from_millis(50);
            self.server.advance(self.now);
        }
    }

    pub(crate) fn connect(&mut self) -> ConnectionId {
        self.server.connect().unwrap()
    }

    pub(crate) fn send(&mut self, connection: ConnectionId, request: &Request) {
        self.server.receive(connection, &encoded(request));
    }

    /// All that is ready for a connection, once the disk has done what it can.
    pub(crate) fn receive(&mut self, connection: ConnectionId) -> Vec<Received> {
        self.server.advance(self.now);
        let (bytes, mut list) = (self.server.transmit(connection, usize::MAX), Vec::new());
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let frame = Frame::parse(rest).unwrap();
            note(&mut list, Received::of(&frame));
            rest = &rest[frame.length()..];
        }
        list
    }

    pub(crate) fn ask(&mut self, connection: ConnectionId, request: &Request) -> Vec<Received> {
        self.send(connection, request);
        self.receive(connection)
    }
}

pub(crate) const JOIN_ID: u64 = 70;
pub(crate) const COMMITTED: Received = Received::Reply(Reply::Committed { id: 71 });

pub(crate) fn join(session: Session, group: &str, mode: Mode, patterns: &str) -> Request {
    let (group, patterns_digest) = (group.into(), patterns.bytes().map(u64::from).sum());
    Request::Join {
        id: JOIN_ID,
        session,
        group,
        mode,
        channels: 1,
        patterns_digest,
        patterns: patterns.into(),
        snapshot_at: Vec::new(),
    }
}

pub(crate) fn commit(generation: u64, slots: u64, offset: u64) -> Request {
    let offsets = Box::new(std::array::from_fn(|slot| Seq(offset * (slots >> slot & 1))));
    Request::Commit { id: 71, generation, channel: ZERO, offsets }
}

pub(crate) fn renew(generation: u64) -> Request {
    Request::Renew { id: 72, generation, working: false }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Assignment {
    pub(crate) generation: u64,
    pub(crate) slots: u64,
    pub(crate) offsets: [u64; SLOTS],
}

/// The last assignment in a list, which must have come straight after its offsets.
#[track_caller]
pub(crate) fn assignment(list: &[Received]) -> Assignment {
    let at = list.iter().rposition(|received| matches!(received, Received::Reply(Reply::Assign { .. })));
    match at.map(|at| &list[at - 1..=at]) {
        Some(
            [
                Received::Reply(Reply::Offsets { id: JOIN_ID, offsets, .. }),
                Received::Reply(Reply::Assign { id: JOIN_ID, generation, slots }),
            ],
        ) => Assignment { generation: *generation, slots: *slots, offsets: offsets.map(|offset| offset.0) },
        _ => panic!("no assignment in {list:?}"),
    }
}
