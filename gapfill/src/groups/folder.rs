//! The `groups` folder: one file for each group, replaced by a synced rename, so a crash leaves the old or the new.
//!
//! Only the holder of the directory's archiver lock writes here.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use tickcast_ring::disk;
use tickcast_wire::GroupName;

use super::{OffsetBatch, Record, Stored};

const SUFFIX: &str = ".offsets";
const IN_ETCD: &str = "in-etcd";
/// Above the 90 KiB that 64 channels can take.
const MAX_FILE_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub(crate) struct OffsetFolder {
    path: PathBuf,
}

impl OffsetFolder {
    pub(crate) fn within(directory: &Path) -> Self {
        Self { path: directory.join("groups") }
    }

    /// One bad file spoils only its own group. A folder that cannot be listed spoils all, since any may be in it.
    pub(crate) fn load(&self) -> Result<Stored, String> {
        let marker = self.path.join(IN_ETCD);
        if marker.exists() {
            return Err(format!(
                "this feed's groups are kept in etcd; use a server that has --etcd, or remove {} to go on without them",
                marker.display()
            ));
        }
        let load = |name: GroupName| {
            let decode =
                |text: String| Record::decode(&text).map_err(|why| format!("{} {why}", self.file(&name).display()));
            Some((name.clone(), self.text(&name).transpose()?.and_then(decode)))
        };
        Ok(self.names()?.into_iter().filter_map(load).collect())
    }

    pub(super) fn names(&self) -> Result<Vec<GroupName>, String> {
        let name = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(SUFFIX)?.parse().ok();
        match fs::read_dir(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries.and_then(|all| all.filter_map(|entry| entry.map(name).transpose()).collect()),
        }
        .map_err(|cause| format!("cannot list {}: {cause}", self.path.display()))
    }

    fn file(&self, name: &GroupName) -> PathBuf {
        self.path.join(format!("{name}{SUFFIX}"))
    }

    pub(super) fn text(&self, name: &GroupName) -> Result<Option<String>, String> {
        let (path, mut bytes) = (self.file(name), Vec::new());
        match File::open(&path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)) {
            Ok(_) => Ok(Some(String::from_utf8_lossy(&bytes).into())),
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => Ok(None),
            Err(cause) => Err(format!("{} cannot be read: {cause}", path.display())),
        }
    }

    /// Keeps a group's file where it is no longer read, and says where.
    pub(super) fn set_aside(&self, name: &GroupName) -> Result<PathBuf, String> {
        let aside = self.path.join(format!("{name}{SUFFIX}.old"));
        self.change(|| fs::rename(self.file(name), &aside)).map(|()| aside)
    }

    /// So that a server which is started here with no etcd does not take every group for a new one.
    pub(crate) fn mark_shared(&self) -> Result<(), String> {
        let marker = self.path.join(IN_ETCD);
        // A standby that takes over must not wait for a sync.
        if marker.exists() { Ok(()) } else { self.change(|| disk::creating(&marker).open(&marker).map(drop)) }
    }

    /// When it returns `Ok`, all of the batch would survive power loss.
    pub(crate) fn save(&self, batch: &OffsetBatch) -> Result<(), String> {
        self.change(|| batch.iter().try_for_each(|(name, record)| self.replace(name, record.as_ref())))
    }

    fn change(&self, change: impl FnOnce() -> io::Result<()>) -> Result<(), String> {
        let save = || {
            disk::make_folder(&self.path)?;
            change()?;
            File::open(&self.path)?.sync_all()?;
            // The parent is synced every time, since whoever made the folder may have died before its name was safe.
            File::open(self.path.join(".."))?.sync_all()
        };
        save().map_err(|cause| format!("cannot store offsets in {}: {cause}", self.path.display()))
    }

    fn replace(&self, name: &GroupName, record: Option<&Record>) -> io::Result<()> {
        let path = self.file(name);
        let Some(record) = record else {
            return disk::remove_if_present(&path);
        };
        disk::replace(&path, &self.path.join(".draft"), |_| Ok(record.encode()))
    }
}
