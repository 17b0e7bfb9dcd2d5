//! Feed files: the documented example, each refusal, and damage.
#![cfg(feature = "toml")]

mod common;

use tickcast_wire::{Channel, Feed};

fn example() -> &'static str {
    include_str!("../../docs/reference/topics.md").split_once("```toml\n").unwrap().1.split_once("```").unwrap().0
}

fn channel(number: usize, topics: &str) -> String {
    format!("[[channel]]\nmulticast = '239.255.77.{number}:7701'\ntopics = [{topics}]\n")
}

#[test]
fn the_documented_example_and_the_defaults() {
    let feed = Feed::from_toml(example()).unwrap();
    assert_eq!((feed.interface(0), feed.interface(1), feed.gapfill.len()), (Some("eth0"), Some("eth0"), 2));
    assert_eq!(feed.channels.iter().map(|channel| channel.multicast.len()).collect::<Vec<_>>(), [2, 1]);
    assert_eq!((feed.route("EQ/US/NYSE/IBM"), feed.route("FX/EURUSD")), (Some(Channel(0)), Some(Channel(1))));
    assert_eq!(Feed::from_toml(""), Ok(Feed::default()));
    assert_eq!(Feed::from_toml("multicast = '239.255.77.1:7701'\nttl = 1\nmtu = 1500"), Ok(Feed::default()));
}

#[test]
fn the_routing_digest_follows_prefixes_and_not_their_order() {
    let digest = |first, second| Feed::from_toml(&(channel(1, first) + &channel(2, second))).unwrap().routing_digest();
    assert_eq!(digest("'A', 'B'", ""), digest("'B', 'A'", ""));
    assert_ne!(digest("'A'", "'B'"), digest("'B'", "'A'"));
    assert_ne!(digest("'A'", ""), digest("'A/'", ""));
}

#[test]
fn each_mistake_is_named() {
    let channels = |count| (1..=count).map(|number| channel(number, &format!("'T{number}/'"))).collect::<String>();
    let servers = |count| format!("gapfill = [{}]", "'a:1',".repeat(count));
    for text in [channels(64), servers(16), "mtu = 576".into(), "mtu = 9000".into()] {
        assert!(Feed::from_toml(&text).is_ok(), "{text}");
    }
    let mistakes = [
        (channels(65), "1 to 64 channels"),
        (servers(17), "at most 16"),
        ("mtu = 575".into(), "576 to 9000"),
        ("mtu = 9001".into(), "576 to 9000"),
        ("key_file = ['a', 'b', 'c']".into(), "one key file, or two"),
        ("key_file = []".into(), "is empty"),
        ("tls_dir = ''".into(), "is empty"),
        (format!("source = [{}]", "'10.0.0.1',".repeat(11)), "at most 10 sources"),
        ("source = 'feedhost'".into(), "not an address"),
        ("source = '232.1.1.1'".into(), "not a host's address"),
        ("source = '0.0.0.0'".into(), "not a host's address"),
        ("source = 'fd00::1'".into(), "not of any group's family"),
        ("source = ['10.0.0.1', '10.0.0.1']".into(), "named twice"),
        ("ttl = 256".into(), "256"),
        ("interfaces = 'eth0'".into(), "unknown field `interfaces`"),
        (channel(1, "") + "topic = 'A'", "unknown field `topic`"),
        ("interface = 3".into(), "text in quotes"),
        ("interface = ['a', 'b', 'c']".into(), "one interface, or two"),
        ("interface = ['a', 'b']".into(), "second multicast group"),
        ("multicast = '239.255.77.1'".into(), "GROUP:PORT"),
        ("multicast = '127.0.0.1:7701'".into(), "not a multicast group"),
        ("multicast = '239.255.77.1:0'".into(), "not a multicast group"),
        ("multicast = []".into(), "needs one multicast group"),
        (format!("multicast = '239.255.77.9:1'\n{}", channel(1, "")), "not at the top"),
        (channel(1, "") + &channel(2, ""), "only one can take the rest"),
        (channel(1, "'A'") + &channel(1, ""), "named twice"),
        (channel(1, "'A'") + &channel(2, "'A'"), "named twice"),
        (channel(1, "'EQ/>'"), "not a prefix"),
        (channel(1, "''"), "not a prefix"),
    ];
    for (text, expected) in mistakes {
        let error = Feed::from_toml(&text).unwrap_err().to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn only_a_source_specific_group_with_no_source_of_its_family_takes_the_publishers() {
    let feed = Feed::from_toml("source = ['10.0.0.1', '10.0.0.2']").unwrap();
    let publishers = ["10.0.0.9", "fd00::9"].map(|address| address.parse().unwrap());
    let count = |group: &str| feed.sources_of(group.parse().unwrap(), &publishers).len();
    let groups = ["232.1.1.1:1", "239.1.1.1:1", "[ff35::1]:1", "[ff15::1]:1", "[ff35:40:fd00::1]:1"];
    assert_eq!(groups.map(count), [2, 2, 1, 0, 0]);
}

#[test]
fn a_damaged_file_is_refused_or_valid() {
    let (mut rng, mut refused) = (common::rng(), 0);
    for _ in 0..1000 {
        let mut bytes = example().as_bytes().to_vec();
        let at = rng.usize(..bytes.len());
        bytes.splice(at..at + rng.usize(..2), common::bytes(&mut rng, 2));
        match Feed::from_toml(&String::from_utf8_lossy(&bytes)) {
            Ok(feed) => feed.validate().unwrap(),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 100);
}
