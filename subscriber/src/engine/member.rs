//! Membership of a group: joining, following assignments, and keeping the lease.
//!
//! A member delivers only while its connection is open and its lease is known to hold, so that a slot has one active
//! owner. Its connection goes from server to server until one has the group.

use tickcast_wire::internal::control::{LEASE, Refusal, Request, SlotOffsets};
use tickcast_wire::{Channel, Seq};
use xxhash_rust::xxh3::xxh3_64;

use super::commits::Commits;
use super::links::Role;
use super::share::{Share, slots};
use super::start::Phase;
use super::stream::{UNKNOWN, channel_bits};
use super::{Core, MILLISECOND, SECOND};
use crate::{Error, Group, Start};

const LEASE_NS: u64 = LEASE.as_nanos() as u64;
/// The lease is looked at only now and then, so a member gives it up this much before the server would.
const LEASE_MARGIN_NS: u64 = 100 * MILLISECOND;
const RENEW_EVERY_NS: u64 = 200 * MILLISECOND;
const REJOIN_AFTER_NS: u64 = 100 * MILLISECOND;
/// How long a server may take to show that it has the feed, while there are others to try.
const GREETING_PATIENCE_NS: u64 = SECOND;
/// Being sent on is usual, and is worth a warning only once it has lasted this long.
const QUIET_SEARCH_NS: u64 = SECOND;

/// The search for a server that will have the member.
#[derive(Default)]
struct Search {
    /// When it was first sent on, and the most telling reason since.
    sent_on: Option<(u64, String)>,
    has_warned: bool,
    /// A bit for each server that keeps no groups.
    unsupported: u16,
    /// Since when its connection has been open with no word of the feed.
    ungreeted_ns: Option<u64>,
}

pub(super) struct Member {
    pub(super) group: Group,
    pub(super) link: usize,
    /// The id of the `Join` that is waiting or in force.
    pub(super) join: Option<u64>,
    pub(super) generation: Option<u64>,
    /// The slots that the server counts as this member's: those it owns, and those it has not released.
    pub(super) holding: u64,
    /// The latest generation that has been released, and the next to be, with the epoch that must be committed first.
    pub(super) released: u64,
    pub(super) to_release: Option<(u64, u64)>,
    pub(super) offsets: Vec<Option<SlotOffsets>>,
    /// By channel, where the stream follows the group's snapshot; an offset below that is a place in the snapshot.
    pub(super) snapshot_at: Vec<Seq>,
    /// The same from earlier connections, to offer to a server that has forgotten the group.
    earlier_snapshot_at: Vec<Seq>,
    /// On the real clock, since the server's runs on while this process is stopped.
    lease_from_real_ns: u64,
    renewal: Option<(u64, u64)>,
    pub(super) act_at_ns: u64,
    /// Until then a refusal may only mean that the server has not noticed this member's old connection closing.
    excuse_until_ns: u64,
    /// The session has changed, and the old one's floors go once its messages have been taken.
    pub(super) needs_reset: bool,
    pub(super) complete: bool,
    pub(super) commits: Commits,
    search: Search,
}

impl Member {
    pub(super) fn new(group: Group, link: usize, channels: usize) -> Self {
        Self {
            group,
            link,
            join: None,
            generation: None,
            holding: 0,
            released: 0,
            to_release: None,
            offsets: vec![None; channels],
            snapshot_at: vec![UNKNOWN; channels],
            earlier_snapshot_at: vec![UNKNOWN; channels],
            lease_from_real_ns: 0,
            renewal: None,
            act_at_ns: 0,
            excuse_until_ns: 0,
            needs_reset: false,
            complete: false,
            commits: Commits::new(channels),
            search: Search::default(),
        }
    }

    /// A bit for each server that has said that it keeps no groups, since the member last had one that does.
    pub(super) fn servers_without_groups(&self) -> u16 {
        self.search.unsupported
    }
}

