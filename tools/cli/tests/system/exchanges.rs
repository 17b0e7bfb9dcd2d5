//! Live feeds: from a venue's packets to the archive, through kills, and from other people's implementations.

use std::fs::{self, File};
use std::net::{Ipv4Addr, UdpSocket};
use std::ops::Range;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use crate::metrics::sample;
use crate::rig::{Line, Process, die_with_parent, eventually, gapfill, isolated, reader, run, seeded, tool};

const LINES: [&str; 2] = ["239.255.9.1:26477", "239.255.9.2:26477"];
const REQUESTS: &str = "127.0.0.1:26478";
const INPUT: &str = "--date 2026-07-13 --book orders";
const END: u16 = 0xffff;

/// A session's messages, each after its length. They are also written to `day.itch`.
fn day(length: u64) -> Vec<Vec<u8>> {
    let (mut rng, mut open) = (seeded(), Vec::new());
    let message = |kind: u8, stock: u16, number: u64, fields: &[&[u8]]| {
        let ns = (34_200_000_000_000 + number * 1000).to_be_bytes();
        let message = [&[kind][..], &stock.to_be_bytes(), &[0, 0], &ns[2..], &fields.concat()].concat();
        [&(message.len() as u16).to_be_bytes(), &message[..]].concat()
    };
    let mut messages = vec![message(b'S', 0, 0, &[b"O"])];
    for number in 1..length {
        let (shares, id) = (100u32.to_be_bytes(), number.to_be_bytes());
        messages.push(if open.len() < rng.usize(1..100) {
            let (stock, price) = (rng.u16(1..9), rng.u32(1..30) * 10_000);
            open.push((stock, id));
            message(b'A', stock, number, &[&id, b"B", &shares, format!("S{stock:<7}").as_bytes(), &price.to_be_bytes()])
        } else {
            let (stock, order) = open.swap_remove(rng.usize(..open.len()));
            message(b'E', stock, number, &[&order, &shares, &id])
        });
    }
    fs::write("day.itch", messages.concat()).unwrap();
    messages
}

fn header(first: usize, count: u16) -> Vec<u8> {
    [&b"TESTDAY001"[..], &(first as u64).to_be_bytes(), &count.to_be_bytes()].concat()
}

fn packet(messages: &[Vec<u8>], numbers: Range<usize>) -> Vec<u8> {
    [header(numbers.start, numbers.len() as u16), messages[numbers.start - 1..numbers.end - 1].concat()].concat()
}

/// Each event, without what differs between a file and a feed.
fn events(lines: &[Line]) -> Vec<&str> {
    let events = lines.iter().filter_map(|line| Some(line.0.split_once(",\"topic\"")?.1));
    events
        .map(|text| [",\"receive_time\"", ",\"via\"", "}"].iter().find_map(|end| text.split_once(end)).unwrap().0)
        .collect()
}

#[track_caller]
fn assert_is_the_day(lines: &[Line]) {
    let mut file = run(&format!("convert day.itch {INPUT}"), 0);
    let (got, want) = (events(lines), events(file.lines()));
    let same = got.iter().zip(&want).take_while(|(got, want)| got == want).count();
    assert_eq!(got.get(same), want.get(same), "event {same}");
    assert!(same > 1000);
}

fn publish(url: &str) -> Process {
    let mut publisher = Process::start(&format!("publish {url} {INPUT} --dir state --ring-size 4MiB --linger 100ms"));
    publisher.await_log("reading ");
    publisher
}

/// All that a subscriber prints. Its publisher has not waited for it, so a server repairs whatever it still lacks.
#[track_caller]
fn await_end(subscriber: &mut Process, status: i32) -> &[Line] {
    let _server = gapfill();
    subscriber.await_exit(status)
}

struct Venue {
    socket: UdpSocket,
    messages: Vec<Vec<u8>>,
    next: usize,
}

impl Venue {
    fn new(length: u64) -> Self {
        let socket = UdpSocket::bind(REQUESTS).unwrap();
        socket2::SockRef::from(&socket).set_multicast_if_v4(&Ipv4Addr::LOCALHOST).unwrap();
        socket.set_read_timeout(Some(Duration::from_millis(1))).unwrap();
        Self { socket, messages: day(length), next: 1 }
    }

