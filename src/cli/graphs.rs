//! Opens a file as a graph, be it one or a heap dump.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use hookspot::graph::{self, GraphFile, hprof};

use super::headroom::{self, Disk, Memory};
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
            "{error}; the JVM left its objects in parts, so join them with \
             `cat {0} {0}.p* > joined.hprof`",
            path.display()
        ),
        other => Ok(other?),
    }
}

/// The contents of a gzip file, which are sought by unpacking what comes before.
struct Gunzip {
    decoder: MultiGzDecoder<BufReader<File>>,
    offset: u64,
}

impl Gunzip {
    fn new(file: File) -> Self {
        Self { decoder: MultiGzDecoder::new(BufReader::with_capacity(256 << 10, file)), offset: 0 }
    }
}

impl Read for Gunzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).inspect(|&len| self.offset += len as u64)
    }
}

impl Seek for Gunzip {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(to) = to else { return Err(io::ErrorKind::Unsupported.into()) };
        if to < self.offset {
            let mut file = self.decoder.get_ref().get_ref().try_clone()?;
            file.rewind()?;
            *self = Self::new(file);
        }
        let ahead = to - self.offset;
        let mut skipped = BufReader::with_capacity(ahead.min(256 << 10) as usize, self.take(ahead));
        while let len @ 1.. = skipped.fill_buf()?.len() {
            skipped.consume(len);
        }
        Ok(self.offset)
    }
}
