"""Publishes a few orders, follows the book live, and reads it again from the archive."""

import tickcast

IBM = "EQ/US/NYSE/IBM"


def print_bids(source: tickcast.Subscription | tickcast.Replay) -> None:
    for update in source.updates():
        for book in update.changed:
            if book.is_valid and (place := book.place(2)):
                print(book.topic, book.best("bid"), f"{place.size_ahead} ahead of order 2")


with tickcast.publish(directory="depth") as publisher:  # Usually another program does this.
    publisher.order(IBM, order_id=1, side="bid", price="181.52", size=300)
    publisher.order(IBM, order_id=2, side="bid", price="181.52", size=100)
    with tickcast.subscribe(IBM, books=True) as subscription:
        update = next(update for update in subscription.updates() if update.changed)
        print(update.changed[0].levels("bid", 10))
    publisher.order(IBM, order_id=1, side="bid", price="181.52", size=50, keeps_place=True)

print_bids(tickcast.replay("depth", books=True))
