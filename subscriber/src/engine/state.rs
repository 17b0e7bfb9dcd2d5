//! The core's state, its clock, and its regular chores. The other files of the engine each add one concern to it.

use std::net::{IpAddr, SocketAddr};

use tickcast_wire::internal::Filter;
use tickcast_wire::{Channel, Feed, Mode, Notice, Pattern, Seq, Session};

use super::admission::{Candidate, Retired};
use super::links::{Links, Role};
use super::listener::STALE_AFTER_NS;
use super::member::Member;
use super::ready::Ready;
use super::refusals::Refusals;
use super::share::Share;
use super::start::Phase;
use super::stream::{Stream, UNKNOWN};
use super::{MILLISECOND, SECOND};
use crate::{Error, Group, Order, Start, Stats, Transport};

/// The core's clock skips time in which it was not polled, beyond this. A process that was stopped or blocked has not
/// given gap-fill a chance, and has not listened, so no deadline may pass meanwhile.
const LONGEST_STEP_NS: u64 = 200 * MILLISECOND;
const CHORES_EVERY_NS: u64 = 25 * MILLISECOND;
const MAX_PATTERNS: usize = 1_000_000;
const REORDER_BYTES: std::ops::RangeInclusive<usize> = 64 << 10..=1 << 31;

/// What a core is made from. [`Builder`](crate::Builder) says what each means.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Settings {
    pub feed: Feed,
    pub patterns: Vec<Pattern>,
    pub start: Start,
    pub order: Order,
    pub transport: Transport,
    pub group: Option<Group>,
    pub give_up_ns: u64,
    pub until_end: bool,
    pub reorder_bytes: usize,
    pub accept_history: bool,
    /// It works for a mirror: see [`Relay`](crate::Relay).
    pub relays: bool,
    /// How many gap-fill servers there are, at least one.
    pub servers: usize,
    /// A random name for this subscriber.
    pub client: u64,
    /// What an operator knows it by.
    pub name: String,
}

impl Settings {
    /// The defaults.
    pub fn new(feed: Feed) -> Self {
        Self {
            feed,
            patterns: Vec::new(),
            start: Start::Live,
            order: Order::Channel,
            transport: Transport::Multicast,
            group: None,
            give_up_ns: 10 * SECOND,
            until_end: false,
            reorder_bytes: 16 << 20,
            accept_history: false,
            relays: false,
            servers: 1,
            client: 0,
            name: String::new(),
        }
    }

    fn check(&self) -> Result<(), Error> {
        self.feed.validate()?;
        let splits = self.group.as_ref().is_some_and(|group| !matches!(group.mode, Mode::Exclusive | Mode::Failover));
        Err(Error::Options(match () {
            () if self.patterns.len() > MAX_PATTERNS => too_many_patterns(),
            () if !REORDER_BYTES.contains(&self.reorder_bytes) => "the reorder buffer holds 64 KiB to 2 GiB".into(),
            () if self.start == Start::Seq(Seq(0)) => "sequence numbers start at 1".into(),
            () if splits && self.order == Order::Topic => {
                "a group that splits its messages needs channel order, or a hand-over would repeat some".into()
            }
            () => return Ok(()),
        }))
    }
}

fn too_many_patterns() -> String {
    format!("a subscriber has at most {MAX_PATTERNS} patterns; use wildcards")
}

/// What a driver needs, beside the counters, to say why nothing arrives.
pub(crate) struct Symptoms<'a> {
    pub(crate) server_answered: bool,
    pub(crate) server_has_feed: bool,
    pub(crate) heard_live: bool,
    pub(crate) has_ended: bool,
    /// The group of the feed that gap-fill serves, if that is another one.
    pub(crate) other_feed: Option<SocketAddr>,
    pub(crate) unwanted_topic: Option<&'a str>,
}

pub(super) struct Core {
    pub(super) settings: Settings,
    /// By channel; `None` for one that is not followed.
    pub(super) streams: Vec<Option<Stream>>,
    /// By channel, how far it had got when it was last left. Following it again starts no earlier.
    pub(super) left_at: Vec<Seq>,
    pub(super) ready: Ready,
    pub(super) links: Links,
    pub(super) member: Option<Member>,
    /// The application is getting on with events that it has taken, and has asked for no more.
    pub(super) is_working: bool,
    pub(super) refusals: Refusals,
    pub(super) stats: Stats,
    pub(super) error: Option<Box<Error>>,
    pub(super) now_ns: u64,
    pub(super) real_ns: u64,
    pub(super) chores_due_ns: u64,
    pub(super) session: Option<Session>,
    /// When the session was adopted.
    pub(super) contact_ns: u64,
    pub(super) candidate: Option<Candidate>,
    pub(super) retired: Vec<Retired>,
    /// It has stopped waiting for an end mark.
    has_given_up: bool,
    /// A bit for each channel that has been asked for over the TCP transport.
    pub(super) following: u64,
    pub(super) reported_satisfied: bool,
    pub(super) server_answered: bool,
    pub(super) other_feed: Option<SocketAddr>,
    /// The latest addresses that the feed was sent from. `None` if no group is joined for them.
    pub(super) publishers: Option<Vec<IpAddr>>,
}

