//! Tables as people save them, and what happens to bad ones.

use tickcast_formats::{DateOrder, DecimalMark, TimeUnit, parse_end_time, parse_time};

use crate::support::{read, read_with};

const HEADER: &str = "time,symbol,bid,bid_size,ask,ask_size";
const ROW: &str = "2026-07-13T12:00:00Z,IBM,1181.52,1000,1181.55,200";
const QUOTE: &str = "2026-07-13T12:00:00 IBM 1181.52x1000 1181.55x200";

#[test]
fn every_way_of_saving_reads_the_same() {
    let plain = format!("{HEADER}\n{ROW}\n");
    let german = "Time;Ticker;Bid Price;Bid Size;Ask Price;Ask Size\n13.07.2026 12:00;IBM;1.181,52;1.000;1181,55 €;200";
    let mut variants = vec![
        german.into(),
        plain.replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        plain.replace('\n', ",\n"),
        plain.replace(',', " , "),
        plain.replace(',', "   "),
        plain.to_uppercase(),
        format!("\u{feff}{plain}\n  \n,,,,,\n\x1a"),
        format!("Time and price report\n\nExported,2026-07-14,09:00\nsep=,\n{plain}Total,,1,2,3,4\n(1 rows)\n"),
        format!("{HEADER}\n(UTC),,USD,shares,USD,shares\n{ROW}\n\nData provided as it is\n"),
        format!("{HEADER}\n{HEADER}\n{ROW},"),
        format!("note,{HEADER}\n\"two\nlines, \"\"quoted\"\"\",{ROW}\n"),
        format!("\"{}\"\n\"{}\"\n", HEADER.replace(',', "\",\""), ROW.replace(',', "\", \"")),
        plain.replace("1181.52,1000", "\"$1,181.52\",\"1,000\""),
        plain.replace("1181.52,1000", "1.18152e3,1e+03"),
    ];
    variants.extend([";", "\t", "|", "^", "\x01"].map(|separator| plain.replace(',', separator)));
    for variant in variants {
        println!("{variant:?}");
        read("quotes.csv", variant).is(&[QUOTE]);
    }
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf16 = |text: &str| text.encode_utf16().flat_map(encode).collect::<Vec<_>>();
        let marked = utf16(&format!("\u{feff}{plain}"));
        read("quotes.csv", &marked).is(&[QUOTE]);
        read("quotes.csv.gz", crate::damage::gzip(&marked)).is(&[QUOTE]);
        read("quotes.csv", utf16(&plain)).fails(&["UTF-16", "byte order mark"]);
    }
}

#[test]
fn every_way_of_writing_a_time_reads_the_same() {
    let times = "2026-07-13T13:05:09.25Z | 2026-07-13 13:05:09,250 | 2026-07-13T18:35:09.25+05:30 | 1783947909.25 | \
                 2026-07-13 09:05:09.25-0400 | 2026-07-13 09:05:09.25 EDT | 2026-07-13 15:05:09.25 Europe/Berlin | \
                 2026-07-13T09:05:09.25-04:00[America/New_York] | 2026.07.13D13:05:09.250000000 | 1783947909250 | \
                 20260713-13:05:09.250 | 20260713T130509.25Z | 20260713 130509250 | 20260713130509250 | \
                 7/13/26 1:05:09.25 PM | 13/07/2026 13:05:09.25 | 13JUL2026:13:05:09.25 | 1783947909250000 | \
                 Mon, 13 Jul 2026 13:05:09.25 GMT | July 13, 2026 13:05:09.2500000000 | 1783947909250000000 | \
                 1.78394790925e9 | 1,783,947,909,250 | 13:05:09.25 | 0D13:05:09.25 | 130509250 | 090509250000000";
    for time in times.split(" | ") {
        println!("{time}");
        read("A_2026-07-13.csv", format!("time;price\n{time};1\n")).is(&["2026-07-13T13:05:09.25 A trade 1x-"]);
    }
    for date in ["2026/07/13", "20260713", "46216", "2026-07-13 00:00:00", "13-Jul-26"] {
        read("A", format!("date,time,price\n{date},9:05,1\n")).is(&["2026-07-13T09:05:00 A trade 1x-"]);
    }
}

