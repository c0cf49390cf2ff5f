//! A JVM that a test starts and talks to, a line at a time.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::{Jdk, Output, agent_path, cli, compile, jdks, run};

impl Jdk {
    /// Prepares to run `tests/java/{program}.java`, or a `.java` file by its path in the package,
    /// compiled for release 8.
    pub fn java(&self, program: &str) -> Java {
        self.main_class(compile::main_class(program)).classpath(self.classes(program))
    }

    /// As `java`, compiled by this JDK, for a program that needs more than Java 8.
    pub fn modern_java(&self, program: &str) -> Java {
        let classes = compile::classes(program, self, &[]);
        self.main_class(compile::main_class(program)).classpath(classes)
    }

    /// The folder with the classes of a program, compiled for release 8.
    pub fn classes(&self, program: &str) -> PathBuf {
        // `--release 8` would hide `sun.misc`. Without it, the classes may need their compiler's JDK.
        let compiler = jdks::java_8().unwrap_or(self);
        compile::classes(program, compiler, &["-source", "8", "-target", "8"])
    }

    /// Prepares to run a class from a `classpath` that is yet to be given.
    pub fn main_class(&self, class: &str) -> Java {
        Java {
            jdk: self.clone(),
            launcher: vec![self.tool("java").into()],
            flags: Vec::new(),
            classpath: Vec::new(),
            arguments: vec![class.into()],
            environment: Vec::new(),
            deadline: super::deadline(),
            dir: tempfile::Builder::new().prefix("hookspot-test-").tempdir().unwrap(),
        }
    }
}

/// A JVM that is yet to start. Its working directory is a temporary one of its own.
pub struct Java {
    jdk: Jdk,
    launcher: Vec<OsString>,
    flags: Vec<OsString>,
    classpath: Vec<PathBuf>,
    arguments: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    deadline: Duration,
    dir: TempDir,
}

impl Java {
    pub fn flag(self, flag: impl AsRef<OsStr>) -> Self {
        self.flags([flag])
    }

    pub fn flags(mut self, flags: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.flags.extend(flags.into_iter().map(|flag| flag.as_ref().into()));
        self
    }

    /// Loads the agent by `-agentpath`. With `strict` among the options, a refusal is fatal.
    pub fn agent(self, options: &str) -> Self {
        self.flag(format!("-agentpath:{}={options}", agent_path().display()))
    }

    /// The program's own arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    pub fn classpath(mut self, entry: impl Into<PathBuf>) -> Self {
        self.classpath.push(entry.into());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.into(), value.as_ref().into()));
        self
    }

    /// Puts a command such as `taskset -c 0` before `java`.
    pub fn under(mut self, command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.launcher.splice(..0, command.into_iter().map(|word| word.as_ref().into()));
        self
    }

    /// Runs another command in place of `java`, with the same arguments.
    pub fn launcher(mut self, command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.launcher.clear();
        self.under(command)
    }

    /// How long to wait for a line or for the exit.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Writes a file in the working directory.
    pub fn with_file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.dir().join(name), contents).unwrap();
        self
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Starts it. It is killed when the result is dropped, or when the calling thread ends.
    pub fn start(self) -> Jvm {
        let mut command = Command::new(&self.launcher[0]);
        command.args(&self.launcher[1..]).args(&self.flags);
        command
            .arg("-cp")
            .arg(std::env::join_paths(&self.classpath).unwrap())
            .args(&self.arguments);
        for name in ["JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS", "HOOKSPOT_OPTIONS"] {
            command.env_remove(name);
        }
        let what = format!("{:?} {:?} {:?}", self.launcher, self.flags, self.arguments);
        let stderr = File::create(self.dir().join("stderr")).unwrap();
        command.envs(self.environment).current_dir(self.dir.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr);
        // SAFETY: `prctl` is a plain system call, which is safe between `fork` and `exec`.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            })
        };
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{what}: {error}"));
        let (sender, lines) = mpsc::channel();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        std::thread::spawn(move || {
            let mut lines = stdout.split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        let Self { jdk, deadline, dir, .. } = self;
        Jvm { jdk, what, child, lines, seen: Vec::new(), deadline, dir }
    }
}

/// A running JVM. If the test panics, its output and any crash log are shown.
pub struct Jvm {
    pub jdk: Jdk,
    what: String,
    child: Child,
    lines: Receiver<String>,
    seen: Vec<String>,
    deadline: Duration,
    dir: TempDir,
}

