//! What a file is, by how it starts and whatever its name.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use hookspot::graph::{self, hprof};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Graph,
    /// That of any JVM, even if it can only be named.
    Dump,
    Gzip,
    Xz,
    Zstd,
    Bzip2,
    Tar,
    Zip,
}

impl Format {
    /// Gives the bytes that it has read too. An error after enough of them is left for the next read.
    pub fn read(source: &mut dyn Read) -> io::Result<(Option<Self>, Vec<u8>)> {
        let mut start = Vec::new();
        let read = source.take(512).read_to_end(&mut start);
        let format = Self::of(&start);
        if format.is_none() {
            read?;
        }
        Ok((format, start))
    }

    fn of(start: &[u8]) -> Option<Self> {
        let is_tar = start.get(257..262) == Some(b"ustar");
        Some(match start {
            _ if start.starts_with(graph::MAGIC) => Self::Graph,
            _ if start.starts_with(hprof::MAGIC) || start.starts_with(hprof::OPENJ9_MAGIC) => {
                Self::Dump
            }
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            // The second is a frame to be skipped, as `pzstd` writes.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [b'P', b'K', 3, 4, ..] => Self::Zip,
            _ if is_tar => Self::Tar,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            _ => return None,
        })
    }
}

/// Whether it is a regular file that is a graph or a heap dump, or may have one packed in it.
pub fn is_input_file(path: &Path) -> bool {
    let format = || Format::read(&mut File::open(path).ok()?).ok()?.0;
    path.is_file() && format().is_some()
}

/// The same, or a pipe, `-` or a folder. No recording comes in those ways.
pub fn is_input(path: &Path) -> bool {
    let is_indirect = path.metadata().is_ok_and(|it| it.is_dir() || it.file_type().is_fifo());
    path == Path::new("-") || is_indirect || is_input_file(path)
}
