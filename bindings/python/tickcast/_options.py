"""The keyword arguments' types. The compiled module parses and checks their values, as the command does its flags."""

import os
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import Literal, TypeAlias, TypedDict
from zoneinfo import ZoneInfo

Path: TypeAlias = str | os.PathLike[str]
# Seconds, a timedelta, or text like "250ms".
Duration: TypeAlias = float | timedelta | str
# Bytes, or text like "64MiB".
Size: TypeAlias = int | str
# A word, a sequence number or a time.
Position: TypeAlias = str | int | date


class FeedOptions(TypedDict, total=False):
    """Where a feed is. The default is loopback; `feed` is a feed file, which the others override."""

    feed: Path | None
    interface: str | Iterable[str] | None
    multicast: str | Iterable[str] | None
    multicast_source: str | Iterable[str] | None
    gapfill: str | Iterable[str] | None
    key_file: Path | Iterable[Path] | None
    tls_dir: Path | None


class SubscribeOptions(FeedOptions, total=False):
    books: bool
    kinds: str | Iterable[str] | None
    start: Position | Mapping[int, int] | None
    session: str | None
    until_end: bool
    give_up: Duration
    transport: Literal["multicast", "shm", "tcp"]
    order: Literal["channel", "topic"]
    group: str | None
    mode: Literal["exclusive", "failover", "shared", "key-shared"] | None
    manual_commit: bool
    core: int | None
    wait: Literal["block", "spin"] | None
    accept_history: bool
    socket_buffer_bytes: Size | None
    xdp: bool
    busy_poll: Duration | None
    udp_offload: bool
    slow: Literal["catch-up", "conflate", "drop", "fail"] | None
    queue: int | None


class ReplayOptions(FeedOptions, total=False):
    books: bool
    kinds: str | Iterable[str] | None
    start: Position | None
    end: Position | None
    snapshot: bool
    channels: Iterable[int] | None
    timeout: Duration


class ReadOptions(TypedDict, total=False):
    books: bool
    kinds: str | Iterable[str] | None
    start: Position | None
    end: Position | None
    book: Literal["top", "levels", "orders"] | None
    topic: str | None
    symbol: str | None
    date: str | date | None
    timezone: str | ZoneInfo | None
    skip_bad_rows: bool
    stamp_arrival: bool
    column: Mapping[str, str | int] | str | Iterable[str] | None
    columns: str | Iterable[str] | None
    blank: Literal["empty", "unchanged"] | None
    date_order: Literal["dmy", "mdy"] | None
    decimal: Literal["point", "comma"] | None
    time_unit: Literal["s", "ms", "us", "ns", "hhmmss"] | None
    scale: Mapping[Literal["price", "size"], str | float | Decimal] | str | Iterable[str] | None


class PublishOptions(FeedOptions, total=False):
    directory: Path | None
    object_store: Path | None
    ring_bytes: Size | None
    serve_gapfill: bool
    linger: Duration | None
    core: int | None
    echo: bool
    udp_offload: bool
    xdp: bool
    send_multicast: bool
    retain_bytes: Size | None
    retain_age: Duration | None
    sync_interval: Duration | None
    segment_bytes: Size | None
    snapshot_values: int | None
    max_connections: int | None
    max_connections_per_address: int | None
    connection_buffer_bytes: Size | None
