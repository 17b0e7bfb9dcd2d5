//! A mirror holds what its origin holds, whenever it starts and however either of them stops.

use std::fs;

use crate::rig::*;

const MIRROR: &str = "127.0.0.1:7712";

fn mirror() -> Process {
    let mut mirror = Process::start(&format!("gapfill --mirror --dir copy --listen {MIRROR} --segment-size 64KiB"));
    mirror.await_log("listens on");
    mirror
}

#[track_caller]
fn await_copy(event: u64) {
    eventually("the mirror has it", || {
        let mut replay = Process::start("replay copy");
        replay.await_status();
        messages(replay.lines()).next_back().is_some_and(|line| line.event() == event)
    });
}

fn replayed(place: &str, status: i32) -> Vec<String> {
    run(&format!("replay {place}"), status).lines().iter().map(|line| line.0.clone()).collect()
}

#[test]
fn a_mirror_that_starts_first_and_is_killed_serves_it_all_once_the_origin_is_gone() {
    isolated(|| {
        let mut copy = mirror();
        let mut origin = publisher("--dir state");
        let mut follower = reader(&format!("--transport tcp --gapfill {MIRROR} --give-up 1h"));
        for round in 0..4 {
            origin.publish(round * 1000 + 1..=round * 1000 + 500);
            follower.await_event(round * 1000 + 1);
            copy.kill();
            origin.publish(round * 1000 + 501..=round * 1000 + 1000);
            copy = mirror();
        }
        origin.close_input();
        assert_exact(follower.await_exit(0), 1..=4000);
        let snapshot = |servers| {
            let mut subscriber = run(&format!("subscribe --from snapshot --until-end {servers}"), 0);
            messages(subscriber.lines()).map(|line| line.0.clone()).collect::<Vec<_>>()
        };
        let values = snapshot("");
        origin.stop(0);

        let both = format!("--gapfill {GAPFILL} --gapfill {MIRROR}");
        assert_exact(reader(&both).await_exit(0), 1..=4000);
        assert_eq!((snapshot(&both), values.len()), (values, 14));
        copy.stop(0);
        assert_eq!(replayed("copy", 0), replayed("state", 0));
        assert!(replayed("copy", 0).last().unwrap().contains("\"end\""));
        run("publish --synthetic --dir copy", 1).assert_said(&["shares its session"]);
        run(&format!("gapfill --mirror --dir state --listen {MIRROR}"), 1).assert_said(&["publisher's own"]);
        run("gapfill --mirror --dir other", 2).assert_said(&["--gapfill"]);
    });
}

#[test]
fn what_a_mirror_has_yet_to_get_is_not_missing() {
    isolated(|| {
        let (mut server, mut origin, mut copy) = (gapfill(), publisher("--dir state --no-gapfill"), mirror());
        let mut witness = reader("");
        origin.publish(1..=100);
        await_copy(100);
        copy.kill();
        origin.publish(101..=200);
        witness.await_event(200);
        server.stop(0);

        let _copy = mirror();
        let mut patient = reader(&format!("--gapfill {MIRROR} --give-up 1h"));
        let mut hasty = reader(&format!("--gapfill {MIRROR} --give-up 1s"));
        origin.publish(201..=300);
        origin.close_input();
        assert!(assert_accounted(hasty.await_exit(3), 1..=300) >= 100, "the gap was there, and was asked for");
        let _server = gapfill();
        assert_exact(patient.await_exit(0), 1..=300);
    });
}

#[test]
fn a_late_mirror_starts_where_its_origin_does_and_names_what_expired_while_it_was_away() {
    isolated(|| {
        let (mut origin, mut witness) = (publisher("--ring-size 64KiB"), Process::start("subscribe"));
        witness.await_open();
        origin.publish(1..=3000);
        witness.await_event(3000);
        let mut copy = mirror();
        await_copy(3000);
        copy.stop(0);
        let first = run("replay copy", 0).lines()[0].event();
        assert!(first > 1, "the ring had not been lapped");

        origin.publish(3001..=6000);
        witness.await_event(6000);
        let _copy = mirror();
        origin.close_input();
        assert!(assert_accounted(reader(&format!("--gapfill {MIRROR}")).await_exit(3), first..=6000) > 0);
    });
}

#[test]
fn a_mirror_sets_aside_what_its_origin_lost_and_then_a_whole_session() {
    isolated(|| {
        let (mut server, mut origin, mut copy) = (gapfill(), publisher("--dir state --no-gapfill"), mirror());
        origin.publish(1..=1500);
        await_copy(1500);
        server.stop(0);
        // In steps, since nothing can repair a full socket now.
        for last in (2000..=4000).step_by(500) {
            origin.publish(last - 499..=last);
            await_copy(last);
        }
        origin.kill();
        fs::read_dir("/dev/shm").unwrap().for_each(|ring| fs::remove_file(ring.unwrap().path()).unwrap());

        let mut origin = publisher("--dir state");
        origin.publish(5001..=5100);
        origin.close_input();
        copy.await_log("from number 1501 on");
        let mut subscriber = reader(&format!("--gapfill {MIRROR}"));
        assert_exact(subscriber.await_exit(3), (1..=1500).chain(5001..=5100));
        assert_eq!(count(subscriber.lines(), "break"), 1);
        origin.stop(0);
        let aside = |number| {
            let mut paths: Vec<_> = fs::read_dir("copy/set-aside").unwrap().map(|it| it.unwrap().path()).collect();
            paths.retain(|path| path.to_str().unwrap().ends_with(number));
            paths[0].display().to_string()
        };
        assert_exact(run(&format!("replay {}", aside("-1")), 0).lines(), 1501..=4000);
        let history = replayed("state", 3);
        eventually("the archives agree", || replayed("copy", 3) == history);

        let mut origin = publisher("");
        origin.publish(7001..=7100);
        await_copy(7100);
        assert_exact(run(&format!("replay {MIRROR}"), 0).lines(), 7001..=7100);
        assert_eq!(replayed(&aside("-2"), 3), history);
    });
}

