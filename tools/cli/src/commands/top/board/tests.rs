use tickcast_wire::internal::{Frame, FrameBuilder};
use tickcast_wire::{Decimal, Quote, Session, Tick, Timestamp, Trade};

use super::*;

fn give<'a>(board: &mut Board, topic: &'a str, body: impl Into<Body<'a>>) {
    let seq = board.messages + 1;
    let (mut builder, mut buffer) = (FrameBuilder::new(Session(1), Channel(0), Seq(seq)), [0; 256]);
    assert!(builder.push(&mut buffer, &Tick::new(topic, Timestamp(1), body).unwrap(), 0));
    let length = builder.seal(&mut buffer, Timestamp(2));
    board.take(&Frame::parse(&buffer[..length]).unwrap().messages(Via::Live).next().unwrap());
}

fn topics(board: &Board, filter: &str, by_name: bool, first: usize) -> Vec<String> {
    let page = board.page(&Query { filter: filter.into(), by_name, first, rows: 2 });
    page.rows.into_iter().map(|(topic, _)| topic).collect()
}

#[test]
fn pages_are_sorted_filtered_and_never_past_the_end() {
    let mut board = Board::default();
    ["X/AA", "X/B", "Y/AAL", "Y/C", "Y/C", "Y/C", "X/B"].iter().for_each(|it| give(&mut board, it, Quote::new()));
    assert_eq!(topics(&board, "", false, 0), ["Y/C", "X/B"]);
    assert_eq!(topics(&board, "", true, 1), ["X/B", "Y/AAL"]);
    assert_eq!(topics(&board, "", true, usize::MAX), ["Y/AAL", "Y/C"]);
    assert_eq!(topics(&board, "aa", true, 0), ["X/AA", "Y/AAL"]);
    assert_eq!(topics(&board, "*/AA", true, 0), ["X/AA"]);
    assert!(topics(&board, "none", true, 5).is_empty());
}

#[test]
fn endless_topics_push_out_the_quiet_and_not_the_busy() {
    let mut board = Board::default();
    for number in 0..MAX_TOPICS * 3 / 2 {
        give(&mut board, &if number % 1000 == 0 { "BUSY".into() } else { format!("T/{number}") }, Quote::new());
        assert!(board.entries.len() <= MAX_TOPICS);
    }
    assert!(board.evicted > 0 && !board.entries.contains_key("T/1"));
    assert_eq!(board.entries["BUSY"].messages, 150);
}

#[test]
fn no_price_is_shown_as_sound_that_may_not_be() {
    let (mut board, trade) = (Board::default(), Trade::new(Decimal::ONE, None).with_id(7));
    let row = |board: &Board| board.page(&Query { rows: 1, ..Query::default() }).rows[0].1;
    give(&mut board, "A", Quote::new());
    board.note_loss(Channel(0), Seq(2));
    board.messages += 1;
    give(&mut board, "A", trade);
    assert!(row(&board).is_doubtful && row(&board).trade.is_some());
    give(&mut board, "A", trade.with_flags(TradeFlags::BROKEN));
    give(&mut board, "A", Quote::new());
    assert!(!row(&board).is_doubtful && row(&board).trade.is_none());
}
