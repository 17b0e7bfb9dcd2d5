//! Makes the files of a feed, which are closed to other users if their folder is.
//!
//! A protected feed's directory holds the mark `private`, and all that is made below it inherits from there. What the
//! file's group may do is left to the umask.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub(crate) const PRIVATE: &str = "private";
const OTHERS: u32 = 0o007;

/// The permissions that something new at `path` must not have.
fn withheld(path: &Path) -> u32 {
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    let is_closed = fs::metadata(&folder).is_ok_and(|folder| folder.mode() & OTHERS == 0);
    if is_closed || folder.join(PRIVATE).is_file() { OTHERS } else { 0 }
}

/// Options that open `path` to write, creating it if need be.
pub fn creating(path: &Path) -> OpenOptions {
    let mut options = File::options();
    options.write(true).create(true).mode(0o666 & !withheld(path));
    options
}

/// Makes one folder, unless it is there.
pub fn make_folder(path: &Path) -> io::Result<()> {
    unless(ErrorKind::AlreadyExists, DirBuilder::new().mode(0o777 & !withheld(path)).create(path))
}

/// Removes a file, unless it is already gone.
pub fn remove_if_present(path: &Path) -> io::Result<()> {
    unless(ErrorKind::NotFound, fs::remove_file(path))
}

/// Replaces a file by a synced `draft` beside it, so that a crash leaves the old content or the new. The new is sure
/// to last only once the caller has synced the folder.
pub fn replace(path: &Path, draft: &Path, content: impl FnOnce(&File) -> io::Result<String>) -> io::Result<()> {
    remove_if_present(draft)?;
    let mut file = creating(draft).create_new(true).open(draft)?;
    let content = content(&file)?;
    file.write_all(content.as_bytes())?;
    file.sync_data()?;
    fs::rename(draft, path)
}

/// Closes a file or a folder to other users, if it is there.
pub fn close(path: &Path) -> io::Result<()> {
    let closed = fs::metadata(path).and_then(|found| match found.mode() & OTHERS {
        0 => Ok(()),
        _ => fs::set_permissions(path, Permissions::from_mode(found.mode() & 0o7777 & !OTHERS)),
    });
    unless(ErrorKind::NotFound, closed)
}

/// As [`close`], with all that is in it. Links within it are not followed.
pub fn close_all(path: &Path) -> io::Result<()> {
    close(path)?;
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| !path.is_symlink()).try_for_each(|path| close_all(&path))
}

/// Where the file system is mounted that holds `path`, or that would if it were made now.
pub fn mount_point(path: &Path) -> Option<PathBuf> {
    let nearest = path.ancestors().find_map(|path| fs::canonicalize(path).ok())?;
    let device = |path: &Path| fs::metadata(path).ok().map(|found| found.dev());
    let own = device(&nearest);
    nearest.ancestors().take_while(|path| device(path) == own).last().map(PathBuf::from)
}

fn unless(kind: ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == kind { Ok(()) } else { Err(error) })
}
