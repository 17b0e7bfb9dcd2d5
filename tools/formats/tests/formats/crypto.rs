//! The levels of Tardis's and Binance's files.

use std::io::Write;
use std::time::Duration;

use tickcast_formats::BookDepth::{Levels, Orders};
use tickcast_formats::Next;

use crate::streams::piped;
use crate::support::{line, read, read_book, read_with};

const TARDIS_LEVELS: &str = "\
exchange,symbol,timestamp,local_timestamp,asks[0].price,asks[0].amount,bids[0].price,bids[0].amount,asks[1].price,asks[1].amount,bids[1].price,bids[1].amount
deribit,A,1783944000000000,1783944000000001,6,1,5,1,7,2,,
deribit,A,1783944000000002,1783944000000003,6,1,5,1,8,2,,
deribit,A,1783944000000004,1783944000000005,8,2,5,1,,,,
";

const BINANCE_ROWS: &str = "\
symbol,timestamp,first_update_id,last_update_id,side,update_type,price,qty,pu
A,1783944000100,500,500,b,snap,5,1,-1
A,1783944000100,500,500,a,snap,6,1,-1
A,1783944000090,480,490,b,set,5,9,470
A,1783944000200,495,503,b,set,5,0,490
A,1783944000200,495,503,b,set,4,2,490
A,1783944000300,510,512,b,delta,4,-0.5,503
A,1783944000400,530,531,a,set,6,3,520
";

const BINANCE_STREAM: &str = r#"{"result":null,"id":1}
{"stream":"a@depthSnapshot","data":{"lastUpdateId":160,"bids":[["5.00","1.0"]],"asks":[["6.00","1.0"]]}}
{"stream":"a@depth","data":{"e":"depthUpdate","E":1783944000100,"s":"A","U":150,"u":155,"b":[["5","9"]],"a":[]}}
{"stream":"a@depth","data":{"e":"depthUpdate","E":1783944000200,"s":"A","U":156,"u":162,"b":[["5","0"],["4","2"]],"a":[]}}
{"e":"depthUpdate","E":1783944000300,"s":"A","U":164,"u":165,"b":[],"a":[["6","3"]]}
"#;

pub(crate) const SAMPLES: [&str; 3] = [TARDIS_LEVELS, BINANCE_ROWS, BINANCE_STREAM];

/// Each row is a symbol, a second, whether it is of a snapshot, a side, a price and an amount.
pub(crate) fn tardis(rows: &[&str]) -> String {
    rows.iter().fold(
        "exchange,symbol,timestamp,local_timestamp,is_snapshot,side,price,amount\n".into(),
        |table, row| {
            let cells: Vec<_> = row.split(' ').collect();
            format!(
                "{table}deribit,{},178394400{1}000000,178394400{1}000007,{2}\n",
                cells[0],
                cells[1],
                cells[2..].join(",")
            )
        },
    )
}

#[test]
fn tardis_is_whole_from_each_snapshot() {
    let table = tardis(&[
        "A 1 false bid 9 1",
        "A 2 true bid 5 1",
        "A 2 true ask 6 1",
        "A 3 false ask 6 0",
        "A 3 false ask 7 1",
        "A 4 false bid 4 1",
        "A 5 true bid 3 1",
    ]);
    read("t", &table).gives("A 5x1 6x1, A 5x1 7x1, A 3x1 -x0").says("held back since they may be wrong: 1");
    read_book("t", &table, Levels).gives(
        "A partial+, A bid 9x1, A clear+, A bid 5x1+, A ask 6x1, A 5x1 6x1, A ask 6x0+, A ask 7x1, A 5x1 7x1, \
         A bid 4x1, A clear+, A bid 3x1, A 3x1 -x0",
    );
    read_book("t", &table, Orders).fails(&["line 2", "--book levels"]);
}

