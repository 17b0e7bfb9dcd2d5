//! The book of the topic that the user has opened. It has a subscriber of its own, on a thread that ends with it.

use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use tickcast_subscriber::{Builder, Event, Notice, Session};

use super::view::BookView;
use crate::lock::lock;
use crate::terminal::ladder::Ladder;

const REFRESH_EVERY: Duration = Duration::from_millis(50);

struct Shared {
    depth: usize,
    session: Option<Session>,
    /// Or why there is none.
    ladder: Result<Ladder, String>,
}

pub(super) struct OpenBook {
    pub(super) topic: String,
    shared: Arc<Mutex<Shared>>,
}

impl OpenBook {
    pub(super) fn start(builder: Builder, topic: String) -> Self {
        let shared = Arc::new(Mutex::new(Shared { depth: 1, session: None, ladder: Err("loading".into()) }));
        let (wanted, weak) = (topic.clone(), Arc::downgrade(&shared));
        thread::spawn(move || {
            if let (Err(error), Some(shared)) = (follow(builder, &wanted, &weak), weak.upgrade()) {
                lock(&shared).ladder = Err(format!("{error:#}"));
            }
        });
        Self { topic, shared }
    }

    /// `session` is that of the rest of the screen. A new depth shows in a later view.
    pub(super) fn view(&self, depth: usize, session: Option<Session>) -> BookView {
        let mut shared = lock(&self.shared);
        shared.depth = depth;
        let is_other_feed = shared.ladder.is_ok() && shared.session != session;
        let ladder = if is_other_feed { Err("gap-fill has another session".into()) } else { shared.ladder.clone() };
        BookView { topic: self.topic.clone(), ladder }
    }
}

fn follow(builder: Builder, topic: &str, shared: &Weak<Mutex<Shared>>) -> anyhow::Result<()> {
    let (mut subscriber, mut has_snapshot) = (builder.pattern(topic.parse()?).open_books()?, false);
    loop {
        let deadline = Instant::now() + REFRESH_EVERY;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            let event = subscriber.next_timeout(left)?.and_then(|update| update.event);
            has_snapshot |= matches!(event, Some(Event::Notice(Notice::CaughtUp { .. })));
        }
        let Some(shared) = shared.upgrade() else { return Ok(()) };
        let mut shared = lock(&shared);
        shared.session = subscriber.session();
        shared.ladder = match subscriber.books().get(topic) {
            Some(book) => Ok(Ladder::of(book, shared.depth)),
            None if !has_snapshot => Err("loading".into()),
            None => Err("It has no depth. Publish it with --book levels or --book orders".into()),
        };
    }
}
