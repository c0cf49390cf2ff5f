//! Writes a recording.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::census::Census;
use super::claim::{self, Claimed};
use super::entry::{Entry, Origin};
use super::names::Dictionary;
use super::thin::{Contents, Placed, Plan};
use super::{encode, frame, limits, tag};

/// Thinning leaves the file at this share of its cap, so that it is rare.
const THINNED_PERCENT: u64 = 70;
/// Names take up to three times their size on disk in the reader, which has a limit for them.
const NAME_BYTES: u64 = limits::MEMORY_BYTES as u64 / 3;

/// Appends entries to a recording, and keeps it within its size.
pub struct Writer {
    wanted: PathBuf,
    path: PathBuf,
    file: File,
    /// Whether the file was there before, empty.
    adopted: bool,
    /// The file header and the origin.
    header: Vec<u8>,
    max_size: u64,
    contents: Contents,
    dictionary: Dictionary,
    last_number: u64,
    /// After thinning has failed, when to try again.
    retry_at: Option<Instant>,
}

impl Writer {
    /// Starts a recording at `path` or, if that is taken, under a numbered name beside it.
    pub fn create(path: impl AsRef<Path>, origin: &Origin, max_size: u64) -> io::Result<Self> {
        let wanted = std::path::absolute(path)?;
        let mut header = frame::file_header();
        frame::put(&mut header, frame::ORIGIN, &serde_json::to_vec(origin)?)?;
        if header.len() as u64 > max_size {
            return Err(too_small());
        }
        let Claimed { file, path, adopted } = claim::claim(&wanted)?;
        file.write_all_at(&header, 0).inspect_err(|_| drop(fs::remove_file(&path)))?;
        Ok(Self {
            wanted,
            path,
            file,
            adopted,
            contents: Contents { len: header.len() as u64, ..Contents::default() },
            header,
            max_size,
            dictionary: Dictionary::default(),
            last_number: 0,
            retry_at: None,
        })
    }

    /// The absolute path of the file. It can change after a rotation.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The number of the latest snapshot written, or 0.
    pub fn last_number(&self) -> u64 {
        self.last_number
    }

    /// Changes the cap, from the next append on.
    pub fn set_max_size(&mut self, max_size: u64) {
        self.max_size = max_size;
    }

    /// Hands one entry to the operating system. After an error the file is as it was, or thinner.
    pub fn append(&mut self, entry: &Entry) -> io::Result<()> {
        self.ensure_file()?;
        if let Entry::Census(census) = entry {
            let first_new = self.dictionary.next_id();
            return self
                .append_census(census)
                .inspect_err(|_| self.dictionary.retain(|id| id < first_new));
        }
        let (tag, payload) = tag::encode(entry)?;
        let mut bytes = Vec::new();
        frame::put(&mut bytes, tag, &payload)?;
        self.write(&bytes, &[])?;
        let counts = self.contents.records.entry(tag).or_default();
        counts.written += 1;
        counts.present += 1;
        counts.bytes += bytes.len() as u64;
        Ok(())
    }

