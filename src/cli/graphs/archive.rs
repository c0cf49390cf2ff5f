//! Goes through the graphs and heap dumps in a file that may be compressed, an archive, or both.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;

use super::format::Format;
use super::zstd::Unzstd;
use crate::cli::headroom;
use crate::cli::output;

/// A file may unpack to so many bytes, and so many times its size besides. No gzip file comes near.
const LEAST_LIMIT: u64 = 16 << 30;
const MOST_RATIO: u64 = 2000;
/// How many wrappings may lie within each other.
const MOST_LAYERS: usize = 4;
/// The most memory that a decompressor may ask for.
const MOST_WINDOW: u64 = 2 << 30;
/// The most bytes between two members of a tar file.
const MOST_HEADER: u64 = 1 << 20;
const BUFFER: usize = 128 << 10;

/// A graph or a heap dump, as it is found.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub format: Format,
    /// Its path in an archive, or empty.
    pub name: String,
    /// What it is wrapped in, from the outside in.
    pub layers: Vec<Format>,
}

/// Gets each with its contents, and says whether to go on.
type Visit<'a> = &'a mut dyn FnMut(&Member, &mut dyn Read) -> io::Result<bool>;

/// Fails with [`ErrorKind::UnexpectedEof`] if the file is cut short. With `verify`, whatever
/// is left of a compressed stream is read too, since its checksum comes last.
pub fn each_member(file: &File, verify: bool, visit: Visit) -> io::Result<()> {
    let limit = file.metadata()?.len().saturating_mul(MOST_RATIO).saturating_add(LEAST_LIMIT);
    within(limit, file, verify, visit)
}

fn within(limit: u64, file: &File, verify: bool, visit: Visit) -> io::Result<()> {
    let (left, has_ended) = (Cell::new(Some(limit)), Cell::new(false));
    let window = headroom::spare().map_or(u64::MAX, |it| it.0 / 4).min(MOST_WINDOW);
    let member = Member { format: Format::Dump, name: String::new(), layers: Vec::new() };
    let mut walk = Walk { left: &left, window, verify, member, visit };
    let start = || Cursor { file, offset: 0, has_ended: &has_ended };
    let walked = match Format::read(&mut start())?.0 {
        Some(Format::Zip) => walk.zip(start()),
        _ => {
            has_ended.set(false);
            walk.stream(&mut start()).map_err(|error| match has_ended.get() {
                true => io::Error::new(ErrorKind::UnexpectedEof, "it is cut short"),
                false => error,
            })
        }
    };
    match walked {
        Err(_) if left.get().is_none() => Err(io::Error::other(format!(
            "it unpacks to more than {}, the limit for a file of its size; unpack it yourself",
            output::size(limit)
        ))),
        Err(error)
            if error.kind() != ErrorKind::UnexpectedEof && !walk.member.layers.is_empty() =>
        {
            Err(io::Error::other(format!("it cannot be unpacked: {error}")))
        }
        walked => walked.map(drop),
    }
}

struct Walk<'a> {
    /// How much more may be unpacked. `None` once that has been exceeded.
    left: &'a Cell<Option<u64>>,
    window: u64,
    verify: bool,
    /// Where the walk is.
    member: Member,
    visit: Visit<'a>,
}

