//! The XDP program, assembled here so that building needs no compiler for it.
//!
//! It redirects a packet only if that is one whole UDP datagram, with no VLAN tag, IP option or extension header, short
//! enough for a buffer, whose [`Route`] is in the map, on a queue that has a socket. It writes the route's line into
//! such a packet, at [`LINE_AT`]. Every other packet goes on to the kernel untouched.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};

use super::bpf::{Instruction, Map};
use super::headers::{ETHER_TYPE_AT, ETHER_TYPE_IPV4, ETHER_TYPE_IPV6, IPV4, IPV6, LINE_AT, Offsets, PROTOCOL_UDP};
use crate::Membership;

/// What a line wants. An IPv4 address takes the first four bytes, and all that is unused is zero.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(super) struct Route {
    group: [u8; 16],
    /// Zeros for any source.
    source: [u8; 16],
    port: [u8; 2],
    is_ipv6: u16,
}

impl Route {
    /// One for each of the membership's sources, or one for any source.
    pub(super) fn all(membership: &Membership) -> impl Iterator<Item = Self> {
        let sources = membership.sources.iter().copied().map(Some);
        sources.chain(membership.sources.is_empty().then_some(None)).map(|source| Self::new(membership.group, source))
    }

    fn new(group: SocketAddr, source: Option<IpAddr>) -> Self {
        let bytes = |address| match address {
            IpAddr::V4(address) => (u128::from(address.to_bits()) << 96).to_be_bytes(),
            IpAddr::V6(address) => address.octets(),
        };
        let (port, is_ipv6) = (group.port().to_be_bytes(), group.is_ipv6().into());
        Self { group: bytes(group.ip()), source: source.map_or([0; 16], bytes), port, is_ipv6 }
    }
}

// Registers. A call takes its arguments from R1 on, returns in R0, and keeps those from 6 on.
const R0: u8 = 0;
const R1: u8 = 1;
const R2: u8 = 2;
const R3: u8 = 3;
const CONTEXT: u8 = 6;
const PACKET: u8 = 7;
const PACKET_END: u8 = 8;
const LINE: u8 = 9;
const STACK: u8 = 10;

// An opcode is a class, with an operation or a size, and perhaps the flag for an operand that is a register.
const LOAD_WIDE: u8 = 0x18;
const LOAD: u8 = 0x61;
const STORE_CONSTANT: u8 = 0x62;
const STORE: u8 = 0x63;
const BITS_8: u8 = 0x10;
const BITS_16: u8 = 0x08;
const BITS_32: u8 = 0x00;
const BITS_64: u8 = 0x18;
const ADD: u8 = 0x07;
const MOVE: u8 = 0xb7;
const ALWAYS: u8 = 0x05;
const IF_EQUAL: u8 = 0x15;
const IF_GREATER: u8 = 0x25;
const IF_ANY_BIT: u8 = 0x45;
const IF_UNEQUAL: u8 = 0x55;
const IF_AT_MOST: u8 = 0xb5;
const CALL: u8 = 0x85;
const EXIT: u8 = 0x95;
const FROM_REGISTER: u8 = 0x08;

const MAP_LOOKUP_ELEM: i32 = 1;
const REDIRECT_MAP: i32 = 51;
const PSEUDO_MAP_FD: u8 = 1;
const XDP_PASS: i32 = 2;
const XDP_REDIRECT: i32 = 4;
// The fields of `xdp_md`.
const DATA_AT: usize = 0;
const DATA_END_AT: usize = 4;
const QUEUE_AT: usize = 16;

/// The route is made on the stack, this far from its top.
const ROUTE_AT: i16 = -40;
const IPV4_WITHOUT_OPTIONS: i32 = 0x45;
/// In an IPv4 header: the flag that more fragments follow, and this one's offset.
const FRAGMENT_BITS: u16 = 0x3fff;

#[derive(Clone, Copy)]
enum Label {
    Ipv6,
    Found,
    Pass,
    Exit,
}

/// A program that passes every packet.
pub(super) fn pass_all() -> Vec<Instruction> {
    let mut code = Assembler::default();
    code.emit(MOVE, R0, 0, 0, XDP_PASS);
    code.emit(EXIT, 0, 0, 0, 0);
    code.finish()
}

