"""The coroutines behind `async for`. None awaits with an item in hand, so cancelling one drops nothing."""

import asyncio
import os
import threading
from time import monotonic
from typing import TypeVar

from ._native import Bars, Ready, Subscription

T = TypeVar("T")

# How long a busy feed may keep the loop from its other tasks, its timeouts and a cancellation.
TURN_SECONDS = 0.001


class _Turn(threading.local):
    ends = 0.0


_turn = _Turn()


async def _end_turn() -> None:
    await asyncio.sleep(0)
    _turn.ends = monotonic() + TURN_SECONDS


async def next_bar(bars: Bars) -> object:
    if monotonic() >= _turn.ends:
        await _end_turn()
    while not bars._prepare(TURN_SECONDS):
        await _end_turn()
    for bar in bars:
        return bar
    raise StopAsyncIteration


async def next_of(ready: Ready) -> object:
    if monotonic() >= _turn.ends:
        await _end_turn()
    is_over = False
    while True:
        # Not next(ready): Python raises a pending KeyboardInterrupt just after a call, which would drop its result.
        for item in ready:
            return item
        if is_over:
            raise StopAsyncIteration
        if (descriptor := ready.wait_on()) is None:
            # The end may have come just now, and has bars of its own.
            is_over = True
        else:
            await _readable(descriptor)


async def _readable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    woken = loop.create_future()
    # A loop has one reader for each descriptor, and another task may be waiting on this one.
    copy = os.dup(descriptor)
    try:
        loop.add_reader(copy, lambda: None if woken.done() else woken.set_result(None))
        await woken
    finally:
        loop.remove_reader(copy)
        os.close(copy)
    _turn.ends = monotonic() + TURN_SECONDS


async def at_once(value: T) -> T:
    return value


async def close(subscription: Subscription, commit: bool) -> None:
    # A member's last commit waits for a disk. Once begun, closing goes on even if this is cancelled.
    await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, lambda: subscription.close(commit=commit)))
