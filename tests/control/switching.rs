//! Switching and detaching under load.

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use hookspot::agent::control::protocol::Request;

use crate::channel::exchange;
use crate::*;

/// The code and constants of a JVM's `libjvm.so`, which hold its function entries and vtables.
pub struct Memory(Vec<(Range<usize>, Vec<u8>)>);

struct Mapping {
    range: Range<usize>,
    access: String,
    path: String,
}

fn mappings(jvm: &Jvm) -> Vec<Mapping> {
    let mapping = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let (start, end) = words[0].split_once('-').unwrap();
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).unwrap());
        Mapping { range: start..end, access: words[1].into(), path: words[5..].join(" ") }
    };
    fs::read_to_string(format!("/proc/{}/maps", jvm.id())).unwrap().lines().map(mapping).collect()
}

fn read(jvm: &Jvm, range: &Range<usize>) -> Vec<u8> {
    let mut bytes = vec![0; range.len()];
    let memory = fs::File::open(format!("/proc/{}/mem", jvm.id())).unwrap();
    memory.read_exact_at(&mut bytes, range.start as u64).unwrap();
    bytes
}

/// The bytes that a library takes in memory. It may be for another processor, which `Image` refuses.
fn loaded_size(library: &str) -> usize {
    use goblin::elf64::{header::Header, program_header::ProgramHeader};
    let mut file = fs::File::open(library).unwrap();
    let Header { e_phoff, e_phnum, .. } = Header::from_fd(&mut file).unwrap();
    let segments = ProgramHeader::from_fd(&mut file, e_phoff, e_phnum.into()).unwrap();
    segments.iter().map(|it| (it.p_vaddr + it.p_memsz) as usize).max().unwrap()
}

impl Memory {
    pub fn of(jvm: &Jvm) -> Self {
        let is_fixed =
            |it: &Mapping| it.path.ends_with("libjvm.so") && matches!(&*it.access, "r--p" | "r-xp");
        let fixed = mappings(jvm).into_iter().filter(is_fixed);
        Self(fixed.map(|it| (it.range.clone(), read(jvm, &it.range))).collect())
    }

    /// Whether all that is as it was, none of it writable, and no variable of the library, such as a
    /// dispatch table, points at a stub.
    pub fn is_restored(&self, jvm: &Jvm) -> bool {
        let all = mappings(jvm);
        let is_fixed =
            |it: &Mapping| self.0.iter().any(|(range, _)| range.contains(&it.range.start));
        let stubs: Vec<_> =
            all.iter().filter(|it| it.access == "r-xp" && it.path.is_empty()).collect();
        let last = all.iter().rposition(|it| it.path.ends_with("libjvm.so")).unwrap();
        let start = all.iter().find(|it| it.path.ends_with("libjvm.so")).unwrap().range.start;
        let variables = read(jvm, &(all[last].range.start..start + loaded_size(&all[last].path)));
        let mut words = variables.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word));
        self.0.iter().all(|(range, bytes)| read(jvm, range) == *bytes)
            && !all.iter().any(|it| is_fixed(it) && it.access.contains('w'))
            && !words.any(|word| stubs.iter().any(|stub| stub.range.contains(&word)))
    }
}

#[test]
fn detach_restores_everything_and_attach_works_again() {
    let all: Vec<_> = hookspot::probes::kinds::KINDS.iter().map(|kind| kind.name).collect();
    for jdk in common::lts() {
        let mut jvm = ready(planted(&jdk));
        // HotSpot's own attach socket stays, once it is there.
        command("doctor", &jvm, &[]);
        common::wait_for("doctor to leave", || agent_threads(jvm.id()).is_empty().then_some(()));
        let (memory, open) = (Memory::of(&jvm), descriptors(jvm.id()));
        assert_eq!(recordings_in(&jvm), [""; 0]);
        for file in ["a.hks", "b.hks"] {
            command("attach", &jvm, &["--probes", &all.join("+"), "--file", &jvm.file(file)]);
            jvm.ask("gc");
            command("snapshot", &jvm, &["--detail", "holders"]);
            assert!(!memory.is_restored(&jvm));
            command("detach", &jvm, &[]);
            assert!(memory.is_restored(&jvm), "{jdk}");
            assert_eq!(agent_threads(jvm.id()), [""; 0]);
            assert_eq!(descriptors(jvm.id()), open);
            assert!(!socket_of(&jvm).exists());
            jvm.ask("gc");
            assert_eq!(exact_censuses(&jvm.file(file)).len(), 2);
        }
        jvm.finish().assert_quiet();
    }
}

