//! The built-in systems' names, as in `--systems` and the report.

pub(crate) const TICKCAST: &str = "tickcast";
pub(crate) const ARCHIVE: &str = "tickcast-archive";
pub(crate) const MEMBER: &str = "tickcast-member";
pub(crate) const UNFILTERED: &str = "tickcast-unfiltered";
pub(crate) const SECURE: &str = "tickcast-secure";
pub(crate) const NATS: &str = "nats";
pub(crate) const UDP: &str = "udp";
pub(crate) const UDP_OFFLOAD: &str = "udp-offload";
pub(crate) const BUILT_IN: [&str; 7] = [TICKCAST, ARCHIVE, MEMBER, SECURE, UNFILTERED, UDP, UDP_OFFLOAD];
