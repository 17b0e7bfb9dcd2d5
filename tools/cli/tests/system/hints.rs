//! A mistake gets words that name its cause: at once if it can be known, and otherwise while waiting.

use std::fs;

use crate::rig::*;

#[test]
fn what_cannot_work_is_refused_by_name() {
    isolated(|| {
        fs::write("typo.toml", "interfase = 'lo'\n").unwrap();
        run("subscribe EQ/>/AAPL", 2).assert_said(&["EQ/>/AAPL"]);
        run("subscribe --transport pigeon", 2).assert_said(&["pigeon", "multicast"]);
        for command in ["subscribe", "publish --synthetic --dir state"] {
            run(&format!("{command} --interface eth9"), 1).assert_said(&["eth9", "127.0.0.1"]);
            run(&format!("{command} --core 99999"), 1).assert_said(&["CPU 99999", "online"]);
            run(&format!("{command} --feed typo.toml"), 2).assert_said(&["typo.toml", "interfase"]);
            run(&format!("{command} --feed absent.toml"), 2).assert_said(&["absent.toml"]);
            run(&format!("{command} --multicast 127.0.0.1:7701"), 2).assert_said(&["not a multicast group"]);
        }
        assert!(!fs::exists("state/state").unwrap(), "a refused start begins no session");
        assert_eq!(fs::read_dir("/dev/shm").unwrap().count(), 0);
    });
}

#[test]
fn a_subscriber_that_gets_nothing_says_why() {
    isolated(|| {
        fs::write("two.toml", "[[channel]]\nmulticast = ['239.255.77.1:7701']\ntopics = ['EQ/']\n[[channel]]\nmulticast = ['239.255.77.2:7701']\n").unwrap();
        let mut publisher = publisher("");
        publisher.publish(1..=10);
        let cases = [
            (
                "--multicast 239.255.77.9:7701 --gapfill 127.0.0.1:7709",
                "nothing heard from a publisher at 239.255.77.9",
            ),
            ("--multicast 239.255.77.9:7701", "serves the feed at 239.255.77.1:7701"),
            ("--from earliest eq/us/", "no topic matches the patterns: 10 messages so far, such as \"EQ/US/"),
            ("--gapfill 127.0.0.1:7709", "127.0.0.1:7709 does not answer"),
            ("--socket-buffer 1GiB", "net.core.rmem_max=1073741824"),
            ("--feed two.toml", "same feed file"),
        ];
        for (mut subscriber, hint) in
            cases.map(|(options, hint)| (Process::start(&format!("subscribe {options}")), hint))
        {
            subscriber.await_log(hint);
            assert_eq!(messages(subscriber.lines()).count(), 0);
        }
    });
}

#[test]
fn a_pattern_that_matches_nothing_gets_the_nearest_that_does() {
    isolated(|| {
        let mut publisher = publisher("--dir state");
        publisher.publish(1..=20);
        publisher.close_input();
        publisher.await_log("published 20");
        let hint = "SPY matches no topic so far; try EQ/US/IEX/SPY";
        for command in [
            "replay state SPY EQ/US/NYSE/IBM",
            "replay 127.0.0.1:7702 SPY",
            "book SPY --replay state",
            "analyze SPY --replay state",
            "book SPY --until-end",
            "record SPY --into ticks --from earliest --until-end",
            "record SPY EQ/US/NYSE/IBM --into ticks --from earliest --until-end",
        ] {
            run(command, 0).assert_said(&[hint]);
        }
        Process::start("record SPY EQ/US/NYSE/IBM --into ticks --from earliest").await_log(hint);
        assert!(!run("replay state EQ/US/IEX/SPY --to 2", 0).log().contains("matches no"), "it is only quiet");
    });
}

#[test]
fn history_is_refused_unless_it_is_asked_for() {
    isolated(|| {
        let mut recorder = publisher("--dir state");
        recorder.publish(1..=100);
        recorder.close_input();
        recorder.await_log("published 100");
        recorder.stop(0);

        let (mut wary, mut willing) = (reader(""), reader("--accept-history"));
        let mut replay = Process::start(&format!("replay state --multicast {GROUP}"));
        assert_exact(willing.await_exit(0), 1..=100);
        wary.await_log("--accept-history");
        replay.await_exit(0);
        assert_eq!(messages(wary.stop(1)).count(), 0);
        assert!(wary.counter("history_refused") > 0);
    });
}

#[test]
fn expired_future_and_foreign_starts_are_errors() {
    isolated(|| {
        let mut publisher = publisher("--ring-size 64KiB");
        publisher.publish(1..=3000);
        publisher.close_input();
        publisher.await_log("published 3000");
        let first = messages(reader("").await_exit(0)).next().unwrap().event();
        assert!(first > 1, "the ring has been lapped");
        for from in ["1", "5000", &time(1)] {
            let mut refused = run(&format!("subscribe --from {from}"), 1);
            refused.assert_said(&[&format!("has {first} to 3000")]);
            assert_eq!(messages(refused.lines()).count(), 0);
        }
        run("subscribe --from 2999 --session 0badcafe", 1).assert_said(&["0badcafe", "session"]);
    });
}
