//! The quotes. Each is a pure function of its number, so that either side can tell what it should have been.

use std::collections::BTreeSet;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::{Job, Workload};

const VENUES: [&str; 8] = ["NYSE", "ARCA", "BATS", "EDGX", "IEX", "MEMX", "AMEX", "EDGA"];
const CENT: i64 = 10_000_000;

/// A quote as other systems carry it: 64 bytes, like tickcast's header, body and topic.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Record {
    pub(crate) topic_index: u32,
    topic_length: u32,
    pub(crate) time_ns: u64,
    pub(crate) bid: i64,
    pub(crate) ask: i64,
    /// In the place of the bid's size. It counts from 1; 0 marks a probe, sent while the two sides connect.
    pub(crate) number: u64,
    pub(crate) ask_size: i64,
    topic: [u8; 16],
}

impl Record {
    /// Its size.
    pub const BYTES: usize = 64;

    /// Its bytes.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.as_bytes()
    }

    /// Gives `take` each record in `bytes`.
    #[inline]
    pub fn read_all(bytes: &[u8], take: &mut impl FnMut(Seen<'_>)) {
        for record in bytes.chunks_exact(Self::BYTES).filter_map(|bytes| Self::read_from_bytes(bytes).ok()) {
            take(record.seen());
        }
    }

    #[inline]
    pub(crate) fn seen(&self) -> Seen<'_> {
        let Self { number, time_ns, bid, ask, ask_size, .. } = *self;
        Seen { number, time_ns, bid, ask, ask_size, topic: &self.topic[..(self.topic_length as usize).min(16)] }
    }
}

const _: () = assert!(size_of::<Record>() == Record::BYTES);

/// The fields that a subscriber reads from every message.
#[derive(Clone, Copy, Debug)]
pub struct Seen<'a> {
    pub(crate) number: u64,
    /// When it was scheduled, on the monotonic clock; 0 if it is not to be timed.
    pub(crate) time_ns: u64,
    pub(crate) bid: i64,
    pub(crate) ask: i64,
    pub(crate) ask_size: i64,
    pub(crate) topic: &'a [u8],
}

impl Seen<'_> {
    /// Summed over a run, this shows a message that is missing, repeated or changed.
    #[inline]
    pub(crate) fn digest(&self) -> u64 {
        let topic = self.topic.last_chunk().map_or(0, |last| u64::from_le_bytes(*last));
        let prices = self.bid ^ self.ask.rotate_left(21) ^ self.ask_size.rotate_left(42);
        (topic ^ prices as u64).wrapping_mul(self.number << 1 | 1)
    }
}

struct Listing {
    topic: [u8; 16],
    length: u32,
    price: i64,
}

/// Symbols, each listed on as many venues as it takes to make up the topics.
pub(crate) struct Market {
    listings: Box<[Listing]>,
}

impl Market {
    pub(crate) fn new(workload: &Workload) -> Self {
        let symbols = if workload.patterns > 1 { workload.patterns } else { workload.topics.div_ceil(4) };
        let listing = |index| {
            let (venue, symbol) = (index / symbols, index % symbols);
            let venue = VENUES.get(venue as usize).map_or_else(|| letters(venue).to_lowercase(), |&name| name.into());
            let (text, mut topic) = (format!("EQ/US/{venue}/{}", letters(symbol)), [0; 16]);
            topic[..text.len()].copy_from_slice(text.as_bytes());
            Listing { topic, length: text.len() as u32, price: (500 + (mix(symbol.into()) >> 48) as i64) * CENT }
        };
        Self { listings: (0..workload.topics).map(listing).collect() }
    }

    /// One prefix, or one wildcard for each symbol. Every topic matches, so every message is filtered and delivered.
    pub(crate) fn patterns(workload: &Workload) -> Vec<String> {
        match workload.patterns {
            _ if workload.one_topic => Self::new(workload).topics().take(1).collect(),
            1 => vec!["EQ/US/".into()],
            count => (0..count).map(|symbol| format!("EQ/US/*/{}", letters(symbol))).collect(),
        }
    }

    pub(crate) fn topics(&self) -> impl Iterator<Item = String> {
        self.listings.iter().map(|listing| String::from_utf8_lossy(&listing.topic[..listing.length as usize]).into())
    }

    /// Each channel's prefixes. As on a consolidated feed, it has a range of venues and first letters, such as
    /// `EQ/US/NYSE/A` to `EQ/US/NYSE/B`. With too few topics, some channels have none.
    pub(crate) fn prefixes(&self, channels: u32) -> Vec<Vec<String>> {
        let all: BTreeSet<_> = self.topics().map(prefix).collect();
        let (count, mut by_channel) = (all.len(), vec![Vec::new(); channels as usize]);
        for (place, prefix) in all.into_iter().enumerate() {
            by_channel[place * channels as usize / count].push(prefix);
        }
        by_channel
    }

    /// For each topic, the stream within which its messages must keep their order: its channel, or itself.
    pub(crate) fn streams(workload: &Workload) -> Vec<u32> {
        if workload.topic_order {
            return (0..workload.topics).collect();
        }
        let market = Self::new(workload);
        let prefixes = market.prefixes(workload.channels);
        let channel = |prefix: String| prefixes.iter().position(|own| own.binary_search(&prefix).is_ok());
        market.topics().map(|topic| channel(prefix(topic)).unwrap_or(0) as u32).collect()
    }

    /// The numbers below `end` that are measured, and that the subscriber should get.
    pub(crate) fn expected(job: &Job, end: u64) -> impl Iterator<Item = u64> {
        let Workload { one_topic, topics, .. } = job.workload;
        (job.warm_up() + 1..end).filter(move |&number| !one_topic || Self::topic_index(number, topics as usize) == 0)
    }

    /// How many those are. It is asked while the run is still timed, so it counts them only if it must.
    pub(crate) fn expected_count(job: &Job, end: u64) -> u64 {
        match job.workload.one_topic {
            true => Self::expected(job, end).count() as u64,
            false => end.saturating_sub(job.warm_up() + 1),
        }
    }

    /// At random rather than in turn, which would favour caches and ordering by topic.
    #[inline]
    pub(crate) fn topic_index(number: u64, topics: usize) -> usize {
        (((mix(number) >> 32) * topics as u64) >> 32) as usize
    }

    #[inline]
    pub(crate) fn quote(&self, number: u64, time_ns: u64) -> Record {
        let index = Self::topic_index(number, self.listings.len());
        let Listing { topic, length, price } = self.listings[index];
        let bid = price + (number & 15) as i64 * CENT;
        let (ask, ask_size) = (bid + CENT, 10_000 * CENT);
        Record { topic_index: index as u32, topic_length: length, time_ns, bid, ask, number, ask_size, topic }
    }
}

/// A topic up to its symbol's first letter.
fn prefix(mut topic: String) -> String {
    topic.truncate(topic.rfind('/').map_or(0, |slash| slash + 2));
    topic
}

#[inline]
fn mix(number: u64) -> u64 {
    let spread = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (spread ^ spread >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

/// A different name for each index below 26⁴: three letters for the first 26³, and four for the rest.
fn letters(index: u32) -> String {
    let length = if index < 26 * 26 * 26 { 3 } else { 4 };
    let scattered = u64::from(index) * 7919;
    (0..length).map(|place| char::from(b'A' + (scattered / 26_u64.pow(place) % 26) as u8)).collect()
}

#[cfg(test)]
mod tests;
