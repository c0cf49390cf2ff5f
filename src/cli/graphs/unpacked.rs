//! The contents of one member of a packed file, which never reach the disk.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Seek, SeekFrom};
use std::thread::{self, JoinHandle};

use super::archive::{self, Member};

/// A thread unpacks it. To seek backward is to start again.
pub struct Unpacked {
    file: File,
    member: Member,
    offset: u64,
    pipe: PipeReader,
    /// Absent once its outcome has been taken.
    worker: Option<JoinHandle<io::Result<()>>>,
    is_verified: bool,
}

impl Unpacked {
    pub fn new(file: File, member: Member) -> io::Result<Self> {
        let ((pipe, mut writer), source, wanted) = (io::pipe()?, file.try_clone()?, member.clone());
        let worker = thread::Builder::new().spawn(move || {
            archive::each_member(&source, true, &mut |member, contents| match *member == wanted {
                true => io::copy(contents, &mut writer).map(|_| false),
                false => Ok(true),
            })
        })?;
        Ok(Self { file, member, offset: 0, pipe, worker: Some(worker), is_verified: false })
    }

    /// Reads on to the checksums, unless that has been done. A reader sees for itself what is cut short.
    pub fn verify(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.is_verified, true) {
            return Ok(());
        }
        match io::copy(self, &mut io::sink()) {
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(error),
            _ => Ok(()),
        }
    }
}

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.pipe.read(buffer)?;
        self.offset += len as u64;
        if let Some(worker) = self.worker.take_if(|_| len == 0 && !buffer.is_empty()) {
            worker.join().unwrap_or_else(|_| Err(io::Error::other("it cannot be unpacked")))?;
        }
        Ok(len)
    }
}

impl Seek for Unpacked {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(to) = to else { return Err(ErrorKind::Unsupported.into()) };
        if to < self.offset {
            self.verify()?;
            let again = Self::new(self.file.try_clone()?, self.member.clone())?;
            *self = Self { is_verified: true, ..again };
        }
        let ahead = to - self.offset;
        io::copy(&mut self.take(ahead), &mut io::sink())?;
        Ok(self.offset)
    }
}
