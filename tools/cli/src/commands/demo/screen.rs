//! What the demo shows: a summary that is redrawn in place on a terminal, and printed once a second anywhere else.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use hdrhistogram::Histogram;
use tickcast_subscriber::Stats;
use tickcast_wire::Feed;

use super::subscriber::{DemoSubscriber, Reception, StreamHash};
use crate::log::or_dash;

const QUOTES_SHOWN: usize = 4;

pub(super) struct Screen {
    seconds: u64,
    in_place: bool,
    drawn_lines: usize,
    drawn_second: u64,
}

impl Screen {
    pub(super) fn new(feed: &Feed, seconds: u64) -> io::Result<Self> {
        let (mut out, group) = (io::stdout(), feed.channels[0].multicast[0]);
        writeln!(out, "Publishing a made-up market to {group} on loopback, with gap-fill.")?;
        writeln!(out, "Each subscriber loses about 2% of its datagrams on purpose.\n")?;
        Ok(Self { seconds, in_place: out.is_terminal(), drawn_lines: 0, drawn_second: 0 })
    }

    pub(super) fn draw(&mut self, elapsed: Duration, subscribers: &[DemoSubscriber]) -> io::Result<()> {
        let second = elapsed.as_secs().min(self.seconds);
        if std::mem::replace(&mut self.drawn_second, second) == second && !self.in_place {
            return Ok(());
        }
        let mut text = format!("{second} s of {}\n", self.seconds);
        text.extend(subscribers.iter().map(|subscriber| describe(&subscriber.received())));
        // Move the cursor up over the last summary, and clear what is below it.
        let drawn_lines = std::mem::replace(&mut self.drawn_lines, text.lines().count());
        if self.in_place && drawn_lines > 0 {
            text.insert_str(0, &format!("\x1b[{drawn_lines}A\x1b[J"));
        }
        io::stdout().write_all(text.as_bytes())
    }
}

pub(super) fn summarise(published: u64, expected: &[StreamHash], received: &[Reception]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "Published {published} events.")?;
    writeln!(out, "pattern           sent  delivered  dropped  echoed  repaired  lost  content")?;
    for (expected, Reception { pattern, stream, stats, dropped_datagrams, .. }) in expected.iter().zip(received) {
        let verdict = if stream == expected { "identical" } else { "DIFFERENT" };
        write!(out, "{pattern:<14}{:>8}{:>11}{dropped_datagrams:>9}", expected.count, stream.count)?;
        writeln!(out, "{:>8}{:>10}{:>6}  {verdict}", stats.echoed, stats.repaired, stats.lost)?;
    }
    writeln!(out, "\nThese threads sleep between messages. `tickcast bench latency` measures pinned ones.")
}

fn describe(received: &Reception) -> String {
    let Reception { pattern, stats: Stats { delivered, gaps, repaired, lost, .. }, dropped_datagrams, .. } = received;
    let mut text = format!("{pattern}: {delivered} messages delivered\n");
    let mut busiest: Vec<_> = received.quotes.iter().collect();
    busiest.sort_unstable_by_key(|&(topic, (count, _))| (std::cmp::Reverse(count), topic));
    for (topic, (_, quote)) in busiest.into_iter().take(QUOTES_SHOWN) {
        let [bid_size, bid, ask, ask_size] =
            [quote.bid_size(), quote.bid(), quote.ask(), quote.ask_size()].map(or_dash);
        text += &format!("  {topic:<20}{bid_size:>7} x {bid:>8}  |  {ask:<8} x {ask_size}\n");
    }
    text += &format!("  {dropped_datagrams} datagrams dropped, {gaps} gaps, {repaired} messages repaired, ");
    let [live, repaired] = [&received.live_ns, &received.repaired_ns].map(percentiles);
    text + &format!("{lost} lost\n  latency: live {live}; repaired {repaired}\n\n")
}

fn percentiles(latency_ns: &Histogram<u64>) -> String {
    let [median, tail] = [0.5, 0.99].map(|quantile| latency_ns.value_at_quantile(quantile) / 1000);
    if latency_ns.is_empty() { "none yet".into() } else { format!("p50 {median} µs, p99 {tail} µs") }
}
