//! Object storage for tickcast's archive: S3, or a directory. It keeps `object_store` and its async runtime out of the
//! core crates. `docs/guides/object-storage.md` is the manual.
//!
//! ```
//! use tickcast_gapfill::{ArchiveOptions, Offload, Replay};
//!
//! let mut options = ArchiveOptions::default();
//! options.object_store = Some(Offload::to(tickcast_objects::open("/mnt/cold/quotes")?));
//!
//! let replay = Replay::of("s3://market-data/quotes").object_stores(tickcast_objects::open);
//! # Ok::<(), std::io::Error>(())
//! ```
#![forbid(unsafe_code)]

mod blocking;
mod s3;

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use blocking::{Backend, Blocking};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use tickcast_gapfill::ObjectStore;

const DIRECTORY_READ_TIME: Duration = Duration::from_secs(10);

/// The store at `s3://BUCKET/PREFIX`, with the settings of the `AWS_*` environment variables, or in a directory.
///
/// It does not touch the store, so an error means that the location or the settings are wrong.
pub fn open(location: &str) -> io::Result<Arc<dyn ObjectStore>> {
    open_until(location, || false)
}

/// As [`open`], but every call fails within 50 ms once `is_stopping` says so.
pub fn open_until(location: &str, is_stopping: fn() -> bool) -> io::Result<Arc<dyn ObjectStore>> {
    let backend = match location.split_once("://") {
        Some(("s3", rest)) => {
            let variables = std::env::vars_os()
                .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
            s3::backend(rest, &variables.filter(|(_, value)| !value.is_empty()).collect())
        }
        None if !location.starts_with("s3:") => directory(location),
        _ => Err("an object store is s3://BUCKET/PREFIX, or a directory".into()),
    };
    let backend = backend.map_err(|why| io::Error::new(ErrorKind::InvalidInput, why))?;
    Ok(Arc::new(Blocking::new(backend, is_stopping)?))
}

fn directory(location: &str) -> Result<Backend, String> {
    use std::path::{Component, PathBuf};
    let wrong = |cause: &dyn std::fmt::Display| format!("{location:?} cannot be an object store: {cause}");
    // By its text alone, since the directory may be on a server that is down.
    let mut path = PathBuf::new();
    for part in std::path::absolute(location).map_err(|cause| wrong(&cause))?.components() {
        if part == Component::ParentDir { _ = path.pop() } else { path.push(part) }
    }
    let prefix = Path::from_absolute_path(&path).map_err(|cause| wrong(&cause))?;
    let files = Arc::new(LocalFileSystem::new().with_fsync(true));
    Ok(Backend {
        location: path.display().to_string(),
        prefix,
        folder: Some(path),
        reader: files.clone(),
        writer: files,
        read_time: DIRECTORY_READ_TIME,
        secrets: Vec::new(),
    })
}

#[cfg(test)]
mod tests;
