//! A mirror's directory, its rings, and the server on them.
//!
//! A store only ever appends. So to change the history, the server is stopped, the files are changed, and all starts
//! again from what the archive then holds, just as after a crash.

use std::net::SocketAddr;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use tickcast_ring::{ArchiveGate, Directory, MirrorLog, RingWriter};
use tickcast_subscriber::internal::ChannelSummary;
use tickcast_wire::internal::{Frame, FrameHeader, FrameKind};
use tickcast_wire::{Channel, Feed, Seq, Session, Timestamp};

use super::MirrorError;
use crate::log::archive::{ChannelArchive, Files, begin_at, fill_hole, move_tail};
use crate::log::snapshot::save_filled;
use crate::log::store::check_routing;
use crate::{ArchiveOptions, Server, ServerError, Service, Store, View};

type Bind = Box<dyn FnMut(Store) -> Result<Server, ServerError> + Send>;

struct Lane {
    ring: RingWriter,
    next: Seq,
    ended: bool,
    /// The publisher's pulse and the next number, as last noted.
    noted: (u64, Seq),
}

pub(super) struct Copy {
    /// Dropped before the log, whose lock must outlast the archiver.
    pub(super) service: Option<Service>,
    pub(super) log: MirrorLog,
    pub(super) address: SocketAddr,
    view: Option<Arc<View>>,
    /// Empty until there is a session.
    lanes: Vec<Lane>,
    gate: ArchiveGate,
    /// Only the ring that was last written can have become full.
    last_written: Option<Channel>,
    has_progress: bool,
    /// Its routing may have changed since the directory was last used.
    feed: Feed,
    options: ArchiveOptions,
    bind: Bind,
}

impl Copy {
    pub(super) fn open(
        path: &Path,
        feed: &Feed,
        is_standby: bool,
        options: ArchiveOptions,
        bind: Bind,
    ) -> Result<Self, MirrorError> {
        let log = MirrorLog::open(path, feed.channels.len(), is_standby)?;
        log.directory().protect(feed)?;
        check_routing(&options, log.directory(), feed)?;
        // A publisher that was killed here has left its rings.
        if View::of_directory(path, None)?.is_some_and(|view| view.logs.iter().any(|log| log.ring.is_some())) {
            // Starting finds out whether they are all archived.
            let _ = Store::of_directory(log.directory().clone(), options.clone(), ArchiveGate::default())?.finish();
        }
        let mut copy = Self {
            service: None,
            log,
            address: ([0; 4], 0).into(),
            view: None,
            lanes: Vec::new(),
            gate: ArchiveGate::default(),
            last_written: None,
            has_progress: false,
            feed: feed.clone(),
            options,
            bind,
        };
        copy.start(&[]).map(|()| copy)
    }

    /// Serves the archive, with rings that go on from its end.
    fn start(&mut self, summaries: &[ChannelSummary]) -> Result<(), MirrorError> {
        let directory = self.log.directory().clone();
        drop(directory.lock_archiver()?);
        if let Some(found) = View::of_directory(directory.path(), None)? {
            let ends: Vec<_> = Channel::all(found.channels()).filter_map(|channel| found.archive(channel)).collect();
            if found.logs.iter().zip(&ends).any(|(log, end)| log.extent().available.end > end.next) {
                return Err(MirrorError::Unarchived);
            }
            let lane = |ring| Lane { ring, next: Seq(0), ended: false, noted: (0, Seq(0)) };
            self.lanes = self.log.renew(found.info().session, &self.feed)?.into_iter().map(lane).collect();
            for (channel, end) in Channel::all(ends.len()).zip(ends) {
                self.mark(channel, end.next, end.ended)?;
            }
            Channel::all(summaries.len()).zip(summaries).for_each(|(channel, summary)| self.note_run(channel, summary));
        }
        let directory = directory.with_rings(self.lanes.iter().map(|lane| lane.ring.reader()).collect());
        self.gate = ArchiveGate::default();
        let store = Store::of_directory(directory, self.options.clone(), self.gate.clone())?;
        self.view = store.view();
        let server = (self.bind)(store)?.for_a_copy();
        (self.address, self.service) = (server.local_addr(), Some(server.spawn()));
        Ok(())
    }

    /// Returns whether the archive is whole.
    pub(super) fn stop(&mut self) -> Result<bool, MirrorError> {
        (self.view, self.lanes, self.last_written) = (None, Vec::new(), None);
        match self.service.take().map_or(Ok(()), Service::finish) {
            Err(ServerError::NotWhole) => Ok(false),
            finished => Ok(finished.map(|()| true)?),
        }
    }

    /// Takes up a session, in a directory that has none.
    pub(super) fn begin(&mut self, session: Session, summaries: &[ChannelSummary]) -> Result<(), MirrorError> {
        self.stop()?;
        self.log.renew(session, &self.feed)?;
        for (channel, summary) in Channel::all(summaries.len()).zip(summaries).filter(|(_, it)| it.first > Seq::FIRST) {
            begin_at(&Files::in_directory(self.log.directory(), session, channel), summary.first)?;
        }
        tracing::info!("mirroring session {session}");
        self.start(summaries)
    }

