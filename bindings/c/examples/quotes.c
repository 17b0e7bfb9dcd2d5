// Publishes three quotes, receives them, and replays them from the archive: `quotes DIRECTORY`.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tickcast.h>

static void check(tickcast_status status) {
    if (status < 0) { // A loss is such a code too.
        fprintf(stderr, "error: %s\n", tickcast_last_error());
        exit(1);
    }
}

// The same code reads a live feed and its past.
static void print_quotes(tickcast_source *source) {
    const tickcast_event *event;
    tickcast_status status;
    while ((status = tickcast_next(source, TICKCAST_FOREVER, &event)) == TICKCAST_OK) {
        if (event->kind == TICKCAST_KIND_QUOTE) {
            char bid[TICKCAST_DECIMAL_TEXT_BYTES];
            tickcast_decimal_format(event->bid, bid, sizeof bid);
            printf("%.*s %s\n", (int)event->topic_length, event->topic, bid);
        }
    }
    check(status);
    tickcast_source_close(source);
}

static void publish_quotes(const char *directory) {
    const char *topic = "EQ/US/NYSE/IBM";
    tickcast_options *options = tickcast_options_new();
    tickcast_publisher *publisher;
    check(tickcast_options_set(options, "directory", directory));
    check(tickcast_publisher_open(options, &publisher));
    tickcast_options_free(options);
    for (int cents = 18151; cents <= 18153; cents++) {
        tickcast_decimal bid, ask, size;
        check(tickcast_decimal_new(cents, 2, &bid));
        check(tickcast_decimal_new(cents + 3, 2, &ask));
        check(tickcast_decimal_new(100, 0, &size));
        check(tickcast_publish_quote(publisher, topic, strlen(topic), tickcast_now_ns(), bid, size, ask, size));
        check(tickcast_wait(publisher, 1000000)); // Sends, and keeps up the heartbeats.
    }
    check(tickcast_publisher_finish(publisher));
}

int main(int argc, char **argv) {
    const char *directory = argc > 1 ? argv[1] : "state";
    tickcast_options *options = tickcast_options_new();
    tickcast_source *source;
    check(tickcast_options_set(options, "pattern", "EQ/US/NYSE/"));
    check(tickcast_options_set(options, "until_end", "true"));
    check(tickcast_subscribe(options, &source));
    tickcast_options_free(options);

    publish_quotes(directory); // Usually another program does this.
    print_quotes(source);

    check(tickcast_replay(directory, NULL, &source));
    print_quotes(source);
    return 0;
}
