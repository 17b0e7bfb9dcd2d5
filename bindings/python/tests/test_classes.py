"""A class for each kind: made by hand, matched, compared, printed, pickled, and narrowed by a type checker."""

import pickle
import subprocess
import sys
import typing
from decimal import Decimal
from pathlib import Path

import pytest

import tickcast

STAMP = {"receive_time_ns": 5, "venue_seq": 2**64 - 1}
FIELDS = {
    tickcast.Quote: {"bid": Decimal("181.52"), "bid_size": 100, "ask": 182, "ask_size": 1, **STAMP},
    tickcast.Trade: {"price": -3, "size": 2, "trade_id": 2**64 - 1, "aggressor": "sell", "flags": ("sweep",)},
    tickcast.Cancel: {"trade_id": 7, "price": 1},
    tickcast.Status: {"state": "halted", "reason": "T1"},
    tickcast.OrderMessage: {"order_id": 0, "side": "ask", "price": 1, "size": 3, "keeps_place": True, "last": False},
    tickcast.LevelMessage: {"side": "bid", "price": 1, "size": 0, "orders": 2},
    tickcast.Clear: {"partial": True},
    tickcast.Imbalance: {"auction": "close", "paired_size": 1, "side": "bid"},
    tickcast.Statistic: {"measure": "open_interest", "size": 12},
    tickcast.Definition: {"currency": "USDT", "right": "put", "expiry_ns": 9, "strike": 7},
    tickcast.Watermark: {},
    tickcast.Opaque: {"payload": bytes(1024)},
    tickcast.Unknown: {"code": 200, "payload": b"\xff"},
}


def test_every_class_is_in_the_union_and_is_tested():
    assert set(FIELDS) == set(typing.get_args(tickcast.AnyMessage)) == set(tickcast.Message.__subclasses__())


@pytest.mark.parametrize("kind", FIELDS)
def test_a_message_that_is_made_by_hand_is_like_any_other(kind):
    topic = "" if kind is tickcast.Watermark else "EQ/US/IEX/SPY"
    fields = FIELDS[kind] | {"time_ns": 4, "seq": 3, "channel": 2, "via": "repair"}
    message = kind(topic, **fields)
    assert {name: getattr(message, name) for name in fields} == fields
    assert isinstance(message, tickcast.Message) and message.topic == topic
    assert kind.__name__.removesuffix("Message").lower() == message.kind
    printed = eval(repr(message), {"Decimal": Decimal, **vars(tickcast)})
    for copy in kind(**message.to_dict()), pickle.loads(pickle.dumps(message)), printed:
        assert (type(copy), copy, hash(copy)) == (kind, message, hash(message))
    assert message != kind(topic, **fields | {"seq": 4})
    with pytest.raises(AttributeError):
        message.seq = 1


def test_what_was_received_equals_what_is_made(publish):
    with publish(directory="state") as publisher:
        for _ in range(2):
            publisher.trade("EQ/US/IEX/SPY", price="1.5", time=7)
    _, trade = tickcast.replay("state")
    rest = {"seq": 2, "via": trade.via, "send_time_ns": trade.send_time_ns}
    assert (
        trade == tickcast.Trade("EQ/US/IEX/SPY", price="1.50", time_ns=7, **rest) == pickle.loads(pickle.dumps(trade))
    )
    assert (trade.bid, trade.size, trade.symbol, trade.venue) == (None, None, "SPY", "IEX")
    match trade:
        case tickcast.Trade(price=price, sets_price=True, adds_volume=True):
            assert price == Decimal("1.5")
        case _:
            pytest.fail(repr(trade))
    voided = tickcast.Trade("T", price=1, flags=["voided"])
    assert not (voided.sets_price or voided.adds_volume) and tickcast.Clear("T").last


@pytest.mark.parametrize(
    ("kind", "fields", "error", "words"),
    [
        (tickcast.Trade, {}, TypeError, "needs the keyword argument 'price'"),
        (tickcast.Trade, {"price": 1.5}, TypeError, "float"),
        (tickcast.Trade, {"price": 1, "bid": 1}, TypeError, "no keyword argument 'bid'"),
        (tickcast.Trade, {"price": 1, "flags": ["broken"]}, tickcast.InvalidError, "make a cancel"),
        (tickcast.Trade, {"price": 1, "aggressor": ""}, tickcast.InvalidError, "give buy or sell"),
        (tickcast.Quote, {"kind": "trade"}, tickcast.InvalidError, "kind cannot be"),
        (tickcast.Status, {"state": "halted", "reason": "TOO LONG"}, tickcast.InvalidError, "reason cannot be"),
        (tickcast.Opaque, {"payload": bytes(1025)}, tickcast.InvalidError, "1024"),
        (tickcast.Unknown, {"code": 400, "payload": b""}, tickcast.InvalidError, "code"),
    ],
)
def test_a_constructor_refuses_what_it_would_change(kind, fields, error, words):
    with pytest.raises(error, match=words):
        kind("T", **fields)


