//! The system calls that move many datagrams at once.
#![allow(unsafe_code)]

use std::io::{self, IoSlice};
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::{array, mem, ptr};

use rustix::net::{MMsgHdr, SendAncillaryBuffer, SendFlags, sendmmsg};

use crate::Read;
use crate::socket_options::{UDP_GRO, UDP_SEGMENT};

/// Receive offload returns up to this much in one read.
pub(super) const READ_BYTES: usize = 64 << 10;
pub(crate) const MAX_READS: usize = 8;
const MAX_SENDS: usize = 16;

/// A control message that holds a segment size. `rustix` can neither send nor receive one.
#[repr(C)]
struct Segment<T> {
    header: libc::cmsghdr,
    bytes: T,
}

/// Sends the first few datagrams on a connected socket. Returns how many bytes that was, or why the first was refused.
pub(super) fn send_many(socket: &UdpSocket, datagrams: &[u8], datagram_bytes: usize) -> io::Result<usize> {
    let mut chunks = datagrams.chunks(datagram_bytes);
    let count = chunks.len().min(MAX_SENDS);
    let mut parts: [_; MAX_SENDS] =
        array::from_fn(|_| ([IoSlice::new(chunks.next().unwrap_or_default())], SendAncillaryBuffer::default()));
    let mut headers = parts.each_mut().map(|(slice, control)| MMsgHdr::new(slice, control));
    let sent = sendmmsg(socket, &mut headers[..count], SendFlags::empty())?;
    Ok(datagrams.len().min(sent * datagram_bytes))
}

/// Sends all the datagrams as one batch, for the kernel or the card to cut.
///
/// Segmentation is asked for in each send that needs it. Set on the socket, it would have the kernel put even a lone
/// quote in a shared page, which is slower for both ends.
pub(super) fn send_segmented(socket: &UdpSocket, datagrams: &[u8], datagram_bytes: usize) -> io::Result<()> {
    let mut place = libc::iovec { iov_base: datagrams.as_ptr().cast_mut().cast(), iov_len: datagrams.len() };
    // SAFETY: these are C structs of integers and pointers, for which zeros are valid.
    let (mut segment, mut header): (Segment<u16>, libc::msghdr) = unsafe { mem::zeroed() };
    segment.header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<u16>()) as _;
    (segment.header.cmsg_level, segment.header.cmsg_type) = (libc::SOL_UDP, UDP_SEGMENT);
    segment.bytes = datagram_bytes as u16;
    (header.msg_iov, header.msg_iovlen) = (&raw mut place, 1);
    (header.msg_control, header.msg_controllen) = ((&raw mut segment).cast(), size_of_val(&segment) as _);
    // SAFETY: the header points to live bytes of the lengths that it states, which are only read.
    if unsafe { libc::sendmsg(socket.as_raw_fd(), &header, 0) } < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Makes several reads without waiting, each into its own `READ_BYTES` of `buffer`. Returns how many it made.
pub(super) fn receive_many(socket: &UdpSocket, buffer: &mut [u8], reads: &mut [Read]) -> usize {
    // SAFETY: these are C structs of integers and pointers, for which zeros are valid.
    let (mut places, mut segments, mut headers): (
        [libc::iovec; MAX_READS],
        [Segment<i32>; MAX_READS],
        [libc::mmsghdr; MAX_READS],
    ) = unsafe { mem::zeroed() };
    let mut count = 0;
    let rooms = buffer.chunks_exact_mut(READ_BYTES).take(reads.len());
    for (((room, place), segment), header) in rooms.zip(&mut places).zip(&mut segments).zip(&mut headers) {
        *place = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: READ_BYTES };
        (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) = (place, 1);
        (header.msg_hdr.msg_control, header.msg_hdr.msg_controllen) =
            (ptr::from_mut(segment).cast(), size_of::<Segment<i32>>() as _);
        count += 1;
    }
    // SAFETY: the first `count` headers point to distinct, live buffers of the lengths that they state.
    let made = unsafe {
        libc::recvmmsg(socket.as_raw_fd(), headers.as_mut_ptr(), count, libc::MSG_DONTWAIT as _, ptr::null_mut())
    };
    let made = made.try_into().unwrap_or(0);
    for (index, read) in reads[..made].iter_mut().enumerate() {
        let (start, segment) = (index * READ_BYTES, &segments[index]);
        let is_joined = segment.header.cmsg_type == UDP_GRO && segment.bytes > 0;
        read.place = start..start + (headers[index].msg_len as usize).min(READ_BYTES);
        read.datagram_bytes = Some(if is_joined { segment.bytes as usize } else { READ_BYTES });
    }
    made
}
