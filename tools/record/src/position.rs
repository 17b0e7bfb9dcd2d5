//! How far each channel of each session has been recorded. An event from before that is a repeat, and makes no row.

use serde::{Deserialize, Serialize};
use tickcast_wire::{Channel, Message, Notice, Seq, Session, Timestamp, Via};

/// As many as a subscriber remembers.
const MAX_LEFT_SESSIONS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    /// Its id is 0 before the first contact.
    current: SessionPosition,
    left: Vec<SessionPosition>,
    /// The recording starts at this event time, so a channel's rows begin with the first that is not before it.
    start_ns: u64,
    /// No message has made a row yet, so nothing is lost if the recording begins again.
    #[serde(default)]
    has_no_message: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct SessionPosition {
    id: u32,
    /// It followed another, so all of it is wanted, even of a channel that has yet to be heard.
    is_wanted_whole: bool,
    channels: Vec<ChannelPosition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct ChannelPosition {
    /// 0 until it is known.
    next: u64,
    /// Of its last row, or 0.
    time_ns: u64,
    /// Where its last end mark was.
    ended_at: u64,
}

impl ChannelPosition {
    fn is_open(&self) -> bool {
        self.next != self.ended_at
    }
}

impl Position {
    pub(crate) fn starting_at(time: Option<Timestamp>) -> Self {
        Self { start_ns: time.unwrap_or_default().0, has_no_message: true, ..Self::default() }
    }

    pub(crate) fn has_message(&self) -> bool {
        !self.has_no_message
    }

    #[inline]
    pub(crate) fn session(&self) -> Option<Session> {
        (self.current.id != 0).then_some(Session(self.current.id))
    }

    /// The next sequence number of each of a feed's channels for which it is known.
    pub(crate) fn offsets(&self, channels: usize) -> Vec<(Channel, Seq)> {
        Channel::all(channels).filter_map(|channel| Some((channel, self.offset(channel)?))).collect()
    }

    pub(crate) fn offset(&self, channel: Channel) -> Option<Seq> {
        let next = self.current.channels.get(channel.index()).map_or(0, |it| it.next);
        Some(Seq(next.max(self.current.is_wanted_whole.into()))).filter(|&next| next >= Seq::FIRST)
    }

    /// How many channels have a position.
    pub(crate) fn known_channels(&self) -> usize {
        self.current.channels.iter().filter(|it| it.next != 0).count()
    }

    /// Whether an end mark is the last thing on every channel.
    pub(crate) fn has_ended(&self) -> bool {
        self.known_channels() > 0 && !self.current.channels.iter().any(ChannelPosition::is_open)
    }

    /// What to record if the feed moved to this session while no recorder ran. Even a channel that had ended gets a
    /// break, since a publisher may go on after an end mark.
    pub(crate) fn join(&mut self, session: Session) -> Vec<Notice> {
        let Some(previous) = self.session().filter(|&previous| previous != session) else {
            self.current.id = session.0;
            return Vec::new();
        };
        let known = Channel::all(Channel::LIMIT).zip(&self.current.channels).filter(|(_, it)| it.next != 0);
        let breaks = known.map(|(channel, it)| Notice::Break { channel, after: Seq(it.next - 1), next: Seq(it.next) });
        breaks.chain([Notice::Session { previous, current: session }]).collect()
    }

    /// Nothing that is wanted lies before `next`.
    pub(crate) fn pass(&mut self, channel: Channel, next: Seq) {
        let position = self.of(channel);
        position.next = position.next.max(next.0);
    }

    /// Moves past a message, and returns whether it is new.
    #[inline]
    pub(crate) fn take_message(&mut self, message: &Message<'_>) -> bool {
        let (start_ns, time_ns) = (self.start_ns, message.time().0);
        let is_new = self.take(message.channel(), message.seq(), message.via());
        let position = self.of(message.channel());
        let is_wanted = is_new && (position.time_ns != 0 || time_ns >= start_ns);
        if is_wanted {
            position.time_ns = time_ns;
            self.has_no_message = false;
        }
        is_wanted
    }

    /// A snapshot comes only once, and may come after later messages.
    #[inline]
    fn take(&mut self, channel: Channel, seq: Seq, via: Via) -> bool {
        let position = self.of(channel);
        let is_new = seq.0 >= position.next || via == Via::Snapshot;
        position.next = position.next.max((seq + 1).0);
        is_new
    }

    /// Moves past a notice, and returns as much of it as is new.
    pub(crate) fn take_notice(&mut self, notice: Notice) -> Option<Notice> {
        match notice {
            Notice::Lost { channel, first, last } => {
                let first = first.max(Seq(self.of(channel).next));
                self.pass(channel, last + 1);
                return (first <= last).then_some(Notice::Lost { channel, first, last });
            }
            Notice::Break { channel, after, next } => {
                let position = self.of(channel);
                if after < next && (after + 1).0 < position.next && next.0 <= position.next {
                    return None;
                }
                // After a rollback this goes back, since those sequence numbers come again with new content.
                position.next = next.0;
            }
            Notice::End { channel, next } => {
                self.pass(channel, next);
                self.of(channel).ended_at = next.0;
            }
            Notice::Session { current, .. } => self.move_to(current),
            Notice::SourceGap { channel, seq, via, .. }
            | Notice::SourceStale { channel, seq, via, .. }
            | Notice::SourceLive { channel, seq, via, .. } => return self.take(channel, seq, via).then_some(notice),
            _ => {}
        }
        Some(notice)
    }

    /// The time of the channel's last row; or else of any channel's.
    pub(crate) fn time(&self, channel: Option<Channel>) -> Option<Timestamp> {
        let own = channel.and_then(|channel| self.current.channels.get(channel.index()));
        let sessions = [&self.current].into_iter().chain(self.left.iter().rev());
        let all = own.into_iter().chain(sessions.flat_map(|session| &session.channels));
        all.map(|it| it.time_ns).find(|&ns| ns != 0).map(Timestamp)
    }

    fn move_to(&mut self, Session(id): Session) {
        let known = self.left.iter().position(|left| left.id == id).map(|at| self.left.remove(at));
        let next = known.unwrap_or(SessionPosition { id, is_wanted_whole: true, channels: Vec::new() });
        self.left.push(std::mem::replace(&mut self.current, next));
        self.left.drain(..self.left.len().saturating_sub(MAX_LEFT_SESSIONS));
        self.start_ns = 0;
    }

    #[inline]
    fn of(&mut self, channel: Channel) -> &mut ChannelPosition {
        let channels = &mut self.current.channels;
        if channel.index() >= channels.len() {
            channels.resize(channel.index() + 1, ChannelPosition::default());
        }
        &mut channels[channel.index()]
    }
}
