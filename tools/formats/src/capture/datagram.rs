//! IEX-TP and MoldUDP64. Both are a header with a session and a sequence number, then messages that each have a length.

use std::fmt;

use crate::market::bytes_at;

const IEX_HEADER_BYTES: usize = 40;
const TOPS_1_6: u16 = 0x8003;
const DEEP_1_0: u16 = 0x8004;
const MOLD_HEADER_BYTES: usize = 20;
const MOLD_END_OF_SESSION: u16 = 0xffff;

/// One numbered stream. Lines A and B carry the same one, whatever their addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Session {
    Iex { is_deep: bool, channel: u32, id: u32 },
    Mold([u8; 10]),
}

impl fmt::Display for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Iex { id, .. } => write!(f, "IEX session {id}"),
            Self::Mold(name) => write!(f, "MoldUDP64 session {}", name.trim_ascii().escape_ascii()),
        }
    }
}

pub(super) struct Datagram<'a> {
    pub(super) session: Session,
    pub(super) first: u64,
    pub(super) count: u64,
    pub(super) blocks: &'a [u8],
}

impl<'a> Datagram<'a> {
    /// Goes by the header alone; see [`Datagram::is_whole`].
    pub(super) fn parse(payload: &'a [u8]) -> Option<Self> {
        let protocol = u16::from_le_bytes(bytes_at(payload, 2));
        let datagram = if payload.starts_with(&[1, 0]) && matches!(protocol, TOPS_1_6 | DEEP_1_0) {
            let (channel, id) = (u32::from_le_bytes(bytes_at(payload, 4)), u32::from_le_bytes(bytes_at(payload, 8)));
            Self {
                session: Session::Iex { is_deep: protocol == DEEP_1_0, channel, id },
                first: u64::from_le_bytes(bytes_at(payload, 24)),
                count: u16::from_le_bytes(bytes_at(payload, 14)).into(),
                blocks: payload.get(IEX_HEADER_BYTES..)?,
            }
        } else {
            let name =
                Some(bytes_at(payload, 0)).filter(|name| name.iter().all(|byte| (b' '..=b'~').contains(byte)))?;
            let count = Some(u16::from_be_bytes(bytes_at(payload, 18))).filter(|&count| count != MOLD_END_OF_SESSION);
            // A header alone that has a count is a request for a repair.
            let blocks =
                payload.get(MOLD_HEADER_BYTES..).filter(|blocks| !blocks.is_empty() || count.unwrap_or(0) == 0)?;
            let first = u64::from_be_bytes(bytes_at(payload, 10));
            Self { session: Session::Mold(name), first, count: count.unwrap_or(0).into(), blocks }
        };
        // No feed reaches a sequence number this high, but text that is read as a header does.
        (datagram.first < 1 << 56).then_some(datagram)
    }

    /// Whether it holds exactly the messages that it counts.
    pub(super) fn is_whole(&self) -> bool {
        let (count, bytes) =
            self.messages().fold((0, 0), |(count, bytes), message| (count + 1, bytes + 2 + message.len()));
        (count, bytes) == (self.count, self.blocks.len())
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let length = if matches!(self.session, Session::Mold(_)) { u16::from_be_bytes } else { u16::from_le_bytes };
        let mut rest = self.blocks;
        std::iter::from_fn(move || {
            let (prefix, after) = rest.split_first_chunk()?;
            let (message, after) = after.split_at_checked(length(*prefix).into())?;
            rest = after;
            Some(message)
        })
    }
}
