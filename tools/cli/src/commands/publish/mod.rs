//! `tickcast publish`: its options, its start and its end. [`Pump`] has the loop.

mod accept;
mod exchange;
mod files;
mod log;
mod synthetic;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tickcast_accept::Address;
use tickcast_etcd::Etcd;
use tickcast_formats::{BookDepth, Input, Merge};
use tickcast_gapfill::MirrorError;
use tickcast_options::{FeedArgs, InputArgs, PublisherArgs, units};
use tickcast_ring::{Recovery, RingError};
use tickcast_station::{Builder, Error, Standby, Station};
use tickcast_wire::{Channel, Feed};

use crate::exit::{Outcome, Usage, cut_short};
use crate::log::{joined, say};
use crate::metrics::{self, MetricsArgs};
use crate::options::server::ServerArgs;
use crate::pump::{EarlierBooks, EventSource, Pace, Pump, Watermarks, end_stream};
use crate::signals::stopping;
use accept::AcceptSource;
use exchange::ExchangeSource;
use files::{FileSource, Resume};
use synthetic::{SyntheticDay, SyntheticSource};

const SYNTHETIC_RATE: f64 = 1000.0;
/// A publisher that is stopping gives up its directory a moment before its port and its archive.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(12);

/// Publishes market data from files, stdin, an exchange, producers or a synthetic market
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tickcast publish quotes.csv.gz --speed 1 --dir /var/lib/tickcast --interface eth0")]
#[command(mut_arg("no_gapfill", |arg| arg.conflicts_with("object_store")))]
pub(crate) struct Args {
    /// Files, as `tickcast convert` reads them; - is stdin; moldudp64://, soupbintcp:// or iextp:// is a live feed
    #[arg(value_name = "FILE", required_unless_present_any = ["synthetic", "accept"])]
    files: Vec<PathBuf>,
    /// Take producers' connections on a Unix socket, or on a TCP port, which is on loopback unless it has a host; may be repeated
    #[arg(long, value_name = "PATH|HOST:PORT", conflicts_with_all = ["synthetic", "seed"])]
    accept: Vec<Address>,
    /// Publish a made-up market instead: endless, or with --date that trading day, at a file's pace
    #[arg(long, conflicts_with = "files")]
    synthetic: bool,
    /// Which made-up market [default: 1]
    #[arg(long, value_name = "N", conflicts_with = "files")]
    seed: Option<u64>,
    /// Publish files and sessions anew, though --dir has them; if such a run was cut short, finish that instead
    #[arg(long, requires = "dir", conflicts_with = "synthetic")]
    again: bool,
    /// Stop after this many events
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Events a second [default: for files, what subscribers take; max for stdin; 1000 for --synthetic]
    #[arg(long, value_name = "N|max", value_parser = rate)]
    rate: Option<f64>,
    /// Publish at this multiple of the events' own pace
    #[arg(long, value_name = "X", value_parser = units::speed, conflicts_with = "rate")]
    speed: Option<f64>,
    /// With --speed, never wait longer than this
    #[arg(long, value_name = "DURATION", value_parser = units::duration, requires = "speed")]
    max_gap: Option<Duration>,
    /// Wait until the publisher that holds --dir is gone; with --etcd, mirror the leader until this one is elected
    #[arg(long, requires = "dir")]
    standby: bool,
    #[command(flatten)]
    publisher: PublisherArgs,
    /// Send a watermark this often, so that windows close in a quiet market
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    watermark_every: Option<Duration>,
    /// How far watermarks trail the latest event time
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = units::duration, requires = "watermark_every")]
    watermark_lag: Duration,
    #[command(flatten)]
    feed: FeedArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    metrics: MetricsArgs,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    match text.replace('_', "").parse() {
        Ok(rate @ 1e-3..=1e9) => Ok(rate),
        _ if text == "max" => Ok(f64::INFINITY),
        _ => Err("give max, or a number of events a second from 0.001 to 1e9"),
    }
}

/// The argument as a URL, if it is one.
fn as_url(argument: &Path) -> Option<&str> {
    let is_scheme = |scheme: &str| !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    argument.to_str().filter(|text| text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme)))
}

