//! Opens a file as a graph, be it one or a heap dump.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::GzDecoder;
use hookspot::analysis::dominators::{self, Tree};
use hookspot::graph::{self, GraphFile, hprof};
use hookspot::memory::Memory;

use super::headroom::{self, Disk};
use super::output;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Graph,
    Hprof,
    GzippedHprof,
}

impl Format {
    /// By how the file starts.
    pub fn of(path: &Path) -> Option<Self> {
        let (file, mut start) = (path.is_file().then(|| File::open(path).ok())??, [0; 32]);
        let len = file.read_at(&mut start, 0).ok()?;
        let magics: [(&[u8], _); 3] = [
            (graph::MAGIC, Self::Graph),
            (hprof::MAGIC, Self::Hprof),
            (b"\x1f\x8b", Self::GzippedHprof),
        ];
        magics.into_iter().find(|it| start[..len].starts_with(it.0)).map(|it| it.1)
    }
}

/// A heap dump is converted to a temporary file that has no name, with `names` as for `--names`.
pub fn open(path: &Path, names: bool) -> Result<GraphFile> {
    let opened = || {
        let (file, format) = recognise(path)?;
        let room = match format {
            Format::Graph => return Ok(GraphFile::from_file(file)?),
            Format::Hprof => file.metadata()?.len() / 5,
            Format::GzippedHprof => file.metadata()?.len(),
        };
        let (mut graph, folder) = temporary(room)?;
        convert(path, names, &mut graph, Disk::of(&folder)?.in_memory)?;
        anyhow::Ok(GraphFile::from_file(graph)?)
    };
    opened().with_context(|| format!("cannot read {}", path.display()))
}

/// The advice when there is no memory for an analysis.
pub const ELSEWHERE: &str = "copy the file to a machine with more, and run the command there";

/// Stops with advice, before it allocates, if the memory cannot be spared.
pub fn dominators(file: &GraphFile) -> Result<Tree> {
    headroom::require(dominators::memory_needed(file), "the analysis", ELSEWHERE)?;
    Ok(Tree::build(file)?)
}

/// A file with no name in a folder that has that much room, and the folder.
pub fn temporary(room: u64) -> Result<(File, PathBuf)> {
    let folder = headroom::scratch_folder(room)?;
    let file = tempfile::tempfile_in(&folder)
        .with_context(|| format!("cannot make a temporary file in {}", folder.display()))?;
    Ok((file, folder))
}

pub fn recognise(path: &Path) -> Result<(File, Format)> {
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    let file = File::open(path)?;
    Ok((file, Format::of(path).context("it is neither a hookspot graph nor a heap dump")?))
}

/// Writes the graph of a heap dump. `to_memory` says that what is written takes memory too.
pub fn convert(path: &Path, names: bool, out: &mut dyn Write, to_memory: bool) -> Result<()> {
    let memory = Memory::now().map_or(u64::MAX, |it| it.free) / if to_memory { 2 } else { 1 };
    let options = hprof::Options { names, memory };
    let converted = match recognise(path)? {
        (_, Format::Graph) => bail!("it is a graph already"),
        (file, Format::Hprof) => hprof::convert(file, options, out),
        (file, Format::GzippedHprof) => hprof::convert(Gunzip::new(file), options, out),
    };
    match converted {
        Err(hprof::Error::OutOfMemory) => bail!(
            "the heap dump needs more than the {} of memory that can be spared here; \
             copy it to a machine with more",
            output::size(memory)
        ),
        Err(error @ hprof::Error::CutShort) if path.with_added_extension("p0").exists() => bail!(
            "{error}; {}.p0 has objects, but the JVM was killed before it wrote out their classes",
            path.display()
        ),
        other => Ok(other?),
    }
}

/// The contents of a gzip file. HotSpot writes a member for each megabyte, so a seek unpacks little.
struct Gunzip {
    /// Absent only after an error.
    member: Option<GzDecoder<BufReader<File>>>,
    offset: u64,
    /// Where members start, in the contents and in the file.
    starts: Vec<(u64, u64)>,
}

impl Gunzip {
    const BUFFER: usize = 256 << 10;

    fn new(file: File) -> Self {
        let member = Some(GzDecoder::new(BufReader::with_capacity(Self::BUFFER, file)));
        Self { member, offset: 0, starts: vec![(0, 0)] }
    }

    fn file(&mut self) -> io::Result<BufReader<File>> {
        Ok(self.member.take().ok_or(io::ErrorKind::InvalidData)?.into_inner())
    }
}

impl Read for Gunzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let member = self.member.as_mut().ok_or(io::ErrorKind::InvalidData)?;
            let len = member.read(buffer)?;
            self.offset += len as u64;
            if len > 0 || buffer.is_empty() || member.get_mut().fill_buf()?.is_empty() {
                return Ok(len);
            }
            let mut file = self.file()?;
            if self.starts.last().is_some_and(|last| self.offset > last.0 + Self::BUFFER as u64) {
                self.starts.push((self.offset, file.stream_position()?));
            }
            self.member = Some(GzDecoder::new(file));
        }
    }
}

impl Seek for Gunzip {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(to) = to else { return Err(io::ErrorKind::Unsupported.into()) };
        let (start, in_file) = self.starts[self.starts.partition_point(|it| it.0 <= to) - 1];
        if !(start..=to).contains(&self.offset) {
            let mut file = self.file()?;
            file.seek(SeekFrom::Start(in_file))?;
            (self.member, self.offset) = (Some(GzDecoder::new(file)), start);
        }
        let ahead = to - self.offset;
        io::copy(&mut self.take(ahead), &mut io::sink())?;
        Ok(self.offset)
    }
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;

    #[test]
    fn gzip_members_are_joined_and_sought() {
        let contents: Vec<u8> = (0..300_000u32).flat_map(u32::to_be_bytes).collect();
        let mut file = tempfile::tempfile().unwrap();
        for member in [&[][..]].into_iter().chain(contents.chunks(100_000)) {
            let mut gzip = GzEncoder::new(&file, Compression::fast());
            gzip.write_all(member).and_then(|()| gzip.try_finish()).unwrap();
        }
        file.rewind().unwrap();
        let (mut gunzip, mut read) = (Gunzip::new(file), Vec::new());
        gunzip.read_to_end(&mut read).unwrap();
        assert!(read == contents && gunzip.starts.len() == 4);
        for number in [7, 8, 74_999, 75_000, 299_999, 160_000, 0u32] {
            let mut bytes = [0; 4];
            gunzip.seek(SeekFrom::Start(4 * u64::from(number))).unwrap();
            gunzip.read_exact(&mut bytes).unwrap();
            assert_eq!(bytes, number.to_be_bytes());
        }
    }
}
