"""A desk's day: records a feed, plots its bars, backtests a strategy on its book, and runs that strategy live."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

import tickcast

DAY = ["--synthetic", "--date", "2026-07-13"]  # Or a vendor's file.
TOPIC = "EQ/US/NASDAQ/NVDA"
LOT = 100


class Fill(NamedTuple):
    time_ns: int
    shares: int
    price: Decimal


def trade(source: tickcast.Replay | tickcast.Subscription) -> list[Fill]:
    """Buys a lot when the bids far outweigh the asks, and sells it when the asks do. The fills are imagined."""
    fills: list[Fill] = []
    with source:
        for update in source.updates():
            for book in update.changed:
                bids, asks = book.levels("bid", 3), book.levels("ask", 3)
                if not (book.is_valid and bids and asks):  # After a loss, a book's levels may be wrong.
                    continue
                buying, selling = sum(level.size for level in bids), sum(level.size for level in asks)
                is_long = bool(fills) and fills[-1].shares > 0
                if buying > 3 * selling and not is_long:
                    fills.append(Fill(book.time_ns, LOT, asks[0].price))
                elif selling > 3 * buying and is_long:
                    fills.append(Fill(book.time_ns, -LOT, bids[0].price))
    return fills


def report(name: str, fills: list[Fill]) -> None:
    profit = sum(LOT * (sell.price - buy.price) for buy, sell in zip(fills[::2], fills[1::2], strict=False))
    print(f"{name}: {len(fills)} fills, profit {profit:.2f}")


def plot(path: str) -> None:
    """Draws the archive's bars above the recording's spread."""
    bars = tickcast.replay("state", TOPIC).bars("5m").to_pandas()
    quotes = tickcast.read(sorted(Path("ticks/kind=quote").glob("*/*.parquet")), TOPIC).to_pandas()
    spread = (quotes["ask"] - quotes["bid"]).resample("1min").mean()
    print(f"{len(bars)} bars, {bars['incomplete'].sum()} incomplete; {len(quotes)} quotes, spread {spread.mean():.3f}")

    figure = Figure(figsize=(8, 4), layout="constrained")
    prices, spreads = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    colors = (bars["close"] >= bars["open"]).map({True: "seagreen", False: "firebrick"})
    prices.vlines(bars.index, bars["low"], bars["high"], colors, linewidth=1)
    prices.vlines(bars.index, bars["open"], bars["close"], colors, linewidth=4)
    prices.set(title=TOPIC, ylabel="Price")
    spreads.plot(spread, linewidth=1)
    spreads.set(xlabel="Date and hour, in UTC", ylabel="Spread")
    figure.savefig(path)


@contextmanager
def market(*options: str) -> Iterator[None]:
    """Publishes the day, as a desk's feed handler would, and serves repairs until the block ends."""
    command = ["tickcast", "publish", *DAY, "--book", "levels", "--linger", "forever", *options]
    with subprocess.Popen(command) as publisher:
        try:
            with suppress(subprocess.TimeoutExpired):
                raise SystemExit(publisher.wait(0.5))  # It could not start, and has said why.
            yield
        finally:
            publisher.terminate()


if __name__ == "__main__":
    if not Path("ticks/_SUCCESS").exists():
        if Path("state").exists():  # The archive would get the day twice.
            raise SystemExit("state is from another run, or one that was cut short; move it and ticks away")
        with market("--dir", "state"):
            subprocess.run(["tickcast", "record", "--into", "ticks", "--from", "earliest", "--until-end"], check=True)
        Path("ticks/_SUCCESS").touch()

    plot("day.png")

    backtest = trade(tickcast.replay("state", TOPIC, books=True))
    report("backtest", backtest)

    with market("--speed", "10000"):
        live = trade(tickcast.subscribe(TOPIC, books=True, start="earliest", until_end=True))
    report("live", live)
    print("the same fills:", live == backtest)
