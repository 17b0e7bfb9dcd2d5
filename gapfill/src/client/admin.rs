//! Lists, resets and deletes groups, through a server or in a directory. Both take the same requests, and the same
//! coordinator judges them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{sync::Arc, sync::mpsc, thread};

use tickcast_host::{HostError, gapfill_addresses};
use tickcast_ring::{Directory, DirectoryLock, RingError};
use tickcast_trust::TrustError;
use tickcast_wire::internal::control::{FeedStatus, GroupName, GroupStatus, Mode, Refusal, Reply, Request};
use tickcast_wire::{Channel, Feed, Seq, Timestamp};

use super::blocking::{BlockingClient, ClientError, ID, WRONG_ANSWER};
use crate::groups::{Coordinator, OffsetFolder, shared::MAX_GROUPS};
use crate::log::LogState;
use crate::request::Requester;
use crate::{StoreError, View};

/// How much sooner each of a feed's servers is tried than the next.
const HEAD_START: Duration = Duration::from_millis(200);
/// Long enough for a dead server's claim on a shared group to run out, with the default lease.
const HAND_OVER: Duration = Duration::from_secs(5);

/// Why groups cannot be listed or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum GroupsError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error("cannot reach gap-fill at {address}: {why}")]
    Unreachable { address: String, why: String },
    #[error("there is no feed in {}; name the directory that its publisher was given", path.display())]
    NoFeed { path: PathBuf },
    #[error("a gap-fill server is using {}; name that server instead of the directory, or stop it", path.display())]
    InUse { path: PathBuf },
    /// The text gives the cause and the cure.
    #[error("{0}")]
    Refused(String),
}

impl From<ClientError> for GroupsError {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Trust(cause) => Self::Trust(cause),
            ClientError::Failed { address, why } => Self::Unreachable { address, why },
            other => Self::Refused(other.to_string()),
        }
    }
}

/// Where a group is to continue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResetTo {
    /// The oldest message that is kept.
    Earliest,
    /// The next message to be published.
    Latest,
    /// The message with this sequence number.
    Seq(Seq),
    /// The first message whose event time is not before this.
    Time(Timestamp),
}

/// One group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupReport {
    /// Its name.
    pub name: String,
    /// `None` if it has a `problem`.
    pub mode: Option<Mode>,
    /// `None` when read from a directory: only a server knows.
    pub members: Option<u32>,
    /// `None` after a reset, until a member joins.
    pub patterns: Option<String>,
    /// Why its offsets cannot be used, if they cannot.
    pub problem: Option<String>,
    /// Each channel that it follows.
    pub channels: Vec<GroupOffset>,
}

/// Where a group is on one channel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupOffset {
    /// The channel.
    pub channel: Channel,
    /// The next sequence number that its slowest slot needs; `None` if it has committed nothing.
    pub offset: Option<Seq>,
    /// The earliest sequence number kept, and the next to be published.
    pub available: Range<Seq>,
    /// How many messages lie between the offset and the head. Across eras it counts only those of the last. `None`
    /// with no offset, or while the server has no feed.
    pub lag: Option<u64>,
}

/// An operator's handle on a feed's consumer groups. Every call blocks.
///
/// ```
/// use tickcast_gapfill::{Groups, Server, Store};
/// # use tickcast_ring::{FeedInfo, RingWriter};
/// # let info = FeedInfo::new(tickcast_wire::Session(1), 0, false, vec![vec![]]);
/// # let store = Store::of_rings(info, vec![RingWriter::in_memory(0).reader()]);
///
/// let service = Server::bind("127.0.0.1:0".parse()?, store)?.spawn();
/// let mut groups = Groups::of_server(service.local_addr())?;
/// assert!(groups.list()?.is_empty());
/// assert!(groups.delete(&"risk".parse()?).is_err(), "there is no such group");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Groups {
    source: GroupSource,
}

enum GroupSource {
    Server(Box<BlockingClient>),
    Directory(Box<LocalGroups>),
}

fn refused<T>(why: impl Into<String>) -> Result<T, GroupsError> {
    Err(GroupsError::Refused(why.into()))
}

fn available(feed: &FeedStatus, channel: Channel) -> Option<Range<Seq>> {
    feed.channels.get(channel.index()).map(|it| it.available.clone())
}

impl Groups {
    /// The groups of a running server that does not use TLS.
    pub fn of_server(address: SocketAddr) -> Result<Self, GroupsError> {
        Self::connect(&Feed::default(), address)
    }

    fn connect(feed: &Feed, address: SocketAddr) -> Result<Self, GroupsError> {
        Ok(Self { source: GroupSource::Server(BlockingClient::connect(feed, address)?.into()) })
    }

