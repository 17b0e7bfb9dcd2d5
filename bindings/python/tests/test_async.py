"""Event loops: `async for`, `fileno()`, cancellation, live batches and the slow-reader policies."""

import asyncio
import contextlib
import os
import select
import signal
import time

import pyarrow
import pytest

import tickcast

WAYS = [{"transport": it} for it in ("multicast", "shm", "tcp")] + [{"queue": 4096}, {"wait": "spin"}, {"books": True}]
MEMBER = {"group": "risk", "mode": "failover", "start": "earliest"}


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 60))


def trades(publisher, count):
    for number in range(count):
        publisher.trade("T", price=number)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("options", WAYS, ids=str)
def test_select_alone_is_enough_even_for_one_message_a_turn(publish, options):
    publisher = publish()
    with tickcast.subscribe(start="earliest", **options) as subscription, select.epoll() as epoll:
        epoll.register(subscription, select.EPOLLIN)
        seen = []
        for wanted in 20, 40, 60:
            trades(publisher, 20)
            while len(seen) < wanted:
                assert epoll.poll(30)
                seen += [message.seq for message in [subscription.next_message(0)] if message]
        assert seen == list(range(1, 61))
        if "wait" not in options:
            wait_until(lambda: not (subscription.next_message(0) or select.select([subscription], [], [], 0)[0]))


@pytest.mark.parametrize("options", WAYS, ids=str)
def test_timeouts_and_cancellations_drop_nothing(publish, options):
    publisher, seen = publish(), []

    async def send():
        for _ in range(100):
            trades(publisher, 3)
            await asyncio.sleep(0.001)

    async def main():
        async with tickcast.subscribe(start="earliest", **options) as subscription:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(subscription), 0.01)
            sender = asyncio.create_task(send())
            while len(seen) < 300:
                task = asyncio.create_task(anext(subscription))
                await asyncio.sleep(0.0005 * (len(seen) % 2))
                task.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    seen.append((await task).seq)
                with contextlib.suppress(TimeoutError):
                    seen.append((await asyncio.wait_for(anext(subscription), 0.001)).seq)
            await sender
        assert subscription.finished

    run(main())
    assert seen == list(range(1, 301))


def test_the_loop_repairs_a_loss_and_ends_with_the_feed(publish):
    subscription, publisher = tickcast.subscribe(socket_buffer_bytes=1 << 16, until_end=True), publish()

    async def main():
        trades(publisher, 1)
        seen = [(await anext(subscription)).seq]
        trades(publisher, 2000)
        assert subscription.stats()["kernel_drops"] > 0
        seen += [(await anext(subscription)).seq for _ in range(2000)]
        assert seen == list(range(1, 2002))
        publisher.close()
        assert [event.kind async for event in subscription.events()][-1] == "end"

    run(main())


def test_a_busy_source_lets_other_tasks_run_and_closing_wakes_every_waiter(publish):
    with publish(directory="state") as publisher:
        trades(publisher, 50)

    async def main():
        other = asyncio.create_task(asyncio.sleep(0))
        async with tickcast.replay("state") as replay:
            async for _ in replay:
                time.sleep(0.001)  # noqa: ASYNC251
        assert other.done()
        assert [len(batch) async for batch in tickcast.replay("state").batches(rows=30)] == [30, 20]
        subscription = tickcast.subscribe()
        waiters = [asyncio.create_task(anext(subscription, "over")) for _ in range(2)]
        await asyncio.sleep(0.05)
        subscription.close()
        assert await asyncio.gather(*waiters) == ["over", "over"]

    run(main())


READINGS = {
    "messages": ({}, lambda source: source, lambda it: it.seq),
    "events": ({}, lambda source: source.events(), lambda it: it.seq),
    "updates": ({"books": True}, lambda source: source.updates(), lambda it: it.event.seq),
    "batches": ({}, lambda source: source.batches(), lambda it: it.to_polars()["seq"].item()),
}


@pytest.mark.parametrize("way", READINGS)
def test_a_silent_pipe_holds_up_neither_a_timeout_nor_a_close_and_nothing_is_dropped(way):
    (options, iterator_of, seq_of), row = READINGS[way], b"2026-07-13T12:00:00Z,IBM,1,1\n"

    async def main(closes):
        reading, writing = os.pipe()
        with open(reading, "rb"), open(writing, "wb", buffering=0) as pipe:  # noqa: ASYNC230
            source = tickcast.read(f"/dev/fd/{reading}", **options)
            iterator = iterator_of(source)
            pipe.write(b"time,symbol,price,size\n")
            for seq in 1, 2, 3:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(anext(iterator), 0.01)
                pipe.write(row)
                assert seq_of(await anext(iterator)) == seq
            waiters = [asyncio.create_task(anext(iterator, "over")) for _ in range(2)]
            await asyncio.sleep(0.01)
            (source if closes else pipe).close()
            return await asyncio.gather(*waiters, return_exceptions=True)

    assert run(main(closes=False)) == ["over", "over"]
    assert ["was closed" in str(error) for error in run(main(closes=True))] == [True, True]


