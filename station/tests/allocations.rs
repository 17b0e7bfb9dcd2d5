//! Counts the whole process's allocations, so it holds one test only.

mod allocator;
mod common;

use tickcast_station::{SourceId, Station};
use tickcast_subscriber::{Slow, Transport};
use tickcast_wire::{Event, Quote, Source, Timestamp};

fn assert_steady(station: &mut Station, mut source: impl Source<Error: std::fmt::Debug>, topic: &str) {
    let input = (topic == "with positions").then(|| station.source(SourceId(1)).unwrap());
    let mut allocations_in = |batches| {
        let before = allocator::in_process();
        for _ in 0..batches {
            for _ in 0..200 {
                if let Some(input) = input {
                    station.set_position(input, station.publisher().stats().published).unwrap();
                }
                station.publish(topic, Timestamp(1), Quote::new()).unwrap();
            }
            station.flush();
            for _ in 0..200 {
                while !matches!(source.next_event().unwrap().unwrap(), Event::Message(_)) {}
            }
        }
        allocator::in_process() - before
    };
    allocations_in(20);
    // Timers allocate a little, and the pool may still grow by a batch. One for each frame would be over 900.
    let allocations = allocations_in(100);
    assert!(allocations < 400, "{allocations} allocations for 20,000 messages");
}

#[test]
fn nothing_is_allocated_for_each_message() {
    for (topic, queued) in [("A", false), ("A", true), (&"A".repeat(200), true), ("with positions", false)] {
        let directory = (topic == "with positions").then(|| tempfile::tempdir().unwrap());
        let mut station = common::station(directory.as_ref().map(|it| it.path()));
        let builder = common::subscriber(&station, Transport::SharedMemory);
        if queued {
            assert_steady(&mut station, builder.hand_off(Slow::CatchUp, 1024).unwrap(), topic);
        } else {
            assert_steady(&mut station, builder.open().unwrap(), topic);
        }
        station.end();
    }
}
