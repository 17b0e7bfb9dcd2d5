//! Databento's orders, levels, imbalances, statistics and definitions, in each of its encodings.

use dbn::encode::DbnEncodable;
use dbn::flags::{BAD_TS_RECV, LAST, MAYBE_BAD_BOOK, SNAPSHOT, TOB};
use dbn::{ErrorMsg, ImbalanceMsg, MboMsg, Mbp10Msg, RecordHeader, UNDEF_PRICE, rtype, v1, v2, v3};
use tickcast_formats::BookDepth::{self, Levels, Orders, Top};

use crate::databento::{dbn_of, texts_of};
use crate::support::{Outcome, read, read_book, read_with};

pub(crate) const DOLLAR: i64 = 1_000_000_000;
const NOON_NS: u64 = 1_783_944_000_000_000_000;

fn header<R: dbn::HasRType<Header = RecordHeader>>(rtype: u8) -> RecordHeader {
    RecordHeader::new::<R>(rtype, 2, 7, NOON_NS)
}

/// It ends its event. A price of 0 is none.
pub(crate) fn mbo(action: u8, order_id: u64, side: u8, dollars: i64, size: u32) -> MboMsg {
    let (hd, price) = (header::<MboMsg>(rtype::MBO), if dollars == 0 { UNDEF_PRICE } else { dollars * DOLLAR });
    let (action, side, flags) = (action as _, side as _, LAST.into());
    MboMsg { hd, order_id, price, size, flags, action, side, ts_recv: NOON_NS + 5, sequence: 9, ..MboMsg::default() }
}

fn flagged(flags: u8, record: MboMsg) -> MboMsg {
    MboMsg { flags: flags.into(), ..record }
}

/// It ends its event, and has bids of these prices and sizes.
pub(crate) fn ten_levels(action: u8, bids: &[(i64, u32)]) -> Mbp10Msg {
    let (hd, action, flags) = (header::<Mbp10Msg>(rtype::MBP_10), action as _, LAST.into());
    let mut record =
        Mbp10Msg { hd, action, flags, price: DOLLAR, size: 1, ts_recv: NOON_NS + 5, ..Mbp10Msg::default() };
    for (level, &(dollars, size)) in record.levels.iter_mut().zip(bids) {
        (level.bid_px, level.bid_sz, level.bid_ct) = (dollars * DOLLAR, size, 1);
    }
    record
}

/// What every encoding gives alike.
#[track_caller]
fn read_all<R: DbnEncodable>(records: &[R], versions: &[u8], book: BookDepth) -> Outcome {
    let first = read_book("file", dbn_of(records, versions[0], None), book);
    for file in versions.iter().map(|&version| dbn_of(records, version, None)).chain(texts_of(records)) {
        let outcome = read_book("file", &file, book);
        let [got, want] = [&outcome, &first].map(|it| (&it.lines, &it.ticks, &it.summary.counts, it.summary.gaps));
        assert_eq!(got, want, "{:?} in {}", outcome.error, file.escape_ascii());
    }
    first
}

fn clear() -> MboMsg {
    mbo(b'R', 0, b'N', 0, 0)
}

fn orders() -> Vec<MboMsg> {
    vec![
        flagged(0, clear()),
        mbo(b'A', 1, b'B', 5, 10),
        mbo(b'M', 1, b'B', 5, 8),
        mbo(b'M', 1, b'B', 5, 9),
        flagged(0, mbo(b'T', 0, b'A', 5, 4)),
        flagged(0, mbo(b'C', 1, b'B', 5, 4)),
        mbo(b'F', 1, b'B', 5, 4),
        mbo(b'M', 1, b'B', 4, 5),
    ]
}

fn levels() -> Vec<Mbp10Msg> {
    let rows = [(b'A', [(5, 1), (4, 2)]), (b'A', [(5, 1), (3, 2)]), (b'T', [(5, 1), (3, 2)]), (b'C', [(3, 2), (2, 1)])];
    rows.iter().map(|(action, bids)| ten_levels(*action, bids)).collect()
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    let mut samples = vec![dbn_of(&orders(), 3, None), dbn_of(&levels(), 1, None), dbn_of(&statistics(), 3, None)];
    samples.extend([texts_of(&orders()).swap_remove(0), texts_of(&levels()[..2]).swap_remove(1)]);
    samples
}

#[test]
fn an_event_ends_at_any_record() {
    let outcome = read_all(&orders(), &[1, 2, 3], Orders);
    outcome.says("fills (F)").gives(
        "7 clear+, 7 #1 bid 5x10, 7 5x10 -x0, 7 #1 bid 5x8 kept, 7 5x8 -x0, 7 #1 bid 5x9, 7 5x9 -x0, \
         7 trade 5x4, 7 #1 bid 5x5 kept, 7 5x5 -x0, 7 #1 bid 4x5, 7 4x5 -x0",
    );
    let stamps = outcome.ticks.iter().map(|(.., stamp)| (stamp.receive_time().map(|time| time.0), stamp.venue_seq()));
    assert!(stamps.into_iter().all(|stamp| stamp == (Some(NOON_NS + 5), Some(9))));
}

