//! `tickcast replay` and `tickcast verify` as real processes, on directories that `tickcast publish` wrote.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// Runs commands in a scratch folder, which also holds their rings.
struct Desk(tempfile::TempDir);

struct Ran {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Desk {
    /// With a directory `state` of 3,000 quotes, a minute apart from 2026-07-13T00:01, of A, B and C in turn.
    fn with_a_day() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        let row = |n: u64| format!("{},{},{n}.01,{n}.02\n", 1_783_900_800 + n * 60, ["C", "A", "B"][n as usize % 3]);
        fs::write(
            desk.0.path().join("day.csv"),
            (1..=3000).fold("time,symbol,bid,ask\n".into(), |text: String, n| text + &row(n)),
        )
        .unwrap();
        desk.run(&format!("publish day.csv {PUBLISH} --segment-size 64KiB")).expect(0);
        desk
    }

    fn start(&self, words: &str) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tickcast"));
        command.args(words.split(' ')).current_dir(self.0.path()).env("TICKCAST_RING_DIR", self.0.path());
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn run(&self, words: &str) -> Ran {
        Ran::of(self.start(words))
    }

    fn ring(&self) -> Option<PathBuf> {
        let mut paths = fs::read_dir(self.0.path()).unwrap().map(|entry| entry.unwrap().path());
        paths.find(|path| path.extension().is_some_and(|it| it == "ring"))
    }

    fn segments(&self) -> Vec<PathBuf> {
        let channel = fs::read_dir(self.0.path().join("state/archive")).unwrap().next().unwrap().unwrap().path();
        let mut paths: Vec<_> = fs::read_dir(channel).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "segment"));
        paths.sort();
        paths
    }
}

const PUBLISH: &str = "--dir state --no-multicast --gapfill 127.0.0.1:0 --linger 0s --ring-size 4MiB";

impl Ran {
    fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        self
    }

    fn lines(&self, kind: &str) -> Vec<Value> {
        let lines = self.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.filter(|line| line["kind"] == kind).collect()
    }

    /// The whole part of each bid, which is the row's number in the file.
    fn rows(&self) -> Vec<u64> {
        self.lines("quote").iter().map(|quote| quote["bid"].as_f64().unwrap() as u64).collect()
    }
}

#[test]
fn it_prints_what_is_asked_for_and_names_what_is_not_there() {
    let desk = Desk::with_a_day();
    assert_eq!(desk.run("replay state").expect(0).rows(), Vec::from_iter(1..=3000));
    assert_eq!(desk.run("replay state --from 1500 --to 1502").expect(0).rows(), [1500, 1501, 1502]);
    let by_time = "replay state EQ/US/ALL/A --from 2026-07-13T00:04:00Z --to 2026-07-13T00:10:00Z";
    assert_eq!(desk.run(by_time).expect(0).rows(), [4, 7, 10]);
    assert!(desk.run("replay state --from 9000").expect(1).stderr.contains("1 to 3000"));
    assert!(desk.run("replay nowhere").expect(1).stderr.contains("nowhere"));
    for usage in ["--from 9 --to 8", "--speed 0", "--from yesterdayish", "--max-gap 1s", "A*L"] {
        desk.run(&format!("replay state {usage}")).expect(2);
    }
}

#[test]
fn verify_and_replay_agree_on_the_digest_and_on_damage() {
    let desk = Desk::with_a_day();
    let report =
        |status| serde_json::from_str::<Value>(&desk.run("verify state --json").expect(status).stdout).unwrap();
    let whole = report(0);
    assert_eq!(whole["channels"][0]["ranges"], json!([{"first": 1, "last": 3000}]));
    let digest = whole["digest"].as_str().unwrap();
    assert!(desk.run("replay state --digest --output none").expect(0).stderr.contains(digest));
    assert!(desk.run("verify state").stdout.contains(digest));
    assert!(desk.run("verify state EQ/US/ALL/B").expect(0).stdout.contains("of 1000 messages"));

    let path = &desk.segments()[1];
    let mut bytes = fs::read(path).unwrap();
    bytes[20_000] ^= 0x10;
    fs::write(path, bytes).unwrap();
    let (damaged, replayed) = (report(3), desk.run("replay state").expect(3));
    let (hole, lost) = (&damaged["channels"][0]["holes"][0], &replayed.lines("lost")[0]);
    let [first, last] = ["first", "last"].map(|end| lost[end].as_u64().filter(|seq| hole[end] == *seq).unwrap());
    assert_eq!(replayed.rows(), Vec::from_iter((1..first).chain(last + 1..=3000)));
    assert!(damaged["digest"] != digest && damaged["channels"][0]["damage"][0]["kind"] == "corrupt");
    assert!(desk.run("verify state").stdout.contains(path.file_name().unwrap().to_str().unwrap()));
}

