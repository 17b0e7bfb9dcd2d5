"""A low-latency market-data feed, with exact prices and no silent loss.

for message in tickcast.subscribe("EQ/US/NYSE/"):
    print(message.topic, message.bid, message.ask)
"""

import io
import os
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from typing import TypeAlias, Unpack

from . import _native
from ._native import (
    Bars,
    Batch,
    Batches,
    Book,
    Cancel,
    Clear,
    Definition,
    Imbalance,
    LevelMessage,
    Message,
    Opaque,
    OrderMessage,
    Producer,
    Publisher,
    Quote,
    Replay,
    Sender,
    Statistic,
    Status,
    Subscription,
    Trade,
    Unknown,
    Update,
    Watermark,
    __version__,
)
from ._options import FeedOptions, PublishOptions, ReadOptions, ReplayOptions, SubscribeOptions
from ._types import (
    Bar,
    Error,
    InvalidError,
    Level,
    LossError,
    Notice,
    Order,
    Place,
    Position,
    Summary,
    UnavailableError,
)

__all__ = [
    "AnyMessage",
    "Bar",
    "Bars",
    "Batch",
    "Batches",
    "Book",
    "Cancel",
    "Clear",
    "Definition",
    "Error",
    "FeedOptions",
    "Imbalance",
    "InvalidError",
    "Level",
    "LevelMessage",
    "LossError",
    "Message",
    "Notice",
    "Opaque",
    "Order",
    "OrderMessage",
    "Place",
    "Position",
    "Producer",
    "PublishOptions",
    "Publisher",
    "Quote",
    "ReadOptions",
    "Replay",
    "ReplayOptions",
    "Sender",
    "Statistic",
    "Status",
    "SubscribeOptions",
    "Subscription",
    "Summary",
    "Trade",
    "UnavailableError",
    "Unknown",
    "Update",
    "Watermark",
    "__version__",
    "produce",
    "publish",
    "read",
    "replay",
    "subscribe",
]

# What a source gives. Unlike their base, Message, it lets a type checker narrow by `kind` and see that a match is whole.
AnyMessage: TypeAlias = (
    Quote | Trade | Cancel | Status | OrderMessage | LevelMessage | Clear | Imbalance | Statistic | Definition
    | Watermark | Opaque | Unknown
)  # fmt: skip


def subscribe(*patterns: str, **options: Unpack[SubscribeOptions]) -> Subscription:
    """Subscribes to the topics that match any pattern, or with none to all. The publisher need not be running yet.

    `start` is "live" (the default), "earliest", "snapshot", a sequence number, a time, or with `session` a mapping of
    each channel to its next sequence number. A gap that makes no progress for `give_up` seconds, by default 10, is a
    loss, and iteration raises LossError in its place. With `books=True` it keeps order books, and starts from a
    snapshot in place of live. `slow` says what to do when the reader falls behind. `SubscribeOptions` has every keyword.
    """
    keywords: dict[str, object] = dict(options)
    if isinstance(start := options.get("start"), Mapping):
        keywords |= {"start": None, "offset": [f"{channel}:{seq}" for channel, seq in start.items()]}
    return _native.open_subscription(_keywords(keywords, patterns))


def replay(source: str | os.PathLike[str], *patterns: str, **options: Unpack[ReplayOptions]) -> Replay:
    """Reads what has been published so far, from a publisher's directory, "s3://BUCKET/PREFIX" or "HOST:PORT".

    `start` and `end` are sequence numbers or times, and both are included. Iterate over the result, or call its
    `to_pandas` or `to_polars`. A loss is an error either way.
    With `books=True` it keeps order books, from a snapshot as of `start`. `ReplayOptions` has every keyword.
    """
    return _native.open_replay(source, _keywords(options, patterns))


def read(
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], *patterns: str, **options: Unpack[ReadOptions]
) -> Replay:
    """Reads a market data file of any format that the command does, as a replay. A list of files is merged by time.

    `start`, `end`, `kinds` and `books` are a replay's, and the rest are the command's input options, such as `symbol` and
    `timezone`. Whatever a file lacks is a loss. The result's `summary` says what was read and assumed.
    """
    keywords: dict[str, object] = dict(options)
    for name in "column", "scale":
        if isinstance(pairs := keywords.get(name), Mapping):
            keywords[name] = [f"{field}={value}" for field, value in pairs.items()] or None
    # Its lines would otherwise pass for paths.
    if isinstance(path, io.IOBase):
        raise TypeError("give the file's path, and not an open file")
    paths = [os.fsdecode(each) for each in ([path] if isinstance(path, str | bytes | os.PathLike) else path)]
    # A second file would otherwise pass for a pattern that matches nothing.
    if misplaced := [each for each in patterns if isinstance(each, str) and "." in each and os.path.isfile(each)]:
        raise InvalidError(f"{misplaced[0]} is a file, and not a pattern; give several files as one list")
    return _native.open_files(paths, _keywords(keywords, patterns))


def publish(**options: Unpack[PublishOptions]) -> Publisher:
    """Opens a publisher with its gap-fill server. Heartbeats and repairs go on whatever the program is doing.

    `directory` keeps the session and the archive, which is copied to any `object_store`. On closing it stays `linger`
    seconds to repair the last losses; by default until its subscribers have all. `PublishOptions` has every keyword.
    """
    object_store = options.pop("object_store", None)
    return _native.open_publisher(_keywords(options, ()), object_store)


def produce(
    name: str,
    *addresses: str | os.PathLike[str],
    tls_dir: str | os.PathLike[str] | None = None,
    give_up: float | timedelta | str | None = None,
    keep_bytes: int | None = None,
) -> Producer:
    """Connects to `tickcast publish --accept` as the producer of this name. The publisher need not be running yet.

    An address is a socket's path or "HOST:PORT"; give each standby's too. A call fails once no publisher has answered
    for `give_up` seconds, by default 60. The last `keep_bytes` of rows, by default 64 MiB, are kept for a publisher
    that loses power.
    """
    # A path such as Path("./7800") loses its dot, and must not become a port.
    texts = [each if isinstance(each, str) else os.path.join(".", each) for each in addresses]
    return _native.open_producer(name, texts, tls_dir, give_up, keep_bytes)


def _keywords(options: Mapping[str, object], patterns: tuple[str, ...]) -> list[tuple[str, list[str] | None]]:
    # A list that happened to be empty, or None, would otherwise stand for every topic.
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise TypeError("each pattern is a str; unpack a list of them, as in *patterns")
    if "pattern" in options:
        raise TypeError("unexpected keyword argument 'pattern'; patterns are positional")
    keywords = [(name, None if value is None else _texts(name, value)) for name, value in options.items()]
    return [*keywords, ("pattern", list(patterns))] if patterns else keywords


def _texts(name: str, value: object) -> list[str]:
    values = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
    # An empty list is refused, as an empty text is: it must not stand for every channel, or for no key.
    return [_text(name, each) for each in values] or [""]


def _text(name: str, value: object) -> str:
    if isinstance(value, datetime) and value.utcoffset() is None:
        raise InvalidError(f"{name} is {value}, which has no zone; give it one, such as datetime.UTC")
    if isinstance(value, date):
        # This keeps the nanoseconds of a pandas.Timestamp.
        return value.isoformat()
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    if isinstance(value, os.PathLike | bytes):
        return os.fsdecode(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
