//! Ends the command before the memory that it holds can get a JVM killed.
//!
//! A check before the work is not enough, since the JVM may grow meanwhile, or another command may
//! start. Nor is it enough to be the kernel's first victim: Kubernetes has the kernel kill all of a
//! container at once, and gives some JVMs the same rank.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use hookspot::disk::Disk;
use hookspot::memory::{self, Limits, Memory};

use super::{blocks, courtesy, output, top};

/// A command that holds less has nothing to give back. `detach` must work in a full container.
const NEGLIGIBLE: u64 = 8 << 20;
/// How long the limits are taken to be where they were found.
const LIMITS_LAST: Duration = Duration::from_secs(1);

/// For a command that starts no JVM, since that would inherit the rank.
pub fn start() {
    // Any process may raise its own rank. Where /proc is read-only, the watch has to do.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    let _ = std::thread::Builder::new().name("watchdog".into()).spawn(watch);
}

fn watch() {
    courtesy::take_short_turns(i32::MIN);
    let (mut limits, mut found_at) = (Limits::own(), Instant::now());
    // The output may go to the end of a long log.
    let inherited = files_in_memory();
    let held = || {
        files_in_memory().saturating_sub(inherited)
            + memory::resident(Path::new("/proc/self"), &["RssAnon:"])
    };
    while let Some(memory) = limits.now() {
        if let Some(held) = memory.is_short().then(held).filter(|&held| held >= NEGLIGIBLE) {
            give_way(&memory, held);
        }
        std::thread::sleep(memory.safe_time());
        if found_at.elapsed() > LIMITS_LAST {
            (limits, found_at) = (Limits::own(), Instant::now());
        }
    }
}

/// The bytes of the files on tmpfs that the command is writing.
fn files_in_memory() -> u64 {
    let in_memory = |link: &Path| {
        // The link has the descriptor's mode.
        let is_written = link.symlink_metadata().ok()?.mode() & libc::S_IWUSR != 0;
        let file = link.metadata().ok().filter(|file| is_written && file.is_file())?;
        Disk::of(link).ok()?.in_memory.then_some((file.ino(), file.blocks() * 512))
    };
    let links = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let mut files = Vec::from_iter(links.filter_map(|link| in_memory(&link.path())));
    files.sort();
    files.dedup();
    files.iter().map(|(_, bytes)| bytes).sum()
}

/// The agent undoes what was done for a command that has gone, and unfinished files have no names.
fn give_way(memory: &Memory, held: u64) -> ! {
    blocks::surrender();
    top::leave_screen();
    let wipe = if io::stderr().is_terminal() { "\r\x1b[K" } else { "" };
    let line = format!(
        "{wipe}hookspot: gave way with {} in use, as {memory} was nearly reached and the kernel \
         might have killed a JVM; copy the files to a machine with more memory, and run the command \
         there. `hookspot dump PID -o FILE` writes the graph of a running JVM to a disk\n",
        output::size(held)
    );
    let _ = output::unlocked(io::stderr()).and_then(|mut out| out.write_all(line.as_bytes()));
    // SAFETY: it runs no code of this process.
    unsafe { libc::_exit(1) }
}
