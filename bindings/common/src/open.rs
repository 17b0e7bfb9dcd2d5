//! Turns [`Options`] into a subscriber, a station or a replay.

use std::path::Path;

use tickcast_gapfill::{Point, Replay, ReplayBuilder};
use tickcast_host::read_feed;
use tickcast_station::{Linger, Station};
use tickcast_subscriber::{Group, Order, Start, Subscriber, Transport, Wait};
use tickcast_wire::{Channel, Feed, Mode, Seq, Session, Timestamp};

use crate::options::{PUBLISHER, REPLAY, SUBSCRIBER};
use crate::{Error, Options};

impl Options {
    /// Opens a subscriber.
    pub fn subscriber(&self) -> Result<Subscriber, Error> {
        self.only(SUBSCRIBER, "a subscriber")?;
        let feed = self.feed()?;
        let start = self.start(&feed)?;
        let transports =
            [("multicast", Transport::Multicast), ("shm", Transport::SharedMemory), ("tcp", Transport::Tcp)];
        let mut builder = Subscriber::builder(feed)
            .patterns(self.list("pattern")?)
            .start(start)
            .until_end(self.flag("until_end", false)?)
            .accept_history(self.flag("accept_history", false)?)
            .udp_offload(self.flag("udp_offload", true)?)
            .transport(self.choice("transport", &transports)?.unwrap_or_default())
            .order(self.choice("order", &[("channel", Order::Channel), ("topic", Order::Topic)])?.unwrap_or_default());
        if let Some(group) = self.group()? {
            builder = builder.group(group);
        }
        if let Some(after) = self.milliseconds("give_up_ms")? {
            builder = builder.give_up(after);
        }
        if let Some(cpu) = self.number("core")? {
            builder = builder.pin_to_core(cpu);
        }
        if let Some(wait) = self.choice("wait", &[("block", Wait::Block), ("spin", Wait::Spin)])? {
            builder = builder.wait(wait);
        }
        if let Some(bytes) = self.number("socket_buffer_bytes")? {
            builder = builder.socket_buffer_bytes(bytes);
        }
        Ok(builder.open()?)
    }

    /// Opens a station, and says how long it is to stay after its last message.
    pub fn station(&self) -> Result<(Station, Linger), Error> {
        self.only(PUBLISHER, "a publisher")?;
        let mut options = tickcast_station::Options::default();
        options.directory = self.get("directory")?;
        options.ring_bytes = self.number("ring_bytes")?;
        options.archive.retain_bytes = self.number("retain_bytes")?;
        options.gapfill = self.flag("serve_gapfill", true)?;
        options.core = self.number("core")?;
        options.echo = self.flag("echo", true)?;
        options.udp_offload = self.flag("udp_offload", true)?;
        let linger = self.milliseconds("linger_ms")?.map(Linger::For).unwrap_or_default();
        Ok((Station::open(self.feed()?, &options)?, linger))
    }

    /// Prepares a replay of a directory or of `HOST:PORT`.
    pub fn replay(&self, source: &Path) -> Result<ReplayBuilder, Error> {
        self.only(REPLAY, "a replay")?;
        let channels = self.each("channel", |text| text.parse().map(Channel).map_err(|_| "give 0 to 63"))?;
        let mut builder = Replay::of(source).feed(&self.feed()?).patterns(self.list("pattern")?).channels(channels);
        let start = |text: &str| match text {
            "earliest" => Ok(None),
            _ => seq(text).map(Some).ok_or("give earliest, or a sequence number from 1"),
        };
        if let Some(point) = self.point("start", self.each("start", start)?.pop().flatten())? {
            builder = builder.from(point);
        }
        let end = self.each("end", |text| seq(text).ok_or("give a sequence number from 1"))?.pop();
        if let Some(point) = self.point("end", end)? {
            builder = builder.to(point);
        }
        if let Some(timeout) = self.milliseconds("timeout_ms")? {
            builder = builder.timeout(timeout);
        }
        Ok(builder)
    }

