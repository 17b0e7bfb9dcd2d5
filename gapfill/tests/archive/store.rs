//! A store follows its directory through every kind of stop, and says exactly what it has.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use tickcast_gapfill::{ArchiveOptions, Piece, Store, View};
use tickcast_ring::Recovery;
use tickcast_wire::{Seq, Via};

use crate::rig::{ERA, Scratch, TOPICS, ZERO, checked, edit, read_all, small_segments, time_of, until};

fn await_archived(store: &Store, next: u64) -> Arc<View> {
    until("the archiver", || store.view().is_some_and(|view| view.archive(ZERO).unwrap().next == Seq(next)));
    store.view().unwrap()
}

/// The sequence numbers of the values, the holes, and where the stream continues.
fn snapshot(view: &Arc<View>, prefix: &str) -> (Vec<u64>, Vec<(u64, u64)>, u64) {
    let (mut snapshot, mut values, mut holes) = (view.snapshot(ZERO, prefix).unwrap(), vec![], vec![]);
    while let Some(piece) = snapshot.next_piece() {
        match piece {
            Piece::Frame(frame) => values.extend(frame.messages(Via::Snapshot).map(|it| checked(&it))),
            Piece::Hole(hole) => holes.push((hole.start.0, hole.end.0)),
        }
    }
    (values, holes, snapshot.next_seq().0)
}

type Holes = Vec<(u64, u64)>;

/// The topics of a snapshot's values, and its holes.
fn topics(store: &Store, prefix: &str) -> Result<(Vec<String>, Holes), String> {
    let mut snapshot = store.view().unwrap().snapshot(ZERO, prefix).map_err(|error| error.to_string())?;
    let (mut topics, mut holes) = (vec![], vec![]);
    while let Some(piece) = snapshot.next_piece() {
        match piece {
            Piece::Frame(frame) => topics.extend(frame.messages(Via::Snapshot).map(|it| it.topic().to_owned())),
            Piece::Hole(hole) => holes.push((hole.start.0, hole.end.0)),
        }
    }
    Ok((topics, holes))
}

#[test]
fn many_rings_worth_is_archived_whole_and_the_clean_stop_lets_numbers_continue() {
    let scratch = Scratch::of(10_000);
    assert!(scratch.files("segment").len() > 5);
    assert_eq!(scratch.publisher().log.recovery(), Recovery::Resumed);
    scratch.run(500, small_segments());
    let view = scratch.store(small_segments()).view().unwrap();
    assert_eq!(read_all(&view), [vec![(1, 10_501)], vec![]]);
    assert!(view.ring(ZERO).is_none() && view.extent(ZERO).unwrap().ended);
    assert_eq!(view.locate(ZERO, time_of(ZERO, 4005), time_of(ZERO, 9000)).unwrap(), Seq(4005)..Seq(9001));
    assert_eq!(snapshot(&view, "T/"), ((10_501 - TOPICS..10_501).collect(), vec![], 10_501));
    assert_eq!(snapshot(&view, "T/0").0, [10_500]);
}

#[test]
fn a_store_started_first_follows_a_kill_a_clean_stop_a_new_era_and_a_wipe() {
    let scratch = Scratch::new();
    let store = scratch.store(small_segments());
    assert!(store.view().is_none());
    scratch.publisher().publish(3000);
    await_archived(&store, 3001);

    scratch.publisher().end();
    until("the clean stop", || scratch.directory().state().unwrap().unwrap().stopped.is_some());
    scratch.publisher().publish(100);
    await_archived(&store, 3101);

    scratch.publisher().publish(100);
    scratch.lose_rings();
    let mut publisher = scratch.publisher();
    assert_eq!(read_all(&await_archived(&store, ERA + 1)), [vec![(1, 3201)], vec![(3201, ERA + 1)]]);
    publisher.publish(50);
    drop(publisher);
    let old = await_archived(&store, ERA + 51);
    assert_eq!(read_all(&old), [vec![(1, 3201), (ERA + 1, ERA + 51)], vec![(3201, ERA + 1)]]);
    assert_eq!(store.counters().holes, 0);

    until("the wipe", || fs::remove_dir_all(scratch.path()).is_ok());
    scratch.publisher().publish(20);
    let new = await_archived(&store, 21);
    assert_ne!(new.info().session, old.info().session);
    assert_eq!(read_all(&new), [vec![(1, 21)], vec![]]);
    assert!(scratch.directory().lock_archiver().is_err(), "it holds the new directory's lock");
}

