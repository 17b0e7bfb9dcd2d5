//! A replay gives the same events from a directory as from a server, and names whatever it cannot give.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tickcast_gapfill::{ArchiveOptions, DamageKind, Replay, ReplayBuilder, ReplayError};
use tickcast_wire::{Channel, Digest, Event, Notice, Pattern, Seq, Source, Timestamp};

use crate::rig::{ERA, SECOND_PASS, Scratch, ZERO, checked, edit, small_segments, time_of, until};

/// Like `1-5 lost:6-9 10-20 break 1000000000001-1000000000004 end`.
fn story(replay: ReplayBuilder) -> String {
    let (mut replay, mut words, mut run) = (replay.open().unwrap(), Vec::new(), 0..0);
    while let Some(event) = replay.next_event().unwrap() {
        match event {
            Event::Message(message) => {
                let seq = checked(&message);
                run = if seq == run.end { words.pop().map_or(0, |_| run.start) } else { seq }..seq + 1;
                words.push(format!("{}-{seq}", run.start));
            }
            Event::Notice(Notice::Lost { first, last, .. }) => words.push(format!("lost:{first}-{last}")),
            Event::Notice(Notice::Break { .. }) => words.push("break".into()),
            Event::Notice(Notice::End { .. }) => words.push("end".into()),
            Event::Notice(other) => panic!("{other:?}"),
        }
    }
    words.join(" ")
}

fn refusal(replay: ReplayBuilder) -> String {
    replay.open().err().expect("it is refused").to_string()
}

/// Runs `check` on the directory, and then on a server of it.
fn both_ways(scratch: &Scratch, check: impl Fn(&dyn Fn() -> ReplayBuilder)) {
    check(&|| Replay::of(scratch.path()));
    let service = scratch.serve();
    check(&|| Replay::of(service.local_addr().to_string()));
}

#[test]
fn it_selects_by_number_time_and_pattern() {
    both_ways(&Scratch::of(5000), |replay| {
        assert_eq!(story(replay()), "1-5000 end");
        assert_eq!(story(replay().from(Seq(2003)).to(Seq(2047))), "2003-2047");
        assert_eq!(story(replay().from(time_of(ZERO, 777)).to(time_of(ZERO, 4444))), "777-4444");
        assert_eq!(story(replay().from(Seq(4990)).to(Timestamp(49_955))), "4990-4995");
        assert_eq!(story(replay().to(Seq(20)).patterns([Pattern::new("T/3").unwrap()])), "3-3 10-10 17-17");
        let [three, four] = ["T/3", "T/4"].map(|text| [Pattern::new(text).unwrap()]);
        assert_eq!(story(replay().to(Seq(12)).patterns(three).patterns(four)), "3-4 10-11", "patterns add up");
        assert_eq!(story(replay().from(Seq(5001))), "end");
        assert_eq!(story(replay().from(Timestamp(11)).to(Timestamp(19))), "");
    });
}

#[test]
fn a_start_that_is_not_there_is_refused_with_what_is() {
    let (scratch, mut options) = (Scratch::new(), small_segments());
    options.retain_bytes = Some(128 << 10);
    scratch.run(5000, options);
    let earliest = scratch.files("segment")[0].0;
    both_ways(&scratch, |replay| {
        assert_eq!(story(replay().from(time_of(ZERO, earliest))), format!("{earliest}-5000 end"));
        for (replay, why) in [
            (replay().from(Seq(earliest - 1)), "expired"),
            (replay().from(time_of(ZERO, earliest - 1)), "expired"),
            (replay().to(Seq(3)), "expired"),
            (replay().from(Seq(5002)), "past the end"),
            (replay().from(time_of(ZERO, 5001)), "past the end"),
        ] {
            let text = refusal(replay);
            assert!(text.contains(why) && text.contains(&format!("{earliest} to 5000")), "{text}");
        }
        assert!(refusal(replay().from(Seq(4999)).to(Seq(4998))).contains("reversed"));
        assert!(refusal(replay().channels([Channel(1)])).contains("no channel 1"));
    });
    assert!(refusal(Replay::of(scratch.path().join("typo"))).contains("no feed"));
}

#[test]
fn damage_is_a_loss_and_a_new_era_is_a_break() {
    let scratch = Scratch::of(100);
    // A header, a mark, then frames of ten messages of 64 bytes.
    let third_frame = 64 + 2 * 672;
    edit(&scratch.files("segment")[0].1, |bytes| bytes[third_frame + 100] ^= 1);
    drop(scratch.publisher());
    scratch.lose_rings();
    scratch.run(10, small_segments());
    both_ways(&scratch, |replay| {
        assert_eq!(story(replay()), format!("1-20 lost:21-30 31-100 break {}-{} end", ERA + 1, ERA + 10));
        assert_eq!(story(replay().from(Seq(23)).to(Seq(25))), "lost:23-25");
        assert_eq!(story(replay().from(Seq(99)).to(Seq(500))), "99-100 break");
        assert_eq!(story(replay().from(time_of(ZERO, 28)).to(time_of(ZERO, 32))), "lost:21-30 31-32");
    });
    let verification = Replay::of(scratch.path()).verify().unwrap();
    let [damage] = &verification.channels[0].damage[..] else { panic!("{verification:?}") };
    assert_eq!(
        (damage.kind, damage.bytes.clone()),
        (DamageKind::Corrupt, third_frame as u64..third_frame as u64 + 672)
    );
    assert_eq!((verification.is_whole(), verification.digest().messages()), (false, 100));
}

