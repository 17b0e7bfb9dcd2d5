//! What can go wrong with a ring or its directory.

use std::io;
use std::path::{Path, PathBuf};

/// Why a ring or a directory cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum RingError {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("no room for a ring of {bytes} bytes at {}; choose a smaller ring size, or free or enlarge that file system", path.display())]
    NoSpace { path: PathBuf, bytes: u64 },
    #[error("a ring holds 64 KiB to 1 TiB, not {0} bytes")]
    Size(u64),
    #[error("another {role} is using {}; stop it, or use another directory", path.display())]
    Locked { role: &'static str, path: PathBuf },
    #[error("{} has format version {found}, and this program reads version 1; upgrade tickcast", path.display())]
    Newer { path: PathBuf, found: u64 },
    #[error("{} is damaged or missing, so the next number is not known; restore it, or use a new directory", path.display())]
    Damaged { path: PathBuf },
    #[error("{} holds a feed of {stored} channels, and this one has {wanted}; use the same feed file, or a new directory", path.display())]
    OtherChannels { path: PathBuf, stored: usize, wanted: usize },
    #[error("{} has history under other topic prefixes than this feed's routing; use the same feed file, or a new directory. `tickcast publish` and `Station` accept a change that moves no topic", path.display())]
    OtherRouting { path: PathBuf },
    #[error("{} and a directory that is being published from on this host are copies of one session; stop that publisher, or use a new directory", path.display())]
    Twin { path: PathBuf },
    #[error("{} cannot hold both live data and history sent again; use another directory", path.display())]
    OtherKind { path: PathBuf },
    #[error("{} shares its session with other hosts, so alone it cannot know which numbers are free; publish with --standby --etcd, or use a new directory", path.display())]
    Shared { path: PathBuf },
    #[error("{} is a publisher's own directory; give the mirror another", path.display())]
    NotMirror { path: PathBuf },
    #[error("{} has already seen era {era}, so it cannot be published in; start again, to be elected afresh", path.display())]
    EraUsed { path: PathBuf, era: u64 },
}

impl RingError {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }

    /// Whether a ring is gone, as opposed to there but out of reach.
    pub(crate) fn is_missing_or_damaged(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
            || matches!(self, Self::Damaged { .. })
    }
}
