//! Databento's encodings, which must all give the same ticks.

use dbn::encode::{DbnEncodable, EncodeRecord, csv, dbn::Encoder, json};
use dbn::{
    BboMsg, BidAskPair, CbboMsg, Cmbp1Msg, ConsolidatedBidAskPair, Mbp1Msg, Metadata, RecordHeader, SType, Schema,
    StatusMsg, TradeMsg, UNDEF_PRICE,
};

use crate::support::{read, read_with};

const TICKS: [&str; 4] = [
    "2026-07-13T12:00:00 7 0.0067x2 -x0",
    "2026-07-13T12:00:01 7 trade 0.0067x1",
    "2026-07-13T12:00:02 7 -0.5x2 -x0",
    "2026-07-13T12:00:02 7 trade 0.0067x1",
];

/// A quote, a trade at that quote, and a trade at another.
fn records() -> [Mbp1Msg; 3] {
    [(0, b'A', 6_700_000), (1, b'T', 6_700_000), (2, b'T', -500_000_000)].map(|(second, action, bid_px)| {
        let time = (1_783_944_000 + second) * 1_000_000_000;
        Mbp1Msg {
            hd: RecordHeader::new::<Mbp1Msg>(dbn::rtype::MBP_1, 2, 7, time),
            ts_recv: time + 5,
            price: 6_700_000,
            size: 1,
            action: action as _,
            levels: [BidAskPair { bid_px, ask_px: UNDEF_PRICE, bid_sz: 2, ask_sz: 0, bid_ct: 1, ask_ct: 0 }],
            ..Mbp1Msg::default()
        }
    })
}

fn encode<R: DbnEncodable>(mut encoder: impl EncodeRecord, records: &[R]) {
    encoder.encode_records(records).unwrap();
    encoder.flush().unwrap();
}

pub(crate) fn dbn_file(symbol: Option<&str>) -> Vec<u8> {
    dbn_of(&records(), dbn::DBN_VERSION, symbol)
}

pub(crate) fn dbn_of<R: DbnEncodable>(some: &[R], version: u8, symbol: Option<&str>) -> Vec<u8> {
    let mut metadata = Metadata::builder()
        .version(version)
        .dataset("XNAS.ITCH")
        .schema(Some(Schema::Mbp1))
        .start(records()[0].ts_recv)
        .stype_in(Some(SType::RawSymbol))
        .stype_out(SType::InstrumentId)
        .build();
    let start_date = metadata.start().date();
    let interval = dbn::MappingInterval { start_date, end_date: start_date.next_day().unwrap(), symbol: "7".into() };
    metadata
        .mappings
        .extend(symbol.map(|symbol| dbn::SymbolMapping { raw_symbol: symbol.into(), intervals: vec![interval] }));
    let mut bytes = Vec::new();
    encode(Encoder::new(&mut bytes, &metadata).unwrap(), some);
    bytes
}

pub(crate) fn text_files() -> Vec<Vec<u8>> {
    texts_of(&records())
}

/// CSV and JSON, with prices and times both raw and pretty.
pub(crate) fn texts_of<R: DbnEncodable>(records: &[R]) -> Vec<Vec<u8>> {
    let forms = [(false, false), (false, true), (true, false), (true, true)];
    let both = forms.map(|(pretty_prices, pretty_times)| {
        let (mut table, mut lines) = (Vec::new(), Vec::new());
        encode(
            csv::Encoder::builder(&mut table).use_pretty_px(pretty_prices).use_pretty_ts(pretty_times).build().unwrap(),
            records,
        );
        encode(
            json::Encoder::builder(&mut lines).use_pretty_px(pretty_prices).use_pretty_ts(pretty_times).build(),
            records,
        );
        [table, lines]
    });
    both.concat()
}

#[test]
fn raw_and_pretty_text_and_dbn_agree() {
    for file in text_files().into_iter().chain([dbn_file(None)]) {
        println!("{}", file.escape_ascii());
        read("file", file).is(&TICKS);
    }
}

#[test]
fn every_type_of_top_is_read_as_its_text_is_and_is_refused_if_short() {
    macro_rules! check {
        ($rtype:ident gives $ticks:literal, $layout:ident { $($field:ident: $value:expr),* ; $blank:expr }) => {
            let time = 1_783_944_000_000_000_000;
            let (hd, ts_recv) = (RecordHeader::new::<$layout>(dbn::rtype::$rtype, 2, 7, time), time + 2_000_000_000);
            let record = [$layout { hd, ts_recv, price: 5, size: 6, side: b'A' as _, $($field: $value,)* ..$blank }];
            let mut file = dbn_of(&record, dbn::DBN_VERSION, None);
            let (binary, text) = (read("file", file.clone()), read("file", texts_of(&record).swap_remove(0)));
            assert_eq!((binary.lines.len(), &binary.ticks), ($ticks, &text.ticks));
            let start = file.len() - size_of::<$layout>();
            file[start] -= 2;
            read("file", &file[..file.len() - 8]).fails(&["too short"]);
        };
    }
    let trade = b'T' as _;
    let own = || [BidAskPair { bid_px: 1, ask_px: 2, bid_sz: 3, ask_sz: 4, ..Default::default() }];
    let all = || [ConsolidatedBidAskPair { bid_px: 1, ask_px: 2, bid_sz: 3, ask_sz: 4, ..Default::default() }];
    check!(MBP_0 gives 1, TradeMsg { action: trade, sequence: 9; TradeMsg::default() });
    check!(MBP_1 gives 2, Mbp1Msg { action: trade, sequence: 9, levels: own(); Mbp1Msg::default() });
    check!(CMBP_1 gives 2, Cmbp1Msg { action: trade, levels: all(); Cmbp1Msg::default_for_schema(Schema::Cmbp1) });
    check!(TCBBO gives 2, Cmbp1Msg { action: trade, levels: all(); Cmbp1Msg::default_for_schema(Schema::Tcbbo) });
    check!(BBO_1S gives 1, BboMsg { sequence: 9, levels: own(); BboMsg::default_for_schema(Schema::Bbo1S) });
    check!(CBBO_1M gives 1, CbboMsg { levels: all(); CbboMsg::default_for_schema(Schema::Cbbo1M) });
}

