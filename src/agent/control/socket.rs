//! Where the control socket is, and who is at its other end.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

/// The socket's name in the JVM's `/tmp`, or else in the abstract namespace. `process` is the JVM's
/// folder in `/proc`, and `pid` its pid as it knows it, which alone is not unique where containers
/// share a `/tmp`.
pub fn name(process: &Path, pid: u32) -> String {
    let namespace = fs::metadata(process.join("ns/pid")).map_or(0, |namespace| namespace.ino());
    format!(".hookspot-{namespace}-{pid}")
}

/// The process at the other end, as it was when it connected or began to listen.
pub fn peer(stream: &UnixStream) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    let (socket, value) = (stream.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the socket is open, and the kernel writes at most `length` bytes to `value`.
    match unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, value, &mut length)
    } {
        0 => Ok(peer),
        _ => Err(io::Error::last_os_error()),
    }
}

/// This process's listening socket.
pub(super) struct Endpoint {
    pub listener: UnixListener,
    /// The socket's file, unless it is abstract.
    file: Option<PathBuf>,
}

impl Endpoint {
    /// Listens in `/tmp`, or in the abstract namespace if `/tmp` is read-only or the name is taken.
    pub fn bind() -> io::Result<Self> {
        let (name, file) = own_names();
        // An earlier process with our pid may have been killed.
        let _ = fs::remove_file(&file);
        let Ok(listener) = UnixListener::bind(&file) else {
            let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
            return Ok(Self { listener, file: None });
        };
        // Only a second line of defence: the server checks each client's user.
        let _ = fs::set_permissions(&file, Permissions::from_mode(0o600));
        Ok(Self { listener, file: Some(file) })
    }

    /// Whether this process is listening already, through whatever copy of the library.
    pub fn exists() -> bool {
        let (name, file) = own_names();
        let addresses = [SocketAddr::from_pathname(file), SocketAddr::from_abstract_name(name)];
        let is_ours = |address: SocketAddr| {
            let peer = connect(&address).and_then(|stream| peer(&stream));
            peer.is_ok_and(|peer| peer.pid as u32 == std::process::id())
        };
        addresses.into_iter().flatten().any(is_ours)
    }

    /// Whether something that cleans `/tmp` has taken the socket's file.
    pub fn is_lost(&self) -> bool {
        self.file.as_ref().is_some_and(|file| !file.exists())
    }

    /// Takes no more clients, and wakes a thread that waits for one.
    pub fn close(&self) {
        if let Some(file) = &self.file {
            let _ = fs::remove_file(file);
        }
        // SAFETY: the descriptor is open for as long as `self` lives.
        unsafe { libc::shutdown(self.listener.as_raw_fd(), libc::SHUT_RDWR) };
    }
}

/// Connects without waiting: a listener whose queue is full gives `WouldBlock`.
pub fn connect(address: &SocketAddr) -> io::Result<UnixStream> {
    use std::os::fd::FromRawFd;
    use std::os::unix::ffi::OsStrExt;

    let mut raw = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; 108] };
    let path = address.as_pathname().map(|path| (0, path.as_os_str().as_bytes()));
    let (start, name) = path.unwrap_or((1, address.as_abstract_name().unwrap_or_default()));
    raw.sun_path[start..].iter_mut().zip(name).for_each(|(to, from)| *to = *from as _);
    let length = (size_of_val(&raw.sun_family) + 1 + name.len()) as libc::socklen_t;
    let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: the new descriptor has no other owner. A `SocketAddr` fits a `sockaddr_un` with a
    // zero byte to spare, so `length` bytes of `raw` are there to be read.
    unsafe {
        let socket = libc::socket(libc::AF_UNIX, kind, 0);
        let stream = (socket >= 0).then(|| UnixStream::from_raw_fd(socket));
        let stream = stream.ok_or_else(io::Error::last_os_error)?;
        match libc::connect(socket, (&raw const raw).cast(), length) {
            0 => stream.set_nonblocking(false).map(|()| stream),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

fn own_names() -> (String, PathBuf) {
    let name = name(Path::new("/proc/self"), std::process::id());
    let file = Path::new("/tmp").join(&name);
    (name, file)
}
