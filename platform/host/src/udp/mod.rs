//! The datagram transport over the kernel's UDP sockets, with one socket for each line.

mod batch;
mod group_socket;
mod receiver;
mod sender;

pub(crate) use batch::MAX_READS;
pub use group_socket::GroupSocket;
pub use receiver::{UdpReceiver, UdpReceiverOptions};
pub use sender::UdpSender;
pub(crate) use sender::{SEND_TIMEOUT, connect};