def test_a_long_replay_and_its_bars_are_whole_under_asyncio(publish):
    with publish(directory="state", ring_bytes=1 << 24) as publisher:
        for number in range(30_000):
            publisher.trade("T", price=number, size=1, time=number * 10**6, flush=False)

    async def main():
        assert [it.seq async for it in tickcast.replay("state")] == list(range(1, 30_001))
        assert sum([len(it) async for it in tickcast.replay("state").batches(rows=7000)]) == 30_000
        bars, seen = tickcast.replay("state").bars("1s"), []
        while True:
            task = asyncio.create_task(anext(bars, None))
            await asyncio.sleep(0)
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                seen.append(await task)
            seen.append(await anext(bars, None))
            if seen[-1] is None:
                return [bar for bar in seen if bar]

    assert run(main()) == list(tickcast.replay("state").bars("1s"))


def test_books_update_under_asyncio(publish):
    publisher = publish()
    publisher.clear("T")
    publisher.level("T", side="bid", price=5, size=1)

    async def main():
        async for update in tickcast.subscribe(books=True, slow="conflate").updates():
            if any(book.is_valid and book.best("bid") for book in update.changed):
                return update.changed[0].best("bid").price

    assert run(main()) == 5


@pytest.mark.parametrize("options", [{}, {"queue": 64}], ids=str)
def test_ctrl_c_in_a_members_task_repeats_only_what_was_not_finished(publish, options):
    trades(publish(directory="state"), 5)

    async def main(last, then):
        async with tickcast.subscribe(**MEMBER, **options) as member:
            seen = []
            async for message in member:
                seen.append(message.seq)
                if message.seq == last:
                    await then()
                    return seen

    async def interrupt():
        signal.raise_signal(signal.SIGINT)
        await asyncio.sleep(30)

    assert run(main(2, lambda: asyncio.sleep(0))) == [1, 2]
    with pytest.raises(KeyboardInterrupt):
        run(main(3, interrupt))
    assert run(main(5, lambda: asyncio.sleep(0))) == [3, 4, 5]


def test_live_batches_end_by_rows_by_time_and_at_a_loss(publish):
    publisher = publish()
    trades(publisher, 5)
    publisher.source_gap("venue")
    trades(publisher, 1)
    subscription = tickcast.subscribe(start="earliest")
    batches = subscription.batches(rows=3, max_wait=3600)
    assert pyarrow.table(next(batches))["seq"].to_pylist() == [1, 2, 3]
    assert next(batches).to_pandas()["price"].tolist() == [3.0, 4.0]
    with pytest.raises(tickcast.LossError, match="venue"):
        next(batches)

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(batches), 0.1)
        assert (await anext(subscription.batches(max_wait=0.01))).to_polars()["seq"].to_list() == [7]
        trades(publisher, 1)
        assert len(await anext(subscription.batches(max_wait=0.01))) == 1

    run(main())
    rows = next(tickcast.subscribe(start=5).batches(rows=2, max_wait=3600, notices=True))
    assert rows.to_polars()["kind"].to_list() == ["trade", "source_gap"]


def test_a_member_commits_no_batch_until_the_next_is_asked_for(publish):
    trades(publish(directory="state"), 6)
    with pytest.raises(ZeroDivisionError), tickcast.subscribe(**MEMBER) as member:
        first = next(member.batches(max_wait=3600))  # Only a commit that falls due can end it.
        raise ZeroDivisionError
    assert first.to_polars()["seq"][0] == 1
    with tickcast.subscribe(**MEMBER) as member:
        seqs = next(member.batches(rows=4)).to_polars()["seq"]
        assert seqs[0] == 1
    with tickcast.subscribe(**MEMBER) as member:
        assert next(member).seq == seqs[-1] + 1


def test_a_member_commits_while_it_only_waits(publish, command):
    trades(publish(directory="state"), 3)

    async def main():
        member = tickcast.subscribe(**MEMBER)
        assert [(await anext(member)).seq for _ in range(3)] == [1, 2, 3]
        waiter = asyncio.create_task(anext(member, None))
        while b'"lag":0' not in await asyncio.to_thread(command, "groups", "--json"):
            await asyncio.sleep(0.05)
        member.close(commit=False)
        await waiter

    run(main())


@pytest.mark.parametrize("slow", ["conflate", "drop", "fail"])
def test_slow_reader_policies(publish, slow):
    subscription, publisher = tickcast.subscribe(slow=slow, queue=16), publish()
    publisher.quote("T", bid=0)
    next(subscription)
    for number in range(1, 201):
        publisher.quote("T", bid=number)
    if slow == "fail":
        with pytest.raises(tickcast.Error, match="behind the feed"):
            for _ in subscription:
                time.sleep(0.05)
        return
    wait_until(lambda: subscription.stats()["conflated" if slow == "conflate" else "dropped"])
    bids, lost = [], 0
    while 200 not in bids:
        try:
            bids.append(next(subscription).bid)
        except tickcast.LossError as loss:
            lost += loss.notice.last - loss.notice.first + 1
    assert len(bids) < 200 and lost == (200 - len(bids) if slow == "drop" else 0)
