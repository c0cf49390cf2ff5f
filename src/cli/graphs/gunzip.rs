//! A gzip file in which one can seek.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use flate2::bufread::GzDecoder;

/// The contents of a gzip file. HotSpot writes a member for each megabyte, so a seek unpacks little.
pub struct Gunzip {
    /// Absent only after an error.
    member: Option<GzDecoder<BufReader<File>>>,
    offset: u64,
    /// Where members start, in the contents and in the file.
    starts: Vec<(u64, u64)>,
}

impl Gunzip {
    const BUFFER: usize = 256 << 10;

    pub fn new(file: File) -> Self {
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
    use std::io::Write;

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
