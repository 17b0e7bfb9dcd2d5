"""Bars, of a replay, of files and live."""

import asyncio
import json
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pandas
import pytest

import tickcast

OPEN_NS = 1783949400 * 10**9
SECOND = 10**9


def send_day(publisher):
    """Two minutes. The first has a trade that comes late, and one that is cancelled after it."""
    publisher.trade("X/V/A", price=10, size=1, trade_id=1, time=OPEN_NS)
    publisher.quote("X/V/A", bid=9, bid_size=1, ask=11, ask_size=1, time=OPEN_NS + SECOND)
    publisher.trade("X/V/A", price=99, size=5, trade_id=2, time=OPEN_NS + 2 * SECOND)
    publisher.trade("X/V/A", price=12, size=3, trade_id=3, time=OPEN_NS + 70 * SECOND)
    publisher.trade("X/V/A", price=8, size=1, trade_id=4, flags=["odd_lot"], time=OPEN_NS + 3 * SECOND)
    publisher.cancel("X/V/A", trade_id=2, time=OPEN_NS + 80 * SECOND)


FIRST = {"open": 10, "high": 10, "low": 8, "close": 8, "volume": 2, "vwap": 9, "trades": 2, "quotes": 1}
FIRST_BAR = tickcast.Bar(topic="X/V/A", start_ns=OPEN_NS, end_ns=OPEN_NS + 60 * SECOND, mid=10, spread=2, **FIRST)


@pytest.fixture
def day(publish):
    with publish(directory="state") as publisher:
        send_day(publisher)
    return "state"


def test_a_replays_bars_are_final_and_are_the_commands(day, command):
    replay = tickcast.replay(day)
    first, second = replay.bars("1m")
    assert first == FIRST_BAR and (second.close, second.incomplete) == (12, False)
    lines = [json.loads(line, parse_float=Decimal) for line in command("analyze", "--replay", day).splitlines()]
    assert [{name: it[name] for name in FIRST} for it in lines if it["kind"] == "window"] == [
        {name: getattr(bar, name) for name in FIRST} for bar in (first, second)
    ]
    for window in 60, timedelta(minutes=1), "1min", "tumbling:60s":
        assert list(replay.bars(window)) == [first, second]
    assert next(replay.bars("1m", odd_lots=False)).low == 10
    assert len(list(replay)) == 6
    for wrong in "soon", 0, "weekly:1m":
        with pytest.raises(tickcast.InvalidError, match="window"):
            replay.bars(wrong)


def test_a_range_marks_the_bars_that_it_cuts_and_heeds_later_cancels(day, command):
    Path("day.jsonl").write_bytes(command("replay", day))
    for source in lambda **it: tickcast.replay(day, **it), lambda **it: tickcast.read("day.jsonl", **it):
        assert [bar.incomplete for bar in source().bars("1m")] == [False, False]
        assert list(source(end="2026-07-13T13:30:59.999999999Z").bars("1m")) == [FIRST_BAR]
        assert [bar.incomplete for bar in source(start="2026-07-13T13:30:01Z").bars("1m")] == [True, False]
        assert [bar.incomplete for bar in source(end="2026-07-13T13:31:15Z").bars("1m")] == [False, True]


def test_bars_as_frames_and_a_loss_in_them(day, publish):
    bars = tickcast.replay(day).bars("1m")
    frame = bars.to_pandas()
    assert (frame.index[0], frame["symbol"].iloc[0]) == (pandas.Timestamp(OPEN_NS, tz="UTC"), "A")
    assert (frame["vwap"] * frame["volume"]).tolist() == [18.0, 36.0] and not frame["incomplete"].any()
    with pytest.raises(tickcast.InvalidError, match="their end"):
        bars.to_polars()
    with publish(directory=day) as publisher:
        publisher.source_gap("venue", since=OPEN_NS + 80 * SECOND, until=OPEN_NS + 90 * SECOND)
        for seconds in 130, 190:
            publisher.trade("X/V/A", price=7, size=1, time=OPEN_NS + seconds * SECOND)
    frame = tickcast.replay(day).bars("1m").to_polars(exact=True)
    # The day's cancel reaches the first minute, so a lost one may too.
    assert frame["incomplete"].to_list() == [True, True, True, False]
    assert frame["close"].to_list() == [Decimal(8), Decimal(12), Decimal(7), Decimal(7)]


@pytest.mark.parametrize("is_async", [False, True])
def test_the_last_word_on_a_live_bar_is_the_replays(publish, is_async):
    subscription = tickcast.subscribe("X/", until_end=True)
    with publish(directory="state") as publisher:
        send_day(publisher)

    async def gather():
        return [bar async for bar in subscription.bars("1m")]

    live = asyncio.run(gather()) if is_async else list(subscription.bars("1m"))
    assert live[0].high == 99 and any(bar.revised for bar in live)
    last_words = {bar.end_ns: (bar.high, bar.close, bar.volume, bar.incomplete) for bar in live}
    assert last_words == {
        it.end_ns: (it.high, it.close, it.volume, False) for it in tickcast.replay("state").bars("1m")
    }


@pytest.mark.parametrize("options", [{"group": "risk"}, {"slow": "conflate"}, {"order": "topic"}], ids=str)
def test_what_would_make_live_bars_wrong_is_refused(options):
    with pytest.raises(tickcast.InvalidError, match=next(iter(options))):
        tickcast.subscribe(**options).bars("1m")
