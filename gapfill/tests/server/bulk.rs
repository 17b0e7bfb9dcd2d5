//! A server whose loop lends connections with bulk to another thread, as a pinned publisher's does.

use std::net::Shutdown;
use std::ops::Range;
use std::time::Duration;

use tickcast_gapfill::Server;
use tickcast_wire::Seq;
use tickcast_wire::internal::control::{Reply, Report, Request};

use crate::rig::Received::{self, Data, Excerpt};
use crate::rig::{Client, Site, Source, ZERO, done, eventually, note, range, seeded, snapshot_of};

/// The end of a feed that is far longer than a socket's buffers.
const END: u64 = 300_001;

fn long_feed() -> (Source, Server) {
    let mut source = Source::in_memory(1, 32 << 20);
    source.publish(END as usize / 100, 100);
    let server = source.server().with_bulk_thread().unwrap();
    (source, server)
}

/// Polls until the server has read so many requests, and has nothing more to do.
fn poll_for_requests(server: &mut Server, requests: u64) {
    eventually("they are read", || {
        !server.poll(Duration::ZERO).unwrap() && server.stats().counters.requests == requests
    });
}

fn poll_until(server: &mut Server, what: &str, holds: impl Fn(&mut Server) -> bool) {
    eventually(what, || server.poll(Duration::ZERO).is_ok() && holds(server));
}

#[test]
fn replays_snapshots_and_backlogs_need_no_poll_once_they_are_asked_for() {
    let mut site = Site::new();
    let mut source = site.publisher();
    let (mut server, session) = (site.server().with_bulk_thread().unwrap(), source.session());
    source.publish(END as usize / 100, 100);
    let [mut replay, mut snapshot, mut follower] = [(); 3].map(|()| Client::connect(server.local_addr()));
    replay.send(&range(1, session, 1..END));
    snapshot.send(&snapshot_of(2, session, ""));
    follower.send(&Request::Follow { id: 3, session, channel: ZERO, from: Some(Seq::FIRST) });
    poll_for_requests(&mut server, 3);

    assert_eq!(replay.answer(), [Data(1..END), done(1, END)]);
    assert_eq!(snapshot.answer(), [Data(END - 3..END), done(2, END)]);
    let mut followed = Vec::new();
    while followed != [Data(1..END)] {
        note(&mut followed, follower.receive());
        assert_eq!(followed.len(), 1, "{followed:?}");
    }
    poll_until(&mut server, "all is counted", |server| {
        let counters = server.stats().counters;
        counters.archive_bytes > 0 && counters.archive_bytes + counters.ring_bytes > 2 * 56 * END
    });
    let service = server.spawn();
    source.publish(1, 5);
    assert_eq!(follower.receive(), Data(END..END + 5));
    eventually("it is settled", || service.is_settled());
}

#[test]
fn a_stalled_replay_is_awaited_and_prompted_and_delays_no_repair() {
    let (source, mut server) = long_feed();
    let [mut stalled, mut other] = [(); 2].map(|()| Client::connect(server.local_addr()));
    stalled.send(&Request::Status { id: 1, report: Some(Report { client: 8, ..Report::default() }) });
    stalled.send(&range(2, source.session(), 1..END));
    poll_for_requests(&mut server, 2);
    poll_until(&mut server, "it makes progress", |server| server.demand(&[]).work_done > 0);
    other.send(&range(1, source.session(), 5..6));
    poll_for_requests(&mut server, 3);
    assert_eq!(other.answer(), [Data(1..101), done(1, 6)]);
    assert!(!server.is_settled() && server.stats().counters.ring_bytes < 56 * END);

    server.demand(&[8]);
    poll_for_requests(&mut server, 3);
    let _service = server.spawn();
    let (mut data, mut statuses) = (Vec::new(), Vec::new());
    while statuses.len() < 2 || data.last() != Some(&done(2, END)) {
        match stalled.receive() {
            Received::Reply(Reply::Status { id, .. }) => statuses.push(id),
            received => note(&mut data, received),
        }
    }
    assert_eq!((data, statuses), (vec![Data(1..END), done(2, END)], vec![1, 0]));
}

#[test]
fn requests_in_the_middle_of_a_replay_are_answered_and_leave_it_whole() {
    let (mut site, mut random) = (Site::new(), seeded());
    let mut source = site.publisher();
    let (service, session) = (site.server().with_bulk_thread().unwrap().spawn(), source.session());
    // Repairs are of the first frame, so their data can be told from the replay's.
    source.publish(END as usize / 100, 100);
    let mut client = Client::connect(service.local_addr());
    client.send(&range(1, session, 101..END));
    let (mut replayed, mut asked, mut answered) = (Vec::new(), 0, 0);
    while replayed.last() != Some(&done(1, END)) || answered < asked {
        if replayed.len() == 1 && random.u32(..10) == 0 {
            client.send(&if random.bool() { range(2, session, 5..6) } else { Request::Status { id: 2, report: None } });
            asked += 1;
        }
        match client.receive() {
            Data(Range { start: 1, end: 101 }) => {}
            Received::Reply(Reply::Status { id: 2, .. } | Reply::Done { id: 2, .. }) => answered += 1,
            received => note(&mut replayed, received),
        }
    }
    assert!(asked > 100);
    assert_eq!(replayed, [Data(101..END), done(1, END)]);
}

#[test]
fn patterns_go_with_a_connection_and_come_back() {
    let (source, mut server) = long_feed();
    let mut client = Client::connect(server.local_addr());
    client.send(&Request::Patterns { id: 9, revision: 1, wanted: true, patterns: vec!["X".into()] });
    client.send(&range(1, source.session(), 1..END));
    poll_for_requests(&mut server, 2);
    let is_all_left_out = |answer: &[Received]| {
        answer.split_last().unwrap().1.iter().all(|it| matches!(it, Excerpt(_, sent, 1) if sent.is_empty()))
    };
    assert!(is_all_left_out(&client.answer()));
    let service = server.spawn();
    assert!(is_all_left_out(&client.range(source.session(), 1..101)));
    assert_eq!(service.stats().counters.filtered, END - 1 + 100);
}

#[test]
fn a_client_that_shuts_its_side_gets_its_replay_and_one_that_is_cut_is_forgotten() {
    let (source, mut server) = long_feed();
    let [mut shut, mut cut] = [(); 2].map(|()| Client::connect(server.local_addr()));
    [&mut shut, &mut cut].into_iter().for_each(|client| client.send(&range(1, source.session(), 1..END)));
    poll_for_requests(&mut server, 2);
    let service = server.spawn();
    assert_eq!(cut.receive(), Data(1..101));
    drop(cut);
    shut.stream.shutdown(Shutdown::Write).unwrap();
    eventually("it is forgotten", || service.stats().clients.len() == 1);
    assert_eq!(shut.answer(), [Data(1..END), done(1, END)]);
    assert_eq!(shut.try_hear(), None);
    eventually("both are", || service.stats().clients.is_empty());
}

#[test]
fn finishing_in_the_middle_of_a_replay_closes_it_with_no_claim_that_it_is_done() {
    let (source, mut server) = long_feed();
    let mut client = Client::connect(server.local_addr());
    client.send(&range(1, source.session(), 1..END));
    poll_for_requests(&mut server, 1);
    let mut received = vec![client.receive()];
    server.finish().unwrap();
    std::iter::from_fn(|| client.try_hear()).for_each(|frame| note(&mut received, frame));
    assert!(matches!(&received[..], [Data(numbers)] if numbers.start == 1 && numbers.end < END), "{received:?}");
}
