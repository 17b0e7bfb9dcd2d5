//! How each channel and each server stands, for a monitor.

use std::time::Duration;

use super::Engine;
use super::links::Role;
use super::listener::STALE_AFTER_NS;
use crate::{ChannelHealth, Health};

impl Engine {
    /// Allocates only when there are more channels than `health` has had.
    pub(crate) fn describe(&self, health: &mut Health) {
        let core = &self.core;
        health.session = core.session;
        health.servers = core.links.all.iter().filter(|link| link.role == Role::Primary && link.is_up()).count();
        health.channels.clear();
        health.channels.extend(core.streams.iter().flatten().map(|stream| ChannelHealth {
            channel: stream.channel,
            next: stream.is_running().then_some(stream.next),
            lag: if stream.is_running() { stream.next.lag_behind(stream.horizon) } else { 0 },
            stale: !stream.has_ended() && core.now_ns - stream.listener.silent_since_ns >= STALE_AFTER_NS,
            ended: stream.has_ended(),
            lines: core.settings.feed.channels[stream.channel.index()].multicast.len().clamp(1, 2),
            silence: [0, 1].map(|line| Duration::from_nanos(core.now_ns - stream.listener.heard_ns(line).unwrap_or(0))),
        }));
    }
}
