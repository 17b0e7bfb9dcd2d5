//! tickcast, through the public calls and the loop that the manual teaches: `publish`, and then `Station::poll`.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::unix::fs::OpenOptionsExt;
use std::{fs, io::Write, thread, time::Duration};

use anyhow::Result;
use tickcast_station::{ArchiveOptions, ChannelSpec, Decimal, Feed, Quote, Station, Timestamp, TopicHandle};
use tickcast_subscriber::{Body, Builder, Event, Message, Order, Pattern, Subscriber};

use crate::harness::market::Market;
use crate::harness::{Job, Receiver, Record, Role, Seen, Sender, Transport, Workload};

const EVENTS_PER_POLL: usize = 1024;

/// Further channels' groups differ from the first in their third byte.
pub(crate) fn feed(group: SocketAddrV4, interface: Ipv4Addr, gapfill: SocketAddrV4, workload: &Workload) -> Feed {
    let channel = |(number, prefixes)| {
        let [a, b, c, d] = group.ip().octets();
        let mut channel = ChannelSpec::new([([a, b, c.wrapping_add(number), d], group.port()).into()], &[]);
        if workload.channels > 1 {
            channel.topics = prefixes;
        }
        channel
    };
    let mut feed = Feed::default();
    feed.channels = (0..).zip(Market::new(workload).prefixes(workload.channels)).map(channel).collect();
    feed.interfaces = vec![interface.to_string()];
    feed.gapfill = vec![gapfill.to_string()];
    feed
}

/// Adds a key and a certificate that last for one run. The publisher makes them before its subscriber starts.
/// The certificate is its own authority, and serves both sides.
pub(super) fn protect(feed: &mut Feed, job: &Job) -> Result<()> {
    let folder = &job.scratch[0];
    feed.key_files = vec![folder.join("feed.key")];
    feed.tls_dir = Some(folder.clone());
    if job.role == Role::Publisher {
        let made = rcgen::generate_simple_self_signed([job.server.ip().to_string()])?;
        let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        let shared = format!("{:064x}", tickcast_host::random());
        fs::create_dir_all(folder)?;
        let files = [("ca.crt", &certificate), ("tls.crt", &certificate), ("tls.key", &key), ("feed.key", &shared)];
        for (name, text) in files {
            let mut file = fs::File::options().write(true).create_new(true).mode(0o600).open(folder.join(name))?;
            file.write_all(text.as_bytes())?;
        }
    }
    Ok(())
}

pub(crate) fn station(feed: Feed, workload: &Workload) -> tickcast_station::Builder<Station> {
    let mut retention = ArchiveOptions::default();
    // A long run at full speed must not fill the disk.
    retention.retain_bytes = Some(4 << 30);
    let builder = Station::builder(feed).archive(retention).echo(workload.echo).udp_offload(workload.offload);
    builder.multicast(workload.transport == Transport::Multicast)
}

/// How a program names a topic when it publishes.
pub(crate) trait Destination: Copy {
    fn publish(self, station: &mut Station, time: Timestamp, quote: Quote) -> Result<()>;
}

impl Destination for &'static str {
    #[inline(always)]
    fn publish(self, station: &mut Station, time: Timestamp, quote: Quote) -> Result<()> {
        Ok(station.publish(self, time, quote).map(drop)?)
    }
}

impl Destination for TopicHandle {
    #[inline(always)]
    fn publish(self, station: &mut Station, time: Timestamp, quote: Quote) -> Result<()> {
        Ok(station.publish_to(self, time, quote).map(drop)?)
    }
}

pub(crate) struct TickcastSender<D> {
    station: Station,
    topics: Box<[D]>,
}

impl TickcastSender<&'static str> {
    /// The names last as long as the process.
    pub(crate) fn by_name(station: Station, workload: &Workload) -> Self {
        let names = Market::new(workload).topics().collect::<Vec<_>>().join(" ").leak();
        Self { station, topics: names.split(' ').collect() }
    }
}

