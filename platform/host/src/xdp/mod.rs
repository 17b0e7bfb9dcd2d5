//! The datagram transport over AF_XDP, which goes round the kernel's UDP and moves the very same datagrams.
//!
//! A queue of a network card takes one AF_XDP socket. A sender needs one queue of each interface. A receiver needs them
//! all, and a [`program`] on the interface that redirects its groups to them. All of it hangs on descriptors, so nothing
//! outlives the process, and a child of a [`fork`] keeps none of them.

mod attachment;
mod bpf;
mod card;
mod fork;
mod gauge;
mod headers;
mod memory;
mod passed;
mod program;
mod receive_queue;
mod receiver;
mod refusal;
mod send_queue;
mod sender;
mod socket;
mod status;
mod users;

pub use receiver::XdpReceiver;
pub use sender::XdpSender;
pub use status::{XdpMode, XdpStatus};
pub use users::XdpUser;
