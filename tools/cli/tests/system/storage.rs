//! What people do to a directory and its rings: copy, restore, move, delete, reroute and protect them.

use std::fs;
use std::ops::RangeInclusive;

use crate::rig::*;

const ERA: u64 = 1_000_000_000_000;

/// Publishes these events to their end. Returns the first number of channel 0.
#[track_caller]
fn publish(options: &str, events: RangeInclusive<u64>) -> u64 {
    let mut publisher = Process::start(&format!("publish - --ring-size 1MiB --linger 0s {options}"));
    publisher.publish(events);
    publisher.close_input();
    publisher.await_exit(0);
    first_number(&publisher)
}

fn first_number(publisher: &Process) -> u64 {
    publisher.log().split_once("from number ").unwrap().1.split([' ', ',']).next().unwrap().parse().unwrap()
}

fn rings() -> Vec<String> {
    tool("find /dev/shm -name *.ring").lines().map(String::from).collect()
}

fn delete_rings() {
    assert_ne!(rings().iter().map(|ring| fs::remove_file(ring).unwrap()).count(), 0);
}

#[track_caller]
fn await_logged(event: u64) {
    eventually("it is logged", || messages(run("replay state", 0).lines()).any(|line| line.event() == event));
}

#[test]
fn every_way_of_restoring_a_backup_starts_a_later_era_and_a_move_does_not() {
    isolated(|| {
        publish("--dir state", 1..=100);
        tool("cp -a state backup");
        tool("tar cf backup.tar state");
        fs::rename("state", "moved").unwrap();
        let mut last = publish("--dir moved", 101..=200);
        assert_eq!(last, 101);
        fs::rename("moved", "state").unwrap();
        let (fresh, in_place) = (true, false);
        let ways = [("cp -a backup/. state", in_place), ("cp -a backup state", fresh), ("tar xf backup.tar", fresh)];
        for (restore, is_fresh) in ways.into_iter().chain([("cp -r backup/. state", in_place)]) {
            if is_fresh {
                fs::remove_dir_all("state").unwrap();
            }
            tool(restore);
            let first = publish("--dir state", 1001..=1100);
            assert!(first > last && first % ERA == 1 && first < 1 << 53, "{restore}: {first} after {last}");
            assert_eq!(publish("--dir state", 1101..=1110), first + 100);
            assert_exact(run(&format!("replay state --from {first}"), 0).lines(), 1001..=1110);
            assert_exact(run("replay state --to 100", 0).lines(), 1..=100);
            last = first;
        }
    });
}

#[test]
fn subscribers_groups_and_snapshots_go_on_across_a_restore() {
    isolated(|| {
        let (mut live, mut origin) = (Process::start("subscribe --from earliest"), publisher("--dir state"));
        origin.publish(1..=100);
        run("subscribe --group desk --from earliest --count 60", 0);
        live.await_event(100);
        origin.stop(0);
        tool("cp -a state backup");
        let mut origin = publisher("--dir state");
        origin.publish(101..=200);
        run("subscribe --group desk --count 140", 0);
        live.await_event(200);
        origin.stop(0);
        fs::remove_dir_all("state").and_then(|()| fs::rename("backup", "state")).unwrap();

        let mut origin = publisher("--dir state");
        origin.publish(1001..=1150);
        origin.close_input();
        live.await_event(1150);
        assert_exact(live.stop(3), (1..=200).chain(1001..=1150));
        assert_exact(reader("--group desk").await_exit(3), (61..=100).chain(1001..=1150));
        let mut snapshot = run("subscribe --from snapshot --until-end", 3);
        assert_eq!(messages(snapshot.lines()).filter(|line| line.event() > 1100).count(), 14);
    });
}

#[test]
fn a_copy_is_refused_beside_its_original_and_takes_over_the_ring_after_it() {
    isolated(|| {
        let mut original = publisher("--dir state --no-gapfill");
        original.publish(1..=100);
        await_logged(100);
        tool("cp -a state copy");
        run("publish --synthetic --dir copy --no-gapfill", 1).assert_said(&["copies of one session"]);
        original.publish(101..=200);
        await_logged(200);
        original.kill();
        // A server must not take it for the original, either.
        let mut server = Process::start("gapfill --dir copy");
        server.await_log("listens on");
        server.stop(0);

        let first = publish("--dir copy", 1001..=1100);
        assert!(first > ERA);
        assert_exact(run("replay copy", 3).lines(), (1..=200).chain(1001..=1100));
        assert!(publish("--dir state", 2001..=2100) > first + ERA / 2, "the original comes after its copy");
    });
}