    /// The feed file, if any, under the options that override it.
    fn feed(&self) -> Result<Feed, Error> {
        let mut feed =
            self.get::<String>("feed")?.map(read_feed).transpose().map_err(Error::invalid)?.unwrap_or_default();
        if self.has("key_file") {
            feed.key_files = self.list("key_file")?;
        }
        feed.tls_dir = self.get("tls_dir")?.or(feed.tls_dir);
        for (name, texts) in [("interface", &mut feed.interfaces), ("gapfill", &mut feed.gapfill)] {
            if self.has(name) {
                *texts = self.list(name)?;
            }
        }
        let groups = self.each("multicast", |text| text.parse().map_err(|_| "write it like 239.255.77.1:7701"))?;
        match &mut feed.channels[..] {
            _ if groups.is_empty() => {}
            [only] => only.multicast = groups,
            _ => return Err(Error::invalid("multicast cannot override a feed file with several channels")),
        }
        if self.has("multicast_source") {
            feed.sources = self.each("multicast_source", |text| text.parse().map_err(|_| "write it like 10.0.0.5"))?;
        }
        feed.validate()?;
        Ok(feed)
    }

    fn start(&self, feed: &Feed) -> Result<Start, Error> {
        let read = |text: &str| match text {
            "live" => Ok(Start::Live),
            "earliest" => Ok(Start::Earliest),
            "snapshot" => Ok(Start::Snapshot),
            _ => seq(text).map(Start::Seq).ok_or("give live, earliest, snapshot, or a sequence number from 1"),
        };
        let offset = |text: &str| {
            let parts = text.split_once(':').and_then(|(channel, next)| channel.parse().ok().zip(seq(next)));
            let known = parts.filter(|(channel, _): &(u8, _)| usize::from(*channel) < feed.channels.len());
            known
                .map(|(channel, next)| (Channel(channel), next))
                .ok_or("give a channel of the feed and a number from 1")
        };
        let (start, offsets) = (self.each("start", read)?.pop(), self.each("offset", offset)?);
        if ["start", "start_time_ns", "offset"].into_iter().filter(|name| self.has(name)).count() > 1 {
            return Err(Error::invalid("give only one of start, start_time_ns and offset"));
        }
        match (start, self.get::<Session>("session")?) {
            (Some(Start::Seq(next)), Some(session)) => {
                Ok(Start::Offsets(session, Channel::all(feed.channels.len()).map(|channel| (channel, next)).collect()))
            }
            (_, Some(session)) if !offsets.is_empty() => Ok(Start::Offsets(session, offsets)),
            (_, Some(_)) => Err(Error::invalid("session goes with offsets, or with a sequence number as the start")),
            _ if !offsets.is_empty() => Err(Error::invalid("offsets need the session that they came from")),
            (start, None) => {
                Ok(self.number("start_time_ns")?.map(Timestamp).map(Start::Time).or(start).unwrap_or_default())
            }
        }
    }

    fn group(&self) -> Result<Option<Group>, Error> {
        let mode = self.choice("mode", &Mode::ALL.map(|mode| (mode.name(), mode)))?;
        let manual = self.flag("manual_commit", false)?;
        match self.get("group")?.map(|name| Group::new(name, mode.unwrap_or_default())) {
            None if mode.is_some() || manual => Err(Error::invalid("mode and manual_commit need a group; name one")),
            Some(group) if manual => Ok(Some(group.manual_commit())),
            group => Ok(group),
        }
    }

    /// One end of a replay: the number that was given as `name`, or else its time.
    fn point(&self, name: &str, seq: Option<Seq>) -> Result<Option<Point>, Error> {
        match self.number(&format!("{name}_time_ns"))? {
            Some(_) if self.has(name) => {
                Err(Error::invalid(format_args!("give only one of {name} and {name}_time_ns")))
            }
            Some(ns) => Ok(Some(Timestamp(ns).into())),
            None => Ok(seq.map(Point::from)),
        }
    }
}

fn seq(text: &str) -> Option<Seq> {
    text.parse().ok().map(Seq).filter(|seq| (Seq::FIRST..Seq::MAX).contains(seq))
}
