//! `--metrics`: every long-running command has them, they name the cause of a loss, and scrapers can do no harm.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::network::drop_packets;
use crate::rig::*;

const MANUAL: &str = "../../docs/reference/metrics.md";

fn get(port: u16, path: &str) -> String {
    let answer = exchange(port, format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes());
    answer.split_once("\r\n\r\n").map_or("", |(_, body)| body).into()
}

/// The sample that starts like this, after `tickcast_`.
pub(crate) fn sample(port: u16, start: &str) -> Option<f64> {
    let (page, start) = (get(port, "/metrics"), format!("tickcast_{start}"));
    page.lines().find(|line| line.starts_with(&start))?.rsplit(' ').next()?.parse().ok()
}

#[track_caller]
fn await_sample(port: u16, start: &str, holds: impl Fn(f64) -> bool) {
    eventually(&format!("{start} is as it should be on port {port}"), || sample(port, start).is_some_and(&holds));
}

#[track_caller]
fn await_equal(port: u16, start: &str, value: u64) {
    await_sample(port, start, |sample| sample == value as f64);
}

/// Each long-running command, on the ports from 9001, once each shows the 1,000 events that have been published.
fn every_command() -> Vec<Process> {
    let mut publisher = publisher("--dir state --no-gapfill --metrics 127.0.0.1:9001");
    let start = |(line, port)| Process::start(&format!("{line} --metrics 127.0.0.1:{port}"));
    let live = ["gapfill --dir state", "subscribe --from earliest --group risk.1", "analyze --from earliest"];
    let mut all: Vec<_> = live.into_iter().zip(9002..).map(start).collect();
    publisher.publish(1..=1000);
    await_equal(9001, "publisher_published_total", 1000);
    await_equal(9001, r#"publisher_next_seq{channel="0"}"#, 1001);
    await_equal(9002, "gapfill_next_seq", 1001);
    await_equal(9003, "subscriber_delivered_total", 1000);
    await_equal(9004, "analyze_analyzed_total", 1000);
    await_equal(9002, r#"group_members{group="risk.1"}"#, 1);
    await_equal(9002, r#"group_lag_messages{group="risk.1"}"#, 0);
    await_equal(9002, r#"gapfill_subscriber_lag_messages{host="127.0.0.1"}"#, 0);
    await_equal(9002, "archive_lag_messages", 0);
    let sender =
        "replay state --multicast 239.255.77.9:7701 --gapfill 127.0.0.1:7709 --ring-size 1MiB --linger forever";
    all.extend([sender, "publish - --dir state --standby --no-gapfill"].into_iter().zip(9005..).map(start));
    await_equal(9005, "replay_messages_total", 1000);
    await_equal(9006, "publisher_active", 0);
    all.push(publisher);
    all
}

#[test]
fn every_command_has_metrics_and_the_manual_lists_them() {
    isolated(|| {
        let mut all = every_command();
        let manual = fs::read_to_string(format!("{}/{MANUAL}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let pages: String = (9001..=9006).map(|port| get(port, "/metrics")).collect();
        for (name, help) in pages.lines().filter_map(|line| line.strip_prefix("# HELP tickcast_")?.split_once(' ')) {
            let short = name.split_once('_').unwrap().1;
            assert!([name, short].iter().any(|name| manual.contains(&format!("`{name}`"))), "the manual lacks {name}");
            assert!(help.ends_with('.'), "{name} has no help");
        }
        await_equal(9001, "publisher_active", 1);
        await_equal(9003, "subscriber_stale", 0);
        all.pop().unwrap().kill();
        await_equal(9006, "publisher_active", 1);
        all.pop().unwrap().kill();
        await_equal(9003, "subscriber_stale", 1);
        await_sample(9003, r#"subscriber_line_silence_seconds{channel="0",line="A"}"#, |seconds| seconds >= 1.0);
    });
}

#[test]
#[ignore = "needs prometheus"]
fn promtool_passes_them_and_prometheus_scrapes_them() {
    isolated(|| {
        let _all = every_command();
        for port in 9001..=9006 {
            fs::write("page", get(port, "/metrics")).unwrap();
            let page = fs::File::open("page").unwrap();
            let check = Command::new("promtool").args(["check", "metrics"]).stdin(page).output().unwrap();
            assert!(check.status.success(), "{}", String::from_utf8_lossy(&check.stderr));
        }
        let manual = fs::read_to_string(format!("{}/{MANUAL}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let rules = manual.split("```yaml\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
        fs::write("rules.yml", rules).unwrap();
        tool("promtool check rules rules.yml");
        let targets: Vec<_> = (9001..=9006).map(|port| format!("127.0.0.1:{port}")).collect();
        let job = format!("{{job_name: feed, scrape_interval: 1s, static_configs: [{{targets: {targets:?}}}]}}");
        fs::write("prometheus.yml", format!("scrape_configs: [{job}]")).unwrap();
        let mut command = Command::new("prometheus");
        command.args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=tsdb",
            "--web.listen-address=127.0.0.1:9090",
        ]);
        die_with_parent(command.stderr(Stdio::null()));
        let mut prometheus = command.spawn().unwrap();
        for (query, value) in [("sum(up)", 6), ("sum(tickcast_subscriber_delivered_total)", 2000)] {
            let answer = || get(9090, &format!("/api/v1/query?query={query}"));
            eventually(query, || answer().contains(&format!(",\"{value}\"]")));
        }
        prometheus.kill().and_then(|()| prometheus.wait()).unwrap();
    });
}

#[test]
#[ignore = "needs nft"]
fn network_loss_shows_on_its_line_alone() {
    isolated(|| {
        let lines = format!("--multicast {GROUP} --multicast 239.255.77.2:7701");
        let (mut publisher, mut subscriber) = (publisher(&lines), reader(&format!("{lines} --metrics 127.0.0.1:9001")));
        let silence = |line| format!(r#"subscriber_line_silence_seconds{{channel="0",line="{line}"}}"#);
        publisher.publish(1..=100);
        subscriber.await_event(100);
        await_sample(9001, "subscriber_datagrams_total", |count| count >= 8.0);
        drop_packets("input", "ip daddr 239.255.77.2");
        publisher.publish(101..=200);
        await_sample(9001, &silence("B"), |seconds| seconds >= 0.7);
        await_sample(9001, &silence("A"), |seconds| seconds < 0.3);
        drop_packets("input", "udp dport 7701");
        publisher.publish(201..=300);
        subscriber.await_event(300);
        tool("nft flush ruleset");
        await_equal(9001, r#"subscriber_line_losses_total{line="A"}"#, 100);
        await_equal(9001, r#"subscriber_line_losses_total{line="B"}"#, 200);
        await_sample(9001, "subscriber_repaired_total", |count| count >= 100.0);
        await_equal(9001, "subscriber_kernel_drops_total", 0);
        await_equal(9001, "output_blocked_seconds_total", 0);
    });
}

#[test]
fn kernel_drops_show_with_no_blame_on_the_application() {
    isolated(|| {
        let (mut publisher, mut witness) = (publisher("--no-udp-offload"), reader(""));
        let mut victim = reader("--socket-buffer 8KiB --metrics 127.0.0.1:9001");
        await_equal(9001, "subscriber_gapfill_servers", 1);
        await_equal(9001, "subscriber_kernel_drops_total", 0);
        publish_past(&mut victim, &mut publisher, &mut witness, (1, 2000));
        await_equal(9001, "subscriber_delivered_total", 2000);
        await_sample(9001, "subscriber_kernel_drops_total", |count| count > 0.0);
        await_equal(9001, "output_blocked_seconds_total", 0);
    });
}

#[test]
fn a_stuck_application_shows_while_it_is_stuck() {
    isolated(|| {
        let start = |options| Process::start_blocked(&format!("subscribe --from earliest {options}"));
        let direct = start("--socket-buffer 8KiB --metrics 127.0.0.1:9001");
        let _queued = start("--slow conflate --queue 64 --metrics 127.0.0.1:9002");
        let mut publisher = publisher("--no-udp-offload --metrics 127.0.0.1:9003");
        publisher.publish(1..=10);
        direct.await_output();
        await_equal(9002, "subscriber_delivered_total", 10);
        // The server learns its position from a report, which nothing outside shows. They come every second.
        std::thread::sleep(Duration::from_secs(2));
        publisher.publish(11..=2000);
        await_sample(9001, "subscriber_unattended_seconds", |seconds| seconds >= 0.5);
        let [drops, blocked] = ["subscriber_kernel_drops", "output_blocked"].map(|name| sample(9001, name).unwrap());
        publisher.publish(2001..=4000);
        await_sample(9001, "subscriber_kernel_drops_total", |count| count > drops);
        await_sample(9001, "output_blocked_seconds_total", |seconds| seconds > blocked);
        await_sample(9001, "subscriber_socket_backlog_bytes", |bytes| bytes > 0.0);
        await_sample(9001, "subscriber_delivered_total", |count| (1.0..2000.0).contains(&count));
        await_sample(9002, "subscriber_conflated_total", |count| count > 0.0);
        await_sample(9002, "subscriber_queued_events", |count| count > 0.0);
        await_sample(9002, "output_blocked_seconds_total", |seconds| seconds > 0.0);
        await_sample(9003, "gapfill_subscriber_lag_messages", |count| count >= 2000.0);
        await_sample(9003, "gapfill_subscriber_silence_seconds", |seconds| seconds >= 2.0);
    });
}

#[test]
fn a_mirror_shows_how_it_follows() {
    isolated(|| {
        let mut publisher = publisher("");
        let _mirror = Process::start("gapfill --mirror --dir copy --listen 127.0.0.1:7712 --metrics 127.0.0.1:9001");
        publisher.publish(1..=100);
        await_equal(9001, "gapfill_next_seq", 101);
        await_equal(9001, "subscriber_next_seq", 101);
        await_equal(9001, "subscriber_stale", 0);
        publisher.kill();
        await_equal(9001, "subscriber_stale", 1);
        await_equal(9001, "subscriber_gapfill_servers", 0);
    });
}

#[test]
#[ignore = "needs etcd"]
fn a_standby_shows_its_leader_and_then_that_it_leads() {
    isolated(|| {
        let etcd = Cluster::start(1);
        let start = |port: u16| {
            let own = format!("--dir {port} --gapfill 127.0.0.1:{} --metrics 127.0.0.1:{port}", port + 100);
            Process::start(&format!("publish - --standby --etcd {} --ring-size 1MiB {own}", etcd.urls()))
        };
        let mut leader = start(9001);
        await_equal(9001, "publisher_active", 1);
        leader.publish(1..=100);
        let _standby = start(9002);
        await_equal(9002, r#"standby_leader_info{gapfill="127.0.0.1:9101",era="0"}"#, 1);
        await_equal(9002, "subscriber_next_seq", 101);
        await_equal(9002, "publisher_active", 0);
        leader.kill();
        await_equal(9002, "publisher_active", 1);
        assert_eq!([sample(9002, "standby_"), sample(9002, "subscriber_")], [None; 2]);
        etcd.signal(0, libc::SIGSTOP);
        let _cut_off = start(9003);
        await_sample(9003, "standby_etcd_silence_seconds", |seconds| seconds >= 0.5);
    });
}

#[test]
fn a_full_disk_shows() {
    isolated(|| {
        mount_tmpfs("state", "256k");
        let mut publisher = publisher("--dir state --metrics 127.0.0.1:9001");
        await_equal(9001, "archive_working", 1);
        publisher.publish(1..=8000);
        await_sample(9001, "archive_write_failures_total", |count| count > 0.0);
        await_equal(9001, "archive_working", 0);
        await_sample(9001, "archive_lag_messages", |count| count > 0.0);
    });
}

#[test]
fn idle_and_broken_scrapers_keep_nobody_out() {
    isolated(|| {
        let mut publisher = publisher("--metrics 127.0.0.1:9001");
        let mut idle: Vec<_> = (0..100).map(|_| TcpStream::connect("127.0.0.1:9001").unwrap()).collect();
        idle[99].write_all(b"GET /met").unwrap();
        for (request, status) in [
            (&b"GET /metrics?x=1 HTTP/1.1\r\nHost: a\r\n\r\n"[..], "200"),
            (b"GET /other HTTP/1.1\r\n\r\n", "404"),
            (b"POST /metrics HTTP/1.1\r\n\r\n", "405"),
            (b"\x16\x03\x01\x02\x00", "400"),
            (&[b'A'; 16 << 10], "400"),
        ] {
            assert!(exchange(9001, request).starts_with(&format!("HTTP/1.1 {status} ")), "{status}");
        }
        for closed in &mut idle[..100 - 32] {
            closed.set_nonblocking(true).unwrap();
            assert_eq!(closed.read(&mut [0]).unwrap(), 0);
        }
        publisher.publish(1..=10);
        await_equal(9001, "publisher_published_total", 10);
        run("subscribe --metrics 127.0.0.1:9001", 1).assert_said(&["cannot serve metrics", "free port"]);
        run("subscribe --metrics 9001", 2).assert_said(&["a host and a port"]);
        publisher.stop(0);
    });
}
