"""A whole recording, read by the calls in its guide."""

import os
import subprocess
from pathlib import Path

import pandas
import polars

import tickcast


def test_a_whole_recording_has_every_kinds_columns_and_no_valid_book(command):
    market = ["--synthetic", "--book", "orders", "--count", "500", "--rate", "max", "--linger", "forever"]
    with subprocess.Popen([os.environ["TICKCAST"], "publish", *market, "--dir", "state"]) as publisher:
        try:
            command("record", "--into", "ticks", "--from", "earliest", "--until-end")
        finally:
            publisher.terminate()
    messages = list(tickcast.replay("state"))
    bids = [it.bid for it in messages if it.kind == "quote"]
    ids = [it.order_id for it in messages if it.kind == "order"]
    assert bids and ids

    frame = pandas.read_parquet("ticks", dtype_backend="numpy_nullable").sort_values("seq")
    assert list(frame["kind"]) == [it.kind for it in messages]
    assert (list(frame["bid"].dropna()), list(frame["order_id"].dropna())) == (bids, ids)

    schema = polars.read_parquet_schema("ticks/columns.schema")
    lazy = polars.scan_parquet("ticks/*/*/*.parquet", schema=schema, missing_columns="insert", hive_partitioning=True)
    frame = lazy.sort("seq").collect()
    assert list(frame["kind"]) == [it.kind for it in messages]
    assert (list(frame["bid"].drop_nulls()), list(frame["order_id"].drop_nulls())) == (bids, ids)

    source = tickcast.read(sorted(Path("ticks").glob("*/*/*.parquet")), books=True)
    assert {book.why_invalid for update in source.updates() for book in update.changed} == {"partial"}
