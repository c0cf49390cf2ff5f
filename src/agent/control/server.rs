//! Takes clients, within limits, and gives each a thread.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::answer::answer;
use super::protocol::{MAX_REQUEST_BYTES, Reply, Request};
use super::socket::{self, Endpoint};
use crate::agent::{Result, faults, lifecycle, threads};
use crate::probes::lock;

const MAX_CLIENTS: usize = 8;
/// How long a client may take over its whole request, or leave a reply unread.
const CLIENT_PATIENCE: Duration = Duration::from_secs(5);
/// How long an agent without a session waits for its first client.
const STANDBY_MS: i32 = 10_000;
/// The rest after turning a client away, which keeps a flood from taking a core.
const BACK_OFF: Duration = Duration::from_millis(2);

static CHANNEL: Mutex<Channel> = Mutex::new(Channel { endpoint: None, clients: Vec::new() });

struct Channel {
    endpoint: Option<Arc<Endpoint>>,
    /// Oldest first.
    clients: Vec<Arc<Client>>,
}

/// One connection.
pub(super) struct Client {
    stream: UnixStream,
    /// Whether its request has arrived.
    heard: AtomicBool,
}

/// Opens the channel, unless it is open. False if another copy of the library has it.
pub fn open() -> Result<bool> {
    let mut channel = lock(&CHANNEL);
    match &channel.endpoint {
        Some(endpoint) if !endpoint.is_lost() => return Ok(true),
        Some(endpoint) => endpoint.close(),
        None if Endpoint::exists() => return Ok(false),
        None => {}
    }
    channel.endpoint = None;
    let endpoint = Endpoint::bind().map_err(|cause| format!("cannot make a socket: {cause}"))?;
    let endpoint = Arc::new(endpoint);
    let shared = endpoint.clone();
    threads::spawn("hookspot-ctl", move || listen(&shared)).inspect_err(|_| endpoint.close())?;
    channel.endpoint = Some(endpoint);
    Ok(true)
}

/// Closes the channel. Clients that are being served find their input at its end, and can still be
/// answered.
pub fn close() {
    lock(&CHANNEL).close();
}

/// Closes the channel if the agent has neither a session nor a client.
pub fn close_if_unused() {
    let mut channel = lock(&CHANNEL);
    if channel.clients.is_empty() && lifecycle::is_idle() {
        channel.close();
    }
}

impl Channel {
    fn close(&mut self) {
        self.endpoint.take().inspect(|endpoint| endpoint.close());
        self.clients.iter().for_each(|client| drop(client.stream.shutdown(Shutdown::Read)));
    }
}

fn listen(endpoint: &Arc<Endpoint>) {
    let _ = endpoint.listener.set_nonblocking(true);
    let is_current =
        || lock(&CHANNEL).endpoint.as_ref().is_some_and(|it| Arc::ptr_eq(it, endpoint));
    while is_current() {
        let timeout = if lifecycle::has_session() { -1 } else { STANDBY_MS };
        let mut waiting =
            libc::pollfd { fd: endpoint.listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: one valid `pollfd`, whose descriptor stays open.
        if unsafe { libc::poll(&mut waiting, 1, timeout) } == 0 {
            close_if_unused();
        } else if !endpoint.listener.accept().is_ok_and(|(stream, _)| admit(stream)) {
            std::thread::sleep(BACK_OFF);
        }
    }
}

/// False if the client was turned away, or another for its sake.
fn admit(stream: UnixStream) -> bool {
    let _ = stream.set_write_timeout(Some(CLIENT_PATIENCE));
    let client = Arc::new(Client { stream, heard: false.into() });
    // SAFETY: `geteuid` takes no arguments and cannot fail.
    let users = [0, unsafe { libc::geteuid() }];
    if !socket::peer(&client.stream).is_ok_and(|peer| users.contains(&peer.uid)) {
        client.send(&Reply::Failed("only the JVM's own user and root may control it".into()));
        return false;
    }
    let mut channel = lock(&CHANNEL);
    if channel.clients.len() >= MAX_CLIENTS {
        // A silent client gives way, so that this one finds room when it tries again.
        let silent = channel.clients.iter().filter(|other| !other.heard.load(Ordering::Relaxed));
        silent.take(1).for_each(|other| drop(other.stream.shutdown(Shutdown::Read)));
        client.send(&Reply::Busy);
        return false;
    }
    let shared = client.clone();
    let started = threads::spawn("hookspot-client", move || serve(&shared));
    match &started {
        Ok(_) => channel.clients.push(client),
        Err(why) => client.send(&Reply::Failed(why.clone())),
    }
    started.is_ok()
}

fn serve(client: &Arc<Client>) {
    let reply = faults::catch(|| match client.request().map(|line| Request::parse(&line)) {
        Ok(Ok(request)) => answer(request, client),
        Ok(Err(why)) => Reply::Failed(why),
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Reply::Busy,
        Err(_) => Reply::Failed("the request did not arrive in time".into()),
    });
    client.send(&reply.unwrap_or_else(Reply::Failed));
    lock(&CHANNEL).clients.retain(|other| !Arc::ptr_eq(other, client));
    close_if_unused();
}

impl Client {
    /// A client that has gone misses the reply, and [`wait`](Self::wait) tells of it.
    pub fn send(&self, reply: &Reply) {
        if (&self.stream).write_all(&reply.to_line()).is_err() {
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
    fn request(&self) -> io::Result<Vec<u8>> {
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