#[test]
fn a_repeated_quote_is_known_by_its_topic_whichever_instrument_has_it() {
    let mut records = records();
    records[1].hd.instrument_id = 8;
    let file = dbn_of(&records[..2], dbn::DBN_VERSION, None);
    assert_eq!(read("file", file.clone()).lines.len(), 3);
    assert_eq!(read_with("file", file, |options| options.symbol = Some("X".into())).lines.len(), 2);
}

#[test]
fn is_trading_gives_the_state_and_without_it_the_action_does() {
    use dbn::StatusAction::*;
    for (action, [is_trading, is_quoting], state) in [
        (Trading, b"YY", "7 Trading"),
        (PreClose, b"YY", "7 Trading"),
        (Trading, b"NN", "7 Halted"),
        (Cross, b"NY", "7 QuotesOnly"),
        (Halt, b"NY", "7 Halted"),
        (Pause, b"NY", "7 Paused"),
        (PreOpen, b"NN", "7 Halted"),
        (Close, b"NN", "7 Halted CLOS"),
        (PostClose, b"YY", "7 Trading"),
        (Trading, b"~~", "7 Trading"),
        (PreOpen, b"~~", "7 QuotesOnly"),
        (Close, b"~~", "7 Halted CLOS"),
        (SsrChange, b"~~", ""),
    ] {
        let hd = RecordHeader::new::<StatusMsg>(dbn::rtype::STATUS, 2, 7, records()[0].ts_recv);
        let (action, is_trading, is_quoting) = (action as u16, *is_trading as _, *is_quoting as _);
        let record = StatusMsg { hd, action, is_trading, is_quoting, ..StatusMsg::default() };
        let both = [StatusMsg { action: Trading as u16, is_trading: b'Y' as _, ..record.clone() }, record];
        for file in texts_of(&both).into_iter().chain([dbn_of(&both, 3, Option::None)]) {
            read("file", file).gives(format!("7 Trading, {state}").trim_end_matches(", "));
        }
    }
}

#[test]
fn an_auction_that_matched_nothing_is_no_trade() {
    let trades = [(UNDEF_PRICE, 0), (2_000_000_000, 3)].map(|(price, size)| {
        let (ts_recv, action) = (records()[0].ts_recv, b'T' as _);
        let hd = RecordHeader::new::<TradeMsg>(dbn::rtype::MBP_0, 2, 7, ts_recv);
        TradeMsg { hd, ts_recv, price, size, action, ..TradeMsg::default() }
    });
    for file in texts_of(&trades).into_iter().chain([dbn_of(&trades, 3, None)]) {
        read("file", file).gives("7 trade 2x3").says("auctions that matched nothing, passed over: 1");
    }
}

#[test]
fn symbols_come_from_the_metadata() {
    assert_eq!(read("file", dbn_file(Some("6JU6"))).lines, TICKS.map(|tick| tick.replace(" 7 ", " 6JU6 ")));
}

#[test]
fn a_symbol_lasts_only_as_long_as_its_mapping() {
    let mut days = [0, 1, 2].map(|_| records()[0].clone());
    days[1].ts_recv += 86_400_000_000_000;
    let lines = read("file", dbn_of(&days, dbn::DBN_VERSION, Some("6JU6"))).lines;
    assert_eq!(Vec::from_iter(lines.iter().map(|line| line.contains(" 6JU6 "))), [true, false, true]);
}

#[test]
fn a_file_that_is_cut_short_says_so() {
    let file = dbn_file(None);
    assert!(read("file", &file[..file.len() - 1]).is(&TICKS[..2]).says("cut short").summary.is_incomplete());
    read("file", &file[..50]).fails(&["cut short"]);
}

#[test]
fn a_sampled_quote_has_the_time_of_its_sample_and_no_trade() {
    let table = "ts_recv,ts_event,rtype,instrument_id,side,price,size,bid_px_00,ask_px_00,bid_sz_00,ask_sz_00\n\
                 2026-07-13T12:00:01Z,,195,7,N,1.500000000,9,1.000000000,2.000000000,3,4\n";
    read("file", table).is(&["2026-07-13T12:00:01 7 1x3 2x4"]);
}

#[test]
fn only_us_stocks_are_on_their_topics_by_default() {
    for (publisher, topic) in [(2, "EQ/US/ALL/7"), (1, "FUT/US/ALL/7"), (30, "OPT/US/ALL/7")] {
        let mut records = records();
        records.iter_mut().for_each(|record| record.hd.publisher_id = publisher);
        for file in [dbn_of(&records, 3, None), texts_of(&records).swap_remove(0)] {
            assert_eq!(read_with("file", file, |options| options.topic = Default::default()).ticks[0].0, topic);
        }
    }
}
