//! How much memory a process can take without getting itself or a neighbour killed.
//!
//! When a cgroup runs out of memory the kernel kills its largest process, which is the JVM. Cached
//! files do not count, since the kernel drops them first. Files on tmpfs do, since it cannot.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::units::size;

/// The bytes that a few threads can touch in a microsecond.
const FASTEST_GROWTH: u64 = 8 << 10;

/// Whether this process keeps its large blocks in mapped files, of which it had better touch little at once.
pub static IS_PAGING: AtomicBool = AtomicBool::new(false);

/// The memory that is free to take.
#[derive(Clone, Debug, PartialEq)]
pub struct Memory {
    /// What is left under the tightest limit, less a reserve for the neighbours to grow into.
    pub free: u64,
    /// That limit.
    pub limit: u64,
    /// Whether it is a cgroup's, or else the machine's.
    pub of_cgroup: bool,
}

impl Memory {
    /// For this process, as it is now. `None` if the kernel does not say.
    pub fn now() -> Option<Self> {
        Limits::own().now()
    }

    fn new(unused: u64, limit: u64, of_cgroup: bool) -> Self {
        let reserve = (limit / 32).clamp(16 << 20, 256 << 20);
        Self { free: unused.saturating_sub(reserve), limit, of_cgroup }
    }

    /// Refuses `work`, such as "the analysis", with `advice` if there is no room for `bytes` more.
    pub fn check(&self, bytes: u64, work: &str, advice: &str) -> Result<(), String> {
        if bytes <= self.free {
            return Ok(());
        }
        let needed = format!("{} of memory", size(bytes));
        Err(format!("{}; {advice}", shortage(work, &needed, self.free, &self.to_string())))
    }

    /// Whether the reserve is being used up, so that whoever can must give memory back.
    pub fn is_short(&self) -> bool {
        self.free == 0
    }

    /// How long whoever watches it may look away.
    pub fn safe_time(&self) -> Duration {
        Duration::from_micros((self.free / FASTEST_GROWTH).clamp(1000, 1_000_000))
    }
}

/// Says that `work` has less than it needs, since only so much is `free` under that `limit`.
pub fn shortage(work: &str, needed: &str, free: u64, limit: &str) -> String {
    format!("{work} needs about {needed}, and only {} of {limit} can be spared", size(free))
}

/// Names the limit.
impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let whose = if self.of_cgroup { "the cgroup's limit of" } else { "the machine's" };
        write!(f, "{whose} {}", size(self.limit))
    }
}

/// A cgroup's limit, and what its processes use without cached files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cgroup {
    pub limit: u64,
    pub used: u64,
}

impl Cgroup {
    pub fn room(self) -> u64 {
        self.limit.saturating_sub(self.used)
    }
}

/// Where to read the limits on one process: the machine's, its cgroup's, and those of each above it.
pub struct Limits {
    machine: PathBuf,
    cgroups: Vec<(&'static Controller, PathBuf)>,
}

impl Limits {
    pub fn own() -> Self {
        Self::under(Path::new("/"), "self")
    }

    /// Those of another process, as far as this one can see them.
    pub fn of(pid: u32) -> Self {
        Self::under(Path::new("/"), &pid.to_string())
    }

    fn under(root: &Path, process: &str) -> Self {
        let [own, mounts] = [&format!("{process}/cgroup"), "self/mountinfo"]
            .map(|file| read(&root.join("proc").join(file)).unwrap_or_default());
        let mut cgroups = Vec::new();
        for controller in &CONTROLLERS {
            let place = controller.locate(&own, &mounts, process == "self");
            let Some((mount, within)) = place else { continue };
            let mount = root.join(mount.trim_start_matches('/'));
            cgroups.extend(within.ancestors().map(|path| (controller, mount.join(path))));
        }
        // Version 1 writes "no limit" as a huge number.
        cgroups.retain(|it| it.0.read(&it.1).is_some_and(|cgroup| cgroup.limit < 1 << 62));
        Self { machine: root.join("proc/meminfo"), cgroups }
    }

    /// `None` if the kernel does not say.
    pub fn now(&self) -> Option<Memory> {
        let machine = read(&self.machine).and_then(|info| {
            let bytes = |key| Some(entry(&info, key)?.saturating_mul(1024));
            Some(Memory::new(bytes("MemAvailable:")?, bytes("MemTotal:")?, false))
        });
        let cgroups = self.cgroups().map(|it| Memory::new(it.room(), it.limit, true));
        cgroups.chain(machine).min_by_key(|memory| memory.free)
    }

