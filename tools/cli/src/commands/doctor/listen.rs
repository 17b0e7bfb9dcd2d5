//! Joins the groups as a subscriber would, and records all that arrives, including what a subscriber throws away.

use std::net::SocketAddr;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tickcast_host::{GroupSocket, Membership};
use tickcast_trust::{Decryptor, Keys, Rejection, is_encrypted};
use tickcast_wire::Timestamp;
use tickcast_wire::internal::{Frame, FrameError, FrameHeader, FrameKind};

use super::facts::{SenderStream, SharedFacts, Traffic};
use super::host;

/// Five heartbeats of an idle publisher, and so of any second publisher.
pub(super) const LISTEN_TIME: Duration = Duration::from_millis(1300);
/// For a line that is silent. It outlasts the probe of gap-fill, so a publisher that is found there had time to be heard.
const SILENT_LISTEN_TIME: Duration = Duration::from_secs(3);
const MAX_STREAMS: usize = 16;

pub(super) fn listen(shared: &SharedFacts, keys: &Keys, buffer_bytes: u64) {
    let buffer_bytes = buffer_bytes.min(1 << 30) as usize;
    let (facts, drops_before) = (shared.read(), host::reverse_path_drops());
    let mut decryptors: Vec<_> = facts.lines.iter().map(|line| Decryptor::new(keys, line.group)).collect();
    let mut sockets = Vec::new();
    for (at, line) in facts.lines.iter().enumerate() {
        let sources = facts.feed.sources_of(line.group, &[]);
        let Some(nic) = facts.nic(line).filter(|nic| nic.is_up) else { continue };
        let membership = Membership { group: line.group, sources, interface_index: nic.index };
        match GroupSocket::open(membership, buffer_bytes).and_then(|socket| Ok((socket.buffer_bytes()?, socket))) {
            Ok((granted, socket)) => {
                shared.write(|facts| facts.buffer_bytes = Some((granted, buffer_bytes)));
                sockets.push((at, socket));
            }
            Err(cause) => shared.write(|facts| facts.lines[at].join_error = Some(cause.to_string())),
        }
    }
    let (mut buffer, mut all_heard) = (vec![0; 1 << 16], sockets.is_empty());
    while shared.elapsed() < if all_heard { LISTEN_TIME } else { SILENT_LISTEN_TIME } {
        if let Some(sender) = shared.read().best_server().and_then(|server| server.sender.as_ref()) {
            for (at, socket) in &mut sockets {
                let _ = socket.set_sources(facts.feed.sources_of(facts.lines[*at].group, &sender.addresses));
            }
        }
        let mut watched: Vec<_> = sockets.iter().map(|(_, it)| PollFd::new(it.socket(), PollFlags::IN)).collect();
        let _ = poll(&mut watched, Some(&Timespec { tv_sec: 0, tv_nsec: 20_000_000 }));
        for (at, socket) in &sockets {
            for _ in 0..64 {
                let Ok((length, source)) = socket.socket().recv_from(&mut buffer) else { break };
                let (datagram, decryptor, now) = (&mut buffer[..length], decryptors[*at].as_mut(), shared.elapsed());
                shared.write(|facts| record(&mut facts.lines[*at].traffic, datagram, decryptor, source, now));
            }
        }
        shared.write(|facts| all_heard = sockets.iter().all(|(at, _)| facts.lines[*at].traffic.is_any()));
    }
    for (at, socket) in &sockets {
        let has_overflowed = socket.drops() > 0;
        shared.write(|facts| facts.lines[*at].traffic.has_overflowed = has_overflowed);
    }
    let drops = host::reverse_path_drops().saturating_sub(drops_before);
    shared.write(|facts| facts.reverse_path_drops = drops);
}

fn record(
    traffic: &mut Traffic,
    datagram: &mut [u8],
    decryptor: Option<&mut Decryptor>,
    source: SocketAddr,
    now: Duration,
) {
    traffic.datagrams += 1;
    let (length, was_encrypted) = (datagram.len(), is_encrypted(datagram));
    let checked = match decryptor {
        Some(decryptor) => decryptor.decrypt(datagram, Timestamp::now()),
        None if was_encrypted => Err(Rejection::NoKey),
        None => Ok(0..length),
    };
    let (datagram, rejected) = match checked {
        Ok(frames) => (&datagram[frames], None),
        Err(why) if was_encrypted => return traffic.rejected = Some(why),
        // The key is to blame only if it is tickcast's at all.
        Err(why) => (&*datagram, Some(why)),
    };
    let mut frame = match Frame::parse(datagram) {
        Ok(frame) => frame,
        Err(FrameError::Version(version)) => return traffic.other_version = Some(version),
        Err(error) if error == FrameError::Foreign || datagram.len() < FrameHeader::BYTES => {
            return traffic.foreign += 1;
        }
        Err(_) => return traffic.damaged += 1,
    };
    traffic.longest_bytes = traffic.longest_bytes.max(length);
    // Every frame but the last is an echo.
    let start = frame.first();
    let mut rest = &datagram[frame.length()..];
    while let Ok(next) = Frame::parse(rest) {
        (frame, rest) = (next, &rest[next.length()..]);
    }
    if rejected.is_some() {
        return traffic.rejected = rejected;
    }
    // It is gap-fill's, from another port, and would look like a second publisher that is behind.
    if frame.kind() == FrameKind::Repair {
        return;
    }
    let (session, channel) = (frame.session(), frame.channel());
    let stream = SenderStream {
        source,
        session,
        channel,
        during: now..=now,
        datagrams: 1,
        span: start..frame.end(),
        messages: frame.end() - start,
        is_history: frame.is_history(),
        has_ended: frame.kind() == FrameKind::End,
    };
    let has_room = traffic.streams.len() < MAX_STREAMS;
    match traffic.streams.iter_mut().find(|it| (it.source, it.session, it.channel) == (source, session, channel)) {
        Some(known) => {
            // Do not count an echo of messages that have arrived, but do count a frame that arrives out of order.
            let is_late = frame.end() < known.span.end;
            let new = frame.end() - if is_late { frame.first() } else { start.max(known.span.end) };
            known.during = *known.during.start()..=now;
            known.datagrams += 1;
            known.span.end = known.span.end.max(frame.end());
            known.messages += new;
            known.is_history = stream.is_history;
            known.has_ended = stream.has_ended;
        }
        None if has_room => traffic.streams.push(stream),
        // Stray datagrams must not keep a real publisher out of the list.
        None => {
            if let Some(stray) = traffic.streams.iter_mut().find(|it| it.datagrams == 1) {
                *stray = stream;
            }
        }
    }
}
