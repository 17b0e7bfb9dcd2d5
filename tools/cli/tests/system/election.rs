//! The client of etcd and its election, against real members that die, hang and lose replies.

use std::io::{Read, Write};
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, mem, thread, time::Duration};

use tickcast_etcd::internal::{Campaign, Candidate, Election, Term};
use tickcast_etcd::{Etcd, EtcdError, EtcdOptions};
use tickcast_wire::{Feed, Session};

use crate::rig::*;

fn options(urls: &str) -> EtcdOptions {
    EtcdOptions::new(urls.split(','), &Feed::default())
}

fn election(options: &EtcdOptions) -> Election {
    Election::new(&Etcd::new(options).unwrap())
}

fn campaign(election: &mut Election, session: u32, used_era: Option<u64>) -> Campaign {
    let candidate = Candidate { gapfill: format!("host-{session}:1"), session: Session(session), used_era };
    let mut outcome = None;
    eventually("etcd answers", || {
        outcome = election.campaign(&candidate).inspect_err(|error| println!("{error}")).ok();
        outcome.is_some()
    });
    outcome.unwrap()
}

fn win(election: &mut Election, session: u32, used_era: Option<u64>) -> Term {
    let mut term = None;
    eventually("it leads", || {
        if let Campaign::Won(won) = campaign(election, session, used_era) {
            term = Some(won);
        }
        term.is_some()
    });
    term.unwrap()
}