    /// The groups of a feed, through the first of its servers that can list them; over TLS if the feed says so.
    pub fn of_feed(feed: &Feed) -> Result<Self, GroupsError> {
        let (sender, tried) = mpsc::channel();
        // In parallel, since a host that is gone takes long to fail.
        for (rank, address) in (0..).zip(gapfill_addresses(feed)?) {
            let (feed, sender) = (feed.clone(), sender.clone());
            let attempt = move || {
                thread::sleep(HEAD_START * rank);
                let groups = Self::connect(&feed, address);
                drop(sender.send((rank, groups.and_then(|mut groups| groups.after(String::new()).map(|_| groups)))));
            };
            let spawned = thread::Builder::new().name("groups".into()).spawn(attempt);
            spawned
                .map_err(|cause| GroupsError::Unreachable { address: address.to_string(), why: cause.to_string() })?;
        }
        drop(sender);
        let mut errors = BTreeMap::new();
        for (rank, outcome) in tried {
            match outcome {
                Ok(groups) => return Ok(groups),
                Err(error) => drop(errors.insert(rank, error)),
            }
        }
        Err(errors.into_values().next().expect("a feed has at least one gap-fill address"))
    }

    /// The groups stored in a directory. They can always be listed, and can be changed while no server uses it.
    pub fn of_directory(path: impl Into<PathBuf>) -> Result<Self, GroupsError> {
        Ok(Self { source: GroupSource::Directory(Box::new(LocalGroups::read(path.into())?)) })
    }

    /// Every group, in the order of their names.
    pub fn list(&mut self) -> Result<Vec<GroupReport>, GroupsError> {
        let found = self.statuses()?;
        // Asked after the offsets, so that none is ahead of it.
        let feed = self.feed()?;
        let place = |(channel, offset): (Channel, Seq)| {
            let known = feed.as_ref().and_then(|feed| available(feed, channel));
            let offset = Some(offset).filter(|&offset| offset != Seq(0));
            let lag = offset.zip(known.as_ref()).map(|(at, known)| at.lag_behind(known.end));
            GroupOffset { channel, offset, lag, available: known.unwrap_or(Seq::FIRST..Seq::FIRST) }
        };
        let report = |GroupStatus { name, mode, members, patterns, problem, offsets }| GroupReport {
            name,
            mode: problem.is_none().then_some(mode),
            members: matches!(self.source, GroupSource::Server(..)).then_some(members),
            patterns,
            problem,
            channels: offsets.into_iter().map(place).collect(),
        };
        Ok(found.into_iter().map(report).collect())
    }

    /// Moves a group that has no members, on one channel or on all that it follows. Gives the new offsets, which are
    /// stored by then.
    pub fn reset(
        &mut self,
        group: &GroupName,
        to: ResetTo,
        only: Option<Channel>,
    ) -> Result<Vec<(Channel, Seq)>, GroupsError> {
        self.prepare_to_write()?;
        let Some(feed) = self.feed()? else {
            return refused("no publisher has started, so there is no offset to choose");
        };
        let status = self.statuses()?.into_iter().find(|status| status.name == group.as_str());
        let mut channels: Vec<_> = status.iter().flat_map(|it| &it.offsets).map(|&(channel, _)| channel).collect();
        if channels.is_empty() {
            channels.extend(Channel::all(feed.channels.len()));
        }
        match only {
            Some(only) if channels.contains(&only) => channels = vec![only],
            Some(only) => return refused(format!("group {group} does not follow channel {only}")),
            None if channels.len() > 1 && matches!(to, ResetTo::Seq(_)) => {
                return refused(format!("group {group} follows several channels, each with its own numbers; name one"));
            }
            None => {}
        }
        let offsets = channels.iter().map(|&channel| Ok((channel, self.resolve(&feed, channel, to)?)));
        let offsets = offsets.collect::<Result<Vec<_>, GroupsError>>()?;
        let channel = channels[0];
        if let (ResetTo::Time(time), Some(Range { start, end })) = (to, available(&feed, channel))
            && offsets.iter().all(|&(channel, offset)| available(&feed, channel).is_some_and(|it| offset >= it.end))
        {
            return refused(format!(
                "{time} is after the last message; on channel {channel} choose from {start} to {end}, or latest"
            ));
        }
        let request =
            Request::ResetGroup { id: ID, session: feed.session, group: group.to_string(), offsets: offsets.clone() };
        self.ask(&request, |reply| matches!(reply, Reply::Committed { .. }).then_some(offsets))
    }

    /// Removes a group that has no members, with its offsets.
    pub fn delete(&mut self, group: &GroupName) -> Result<(), GroupsError> {
        self.prepare_to_write()?;
        let request = Request::DeleteGroup { id: ID, group: group.to_string() };
        self.ask(&request, |reply| matches!(reply, Reply::Committed { .. }).then_some(()))
    }

