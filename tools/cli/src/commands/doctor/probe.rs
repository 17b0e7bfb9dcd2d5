//! Runs every probe at once, each on a thread that notes what it learns as it goes. One that hangs, in a name's look-up
//! or on a socket, is left behind at the deadline, and where it had got to is itself the finding.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tickcast_gapfill::Groups;
use tickcast_gapfill::internal::{InspectError, Inspector};
use tickcast_host::{gapfill_addresses, pin_to_core};
use tickcast_options::SubscriberArgs;
use tickcast_ring::RingReader;
use tickcast_subscriber::{Error, Start, Transport};
use tickcast_trust::{Keys, Tls};
use tickcast_wire::internal::control::Overview;
use tickcast_wire::{Channel, Feed, Mode, Pattern, Seq};

use super::facts::{Contact, Facts, Heard, Line, Matches, Served, Server};
use super::{host, listen, nearest};
use crate::census;
use crate::options::subscription::SubscriptionArgs;
use crate::signals::stopping;

const DEADLINE: Duration = Duration::from_secs(4);
/// A server that is just starting gets this long.
const RETRY_UNTIL: Duration = Duration::from_millis(1500);
/// Time for two lost packets.
const CONNECT: Duration = Duration::from_millis(3300);
/// A live publisher's rings change four times in this.
const WATCH: Duration = Duration::from_secs(1);
const STEP: Duration = Duration::from_millis(20);
const MAX_TOPICS: usize = 200_000;
const MAX_MISSES: usize = 5;

pub(super) struct Notebook {
    began: Instant,
    facts: Mutex<Option<Facts>>,
}

impl Notebook {
    pub(super) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    fn facts(&self) -> std::sync::MutexGuard<'_, Option<Facts>> {
        self.facts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn read(&self) -> Facts {
        self.facts().clone().unwrap_or_default()
    }

    pub(super) fn write(&self, change: impl FnOnce(&mut Facts)) {
        self.facts().as_mut().map(change);
    }
}

pub(super) fn gather(options: SubscriptionArgs, patterns: Vec<Pattern>) -> anyhow::Result<Facts> {
    let notebook = Arc::new(Notebook { began: Instant::now(), facts: Mutex::default() });
    let shared = notebook.clone();
    let probes = thread::spawn(move || run_all(&shared, &options.feed.feed()?, &options.subscriber, &patterns));
    while !probes.is_finished() && notebook.elapsed() < DEADLINE {
        ensure!(!stopping(), "stopped before there was a verdict");
        thread::sleep(STEP);
    }
    if probes.is_finished() {
        probes.join().ok().context("a probe has panicked")??;
    }
    let facts = notebook.facts().take();
    facts.context("the feed's files could not be read in time; check the disk, or the pipe, that they are on")
}

fn run_all(notebook: &Notebook, feed: &Feed, options: &SubscriberArgs, patterns: &[Pattern]) -> anyhow::Result<()> {
    let trial = options.passive_builder(feed.clone())?.patterns(patterns.iter().cloned());
    let (keys, _) = (Keys::load(feed)?, Tls::load(feed)?);
    *notebook.facts() = Some(plan(feed, options, patterns));
    thread::scope(|scope| {
        if options.transport.unwrap_or_default() == Transport::Multicast {
            scope.spawn(|| {
                listen::listen(notebook, &keys, options.socket_buffer.map_or(4 << 20, |it| it.min(1 << 30) as usize))
            });
        }
        scope.spawn(|| {
            let shared_core = host::shared_core(options.core);
            notebook.write(|facts| facts.shared_core = shared_core);
            if let Some(Err(cause)) = options.core.map(pin_to_core) {
                notebook.write(|facts| facts.option_trouble = Some(cause.to_string()));
            }
        });
        let talk = |at| scope.spawn(move || talk_to_server(notebook, feed, at));
        let talks: Vec<_> = (0..feed.gapfill.len().max(1)).map(talk).collect();
        // The rest needs one server, and must not wait for another that hangs.
        let witness = loop {
            let (all_over, facts) = (talks.iter().all(|talk| talk.is_finished()), notebook.read());
            match facts.witness() {
                Some(witness) if witness.is_live || all_over || notebook.elapsed() > 2 * WATCH => {
                    break witness.clone();
                }
                None if all_over => return,
                _ => thread::sleep(STEP),
            }
        };
        if options.transport.unwrap_or_default() == Transport::SharedMemory {
            let trouble = RingReader::open(witness.feed.session, Channel(0)).err().map(|cause| cause.to_string());
            notebook.write(|facts| facts.ring_trouble = trouble);
        }
        scope.spawn(move || {
            let trouble = group_trouble(options, feed).or_else(|| start_trouble(options, trial));
            notebook.write(|facts| facts.option_trouble = facts.option_trouble.take().or(trouble));
        });
        if !patterns.is_empty() {
            let mut feed = feed.clone();
            feed.gapfill
                .retain(|name| notebook.read().servers.iter().any(|it| it.name == *name && it.is_at(witness.address)));
            if let Err(cause) = match_patterns(notebook, &feed, patterns) {
                notebook.write(|facts| facts.patterns = facts.patterns.take().or(Some(Err(cause.to_string()))));
            }
        }
    });
    Ok(())
}

