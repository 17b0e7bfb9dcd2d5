//! What can go wrong with etcd.

pub(crate) type Result<T, E = EtcdError> = std::result::Result<T, E>;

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
    /// A key holds what this program cannot use. Asking again will not help. `problem` gives the fault and the cure.
    #[error("the etcd key {key} {problem}")]
    #[allow(missing_docs)]
    Content { key: String, problem: String },
    /// The lease is over, and another may have its holder's place.
    #[error("this host's lease in etcd has ended")]
    Deposed,
    /// The system refused a thread.
    #[error("cannot start a thread for etcd: {0}")]
    Thread(String),
}

/// Gap-fill takes a store's errors as text.
impl From<EtcdError> for String {
    fn from(error: EtcdError) -> Self {
        error.to_string()
    }
}
