//! What a live channel does about news of its past: a late event, a cancel, or a loss. Each window that the news touches
//! is reported again, right if all of it is still kept and incomplete if not.

use std::ops::Range;

use tickcast_wire::{Cancel, Seq, Timestamp};

use super::{ChannelAnalysis, Taken};
use crate::market::Summaries;
use crate::record::Emit;
use crate::sample::{Sample, TradeSample};
use crate::shape::WindowKind;
use crate::topics::TopicId;
use crate::windows::amendments;
use crate::{Record, Span, Stats, Suspect, Totals, Window};

/// Adds an event that belongs to a closed window.
pub(crate) fn add_late(
    analysis: &mut ChannelAnalysis,
    topic: TopicId,
    time: u64,
    mut sample: Sample,
    stats: &mut Stats,
    emit: &mut Emit<'_>,
) {
    analysis.keep(topic, time, &mut sample);
    if sample.is_left_out() {
        return;
    }
    note_if_forgotten(analysis, topic, time, stats, emit);
    amendments::amend(&mut analysis.windows, topic, time, analysis.watermark, |totals, _| totals.add(time, &sample));
    let pane = analysis.shape.of_market().pane_at(time);
    if pane.first_end <= analysis.watermark {
        *analysis.late_counts.entry((pane.start, topic)).or_default() += 1;
    } else if let Some(windows) = &mut analysis.market_windows {
        windows.add(topic, time, &sample);
    }
}

/// Takes a cancel's trade out of its windows, and returns whether there was one.
pub(crate) fn cancel(
    analysis: &mut ChannelAnalysis,
    topic: TopicId,
    (seq, cancel_time): (Seq, u64),
    cancel: Cancel,
    stats: &mut Stats,
    emit: &mut Emit<'_>,
) -> bool {
    let Some(trades) = &mut analysis.trades else { return false };
    let Some((time, trade)) = trades.cancel(topic, cancel_time, cancel) else {
        let (mut until, meant) = (trades.forgotten_until(topic), trades.doubt(topic, &cancel));
        for time in meant {
            if time < analysis.windows.forgotten_until(Some(topic)) {
                until = until.max(time + 1);
            } else {
                amendments::amend(&mut analysis.windows, topic, time, analysis.watermark, |totals, _| totals.doubt());
            }
        }
        // It may also be for any of the trades that are forgotten, or whose windows are.
        if until > 0 {
            stats.beyond_horizon += 1;
            amendments::doubt_trades(&mut analysis.windows, topic, until, analysis.watermark);
            suspect(analysis, Some(topic), 0..until, emit);
        }
        return false;
    };
    if trade.body.adds_volume() {
        analysis.losses.note_cancel(cancel_time.saturating_sub(time));
    }
    if !trade.stands() {
        return true;
    }
    analysis.latest_cancel = (time != cancel_time).then_some(Taken { seq, topic, time: cancel_time, trade_time: time });
    let was_counted = note_if_forgotten(analysis, topic, time, stats, emit);
    let (is_kept, trades) = (time >= analysis.windows.forgotten_until(Some(topic)), &analysis.trades);
    amendments::amend(&mut analysis.windows, topic, time, analysis.watermark, |totals, span| {
        if !is_kept {
            return totals.merge(&Totals::of_a_cancelled_trade());
        }
        let others = trades.iter().flat_map(|trades| trades.standing(topic));
        if !totals.take_back(&trade, others.filter(|(time, _)| span.contains(time))) && !was_counted {
            stats.beyond_horizon += 1;
        }
    });
    true
}

/// Marks a trade, and the window of the one that it corrects, if it may be a misplaced correction.
pub(crate) fn check_correction(
    analysis: &mut ChannelAnalysis,
    topic: TopicId,
    (seq, time): (Seq, u64),
    trade: &mut TradeSample,
) {
    if let Some(taken) = analysis.latest_cancel.take()
        && (taken.seq + 1, taken.topic, taken.time) == (seq, topic, time)
        && trade.may_be_misplaced()
    {
        trade.is_misplaced = true;
        amendments::amend(&mut analysis.windows, topic, taken.trade_time, analysis.watermark, |totals, _| {
            totals.doubt()
        });
    }
}

