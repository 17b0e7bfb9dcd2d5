//! Input at and past its limits, and output that nobody takes.

use crate::rig::*;

fn opaque(topic_bytes: usize, payload_bytes: usize) -> String {
    let payload = "AAAA".repeat(payload_bytes / 3) + ["", "AA==", "AAA="][payload_bytes % 3];
    let (topic, time) = ("T".repeat(topic_bytes), time(1));
    format!(r#"{{"kind":"opaque","channel":0,"seq":1,"topic":"{topic}","time":"{time}","payload":"{payload}"}}"#)
}

#[test]
fn the_largest_message_passes_and_one_byte_more_uses_no_number() {
    isolated(|| {
        let (largest, mut subscriber) = (opaque(250, 1024), reader(""));
        for (too_large, limit) in [(opaque(251, 1024), "250"), (opaque(250, 1025), "1024")] {
            let mut publisher = publisher("--dir state");
            publisher.write(format!("{largest}\n{too_large}\n").as_bytes()).unwrap();
            publisher.await_exit(1);
            publisher.assert_said(&["line 2", limit, "published 1 events"]);
        }
        let mut publisher = publisher("--dir state");
        publisher.write(format!("{largest}\n").as_bytes()).unwrap();
        publisher.close_input();
        let lines = subscriber.await_exit(0);
        assert!(messages(lines).map(|line| line.number("seq")).eq(1..=3));
        assert!(messages(lines).all(|line| line.content() == Line(largest.clone()).content()));
    });
}

#[test]
fn a_line_with_no_end_is_refused_and_the_stream_is_not_called_complete() {
    isolated(|| {
        let (mut publisher, mut subscriber) = (publisher(""), reader(""));
        publisher.publish(1..=10);
        subscriber.await_event(10);
        assert!((0..1024).any(|_| publisher.write(&[b'7'; 1 << 16]).is_err()), "it took 64 MiB of one line");
        publisher.await_exit(1);
        publisher.assert_said(&["line 11"]);
        subscriber.await_kind("stale");
        assert_exact(subscriber.stop(1), 1..=10);
        assert_eq!(count(subscriber.lines(), "end"), 0);
    });
}

#[test]
fn a_closed_output_ends_a_reader_quietly_and_commits_nothing() {
    isolated(|| {
        let mut publisher = publisher("--dir state");
        let commands = ["subscribe --from earliest --group desk", "subscribe --from earliest --queue 16"];
        let mut readers = commands.map(Process::start_blocked);
        readers.iter_mut().for_each(Process::close_output);
        publisher.publish(1..=100);
        publisher.close_input();
        for reader in &mut readers {
            reader.await_exit(0);
            assert!(!reader.log().contains("error"));
        }
        assert_exact(reader("--group desk").await_exit(0), 1..=100);
    });
}
