//! Asks gap-fill for what is missing, asks again elsewhere when it is slow, and decides when to give up.

use tickcast_wire::internal::control::Request;
use tickcast_wire::{Channel, Seq};

use super::gaps::{Asked, Gap};
use super::links::Links;
use super::{Core, MILLISECOND};

/// Only the first gaps are worked on, which bounds both the requests in flight and the cost of a turn.
const WINDOW_GAPS: usize = 128;
/// A longer gap is a replay: it is asked for only when it is next, since the reorder buffer might not hold it.
const SMALL_GAP: u64 = 4096;
/// A longer gap is not asked for in haste a second time on one connection. Each request is answered in full, so a crowd
/// that shares a loss would multiply the work of the server that it is waiting for.
const CHEAP_GAP: u64 = 64;
/// A replay is asked for in pieces, so that one which must be repeated elsewhere wastes little.
const PIECE: u64 = 65_536;
const OTHER_LINE_WAIT_NS: u64 = MILLISECOND;
const REPLAY_PATIENCE_NS: u64 = 100 * MILLISECOND;
const LONGEST_PATIENCE_NS: u64 = 200 * MILLISECOND;
/// How soon gaps are looked at again when they wait for something that has no time of its own.
const RECHECK_NS: u64 = 10 * MILLISECOND;

/// Whether there is no server left to wait for, once some have said that they lack a gap.
///
/// An era that is over will grow no more, so the word of the new origin is not held up by a deposed leader that is
/// frozen, or by a mirror that is stuck at the same place. A mirror's loss is for good, so it takes an origin's word
/// or everyone's; and two mirrors must not wait for each other.
fn nobody_has(gap: &Gap, links: &Links, relays: bool, is_of_old_era: bool, now_ns: u64) -> bool {
    let by_origin = gap.refused_by & links.origins() != 0;
    let mut excused = if relays && !by_origin { 0 } else { links.unreachable(gap.opened_ns) };
    if by_origin && (relays || is_of_old_era) {
        excused |= gap.unreached_by | links.absent(now_ns);
    }
    gap.refused_by | excused == links.every_server()
}

impl Core {
    pub(super) fn repair(&mut self, channel: Channel) {
        let Self { streams, links, ready, stats, now_ns, .. } = self;
        let (Some(stream), Some(session), now_ns) = (&mut streams[channel.index()], self.session, *now_ns) else {
            return;
        };
        if stream.attention_ns > now_ns || !stream.is_running() {
            return;
        }
        let mut attention_ns = if stream.gaps.list.is_empty() { u64::MAX } else { now_ns + RECHECK_NS };
        if ready.has_enough() {
            // It is the application that holds things up, so the deadline waits for as long as a server is there.
            stream.progress_ns = stream.progress_ns.max(links.last_heard_ns());
        }
        let has_room = stream.held.has_room_for_repairs();
        for gap in stream.gaps.list.iter_mut().take(WINDOW_GAPS) {
            let is_next = gap.range.start == stream.next;
            let is_of_old_era = gap.range.start.era() < stream.horizon.era();
            let nobody_has_it =
                gap.refused_by != 0 && nobody_has(gap, links, self.settings.relays, is_of_old_era, now_ns);
            let deadline_ns = gap.opened_ns.max(stream.progress_ns).saturating_add(self.settings.give_up_ns);
            gap.hopeless |= nobody_has_it || is_next && now_ns >= deadline_ns;
            let is_small = gap.range.end - gap.range.start <= SMALL_GAP;
            if gap.hopeless || !(is_small && has_room || is_next && !ready.is_full()) {
                continue;
            }
            let asked = gap.asked.filter(|asked| gap.range.start < asked.until);
            let due_ns = match asked {
                None if stream.listener.expects_other_line(gap.range.end, now_ns) => {
                    gap.ask_at_ns.max(gap.opened_ns + OTHER_LINE_WAIT_NS)
                }
                None => gap.ask_at_ns,
                Some(asked) => {
                    // While its connection brings repairs, the answer is only waiting its turn.
                    let since_ns =
                        if asked.answered { asked.at_ns } else { asked.at_ns.max(links.all[asked.link].served_ns) };
                    let has_fresh_link = (asked.repeats as usize) + 1 < 2 * links.servers;
                    let is_hasty = is_small && has_fresh_link || gap.range.end - gap.range.start <= CHEAP_GAP;
                    let patience_ns = if is_hasty || asked.answered { links.patience_ns() } else { REPLAY_PATIENCE_NS };
                    since_ns + (patience_ns << asked.repeats.min(16)).min(LONGEST_PATIENCE_NS.max(patience_ns))
                }
            };
            if now_ns < due_ns {
                attention_ns = attention_ns.min(due_ns);
            } else if let Some(link) =
                links.choose(gap.refused_by, asked.map(|asked| asked.link), self.settings.client as usize, now_ns)
            {
                let until = gap.range.end.min(gap.range.start + PIECE);
                let id = links.send(link, now_ns, |id| Request::Range {
                    id,
                    session,
                    channel,
                    range: gap.range.start..until,
                });
                let repeats = asked.map_or(0, |asked| asked.repeats + 1);
                gap.asked = Some(Asked { id, link, at_ns: now_ns, until, repeats, answered: false });
                (stats.requests, stats.retries) = (stats.requests + 1, stats.retries + u64::from(repeats > 0));
                if repeats == 0 && stream.replay_until.is_none() {
                    stream.listener.requested(gap.range.start..until, gap.opened_ns);
                }
                attention_ns = attention_ns.min(now_ns + links.patience_ns());
            }
        }
        stream.attention_ns = attention_ns;
        stream.drain(ready);
    }

    /// The answer to a request is complete, and the server had nothing from `next` on.
    pub(super) fn repair_done(&mut self, link: usize, id: u64, channel: Channel, next: Option<Seq>) {
        let is_origin = self.links.all[link].status.as_ref().is_some_and(|(status, _)| status.origin);
        let Some(Some(stream)) = self.streams.get_mut(channel.index()) else { return };
        let mut fell_short = false;
        for gap in stream.gaps.list.iter_mut().take(2 * WINDOW_GAPS) {
            let Some(asked) = gap.asked.as_mut().filter(|asked| asked.id == id) else { continue };
            asked.answered = true;
            let is_short = next.is_some_and(|next| next <= gap.range.start && next < asked.until);
            gap.unreached_by |= u16::from(is_short) << self.links.all[link].server;
            fell_short |= next.is_some_and(|next| next < asked.until);
            stream.attention_ns = 0;
        }
        // Not while the live feed disagrees, or a server that is wrong about being the origin could stall the stream.
        let agrees = |next| stream.listener.is_quiet(self.now_ns) || stream.listener.last_end <= Some(next);
        if let Some(next) = next.filter(|&next| fell_short && is_origin && agrees(next)) {
            stream.retract(next, self.now_ns);
        }
    }

    /// Whatever was asked on a connection that has closed is asked again at once.
    pub(super) fn forget_requests(&mut self, link: usize) {
        for stream in self.streams.iter_mut().flatten() {
            for gap in &mut stream.gaps.list {
                gap.asked.take_if(|asked| asked.link == link && !asked.answered);
            }
            stream.attention_ns = 0;
        }
    }
}
