//! `tickcast bench`, with real processes. No figure is judged, except that a pause must show as at least its length.

use std::process::{Child, Command, Output, Stdio};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;

/// Each run spins on two CPUs, so they take turns.
fn turn() -> MutexGuard<'static, ()> {
    static CPUS: Mutex<()> = Mutex::new(());
    CPUS.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

fn command(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tickcast"));
    command.arg("bench").args(line.split(' '));
    command
}

fn complaint(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

fn rows_of(output: &Output) -> Vec<Value> {
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["results"].as_array().unwrap().clone()
}

fn rows(line: &str) -> Vec<Value> {
    let _turn = turn();
    rows_of(&command(line).arg("--json").output().unwrap())
}

fn number(row: &Value, name: &str) -> u64 {
    row[name].as_u64().unwrap_or_else(|| panic!("no {name} in {row}"))
}

fn names(rows: &[Value]) -> Vec<&str> {
    rows.iter().map(|row| row["system"].as_str().unwrap()).collect()
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(30), "{what}");
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn latency_has_a_row_for_each_system_and_rate_with_totals_over_rounds() {
    let rows = rows("latency --rate 500,1000 --seconds 0.1 --rounds 2");
    assert_eq!(names(&rows), ["tickcast", "udp", "tickcast", "udp"]);
    for (row, sent) in rows.iter().zip([100, 100, 200, 200]) {
        assert_eq!([number(row, "sent"), number(row, "delivered"), number(row, "timed")], [sent; 3], "{row}");
        assert!([1, number(row, "p50_ns"), number(row, "p90_ns"), number(row, "p99_ns")].is_sorted(), "{row}");
        assert!(row["intact"] == true && number(row, "subscriber_rss_bytes") > 0, "{row}");
    }
}

/// Timed from when they left, no message would show the pause. From when they were due, half of them do.
#[test]
fn a_pause_of_the_sender_appears_in_the_percentiles() {
    let rows = rows("latency --rate 400 --seconds 1 --rounds 1 --pause 500ms");
    assert_eq!(rows.len(), 2);
    for row in rows {
        assert!(number(&row, "p99_ns") > 480_000_000 && number(&row, "p90_ns") > 390_000_000, "{row}");
    }
}

#[test]
fn throughput_is_whole_over_every_transport_and_with_every_variant() {
    let mut all = rows("throughput --seconds 0.05 --rounds 1 --patterns 100 --topics 300 --archive --group --secure");
    let expected = [
        "tickcast",
        "tickcast-unfiltered",
        "udp",
        "udp-offload",
        "tickcast-archive",
        "tickcast-member",
        "tickcast-secure",
    ];
    assert_eq!(names(&all), expected);
    all.drain(2..4);
    for transport in ["shm", "tcp --secure"] {
        all.extend(rows(&format!("throughput --seconds 0.05 --rounds 1 --transport {transport}")));
    }
    assert_eq!(all.len(), 8);
    for row in &all {
        assert!(row["intact"] == true && number(row, "delivered") > 0 && number(row, "per_second") > 0, "{row}");
    }
}

/// One short round of each of these variants of tickcast, all of which must deliver what was sent.
fn whole_rows(line: &str, variants: &[&str]) -> Vec<Value> {
    let systems: Vec<_> = variants.iter().map(|words| format!("tickcast-{words}")).collect();
    let rows = rows(&format!("{line} --rounds 1 --systems {}", systems.join(",")));
    assert_eq!(names(&rows), systems);
    assert!(rows.iter().all(|row| row["intact"] == true && number(row, "delivered") > 0), "{rows:?}");
    rows
}

#[test]
fn throughput_is_whole_on_several_channels_with_handles_and_without() {
    whole_rows("throughput --seconds 0.05 --channels 3", &["backlog", "handles"]);
}

#[test]
fn sleeping_subscribers_of_every_transport_share_a_run() {
    let variants = ["sleeping", "sleeping-shm", "sleeping-tcp", "sleeping-tcp-threaded"];
    let rows = whole_rows("latency --rate 1000 --seconds 0.05", &variants);
    let by_multicast: Vec<_> = rows.iter().map(|row| number(&row["counters"], "datagrams") > 0).collect();
    assert_eq!(by_multicast, [true, false, false, false]);
}

#[test]
fn one_symbol_is_delivered_alone_and_its_bytes_are_counted() {
    let row = &whole_rows("latency --rate 10000 --seconds 0.2 --topics 50", &["symbol"])[0];
    let [all, heartbeats, own] =
        ["tcp_bytes", "heartbeat_bytes", "own_bytes"].map(|name| number(&row["counters"], name));
    assert!(number(row, "delivered") < 100 && own >= 64 * number(row, "delivered") && all > heartbeats + own, "{row}");
}

#[test]
fn a_neighbour_replays_during_the_run_or_only_keeps_busy() {
    let rows = whole_rows("latency --rate 1000 --seconds 0.5", &["replay", "busy"]);
    assert!(number(&rows[0]["counters"], "neighbour_bytes") > 0, "{}", rows[0]);
    assert!(rows[1]["counters"]["neighbour_bytes"].is_null(), "{}", rows[1]);
}

#[test]
#[ignore = "needs root and ip"]
fn af_xdp_takes_turns_with_sockets_on_one_link() {
    let rows = rows("latency --link veth --rate 2000 --seconds 0.1 --rounds 2 --systems tickcast-xdp,udp");
    assert!(rows.iter().all(|row| row["intact"] == true && row["delivered"] == 400), "{rows:?}");
    assert!(number(&rows[0]["counters"], "datagrams") > number(&rows[0]["counters"], "requests"), "{}", rows[0]);
}

#[test]
#[ignore = "needs user namespaces, ip and nft"]
fn loss_costs_bare_udp_messages_and_tickcast_none() {
    for options in ["--loss 20 --channels 2", "--link veth --burst 2/8 --order topic"] {
        let rows = rows(&format!("latency --rate 2000 --seconds 0.5 --rounds 1 {options}"));
        assert!(rows.iter().all(|row| number(row, "packets_dropped") > 0), "{rows:?}");
        assert_eq!((number(&rows[0], "delivered"), &rows[0]["intact"]), (1000, &Value::Bool(true)));
        assert!(number(&rows[1], "delivered") < 1000 && rows[1]["intact"] == false, "{}", rows[1]);
    }
}

#[test]
#[ignore = "needs user namespaces, ip and nft"]
fn repair_times_only_the_messages_that_were_dropped() {
    let rows = rows("repair --seconds 0.1 --rounds 1");
    assert!(!rows.is_empty());
    for row in rows {
        assert!(number(&row, "timed") > 0 && row["intact"] == true, "{row}");
        assert_eq!(row["timed"], row["packets_dropped"]);
    }
}

#[test]
fn failover_is_timed_and_misses_nothing() {
    let row = &rows("failover --seconds 0.1 --rounds 2")[0];
    assert!(number(row, "timed") == 2 && number(row, "p50_ns") > 0, "{row}");
    assert_eq!(row["sent"], row["delivered"]);
}

#[test]
fn two_halves_time_round_trips() {
    let port = 20_000 + std::process::id() % 2500 * 4;
    let place = format!("--multicast 239.254.{}.1:{port}", std::process::id() % 256);
    let _turn = turn();
    let _reflector = Running(command(&format!("reflect {place}")).stderr(Stdio::null()).spawn().unwrap());
    let line = format!("round-trip {place} --rate 1000 --seconds 0.1 --rounds 1 --json");
    let rows = rows_of(&command(&line).output().unwrap());
    assert_eq!(names(&rows), ["tickcast", "udp"]);
    assert!(rows.iter().all(|row| row["delivered"] == 100 && row["intact"] == true), "{rows:?}");
}

#[test]
fn the_table_the_plot_and_the_log_name_every_system() {
    let (directory, _turn) = (tempfile::tempdir().unwrap(), turn());
    let line = "latency --rate 1000 --seconds 0.05 --rounds 2 --plot plot.svg --histogram-log runs.hlog";
    fs::write(directory.path().join("plot.svg"), "an older plot").unwrap();
    let output = command(line).current_dir(&directory).output().unwrap();
    assert!(output.status.success(), "{}", complaint(&output));
    let [plot, log] = ["plot.svg", "runs.hlog"].map(|name| fs::read_to_string(directory.path().join(name)).unwrap());
    assert!(plot.starts_with("<svg") && !plot.contains("NaN"));
    for system in ["tickcast", "udp"] {
        assert!(String::from_utf8_lossy(&output.stdout).lines().any(|line| line.starts_with(system)));
        assert!(plot.contains(&format!(">{system}</text>")));
        assert_eq!(log.matches(&format!("Tag={system}@1000,")).count(), 2);
    }
}

#[test]
fn both_sides_end_when_the_benchmark_is_killed() {
    let _turn = turn();
    let parent = Running(command("latency --rate 100 --seconds 100").stderr(Stdio::null()).spawn().unwrap());
    let state_and_parent = |process: &str| {
        let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        Some((fields.next()?.to_owned(), fields.next()?.parse::<u32>().ok()?))
    };
    let mut children = Vec::new();
    eventually("the two sides did not start", || {
        let all = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        children = all.filter(|process| state_and_parent(process).is_some_and(|(_, id)| id == parent.0.id())).collect();
        children.len() == 2
    });
    drop(parent);
    eventually("a side lives on", || {
        children.iter().all(|process| state_and_parent(process).is_none_or(|(state, _)| state == "Z"))
    });
}

#[test]
fn bad_options_are_refused_with_the_cure() {
    for (line, status, cure) in [
        ("latency --rate 0", 2, "from 1 to"),
        ("latency --seconds nan", 2, "0.01 to 3600"),
        ("latency --loss 100", 2, "to 50"),
        ("latency --burst 10", 2, "10/500"),
        ("latency --loss 1 --transport shm", 2, "no packets"),
        ("latency --systems aeron", 2, "--peer"),
        ("latency --systems tickcast-fast", 2, "handles, backlog"),
        ("latency --systems tickcast-xdp", 2, "--link veth"),
        ("latency --systems tickcast-xdp --link veth --loss 1", 2, "does not see"),
        ("latency --systems tickcast-shm --loss 1", 2, "no packets"),
        ("throughput --systems tickcast-symbol", 2, "bench latency"),
        ("throughput --channels 65", 2, "1..=64"),
        ("throughput --channels 64 --topics 10", 2, "more --topics"),
        ("repair --channels 2", 2, "leave out --channels"),
        ("latency --peer /nonexistent", 2, "benches/peers/build"),
        ("repair --systems udp", 2, "repairs nothing"),
        ("fanout --subscribers 1,501", 2, "1..=500"),
        ("fanout --subscribers 0", 2, "1..=500"),
        ("fanout --subscribers 500 --rate 1000000", 2, "lower --rate"),
        ("fanout --seconds 61", 2, "at most 60"),
        ("latency --cores 1000,1001", 1, "cannot pin to CPU"),
        ("latency --plot /nonexistent/plot.svg", 1, "cannot write"),
    ] {
        let output = command(line).output().unwrap();
        assert!(output.status.code() == Some(status) && complaint(&output).contains(cure), "{line}: {output:?}");
    }
}