def test_prices_and_topics_stay_right_when_they_share_a_caches_slot():
    numbers = range(-5000, 5000)
    trades = [tickcast.Trade(f"T{number}", price=number**3 % 999_983) for number in numbers]
    for _ in range(2):
        assert [(it.topic, it.price) for it in trades] == [(f"T{number}", number**3 % 999_983) for number in numbers]


def test_a_topic_of_any_length_is_itself_after_any_body(publish):
    topics = ["abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGH"[:length] + end for length in range(44) for end in "XYé"]
    with publish(directory="state") as publisher:
        for number, topic in enumerate(topics):
            publisher.quote(topic, venue_seq=7)
            publisher.trade(topic, price=1)
            publisher.opaque(topic, b"z" * number)
    wanted = [topic for topic in topics for _ in range(3)]
    assert [it.topic for it in tickcast.replay("state")] == wanted
    assert [it.symbol for it in tickcast.replay("state").events() if it.kind != "end"] == wanted


@pytest.mark.parametrize("kind", FIELDS, ids=lambda kind: kind.__name__)
def test_the_quick_way_to_each_attribute_gives_what_pythons_own_does(kind):
    topic = "" if kind is tickcast.Watermark else "A/B/C"
    message = kind(topic, channel=1, seq=2, time_ns=3, send_time_ns=4, **FIELDS[kind])
    for name in [name for name in dir(message) if not name.startswith("_")] + ["__class__"]:
        own = object.__getattribute__(message, name)
        assert getattr(message, sys.intern(name)) == getattr(message, "".join(name)) == own, name
    assert hasattr(message, "sets_price") == hasattr(message, "adds_volume") == (kind is tickcast.Trade)
    with pytest.raises(AttributeError, match="no attribute 'prise'"):
        _ = message.prise


def test_flags_are_any_collection_but_a_text():
    assert tickcast.Trade("T", price=1, flags={"odd_lot"}).flags == ("odd_lot",)
    with pytest.raises(TypeError, match=r"\['odd_lot'\]"):
        tickcast.Trade("T", price=1, flags="odd_lot")


def test_a_type_checker_narrows_by_class_and_by_kind():
    Path("typed.py").write_text(
        """
from decimal import Decimal
from typing import assert_type

import tickcast

async def run(source: tickcast.Subscription | tickcast.Replay) -> None:
    async for message in source:
        assert_type(message.bid, Decimal | None)
        if message.kind == "trade":
            assert_type(message.price, Decimal)
        match message:
            case tickcast.LevelMessage(price=price):
                assert_type(price, Decimal)
            case tickcast.Quote():
                assert_type(message, tickcast.Quote)

kept: list[tickcast.Message] = list(tickcast.read("day.csv", column={"bid": "BestBuy"}))
kept.append(tickcast.Trade("T", price="1.5", seq=1))
tickcast.Trade("T", bid=1, price=1)  # type: ignore[call-arg]
"""
    )
    # What the frames' libraries declare is not the point here, and takes long to check.
    Path("mypy.ini").write_text(
        "[mypy]\n[mypy-pandas.*,polars.*]\nfollow_imports = skip\nfollow_imports_for_stubs = True\n"
    )
    subprocess.run([sys.executable, "-m", "mypy", "--strict", "typed.py"], check=True)


def test_a_notice_prints_only_the_fields_that_it_has():
    assert repr(tickcast.Notice(kind="lost", channel=0, last=9)) == "Notice(kind='lost', channel=0, last=9)"


@pytest.mark.parametrize("topic", ["T", "T" * 120])
def test_each_attribute_is_what_the_whole_message_says(topic):
    messages = [kind("" if kind is tickcast.Watermark else topic, **fields) for kind, fields in FIELDS.items()]
    prices = {"reference_price": 3, "indicative_price": 4, "auction_only_price": 5}
    messages.append(tickcast.Imbalance(topic, auction="open", paired_size=1, excess_size=2, **prices))
    messages.append(tickcast.Definition(topic, tick_size=1, lot_size=2, multiplier=3, strike=4))
    names = {name for message in messages for name in message.to_dict()} - {"topic", "flags"}
    for message in messages:
        assert {name: getattr(message, name) for name in names} == {name: message.to_dict().get(name) for name in names}
