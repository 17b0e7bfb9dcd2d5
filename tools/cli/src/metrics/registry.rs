//! The collectors that a scrape reads.
//!
//! A collector must not wait for the thread that does the work. That thread may be stuck, and then metrics matter most.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::page::Page;
use crate::lock::lock;

const POST_EVERY: Duration = Duration::from_millis(20);

type Collector = Arc<Mutex<dyn FnMut(&mut Page) + Send>>;

pub(super) static IS_SERVED: AtomicBool = AtomicBool::new(false);
pub(super) static COLLECTORS: Mutex<Vec<(&str, Collector)>> = Mutex::new(Vec::new());

/// Whether anything will read a collector.
pub(crate) fn is_served() -> bool {
    IS_SERVED.load(Relaxed)
}

/// Registers a collector, in place of any that had this name.
pub(crate) fn watch(name: &'static str, collector: impl FnMut(&mut Page) + Send + 'static) {
    if is_served() {
        let mut collectors = lock(&COLLECTORS);
        collectors.retain(|(other, _)| *other != name);
        collectors.push((name, Arc::new(Mutex::new(collector))));
    }
}

pub(super) fn render() -> String {
    let (mut page, collectors) = (Page::default(), lock(&COLLECTORS).clone());
    collectors.iter().for_each(|(_, collector)| lock(collector)(&mut page));
    page.into_text()
}

/// A collector for counts that only a command's own loop has.
pub(crate) struct SharedCounts<T> {
    posted: Option<(Arc<Mutex<T>>, Instant)>,
}

impl<T: Default + Send + 'static> SharedCounts<T> {
    pub(crate) fn new(name: &'static str, show: fn(&T, &mut Page)) -> Self {
        let shared = Arc::new(Mutex::new(T::default()));
        let posted = is_served().then(|| (shared.clone(), Instant::now()));
        watch(name, move |page| show(&lock(&shared), page));
        Self { posted }
    }

    /// Posts the counts unless it has done so in the last 20 ms. Call it before a wait.
    pub(crate) fn post(&mut self, counts: impl FnOnce() -> T) {
        if self.posted.as_ref().is_some_and(|(_, at)| at.elapsed() >= POST_EVERY) {
            self.post_now(counts);
        }
    }

    /// Posts, unless a scrape is reading at this instant.
    pub(crate) fn post_now(&mut self, counts: impl FnOnce() -> T) {
        if let Some((shared, posted_at)) = &mut self.posted
            && let Ok(mut posted) = shared.try_lock()
        {
            *posted = counts();
            *posted_at = Instant::now();
        }
    }
}