    /// The cgroup that has the least room, if any has a limit.
    pub fn cgroup(&self) -> Option<Cgroup> {
        self.cgroups().min_by_key(|it| it.room())
    }

    fn cgroups(&self) -> impl Iterator<Item = Cgroup> {
        self.cgroups.iter().filter_map(|(version, folder)| version.read(folder))
    }
}

/// The resident bytes of a process, by its folder in `/proc`, that are of these kinds, such as `RssAnon:`.
pub fn resident(process: &Path, kinds: &[&str]) -> u64 {
    let status = read(&process.join("status")).unwrap_or_default();
    kinds.iter().filter_map(|kind| entry(&status, kind)).sum::<u64>() * 1024
}

/// The files in which one version of cgroups keeps its figures.
struct Controller {
    file_system: &'static str,
    /// In `/proc/self/cgroup` and among the mount's options. Version 2 has none.
    name: Option<&'static str>,
    /// Above `memory.high` nothing is killed, but everything in the cgroup is throttled.
    limits: &'static [&'static str],
    usage: &'static str,
    /// Of the keys of `memory.stat` that count descendants too.
    prefix: &'static str,
}

const CONTROLLERS: [Controller; 2] = [
    Controller {
        file_system: "cgroup",
        name: Some("memory"),
        limits: &["memory.limit_in_bytes"],
        usage: "memory.usage_in_bytes",
        prefix: "total_",
    },
    Controller {
        file_system: "cgroup2",
        name: None,
        limits: &["memory.max", "memory.high"],
        usage: "memory.current",
        prefix: "",
    },
];

impl Controller {
    /// The mount point, and the cgroup's folder within it. `None` if that is out of sight.
    fn locate<'a>(
        &self,
        own: &'a str,
        mounts: &'a str,
        is_own: bool,
    ) -> Option<(&'a str, &'a Path)> {
        let names = |list: &str| self.name.map(|name| list.split(',').any(|it| it == name));
        let own = own.lines().find_map(|line| {
            let (list, path) = line.split_once(':')?.1.split_once(':')?;
            names(list).unwrap_or(list.is_empty()).then_some(Path::new(path))
        })?;
        let mounts = mounts.lines().filter_map(|line| {
            let (mount, source) = line.split_once(" - ")?;
            let (mut mount, mut source) = (mount.split(' '), source.split(' '));
            let ours = source.next()? == self.file_system && names(source.nth(1)?) != Some(false);
            let (top, point) = (mount.nth(3)?, mount.next()?);
            // A container may see its own cgroup at the top, under a name that it cannot know.
            let within = own.strip_prefix(top).ok().or(is_own.then_some(Path::new("")))?;
            (ours && !within.starts_with("..")).then_some((point, within))
        });
        mounts.max_by_key(|(_, within)| within.components().count())
    }

    fn read(&self, folder: &Path) -> Option<Cgroup> {
        let number = |file: &str| read(&folder.join(file))?.trim().parse::<u64>().ok();
        let stat = read(&folder.join("memory.stat")).unwrap_or_default();
        let limits = self.limits.iter().filter_map(|file| number(file));
        // Version 1 tells the least limit of the cgroups above, even of those out of sight.
        let limit = limits.chain(entry(&stat, "hierarchical_memory_limit")).min()?;
        let pages = |key: &str| entry(&stat, &format!("{}{key}", self.prefix)).unwrap_or(0);
        // Pages of tmpfs are on the lists of anonymous memory, so these leave them out.
        let cached = pages("inactive_file").saturating_add(pages("active_file"));
        let used = number(self.usage)?.saturating_sub(cached);
        Some(Cgroup { limit, used })
    }
}

fn read(path: &Path) -> Option<String> {
    fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into())
}

