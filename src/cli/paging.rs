//! Lets an analysis that does not fit in memory keep its large blocks in files.
//!
//! The kernel may take the pages of a mapped file back whenever the JVM needs them. The analysis does not
//! know where its blocks are, and so its answer is the same.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use hookspot::disk::Disk;
use hookspot::memory::{self, IS_PAGING};

use super::{blocks, mapped, priority, watchdog};

/// The most that is left free on a disk, where the JVM may have its logs.
pub const DISK_RESERVE: u64 = 64 << 20;
/// About what is resident of the program's own file and its libraries.
const PROGRAM_BYTES: u64 = 8 << 20;
/// How often the disk is looked at, and the resident size.
const LOOK_AT_DISK: Duration = Duration::from_millis(20);
const LOOK_AT_OWN: Duration = Duration::from_micros(500);
/// An analysis reads its tables back up to ten times. One that jumps all over them would keep the disk busy for hours.
const MOST_READINGS: u64 = 40;

/// How many bytes the command may have read from disks by the end of its present work.
static MOST_READ: AtomicU64 = AtomicU64::new(0);

/// What is resident of the command, but for its blocks in files.
pub fn fixed_bytes() -> u64 {
    resident("RssAnon:") + PROGRAM_BYTES
}

fn resident(kind: &str) -> u64 {
    memory::resident(Path::new("/proc/self"), &[kind])
}

fn bytes_read() -> u64 {
    // SAFETY: the structure has only integers, and the call fills it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage.ru_inblock as u64 * 512
    }
}

/// For work that takes so many `bytes`. From now on each large block is a file in `folder`, and the command
/// keeps to `most` resident bytes.
pub fn begin(bytes: u64, folder: &Path, most: Option<u64>) {
    MOST_READ.fetch_max(bytes_read() + MOST_READINGS * bytes, Relaxed);
    mapped::choose(folder);
    if IS_PAGING.swap(true, Relaxed) {
        return;
    }
    let _ = std::thread::Builder::new().name("disk".into()).spawn(spare_the_disk);
    if let Some(most) = most {
        let _ = std::thread::Builder::new().name("max-memory".into()).spawn(move || hold_to(most));
    }
}

/// The files take their room only as they are written.
fn spare_the_disk() {
    while let Some(folder) = mapped::folder() {
        if blocks::bytes_in_files() > 0 {
            if Disk::of(folder).is_ok_and(|disk| disk.free < DISK_RESERVE / 2) {
                mapped::no_room(0);
            } else if bytes_read() > MOST_READ.load(Relaxed) {
                watchdog::give_up(
                    "gave up, as the analysis kept the disk too busy for want of memory",
                );
            }
        }
        std::thread::sleep(LOOK_AT_DISK);
    }
}

/// The kernel would let the pages of files stay resident for as long as it has room. More come while they are
/// being unmapped, so that begins half way.
fn hold_to(most: u64) {
    priority::take_short_turns(i32::MIN);
    loop {
        let is_idle = blocks::bytes_in_files() == 0;
        if !is_idle && resident("VmRSS:") > fixed_bytes().midpoint(most) {
            blocks::unmap_pages_of_files();
        }
        std::thread::sleep(if is_idle { LOOK_AT_OWN * 4 } else { LOOK_AT_OWN });
    }
}