impl Core {
    pub(super) fn tend_membership(&mut self) {
        let is_drained = self.ready.is_empty();
        let (Some(member), Some(share), Some(session)) = (&mut self.member, &mut self.ready.share, self.session) else {
            return;
        };
        let (link, now_ns) = (member.link, self.now_ns);
        if member.needs_reset {
            if !is_drained {
                return;
            }
            *share = Share::new(member.group.mode, self.streams.len(), share.progress.epoch.number + 1);
            *member = Member::new(member.group.clone(), link, self.streams.len());
            member.commits.floor_epoch = share.progress.epoch.number;
        }
        if member.join.is_some() && self.real_ns - member.lease_from_real_ns >= LEASE_NS - LEASE_MARGIN_NS {
            self.close_link(link);
            return self.links.hurry();
        }
        let is_ungreeted = self.links.all[link].is_up() && self.links.all[link].status.is_none();
        member.search.ungreeted_ns = is_ungreeted.then(|| member.search.ungreeted_ns.unwrap_or(now_ns));
        if self.links.servers > 1 && member.search.ungreeted_ns.is_some_and(|ns| now_ns - ns >= GREETING_PATIENCE_NS) {
            return self.close_link(link);
        }
        if member.join.is_none() && self.links.all[link].status.is_some() && now_ns >= member.act_at_ns {
            let patterns = self.ready.filter.patterns().map(|pattern| pattern.as_str()).collect::<Vec<_>>().join("\n");
            let channels = channel_bits(&self.streams);
            let (group, mode, patterns_digest) =
                (member.group.name.to_string(), member.group.mode, xxh3_64(patterns.as_bytes()));
            let patterns = patterns.replace('\n', " ");
            let followed = self.streams.iter().flatten().filter(|_| self.settings.start == Start::Snapshot);
            let snapshot_at = followed.filter_map(|stream| match member.earlier_snapshot_at[stream.channel.index()] {
                UNKNOWN => Some((stream.channel, self.links.all[link].available(stream.channel)?.end)),
                earlier => Some((stream.channel, earlier)),
            });
            let snapshot_at = snapshot_at.collect();
            member.join = Some(self.links.send(link, now_ns, |id| Request::Join {
                id,
                session,
                group,
                mode,
                channels,
                patterns_digest,
                patterns,
                snapshot_at,
            }));
            member.lease_from_real_ns = self.real_ns;
        } else if member.join.is_none()
            && !self.links.all[link].is_up()
            && member.excuse_until_ns == 0
            && !self.links.all.iter().any(|link| link.status.is_some())
            && now_ns - self.contact_ns >= self.settings.give_up_ns
        {
            let refused =
                self.refusals.latest(self.now_ns).map(|why| Error::Refused { what: "the connection".into(), why });
            return self.fail(refused.unwrap_or(Error::NoServer { needed_for: "a group" }));
        }
        if self.member.as_ref().is_some_and(|member| member.group.auto_commit)
            && !self.is_working
            && self.commit_is_due()
        {
            self.commit(None);
        }
        self.send_commits();
        let Some(member) = self.member.as_mut().filter(|member| member.generation.is_some()) else { return };
        if now_ns >= member.act_at_ns && member.renewal.is_none() {
            let (generation, working) = (member.released, self.is_working);
            member.renewal =
                Some((self.links.send(link, now_ns, |id| Request::Renew { id, generation, working }), self.real_ns));
            member.act_at_ns = now_ns + RENEW_EVERY_NS;
        }
    }

    pub(super) fn renewed(&mut self, id: u64, complete: bool) {
        let Some(member) = &mut self.member else { return };
        if let Some((_, sent_real_ns)) = member.renewal.take_if(|(sent, _)| *sent == id) {
            (member.lease_from_real_ns, member.complete) = (sent_real_ns, complete);
        }
    }

    pub(super) fn stored_offsets(&mut self, channel: Channel, offsets: SlotOffsets) {
        if let Some(stored) = self.member.as_mut().and_then(|member| member.offsets.get_mut(channel.index())) {
            *stored = Some(offsets);
        }
    }

    pub(super) fn snapshot_is_pending(&mut self, channel: Channel, next: Seq) {
        if let Some(member) = self.member.as_mut().filter(|_| channel.index() < self.streams.len()) {
            member.snapshot_at[channel.index()] = next;
            member.earlier_snapshot_at[channel.index()] = next;
        }
    }

