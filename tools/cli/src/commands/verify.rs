//! `tickcast verify`: what an archive holds, what it lacks, and the digest of its messages.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use anyhow::ensure;
use serde_json::{Value, json};
use tickcast_gapfill::{ChannelReport, DamageKind, Verification};
use tickcast_options::FeedArgs;
use tickcast_wire::{Notice, Seq};

use crate::exit::{Outcome, Usage};
use crate::options::past::{PastArgs, explain};

/// Checks an archive, and prints its ranges, its damage and a digest of its messages
#[derive(clap::Args)]
#[command(
    after_help = "The exit status is 3 if there is a hole, a gap of the source, or damage.\n\nExample:\n  tickcast verify state"
)]
#[command(mut_arg("snapshot", |arg| arg.hide(true)))]
pub(crate) struct Args {
    #[command(flatten)]
    past: PastArgs,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    feed: FeedArgs,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        ensure!(!self.past.has_snapshot(), Usage("--snapshot is for replay; verify checks the stream".into()));
        let verification = self.past.replay(&self.feed.feed()?, true).verify().map_err(explain)?;
        let mut out = io::BufWriter::new(io::stdout().lock());
        let written =
            if self.json { writeln!(out, "{}", to_json(&verification)) } else { describe(&verification, &mut out) };
        match written.and_then(|()| out.flush()) {
            // The verdict stands even if nobody reads to the end.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(Outcome::incomplete_if(!verification.is_whole())),
        }
    }
}

/// The first and last sequence number of each run between the holes.
fn ranges(report: &ChannelReport) -> Vec<(Seq, Seq)> {
    let holes = report.holes.iter().filter_map(|hole| match *hole {
        Notice::Lost { first, last, .. } => Some(first..last + 1),
        Notice::Break { after, next, .. } => Some(after + 1..next),
        _ => None,
    });
    let (mut start, end, mut ranges) = (report.range.start, report.range.end, Vec::new());
    for hole in holes.chain(std::iter::once(end..end)) {
        ranges.extend((start < hole.start).then_some((start, hole.start.previous())));
        start = hole.end;
    }
    ranges
}

fn damage_name(kind: DamageKind) -> &'static str {
    match kind {
        DamageKind::Torn => "torn",
        DamageKind::Missing => "missing",
        _ => "corrupt",
    }
}

fn describe(verification: &Verification, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "session {}", verification.session)?;
    for report in &verification.channels {
        let ChannelReport { channel, digest, segments, bytes, .. } = report;
        let state = if report.ended { "ended" } else { "not ended" };
        let size = match segments {
            0 => String::new(),
            1 => format!(", {} in 1 segment", bytesize::ByteSize(*bytes)),
            _ => format!(", {} in {segments} segments", bytesize::ByteSize(*bytes)),
        };
        writeln!(out, "channel {channel}: {} messages, {state}{size}", digest.messages())?;
        for (first, last) in ranges(report) {
            writeln!(out, "  range   {first} to {last}")?;
        }
        for hole in &report.holes {
            match hole {
                Notice::Lost { first, last, .. } => writeln!(out, "  lost    {first} to {last}")?,
                Notice::Break { after, next, .. } => {
                    writeln!(out, "  break   after {after}; a new era starts at {next}")?
                }
                _ => {}
            }
        }
        for notice in &report.source_gaps {
            let Notice::SourceGap { seq, gap, .. } = notice else { continue };
            writeln!(out, "  gap     at {seq}: {gap}")?;
        }
        for damage in &report.damage {
            let (path, bytes) = (damage.path.to_string_lossy().replace(char::is_control, "?"), &damage.bytes);
            let part =
                if bytes.is_empty() { String::new() } else { format!(", bytes {} to {}", bytes.start, bytes.end - 1) };
            writeln!(out, "  {:7} {path}{part}", damage_name(damage.kind))?;
        }
        if report.unlisted > 0 {
            writeln!(out, "  and {} more holes, gaps or damaged parts", report.unlisted)?;
        }
        writeln!(out, "  digest  {digest}")?;
    }
    let (digest, verdict) = (verification.digest(), if verification.is_whole() { "whole" } else { "NOT WHOLE" });
    writeln!(out, "{verdict}: digest {digest} of {} messages", digest.messages())
}

fn to_json(verification: &Verification) -> Value {
    let channel = |report: &ChannelReport| {
        let ranges = ranges(report).into_iter().map(|(first, last)| json!({"first": first.0, "last": last.0}));
        let holes = report.holes.iter().filter_map(|hole| match hole {
            Notice::Lost { first, last, .. } => Some(json!({"kind": "lost", "first": first.0, "last": last.0})),
            Notice::Break { after, next, .. } => Some(json!({"kind": "break", "after": after.0, "next": next.0})),
            _ => None,
        });
        let gaps = report.source_gaps.iter().filter_map(|notice| {
            let Notice::SourceGap { seq, time, gap, .. } = notice else { return None };
            let (first, last) = gap.numbers().map(RangeInclusive::into_inner).unzip();
            let (time, until) = ((time.0 != 0).then(|| time.to_string()), gap.until().map(|until| until.to_string()));
            let source = gap.source().to_string();
            Some(json!({"source": source, "first": first, "last": last, "seq": seq.0, "time": time, "until": until}))
        });
        let damage = report.damage.iter().map(|damage| {
            let (offset, bytes) = (damage.bytes.start, damage.bytes.end - damage.bytes.start);
            json!({"kind": damage_name(damage.kind), "file": damage.path.to_string_lossy(), "offset": offset, "bytes": bytes})
        });
        json!({
            "channel": report.channel.0,
            "messages": report.digest.messages(),
            "digest": report.digest.to_string(),
            "ended": report.ended,
            "segments": report.segments,
            "bytes": report.bytes,
            "ranges": ranges.collect::<Value>(),
            "holes": holes.collect::<Value>(),
            "source_gaps": gaps.collect::<Value>(),
            "damage": damage.collect::<Value>(),
            "unlisted": report.unlisted,
        })
    };
    json!({
        "session": verification.session.to_string(),
        "whole": verification.is_whole(),
        "messages": verification.digest().messages(),
        "digest": verification.digest().to_string(),
        "channels": verification.channels.iter().map(channel).collect::<Value>(),
    })
}