#[test]
fn a_file_that_ends_in_mid_event_leaves_that_book_partial() {
    let (bid, ask) = (mbo(b'A', 1, b'B', 5, 1), mbo(b'A', 2, b'A', 6, 1));
    let read = |records: &[MboMsg]| read_all(records, &[3], Orders);
    read(&[clear(), bid.clone(), flagged(0, ask)])
        .gives("7 clear, 7 #1 bid 5x1, 7 5x1 -x0, 7 #2 ask 6x1+, 7 partial, 7 -x0 -x0")
        .says("middle of an event when the file ends, which are partial: 1");
    let all = |flags| [clear(), bid.clone()].map(|record| flagged(flags, record));
    read(&all(SNAPSHOT | BAD_TS_RECV)).gives("7 clear+, 7 #1 bid 5x1+, 7 partial");
    // A file that never sets the flag, and a book that has had only its session's opening clear.
    read(&all(0)).gives("7 clear+, 7 #1 bid 5x1, 7 5x1 -x0");
    read(&[clear(), flagged(BAD_TS_RECV, clear())]).gives("7 clear, 7 clear");
}

#[test]
fn ten_levels_give_only_what_changed() {
    read_all(&levels(), &[1, 2, 3], Levels).gives(
        "7 clear+, 7 bid 4x2/1+, 7 bid 5x1/1, 7 5x1 -x0, 7 bid 4x0+, 7 bid 3x2/1, 7 trade 1x1, \
         7 bid 5x0+, 7 bid 2x1/1, 7 3x2 -x0",
    );
    read_all(&levels(), &[3], Top).gives("7 5x1 -x0, 7 trade 1x1, 7 3x2 -x0");
    read_book("file", dbn_of(&levels(), 3, None), Orders).fails(&["--book levels"]);
}

#[test]
fn an_event_whose_last_record_was_too_deep_for_the_file_ends_at_the_next() {
    let mut records = [1, 2, 3].map(|size| Mbp10Msg { flags: 0.into(), ..ten_levels(b'A', &[(5, size)]) });
    records[2].hd.ts_event += 1;
    records[2].ts_recv += 1;
    read_all(&records, &[3], Top).gives("7 5x2 -x0, 7 5x3 -x0");
}

#[test]
fn orders_before_a_clear_are_partial_and_give_no_quote() {
    let snapshot = |record| flagged(SNAPSHOT | BAD_TS_RECV, record);
    let records =
        [mbo(b'A', 1, b'B', 5, 1), snapshot(clear()), snapshot(mbo(b'A', 2, b'A', 6, 1)), mbo(b'N', 0, b'N', 0, 0)];
    let outcome = read_all(&records, &[3], Orders);
    outcome.gives("7 partial+, 7 #1 bid 5x1, 7 clear+, 7 #2 ask 6x1, 7 -x0 6x1").says("held back");
    assert_eq!(outcome.ticks[3].1.0, NOON_NS + 5);
}

#[test]
fn a_gap_spoils_the_books_of_its_channel() {
    let of = |instrument, channel_id, mut record: MboMsg| {
        record.hd.instrument_id = instrument;
        MboMsg { channel_id, ..record }
    };
    let bad = |id| of(1, 0, flagged(LAST | MAYBE_BAD_BOOK, mbo(b'A', id, b'B', 5, 1)));
    let records = [of(1, 0, clear()), of(2, 0, clear()), of(3, 1, clear()), bad(1), bad(2), of(1, 0, clear())];
    let outcome = read_all(&records, &[3], Orders);
    outcome.gives("1 clear, 2 clear, 3 clear, 1 partial, 2 partial, 1 partial+, 1 #1 bid 5x1, 1 #2 bid 5x1, 1 clear");
    assert_eq!(outcome.summary.gaps, 1);

    let error = [ErrorMsg::new(NOON_NS, Some(dbn::ErrorCode::SkippedRecordsAfterSlowReading), "slow", true)];
    let [start, rest] = [dbn_of(&[clear()], 3, None), dbn_of(&error, 3, None)];
    let binary = [&start[..], &rest[rest.len() - size_of::<ErrorMsg>()..]].concat();
    for file in [binary, [texts_of(&[clear()]).swap_remove(1), texts_of(&error).swap_remove(1)].concat()] {
        read_book("file", file, Orders).gives("7 clear, 7 partial").says("skipped records");
    }
}

