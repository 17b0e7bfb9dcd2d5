"""Replay, as messages and as Arrow, against the real pyarrow, pandas and Polars."""

import contextlib
import io
import os
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest

import tickcast

TIME_NS = 1783945143000000001
LARGEST = Decimal("9223372036.854775807")
READERS = [pyarrow.table, pandas.DataFrame.from_arrow, polars.DataFrame]


@pytest.fixture
def day(publish):
    with publish(directory="state") as publisher:
        publisher.quote("A/Q", bid=LARGEST, bid_size=1, time=TIME_NS)
        flags = ("odd_lot", "sweep")
        publisher.trade("A/T", price="-0.000000001", trade_id=2**64 - 1, aggressor="buy", flags=flags, time=TIME_NS + 1)
        publisher.status("B/S", "paused", reason="LUDP", time=TIME_NS + 2)
        publisher.opaque("B/O", b"\0\xff", time=TIME_NS + 3)
        publisher.watermark(TIME_NS + 4)
    return "state"


@pytest.fixture(params=["lost", "break"])
def loss(request, day, publish):
    """Puts a loss after the day's five messages: a ring is overrun, or gone, before it was archived."""
    with publish(directory=day, serve_gapfill=False, ring_bytes=1 << 16) as publisher:
        for _ in range(3000):
            publisher.quote("A/Q", bid=1)
    if request.param == "break":
        shutil.rmtree("rings")
        os.mkdir("rings")
    told = pytest.raises(tickcast.Error, match="not whole") if request.param == "lost" else contextlib.nullcontext()
    with told, publish(directory=day) as publisher:
        publisher.quote("A/last")
    return request.param


def test_pandas_and_polars_get_exact_prices_and_times(day):
    frame = pandas.DataFrame.from_arrow(tickcast.replay(day))
    assert (frame.bid[0], frame.price[1], frame.time[0].value) == (LARGEST, Decimal("-1e-9"), TIME_NS)
    assert pyarrow.table(tickcast.replay(day)).to_pandas(types_mapper=pandas.ArrowDtype).trade_id[1] == 2**64 - 1
    frame = polars.DataFrame(tickcast.replay(day))
    assert (frame.schema["bid"], frame.schema["time"]) == (polars.Decimal(19, 9), polars.Datetime("ns"))
    assert (frame["bid"][0], frame["time"].dt.epoch("ns")[0], frame["trade_id"][1]) == (LARGEST, TIME_NS, 2**64 - 1)


def test_with_notices_it_is_the_commands_parquet(day, command):
    parquet = pyarrow.parquet.read_table(io.BytesIO(command("replay", day, "--output", "parquet")))
    table = pyarrow.table(tickcast.replay(day).batches(notices=True, rows=4))
    table.validate(full=True)
    assert table.schema == parquet.schema
    assert table.equals(parquet) and table["kind"][-1].as_py() == "end"


def test_ranges_patterns_servers_and_batches(day, publish):
    def numbers(*patterns, source=day, **options):
        return [message.seq for message in tickcast.replay(source, *patterns, **options)]

    assert numbers("B/", end=4) == [3, 4]
    assert numbers(start=pandas.Timestamp(TIME_NS + 1, tz="UTC"), end="2026-07-13T12:19:03.000000003Z") == [2, 3]
    for whole in "2026-07-13", date(2026, 7, 13):
        assert numbers(start=whole, end=whole) == numbers()
    assert numbers(end="2026-07-13T12:19Z") == []
    with pytest.raises(tickcast.UnavailableError, match="past the end"):
        numbers(start=99)
    with pytest.raises(tickcast.Error, match="no feed"):
        numbers(source="nowhere")
    replay = tickcast.replay(day)
    assert next(replay).seq == 1
    batches = list(replay.batches(rows=3))
    assert [polars.DataFrame(batch)["seq"].to_list() for batch in batches] == [[2, 3, 4], [5]]
    assert pyarrow.record_batch(batches[0]).num_rows == len(batches[0])
    assert pyarrow.table(tickcast.replay(day, "C/", end=4)).shape == (0, 52)
    publish(directory=day)
    assert numbers(source="127.0.0.1:7702") == [1, 2, 3, 4, 5]


def test_no_reader_misses_a_loss(day, loss):
    for read in READERS:
        replay = tickcast.replay(day)
        for _ in range(2):
            with pytest.raises(Exception, match="notices=True"):
                read(replay)
        assert loss in list(pyarrow.table(read(tickcast.replay(day).batches(notices=True)))["kind"].to_pylist())
    for stream, size in [(tickcast.replay(day), lambda _: 1), (tickcast.replay(day).batches(), len)]:
        sizes = []
        with pytest.raises(tickcast.LossError) as raised:
            sizes.extend(map(size, stream))
        assert (sum(sizes), raised.value.notice.kind) == (5, loss)
        assert list(stream)
    assert list(tickcast.replay(day).events())[5] == raised.value.notice


