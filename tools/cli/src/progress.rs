//! A progress bar on stderr. It appears only on a terminal and once a run has proved long, and goes when dropped.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tickcast_formats::Input;

const DELAY: Duration = Duration::from_millis(500);

pub(crate) struct DelayedBar {
    started: Instant,
    /// With a known total, and without.
    templates: [&'static str; 2],
    bar: Option<ProgressBar>,
}

impl DelayedBar {
    pub(crate) fn of_bytes() -> Self {
        let templates = ["{wide_bar} {bytes} of {total_bytes}, {eta} left", "{spinner} {bytes} read"];
        Self { started: Instant::now(), templates, bar: None }
    }

    pub(crate) fn of_messages() -> Self {
        let templates =
            ["{wide_bar} {human_pos} of {human_len} messages, {eta} left", "{spinner} {human_pos} messages"];
        Self { templates, ..Self::of_bytes() }
    }

    /// It reads the clock, so call it every few thousand events.
    pub(crate) fn update(&mut self, input: &Input) {
        let progress = input.progress();
        self.show(progress.bytes_read, progress.total_bytes);
    }

    pub(crate) fn show(&mut self, done: u64, total: Option<u64>) {
        if let Some(bar) = &self.bar {
            bar.set_position(done);
        } else if self.started.elapsed() >= DELAY {
            let template = self.templates[usize::from(total.is_none())];
            let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
            self.bar = Some(bar.with_style(style).with_position(done).with_finish(ProgressFinish::AndClear));
        }
    }
}
