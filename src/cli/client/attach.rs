//! HotSpot's attach protocol, as far as it takes to load the agent.
//!
//! A JVM listens on `/tmp/.java_pidN` once it has had a SIGQUIT while `/tmp/.attach_pidN` existed.
//! That signal kills a process that has no handler for it, and may well end one whose handler is
//! not HotSpot's, so it is sent only when [`readiness`] shows that HotSpot will take it.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use hookspot::agent::control::protocol::STANDBY;

use super::process::{Process, same_file};
use super::sandbox::{Folder, Sandbox};
use crate::cli::library;

/// How long a JVM that is starting is waited for, and then how long it has to begin listening.
const PATIENCE: Duration = Duration::from_secs(5);
/// HotSpot ignores a signal that comes late in its start-up, so one more follows after this time.
const RESEND: Duration = Duration::from_secs(2);
/// How long that time may be put off for a JVM that has yet to make the thread for it.
const LISTENER_PATIENCE: Duration = Duration::from_secs(60);
const LOAD_PATIENCE: Duration = Duration::from_secs(10);
/// Where a copy of the library may go.
const PLACES: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// "Signal Dispatcher" in the 15 bytes that Linux keeps. From JDK 26 the cut is in the middle.
const DISPATCHER: [&str; 2] = ["Signal Dispatch", "Signal ..atcher"];
const LISTENER: &str = "Attach Listener";
const INSTEAD: &str = "start it with -agentpath instead";

/// Loads the agent on standby.
pub fn load(process: &Process, sandbox: &Sandbox) -> Result<()> {
    super::platform::check(process)?;
    let library = library::path()?;
    // The listener does one thing at a time, so it is woken now and asked only when all is ready.
    let listener = listener(process, sandbox)?;
    let is_within_reach = same_file(&library, &process.reach(&library))
        && sandbox.as_user(|| File::open(&library)).is_ok();
    // Under the name of a file that has been replaced since, the JVM would find the old library.
    let is_outdated = !process.has_agent() && process.has_replaced(&library);
    if is_within_reach && !is_outdated {
        return request(listener, &library);
    }
    let (folder, name, path) = bring(&library, process, sandbox)?;
    let loaded = request(listener, &path);
    let _ = sandbox.as_user(|| fs::remove_file(folder.join(&name)));
    loaded
}

/// Copies the library to where the JVM can load it. The name depends on the contents, so that a
/// JVM that is attached to again finds it loaded, and maps no second copy.
fn bring(
    library: &Path,
    process: &Process,
    sandbox: &Sandbox,
) -> Result<(Folder, String, PathBuf)> {
    let bytes = fs::read(library).with_context(|| format!("cannot read {}", library.display()))?;
    let Process { uid, own_pid, .. } = process;
    let name = format!("libhookspot-{uid}-{own_pid}-{:08x}.so", crc32fast::hash(&bytes));
    let mut failure = io::Error::other("they are mounted noexec");
    for place in PLACES {
        let Some(folder) = sandbox.folder(place).ok().filter(Folder::allows_code) else { continue };
        match sandbox.as_user(|| library::replace(&folder.join(&name), &bytes, 0o500)) {
            Ok(()) => return Ok((folder, name.clone(), Path::new(place).join(name))),
            Err(cause) => failure = cause,
        }
    }
    bail!("the library cannot be put in its {}: {failure}; {INSTEAD}", PLACES.join(", "))
}

fn request(mut listener: UnixStream, library: &Path) -> Result<()> {
    let words =
        [b"1", &b"load"[..], library.as_os_str().as_bytes(), b"true", STANDBY.as_bytes(), b""];
    let mut reply = Vec::new();
    listener.set_read_timeout(Some(LOAD_PATIENCE))?;
    let exchanged = listener.write_all(&words.join(&0));
    match exchanged.and_then(|()| listener.take(1 << 16).read_to_end(&mut reply)) {
        Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
            bail!("it does not answer; it may be in a long pause or busy with jcmd, so try again")
        }
        exchanged => exchanged.context("it closed the connection")?,
    };
    let reply = String::from_utf8_lossy(&reply);
    match &reply.lines().collect::<Vec<_>>()[..] {
        // JDK 8 gives the agent's result bare.
        ["0", "0" | "return code: 0"] => Ok(()),
        _ if reply.contains("EnableDynamicAgentLoading") => {
            bail!("it runs with -XX:-EnableDynamicAgentLoading; {INSTEAD}")
        }
        lines => bail!(
            "it did not load {} ({}); the library needs a JVM on glibc",
            library.display(),
            lines.join(" ")
        ),
    }
}

