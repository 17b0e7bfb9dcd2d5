//! Writes feed packets and the captures that hold them.

use crate::make_itch::{add, framed};

/// 2026-07-13T12:00:00Z.
const NOON_S: u64 = 1_783_944_000;

/// A UDP payload and when it was captured, in milliseconds after noon.
pub(crate) type Packet = (u64, Vec<u8>);

pub(crate) fn tops_message(kind: u8, flags: u8, rest: &[&[u8]]) -> Vec<u8> {
    [&[kind, flags][..], &(NOON_S * 1_000_000_000).to_le_bytes(), b"IBM     ", &rest.concat()].concat()
}

/// A quote, a trade, a broken trade, and two kinds of halt.
pub(crate) fn tops_messages() -> Vec<Vec<u8>> {
    let (size, price, id) = (100u32.to_le_bytes(), 1_815_200u64.to_le_bytes(), 7u64.to_le_bytes());
    vec![
        tops_message(b'Q', 0, &[&[0; 12], &price, &size]),
        tops_message(b'T', 0x60, &[&size, &price, &id]),
        tops_message(b'B', 0, &[&size, &price, &id]),
        tops_message(b'H', b'P', &[b"LUDP"]),
        tops_message(b'O', b'N', &[]),
    ]
}

pub(crate) fn iex(first: u64, messages: &[Vec<u8>]) -> Vec<u8> {
    let blocks: Vec<u8> = messages.iter().flat_map(|m| [&(m.len() as u16).to_le_bytes(), &m[..]].concat()).collect();
    let (length, count) = ((blocks.len() as u16).to_le_bytes(), (messages.len() as u16).to_le_bytes());
    [&[1, 0, 3, 0x80, 1, 0, 0, 0, 9, 0, 0, 0][..], &length, &count, &[0; 8], &first.to_le_bytes(), &[0; 8], &blocks]
        .concat()
}

pub(crate) fn deep(first: u64, messages: &[Vec<u8>]) -> Vec<u8> {
    let mut packet = iex(first, messages);
    packet[2] = 4;
    packet
}

/// DEEP's update of a bid, with `8`, or of an ask, with `5`.
pub(crate) fn deep_level(kind: u8, is_last: bool, symbol: &str, dollars: u64, size: u32) -> Vec<u8> {
    let mut message = tops_message(kind, is_last.into(), &[&size.to_le_bytes(), &(dollars * 10_000).to_le_bytes()]);
    message[10..18].copy_from_slice(format!("{symbol:<8}").as_bytes());
    message
}

/// Message `n` is a bid of `n` dollars, so each gives a quote that tells its number.
pub(crate) fn mold(numbers: std::ops::Range<u64>) -> Vec<u8> {
    let count = ((numbers.end - numbers.start) as u16).to_be_bytes();
    let header = [&b"SESSION001"[..], &numbers.start.to_be_bytes(), &count].concat();
    let bids = numbers.flat_map(|n| framed(&add(1, 8 * 3_600_000_000_000, n, b'B', 1, n as u32 * 10_000)));
    header.into_iter().chain(bids).collect()
}

/// Ethernet with two VLAN tags, IPv4 and UDP, and then a frame check sequence.
fn frame(payload: &[u8]) -> Vec<u8> {
    let length = |headers: usize| ((headers + payload.len()) as u16).to_be_bytes();
    let link = [&[2; 12][..], &[0x88, 0xa8, 0, 1, 0x81, 0, 0, 2, 8, 0]].concat();
    let ip = [&[0x45, 0][..], &length(28), &[0, 0, 0, 0, 1, 17, 0, 0, 192, 0, 2, 1, 233, 252, 0, 1]].concat();
    [&link[..], &ip, &[0, 1, 0, 2], &length(8), &[0, 0], payload, &[0xee; 4]].concat()
}

pub(crate) fn pcap(packets: &[Packet], word: fn(u32) -> [u8; 4]) -> Vec<u8> {
    let version = if word(1)[0] == 1 { 0x0004_0002 } else { 0x0002_0004 };
    let mut file = [0xa1b2_c3d4, version, 0, 0, 65_535, 1].map(word).concat();
    for (ms, payload) in packets {
        let frame = frame(payload);
        let header = [NOON_S + ms / 1000, ms % 1000 * 1000, frame.len() as u64, frame.len() as u64];
        file.extend(header.into_iter().flat_map(|field| word(field as u32)).chain(frame));
    }
    file
}

pub(crate) fn pcapng(packets: &[Packet]) -> Vec<u8> {
    let block = |kind: u32, words: &[u32], data: &[u8]| {
        let padding = &[0; 3][..data.len().next_multiple_of(4) - data.len()];
        let length = ((12 + 4 * words.len() + data.len() + padding.len()) as u32).to_le_bytes();
        let words: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        [&kind.to_le_bytes()[..], &length, &words, data, padding, &length].concat()
    };
    let mut file = [block(0x0a0d_0d0a, &[0x1a2b_3c4d, 1, !0, !0], &[]), block(1, &[1, 0], &[])].concat();
    for (ms, payload) in packets {
        let (frame, us) = (frame(payload), (NOON_S * 1000 + ms) * 1000);
        file.extend(block(6, &[0, (us >> 32) as u32, us as u32, frame.len() as u32, frame.len() as u32], &frame));
    }
    file
}