#[test]
fn with_no_server_a_mirror_logs_what_it_hears_and_names_its_holes_until_a_server_can_fill_them() {
    isolated(|| {
        let (mut copy, mut origin) = (mirror(), publisher("--dir state --no-gapfill"));
        origin.publish(1..=100);
        await_copy(100);
        copy.kill();
        origin.publish(101..=200);
        eventually("they have gone by", || messages(run("replay state", 0).lines()).count() == 200);

        let mut copy = mirror();
        origin.publish(201..=300);
        origin.close_input();
        origin.await_log("published 300");
        origin.stop(0);
        copy.await_log("messages as lost");
        let mut late = reader(&format!("--gapfill {MIRROR} --give-up 1h"));
        let lines = late.await_exit(3);
        let lost = lines.iter().find(|line| line.is("lost")).unwrap();
        assert_eq!(lost.number("first"), 101);
        assert!(messages(lines).map(|line| line.event()).eq((1..=100).chain(lost.number("last") + 1..=300)));
        assert!(lost.number("last") <= 200);

        let mut server = gapfill();
        copy.await_log("filled 101 to");
        server.stop(0);
        assert_exact(reader(&format!("--gapfill {MIRROR}")).await_exit(0), 1..=300);
        run(&format!("subscribe --from snapshot --until-end --gapfill {MIRROR}"), 0);
        copy.stop(0);
        assert_eq!(replayed("copy", 0), replayed("state", 0));
        run("verify copy", 0);
    });
}

#[test]
fn a_mirror_serves_the_routing_that_its_feed_has_now() {
    isolated(|| {
        for (round, prefix) in [(0, "FX/"), (1, "FUT/")] {
            let channel = |group| format!("[[channel]]\nmulticast = ['239.255.77.{group}:7701']\n");
            fs::write("feed.toml", format!("{}{}topics = ['{prefix}']\n", channel(1), channel(2))).unwrap();
            let mut origin = publisher("--dir state --feed feed.toml");
            let mut copy = Process::start(&format!("gapfill --mirror --dir copy --listen {MIRROR} --feed feed.toml"));
            origin.publish(round * 100 + 1..=round * 100 + 100);
            await_copy(round * 100 + 100);
            let count = round * 100 + 100;
            let subscribe = format!("subscribe --from earliest --count {count} --feed feed.toml --gapfill {MIRROR}");
            assert_exact(run(&subscribe, 0).lines(), 1..=count);
            copy.stop(0);
            origin.stop(0);
        }
    });
}

/// A publisher that has ended its stream, all of which the mirror has.
fn mirrored_run(options: &str, events: std::ops::RangeInclusive<u64>) -> Process {
    let mut origin = publisher(options);
    origin.publish(events.clone());
    origin.close_input();
    await_copy(*events.end());
    origin
}

#[test]
fn a_mirror_that_is_ahead_of_a_rolled_back_publisher_says_so_and_keeps_one_content_for_each_number() {
    // Whether the mirror runs meanwhile, and how far the publisher gets before it is back.
    isolated(|| {
        for (is_running, last) in [(true, 1150), (false, 1050), (false, 1150)] {
            let mut copy = mirror();
            mirrored_run("--dir state", 1..=100).stop(0);
            // A second link keeps the very file, as the snapshot of a whole disk does.
            tool("cp -a state backup");
            tool("ln -f state/state backup/state");
            mirrored_run("--dir state", 101..=200).stop(0);
            fs::remove_dir_all("state").and_then(|()| fs::rename("backup", "state")).unwrap();
            if !is_running {
                copy.stop(0);
            }
            let mut origin = publisher("--dir state");
            origin.assert_said(&["from number 101 "]);
            origin.publish(1001..=last);
            origin.close_input();
            if !is_running {
                origin.await_log("published");
                copy = mirror();
            }
            copy.await_log("ahead of its publisher");
            copy.assert_said(&["from number 101 on"]);
            await_copy(last);
            origin.stop(0);
            assert_exact(run(&format!("replay {MIRROR}"), 0).lines(), (1..=100).chain(1001..=last));
            let aside = fs::read_dir("copy/set-aside").unwrap().next().unwrap().unwrap().path();
            assert_exact(run(&format!("replay {} --to 200", aside.display()), 0).lines(), 101..=200);
            drop(copy);
            ["copy", "state"].into_iter().for_each(|path| fs::remove_dir_all(path).unwrap());
        }
    });
}

#[test]
fn a_mirror_returns_to_a_session_that_it_left() {
    isolated(|| {
        let _copy = mirror();
        mirrored_run("--dir state", 1..=100).stop(0);
        mirrored_run("", 501..=505).stop(0);
        mirrored_run("--dir state", 101..=200).stop(0);
        assert_exact(run(&format!("replay {MIRROR}"), 0).lines(), 1..=200);
    });
}
