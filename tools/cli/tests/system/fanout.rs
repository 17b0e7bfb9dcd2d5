//! `bench fanout`, on a real bridge and beside a real NATS server. Bytes are judged, and no time is.

use std::process::Command;

use serde_json::Value;

use crate::rig::*;

#[test]
#[ignore = "needs ip, nft and nats-server"]
fn all_subscribers_mend_a_shared_loss_and_only_nats_sends_each_its_own_copy() {
    isolated(|| {
        let line = "bench fanout --subscribers 12,1 --seconds 0.5 --drop 3 --rounds 1 --json";
        let output = Command::new(env!("CARGO_BIN_EXE_tickcast")).args(line.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let [one, many, nats_one, nats_many] = &report["results"].as_array().unwrap()[..] else {
            panic!("is nats-server installed? {report}")
        };
        let get = |row: &Value, name: &str| row[name].as_u64().unwrap_or_else(|| panic!("no {name} in {row}"));
        for (row, subscribers) in [(one, 1), (many, 12), (nats_one, 1), (nats_many, 12)] {
            assert_eq!((get(row, "exact"), get(row, "sent")), (subscribers, 5000 + 3 * 22), "{row}");
            assert!(get(row, "first_ns") <= get(row, "last_ns"));
            // Two counters, at the two ends of the cable.
            let (parts, total) = (get(row, "multicast_bytes") + get(row, "tcp_bytes"), get(row, "total_bytes"));
            assert!(parts.abs_diff(total) < total / 10, "{row}");
        }
        for row in [one, many] {
            assert_eq!((get(row, "datagrams_dropped"), get(row, "repaired")), (3, get(row, "subscribers")), "{row}");
            // One copy and its overheads. How many heartbeats go depends on the machine's load.
            assert!((64..100).contains(&(get(row, "multicast_bytes") / get(row, "sent"))), "{row}");
        }
        // Both kinds are counted. How many ask again depends on the machine's load.
        assert!(get(one, "repair_bytes") > 3 * 1440 && get(many, "repair_bytes") > 6 * 1440, "{report}");
        assert!(get(&many["counters"], "multicast_repairs") > 0, "{report}");
        assert!(get(nats_many, "total_bytes") > 10 * get(nats_one, "total_bytes"), "{report}");
        assert!(get(nats_many, "total_bytes") > 4 * get(many, "total_bytes"), "{report}");
        assert!(!tool("ip link").contains("switch"));
    });
}