#[test]
fn a_snapshot_that_lacks_a_row_is_partial() {
    for rows in [["A 1 true bid x 1", "A 1 true bid 4 1"], ["A 1 true bid 4 1", "A 1 true bid x 1"]] {
        read("t", tardis(&rows)).fails(&["price", "\"x\""]);
        let outcome = read_with("t", tardis(&rows), |options| {
            options.book = Levels;
            options.skip_bad_rows = true;
        });
        assert!(
            outcome.summary.quotes == 0 && outcome.lines.iter().any(|line| line.contains("partial")),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_bad_first_row_spoils_the_snapshot_of_its_own_book() {
    let skipping = |rows: &[&str]| read_with("t", tardis(rows), |options| options.skip_bad_rows = true);
    skipping(&["A 1 true bid 5 x", "B 1 true bid 2 1", "A 1 true ask 6 1"]).gives("B 2x1 -x0");
    skipping(&["B 1 true bid 2 1", "A 1 true bid 5 x", "A 1 true ask 6 1"]).gives("B 2x1 -x0");
    skipping(&["A 1 true bid 5", "B 1 true bid 2 1", "A 1 true ask 6 1", "A 2 true ask 7 1"]).gives("A -x0 7x1");
    skipping(&["A 1 false bid 5 x", "A 2 true ask 6 1"]).gives("A -x0 6x1");
}

#[test]
fn a_tardis_snapshot_replaces_the_one_just_before_it() {
    let rows = ["A 1 true bid 5 1", "A 1 true ask 6 1", "A 2 true bid 3 1", "A 2 true ask 4 1"];
    read("t", tardis(&rows)).gives("A 5x1 6x1, A 3x1 4x1");
}

#[test]
fn an_old_binance_snapshot_does_not_take_its_book_back() {
    let rows: Vec<_> = BINANCE_ROWS.lines().collect();
    let table = |order: &[usize]| order.iter().map(|&at| format!("{}\n", rows[at])).collect::<String>();
    read_book("b", table(&[0, 5, 0, 1, 2]), Levels).gives("A partial+, A bid 4x2").says("snapshots older than");
    read("b", table(&[0, 1, 2, 4, 5, 1, 2])).gives("A 5x1 6x1, A 4x2 6x1");
    let lines: Vec<_> = BINANCE_STREAM.lines().collect();
    read("b", [1, 3, 1, 3].map(|at| lines[at]).join("\n")).gives("A 4x2 6x1").says("snapshots older than");
}

#[test]
fn a_level_that_leaves_tardis_snapshots_is_removed() {
    read_book("t", TARDIS_LEVELS, Levels)
        .gives("A clear+, A bid 5x1+, A ask 6x1+, A ask 7x2, A 5x1 6x1, A ask 7x0+, A ask 8x2, A ask 6x0, A 5x1 8x2");
}

#[test]
fn binance_updates_follow_their_snapshot_until_one_is_missing() {
    read("b", BINANCE_ROWS)
        .gives("A 5x1 6x1, A 4x2 6x1, A 4x1.5 6x1, A -x0 -x0")
        .says("older than their book, passed over: 1")
        .says("line 8: sequence gap: the book lacks Binance's updates 513 to 520");
    read_book("b", BINANCE_STREAM, Levels).says("updates 163 to 163").gives(
        "A clear+, A bid 5x1+, A ask 6x1+, A bid 5x0+, A bid 4x2, A 4x2 6x1, \
         A partial+, A bid 4x2+, A ask 6x3, A -x0 -x0",
    );
    read("b", r#"{"lastUpdateId":1,"bids":[],"asks":[]}"#).fails(&["--symbol"]);
    read("b", BINANCE_STREAM.replace(r#"["4","2"]"#, r#"["4"]"#)).fails(&["line 4", "pairs of a price and a size"]);
}

#[test]
fn ids_in_groups_of_three_still_show_a_gap() {
    let table = "symbol;timestamp;last_update_id;side;update_type;price;qty;pu\n\
                 A;1783944000100;2.098.041.693.435;b;snap;5,5;1;-1\n\
                 A;1783944000200;2.098.041.693.440;b;set;5,5;2;2.098.041.693.437\n";
    read("b", table).gives("A 5.5x1 -x0, A -x0 -x0").says("updates 2098041693436 to 2098041693437");
}

#[test]
fn crypto_is_not_on_the_topics_of_us_stocks() {
    let trades = "exchange,symbol,timestamp,local_timestamp,id,side,price,amount\n\
                  deribit,A,1783944000000000,1783944000000001,1,buy,5,1\n";
    for (text, topic) in
        [(TARDIS_LEVELS, "CRYPTO/deribit/A"), (trades, "CRYPTO/deribit/A"), (BINANCE_ROWS, "CRYPTO/BINANCE/A")]
    {
        assert_eq!(read_with("t", text, |options| options.topic = Default::default()).ticks[0].0, topic);
    }
}

#[test]
fn a_quiet_pipe_ends_an_event() {
    let (mut input, mut writer, _open) = piped();
    writer.write_all(tardis(&["A 1 true bid 5 1", "A 1 true ask 6 1"]).as_bytes()).unwrap();
    let first = (0..10).find_map(|_| match input.next_timeout(Duration::from_secs(1)).unwrap() {
        Next::Tick(tick) => Some(line(&tick)),
        _ => None,
    });
    assert_eq!(first.as_deref(), Some("2026-07-13T12:00:01 A 5x1 6x1"));
}