    /// Starts a new file if this one was deleted, moved or cut. State records are carried over, as
    /// far as they still exist. `append` calls this itself.
    pub fn ensure_file(&mut self) -> io::Result<()> {
        let ours = self.file.metadata()?;
        let moved = match fs::symlink_metadata(&self.path) {
            Ok(found) => !claim::same_file(&found, &ours),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        if !moved && ours.len() >= self.contents.len {
            return Ok(());
        }
        // A file that was emptied in place can then be claimed again.
        let _ = self.file.unlock();
        let Claimed { file, path, adopted } = claim::claim(&self.wanted)?;
        let old = (&self.file, ours.len().min(self.contents.len));
        let copied = Plan::default().copy(&self.header, old, &self.contents, &file);
        self.contents = copied.inspect_err(|_| drop(file.set_len(0)))?;
        self.dictionary.retain(|_| false);
        (self.file, self.path, self.adopted) = (file, path, adopted);
        Ok(())
    }

    /// Whether the file holds no entry but readings of the process's memory.
    pub fn is_empty(&self) -> bool {
        let mut records =
            self.contents.records.iter().filter(|it| *it.0 != tag::Tag::Process as u8);
        self.contents.snapshots.is_empty() && records.all(|(_, counts)| counts.written == 0)
    }

    /// Deletes the file, or empties it again if someone else made it.
    pub fn discard(self) -> io::Result<()> {
        if self.adopted {
            self.file.set_len(0)
        } else if claim::same_file(&fs::symlink_metadata(&self.path)?, &self.file.metadata()?) {
            fs::remove_file(&self.path)
        } else {
            Ok(())
        }
    }

    fn append_census(&mut self, census: &Census) -> io::Result<()> {
        let encoded = encode::census(census, self.last_number + 1, &mut self.dictionary)?;
        self.write(&encoded.frames, &encoded.used)?;
        self.last_number += 1;
        self.dictionary.trim(&encoded.used);
        let len = encoded.frames.len() - encoded.name_bytes;
        let earliest = self.contents.snapshots.last().map_or(0, |s| s.time_ms.saturating_add(1));
        self.contents.name_bytes += encoded.name_bytes as u64;
        self.contents.snapshots.push(Placed {
            offset: self.contents.len - len as u64,
            time_ms: census.summary.time_ms.max(earliest),
            len: len as u32,
            has_holders: census.holders.is_some(),
        });
        Ok(())
    }

    /// Appends frames that use the names `needed`.
    fn write(&mut self, bytes: &[u8], needed: &[u64]) -> io::Result<()> {
        let more = bytes.len() as u64;
        if self.contents.len + more > self.max_size
            || self.contents.snapshots.len() >= limits::SNAPSHOTS
            || self.contents.name_bytes > NAME_BYTES
        {
            self.make_room(more, needed)?;
        }
        let end = self.contents.len;
        self.file.write_all_at(bytes, end).inspect_err(|_| drop(self.file.set_len(end)))?;
        self.contents.len += more;
        Ok(())
    }

    fn make_room(&mut self, more: u64, needed: &[u64]) -> io::Result<()> {
        let started = Instant::now();
        if self.retry_at.is_some_and(|time| started < time) {
            return Err(io::Error::other("the recording is full, and thinning it has just failed"));
        }
        let mut name = self.path.clone().into_os_string();
        name.push(".thinning");
        let temporary = PathBuf::from(name);
        self.thin(&temporary, more, needed).inspect_err(|_| {
            let _ = fs::remove_file(&temporary);
            // Each try reads the whole file: one that keeps failing must not keep a core busy.
            self.retry_at = Some(Instant::now() + 20 * started.elapsed());
        })
    }

    /// Replaces the file with a thinner copy. Readers that have the old one open keep it.
    fn thin(&mut self, temporary: &Path, more: u64, needed: &[u64]) -> io::Result<()> {
        let spare = self.max_size.checked_sub(more).ok_or_else(too_small)?;
        let room = spare.min(self.contents.len) * THINNED_PERCENT / 100;
        let room = room.saturating_sub(self.header.len() as u64);
        let _ = fs::remove_file(temporary);
        let file = claim::create(temporary)?;
        let plan = Plan::new(&self.file, &self.contents, room, needed)?;
        let old = (&self.file, self.contents.len);
        let contents = plan.copy(&self.header, old, &self.contents, &file)?;
        if contents.len > spare {
            return Err(too_small());
        }
        // Or a power cut could leave the new name with none of the data.
        file.sync_data()?;
        if !claim::same_file(&fs::symlink_metadata(&self.path)?, &self.file.metadata()?) {
            return Err(io::Error::other("the recording was replaced while it was being thinned"));
        }
        fs::rename(temporary, &self.path)?;
        self.dictionary.retain(|id| plan.keeps_name(id));
        (self.file, self.contents) = (file, contents);
        Ok(())
    }
}

fn too_small() -> io::Error {
    let option = crate::spelling::option("max-size");
    io::Error::other(format!("{option} is too small for what has to be recorded; raise it"))
}
