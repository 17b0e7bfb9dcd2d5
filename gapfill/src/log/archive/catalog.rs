//! The catalog: what retention has removed, how far the archive has reached, and a summary of each segment so that none
//! need be opened.
//!
//! If it is lost, nothing wrong is served, but what retention removed is reported as lost.

use tickcast_wire::{Seq, Timestamp};

use super::files::Files;
use super::format::{Name, Summary, Times, take_words, to_bytes};
use crate::StoreError;

pub(super) struct Catalog {
    /// Everything below was removed on purpose.
    pub(super) earliest: Seq,
    /// Everything below was published, whether or not a segment still shows it.
    pub(super) reached: Seq,
    pub(super) sealed: Vec<(Seq, Summary)>,
}

impl Catalog {
    pub(super) fn load(files: &Files) -> Result<Self, StoreError> {
        let body = files.load(Name::Catalog)?.unwrap_or_default();
        let mut body = &body[..];
        let [earliest, reached] = take_words(&mut body).map_or([Seq::FIRST; 2], |words| words.map(Seq));
        let sealed = std::iter::from_fn(|| take_words(&mut body)).map(|[first, bytes, least, greatest]| {
            (Seq(first), Summary { bytes, times: Times { least: Timestamp(least), greatest: Timestamp(greatest) } })
        });
        Ok(Self { earliest, reached, sealed: sealed.collect() })
    }

    pub(super) fn store(&self, files: &Files) -> Result<(), StoreError> {
        let rows =
            self.sealed.iter().flat_map(|(first, it)| [first.0, it.bytes, it.times.least.0, it.times.greatest.0]);
        files.store(Name::Catalog, &to_bytes([self.earliest.0, self.reached.0].into_iter().chain(rows)))
    }
}