#[test]
fn a_far_hole_that_held_times_in_the_range_is_reported() {
    let scratch = Scratch::of(SECOND_PASS + 3000);
    let segments = scratch.files("segment");
    let holding = |seq| segments.partition_point(|(first, _)| *first <= seq) - 1;
    let gone = holding(SECOND_PASS)..holding(SECOND_PASS + 510) + 1;
    segments[gone.clone()].iter().for_each(|(_, path)| fs::remove_file(path).unwrap());
    let lost = format!("lost:{}-{}", segments[gone.start].0, segments[gone.end].0 - 1);
    both_ways(&scratch, |replay| {
        assert_eq!(story(replay().from(time_of(ZERO, 500)).to(time_of(ZERO, 510))), format!("500-510 {lost}"));
    });
}

#[test]
fn a_tail_cut_after_a_clean_stop_is_a_loss_and_reading_changes_nothing() {
    let scratch = Scratch::of(100);
    let path = &scratch.files("segment")[0].1;
    edit(path, |bytes| bytes.truncate(bytes.len() - 700));
    fs::remove_file(&scratch.files("index")[0].1).unwrap();
    let before = fs::read(path).unwrap();
    assert_eq!(Replay::of(scratch.path()).verify().unwrap().channels[0].damage[0].kind, DamageKind::Torn);
    assert!(fs::read(path).unwrap() == before && fs::read_dir(scratch.channel_folder()).unwrap().count() == 1);
    both_ways(&scratch, |replay| assert_eq!(story(replay()), "1-90 lost:91-100 end"));
}

#[test]
fn it_reads_what_is_only_in_the_ring_and_what_is_archived_while_it_reads() {
    let scratch = Scratch::new();
    let mut publisher = scratch.publisher();
    publisher.publish(300);
    assert_eq!(story(Replay::of(scratch.path())), "1-300");
    let mut replay = Replay::of(scratch.path()).open().unwrap();
    let store = scratch.store(small_segments());
    publisher.publish(5000);
    let view = store.view().unwrap();
    let in_ring = view.ring(ZERO).unwrap().state().available;
    assert!(in_ring.start > Seq(300), "the set-up must lap the ring");
    assert!(view.archive(ZERO).unwrap().next >= in_ring.start, "frames left the ring before they were archived");
    for seq in 1..=300 {
        assert!(matches!(replay.next_event().unwrap(), Some(Event::Message(message)) if checked(&message) == seq));
    }
    assert!(replay.next_event().unwrap().is_none());
    assert_eq!(story(Replay::of(scratch.path())), "1-5300");
}

#[test]
fn channels_are_merged_by_time_and_verify_gives_their_digest() {
    let mut scratch = Scratch::new();
    scratch.channels = 3;
    scratch.run(1500, ArchiveOptions::default());
    both_ways(&scratch, |replay| {
        let progress = Arc::new(Mutex::new((0, None)));
        let seen = progress.clone();
        let mut all = replay().on_progress(move |done, total| *seen.lock().unwrap() = (done, total)).open().unwrap();
        let (mut times, mut digest) = (Vec::new(), Digest::default());
        while let Some(event) = all.next_event().unwrap() {
            if let Event::Message(message) = event {
                times.push(message.time());
                digest.add(&message);
            }
        }
        assert!(times.len() == 4500 && times.is_sorted());
        assert_eq!(*progress.lock().unwrap(), (4500, Some(4500)));
        let verification = replay().verify().unwrap();
        assert!(verification.is_whole() && verification.digest() == digest);
        assert_eq!(story(replay().channels([Channel(2)])), "1-1500 end");
    });
}

#[test]
fn a_download_that_is_cut_resumes() {
    let scratch = Scratch::of(3000);
    let (service, proxy) = (scratch.serve(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, server) = (proxy.local_addr().unwrap().to_string(), service.local_addr());
    let cuts = Arc::new(Mutex::new(0));
    let counted = cuts.clone();
    std::thread::spawn(move || {
        // In a header, between two frames, in a message, and after one byte.
        for (mut client, limit) in
            proxy.incoming().flatten().zip([672 * 40 + 9, 672 * 50, 33_333, 1].into_iter().cycle())
        {
            let (mut upstream, mut request) = (TcpStream::connect(server).unwrap(), [0; 256]);
            let length = client.read(&mut request).unwrap();
            upstream.write_all(&request[..length]).unwrap();
            let counted = counted.clone();
            std::thread::spawn(move || {
                let is_cut = std::io::copy(&mut upstream.take(limit), &mut client).is_ok_and(|sent| sent == limit);
                *counted.lock().unwrap() += u32::from(is_cut);
            });
        }
    });
    assert_eq!(story(Replay::of_server(address).timeout(Duration::from_secs(60))), "1-3000 end");
    until("the cuts to be counted", || *cuts.lock().unwrap() >= 3);
}

#[test]
fn a_silent_server_is_given_up_on_unless_the_caller_stops_first() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let replay = || Replay::of(silent.local_addr().unwrap().to_string());
    assert!(refusal(replay().timeout(Duration::from_millis(50))).contains("does not answer"));
    assert!(matches!(replay().stop_when(|| true).open(), Err(ReplayError::Stopped)));
}