/// The number after `key`, which starts a line.
pub(crate) fn entry(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == key).then(|| words.next()?.parse().ok())?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: u64 = 1 << 20;
    const V2: &str = "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";

    /// On a machine of 64 GiB, half of it available. In the files, `M` stands for 2^20.
    fn memory(own: &str, mounts: &str, files: &[(&str, &str)]) -> Memory {
        memory_of("self", own, mounts, files)
    }

    fn memory_of(process: &str, own: &str, mounts: &str, files: &[(&str, &str)]) -> Memory {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        write("proc/meminfo", "MemTotal: 67108864 kB\nMemFree: 5 kB\nMemAvailable: 33554432 kB\n");
        write(&format!("proc/{process}/cgroup"), own);
        write("proc/self/mountinfo", mounts);
        let in_bytes = |word: &str| match word.trim().strip_suffix('M') {
            Some(number) => format!("{}\n", number.parse::<u64>().unwrap() * MB),
            None => word.into(),
        };
        for (path, text) in files {
            let text: String = text.split_inclusive([' ', '\n']).map(in_bytes).collect();
            write(&format!("sys/fs/cgroup/{path}"), &text);
        }
        Limits::under(root.path(), process).now().unwrap()
    }

    fn cgroup(free: u64, limit: u64) -> Memory {
        Memory { free: free * MB, limit: limit * MB, of_cgroup: true }
    }

    #[test]
    fn without_a_limit_the_machine_decides() {
        let machine = Memory { free: (32768 - 256) * MB, limit: 65536 * MB, of_cgroup: false };
        assert_eq!(memory("", "", &[]), machine);
        let files = [("a/memory.max", "max"), ("a/memory.current", "900M")];
        assert_eq!(memory("0::/a", V2, &files), machine);
    }

    #[test]
    fn cached_files_are_free_and_tmpfs_is_not() {
        let stat = "anon 500M\nfile 500M\nshmem 200M\ninactive_file 250M\nactive_file 50M\n";
        let files = [("memory.max", "1024M"), ("memory.current", "1000M"), ("memory.stat", stat)];
        assert_eq!(memory("0::/", V2, &files), cgroup(1024 - 700 - 32, 1024));
    }

    #[test]
    fn the_tightest_of_nested_limits_decides() {
        let mut files = vec![
            ("pod/memory.max", "2048M"),
            ("pod/memory.current", "1900M"),
            ("pod/app/memory.max", "1024M"),
            ("pod/app/memory.current", "100M"),
        ];
        assert_eq!(memory("0::/pod/app", V2, &files), cgroup(148 - 64, 2048));
        files.push(("pod/app/memory.high", "90M"));
        assert_eq!(memory("0::/pod/app", V2, &files), cgroup(0, 90));
    }

    #[test]
    fn version_1_is_found_in_a_container() {
        let own = "5:cpu,cpuacct:/docker/x\n4:memory:/docker/x\n0::/\n";
        let mounts = "39 36 0:35 /docker/x /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n\
                      40 36 0:36 /docker/x /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n";
        let stat = "inactive_file 1M\nhierarchical_memory_limit 512M\ntotal_inactive_file 100M\n";
        let files = [
            ("memory/memory.limit_in_bytes", "9223372036854771712"),
            ("memory/memory.usage_in_bytes", "400M"),
            ("memory/memory.stat", stat),
        ];
        assert_eq!(memory(own, mounts, &files), cgroup(512 - 300 - 16, 512));
    }

    #[test]
    fn a_refusal_has_figures_and_advice() {
        assert!(cgroup(100, 512).check(100 * MB, "it", "go elsewhere").is_ok());
        assert_eq!(
            cgroup(100, 512).check(200 * MB, "it", "go elsewhere").unwrap_err(),
            "it needs about 210 MB of memory, and only 105 MB of the cgroup's limit of 537 MB can \
             be spared; go elsewhere"
        );
    }

    #[test]
    fn another_process_has_its_own_cgroup_unless_that_is_out_of_sight() {
        let files = [
            ("memory.max", "4096M"),
            ("memory.current", "1000M"),
            ("jvm/memory.max", "512M"),
            ("jvm/memory.current", "480M"),
        ];
        assert_eq!(memory_of("7", "0::/jvm", V2, &files), cgroup(16, 512));
        assert!(!memory_of("7", "0::/../jvm", V2, &files).of_cgroup);
        assert!(!memory_of("7", "0::/jvm", &V2.replace(" / ", " /sidecar "), &files).of_cgroup);
    }

    #[test]
    fn the_less_is_free_the_sooner_it_is_looked_at_again() {
        let waits = [0, 80, 100_000].map(|free| cgroup(free, 200_000).safe_time().as_millis());
        assert_eq!(waits, [1, 10, 1000]);
    }
}