/// All that a run publishes.
struct Sources {
    all: Vec<Box<dyn EventSource>>,
    pace: Pace,
    /// They are all regular files or a synthetic day, and so have an end of their own.
    are_finite: bool,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        self.metrics.serve("publish")?;
        metrics::watch_inactive();
        let feed = self.feed.feed()?;
        let etcd = self.server.etcd.client(&feed)?;
        let cannot_mirror = self.standby && etcd.is_some() && self.publisher.no_gapfill;
        anyhow::ensure!(!cannot_mirror, Usage(format!("{}; leave out --no-gapfill", Error::StandbyOptions)));
        let is_coherent = !(self.publisher.xdp && self.publisher.no_multicast);
        anyhow::ensure!(is_coherent, Usage("--xdp is a way to send multicast; leave it out, or --no-multicast".into()));
        if let Some(option) = self.server.archive_option().filter(|_| self.publisher.no_gapfill) {
            let cure = "give it to that command instead";
            anyhow::bail!(Usage(format!(
                "{option} is for the archive, which --no-gapfill leaves to `tickcast gapfill`; {cure}"
            )));
        }
        (self.standby && self.publisher.xdp).then(|| tickcast_publisher::internal::check_xdp(&feed)).transpose()?;
        let mut sources = self.sources(&feed)?;
        // A signal is the normal end only of an input that has none of its own.
        let after_signal = || if sources.are_finite || self.count.is_some() { Err(cut_short()) } else { Ok(()) };
        let Some(mut station) = self.open(&feed, etcd.as_ref())? else { return after_signal().map(|()| Outcome::Done) };
        metrics::watch_station(&station);
        announce(&station, &feed, !self.publisher.no_multicast);

        let watermarks = self.watermark_every.map(|every| Watermarks::new(every, self.watermark_lag));
        let mut pump = Pump::new(&mut station, sources.pace, self.count.unwrap_or(u64::MAX), watermarks);
        if let Some(directory) =
            self.publisher.dir.as_ref().filter(|_| self.input.book.unwrap_or_default() == BookDepth::Top)
        {
            pump.earlier_books = EarlierBooks::of(directory, &self.server.archive());
        }
        let pumped = pump.run(&mut sources.all.iter_mut().map(|source| &mut **source as _).collect::<Vec<_>>());
        let pumped = pumped.and_then(|is_done| if is_done { Ok(()) } else { after_signal() });
        let published = pump.published;
        let linger = end_stream(&mut station, pumped.is_ok(), self.publisher.linger);
        say(match station.publisher().stats().send_errors {
            0 => format!("published {published} events"),
            errors => format!("published {published} events; {errors} sends failed, and were left to gap-fill"),
        });
        station.linger(linger, |_| stopping())?;
        let has_gap = station.source_gaps() > 0;
        let closed = station.close();
        pumped?;
        closed?;
        Ok(Outcome::incomplete_if(has_gap || sources.all.iter().any(|source| source.is_incomplete())))
    }

    /// The sources that are never paced: one for each URL, and the producers. They are only checked here, and connect in
    /// [`EventSource::start`].
    fn live_sources(&self, feed: &Feed) -> anyhow::Result<Vec<Box<dyn EventSource>>> {
        let mut sources = Vec::<Box<dyn EventSource>>::new();
        let urls = self.files.iter().filter_map(|argument| as_url(argument));
        let is_alone = self.files.len() == 1 && self.accept.is_empty();
        let feeds = ExchangeSource::all(urls, &self.input.options()?, self.again, is_alone)?;
        sources.extend(feeds.into_iter().map(|it| Box::new(it) as _));
        if !self.accept.is_empty() {
            sources.push(Box::new(AcceptSource::new(&self.accept, feed, self.input.options()?, self.standby)?));
        }
        Ok(sources)
    }

    /// Whatever can be checked before the log is opened is checked here.
    fn sources(&self, feed: &Feed) -> anyhow::Result<Sources> {
        let mut all = self.live_sources(feed)?;
        let is_endless = self.synthetic && self.input.date.is_none();
        let rate = self.rate.or(is_endless.then_some(SYNTHETIC_RATE)).filter(|rate| rate.is_finite());
        let mut pace = match (self.speed, rate) {
            (Some(speed), _) => Pace::Speed(speed, self.max_gap),
            (None, Some(_)) if is_endless => Pace::Speed(1.0, None),
            (None, Some(rate)) => Pace::Rate(rate),
            (None, None) => Pace::Immediate,
        };
        let paths: Vec<_> = self.files.iter().filter(|argument| as_url(argument).is_none()).collect();
        let has_position = |path: &&PathBuf| path.as_os_str() != "-" && (path.is_file() || !path.exists());
        let why = "--again is for named regular files and exchange feeds, and none is given; leave it out";
        anyhow::ensure!(
            !self.again || paths.len() < self.files.len() || paths.iter().any(has_position),
            Usage(why.into())
        );
        let (mut are_finite, is_unpaced) = (false, self.speed.is_none() && self.rate.is_none());
        if self.synthetic {
            self.input.options()?.refuse_scale("--synthetic").map_err(Usage)?;
            let (seed, book) = (self.seed.unwrap_or(1), self.input.book.unwrap_or_default());
            if let Some(date) = self.input.date {
                all.push(Box::new(SyntheticDay::new(seed, book, date)?));
                are_finite = true;
                pace = if is_unpaced { Pace::Subscribers } else { pace };
            } else {
                let why = "--speed is for a past day; give --synthetic a --date, or use --rate";
                anyhow::ensure!(self.speed.is_none(), Usage(why.into()));
                all.push(Box::new(SyntheticSource::new(seed, book, rate)));
            }
        } else if paths.is_empty() {
            let why = "--rate and --speed are for files and pipes, and a live source is never delayed; leave them out";
            anyhow::ensure!(matches!(pace, Pace::Immediate), Usage(why.into()));
        } else {
            let mut options = self.input.options()?;
            options.merge = if self.speed.is_some() { Merge::EarliestArrived } else { Merge::Arrival };
            let input = Input::open(&paths, &options)?;
            are_finite = all.is_empty() && input.progress().total_bytes.is_some();
            let are_named = are_finite && paths.iter().all(|path| path.as_os_str() != "-");
            if are_named && is_unpaced {
                pace = Pace::Subscribers;
            }
            let may_wait = are_finite || (all.is_empty() && paths.len() == 1);
            let resume = self.publisher.dir.clone().map(|directory| Resume { directory, again: self.again });
            all.push(Box::new(FileSource::new(input, options, resume, all.is_empty(), may_wait)));
        }
        Ok(Sources { all, pace, are_finite })
    }

    fn configure<T>(&self, builder: Builder<T>, etcd: Option<&Etcd>) -> Builder<T> {
        let builder = builder.archive(self.server.archive()).limits(self.server.limits.limits());
        etcd.into_iter().fold(self.publisher.configure(builder), Builder::etcd)
    }

    /// `None` if a signal came while standing by.
    fn open(&self, feed: &Feed, etcd: Option<&Etcd>) -> Result<Option<Station>, Error> {
        let mut held_at = None;
        while !stopping() {
            let opened = match etcd.filter(|_| self.standby) {
                Some(etcd) => {
                    self.configure(Standby::builder(feed.clone(), etcd), Some(etcd)).open().and_then(await_election)
                }
                None => self.configure(Station::builder(feed.clone()), etcd).open().map(Some),
            };
            match opened {
                Err(
                    Error::Ring(RingError::Locked { role: "publisher", path })
                    | Error::Mirror(MirrorError::Directory(RingError::Locked { role: "publisher", path }))
                    | Error::Publisher(tickcast_publisher::Error::Ring(RingError::Locked { path, .. })),
                ) if self.standby => {
                    if held_at.replace(Instant::now()).is_none() {
                        say(format_args!("standing by until the publisher of {} is gone", path.display()));
                    }
                }
                Err(
                    Error::Listen { .. }
                    | Error::Ring(RingError::Locked { .. })
                    | Error::Mirror(MirrorError::Directory(RingError::Locked { .. })),
                ) if held_at.is_some_and(|at| at.elapsed() < HANDOVER_TIMEOUT) => {
                    std::thread::sleep(Duration::from_millis(5));
                }
                other => return other,
            }
        }
        Ok(None)
    }
}

