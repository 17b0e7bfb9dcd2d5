//! The conversation with gap-fill: the questions that are asked regularly, and where each answer goes.

use std::net::IpAddr;

use tickcast_wire::internal::control::{ControlError, FeedStatus, Losses, Refusal, Reply, Report, Request};
use tickcast_wire::internal::{Frame, FrameKind};
use tickcast_wire::{Channel, Feed, Notice, Seq, Via};

use super::links::Role;
use super::live::Origin;
use super::ready::Arrival;
use super::restarts::Reuse;
use super::start::{IN_FLIGHT_NS, Phase};
use super::stream::Stream;
use super::{Core, MILLISECOND, SECOND};
use crate::Error;

/// While the live feed is silent or in doubt, gap-fill is the only source of news.
const CURIOUS_EVERY_NS: u64 = 50 * MILLISECOND;

impl Core {
    /// Asks each server for its status when that is due, telling it how this subscriber is doing.
    pub(super) fn ask_status(&mut self) {
        let (now_ns, satisfied) = (self.now_ns, self.is_finished());
        let is_news = std::mem::replace(&mut self.reported_satisfied, satisfied) != satisfied;
        let mut open = self.streams.iter().flatten().filter(|stream| !stream.has_ended());
        // A large snapshot takes the server a while, and meanwhile only its status shows that it is alive.
        let is_asking = self.streams.iter().flatten().any(|stream| matches!(stream.phase, Phase::Asking { .. }));
        let curious = is_asking || self.candidate.is_some() || open.any(|stream| stream.listener.is_quiet(now_ns));
        for index in 0..self.links.all.len() {
            let link = &self.links.all[index];
            let every_ns = match link.role {
                _ if link.status.is_none() => CURIOUS_EVERY_NS,
                Role::Primary if curious => CURIOUS_EVERY_NS,
                Role::Primary | Role::Follow => SECOND,
                Role::Spare | Role::Member => 5 * SECOND,
            };
            let due = link.status_pending.is_none()
                && link.status_asked_ns.is_none_or(|asked_ns| now_ns - asked_ns >= every_ns);
            if link.is_up() && (due || is_news && link.role == Role::Primary) {
                let running = self.streams.iter().flatten().filter(|stream| stream.is_running() || stream.has_ended());
                let positions = running.map(|stream| {
                    (stream.channel, if stream.is_running() { self.needed_from(stream) } else { stream.horizon })
                });
                let (satisfied, positions) =
                    (satisfied || link.is_unwanted, positions.filter(|_| !link.is_unwanted).collect());
                let crate::Stats { gaps, echoed, repaired, lost, .. } = self.stats;
                let (name, losses) = (self.settings.name.clone(), Losses { gaps, echoed, repaired, lost });
                let report = Some(Report { client: self.settings.client, satisfied, positions, name, losses });
                let id = self.links.send(index, now_ns, |id| Request::Status { id, report });
                (self.links.all[index].status_pending, self.links.all[index].status_asked_ns) =
                    (Some((id, self.real_ns)), Some(now_ns));
            }
        }
    }

    /// A connection that brings messages without end waits while the application is far behind. The others go on, so
    /// that a lease is kept and progress is reported: what was asked of them is bounded, and the reorder buffer takes it.
    pub(super) fn wants_input(&self, link: usize) -> bool {
        let has_snapshot =
            |stream: &Stream| matches!(stream.phase, Phase::Asking { request: Some((on, _)), .. } if on == link);
        !self.ready.is_full()
            || self.links.all[link].role != Role::Follow && !self.streams.iter().flatten().any(has_snapshot)
    }

    /// The lowest number that the application has yet to take or, in a member's slots, to commit.
    fn needed_from(&self, stream: &Stream) -> Seq {
        let own = self.ready.next_in_order(stream.channel).unwrap_or(stream.next);
        self.lowest_held_offset(stream.channel).map_or(own, |offset| offset.min(own))
    }

    /// With the TCP transport, asks for the live stream of each channel that is not yet being sent.
    pub(super) fn ask_to_follow(&mut self) {
        let link = self.links.with_role(Role::Follow).filter(|&link| self.links.all[link].status.is_some());
        let (Some(link), Some(session)) = (link, self.session) else { return };
        for channel in self.streams.iter().flatten().map(|stream| stream.channel) {
            if self.following >> channel.0 & 1 == 0 {
                self.following |= 1 << channel.0;
                let id = self.links.send(link, self.now_ns, |id| Request::Follow { id, session, channel, from: None });
                // It has no end, so no answer is owed.
                self.links.answered(link, id, self.now_ns);
            }
        }
    }

