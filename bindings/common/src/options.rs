//! Options as names and texts, so that a new one changes no binary interface. None is ever ignored: an unknown name is
//! refused when it is set, and one that does not apply when it is used.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use crate::Error;

const FEED: &[&str] = &["feed", "interface", "multicast", "multicast_source", "gapfill", "key_file", "tls_dir"];
#[rustfmt::skip]
pub(crate) const SUBSCRIBER: &[&str] = &[
    "pattern", "start", "start_time_ns", "session", "offset", "until_end", "give_up_ms", "transport", "order", "group",
    "mode", "manual_commit", "accept_history", "core", "wait", "socket_buffer_bytes", "udp_offload",
];
pub(crate) const PUBLISHER: &[&str] =
    &["directory", "ring_bytes", "retain_bytes", "serve_gapfill", "linger_ms", "core", "echo", "udp_offload"];
pub(crate) const REPLAY: &[&str] =
    &["pattern", "start", "start_time_ns", "end", "end_time_ns", "channel", "timeout_ms"];

/// Twice the most patterns that a subscriber takes.
const MAX_ENTRIES: usize = 2_000_000;
const MAX_VALUE_BYTES: usize = 4096;

/// The options of a subscriber, a publisher or a replay. A list takes every value that was set, and any other option
/// the last.
#[derive(Clone, Debug, Default)]
pub struct Options(Vec<(&'static str, String)>);

impl Options {
    /// Adds a value, which is checked when it is used.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let mut names = [FEED, SUBSCRIBER, PUBLISHER, REPLAY].into_iter().flatten();
        let Some(name) = names.find(|known| **known == name) else {
            return Err(Error::invalid(format_args!("there is no option {name:?}; the manual lists them")));
        };
        if value.is_empty() {
            return Err(Error::invalid(format_args!("{name} is empty; give a value, or leave it out")));
        } else if value.len() > MAX_VALUE_BYTES {
            return Err(Error::invalid(format_args!("{name} is longer than {MAX_VALUE_BYTES} bytes")));
        } else if self.0.len() == MAX_ENTRIES {
            return Err(Error::invalid(format_args!("more than {MAX_ENTRIES} options are set")));
        }
        self.0.push((name, value.into()));
        Ok(())
    }

    pub(crate) fn only(&self, names: &[&str], role: &str) -> Result<(), Error> {
        match self.0.iter().find(|(name, _)| !FEED.contains(name) && !names.contains(name)) {
            Some((name, _)) => Err(Error::invalid(format_args!("{name} is not an option of {role}; leave it out"))),
            None => Ok(()),
        }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(set, _)| *set == name)
    }

    /// Every value of `name`, as `read` takes it.
    pub(crate) fn each<T, E: Display>(&self, name: &str, read: impl Fn(&str) -> Result<T, E>) -> Result<Vec<T>, Error> {
        let texts = self.0.iter().filter(|(set, _)| *set == name).map(|(_, text)| text);
        texts.map(|text| read(text).map_err(|why| Error::invalid(format_args!("{name} {text:?}: {why}")))).collect()
    }

    pub(crate) fn list<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Vec<T>, Error> {
        self.each(name, str::parse)
    }

    pub(crate) fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Error> {
        Ok(self.list(name)?.pop())
    }

    pub(crate) fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, Error> {
        Ok(self.each(name, |text| text.parse().map_err(|_| "give a whole number from 0, in digits"))?.pop())
    }

    pub(crate) fn milliseconds(&self, name: &str) -> Result<Option<Duration>, Error> {
        Ok(self.number(name)?.map(Duration::from_millis))
    }

    pub(crate) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, Error> {
        let read = |text: &str| match choices.iter().find(|(word, _)| *word == text) {
            Some(&(_, value)) => Ok(value),
            None => Err(format!("give {}", choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(" or "))),
        };
        Ok(self.each(name, read)?.pop())
    }

    pub(crate) fn flag(&self, name: &str, default: bool) -> Result<bool, Error> {
        Ok(self.choice(name, &[("true", true), ("false", false)])?.unwrap_or(default))
    }
}
