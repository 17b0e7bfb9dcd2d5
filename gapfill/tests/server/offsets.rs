//! Offsets on a real disk, and an operator's changes to them.

use std::fs;

use tickcast_gapfill::{Groups, GroupsError, ResetTo, Service};
use tickcast_wire::internal::FrameKind;
use tickcast_wire::internal::control::Refusal;
use tickcast_wire::{Mode, Seq, Session, Timestamp};

use crate::rig::{Client, Site, Source, ZERO, eventually};
use crate::world::{Assignment, COMMITTED, assignment, commit, join};

fn member(service: &Service, session: Session, group: &str, patterns: &str) -> (Client, Assignment) {
    let mut client = Client::connect(service.local_addr());
    let offsets = client.ask(&join(session, group, Mode::Failover, patterns));
    let own = assignment(&[offsets, client.receive()]);
    (client, own)
}

/// Commits as a group's only member, and leaves.
fn store(service: &Service, session: Session, group: &str, offset: u64) {
    let (mut client, own) = member(service, session, group, "EQ/>");
    assert_eq!(client.ask(&commit(own.generation, u64::MAX, offset)), COMMITTED);
    drop(client);
    eventually("it has left", || service.stats().clients.is_empty());
}

#[test]
fn a_standby_on_a_socket_takes_over_and_offsets_outlive_the_server() {
    let mut site = Site::new();
    let mut source = site.publisher();
    source.publish(10, 10);
    let service = site.serve();
    let [(mut first, own), (mut second, _)] = [(); 2].map(|()| member(&service, source.session(), "risk", "EQ/>"));
    assert_eq!(first.ask(&commit(own.generation, u64::MAX, 42)), COMMITTED);
    assert!(fs::read_to_string(site.path().join("groups/risk.offsets")).unwrap().contains("offsets 0 42 42"));
    drop(first);
    let taken = assignment(&[second.receive(), second.receive()]);
    assert_eq!((taken.slots, taken.offsets), (u64::MAX, [42; 64]));
    drop(service);
    assert_eq!(member(&site.serve(), source.session(), "risk", "EQ/>").1.offsets, [42; 64]);
}

#[test]
fn a_bad_file_is_an_error_for_its_group_alone_until_it_is_reset_or_deleted() {
    let mut site = Site::new();
    let mut source = site.publisher();
    source.publish(10, 10);
    let (session, folder) = (source.session(), site.path().join("groups"));
    store(&site.serve(), session, "sound", 42);
    let sound = fs::read_to_string(folder.join("sound.offsets")).unwrap();
    let cases = [
        ("damaged", sound.replace(" 42\n", " 43\n"), "is damaged"),
        ("empty", String::new(), "is damaged"),
        ("newer", sound.replace("offsets 1\n", "offsets 3\n"), "format version 3"),
        ("foreign", include_str!("../fixtures/risk-v1.offsets").into(), "session 00005eed"),
    ];
    cases.iter().for_each(|(name, text, _)| fs::write(folder.join(format!("{name}.offsets")), text).unwrap());
    let service = site.serve();
    for (name, _, words) in cases {
        let received = Client::connect(service.local_addr()).ask(&join(session, name, Mode::Exclusive, ""));
        assert!(matches!(received.refusal(), (_, Refusal::BadOffset, why) if why.contains(words)), "{received:?}");
    }
    assert_eq!(member(&service, session, "sound", "EQ/>").1.offsets, [42; 64]);
    let mut groups = Groups::of_server(service.local_addr()).unwrap();
    assert_eq!(groups.list().unwrap().iter().filter(|group| group.problem.is_some()).count(), 4);
    groups.reset(&"foreign".parse().unwrap(), ResetTo::Latest, None).unwrap();
    groups.delete(&"damaged".parse().unwrap()).unwrap();
    assert_eq!(member(&service, session, "foreign", "").1.offsets, [101; 64]);
    assert_eq!(member(&service, session, "damaged", "").1.offsets, [0; 64]);
    assert!(!folder.join("damaged.offsets").exists());
}

