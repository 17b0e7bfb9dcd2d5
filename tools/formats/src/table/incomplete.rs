//! Headers that are plainly a vendor's, and lack a column that its rows need. Read as any other table, their depth
//! would pass for trades, or give a book with a side missing.

/// Why the names cannot be read, if they are such a header. `names` are bare, and `any` says whether one of some is there.
pub(super) fn refusal<'a>(names: impl Iterator<Item = &'a str>, any: impl Fn(&str) -> bool) -> Option<String> {
    let (layout, column) = missing_level(names, &any).or_else(|| missing_field(&any))?;
    Some(format!("it looks like {layout}, but has no column {column:?}; export it with that column, under that name"))
}

fn missing_field(any: &impl Fn(&str) -> bool) -> Option<(&'static str, String)> {
    let count = |names: &str| names.split(' ').filter(|name| any(name)).count();
    let is_databento = any("rtype ts_recv ts_event publisher_id") && !any("bid_px_00 bid_px bid bid_price");
    let has_orders = count("action order_id channel_id") >= 2 || count("order_id rtype") == 2;
    let update_id = if any("trans_id") { "trans_id" } else { "last_update_id" };
    let (layout, needed): (_, &[&str]) = match () {
        () if count("is_snapshot local_timestamp") == 2 && any("side price") => {
            ("Tardis's incremental_book_L2", &["side", "price"])
        }
        () if count("first_update_id last_update_id trans_id update_type pu") >= 2 && count("side price qty") >= 2 => {
            ("Binance's depth", &["update_type", update_id, "side", "price", "qty"])
        }
        () if any("U pu") && count("U u b a") >= 3 => ("Binance's depth stream", &["U", "u", "b", "a"]),
        () if any("lastUpdateId") && any("bids asks") => ("Binance's depth snapshot", &["bids", "asks"]),
        () if !is_databento => return None,
        () if has_orders => ("Databento's MBO", &["ts_event", "action", "side", "price", "size", "order_id"]),
        () if any("action") => return None,
        () if any("stat_type stat_flags ts_ref") => ("Databento's statistics", &["ts_event", "stat_type"]),
        () if any("paired_qty total_imbalance_qty") => {
            ("Databento's imbalances", &["ts_event", "paired_qty", "total_imbalance_qty"])
        }
        () if any("security_update_action") => {
            ("Databento's definitions", &["ts_event", "min_price_increment", "instrument_class"])
        }
        () => return None,
    };
    needed.iter().find(|name| !any(name)).map(|&name| (layout, name.into()))
}

/// Each side needs a price and a size at every level, down to the deepest that it names.
fn missing_level<'a>(
    names: impl Iterator<Item = &'a str>,
    any: &impl Fn(&str) -> bool,
) -> Option<(&'static str, String)> {
    const SIDES: [&str; 2] = ["bid", "ask"];
    let (mut databento, mut tardis) = ([None::<usize>; 2], [None::<usize>; 2]);
    for name in names {
        for (index, side) in SIDES.into_iter().enumerate() {
            let Some(rest) = name.strip_prefix(side) else { continue };
            let digits = rest.strip_prefix("px").or(rest.strip_prefix("sz")).filter(|digits| digits.len() == 2);
            databento[index] = databento[index].max(digits.and_then(|digits| digits.parse().ok()));
            let digits = rest.strip_suffix("price").or(rest.strip_suffix("amount"));
            tardis[index] = tardis[index].max(digits.and_then(|digits| digits.strip_prefix('s')?.parse().ok()));
        }
    }
    let levels = |deepest: [Option<usize>; 2]| {
        SIDES.into_iter().zip(deepest).flat_map(|(side, deepest)| (0..=deepest.unwrap_or(0)).map(move |at| (side, at)))
    };
    if databento.iter().any(|&deepest| deepest > Some(0)) {
        // One side's second level is enough to make it more than a quote.
        let mut columns = levels(databento.map(|deepest| deepest.max(Some(1))))
            .flat_map(|(side, at)| ["px", "sz"].map(|what| (format!("{side}_{what}"), at)));
        // In JSON, the first level's names have no number.
        let (stem, at) = columns.find(|(stem, at)| !(any(&format!("{stem}_{at:02}")) || (*at == 0 && any(stem))))?;
        Some(("Databento's MBP-10", format!("{stem}_{at:02}")))
    } else if tardis.iter().any(Option::is_some) {
        let mut columns =
            levels(tardis).flat_map(|(side, at)| ["price", "amount"].map(|what| format!("{side}s[{at}].{what}")));
        columns.find(|column| !any(column)).map(|column| ("Tardis's book_snapshot", column))
    } else {
        None
    }
}
