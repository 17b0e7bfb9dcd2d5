//! Clients that are many, slow, silent or wrong, and what the others notice of them.

use std::io::Write;
use std::net::Shutdown;
use std::time::Duration;

use tickcast_gapfill::Service;
use tickcast_wire::internal::control::{Refusal, Reply, Request};
use tickcast_wire::internal::{FrameHeader, FrameKind};
use tickcast_wire::{Channel, Seq, Session, Timestamp};

use crate::rig::{
    Client, Received, Received::Data, Site, Source, done, encoded, eventually, range, seeded, snapshot_of,
};
use crate::world::World;

const STATUS: Request = Request::Status { id: 1, report: None };

#[test]
fn clients_are_closed_at_their_deadlines() {
    let mut world = World::new();
    let [mute, dribbler, deaf, quiet, chatty] = [(); 5].map(|()| world.connect());
    for connection in [dribbler, quiet] {
        world.ask(connection, &STATUS);
    }
    let request = encoded(&STATUS);
    for (second, byte) in (1..=61).zip(request.iter().cycle()) {
        world.server.receive(dribbler, &[*byte]);
        world.send(deaf, &STATUS);
        world.ask(chatty, &STATUS);
        world.pass(1000);
        let open = [mute, dribbler, deaf, quiet, chatty].map(|connection| world.server.is_open(connection));
        match second {
            ..=9 => assert_eq!(open, [true; 5]),
            11..=59 => assert_eq!(open, [false, false, false, true, true]),
            61 => assert_eq!(open, [false, false, false, false, true]),
            _ => {}
        }
    }
    assert!(world.receive(dribbler)[0].refusal().2.contains("not completed a request"));
    assert_eq!(world.server.stats().counters.timed_out, 4);
}

#[test]
fn a_stop_of_the_server_is_not_held_against_its_clients() {
    let mut world = World::new();
    let mute = world.connect();
    world.now += Duration::from_secs(3600);
    world.pass(1000);
    assert!(world.server.is_open(mute));
}

#[test]
fn requests_and_connections_past_their_limits_are_refused() {
    let mut world = World::new();
    let greedy = world.connect();
    (0..1025).for_each(|id| world.send(greedy, &range(id, Session(1), 1..2)));
    let received = world.receive(greedy);
    assert!(matches!(received[0].refusal(), (1024, Refusal::Busy, _)));
    assert_eq!(
        received.iter().filter(|received| matches!(received, Received::Reply(Reply::Done { .. }))).count(),
        1024
    );
    // They all come from one address.
    assert_eq!(std::iter::from_fn(|| world.server.connect()).count(), 6143);
    world.server.close(greedy);
    assert!(world.server.connect().is_some());
}

#[test]
fn a_repair_overtakes_a_replay_and_pieces_of_replay_keep_their_order() {
    let mut world = World::new();
    world.source.publish(120, 100);
    let client = world.connect();
    for (id, numbers) in [(1, 1..5001), (2, 5001..12_101), (3, 11..12)] {
        world.send(client, &range(id, Session(1), numbers));
    }
    let answers = [Data(11..21), done(3, 12), Data(1..5001), done(1, 5001), Data(5001..12_101), done(2, 12_101)];
    assert_eq!(world.receive(client), answers);
}

#[test]
fn garbage_is_refused_and_closed_but_an_unknown_operation_only_refused() {
    let service = Source::in_memory(1, 1 << 20).server().spawn();
    let control = |body: &[u8]| {
        let mut frame = [&[0; FrameHeader::BYTES], body].concat();
        FrameHeader::new(FrameKind::Control, Session(0), Channel(0), Seq::FIRST).seal(&mut frame, 0, Timestamp(0));
        frame
    };
    let (mut damaged, mut huge) = (encoded(&STATUS), encoded(&STATUS));
    damaged[40] ^= 1;
    huge[8..12].fill(0xff);
    for garbage in [b"GET / HTTP/1.1\r\n\r\n".to_vec(), damaged, huge, control(&[2; 8])] {
        let mut client = Client::connect(service.local_addr());
        client.stream.write_all(&garbage).unwrap();
        assert_eq!(client.receive().refusal().1, Refusal::BadRequest);
        assert_eq!(client.try_hear(), None);
    }
    let mut client = Client::connect(service.local_addr());
    client.stream.write_all(&control(&[99, 42, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0])).unwrap();
    assert!(matches!(client.receive().refusal(), (42, Refusal::BadRequest, why) if why.contains("operation 99")));
    assert!(client.status().is_some());
    assert_eq!(service.stats().counters.garbage, 4);
}