    fn resolve(&mut self, feed: &FeedStatus, channel: Channel, to: ResetTo) -> Result<Seq, GroupsError> {
        let Some(Range { start, end }) = available(feed, channel) else {
            return refused(format!("the feed has no channel {channel}; delete the group"));
        };
        let mut locate = |from, to| {
            let request = Request::Locate { id: ID, session: feed.session, channel, from, to };
            self.ask(&request, |reply| if let Reply::Located { range, .. } = reply { Some(range) } else { None })
        };
        match to {
            ResetTo::Earliest => Ok(start),
            ResetTo::Latest => Ok(end),
            ResetTo::Seq(seq) => Ok(seq),
            // With nothing as old as the time left, messages after it may be gone too.
            ResetTo::Time(time) if start > Seq::FIRST && locate(Timestamp(0), time)?.is_empty() => refused(format!(
                "{time} is no longer kept; on channel {channel} choose from {start} to {end}, or earliest"
            )),
            ResetTo::Time(time) => Ok(locate(time, Timestamp(u64::MAX))?.start),
        }
    }

    fn feed(&mut self) -> Result<Option<FeedStatus>, GroupsError> {
        let request = Request::Status { id: ID, report: None };
        self.ask(&request, |reply| if let Reply::Status { feed, .. } = reply { Some(feed) } else { None })
    }

    fn statuses(&mut self) -> Result<Vec<GroupStatus>, GroupsError> {
        let mut all: Vec<GroupStatus> = Vec::new();
        // The bound is against a server that never ends its list.
        while all.len() < 4 * MAX_GROUPS {
            match self.after(all.last().map(|it| it.name.clone()).unwrap_or_default())? {
                Some(group) => all.push(group),
                None => return Ok(all),
            }
        }
        refused("the list of groups is longer than any server's")
    }

    fn after(&mut self, after: String) -> Result<Option<GroupStatus>, GroupsError> {
        let request = Request::NextGroup { id: ID, after };
        self.ask(&request, |reply| if let Reply::Group { group, .. } = reply { Some(group) } else { None })
    }

    fn prepare_to_write(&mut self) -> Result<(), GroupsError> {
        if let GroupSource::Directory(local) = &mut self.source { local.lock() } else { Ok(()) }
    }

    fn ask<T>(&mut self, request: &Request, take: impl FnOnce(Reply) -> Option<T>) -> Result<T, GroupsError> {
        let began = Instant::now();
        let reply = match &mut self.source {
            GroupSource::Directory(local) => local.answer(request.clone())?,
            GroupSource::Server(client) => loop {
                match client.ask(request, Some) {
                    Err(ClientError::Refused { refusal: Refusal::Elsewhere | Refusal::Busy, .. })
                        if began.elapsed() < HAND_OVER => {}
                    answer => break answer?,
                }
                thread::sleep(Duration::from_millis(100));
            },
        };
        match reply {
            Reply::Refused { why, .. } => refused(why),
            reply => take(reply).map_or_else(|| refused(WRONG_ANSWER), Ok),
        }
    }
}

/// Answers an operator's requests from a directory, as a server would.
struct LocalGroups {
    directory: Directory,
    view: Arc<View>,
    coordinator: Coordinator,
    /// The archiver's, which keeps any server out.
    lock: Option<DirectoryLock>,
}

impl LocalGroups {
    fn read(path: PathBuf) -> Result<Self, GroupsError> {
        let mut coordinator = Coordinator::default();
        coordinator.restore(OffsetFolder::within(&path).load());
        let Some(view) = View::of_directory(&path, None)? else { return Err(GroupsError::NoFeed { path }) };
        Ok(Self { directory: Directory::new(path), view: Arc::new(view), coordinator, lock: None })
    }

    /// Locks the directory, and reads again what may have changed before that.
    fn lock(&mut self) -> Result<(), GroupsError> {
        if self.lock.is_none() {
            let lock = self.directory.lock_archiver().map_err(|error| match error {
                RingError::Locked { path, .. } => GroupsError::InUse { path },
                other => StoreError::from(other).into(),
            })?;
            *self = Self { lock: Some(lock), ..Self::read(self.directory.path().into())? };
        }
        Ok(())
    }

    fn answer(&mut self, request: Request) -> Result<Reply, GroupsError> {
        let (mut log, now) = (LogState::of(Some(&self.view)), Duration::ZERO);
        match request {
            Request::Status { id, .. } => Ok(Reply::Status { id, feed: log.status() }),
            Request::Locate { id, channel, from, to, .. } => {
                Ok(Reply::Located { id, channel, range: self.view.locate(channel, from, to)? })
            }
            request => {
                let handled = self.coordinator.handle(Requester::LOCAL, request, &mut log, now);
                handled.map_err(|(_, why)| GroupsError::Refused(why))?;
                if let Some(batch) = self.coordinator.next_batch(now) {
                    self.coordinator.saved(&OffsetFolder::within(self.directory.path()).save(&batch), now);
                }
                Ok(self.coordinator.replies.pop().expect("a request that is handled and saved has had its reply").1)
            }
        }
    }
}
