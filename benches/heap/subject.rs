//! The JVM that is measured, and what its own log says of it.

use std::fs;

use crate::common::{Java, Jdk, Jvm, hookspot, wait_for};

pub const G1: &str = "-XX:+UseG1GC";
const OBJECT_COUNT: &str = r#"<?xml version="1.0"?><configuration version="2.0">
<event name="jdk.ObjectCountAfterGC"><setting name="enabled">true</setting></event></configuration>"#;

pub fn population(jdk: &Jdk, objects: usize, order: &str, classes: usize) -> Java {
    let arguments = [objects.to_string(), order.into(), classes.to_string()];
    jdk.java("benches/heap/Population.java").args(arguments)
}

pub struct Subject {
    jvm: Jvm,
    objects: u64,
}

/// A stretch of the GC and safepoint log.
pub struct Log(String);

impl Log {
    fn after(&self, label: &str) -> impl Iterator<Item = f64> {
        let number = |rest: &str| rest.split([' ', 'm', '\n']).next()?.parse().ok();
        self.0.split(label).skip(1).filter_map(number).collect::<Vec<f64>>().into_iter()
    }

    /// In milliseconds, from the request for a safepoint to its end.
    pub fn longest_pause(&self) -> f64 {
        let old = self.after("threads were stopped: ").map(|seconds| seconds * 1e3);
        old.chain(self.after(" Total: ").map(|ns| ns / 1e6)).reduce(f64::max).expect("a pause")
    }

    /// In milliseconds. One thread marks, so on a quiet machine this is its CPU time too.
    pub fn marking(&self) -> f64 {
        let old = self.after("concurrent-mark-end, ").map(|seconds| seconds * 1e3);
        old.chain(self.after("Concurrent Mark From Roots ")).reduce(f64::max).expect("a cycle")
    }

    /// The same on ZGC and Shenandoah.
    pub fn low_pause_marking(&self) -> f64 {
        let lines = self.0.lines().filter(|line| line.to_lowercase().contains("concurrent mark"));
        let time = |line: &str| line.rsplit(' ').next()?.strip_suffix("ms")?.parse().ok();
        lines.filter_map(time).reduce(f64::max).expect("a cycle")
    }
}

impl Subject {
    /// Builds the heap, and makes all of it old.
    pub fn start(jdk: &Jdk, flags: &[&str], objects: usize, order: &str, classes: usize) -> Self {
        let logging: &[&str] = match jdk.release {
            // A log file would get each pause's last line only with the next pause.
            8 => &[
                "-XX:+DisplayVMOutputToStderr",
                "-XX:+PrintGC",
                "-XX:+PrintGCApplicationStoppedTime",
            ],
            _ => &["-Xlog:gc,gc+marking,safepoint:stderr"],
        };
        let megabytes = (200 + objects / 10_000).min(16 << 10);
        let heap = [
            format!("-Xms{megabytes}m"),
            format!("-Xmx{megabytes}m"),
            "-XX:ConcGCThreads=1".into(),
        ];
        let java = population(jdk, objects, order, classes).flags(flags).flags(logging).flags(heap);
        let mut jvm = java.with_file("count.jfc", OBJECT_COUNT).start();
        jvm.expect("ready");
        let mut subject = Self { jvm, objects: objects as u64 };
        subject.inspect();
        subject
    }

    pub fn pid(&self) -> String {
        self.jvm.pid()
    }

    pub fn file(&self, name: &str) -> String {
        self.jvm.file(name)
    }

    /// `System.gc()`.
    pub fn collect(&mut self) {
        self.jvm.ask("gc");
    }

    /// Starts so many threads that spin, or with 0 ends them.
    pub fn spin(&mut self, threads: usize) {
        self.jvm.ask(&threads.to_string());
    }

    pub fn inspect(&mut self) {
        self.jvm.jcmd("GC.class_histogram");
    }

    pub fn live_bytes(&self) -> usize {
        let histogram = self.jvm.jcmd("GC.class_histogram");
        histogram.split_whitespace().last().unwrap().parse().unwrap()
    }

    /// What is logged from the start of `action` until the JVM has come to rest.
    pub fn watch(&mut self, action: impl FnOnce(&mut Self)) -> Log {
        let start = self.jvm.stderr().len();
        action(self);
        let mut last = 0;
        wait_for("the JVM to rest", || {
            let now = self.cpu_ticks();
            std::thread::sleep(std::time::Duration::from_millis(60));
            (std::mem::replace(&mut last, now) == self.cpu_ticks()).then_some(())
        });
        Log(self.jvm.stderr().split_off(start))
    }

    /// Runs `action` with the agent in, and checks that it took a census of the whole population.
    pub fn attached<T>(&mut self, action: impl FnOnce(&mut Self) -> T) -> T {
        self.with_agent(action).0
    }

    /// As `attached`. Also gives the CPU time of the last census in milliseconds.
    fn with_agent<T>(&mut self, action: impl FnOnce(&mut Self) -> T) -> (T, f64) {
        let pid = self.jvm.pid();
        hookspot(["attach", &pid, "--detail", "classes", "--graph-at", "off"]).success();
        let result = action(self);
        let census = hookspot(["histo", &pid, "--json", "--top", "1"]).json();
        assert!(census["instances"].as_u64() >= Some(self.objects) && census["mismatch"].is_null());
        hookspot(["detach", &pid]).success();
        (result, census["cpu_ns"].as_f64().unwrap() / 1e6)
    }

    /// The log of `hookspot snapshot`, and the CPU time of its census in milliseconds.
    pub fn snapshot(&mut self) -> (Log, f64) {
        let snapshot = |subject: &mut Self| {
            hookspot(["snapshot", &subject.jvm.pid(), "--top", "1"]).success();
        };
        self.with_agent(|subject| subject.watch(snapshot))
    }

    /// Runs `action` while JFR counts objects after each GC. JFR leaves threads behind, so it is last.
    pub fn with_jfr<T>(&mut self, action: impl FnOnce(&mut Self) -> T) -> T {
        let settings = self.jvm.file("count.jfc");
        self.watch(|subject| drop(subject.jvm.jcmd(&format!("JFR.start settings={settings}"))));
        action(self)
    }

    fn cpu_ticks(&self) -> u64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.jvm.id())).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }

    fn status_mb(&self, label: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.jvm.id())).unwrap();
        let rest = status.split_once(label).unwrap().1;
        rest.split_whitespace().next().unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
    }

    pub fn resident_mb(&self) -> f64 {
        self.status_mb("VmRSS:")
    }

    pub fn reset_peak(&self) {
        fs::write(format!("/proc/{}/clear_refs", self.jvm.id()), "5").unwrap();
    }

    pub fn peak_mb(&self) -> f64 {
        self.status_mb("VmHWM:")
    }
}
