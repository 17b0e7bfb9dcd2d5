"""What is published comes back exactly, or is refused."""

import decimal
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy
import pandas
import pytest

import tickcast


def test_every_kind_arrives_with_its_fields(publish):
    subscription = tickcast.subscribe("A/", until_end=True)
    publisher = publish()
    numbers = [
        publisher.quote("A/é", bid="181.52", bid_size=100, time=1),
        publisher.quote("B/unwanted"),
        publisher.trade("A/T", price=-3, size="0.5", trade_id=2**64 - 1, aggressor="sell", flags=["cross"], time=2),
        publisher.status("A/S", "halted", reason="T1", time=3),
        publisher.opaque("A/O", b"\0\xff", time=4),
    ]
    publisher.watermark(5)
    quote, trade, status, opaque, watermark = (next(subscription) for _ in range(5))
    assert numbers == [1, 2, 3, 4, 5]
    assert (quote.kind, quote.topic, quote.channel, quote.seq, quote.time_ns) == ("quote", "A/é", 0, 1, 1)
    assert (quote.bid, quote.bid_size, quote.ask, quote.ask_size) == (Decimal("181.52"), 100, None, 0)
    assert (quote.price, quote.flags, quote.to_dict()["bid"]) == (None, (), quote.bid)
    assert "bid=Decimal('181.52')" in repr(quote)
    assert (trade.price, trade.size, trade.trade_id) == (-3, Decimal("0.5"), 2**64 - 1)
    assert (trade.aggressor, trade.flags) == ("sell", ("cross",))
    assert (status.state, status.reason, opaque.payload) == ("halted", "T1", b"\0\xff")
    assert (watermark.kind, watermark.topic, watermark.time_ns) == ("watermark", "", 5)
    assert subscription.session == publisher.session


def test_a_cancel_is_no_trade_and_comes_with_trades(publish):
    subscription = tickcast.subscribe("A/", kinds="trade", until_end=True)
    publisher = publish()
    with pytest.raises(tickcast.InvalidError, match="id"):
        publisher.cancel("A/T")
    publisher.trade("A/T", price=1, trade_id=7, flags=["no_price", "voided"])
    publisher.cancel("A/T", trade_id=7)
    publisher.cancel("A/T", price=2, size=3)
    publisher.trade("A/T", price=4, trade_id=8, flags=["broken"])
    assert [(it.kind, it.trade_id, it.price, it.flags) for it in (next(subscription) for _ in range(4))] == [
        ("trade", 7, 1, ("no_price", "voided")),
        ("cancel", 7, None, ("broken",)),
        ("cancel", None, 2, ("broken",)),
        ("cancel", 8, 4, ("broken",)),
    ]


def test_numbers_and_times_are_exact_whatever_the_decimal_context(publish):
    prices = ["9223372036.854775807", "-9223372036.854775807", Decimal("1E-9"), Decimal("12E+3"), numpy.int64(7)]
    times = [
        1783945143000000001,
        numpy.int64(1783945143000000001),
        "2026-07-13T12:19:03.000000001Z",
        pandas.Timestamp("2026-07-13 08:19:03.000000001", tz="America/New_York"),
        datetime(2026, 7, 13, 12, 19, 3, 1, UTC),
    ]
    with decimal.localcontext(prec=2):
        with publish(directory="state") as publisher:
            for price, time in zip(prices, times, strict=True):
                publisher.trade("T", price=price, time=time)
        found = [(message.price, message.time_ns) for message in tickcast.replay("state")]
    assert [price for price, _ in found] == [Decimal(str(price)) for price in prices]
    assert [time for _, time in found] == [1783945143000000001] * 4 + [1783945143000001000]


