//! What `/proc` tells of another process.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

/// How long a `java` that has just begun is given to load its JVM.
const LAUNCH: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Process {
    pub pid: u32,
    /// Its pid as it knows it, in its own namespace.
    pub own_pid: u32,
    /// Its effective user and group.
    pub uid: u32,
    pub gid: u32,
    /// Its folder in `/proc`.
    pub folder: PathBuf,
}

impl Process {
    /// The process, if it is a JVM that this user may control and that can answer.
    pub fn jvm(pid: u32) -> Result<Self> {
        let process = Self::read(pid)
            .ok_or_else(|| anyhow!("there is no process {pid}; `hookspot ps` lists the JVMs"))?;
        if let Some(owner) = process.status("Tgid").filter(|owner| *owner != pid.to_string()) {
            bail!("{pid} is a thread of process {owner}; give that pid");
        }
        let start = Instant::now();
        loop {
            let mapped = process.mapped().map_err(|cause| match cause.kind() {
                ErrorKind::PermissionDenied => anyhow!(
                    "process {pid} is closed to this user; run hookspot as its user ({}) or as root",
                    process.uid
                ),
                _ => anyhow!("process {pid} has ended"),
            })?;
            let has = |name| mapped.iter().any(|path| path.contains(name));
            let is_launcher =
                has("/libjli.so") || process.threads().first().is_some_and(|it| it == "java");
            if has("/libj9vm") {
                bail!("process {pid} runs OpenJ9, and hookspot works only with HotSpot");
            } else if has("/libjvm.so") {
                break;
            } else if !is_launcher || mapped.is_empty() || start.elapsed() > LAUNCH {
                bail!("process {pid} is not a JVM, or not yet; `hookspot ps` lists those that are");
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        if process.status("State").is_some_and(|state| state.starts_with('T')) {
            bail!("process {pid} is stopped; continue it with `kill -CONT {pid}`");
        }
        Ok(process)
    }

    /// Every JVM that this user can look into.
    pub fn jvms() -> Vec<Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all = entries.filter_map(|entry| Self::read(entry.file_name().to_str()?.parse().ok()?));
        let mut jvms: Vec<_> = all.filter(|process| process.library().is_some()).collect();
        jvms.sort_by_key(|process| process.pid);
        jvms
    }

    fn read(pid: u32) -> Option<Self> {
        let folder = PathBuf::from(format!("/proc/{pid}"));
        let status = text(&folder.join("status")).ok()?;
        let numbers = |key| -> Vec<u32> {
            field(&status, key)
                .unwrap_or_default()
                .split_whitespace()
                .flat_map(str::parse)
                .collect()
        };
        let own_pid = numbers("NSpid").pop().unwrap_or(pid);
        Some(Self {
            pid,
            own_pid,
            uid: *numbers("Uid").get(1)?,
            gid: *numbers("Gid").get(1)?,
            folder,
        })
    }

    /// A line of its `status`, as it is now.
    pub fn status(&self, key: &str) -> Option<String> {
        field(&text(&self.folder.join("status")).ok()?, key).map(Into::into)
    }

    /// The paths of its mapped files.
    pub fn mapped(&self) -> io::Result<Vec<String>> {
        let maps = text(&self.folder.join("maps"))?;
        let paths = maps.lines().filter_map(|line| Some(&line[line.find(" /")? + 1..]));
        let mut paths: Vec<_> =
            paths.map(|path| path.trim_end_matches(" (deleted)").into()).collect();
        paths.dedup();
        Ok(paths)
    }

    /// Whether it has mapped a file that once had this path, and has been deleted or replaced.
    pub fn has_replaced(&self, path: &Path) -> bool {
        let ending = format!(" {} (deleted)\n", path.display());
        text(&self.folder.join("maps")).is_ok_and(|maps| maps.contains(&ending))
    }

    /// The path of its `libjvm.so`, as it sees it.
    pub fn library(&self) -> Option<PathBuf> {
        self.mapped().ok()?.into_iter().find(|path| path.ends_with("/libjvm.so")).map(Into::into)
    }

    /// The names of its threads, cut to 15 bytes. The main thread comes first.
    pub fn threads(&self) -> Vec<String> {
        let tasks = fs::read_dir(self.folder.join("task")).into_iter().flatten().flatten();
        tasks
            .filter_map(|task| Some(text(&task.path().join("comm")).ok()?.trim_end().into()))
            .collect()
    }

    /// Whether the agent is at work in it.
    pub fn has_agent(&self) -> bool {
        self.threads().iter().any(|name| name == "hookspot-writer")
    }

    pub fn arguments(&self) -> Vec<String> {
        self.strings("cmdline")
    }

    /// `NAME=value`, as it was started with.
    pub fn environment(&self) -> Vec<String> {
        self.strings("environ")
    }

    /// Whether it sees the files that we see.
    pub fn shares_files(&self) -> bool {
        ["ns/mnt", "root"].into_iter().all(|part| self.shares(part))
    }

    /// Whether `part` of its folder, such as `ns/net`, is the same as ours.
    pub fn shares(&self, part: &str) -> bool {
        same_file(&self.folder.join(part), &Path::new("/proc/self").join(part))
    }

    /// Our path to what it knows by the absolute `path`.
    pub fn reach(&self, path: &Path) -> PathBuf {
        match self.shares_files() {
            true => path.into(),
            false => self.folder.join("root").join(path.strip_prefix("/").unwrap_or(path)),
        }
    }

    fn strings(&self, file: &str) -> Vec<String> {
        let text = text(&self.folder.join(file)).unwrap_or_default();
        text.split_terminator('\0').map(Into::into).collect()
    }
}

pub fn same_file(a: &Path, b: &Path) -> bool {
    let identity = |path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    identity(a).is_some_and(|a| identity(b) == Some(a))
}

fn text(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into())
}

fn field<'a>(status: &'a str, key: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim()))
}
