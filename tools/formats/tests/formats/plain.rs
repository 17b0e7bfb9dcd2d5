//! A table of no known layout is read right or refused, and each cure that a refusal names works.

use tickcast_formats::{Blank, InputOptions};

use crate::support::{Outcome, read, read_with};

/// Rows of `A`, each with a time.
fn table(header: &str, rows: &[&str]) -> String {
    let rows: String = rows.iter().map(|row| format!("2026-07-13T12:00:00Z,A,{row}\n")).collect();
    format!("time,symbol,{header}\n{rows}")
}

fn mapped(text: &str, mappings: &[&str]) -> Outcome {
    read_with("t", text, |options| options.mappings = mappings.iter().map(|it| it.parse().unwrap()).collect())
}

fn blank(text: &str, blank: Blank) -> Outcome {
    read_with("t", text, |options| options.blank = Some(blank))
}

#[test]
fn a_row_that_may_be_no_trade_stops_the_run_until_its_cure_is_given() {
    for (names, cells) in [
        ("level", "2"),
        ("is_bid", "true"),
        ("order_id,side", "7,buy"),
        ("high,low", "6,4"),
        ("status", "rejected"),
        ("cancelled", "true"),
        ("Is Deleted", "1"),
        ("type,action", "stock,new"),
        ("tick_type", "BID"),
        ("remark", "Cancelled"),
        ("side", "ask"),
        ("side", "a"),
        ("side,level", "bid,1"),
        ("correction", "Y"),
        ("open,close", "6,4"),
        ("was_cancelled", "yes"),
        ("cond", "M"),
        ("specialConditions", "   Q"),
        ("Sales Condition", "Q"),
        ("Exclude Record Flag", "X"),
        ("side,Level No", "buy,2"),
        ("side,rank", "buy,2"),
        ("side,remaining", "buy,1"),
        ("tif", "GTC"),
        ("side,status", "buy,open"),
        ("side,type", "buy,limit"),
        ("is_valid", "false"),
        ("field", "BID_PRICE"),
        ("tick_type", "Best Ask"),
        ("row_type", "quote"),
        ("price_type", "settlement"),
        ("flag", "CXL"),
        ("msg", "A"),
        ("quote_type", "B"),
        ("TickType", "1"),
        ("Rec Type", "Q"),
    ] {
        let text = table(&format!("price,size,{names}"), &[&format!("5,1,{cells}")]);
        let refused = read_with("t", &text, |options| options.skip_bad_rows = true);
        assert!(refused.fails(&["line 2", "add --column "]).lines.is_empty());
        let error = refused.error.unwrap();
        let cure: Vec<_> = error.rsplit_once("add --column ").unwrap().1.split(" --column ").collect();
        mapped(&text, &cure).gives("A trade 5x1");
    }
    let removal = table("side,price,size", &["buy,5,0.0"]);
    read("t", &removal).fails(&["removed", "--column kind="]);
    mapped(&removal, &["kind="]).gives("A trade 5x0");
    mapped(&table("price,cond", &["5,M"]), &["conditions=cond"]).gives("A Close 5x-");
    read("t", "time,exchange,symbol,trade_price,trade_volume,level\n2026-07-13,N,A,5,1,2\n").fails(&["depth"]);
    read("t", r#"{"time":"2026-07-13","symbol":"A","price":5,"level":2}"#).fails(&["depth", "--column kind="]);
}

#[test]
fn a_row_that_may_be_no_quote_stops_the_run() {
    for (name, cell) in
        [("level", "2"), ("firm", "N"), ("action", "delete"), ("status", "indicative"), ("type", "depth")]
    {
        let text = table(&format!("bid,ask,{name}"), &[&format!("1,2,{cell}")]);
        read("t", &text).fails(&[name, "--column kind="]);
        mapped(&text, &["kind="]).gives("A 1x- 2x-");
    }
    let bars = table("open,high,low,close,volume", &["1,2,1,2,9"]);
    read("t", &bars).fails(&["bars", "--column price=NAME --column kind="]);
    mapped(&bars, &["price=close", "kind="]).gives("A trade 2x9");
}

#[test]
fn harmless_columns_are_ignored_and_named() {
    let names = "price,size,status,cancelled,order_id,trade_id,note,type,currency";
    read("t", table(names, &["5,1,OK,false,7,8,hello,None,USD"]))
        .gives("A trade 5x1")
        .says("the layout is a plain table")
        .says(r#"ignore these columns: "status", "cancelled", "order_id", "note", "currency""#);
    read("t", table("bid,ask,high,low,last,volume,bid_price_2,side", &["1,2,3,1,2,9,0.5,bid"])).gives("A 1x- 2x-");
}

#[test]
fn what_only_resembles_a_doubt_is_read() {
    let names = "price,size,side,type,id,tif,valid,underlying";
    read("t", table(names, &["5,1,buy,limit,7,GTC,true,BIDU", "5,2,sell,STK,8,DAY,1,Askari"]))
        .gives("A trade 5x1, A trade 5x2");
    read("t", table("price,status", &["5,open"])).gives("A trade 5x-");
    read("t", table("price,msg,option_type", &["5,T,C", "6,,P"])).gives("A trade 5x-, A trade 6x-");
    read("t", table("bid,ask,quote_type", &["1,2,R"])).gives("A 1x- 2x-");
}

#[test]
fn a_column_of_our_own_is_called_ignored_only_if_a_quote_or_a_trade_has_it() {
    let line = |kind| {
        format!(
            r#"{{"kind":"{kind}","time":"2026-07-13","symbol":"A","side":"buy","price":1,"size":2,"last":true,"note":1}}"#
        )
    };
    let level = read("t", line("level").replace("buy", "bid"));
    level.gives("A bid 1x2").says("tickcast's kinds").says(r#"columns: "note""#);
    assert!(!level.summary.to_string().contains(r#""last""#), "{level:#?}");
    read("t", line("trade")).gives("A trade 1x2").says(r#"columns: "last""#);
}

#[test]
fn zeros_that_fill_half_a_row_are_no_trade_and_no_quote() {
    read("t", table("bid,ask,price,size", &["1,2,0,0", "0.0,0.0,5,1", "1,2,5,1", "0,0,0,0", "1,2,0,3"]))
        .gives("A 1x- 2x-, A trade 5x1, A 1x- 2x-, A trade 5x1, A -x0 -x0, A 1x- 2x-, A trade 0x3");
    let nothing = table("price,size", &["0,0"]);
    read("t", &nothing).fails(&["nothing traded", "--column kind="]);
    mapped(&nothing, &["kind="]).gives("A trade 0x0");
}

#[test]
fn a_row_with_only_a_last_price_names_the_option_that_reads_it() {
    let text = table("bid,ask,last", &["1,2,", ",,5"]);
    read("t", &text).fails(&["line 3", "--column price=NAME"]);
    mapped(&text, &["price=last"]).gives("A 1x- 2x-, A trade 5x-");
}

#[test]
fn a_bid_in_the_kind_column_is_not_cured_by_ignoring_it() {
    let refused = read("t", table("type,price", &["TRADE,5", "BEST_BID,4"]));
    assert!(!refused.fails(&["line 3", "one side of a book"]).error.as_ref().unwrap().contains("--column"));
    let refused = read("t", table("type,price", &["TRADE,5", "TRADE NB,4"]));
    assert!(!refused.fails(&["line 3", "its vendor"]).error.as_ref().unwrap().contains("--column"));
}

#[test]
fn the_quote_of_numbered_levels_is_the_best() {
    let level = |at| format!("bid_price_{at},bid_size_{at},ask_price_{at},ask_size_{at}");
    for (best, next) in [(0, 1), (1, 2)] {
        read("t", table(&format!("{},{}", level(next), level(best)), &["9,1,12,2,10,3,11,4"])).gives("A 10x3 11x4");
    }
    read("t", table("BidPrice1,BidVolume1,AskPrice1,AskVolume1", &["10,3,11,4"])).gives("A 10x3 11x4");
    read("t", table("bid0,ask0,bid1,ask1,bid_size_1", &["10,11,9,12,7"])).gives("A 10x- 11x-");
}

#[test]
fn tables_are_read_as_r_pandas_and_mysql_leave_them() {
    read("t", table("Bid..USD.,Ask..USD.", &["1,2"])).gives("A 1x- 2x-");
    read("t", "date,time,symbol,price\n20260713.0,12:00:00,A,5\n").is(&["2026-07-13T12:00:00 A trade 5x-"]);
    read("t", "+--+\n| time | symbol | price |\n+--+\n| 2026-07-13 | A | 5 |\n+--+\n").gives("A trade 5x-");
}

#[test]
fn a_kind_column_settles_what_a_row_is() {
    for name in ["kind", "type"] {
        read("t", table(&format!("{name},price,size,level,status"), &["trade,5,1,2,odd"]))
            .gives("A trade 5x1")
            .says(r#"ignore these columns: "level", "status""#);
    }
    mapped(&table("what,price,level", &["trade,5,2"]), &["kind=what"]).gives("A trade 5x-");
}

#[test]
fn a_trade_by_hand_keeps_our_flags_and_no_others() {
    read("t", table("kind,price,flags", &["trade,5,no_price", "trade,5,64", "trade,5,XY"]))
        .gives("A trade 5x- flags 32, A trade 5x-, A trade 5x-");
}

#[test]
fn a_blank_side_needs_an_option_once_it_could_mean_unchanged() {
    let names = "bid,bid_size,ask,ask_size";
    let text = table(names, &["1,5,2,6", ",,3,", ",7,,", ",0,,", ",,4,8"]);
    assert_eq!(read("t", &text).fails(&["line 3", "--blank empty", "--blank unchanged"]).lines.len(), 1);
    blank(&text, Blank::Empty).gives("A 1x5 2x6, A -x0 3x-, A -x0 -x0, A -x0 -x0, A -x0 4x8");
    blank(&text, Blank::Unchanged).gives("A 1x5 2x6, A 1x5 3x6, A 1x7 3x6, A -x0 3x6, A -x0 4x8");
    read("t", table(names, &[",,2,6", "1,5,2,6", ",0,2,6", "NA,,2,6"]))
        .gives("A -x0 2x6, A 1x5 2x6, A -x0 2x6, A -x0 2x6");

    let json = |rest: &str| format!("{{\"time\":\"2026-07-13\",\"symbol\":\"A\",{rest}}}\n");
    let first = json(r#""bid":1,"ask":2"#);
    read("t", first.clone() + &json(r#""bid":null,"ask":3"#)).gives("A 1x- 2x-, A -x0 3x-");
    read("t", first.clone() + &json(r#""ask":3"#)).fails(&["line 2", "no bid", "--blank"]);
    blank(&(first + &json(r#""ask":3"#)), Blank::Unchanged).gives("A 1x- 2x-, A 1x- 3x-");
}

#[test]
fn an_unchanged_side_is_its_own_topics_and_does_not_outlive_a_skipped_row() {
    let header = "time,symbol,bid,ask\n";
    let text = format!(
        "{header}2026-07-13,A,1,2\n2026-07-13,B,,9\n{header}2026-07-13,A,,3\n2026-07-13,A,x,\n2026-07-13,A,,4\n"
    );
    let options = |options: &mut InputOptions| {
        options.blank = Some(Blank::Unchanged);
        options.skip_bad_rows = true;
    };
    read_with("t", text, options).gives("A 1x- 2x-, B -x0 9x-, A 1x- 3x-, A -x0 4x-");
}

#[test]
fn a_name_that_is_not_plainly_a_symbol_gives_none() {
    let text = "time,price\n2026-07-13,5\n";
    read("trades.csv", text).fails(&["--symbol"]);
    read_with("trades.csv", text, |options| options.symbol = Some("A".into())).gives("A trade 5x-");
    read("IBM_trades_2026-07-13.csv", text).gives("IBM trade 5x-").says("the symbol is IBM");
}

#[test]
fn rows_that_give_nothing_are_a_failure() {
    read("t", table("type,price", &["heartbeat,"])).fails(&["nothing was read"]);
    read("t", r#"[{"T":"b","S":"A","o":1,"c":2,"t":"2026-07-13T12:00:00Z"}]"#).fails(&["nothing was read"]);
    read_with("t", table("price", &["x"]), |options| options.skip_bad_rows = true).fails(&["every one is bad"]);
    read("t", table("price", &[])).is(&[]);
}

#[test]
fn a_mapping_with_no_effect_is_a_failure() {
    let quotes = table("bid,ask,n", &["1,2,3"]);
    for mappings in [&["size=n"][..], &["venue=n"], &["venue="], &["bid=n", "bid=3"], &["conditions=n"]] {
        assert!(mapped(&quotes, mappings).fails(&[mappings[0], "no effect"]).lines.is_empty());
    }
    mapped("DBN\x03\0\0\0\0", &["price=n"]).fails(&["no effect", "DBN has no columns"]);
    let with_topic = "time,topic,name,price\n2026-07-13,B,A,5\n";
    mapped(with_topic, &["symbol=name"]).fails(&["--column topic="]);
    mapped(with_topic, &["symbol=name", "topic="]).gives("A trade 5x-");
    let json = "{\"time\":\"2026-07-13\",\"symbol\":\"A\",\"bid\":1,\"ask\":2}\n\
                {\"time\":\"2026-07-13\",\"symbol\":\"A\",\"price\":5,\"n\":3}\n";
    mapped(json, &["size=n"]).gives("A 1x- 2x-, A trade 5x3");
    mapped(json, &["size=m"]).fails(&["size=m", "no effect"]);
}

#[test]
fn a_total_is_never_a_quote() {
    let names = "bid,bid_size,ask,ask_size";
    for total in ["Total,1,5,2,6", "Grand Total,1,5,2,6", "A Total,1,5,2,6", "TOTAL,,5,,6"] {
        let text = table(names, &["1,5,2,6"]) + &format!("2026-07-13T12:00:00Z,{total}\n");
        read("t", text).gives("A 1x5 2x6").says("totals, passed over: 1");
    }
    read("t", "time,symbol,bid,ask\n2026-07-13,TOTAL,1,2\n2026-07-13,SUM,1,2\n").gives("TOTAL 1x- 2x-, SUM 1x- 2x-");
    let live = "symbol,bid,ask\nA,1,2\nTOTAL,1,2\nAverage,1,2\n";
    read_with("-", live, |options| options.stamps_arrival = true).gives("A 1x- 2x-").says("totals, passed over: 2");
}

#[test]
fn the_summary_hides_no_assumption() {
    let line =
        |number| format!("{{\"time\":\"2026-07-13\",\"symbol\":\"A\",\"price\":5,\"size\":1,\"n{number}\":0}}\n");
    read("t", (0..30).map(line).collect::<String>()).says("\"n0\"").says("\"n29\"").says("in UTC");
}

#[test]
fn the_rows_of_a_reply_are_its_results() {
    let row = r#"{"time":"2026-07-13","symbol":"A","price":5}"#;
    let text = format!(
        "{{\"status\":\"OK\",\n\"results\":[{row},\n{row}],\n\"next_url\":\"x\"}}\n{{\"results\":[]}}\n{row}\n"
    );
    read("t", &text).gives("A trade 5x-, A trade 5x-, A trade 5x-").says("next_url");
    read("t", text + "{x\n").fails(&["line 7"]);
    read("t", format!("{{\"results\":[{row}")).says("cut short");
}

#[test]
fn a_reply_may_have_trades_and_quotes() {
    let (trade, quote) = (r#"{"time":"2026-07-13","price":5}"#, r#"{"time":"2026-07-13","bid":1,"ask":2}"#);
    let reply =
        |token| format!(r#"{{"symbol":"A","trades":[{trade}],"n":1,"quotes":[{quote}],"next_page_token":{token}}}"#);
    read("t", reply("\"x\"")).gives("A trade 5x-, A 1x- 2x-").says("one page").says("not read");
    assert!(!read("t", reply("null")).summary.to_string().contains("one page"));
}

#[test]
fn a_table_in_one_object_is_refused_as_that() {
    for text in [r#"{"time":{"0":1783953000},"price":{"0":5}}"#, r#"{"columns":["time"],"data":[[1783953000]]}"#] {
        read("A.json", text).fails(&["a whole table", "records"]);
    }
}

#[test]
fn a_date_is_not_the_time_while_another_column_may_be() {
    for (name, clock) in [("Exch Time", "09:30:01"), ("UpdateTime", "093001"), ("at", "9:30:01")] {
        for date in ["2026-07-13", "20260713", "13 Jul 2026", "2026-07-13 00:00:00"] {
            let text = format!("date,{name},symbol,type,price\n{date},{clock},A,trade,5\n");
            read("t", &text).fails(&[name, "--column time=NAME"]);
            mapped(&text, &[&format!("time={name}")]).is(&["2026-07-13T09:30:01 A trade 5x-"]);
            mapped(&text, &["time=date"]).is(&["2026-07-13T00:00:00 A trade 5x-"]);
        }
    }
    read("t", "date,ms_of_day,symbol,bid,ask\n20260713,34200123,A,1,2\n").fails(&["ms_of_day"]);
    read("t", "date,symbol,price,secid\n2026-07-13,A,5,7\n").gives("A trade 5x-").says("midnight");
    for date in ["2026-07-13 09:30:01", "1783935001", "1783935001000"] {
        read("t", format!("date,symbol,price,ack_time\n{date},A,5,7\n")).is(&["2026-07-13T09:30:01 A trade 5x-"]);
    }
}

#[test]
fn contracts_do_not_share_their_underlyings_topic() {
    for names in ["strike,name", "Expiration,name"] {
        let text = table(&format!("type,bid,ask,{names}"), &["quote,1,2,20260717,A1", "quote,3,4,20260821,A2"]);
        assert!(read("t", &text).fails(&["line 2", "--column symbol=NAME", "--column suffix="]).lines.is_empty());
        mapped(&text, &["symbol=name"]).gives("A1 1x- 2x-, A2 3x- 4x-");
        mapped(&text, &["suffix="]).gives("A 1x- 2x-, A 3x- 4x-");
    }
    mapped(&table("price,expiry", &["5,202609"]), &["suffix=expiry"]).gives("A.202609 trade 5x-");
    read("t", table("price,strike,expiry", &["5,0.0,"])).gives("A trade 5x-");
    read("t", "time,symbol,price,expiry\n2026-07-13,ESU6,5,202609\n").gives("ESU6 trade 5x-");
}

#[test]
fn a_days_volume_is_not_a_trades_size() {
    for name in ["last_traded_quantity", "last_quantity", "Last Sz"] {
        read("t", table(&format!("last_price,volume,{name}"), &["5,9000,3"])).gives("A trade 5x3");
    }
    let text = table("price,volume,LastFillQty", &["5,9000,3"]);
    read("t", &text).fails(&["LastFillQty", "--column size=NAME"]);
    mapped(&text, &["size=LastFillQty"]).gives("A trade 5x3");
    mapped(&text, &["size=volume"]).gives("A trade 5x9000");
    read("t", table("last,volume,tick_size,total_trade_qty", &["5,3,0.01,9"])).gives("A trade 5x3").says("the day's");
}

#[test]
fn an_orders_limit_is_not_its_fills_price_nor_is_money_a_size() {
    for (price, size) in [("LastPx", "ExecQty"), ("Fill Price", "Filled")] {
        let text = table(&format!("price,qty,{price},{size}"), &["5.0,3,5,3.00", "6,9,5,3"]);
        assert_eq!(read("t", &text).fails(&["line 3", price, "--column price=NAME"]).lines.len(), 1);
        mapped(&text, &[&format!("price={price}")]).fails(&[size, "--column size=NAME"]);
        mapped(&text, &[&format!("price={price}"), &format!("size={size}")]).gives("A trade 5x3, A trade 5x3");
    }
    for name in ["units", "No. of shares"] {
        read("t", table(&format!("price,Amount (USD),{name}"), &["5,15,3"])).fails(&[name, "--column size=NAME"]);
    }
    read("t", table("price,amount,units,prev_trade_price", &["5,3,BTC,4"])).gives("A trade 5x3");
}

#[test]
fn a_local_time_is_not_read_as_utc_beside_a_column_that_says_otherwise() {
    let new_york = |options: &mut InputOptions| options.timezone = "ET".parse().ok();
    for (name, cell) in [("timezone", "America/New_York"), ("time_utc", "2026-07-13 14:30:00")] {
        let text = |time| format!("time,{name},symbol,price\n2026-07-13 {time},{cell},A,5\n");
        read("t", text("10:30:00")).fails(&[name, "--timezone"]);
        read_with("t", text("10:30:00"), new_york).is(&["2026-07-13T14:30:00 A trade 5x-"]);
        read("t", text("10:30:00-04:00")).is(&["2026-07-13T14:30:00 A trade 5x-"]);
    }
    let quote = |venue| format!("time,symbol,exchange,bid_price,offer_price\n2026-07-13 10:30:00,A,{venue},1,2\n");
    read("t", quote("LSE")).fails(&["like TAQ's", "--timezone"]);
    for venue in ["N", "NYSE"] {
        read("t", quote(venue)).is(&["2026-07-13T14:30:00 A 1x- 2x-"]);
    }
    for time in ["1970-01-01 14:30:00", "1/1/1970 14:30"] {
        read("t", format!("date,time,symbol,price\n2026-07-13,{time},A,5\n")).is(&["2026-07-13T14:30:00 A trade 5x-"]);
    }
}

#[test]
fn a_desks_own_columns_are_no_obstacle() {
    for (names, cells) in [
        ("EV", "2.5e12"),
        ("52 Week High,52 Week Low,24h volume", "6,4,9"),
        ("order_id,exec_id", "7,E1"),
        ("ex_date", "2026-08-01"),
        ("liquidity", "Removed"),
        ("status", "Cleared"),
        ("country,state", "US,CA"),
        ("action", "BUY_TO_OPEN"),
        ("type", "Common Stock"),
        ("exchange,timestamp,local_timestamp", "NYSE,2026-07-13,2026-07-13"),
    ] {
        read("t", table(&format!("price,size,{names}"), &[&format!("5,1,{cells}")])).gives("A trade 5x1").says("plain");
    }
    read("t", table("price,type", &["5,open"])).fails(&["neither"]);
    read("t", "name,time,symbol,price\nTotal,2026-07-13,TTE,5\nTotal rows,1\n").gives("TTE trade 5x-");
}

#[test]
fn a_pair_is_no_us_stock() {
    for (symbol, topic) in [
        ("BTCUSDT", "CRYPTO/ALL/BTCUSDT"),
        ("PEPE/USDC", "CRYPTO/ALL/PEPE.USDC"),
        ("ETH-USD", "CRYPTO/ALL/ETH-USD"),
        ("ETHBTC", "CRYPTO/ALL/ETHBTC"),
        ("EUR_JPY", "FX/ALL/EUR_JPY"),
        ("eurusd", "FX/ALL/eurusd"),
        ("USD", "EQ/US/ALL/USD"),
        ("BAC.PRL", "EQ/US/ALL/BAC.PRL"),
    ] {
        let text = format!("time,symbol,price\n2026-07-13,{symbol},5\n");
        read_with("t", text, |options| options.topic = Default::default()).gives(&format!("{topic} trade 5x-"));
    }
}

#[test]
fn a_zone_in_a_name_is_used_or_asked_for() {
    let text = |name, time| format!("{name},symbol,price\n{time},A,5\n");
    for name in ["Time (CT)", "Time (London)", "Time [Hong Kong]"] {
        read("t", text(name, "2026-07-13 09:30:00")).fails(&["--timezone"]);
        read_with("t", text(name, "2026-07-13 09:30:00"), |options| options.timezone = "-05:00".parse().ok())
            .is(&["2026-07-13T14:30:00 A trade 5x-"]);
        read("t", text(name, "2026-07-13 09:30:00Z")).is(&["2026-07-13T09:30:00 A trade 5x-"]);
    }
    mapped(&text("time_jst", "2026-07-13 09:30:00"), &["time=time_jst"]).fails(&["--timezone"]);
    for name in ["Time (ms)", "Time (ISO 8601)", "Time (hh:mm:ss)", "Time (UTC)"] {
        read("t", text(name, "2026-07-13 09:30:00")).is(&["2026-07-13T09:30:00 A trade 5x-"]);
    }
}

#[test]
fn brokers_times_are_read() {
    read("t", "time,symbol,price\n20260713;093001,A,5\n20260713 093001 1230000,A,5\n")
        .is(&["2026-07-13T09:30:01 A trade 5x-", "2026-07-13T09:30:01.123 A trade 5x-"]);
}

#[test]
fn a_replys_symbol_may_follow_its_rows() {
    let row = r#"{"time":"2026-07-13","c":["@"],"i":[],"price":5}"#;
    let reply = |symbol, rows: usize| {
        format!("{{\"trades\": [\n{}\n], \"quotes\": [], \"symbol\": \"{symbol}\"}}\n", vec![row; rows].join(",\n"))
    };
    read("MSFT.json", reply("A", 2) + &reply("B", 0) + &reply("C", 1)).gives("A trade 5x-, A trade 5x-, C trade 5x-");
    let long = read_with("t", reply("A", 30_000), |options| options.symbol = Some("B".into()));
    assert!(long.error.is_none() && long.lines.len() == 30_000 && long.ticks.iter().all(|tick| tick.0 == "A"));

    let padded = format!("{{\"trades\":[{row},{}{row}],\"symbol\":\"A\"}}", " ".repeat(9 << 20));
    read("MSFT.json", padded).fails(&["names its symbol too late"]);
}