#[test]
fn what_left_the_ring_before_the_archiver_started_is_a_hole() {
    let scratch = Scratch::new();
    scratch.publisher().publish(3000);
    let store = scratch.store(small_segments());
    assert!(!store.finish() && store.counters().holes == 1);
    let [runs, holes] = read_all(&store.view().unwrap());
    assert_eq!([runs, holes.clone()], [[(holes[0].1, 3001)], [(1, holes[0].1)]]);
}

#[test]
fn deleted_segments_are_holes_wherever_they_were() {
    let scratch = Scratch::of(6000);
    let segments = scratch.files("segment");
    let [first, second, third, fourth, .., last] = &segments[..] else { panic!("too few segments") };
    [first, third, last].iter().for_each(|(_, path)| fs::remove_file(path).unwrap());
    let view = scratch.store(small_segments()).view().unwrap();
    assert_eq!(read_all(&view)[1], [(1, second.0), (third.0, fourth.0), (last.0, 6001)]);
    let inside = time_of(ZERO, third.0 + 50);
    assert_eq!(view.locate(ZERO, inside, inside).unwrap(), Seq(third.0)..Seq(fourth.0));
}

#[test]
fn a_last_segment_deleted_after_a_power_loss_is_not_taken_for_the_end() {
    let scratch = Scratch::new();
    let (mut publisher, store) = (scratch.publisher(), scratch.store(small_segments()));
    publisher.publish(3000);
    drop((store, publisher));
    scratch.lose_rings();
    let (first, path) = scratch.files("segment").pop().unwrap();
    fs::remove_file(path).unwrap();
    for _restart in 0..2 {
        assert_eq!(read_all(&scratch.store(small_segments()).view().unwrap())[1], [(first, 3001)]);
    }
}

#[test]
fn a_torn_tail_is_cut_and_restored_from_a_ring_that_survived() {
    let scratch = Scratch::new();
    let (mut publisher, store) = (scratch.publisher(), scratch.store(ArchiveOptions::default()));
    publisher.publish(3000);
    drop((store, publisher));
    edit(&scratch.files("segment")[0].1, |bytes| bytes.truncate(bytes.len() - 1001));
    let store = scratch.store(ArchiveOptions::default());
    assert!(store.finish() && store.counters().torn_bytes > 0);
    scratch.lose_rings();
    assert_eq!(read_all(&scratch.store(ArchiveOptions::default()).view().unwrap()), [vec![(1, 3001)], vec![]]);
}

#[test]
fn a_segment_replaced_by_a_copy_while_it_is_written_is_noticed() {
    let scratch = Scratch::new();
    let (mut publisher, store) = (scratch.publisher(), scratch.store(ArchiveOptions::default()));
    publisher.publish(100);
    await_archived(&store, 101);
    let (segment, copy) = (scratch.files("segment").remove(0).1, scratch.path().join("copy"));
    fs::copy(&segment, &copy).and_then(|_| fs::rename(&copy, &segment)).unwrap();
    publisher.publish(10);
    let is_archiving = || store.view().unwrap().archive(ZERO).unwrap().archiving;
    until("the alarm, and a fresh start", || store.counters().write_failures > 0 && is_archiving());
    publisher.publish(3000);
    assert_eq!(read_all(&await_archived(&store, 3111)), [vec![(1, 101), (111, 3111)], vec![(101, 111)]]);
    assert!(!store.finish());
}

#[test]
fn indexes_and_the_catalog_are_rebuilt() {
    let scratch = Scratch::of(6000);
    let (indexes, catalog) = (scratch.files("index"), scratch.channel_folder().join("catalog"));
    let before: Vec<_> = indexes.iter().map(|(_, path)| fs::read(path).unwrap()).collect();
    [&indexes[0].1, &indexes[indexes.len() - 1].1, &catalog].iter().for_each(|path| fs::remove_file(path).unwrap());
    edit(&indexes[2].1, |bytes| bytes[60] ^= 1);
    let store = scratch.store(small_segments());
    let (view, seq) = (store.view().unwrap(), indexes[2].0 + 77);
    assert_eq!(view.locate(ZERO, time_of(ZERO, seq), time_of(ZERO, seq)).unwrap(), Seq(seq)..Seq(seq + 1));
    let is_rebuilt = || indexes.iter().zip(&before).all(|((_, path), old)| fs::read(path).is_ok_and(|new| new == *old));
    until("the indexes and the catalog", || is_rebuilt() && catalog.exists());
}

