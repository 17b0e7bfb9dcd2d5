//! Each known layout of quotes and trades, with its default topic, and those that are refused by name.

use tickcast_wire::{Aggressor, Body};

use crate::support::{Outcome, read_with};

const MS: &str = "1783951200100";
const NS: &str = "1783951200100000000";
const AT: &str = "2026-07-13T14:00:00.1";

fn read(name: &str, text: &str) -> Outcome {
    println!("{name}: {text}");
    read_with(name, text, |o| o.topic = Default::default())
}

fn read_as(symbol: &str, text: &str) -> Outcome {
    println!("{symbol}: {text}");
    read_with("saved", text, |o| (o.topic, o.symbol) = (Default::default(), Some(symbol.into())))
}

/// Each trade's id and aggressor.
fn takers(outcome: &Outcome) -> Vec<(u64, Option<Aggressor>)> {
    let taker =
        |body: &Body<'_>| if let Body::Trade(trade) = body { Some((trade.id(), trade.aggressor())) } else { None };
    outcome.ticks.iter().filter_map(|tick| taker(&tick.2)).collect()
}

#[test]
fn binances_trades_are_the_same_in_every_form() {
    let (trades, aggregates) = ("AUSDT-trades-2026-07-13.csv", "AUSDT-aggTrades-2026-07.csv");
    for (maker, python, aggressor) in [("true", "True", Aggressor::Seller), ("false", "False", Aggressor::Buyer)] {
        let members = format!(r#""p":"4.10","q":"0.5","T":{MS},"m":{maker}"#);
        let trade = format!(r#"{{"e":"trade","E":1783951200999,"s":"AUSDT","t":7,"b":88,"a":89,{members}}}"#);
        for (name, text) in [
            (trades, format!("7,4.10,0.5,2.05,{MS}000,{python},True\n")),
            (trades, format!("7,4.10,0.5,2.05,{MS},{maker}\n")),
            (trades, format!("id,price,qty,quote_qty,time,is_buyer_maker\n7,4.1,0.5,2.05,{MS},{maker}\n")),
            (aggregates, format!("7,4.10,0.5,90,91,{MS}000,{python},True\n")),
            (aggregates, format!("7,4.10,0.5,90,91,{MS},{maker}\n")),
            (
                aggregates,
                format!(
                    "agg_trade_id,price,quantity,first_trade_id,last_trade_id,transact_time,is_buyer_maker\n\
                     7,4.1,0.5,90,91,{MS},{maker}\n"
                ),
            ),
            (trades, format!("7,4.10,0.5,2.05,{MS},{python},True,\n")),
            (trades, format!("0,1,2,3,4,5,6\n7,4.1,0.5,2.05,{MS},{python},True\n")),
            (trades, format!(",0,1,2,3,4,5\n0,7,4.1,0.5,2.05,{MS},{python}\n")),
            (aggregates, format!("0,7,4.1,0.5,90,91,{MS},{python},True\n")),
            ("AUSDT", format!("7,4.10,0.5,2.05,{MS},{python},True\n")),
            ("AUSDT", format!("7,4.10,0.5,90,91,{MS},{maker}\n")),
            ("stream", format!("{{\"result\":null,\"id\":1}}\n{trade}\n")),
            ("stream", format!(r#"{{"stream":"ausdt@trade","data":{trade}}}"#)),
            ("stream", format!(r#"{{"e":"aggTrade","E":1783951200999,"s":"AUSDT","a":7,"f":90,"l":91,{members}}}"#)),
            ("AUSDT.json", format!(r#"[{{"a":7,"f":90,"l":91,{members},"M":true}}]"#)),
            ("AUSDT.json", format!(r#"[{{"id":7,"price":"4.1","qty":"0.5","time":{MS},"isBuyerMaker":{maker}}}]"#)),
        ] {
            let outcome = read(name, &text);
            outcome.is(&[&format!("{AT} CRYPTO/BINANCE/AUSDT trade 4.1x0.5")]).says("the layout is Binance's");
            assert_eq!(takers(&outcome), [(7, Some(aggressor))]);
        }
    }
}

#[test]
fn a_rows_number_is_not_an_id_nor_an_id_a_rows_number() {
    for (name, row) in [("trades", "0,7,4.0,2.0,8.0"), ("trades", "0,4,2,8"), ("aggTrades", "0,4,2,0,0")] {
        read(&format!("AUSDT-{name}-2026-07.csv"), &format!("{row},{MS},True,True\n"))
            .gives("CRYPTO/BINANCE/AUSDT trade 4x2");
    }
}

#[test]
fn wrds_has_its_nanoseconds_apart() {
    let trade = |time, ns| format!("date,time_m,time_m_nano,sym_root,price,size\n2026-07-13,{time},{ns},A,1,2\n");
    for (time, ns, wanted) in
        [("1", "42", "00000042"), ("1", "7.0", "00000007"), ("1", "", ""), ("100000042", "42", "00000042")]
    {
        read("wrds", &trade(format!("10:00:00.{time}"), ns)).is(&[&format!("{AT}{wanted} EQ/US/ALL/A trade 1x2")]);
    }
    read("wrds", &trade("10:00:00".into(), "1000")).fails(&["line 2", "time_m_nano", "0 to 999"]);
    read("nbbo", "date,time_m,time_m_nano,sym_root,best_bid,best_ask\n2026-07-13,10:00:00.1,5,A,1,2\n")
        .is(&[&format!("{AT}00000005 EQ/US/ALL/A 1x- 2x-")]);
}

#[test]
fn binances_book_ticker_is_a_quote() {
    let (name, row) = ("AUSDT-bookTicker-2026-07-13.csv", format!("9,1.5,2,1.6,3,{MS},1783951200999\n"));
    let header = "update_id,best_bid_price,best_bid_qty,best_ask_price,best_ask_qty,transaction_time,event_time";
    let sides = r#""u":9,"s":"AUSDT","b":"1.5","B":"2","a":"1.6","A":"3""#;
    let futures = format!(r#"{{"e":"bookTicker",{sides},"T":{MS},"E":1783951200999}}"#);
    let combined = format!(r#"{{"stream":"ausdt@bookTicker","data":{futures}}}"#);
    for text in [&row, &format!("{header}\n{row}"), &futures, &combined] {
        let outcome = read(name, text);
        outcome.is(&[&format!("{AT} CRYPTO/BINANCE/AUSDT 1.5x2 1.6x3")]);
        assert_eq!(outcome.ticks[0].3.venue_seq(), Some(9));
    }
    read("spot", &format!("{{{sides}}}")).fails(&["--stamp-arrival"]);
}

#[test]
fn binances_other_messages_are_no_trades() {
    let head = format!(r#""E":{MS},"s":"AUSDT""#);
    let trade =
        |price, kind| format!(r#"{{"e":"trade",{head},"t":1,"p":"{price}","q":"2","T":{MS},"m":true,"X":"{kind}"}}"#);
    let lines = [
        format!(r#"{{"e":"kline",{head},"k":{{"t":{MS},"o":"1","c":"2","h":"3","l":"1","v":"9"}}}}"#),
        format!(
            r#"{{"e":"24hrTicker",{head},"p":"0.1","q":"9","b":"1","B":"2","a":"3","A":"4","o":"1","h":"3","l":"1","c":"2"}}"#
        ),
        format!(r#"{{"e":"markPriceUpdate",{head},"p":"4.1","i":"4.2","r":"0.0001","T":{MS}}}"#),
        format!(r#"{{"e":"forceOrder","E":{MS},"o":{{"s":"AUSDT","S":"SELL","q":"1","p":"4","T":{MS}}}}}"#),
        trade("0", "NA"),
        trade("4", "INSURANCE_FUND"),
        trade("5", "MARKET"),
    ];
    let outcome = read("stream", &lines.join("\n"));
    outcome.gives("CRYPTO/BINANCE/AUSDT trade 4x2 flags 32, CRYPTO/BINANCE/AUSDT trade 5x2").says("klines");
    read("stream", &lines[0]).fails(&["nothing was read", "Binance's klines"]);
}

#[test]
fn tardis_has_trades_and_quotes_and_other_things() {
    let (head, row) = ("exchange,symbol,timestamp,local_timestamp", format!("deribit,A-PERP,{MS}000,{MS}500"));
    let trades = format!("{head},id,side,price,amount\n{row},7,sell,4.1,2\n{row},ab-1,unknown,4.2,3\n");
    let outcome = read("deribit_trades_2026-07-13_A-PERP.csv", &trades);
    outcome.gives("CRYPTO/deribit/A-PERP trade 4.1x2, CRYPTO/deribit/A-PERP trade 4.2x3");
    assert_eq!(takers(&outcome), [(7, Some(Aggressor::Seller)), (0, None)]);
    read("deribit_liquidations_2026-07-13_A-PERP.csv", &trades).fails(&["Tardis's liquidations"]);

    let quotes = format!("{head},ask_amount,ask_price,bid_price,bid_amount\n{row},3,1.6,1.5,2\n{row},,,1.5,2\n");
    read("book_ticker", &quotes).gives("CRYPTO/deribit/A-PERP 1.5x2 1.6x3, CRYPTO/deribit/A-PERP 1.5x2 -x0");
    let chain = format!(
        "{head},type,strike_price,last_price,bid_price,bid_amount,ask_price,ask_amount,mark_price\n{row},put,9,7,1,2,3,4,2\n"
    );
    read("chain", &chain).gives("CRYPTO/deribit/A-PERP 1x2 3x4");

    let json = |kind| {
        let times = format!(r#""timestamp":"{AT}Z","localTimestamp":"{AT}Z""#);
        format!("{{\"type\":\"{kind}\",\"symbol\":\"A\",\"exchange\":\"x\",\"price\":1,\"amount\":2,{times}}}\n")
    };
    read("machine", &(json("liquidation") + &json("trade"))).gives("CRYPTO/x/A trade 1x2").says("liquidations");
}

#[test]
fn wrds_may_have_a_type_or_seconds_after_midnight() {
    read("wct", "date,time_m,sym_root,price,size,type\n2026-07-13,10:00:00.1,A,1,2,T\n")
        .is(&[&format!("{AT} EQ/US/ALL/A trade 1x2")]);
    let text = "date,time_m,sym_root,price,size\n2026-07-13,34201.1,A,1,2\n";
    read("sas", text).fails(&["--time-unit"]);
    read_with("sas", text, |options| options.time_unit = "s".parse().ok()).is(&["2026-07-13T13:30:01.1 A trade 1x2"]);
}

#[test]
fn taqs_trailer_moves_with_its_columns() {
    let text = |count| {
        format!("Trade Price|Sale Condition|Symbol|Exchange|Time\n1|@|A|N|100000100000000\n||{count}|20260713|END\n")
    };
    assert!(read("taq_20260713", &text(1)).gives("EQ/US/N/A trade 1x-").gaps.is_empty());
    read("taq_20260713", &text(2)).says("counts 2 rows");
}

#[test]
fn taq_saved_as_json_keeps_its_trailer() {
    let row = |time| format!(r#"{{"Time":"{time}","Symbol":"A","Sale Condition":"@","Trade Price":1}}"#) + "\n";
    read("taq_20260713", &(row("100000100000000") + &row("END"))).is(&[&format!("{AT} EQ/US/ALL/A trade 1x-")]);
}

#[test]
fn databentos_trades_survive_being_taken_for_booleans() {
    let text =
        format!("ts_event,rtype,publisher_id,instrument_id,action,price,size,symbol\n{AT}Z,0,2,7,true,1.5,2,A\n");
    read("saved", &text).is(&[&format!("{AT} EQ/US/ALL/A trade 1.5x2")]);
}

#[test]
fn lobsters_prices_may_have_been_divided() {
    let (name, text) = ("A_2026-07-13_0_0_message_1.csv", "36000.1,4,501,15,41.2,1\n");
    read(name, text).fails(&["--scale price=1"]);
    read_with(name, text, |options| options.price_scale = "1".parse().ok()).is(&[&format!("{AT} A trade 41.2x15")]);
}

#[test]
fn lobster_gives_trades_and_halts() {
    let rows = [
        "36000.1,1,501,40,412000,1",
        "36000.199999999997,4,501,15,412000,1",
        "36000.300000000003,5,0,7,412050,-1",
        "36000.4,6,-1,900,412100,-1",
        "36000.5,3,501,25,412000,1",
        "36001,7,0,0,-1,-1",
        "36002,7,0,0,0,-1",
        "36003,7,0,0,1,-1",
    ];
    let header = "Time,Type,Order ID,Size,Price,Direction\n";
    let numbered: String = rows.iter().enumerate().map(|(at, row)| format!("{at},{row}\n")).collect();
    for text in [
        rows.join("\n"),
        rows.join(",null\n") + ",null\n",
        header.to_owned() + &rows.join("\n"),
        format!(",{header}{numbered}"),
        format!(",0,1,2,3,4,5\n{numbered}"),
        numbered,
    ] {
        let outcome = read("A_2026-07-13_34200000_57600000_message_10.csv", &text);
        outcome.says("LOBSTER's orders").says("noise, read to the nanosecond: 2").is(&[
            "2026-07-13T14:00:00.2 EQ/US/NASDAQ/A trade 41.2x15",
            "2026-07-13T14:00:00.3 EQ/US/NASDAQ/A trade 41.205x7",
            "2026-07-13T14:00:00.4 EQ/US/NASDAQ/A trade 41.21x900 flags 16",
            "2026-07-13T14:00:01 EQ/US/NASDAQ/A Halted",
            "2026-07-13T14:00:02 EQ/US/NASDAQ/A QuotesOnly",
            "2026-07-13T14:00:03 EQ/US/NASDAQ/A Trading",
        ]);
        assert_eq!(takers(&outcome), [(0, Some(Aggressor::Seller)), (0, Some(Aggressor::Buyer)), (0, None)]);
    }
}

#[test]
fn metatrader_keeps_what_did_not_change() {
    let export = |header: &str, rows: &[&str]| {
        let rows: String = rows.iter().map(|row| format!("2026.07.13,14:00:00.100,{row}\n")).collect();
        format!("<DATE>,<TIME>,<BID>,<ASK>,<LAST>,<VOLUME>{header}\n{rows}").replace(',', "\t")
    };
    let name = "EURUSDm_202607130000_202607132359.csv";
    for text in [
        export(",<FLAGS>", &["1.1,1.3,,,6", "1.2,,,,130", ",1.4,,,100", ",,,,128"]),
        export("", &["1.1,1.3,,", "1.2,,0.0,0", ",1.4,,"]),
    ] {
        read(name, &text).says("broker's clock").is(&["1.1x- 1.3x-", "1.2x- 1.3x-", "1.2x- 1.4x-"]
            .map(|quote| format!("{AT} FX/ALL/EURUSDm {quote}"))
            .each_ref()
            .map(String::as_str));
    }
    let outcome = read_as("W", &export(",<FLAGS>", &["5,6,,,6", ",,6,3,56", ",,,2,80", "4,,5,1,122"]));
    outcome.gives(
        &["5x- 6x-", "trade 6x3", "trade 6x2", "4x- 6x-", "trade 5x1"].map(|it| format!("OTHER/ALL/W {it}")).join(", "),
    );
    assert_eq!(takers(&outcome), [(0, Some(Aggressor::Buyer)), (0, Some(Aggressor::Seller)), (0, None)]);

    read_as("W", &export(",<FLAGS>", &["5,6,6,3,56", ",,7,,40", "4,,,,2"]))
        .gives("OTHER/ALL/W trade 6x3, OTHER/ALL/W trade 7x3, OTHER/ALL/W 4x- 6x-");

    let row = |flags| format!("1783951200,5,6,6,3,{MS},{flags},3.5\n");
    let text = format!("time,bid,ask,last,volume,time_msc,flags,volume_real\n{}{}", row(1158), row(56));
    read_as("BTCUSD", &text)
        .is(&[&format!("{AT} CRYPTO/ALL/BTCUSD 5x- 6x-"), &format!("{AT} CRYPTO/ALL/BTCUSD trade 6x3.5")]);
    read_with("EURUSD", &text, |options| options.timezone = "Europe/Athens".parse().ok())
        .is(&["2026-07-13T11:00:00.1 EURUSD 5x- 6x-", "2026-07-13T11:00:00.1 EURUSD trade 6x3.5"]);
    read_as("W", &export("", &[",,6,3", ",,,2"])).gives("OTHER/ALL/W trade 6x3, OTHER/ALL/W trade 6x2");
}

#[test]
fn refinitiv_keeps_what_did_not_change() {
    let header = "#RIC,Domain,Date-Time,GMT Offset,Type,Price,Volume,Bid Price,Bid Size,Ask Price,Ask Size,Qualifiers,\
                  Original Price,Original Volume";
    let rows = [
        ("Quote,,,1,2,3,4,,,", "1x2 3x4"),
        ("Quote,,,,5,,,,,", "1x5 3x4"),
        ("Quote,,,,,,,B[IMB_SIDE],,", ""),
        ("Auction,2,900,,,,,,,", ""),
        ("Trade,2,7,1,5,3,4,@F I[GV4_TEXT];ODD[IRGCOND],,", "trade 2x7 flags 10"),
        ("Trade,9,8,,,,,@  W[LSTSALCOND],,", "trade 9x8 flags 32"),
        ("Trade,9,8,,,,,@  W[IRGSALCOND],,", "trade 9x8 flags 32"),
        ("Trade,,8,,,,,,,", ""),
        ("Correction,,,,,,,,2,7", "cancel #0 2x7"),
        ("Correction,0,,,,,,,,", ""),
        ("Mkt. Condition,,,,,,,,,", ""),
        ("Quote,,,,,0,0,,,", "1x5 -x0"),
    ];
    let text: String = rows.iter().map(|(row, _)| format!("\nA.N,Market Price,{AT}Z,-4,{row}")).collect();
    let wanted: Vec<_> =
        rows.iter().filter(|row| !row.1.is_empty()).map(|row| format!("EQ/US/ALL/A.N {}", row.1)).collect();
    read("report", &(header.to_owned() + &text)).gives(&wanted.join(", ")).says("of no trade, passed over: 1");
    for (more, cells, cure) in [("", "2,7", "export"), ("", ",", "export"), (",Original Price", "2,7,", "fill in")] {
        let text = format!("#RIC,Date-Time,Type,Price,Volume{more}\nA.N,{AT}Z,Correction,{cells}\n");
        read("report", &text).fails(&["line 2", "which trade it corrects", cure]);
    }

    for (names, time) in [
        ("Date[G],Time[G]", "13-JUL-2026,14:00:00.100"),
        ("Date[L],Time[L]", "20260713,19:30:00.100"),
        ("Date-Time", "2026-07-13T19:30:00.100000000+05:30"),
    ] {
        let text = format!("#RIC,{names},GMT Offset,Type,Price,Volume\nA.NS,{time},+5.5,Trade,1,2\n");
        read("report", &text).is(&[&format!("{AT} EQ/IN/ALL/A.NS trade 1x2")]);
    }
}

#[test]
fn a_corrected_trade_has_its_first_time_or_else_sets_no_price() {
    let trade = |symbol, id| format!(r#"{{"T":"t","S":"{symbol}","i":{id},"p":1,"s":2,"t":"{AT}{id}Z"}}"#);
    let correction = |old, new| {
        format!(r#"{{"T":"c","S":"A","oi":{old},"op":1,"os":2,"ci":{new},"cp":3,"cs":2,"t":"2026-07-13T19:00:00Z"}}"#)
    };
    let rows = [trade("A", 1), trade("A", 2), trade("B", 3), correction(1, 4), correction(4, 5), correction(3, 6)];
    let outcome = read_with("stream", rows.join("\n"), |_| {});
    let trades = Vec::from_iter(outcome.says("first time is not known").lines.iter().skip(4).step_by(2).cloned());
    let corrected = format!("{AT}1 A trade 3x2");
    assert_eq!(trades, [&corrected, &corrected, "2026-07-13T19:00:00 A trade 3x2 flags 32"]);

    let header = "#RIC,Date-Time,Type,Price,Volume,Original Price,Original Volume";
    for (cells, trade) in [("3,", ", A trade 3x2"), (",5", ", A trade 1x5"), (",2", ""), (",", "")] {
        let text = format!("{header}\nA,{AT}Z,Trade,1,2,,\nA,{AT}Z,Correction,{cells},1,2\n");
        read_with("report", text, |_| {}).gives(&format!("A trade 1x2, A cancel #0 1x2{trade}"));
    }
    let text = format!("{header}\nA,{AT}Z,Trade,1,2,,\nA,2026-07-13T19:00:00Z,Correction,3,2,1,2\n");
    read_with("report", text, |_| {}).is(&[
        &format!("{AT} A trade 1x2"),
        "2026-07-13T19:00:00 A cancel #0 1x2",
        &format!("{AT} A trade 3x2"),
    ]);
}

#[test]
fn refinitivs_local_times_need_an_offset_or_a_zone() {
    let with = "#RIC,Date[L],Time[L],GMT Offset,Type,Price\nA.T,20260713,23:00:00.1,+9,Trade,1\n";
    let without = with.replace("GMT Offset,", "").replace("+9,", "");
    read("report", &without).fails(&["--timezone"]);
    for text in [with, &without] {
        let outcome = read_with("report", text, |o| o.timezone = Some("Asia/Tokyo".parse().unwrap()));
        outcome.is(&[&format!("{AT} A.T trade 1x-")]);
    }
}

#[test]
fn a_ric_shows_its_market() {
    for (ric, start) in [
        ("A.OQ", "EQ/US"),
        ("A", "EQ/US"),
        ("A.L", "EQ/GB"),
        ("7203.T", "EQ/JP"),
        ("A.QQ^K20", "EQ/ALL"),
        ("EUR=", "FX"),
        ("EURGBP=R", "FX"),
        ("ESc1", "FUT/ALL"),
        ("CLZ26^2", "FUT/ALL"),
        (".SPX", "INDEX/ALL"),
        ("AG172615000.U", "OPT/US"),
        ("US10YT=RR", "OTHER"),
    ] {
        let text = format!("#RIC,Date-Time,Type,Price,Volume\n{ric},{AT}Z,Trade,1,2\n");
        read("report", &text).gives(&format!("{start}/ALL/{ric} trade 1x2"));
    }
}

#[test]
fn the_nbbo_file_gives_the_national_best() {
    for text in [
        "Time|Exchange|Symbol|Bid_Price|Bid_Size|Offer_Price|Offer_Size|Quote_Condition|Best_Bid_Price|Best_Bid_Size|\
         Best_Offer_Price|Best_Offer_Size\n100000100000000|K|A|0|0|9|9|L|1|2|3|4\n",
        "DATE,TIME_M,EX,SYM_ROOT,BID,ASK,BEST_BID,BEST_BIDSIZ,BEST_ASK,BEST_ASKSIZ\n20260713,10:00:00.1,K,A,0.5,9,1,2,3,4\n",
        "date,time_m,sym_root,best_bid,best_bidsizeshares,best_ask,best_asksizeshares\n2026-07-13,10:00:00.1,A,1,2,3,4\n",
    ] {
        read("20260713", text).is(&[&format!("{AT} EQ/US/ALL/A 1x2 3x4")]).says("NBBO file");
    }
}

#[test]
fn what_is_no_stock_has_another_topic_at_polygon_and_alpaca() {
    let option = "A260717C00150000";
    for (text, wanted) in [
        (
            format!("ticker,conditions,exchange,price,sip_timestamp,size\nO:{option},209,302,1,{NS},2\n"),
            format!("OPT/US/302/O:{option} trade 1x2"),
        ),
        (
            format!("ticker,conditions,exchange,id,participant_timestamp,price,size\nX:A-USD,2,1,7,{NS},1,2\n"),
            "CRYPTO/1/X:A-USD trade 1x2".into(),
        ),
        (
            format!(
                "ticker,ask_exchange,ask_price,bid_exchange,bid_price,participant_timestamp\nC:EUR-USD,48,2,48,1,{NS}\n"
            ),
            "FX/ALL/C:EUR-USD 1x- 2x-".into(),
        ),
        (
            format!("ticker,timestamp,price,size,correction,exchange,session_end_date\nESU6,{NS},1,2,0,4,2026-07-14\n"),
            "FUT/US/4/ESU6 trade 1x2".into(),
        ),
        (
            format!(r#"[{{"ev":"XT","pair":"A-USD","p":1,"t":{MS},"s":2,"c":[2],"x":1}}]"#),
            "CRYPTO/1/A-USD trade 1x2".into(),
        ),
        (
            format!(r#"[{{"ev":"XQ","pair":"A-USD","bp":1,"bs":2,"ap":3,"as":4,"t":{MS},"x":1}}]"#),
            "CRYPTO/1/A-USD 1x2 3x4".into(),
        ),
        (format!(r#"[{{"ev":"C","p":"EUR/USD","x":48,"a":2,"b":1,"t":{MS}}}]"#), "FX/ALL/EUR.USD 1x- 2x-".into()),
        (
            format!(r#"[{{"T":"t","S":"A/USD","p":1,"s":2,"t":"{AT}Z","tks":"B"}}]"#),
            "CRYPTO/ALL/A.USD trade 1x2".into(),
        ),
        (
            format!(r#"[{{"T":"t","S":"{option}","p":1,"s":2,"t":"{AT}Z","x":"N","c":"I"}}]"#),
            format!("OPT/US/N/{option} trade 1x2"),
        ),
    ] {
        let outcome = read("saved", &text);
        outcome.is(&[&format!("{AT} {wanted}")]);
        if wanted.starts_with("CRYPTO") {
            assert!(takers(&outcome).iter().all(|&(_, side)| side == Some(Aggressor::Buyer)));
        }
    }
}

#[test]
fn polygons_replies_are_pages_of_rows() {
    let (trade, quote) = ("EQ/US/4/A trade 1x2", "EQ/US/ALL/A 1x2 3x4");
    for (symbol, row, wanted) in [
        ("A", format!(r#""exchange":4,"participant_timestamp":1,"price":1,"sip_timestamp":{NS},"size":2"#), trade),
        (
            "A",
            format!(r#""ask_price":3,"ask_size":4,"bid_price":1,"bid_size":2,"conditions":[1],"sip_timestamp":{NS}"#),
            quote,
        ),
        ("A", format!(r#""t":{NS},"y":1,"q":5,"x":4,"p":1,"s":2,"c":[0],"z":3"#), trade),
        ("A", format!(r#""t":{NS},"q":5,"x":4,"X":8,"p":1,"s":2,"P":3,"S":4,"c":[1]"#), quote),
        ("O:A", format!(r#""exchange":4,"price":1,"sip_timestamp":{NS},"size":2"#), "OPT/US/4/O:A trade 1x2"),
        (
            "A",
            format!(r#""conditions":[2],"exchange":1,"participant_timestamp":{NS},"price":1,"size":2"#),
            "CRYPTO/1/A trade 1x2",
        ),
        (
            "A",
            format!(r#""ask_exchange":48,"ask_price":3,"bid_exchange":48,"bid_price":1,"participant_timestamp":{NS}"#),
            "FX/ALL/A 1x- 3x-",
        ),
    ] {
        let page =
            read_as(symbol, &format!(r#"{{"results":[{{{row}}}],"status":"OK","next_url":"https://example.com/2"}}"#));
        page.is(&[&format!("{AT} {wanted}")]).says("only one page");
        let whole = read_as(symbol, &format!("{{\n \"status\": \"OK\",\n \"results\": [\n  {{{row}}}\n ]\n}}\n"));
        assert!(!whole.gives(wanted).summary.to_string().contains("page"));
    }
    let row = format!(r#""t":{NS},"q":5,"x":4,"p":1,"s":2"#);
    let replies = ["A", "B"].map(|ticker| format!(r#"{{"ticker":"{ticker}","results":[{{{row}}}]}}"#));
    read("replies", &replies.join("\n")).gives("EQ/US/4/A trade 1x2, EQ/US/4/B trade 1x2");
    read("last", &format!(r#"{{"request_id":"1","results":{{"T":"A",{row}}},"status":"OK"}}"#)).gives(trade);
    read_as("A", r#"{"status":"ERROR","request_id":"1","error":"no key"}"#).fails(&["the request failed"]);
}

#[test]
fn bars_and_the_like_are_refused_by_name() {
    let kline = format!("{MS},1,2,1,2,9,{MS},9,3,1,1,0\n");
    let kline_names = "open_time,open,high,low,close,volume,close_time,quote_volume,count,a,b,ignore";
    let report = "#RIC,Domain,Date-Time,GMT Offset,Type";
    for (name, text, words) in [
        ("AUSDT-1m-2026-07-13.csv", kline.clone(), "Binance's klines"),
        ("A", format!("{kline_names}\n{kline}"), "Binance's klines"),
        ("A", "timestamp,percentage,depth,notional\n2026-07-13,-5,1,2\n".into(), "Binance's bookDepth"),
        (
            "A",
            format!("time,side,original_quantity,price,average_price,order_status\n{MS},BUY,1,2,2,FILLED\n"),
            "liquidationSnapshot",
        ),
        (
            "A",
            format!("ticker,volume,open,close,high,low,window_start,transactions\nA,1,2,2,2,2,{NS},1\n"),
            "Polygon's aggregates",
        ),
        (
            "A",
            format!(r#"{{"ticker":"A","queryCount":1,"results":[{{"v":1,"o":1,"c":1,"h":1,"l":1,"t":{MS}}}]}}"#),
            "Polygon's aggregates",
        ),
        ("A", format!(r#"{{"results":[{{"T":"A","v":1,"o":1,"c":1,"h":1,"l":1,"t":{MS}}}]}}"#), "Polygon's aggregates"),
        (
            "A",
            format!("exchange,symbol,timestamp,local_timestamp,funding_rate,last_price\nx,A,{MS},{MS},0.1,2\n"),
            "derivative_ticker",
        ),
        ("A_2026-07-13_34200000_57600000_orderbook_1.csv", "412100,5,412000,7\n".into(), "LOBSTER's orderbook"),
        (
            "A",
            "<DATE>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\n2026.07.13\t1\t1\t1\t1\t5\n".into(),
            "MetaTrader 5's rates",
        ),
        (
            "A",
            format!("{report},Open,Last,Volume\nA.N,Market Price,{AT}Z,-4,Intraday 1Min,1,2,3\n"),
            "Refinitiv's summaries",
        ),
        ("A", format!("{report},FID Name,FID Value\nA.N,Market Price,{AT}Z,-4,Raw,,\n"), "Refinitiv's raw"),
    ] {
        assert!(read(name, &text).fails(&[words]).lines.is_empty());
    }
}

#[test]
fn layouts_are_known_under_the_names_that_r_gives_their_columns() {
    let text = "X.DATE.,X.TIME.,X.BID.,X.ASK.,X.LAST.,X.VOLUME.,X.FLAGS.\n\
                2026.07.13,14:00:00,1,2,NA,NA,6\n2026.07.13,14:00:01,NA,3,NA,NA,4\n";
    read_as("EURUSD", text).gives("FX/ALL/EURUSD 1x- 2x-, FX/ALL/EURUSD 1x- 3x-");
    let text = "X.RIC,Date.G.,Time.G.,Type,Price,Volume\nVOD.L,13-JUL-2026,14:00:00,Trade,5,7\n";
    read("saved", text).gives("EQ/GB/ALL/VOD.L trade 5x7");
}

#[test]
fn a_number_before_each_row_makes_no_other_layout_and_no_bad_trailer() {
    read("AUSDT-trades-2026-07-13.csv", &format!("1,7,4.1,0.5,2.05,{MS},True,True\n")).fails(&["--columns"]);
    let taq = |count| {
        let text = ",Time,Exchange,Symbol,Sale Condition,Trade Volume,Trade Price\n0,100000000000000,N,A,,7,5\n";
        read("taq_20260713.csv", &format!("{text}1,END,20260713,{count},,,\n"))
    };
    assert!(taq(1).gives("EQ/US/N/A trade 5x7").gaps.is_empty());
    assert_eq!(taq(2).gaps.len(), 1);
}
