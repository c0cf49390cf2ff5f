//! Reads a recording.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use super::census::Census;
use super::decode::{Counts, Decoder};
use super::entry::{Entry, Origin};
use super::error::Error;
use super::frame::{self, Frame, Frames};
use super::names::{self, Name, Names};
use super::process::Process;
use super::snapshot::{Sections, Snapshot};
use super::tag::Tag;
use super::{limits, tag};

/// A recording as it was when it was opened. Censuses stay in the file until they are asked for.
pub struct Recording {
    file: File,
    len: u64,
    index: Index,
    warnings: Vec<String>,
}

/// What one pass over the file finds.
struct Index {
    origin: Option<Origin>,
    names: Names,
    snapshots: Vec<Snapshot>,
    head_bytes: usize,
    /// Records in the file, by tag.
    present: [u64; 256],
    /// Records that the writer dropped, by tag.
    dropped: [u64; 256],
}

impl Recording {
    /// Opens a recording, which may still be growing, and checks every record in it. Damage is no
    /// error: what is whole can be read, and [`warnings`](Self::warnings) tells of the rest.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        // Without the flag, opening a FIFO would wait for a writer.
        let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        let len = check_header(&file)?;
        let mut index = Index {
            origin: None,
            names: Names::default(),
            snapshots: Vec::new(),
            head_bytes: 0,
            present: [0; 256],
            dropped: [0; 256],
        };
        let mut frames = Frames::new(&file, frame::START, len);
        let mut malformed = 0;
        while let Some(frame) = frames.next()? {
            match index.add(&frame) {
                Err(Error::Malformed) => malformed += frame.bytes.len() as u64,
                other => other?,
            }
        }
        let mut warnings = Vec::new();
        let (damaged, tail) = (frames.damaged + malformed, len - frames.whole_end);
        if damaged > 0 {
            warnings.push(format!("the recording is damaged: {damaged} bytes were skipped"));
        }
        if frames.gave_up() {
            warnings.push(format!("the last {tail} bytes are too damaged to search for records"));
        } else if tail > 0 || len == frame::START {
            warnings.push(format!(
                "the recording is cut short or damaged: its last {tail} bytes are no whole record"
            ));
        }
        Ok(Self { file, len, index, warnings })
    }

    /// The JVM that it is of, unless that record is damaged.
    pub fn origin(&self) -> Option<&Origin> {
        self.index.origin.as_ref()
    }

    /// What is wrong with the file, in words for the user.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Every whole snapshot, oldest first. Thinning leaves gaps in their numbers.
    pub fn snapshots(&self) -> &[Snapshot] {
        &self.index.snapshots
    }

    /// Reads the census of one of [`snapshots`](Self::snapshots).
    pub fn census(&self, snapshot: &Snapshot) -> Result<Census, Error> {
        self.decode(snapshot, |decoder| decoder.census(snapshot))
    }

    /// Reads the class counts alone.
    #[doc(hidden)]
    pub fn counts(&self, snapshot: &Snapshot) -> Result<Counts, Error> {
        self.decode(snapshot, |decoder| decoder.counts(snapshot))
    }

    /// The text of a name from this recording's [`counts`](Self::counts).
    #[doc(hidden)]
    pub fn text(&self, name: Name) -> &str {
        self.index.names.text(name)
    }

    /// The entries of one kind, oldest first.
    pub fn entries(&self, tag: Tag) -> impl Iterator<Item = Result<Entry, Error>> + '_ {
        self.entries_after(tag, 0)
    }

    /// The entries of one kind that followed the first `seen` ever written. To follow a growing
    /// file, open it again and pass what [`written`](Self::written) gave the last time.
    pub fn entries_after(
        &self,
        tag: Tag,
        seen: u64,
    ) -> impl Iterator<Item = Result<Entry, Error>> + '_ {
        let mut skip = seen.saturating_sub(self.dropped(tag));
        let mut left = self.index.present[tag as usize].saturating_sub(skip);
        let mut frames = Frames::new(&self.file, frame::START, self.len);
        std::iter::from_fn(move || {
            while left > 0 {
                match frames.next().transpose()? {
                    Ok(frame) if tag::current(frame.tag) != tag as u8 => {}
                    Ok(_) if skip > 0 => skip -= 1,
                    Ok(frame) => {
                        left -= 1;
                        return Some(tag::decode(frame.tag, frame.payload));
                    }
                    Err(error) => {
                        left = 0;
                        return Some(Err(error.into()));
                    }
                }
            }
            None
        })
    }

    /// The readings of the process's memory, oldest first. One that cannot be read is left out.
    pub fn processes(&self) -> impl Iterator<Item = Process> + '_ {
        self.entries(Tag::Process).filter_map(|entry| match entry {
            Ok(Entry::Process(process)) => Some(process),
            _ => None,
        })
    }

    /// How many entries of one kind were ever written, the dropped ones included.
    pub fn written(&self, tag: Tag) -> u64 {
        self.dropped(tag).saturating_add(self.index.present[tag as usize])
    }

    /// How many of the oldest entries of one kind are gone, to keep within `max-size` or because
    /// the file was rotated.
    pub fn dropped(&self, tag: Tag) -> u64 {
        self.index.dropped[tag as usize]
    }

    fn decode<T>(
        &self,
        snapshot: &Snapshot,
        read: impl FnOnce(&mut Decoder) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut frames = Frames::new(&self.file, snapshot.place.0, snapshot.place.1);
        let frame = frames.next()?.ok_or(Error::Malformed)?;
        read(&mut Decoder::new(frame.payload, &self.index.names)?)
    }
}

