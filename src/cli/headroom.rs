//! How much memory and disk this process can take without getting a neighbour killed.
//!
//! The command often runs in the JVM's own container, where the kernel kills the largest process,
//! the JVM, when the cgroup runs out of memory. Cached files do not count, since the kernel drops
//! them first. Files on tmpfs do, since it cannot.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use super::output::size;

/// The memory that is free to take.
#[derive(Clone, Debug, PartialEq)]
pub struct Memory {
    /// What is left under the tightest limit, less a margin for the neighbours to grow into.
    pub free: u64,
    /// That limit.
    pub limit: u64,
    /// Whether it is a cgroup's, or else the machine's.
    pub of_cgroup: bool,
}

impl Memory {
    /// As it is now. `None` if the kernel does not say.
    pub fn now() -> Option<Self> {
        Self::under(Path::new("/"))
    }

    fn under(root: &Path) -> Option<Self> {
        let machine = read(&root.join("proc/meminfo")).and_then(|info| {
            let bytes = |key| Some(entry(&info, key)?.saturating_mul(1024));
            Some(Self::new(bytes("MemAvailable:")?, bytes("MemTotal:")?, false))
        });
        cgroups(root).into_iter().chain(machine).min_by_key(|memory| memory.free)
    }

    fn new(unused: u64, limit: u64, of_cgroup: bool) -> Self {
        let margin = (limit / 32).clamp(16 << 20, 256 << 20);
        Self { free: unused.saturating_sub(margin), limit, of_cgroup }
    }

    fn check(&self, bytes: u64, work: &str, advice: &str) -> Result<()> {
        let whose = if self.of_cgroup { "the cgroup's limit of" } else { "the machine's" };
        ensure!(
            bytes <= self.free,
            "{work} needs about {} of memory, and only {} of {whose} {} can be spared; {advice}",
            size(bytes),
            size(self.free),
            size(self.limit)
        );
        Ok(())
    }
}

/// Refuses `work`, such as "the analysis", with `advice` if it has no room for `bytes` more.
pub fn require(bytes: u64, work: &str, advice: &str) -> Result<()> {
    Memory::now().map_or(Ok(()), |memory| memory.check(bytes, work, advice))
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

/// This process's cgroup and each above it that has a limit.
fn cgroups(root: &Path) -> Vec<Memory> {
    let [own, mounts] = ["cgroup", "mountinfo"]
        .map(|file| read(&root.join("proc/self").join(file)).unwrap_or_default());
    let mut found = Vec::new();
    for controller in &CONTROLLERS {
        let Some((mount, within)) = controller.locate(&own, &mounts) else { continue };
        let mount = root.join(mount.trim_start_matches('/'));
        found.extend(within.ancestors().filter_map(|path| controller.memory(&mount.join(path))));
    }
    found
}

impl Controller {
    /// The mount point, and the cgroup's folder within it.
    fn locate<'a>(&self, own: &'a str, mounts: &'a str) -> Option<(&'a str, &'a Path)> {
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
            ours.then(|| (point, own.strip_prefix(top).unwrap_or(Path::new(""))))
        });
        mounts.max_by_key(|(_, within)| within.components().count())
    }

    fn memory(&self, folder: &Path) -> Option<Memory> {
        let number = |file: &str| read(&folder.join(file))?.trim().parse::<u64>().ok();
        let stat = read(&folder.join("memory.stat")).unwrap_or_default();
        let limits = self.limits.iter().filter_map(|file| number(file));
        // Version 1 tells the least limit of the cgroups above, even of those out of sight.
        let limit = limits.chain(entry(&stat, "hierarchical_memory_limit")).min()?;
        let pages = |key: &str| entry(&stat, &format!("{}{key}", self.prefix)).unwrap_or(0);
        // Pages of tmpfs are on the lists of anonymous memory, so these leave them out.
        let cached = pages("inactive_file").saturating_add(pages("active_file"));
        let used = number(self.usage)?.saturating_sub(cached);
        Some(Memory::new(limit.saturating_sub(used), limit, true))
    }
}

fn read(path: &Path) -> Option<String> {
    fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into())
}

