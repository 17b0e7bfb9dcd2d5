"""A low-latency market-data feed, with exact prices and no silent loss.

for message in tickcast.subscribe("EQ/US/NYSE/"):
    print(message.topic, message.bid, message.ask)
"""

import math
import os
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from typing import Literal, SupportsIndex, TypeAlias, TypedDict, Unpack

from . import _native
from ._native import Batch, Batches, Message, Publisher, Replay, Subscription, __version__
from ._types import Error, InvalidError, LossError, Notice, UnavailableError

__all__ = [
    "Batch",
    "Batches",
    "Error",
    "FeedOptions",
    "InvalidError",
    "LossError",
    "Message",
    "Notice",
    "Publisher",
    "Replay",
    "Subscription",
    "UnavailableError",
    "__version__",
    "publish",
    "replay",
    "subscribe",
]

_Path: TypeAlias = str | os.PathLike[str]


class FeedOptions(TypedDict, total=False):
    """Where a feed is. The default is loopback; `feed` is a feed file, which the others override."""

    feed: _Path | None
    interface: str | Iterable[str] | None
    multicast: str | Iterable[str] | None
    multicast_source: str | Iterable[str] | None
    gapfill: str | Iterable[str] | None
    key_file: _Path | Iterable[_Path] | None
    tls_dir: _Path | None


def subscribe(
    *patterns: str,
    start: str | int | date | Mapping[int, int] = "live",
    session: str | None = None,
    until_end: bool = False,
    group: str | None = None,
    mode: Literal["exclusive", "failover", "shared", "key-shared"] | None = None,
    manual_commit: bool = False,
    transport: Literal["multicast", "shm", "tcp"] = "multicast",
    order: Literal["channel", "topic"] = "channel",
    give_up: float = 10.0,
    accept_history: bool = False,
    socket_buffer_bytes: int | None = None,
    **feed: Unpack[FeedOptions],
) -> Subscription:
    """Subscribes to the topics that match any pattern, or with none to all. The publisher need not be running yet.

    `start` is "live", "earliest", "snapshot", a sequence number, a time, or with `session` each channel's next number.
    A gap that makes no progress for `give_up` seconds is a loss, and iteration raises LossError in its place.
    """
    if isinstance(start, Mapping):
        point: dict[str, object] = {"offset": [f"{channel}:{seq}" for channel, seq in start.items()]}
    else:
        point = _point("start", start)
    options = _options(
        feed,
        pattern=_patterns(patterns),
        session=session,
        until_end=until_end,
        group=group,
        mode=mode,
        manual_commit=manual_commit,
        transport=transport,
        order=order,
        give_up_ms=_milliseconds("give_up", give_up),
        accept_history=accept_history,
        socket_buffer_bytes=socket_buffer_bytes,
        **point,
    )
    return _native.open_subscription(options, commits_on_close=group is not None and not manual_commit)


def replay(
    source: _Path,
    *patterns: str,
    start: str | int | date = "earliest",
    end: str | int | date | None = None,
    channels: Iterable[int] | None = None,
    timeout: float = 10.0,
    **feed: Unpack[FeedOptions],
) -> Replay:
    """Reads what has been published so far, from a publisher's directory or from gap-fill at "HOST:PORT".

    `start` and `end` are sequence numbers or times, and both are included. Iterate over the result, or give it to
    `pandas.DataFrame.from_arrow`, `polars.DataFrame` or `pyarrow.table`. A loss is an error either way.
    """
    points = _point("start", start) | _point("end", end)
    timeout_ms = _milliseconds("timeout", timeout)
    options = _options(feed, pattern=_patterns(patterns), channel=channels, timeout_ms=timeout_ms, **points)
    return _native.open_replay(source, options)


def publish(
    *,
    directory: _Path | None = None,
    ring_bytes: int | None = None,
    retain_bytes: int | None = None,
    serve_gapfill: bool = True,
    linger: float | None = None,
    **feed: Unpack[FeedOptions],
) -> Publisher:
    """Opens a publisher with its gap-fill server. Heartbeats and repairs go on whatever the program is doing.

    `directory` keeps the session and the archive. On closing it stays `linger` seconds to repair the last losses; by
    default until its subscribers have all, from 1 to 30 seconds.
    """
    options = _options(
        feed,
        directory=directory,
        ring_bytes=ring_bytes,
        retain_bytes=retain_bytes,
        serve_gapfill=serve_gapfill,
        linger_ms=None if linger is None else _milliseconds("linger", linger),
    )
    return _native.open_publisher(options)


def _patterns(patterns: tuple[str, ...]) -> tuple[str, ...] | None:
    # A list that happened to be empty, or None, would otherwise stand for every topic.
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise TypeError("each pattern is a str; unpack a list of them, as in *patterns")
    return patterns or None


def _point(name: str, point: str | int | date | None) -> dict[str, object]:
    if isinstance(point, date) and not isinstance(point, datetime):
        point = point.isoformat()
    # Every time starts with a digit and has something else in it too.
    if isinstance(point, datetime) or (isinstance(point, str) and point[:1].isdigit() and not point.isdigit()):
        return {f"{name}_time_ns": _native.time_ns(point, end=name == "end")}
    # As an end, such a number would cut nothing, and nobody would be told.
    if isinstance(point, SupportsIndex) and point.__index__() >= 10**18:
        raise InvalidError(f"{name} takes an int as a sequence number; for a time, give pandas.Timestamp(ns, tz='UTC')")
    return {name: point}


def _milliseconds(name: str, seconds: float) -> int:
    if not seconds >= 0:
        raise InvalidError(f"{name} is {seconds}; give seconds from 0")
    return math.ceil(min(seconds * 1000, 2**63))


def _options(feed: FeedOptions, **own: object) -> list[tuple[str, str]]:
    """Options as the names and texts that the C library takes too."""
    for name in feed.keys() - FeedOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
    pairs = []
    for name, value in {**feed, **own}.items():
        if value is not None:
            values = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
            # An empty list is refused, as an empty text is: it must not stand for every channel, or for no key.
            pairs += [(name, _text(each)) for each in values] or [(name, "")]
    return pairs


def _text(value: object) -> str:
    if isinstance(value, os.PathLike | bytes):
        return os.fsdecode(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