#[test]
fn a_skipped_row_spoils_its_book() {
    let mut other = clear();
    other.hd.instrument_id = 8;
    let table = String::from_utf8(texts_of(&[clear(), other, mbo(b'A', 1, b'B', 5, 77)]).swap_remove(0)).unwrap();
    for (bad, want) in [(",x,", "7 clear, 8 clear, 7 partial"), (",,,", "7 clear, 8 clear, 7 partial, 8 partial")] {
        let skipping = read_with("file", table.replace(",77,", bad), |options| {
            options.book = Levels;
            options.skip_bad_rows = true;
        });
        skipping.gives(want).says("skipped 1 bad row");
    }
}

#[test]
fn publishers_never_share_a_book() {
    let mut records = [clear(), mbo(b'A', 1, b'B', 5, 1), clear(), mbo(b'C', 1, b'B', 5, 1)];
    records[2].hd.publisher_id = 3;
    let file = dbn_of(&records, 3, None);
    assert!(!read("file", &file).gives("7 5x1 -x0, 7 -x0 -x0").summary.to_string().contains("unknown"));
    read_book("file", &file, Levels).fails(&["--column venue=publisher_id"]);
}

#[test]
fn a_top_of_book_order_replaces_its_side() {
    let records = [5, 4, 0].map(|dollars| flagged(LAST | TOB, mbo(b'A', 0, b'B', dollars, 1)));
    read_all(&records, &[3], Top).gives("7 5x1 -x0, 7 4x1 -x0, 7 -x0 -x0");
    read_book("file", dbn_of(&records, 3, None), Orders).fails(&["--book levels"]);
}

#[test]
fn an_imbalance_is_read() {
    let record = ImbalanceMsg {
        hd: header::<ImbalanceMsg>(rtype::IMBALANCE),
        ts_recv: NOON_NS,
        ref_price: 3 * DOLLAR,
        cont_book_clr_price: 2 * DOLLAR,
        auct_interest_clr_price: 0,
        paired_qty: 500,
        total_imbalance_qty: 70,
        auction_type: b'C' as _,
        side: b'A' as _,
        ..ImbalanceMsg::default()
    };
    read_all(&[record], &[1, 2, 3], Orders).gives("7 Close paired 500 ask 70 at 3 2 -");
}

macro_rules! statistics {
    ($layout:ty) => {{
        let (hd, ts_recv) = (header::<$layout>(rtype::STATISTICS), NOON_NS + 5);
        let record = |stat_type, price| {
            let mut record = <$layout>::default();
            (record.hd, record.ts_recv, record.stat_type, record.price) = (hd.clone(), ts_recv, stat_type, price);
            record.update_action = 1;
            record
        };
        let mut records = [record(3, 6 * DOLLAR), record(9, UNDEF_PRICE), record(3, DOLLAR), record(14, DOLLAR)];
        records[1].quantity = 1200;
        records[2].update_action = 2;
        records
    }};
}

fn statistics() -> [v3::StatMsg; 4] {
    statistics!(v3::StatMsg)
}

#[test]
fn statistics_are_no_trades() {
    for outcome in [read_all(&statistics!(v1::StatMsg), &[1, 2], Top), read_all(&statistics(), &[3], Top)] {
        outcome.gives("7 Settlement 6x-, 7 OpenInterest -x1200, 7 Settlement -x-").says("another type, passed over: 1");
    }
}

#[test]
fn a_definition_is_read_in_every_version() {
    macro_rules! check {
        ($layout:ty, $version:literal) => {
            let mut record = <$layout>::default();
            record.hd = header::<$layout>(rtype::INSTRUMENT_DEF);
            (record.ts_recv, record.expiration) = (NOON_NS + 5, NOON_NS + 86_400 * 1_000_000_000);
            (record.min_price_increment, record.display_factor) = (DOLLAR / 10_000, DOLLAR);
            (record.unit_of_measure_qty, record.strike_price) = (50 * DOLLAR, 6000 * DOLLAR);
            record.instrument_class = b'P' as _;
            record.currency = dbn::record::str_to_c_chars("USD").unwrap();
            record.exchange = dbn::record::str_to_c_chars("XCME").unwrap();
            record.raw_symbol = dbn::record::str_to_c_chars("ESU6 P6000").unwrap();
            let records = [record];
            read_all(&records, &[$version], Top)
                .gives("ESU6.P6000 tick 0.0001 lot - times 50 USD Put 6000 until 2026-07-14");
            let by_default = read_with("file", texts_of(&records).swap_remove(0), |o| o.topic = Default::default());
            assert_eq!(by_default.ticks[0].0, "EQ/US/ALL/ESU6.P6000");
        };
    }
    check!(v1::InstrumentDefMsg, 1);
    check!(v2::InstrumentDefMsg, 2);
    check!(v3::InstrumentDefMsg, 3);
}
