//! `object_store`'s async calls as blocking ones, on one small runtime for the whole process. No error that leaves
//! here holds a secret.

use std::error::Error;
use std::io::{self, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStoreExt};
use tickcast_gapfill::ObjectStore;
use tickcast_ring::disk;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

/// A larger object is sent in parts of this size, a few at once.
pub(crate) const PART_BYTES: usize = 8 << 20;
const PARTS_AT_ONCE: usize = 3;
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(50);
const ABORT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ERROR_CHARACTERS: usize = 300;

pub(crate) struct Backend {
    pub(crate) location: String,
    pub(crate) prefix: Path,
    /// If it is a directory.
    pub(crate) folder: Option<PathBuf>,
    /// The same store twice: a read that is silent for seconds has failed, while an upload has not.
    pub(crate) reader: Arc<dyn object_store::ObjectStore>,
    pub(crate) writer: Arc<dyn object_store::ObjectStore>,
    /// How long one read may take, since a file system that hangs never says so.
    pub(crate) read_time: Duration,
    pub(crate) secrets: Vec<String>,
}

pub(crate) struct Blocking {
    backend: Backend,
    runtime: &'static Runtime,
    is_stopping: fn() -> bool,
}

impl Blocking {
    pub(crate) fn new(backend: Backend, is_stopping: fn() -> bool) -> io::Result<Self> {
        // Never dropped, since that would wait for a file system that hangs.
        static RUNTIME: OnceLock<io::Result<Runtime>> = OnceLock::new();
        let start = || {
            Builder::new_multi_thread()
                .worker_threads(1)
                .thread_name("objects")
                .on_thread_start(tickcast_host::enter_background)
                .enable_all()
                .build()
        };
        let runtime = RUNTIME.get_or_init(start).as_ref();
        let runtime = runtime.map_err(|cause| io::Error::other(format!("cannot start a thread: {cause}")))?;
        Ok(Self { backend, runtime, is_stopping })
    }

    fn path(&self, name: &str) -> Path {
        name.split('/').filter(|part| !part.is_empty()).fold(self.backend.prefix.clone(), |path, part| path.join(part))
    }

    fn wait<T>(&self, call: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        self.runtime.block_on(async {
            let mut call = pin!(call);
            while !(self.is_stopping)() {
                if let Ok(result) = tokio::time::timeout(STOP_CHECK_INTERVAL, &mut call).await {
                    return result.map_err(|error| io::Error::other(describe(&error, &self.backend.secrets)));
                }
            }
            Err(io::Error::other("stopped"))
        })
    }

    fn wait_to_read<T>(&self, call: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        let limit = self.backend.read_time;
        self.wait(async { tokio::time::timeout(limit, call).await.ok().transpose() })?
            .ok_or_else(|| io::Error::other(format!("the store gave no answer in {limit:?}")))
    }

    fn write_parts(
        &self,
        upload: &mut dyn MultipartUpload,
        mut part: Vec<u8>,
        content: &mut dyn Read,
    ) -> io::Result<()> {
        let mut sending = JoinSet::new();
        while !part.is_empty() {
            let _context = self.runtime.enter();
            sending.spawn(upload.put_part(part.into()));
            part = next_part(content)?;
            while sending.len() >= if part.is_empty() { 1 } else { PARTS_AT_ONCE } {
                self.wait(async { sending.join_next().await.unwrap_or(Ok(Ok(())))? })?;
            }
        }
        self.wait(upload.complete()).map(drop)
    }
}

fn next_part(content: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut part = Vec::with_capacity(PART_BYTES);
    content.take(PART_BYTES as u64).read_to_end(&mut part)?;
    Ok(part)
}

impl ObjectStore for Blocking {
    fn location(&self) -> &str {
        &self.backend.location
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let found = self.wait(self.backend.reader.list_with_delimiter(Some(&self.path(folder))))?;
        let paths = found.objects.iter().map(|object| &object.location).chain(&found.common_prefixes);
        Ok(paths.filter_map(|path| path.filename().map(String::from)).collect())
    }

    fn length(&self, name: &str) -> io::Result<Option<u64>> {
        self.wait_to_read(async {
            match self.backend.reader.head(&self.path(name)).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                found => found.map(|object| Some(object.size)),
            }
        })
    }

    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.wait_to_read(self.backend.reader.get_range(&self.path(name), range)).map(Vec::from)
    }

    fn write(&self, name: &str, content: &mut dyn Read) -> io::Result<()> {
        let (path, part) = (self.path(name), next_part(content)?);
        if part.len() < PART_BYTES {
            return self.wait(self.backend.writer.put(&path, part.into())).map(drop);
        }
        let mut upload = self.wait(self.backend.writer.put_multipart(&path))?;
        self.write_parts(&mut *upload, part, content).inspect_err(|_| {
            let _ = self.runtime.block_on(async { tokio::time::timeout(ABORT_TIMEOUT, upload.abort()).await });
        })
    }

    /// A bucket that is not there fails every call, and a folder that is not there may only be away.
    fn mount(&self) -> Option<String> {
        let Some(folder) = &self.backend.folder else { return Some(String::new()) };
        disk::mount_point(folder).filter(|_| folder.is_dir()).map(|path| path.display().to_string())
    }

    fn make_private(&self, name: &str) -> io::Result<()> {
        let Some(folder) = &self.backend.folder else { return Ok(()) };
        let path = folder.join(name);
        path.ancestors().take_while(|path| path != folder).try_for_each(disk::close)?;
        disk::close_all(&path)
    }
}

/// The innermost cause, which is the one that says what happened. Of a server's XML only the code is kept: the rest
/// may repeat the request, with its key and token.
fn describe(error: &(dyn Error + 'static), secrets: &[String]) -> String {
    let cause = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string();
    let (text, body) = cause.split_once('<').unwrap_or((&cause, ""));
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next()).unwrap_or_default();
    let text = secrets.iter().fold(format!("{text}{code}"), |text, secret| text.replace(secret, "***"));
    text.trim_end_matches([' ', ':', '\n']).chars().take(MAX_ERROR_CHARACTERS).collect()
}

#[cfg(test)]
mod tests;
