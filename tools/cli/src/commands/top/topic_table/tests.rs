use tickcast_wire::internal::{Frame, FrameBuilder};
use tickcast_wire::{Cancel, Decimal, Quote, Session, Tick, Timestamp, Trade, TradeFlags};

use super::*;

fn give<'a>(table: &mut TopicTable, topic: &'a str, body: impl Into<Body<'a>>) {
    give_at(table, Timestamp(1), topic, body);
}

fn give_at<'a>(table: &mut TopicTable, time: Timestamp, topic: &'a str, body: impl Into<Body<'a>>) {
    let seq = table.messages + 1;
    let (mut builder, mut buffer) = (FrameBuilder::new(Session(1), Channel(0), Seq(seq)), [0; 256]);
    assert!(builder.push(&mut buffer, &Tick::new(topic, time, body).unwrap(), 0));
    let length = builder.seal(&mut buffer, Timestamp(2));
    table.take(&Frame::parse(&buffer[..length]).unwrap().messages(Via::Live).next().unwrap());
}

fn topics(table: &TopicTable, filter: &str, by_name: bool, first: usize) -> Vec<String> {
    let page = table.page(&Query { filter: filter.into(), by_name, first, rows: 2 });
    page.rows.into_iter().map(|(topic, _)| topic).collect()
}

#[test]
fn pages_are_sorted_filtered_and_never_past_the_end() {
    let mut table = TopicTable::default();
    ["X/AA", "X/B", "Y/AAL", "Y/C", "Y/C", "Y/C", "X/B"].iter().for_each(|it| give(&mut table, it, Quote::new()));
    assert_eq!(topics(&table, "", false, 0), ["Y/C", "X/B"]);
    assert_eq!(topics(&table, "", true, 1), ["X/B", "Y/AAL"]);
    assert_eq!(topics(&table, "", true, usize::MAX), ["Y/AAL", "Y/C"]);
    assert_eq!(topics(&table, "aa", true, 0), ["X/AA", "Y/AAL"]);
    assert_eq!(topics(&table, "*/AA", true, 0), ["X/AA"]);
    assert!(topics(&table, "none", true, 5).is_empty());
}

#[test]
fn endless_topics_push_out_the_quiet_and_not_the_busy() {
    let mut table = TopicTable::default();
    for number in 0..MAX_TOPICS * 3 / 2 {
        give(&mut table, &if number % 1000 == 0 { "BUSY".into() } else { format!("T/{number}") }, Quote::new());
        assert!(table.entries.len() <= MAX_TOPICS);
    }
    assert!(table.evicted > 0 && !table.entries.contains_key("T/1"));
    assert_eq!(table.entries["BUSY"].messages, 150);
}

#[test]
fn a_price_that_may_be_outdated_is_marked() {
    let (mut table, trade) = (TopicTable::default(), Trade::new(Decimal::ONE, None).with_id(7));
    let row = |table: &TopicTable| table.page(&Query { rows: 1, ..Query::default() }).rows[0].1;
    give(&mut table, "A", Quote::new());
    table.note_loss(Channel(0), Seq(2));
    table.messages += 1;
    give(&mut table, "A", trade);
    assert!(row(&table).may_be_outdated && row(&table).last_price.is_some());
    give(&mut table, "A", Cancel::of(trade));
    give(&mut table, "A", Quote::new());
    assert!(!row(&table).may_be_outdated && row(&table).last_price.is_none());
}

#[test]
fn the_correction_of_an_earlier_trade_is_not_the_last_price() {
    let (mut table, trade) = (TopicTable::default(), |id: u32| Trade::new(id.into(), None).with_id(id.into()));
    give_at(&mut table, Timestamp(1), "A", trade(1));
    give_at(&mut table, Timestamp(2), "A", trade(2));
    give_at(&mut table, Timestamp(3), "A", Cancel::new(1));
    give_at(&mut table, Timestamp(1), "A", trade(3));
    assert_eq!(table.entries["A"].row.last_price, Some(2.into()));
}

#[test]
fn depth_after_a_loss_does_not_vouch_for_a_trade_before_it() {
    let mut table = TopicTable::default();
    give(&mut table, "A", Trade::new(Decimal::ONE, None));
    table.note_loss(Channel(0), Seq(2));
    table.messages += 1;
    give(&mut table, "A", tickcast_wire::Clear::new());
    let (_, row) = table.page(&Query { rows: 1, ..Query::default() }).rows[0];
    assert!(row.may_be_outdated && row.last_price.is_some());
}

#[test]
fn the_last_price_is_that_of_the_last_trade_that_stands() {
    let (mut table, trade) = (TopicTable::default(), |id: u32| Trade::new(id.into(), None).with_id(id.into()));
    let row = |table: &TopicTable| table.page(&Query { rows: 1, ..Query::default() }).rows[0].1;
    give(&mut table, "A", trade(1));
    table.note_loss(Channel(0), Seq(2));
    table.messages += 1;
    give(&mut table, "A", trade(2));
    give(&mut table, "A", trade(3).with_flags(TradeFlags::NO_PRICE));
    give(&mut table, "A", trade(4).with_flags(TradeFlags::VOIDED));
    give(&mut table, "A", Cancel::new(4));
    assert_eq!((row(&table).last_price, row(&table).may_be_outdated), (Some(2.into()), false));
    give(&mut table, "A", Cancel::new(2));
    assert_eq!((row(&table).last_price, row(&table).may_be_outdated), (Some(1.into()), true));
}
