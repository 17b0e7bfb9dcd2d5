//! What every role needs of the host: its network interfaces, its resolver, its CPUs, its clock and its randomness.
//!
//! This crate is internal: a program takes what it needs of it from `tickcast-subscriber` or `tickcast-station`.

mod cpus;
#[cfg(feature = "toml")]
mod feed_file;
mod interface;
mod membership;
mod resolver;
mod servers;
mod system;

use std::hash::{BuildHasher, RandomState};

pub use cpus::{check_core, pin_to_core};
#[cfg(feature = "toml")]
pub use feed_file::read_feed;
pub use servers::gapfill_addresses;
pub use system::monotonic_ns;

pub use {
    interface::Interface,
    membership::Membership,
    resolver::Resolver,
    servers::{await_lookups, gapfill_name, gapfill_servers, is_own_address, own_gapfill_address},
    system::{send_datagrams, set_socket_option, shorten_retransmission},
};

/// Why the host cannot do what was asked, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct HostError(String);

/// A number that differs from call to call and from process to process. Not for secrets.
pub fn random() -> u64 {
    RandomState::new().hash_one(monotonic_ns())
}