impl Core {
    pub(super) fn new(mut settings: Settings, real_ns: u64) -> Result<Self, Error> {
        settings.check()?;
        let channels = settings.feed.channels.len();
        let filter = Filter::or_everything(&std::mem::take(&mut settings.patterns));
        let follow = (settings.transport == Transport::Tcp).then_some(settings.client as usize);
        let links = Links::new(settings.servers, follow, settings.group.is_some());
        let member = settings.group.clone().zip(links.with_role(Role::Member));
        let mut groups = settings.feed.channels.iter().flat_map(|channel| &channel.multicast);
        let needs_publishers = groups.any(|&group| settings.feed.needs_publishers(group));
        let mut core = Self {
            publishers: (needs_publishers && settings.transport == Transport::Multicast).then(Vec::new),
            streams: (0..channels).map(|_| None).collect(),
            left_at: vec![UNKNOWN; channels],
            ready: Ready::new(filter, settings.group.as_ref().map(|group| Share::new(group.mode, channels, 0))),
            member: member.map(|(group, link)| Member::new(group, link, channels)),
            is_working: false,
            refusals: Refusals::default(),
            links,
            settings,
            stats: Stats::default(),
            error: None,
            now_ns: 0,
            real_ns,
            chores_due_ns: 0,
            session: None,
            contact_ns: 0,
            candidate: None,
            retired: Vec::new(),
            has_given_up: false,
            following: 0,
            reported_satisfied: false,
            server_answered: false,
            other_feed: None,
        };
        core.ready.lends_frames = core.settings.relays;
        if let (true, Start::Offsets(session, _)) = (core.settings.relays, &core.settings.start) {
            core.session = Some(*session);
        }
        let needed = core
            .ready
            .filter
            .patterns()
            .try_fold(0, |needed, pattern| Ok::<_, Error>(needed | core.channels_for(pattern)?))?;
        core.follow(needed, core.settings.start.clone());
        Ok(core)
    }

    fn channels_for(&self, pattern: &Pattern) -> Result<u64, Error> {
        match self.settings.feed.channels_for(pattern).fold(0, |bits, channel| bits | 1 << channel.0) {
            0 => {
                Err(Error::Options(format!("no channel of the feed carries {pattern}; check it against the feed file")))
            }
            channels => Ok(channels),
        }
    }

    /// Opens a stream for each of these channels that has none.
    fn follow(&mut self, channels: u64, start: Start) {
        for channel in Channel::all(self.streams.len()) {
            if channels >> channel.0 & 1 == 1 && self.streams[channel.index()].is_none() {
                self.open_stream(channel, Phase::Undecided { start: start.clone(), since_real_ns: self.real_ns });
            }
        }
    }

    pub(super) fn open_stream(&mut self, channel: Channel, phase: Phase) -> &mut Stream {
        let reorder_bytes = (self.settings.reorder_bytes / self.streams.len()).max(*REORDER_BYTES.start());
        self.streams[channel.index()].insert(Stream::new(
            channel,
            self.settings.order,
            phase,
            reorder_bytes,
            self.now_ns,
        ))
    }

    pub(super) fn change_pattern(&mut self, pattern: Pattern, wanted: bool) -> Result<bool, Error> {
        if self.member.is_some() {
            return Err(Error::Options("a member's patterns are its group's, and cannot change".into()));
        } else if wanted && self.ready.filter.patterns().len() >= MAX_PATTERNS {
            return Err(Error::Options(too_many_patterns()));
        } else if wanted {
            let (before, channels) = (self.streams.iter().flatten().count(), self.channels_for(&pattern)?);
            self.follow(channels, Start::Live);
            if self.streams.iter().flatten().count() > before {
                // A new channel starts where the feed is now, not where a server last said that it was.
                self.links.all.iter_mut().for_each(|link| link.status = None);
                self.links.hurry();
                self.chores_due_ns = 0;
            }
            return Ok(self.ready.filter.add(pattern));
        }
        let (freed, removed) = (self.channels_for(&pattern).unwrap_or(0), self.ready.filter.remove(&pattern));
        for channel in Channel::all(self.streams.len()).filter(|channel| freed >> channel.0 & 1 == 1) {
            if !self.ready.filter.patterns().any(|kept| self.settings.feed.channels_for(kept).any(|of| of == channel)) {
                if let Some(stream) = self.streams[channel.index()].take().filter(Stream::is_running) {
                    self.left_at[channel.index()] = stream.held.early_end().unwrap_or(stream.next);
                }
                self.ready.discard(channel);
                self.ready.awaiting_time &= !(1 << channel.0);
            }
        }
        Ok(removed)
    }