/// The number after `key`, which starts a line.
fn entry(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == key).then(|| words.next()?.parse().ok())?
    })
}

/// A file system's room for more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Disk {
    /// On tmpfs, no more than the memory that can be spared.
    pub free: u64,
    /// Whether its files take memory, as on tmpfs.
    pub in_memory: bool,
}

impl Disk {
    /// That of a file or folder, or of the folder in which a new file would be.
    pub fn of(path: &Path) -> Result<Self> {
        let whole = std::path::absolute(path)?;
        let existing = if whole.exists() { &whole } else { whole.parent().unwrap_or(&whole) };
        let disk = hookspot::disk::Disk::of(existing)
            .with_context(|| format!("cannot use {}", path.display()))?;
        let spare =
            disk.in_memory.then(Memory::now).flatten().map_or(u64::MAX, |memory| memory.free);
        Ok(Self { free: disk.free.min(spare), in_memory: disk.in_memory })
    }
}

/// A folder for a temporary file of about `bytes`: `TMPDIR`, `/tmp`, `/var/tmp`, the working or the
/// home folder. One on a real disk is preferred.
pub fn scratch_folder(bytes: u64) -> Result<PathBuf> {
    let folders = [env::temp_dir(), "/tmp".into(), "/var/tmp".into(), ".".into()];
    let writable = folders.into_iter().chain(env::home_dir()).filter(|folder| {
        let Ok(path) = CString::new(folder.as_os_str().as_bytes()) else { return false };
        // SAFETY: the path ends in a NUL.
        folder.is_dir() && unsafe { libc::access(path.as_ptr(), libc::W_OK | libc::X_OK) } == 0
    });
    choose(writable.filter_map(|folder| Some((Disk::of(&folder).ok()?, folder))), bytes)
}

fn choose(folders: impl Iterator<Item = (Disk, PathBuf)>, bytes: u64) -> Result<PathBuf> {
    match folders.filter(|(disk, _)| disk.free >= bytes).min_by_key(|(disk, _)| disk.in_memory) {
        Some((_, folder)) => Ok(folder),
        None => bail!(
            "no folder has room for a temporary file of about {}; set TMPDIR to one on a disk that has",
            size(bytes)
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: u64 = 1 << 20;
    const V2: &str = "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";

    /// On a machine of 64 GiB, half of it available. In the files, `M` stands for 2^20.
    fn memory(own: &str, mounts: &str, files: &[(&str, &str)]) -> Memory {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        write("proc/meminfo", "MemTotal: 67108864 kB\nMemFree: 5 kB\nMemAvailable: 33554432 kB\n");
        write("proc/self/cgroup", own);
        write("proc/self/mountinfo", mounts);
        let in_bytes = |word: &str| match word.trim().strip_suffix('M') {
            Some(number) => format!("{}\n", number.parse::<u64>().unwrap() * MB),
            None => word.into(),
        };
        for (path, text) in files {
            let text: String = text.split_inclusive([' ', '\n']).map(in_bytes).collect();
            write(&format!("sys/fs/cgroup/{path}"), &text);
        }
        Memory::under(root.path()).unwrap()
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
            cgroup(100, 512).check(200 * MB, "it", "go elsewhere").unwrap_err().to_string(),
            "it needs about 210 MB of memory, and only 105 MB of the cgroup's limit of 537 MB can \
             be spared; go elsewhere"
        );
    }

    #[test]
    fn a_real_disk_with_room_is_preferred() {
        let folders = [("ram", 900, true), ("small", 10, false), ("large", 500, false)]
            .map(|(name, free, in_memory)| (Disk { free, in_memory }, PathBuf::from(name)));
        let chosen = |bytes| choose(folders.iter().cloned(), bytes).ok();
        let expected = [Some("small"), Some("large"), Some("ram"), None];
        assert_eq!([5, 100, 600, 1000].map(chosen), expected.map(|name| name.map(PathBuf::from)));
    }

    #[test]
    fn a_new_file_has_the_disk_of_its_folder() {
        let folder = tempfile::tempdir().unwrap();
        assert!(Disk::of(&folder.path().join("new")).unwrap().free > 0);
        assert!(Disk::of(&folder.path().join("missing/new")).is_err());
    }
}
