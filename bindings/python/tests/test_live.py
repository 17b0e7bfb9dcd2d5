"""Subscribing: repair, loss, start points, groups, threads and signals."""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import tickcast

BURST = 2000


def burst(publisher, count=BURST):
    for number in range(1, count + 1):
        publisher.trade(f"T/{number % 2}", price=number, time=number * 10**9)


def overrun(publisher, subscription):
    """Has the kernel drop datagrams, by sending while the subscriber does not read."""
    publisher.quote("T/first")
    assert next(subscription).seq == 1
    burst(publisher)
    assert subscription.stats()["kernel_drops"] > 0


def test_an_idle_publisher_repairs_what_the_kernel_dropped(publish):
    subscription = tickcast.subscribe(socket_buffer_bytes=1 << 16)
    overrun(publish(), subscription)
    messages = [next(subscription) for _ in range(BURST)]
    assert [message.price for message in messages] == list(range(1, BURST + 1))
    assert any(message.via != "live" for message in messages)


def test_a_loss_is_raised_in_its_place_and_the_stream_goes_on(publish):
    subscription = tickcast.subscribe(socket_buffer_bytes=1 << 16, give_up=0.2)
    publisher = publish(serve_gapfill=False)
    overrun(publisher, subscription)
    accounted, losses = [1], []
    while accounted[-1] <= BURST:
        try:
            accounted.append(next(subscription).seq)
        except tickcast.LossError as loss:
            losses.append(pickle.loads(pickle.dumps(loss)))
            accounted += range(loss.notice.first, loss.notice.last + 1)
    assert accounted == list(range(1, BURST + 2))
    assert losses[0].notice.is_loss and str(losses[0]).endswith("of channel 0 are lost")
    assert publisher.quote("T/next") == next(subscription).seq


