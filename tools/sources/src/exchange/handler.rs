//! The core of an exchange feed: bytes and the time in; ticks, requests and logins out. It chooses the session, routes
//! what arrives, and says when the venue is silent.

use tickcast_formats::internal::{Arrival, Datagram, Origin, Sequencer, Session};
use tickcast_formats::{InputOptions, Summary};
use tickcast_wire::internal::{Position, SourceId};
use tickcast_wire::{SourceState, Tick, Timestamp};

use super::candidates::Candidates;
use super::cursor::NUMBER_LIMIT;
use super::glimpse::Glimpse;
use super::history::History;
use super::past_sessions::PastSessions;
use super::report::{ExchangeStats, Report, Trouble};
use super::seams::{ExchangeError, Network, Now, Sender, Server, Sink};
use super::soup::{ANY_SESSION, Connection, Login, Said};
use super::stream::{self, MAX_HELD_BYTES, Need, Stream};
use super::subscription::Subscription;
use super::url::{ExchangeUrl, Protocol};

/// Another session takes over once the current one has missed two heartbeats.
const TAKEOVER_SILENCE_NS: u64 = 2_500_000_000;

/// One exchange feed, with no I/O.
pub struct Handler {
    url: ExchangeUrl,
    options: InputOptions,
    report: Report,
    past: PastSessions,
    stream: Option<Stream>,
    candidates: Candidates,
    subscription: Option<Subscription>,
    glimpse: Option<Glimpse>,
    /// On TCP, a first snapshot comes before the first login.
    opens_with_snapshot: bool,
    heard_ns: u64,
    is_stale: bool,
    /// The log's last word on this source may be that it is stale.
    may_seem_stale: bool,
    has_warned_of_rival: bool,
    has_ended: bool,
}

/// Starting, and what is known.
impl Handler {
    /// `logged` has each channel's position of this source, if the log has any. `logins` are the feed's and Glimpse's.
    pub fn new(
        url: &ExchangeUrl,
        options: &InputOptions,
        logins: [Login; 2],
        logged: &[Position],
        now_ns: u64,
    ) -> Result<Self, ExchangeError> {
        let cure = match url.protocol {
            _ if url.glimpse.is_some() => "a snapshot from Glimpse will make them whole",
            Protocol::Iex => "DEEP has no snapshot here, so start before its session does, and name line B with b=",
            Protocol::Mold if url.requests.is_none() => {
                "add requests=HOST:PORT to fetch what is missing, or glimpse=HOST:PORT to fetch a snapshot"
            }
            Protocol::Mold | Protocol::Soup => "add glimpse=HOST:PORT to recover from a snapshot",
        };
        let ([feed_login, glimpse_login], history) = (logins, History::of(logged)?);
        Ok(Self {
            url: url.clone(),
            options: options.clone(),
            report: Report::new(&url.name, cure),
            stream: None,
            candidates: Candidates::default(),
            subscription: url.feed.as_ref().map(|account| Subscription::new(&account.server, feed_login)),
            glimpse: url.glimpse.as_ref().map(|account| Glimpse::new(&account.server, glimpse_login)),
            opens_with_snapshot: url.feed.is_some() && url.glimpse.is_some() && history.is_none(),
            heard_ns: now_ns,
            is_stale: false,
            may_seem_stale: history.is_some(),
            has_warned_of_rival: false,
            has_ended: false,
            past: PastSessions::new(history, url.is_named),
        })
    }

    /// Tells it, before any input, of a source that the log has and this run does not name.
    pub fn offer(&mut self, source: SourceId, logged: &[Position]) {
        // A snapshot would pass over what that source has yet to publish.
        self.opens_with_snapshot &= self.past.predecessors.add(source, logged).is_none_or(History::has_ended);
    }

    /// Has it publish a session anew, though the log has that to its end. It is called before any input.
    pub fn publish_again(&mut self) {
        self.past.is_again = true;
    }

    /// What it is doing.
    pub fn state(&self) -> SourceState {
        let is_behind = |stream: &Stream| stream.sequencer.held_bytes() > 0 || stream.sequencer.hole().is_some();
        match &self.stream {
            _ if self.has_ended => SourceState::Ended,
            _ if self.is_stale => SourceState::Stale,
            None => SourceState::Connecting,
            Some(stream) if is_behind(stream) || stream.is_held || stream.translator.is_recovering() => {
                SourceState::Recovering
            }
            Some(_) => SourceState::Live,
        }
    }

