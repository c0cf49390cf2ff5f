//! Ends the command before the memory that it holds can get a JVM killed.
//!
//! A check before the work is not enough, since the JVM may grow meanwhile, or another command may
//! start. Nor is it enough to be the kernel's first victim: Kubernetes has the kernel kill all of a
//! container at once, and gives some JVMs the same rank.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use hookspot::disk::Disk;
use hookspot::memory::{self, Limits, Memory};

use super::{blocks, full_screen, output, priority};

/// A command that holds less has nothing to give back. `detach` must work in a full container.
const NEGLIGIBLE: u64 = 8 << 20;
/// How long the limits are taken to be where they were found.
const LIMITS_LAST: Duration = Duration::from_secs(1);
/// The growth of others is measured over the first time, and expected to go on for the second. On a
/// busy machine this thread may wait for tens of milliseconds, in which a JVM uses up the reserve.
const LOOK_BACK: Duration = Duration::from_millis(100);
const LOOK_AHEAD: Duration = Duration::from_millis(150);

/// For a command that starts no JVM, since that would inherit the rank.
pub fn start() {
    // Any process may raise its own rank. Where /proc is read-only, the watch has to do.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    let _ = std::thread::Builder::new().name("watchdog".into()).spawn(watch);
}

fn watch() {
    priority::take_short_turns(i32::MIN);
    let (mut limits, mut found_at) = (Limits::own(), Instant::now());
    // The output may go to the end of a long log.
    let inherited = files_in_memory();
    let (mut others, mut limit) = (Others::default(), 0);
    while let Some(memory) = limits.now() {
        if std::mem::replace(&mut limit, memory.limit) != memory.limit {
            others = Others::default();
        }
        let own = memory::resident(Path::new("/proc/self"), &["RssAnon:", "RssShmem:"]);
        // The kernel can take a page of a file only once it has written it, and the JVM would wait for that.
        if memory.is_short() && blocks::bytes_in_files() >= NEGLIGIBLE {
            give_way(&memory);
        }
        if memory.free <= others.will_take(Instant::now(), memory.free + own) {
            // Asking about files may wait for a server, so it is done only if it matters.
            if own >= NEGLIGIBLE || own + files_in_memory().saturating_sub(inherited) >= NEGLIGIBLE
            {
                give_way(&memory);
            }
        }
        std::thread::sleep(memory.safe_time());
        if found_at.elapsed() > LIMITS_LAST {
            (limits, found_at) = (Limits::own(), Instant::now());
        }
    }
}

/// How much memory the other processes have lately left for this one, oldest first.
#[derive(Default)]
struct Others(VecDeque<(Instant, u64)>);

impl Others {
    /// Notes what they leave now, and gives how much of it they are about to take.
    fn will_take(&mut self, now: Instant, left: u64) -> u64 {
        while self.0.get(1).is_some_and(|second| now - second.0 >= LOOK_BACK) {
            self.0.pop_front();
        }
        self.0.push_back((now, left));
        let (then, left_then) = self.0[0];
        let factor = LOOK_AHEAD.div_duration_f64(LOOK_BACK.max(now - then));
        (left_then.saturating_sub(left) as f64 * factor) as u64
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

fn give_way(memory: &Memory) -> ! {
    give_up(&format!(
        "gave way, as {memory} was nearly reached and the kernel might have killed a JVM"
    ))
}

/// The agent undoes what was done for a command that has gone, and unfinished files have no names.
pub fn give_up(why: &str) -> ! {
    full_screen::leave_screen();
    let wipe = if io::stderr().is_terminal() { "\r\x1b[K" } else { "" };
    let line = format!(
        "{wipe}hookspot: {why}; copy the files to a machine with more memory, and run the command \
         there. `hookspot dump PID -o FILE` writes the graph of a running JVM to a disk\n"
    );
    blocks::stop_threads_and_free();
    let _ = output::unlocked(io::stderr()).and_then(|mut out| out.write_all(line.as_bytes()));
    // SAFETY: it runs no code of this process.
    unsafe { libc::_exit(1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_is_expected_to_go_on_until_it_has_stopped_for_a_while() {
        let (start, mut others) = (Instant::now(), Others::default());
        let seen =
            [(0, 900), (50, 900), (60, 890), (70, 880), (200, 880), (1000, 480), (1100, 900)];
        let expected =
            seen.map(|(ms, left)| others.will_take(start + Duration::from_millis(ms), left));
        assert_eq!(expected, [0, 0, 15, 30, 0, 75, 0]);
    }
}
