//! The one graph or heap dump that a path stands for.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hookspot::graph::{GraphFile, Sampled, hprof};

use super::archive::{self, Member};
use super::format::Format;
use super::gunzip::Gunzip;
use super::unpacked::Unpacked;
use crate::cli::headroom::{self, Disk, temporary};
use crate::cli::output;

const NEITHER: &str = "it is neither a hookspot graph nor a heap dump";
/// The room that a folder must have to be tried for a file of unknown size.
const LEAST_ROOM: u64 = 16 << 20;
/// How many of several dumps are named.
const MOST_NAMED: usize = 10;

/// What the graph of a heap dump is to keep of the objects' contents.
#[derive(Clone, Copy)]
pub struct Contents {
    pub names: bool,
    pub hashes: bool,
    pub sampled: Option<Sampled>,
}

pub struct Input {
    /// In a folder, the file that was chosen.
    pub path: PathBuf,
    file: File,
    member: Member,
}

impl Input {
    /// `-` is standard input. What comes through a pipe is kept in a temporary file that has no name.
    pub fn find(path: &Path) -> Result<Self> {
        let mut file = if path == Path::new("-") {
            ensure!(!io::stdin().is_terminal(), "standard input is a terminal");
            File::from(io::stdin().as_fd().try_clone_to_owned()?)
        } else {
            let kind = path.metadata()?.file_type();
            if kind.is_dir() {
                return Self::in_folder(path);
            }
            ensure!(kind.is_file() || kind.is_fifo(), "it is not a regular file");
            File::open(path)?
        };
        if !file.metadata()?.is_file() {
            let (format, start) = Format::read(&mut file)?;
            ensure!(format.is_some(), NEITHER);
            file = keep(&mut start.chain(file))?;
        }
        let members = members(&file)?;
        let advice = "unpack the one that you want";
        let member = only(members, |it| (it.format, it.name.clone()), advice)?;
        Ok(Self { path: path.into(), file, member: member.context(NEITHER)? })
    }

    fn in_folder(folder: &Path) -> Result<Self> {
        let mut paths = Vec::from_iter(fs::read_dir(folder)?.flatten().map(|entry| entry.path()));
        let is_library =
            |path: &Path| path.extension().is_some_and(|it| it == "jar" || it == "war");
        paths.retain(|path| path.is_file() && !is_library(path));
        paths.sort();
        // A file that cannot be read is no reason to refuse the dump beside it.
        let found = paths.iter().flat_map(|path| {
            let members = File::open(path).and_then(|file| members(&file)).unwrap_or_default();
            members.into_iter().map(move |member| (path, member))
        });
        let describe = |(path, member): &(&PathBuf, Member)| {
            let file = path.file_name().unwrap_or_default().display();
            let within = if member.name.is_empty() { "" } else { " in " };
            (member.format, format!("{}{within}{file}", member.name))
        };
        let (path, member) = only(found.collect(), describe, "name one")?
            .context("the folder has no heap dump and no graph")?;
        output::warn(format_args!("reading {}", path.display()));
        Ok(Self { path: path.clone(), file: File::open(path)?, member })
    }

    pub fn is_graph(&self) -> bool {
        self.member.format == Format::Graph
    }

    pub fn graph(self, contents: Contents) -> Result<GraphFile> {
        let is_packed = self.member.layers.iter().any(|&it| it != Format::Tar);
        let file = match self.is_graph() {
            true if self.member.layers.is_empty() => self.file,
            true => keep(&mut Unpacked::new(self.file, self.member)?)?,
            false => {
                let room = self.file.metadata()?.len() / if is_packed { 1 } else { 5 };
                let (mut graph, folder) = temporary(room)?;
                self.convert(contents, &mut graph, Disk::of(&folder)?.in_memory)?;
                graph
            }
        };
        Ok(GraphFile::from_file(file)?)
    }

    /// Writes the graph of a heap dump. `to_memory` says that what is written takes memory too.
    pub fn convert(self, contents: Contents, out: &mut dyn Write, to_memory: bool) -> Result<()> {
        let Self { path, mut file, member } = self;
        let memory = headroom::spare().map_or(u64::MAX, |it| it.0) / if to_memory { 2 } else { 1 };
        let Contents { names, hashes, sampled } = contents;
        let options = hprof::Options { names, hashes, sampled, memory };
        file.rewind()?;
        let converted = match member.layers[..] {
            [] => hprof::convert(file, options, out),
            [Format::Gzip] => hprof::convert(Gunzip::new(file), options, out),
            _ => {
                let mut dump = Unpacked::new(file, member)?;
                hprof::convert(&mut dump, options, out).and_then(|()| Ok(dump.verify()?))
            }
        };
        match converted {
            Err(hprof::Error::OutOfMemory) => bail!(
                "the heap dump needs more than the {} of memory that can be spared here; \
                 copy it to a machine with more",
                output::size(memory)
            ),
            Err(error @ hprof::Error::CutShort) if path.with_added_extension("p0").exists() => {
                bail!(
                    "{error}; {}.p0 has objects, but the JVM was killed before it wrote out their classes",
                    path.display()
                )
            }
            other => Ok(other?),
        }
    }
}

/// If the file is cut short, those that begin before that.
fn members(file: &File) -> io::Result<Vec<Member>> {
    let mut found = Vec::new();
    let walked = archive::each_member(file, false, &mut |member, _| {
        found.push(member.clone());
        Ok(true)
    });
    match walked {
        Err(error) if error.kind() != ErrorKind::UnexpectedEof || found.is_empty() => Err(error),
        _ => Ok(found),
    }
}

/// The only heap dump, or where there is none the only graph. `describe` gives a format and a name.
fn only<T>(
    mut found: Vec<T>,
    describe: impl Fn(&T) -> (Format, String),
    advice: &str,
) -> Result<Option<T>> {
    let is_dump = |it: &T| describe(it).0 == Format::Dump;
    let has_dump = found.iter().any(is_dump);
    found.retain(|it| is_dump(it) == has_dump);
    if found.len() > 1 {
        let names =
            Vec::from_iter(found.iter().take(MOST_NAMED).map(|it| describe(it).1)).join(", ");
        let more = if found.len() > MOST_NAMED { " and others" } else { "" };
        let what = if has_dump { "heap dumps" } else { "graphs" };
        bail!("it has {} {what}: {names}{more}; {advice}", found.len());
    }
    Ok(found.pop())
}

/// Copies all of `source` to a temporary file, which may take half of the room that there is.
fn keep(source: &mut dyn Read) -> Result<File> {
    let (mut file, folder) = temporary(LEAST_ROOM)?;
    let room = Disk::of(&folder)?.free / 2;
    ensure!(
        io::copy(&mut source.take(room), &mut file)? < room,
        "it has more than the {} that can be spared in {}; set TMPDIR to a folder with more room",
        output::size(room),
        folder.display()
    );
    Ok(file)
}
