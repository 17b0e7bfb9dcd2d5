//! What can go wrong with etcd.

/// Why etcd could not be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EtcdError {
    /// A setting cannot be used.
    #[error("{0}")]
    Options(String),
    /// No member did what was asked in time. That may pass; and a write may have happened, or may yet.
    #[error("etcd is unavailable: {0}")]
    Unavailable(String),
    /// etcd does not accept the user, or does not let it do this. The text has etcd's own reason, and the cure.
    #[error("etcd refuses access: {0}")]
    Denied(String),
    /// A key holds what this program cannot use. Asking again will not help.
    #[error("the etcd key {key} {problem}")]
    Content {
        /// The whole key.
        key: String,
        /// What is wrong, and the cure.
        problem: String,
    },
    /// The lease is over, and another may have its holder's place.
    #[error("this host's lease in etcd has ended")]
    Deposed,
    /// The system refused a thread.
    #[error("cannot start a thread for etcd: {0}")]
    Thread(String),
}