/// A connection to the JVM's attach listener, which is started if need be.
fn listener(process: &Process, sandbox: &Sandbox) -> Result<UnixStream> {
    let connect = || sandbox.connect_in_tmp(&format!(".java_pid{}", process.own_pid));
    let start = Instant::now();
    loop {
        if let Some(listener) = connect()? {
            return Ok(listener);
        }
        match readiness(process)? {
            None => break,
            Some(why) if start.elapsed() > PATIENCE => bail!("{why}"),
            Some(_) => std::thread::sleep(Duration::from_millis(20)),
        }
    }

    let trigger = sandbox.tmp()?.join(&format!(".attach_pid{}", process.own_pid));
    let mut create = File::options();
    create.write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let create = || {
        sandbox.as_user(|| create.open(&trigger)).map_err(|cause| {
            anyhow!("its /tmp cannot be written, which attaching needs: {cause}; {INSTEAD}")
        })
    };
    // A JVM that listens already answers a SIGQUIT with a thread dump, so commands take turns.
    let (turn, start) = (create()?, Instant::now());
    while matches!(turn.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(2));
    }
    let listener = connect().transpose();
    let listener = listener.unwrap_or_else(|| create().and_then(|_| wake(process, connect)));
    let _ = sandbox.as_user(|| fs::remove_file(&trigger));
    listener
}

fn wake(process: &Process, connect: impl Fn() -> Result<Option<UnixStream>>) -> Result<UnixStream> {
    let (start, mut signals) = (Instant::now(), [Duration::ZERO, RESEND].into_iter().peekable());
    // The listener's thread needs room in the heap, for which a JVM that thrashes runs several full GCs.
    let mut unseen_at = start;
    while unseen_at.elapsed() < PATIENCE && start.elapsed() < LISTENER_PATIENCE {
        let threads = process.threads();
        let has = |name| threads.iter().any(|thread| thread == name);
        if has("VM Thread") && !has(LISTENER) {
            unseen_at = Instant::now();
        }
        if signals.next_if(|&due| start.elapsed() >= due).is_some() && readiness(process)?.is_none()
        {
            // SAFETY: a plain system call. The pid is positive, as it has a folder in `/proc`.
            unsafe { libc::kill(process.pid as i32, libc::SIGQUIT) };
        }
        std::thread::sleep(Duration::from_millis(2) + start.elapsed().min(PATIENCE) / 10);
        if let Some(listener) = connect()? {
            return Ok(listener);
        }
    }
    bail!(
        "it did not begin to listen. It may be in a long pause, have attaching disabled, or have \
         lost /tmp/.java_pid{}; try again, or {INSTEAD}",
        process.own_pid
    )
}

/// `None` if HotSpot would take a SIGQUIT now, or else why not; an error if it never will.
fn readiness(process: &Process) -> Result<Option<String>> {
    let mapped =
        process.mapped().ok().filter(|mapped| !mapped.is_empty()).context("it has ended")?;
    let has = |part| mapped.iter().any(|path| path.contains(part));
    let counters = mapped.iter().find(|path| path.contains("/hsperfdata_"));
    let allowed = counters.and_then(|path| allows_attach(&process.reach(Path::new(path))));
    if allowed.map_or_else(|| is_disabled_by_flag(process), |allowed| !allowed) {
        bail!("it runs with -XX:+DisableAttachMechanism; {INSTEAD}");
    }
    let caught = process.status("SigCgt").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    let has_handler = caught.is_some_and(|mask| mask & 1 << (libc::SIGQUIT - 1) != 0);
    // This thread shows that the handler is HotSpot's. Old updates of JDK 8 name no threads; there
    // the JDK's launcher, which sets no handler, or the counters have to do.
    let threads = process.threads();
    let has_thread = |name| threads.iter().any(|thread| thread == name);
    let is_nameless = has("/amd64/server/libjvm.so") && !has_thread("VM Thread");
    let is_hotspots = DISPATCHER.into_iter().any(has_thread)
        || is_nameless && (has("/libjli.so") || allowed == Some(true));
    Ok((!has_handler || !is_hotspots).then(|| {
        format!(
            "it is still starting, or runs with -Xrs and has no attach socket, and a SIGQUIT could \
             end it; try again, or {INSTEAD}"
        )
    }))
}

/// What the JVM's performance counters say, once it has published them.
fn allows_attach(counters: &Path) -> Option<bool> {
    const NAME: &[u8] = b"sun.rt.jvmCapabilities\0";
    let mut bytes = Vec::new();
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(counters).ok()?;
    file.take(4 << 20).read_to_end(&mut bytes).ok()?;
    let value = &bytes[memchr::memmem::find(&bytes, NAME)? + NAME.len()..];
    value.iter().take(8).find(|&&byte| byte != 0).map(|&first| first == b'1')
}

fn is_disabled_by_flag(process: &Process) -> bool {
    let environment = process.environment();
    let variable = |name: &str| {
        let value = environment.iter().find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        value.unwrap_or_default().to_owned()
    };
    // In the order in which the JVM reads them: the last counts.
    let arguments = process.arguments().join(" ");
    let sources = [
        variable("JAVA_TOOL_OPTIONS"),
        variable("JDK_JAVA_OPTIONS"),
        arguments,
        variable("_JAVA_OPTIONS"),
    ];
    let mut words = sources.iter().flat_map(|source| source.split_whitespace());
    words
        .rfind(|word| word.ends_with("DisableAttachMechanism"))
        .is_some_and(|it| it.starts_with("-XX:+"))
}