def test_what_is_not_exact_or_not_valid_is_refused_and_takes_no_number(publish):
    publisher = publish()
    for price in (181.52, numpy.float32(1), numpy.float64(1), True, [1]):
        with pytest.raises(TypeError, match="round a float yourself"):
            publisher.quote("T", bid=price)
    for price in ("0.1234567891", Decimal("NaN"), Decimal("Infinity"), 10**10, "", "1,5", Decimal(1) / 3):
        with pytest.raises(tickcast.InvalidError, match="price"):
            publisher.trade("T", price=price)
    for time in (-1, 2**63, "soon", pandas.Timestamp("2026-07-13")):
        with pytest.raises(ValueError, match=r"time|soon"):
            publisher.quote("T", time=time)
    with pytest.raises(TypeError, match="nanoseconds"):
        publisher.quote("T", time=1783945143.0)
    for wrong in (
        lambda: publisher.quote("A//B"),
        lambda: publisher.opaque("T", bytes(1025)),
        lambda: publisher.status("T", "halted", reason="TOOLONG"),
        lambda: publisher.status("T", "shut"),
        lambda: publisher.trade("T", price=1, flags=["odd"]),
    ):
        with pytest.raises(tickcast.InvalidError):
            wrong()
    assert publisher.quote("T") == 1
    publisher.close()
    with pytest.raises(tickcast.InvalidError, match="closed"):
        publisher.quote("T")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"start": "earlyest"}, "give live, earliest"),
        ({"start": 0}, "from 1"),
        ({"start": {0: 5}}, "need the session"),
        ({"start": 1783945143000000001}, "for a time"),
        ({"key_file": []}, "key_file is empty"),
        ({"mode": "shared"}, "need a group"),
        ({"transport": "udp"}, "multicast or shm or tcp"),
        ({"give_up": float("nan")}, "give seconds"),
        ({"feed": "missing.toml"}, "missing.toml"),
        ({"multicast": "10.0.0.1:7701"}, "not a multicast group"),
        ({"multicast_source": "239.1.1.1"}, "not a host's address"),
        ({"start": pandas.Timestamp("2026-07-13")}, "start is .* no zone"),
        ({"start": {}}, "start is empty"),
        ({"give_up": "soon"}, 'give_up "soon"'),
    ],
)
def test_a_wrong_option_is_named(options, words):
    with pytest.raises(tickcast.InvalidError, match=words):
        tickcast.subscribe(**options)


def test_wrong_patterns_and_keywords_are_refused():
    with pytest.raises(tickcast.InvalidError, match="EQ//X"):
        tickcast.subscribe("EQ//X")
    with pytest.raises(TypeError, match="unpack"):
        tickcast.subscribe([])
    with pytest.raises(TypeError, match="interfase"):
        tickcast.subscribe(interfase="lo")
    with pytest.raises(TypeError, match="linger"):
        tickcast.subscribe(linger=None)
    with pytest.raises(TypeError, match="positional"):
        tickcast.subscribe(pattern=None)


@pytest.mark.parametrize("length", [0.02, "20ms", timedelta(milliseconds=20), pandas.Timedelta("20ms")], ids=repr)
def test_any_length_of_time_is_seconds_text_or_a_timedelta(publish, length):
    with tickcast.subscribe(give_up=length) as idle:
        assert idle.next_message(length) is idle.next_event(timeout=length) is None
        idle.bars(length, lateness=length)
    publish(linger=length).trade("T", price=1)
    assert len(next(tickcast.subscribe(start="earliest").batches(max_wait=length))) == 1


def test_an_open_file_is_not_taken_for_a_list_of_paths():
    with open(__file__) as file, pytest.raises(TypeError, match="not an open file"):
        tickcast.read(file)


def test_the_commands_options_and_units_work(publish):
    publisher = publish(ring_bytes="1MiB", linger="1ms", send_multicast=False, directory="state", retain_age="1h")
    publisher.quote("T")
    by_multicast = tickcast.subscribe(start="latest")
    by_memory = tickcast.subscribe(start="Jan 1 2020", transport="shm", wait="spin", give_up=float("inf"))
    assert next(by_memory).seq == 1
    assert publisher.quote("T") == next(by_memory).seq
    by_multicast.next_message(0.3)
    assert by_multicast.stats()["datagrams"] == 0
