//! `tickcast top`: a live view of a feed, its gap-fill server and that server's subscribers.
//!
//! | File | Job |
//! |---|---|
//! | `sampler` | The threads that receive the feed and poll the server |
//! | `topic_table` | Each topic's last values |
//! | `view` | All that is shown at one moment |
//! | `text`, `screen` | The view as cells of text, and those cells laid out for a terminal |
//! | `controls` | What the keys do |

mod controls;
mod sampler;
mod screen;
#[cfg(test)]
mod tests;
mod text;
mod topic_table;
mod view;

use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use crossterm::event::{self, Event};
use crossterm::{cursor, execute, terminal};
use tickcast_options::{FeedArgs, TRANSPORTS, command};
use tickcast_subscriber::Transport;
use tickcast_wire::Pattern;

use crate::exit::{Outcome, Usage, cut_short};
use crate::log;
use crate::metrics::MetricsArgs;
use crate::signals::stopping;
use crate::stdout::Stdout;
use controls::Controls;
use sampler::Sampler;
use view::Query;

/// How long `--once` waits for a first measurement, at most.
const ONCE_TIMEOUT: Duration = Duration::from_secs(5);
const ONCE_ROWS: usize = 50;
const REDRAW_EVERY: Duration = Duration::from_millis(100);

/// Shows a feed live: quotes, rates, latency, repairs, lines, the ring, and each subscriber
#[derive(clap::Args)]
#[command(after_help = "Keys: / filter, s sort, arrows scroll, Tab more room for subscribers, q quit

Example:\n  tickcast top EQ/US/NYSE/ --interface eth0 --gapfill 10.0.0.5:7702")]
pub(crate) struct Args {
    /// Receive only these: a topic, a prefix like EQ/US/NYSE/, or a pattern with * and > [default: every topic]
    #[arg(value_name = "PATTERN")]
    patterns: Vec<Pattern>,
    /// Measure for a second or so, print that as plain text, and exit [default when stdout is not a terminal]
    #[arg(long)]
    once: bool,
    /// How live messages arrive
    #[arg(long, default_value = "multicast", value_parser = command::choice(&TRANSPORTS))]
    transport: Transport,
    /// Receive by AF_XDP, which takes the feed from every other subscriber on the interface
    #[arg(long)]
    xdp: bool,
    /// Take a feed that is history sent again by `tickcast replay`
    #[arg(long)]
    accept_history: bool,
    #[command(flatten)]
    feed: FeedArgs,
    #[command(flatten)]
    metrics: MetricsArgs,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        let feed = self.feed.feed()?;
        let is_coherent = !self.xdp || self.transport == Transport::Multicast;
        ensure!(is_coherent, Usage("--xdp is a way to receive multicast; leave it out, or --transport".into()));
        self.metrics.serve("top")?;
        log::mute();
        let sampler = Sampler::start(feed, self.patterns, self.transport, self.xdp, self.accept_history)?;
        if self.once || !io::stdout().is_terminal() || std::env::var_os("TERM").is_some_and(|it| it == "dumb") {
            return once(&sampler);
        }
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore_terminal();
            report_panic(panic);
        }));
        terminal::enable_raw_mode().context("cannot use this terminal; try --once")?;
        let shown = interact(&sampler);
        restore_terminal();
        shown.map(|()| Outcome::Done)
    }
}

fn once(sampler: &Sampler) -> anyhow::Result<Outcome> {
    let began = Instant::now();
    let view = loop {
        let view = sampler.view(&Query { rows: ONCE_ROWS, ..Query::default() })?;
        if view.is_measured() || began.elapsed() > ONCE_TIMEOUT || stopping() {
            break view;
        }
        thread::sleep(REDRAW_EVERY);
    };
    view.warning.iter().for_each(log::say);
    ensure!(!stopping(), cut_short());
    if view.live.session.is_none() && view.server.is_none() {
        bail!("nothing was heard from a publisher or gap-fill; `tickcast doctor` with the same options says why");
    }
    Stdout::open(|| false)?.write_all(text::plain(&view).as_bytes())?;
    Ok(Outcome::Done)
}

fn interact(sampler: &Sampler) -> anyhow::Result<()> {
    execute!(io::stdout(), terminal::EnterAlternateScreen, terminal::DisableLineWrap, cursor::Hide)?;
    let (mut controls, mut drawn) = (Controls::default(), Vec::new());
    while !stopping() {
        let (view, (width, height)) = (sampler.view(&controls.query)?, terminal::size()?);
        let lines = screen::draw(&view, &mut controls, width.into(), height.into());
        let mut out = io::BufWriter::new(io::stdout());
        // Only the lines that changed are sent, which keeps a slow link usable.
        for (row, line) in lines.iter().enumerate().filter(|&(row, line)| drawn.get(row) != Some(line)) {
            out.write_all(screen::repaint(row as u16, line).as_bytes())?;
        }
        out.flush()?;
        drawn = lines;
        let mut timeout = REDRAW_EVERY;
        while event::poll(std::mem::take(&mut timeout))? {
            match event::read()? {
                Event::Key(key) if !controls.press(key) => return Ok(()),
                Event::Resize(..) => drawn.clear(),
                _ => {}
            }
        }
    }
    Ok(())
}

/// It ignores errors, since the terminal may have gone.
fn restore_terminal() {
    let _ = terminal::disable_raw_mode();
    let _ = execute!(io::stdout(), cursor::Show, terminal::EnableLineWrap, terminal::LeaveAlternateScreen);
}
