//! `tickcast top`: a live view of a feed, its gap-fill server and that server's subscribers.
//!
//! | File | Job |
//! |---|---|
//! | `watch` | The threads that receive the feed and question the server |
//! | `board` | Each topic's last values |
//! | `view` | All that is shown at one moment |
//! | `text`, `screen` | That as cells of text, and those in a terminal |

mod board;
mod screen;
mod text;
mod view;
mod watch;

use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use tickcast_wire::Pattern;

use crate::exit::{Outcome, cut_short};
use crate::log;
use crate::metrics::MetricsArgs;
use crate::options::{feed::FeedArgs, subscription::TransportArg};
use crate::signals::stopping;
use crate::stdout::Stdout;
use view::Query;
use watch::Watch;

/// How long `--once` waits for a first measurement, at most.
const ONCE_PATIENCE: Duration = Duration::from_secs(5);
const ONCE_ROWS: usize = 50;
const REDRAW: Duration = Duration::from_millis(100);
const MAX_FILTER_BYTES: usize = 250;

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
    #[arg(long, value_enum, default_value_t = TransportArg::Multicast)]
    transport: TransportArg,
    /// Take a feed that is history sent again by `tickcast replay`
    #[arg(long)]
    accept_history: bool,
    #[command(flatten)]
    feed: FeedArgs,
    #[command(flatten)]
    metrics: MetricsArgs,
}

/// What the keys have chosen.
#[derive(Clone, Default)]
struct Controls {
    query: Query,
    is_typing: bool,
    /// Subscribers have most of the screen, and the arrows scroll them.
    shows_subscribers: bool,
    first_subscriber: usize,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        let feed = self.feed.feed()?;
        self.metrics.serve("top")?;
        log::hold();
        let watch = Watch::start(feed, self.patterns, self.transport.into(), self.accept_history)?;
        if self.once || !io::stdout().is_terminal() || std::env::var_os("TERM").is_some_and(|it| it == "dumb") {
            return once(&watch);
        }
        // This also makes a panic restore the terminal.
        let shown = ratatui::try_init().context("cannot use this terminal; try --once").and_then(|mut terminal| {
            let shown = interact(&mut terminal, &watch);
            // Dropping it would show the cursor too, and panic if the terminal has gone.
            let _ = terminal.show_cursor();
            std::mem::forget(terminal);
            shown
        });
        let _ = ratatui::try_restore();
        shown.map(|()| Outcome::Done)
    }
}

fn once(watch: &Watch) -> anyhow::Result<Outcome> {
    let began = Instant::now();
    let view = loop {
        let view = watch.view(&Query { rows: ONCE_ROWS, ..Query::default() })?;
        if view.is_measured() || began.elapsed() > ONCE_PATIENCE || stopping() {
            break view;
        }
        thread::sleep(REDRAW);
    };
    view.warning.iter().for_each(log::say);
    ensure!(!stopping(), cut_short());
    if view.live.session.is_none() && view.server.is_none() {
        bail!("nothing was heard from a publisher or gap-fill; `tickcast doctor` with the same options says why");
    }
    Stdout::open(|| false)?.write_all(text::plain(&view).as_bytes())?;
    Ok(Outcome::Done)
}

fn interact(terminal: &mut DefaultTerminal, watch: &Watch) -> anyhow::Result<()> {
    let mut controls = Controls::default();
    while !stopping() {
        let view = watch.view(&controls.query)?;
        terminal.draw(|frame| screen::draw(frame, &view, &mut controls))?;
        let mut patience = REDRAW;
        while event::poll(std::mem::take(&mut patience))? {
            if let Event::Key(key) = event::read()?
                && !controls.press(key)
            {
                return Ok(());
            }
        }
    }
    Ok(())
}

impl Controls {
    /// Returns whether to go on.
    fn press(&mut self, key: KeyEvent) -> bool {
        let (page, filter) = (self.query.rows.max(10), self.query.filter.clone());
        let first = if self.shows_subscribers { &mut self.first_subscriber } else { &mut self.query.first };
        match key.code {
            // In raw mode the terminal sends no signal.
            KeyCode::Char(letter) if key.modifiers.contains(KeyModifiers::CONTROL) => return letter != 'c',
            KeyCode::Char(letter) if self.is_typing && filter.len() < MAX_FILTER_BYTES => {
                self.query.filter.push(letter)
            }
            KeyCode::Char(_) if self.is_typing => {}
            KeyCode::Backspace if self.is_typing => drop(self.query.filter.pop()),
            KeyCode::Enter => self.is_typing = false,
            KeyCode::Esc => (self.is_typing, self.query.filter) = (false, String::new()),
            KeyCode::Char('q' | 'Q') => return false,
            KeyCode::Char('/') => (self.is_typing, self.shows_subscribers) = (true, false),
            KeyCode::Char('s') => (self.query.by_name, self.query.first) = (!self.query.by_name, 0),
            KeyCode::Tab => self.shows_subscribers ^= true,
            KeyCode::Up | KeyCode::Char('k') => *first = first.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => *first = first.saturating_add(1),
            KeyCode::PageUp => *first = first.saturating_sub(page),
            KeyCode::PageDown => *first = first.saturating_add(page),
            KeyCode::Home => *first = 0,
            KeyCode::End => *first = usize::MAX,
            _ => {}
        }
        if self.query.filter != filter {
            self.query.first = 0;
        }
        true
    }
}
