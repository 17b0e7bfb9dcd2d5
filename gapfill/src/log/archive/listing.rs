//! Learns what an object store holds of a session, with no directory.
//!
//! Several archivers may have offloaded the same sequence numbers, cut into other segments. A number has one content,
//! so any set of segments that covers the most will do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use tickcast_ring::FeedInfo;
use tickcast_wire::{Channel, Seq, Session};

use super::channel::ChannelArchive;
use super::contents::{Contents, Segment};
use super::disk::DiskFolder;
use super::files::Files;
use super::format::{Name, StreamId};
use super::objects::{CONTINUED, Description, FEED, INDEX, Label, ObjectClient, Remote, SEGMENT, channel_folder};
use crate::log::{StoreError, lock};

/// The feed of one session in the store, and each of its channels' archives.
pub(crate) fn open_session(
    client: &Arc<ObjectClient>,
    session: Session,
) -> Result<(FeedInfo, Vec<ChannelArchive>), StoreError> {
    let Description { info, earliest } = description(client, session)?;
    let channels = Channel::all(earliest.len()).zip(earliest);
    let archives = channels.map(|(channel, earliest)| archive(client, StreamId { session, channel }, earliest));
    Ok((info, archives.collect::<Result<_, _>>()?))
}

pub(crate) fn list(client: &ObjectClient, folder: &str) -> Result<Vec<String>, StoreError> {
    client.ask(|store| store.list(folder)).map_err(StoreError::io("list", client.path(folder)))
}

fn labels(names: &[String], extension: &str) -> Vec<Label> {
    names.iter().filter_map(|name| Label::parse(name, extension)).collect()
}

/// The latest era of which the store has a segment.
pub(crate) fn latest_era(client: &ObjectClient, info: &FeedInfo) -> Result<u64, StoreError> {
    Channel::all(info.multicast.len()).try_fold(0, |era, channel| {
        let names = list(client, &channel_folder(StreamId { session: info.session, channel }))?;
        Ok(labels(&names, SEGMENT).iter().map(|label| label.next.era()).fold(era, u64::max))
    })
}

/// A line that tells a person which session this is.
pub(crate) fn describe(client: &ObjectClient, session: Session) -> Result<String, StoreError> {
    let labels = labels(&list(client, &channel_folder(StreamId { session, channel: Channel(0) }))?, SEGMENT);
    let times = || labels.iter().filter(|label| label.first < label.next).map(|label| label.summary.times);
    Ok(match times().map(|it| it.least).min().zip(times().map(|it| it.greatest).max()) {
        Some((least, greatest)) => format!("\n  {session}  {least} to {greatest}"),
        None => format!("\n  {session}"),
    })
}

fn files(client: &Arc<ObjectClient>, stream: StreamId) -> Files {
    let remote = Remote { client: Some(client.clone()), is_remote_only: true, ..Remote::default() };
    Files { folder: Box::new(DiskFolder(client.path(&channel_folder(stream)))), stream, remote }
}

/// Each archiver writes one, and they may differ in their groups and in what had expired.
fn description(client: &Arc<ObjectClient>, session: Session) -> Result<Description, StoreError> {
    let (files, mut found) = (files(client, StreamId { session, channel: Channel(0) }), Vec::new());
    for name in list(client, &session.to_string())?.iter().filter(|name| name.ends_with(&format!(".{FEED}"))) {
        let body = files.body_of(Name::Feed, files.open_in(client, &format!("{session}/{name}"))?)?;
        found.extend(body.and_then(|body| Description::decode(session, &String::from_utf8_lossy(&body))));
    }
    found.sort_by_key(|it| Reverse(it.earliest.len()));
    let merged = found.into_iter().reduce(|mut merged, other| {
        merged.earliest.iter_mut().zip(other.earliest).for_each(|(earliest, other)| *earliest = other.min(*earliest));
        merged
    });
    let cause = "its .feed object is missing or damaged; an archiver writes it again with its next segment";
    let path = client.path(&session.to_string());
    merged.ok_or_else(|| StoreError::Io { action: "read", path, cause: std::io::Error::other(cause) })
}

fn archive(client: &Arc<ObjectClient>, stream: StreamId, earliest: Seq) -> Result<ChannelArchive, StoreError> {
    // A listing is not atomic, and may show an upload but not the one before. A second shows both.
    let horizon = list(client, &channel_folder(stream))?;
    let horizon = [SEGMENT, INDEX].into_iter().flat_map(|it| labels(&horizon, it)).map(|label| label.next).max();
    let names = list(client, &channel_folder(stream))?;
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
        ..Contents::default()
    };
    let files = files(client, stream);
    *lock(&files.remote.labels) = chosen;
    Ok(ChannelArchive::of_contents(files, contents))
}

/// The segments to read, by where each takes over. A missing one is listed only where no other covers its range.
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
