//! The data set on disk. One rename commits rows, files and the position together.
//!
//! All that is unfinished lies in `.tickcast`, where readers do not look. `state` there gives the position, the length of
//! the journal and of each part, and the files that are about to appear. A commit syncs what it will name, replaces
//! `state`, and only then moves whole files into place. So recovery cuts off what `state` does not name, and redoes
//! the moves.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tickcast_formats::internal::ColumnBatch;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, at, damaged};
use crate::layout::{self, FileName, RowKind, SCHEMA_FILE};
use crate::plan::{Commit, Step};
use crate::position::Position;
use crate::{part, row};

const WORK: &str = ".tickcast";
/// The first line of `state` is this and a checksum of the rest, which is JSON.
const FORMAT: &str = "tickcast recording 1";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) position: Position,
    pub(crate) next_file: u64,
    /// Each with the ends of its pieces.
    pub(crate) open: Vec<(FileName, Vec<u64>)>,
    appearing: Vec<FileName>,
    journal: u64,
    journal_bytes: u64,
}

pub(crate) struct Store {
    directory: PathBuf,
    work: PathBuf,
    _lock: File,
    /// The ends of each part's pieces, by its number.
    parts: HashMap<u64, Vec<u64>>,
    unsynced: BTreeSet<u64>,
    journal: u64,
    journal_bytes: u64,
    batch: ColumnBatch,
}