#[test]
fn a_copy_starts_above_the_eras_in_its_object_store() {
    isolated(|| {
        let options = "--dir state --object-store cold";
        publish(options, 1..=100);
        tool("cp -a state backup");
        let session = fs::read_dir("cold").unwrap().next().unwrap().unwrap().file_name().into_string().unwrap();
        // Far above what the clock gives.
        let mark = format!("/dev/shm/tickcast-{session}-7000.era");
        fs::write(&mark, "").unwrap();
        let used = publish(options, 101..=200);
        assert!(used > 7000 * ERA);
        tool("find /dev/shm -type f -delete");
        fs::remove_dir_all("state").and_then(|()| fs::rename("backup", "state")).unwrap();
        assert!(publish(options, 201..=300) > used);
    });
}

#[test]
fn a_prefix_with_history_cannot_be_moved_and_one_without_can() {
    isolated(|| {
        let route = |prefixes: &str| {
            let channel = |group| format!("[[channel]]\nmulticast = ['239.255.77.{group}:7701']\n");
            fs::write("feed.toml", format!("{}{}topics = [{prefixes}]\n", channel(1), channel(2))).unwrap();
        };
        route("'EQ/US/NYSE/KO'");
        publish("--dir state --feed feed.toml", 1..=100);
        let mut origin = publisher("--dir state --feed feed.toml");
        let mirror = "gapfill --mirror --dir copy --listen 127.0.0.1:7712 --feed feed.toml";
        let mut copy = Process::start(mirror);
        copy.await_log("mirroring session");
        eventually("the mirror has it", || messages(run("replay copy", 0).lines()).count() == 100);
        copy.stop(0);
        origin.stop(0);

        for (prefixes, topic) in [("'EQ/US/NYSE/KO', 'EQ/US/IEX/S'", "EQ/US/IEX/SPY"), ("'FX/'", "EQ/US/NYSE/KO")] {
            route(prefixes);
            let publish = "publish --synthetic --dir state --feed feed.toml";
            for command in [publish, &format!("{publish} --no-gapfill"), &format!("{publish} --standby"), mirror] {
                run(command, 1).assert_said(&[topic, "routing", "new directory"]);
            }
        }
        route("'EQ/US/NYSE/KO', 'FX/'");
        publish("--dir state --feed feed.toml", 101..=200);
        assert_exact(run("replay state", 0).lines(), 1..=200);
    });
}

#[test]
fn a_deleted_ring_is_archived_by_whoever_has_it_mapped_and_is_a_failure_otherwise() {
    isolated(|| {
        let finish = |mut publisher: Process, events, status| {
            publisher.publish(events);
            publisher.close_input();
            publisher.await_log("published");
            publisher.stop(status);
            publisher
        };
        let origin = publisher("--dir state");
        delete_rings();
        finish(origin, 1..=100, 0);

        let (mut server, mut origin) = (gapfill(), publisher("--dir state --no-gapfill"));
        origin.publish(101..=150);
        run("subscribe --from earliest --count 150 --transport tcp", 0);
        delete_rings();
        finish(origin, 151..=200, 0);
        server.stop(0);
        assert_exact(run("replay state", 0).lines(), 1..=200);

        let mut origin = publisher("--dir state --no-gapfill");
        delete_rings();
        let mut server = gapfill();
        origin.publish(201..=250);
        server.await_log("nothing is archived");
        origin.await_log("has been deleted");
        finish(origin, 251..=300, 3);
        server.stop(3);

        for options in ["", "--no-gapfill"] {
            let origin = publisher(&format!("--dir state {options}"));
            eventually("it is wiped", || fs::remove_dir_all("state").is_ok());
            finish(origin, 301..=400, 3).assert_said(&["state has been deleted"]);
            assert_eq!(rings(), [""; 0]);
        }
    });
}

