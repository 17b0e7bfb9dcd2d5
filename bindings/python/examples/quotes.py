"""Publishes three quotes, receives them, and replays them into data frames."""

from decimal import Decimal

import pandas
import polars

import tickcast

subscription = tickcast.subscribe("EQ/US/NYSE/", until_end=True)

with tickcast.publish(directory="state") as publisher:  # Usually another program does this.
    for cents in range(18151, 18154):
        bid = Decimal(cents) / 100
        publisher.quote("EQ/US/NYSE/IBM", bid=bid, bid_size=100, ask=bid + Decimal("0.03"), ask_size=200)

for message in subscription:
    print(message.topic, message.bid, message.ask)

print(pandas.DataFrame.from_arrow(tickcast.replay("state"))[["time", "topic", "bid"]])
print(polars.DataFrame(tickcast.replay("state")).select("time", "topic", "bid"))