impl Server {
    fn is_at(&self, address: SocketAddr) -> bool {
        matches!(&self.state, Contact::Serves(served) if served.address == address)
    }
}

/// The facts that take no waiting.
fn plan(feed: &Feed, options: &SubscriberArgs, patterns: &[Pattern]) -> Facts {
    let mut channels = census::channels(feed, patterns);
    if channels.is_empty() {
        channels = census::channels(feed, &[]);
    }
    let lines_of = |&channel: &Channel| {
        let groups = feed.channels[channel.index()].multicast.iter().enumerate();
        groups.map(move |(number, &group)| Line { channel, number, group, join_trouble: None, heard: Heard::default() })
    };
    let lines: Vec<_> = channels
        .iter()
        .filter(|_| options.transport.unwrap_or_default() == Transport::Multicast)
        .flat_map(lines_of)
        .collect();
    let nic =
        |number| Some(host::nic(feed.interface(number), lines.iter().find(|it| it.number == number)?.group.is_ipv6()));
    let mut names = feed.gapfill.clone();
    if names.is_empty() {
        names.push(gapfill_addresses(feed).map_or("its default address".into(), |own| own[0].to_string()));
    }
    Facts {
        feed: feed.clone(),
        transport: options.transport.unwrap_or_default(),
        accept_history: options.accept_history,
        starts_in_past: options.group.is_some() || options.from.as_ref().is_some_and(|from| *from != Start::Live),
        has_patterns: !patterns.is_empty(),
        interfaces: (0..feed.interfaces.len().max(1)).filter_map(nic).collect(),
        own_addresses: host::own_addresses(),
        servers: names.into_iter().map(|name| Server { name, state: Contact::LookingUp }).collect(),
        channels,
        lines,
        ..Facts::default()
    }
}

fn talk_to_server(notebook: &Notebook, feed: &Feed, at: usize) {
    let reach = |state| notebook.write(|facts| facts.servers[at].state = state);
    let mut alone = feed.clone();
    alone.gapfill = feed.gapfill.get(at).cloned().into_iter().collect();
    let addresses = match gapfill_addresses(&alone) {
        Ok(found) => found,
        Err(cause) => return reach(Contact::NoAddress(cause.to_string())),
    };
    reach(Contact::Connecting);
    loop {
        // Bare TCP first, to tell the network's faults from the server's.
        let state = match connect(&addresses) {
            Err(cause) if cause.kind() == ErrorKind::TimedOut => Contact::Connecting,
            Err(cause) if cause.kind() == ErrorKind::ConnectionRefused => Contact::Refused,
            Err(cause) => Contact::Unreachable(cause.to_string()),
            Ok(address) => {
                reach(Contact::Asking);
                question(&alone, address, &reach).unwrap_or_else(|cause| Contact::Failed(cause.to_string()))
            }
        };
        let may_be_starting = matches!(state, Contact::Refused | Contact::NoFeed);
        reach(state);
        if !may_be_starting || notebook.elapsed() > RETRY_UNTIL {
            return;
        }
        thread::sleep(5 * STEP);
    }
}

/// The first of a name's addresses that takes a connection, or why the first did not.
fn connect(addresses: &[SocketAddr]) -> std::io::Result<SocketAddr> {
    let timeout = if addresses.len() == 1 { CONNECT } else { CONNECT / 2 / addresses.len() as u32 };
    let attempt = |address: &SocketAddr| TcpStream::connect_timeout(address, timeout).map(|_| *address);
    attempt(&addresses[0]).or_else(|cause| addresses[1..].iter().find_map(|it| attempt(it).ok()).ok_or(cause))
}

