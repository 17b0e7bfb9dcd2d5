//! What the demo shows: a summary that is redrawn in place on a terminal, and printed once a second anywhere else.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use hdrhistogram::Histogram;
use tickcast_wire::{Decimal, Feed};

use super::subscriber::{DemoSubscriber, Reception, StreamHash};

const QUOTES_SHOWN: usize = 4;

pub(super) struct Screen {
    seconds: u64,
    in_place: bool,
    drawn_lines: usize,
    drawn_second: u64,
}

impl Screen {
    pub(super) fn new(feed: &Feed, seconds: u64) -> io::Result<Self> {
        writeln!(
            io::stdout(),
            "Publishing a made-up market to {} on loopback, with gap-fill.\n\
             Each subscriber loses about 2% of its datagrams on purpose.\n",
            feed.channels[0].multicast[0]
        )?;
        Ok(Self { seconds, in_place: io::stdout().is_terminal(), drawn_lines: 0, drawn_second: 0 })
    }

    pub(super) fn draw(&mut self, elapsed: Duration, subscribers: &[DemoSubscriber]) -> io::Result<()> {
        let second = elapsed.as_secs().min(self.seconds);
        if std::mem::replace(&mut self.drawn_second, second) == second && !self.in_place {
            return Ok(());
        }
        let mut text = format!("{second} s of {}\n", self.seconds);
        subscribers.iter().for_each(|subscriber| describe(&mut text, &subscriber.received()));
        // Move the cursor up over the last summary, and clear what is below it.
        let back = if self.in_place && self.drawn_lines > 0 {
            format!("\x1b[{}A\x1b[J", self.drawn_lines)
        } else {
            String::new()
        };
        self.drawn_lines = text.lines().count();
        io::stdout().write_all((back + &text).as_bytes())
    }

    pub(super) fn summarise(&self, published: u64, expected: &[StreamHash], received: &[Reception]) -> io::Result<()> {
        let mut out = io::stdout().lock();
        writeln!(out, "Published {published} events.")?;
        writeln!(
            out,
            "{:<14}{:>8}{:>11}{:>9}{:>8}{:>10}{:>6}  content",
            "pattern", "sent", "delivered", "dropped", "echoed", "repaired", "lost"
        )?;
        for (expected, Reception { pattern, stream, stats, dropped_datagrams, .. }) in expected.iter().zip(received) {
            let verdict = if stream == expected { "identical" } else { "DIFFERENT" };
            let (sent, delivered, echoed, repaired, lost) =
                (expected.count, stream.count, stats.echoed, stats.repaired, stats.lost);
            writeln!(
                out,
                "{pattern:<14}{sent:>8}{delivered:>11}{dropped_datagrams:>9}{echoed:>8}{repaired:>10}{lost:>6}  {verdict}"
            )?;
        }
        writeln!(out, "\nThese threads sleep between messages. `tickcast bench latency` measures pinned ones.")
    }
}

fn describe(text: &mut String, received: &Reception) {
    let Reception { pattern, stats, .. } = received;
    let _ = writeln!(text, "{pattern}: {} messages delivered", stats.delivered);
    let mut busiest: Vec<_> = received.quotes.iter().collect();
    busiest.sort_by_key(|(_, (count, _))| std::cmp::Reverse(*count));
    let shown = |value: Option<Decimal>| value.map_or("-".into(), |value| value.to_string());
    for (topic, (_, quote)) in busiest.into_iter().take(QUOTES_SHOWN) {
        let [bid_size, bid, ask, ask_size] = [quote.bid_size(), quote.bid(), quote.ask(), quote.ask_size()].map(shown);
        let _ = writeln!(text, "  {topic:<20}{bid_size:>7} x {bid:>8}  |  {ask:<8} x {ask_size}");
    }
    let _ = writeln!(
        text,
        "  {} datagrams dropped, {} gaps, {} messages repaired by TCP, {} lost\n  latency: live {}; repaired {}\n",
        received.dropped_datagrams,
        stats.gaps,
        stats.repaired,
        stats.lost,
        percentiles(&received.live_ns),
        percentiles(&received.repaired_ns)
    );
}

fn percentiles(latency_ns: &Histogram<u64>) -> String {
    let [median, tail] = [0.5, 0.99].map(|quantile| latency_ns.value_at_quantile(quantile) / 1000);
    if latency_ns.is_empty() { "none yet".into() } else { format!("p50 {median} µs, p99 {tail} µs") }
}