/// `routes` gives a route's line, and `sockets` a queue's socket.
pub(super) fn redirect(routes: &Map<Route>, sockets: &Map<u32>, longest_packet: usize) -> Vec<Instruction> {
    let mut code = Assembler::default();
    code.copy(CONTEXT, R1);
    code.load(BITS_32, PACKET, CONTEXT, DATA_AT);
    code.load(BITS_32, PACKET_END, CONTEXT, DATA_END_AT);
    code.pass_if_length(IF_AT_MOST, longest_packet + 1);
    code.pass_if_length(IF_GREATER, IPV4.payload);
    for at in (ROUTE_AT..0).step_by(8) {
        code.emit(STORE_CONSTANT | BITS_64, STACK, 0, at, 0);
    }
    code.jump_on_field(BITS_16, ETHER_TYPE_AT, IF_EQUAL, ETHER_TYPE_IPV6.to_be().into(), Label::Ipv6);
    code.jump_on_field(BITS_16, ETHER_TYPE_AT, IF_UNEQUAL, ETHER_TYPE_IPV4.to_be().into(), Label::Pass);
    code.jump_on_field(BITS_8, IPV4.ip, IF_UNEQUAL, IPV4_WITHOUT_OPTIONS, Label::Pass);
    code.jump_on_field(BITS_16, IPV4.ip + 6, IF_ANY_BIT, FRAGMENT_BITS.to_be().into(), Label::Pass);
    code.find_route(&IPV4, routes);

    code.label(Label::Ipv6);
    code.pass_if_length(IF_GREATER, IPV6.payload);
    code.emit(STORE_CONSTANT | BITS_16, STACK, 0, ROUTE_AT + std::mem::offset_of!(Route, is_ipv6) as i16, 1);
    code.find_route(&IPV6, routes);

    code.label(Label::Found);
    code.load(BITS_32, LINE, R0, 0);
    code.load_map(&sockets.descriptor);
    code.load(BITS_32, R2, CONTEXT, QUEUE_AT);
    // What it returns for a queue that has no socket.
    code.emit(MOVE, R3, 0, 0, XDP_PASS);
    code.emit(CALL, 0, 0, 0, REDIRECT_MAP);
    code.jump(IF_UNEQUAL, R0, 0, XDP_REDIRECT, Label::Exit);
    code.emit(STORE | BITS_16, PACKET, LINE, LINE_AT as i16, 0);
    code.emit(EXIT, 0, 0, 0, 0);

    code.label(Label::Pass);
    code.emit(MOVE, R0, 0, 0, XDP_PASS);
    code.label(Label::Exit);
    code.emit(EXIT, 0, 0, 0, 0);
    code.finish()
}

#[derive(Default)]
struct Assembler {
    instructions: Vec<Instruction>,
    /// Where each label stands.
    labels: [usize; 4],
    jumps: Vec<(usize, Label)>,
}

impl Assembler {
    /// Goes to `Found`, with the map's value in R0, or to `Pass`.
    fn find_route(&mut self, offsets: &Offsets, routes: &Map<Route>) {
        self.jump_on_field(BITS_8, offsets.protocol, IF_UNEQUAL, PROTOCOL_UDP.into(), Label::Pass);
        self.copy_to_route(BITS_16, offsets.udp + 2, std::mem::offset_of!(Route, port));
        // First it is looked up for any source, and then for its own.
        let addresses = [
            (offsets.source + offsets.address_bytes, std::mem::offset_of!(Route, group)),
            (offsets.source, std::mem::offset_of!(Route, source)),
        ];
        for (from, to) in addresses {
            (0..offsets.address_bytes).step_by(4).for_each(|at| self.copy_to_route(BITS_32, from + at, to + at));
            self.load_map(&routes.descriptor);
            self.copy(R2, STACK);
            self.emit(ADD, R2, 0, 0, ROUTE_AT.into());
            self.emit(CALL, 0, 0, 0, MAP_LOOKUP_ELEM);
            self.jump(IF_UNEQUAL, R0, 0, 0, Label::Found);
        }
        self.jump(ALWAYS, 0, 0, 0, Label::Pass);
    }

    fn copy_to_route(&mut self, size: u8, from: usize, to: usize) {
        self.load(size, R2, PACKET, from);
        self.emit(STORE | size, STACK, R2, ROUTE_AT + to as i16, 0);
    }

    /// Passes the packet if `bytes` is greater than its length, or at most that, as `condition` says.
    fn pass_if_length(&mut self, condition: u8, bytes: usize) {
        self.copy(R2, PACKET);
        self.emit(ADD, R2, 0, 0, bytes as i32);
        self.jump(condition | FROM_REGISTER, R2, PACKET_END, 0, Label::Pass);
    }

    fn jump_on_field(&mut self, size: u8, at: usize, condition: u8, value: i32, label: Label) {
        self.load(size, R2, PACKET, at);
        self.jump(condition, R2, 0, value, label);
    }

    fn load_map(&mut self, map: &OwnedFd) {
        self.emit(LOAD_WIDE, R1, PSEUDO_MAP_FD, 0, map.as_raw_fd());
        self.emit(0, 0, 0, 0, 0);
    }

    fn load(&mut self, size: u8, to: u8, base: u8, at: usize) {
        self.emit(LOAD | size, to, base, at as i16, 0);
    }

    fn copy(&mut self, to: u8, from: u8) {
        self.emit(MOVE | FROM_REGISTER, to, from, 0, 0);
    }

    fn jump(&mut self, code: u8, left: u8, right: u8, immediate: i32, label: Label) {
        self.jumps.push((self.instructions.len(), label));
        self.emit(code, left, right, 0, immediate);
    }

    fn label(&mut self, label: Label) {
        self.labels[label as usize] = self.instructions.len();
    }

    fn emit(&mut self, code: u8, destination: u8, source: u8, offset: i16, immediate: i32) {
        let registers =
            if cfg!(target_endian = "little") { source << 4 | destination } else { destination << 4 | source };
        self.instructions.push(Instruction { code, registers, offset, immediate });
    }

    /// Every jump goes forward.
    fn finish(mut self) -> Vec<Instruction> {
        for (at, label) in self.jumps {
            self.instructions[at].offset = (self.labels[label as usize] - at - 1) as i16;
        }
        self.instructions
    }
}
