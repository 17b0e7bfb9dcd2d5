import os
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from types import TracebackType
from typing import Any, ClassVar, Literal, Self, SupportsIndex, TypeAlias, final

from ._types import Notice

__all__ = [
    "Batch",
    "Batches",
    "Message",
    "Publisher",
    "Replay",
    "ReplayEvents",
    "Subscription",
    "SubscriptionEvents",
    "__version__",
    "open_publisher",
    "open_replay",
    "open_subscription",
]
__version__: str

_Number: TypeAlias = Decimal | SupportsIndex | str
_Time: TypeAlias = SupportsIndex | datetime | str
_Aggressor: TypeAlias = Literal["buy", "sell"]
_State: TypeAlias = Literal["trading", "halted", "paused", "quotes_only", "unknown"]
_Side: TypeAlias = Literal["bid", "ask"]
_Auction: TypeAlias = Literal["open", "close", "halt", "ipo", "extended_close", "unknown"]
_Measure: TypeAlias = Literal[
    "open", "close", "settlement", "open_interest", "upper_limit", "lower_limit", "high", "low", "volume", "unknown"
]
_Right: TypeAlias = Literal["call", "put"]
_Kind: TypeAlias = Literal[
    "quote",
    "trade",
    "status",
    "order",
    "level",
    "clear",
    "imbalance",
    "statistic",
    "definition",
    "watermark",
    "opaque",
    "unknown",
]
_Keywords: TypeAlias = list[tuple[str, list[str] | None]]

def open_subscription(keywords: _Keywords) -> Subscription: ...
def open_replay(source: str | os.PathLike[str], keywords: _Keywords) -> Replay: ...
def open_publisher(keywords: _Keywords) -> Publisher: ...

@final
class Message:
    __hash__: ClassVar[None]  # type: ignore[assignment]
    @property
    def kind(self) -> _Kind: ...
    @property
    def channel(self) -> int: ...
    @property
    def seq(self) -> int: ...
    @property
    def topic(self) -> str: ...
    @property
    def time_ns(self) -> int: ...
    @property
    def send_time_ns(self) -> int: ...
    @property
    def via(self) -> Literal["live", "repair", "replay", "snapshot"]: ...
    @property
    def bid(self) -> Decimal | None: ...
    @property
    def bid_size(self) -> Decimal | None: ...
    @property
    def ask(self) -> Decimal | None: ...
    @property
    def ask_size(self) -> Decimal | None: ...
    @property
    def price(self) -> Decimal | None: ...
    @property
    def size(self) -> Decimal | None: ...
    @property
    def trade_id(self) -> int | None: ...
    @property
    def aggressor(self) -> _Aggressor | None: ...
    @property
    def flags(self) -> tuple[str, ...]: ...
    @property
    def state(self) -> _State | None: ...
    @property
    def reason(self) -> str | None: ...
    @property
    def code(self) -> int | None: ...
    @property
    def payload(self) -> bytes | None: ...
    @property
    def receive_time_ns(self) -> int | None: ...
    @property
    def venue_seq(self) -> int | None: ...
    @property
    def order_id(self) -> int | None: ...
    @property
    def side(self) -> _Side | None: ...
    @property
    def keeps_place(self) -> bool | None: ...
    @property
    def last(self) -> bool | None: ...
    @property
    def orders(self) -> int | None: ...
    @property
    def partial(self) -> bool | None: ...
    @property
    def auction(self) -> _Auction | None: ...
    @property
    def paired_size(self) -> Decimal | None: ...
    @property
    def excess_size(self) -> Decimal | None: ...
    @property
    def reference_price(self) -> Decimal | None: ...
    @property
    def indicative_price(self) -> Decimal | None: ...
    @property
    def auction_only_price(self) -> Decimal | None: ...
    @property
    def measure(self) -> _Measure | None: ...
    @property
    def tick_size(self) -> Decimal | None: ...
    @property
    def lot_size(self) -> Decimal | None: ...
    @property
    def currency(self) -> str | None: ...
    @property
    def multiplier(self) -> Decimal | None: ...
    @property
    def expiry_ns(self) -> int | None: ...
    @property
    def strike(self) -> Decimal | None: ...
    @property
    def right(self) -> _Right | None: ...
    def to_dict(self) -> dict[str, Any]: ...
    def __eq__(self, other: object, /) -> bool: ...

@final
class ReplayEvents:
    def __iter__(self) -> Self: ...
    def __next__(self) -> Message | Notice: ...

@final
class SubscriptionEvents:
    def __iter__(self) -> Self: ...
    def __next__(self) -> Message | Notice: ...