#[test]
#[ignore = "needs etcd"]
fn one_candidate_leads_and_no_era_is_handed_out_twice() {
    isolated(|| {
        let etcd = Cluster::start(1);
        let (own, start) = (options(&etcd.urls()), Barrier::new(6));
        let (own, start) = (&own, &start);
        let outcomes = thread::scope(|scope| {
            let run = |session| scope.spawn(move || (start.wait(), campaign(&mut election(own), session, None)).1);
            [1, 2, 3, 4, 5, 6].map(run).map(|thread| thread.join().unwrap())
        });
        let leader = election(own).leader().unwrap().unwrap();
        assert_eq!((leader.era, &leader.gapfill), (0, &format!("host-{}:1", leader.session.0)));
        assert_eq!(outcomes.iter().filter(|it| matches!(it, Campaign::Lost(other) if *other == leader)).count(), 5);
        let mut elsewhere = own.clone();
        elsewhere.prefix = "/another".into();
        assert_eq!(win(&mut election(&elsewhere), 9, None).session, Session(9));
        drop(outcomes);

        let second = win(&mut election(own), 7, Some(4));
        assert_eq!((second.session, second.era), (leader.session, 5));
        second.reserve_era(6).unwrap();
        etcd.control(&format!("del {}/leader", own.prefix));
        eventually("the leader knows", || second.permit().has_ended());
        assert_eq!(second.reserve_era(7), Err(EtcdError::Deposed));
        assert_eq!(win(&mut election(own), 8, None).era, 7);
        let stored = etcd.control("get /tickcast/239.255.77.1:7701/feed --print-value-only");
        assert_eq!(stored.trim_end(), format!(r#"{{"era":7,"session":"{}","version":1}}"#, leader.session));
    });
}

#[test]
#[ignore = "needs etcd"]
fn a_bid_whose_reply_is_lost_wins_once() {
    static LOST: AtomicUsize = AtomicUsize::new(0);
    isolated(|| {
        let etcd = Cluster::start(1);
        let address = relay("127.0.0.1:0", ("127.0.0.1", Cluster::port(0)), |mut client, mut member| {
            pass_on(&client, &member);
            thread::spawn(move || {
                let mut bytes = [0; 4096];
                while let Ok(count @ 1..) = member.read(&mut bytes) {
                    if String::from_utf8_lossy(&bytes[..count]).contains("response_put") {
                        LOST.fetch_add(1, Relaxed);
                        return client.shutdown(std::net::Shutdown::Both);
                    }
                    client.write_all(&bytes[..count])?;
                }
                Ok(())
            });
        });
        let term = win(&mut election(&options(&format!("http://{address}"))), 1, None);
        assert_eq!((LOST.load(Relaxed), term.era), (1, 0));
        assert!(matches!(campaign(&mut election(&options(&etcd.urls())), 2, None), Campaign::Lost(_)));
    });
}

#[test]
#[ignore = "needs etcd"]
fn a_term_outlives_etcds_leader_and_a_cut_off_one_lapses_before_the_next_begins() {
    isolated(|| {
        // Members that elect quickly leave the lease room to spare on a busy machine.
        let mut etcd = Cluster::start_with(3, "--heartbeat-interval 50 --election-timeout 400");
        let term = win(&mut election(&options(&etcd.urls())), 1, None);
        let hung = etcd.leader();
        etcd.signal(hung, libc::SIGSTOP);
        for _ in 0..350 {
            assert!(term.permit().is_valid());
            thread::sleep(Duration::from_millis(10));
        }
        etcd.kill(hung);
        etcd.restart(hung);
        drop(term);

        let cut_off = win(&mut election(&options(&Cluster::url(hung))), 2, None);
        etcd.kill(hung);
        let next = win(&mut election(&options(&etcd.urls())), 3, None);
        assert!(!cut_off.permit().is_valid() && next.era > cut_off.era);
    });
}

#[test]
#[ignore = "needs etcd and openssl"]
fn https_needs_the_authority_and_a_client_certificate() {
    isolated(|| {
        let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1";
        tool(&format!("{new} -subj /CN=authority -keyout ca.key -out ca.pem"));
        tool(&format!(
            "{new} -subj /CN=host -CA ca.pem -CAkey ca.key -keyout host.key -out host.pem \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        ));
        let files = "--cert-file host.pem --key-file host.key --trusted-ca-file ca.pem --client-cert-auth";
        let _etcd = Cluster::start_with(1, &format!("{files} --heartbeat-interval 10 --election-timeout 100"));
        let mut full = options(&Cluster::url(0).replace("http", "https"));
        (full.ca_file, full.identity_files) = (Some("ca.pem".into()), Some(("host.pem".into(), "host.key".into())));
        assert_eq!(win(&mut election(&full), 1, None).era, 0);

        let changes: [fn(&mut EtcdOptions); 2] = [|it| it.ca_file = None, |it| it.identity_files = None];
        for change in changes {
            let mut lacking = full.clone();
            change(&mut lacking);
            assert!(matches!(election(&lacking).leader(), Err(EtcdError::Unavailable(_))));
        }
        fs::write("empty.pem", "").unwrap();
        let serve = |files| run(&format!("gapfill --dir state --etcd {} {files}", full.endpoints[0]), 2);
        serve("--etcd-ca empty.pem").assert_said(&["empty.pem holds no certificate"]);
        serve("--etcd-cert host.pem --etcd-key ca.key").assert_said(&["ca.key is not the key of host.pem"]);

        // With authentication on, etcd's gateway refuses a certificate that has a common name, in plain text.
        let control =
            format!("etcdctl --endpoints {} --cacert ca.pem --cert host.pem --key host.key", full.endpoints[0]);
        enable_authentication(|arguments| tool(&format!("{control} {arguments}")));
        assert_denied(&full, "CommonName of client");
        tool(&format!(
            "{new} -subj /O=feed -CA ca.pem -CAkey ca.key -keyout client.key -out client.pem \
             -addext basicConstraints=CA:FALSE"
        ));
        full.identity_files = Some(("client.pem".into(), "client.key".into()));
        full.user = Some(("feed".into(), "password".into()));
        assert_eq!(win(&mut election(&full), 1, None).era, 1);
    });
}

const PASSWORD: &str = "k\"7\\é-secret";

/// The user `feed` may write the feed's keys, and `reader` may only read them. The file `password` has both's.
fn enable_authentication(control: impl Fn(&str) -> String) {
    fs::write("password", format!("{PASSWORD}\n")).unwrap();
    for (user, access) in [("root", "readwrite"), ("feed", "readwrite"), ("reader", "read")] {
        control(&format!("user add {user}:{PASSWORD}"));
        control(&format!("role add {user}"));
        control(&format!("role grant-permission {user} --prefix {access} /tickcast/{GROUP}/"));
        control(&format!("user grant-role {user} {user}"));
    }
    control("auth enable");
}

#[track_caller]
fn assert_denied(options: &EtcdOptions, words: &str) {
    eventually(words, || {
        let checked = Etcd::new(options).unwrap().check_access();
        matches!(checked, Err(EtcdError::Denied(why)) if why.contains(words))
    });
}

#[test]
#[ignore = "needs etcd"]
fn a_user_leads_and_keeps_groups_and_each_refusal_has_etcds_reason() {
    isolated(|| {
        let etcd = Cluster::start_with(1, "--heartbeat-interval 10 --election-timeout 100 --bcrypt-cost 4");
        let start = |command: &str, port: u16, login: &str| {
            let place = format!("--dir {port} --gapfill 127.0.0.1:{port} --etcd {}", etcd.urls());
            Process::start(&format!("{command} {place} {login}"))
        };
        let standby = "publish - --standby --ring-size 4MiB";
        fs::write("password", PASSWORD).unwrap();
        fs::write("wrong", "another-secret").unwrap();
        // It starts before authentication is switched on.
        let mut leader = start(standby, 7702, "--etcd-user feed --etcd-password-file password");
        leader.await_log("publishing session");
        enable_authentication(|arguments| etcd.control(arguments));
        leader.publish(1..=10);
        run("subscribe --group risk --from earliest --count 10", 0);
        let stored = etcd.control(&format!("--user root:{PASSWORD} get --prefix --keys-only /tickcast/"));
        assert!(stored.contains("/offsets/risk"), "{stored}");

        let mut logs = vec![];
        for (login, status, reason) in [
            ("", 1, "user name is empty"),
            ("--etcd-user feed --etcd-password-file wrong", 1, "invalid user ID or password"),
            ("--etcd-user reader --etcd-password-file password", 1, "permission denied"),
            ("--etcd-user feed --etcd-password-file missing", 2, "cannot read missing"),
            ("--etcd-user feed --etcd-password-file /dev/null", 2, "must hold the password"),
            ("--etcd-user feed:secret --etcd-password-file password", 2, "no colon"),
        ] {
            let mut refused = start(standby, 7712, login);
            refused.await_exit(status);
            refused.assert_said(&[reason]);
            logs.push(refused.log());
        }
        start("gapfill", 7722, "").await_log("user name is empty");
        assert!(leader.is_running());
        logs.push(leader.log());
        assert!(logs.iter().all(|log| !log.contains("secret")), "{logs:?}");
    });
}

#[test]
#[ignore = "needs etcd and openssl"]
fn a_term_outlives_its_tokens_and_its_password() {
    isolated(|| {
        tool("openssl genrsa -traditional -out jwt.key 2048");
        tool("openssl rsa -in jwt.key -pubout -out jwt.pub");
        let tokens = "--auth-token jwt,pub-key=jwt.pub,priv-key=jwt.key,sign-method=RS256,ttl=2s --bcrypt-cost 4";
        let etcd = Cluster::start_with(1, &format!("{tokens} --heartbeat-interval 10 --election-timeout 100"));
        enable_authentication(|arguments| etcd.control(arguments));
        let mut own = options(&etcd.urls());
        own.user = Some(("feed".into(), "password".into()));
        // The default lease rightly lapses on a machine that starves etcd for a few seconds.
        own.lease = PATIENCE;
        let term = win(&mut election(&own), 1, None);
        assert!(!format!("{term:?}").contains("secret"));

        let as_root = |arguments: &str| etcd.control(&format!("--user root:{PASSWORD} {arguments}"));
        as_root("user add next:changed");
        as_root("user grant-role next feed");
        own.user = Some(("next".into(), "next".into()));
        fs::write("next", "outdated").unwrap();
        let client = Etcd::new(&own).unwrap();
        assert!(matches!(client.check_access(), Err(EtcdError::Denied(_))));
        fs::write("next", "changed").unwrap();
        assert_eq!(client.check_access(), Ok(()));

        // Far longer than a token's life.
        for _ in 0..55 {
            assert!(term.permit().is_valid());
            thread::sleep(Duration::from_millis(100));
        }
        let mut left = term.permit().time_left();
        eventually("a new token renews the lease", || mem::replace(&mut left, term.permit().time_left()) < left);
        assert_eq!(client.check_access(), Ok(()));
    });
}