#[test]
fn times_that_are_not_exact_are_refused() {
    for (time, words) in [
        ("2026-02-30 12:00", "no such date"),
        ("2026-07-13 25:00:00", "no such date"),
        ("1969-12-31T23:59:59Z", "1970"),
        ("2026-07-13 12:00:00.0000000001", "never rounded"),
        ("1.78394E+18", "spreadsheet"),
        ("19:03.5", "spreadsheet"),
        ("2026-07-13 12:00 IST", "offset"),
        ("12:00:00", "--date"),
    ] {
        read("A", format!("time,price\n{time},1\n")).fails(&["line 2", time, words]);
    }
    read("A", "time,price\n1783947909250,1\n1783947909,1\n").fails(&["line 3", "unit"]);
}

#[test]
fn local_times_follow_daylight_saving_and_the_summary_says_what_was_assumed() {
    let table = "time,price\n2026-01-13 09:30,1\n2026-07-13 09:30,1\n";
    read("A", table).says("in UTC").says("the symbol is A");
    let summer_and_winter = ["2026-01-13T14:30:00 A trade 1x-", "2026-07-13T13:30:00 A trade 1x-"];
    let new_york = |table: &str| read_with("A", table, |o| o.timezone = "America/New_York".parse().ok());
    new_york(table).is(&summer_and_winter);
    read("A", table.replace("time", "Time (ET)")).is(&summer_and_winter);
    for twice_or_never in ["2026-11-01 01:30", "2026-03-08 02:30"] {
        new_york(&format!("time,price\n{twice_or_never},1\n")).fails(&["clocks changed"]);
    }
}

#[test]
fn what_is_ambiguous_needs_an_option_even_when_bad_rows_are_skipped() {
    let dates = "time,price\n03/04/2026,1\n";
    read_with("A", dates, |o| o.skip_bad_rows = true).fails(&["03/04/2026", "--date-order"]);
    read_with("A", dates, |o| o.date_order = Some(DateOrder::DayFirst)).is(&["2026-04-03T00:00:00 A trade 1x-"]);

    for number in ["1,234", "1.234"] {
        let table = format!("time;price\n2026-07-13;{number}\n");
        read_with("A", &table, |o| o.skip_bad_rows = true).fails(&[number, "--decimal"]);
        let comma = read_with("A", &table, |o| o.decimal_mark = Some(DecimalMark::Comma));
        assert!(comma.lines[0].ends_with(if number == "1,234" { " 1.234x-" } else { " 1234x-" }));
    }

    let since_midnight = "time,price\n34200.5,1\n";
    read("A_20260713", since_midnight).fails(&["--time-unit"]);
    read_with("A_20260713", since_midnight, |o| o.time_unit = Some(TimeUnit::Seconds))
        .is(&["2026-07-13T09:30:00.5 A trade 1x-"]);
}

#[test]
fn a_later_row_settles_an_ambiguous_one_and_none_may_contradict_it() {
    read("A", "time;price\n03/04/2026;1,234\n03/14/2026;1,5\n")
        .is(&["2026-03-04T00:00:00 A trade 1.234x-", "2026-03-14T00:00:00 A trade 1.5x-"])
        .says("in UTC");
    read("A", "time,price\n03/14/2026,1\n14/03/2026,1\n").fails(&["line 3"]);
    read("A", "time;price\n2026-07-13;1,5\n2026-07-13;1.5\n").fails(&["line 3", "decimal mark"]);
}

#[test]
fn a_bad_row_is_named_or_else_skipped_and_counted() {
    for (bad, words) in [
        (ROW.replace("1181.52", "11x1.52"), &["\"bid\"", "11x1.52", "not a number"][..]),
        (ROW.replace("1181.52", "0.1234567891"), &["never rounded"]),
        (ROW.replace("1181.52", "1e10"), &["limit"]),
        (ROW.replace("1181.52", "1,181.52"), &["this row 7"]),
        (ROW.replace("1181.52", "\"11,81.52\""), &["not a number"]),
        (ROW.replace(",200", ",-200"), &["\"ask_size\"", "negative"]),
        (ROW.replace(",200", ""), &["this row 5"]),
        (ROW.replace("IBM", "I*M"), &["\"symbol\""]),
        (ROW.replace("IBM", "I\x1b[2JM"), &["\\u{1b}"]),
        (ROW.replace("IBM", ""), &["no symbol"]),
        (ROW.replace("IBM", "\"IBM"), &["quotes"]),
        (ROW.replace("2026-07-13T12:00:00Z", "#VALUE!"), &["#VALUE!"]),
        ("not a row".into(), &["not a row"]),
    ] {
        let table = format!("{HEADER}\r\n{ROW}\r\n{bad}\r\n{ROW}\r\n");
        assert_eq!(read("q.csv", &table).fails(&["q.csv, line 3"]).fails(words).lines, [QUOTE]);
        read_with("q.csv", &table, |o| o.skip_bad_rows = true)
            .is(&[QUOTE, QUOTE])
            .says("skipped 1 bad row")
            .says("line 3");
    }
}

