use tickcast_ring::RingWriter;
use tickcast_wire::internal::FrameBuilder;
use tickcast_wire::{Body, Tick};

use super::*;

const SESSION: Session = Session(7);
const ROUTE: RepairRoute = RepairRoute { mtu: 1500, offload: true, digest: 1 };
const DATAGRAM_BYTES: usize = 1472;
const FRAME_BYTES: usize = 552;

/// Each frame has one message, so two fit a datagram.
struct Rig {
    policy: SharedLoss,
    ring: RingWriter,
    builder: FrameBuilder,
    now: Duration,
    counters: ServerCounters,
}

impl Rig {
    fn new(frames: u64) -> Self {
        let (mut policy, mut ring) = (SharedLoss::default(), RingWriter::in_memory(16 << 20));
        ring.begin_run(Seq::FIRST);
        ring.set_repair_route(Some(ROUTE));
        policy.set_route(Some((ROUTE, DATAGRAM_BYTES)));
        let builder = FrameBuilder::new(SESSION, Channel(0), Seq::FIRST);
        let mut rig = Self { policy, ring, builder, now: Duration::from_secs(1), counters: Default::default() };
        rig.publish(frames);
        rig
    }

    fn wall(&self) -> Timestamp {
        Timestamp(self.now.as_nanos() as u64)
    }

    fn publish(&mut self, frames: u64) {
        let (mut bytes, wall) = ([0; FRAME_BYTES], self.wall());
        for _ in 0..frames {
            assert!(self.builder.push(&mut bytes, &Tick::new("T", wall, Body::Opaque(&[9; 500])).unwrap(), 0));
            assert_eq!(self.builder.seal(&mut bytes, wall), FRAME_BYTES);
            self.ring.append(&bytes);
        }
    }

    fn ask(&mut self, subscriber: u64, range: Range<u64>) -> bool {
        let loss = Loss { subscriber, session: SESSION, channel: Channel(0), range: Seq(range.start)..Seq(range.end) };
        self.policy.simulated_time = self.wall();
        self.policy.answers(loss, &self.ring.reader(), (self.now, None), &mut self.counters)
    }

    fn share(&mut self, range: Range<u64>) -> bool {
        self.ask(1, range.clone());
        self.ask(2, range)
    }

    fn sent(&mut self) -> Vec<u8> {
        let mut sent = Vec::new();
        self.policy.drain(|_, datagrams| sent.extend_from_slice(datagrams));
        sent
    }
}

#[test]
fn the_second_subscriber_causes_one_multicast_of_the_logged_frames() {
    let mut rig = Rig::new(100);
    let answers = [(1, 5..8), (1, 5..8), (2, 5..8), (3, 6..7), (4, 5..9)].map(|(who, range)| rig.ask(who, range));
    assert_eq!(answers, [false, false, true, true, false]);
    let (sent, ring, mut buffers) = (rig.sent(), rig.ring.reader(), [[0; FRAME_BYTES]; 2]);
    assert_eq!((sent.len(), rig.counters.multicasts), (DATAGRAM_BYTES + FRAME_BYTES, 1));
    for (seq, at) in [(5, 0), (6, FRAME_BYTES), (7, DATAGRAM_BYTES)] {
        let (repair, [logged, restored]) = (Frame::parse(&sent[at..]).unwrap(), &mut buffers);
        ring.read(&mut ring.seek(Seq(seq)), logged).unwrap();
        assert_eq!(
            (repair.kind(), repair.copy_as(FrameKind::Data, restored).as_bytes()),
            (FrameKind::Repair, &logged[..])
        );
    }
    rig.now += LINGER;
    assert!(!rig.ask(5, 5..8) && rig.sent().is_empty());
}

#[test]
fn what_is_old_unpublished_or_an_earlier_run_s_is_left_to_tcp() {
    let mut rig = Rig::new(100);
    rig.now += Duration::from_nanos(RECENT_NS + 1);
    rig.publish(100);
    assert!(!rig.share(99..103) && !rig.share(200..202) && rig.share(110..112));
    rig.ring.begin_run(Seq(201));
    rig.ring.set_repair_route(Some(ROUTE));
    rig.publish(100);
    assert!(!rig.share(199..203) && rig.share(201..203));
}

#[test]
fn nothing_is_multicast_unless_the_publisher_s_route_is_the_one_that_is_open() {
    let mut rig = Rig::new(100);
    for route in [None, Some(RepairRoute { digest: 2, ..ROUTE })] {
        rig.ring.set_repair_route(route);
        assert!(!rig.share(5..8));
    }
    // A publisher that knows nothing of routes takes over the ring.
    rig.ring.set_repair_route(Some(ROUTE));
    rig.ring.note_run(Seq::FIRST, 1);
    assert!(!rig.share(5..8) && rig.sent().is_empty());
}

#[test]
fn a_range_that_is_forgotten_is_not_multicast_again() {
    let mut rig = Rig::new(2000);
    assert!((1..=REMEMBERED as u64 + 1).all(|seq| rig.share(seq..seq + 1)));
    assert!(!rig.share(1..2));
    assert_eq!(rig.counters.multicasts_capped, 0);
}

#[test]
fn a_channel_multicasts_at_most_its_share_of_what_it_published() {
    let mut rig = Rig::new(40);
    assert_eq!((1..=40).filter(|&seq| rig.share(seq..seq + 1)).count(), 10);
    assert_eq!((rig.sent().len(), rig.counters.multicasts_capped), (10 * FRAME_BYTES, 30));
    rig.publish(4);
    assert!(rig.share(41..42) && !rig.share(42..43));
}

#[test]
fn however_much_is_published_the_rate_is_capped() {
    let (mut rig, mut bytes) = (Rig::new(0), 0);
    for round in 0..100 {
        rig.now += Duration::from_millis(1);
        rig.publish(200);
        (0..20).for_each(|pair| _ = rig.share(200 * round + 2 * pair + 1..200 * round + 2 * pair + 3));
        bytes += rig.sent().len() as u64;
    }
    let allowed = BURST_BYTES + BYTES_PER_SECOND / 10;
    assert!((allowed * 9 / 10..=allowed).contains(&bytes), "{bytes} of {allowed}");
}
