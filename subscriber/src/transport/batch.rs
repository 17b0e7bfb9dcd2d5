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

/// Makes several reads in one call, each into its own `READ_BYTES` of `buffer`. Returns how many it made.
pub(super) fn receive_many(socket: &Socket, buffer: &mut [u8], lengths: &mut [usize; MAX_READS]) -> usize {
    // SAFETY: these are C structs of integers and pointers, for which zeros are valid.
    let (mut places, mut headers): ([libc::iovec; MAX_READS], [libc::mmsghdr; MAX_READS]) = unsafe { mem::zeroed() };
    let mut count = 0;
    for ((room, place), header) in buffer.chunks_exact_mut(READ_BYTES).zip(&mut places).zip(&mut headers) {
        *place = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: READ_BYTES };
        (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) = (place, 1);
        count += 1;
    }
    // SAFETY: the first `count` headers point to distinct, live buffers of the lengths that they state.
    let made = unsafe {
        libc::recvmmsg(socket.as_raw_fd(), headers.as_mut_ptr(), count, libc::MSG_DONTWAIT as _, ptr::null_mut())
    };
    *lengths = headers.map(|header| (header.msg_len as usize).min(READ_BYTES));
    made.try_into().unwrap_or(0)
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
