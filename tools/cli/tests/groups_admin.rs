//! `tickcast gapfill` and `tickcast groups` as real processes, on a directory that the test publishes to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tickcast_ring::Log;
use tickcast_wire::internal::control::{Inbox, Reply, Request};
use tickcast_wire::internal::{FrameBuilder, FrameKind};
use tickcast_wire::{Channel, Feed, Mode, Quote, Seq, Session, Tick, Timestamp};

const TICKCAST: &str = env!("CARGO_BIN_EXE_tickcast");

/// A directory with the numbers 1 to 100, one a second from the start of 1970.
struct Site {
    scratch: tempfile::TempDir,
    session: Session,
}

impl Site {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let (log, mut rings) = Log::open(Some(scratch.path()), &Feed::default(), false, Some(64 << 10), None).unwrap();
        let (session, mut buffer) = (log.info().session, [0; 256]);
        let mut builder = FrameBuilder::new(session, Channel(0), Seq::FIRST);
        for second in 1..=100 {
            let tick = Tick::new("EQ/A", Timestamp(second * 1_000_000_000), Quote::new()).unwrap();
            assert!(builder.push(&mut buffer, &tick, 0));
            let length = builder.seal(&mut buffer, Timestamp(0));
            rings[0].append(&buffer[..length]);
        }
        rings[0].append(&builder.mark(FrameKind::End, Timestamp(0)));
        Self { scratch, session }
    }

    fn path(&self) -> &Path {
        self.scratch.path()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let folder = std::env::var_os("TICKCAST_RING_DIR").map_or("/dev/shm".into(), PathBuf::from);
        let _ = std::fs::remove_file(folder.join(format!("tickcast-{}-0.ring", self.session)));
    }
}

/// Dropping it is kill -9.
struct Gapfill {
    child: Child,
    address: String,
}

impl Gapfill {
    fn start(site: &Site) -> Self {
        let mut command = Command::new(TICKCAST);
        command.args(["gapfill", "--listen", "127.0.0.1:0", "--dir"]).arg(site.path()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut log = BufReader::new(child.stderr.as_mut().unwrap()).lines();
        let address = log.find_map(|line| Some(line.unwrap().split_once("listens on ")?.1.to_owned()));
        Self { child, address: address.unwrap() }
    }

    fn connect(&self, request: &Request) -> Client {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        let mut client = Client { stream, inbox: Inbox::new(0) };
        client.send(request);
        client
    }

    /// The only member of group `risk`, with its generation and its offset.
    fn member(&self, site: &Site) -> (Client, u64, Seq) {
        let (group, patterns, session, mode) = ("risk".into(), "EQ/>".into(), site.session, Mode::Exclusive);
        let mut client = self.connect(&Request::Join {
            id: 1,
            session,
            group,
            mode,
            channels: 1,
            patterns_digest: 1,
            patterns,
            snapshot_at: Vec::new(),
        });
        match (client.reply().0, client.reply().0) {
            (Reply::Offsets { offsets, .. }, Reply::Assign { generation, .. }) => (client, generation, offsets[0]),
            other => panic!("{other:?}"),
        }
    }
}

impl Drop for Gapfill {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

struct Client {
    stream: TcpStream,
    inbox: Inbox,
}

impl Client {
    fn send(&mut self, request: &Request) {
        let mut bytes = Vec::new();
        request.encode(&mut bytes);
        self.stream.write_all(&bytes).unwrap();
    }

    /// The next reply, and how many data frames came before it.
    fn reply(&mut self) -> (Reply, u32) {
        let mut frames = 0;
        loop {
            match self.inbox.next_frame().unwrap().map(|frame| Reply::decode(&frame)) {
                Some(Ok(reply)) => return (reply, frames),
                Some(Err(_)) => frames += 1,
                None => {
                    let count = self.stream.read(self.inbox.room()).unwrap();
                    assert_ne!(count, 0, "the server closed the connection");
                    self.inbox.filled(count);
                }
            }
        }
    }

    fn commit(&mut self, generation: u64, offset: u64) {
        self.send(&Request::Commit {
            id: offset,
            generation,
            channel: Channel(0),
            offsets: Box::new([Seq(offset); 64]),
        });
    }
}

/// Runs `tickcast groups`, checks its exit status, and gives its stdout and then its stderr.
#[track_caller]
fn groups(arguments: &str, place: [&str; 2], status: i32) -> String {
    let output = Command::new(TICKCAST).arg("groups").args(arguments.split_whitespace()).args(place).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{text}");
    text
}

#[test]
fn groups_are_listed_reset_and_deleted_through_a_server_and_in_a_directory() {
    let site = Site::new();
    let server = Gapfill::start(&site);
    let address = server.address.clone();
    let (by_server, by_directory) = (["--gapfill", &address], ["--dir", site.path().to_str().unwrap()]);
    assert!(groups("", by_server, 0).contains("no groups"));
    let (mut member, generation, _) = server.member(&site);
    member.commit(generation, 41);
    assert_eq!(member.reply().0, Reply::Committed { id: 41 });

    let table = groups("list", by_server, 0);
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row, ["risk", "exclusive", "1", "0", "41", "101", "60", "EQ/>"]);
    let listed: Value = serde_json::from_str(&groups("--json", by_directory, 0)).unwrap();
    assert!(listed["members"].is_null() && listed["channels"][0]["lag"] == 60, "{listed}");
    assert!(groups("reset risk latest", by_server, 1).contains("in use"));
    assert!(groups("delete risk", by_directory, 1).contains("server is using"));

    drop(server);
    assert!(groups("", by_server, 1).contains("--dir"));
    assert!(groups("reset risk 102", by_directory, 1).contains("from 1 to 101"));
    assert!(groups("reset risk 2001-01-01", by_directory, 1).contains("from 1 to 101"));
    assert!(groups("reset rsik earliest", by_directory, 1).contains("no group rsik"));
    assert!(groups("reset risk soon", by_directory, 2).contains("earliest, latest"));
    assert!(groups("delete ../x", by_directory, 2).contains("not a group name"));
    assert!(groups("reset risk 1970-01-01T00:00:30Z", by_directory, 0).contains("continues at 30"));
    assert_eq!(Gapfill::start(&site).member(&site).2, Seq(30));
    groups("delete risk", by_directory, 0);
    assert_eq!(groups("list --json", by_directory, 0), "");
}

#[test]
fn an_acknowledged_commit_survives_kill_9_among_later_ones() {
    let (site, mut acknowledged, mut sent) = (Site::new(), 0, 0);
    for round in 0..8 {
        let server = Gapfill::start(&site);
        let (mut member, generation, found) = server.member(&site);
        assert!((acknowledged..=sent).contains(&found.0), "{found} is not from {acknowledged} to {sent}");
        (sent + 1..=sent + 12).for_each(|offset| member.commit(generation, offset));
        for _ in 0..=round {
            let Reply::Committed { id } = member.reply().0 else { panic!("a commit was refused") };
            acknowledged = id;
        }
        sent += 12;
    }
}