    pub(super) fn leave_session(&mut self) -> Result<(), MirrorError> {
        self.stop()?;
        let lock = self.log.directory().lock_archiver()?;
        if let Some(path) = self.log.set_aside()? {
            self.options.record_location(&Directory::new(&path))?;
            tracing::warn!("the feed has a new session; the old one is set aside in {}", path.display());
        }
        drop(lock);
        self.start(&[])
    }

    pub(super) fn set_tail_aside(&mut self, channel: Channel, cut: Seq, why: &str) -> Result<(), MirrorError> {
        self.stop()?;
        let lock = self.log.directory().lock_archiver()?;
        if let Some((session, side)) = self.session().zip(self.log.make_side()?) {
            let [mut own, aside] = [self.log.directory(), &side].map(|it| Files::in_directory(it, session, channel));
            own.remote = self.options.remote();
            move_tail(&own, cut, &aside)?;
            self.options.record_location(&side)?;
            tracing::warn!(
                "{why} channel {channel} from number {cut} on; that tail is set aside in {}",
                side.path().display()
            );
        }
        drop(lock);
        self.start(&[])
    }

    /// A failure leaves the hole, and is no reason to stop serving.
    pub(super) fn fill(&mut self, channel: Channel, numbers: Range<Seq>, frames: &[u8]) -> Result<(), MirrorError> {
        let Some(session) = self.session() else { return Ok(()) };
        self.stop()?;
        let lock = self.log.directory().lock_archiver()?;
        let files = Files::in_directory(self.log.directory(), session, channel);
        let filled = fill_hole(&files, numbers.clone(), frames)
            .and_then(|()| ChannelArchive::open(files, false))
            .and_then(|shelf| save_filled(&shelf, self.options.snapshot_values, numbers.clone(), frames));
        match filled {
            Ok(()) => tracing::info!("filled {} to {} of channel {channel}", numbers.start, numbers.end.previous()),
            Err(error) => tracing::error!("{error}; the mirror keeps its hole, and will try again"),
        }
        drop(lock);
        self.start(&[])
    }

    pub(super) fn session(&self) -> Option<Session> {
        self.log.state().map(|state| state.info.session)
    }

    /// Each channel's next number.
    pub(super) fn ends(&self) -> Vec<Seq> {
        self.lanes.iter().map(|lane| lane.next).collect()
    }

    pub(super) fn view(&self) -> Option<Arc<View>> {
        self.view.clone()
    }

    /// Whether any frame can be logged without overwriting what is not yet archived.
    pub(super) fn has_room(&self) -> bool {
        self.last_written.is_none_or(|channel| {
            self.lanes[channel.index()].ring.can_append(Frame::MAX_BYTES, self.gate.held(channel))
        })
    }

    /// Logs a frame, unless the log is past it.
    pub(super) fn append(&mut self, frame: &Frame<'_>) -> Result<(), MirrorError> {
        let (lane, ended) = (&mut self.lanes[frame.channel().index()], frame.kind() == FrameKind::End);
        if frame.first() >= lane.next && (frame.end(), ended) != (lane.next, lane.ended) {
            self.log.reserve(frame.end())?;
            lane.ring.append(frame.as_bytes());
            (lane.next, lane.ended) = (frame.end(), ended);
            (self.last_written, self.has_progress) = (Some(frame.channel()), true);
        }
        Ok(())
    }

    /// Logs that the stream is at `next`, and whether it has ended there.
    pub(super) fn mark(&mut self, channel: Channel, next: Seq, ended: bool) -> Result<(), MirrorError> {
        let Some(session) = self.session() else { return Ok(()) };
        let kind = if ended { FrameKind::End } else { FrameKind::Heartbeat };
        let mark = FrameHeader::new(kind, session, channel, next).mark(Timestamp::now());
        Frame::already_checked(&mark).map_or(Ok(()), |mark| self.append(&mark))
    }

    /// Passes on what the publisher says between its messages.
    pub(super) fn note(&mut self, channel: Channel, summary: &ChannelSummary) -> Result<(), MirrorError> {
        let Some(lane) = self.lanes.get_mut(channel.index()) else { return Ok(()) };
        let next = lane.next;
        let (pulse, before) = std::mem::replace(&mut lane.noted, (summary.heard_ns, next));
        if pulse != summary.heard_ns && before == next && !summary.is_behind {
            lane.ring.pulse();
        }
        let changed = summary.ended.filter(|ended| *ended != lane.ended);
        self.note_run(channel, summary);
        changed.map_or(Ok(()), |ended| self.mark(channel, next, ended))
    }

    fn note_run(&mut self, channel: Channel, summary: &ChannelSummary) {
        if let Some((first, started_ns)) = summary.run {
            self.lanes[channel.index()].ring.note_run(first, started_ns);
        }
    }

    /// Whether anything has been logged since the last call.
    pub(super) fn take_progress(&mut self) -> bool {
        std::mem::take(&mut self.has_progress)
    }
}
