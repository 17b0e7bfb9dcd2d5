//! The metrics of a subscription, and of the output that it feeds.

use tickcast_subscriber::{Health, Monitor, Stats};

use super::page::Page;
use super::registry::watch;
use super::xdp::show_xdp;
use crate::stdout::blocked_seconds;

const LINES: [&str; 2] = ["A", "B"];

pub(crate) fn watch_output() {
    watch("output", |page| {
        page.counter("output_blocked_seconds", "Time spent waiting for the reader of stdout.").is(blocked_seconds());
    });
}

pub(crate) fn watch_subscriber(monitor: Monitor) {
    watch("subscriber", move |page| {
        let (stats, health) = (monitor.stats(), monitor.health());
        page.counters("subscriber", stats.named(), Stats::DESCRIPTIONS);
        let lines = health.channels.iter().map(|channel| channel.silence().len()).max().unwrap_or(0);
        for (line, name) in stats.lines.iter().zip(LINES).take(lines) {
            page.counter("subscriber_line_wins", "Messages whose first copy came on the line.")
                .with(&[("line", name)], line.wins);
            page.counter("subscriber_line_losses", "Messages that the line skipped.")
                .with(&[("line", name)], line.losses);
        }
        page.gauge("subscriber_queued_events", "Events that wait for the application.").is(monitor.queued());
        show_health(page, &health);
        show_xdp(page, "subscriber", &health.xdp);
    });
}

fn show_health(page: &mut Page, health: &Health) {
    page.gauge("subscriber_unattended_seconds", "How long the application has gone without calling the subscriber.")
        .is(health.unattended.as_secs_f64());
    page.gauge("subscriber_socket_backlog_bytes", "Memory that unread datagrams take up in its sockets.")
        .is(health.socket_backlog_bytes);
    page.gauge("subscriber_gapfill_servers", "Gap-fill servers that it is connected to.").is(health.servers);
    if let Some(session) = health.session {
        page.gauge("subscriber_info", "The session that it is on.").with(&[("session", &session.to_string())], 1);
    }
    for it in &health.channels {
        let channel = ("channel", &*it.channel.to_string());
        if let Some(next) = it.next {
            page.gauge("subscriber_next_seq", "The first sequence number that is not yet in order.")
                .with(&[channel], next.0);
        }
        page.gauge("subscriber_lag_messages", "Messages that wait for a repair or a replay.").with(&[channel], it.lag);
        page.gauge("subscriber_stale", "1 if an unended channel has been silent for a second.")
            .with(&[channel], u8::from(it.stale));
        page.gauge("subscriber_ended", "1 if an end mark is the last thing on the channel.")
            .with(&[channel], u8::from(it.ended));
        for (&silence, line) in it.silence().iter().zip(LINES) {
            page.gauge("subscriber_line_silence_seconds", "How long nothing has arrived on the line.")
                .with(&[channel, ("line", line)], silence.as_secs_f64());
        }
    }
}
