//! The archive's interface to the disk, which tests replace: one channel's folder, and the files in it. Nothing is
//! durable until it has been synced.

use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{fs, time::SystemTime};

use tickcast_ring::disk;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    /// Makes an empty file, in place of any of that name.
    Create,
}

pub(crate) trait Folder: Send + Sync {
    fn path(&self) -> &Path;
    /// Creates the folder if it is not there.
    fn make(&self) -> io::Result<()>;
    /// The names of its files; none if it is not there.
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Succeeds if there is no such file.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the names durable, and the folder's own.
    fn sync(&self) -> io::Result<()>;
}

/// A file on the disk, or an object.
pub(crate) trait Readable: Send {
    /// Fills `buffer`, unless the file ends first.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;
    fn length(&self) -> io::Result<u64>;
    /// Called when bytes that should be frames are not.
    fn report_damage(&self) {}
}

pub(crate) trait File: Readable {
    /// After an error, any part of `bytes` may have been written.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn modified(&self) -> io::Result<SystemTime>;
    fn cut(&self, length: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// A folder two levels below a publisher's directory.
pub(crate) struct DiskFolder(pub(crate) PathBuf);

impl Folder for DiskFolder {
    fn path(&self) -> &Path {
        &self.0
    }

    fn make(&self) -> io::Result<()> {
        // Not the directory itself: one that has been wiped must stay so.
        let mut levels = self.0.parent().into_iter().chain([self.path()]);
        levels.try_for_each(disk::make_folder)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        match fs::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| Ok(entry?.file_name().into_string().unwrap_or_default())).collect(),
        }
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let path = self.0.join(name);
        Ok(Box::new(match access {
            Access::Create => disk::creating(&path).read(true).truncate(true).open(&path),
            _ => fs::File::options().read(true).write(access == Access::Write).open(&path),
        }?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.0.join(from), self.0.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        disk::remove_if_present(&self.0.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.0.ancestors().take(3).try_for_each(|path| fs::File::open(Path::new(".").join(path))?.sync_all())
    }
}

impl Readable for fs::File {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }
}

impl File for fs::File {
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn modified(&self) -> io::Result<SystemTime> {
        self.metadata()?.modified()
    }

    fn cut(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