    /// A mirror may answer and yet have nothing new, so a follower that hears nothing tries the next server.
    pub(super) fn leave_idle_server(&mut self) {
        let Some(link) = self.links.with_role(Role::Follow).filter(|_| self.links.servers > 1) else { return };
        let follower = &self.links.all[link];
        let is_empty = follower.status.is_none() && self.links.freshest_status().is_some();
        let is_idle =
            follower.is_up() && self.now_ns - follower.served_ns >= if is_empty { SECOND / 4 } else { SECOND };
        if is_idle && !self.streams.iter().flatten().all(|stream| stream.has_ended()) {
            self.close_link(link);
        }
    }

    pub(super) fn close_link(&mut self, link: usize) {
        if self.links.all[link].status.is_some() {
            self.part_from_server();
        }
        self.links.closed(link, self.now_ns);
        self.forget_requests(link);
        self.forget_start_request(|asked_on, _| asked_on == link);
        match self.links.all[link].role {
            Role::Follow => self.following = 0,
            Role::Member => self.leave_group(),
            Role::Primary | Role::Spare => {}
        }
    }

    fn forget_start_request(&mut self, which: impl Fn(usize, u64) -> bool) {
        for stream in self.streams.iter_mut().flatten() {
            if let Phase::Asking { request, .. } = &mut stream.phase {
                request.take_if(|&mut (link, id)| which(link, id));
            }
        }
    }

    #[inline]
    pub(super) fn link_frame(&mut self, link: usize, frame: Frame<'_>) {
        if !self.links.all[link].is_up() {
            return;
        }
        self.links.all[link].heard_ns = self.now_ns;
        match frame.kind() {
            FrameKind::Control => match Reply::decode(&frame) {
                Ok(reply) => self.reply(link, reply),
                Err(ControlError::UnknownOperation(_)) => {}
                Err(_) => self.close_link(link),
            },
            _ if self.session != Some(frame.session()) => {}
            _ if self.links.all[link].role == Role::Follow => {
                self.links.all[link].served_ns = self.now_ns;
                self.live_frame(frame, Origin { line: 0, at: None, is_echo: false });
            }
            FrameKind::Data => match self.streams.get_mut(frame.channel().index()) {
                // It is asked for again, until the mirror has set its tail aside or an origin answers.
                Some(Some(Stream { reuse: Some(Reuse { until, old_until }), .. }))
                    if frame.first() < *until
                        && frame.send_time() <= *old_until
                        && self.links.origins() >> self.links.all[link].server & 1 == 0 => {}
                // Nothing beyond the horizon was asked for.
                Some(Some(stream)) if stream.is_running() && frame.first() < stream.horizon => {
                    self.links.all[link].served_ns = self.now_ns;
                    let is_replay = stream.replay_until.is_some_and(|until| frame.first() < until);
                    let arrival =
                        Arrival { frame, via: if is_replay { Via::Replay } else { Via::Repair }, received_at: None };
                    stream.listener.is_newest(&frame);
                    self.stats.duplicates +=
                        u64::from(!stream.accept(arrival, self.now_ns, &mut self.ready, &mut self.stats));
                }
                _ => self.snapshot_frame(link, frame),
            },
            _ => {}
        }
    }

    fn reply(&mut self, link: usize, reply: Reply) {
        let now_ns = self.now_ns;
        match reply {
            Reply::Status { id, feed } => {
                self.links.answered(link, id, now_ns);
                let asked = self.links.all[link].status_pending.take_if(|(pending, _)| *pending == id);
                self.status(link, feed, asked.map(|(_, asked_real_ns)| asked_real_ns));
                // A publisher that waits for this subscriber wants to know how far it has got.
                if id == 0 {
                    self.member.iter_mut().for_each(|member| member.commits.hurry());
                    self.links.all[link].status_asked_ns = None;
                    self.ask_status();
                }
            }
            Reply::Missing { id, channel, range } if !range.is_empty() => {
                let in_snapshot = self.asking(link, id) == Some(channel);
                let Some(Some(stream)) = self.streams.get_mut(channel.index()) else { return };
                if let (true, Phase::Asking { after, until, .. }) = (in_snapshot, &mut stream.phase) {
                    // A snapshot that is asked for again names its holes again.
                    let hole = range.start.max(*after + 1)..range.end.min(*until);
                    if !hole.is_empty() {
                        *after = hole.end.previous();
                        Notice::for_hole(channel, hole).for_each(|notice| self.ready.push_notice(notice));
                    }
                } else if self.links.all[link].role != Role::Follow {
                    stream.gaps.refuse(range, self.links.all[link].server);
                    (stream.attention_ns, stream.progress_ns) = (0, now_ns);
                }
            }
            Reply::Done { id, channel, next } => {
                let took_ns = self.links.answered(link, id, now_ns);
                if self.asking(link, id) == Some(channel) {
                    return self.snapshot_done(channel, next);
                }
                took_ns.into_iter().for_each(|took_ns| self.links.measured(took_ns));
                self.repair_done(link, id, channel, Some(next));
            }
            Reply::Located { id, channel, range } => {
                self.links.answered(link, id, now_ns);
                if self.asking(link, id) == Some(channel) {
                    self.located(link, channel, range);
                }
            }
            Reply::Refused { id, refusal, why } => {
                self.links.answered(link, id, now_ns);
                self.refused(link, id, refusal, why);
            }
            Reply::Offsets { channel, offsets, .. } => self.stored_offsets(channel, offsets),
            Reply::SnapshotAt { channel, next, .. } => self.snapshot_is_pending(channel, next),
            Reply::Overview { id, overview } => {
                self.links.answered(link, id, now_ns);
                overview.sender.into_iter().flat_map(|sender| sender.addresses).for_each(|it| self.note_publisher(it));
            }
            Reply::Assign { id, generation, slots } => {
                self.links.answered(link, id, now_ns);
                self.assigned(id, generation, slots);
            }
            Reply::Committed { id } => {
                self.links.answered(link, id, now_ns);
                self.committed(id);
            }
            Reply::Renewed { id, complete } => {
                self.links.answered(link, id, now_ns);
                self.renewed(id, complete);
                self.chores_due_ns = 0;
            }
            _ => {}
        }
    }

