//! Takes clients, within limits, and gives each a thread.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::answer::answer;
use super::client::Client;
use super::protocol::{Reply, Request};
use super::socket::Endpoint;
use crate::agent::lifecycle::{self, ControlChannel};
use crate::agent::{Result, faults, threads};
use crate::probes::lock;

const MAX_CLIENTS: usize = 8;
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

/// The process's one server.
pub struct Server;

impl ControlChannel for Server {
    fn open(&self) -> Result<bool> {
        let mut channel = lock(&CHANNEL);
        match &channel.endpoint {
            Some(endpoint) if !endpoint.is_lost() => return Ok(true),
            Some(endpoint) => endpoint.close(),
            None if Endpoint::exists() => return Ok(false),
            None => {}
        }
        channel.endpoint = None;
        let endpoint =
            Endpoint::bind().map_err(|cause| format!("cannot make a socket: {cause}"))?;
        let endpoint = Arc::new(endpoint);
        let shared = endpoint.clone();
        threads::spawn("hookspot-ctl", move || listen(&shared))
            .inspect_err(|_| endpoint.close())?;
        channel.endpoint = Some(endpoint);
        Ok(true)
    }

    fn close(&self) {
        lock(&CHANNEL).close();
    }

    fn close_if_unused(&self) {
        let mut channel = lock(&CHANNEL);
        if channel.clients.is_empty() && lifecycle::is_idle() {
            channel.close();
        }
    }
}

impl Channel {
    fn close(&mut self) {
        self.endpoint.take().inspect(|endpoint| endpoint.close());
        self.clients.iter().for_each(|client| client.stop_reading());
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
            Server.close_if_unused();
        } else if !endpoint.listener.accept().is_ok_and(|(stream, _)| admit(stream)) {
            std::thread::sleep(BACK_OFF);
        }
    }
}

/// False if the client was turned away, or another for its sake.
fn admit(stream: UnixStream) -> bool {
    let client = Arc::new(Client::new(stream));
    if !client.is_authorised() {
        client.send(&Reply::Failed("only the JVM's own user and root may control it".into()));
        return false;
    }
    let mut channel = lock(&CHANNEL);
    if channel.clients.len() >= MAX_CLIENTS {
        // A silent client gives way, so that this one finds room when it tries again.
        let silent = channel.clients.iter().filter(|other| other.is_silent());
        silent.take(1).for_each(|other| other.stop_reading());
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
        Ok(Ok(request)) => answer(request, client, &Server),
        Ok(Err(why)) => Reply::Failed(why),
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Reply::Busy,
        Err(_) => Reply::Failed("the request did not arrive in time".into()),
    });
    client.send(&reply.unwrap_or_else(Reply::Failed));
    lock(&CHANNEL).clients.retain(|other| !Arc::ptr_eq(other, client));
    Server.close_if_unused();
}
