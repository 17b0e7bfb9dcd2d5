//! Takes the repairs that gap-fill multicasts.
//!
//! Every subscriber hears them, whatever it lost and however lately it joined. So one only ever fills a gap that is
//! already open: it starts no channel, moves no position, and is no sign of life.

use tickcast_wire::internal::{Frame, FrameKind};

use super::ChannelState;
use crate::engine::context::Context;

impl ChannelState {
    /// Takes a repair frame, of any session.
    pub(crate) fn multicast_repair(&mut self, frame: Frame<'_>, cx: &mut Context) {
        let sequencer = &mut self.sequencer;
        let is_wanted = sequencer.is_running()
            && cx.sessions.current() == Some(frame.session())
            && (cx.settings.accept_history || !frame.is_history())
            && frame.end() <= sequencer.pending().end
            && sequencer.gaps.opened_at(&(frame.first()..frame.end())).is_some();
        // What was lost was made before the frame that showed it. A later one is a rival's, or follows a rollback.
        let is_other_content = sequencer.lines.is_new(&frame)
            || self.superseded.is_some_and(|(end, sent_until)| frame.first() < end && frame.send_time() <= sent_until);
        if is_wanted && !is_other_content {
            cx.stats.multicast_repairs += u64::from(frame.count());
            // A mirror logs it, so it must be the very frame that the publisher logged.
            sequencer.repair_frame(frame.copy_as(FrameKind::Data, &mut [0; Frame::MAX_BYTES]), cx);
        }
    }

    /// A server has answered that it multicast a range. That may take another path than the answer, and a little longer.
    pub(crate) fn handle_multicast(&mut self, id: u64, cx: &Context) {
        let wait_ns = cx.servers.repair_timeout_ns().max(self.sequencer.lines.reorder_wait_ns);
        self.sequencer.gaps.note_multicast(id, cx.clock.now + wait_ns);
    }
}
