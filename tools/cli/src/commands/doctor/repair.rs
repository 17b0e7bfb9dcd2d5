//! Whether losses could be repaired. One working server is enough; each that does not work gets a warning.

use std::net::SocketAddr;
use std::time::Duration;

use tickcast_subscriber::Transport;
use tickcast_wire::Feed;

use super::facts::{Facts, ProbeState, ServedFeed, ServerProbe};
use super::problem::{Finding, Problem, listed, problem};
use crate::census::groups_of;

pub(super) const LET_IT_CATCH_UP: &str =
    "let it catch up, check its link to the origin, or list a server that is current";

pub(super) fn gapfill(facts: &Facts, warnings: &mut Vec<Problem>) -> Finding {
    let mut working = Vec::new();
    for server in &facts.servers {
        match judge(facts, server) {
            Ok(time) => {
                if server.served().is_some_and(|served| facts.is_behind(served)) {
                    let cause =
                        format!("{} is a mirror that is behind, so it cannot repair what is recent", server.name);
                    warnings.push(problem(cause, LET_IT_CATCH_UP));
                }
                let host = server.name.strip_suffix(&format!(":{}", Feed::GAPFILL_PORT)).unwrap_or(&server.name);
                working.push(format!("{host} answers in {time:.1?}"));
            }
            Err(fault) => warnings.push(fault),
        }
    }
    if working.is_empty() && !warnings.is_empty() { Err(warnings.remove(0)) } else { Ok(Some(listed(working))) }
}

fn judge(facts: &Facts, ServerProbe { name, state }: &ServerProbe) -> Result<Duration, Problem> {
    let port = name.rsplit(':').next().unwrap_or_default();
    let firewall = format!("let TCP port {port} through the firewalls, both ways");
    let hung = "the server is hung or stopped, or another program has the port; restart it, or name another";
    Err(match state {
        ProbeState::LookingUp => {
            problem(format!("looking up {name} takes too long"), "check DNS, or give --gapfill an address")
        }
        ProbeState::NoAddress(text) => Problem::of_error(text, "give --gapfill an address and a port"),
        ProbeState::Connecting => problem(
            format!("TCP to {name} is blocked: there is no answer, so nothing could be repaired"),
            format!("{firewall}; {}", check_address(facts)),
        ),
        ProbeState::Unreachable(cause) => {
            problem(format!("TCP to {name} is blocked: {cause}"), format!("check the route, and {firewall}"))
        }
        ProbeState::Refused if facts.transport != Transport::Multicast => problem(
            format!("no publisher or gap-fill server is found: TCP to {name} is refused"),
            format!("start one with `tickcast publish`, or {}", check_address(facts)),
        ),
        ProbeState::Refused => problem(
            format!(
                "TCP to {name} is refused, so nothing could be repaired: no server listens there, or a firewall rejects it"
            ),
            format!("{}; after `publish --no-gapfill`, run `tickcast gapfill`", check_address(facts)),
        ),
        ProbeState::Asking => problem(format!("{name} takes a connection, and does not answer"), hung),
        ProbeState::Failed(text) => {
            Problem::of_error(text, "check that the port is gap-fill's, and that both sides have TLS or neither")
        }
        ProbeState::NoFeed => problem(
            format!("no publisher has started on the directory of the server at {name}"),
            "give `tickcast publish` and `tickcast gapfill` the same --dir",
        ),
        ProbeState::Serves(served) if !facts.is_ours(served) => {
            let (session, groups) = (served.feed.session, listed(groups_of(&served.feed)));
            problem(format!("{name} serves another feed: session {session}, sent to {groups}"), check_address(facts))
        }
        ProbeState::Serves(ServedFeed { repair: Some(Ok(time)), .. }) => return Ok(*time),
        ProbeState::Serves(ServedFeed { repair: Some(Err(text)), .. }) => {
            problem(format!("{name} fails to repair: {text}"), "see that server's log")
        }
        ProbeState::Serves(_) => problem(
            format!("{name} gives its status, but no repair"),
            "check its disk, and that the path carries full-sized packets",
        ),
    })
}

/// Gap-fill is most often where the datagrams come from.
fn check_address(facts: &Facts) -> String {
    let likely = facts.streams().next().map(|(_, stream)| SocketAddr::new(stream.source.ip(), Feed::GAPFILL_PORT));
    match likely.filter(|likely| facts.servers.iter().all(|server| server.name != likely.to_string())) {
        Some(likely) => format!("name this feed's server with --gapfill, perhaps {likely}"),
        None => "check that --gapfill names this feed's server".into(),
    }
}