impl Store {
    /// Takes the directory, and returns it to its last commit. Gives that commit's state, if there is one, and its journal.
    pub(crate) fn open(directory: &Path) -> Result<(Self, Option<State>, Vec<u8>), Error> {
        let work = directory.join(WORK);
        fs::create_dir_all(&work).map_err(at(directory))?;
        let lock = File::create(work.join("lock")).map_err(at(&work))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked(directory.into()),
            TryLockError::Error(cause) => at(&work)(cause),
        })?;
        let (parts, unsynced, batch) = Default::default();
        let mut store = Self {
            directory: directory.into(),
            work,
            _lock: lock,
            parts,
            unsynced,
            journal: 0,
            journal_bytes: 0,
            batch,
        };
        let state = store.read_state()?;
        if state.is_none() {
            if names_in(directory)?.iter().any(|name| name.starts_with("kind=")) {
                return Err(damaged(directory, format!("has a data set but no {WORK}/state")));
            }
            sync(directory)?;
            sync(&directory.join(".."))?;
        }
        let journal = store.recover(state.as_ref().unwrap_or(&State::default()))?;
        let (path, schema) = (directory.join(SCHEMA_FILE), layout::schema());
        if !fs::read(&path).is_ok_and(|found| found == schema) {
            store.replace(&path, &schema)?;
        }
        Ok((store, state, journal))
    }

    fn read_state(&self) -> Result<Option<State>, Error> {
        let path = self.work.join("state");
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(at(&path))?,
        };
        let text = String::from_utf8_lossy(&bytes);
        match text.split_once('\n').filter(|(first, json)| *first == first_line(json)) {
            Some((_, json)) => {
                serde_json::from_str(json).map_err(|why| damaged(&path, format!("cannot be read ({why})")))
            }
            None => Err(damaged(&path, "is damaged, or of a later release")),
        }
    }

    fn recover(&mut self, state: &State) -> Result<Vec<u8>, Error> {
        // The last run may have died between the rename and the sync that makes it last.
        sync(&self.work)?;
        let unmoved = state.appearing.iter().filter(|file| self.part_path(file.number).exists());
        self.move_into_place(&Vec::from_iter(unmoved.copied()))?;
        self.journal = state.journal;
        self.journal_bytes = state.journal_bytes;
        self.parts = state.open.iter().map(|(file, ends)| (file.number, ends.clone())).collect();
        let parts = self.parts.iter().filter_map(|(number, ends)| Some((self.part_path(*number), *ends.last()?)));
        let mut lengths: HashMap<_, _> = parts.collect();
        lengths.extend((self.journal_bytes > 0).then(|| (self.journal_path(), self.journal_bytes)));
        for name in names_in(&self.work)?.iter().filter(|name| name.ends_with(".part") || name.ends_with(".journal")) {
            let path = self.work.join(name);
            if !lengths.contains_key(&path) {
                fs::remove_file(&path).map_err(at(&path))?;
            }
        }
        for (path, length) in lengths {
            if fs::metadata(&path).map_or(0, |found| found.len()) < length {
                return Err(damaged(&path, "is missing or cut short"));
            }
            open(&path).and_then(|file| file.set_len(length)).map_err(at(&path))?;
        }
        let path = self.journal_path();
        if self.journal_bytes > 0 { fs::read(&path).map_err(at(&path)) } else { Ok(Vec::new()) }
    }

    /// What the recording is of, if that has been noted.
    pub(crate) fn selection(&self) -> Result<String, Error> {
        let path = self.work.join("selection");
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
            read => read.map_err(at(&path)),
        }
    }

    /// Starts a recording, in place of any that has no message. That one's notices go, since they may come again.
    pub(crate) fn begin(&mut self, selection: &str, position: Position) -> Result<(), Error> {
        // In this order, so that no position is ever taken for that of another selection, or outlives its notices.
        let state = State { position, journal: self.journal, ..State::default() };
        self.write_state(&state)?;
        self.recover(&state)?;
        let folders = RowKind::all().filter(|kind| kind.is_notice()).map(|kind| self.directory.join(kind.folder()));
        for folder in folders.filter(|folder| folder.exists()) {
            fs::remove_dir_all(&folder).map_err(at(&folder))?;
            sync(&self.directory)?;
        }
        self.replace(&self.work.join("selection"), selection.as_bytes())
    }

    pub(crate) fn run(&mut self, step: Step) -> Result<(), Error> {
        match step {
            Step::Group { file, rows } => {
                self.batch.clear();
                row::decode(&rows, &mut self.batch);
                let path = self.part_path(file.number);
                let ends = self.parts.entry(file.number).or_default();
                self.unsynced.insert(file.number);
                open(&path).and_then(|part| part::append(&part, ends, file.kind, &self.batch)).map_err(at(&path))
            }
            Step::Commit(commit) => {
                let replaced = commit.replaces_journal.then(|| self.journal_path());
                let state = self.prepare(commit)?;
                self.write_state(&state)?;
                self.move_into_place(&state.appearing)?;
                // There may be none, and one that stays is removed by the next run.
                replaced.into_iter().for_each(|path| drop(fs::remove_file(path)));
                Ok(())
            }
        }
    }

    /// Puts on disk all that the returned state names, and changes nothing that the last one does.
    pub(crate) fn prepare(&mut self, commit: Commit) -> Result<State, Error> {
        let Commit { position, next_file, open: open_files, ended, journal, replaces_journal } = commit;
        for file in &ended {
            let (path, ends) = (self.part_path(file.number), self.parts.remove(&file.number).unwrap_or_default());
            open(&path).and_then(|part| part::finish(&part, &ends)).map_err(at(&path))?;
            self.unsynced.insert(file.number);
        }
        if replaces_journal {
            self.journal += 1;
            self.journal_bytes = 0;
        }
        if !journal.is_empty() {
            let path = self.journal_path();
            let append = |file: File| file.write_all_at(&journal, self.journal_bytes).and_then(|()| file.sync_data());
            open(&path).and_then(append).map_err(at(&path))?;
            self.journal_bytes += journal.len() as u64;
        }
        std::mem::take(&mut self.unsynced).into_iter().try_for_each(|number| sync(&self.part_path(number)))?;
        sync(&self.work)?;
        let ends = |file: FileName| (file, self.parts.get(&file.number).cloned().unwrap_or_default());
        let open = open_files.into_iter().map(ends).collect();
        Ok(State {
            position,
            next_file,
            open,
            appearing: ended,
            journal: self.journal,
            journal_bytes: self.journal_bytes,
        })
    }

    pub(crate) fn write_state(&self, state: &State) -> Result<(), Error> {
        let json = serde_json::to_string(state).expect("it has only numbers, names and lists");
        self.replace(&self.work.join("state"), format!("{}\n{json}", first_line(&json)).as_bytes())
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> Result<(), Error> {
        let draft = self.work.join("draft");
        let write = |mut file: File| file.write_all(bytes).and_then(|()| file.sync_data());
        File::create(&draft).and_then(write).and_then(|()| fs::rename(&draft, path)).map_err(at(path))?;
        path.parent().into_iter().try_for_each(sync)
    }

    /// The moves are on disk when it returns, since the next state no longer names these files.
    pub(crate) fn move_into_place(&self, files: &[FileName]) -> Result<(), Error> {
        let paths = Vec::from_iter(files.iter().map(|file| self.directory.join(file.path())));
        let dates = BTreeSet::from_iter(paths.iter().filter_map(|path| path.parent()));
        for date in &dates {
            fs::create_dir_all(date).map_err(at(date))?;
        }
        BTreeSet::from_iter(dates.iter().flat_map(|date| date.ancestors().skip(1).take(2)))
            .into_iter()
            .try_for_each(sync)?;
        for (file, path) in files.iter().zip(&paths) {
            fs::rename(self.part_path(file.number), path).map_err(at(path))?;
        }
        dates.into_iter().try_for_each(sync)
    }

    fn part_path(&self, number: u64) -> PathBuf {
        self.work.join(format!("{number}.part"))
    }

    pub(crate) fn journal_path(&self) -> PathBuf {
        self.work.join(format!("{}.journal", self.journal))
    }
}

fn first_line(json: &str) -> String {
    format!("{FORMAT} {:016x}", xxh3_64(json.as_bytes()))
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

/// Of a file or a directory.
fn sync(path: &Path) -> Result<(), Error> {
    File::open(path).and_then(|file| file.sync_all()).map_err(at(path))
}

fn names_in(directory: &Path) -> Result<Vec<String>, Error> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
    fs::read_dir(directory).and_then(|entries| entries.map(name).collect()).map_err(at(directory))
}