    pub(super) fn assigned(&mut self, id: u64, generation: u64, owned: u64) {
        let origins: Vec<_> = Channel::all(self.streams.len()).map(|channel| self.unstored_floor(channel)).collect();
        let (Some(member), Some(share)) = (&mut self.member, &mut self.ready.share) else { return };
        if member.join != Some(id) {
            return;
        }
        let gained = owned & !share.progress.epoch.owned;
        // A gained offset starts a channel that had not begun, and must not pass the slots that were waiting for that.
        let to_place = self.streams.iter().map(|stream| match stream.as_ref().map(|stream| &stream.phase) {
            Some(Phase::Undecided { .. } | Phase::Asking { start: Start::Time(_), .. }) if gained != 0 => owned,
            _ => gained,
        });
        let to_place: Vec<u64> = to_place.collect();
        share.reassign(Some(owned), |channel, slot| {
            let stored = member.offsets[channel].as_ref().map_or(UNKNOWN, |offsets| offsets[slot]);
            if stored == UNKNOWN && to_place[channel] >> slot & 1 == 1 { origins[channel] } else { stored }
        });
        (member.generation, member.holding, member.complete) = (Some(generation), member.holding | owned, false);
        (member.to_release, member.act_at_ns) = (Some((generation, share.progress.epoch.number)), 0);
        (member.excuse_until_ns, member.search) = (u64::MAX, Search::default());
        // The latest commit counts as stored only once it is for every slot that is held.
        member.commits.unsent |= gained != 0;
        let epoch = share.progress.epoch.clone();
        for channel in Channel::all(self.streams.len()) {
            self.store_start(channel, to_place[channel.index()], origins[channel.index()]);
            let floors = slots(to_place[channel.index()]).map(|slot| epoch.floors[channel.index()][slot]);
            if self.starts_by_time(channel) && floors.clone().any(|floor| floor == UNKNOWN) {
                self.locate_again(channel);
            } else if let Some(floor) = floors.filter(|&floor| floor != UNKNOWN).min() {
                self.rewind(channel, floor);
            }
        }
        if gained != 0 {
            // A publisher that waits for its subscribers must hear that this one has gone back.
            self.links.hurry();
        }
        self.chores_due_ns = 0;
    }

    /// Gives up every slot at once: the server may already have given them to others.
    pub(super) fn leave_group(&mut self) {
        let (Some(member), Some(share)) = (&mut self.member, &mut self.ready.share) else { return };
        if member.generation.is_some() {
            member.excuse_until_ns = self.now_ns + LEASE_NS + SECOND;
            // The last of a session that is over has no other owner to go to.
            if !member.needs_reset {
                share.reassign(None, |_, _| UNKNOWN);
            }
        }
        (member.join, member.generation, member.renewal, member.to_release) = (None, None, None, None);
        (member.holding, member.released, member.act_at_ns) = (0, 0, self.now_ns + REJOIN_AFTER_NS);
        member.offsets.fill(None);
        member.snapshot_at.fill(UNKNOWN);
        member.commits.forget_sent();
    }

    pub(super) fn membership_refused(&mut self, id: u64, refusal: Refusal, why: String) {
        let Some(member) = &mut self.member else { return };
        member.renewal.take_if(|(sent, _)| *sent == id);
        if member.join != Some(id) {
            return member.commits.refused(id, why);
        }
        match refusal {
            Refusal::Replaced => {
                tracing::warn!("{why}");
                self.leave_group();
            }
            Refusal::WrongSession => self.leave_group(),
            Refusal::Busy | Refusal::Elsewhere | Refusal::Unsupported => self.sent_on(refusal, why),
            Refusal::GroupConflict | Refusal::Full if self.now_ns < member.excuse_until_ns => self.leave_group(),
            _ => {
                let what = format!("membership of the group {}", member.group.name);
                self.fail(Error::Refused { what, why });
            }
        }
    }

    /// Tries again, at the next server unless this one was only busy. One that has been a member tries for ever, as it would wait for a server to restart.
    fn sent_on(&mut self, refusal: Refusal, why: String) {
        let Some(member) = &mut self.member else { return };
        let (link, search) = (member.link, &mut member.search);
        search.unsupported |= u16::from(refusal == Refusal::Unsupported) << self.links.all[link].server;
        let (since_ns, told) = search.sent_on.get_or_insert_with(|| (self.now_ns, why.clone()));
        if refusal != Refusal::Unsupported {
            *told = why;
        }
        let waited_ns = self.now_ns - *since_ns;
        if member.excuse_until_ns == 0
            && (search.unsupported == self.links.every_server() || waited_ns >= self.settings.give_up_ns)
        {
            let (what, why) = (format!("membership of the group {}", member.group.name), told.clone());
            return self.fail(Error::Refused { what, why });
        } else if waited_ns >= QUIET_SEARCH_NS && !std::mem::replace(&mut search.has_warned, true) {
            tracing::warn!("waiting for a server to take the group {}: {told}", member.group.name);
        }
        if self.links.servers > 1 && refusal != Refusal::Busy { self.close_link(link) } else { self.leave_group() }
    }

    pub(super) fn is_member_link(&self, link: usize) -> bool {
        self.links.all[link].role == Role::Member
    }
}
