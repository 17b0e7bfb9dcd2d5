//! The socket calls that socket2 does not wrap: reads into plain bytes, batched reads, and the count of drops.
#![allow(unsafe_code)]

use std::os::fd::AsRawFd;
use std::{mem, ptr};

use socket2::Socket;

pub(super) const UDP_GRO: i32 = 104;
const SO_MEMINFO: i32 = 55;
const MEMINFO_QUEUED: usize = 0;
const MEMINFO_DROPS: usize = 8;

/// Receive offload returns up to this much in one read.
pub(super) const READ_BYTES: usize = 64 << 10;
pub(super) const MAX_READS: usize = 8;

/// Reads once, without waiting. An error counts as nothing: the silence that follows is dealt with elsewhere.
#[inline]
pub(super) fn receive_one(socket: &Socket, buffer: &mut [u8]) -> Option<usize> {
    // SAFETY: the kernel writes at most the buffer's length.
    let length =
        unsafe { libc::recv(socket.as_raw_fd(), buffer.as_mut_ptr().cast(), buffer.len(), libc::MSG_DONTWAIT) };
    length.try_into().ok()
}

/// What one read brought.
#[derive(Clone, Copy, Default)]
pub(super) struct Read {
    pub(super) length: usize,
    /// The size of each datagram in it but the last, or 0 if the kernel was not asked.
    pub(super) segment: usize,
}

/// The only control message that these sockets ask for.
#[repr(C)]
struct Segment {
    header: libc::cmsghdr,
    bytes: i32,
}

/// Makes several reads in one call, each into its own `READ_BYTES` of `buffer`. Returns how many it made.
pub(super) fn receive_many(socket: &Socket, buffer: &mut [u8], reads: &mut [Read]) -> usize {
    // SAFETY: these are C structs of integers and pointers, for which zeros are valid.
    let (mut places, mut segments, mut headers): (
        [libc::iovec; MAX_READS],
        [Segment; MAX_READS],
        [libc::mmsghdr; MAX_READS],
    ) = unsafe { mem::zeroed() };
    let mut count = 0;
    let rooms = buffer.chunks_exact_mut(READ_BYTES).take(reads.len());
    for (((room, place), segment), header) in rooms.zip(&mut places).zip(&mut segments).zip(&mut headers) {
        *place = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: READ_BYTES };
        (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) = (place, 1);
        (header.msg_hdr.msg_control, header.msg_hdr.msg_controllen) =
            (ptr::from_mut(segment).cast(), size_of::<Segment>() as _);
        count += 1;
    }
    // SAFETY: the first `count` headers point to distinct, live buffers of the lengths that they state.
    let made = unsafe {
        libc::recvmmsg(socket.as_raw_fd(), headers.as_mut_ptr(), count, libc::MSG_DONTWAIT as _, ptr::null_mut())
    };
    let made = made.try_into().unwrap_or(0);
    for ((read, header), segment) in reads[..made].iter_mut().zip(&headers).zip(&segments) {
        let is_joined = segment.header.cmsg_type == UDP_GRO && segment.bytes > 0;
        read.length = (header.msg_len as usize).min(READ_BYTES);
        read.segment = if is_joined { segment.bytes as usize } else { READ_BYTES };
    }
    made
}

pub(crate) struct Queue {
    /// The memory that unread datagrams take up.
    pub(crate) bytes: u64,
    /// How many datagrams, or offloaded batches, the kernel has dropped for want of room.
    pub(crate) drops: u64,
}

pub(super) fn drops(socket: &Socket) -> u64 {
    queue_of(socket).drops
}

pub(crate) fn queue_of(socket: &Socket) -> Queue {
    let mut values = [0u32; MEMINFO_DROPS + 1];
    let mut length = size_of_val(&values) as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes to `values`. On failure it writes none, and the count is 0.
    unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, SO_MEMINFO, values.as_mut_ptr().cast(), &mut length)
    };
    Queue { bytes: values[MEMINFO_QUEUED].into(), drops: values[MEMINFO_DROPS].into() }
}