    /// Sends ten messages to a packet, but for the packets that are `lost`.
    fn play(&mut self, to: &str, end: usize, lost: impl Fn(usize) -> bool) {
        for first in (self.next..end).step_by(10) {
            self.next = end.min(first + 10);
            if !lost(first) {
                self.socket.send_to(&packet(&self.messages, first..self.next), to).unwrap();
            }
            self.answer();
        }
    }

    fn answer(&self) {
        let mut request = [0; 20];
        while let Ok((_, asker)) = self.socket.recv_from(&mut request) {
            let first = u64::from_be_bytes(request[10..18].try_into().unwrap()) as usize;
            if first < self.next {
                self.socket.send_to(&packet(&self.messages, first..self.next.min(first + 20)), asker).unwrap();
            }
        }
    }

    /// Repeats a packet with no messages until `holds`.
    fn repeat(&self, to: &str, count: u16, mut holds: impl FnMut() -> bool) {
        eventually("the publisher has followed", || {
            self.socket.send_to(&header(self.next, count), to).unwrap();
            self.answer();
            holds()
        });
    }
}

#[test]
fn a_feed_is_published_exactly_once_through_loss_and_kills() {
    isolated(|| {
        let url = format!("moldudp64://{}?interface=lo&source=127.0.0.1&requests={REQUESTS}", LINES[0]);
        let (mut venue, mut subscriber, mut publisher) = (Venue::new(3000), reader(""), publish(&url));
        for end in [701, 1401, 2101] {
            let before = subscriber.lines().len();
            venue.play(LINES[0], end - 100, |first| first % 70 == 1);
            venue.repeat(LINES[0], 0, || subscriber.lines().len() > before);
            venue.play(LINES[0], end, |_| false);
            publisher.kill();
            venue.play(LINES[0], end + 100, |_| false);
            publisher = publish(&url);
        }
        venue.play(LINES[0], 3001, |first| first > 2980);
        venue.repeat(LINES[0], END, || !publisher.is_running());
        publisher.await_exit(0);
        publisher.assert_said(&["read again", "requests: "]);
        assert_is_the_day(await_end(&mut subscriber, 0));

        let mut publisher = publish(&url);
        venue.repeat(LINES[0], END, || !publisher.is_running());
        publisher.await_exit(0);
        assert_is_the_day(run("replay state", 0).lines());
    });
}

#[test]
fn a_feed_that_moves_to_its_other_line_is_not_published_again() {
    isolated(|| {
        let url = |line: &str| format!("moldudp64://{line}?interface=lo&requests={REQUESTS}&stale-after=1s");
        let (mut venue, mut subscriber, mut publisher) = (Venue::new(2000), reader(""), publish(&url(LINES[0])));
        venue.play(LINES[0], 1001, |_| false);
        eventually("the line is stale", || subscriber.lines().iter().any(|line| line.0.contains("source_stale")));
        publisher.kill();
        publisher = publish(&url(LINES[1]));
        venue.play(LINES[1], 2001, |_| false);
        venue.repeat(LINES[1], END, || !publisher.is_running());
        publisher.await_exit(0);
        let lines = await_end(&mut subscriber, 0);
        assert_is_the_day(lines);
        assert!(lines.iter().rfind(|line| line.0.contains(LINES[0])).unwrap().0.contains("source_live"));
    });
}

