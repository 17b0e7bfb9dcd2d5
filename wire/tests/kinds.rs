//! The table of kinds agrees with the layouts, and with every file outside Rust that lists the kinds.

use std::convert::Infallible;

use tickcast_wire::internal::*;
use tickcast_wire::*;

fn file(path: &str) -> String {
    std::fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The text between `start` and the next `end`.
#[track_caller]
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap_or_else(|| panic!("add {start:?}"));
    rest.split_once(end).unwrap().0
}

fn known_kinds() -> impl Iterator<Item = Kind> {
    Kind::ALL.iter().copied().filter(|&kind| kind != Kind::Unknown)
}

/// The kinds that have a code of their own on the wire.
fn coded_kinds() -> impl Iterator<Item = Kind> {
    known_kinds().filter(|&kind| kind.wire_code() == kind as u8)
}

/// The kinds that a reader gets as messages, and not as notices.
fn message_kinds() -> impl Iterator<Item = Kind> {
    Kind::ALL.iter().copied().filter(|kind| kind.state_rule() != StateRule::Source)
}

fn body_bytes(kind: Kind) -> usize {
    kind.build(|_| Ok::<_, Infallible>(None)).unwrap().encoded().1.len()
}

/// A value that is this column's own, if the column has room for that.
fn bits(column: Column) -> u64 {
    if column.names().is_empty() && column.body_type() != ValueType::Bool { 40 + column as u64 } else { 1 }
}

/// The first flag makes a cancel of a trade.
fn bits_in(kind: Kind, column: Column) -> u64 {
    if (kind, column) == (Kind::Trade, Column::Flags) { 2 } else { bits(column) }
}

fn filled(kind: Kind) -> Body<'static> {
    kind.build(|column| Ok::<_, Infallible>(Some(Value::Count(bits_in(kind, column))))).unwrap()
}

/// A message on topic `A`, made by hand, whose body may be of any length.
fn raw_message(code: u8, body: &[u8]) -> Vec<u8> {
    [&(17 + body.len() as u16).to_le_bytes()[..], &[code, 1], &[0; 12], body, b"A"].concat()
}

fn parse(bytes: &[u8]) -> Message<'_> {
    Message::parse(bytes, Channel(0), Seq::FIRST, Timestamp(0), Via::Live).unwrap()
}

fn fields_by_offset(kind: Kind) -> Vec<BodyField> {
    let mut fields = kind.fields().to_vec();
    fields.sort_by_key(|field| field.offset);
    fields
}