#[test]
fn an_end_mark_of_an_earlier_run_does_not_hide_a_lost_ring() {
    let desk = Desk::with_a_day();
    let warns = || desk.run("replay state --output none").expect(0).stderr.contains("no clean stop");
    assert!(!warns());
    desk.run("publish day.csv --again --dir state --no-multicast --no-gapfill --linger 0s --ring-size 4MiB").expect(0);
    assert!(!warns());
    fs::remove_file(desk.ring().unwrap()).unwrap();
    let replayed = desk.run("replay state").expect(3);
    assert!(replayed.stderr.contains("no clean stop") && replayed.lines("end").is_empty());
    let notice = &replayed.lines("break")[0];
    assert_eq!((notice["after"].as_u64(), notice["next"].as_u64()), (Some(3000), Some(1_000_000_000_001)));
    desk.run("replay state --to 3000").expect(0);
    desk.run("replay state --to 3001").expect(3);
    let lock = fs::File::open(desk.0.path().join("state/publisher.lock")).unwrap();
    lock.lock().unwrap();
    assert!(warns(), "a publisher that runs on another host has lost nothing");
}

#[test]
fn pacing_waits_skips_silences_and_yields_to_a_signal() {
    let desk = Desk::with_a_day();
    for (pace, least_ms) in [("--speed 600", 400), ("--speed 0.001 --max-gap 50ms", 200)] {
        let began = Instant::now();
        assert_eq!(desk.run(&format!("replay state --to 5 {pace}")).expect(0).rows().len(), 5);
        assert!(began.elapsed() >= Duration::from_millis(least_ms));
    }
    // The first row must be flushed though the second is not due for hours.
    let mut child = desk.start("replay state --speed 0.001");
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    stdout.read_line(&mut String::new()).unwrap();
    Command::new("sh").arg("-c").arg(format!("kill -TERM {}", child.id())).status().unwrap();
    assert!(Ran::of(child).expect(1).stderr.contains("replayed 1 messages"));
}

#[test]
fn what_is_sent_again_is_marked_as_history() {
    let desk = Desk::with_a_day();
    let group = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    // While the port is held at one address of loopback, no other test is given it.
    let held = TcpListener::bind("127.0.0.1:0").unwrap();
    let gapfill = format!("127.77.9.2:{}", held.local_addr().unwrap().port());
    let feed = format!("--multicast 239.255.77.9:{group} --gapfill {gapfill}");
    let mut sender = desk.start(&format!("replay state --from 1001 {feed} --linger forever --ring-size 1MiB"));
    let subscribe = format!("subscribe --from earliest --until-end {feed}");
    let (mut wary, accepted) = (desk.start(&subscribe), desk.run(&format!("{subscribe} --accept-history")));
    let mut hints = BufReader::new(wary.stderr.take().unwrap()).lines().map(Result::unwrap);
    let has_refused = hints.any(|line| line.contains("history"));
    [&mut sender, &mut wary].map(Child::kill).into_iter().for_each(Result::unwrap);
    assert!(has_refused && Ran::of(wary).stdout.is_empty() && Ran::of(sender).stdout.is_empty());
    assert_eq!(accepted.expect(0).rows(), Vec::from_iter(1001..=3000));
}

#[test]
fn an_archiver_killed_at_random_moments_leaves_no_hole() {
    let seed = std::env::var("TICKCAST_SEED").map_or(3, |seed| seed.parse().expect("TICKCAST_SEED is a number"));
    println!("TICKCAST_SEED={seed}");
    let (desk, mut random) = (Desk::with_a_day(), fastrand::Rng::with_seed(seed));
    let publish = |linger: &str, count: u64| {
        let options = PUBLISH.replace("--linger 0s", linger);
        format!("publish --synthetic {options} --segment-size 64KiB --sync-interval 5ms --rate 10000 --count {count}")
    };
    let report = || serde_json::from_str::<Value>(&desk.run("verify state --json").stdout).unwrap();
    let logged = || report()["messages"].as_u64().unwrap();
    for _ in 0..8 {
        // At most 4,000 events each, so that the ring holds all of them even if the archiver never runs.
        let (before, mut child) = (logged(), desk.start(&publish("--linger forever", 4000)));
        let began = Instant::now();
        while logged() <= before {
            assert!(began.elapsed() < Duration::from_secs(30), "this run published nothing");
        }
        std::thread::sleep(Duration::from_millis(random.u64(..250)));
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
    }
    let last = logged() + 10;
    desk.run(&publish("--linger 0s", 10)).expect(0);
    assert_eq!(desk.ring(), None, "a ring would hide a hole in the archive");
    desk.run("verify state").expect(0);
    assert_eq!(report()["channels"][0]["ranges"], json!([{"first": 1, "last": last}]));
}