impl Walk<'_> {
    /// Like the next two, it says whether to go on.
    fn stream(&mut self, source: &mut dyn Read) -> io::Result<bool> {
        let (format, start) = Format::read(source)?;
        let Some(format) = format.filter(|_| self.member.layers.len() <= MOST_LAYERS) else {
            return Ok(true);
        };
        let mut whole = BufReader::with_capacity(BUFFER, start.chain(source));
        let decoder: Box<dyn Read> = match format {
            Format::Graph | Format::Dump => {
                self.member.format = format;
                return (self.visit)(&self.member, &mut whole);
            }
            Format::Tar => return self.tar(&mut whole),
            // Its list of members is at its end, where a stream cannot go first.
            Format::Zip => return Ok(true),
            Format::Gzip => Box::new(MultiGzDecoder::new(whole)),
            Format::Xz => {
                Box::new(XzReader::new_mem_limit(whole, true, (self.window >> 10) as u32))
            }
            Format::Zstd => Box::new(Unzstd::new(whole, self.window)),
            Format::Bzip2 => Box::new(MultiBzDecoder::new(whole)),
        };
        let mut contents = Counted(decoder, self.left);
        self.member.layers.push(format);
        let goes_on = self.stream(&mut contents)?;
        if self.verify && !goes_on {
            io::copy(&mut contents, &mut io::sink())?;
        }
        self.member.layers.pop();
        Ok(goes_on)
    }

    fn tar(&mut self, source: &mut dyn Read) -> io::Result<bool> {
        self.member.layers.push(Format::Tar);
        // The library reads the long name of a member whole, before it says how large that is.
        let room = Cell::new(Some(MOST_HEADER));
        for entry in tar::Archive::new(Counted(source, &room)).entries()? {
            let mut entry = entry?;
            room.set(Some(entry.size().saturating_add(MOST_HEADER)));
            self.enter(String::from_utf8_lossy(&entry.path_bytes()).into(), entry.size())?;
            if !self.stream(&mut entry)? {
                return Ok(false);
            }
            io::copy(&mut entry, &mut io::sink())?;
            room.set(Some(MOST_HEADER));
        }
        self.member.layers.pop();
        Ok(true)
    }

    fn zip(&mut self, source: Cursor) -> io::Result<bool> {
        self.member.layers.push(Format::Zip);
        let mut zip = zip::ZipArchive::new(BufReader::new(source)).map_err(io::Error::other)?;
        for index in 0..zip.len() {
            let name = zip.name_for_index(index).and_then(Result::ok).unwrap_or_default().into();
            let entry = zip.by_index(index).map_err(io::Error::other)?;
            self.enter(name, entry.size())?;
            if !self.stream(&mut Counted(entry, self.left))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A member that says that it is too large is refused at once.
    fn enter(&mut self, name: String, size: u64) -> io::Result<()> {
        self.member.name = name;
        self.left.set(self.left.get().filter(|&left| size <= left));
        self.left.get().map(drop).ok_or(ErrorKind::FileTooLarge.into())
    }
}

/// What a decompressor gives, which is taken from the limit.
struct Counted<'a, R>(R, &'a Cell<Option<u64>>);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(buffer)?;
        self.1.set(self.1.get().and_then(|left| left.checked_sub(len as u64)));
        self.1.get().map(|_| len).ok_or(ErrorKind::FileTooLarge.into())
    }
}

/// A place in a file that others may be reading too.
struct Cursor<'a> {
    file: &'a File,
    offset: u64,
    /// Whether more was wanted than there is. The libraries differ in how they say that.
    has_ended: &'a Cell<bool>,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read_at(buffer, self.offset)?;
        self.offset += len as u64;
        self.has_ended.set(len == 0 && !buffer.is_empty());
        Ok(len)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let (base, by) = match to {
            SeekFrom::Start(offset) => (offset, 0),
            SeekFrom::Current(by) => (self.offset, by),
            SeekFrom::End(by) => (self.file.metadata()?.len(), by),
        };
        self.offset = base.checked_add_signed(by).ok_or(ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::GzEncoder;
    use hookspot::graph::hprof::MAGIC;

    use super::*;

    #[test]
    fn no_more_is_unpacked_than_the_limit() {
        let file = tempfile::tempfile().unwrap();
        let mut gzip = GzEncoder::new(&file, Compression::fast());
        gzip.write_all(&[&MAGIC[..], &[0; 1 << 20]].concat()).and(gzip.try_finish()).unwrap();
        let read = |limit| {
            within(limit, &file, true, &mut |_, it| io::copy(it, &mut io::sink()).map(|_| true))
        };
        read(2 << 20).unwrap();
        let refusal = read(500_000).unwrap_err().to_string();
        assert!(refusal.starts_with("it unpacks to more than 500 kB"), "{refusal}");
    }
}