fn describe(record: &impl Describe) -> Vec<(&'static str, u64)> {
    let mut fields = Vec::new();
    record.describe(&mut |column: Column, value: Value<'_>| fields.push((column.name(), value.to_bits())));
    fields
}

/// Calls `check` with these bodies as messages on these topics.
fn as_messages(ticks: &[(&str, Body<'_>)], check: impl FnOnce(&[Message<'_>])) {
    let (mut builder, mut buffer) = (FrameBuilder::new(Session(1), Channel(3), Seq(7)), [0; 4096]);
    for &(topic, body) in ticks {
        assert!(builder.push(&mut buffer, &Tick::new(topic, Timestamp(5), body).unwrap(), 0));
    }
    builder.seal(&mut buffer, Timestamp(6));
    check(&Frame::parse(&buffer).unwrap().messages(Via::Repair).collect::<Vec<_>>());
}

#[test]
fn each_column_has_what_the_typed_getter_gives() {
    let [one, two, three, four] = [1, 2, 3, 4].map(|it| Decimal::from_billionths(it).unwrap());
    let quote = Quote::new().with_bid(one, two).with_ask(three, four);
    assert_eq!(describe(&Body::from(quote)), [("bid", 1), ("bid_size", 2), ("ask", 3), ("ask_size", 4)]);
    let trade = Trade::new(one, two);
    assert_eq!(describe(&Body::from(trade)), [("price", 1), ("size", 2)]);
    let trade = trade.with_id(9).with_aggressor(Aggressor::Seller).with_flags(TradeFlags::SWEEP);
    assert_eq!(describe(&Body::from(trade))[2..], [("trade_id", 9), ("aggressor", 2), ("flags", 8)]);
    assert_eq!(describe(&Body::from(Status::new(TradingState::Paused, b"A"))), [("state", 3), ("reason", 65)]);
    assert!(TradingState::ALL.iter().map(|&state| state as usize).eq(0..Column::State.names().len()));
}

#[test]
fn every_kind_survives_the_wire_with_its_fields() {
    for kind in known_kinds() {
        let body = filled(kind);
        as_messages(&[("A", body)], |messages| {
            assert_eq!((messages[0].body(), messages[0].kind_code()), (body, kind.wire_code()));
            assert_eq!(messages[0].topic().is_empty(), !kind.has_topic());
        });
        let expected = kind.fields().iter().map(|field| (field.column.name(), bits_in(kind, field.column)));
        assert!(body.payload().is_some() || body.is_about_a_source() || expected.eq(describe(&body)), "{body:?}");
    }
}

#[test]
fn the_typed_getters_of_depth_and_terms_read_their_own_columns() {
    let of = |column| Decimal::from_billionths(bits(column) as i64);
    let (price, size, bid) = (of(Column::Price), of(Column::Size), Some(Side::Bid));
    for kind in known_kinds() {
        match filled(kind) {
            Body::Order(it) => {
                assert_eq!((it.id(), it.side(), it.price(), it.size()), (bits(Column::OrderId), bid, price, size));
                let moved = it.with_keeps_place(false);
                assert_eq!(describe(&Body::from(moved))[4..], [("keeps_place", 0), ("last", 1)]);
                assert!(it.keeps_place() && !moved.keeps_place() && moved.last());
            }
            Body::Level(it) => {
                assert_eq!((it.side(), it.price(), it.size()), (bid, price, size));
                assert_eq!((it.orders(), it.with_orders(None).orders()), (Some(bits(Column::Orders)), None));
            }
            Body::Clear(it) => assert_eq!(describe(&Body::from(it.with_last(false))), [("partial", 1), ("last", 0)]),
            Body::Imbalance(it) => {
                let prices = [Column::ReferencePrice, Column::IndicativePrice, Column::AuctionOnlyPrice].map(of);
                assert_eq!([it.reference_price(), it.indicative_price(), it.auction_only_price()], prices);
                assert_eq!([it.paired_size(), it.excess_size()], [Column::PairedSize, Column::ExcessSize].map(of));
                assert_eq!((it.auction(), it.side()), (Auction::Open, bid));
            }
            Body::Statistic(it) => assert_eq!((it.measure(), it.price(), it.size()), (Measure::Open, price, size)),
            Body::Definition(it) => {
                let terms = [Column::TickSize, Column::LotSize, Column::Multiplier, Column::Strike].map(of);
                assert_eq!([it.tick_size(), it.lot_size(), it.multiplier(), it.strike()], terms);
                assert_eq!((it.expiry(), it.right()), (Some(Timestamp(bits(Column::Expiry))), Some(Right::Call)));
            }
            _ => {}
        }
    }
    assert!(Auction::ALL.iter().map(|&it| it as usize).eq(0..Column::Auction.names().len()));
    assert!(Measure::ALL.iter().map(|&it| it as usize).eq(0..Column::Measure.names().len()));
}

/// This is also all that a subscriber of an earlier release needs: the fields that it knows stay where they were, and it
/// ignores the rest.
#[test]
fn a_stamp_follows_the_fields_and_only_a_whole_one_counts() {
    let stamp = [7u64, 8].map(u64::to_le_bytes).concat();
    for kind in known_kinds().filter(|kind| !kind.fields().is_empty()) {
        let (body, longer) = (filled(kind), [&stamp[..], &[0xff; 40]].concat());
        let plain = Tick::new("A", Timestamp(0), body).unwrap();
        let stamped = plain.with_source_stamp(SourceStamp::new(Timestamp(7), 8));
        for (rest, want) in [(&[][..], plain), (&stamp[..15], plain), (&stamp, stamped), (&longer, stamped)] {
            let bytes = raw_message(kind.wire_code(), &[body.encoded().1, rest].concat());
            assert_eq!(parse(&bytes).to_tick(), Ok(want), "{kind:?} and {} bytes", rest.len());
        }
        let (mut builder, mut buffer) = (FrameBuilder::new(Session(1), Channel(0), Seq::FIRST), [0; 256]);
        assert!(builder.push(&mut buffer, &stamped, 0));
        assert!(buffer[32..].starts_with(&raw_message(kind.wire_code(), &[body.encoded().1, &stamp].concat())));
    }
}

/// An earlier release meets a later kind as this one meets these.
#[test]
fn a_later_kind_or_a_short_body_is_passed_on_whole_with_no_stamp() {
    let short =
        known_kinds().filter(|kind| !kind.fields().is_empty()).map(|kind| (kind.wire_code(), body_bytes(kind) - 1));
    let later = (1..128).filter(|&code| known_kinds().all(|kind| kind.wire_code() != code)).map(|code| (code, 64));
    for (kind, length) in short.chain(later) {
        let (body, bytes) = (Body::Unknown { kind, bytes: &[9; 64][..length] }, raw_message(kind, &[9; 64][..length]));
        assert_eq!((parse(&bytes).body(), parse(&bytes).source_stamp()), (body, SourceStamp::NONE));
    }
}

#[test]
fn only_a_stamp_that_says_something_takes_room() {
    let bytes =
        |topic: &str, body, stamp| Tick::new(topic, Timestamp(1), body).unwrap().with_source_stamp(stamp).encoded_len();
    let (quote, stamp) = (Body::Quote(Quote::new()), SourceStamp::new(None, 1));
    assert_eq!(bytes("EQ/US/NYSE/IBM", quote, SourceStamp::new(Timestamp(0), 0)), 64);
    assert_eq!(bytes("EQ/US/NYSE/IBM", quote, stamp), 80);
    assert_eq!([Body::Watermark, Body::Opaque(b"1234567")].map(|body| bytes("A", body, stamp)), [16, 24]);
    let longest = known_kinds().map(|kind| bytes(&"x".repeat(Topic::MAX_BYTES), filled(kind), stamp)).max().unwrap();
    // The least MTU, less IPv6 and UDP, encryption, and the frame's header.
    assert!(longest <= 576 - 48 - 48 - FrameHeader::BYTES);
    assert!(file("docs/reference/wire.md").contains(&format!("topic takes {longest} bytes")));
}

#[test]
fn a_choice_of_kinds_passes_those_and_all_that_has_no_topic() {
    for &chosen in Kind::ALL {
        let kinds: Kinds = chosen.name().parse().unwrap();
        let name = if chosen == Kind::Trade { "trade,cancel" } else { chosen.name() };
        assert_eq!(kinds.to_string(), if chosen.has_topic() { name } else { "watermark" });
        for &kind in Kind::ALL {
            let is_chosen = kind == chosen || (chosen, kind) == (Kind::Trade, Kind::Cancel);
            assert_eq!(kinds.passes(&filled(kind)), is_chosen || !kind.has_topic(), "{kinds} and {kind:?}");
        }
    }
    assert_eq!("clear, level,order,clear".parse(), Ok(Kinds::DEPTH));
    assert_eq!(Kinds::ALL.to_string().parse(), Ok(Kinds::default()));
    assert_eq!((Kinds::UNKNOWN | Kinds::DEPTH | Kinds::QUOTE).to_string(), "quote,order,level,clear,unknown");
    assert!(["", "quote,", "lost", "Quote"].iter().all(|text| text.parse::<Kinds>().is_err()));
}

#[test]
fn a_cancel_has_the_bytes_of_a_broken_trade_and_is_never_shown_as_a_trade() {
    let trade = Trade::new(Decimal::ONE, None).with_id(7).with_flags(TradeFlags::ODD_LOT);
    let (broken, cancel) = (trade.with_flags(TradeFlags(3)), Body::Cancel(Cancel::of(trade)));
    assert_eq!(cancel.encoded(), Body::Trade(broken).encoded());
    assert_eq!([parse(&raw_message(2, cancel.encoded().1)).body(), broken.into()], [cancel; 2]);
    assert_eq!(Cancel::of(trade).flags(), TradeFlags::ODD_LOT);
    for (kind, flags) in [(Kind::Trade, 1), (Kind::Cancel, 0)] {
        let Ok(body) =
            kind.build(|column| Ok::<_, Infallible>((column == Column::Flags).then_some(Value::Count(flags))));
        assert!(matches!(parse(&raw_message(2, body.encoded().1)).body(), Body::Cancel(it) if body == it.into()));
    }
}

#[test]
fn a_cancel_names_its_trade_by_id_or_else_by_price_and_size() {
    let trade = Trade::new(Decimal::ONE, Decimal::ONE).with_id(7);
    let without_id = |size| Cancel::new(0).with_price(Decimal::ONE, size);
    let cancels = [Cancel::new(7), without_id(Decimal::ONE), Cancel::of(trade.with_id(8)), without_id(Decimal::ZERO)];
    assert_eq!(cancels.map(|cancel| cancel.matches(&trade)), [true, true, false, false]);
    assert!(!Cancel::new(0).matches(&trade.with_id(0)));
}

#[test]
fn a_cancel_prefers_a_trade_that_agrees_and_then_one_that_is_voided() {
    let [same, other] = [Decimal::ONE, Decimal::ZERO].map(|size| Trade::new(Decimal::ONE, size).with_id(7));
    let voided = |trade: Trade| trade.with_flags(TradeFlags::VOIDED);
    let fits = [same.with_id(8), other, voided(other), same, voided(same)].map(|it| Fit::of(&Cancel::of(same), &it));
    assert!(fits[0].is_none() && fits.is_sorted_by(|worse, better| worse < better), "{fits:?}");
    assert_eq!(Fit::of(&Cancel::new(7), &same), Fit::of(&Cancel::new(7), &other));
}

#[test]
fn flags_say_what_a_trade_counts_for() {
    let counts = [TradeFlags::ODD_LOT | TradeFlags::EXTENDED_HOURS, TradeFlags::NO_PRICE, TradeFlags::VOIDED]
        .map(|flags| Trade::new(Decimal::ONE, None).with_flags(flags))
        .map(|trade| (trade.sets_price(), trade.adds_volume()));
    assert_eq!(counts, [(true, true), (false, true), (false, false)]);
}

#[test]
fn the_users_codes_pass_unchanged() {
    for kind in 128..=255 {
        let body = Body::Unknown { kind, bytes: &[7; 64] };
        as_messages(&[("A", body)], |messages| assert_eq!(messages[0].body(), body));
    }
}

#[test]
fn a_state_key_is_the_topic_the_kind_and_the_named_fields() {
    let trade = |price: u32, id| Body::from(Trade::new(price.into(), None).with_id(id));
    let ticks =
        [("A", trade(1, 1)), ("A", trade(2, 1)), ("A", trade(1, 2)), ("B", trade(1, 1)), ("A", Quote::new().into())];
    as_messages(&ticks, |messages| {
        for (columns, same) in
            [(&[][..], [true, true, false, false]), (&[Column::TradeId], [true, false, false, false])]
        {
            let first = StateKey::new(&messages[0], columns);
            for (other, same) in messages[1..].iter().map(|message| StateKey::new(message, columns)).zip(same) {
                assert_eq!(
                    [other == first, other.hash() == first.hash(), other.fingerprint() == first.fingerprint()],
                    [same; 3]
                );
            }
        }
    });
}

#[test]
fn an_owned_message_needs_a_buffer_only_when_it_is_long() {
    let fits = OwnedMessage::INLINE_BYTES - 17;
    as_messages(&[("A", Body::Opaque(&[1; 1024][..fits])), ("A", Body::Opaque(&[1; 1024][..=fits]))], |messages| {
        for (message, is_long) in messages.iter().zip([false, true]) {
            let owned = OwnedMessage::with_buffer(message, || vec![9; 500]);
            let parts = |it: Message<'_>| (it.as_bytes().to_vec(), it.channel(), it.seq(), it.send_time(), it.via());
            assert_eq!(parts(owned.as_message()), parts(*message));
            assert_eq!(owned.into_buffer().map(|buffer| buffer.capacity()), is_long.then_some(500));
        }
    });
}

#[test]
fn the_wire_reference_has_every_kind_and_offset() {
    let page = file("docs/reference/wire.md");
    let rows = between(&page, "| Kind | Body | Offset |", "\n\n").lines().skip(2);
    let rows: Vec<Vec<_>> = rows.map(|row| row.split('|').skip(1).map(str::trim).collect()).collect();
    let listed: Vec<_> = rows.chunk_by(|_, next| next[0].is_empty()).collect();
    assert_eq!(listed.len(), coded_kinds().count(), "docs/reference/wire.md must list each kind");
    for kind in coded_kinds() {
        let rows = listed.iter().find(|rows| rows[0][0] == (kind as u8).to_string());
        let rows = rows.unwrap_or_else(|| panic!("docs/reference/wire.md lacks {kind:?}"));
        if kind.fields().is_empty() {
            assert!(rows[0][1].starts_with(&format!("{kind:?}")), "{rows:?}");
        } else {
            assert_eq!(rows[0][1], format!("{kind:?}, {} bytes", body_bytes(kind)));
            let offsets = fields_by_offset(kind).into_iter().map(|field| field.offset.to_string());
            assert!(offsets.eq(rows.iter().map(|row| row[2])), "{rows:?}");
        }
    }
}

#[test]
fn the_output_reference_has_every_kind_and_field() {
    let page = file("docs/reference/output.md");
    for &kind in Kind::ALL {
        let row = between(&page, &format!("\n| `{}` |", kind.name()), "\n");
        assert!(kind.fields().iter().all(|field| row.contains(&format!("`{}`", field.column.name()))), "{row}");
    }
}

#[test]
fn the_dissector_has_every_kind_and_offset() {
    let script = file("deploy/wireshark/tickcast.lua");
    for kind in coded_kinds() {
        let names = between(&script, "local MESSAGE_KINDS = {", "}");
        assert!(names.contains(&format!("[{}] = \"{kind:?}\"", kind as u8)), "the dissector lacks {kind:?}");
    }
    for kind in coded_kinds().filter(|kind| !kind.fields().is_empty()) {
        let sizes = between(&script, "local BODY_BYTES = {", "}");
        assert!(sizes.contains(&format!(" {kind:?} = {}", body_bytes(kind))), "{kind:?}: {sizes}");
        let (mut offset, mut fields) = (0, fields_by_offset(kind).into_iter());
        for part in between(&script, &format!("\n  {kind:?} = \""), "\"").split(' ') {
            let (name, type_name) = part.split_once(':').unwrap();
            let bytes: usize = between(&script, &format!("\n  {type_name} = {{ "), ",").parse().unwrap();
            if name != "reserved" {
                let field = fields.next().expect(part);
                assert!(
                    name.ends_with(field.column.name()) && (offset, bytes) == (field.offset, field.bytes),
                    "{part}"
                );
            }
            offset += bytes;
        }
        assert_eq!(fields.next(), None);
    }
}

#[test]
fn the_c_header_has_a_constant_for_every_code() {
    let header = file("bindings/c/include/tickcast.h");
    let check = |group: &str, name: &str, value: usize| {
        let line = format!("#define TICKCAST_{group}_{name} {value}\n").to_uppercase().replace("DEFINE", "define");
        assert!(header.contains(&line), "add the constant to bindings/c/src/event.rs: {line}");
    };
    message_kinds().for_each(|kind| check("kind", kind.name(), kind as usize));
    NOTICE_NAMES.iter().zip(257..).for_each(|(name, code)| check("kind", name, code));
    for column in Column::ALL {
        for (code, name) in column.names().iter().enumerate() {
            match column.value_type() {
                // A program that looks for it in a trade must fail to compile.
                ValueType::Flags { .. } if *name == "broken" => assert!(!header.contains("FLAG_BROKEN")),
                ValueType::Flags { .. } => check(column.name().trim_end_matches('s'), name, 1 << code),
                _ => check(column.name(), if name.is_empty() { "none" } else { name }, code),
            }
        }
    }
}

#[test]
fn the_python_stubs_have_every_kind_and_field() {
    let (stub, types) = (file("bindings/python/tickcast/_native.pyi"), file("bindings/python/tickcast/_types.py"));
    let message = between(&stub, "class Message:", "\nclass ");
    for kind in message_kinds() {
        let names = between(&stub, "_Kind: TypeAlias", "]");
        assert!(names.contains(&format!("\"{}\"", kind.name())), "_native.pyi lacks {kind:?}");
        for column in kind.fields().iter().map(|field| field.column) {
            let unit = if column.value_type() == ValueType::Time { "_ns" } else { "" };
            assert!(message.contains(&format!("def {}{unit}(self)", column.name())), "_native.pyi lacks {column:?}");
            let mut choices = column.names().iter().filter(|name| !name.is_empty());
            let is_choice = matches!(column.value_type(), ValueType::Choice { .. });
            assert!(!is_choice || choices.all(|name| stub.contains(&format!("\"{name}\""))), "{column:?}");
        }
    }
    let notices = between(&types, "kind: Literal[", "]");
    assert!(NOTICE_NAMES.iter().all(|name| notices.contains(&format!("\"{name}\""))), "{notices}");
}

#[test]
fn what_tells_of_a_source_is_a_notice_with_the_specified_bytes() {
    let gap = SourceGap::new("venue").with_numbers(3..=4).with_until(Timestamp(9)).with_marks_books(true);
    let bytes =
        [&b"venue"[..], &[0; 34], &[3], &3_u64.to_le_bytes(), &4_u64.to_le_bytes(), &9_u64.to_le_bytes()].concat();
    assert_eq!(Body::SourceGap(gap).encoded(), (12, &bytes[..]));
    let bodies = [Body::SourceGap(gap), Body::SourceStale("a".into()), Body::SourceLive("a".into())];
    as_messages(&bodies.map(|body| ("ignored", body)), |messages| {
        for (message, body) in messages.iter().zip(bodies) {
            let Event::Notice(notice) = Event::from(*message) else { panic!("{message:?}") };
            assert_eq!((message.topic(), notice.seq()), ("", Some(message.seq())));
            assert_eq!((notice.is_loss(), *notice.to_tick().unwrap().body()), (body == bodies[0], body));
        }
    });
}

#[test]
fn a_sources_name_is_always_harmless_text() {
    assert_eq!(SourceName::new("a\0\x1b[2J\u{9b}é").as_str(), "a??[2J?é");
    let long = SourceName::new(&"株".repeat(14));
    assert!(long.as_str().starts_with(&("株".repeat(10) + "~")) && long != SourceName::new(&"株".repeat(15)));
    for (sent, text) in [(&b"ok\x1bno"[..], "ok"), (b"ok\xe6\xa0", "ok"), (&[b'x'; 39], &"x".repeat(39))] {
        let bytes = raw_message(13, &[sent, &[0; 39]].concat());
        assert!(matches!(parse(&bytes).body(), Body::SourceStale(name) if name.as_str() == text));
    }
}