fn question(feed: &Feed, address: SocketAddr, reach: &dyn Fn(Contact)) -> Result<Contact, InspectError> {
    let mut inspector = Inspector::connect(feed, address)?;
    if inspector.feed()?.is_none() {
        return Ok(Contact::NoFeed);
    }
    let activity = |overview: &Overview| overview.rings.iter().map(|ring| ring.activity).collect::<Vec<_>>();
    let (began, first, mut is_live) = (Instant::now(), inspector.overview()?, false);
    while !is_live && began.elapsed() < WATCH {
        thread::sleep(2 * STEP);
        is_live = activity(&inspector.overview()?) != activity(&first);
    }
    let Some(feed) = inspector.feed()? else { return Ok(Contact::NoFeed) };
    let (session, next) = (feed.session, feed.channels.first().map_or(Seq::FIRST, |channel| channel.available.end));
    let served = Served { address, feed, sender: first.sender, is_live, repair: None };
    reach(Contact::Serves(served.clone()));
    let began = Instant::now();
    let repair = inspector.try_repair(session, Channel(0), next.previous().max(Seq::FIRST));
    let repair = repair.map(|()| began.elapsed()).map_err(|cause| cause.to_string());
    Ok(Contact::Serves(Served { repair: Some(repair), ..served }))
}

/// Asked, not tried: joining would take slots from the members that are at work.
fn group_trouble(options: &SubscriberArgs, feed: &Feed) -> Option<String> {
    let (name, wanted) = (options.group.as_ref()?, options.mode.unwrap_or_default());
    let group = Groups::of_feed(feed).ok()?.list().ok()?.into_iter().find(|it| it.name == name.as_str())?;
    match group.mode.filter(|_| group.members > Some(0)) {
        Some(Mode::Exclusive) => {
            Some(format!("group {name} is exclusive, and has its member; stop that one, or choose another group"))
        }
        Some(mode) if mode != wanted => {
            Some(format!("the members of group {name} are in another mode; give --mode {mode}"))
        }
        _ => group.problem,
    }
}

/// Only a number or a time can be out of reach.
fn start_trouble(options: &SubscriberArgs, trial: tickcast_subscriber::Builder) -> Option<String> {
    options.from.as_ref().filter(|from| options.group.is_none() && matches!(from, Start::Seq(_) | Start::Time(_)))?;
    let first_event = trial.transport(Transport::Tcp).open().and_then(|mut it| it.next_timeout(WATCH).map(drop));
    first_event.err().map(|cause| cause.to_string())
}

fn match_patterns(notebook: &Notebook, feed: &Feed, patterns: &[Pattern]) -> Result<(), Error> {
    let mut topics = BTreeSet::new();
    let look = |topics: &mut BTreeSet<String>, patterns: &[Pattern], enough: usize| {
        census::snapshot(feed, patterns, |message| {
            topics.insert(message.topic().into());
            topics.len() < enough && notebook.elapsed() < DEADLINE - WATCH
        })
    };
    // Returns whether every pattern matches.
    let note = |topics: &BTreeSet<String>, coverage, is_empty| {
        let unmatched: Vec<_> = patterns.iter().filter(|pattern| !nearest::matches_any(pattern, topics)).collect();
        let misses = unmatched.iter().take(MAX_MISSES).map(|pattern| nearest::miss(pattern, topics)).collect();
        let (matched, unmatched) = (patterns.len() - unmatched.len(), unmatched.len());
        notebook.write(|facts| facts.patterns = Some(Ok(Matches { coverage, is_empty, matched, unmatched, misses })));
        unmatched == 0
    };
    // The patterns' own topics are few and settle the matter, even if the whole list then takes too long.
    let coverage = look(&mut topics, patterns, if patterns.len() == 1 { 1 } else { MAX_TOPICS })?;
    if !note(&topics, coverage, false) {
        // A publisher that has only just started is given a moment. Then all topics are needed, to offer the nearest.
        thread::sleep(listen::LISTEN.saturating_sub(notebook.elapsed()));
        let of_all = look(&mut topics, &[], MAX_TOPICS)?;
        note(&topics, coverage.min(of_all), topics.is_empty());
    }
    Ok(())
}