@final
class Subscription:
    def __iter__(self) -> Self: ...
    def __next__(self) -> Message: ...
    def events(self) -> SubscriptionEvents: ...
    def next_message(self, timeout: float | None = None) -> Message | None: ...
    def next_event(self, timeout: float | None = None) -> Message | Notice | None: ...
    @property
    def finished(self) -> bool: ...
    @property
    def session(self) -> str | None: ...
    @property
    def xdp_mode(self) -> str | None: ...
    @property
    def commit_is_due(self) -> bool: ...
    def commit(self, timeout: float = 10.0) -> None: ...
    def add_pattern(self, pattern: str) -> bool: ...
    def remove_pattern(self, pattern: str) -> bool: ...
    def stats(self) -> dict[str, int]: ...
    def close(self, *, commit: bool = True) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None, /
    ) -> None: ...

@final
class Replay:
    def __iter__(self) -> Self: ...
    def __next__(self) -> Message: ...
    def events(self) -> ReplayEvents: ...
    def batches(self, *, rows: int = 65536, notices: bool = False) -> Batches: ...
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...
    @property
    def session(self) -> str: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None, /
    ) -> None: ...

@final
class Batches:
    def __iter__(self) -> Self: ...
    def __next__(self) -> Batch: ...
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...

@final
class Batch:
    def __len__(self) -> int: ...
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...
    def __arrow_c_array__(self, requested_schema: object | None = None) -> tuple[object, object]: ...

@final
class Publisher:
    @property
    def session(self) -> str: ...
    @property
    def xdp_mode(self) -> str | None: ...
    def quote(
        self,
        topic: str,
        *,
        bid: _Number | None = None,
        bid_size: _Number | None = None,
        ask: _Number | None = None,
        ask_size: _Number | None = None,
        time: _Time | None = None,
        receive_time: _Time | None = None,
        venue_seq: SupportsIndex | None = None,
        flush: bool = True,
    ) -> int: ...
    def trade(
        self,
        topic: str,
        *,
        price: _Number,
        size: _Number | None = None,
        trade_id: int | None = None,
        aggressor: _Aggressor | None = None,
        flags: Sequence[str] = ...,
        time: _Time | None = None,
        receive_time: _Time | None = None,
        venue_seq: SupportsIndex | None = None,
        flush: bool = True,
    ) -> int: ...
    def status(
        self,
        topic: str,
        state: _State,
        *,
        reason: str = "",
        time: _Time | None = None,
        receive_time: _Time | None = None,
        venue_seq: SupportsIndex | None = None,
        flush: bool = True,
    ) -> int: ...
    def order(
        self,
        topic: str,
        *,
        order_id: SupportsIndex,
        size: _Number,
        side: _Side | None = None,
        price: _Number | None = None,
        keeps_place: bool = False,
        last: bool = True,
        time: _Time | None = None,
        receive_time: _Time | None = None,
        venue_seq: SupportsIndex | None = None,
        flush: bool = True,
    ) -> int: ...
    def level(
        self,
        topic: str,
        *,
        side: _Side,
        price: _Number,
        size: _Number,
        orders: SupportsIndex | None = None,
        last: bool = True,
        time: _Time | None = None,
        receive_time: _Time | None = None,
        venue_seq: SupportsIndex | None = None,
        flush: bool = True,
    ) -> int: ...
    def clear(
        self,
        topic: str,
        *,
        partial: bool = False,
        last: bool = True,
        time: _Time | None = None,
        receive_time: _Time | None = None,
        venue_seq: SupportsIndex | None = None,
        flush: bool = True,
    ) -> int: ...
    def imbalance(
        self,
        topic: str,
        auction: _Auction,
        *,
        paired_size: _Number | None = None,
        excess_size: _Number | None = None,
        side: _Side | None = None,
        reference_price: _Number | None = None,
        indicative_price: _Number | None = None,
        auction_only_price: _Number | None = None,
        time: _Time | None = None,
        receive_time: _Time | None = None,
        venue_seq: SupportsIndex | None = None,
        flush: bool = True,
    ) -> int: ...
    def statistic(
        self,
        topic: str,
        measure: _Measure,
        *,
        price: _Number | None = None,
        size: _Number | None = None,
        time: _Time | None = None,
        receive_time: _Time | None = None,
        venue_seq: SupportsIndex | None = None,
        flush: bool = True,
    ) -> int: ...
    def definition(
        self,
        topic: str,
        *,
        tick_size: _Number | None = None,
        lot_size: _Number | None = None,
        currency: str = "",
        multiplier: _Number | None = None,
        expiry: _Time | None = None,
        strike: _Number | None = None,
        right: _Right | None = None,
        time: _Time | None = None,
        receive_time: _Time | None = None,
        venue_seq: SupportsIndex | None = None,
        flush: bool = True,
    ) -> int: ...
    def opaque(self, topic: str, payload: bytes, *, time: _Time | None = None, flush: bool = True) -> int: ...
    def watermark(self, time: _Time) -> None: ...
    def close(self, *, end: bool = True) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None, /
    ) -> None: ...
