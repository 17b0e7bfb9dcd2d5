// The C half of the benchmark's systems `tickcast-c` and `tickcast-c-handles`: every message is sent and received
// here, through libtickcast.so.
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tickcast.h>

// The harness's `Record`. The run's digest fails if the two differ.
typedef struct {
    uint32_t topic_index, topic_length;
    uint64_t time_ns;
    tickcast_decimal bid, ask, number, ask_size;
    char topic[16];
} record;

static tickcast_options *options;
static tickcast_publisher *publisher;
static tickcast_source *source;
// One for each of the harness's `MAX_TOPICS`.
static tickcast_topic_handle handles[400000];

static void check(tickcast_status status) {
    if (status < 0) {
        fprintf(stderr, "error: %s\n", tickcast_last_error());
        exit(1);
    }
}

void side_set(const char *name, const char *value) {
    options = options ? options : tickcast_options_new();
    check(tickcast_options_set(options, name, value));
}

// The harness has pinned this thread already.
void side_open(bool publishes) {
    char core[16];
    snprintf(core, sizeof core, "%d", sched_getcpu());
    side_set("core", core);
    check(publishes ? tickcast_publisher_open(options, &publisher) : tickcast_subscribe(options, &source));
}

void side_send(const record *it) {
    check(tickcast_publish_quote(publisher, it->topic, it->topic_length, it->time_ns, it->bid, it->number, it->ask,
                                 it->ask_size));
}

// A topic's first message, nearly always in the warm-up, gets its handle.
void side_send_to(const record *it) {
    tickcast_topic_handle *handle = &handles[it->topic_index];
    if (!handle->bits) check(tickcast_topic(publisher, it->topic, it->topic_length, handle));
    check(tickcast_publish_quote_to(publisher, *handle, it->time_ns, it->bid, it->number, it->ask, it->ask_size));
}

void side_flush(void) { check(tickcast_poll(publisher, NULL)); }
void side_close(void) { check(tickcast_publisher_close(publisher)); }

// Whether there was a quote. A loss shows in the harness's counts.
bool side_receive(record *it) {
    const tickcast_event *event;
    tickcast_status status = tickcast_next(source, 0, &event);
    if (status != TICKCAST_LOSS) check(status);
    if (!event || event->kind != TICKCAST_KIND_QUOTE || event->topic_length > sizeof it->topic) return false;
    *it = (record){0, (uint32_t)event->topic_length, event->time_ns, event->bid, event->ask, event->bid_size,
                   event->ask_size, {0}};
    memcpy(it->topic, event->topic, event->topic_length);
    return true;
}
