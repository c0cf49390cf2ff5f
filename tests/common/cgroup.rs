//! A memory cgroup beneath the test's own, as a container has.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{hookspot_command, note};

/// It is removed when it is dropped, so it must outlive its processes.
pub struct Cgroup(PathBuf);

impl Cgroup {
    /// It takes version 1, since in version 2 a cgroup with processes cannot limit its children.
    pub fn new(megabytes: u64) -> Option<Self> {
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = own.lines().find_map(|line| Some(line.split_once(":memory:/")?.1));
        let made = own.and_then(|own| {
            let parent = Path::new("/sys/fs/cgroup/memory").join(own);
            tempfile::Builder::new().prefix("hookspot-test-").tempdir_in(parent).ok()
        });
        let Some(cgroup) = made.map(|folder| Self(folder.keep())) else {
            note("memory limits, which need a memory cgroup of version 1 that can be written");
            return None;
        };
        fs::write(cgroup.0.join("memory.swappiness"), "0").unwrap();
        cgroup.limit(megabytes << 20);
        Some(cgroup)
    }

    /// The words that run a command in it.
    pub fn launcher(&self) -> [String; 4] {
        let procs = self.0.join("cgroup.procs").display().to_string();
        ["sh".into(), "-c".into(), "echo $$ > \"$0\" && exec \"$@\"".into(), procs]
    }

    pub fn hookspot(&self, args: &[&str]) -> Command {
        let [shell, words @ ..] = self.launcher();
        let mut command = Command::new(shell);
        command.args(words).arg(hookspot_command().get_program()).args(args);
        command
    }

    /// Sets the limit that far above what its processes have now, cached files aside.
    pub fn leave_room(&self, megabytes: u64) {
        let cached: u64 =
            ["inactive_file", "active_file"].iter().map(|it| self.entry("memory.stat", it)).sum();
        let usage = fs::read_to_string(self.0.join("memory.usage_in_bytes")).unwrap();
        self.limit(usage.trim().parse::<u64>().unwrap() - cached + (megabytes << 20));
    }

    /// How many processes the kernel has killed in it.
    pub fn kills(&self) -> u64 {
        self.entry("memory.oom_control", "oom_kill")
    }

    fn limit(&self, bytes: u64) {
        fs::write(self.0.join("memory.limit_in_bytes"), bytes.to_string()).unwrap();
    }

    fn entry(&self, file: &str, key: &str) -> u64 {
        let text = fs::read_to_string(self.0.join(file)).unwrap();
        text.lines().find_map(|line| line.strip_prefix(key)?.trim().parse().ok()).unwrap()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let removed = fs::remove_dir(&self.0);
        assert!(removed.is_ok() || std::thread::panicking(), "{:?}: {removed:?}", self.0);
    }
}
