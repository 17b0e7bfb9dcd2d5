//! Takes live datagrams apart, and gives each frame to its stream. Nothing changes until a checksum has passed.

use tickcast_wire::internal::{Frame, FrameError, FrameHeader, FrameKind};
use tickcast_wire::{Channel, Notice, Via};

use super::Core;
use super::ready::Arrival;

/// A frame this far beyond the horizon is believed only once it is confirmed.
pub(super) const LONGEST_JUMP: u64 = 1 << 20;

/// Where a live frame came from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub(super) line: usize,
    /// Its place in the receive buffer, if it is there.
    pub(super) at: Option<usize>,
    /// Another frame follows it in its datagram.
    pub(super) is_echo: bool,
}

impl Core {
    /// `bytes` are frames back to back, at `at` in the receive buffer; in a datagram, all but the last are echoes.
    #[inline]
    pub(super) fn frames(&mut self, channel: Channel, line: usize, mut bytes: &[u8], mut at: usize, is_datagram: bool) {
        loop {
            let length = match FrameHeader::peek(bytes) {
                Ok(header) => header.length(),
                Err(error) => return self.count_bad(error),
            };
            let rest = bytes.get(length..).unwrap_or_default();
            // What follows the last frame is padding or a trailer, and has no magic.
            let is_last = rest.len() < FrameHeader::BYTES || FrameHeader::peek(rest) == Err(FrameError::Foreign);
            match Frame::parse(bytes) {
                Ok(frame) if frame.channel() == channel => {
                    self.live_frame(frame, Origin { line, at: Some(at), is_echo: is_datagram && !is_last });
                }
                Ok(_) => self.stats.foreign += 1,
                Err(error) => self.count_bad(error),
            }
            if is_last {
                return;
            }
            (bytes, at) = (rest, at + length);
        }
    }

    #[cold]
    fn count_bad(&mut self, error: FrameError) {
        *match error {
            FrameError::Foreign => &mut self.stats.foreign,
            FrameError::Version(_) => &mut self.stats.other_version,
            _ => &mut self.stats.corrupt,
        } += 1;
    }

    #[inline]
    pub(super) fn live_frame(&mut self, frame: Frame<'_>, origin: Origin) {
        let Self { streams, ready, stats, now_ns, .. } = self;
        let (kind, now_ns) = (frame.kind(), *now_ns);
        let (Some(Some(stream)), FrameKind::Data | FrameKind::Heartbeat | FrameKind::End) =
            (streams.get_mut(frame.channel().index()), kind)
        else {
            return stats.foreign += 1;
        };
        if frame.is_history() && !self.settings.accept_history {
            return stats.history_refused += 1;
        }
        if self.session != Some(frame.session())
            || frame.first() - stream.horizon > LONGEST_JUMP && !stream.may_begin_at(frame.first(), &self.links)
        {
            return self.doubt(frame, origin);
        }
        if let Some(next) = stream.restarts.continued_by(&frame, stream.next).filter(|_| stream.listener.is_new(&frame))
        {
            // Gap-fill supplies this frame, with those before it.
            return self.follow_rollback(frame.channel(), next);
        }
        if stream.listener.is_rival(&frame, stream.next) && stream.listener.last_end.is_some() {
            // A late mark looks new after the publisher's clock has stepped back, and so does data that was skipped.
            if kind == FrameKind::Data && stream.listener.has_heard_past(frame.first()) {
                stream.restarts.hear_remade(&frame, now_ns);
            }
            if stream.listener.hear_rival(now_ns) {
                ready.push_notice(Notice::Conflict { channel: stream.channel, session: frame.session() });
            }
            return stats.doubted += 1;
        }
        let is_newest = stream.listener.is_newest(&frame);
        let is_late = stream.listener.hear(origin.line, &frame, now_ns, &mut stats.lines[origin.line]);
        if kind == FrameKind::Data {
            if is_late && !origin.is_echo {
                let opened_ns = stream.gaps.overlapping(&(frame.first()..frame.end())).map(|gap| gap.opened_ns);
                stream.listener.hear_late(frame.first(), opened_ns, now_ns);
            }
            if stream.accept(Arrival { frame, via: Via::Live, received_at: origin.at }, now_ns, ready, stats) {
                stats.lines[origin.line].wins += u64::from(frame.count());
                stats.echoed += if origin.is_echo { frame.count().into() } else { 0 };
            } else if !origin.is_echo {
                stats.duplicates += 1;
                // The other line may just have passed a gap.
                stream.attention_ns = if stream.gaps.list.is_empty() { stream.attention_ns } else { 0 };
            }
        } else {
            stats.gaps += u64::from(stream.extend(frame.first(), now_ns, 0));
            // A heartbeat after an end mark is a new publisher's, unless it was only overtaken.
            if frame.first() == stream.horizon && (kind == FrameKind::End || is_newest) {
                stream.end = (kind == FrameKind::End).then_some(frame.first());
            }
        }
        if kind != FrameKind::Data || stream.listener.is_recovering() {
            stream.drain(ready);
        }
    }
}
