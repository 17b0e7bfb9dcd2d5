//! Learns what an object store holds of a session, with no directory.
//!
//! Several archivers may have offloaded the same numbers, cut into other segments. A number has one content, so any
//! set of segments that covers the most will do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use tickcast_wire::{Channel, Seq, Session};

use super::layout::{CONTINUED, Description, FEED, INDEX, Label, SEGMENT, channel_folder};
use super::link::{Link, Opener};
use super::remote::Remote;
use crate::log::archive::Shelf;
use crate::log::archive::disk::DiskFolder;
use crate::log::archive::record::{Files, Name, Stream};
use crate::log::archive::shelf::{Contents, Segment};
use crate::log::store::{ChannelLog, lock};
use crate::{ReplayError, StoreError, View};

/// How many sessions an error describes.
const MAX_NAMED: usize = 50;

/// `location` is a prefix with one session, or a prefix and then a session. `None` if nothing is there.
pub(crate) fn view_of_objects(location: &str, opener: &Opener) -> Result<Option<View>, ReplayError> {
    let location = location.trim_end_matches('/');
    let link = Link::new(location, opener.clone());
    let names = list(&link, "")?;
    let mut sessions: Vec<_> = names.iter().filter_map(|name| session_named(name)).collect();
    let named = location.rsplit_once('/').and_then(|(prefix, last)| Some((prefix, session_named(last)?)));
    let (link, session) = match (&sessions[..], named) {
        ([], Some((prefix, session))) if !names.is_empty() => (Link::new(prefix, opener.clone()), session),
        ([], _) => return Ok(None),
        (&[session], _) => (link, session),
        _ => {
            sessions.sort_by_key(|session| session.0);
            let described = sessions.iter().take(MAX_NAMED).map(|&session| describe(&link, session));
            let (count, described) = (sessions.len(), described.collect::<Result<_, _>>()?);
            return Err(ReplayError::SeveralSessions { location: location.into(), count, described });
        }
    };
    let Description { info, earliest } = description(&link, session)?;
    let logs = Channel::all(earliest.len()).zip(earliest).map(|(channel, earliest)| {
        let stream = Stream { session, channel };
        Ok(ChannelLog { stream, ring: None, shelf: Some(Arc::new(shelf(&link, stream, earliest)?)) })
    });
    Ok(Some(View::of_logs(info, logs.collect::<Result<_, StoreError>>()?)))
}

fn session_named(name: &str) -> Option<Session> {
    name.parse().ok().filter(|session: &Session| session.to_string() == name)
}

fn list(link: &Link, folder: &str) -> Result<Vec<String>, StoreError> {
    link.ask(|store| store.list(folder)).map_err(|cause| StoreError::Io {
        action: "list",
        path: link.path(folder),
        cause,
    })
}

fn labels(names: &[String], extension: &str) -> Vec<Label> {
    names.iter().filter_map(|name| Label::parse(name, extension)).collect()
}

fn describe(link: &Link, session: Session) -> Result<String, StoreError> {
    let labels = labels(&list(link, &channel_folder(Stream { session, channel: Channel(0) }))?, SEGMENT);
    let times = || labels.iter().filter(|label| label.first < label.next).map(|label| label.summary.times);
    Ok(match times().map(|it| it.least).min().zip(times().map(|it| it.greatest).max()) {
        Some((least, greatest)) => format!("\n  {session}  {least} to {greatest}"),
        None => format!("\n  {session}"),
    })
}

fn files(link: &Arc<Link>, stream: Stream) -> Files {
    let mut remote = Remote::new(Some(link.clone()));
    remote.is_all = true;
    Files { folder: Box::new(DiskFolder(link.path(&channel_folder(stream)))), stream, remote }
}

/// Each archiver writes one, and they may differ in their groups and in what had expired.
fn description(link: &Arc<Link>, session: Session) -> Result<Description, StoreError> {
    let (files, mut found) = (files(link, Stream { session, channel: Channel(0) }), Vec::new());
    for name in list(link, &session.to_string())?.iter().filter(|name| name.ends_with(&format!(".{FEED}"))) {
        let (object, path) = (format!("{session}/{name}"), link.path(&format!("{session}/{name}")));
        let file = link.open(&files, object).map_err(|cause| StoreError::Io { action: "read", path, cause })?;
        let body = file.map(|file| files.body_of(Name::Feed, &*file)).transpose()?.flatten();
        found.extend(body.and_then(|body| Description::decode(session, &String::from_utf8_lossy(&body))));
    }
    found.sort_by_key(|it| Reverse(it.earliest.len()));
    let merged = found.into_iter().reduce(|mut merged, other| {
        merged.earliest.iter_mut().zip(other.earliest).for_each(|(earliest, other)| *earliest = other.min(*earliest));
        merged
    });
    let cause = "its .feed object is missing or damaged; an archiver writes it again with its next segment";
    let path = link.path(&session.to_string());
    merged.ok_or_else(|| StoreError::Io { action: "read", path, cause: std::io::Error::other(cause) })
}

fn shelf(link: &Arc<Link>, stream: Stream, earliest: Seq) -> Result<Shelf, StoreError> {
    // A listing is not of one moment, and may show an upload but not the one before. A second shows both.
    let horizon = list(link, &channel_folder(stream))?;
    let horizon = [SEGMENT, INDEX].into_iter().flat_map(|it| labels(&horizon, it)).map(|label| label.next).max();
    let names = list(link, &channel_folder(stream))?;
    let [present, mut missing] = [SEGMENT, INDEX].map(|extension| {
        labels(&names, extension).into_iter().filter(|label| Some(label.next) <= horizon).collect::<Vec<_>>()
    });
    let hashes: HashSet<_> = present.iter().map(|label| label.hash).collect();
    missing.retain(|label| !hashes.contains(&label.hash));
    let next = present.iter().chain(&missing).map(|label| label.next).max().unwrap_or(earliest);
    let ended = present.iter().chain(&missing).any(|label| label.ended && label.next == next)
        && !labels(&names, CONTINUED).iter().any(|label| label.next == next);
    let chosen = cover(present, &missing);
    let contents = Contents {
        segments: chosen.iter().map(|(first, label)| (*first, Segment::sealed(label.summary))).collect(),
        earliest: chosen.keys().copied().fold(earliest.min(next), Seq::min),
        next,
        ended,
        ..Contents::empty()
    };
    let files = files(link, stream);
    *lock(&files.remote.labels) = chosen;
    Ok(Shelf::of_contents(files, contents))
}

/// The segments to read, by where each takes over. One that is missing is put where no other stands in for it.
fn cover(mut present: Vec<Label>, missing: &[Label]) -> BTreeMap<Seq, Label> {
    present.sort_by_key(|label| (label.first, Reverse(label.next), Reverse(label.summary.bytes), label.hash));
    let mut reached = Seq(0);
    present.retain(|label| {
        let goes_further = label.next > reached.max(label.first);
        reached = reached.max(label.next);
        goes_further
    });
    let mut chosen: BTreeMap<_, _> = present.into_iter().map(|label| (label.first, label)).collect();
    for label in missing {
        let mut start = label.first;
        while let Some((_, other)) = chosen.range(..=start).next_back().filter(|(_, other)| other.next > start) {
            start = other.next;
        }
        chosen.extend((start < label.next).then_some((start, *label)));
    }
    chosen
}
