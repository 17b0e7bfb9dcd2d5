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
mod tests {
    use std::io::Read;

    use super::*;

    struct Broken;

    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("broken"))
        }
    }

    #[test]
    fn a_directory_keeps_whole_objects_of_any_size_and_nothing_of_a_failed_one() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("cold 100%#é");
        let store = open(&format!("{}/up/../", root.display())).unwrap();
        assert_eq!(store.location(), root.to_str().unwrap());
        assert!(store.list("").unwrap().is_empty() && store.length("a/b").unwrap().is_none());
        for length in [0, 5, blocking::PART_BYTES, 2 * blocking::PART_BYTES + 1] {
            let content = io::repeat(7).take(length as u64);
            store.write("a/b", &mut content.chain(&b"end"[..])).unwrap();
            let failed = store.write("a/b", &mut io::repeat(8).take(length as u64).chain(Broken));
            assert_eq!(failed.unwrap_err().to_string(), "broken");
            assert_eq!(store.length("a/b").unwrap(), Some(length as u64 + 3));
            assert_eq!(store.read("a/b", length as u64..length as u64 + 3).unwrap(), b"end");
        }
        assert_eq!([store.list("").unwrap(), store.list("a").unwrap()], [["a"], ["b"]]);
        assert!(root.join("a/b").is_file());
    }

    #[test]
    fn a_read_of_a_directory_that_hangs_fails() {
        let scratch = tempfile::tempdir().unwrap();
        // Opening a pipe that has no writer waits for ever.
        assert!(std::process::Command::new("mkfifo").arg(scratch.path().join("pipe")).status().unwrap().success());
        let backend = directory(scratch.path().to_str().unwrap()).unwrap();
        let store = Blocking::new(Backend { read_time: Duration::from_millis(20), ..backend }, || false).unwrap();
        assert_eq!(store.read("pipe", 0..1).unwrap_err().to_string(), "the store gave no answer in 20ms");
    }

    #[test]
    fn what_is_neither_s3_nor_a_directory_is_refused() {
        for location in ["gs://bucket", "s3:/bucket", "https://example.com/bucket", "", "a\nb"] {
            assert_eq!(open(location).err().map(|error| error.kind()), Some(ErrorKind::InvalidInput), "{location}");
        }
    }
}
