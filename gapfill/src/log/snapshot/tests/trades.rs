//! The last trade that stands: its horizon, and what expires, is stored or comes late. `tests/archive/trades.rs` has it
//! beside a model.

use tickcast_wire::{Cancel, Trade, TradeFlags};

use super::super::BookForm;
use super::super::recent_trades::HORIZON;
use super::*;

fn trade(id: u32) -> Trade {
    Trade::new(id.into(), None).with_id(id.into())
}

#[test]
fn cancels_uncover_the_trades_within_the_horizon_and_then_none() {
    let mut rig = Rig::new();
    (1..=40).for_each(|id| rig.add("A", trade(id)));
    for last in (40 - HORIZON as u64..40).rev() {
        rig.add("A", Cancel::new(last + 1));
        assert!(rig.snapshot("").starts_with(&format!("A{last} |")));
    }
    rig.add("A", Cancel::new(40 - HORIZON as u64));
    assert_eq!(rig.snapshot(""), "| 58");
}

#[test]
fn a_corrected_trade_is_the_last_only_if_the_one_that_it_replaces_was() {
    let mut rig = Rig::new();
    (1..=4).for_each(|id| rig.add("A", trade(id)));
    rig.add("A", Cancel::new(4));
    rig.add_at(4, "A", trade(14));
    assert_eq!(rig.snapshot(""), "A6 | 7");
    rig.add("A", Cancel::new(2));
    rig.add_at(2, "A", trade(12));
    assert_eq!(rig.snapshot(""), "A6 | 9");
    [14, 3].into_iter().for_each(|id| rig.add("A", Cancel::new(id)));
    assert_eq!(rig.snapshot(""), "| 11", "not the first, which is older than the corrected one");
}

#[test]
fn a_price_outlives_any_number_of_trades_that_set_none() {
    let mut rig = Rig::new();
    rig.add("A", trade(1));
    (2..100).for_each(|id| rig.add("A", trade(id).with_flags(TradeFlags::NO_PRICE)));
    rig.add("A", Cancel::new(2));
    assert_eq!(rig.snapshot(""), "A1 | 101");
}

#[test]
fn of_the_trades_that_a_cancel_names_it_takes_one_that_agrees_and_then_one_that_is_voided() {
    let (mut rig, alike) = (Rig::new(), trade(5).with_id(0));
    [trade(1), alike.with_flags(TradeFlags::VOIDED), alike].into_iter().for_each(|trade| rig.add("A", trade));
    rig.add("A", Cancel::of(alike));
    [trade(1), trade(2).with_id(1)].into_iter().for_each(|trade| rig.add("B", trade));
    rig.add("B", Cancel::of(trade(1)));
    assert_eq!(rig.snapshot(""), "A3 B6 | 8");
    rig.add("A", Cancel::of(alike));
    rig.add("B", Cancel::of(trade(1)));
    assert_eq!(rig.snapshot(""), "A1 | 10");
}

#[test]
fn once_a_channels_room_is_spent_each_topic_still_has_one_earlier_trade() {
    let mut rig = Rig::new();
    rig.state.table.earlier.max_room = 4;
    ["A", "B"].into_iter().for_each(|topic| (1..=9).for_each(|id| rig.add(topic, trade(id))));
    assert_eq!(rig.state.table.earlier.bytes(), 5 * 80);
    ["A", "B"].into_iter().for_each(|topic| rig.add(topic, Cancel::new(9)));
    assert_eq!(rig.snapshot(""), "A8 B17 | 21");
    ["A", "B"].into_iter().for_each(|topic| rig.add(topic, Cancel::new(8)));
    assert_eq!(rig.snapshot(""), "A7 | 23");
}

#[test]
fn an_outline_still_has_a_topic_in_which_no_trade_stands() {
    let mut rig = Rig::new();
    rig.add("A", trade(1).with_flags(TradeFlags::VOIDED));
    rig.add("B", trade(1));
    rig.add("B", Cancel::new(1));
    let selection = Selection { books: BookForm::Outline, ..Selection::default() };
    let outline = rig.state.capture(&selection, |_| true).unwrap().into_snapshot(&NO_LOG, &selection, false).unwrap();
    assert_eq!((outline.len(), rig.snapshot("")), (2, "| 4".into()));
}

#[test]
fn a_trade_from_before_a_forgotten_hole_is_not_uncovered() {
    let mut rig = Rig::new();
    rig.add("A", trade(1));
    add_hole(&mut rig.state.holes, Seq(2)..Seq(3));
    rig.state.read_to = Seq(3);
    (3..=4).for_each(|id| rig.add("A", trade(id)));
    rig.state.forget_holes(|_| true);
    rig.add("A", Cancel::new(4));
    assert_eq!(rig.snapshot(""), "A3 | 6");
    rig.add("A", Cancel::new(3));
    assert_eq!(rig.snapshot(""), "| 7");
}

#[test]
fn a_checkpoint_keeps_the_earlier_trades_and_its_cancel_takes_no_second_one() {
    let (folder, mut rig) = (tempfile::tempdir().unwrap(), Rig::new());
    let alike = trade(5).with_id(0);
    (0..3).for_each(|_| rig.add("A", alike));
    rig.add("A", Cancel::of(alike));
    Checkpoint::of(&mut rig.state).store(&files_in(folder.path()), Name::Checkpoint).unwrap();
    let mut rig = Rig::loaded(&log_in(folder.path())).unwrap();
    assert_eq!(rig.snapshot(""), "A2 | 5");
    rig.add("A", Cancel::of(alike));
    assert_eq!(rig.snapshot(""), "A1 | 6");
}

#[test]
fn a_broken_trade_that_an_earlier_release_kept_is_no_last_trade() {
    let folder = tempfile::tempdir().unwrap();
    let values = [("A", trade(1).into()), ("B", Body::Trade(trade(2).with_flags(TradeFlags(1))))];
    files_in(folder.path()).store(Name::Checkpoint, &version_1(&values)).unwrap();
    assert_eq!(Rig::loaded(&log_in(folder.path())).unwrap().snapshot(""), "A1 | 3");
}

#[test]
fn a_cancel_that_fills_a_hole_leaves_no_cancelled_trade() {
    let (folder, mut rig) = (tempfile::tempdir().unwrap(), Rig::new());
    [("A", 1), ("A", 2), ("B", 3)].into_iter().for_each(|(topic, id)| rig.add(topic, trade(id)));
    add_hole(&mut rig.state.holes, Seq(4)..Seq(6));
    rig.state.read_to = Seq(6);
    rig.add("B", trade(6).with_flags(TradeFlags::NO_PRICE));
    begin_at(&files_in(folder.path()), Seq(4)).unwrap();
    Checkpoint::of(&mut rig.state).store(&files_in(folder.path()), Name::CheckpointAt(Seq(7))).unwrap();
    let frames = [frame(Seq(4), 0, "A", Cancel::new(2).into()), frame(Seq(5), 0, "B", Cancel::new(3).into())].concat();
    let log = log_in(folder.path());
    save_filled(log.archive.as_ref().unwrap(), 100, Seq(4)..Seq(6), &frames).unwrap();
    assert_eq!(Rig::loaded(&log).unwrap().snapshot(""), "A1 | 7");
}