#[test]
fn symbols_stay_symbols() {
    let table = "symbol,time,price\nNA,2026-07-13,1\nEND,2026-07-13,1\nBRK A,2026-07-13,1\nEUR/USD,2026-07-13,1\n007,2026-07-13,1\n";
    let lines = read("t", table).lines;
    let symbols: Vec<_> = lines.iter().map(|line| line.split(' ').nth(1).unwrap()).collect();
    assert_eq!(symbols, ["NA", "END", "BRK.A", "EUR.USD", "007"]);
    read("t", "symbol,time,price\nTOTAL,2026-07-13,x\n").fails(&["not a number"]);
}

#[test]
fn options_name_the_columns_that_a_file_does_not() {
    let odd = format!("When,Name,Buy,B#,Sell,S#\n{ROW}\n");
    read("q", &odd).fails(&["line 1", "--column time=", "\"When\""]);
    let mappings = ["time=when", "symbol=Name", "bid=Buy", "bid_size=B#", "ask=5", "ask_size=6"];
    read_with("q", &odd, |o| o.mappings = mappings.map(|mapping| mapping.parse().unwrap()).into()).is(&[QUOTE]);
    read_with("q", &odd, |o| o.mappings = vec!["bid=Best".parse().unwrap()]).fails(&["no column \"Best\""]);

    read("q", format!("{ROW}\n")).fails(&["--columns"]);
    for table in [ROW, &odd] {
        read_with("q", table, |o| o.header = HEADER.split(',').map(Into::into).collect()).is(&[QUOTE]);
    }
    read("q", "time,bid,bid,ask\n").fails(&["two columns"]);
    read("q", "time,bid,sell\n").fails(&["--column ask="]);
    read("q", "time,side,price\n2026-07-13,bid,1\n").fails(&["orders, not trades"]);
}

#[test]
fn what_is_no_market_data_is_refused_quickly() {
    read("q", "").fails(&["empty"]);
    read("q", "PK\x03\x04 and so on").fails(&["zip"]);
    read("q", [2; 100]).fails(&["neither text nor"]);
    read("q", format!("{HEADER}\n{}", "9".repeat(3 << 20))).fails(&["line 2", "1 MiB"]);
    read("q", format!("{{\"a\":\"{}", "9".repeat(3 << 20))).fails(&["line 1", "1 MiB"]);
}

#[test]
fn a_typed_time_is_never_bare_digits() {
    assert_eq!(parse_time("2026-07-13T12:19:03.000000001Z").unwrap().0, 1_783_945_143_000_000_001);
    assert_eq!(parse_time("2026-07-13T14:19+02:00"), parse_time("2026-07-13 12:19:00"));
    for text in ["20260713", "12:19:03", "03/04/2026", "soon", ""] {
        assert!(parse_time(text).is_err(), "{text}");
    }
}

#[test]
fn the_end_of_a_range_takes_in_the_whole_day_that_it_names() {
    for (written, meant) in [
        ("2026-07-14", "2026-07-14T23:59:59.999999999Z"),
        ("14 July 2026", "2026-07-14T23:59:59.999999999Z"),
        ("2026-07-14 4:00 pm America/New_York", "2026-07-14T20:00:00.000000000Z"),
        ("20260714T1600Z", "2026-07-14T16:00:00.000000000Z"),
        ("2026-07-14T00:00:00+02:00", "2026-07-13T22:00:00.000000000Z"),
    ] {
        assert_eq!(parse_end_time(written).unwrap().to_string(), meant);
    }
}