def test_heartbeats_go_on_while_the_gil_is_held(publish):
    publisher = publish()
    publisher.quote("T")
    script = (
        "import tickcast\nfor it in tickcast.subscribe(start=1, until_end=True).events(): print(it.kind, flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout.readline() == "quote\n"
        ctypes.PyDLL(None).sleep(2)  # PyDLL keeps the GIL, for twice as long as makes a feed stale.
        publisher.close()
        assert child.stdout.read().split() == ["caught_up", "end"]


def test_an_exception_leaves_no_end_mark_and_silence_is_logged(publish, caplog):
    subscription = tickcast.subscribe(until_end=True)
    with pytest.raises(ZeroDivisionError), publish() as publisher:
        publisher.quote("T")
        assert next(subscription).seq == 1
        raise ZeroDivisionError
    deadline = time.monotonic() + 20
    while "gone silent" not in caplog.text:
        assert subscription.next_message(0.1) is None
        assert time.monotonic() < deadline
    assert not subscription.finished


def test_start_points(publish):
    publisher = publish()
    burst(publisher, 10)
    for start, first in [("earliest", 1), ("snapshot", 9), (4, 4), ("1970-01-01T00:00:07Z", 7)]:
        with tickcast.subscribe(start=start) as subscription:
            assert next(subscription).seq == first
    assert next(tickcast.subscribe(start={0: 6}, session=publisher.session, transport="tcp")).seq == 6
    with pytest.raises(tickcast.UnavailableError, match="session"):
        next(tickcast.subscribe(start=6, session=f"{int(publisher.session, 16) ^ 1:08x}"))
    with pytest.raises(tickcast.UnavailableError, match="1 to 10"):
        next(tickcast.subscribe(start=99))


def test_a_group_resumes_after_what_was_processed_and_repeats_what_failed(publish):
    burst(publish(directory="state"), 10)
    options = {"group": "risk", "mode": "failover", "start": "earliest"}
    with tickcast.subscribe(**options) as member:
        assert [next(member).seq for _ in range(3)] == [1, 2, 3]
    with pytest.raises(ZeroDivisionError), tickcast.subscribe(**options) as member:
        assert next(member).seq == 4
        raise ZeroDivisionError
    with tickcast.subscribe(**options, manual_commit=True) as member:
        assert next(member).seq == 4
        member.commit()
        assert next(member).seq == 5
    with tickcast.subscribe(**options) as member:
        assert next(member).seq == 5


def test_a_feed_file_with_channels_and_patterns_that_change(publish):
    feed = Path("feed.toml")
    feed.write_text(
        '[[channel]]\nmulticast = "239.255.77.1:7701"\n[[channel]]\nmulticast = "239.255.77.2:7703"\ntopics = "FX/"\n'
    )
    publisher = publish(feed=feed)
    subscription = tickcast.subscribe("FX/EUR", feed=feed, start="earliest")
    publisher.quote("FX/EUR")
    assert next(subscription).channel == 1
    assert subscription.add_pattern("FX/JPY") and subscription.remove_pattern("FX/EUR")
    publisher.quote("FX/EUR")
    publisher.quote("FX/JPY", flush=False)
    assert next(subscription).topic == "FX/JPY"


def test_other_threads_run_and_can_close_it_while_it_waits():
    subscription, seen = tickcast.subscribe(), []
    waiter = threading.Thread(target=lambda: seen.append(list(subscription)))
    waiter.start()
    time.sleep(0.1)
    assert waiter.is_alive() and subscription.stats()["delivered"] == 0
    subscription.close()
    waiter.join()
    assert seen == [[]] and subscription.finished


def test_ctrl_c_ends_a_wait_and_loses_nothing(publish):
    subscription = tickcast.subscribe()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        next(subscription)
    publisher = publish(linger=3600)
    assert publisher.quote("T") == next(subscription).seq
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        publisher.close()


def interrupt_as_a_message_comes(subscription, publisher):
    def both():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        publisher.quote("T")

    with pytest.raises(KeyboardInterrupt):
        (timer := threading.Timer(0.12, both)).start()
        subscription.next_message()
    timer.join()


def test_a_message_that_comes_with_ctrl_c_is_neither_dropped_nor_committed(publish):
    publisher = publish(directory="state")
    options = {"group": "risk", "mode": "failover", "start": "earliest"}
    with tickcast.subscribe(**options) as member:
        assert publisher.quote("T") == next(member).seq
        interrupt_as_a_message_comes(member, publisher)
        assert member.next_message(10).seq == 2
        member.commit()
        interrupt_as_a_message_comes(member, publisher)
    with tickcast.subscribe(**options) as member:
        assert member.next_message(10).seq == 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_cannot_use_its_parents_publisher(publish):
    publisher = publish()
    if (child := os.fork()) == 0:
        try:
            publisher.quote("T")
        except tickcast.InvalidError:
            publisher.close()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert publisher.quote("T") == 1


def test_a_tls_client_that_leaves_in_mid_answer_raises_no_sigpipe(publish, command):
    """Python ignores the signal, but it would end a C program."""
    command("keygen", "keys")
    publisher, signals = publish(tls_dir="keys/server", ring_bytes=1 << 24), []
    for _ in range(8000):
        publisher.opaque("T", bytes(1024), flush=False)
    before = signal.signal(signal.SIGPIPE, lambda *_: signals.append(1))
    for _ in range(5):
        with tickcast.replay("127.0.0.1:7702", tls_dir="keys/client") as replay:
            assert next(replay).seq == 1
    publisher.close()
    signal.signal(signal.SIGPIPE, before)
    assert not signals


def test_a_key_and_tls_let_in_only_those_who_have_them(publish, command):
    command("keygen", "keys")
    client = {"key_file": Path("keys/feed.key"), "tls_dir": "keys/client"}
    subscription = tickcast.subscribe(**client)
    publisher = publish(key_file="keys/feed.key", tls_dir="keys/server")
    burst(publisher, 3)
    assert [next(subscription).seq for _ in range(3)] == [1, 2, 3]
    assert [message.seq for message in tickcast.replay("127.0.0.1:7702", **client)] == [1, 2, 3]
    with pytest.raises(tickcast.Error, match="TLS"):
        tickcast.replay("127.0.0.1:7702", timeout=1)
    command("keygen", "keys", "--key", "other")
    stranger = tickcast.subscribe(key_file="keys/other.key", tls_dir="keys/client")
    deadline = time.monotonic() + 20
    while not stranger.stats()["rejected"]:
        stranger.next_event(0.1)
        assert time.monotonic() < deadline