#[test]
fn a_commit_that_cannot_be_written_is_refused_until_the_disk_is_repaired() {
    let mut site = Site::new();
    let source = site.publisher();
    let (service, obstacle) = (site.serve(), site.path().join("groups"));
    fs::write(&obstacle, "a file, where the folder should be").unwrap();
    let (mut client, own) = member(&service, source.session(), "risk", "");
    let received = client.ask(&commit(own.generation, u64::MAX, 1));
    assert!(matches!(received.refusal(), (_, Refusal::Storage, why) if why.contains("groups")), "{received:?}");
    fs::remove_file(&obstacle).unwrap();
    assert_eq!(client.ask(&commit(own.generation, u64::MAX, 1)), COMMITTED);
    assert!(obstacle.join("risk.offsets").exists());
}

#[test]
fn a_reset_names_what_is_available_and_frees_the_patterns() {
    let mut source = Source::in_memory(1, 64 << 10);
    source.publish(300, 10);
    let (service, risk) = (source.server().spawn(), "risk".parse().unwrap());
    let oldest = source.ring.reader().state().available.start;
    store(&service, Session(1), "risk", 2500);
    let mut groups = Groups::of_server(service.local_addr()).unwrap();
    let place = groups.list().unwrap().remove(0).channels.remove(0);
    assert_eq!((place.offset, place.lag, place.available), (Some(Seq(2500)), Some(501), oldest..Seq(3001)));
    for to in
        [ResetTo::Seq(Seq(5)), ResetTo::Seq(Seq(3002)), ResetTo::Time(Timestamp(5)), ResetTo::Time(Timestamp(4000))]
    {
        let why = groups.reset(&risk, to, None).unwrap_err().to_string();
        assert!(why.contains(&format!("from {oldest} to 3001")), "{why}");
    }
    for (to, offset) in
        [(ResetTo::Earliest, oldest), (ResetTo::Latest, Seq(3001)), (ResetTo::Time(Timestamp(2777)), Seq(2777))]
    {
        assert_eq!(groups.reset(&risk, to, None).unwrap(), [(ZERO, offset)]);
    }
    let (_member, own) = member(&service, Session(1), "risk", "FX/>");
    assert_eq!(own.offsets, [2777; 64]);
    assert!(groups.delete(&risk).unwrap_err().to_string().contains("in use"));
}

#[test]
fn a_directory_is_listed_at_any_time_and_changed_only_with_no_server() {
    let mut site = Site::new();
    assert!(matches!(Groups::of_directory(site.path()), Err(GroupsError::NoFeed { .. })));
    let mut source = site.publisher();
    source.publish(10, 10);
    let (service, risk) = (site.serve(), "risk".parse().unwrap());
    store(&service, source.session(), "risk", 42);
    let mut groups = Groups::of_directory(site.path()).unwrap();
    assert_eq!(groups.list().unwrap()[0].channels[0].lag, Some(59));
    assert!(matches!(groups.delete(&risk), Err(GroupsError::InUse { .. })));
    drop(service);
    groups.reset(&risk, ResetTo::Seq(Seq(7)), None).unwrap();
    drop(groups);
    assert_eq!(member(&site.serve(), source.session(), "risk", "").1.offsets, [7; 64]);
}

#[test]
fn a_server_whose_directory_is_gone_claims_no_lag() {
    let mut site = Site::new();
    let mut source = site.publisher();
    source.publish(10, 10);
    source.mark(FrameKind::End);
    let service = site.serve();
    store(&service, source.session(), "risk", 42);
    let mut groups = Groups::of_server(service.local_addr()).unwrap();
    assert_eq!(groups.list().unwrap()[0].channels[0].lag, Some(59));
    let aside = tempfile::tempdir().unwrap();
    fs::rename(site.path(), aside.path().join("moved")).unwrap();
    eventually("the lag is unknown", || groups.list().unwrap()[0].channels[0].lag.is_none());
}
