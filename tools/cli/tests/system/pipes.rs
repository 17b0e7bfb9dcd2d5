//! Members whose output goes to a reader that is slow, or dies.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::groups::{await_group_at, handled};
use crate::rig::*;

/// A member, killed when this is dropped.
struct Member(Child);

impl Drop for Member {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

impl Member {
    fn writing_to(output: impl Into<OwnedFd>, options: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tickcast"));
        command.args(["subscribe", "--group", "desk"]).args(options.split_whitespace()).stdout(output.into());
        die_with_parent(&mut command);
        Self(command.spawn().unwrap())
    }

    fn piped(options: &str) -> (Self, File) {
        let (reader, writer) = std::io::pipe().unwrap();
        (Self::writing_to(writer, options), OwnedFd::from(reader).into())
    }

    fn await_exit(&mut self) -> Option<i32> {
        eventually("the member exits", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

/// Takes one line, and not a byte more.
fn read_line(reader: &mut impl Read) -> Option<Line> {
    let (mut text, mut byte) = (String::new(), [0]);
    while reader.read(&mut byte).unwrap() == 1 {
        match byte {
            [b'\n'] => return Some(Line(text)),
            [other] => text.push(other.into()),
        }
    }
    None
}

/// Reads to the end, with a pause after each message, and gives their events.
fn read_slowly(mut reader: File, pause: impl Fn(usize) -> Duration + Send + 'static) -> JoinHandle<Vec<u64>> {
    let messages = std::iter::from_fn(move || read_line(&mut reader)).filter(Line::is_message).enumerate();
    thread::spawn(move || messages.inspect(|(index, _)| thread::sleep(pause(*index))).map(|it| it.1.event()).collect())
}

#[test]
fn what_a_reader_had_not_taken_when_it_died_comes_again() {
    isolated(|| {
        let mut publisher = publisher("--dir state");
        publisher.publish(1..=100);
        let (ours, theirs) = UnixStream::pair().unwrap();
        let on_socket = move || (Member::writing_to(theirs, "--from earliest"), OwnedFd::from(ours).into());
        let starts: [Box<dyn FnOnce() -> (Member, File)>; 2] =
            [Box::new(|| Member::piped("--from earliest")), Box::new(on_socket)];
        for start in starts {
            let (mut member, mut reader) = start();
            let mut last = 0;
            for _ in 0..5 {
                last = read_line(&mut reader).unwrap().event();
                // Longer than the time between commits.
                thread::sleep(Duration::from_millis(300));
            }
            drop(reader);
            assert_eq!(member.await_exit(), Some(0));
            let next = run("subscribe --group desk --from earliest --count 1", 0).lines()[0].event();
            assert!(next <= last + 1, "the reader took {last}, and the group went on at {next}");
        }
    });
}

#[test]
fn a_reader_that_turns_slow_costs_its_member_no_lease_and_repeats_nothing() {
    isolated(|| {
        for options in ["", "--queue 64"] {
            let mut publisher = publisher("--dir state");
            let (mut slow, pipe) = Member::piped(&format!("--mode key-shared --from earliest --until-end {options}"));
            // By then its rounds are long, and one takes more than a lease.
            let (turn_slow, has_turned_slow) = mpsc::channel();
            let reading = read_slowly(pipe, move |index| {
                (index == 600).then(|| turn_slow.send(()));
                Duration::from_millis(if (600..850).contains(&index) { 20 } else { 0 })
            });
            await_group_at("", "members", 1);
            publisher.publish(1..=3000);
            has_turned_slow.recv_timeout(PATIENCE).unwrap();
            let mut other = [reader("--group desk --mode key-shared")];
            publisher.close_input();
            other[0].await_exit(0);
            assert_eq!(slow.await_exit(), Some(0));
            let mut events = reading.join().unwrap();
            assert!(events.len() > 850);
            events.extend(handled(&mut other));
            events.sort_unstable();
            assert!(events.into_iter().eq(1..=3000));
        }
    });
}

#[test]
fn a_slow_members_share_goes_to_those_that_are_free() {
    isolated(|| {
        let mut publisher = publisher("--dir state");
        let (mut slow, pipe) = Member::piped("--mode shared --from earliest --until-end");
        let reading = read_slowly(pipe, |_| Duration::from_millis(20));
        let mut others = [(); 2].map(|()| reader("--group desk --mode shared"));
        await_group_at("", "members", 3);
        publisher.publish(1..=12_000);
        publisher.close_input();
        others.iter_mut().for_each(|other| assert!(!other.await_exit(0).is_empty()));
        assert_eq!(slow.await_exit(), Some(0));
        let mut events = reading.join().unwrap();
        assert!((1..2000).contains(&events.len()), "the slow member did {} of 12,000", events.len());
        events.extend(handled(&mut others));
        events.sort_unstable();
        assert!(events.into_iter().eq(1..=12_000));
    });
}

#[test]
fn a_snapshot_that_a_killed_member_had_begun_is_finished_by_the_next() {
    isolated(|| {
        let (mut server, mut publisher) = (gapfill(), publisher("--dir state --no-gapfill"));
        let with_own_topic = |number| event(number).replace(&topic(number), &format!("S/{}", number % 1000)) + "\n";
        publisher.write((1..=3000).map(with_own_topic).collect::<String>().as_bytes()).unwrap();
        publisher.close_input();
        reader("").await_exit(0);
        let (member, mut pipe) = Member::piped("--mode key-shared --from snapshot");
        let mut events: Vec<_> = (0..100).map(|_| read_line(&mut pipe).unwrap().event()).collect();
        eventually("some of it is committed", || {
            run("groups --json", 0).lines().first().is_some_and(|group| group.number("offset") > 2000) || {
                events.extend(read_line(&mut pipe).map(|line| line.event()));
                false
            }
        });
        drop(member);
        server.stop(0);
        let _server = gapfill();
        let mut next = run("subscribe --group desk --mode key-shared --until-end", 0);
        assert!(messages(next.lines()).all(|line| line.field("via") == Some("snapshot") && line.event() > 2001));
        events.extend(messages(next.lines()).map(Line::event));
        assert!(BTreeSet::from_iter(events).into_iter().eq(2001..=3000));
    });
}