#[test]
fn requests_with_any_fields_cause_no_panic() {
    let (mut world, mut random) = (World::new(), seeded());
    let mut connection = world.connect();
    for _ in 0..3000 {
        let mut frame = vec![0; 8 * random.usize(6..80)];
        (frame[FrameHeader::BYTES], frame[FrameHeader::BYTES + 9]) = (random.u8(1..13), 1);
        for _ in 0..random.usize(..6) {
            let at = random.usize(FrameHeader::BYTES + 1..frame.len().min(72));
            frame[at] = [1, 2, b'g', 0xff, random.u8(..)][random.usize(..5)];
        }
        FrameHeader::new(FrameKind::Control, Session(0), Channel(0), Seq::FIRST).seal(&mut frame, 0, Timestamp(0));
        frame.chunks(random.usize(1..100)).for_each(|piece| world.server.receive(connection, piece));
        world.receive(connection);
        if !world.server.is_open(connection) {
            connection = world.connect();
        }
    }
    let counters = world.server.stats().counters;
    assert!(counters.garbage > 0 && counters.refused > 0 && counters.ring_bytes > 0, "{counters:?}");
}

#[test]
fn a_client_that_never_reads_holds_little_and_delays_nobody() {
    let mut source = Source::in_memory(1, 1 << 20);
    source.publish(150, 100);
    let mut server = source.server();
    let mut deaf = Client::connect(server.local_addr());
    (0..500).for_each(|id| deaf.send(&range(id, source.session(), 1..15_001)));
    eventually("it is stuck", || {
        !server.poll(Duration::from_millis(20)).unwrap() && server.stats().counters.replays == 500
    });
    assert!(server.stats().counters.ring_bytes < 40 << 20 && !server.is_settled());
    let service = server.spawn();
    assert_eq!(Client::connect(service.local_addr()).range(source.session(), 5..6), [Data(1..101), done(1, 6)]);
    assert_eq!(deaf.answer(), [Data(1..15_001), done(0, 15_001)]);
}

#[test]
fn a_client_that_has_shut_its_side_still_gets_its_answer() {
    let mut source = Source::in_memory(1, 1 << 20);
    source.publish(100, 100);
    let service = source.server().spawn();
    let mut client = Client::connect(service.local_addr());
    client.send(&range(1, source.session(), 1..10_001));
    client.stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.answer(), [Data(1..10_001), done(1, 10_001)]);
    assert_eq!(client.try_hear(), None);
}

#[test]
fn a_hundred_clients_at_once_all_get_the_archive_and_a_snapshot_exactly() {
    serve_a_hundred_clients(Site::serve);
    serve_a_hundred_clients(|site| site.server().with_bulk_thread().unwrap().spawn());
}

fn serve_a_hundred_clients(serve: fn(&Site) -> Service) {
    let mut site = Site::new();
    let mut source = site.publisher();
    let (service, session) = (serve(&site), source.session());
    source.publish(16, 100);
    let mut clients: Vec<_> = (0..100).map(|_| Client::connect(service.local_addr())).collect();
    for client in &mut clients {
        client.send(&range(1, session, 1..u64::MAX));
        client.send(&snapshot_of(2, session, ""));
    }
    for client in &mut clients {
        assert_eq!(client.answer(), [Data(1..1601), done(1, 1601)]);
        assert_eq!(client.answer(), [Data(1598..1601), done(2, 1601)]);
    }
    (0..256).for_each(|id| clients[0].send(&range(id, session, 6 * id + 1..6 * id + 2)));
    let received: Vec<_> = (0..512).map(|_| clients[0].receive()).collect();
    for id in 0..256 {
        let before_done = received.iter().position(|received| *received == done(id, 6 * id + 2)).unwrap() - 1;
        assert!(matches!(&received[before_done], Data(numbers) if numbers.contains(&(6 * id + 1))));
    }
}