/// Returns the length of the file.
fn check_header(file: &File) -> Result<u64, Error> {
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() < frame::START {
        return Err(Error::NotARecording);
    }
    let (mut magic, mut version) = ([0; 8], [0; 4]);
    file.read_exact_at(&mut magic, 0)?;
    file.read_exact_at(&mut version, 8)?;
    match (&magic, u32::from_le_bytes(version)) {
        (frame::MAGIC, frame::VERSION) => Ok(metadata.len()),
        // Text that happens to start with the magic has no small number after it.
        (frame::MAGIC, version @ 2..=0xffff) => Err(Error::NewerFormat(version)),
        _ => Err(Error::NotARecording),
    }
}

impl Index {
    fn add(&mut self, frame: &Frame) -> Result<(), Error> {
        self.present[usize::from(tag::current(frame.tag))] += 1;
        match frame.tag {
            frame::ORIGIN if self.origin.is_some() => {
                return Err(Error::PastLimit("it holds two recordings, one after the other"));
            }
            frame::ORIGIN if frame.payload.len() > limits::JSON_BYTES => {
                return Err(Error::Malformed);
            }
            frame::ORIGIN => {
                self.origin =
                    serde_json::from_slice(frame.payload).map_err(|_| Error::Malformed)?;
            }
            frame::NAMES => {
                for (id, text) in names::definitions(frame.payload) {
                    self.names.add(id, text);
                    self.check_memory()?;
                }
            }
            frame::SNAPSHOT => self.add_snapshot(frame)?,
            frame::DROPPED => {
                let (tag, count): (u8, u64) =
                    postcard::from_bytes(frame.payload).map_err(|_| Error::Malformed)?;
                self.dropped[usize::from(tag::current(tag))] = count;
            }
            _ => {}
        }
        Ok(())
    }

    fn add_snapshot(&mut self, frame: &Frame) -> Result<(), Error> {
        let sections = Sections::split(frame.payload)?;
        let mut snapshot = sections.head()?;
        if self.snapshots.last().is_some_and(|last| last.number >= snapshot.number) {
            return Err(Error::Malformed);
        }
        if self.snapshots.len() == limits::SNAPSHOTS {
            return Err(Error::PastLimit("it has more than 100,000 snapshots"));
        }
        snapshot.place = (frame.offset, frame.offset + frame.bytes.len() as u64);
        self.snapshots.push(snapshot);
        self.head_bytes += sections.head_len();
        self.check_memory()
    }

    fn check_memory(&self) -> Result<(), Error> {
        if self.names.memory() + self.head_bytes > limits::MEMORY_BYTES {
            return Err(Error::PastLimit("its names and summaries take more than 256 MiB"));
        }
        Ok(())
    }
}