    fn note_publisher(&mut self, address: IpAddr) {
        if let Some(publishers) = self.publishers.as_mut().filter(|known| !known.contains(&address)) {
            publishers.insert(0, address);
            publishers.truncate(Feed::MAX_SOURCES);
        }
    }

    fn refused(&mut self, link: usize, id: u64, refusal: Refusal, why: String) {
        self.links.all[link].status_pending.take_if(|(pending, _)| *pending == id);
        if self.is_member_link(link) {
            return self.membership_refused(id, refusal, why);
        } else if refusal != Refusal::WrongSession {
            self.refusals.note(&why, self.now_ns);
        }
        if refusal == Refusal::WrongSession || self.links.all[link].role == Role::Follow {
            self.close_link(link);
        } else if self.asking(link, id).is_none() {
            Channel::all(self.streams.len()).for_each(|channel| self.repair_done(link, id, channel, None));
        } else if refusal == Refusal::Busy {
            self.forget_start_request(|_, asked| asked == id);
        } else {
            self.fail(Error::Refused { what: "the start".into(), why });
        }
    }

    fn status(&mut self, link: usize, status: Option<FeedStatus>, asked_real_ns: Option<u64>) {
        let now_ns = self.now_ns;
        self.server_answered = true;
        let status = status.filter(|status| self.admit(link, status));
        if let Some((status, asked_real_ns)) = status.as_ref().zip(asked_real_ns) {
            self.links.all[link].answered_real_ns = asked_real_ns;
            self.check_restart(status, asked_real_ns);
        }
        // Another session, or numbers used again, close every connection.
        let status = status.filter(|_| self.links.all[link].is_up());
        let was_usable =
            std::mem::replace(&mut self.links.all[link].status, status.map(|status| (status, now_ns))).is_some();
        if self.links.all[link].status.is_some() {
            self.links.all[link].had_feed_ns = now_ns;
        }
        let is_origin =
            self.links.all[link].role == Role::Primary && self.links.origins() >> self.links.all[link].server & 1 == 1;
        let is_unheard =
            self.streams.iter().flatten().any(|stream| !stream.has_ended() && stream.listener.is_quiet(now_ns));
        if self.publishers.is_some() && is_origin && (!was_usable || is_unheard) {
            self.links.send(link, now_ns, |id| Request::Overview { id });
        }
        let Some((status, _)) = &self.links.all[link].status else { return };
        let is_believed = |channel: &Channel| status.origin || self.is_served_to_its_end(*channel);
        let ended = Channel::all(status.channels.len()).filter(|channel| status.channels[channel.index()].ended);
        let ended = ended.filter(is_believed).fold(0_u64, |bits, channel| bits | 1 << channel.0);
        for (stream, served) in self.streams.iter_mut().zip(&status.channels) {
            let Some(stream) = stream else { continue };
            if !was_usable {
                (stream.attention_ns, self.chores_due_ns) = (0, 0);
            }
            // While the live feed is heard, the server may only be ahead of frames that wait in the socket.
            if stream.is_running() && stream.listener.is_quiet(now_ns) && served.available.end >= stream.horizon {
                self.stats.gaps += u64::from(stream.extend(served.available.end, now_ns, IN_FLIGHT_NS));
                if ended >> stream.channel.0 & 1 == 1 {
                    stream.end = Some(served.available.end);
                } else if status.origin && stream.end.take().is_some() {
                    stream.listener.silent_since_ns = now_ns;
                }
                stream.drain(&mut self.ready);
            }
        }
    }
}
