//! Joins the groups as a subscriber would, and notes all that arrives, including what a subscriber throws away.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::{Domain, Socket, Type};
use tickcast_host::Membership;
use tickcast_trust::{Keys, Rejection, Tags};
use tickcast_wire::Timestamp;
use tickcast_wire::internal::{Frame, FrameError, FrameHeader, FrameKind};

use super::facts::{Heard, Voice};
use super::host;
use super::probe::Notebook;

/// Five heartbeats of an idle publisher, and so of any rival.
pub(super) const LISTEN: Duration = Duration::from_millis(1300);
/// For a line that is silent. It outlasts the watch on gap-fill, so that a publisher found there has been listened for.
const LISTEN_IN_VAIN: Duration = Duration::from_secs(3);
const MAX_VOICES: usize = 16;

pub(super) fn listen(notebook: &Notebook, keys: &Keys, buffer_bytes: usize) {
    let (facts, drops_before) = (notebook.read(), host::reverse_path_drops());
    let (mut sockets, tags) =
        (Vec::new(), facts.lines.iter().map(|line| keys.for_group(line.group)).collect::<Vec<_>>());
    let mut memberships = Vec::new();
    for (at, line) in facts.lines.iter().enumerate() {
        let sources = facts.feed.sources_of(line.group, &[]);
        let Some(nic) = facts.nic(line).filter(|nic| nic.is_up) else { continue };
        let membership = Membership { group: line.group.ip(), sources, interface_index: nic.index };
        match join(line.group, &membership, buffer_bytes) {
            Ok((socket, granted)) => {
                notebook.write(|facts| facts.buffer_bytes = Some((granted, buffer_bytes)));
                sockets.push((at, socket));
                memberships.push(membership);
            }
            Err(cause) => notebook.write(|facts| facts.lines[at].join_trouble = Some(cause.to_string())),
        }
    }
    let (mut buffer, mut all_heard) = (vec![0; 1 << 16], sockets.is_empty());
    while notebook.elapsed() < if all_heard { LISTEN } else { LISTEN_IN_VAIN } {
        if let Some(sender) = notebook.read().witness().and_then(|witness| witness.sender.as_ref()) {
            for ((at, socket), membership) in sockets.iter().zip(&mut memberships) {
                let _ =
                    membership.set_sources(socket, facts.feed.sources_of(facts.lines[*at].group, &sender.addresses));
            }
        }
        let mut watched: Vec<_> = sockets.iter().map(|(_, socket)| PollFd::new(socket, PollFlags::IN)).collect();
        let _ = poll(&mut watched, Some(&Timespec { tv_sec: 0, tv_nsec: 20_000_000 }));
        for (at, socket) in &sockets {
            for _ in 0..64 {
                let Ok((length, source)) = socket.recv_from(&mut buffer) else { break };
                notebook.write(|facts| {
                    note(&mut facts.lines[*at].heard, &buffer[..length], tags[*at].as_ref(), source, notebook.elapsed())
                });
            }
        }
        notebook.write(|facts| all_heard = sockets.iter().all(|(at, _)| facts.lines[*at].heard.is_any()));
    }
    for (at, socket) in &sockets {
        let has_overflowed = host::has_overflowed(socket);
        notebook.write(|facts| facts.lines[*at].heard.has_overflowed = has_overflowed);
    }
    let drops = host::reverse_path_drops().saturating_sub(drops_before);
    notebook.write(|facts| facts.reverse_path_drops = drops);
}

/// Gives the socket, and the size of its buffer.
fn join(mut group: SocketAddr, membership: &Membership, buffer_bytes: usize) -> io::Result<(UdpSocket, usize)> {
    let socket = Socket::new(Domain::for_address(group), Type::DGRAM.nonblocking(), None)?;
    socket.set_reuse_address(true)?;
    socket.set_recv_buffer_size(buffer_bytes)?;
    match &mut group {
        SocketAddr::V4(_) => socket.set_multicast_all_v4(false)?,
        SocketAddr::V6(group) => {
            group.set_scope_id(membership.interface_index);
            let _ = socket.set_multicast_all_v6(false);
        }
    }
    membership.join(&socket)?;
    socket.bind(&group.into())?;
    // The kernel reports twice what it grants.
    let granted = socket.recv_buffer_size()? / 2;
    Ok((socket.into(), granted))
}

fn note(heard: &mut Heard, datagram: &[u8], tags: Option<&Tags>, source: SocketAddr, now: Duration) {
    heard.datagrams += 1;
    let mut frame = match Frame::parse(datagram) {
        Ok(frame) => frame,
        Err(FrameError::Version(version)) => return heard.other_version = Some(version),
        Err(error) if error == FrameError::Foreign || datagram.len() < FrameHeader::BYTES => return heard.foreign += 1,
        Err(_) => return heard.damaged += 1,
    };
    heard.longest_bytes = heard.longest_bytes.max(datagram.len());
    // All but the last are echoes.
    let start = frame.first();
    let mut rest = &datagram[frame.length()..];
    while let Ok(next) = Frame::parse(rest) {
        (frame, rest) = (next, &rest[next.length()..]);
    }
    let is_tagged = Tags::is_trailer(&rest[rest.len().saturating_sub(Tags::TRAILER_BYTES)..]);
    if let Some(why) =
        tags.map_or(is_tagged.then_some(Rejection::NoKey), |it| it.check(datagram, Timestamp::now()).err())
    {
        return heard.rejected = Some(why);
    }
    let (session, channel, is_history) = (frame.session(), frame.channel(), frame.is_history());
    let voice = Voice {
        source,
        session,
        channel,
        during: now..=now,
        datagrams: 1,
        span: start..frame.end(),
        messages: frame.end() - start,
        is_history,
        has_ended: frame.kind() == FrameKind::End,
    };
    let has_room = heard.voices.len() < MAX_VOICES;
    match heard.voices.iter_mut().find(|it| (it.source, it.session, it.channel) == (source, session, channel)) {
        Some(known) => {
            // Not an echo of what has come. A frame that was overtaken counts, though.
            let is_late = frame.end() < known.span.end;
            let new = frame.end() - if is_late { frame.first() } else { start.max(known.span.end) };
            *known = Voice {
                during: *known.during.start()..=now,
                datagrams: known.datagrams + 1,
                span: known.span.start..known.span.end.max(frame.end()),
                messages: known.messages + new,
                ..voice
            }
        }
        None if has_room => heard.voices.push(voice),
        // Strays must not keep a true publisher out.
        None => heard.voices.iter_mut().find(|it| it.datagrams == 1).into_iter().for_each(|it| *it = voice.clone()),
    }
}
