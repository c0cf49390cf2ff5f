//! One client's connection.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::protocol::{MAX_REQUEST_BYTES, Reply};
use super::socket;

/// How long a client may take over its whole request, or leave a reply unread.
const CLIENT_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Client {
    stream: UnixStream,
    /// Whether its request has arrived.
    heard: AtomicBool,
    dismissed: AtomicBool,
}

impl Client {
    pub fn new(stream: UnixStream) -> Self {
        let _ = stream.set_write_timeout(Some(CLIENT_PATIENCE));
        Self { stream, heard: false.into(), dismissed: false.into() }
    }

    /// Whether it runs as the JVM's own user, or as root.
    pub fn is_authorised(&self) -> bool {
        // SAFETY: `geteuid` takes no arguments and cannot fail.
        let users = [0, unsafe { libc::geteuid() }];
        socket::peer(&self.stream).is_ok_and(|peer| users.contains(&peer.uid))
    }

    /// Whether its request has yet to arrive.
    pub fn is_silent(&self) -> bool {
        !self.heard.load(Ordering::Relaxed)
    }

    /// Ends its input. It can still be answered.
    pub fn stop_reading(&self) {
        self.dismissed.store(true, Ordering::SeqCst);
        let _ = self.stream.shutdown(Shutdown::Read);
    }

    /// Whether it was the agent that ended its input.
    pub fn is_dismissed(&self) -> bool {
        self.dismissed.load(Ordering::SeqCst)
    }

    /// A client that has gone misses the reply, and [`wait`](Self::wait) tells of it.
    pub fn send(&self, reply: &Reply) {
        self.write(&reply.to_line());
    }

    pub fn send_bytes(&self, bytes: &[u8]) {
        self.send(&Reply::Bytes(bytes.len() as u64));
        self.write(bytes);
    }

    fn write(&self, bytes: &[u8]) {
        if (&self.stream).write_all(bytes).is_err() {
            let _ = self.stream.shutdown(Shutdown::Both);
        }
    }

    /// Waits for `time`. False as soon as the client has gone or asks to stop, or the channel closes.
    pub fn wait(&self, time: Duration) -> bool {
        let mut waiting =
            libc::pollfd { fd: self.stream.as_raw_fd(), events: libc::POLLRDHUP, revents: 0 };
        // SAFETY: one valid `pollfd`, whose descriptor stays open.
        unsafe { libc::poll(&mut waiting, 1, time.as_micros().div_ceil(1000) as i32) <= 0 }
    }

    /// The first line, or more than a request may have.
    pub fn request(&self) -> io::Result<Vec<u8>> {
        let deadline = Instant::now() + CLIENT_PATIENCE;
        let (mut line, mut buffer) = (Vec::new(), [0; 8192]);
        while line.len() <= MAX_REQUEST_BYTES {
            // A time-out of zero is an error, which is just what is wanted.
            self.stream
                .set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
            let bytes = match (&self.stream).read(&mut buffer) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                length => &buffer[..length?],
            };
            let end = memchr::memchr(b'\n', bytes);
            line.try_reserve(bytes.len())?;
            line.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
            if end.is_some() {
                break;
            }
        }
        self.heard.store(true, Ordering::Relaxed);
        Ok(line)
    }
}
