//! Reads keys and certificates. No error or warning quotes what a file holds.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::TrustError;

const MAX_BYTES: u64 = 1 << 20;
/// A group may read, which is how a service is usually given a secret.
const LOOSE_MODES: u32 = 0o027;

/// A program may load a feed many times, and warns of each file once.
static WARNED_OF: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub(crate) fn read(path: &Path, is_secret: bool) -> Result<Vec<u8>, TrustError> {
    let read = || {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        let mode = file.metadata()?.permissions().mode() & 0o777;
        // A byte order mark would hide the first item of a PEM file. Without the features, nothing is read.
        #[cfg(any(feature = "key", feature = "tls"))]
        let file = encoding_rs_io::DecodeReaderBytes::new(file);
        if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
            return Err(io::Error::other("it is longer than 1 MiB"));
        } else if is_secret && mode & LOOSE_MODES != 0 && WARNED_OF.lock().is_ok_and(|mut all| all.insert(path.into()))
        {
            tracing::warn!("the secret {path:?} is open to other users (mode {mode:o}); run `chmod 600` on it");
        }
        Ok(bytes)
    };
    read().map_err(|cause| TrustError(format!("cannot read {path:?}: {cause}; name what `tickcast keygen` made")))
}