#[test]
fn gaps_and_silence_reach_a_subscriber_and_the_cure_is_named() {
    isolated(|| {
        let (address, mut venue, mut subscriber) = ("127.0.0.1:26477", Venue::new(1000), reader("EQ/US/NASDAQ/S1"));
        let url = format!("moldudp64://{address}?name=itch&stale-after=1s");
        let mut publisher = publish(&format!("{url} --metrics 127.0.0.1:9001"));
        publisher.await_log("is stale");
        venue.play(address, 501, |first| first == 101);
        venue.repeat(address, 0, || sample(9001, r#"source_position{source="itch"}"#) == Some(501.0));
        publisher.await_log("requests=HOST:PORT");
        publisher.stop(3);
        let lines = await_end(&mut subscriber, 3);
        assert!(["source_stale", "source_live", "source_gap"].iter().all(|kind| lines.iter().any(|it| it.is(kind))));

        venue.play(address, 801, |_| true);
        let mut publisher = publish(&url);
        venue.play(address, 1001, |_| false);
        venue.repeat(address, END, || !publisher.is_running());
        publisher.await_exit(3);

        let mut replay = run("replay state", 3);
        let gaps = replay.lines().iter().filter(|line| line.is("source_gap") && line.field("source") == Some("itch"));
        let gaps: Vec<_> = gaps.map(|gap| (gap.number("first"), gap.number("last"))).collect();
        assert_eq!(gaps, [(101, 110), (501, 800)]);
    });
}

#[test]
fn a_restart_that_cannot_rebuild_its_books_withdraws_their_quotes() {
    isolated(|| {
        let (address, mut venue) = ("127.0.0.1:26477", Venue::new(1000));
        let (url, mut subscriber) = (format!("moldudp64://{address}"), reader(""));
        let quoted = |status| {
            let mut snapshot = run("subscribe --from snapshot --kinds quote --until-end", status);
            snapshot
                .lines()
                .iter()
                .filter(|line| line.is("quote") && line.field("bid").is_some_and(|it| it != "null"))
                .count()
        };
        let mut publisher = publish(&url);
        venue.play(address, 501, |_| false);
        eventually("it has quotes", || subscriber.lines().len() > 500);
        publisher.stop(0);
        let server = gapfill();
        assert!(quoted(0) > 4);
        drop(server);

        venue.play(address, 1001, |_| true);
        let mut publisher = publish(&url);
        venue.repeat(address, END, || !publisher.is_running());
        publisher.await_exit(3);
        let _server = gapfill();
        assert_eq!(quoted(3), 0);
    });
}

#[test]
fn a_session_of_a_name_that_has_ended_is_published_if_it_is_another_or_with_again() {
    isolated(|| {
        let (address, mut venue, mut counts) = ("127.0.0.1:26477", Venue::new(500), Vec::new());
        for (options, first_ns) in [("", 0), ("", 0), ("", 1), ("--again", 1)] {
            let mut publisher = publish(&format!("moldudp64://{address} {options}"));
            (venue.next, venue.messages[0][12]) = (1, first_ns);
            venue.play(address, 501, |_| false);
            venue.repeat(address, END, || !publisher.is_running());
            publisher.await_exit(0);
            counts.push(run("replay state", 0).lines().iter().filter(|line| line.is("trade")).count());
        }
        assert!(counts[0] > 100);
        assert_eq!(counts, [1, 1, 2, 3].map(|days| days * counts[0]));
    });
}

#[test]
fn a_bad_url_is_wrong_usage_and_a_password_in_it_is_not_repeated() {
    isolated(|| {
        let refused = run("publish soupbintcp://trader:hunter2@127.0.0.1:26400", 2);
        assert!(refused.log().contains("password-file=") && !refused.log().contains("hunter2"));
        run(&format!("publish iextp://{}?interfce=lo", LINES[0]), 2).assert_said(&["interfce", "interface"]);
        run(&format!("publish iextp://{0} iextp://{0}", LINES[0]), 2).assert_said(&["name="]);
    });
}

/// Another's program, which is killed when this is dropped. What it prints goes to `peer.log`.
struct Peer(Child);

impl Peer {
    /// `program` is one that `tests/peers/install` has put in `target/peers`.
    fn start(program: &str, arguments: &[&str]) -> Self {
        let mut command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/peers").join(program));
        command.args(arguments).stdout(File::create("peer.log").unwrap());
        die_with_parent(&mut command);
        Self(command.spawn().unwrap_or_else(|cause| panic!("run tools/cli/tests/peers/install for {program}: {cause}")))
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs tests/peers/install"]
fn nasdaqs_own_soupbintcp_server_is_read_across_a_hang_up() {
    isolated(|| {
        day(2000);
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/soupbintcp.py");
        let _server = Peer::start("venv/bin/python", &[script, "day.itch", "26400"]);
        let said = || fs::read_to_string("peer.log").unwrap();
        eventually("the server listens", || said().contains("listening"));
        let url = "soupbintcp://127.0.0.1:26400?user=trader&password-file=password";
        fs::write("password", "hunter3\n").unwrap();
        let rejected = run(&format!("publish {url} --no-gapfill"), 1);
        assert!(rejected.log().contains("not authorized") && !rejected.log().contains("hunter"));

        fs::write("password", "hunter2\n").unwrap();
        publish(url).await_exit(0);
        assert_eq!(said(), "listening\nlogin at 1\nlogin at 1001\n");
        assert_is_the_day(run("replay state", 0).lines());
    });
}

#[test]
#[ignore = "needs tests/peers/install"]
fn the_moldudp_crate_is_read_and_answers_requests() {
    isolated(|| {
        day(3000);
        let mut publisher = publish(&format!("moldudp64://{}?requests={REQUESTS}", LINES[0]));
        let _sender = Peer::start("debug/moldudp-peer", &["day.itch", LINES[0], REQUESTS]);
        publisher.await_exit(0);
        publisher.assert_said(&["requests: "]);
        assert_is_the_day(run("replay state", 0).lines());
    });
}

/// A capture of these datagrams, each with its line, a millisecond apart.
fn pcap(datagrams: impl Iterator<Item = (u8, Vec<u8>)>) -> Vec<u8> {
    let mut file = [0xa1b2_c3d4, 0x0004_0002, 0, 0, 65_535, 1].map(u32::to_le_bytes).concat();
    for (ms, (line, payload)) in (0..).zip(datagrams) {
        let length = |headers: usize| ((headers + payload.len()) as u16).to_be_bytes();
        let mut ip =
            [&[0x45, 0][..], &length(28), &[0, 0, 0, 0, 1, 17, 0, 0, 192, 0, 2, 2, 239, 255, 9, line]].concat();
        let sum: u32 = ip.chunks(2).map(|pair| u32::from(u16::from_be_bytes([pair[0], pair[1]]))).sum();
        ip[10..12].copy_from_slice(&(!((sum % 0xffff) as u16)).to_be_bytes());
        let (link, port) = ([1, 0, 0x5e, 0x7f, 9, line, 2, 0, 0, 0, 0, 1, 8, 0], 26_477u16.to_be_bytes());
        let frame = [&link[..], &ip, &port, &port, &length(8), &[0, 0], &payload].concat();
        let bytes = frame.len() as u32;
        file.extend([1_783_949_400 + ms / 1000, ms % 1000 * 1000, bytes, bytes].map(u32::to_le_bytes).concat());
        file.extend(frame);
    }
    file
}

#[test]
#[ignore = "needs ip and tcpreplay"]
fn a_capture_of_two_lossy_lines_is_replayed_as_a_live_exchange() {
    isolated(|| {
        let messages = day(3000);
        let both = (1..3001).step_by(20).flat_map(|first| [(1, first), (2, first)]);
        let sent = both.filter(|&(line, first)| first / 20 % 5 != usize::from(line));
        let datagrams = sent.map(|(line, first)| (line, packet(&messages, first..first + 20)));
        fs::write("day.pcap", pcap(datagrams.chain([(1, header(3001, END))]))).unwrap();
        tool("ip link add venue up type veth peer name feed");
        tool("ip address add 192.0.2.1/24 dev feed");
        tool("ip link set feed up");
        eventually("the link is up", || tool("ip link show venue").contains("state UP"));

        let mut publisher = publish(&format!("moldudp64://{}?interface=feed&b={}", LINES[0], LINES[1]));
        tool("tcpreplay --quiet --timer=nano --intf1=venue day.pcap");
        publisher.await_exit(0);
        publisher.assert_said(&["came twice"]);
        assert_is_the_day(run("replay state", 0).lines());
        assert_is_the_day(run(&format!("convert day.pcap {INPUT}"), 0).lines());
    });
}