#[test]
fn retention_by_size_is_not_a_loss_and_last_values_outlive_it() {
    let (scratch, mut options) = (Scratch::new(), small_segments());
    options.retain_bytes = Some(200 << 10);
    scratch.run(20_000, options.clone());
    let segments = scratch.files("segment");
    assert!(segments.iter().map(|(_, path)| path.metadata().unwrap().len()).sum::<u64>() <= 200 << 10);
    let view = scratch.store(options.clone()).view().unwrap();
    assert_eq!(view.extent(ZERO).unwrap().available, Seq(segments[0].0)..Seq(20_001));
    assert_eq!(snapshot(&view, ""), ((20_001 - TOPICS..20_001).collect(), vec![], 20_001));

    let _ = fs::remove_file(scratch.channel_folder().join("checkpoint"));
    scratch.files("checkpoint").iter().for_each(|(_, path)| edit(path, |bytes| bytes[70] ^= 1));
    assert_eq!(snapshot(&scratch.store(options).view().unwrap(), "").1, [(1, segments[0].0)]);
}

#[test]
fn retention_by_age_removes_old_segments_but_never_the_last() {
    let (scratch, mut options) = (Scratch::of(5000), small_segments());
    let segments = scratch.files("segment");
    let age = |path| fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    options.retain_age = Some(Duration::from_secs(3600));
    for (old, kept) in [(2, 2), (segments.len(), segments.len() - 1)] {
        segments[..old].iter().filter(|(_, path)| path.exists()).for_each(|(_, path)| age(path));
        until("retention", || scratch.store(options.clone()).finish() && scratch.files("segment") == segments[kept..]);
    }
}

#[test]
fn a_failing_disk_releases_the_gate_and_archiving_resumes_with_a_hole() {
    let scratch = Scratch::new();
    let (mut publisher, store) = (scratch.publisher(), scratch.store(small_segments()));
    publisher.publish(100);
    await_archived(&store, 101);
    let (folder, aside) = (scratch.channel_folder(), scratch.path().join("aside"));
    fs::rename(&folder, &aside).unwrap();
    fs::write(&folder, "not a folder").unwrap();
    publisher.publish(5000);
    assert!(store.counters().write_failures > 0 && !store.view().unwrap().archive(ZERO).unwrap().archiving);
    until("the repair", || fs::remove_file(&folder).and(fs::rename(&aside, &folder)).is_ok() || !aside.exists());
    let [runs, holes] = read_all(&await_archived(&store, 5101));
    assert_eq!((runs.len(), holes.len(), runs[1].1), (2, 1, 5101));
    assert!(!store.finish());
}

#[test]
fn a_disk_that_hangs_is_noticed_and_holds_up_neither_the_publisher_nor_finishing() {
    let scratch = Scratch::new();
    let (mut publisher, store) = (scratch.publisher(), scratch.store(small_segments()));
    // Reading a pipe that nobody writes to hangs the archiver at its next look at the state.
    let (state, pipe, aside) =
        (scratch.path().join("state"), scratch.path().join("pipe"), scratch.path().join("aside"));
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let writer = fs::File::options().read(true).write(true).open(&pipe).unwrap();
    fs::copy(&state, &aside).and_then(|_| fs::rename(&pipe, &state)).unwrap();
    until("the stall", || store.counters().stalls > 0);
    publisher.publish(3000);
    let [runs, holes] = read_all(&store.view().unwrap());
    assert_eq!((runs[0].1, holes.len()), (3001, 1));
    assert!(!store.finish_within(Duration::from_millis(10)));
    fs::rename(aside, state).unwrap();
    drop(writer);
    until("the archiver to let go", || scratch.directory().lock_archiver().is_ok());
}

#[test]
fn rings_alone_give_snapshots_and_name_what_they_missed() {
    let scratch = Scratch::new();
    let mut publisher = scratch.publisher();
    let store = Store::of_rings_lazily(publisher.log.info().clone(), vec![publisher.rings[0].2.reader()]);
    publisher.publish(3000);
    let view = store.view().unwrap();
    let oldest = view.extent(ZERO).unwrap().available.start.0;
    assert_eq!(snapshot(&view, "T/4"), (vec![3000], vec![(1, oldest)], 3001));
    assert_eq!(view.locate(ZERO, time_of(ZERO, 5), time_of(ZERO, 2990)).unwrap(), Seq(oldest)..Seq(2991));
    assert_eq!(view.locate(ZERO, time_of(ZERO, 4000), time_of(ZERO, 5000)).unwrap(), Seq(3001)..Seq(3001));
}