    /// Whether its session has ended, after which it takes nothing more.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether something is missing or under way, so that its timers need a poll every few milliseconds.
    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| !stream.is_settled() || stream.is_held || !self.candidates.is_empty())
    }

    /// Whether more can be read from a connection, whose sender can wait.
    pub fn has_room(&self) -> bool {
        self.stream.as_ref().is_none_or(|stream| stream.is_held || stream.sequencer.held_bytes() < MAX_HELD_BYTES / 16)
    }

    /// The venue's number for the next message to be read.
    pub fn next_number(&self) -> Option<u64> {
        self.stream.as_ref().map(|stream| stream.sequencer.next())
    }

    /// When the venue was last heard.
    pub fn heard_ns(&self) -> Option<u64> {
        self.stream.as_ref().map(|_| self.heard_ns)
    }

    /// Its counters.
    pub fn stats(&self) -> ExchangeStats {
        self.report.stats
    }

    /// What the session's decoder has assumed and counted.
    pub fn remarks(&self) -> Option<&Summary> {
        self.stream.as_ref().map(|stream| stream.translator.remarks())
    }
}

/// Input.
impl Handler {
    /// Takes a datagram, which may be anything.
    #[inline]
    pub fn datagram(
        &mut self,
        sender: Sender,
        bytes: &[u8],
        now: Now,
        sink: &mut impl Sink,
    ) -> Result<(), ExchangeError> {
        let is_iex = self.url.protocol == Protocol::Iex;
        let is_usable = |it: &Datagram<'_>| {
            matches!(it.session, Session::Iex { .. }) == is_iex && it.first < NUMBER_LIMIT && it.is_whole()
        };
        let Some(datagram) = Datagram::parse(bytes).filter(is_usable).filter(|_| !self.has_ended) else {
            self.report.stats.strays += 1;
            return Ok(());
        };
        let arrival = Arrival { now_ns: now.ns, time: now.time, origin: stream::origin(sender), packet: 0 };
        if self.stream.as_mut().is_none_or(|stream| !stream.owns(sender, &datagram)) {
            return self.consider(sender, &datagram, arrival, sink);
        } else if sender != Sender::Requests && self.next_number() <= Some(datagram.end()) {
            // A line that only repeats the past, as when its numbers have started again, keeps no price up to date.
            self.hear(now.ns, sink);
        }
        let Some(stream) = &mut self.stream else { return Ok(()) };
        stream.note_sender(sender, datagram.end(), now.ns);
        stream.accept(&datagram, arrival, &mut self.report, sink)
    }

    /// A connection that was asked for has been made.
    pub fn connected(&mut self, server: Server) {
        self.connection(server).into_iter().for_each(Connection::connected);
    }

    /// A connection has failed or closed, after all its bytes were given.
    pub fn disconnected(&mut self, server: Server, cause: &str) {
        self.connection(server).into_iter().for_each(|connection| connection.fail(cause));
    }

    /// Takes bytes from a connection, which may be anything, and cut anywhere.
    pub fn received(
        &mut self,
        server: Server,
        bytes: &[u8],
        now: Now,
        sink: &mut impl Sink,
    ) -> Result<(), ExchangeError> {
        if server == Server::Glimpse {
            return self.glimpse.as_mut().map_or(Ok(()), |glimpse| glimpse.receive(bytes, now, &mut self.report));
        }
        let Some(mut subscription) = self.subscription.take() else { return Ok(()) };
        let read = self.read_feed(&mut subscription, bytes, now, sink);
        self.subscription = Some(subscription);
        read
    }

    fn connection(&mut self, server: Server) -> Option<&mut Connection> {
        match server {
            Server::Feed => self.subscription.as_mut().map(|subscription| &mut subscription.connection),
            Server::Glimpse => self.glimpse.as_mut().map(|glimpse| &mut glimpse.connection),
        }
    }

    fn read_feed(
        &mut self,
        feed: &mut Subscription,
        bytes: &[u8],
        now: Now,
        sink: &mut impl Sink,
    ) -> Result<(), ExchangeError> {
        if self.has_ended || feed.has_ended {
            return Ok(());
        }
        feed.connection.receive(bytes, now.ns);
        let arrival = Arrival { now_ns: now.ns, time: now.time, origin: Origin::Request, packet: 0 };
        while !self.has_ended && !feed.has_ended {
            match feed.connection.read() {
                None => break,
                Some(Said::Rejected(rejection)) => feed.rejected(rejection)?,
                Some(Said::Heartbeat) => {
                    if let Some(stream) = self.stream.as_ref().filter(|stream| stream.sequencer.is_settled()) {
                        stream.translator.check_present(stream.sequencer.next())?;
                    }
                    self.hear(now.ns, sink);
                }
                Some(Said::Accepted { session, next }) => {
                    self.report.stats.logins += 1;
                    if self.stream.as_ref().is_none_or(|stream| stream.session != Session::Mold(session)) {
                        self.adopt(Session::Mold(session), Sequencer::default(), sink)?;
                    }
                    if feed.accepted(session) {
                        feed.connection.fail("its session has changed");
                    } else if let Some(stream) = &mut self.stream {
                        stream.sequencer.announce(next, now.ns);
                    }
                    self.hear(now.ns, sink);
                }
                Some(Said::Packet(packet)) => {
                    self.hear(now.ns, sink);
                    let (is_end, copies) = (packet.is_end, self.report.stats.copies);
                    if let Some(stream) = &mut self.stream {
                        stream.accept(&packet, arrival, &mut self.report, sink)?;
                    }
                    feed.has_ended = is_end;
                    if self.report.stats.copies == copies {
                        feed.note_progress();
                    }
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn hear(&mut self, now_ns: u64, sink: &mut impl Sink) {
        self.heard_ns = now_ns;
        let is_repeat = || self.has_ended || self.stream.as_ref().is_some_and(|it| it.translator.is_repeat());
        if self.is_stale || (self.may_seem_stale && !is_repeat()) {
            self.is_stale = false;
            self.may_seem_stale = false;
            sink.publish(&Tick::source_live(self.latest_time(), self.report.name));
        }
    }

    fn latest_time(&self) -> Timestamp {
        let mark = self.stream.as_ref().map(|stream| stream.translator.mark());
        mark.or(self.past.last_logged()).map_or(Timestamp(0), |it| it.detail.latest_time)
    }
}

/// Sessions.
impl Handler {
    #[cold]
    fn consider(
        &mut self,
        sender: Sender,
        datagram: &Datagram<'_>,
        arrival: Arrival,
        sink: &mut impl Sink,
    ) -> Result<(), ExchangeError> {
        if sender == Sender::Requests {
            self.report.stats.strays += 1;
            return Ok(());
        }
        self.report.stats.strays += self.candidates.accept(datagram, arrival);
        if self.stream.is_none() { self.follow_candidate(sink) } else { Ok(()) }
    }

    fn follow_candidate(&mut self, sink: &mut impl Sink) -> Result<(), ExchangeError> {
        let Some(candidate) = self.candidates.take(self.past.unfinished()) else { return Ok(()) };
        self.report.stats.packets += candidate.packets;
        self.adopt(candidate.session, candidate.sequencer, sink)?;
        self.hear(candidate.heard_ns, sink);
        Ok(())
    }

    fn adopt(&mut self, session: Session, sequencer: Sequencer, sink: &mut impl Sink) -> Result<(), ExchangeError> {
        let (is_first, old) = (self.stream.is_none(), self.stream.as_mut());
        let Some(translator) = self.past.begin(session, &sequencer, old, &self.options, &mut self.report, sink)? else {
            self.has_ended = true;
            return Ok(());
        };
        let mut stream = Stream::new(sequencer, translator, self.url.lines.len(), self.url.requests.is_some());
        stream.may_open_with_snapshot = is_first && self.glimpse.is_some();
        stream.is_held = self.glimpse.as_ref().is_some_and(Glimpse::holds_feed);
        self.stream = Some(stream);
        Ok(())
    }

    #[cold]
    fn weigh_candidates(
        &mut self,
        now_ns: u64,
        network: &mut impl Network,
        sink: &mut impl Sink,
    ) -> Result<(), ExchangeError> {
        let Some(stream) = &self.stream else { return Ok(()) };
        self.report.stats.strays += self.candidates.drop_older(self.heard_ns);
        let Some(rival) = self.candidates.rival() else { return Ok(()) };
        let is_done = stream.sequencer.hole().is_none() && stream.sequencer.held_bytes() == 0;
        if now_ns.saturating_sub(self.heard_ns) >= TAKEOVER_SILENCE_NS
            && is_done
            && !stream.translator.is_giving_books()
        {
            self.glimpse.iter_mut().for_each(|glimpse| drop(glimpse.take(now_ns, network)));
            self.follow_candidate(sink)?;
        } else if !std::mem::replace(&mut self.has_warned_of_rival, true) {
            let other = if rival == stream.session { "at lower numbers" } else { "too" };
            let text = format_args!("{rival} is on the lines {other}, and is followed if the present stream stops");
            self.report.warn(Trouble::Session, text);
        }
        Ok(())
    }
}

/// Timers, and work that is left.
impl Handler {
    /// Is called after input, and at least every 50 ms. `is_drained` says that no input waits to be read. Returns whether
    /// there is more to do at once.
    #[inline]
    pub fn poll(
        &mut self,
        now_ns: u64,
        is_drained: bool,
        network: &mut impl Network,
        sink: &mut impl Sink,
    ) -> Result<bool, ExchangeError> {
        if self.has_ended {
            return Ok(false);
        }
        let mut need = Need::Input;
        if self.glimpse.is_some() {
            self.poll_glimpse(now_ns, network);
        }
        if let Some(stream) = self.stream.as_mut().filter(|stream| !stream.is_settled()) {
            need = stream.advance(now_ns, is_drained, &mut self.report, sink)?;
        }
        if self.glimpse.is_some() {
            self.fetch_snapshot_if_needed(need, now_ns, network);
        }
        if let Some(stream) = &mut self.stream {
            stream.request(now_ns, &mut self.report, network);
            if stream.has_ended() && !self.glimpse.as_ref().is_some_and(Glimpse::is_busy) && need == Need::Input {
                stream.translator.end(stream.sequencer.next(), &mut self.report, sink)?;
                self.has_ended = true;
                return Ok(false);
            }
        }
        if self.subscription.is_some() {
            self.poll_subscription(now_ns, network);
        }
        if !self.candidates.is_empty() && is_drained {
            self.weigh_candidates(now_ns, network, sink)?;
        }
        if !self.is_stale && now_ns.saturating_sub(self.heard_ns) >= self.url.stale_after.as_nanos() as u64 {
            self.go_stale(sink);
        }
        Ok(need != Need::Input)
    }

    fn poll_glimpse(&mut self, now_ns: u64, network: &mut impl Network) {
        let Some(glimpse) = self.glimpse.as_mut().filter(|glimpse| glimpse.is_busy()) else { return };
        glimpse.poll(now_ns, &mut self.report, network);
        let Some(stream) = &mut self.stream else { return };
        let horizon = stream.sequencer.seen().map_or(0, |seen| seen.end);
        match glimpse.ready() {
            Some(next) if next < stream.sequencer.next() => {
                glimpse.discard(&format!("it is of message {next}, which is past"), now_ns, &mut self.report, network);
            }
            Some(next) if next <= horizon => {
                glimpse.take(now_ns, network).into_iter().for_each(|it| stream.use_snapshot(it))
            }
            _ if stream.is_full() && glimpse.is_busy() => {
                glimpse.discard("the feed cannot wait for it any longer", now_ns, &mut self.report, network);
            }
            _ => {}
        }
        stream.is_held = glimpse.holds_feed();
    }

    #[inline]
    fn fetch_snapshot_if_needed(&mut self, need: Need, now_ns: u64, network: &mut impl Network) {
        let Some(glimpse) = &mut self.glimpse else { return };
        let is_opening = need == Need::Opening || std::mem::take(&mut self.opens_with_snapshot);
        let is_needed = self.stream.as_ref().is_some_and(|stream| stream.translator.needs_snapshot());
        if (is_opening && !glimpse.is_busy()) || (is_needed && glimpse.is_allowed(now_ns)) {
            let clock = self.stream.as_ref().and_then(|stream| stream.translator.mark().detail.clock);
            glimpse.fetch(&self.options, clock, now_ns, network);
        }
        if let Some(stream) = &mut self.stream {
            stream.may_open_with_snapshot &= !is_opening;
            stream.is_held = glimpse.holds_feed() || (is_opening && glimpse.is_busy());
        }
    }

    fn poll_subscription(&mut self, now_ns: u64, network: &mut impl Network) {
        let wanted = match (&self.stream, self.past.unfinished(), &self.glimpse) {
            (Some(stream @ Stream { session: Session::Mold(name), .. }), ..) => {
                Some((*name, stream.sequencer.seen().map_or(1, |seen| seen.end)))
            }
            (_, Some(Session::Mold(name)), _) => Some((name, 1)),
            (.., Some(glimpse)) if glimpse.is_busy() => glimpse.ready().map(|next| (ANY_SESSION, next)),
            _ => Some((ANY_SESSION, 1)),
        };
        if !self.has_room() || self.subscription.as_ref().is_some_and(|it| it.has_ended) {
            self.heard_ns = now_ns;
        }
        self.subscription.iter_mut().for_each(|it| it.poll(wanted, now_ns, &mut self.report, network));
    }

    #[cold]
    fn go_stale(&mut self, sink: &mut impl Sink) {
        // A venue may announce its end only once, and that is about to be believed.
        if self.stream.as_ref().is_some_and(|it| it.sequencer.is_ending() && it.sequencer.hole().is_none()) {
            return;
        }
        self.is_stale = true;
        sink.publish(&Tick::source_stale(self.latest_time(), self.report.name));
        let check = match (&self.stream, self.url.lines.first()) {
            (None, Some(line)) if line.interface.is_none() && line.address.ip().is_multicast() => {
                "; it listens on loopback, so name the venue's with interface="
            }
            (None, Some(_)) => "; check the address and the interface",
            _ => "",
        };
        let silence = self.url.stale_after.as_secs_f64();
        self.report.warn(Trouble::Silence, format_args!("nothing has come for {silence} s, so it is stale{check}"));
    }
}