#[test]
fn the_rings_of_a_deleted_directory_go_and_those_of_a_moved_or_hidden_one_stay() {
    isolated(|| {
        let mut moved = publisher("--dir state");
        moved.publish(1..=100);
        await_logged(100);
        moved.kill();
        fs::rename("state", "moved").unwrap();
        publisher("--dir moved").kill();
        publisher("--dir hidden/state").kill();
        mount_tmpfs("hidden", "64k");
        publisher("--dir unmounted").kill();
        fs::rename("unmounted", "away").and_then(|()| fs::create_dir("unmounted")).unwrap();
        let kept = rings();
        publisher("--dir deep/state").kill();
        fs::remove_dir_all("deep").unwrap();
        assert_eq!((kept.len(), rings().len()), (3, 4));
        publish("", 1..=1);
        assert_eq!(rings(), kept);
        assert_eq!(publish("--dir moved", 101..=200), 101);
    });
}

#[test]
fn a_store_whose_objects_have_all_expired_is_offloaded_to_and_one_that_is_not_mounted_is_not() {
    isolated(|| {
        let options = "--dir state --object-store mount/cold --segment-size 64KiB --retain-size 64KiB";
        publish(options, 1..=3000);
        tool("find mount/cold -mindepth 1 -delete");
        let mut replay = run("replay state", 3);
        assert!(assert_accounted(replay.lines(), 1..=3000) > 0, "what has expired is lost, and no outage");
        publish(options, 3001..=6000);
        assert_exact(run("replay mount/cold --from 3001", 0).lines(), 3001..=6000);

        mount_tmpfs("mount", "1m");
        fs::create_dir("mount/cold").unwrap();
        publish(options, 6001..=9000);
        assert_eq!(fs::read_dir("mount/cold").unwrap().count(), 0);
    });
}

#[test]
fn with_no_directory_the_limit_on_values_refuses_only_the_widest_snapshot() {
    isolated(|| {
        let mut origin = publisher("--snapshot-values 100");
        let lines = (1..=500).map(|number| event(number).replace(&topic(number), &format!("OPT/{number}/C")) + "\n");
        origin.write(lines.collect::<String>().as_bytes()).unwrap();
        origin.close_input();
        origin.await_log("the oldest expire");
        origin.await_log("published 500");
        run("subscribe --from snapshot --until-end", 1).assert_said(&["--snapshot-values"]);
        let mut one = run("subscribe OPT/7/C --from snapshot --until-end", 0);
        assert!(messages(one.lines()).map(Line::event).eq([7]));
    });
}

#[test]
fn a_key_or_tls_closes_every_file_to_other_users_and_those_of_earlier_runs_too() {
    isolated(|| {
        run("keygen keys", 0);
        // Running servers rename and remove files meanwhile.
        let open_files = |places: &str| tool(&format!("find {places} -ignore_readdir_race -mindepth 1 -perm /o=rwx"));
        let archive = "--segment-size 64KiB --retain-size 64KiB --object-store cold";
        let mirror = "gapfill --mirror --dir copy --listen 127.0.0.1:7712";
        let mut copy = Process::start(mirror);
        let mut origin = publisher("");
        copy.await_log("mirroring session");
        origin.stop(0);
        let mut origin = publisher(&format!("--dir state {archive}"));
        origin.publish(1..=3000);
        run("subscribe --group early --from earliest --count 3000", 0);
        copy.await_log("set aside");
        copy.stop(0);
        eventually("something is offloaded", || open_files("state").contains(".offloaded"));
        origin.kill();
        tool("chmod -R o+rX state copy cold");

        let secure = "--key-file keys/feed.key --tls-dir keys/server";
        let mut origin = publisher(&format!("--dir state {archive} {secure}"));
        let mut copy = Process::start(&format!("{mirror} {secure}"));
        origin.publish(3001..=6000);
        run(&format!("subscribe --group late --from earliest --count 6000 {secure}"), 0);
        assert_eq!((rings().len(), open_files("/dev/shm")), (1, String::new()));
        origin.stop(0);
        for protection in ["--key-file keys/feed.key", "--tls-dir keys/server"] {
            let _origin = publisher(&format!("{protection} --no-gapfill --no-multicast"));
            assert_eq!(open_files("/dev/shm"), "");
        }
        let _origin = publisher(secure);
        copy.await_log("set aside");
        copy.stop(0);
        assert_eq!(open_files("state copy/ cold"), "");
        assert_eq!(tool("find state copy -maxdepth 0 -perm /o=rwx"), "");

        tool("chmod -R o+rX state");
        let mut server = Process::start(&format!("gapfill --dir state --listen 127.0.0.1:7713 {archive} {secure}"));
        server.await_log("listens on");
        assert_eq!(open_files("state"), "");
    });
}