#[test]
fn a_break_leaves_snapshots_with_retention_and_takes_the_values_that_it_may_have_superseded() {
    let (scratch, mut options) = (Scratch::new(), small_segments());
    options.retain_bytes = Some(200 << 10);
    let (mut publisher, store) = (scratch.publisher(), scratch.store(options.clone()));
    publisher.publish_topics(["OLD".into()]);
    drop((store, publisher));
    scratch.lose_rings();
    let (mut publisher, store) = (scratch.publisher(), scratch.store(options.clone()));
    publisher.publish_topics(["QUIET".into()]);
    assert_eq!(topics(&store, ""), Ok((vec!["OLD".into(), "QUIET".into()], vec![(2, ERA + 1)])));
    publisher.publish(5000);
    until("retention", || store.view().unwrap().extent(ZERO).unwrap().available.start > Seq(ERA + 2));
    publisher.end();
    let assert_recovered = |store: &Store| {
        let (values, holes) = topics(store, "").unwrap();
        assert_eq!((&*values[0], values.len() as u64, holes), ("QUIET", 1 + TOPICS, vec![]));
    };
    assert_recovered(&store);
    drop(store);
    assert_recovered(&scratch.store(options));
}

#[test]
fn past_the_limit_on_values_a_topic_is_found_in_the_archive_and_retention_cures_the_rest() {
    let (scratch, mut options) = (Scratch::new(), small_segments());
    (options.retain_bytes, options.snapshot_values) = (Some(200 << 10), 100);
    let (mut publisher, store) = (scratch.publisher(), scratch.store(options.clone()));
    let contracts = |numbers: std::ops::Range<u32>| numbers.map(|number| format!("OPT/{number:03}"));
    publisher.publish_topics(contracts(0..100));
    assert_eq!(topics(&store, ""), Ok((contracts(0..100).collect(), vec![])));
    publisher.publish_topics(contracts(100..500));
    let assert_found = |store: &Store| {
        assert!(topics(store, "").unwrap_err().contains("--snapshot-values"));
        assert_eq!(topics(store, "OPT/007"), Ok((contracts(7..8).collect(), vec![])));
        assert_eq!(topics(store, "OPT/4"), Ok((contracts(400..500).collect(), vec![])));
    };
    assert_found(&store);
    drop(store);
    let store = scratch.store(options.clone());
    assert_found(&store);

    publisher.publish(5000);
    until("retention", || store.view().unwrap().extent(ZERO).unwrap().available.start > Seq(500));
    drop(store);
    let (values, holes) = topics(&scratch.store(options), "").unwrap();
    assert!(holes.is_empty() && values.contains(&"OPT/499".into()) && !values.contains(&"OPT/007".into()));
}

#[test]
fn a_checkpoint_remembers_that_values_which_are_still_retained_have_expired() {
    let (scratch, mut options) = (Scratch::new(), small_segments());
    (options.retain_bytes, options.snapshot_values) = (Some(200 << 10), 100);
    let (mut publisher, store) = (scratch.publisher(), scratch.store(options.clone()));
    publisher.publish(1500);
    publisher.publish_topics((0..500).map(|number| format!("OPT/{number:03}")));
    publisher.publish(1300);
    until("retention", || store.counters().expired_segments > 0);
    drop(store);
    assert!(!scratch.files("checkpoint").is_empty());
    assert_eq!(topics(&scratch.store(options), "OPT/007"), Ok((vec!["OPT/007".into()], vec![])));
}

#[test]
fn a_deleted_ring_that_is_mapped_is_archived_to_a_clean_stop() {
    let scratch = Scratch::new();
    let (mut publisher, store) = (scratch.publisher(), scratch.store(small_segments()));
    scratch.lose_rings();
    publisher.publish(3000);
    publisher.end();
    assert!(store.finish());
    assert_eq!(scratch.publisher().log.recovery(), Recovery::Resumed);
    assert_eq!(read_all(&scratch.store(small_segments()).view().unwrap()), [vec![(1, 3001)], vec![]]);
}

#[test]
fn an_archive_is_not_whole_once_any_part_of_it_has_been_deleted_under_its_store() {
    for part in ["directory", "archive", "state", "first segment"] {
        let scratch = Scratch::new();
        let (mut publisher, store) = (scratch.publisher(), scratch.store(small_segments()));
        publisher.publish(3000);
        await_archived(&store, 3001);
        let path = match part {
            "directory" => scratch.path().into(),
            "first segment" => scratch.files("segment").remove(0).1,
            name => scratch.path().join(name),
        };
        scratch.lose_rings();
        until("the removal", || fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)).is_ok());
        publisher.end();
        assert!(!store.finish(), "{part}");
    }
}
