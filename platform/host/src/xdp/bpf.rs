//! The `bpf` system call, which `rustix` lacks: maps, programs and links. Each lives as long as its descriptor.
#![allow(unsafe_code)]

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr;

use rustix::io::{Errno, Result};

use super::fork::CloseOnFork;

const MAP_CREATE: i32 = 0;
const MAP_UPDATE_ELEM: i32 = 2;
const MAP_DELETE_ELEM: i32 = 3;
const PROG_LOAD: i32 = 5;
const LINK_CREATE: i32 = 28;

pub(super) const MAP_TYPE_HASH: u32 = 1;
pub(super) const MAP_TYPE_XSKMAP: u32 = 17;
const PROG_TYPE_XDP: u32 = 6;
const ATTACH_TYPE_XDP: u32 = 37;
const F_XDP_HAS_FRAGS: u32 = 1 << 5;
const XDP_FLAGS_SKB_MODE: u32 = 1 << 1;
const XDP_FLAGS_DRV_MODE: u32 = 1 << 2;

/// The kernel's `bpf_insn`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Instruction {
    pub(super) code: u8,
    pub(super) registers: u8,
    pub(super) offset: i16,
    pub(super) immediate: i32,
}

/// Safety: `attributes` is the start of the command's part of `bpf_attr`, with no padding, and its pointers are valid.
unsafe fn call<T>(command: i32, attributes: &T) -> Result<i32> {
    // SAFETY: the caller's promise. The kernel takes the rest of the union to be zeros.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, ptr::from_ref(attributes), size_of::<T>()) };
    if result < 0 {
        Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO))
    } else {
        Ok(result as i32)
    }
}

/// Safety: as for `call`, with a command that returns a new descriptor.
unsafe fn create<T>(command: i32, attributes: &T) -> Result<OwnedFd> {
    // SAFETY: the caller's promise.
    unsafe { call(command, attributes).map(|descriptor| OwnedFd::from_raw_fd(descriptor)) }
}

/// A map from `K`, which has no padding, to 32 bits.
pub(super) struct Map<K> {
    pub(super) descriptor: OwnedFd,
    key: PhantomData<K>,
}

impl<K> Map<K> {
    pub(super) fn new(map_type: u32, capacity: u32) -> Result<Self> {
        let attributes = [map_type, size_of::<K>() as u32, size_of::<u32>() as u32, capacity];
        // SAFETY: these are the command's first four fields.
        Ok(Self { descriptor: unsafe { create(MAP_CREATE, &attributes)? }, key: PhantomData })
    }

    /// With `None`, it removes the key.
    pub(super) fn set(&self, key: &K, value: Option<u32>) -> Result<()> {
        #[repr(C)]
        struct Element {
            map: i32,
            unused: u32,
            key: u64,
            value: u64,
        }
        let element = Element {
            map: self.descriptor.as_raw_fd(),
            unused: 0,
            key: ptr::from_ref(key) as u64,
            value: value.as_ref().map_or(0, |value| ptr::from_ref(value) as u64),
        };
        // SAFETY: the key and the value are live, and have the sizes that the map was made with.
        unsafe { call(if value.is_some() { MAP_UPDATE_ELEM } else { MAP_DELETE_ELEM }, &element).map(drop) }
    }
}

/// `takes_pieces` lets a driver run it on an interface whose MTU needs several buffers for a packet.
pub(super) fn load_program(instructions: &[Instruction], takes_pieces: bool) -> Result<OwnedFd> {
    #[repr(C)]
    struct Load {
        program_type: u32,
        count: u32,
        instructions: u64,
        license: u64,
        log_and_version: [u32; 5],
        flags: u32,
        name: [u8; 16],
    }
    let load = Load {
        program_type: PROG_TYPE_XDP,
        count: instructions.len() as u32,
        instructions: instructions.as_ptr() as u64,
        license: c"MIT OR Apache-2.0".as_ptr() as u64,
        log_and_version: [0; 5],
        flags: if takes_pieces { F_XDP_HAS_FRAGS } else { 0 },
        name: *b"tickcast\0\0\0\0\0\0\0\0",
    };
    loop {
        // SAFETY: the instructions are live and as many as it says, and the license is terminated.
        match unsafe { create(PROG_LOAD, &load) } {
            // A signal interrupted the verifier.
            Err(Errno::AGAIN) => {}
            outcome => return outcome,
        }
    }
}

/// Returns the link, which keeps the program on the interface.
pub(super) fn attach(program: &OwnedFd, interface_index: u32, is_native: bool) -> Result<CloseOnFork> {
    let mode = if is_native { XDP_FLAGS_DRV_MODE } else { XDP_FLAGS_SKB_MODE };
    // SAFETY: these are the command's first four fields.
    unsafe { create(LINK_CREATE, &[program.as_raw_fd() as u32, interface_index, ATTACH_TYPE_XDP, mode]) }
        .map(CloseOnFork::new)
}