    #[inline]
    pub(super) fn set_time(&mut self, real_ns: u64) {
        self.now_ns += real_ns.saturating_sub(self.real_ns).min(LONGEST_STEP_NS);
        self.real_ns = self.real_ns.max(real_ns);
    }

    /// Time in which the live feed was not read says nothing of its silence.
    pub(super) fn skip_to(&mut self, real_ns: u64) {
        let before_ns = self.now_ns;
        self.set_time(real_ns);
        for stream in self.streams.iter_mut().flatten() {
            stream.listener.silent_since_ns += self.now_ns - before_ns;
        }
    }

    #[inline]
    pub(super) fn next_tick_ns(&self) -> u64 {
        self.streams.iter().flatten().filter(|stream| stream.is_running()).fold(self.chores_due_ns, |due_ns, stream| {
            if stream.has_backlog() && !self.ready.has_enough() { 0 } else { due_ns.min(stream.attention_ns) }
        })
    }

    pub(super) fn tick(&mut self) {
        if self.now_ns >= self.chores_due_ns {
            self.chores_due_ns = self.now_ns + CHORES_EVERY_NS;
            self.chores();
        }
        for channel in Channel::all(self.streams.len()) {
            self.streams[channel.index()].iter_mut().for_each(|stream| stream.drain(&mut self.ready));
            self.repair(channel);
        }
    }

    fn chores(&mut self) {
        for link in 0..self.links.all.len() {
            // A connection that is not being read is not silent.
            if !self.wants_input(link) {
                (self.links.all[link].heard_ns, self.links.all[link].served_ns) = (self.now_ns, self.now_ns);
            }
            if !self.links.maintain(link, self.now_ns) {
                self.close_link(link);
            }
        }
        self.leave_idle_server();
        self.judge_candidate();
        self.check_remade();
        self.tend_membership();
        for channel in Channel::all(self.streams.len()) {
            self.try_to_start(channel);
        }
        for stream in self.streams.iter_mut().flatten().filter(|stream| stream.is_running() && !stream.has_ended()) {
            if stream.listener.goes_stale(self.now_ns) {
                self.ready.push_notice(Notice::Stale { channel: stream.channel });
            }
        }
        self.ask_status();
        self.ask_to_follow();
        if self.settings.until_end && self.is_orphaned() && !self.is_finished() && self.ready.is_empty() {
            self.abandon_feed();
            self.has_given_up = true;
        }
    }

    /// Whether a feed that it had heard has been silent, with no server, for long enough to give it up.
    fn is_orphaned(&self) -> bool {
        // A member can take nothing from a server that keeps no groups.
        let useless = self.member.as_ref().map_or(0, Member::servers_without_groups);
        let heard_ns = self.streams.iter().flatten().map(|stream| stream.listener.silent_since_ns);
        let silence_ns = self.now_ns - heard_ns.fold(self.links.last_served_ns(useless, self.now_ns), u64::max);
        self.session.is_some() && self.candidate.is_none() && silence_ns >= self.settings.give_up_ns.max(STALE_AFTER_NS)
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.error.get_or_insert_with(|| error.into());
    }

    #[inline]
    pub(super) fn is_at_end(&self) -> bool {
        let mut streams = self.streams.iter().flatten().peekable();
        self.ready.is_empty() && streams.peek().is_some() && streams.all(Stream::is_at_end)
    }

    #[inline]
    pub(super) fn is_finished(&self) -> bool {
        match &self.member {
            _ if self.has_given_up => self.ready.is_empty(),
            Some(member) => member.complete && self.ready.is_empty(),
            None => self.is_at_end(),
        }
    }

    pub(super) fn symptoms(&self) -> Symptoms<'_> {
        let streams = || self.streams.iter().flatten();
        Symptoms {
            server_answered: self.server_answered,
            server_has_feed: self.links.freshest_status().is_some(),
            heard_live: streams().any(|stream| stream.listener.last_end.is_some()),
            has_ended: streams().all(Stream::has_ended),
            other_feed: self.other_feed,
            unwanted_topic: self.ready.unwanted_topic.as_deref(),
        }
    }
}
