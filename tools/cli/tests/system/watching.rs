//! `tickcast topics` and `tickcast top`.

use std::fs;

use crate::network::drop_packets;
use crate::rig::*;

fn printed(arguments: &str) -> Vec<String> {
    run(arguments, 0).lines().iter().map(|line| line.0.clone()).collect()
}

#[test]
fn topics_are_listed_from_the_snapshot_of_every_channel() {
    isolated(|| {
        fs::write("f.toml", "[[channel]]\nmulticast = ['239.255.77.1:7701']\ntopics = ['EQ/US/IEX/']\n[[channel]]\nmulticast = ['239.255.77.2:7701']\n").unwrap();
        let (mut publisher, mut witness) = (publisher("--feed f.toml"), reader("--feed f.toml"));
        assert_eq!(printed("topics --feed f.toml -o csv"), ["topic,channel,seq,time,kinds"]);
        publisher.write((event(1).replace(&topic(1), "=SUM(1,2)") + "\n").as_bytes()).unwrap();
        publisher.publish(1..=70);
        publisher.close_input();
        witness.await_exit(0);

        assert_eq!(printed("topics --feed f.toml").len(), 8);
        let spy = format!(
            r#"{{"topic":"EQ/US/IEX/SPY","channel":0,"seq":30,"time":"{}","kinds":["quote","trade"]}}"#,
            time(69)
        );
        assert_eq!(printed("topics --feed f.toml EQ/US/*/SPY"), [spy]);
        assert!(printed("topics --feed f.toml -o csv")[1].starts_with("\"'=SUM(1,2)\",1,1,"));
        assert_eq!(printed("topics --feed f.toml -o table EQ/US/NYSE/").len(), 5);
        run("topics --feed f.toml eq/", 0).assert_said(&["no topic matches"]);
        run("topics", 1).assert_said(&["same feed file"]);
        run("topics -o parquet", 2);
    });
}

#[test]
fn with_no_gapfill_they_listen_and_with_no_publisher_they_fail() {
    isolated(|| {
        let mut publisher = Process::start("publish --synthetic --no-gapfill --ring-size 1MiB");
        publisher.await_log("publishing session");
        let [mut topics, mut top] = ["topics", "top"].map(Process::start);
        let in_vain = ["topics", "top"].map(|it| Process::start(&format!("{it} --multicast 239.255.77.9:7701")));
        assert!(topics.await_exit(0).iter().any(|line| line.0.contains("EQ/US/")));
        topics.assert_said(&["no gap-fill server", "quieter ones are left out"]);
        assert!(top.await_exit(0).iter().any(|line| line.0.contains("no gap-fill server answers")));
        for mut process in in_vain {
            process.await_exit(1);
            process.assert_said(&["tickcast doctor"]);
        }
    });
}

#[test]
fn top_shows_quiet_topics_a_dead_line_and_a_stopped_subscriber() {
    isolated(|| {
        let (mut publisher, mut stopped, mut witness) = (publisher(""), reader(""), reader(""));
        publisher.publish(1..=10);
        stopped.await_event(10);
        // By the end of this, it has told the server where it is.
        assert_eq!(printed("top --once").iter().filter(|line| line.starts_with("tickcast[")).count(), 3);
        stopped.pause();
        publisher.publish(11..=30);
        witness.await_event(30);
        let mut shown = Vec::new();
        eventually("the subscriber is seen to be silent", || {
            shown = printed(&format!("top --multicast {GROUP} --multicast 239.255.77.9:7701"));
            shown.iter().any(|line| line.contains("tickcast[") && line.contains("silent"))
        });
        let row = |start: &str| {
            shown.iter().find(|line| line.starts_with(start)).expect(start).split_whitespace().collect::<Vec<_>>()
        };
        assert_eq!(row("EQ/US/NYSE/AAL")[1..6], ["29", "129.01", "129.000000007", "3", "115.125"]);
        assert!(row("Per second").join(" ").ends_with("line A ok; line B silent"), "{shown:#?}");
        assert!(
            row("tickcast[")[2].parse::<u64>().unwrap() >= 10 && row("tickcast[").contains(&"silent"),
            "{shown:#?}"
        );
    });
}

#[test]
#[ignore = "needs nft"]
fn top_names_the_subscriber_that_loses() {
    isolated(|| {
        let lines = format!("--multicast {GROUP} --multicast 239.255.77.2:7701");
        let _publisher = Process::start(&format!("publish --synthetic --ring-size 1MiB {lines}"));
        drop_packets("input", "ip daddr 239.255.77.2 numgen inc mod 20 < 5");
        let _subscribers =
            [GROUP, "239.255.77.2:7701"].map(|it| Process::start(&format!("subscribe -o none --multicast {it}")));
        eventually("one of the three is losing, and is listed first", || {
            let shown = printed(&format!("top {lines}"));
            let losing: Vec<_> =
                shown.iter().filter(|it| it.starts_with("tickcast[")).map(|it| it.ends_with("losing")).collect();
            losing == [true, false, false] && shown[1].contains("line A ok; line B loses")
        });
    });
}

#[test]
#[ignore = "needs tmux"]
fn in_a_terminal_top_filters_resizes_and_puts_everything_back() {
    isolated(|| {
        let mut publisher = publisher("");
        publisher.publish(1..=30);
        for way in ["q", "C-c", "SIGTERM"] {
            let tmux = Tmux::start(way, "top", (100, 30));
            tmux.await_screen("the board is shown", |it| it.contains("EQ/US/NYSE/KO") && it.contains("129.000000007"));
            tmux.run("send-keys / i b m Enter");
            tmux.await_screen("it is filtered", |it| it.contains("EQ/US/IEX/IBM") && !it.contains("NYSE/KO"));
            tmux.run("resize-window -x 44 -y 8");
            tmux.await_screen("it is resized", |it| {
                it.contains("EQ/US/IEX/IBM") && !it.contains("SIZE") && it.contains('╯')
            });
            tmux.leave(way);
        }
    });
}