/// `None` if a signal came first.
fn await_election(mut standby: Standby) -> Result<Option<Station>, Error> {
    say(format_args!("waiting to be elected; gap-fill listens on {}", standby.gapfill_address()));
    let mut mirror_metrics = metrics::MirrorMetrics::default();
    while !stopping() {
        if standby.poll(Duration::from_millis(20))? {
            return standby.take_over().map(Some);
        }
        mirror_metrics.watch_standby(&mut standby);
    }
    Ok(None)
}

fn announce(station: &Station, feed: &Feed, multicast: bool) {
    let publisher = station.publisher();
    let next = joined(Channel::all(Channel::LIMIT).map_while(|channel| publisher.next_seq(channel)), ", ");
    let mut line = format!("publishing session {} from number {next}", publisher.info().session);
    if multicast {
        let groups = joined(feed.channels.iter().flat_map(|channel| &channel.multicast), ", ");
        line += &format!(" to {groups} on {}", feed.interface(0).unwrap_or("loopback"));
    }
    line.extend(station.gapfill_address().map(|address| format!("; gap-fill at {address}")));
    say(line);
    if publisher.recovery() == Recovery::NewEra {
        tracing::warn!(
            "the last run was another host's or lost its ring, or the directory is a copy, so sequence numbers jump to a \
             new era; subscribers get a break"
        );
    }
}