/// Returns whether an event at this time is in a window that is at least partly forgotten.
fn note_if_forgotten(
    analysis: &ChannelAnalysis,
    topic: TopicId,
    time: u64,
    stats: &mut Stats,
    emit: &mut Emit<'_>,
) -> bool {
    let first_start = match analysis.shape.kind {
        WindowKind::Session => time,
        _ => analysis.shape.pane_at(time).first_end.saturating_sub(analysis.shape.length_ns),
    };
    let is_forgotten = first_start < analysis.windows.forgotten_until(Some(topic));
    stats.beyond_horizon += u64::from(is_forgotten);
    if analysis.shape.kind == WindowKind::Sliding {
        // Where its forgotten windows ended is not known either.
        suspect(analysis, Some(topic), time..time + 1, emit);
    }
    is_forgotten
}

/// Marks the forgotten windows that overlap `span`, if there may be any.
fn suspect(analysis: &ChannelAnalysis, topic: Option<TopicId>, span: Range<u64>, emit: &mut Emit<'_>) {
    let end = span.end.min(analysis.windows.forgotten_until(topic));
    report_suspect(analysis, topic, span.start..end, emit);
}

fn report_suspect(analysis: &ChannelAnalysis, topic: Option<TopicId>, span: Range<u64>, emit: &mut Emit<'_>) {
    if !span.is_empty() {
        let topic = topic.map(|topic| analysis.topics.name(topic));
        let span = Span { start: Timestamp(span.start), end: Timestamp(span.end), incomplete: true, revised: true };
        emit(Record::Suspect(Suspect { channel: analysis.channel, topic, span }));
    }
}

/// Reports the closed windows that have changed, and tells the market of them. It must come before more close.
pub(crate) fn revise(analysis: &mut ChannelAnalysis, market: &mut Summaries, emit: &mut Emit<'_>) {
    let (changes, reach_ns) = (std::mem::take(&mut analysis.losses.changes), analysis.shape.reach_ns());
    let remarked = changes.any.clone().filter(|span| span.start < analysis.watermark);
    if let Some(added) = changes.added {
        let windows_until = analysis.windows.forgotten_until(None);
        // A session is touched by what is missing just before it, too.
        let end = added.end.saturating_add(reach_ns).min(windows_until.max(market.forgotten_until));
        report_suspect(analysis, None, added.start..end, emit);
    }
    let mut topics =
        analysis.windows.past.as_ref().map(|past| past.topics_to_revise(remarked.is_some())).unwrap_or_default();
    topics.sort_unstable_by_key(|&topic| analysis.topics.bytes(topic));
    for id in topics {
        amendments::revise(&mut analysis.windows, id, remarked.clone(), analysis.watermark, |window| {
            let (Range { start, end }, totals) = (window.span, window.totals);
            let [was_missing, is_missing] = [&analysis.revised_missing, &analysis.losses.missing]
                .map(|it| it.overlap(start.saturating_sub(reach_ns), end));
            let is_doubtful = window.is_partial || totals.is_doubtful();
            if window.is_amended || was_missing != is_missing && !is_doubtful {
                let (incomplete, revised) = (is_missing || is_doubtful, window.is_reported || window.is_partial);
                let span = Span { start: Timestamp(start), end: Timestamp(end), incomplete, revised };
                emit(Record::Window(Window {
                    channel: analysis.channel,
                    topic: analysis.topics.name(id),
                    span,
                    totals,
                }));
            }
        });
    }
    if changes.any.is_some() {
        analysis.revised_missing.clone_from(&analysis.losses.missing);
    }
    if let Some(span) = changes.any {
        market.review(span.start, span.end.saturating_add(analysis.shape.length_ns));
    }
    for ((pane_start, topic), count) in std::mem::take(&mut analysis.late_counts) {
        for end in analysis.shape.of_market().ends(pane_start).take_while(|&end| end <= analysis.watermark) {
            market.add_late(analysis.channel, end, analysis.topics.name(topic), count);
        }
    }
    analysis.forget();
}