impl Jvm {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The pid, as an argument.
    pub fn pid(&self) -> String {
        self.id().to_string()
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The path of a file in the working directory, as an argument.
    pub fn file(&self, name: &str) -> String {
        self.dir().join(name).display().to_string()
    }

    /// Writes a line to standard input.
    #[track_caller]
    pub fn send(&mut self, line: &str) {
        let stdin = self.child.stdin.as_mut().expect("standard input is open");
        stdin.write_all(format!("{line}\n").as_bytes()).expect("the JVM is alive");
    }

    /// The next line of standard output.
    #[track_caller]
    pub fn line(&mut self) -> String {
        self.expect("")
    }

    /// Skips to the next line that starts with `prefix`, and gives the rest of it, trimmed.
    #[track_caller]
    pub fn expect(&mut self, prefix: &str) -> String {
        let end = Instant::now() + self.deadline;
        loop {
            let line = match self.lines.recv_timeout(end.saturating_duration_since(Instant::now()))
            {
                Ok(line) => line,
                Err(why) => panic!("no line starts with {prefix:?}: {why}"),
            };
            let rest = line.strip_prefix(prefix).map(|rest| rest.trim().to_owned());
            self.seen.push(line);
            if let Some(rest) = rest {
                return rest;
            }
        }
    }

    /// The rest of a line that starts with `prefix`, among those already read.
    #[track_caller]
    pub fn seen(&self, prefix: &str) -> String {
        let rest = self.seen.iter().find_map(|line| line.strip_prefix(prefix));
        rest.unwrap_or_else(|| panic!("no line started with {prefix:?}")).trim().into()
    }

    /// Sends a line, and gives what follows `ok` in the next line that starts with it.
    #[track_caller]
    pub fn ask(&mut self, line: &str) -> String {
        self.send(line);
        self.expect("ok")
    }

    /// Asks for `gc`, and waits for its graph. The next collection would have none while that is on its way to the disk.
    #[track_caller]
    pub fn collect_with_graph(&mut self) {
        let graphs = |jvm: &Self| {
            let files = fs::read_dir(jvm.dir()).unwrap().flatten();
            files.filter(|it| it.path().extension().is_some_and(|it| it == "hkg")).count()
        };
        let before = graphs(self);
        self.ask("gc");
        super::wait_for("the graph", || (graphs(self) > before).then_some(()));
        self.await_writer();
    }

    /// Waits for a whole round of the agent's writer thread, which also places orders and puts hooks in.
    #[track_caller]
    pub fn await_writer(&self) {
        super::hookspot(["list", &self.pid()]).success();
    }

    /// The output of its JDK's `jcmd PID command`.
    #[track_caller]
    pub fn jcmd(&self, command: &str) -> String {
        let mut jcmd = Command::new(self.jdk.tool("jcmd"));
        jcmd.args(["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", &self.pid(), command]);
        run(&mut jcmd).success().into()
    }

    /// The CPU time of all its threads so far.
    pub fn cpu_seconds(&self) -> f64 {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: both calls only write through their last argument.
        unsafe {
            assert_eq!(libc::clock_getcpuclockid(self.id() as i32, &mut clock), 0);
            assert_eq!(libc::clock_gettime(clock, &mut time), 0);
        }
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join("stderr")).unwrap_or_default()).into()
    }

    pub fn is_alive(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Sends it a signal.
    pub fn signal(&mut self, signal: i32) {
        assert!(self.is_alive(), "the JVM has ended");
        // SAFETY: a plain system call, aimed at our own child, which has not been reaped.
        assert_eq!(unsafe { libc::kill(self.id() as i32, signal) }, 0);
    }

    /// Closes standard input and waits for the exit. The working directory stays until the drop.
    #[track_caller]
    pub fn finish(&mut self) -> Output {
        self.child.stdin = None;
        let status = cli::wait(&mut self.child, self.deadline);
        while let Ok(line) = self.lines.recv_timeout(self.deadline) {
            self.seen.push(line);
        }
        assert!(self.crash_log().is_none(), "the JVM crashed");
        let stdout = self.seen.iter().flat_map(|line| [line, "\n"]).collect();
        Output { what: self.what.clone(), status, stdout, stderr: self.stderr() }
    }

    fn crash_log(&self) -> Option<String> {
        let mut files = fs::read_dir(self.dir()).ok()?.flatten();
        let log = files.find(|file| file.file_name().to_string_lossy().starts_with("hs_err"))?;
        Some(String::from_utf8_lossy(&fs::read(log.path()).ok()?).into())
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        // A JVM that ends by itself cleans up its files in /tmp.
        if self.is_alive() {
            self.signal(libc::SIGTERM);
        }
        let status = cli::wait(&mut self.child, Duration::from_secs(2));
        let crash = self.crash_log();
        if std::thread::panicking() || crash.is_some() {
            self.seen.extend(self.lines.try_iter());
            let tail = self.seen[self.seen.len().saturating_sub(40)..].join("\n");
            eprintln!("=== {}: {status}\n{}", self.jdk, self.what);
            eprintln!("--- stdout\n{tail}\n--- stderr\n{:.6000}", self.stderr());
            crash.iter().for_each(|log| eprintln!("--- crash log\n{log:.8000}"));
            assert!(std::thread::panicking(), "the JVM crashed");
        }
    }
}
