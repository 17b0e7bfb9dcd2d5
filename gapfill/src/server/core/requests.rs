//! From a connection's bytes to its jobs and replies. Nothing is allocated on the word of a length.

use std::mem;

use tickcast_ring::RingReader;
use tickcast_wire::internal::control::{ControlError, Overview, Refusal, Reply, Request};
use tickcast_wire::internal::{Frame, FrameError, FrameHeader, FrameKind};
use tickcast_wire::{Channel, Seq};

use super::Core;
use crate::server::audience::PAGE;
use crate::server::client::Phase;
use crate::server::job::{Job, Kind, REPAIR_NUMBERS};
use crate::server::task::Query;
use crate::server::{ConnectionId, Refused, Shelves};

impl Core {
    pub(crate) fn receive(&mut self, connection: ConnectionId, bytes: &[u8], shelves: &mut Shelves<'_>) {
        self.notice_session(shelves);
        let client = self.clients.get_mut(&connection).filter(|client| client.phase == Phase::Open);
        let Some(client) = client else { return };
        let mut partial = mem::take(&mut client.partial);
        let had_partial = !partial.is_empty();
        if had_partial {
            partial.extend_from_slice(bytes);
        }
        let (input, mut used) = (if had_partial { &partial } else { bytes }, 0);
        loop {
            let taken = match Frame::parse(&input[used..]) {
                Err(FrameError::Short) => break,
                Err(error) => Err((0, error.to_string())),
                Ok(frame) => {
                    used += frame.length();
                    self.take(connection, &frame, shelves)
                }
            };
            if let Err((id, why)) = taken {
                self.workshop.counters.garbage += 1;
                return self.expel(connection, false, (id, Refusal::BadRequest), &why);
            }
        }
        if had_partial {
            partial.drain(..used);
        } else {
            partial.extend_from_slice(&bytes[used..]);
        }
        if let Some(client) = self.clients.get_mut(&connection) {
            client.partial = partial;
            if used > 0 {
                client.partial_since = self.workshop.now;
            }
        }
    }

    /// An error is garbage, after which the connection cannot be trusted.
    fn take(
        &mut self,
        connection: ConnectionId,
        frame: &Frame<'_>,
        shelves: &mut Shelves<'_>,
    ) -> Result<(), (u64, String)> {
        // Every request has its id straight after its operation, so even an unknown one can be refused by id.
        let id = frame.as_bytes().get(FrameHeader::BYTES + 1..).and_then(<[u8]>::first_chunk);
        let id = id.map_or(0, |id| u64::from_le_bytes(*id));
        let outcome = match Request::decode(frame) {
            _ if frame.kind() == FrameKind::Unknown => return Ok(()),
            Ok(request) => self.handle(connection, request, shelves),
            Err(error @ ControlError::UnknownOperation(_)) => Err((Refusal::BadRequest, error.to_string())),
            Err(error) => return Err((if frame.kind() == FrameKind::Control { id } else { 0 }, error.to_string())),
        };
        self.workshop.counters.requests += 1;
        if let Some(client) = self.clients.get_mut(&connection) {
            (client.requests, client.active_at) = (client.requests + 1, self.workshop.now);
        }
        self.groups.mail.extend(outcome.err().map(|(refusal, why)| (connection, Reply::Refused { id, refusal, why })));
        self.post();
        Ok(())
    }

    fn handle(&mut self, connection: ConnectionId, request: Request, shelves: &mut Shelves<'_>) -> Result<(), Refused> {
        let connections = self.clients.len() as u32;
        let Some(client) = self.clients.get_mut(&connection) else { return Ok(()) };
        let (now, counters) = (self.workshop.now, &mut self.workshop.counters);
        if let Request::Range { session, channel, .. }
        | Request::Follow { session, channel, .. }
        | Request::Locate { session, channel, .. }
        | Request::Snapshot { session, channel, .. } = request
        {
            shelves.check(session, channel)?;
            client.check_room()?;
        }
        self.serial += 1;
        let job = |id, stream, from, kind| Job::new(self.serial, id, stream, from, kind);
        match request {
            Request::Status { id, report } => {
                if let Some(report) = report {
                    self.audience.hear(report, (client.address, &mut client.subscriber), shelves, now);
                }
                match shelves.status() {
                    // Only the directory can say that no new publisher has started, and that takes the disk.
                    Some(feed) if !feed.origin && feed.channels.iter().any(|channel| channel.ended) => {
                        client.check_room()?;
                        client.admit(job(
                            id,
                            (feed.session, Channel(0)),
                            Seq::FIRST,
                            Kind::Fetch(Query::Status { id }),
                        ));
                    }
                    feed => client.outbox.reply(&Reply::Status { id, feed }),
                }
            }
            Request::Range { range, .. } if range.start > range.end => {
                let why = format!("the range from {} to {} is reversed", range.start, range.end);
                return Err((Refusal::BadRequest, why));
            }
            Request::Range { id, session, channel, range } => {
                let end = range.end.min(shelves.extent(channel).available.end);
                self.audience.count_request(client.subscriber);
                let is_repair = range.end - range.start <= REPAIR_NUMBERS;
                *(if is_repair { &mut counters.repairs } else { &mut counters.replays }) += 1;
                client.admit(job(id, (session, channel), range.start, Kind::Range { end, is_repair }));
            }
            Request::Follow { id, session, channel, from } => {
                counters.follows += 1;
                let shelf = shelves.shelf(channel);
                let kind = Kind::Follow { pulse: shelf.pulse, told_end: None };
                let mut job = job(id, (session, channel), from.unwrap_or(shelf.extent().available.end), kind);
                if from.is_none() {
                    job.pass_on_mark(&shelf, true, shelves, self.workshop.wall_clock, &mut client.outbox);
                }
                client.admit(job);
            }
            Request::Locate { from, to, .. } if from > to => {
                return Err((Refusal::BadRequest, format!("the span from {from} to {to} is reversed")));
            }
            Request::Locate { id, session, channel, from, to } => {
                client.admit(job(id, (session, channel), Seq::FIRST, Kind::Fetch(Query::Locate { id, from, to })));
            }
            Request::Snapshot { id, session, channel, prefix } => {
                counters.snapshots += 1;
                client.admit(job(id, (session, channel), Seq::FIRST, Kind::Fetch(Query::Snapshot { id, prefix })));
            }
            Request::Overview { id } => {
                let rings = shelves.rings((self.workshop.wall_clock)());
                let sender = shelves.ring(Channel(0)).and_then(RingReader::sender);
                client.outbox.reply(&Reply::Overview { id, overview: Overview { connections, rings, sender } });
            }
            Request::Subscribers { id, from } => {
                client.outbox.reply(&Reply::Subscribers { id, page: self.audience.list(from, PAGE, shelves, now) });
            }
            Request::ResetGroup { .. } | Request::DeleteGroup { .. } if !client.is_operator => {
                let why = "only an operator may reset or delete a group; run this on the server's own host, or with TLS \
                           and an operator's certificate, which `tickcast keygen DIR --operator NAME` makes";
                return Err((Refusal::BadRequest, why.into()));
            }
            request => {
                counters.commits += u64::from(matches!(request, Request::Commit { .. }));
                self.groups.handle((connection, client.subscriber), request, shelves, now)?;
            }
        }
        Ok(())
    }
}