impl TickcastSender<TopicHandle> {
    pub(super) fn by_handle(mut station: Station, workload: &Workload) -> Result<Self> {
        let topics = Market::new(workload).topics().map(|name| station.topic(&name)).collect::<Result<_, _>>()?;
        Ok(Self { station, topics })
    }
}

impl<D> TickcastSender<D> {
    pub(crate) fn finish(mut self) -> Result<()> {
        self.station.end();
        Ok(self.station.close()?)
    }
}

impl<D: Destination> Sender for TickcastSender<D> {
    #[inline(always)]
    fn send(&mut self, record: &Record) -> Result<bool> {
        let decimal = Decimal::from_billionths;
        let quote = Quote::new()
            .with_bid(decimal(record.bid), decimal(record.number as i64))
            .with_ask(decimal(record.ask), decimal(record.ask_size));
        self.topics[record.topic_index as usize].publish(&mut self.station, Timestamp(record.time_ns), quote)?;
        Ok(true)
    }

    #[inline]
    fn flush(&mut self) -> Result<()> {
        Ok(self.station.poll().map(drop)?)
    }

    fn sleep(&mut self, longest: Duration) -> Result<()> {
        Ok(self.station.poll().map(|pause| thread::sleep(pause.min(longest)))?)
    }
}

pub(crate) fn subscriber(feed: Feed, workload: &Workload, texts: Vec<String>) -> Result<Builder> {
    let patterns = texts.iter().map(|text| Pattern::new(text)).collect::<Result<Vec<_>, _>>()?;
    let transport = match workload.transport {
        Transport::Multicast => tickcast_subscriber::Transport::Multicast,
        Transport::Shm => tickcast_subscriber::Transport::SharedMemory,
        Transport::Tcp => tickcast_subscriber::Transport::Tcp,
    };
    let order = if workload.topic_order { Order::Topic } else { Order::Channel };
    Ok(Subscriber::builder(feed).patterns(patterns).transport(transport).order(order).udp_offload(workload.offload))
}

#[inline(always)]
pub(super) fn seen<'a>(message: &Message<'a>) -> Option<Seen<'a>> {
    let Body::Quote(quote) = message.body() else { return None };
    let billionths = |value: Option<Decimal>| value.map_or(i64::MIN, Decimal::billionths);
    Some(Seen {
        number: billionths(quote.bid_size()) as u64,
        time_ns: message.time().0,
        bid: billionths(quote.bid()),
        ask: billionths(quote.ask()),
        ask_size: billionths(quote.ask_size()),
        topic: message.topic_bytes(),
    })
}

impl Receiver for Subscriber {
    #[inline]
    fn poll(&mut self, mut take: impl FnMut(Seen<'_>)) -> Result<()> {
        for _ in 0..EVENTS_PER_POLL {
            match self.try_next()? {
                Some(Event::Message(message)) => seen(&message).into_iter().for_each(&mut take),
                // A loss shows in the counts.
                Some(Event::Notice(_)) => {}
                None => break,
            }
        }
        Ok(())
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let stats = self.stats();
        vec![
            ("datagrams", stats.datagrams),
            ("echoed", stats.echoed),
            ("fallbacks", stats.fallbacks),
            ("gaps", stats.gaps),
            ("kernel_drops", stats.kernel_drops),
            ("lost", stats.lost),
            ("multicast_repairs", stats.multicast_repairs),
            ("repaired", stats.repaired),
            ("replayed", stats.replayed),
            ("requests", stats.requests),
            ("retries", stats.retries),
        ]
    }
}

/// Sleeps until a message comes, for at most this long.
pub(super) struct BlockingReceiver(pub(super) Subscriber, pub(super) Duration);

impl Receiver for BlockingReceiver {
    fn poll(&mut self, mut take: impl FnMut(Seen<'_>)) -> Result<()> {
        if let Some(Event::Message(message)) = self.0.next_timeout(self.1)? {
            seen(&message).into_iter().for_each(&mut take);
        }
        Receiver::poll(&mut self.0, take)
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        self.0.counters()
    }
}