/// What must not grow.
#[derive(Debug)]
struct Footprint {
    threads: usize,
    descriptors: usize,
    stub_bytes: usize,
    agent_bytes: i64,
    resident_kb: usize,
}

fn footprint(jvm: &Jvm) -> Footprint {
    let status = fs::read_to_string(format!("/proc/{}/status", jvm.id())).unwrap();
    let number = |key| {
        let value = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        value.split_whitespace().next().unwrap().parse().unwrap()
    };
    let code = mappings(jvm).into_iter().filter(|it| it.access == "r-xp");
    Footprint {
        threads: number("Threads:"),
        descriptors: descriptors(jvm.id())
            .iter()
            .filter(|it| !it.starts_with("/sys") && !it.starts_with("/proc"))
            .count(),
        stub_bytes: code.map(|it| it.range.len()).sum(),
        agent_bytes: common::meter::read(jvm),
        resident_kb: number("RssAnon:"),
    }
}

/// Waits until the JVM's resident memory has stood still for `time`. With no agent at all, that of
/// JDK 11 grows by 5 MB in the first seconds of this load.
fn settle(jvm: &Jvm, time: Duration) {
    common::wait_for("the JVM to settle", || {
        let before = footprint(jvm).resident_kb;
        std::thread::sleep(time);
        (footprint(jvm).resident_kb <= before + 256).then_some(())
    });
}

/// As `enable` and `disable` do, without the time that it takes to start them.
fn switch(jvm: &Jvm, name: &str, on: bool) {
    let request = Request::Switch { name: name.into(), on }.to_line();
    let reply = exchange(&mut UnixStream::connect(socket_of(jvm)).unwrap(), &request);
    assert_eq!(reply, "{\"done\":null}\n");
}

/// Switches and attaches against 200 threads that allocate, under constant full GCs.
fn stress(jdk: &Jdk, switches: usize, rounds: usize, calm: Duration) {
    // The JVM's own threads and heap are fixed.
    let fixed = ["-Xint", "-Xms64m", "-XX:+AlwaysPreTouch", "-XX:-UseDynamicNumberOfGCThreads"];
    let table = "[[hook]]\nname = 'hash'\nfunction = 'JVM_IHashCode'\naction = 'time'\n";
    let java = planted(jdk).flags(fixed).with_file("own.toml", table).env("MALLOC_ARENA_MAX", "2");
    let mut jvm = ready(common::meter::preload(java));
    jvm.ask("busy 200");
    settle(&jvm, calm);
    let (memory, file, table) = (Memory::of(&jvm), jvm.file("a.hks"), jvm.file("own.toml"));
    let mut censuses = 0;
    let mut round = |switches: usize| {
        command("attach", &jvm, &["--probes", "heap+marking", "--file", &file, "--table", &table]);
        let hooks = json("hooks", &jvm, &[]);
        let hooks = hooks["hooks"].as_array().unwrap();
        for pair in 0..switches / 2 {
            let hook = hooks[pair / 4 % hooks.len()]["name"].as_str().unwrap();
            let name = ["heap", "marking", "user", hook][pair % 4];
            switch(&jvm, name, false);
            switch(&jvm, name, true);
        }
        common::wait_for("a census", || {
            json("status", &jvm, &[])["last_census"]["number"].as_u64()
        });
        assert!(named(&json("hooks", &jvm, &[])["hooks"], "hash")["hits"].as_u64() > Some(0));
        command("detach", &jvm, &[]);
        common::wait_for("it to leave", || agent_threads(jvm.id()).is_empty().then_some(()));
        censuses += exact_censuses(&file).len();
        fs::remove_file(&file).unwrap();
    };
    (0..3).for_each(|_| round(8));
    let before = footprint(&jvm);
    round(switches);
    (0..rounds).for_each(|_| round(0));
    let after = footprint(&jvm);
    println!("{jdk}: {censuses} exact censuses\n{before:?}\n{after:?}");
    assert!(after.threads <= before.threads && after.descriptors <= before.descriptors);
    assert!(after.stub_bytes <= before.stub_bytes);
    assert!(before.agent_bytes > 0 && after.agent_bytes <= before.agent_bytes + 65_536);
    assert!(after.resident_kb <= before.resident_kb + 4096);
    assert!(memory.is_restored(&jvm));
    jvm.finish().assert_quiet();
}

#[test]
fn switching_and_attaching_under_load() {
    old_and_new().iter().for_each(|jdk| stress(jdk, 400, 6, Duration::from_secs(1)));
}

#[test]
#[ignore = "takes minutes"]
fn ten_thousand_switches_and_two_hundred_attaches() {
    common::lts().iter().for_each(|jdk| stress(jdk, 10_000, 200, Duration::from_secs(5)));
}