def test_a_replay_that_is_used_up_or_closed_does_not_look_empty(day):
    replay = tickcast.replay(day)
    assert pyarrow.table(replay).num_rows == 5
    with pytest.raises(tickcast.InvalidError, match="read to its end"):
        pyarrow.table(replay)
    with tickcast.replay(day) as replay:
        reader = pyarrow.RecordBatchReader.from_stream(replay)
    with pytest.raises(pyarrow.ArrowException, match="closed"):
        reader.read_all()
    with pytest.raises(tickcast.Error, match="closed"):
        next(replay)


def test_a_second_arrow_reader_does_not_take_the_rest_for_the_whole(day):
    batches = tickcast.replay(day).batches(rows=2)
    assert "bid" in pyarrow.RecordBatchReader.from_stream(batches).schema.names
    first = pyarrow.RecordBatchReader.from_stream(batches)
    assert first.read_next_batch().num_rows == 2
    with pytest.raises(pyarrow.ArrowException, match="has taken rows"):
        pyarrow.table(batches)
    assert first.read_all().num_rows == 3


def test_ctrl_c_during_a_short_read_leaves_no_unseen_hole(publish):
    with publish(directory="state") as publisher:
        for _ in range(3000):
            publisher.quote("T", bid=1)
    batches, rows = tickcast.replay("state").batches(rows=2000), []
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.0005)
        rows.append(len(next(batches)))
        time.sleep(20)
    signal.signal(signal.SIGALRM, before)
    try:
        assert sum(rows) + sum(map(len, batches)) == 3000
    except tickcast.Error as error:
        assert "interrupted" in str(error)


def test_ctrl_c_ends_a_wait_for_a_silent_server():
    with socket.create_server(("127.0.0.1", 7702)), pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        tickcast.replay("127.0.0.1:7702", timeout=3600)


def test_segments_that_are_only_offloaded_are_read(publish):
    os.mkdir("cold")
    for _ in range(2):
        with publish(directory="state", object_store="cold", retain_bytes="256KiB", segment_bytes="64KiB") as publisher:
            for _ in range(8000):
                publisher.quote("T", bid=1, flush=False)
    for source in "state", "cold":
        assert tickcast.replay(source).to_polars()["seq"].to_list() == list(range(1, 16001))
    os.rename("cold", "gone")
    with pytest.raises(tickcast.Error):
        next(tickcast.replay("state", timeout=0.2))
    for wrong in {"object_store": "gone"}, {"object_store": "ftp://host", "directory": "state"}:
        with pytest.raises(tickcast.InvalidError, match="object_store"):
            publish(**wrong)


def test_a_message_that_is_kept_never_changes_though_others_are_used_again(publish):
    def expected(number):
        """Every eleventh topic is too long for an object's own bytes."""
        topic = f"T/{number % 7}" + "x" * 100 * (number % 11 == 0)
        return (tickcast.Quote if number % 5 < 2 else tickcast.Trade), topic, number + 1, number

    def seen(message):
        return type(message), message.topic, message.seq, message.bid if message.kind == "quote" else message.price

    with publish(directory="state") as publisher:
        for kind, topic, _, price in map(expected, range(5000)):
            if kind is tickcast.Quote:
                publisher.quote(topic, bid=price, flush=False)
            else:
                publisher.trade(topic, price=price, flush=False)
    kept, recent = {}, []
    for number, message in enumerate(tickcast.replay("state")):
        assert seen(message) == expected(number)
        if number % 13 == 0:
            kept[number] = message
        recent = [*recent, (number, message)][-1 - number // 100 % 5 :]
        assert all(seen(it) == expected(at) for at, it in recent)
    assert [seen(it) for it in kept.values()] == [expected(number) for number in range(0, 5000, 13)]


def test_prices_and_topics_are_right_when_there_are_more_than_their_caches_hold(publish):
    rows = [(f"T/{number}", number - 100) for number in range(110_000)]
    with publish(directory="state", ring_bytes=1 << 24) as publisher:
        for topic, price in rows:
            publisher.trade(topic, price=price, flush=False)
    with ThreadPoolExecutor(2) as threads:
        readings = list(threads.map(lambda _: [(it.topic, it.price) for it in tickcast.replay("state")], range(3)))
    assert readings == [rows] * 3
