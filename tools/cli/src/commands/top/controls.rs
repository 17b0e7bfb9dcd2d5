//! What the user has chosen with the keys.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::view::Query;

const MAX_FILTER_BYTES: usize = 250;

#[derive(Clone, Default)]
pub(super) struct Controls {
    pub(super) query: Query,
    pub(super) is_typing: bool,
    /// Subscribers have most of the screen, and the arrows scroll them.
    pub(super) shows_subscribers: bool,
    pub(super) first_subscriber: usize,
}

impl Controls {
    /// Returns whether to go on.
    pub(super) fn press(&mut self, key: KeyEvent) -> bool {
        let (page, filter) = (self.query.rows.max(10), self.query.filter.clone());
        let first = if self.shows_subscribers { &mut self.first_subscriber } else { &mut self.query.first };
        match key.code {
            // In raw mode the terminal sends no signal.
            KeyCode::Char(letter) if key.modifiers.contains(KeyModifiers::CONTROL) => return letter != 'c',
            KeyCode::Char(_) if self.is_typing && filter.len() >= MAX_FILTER_BYTES => {}
            KeyCode::Char(letter) if self.is_typing => self.query.filter.push(letter),
            KeyCode::Backspace if self.is_typing => drop(self.query.filter.pop()),
            KeyCode::Enter => self.is_typing = false,
            KeyCode::Esc => {
                self.is_typing = false;
                self.query.filter.clear();
            }
            KeyCode::Char('q' | 'Q') => return false,
            KeyCode::Char('/') => {
                self.is_typing = true;
                self.shows_subscribers = false;
            }
            KeyCode::Char('s') => {
                self.query.by_name ^= true;
                self.query.first = 0;
            }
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
