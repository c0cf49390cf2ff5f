//! The usual shapes of leaks, from `tests/java/why/Leaking.java`.

use std::process::Command;

use crate::common::{self, Jdk, Jvm, LowPause, Mode};
use crate::{Answer, bytes, instances, path, program, started, why};

/// A leak, and what a right answer says of it.
struct Leak {
    name: &'static str,
    holder: &'static str,
    /// The objects that pile up, and their number, give or take the few that are in use.
    class: &'static str,
    count: u64,
    /// The least that each of them retains.
    each: u64,
}

const fn leak(
    name: &'static str,
    holder: &'static str,
    class: &'static str,
    count: u64,
    each: u64,
) -> Leak {
    Leak { name, holder, class, count, each }
}

/// The bytes that compact headers may take off an object and its array.
const COMPACT_SAVING: u64 = 16;

const LOCAL: &str = "a local variable of LocalRows.drain in thread \"importer\"";

const LEAKS: [Leak; 10] = [
    leak("TwoCaches", "TwoCaches.quotes", "TwoCaches$Quote", 20_000, 300),
    leak("StuckPool", "StuckPool$Watcher.polls", "java.util.concurrent.FutureTask", 40_000, 110),
    leak(
        "RedeployHook",
        "java.lang.ApplicationShutdownHooks.hooks",
        "RedeployHook$AppLoader",
        25,
        200_000,
    ),
    leak("UnclosedPools", "live thread \"pool-*-thread-*\"", "java.lang.Thread", 300, 8000),
    leak("LocalRows", LOCAL, "LocalRows$Row", 15_000, 330),
    leak("JniGlobal", "a JNI global reference", "JniGlobal$Callback", 12_000, 330),
    leak("OneBuffer", "OneBuffer$Child.output", "byte[]", 1, 4 << 20),
    leak("StuckFinalizer", "the finalizer queue", "StuckFinalizer$Statement", 9000, 520),
    leak("HalfWay", "HalfWay.head", "HalfWay$Link", 25_000, 140),
    leak("SoftPictures", "only soft references", "SoftPictures$Picture", 80, 40_000),
];

impl Leak {
    #[track_caller]
    fn check(&self, answer: &Answer) {
        let (owner, Self { name, count, each, .. }) = (answer.owner(self.holder), self);
        let found = instances(owner, self.class);
        assert!(found.abs_diff(*count) <= count / 50, "{name} has {found} objects {answer}");
        // From JDK 27 headers are compact by default.
        let each = each - if answer.jdk >= 27 { COMPACT_SAVING } else { 0 };
        // Small objects take half as much again if references have 8 bytes.
        let is_wide = answer.json["graph"]["reference_size"] == 8;
        let most = count * each * if is_wide { 7 } else { 6 } / 4;
        assert!((count * each..most).contains(&bytes(owner)), "{name} {answer}");
    }
}

pub fn leaking(jdk: &Jdk, names: &[&str], is_busy: bool) -> Option<Jvm> {
    leaking_with(jdk, names, is_busy, &[])
}

fn leaking_with(jdk: &Jdk, names: &[&str], is_busy: bool, flags: &[&str]) -> Option<Jvm> {
    let java = program(jdk, "Leaking", &["guava"])?.flags(flags).args(names);
    if names.iter().any(|name| name.starts_with("Jni")) {
        let mut cc = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
        cc.args([
            "-shared",
            "-fPIC",
            "-pthread",
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/native/global.c"),
        ]);
        cc.arg("-I").arg(jdk.home.join("include")).arg("-I").arg(jdk.home.join("include/linux"));
        common::run(cc.arg("-o").arg(java.dir().join("libglobal.so"))).success();
    }
    Some(started(java, is_busy))
}

fn all_are_told_apart(is_busy: bool) {
    let names = [&LEAKS.map(|leak| leak.name)[..], &["DirectFrames"]].concat();
    for jvm in common::lts().iter().filter_map(|jdk| leaking(jdk, &names, is_busy)) {
        let answer = why(&jvm, &["--top", "20"]);
        LEAKS.iter().for_each(|leak| leak.check(&answer));
        assert!(
            5 * bytes(answer.owner("TwoCaches.users")) < bytes(answer.owner("TwoCaches.quotes"))
        );

        let mut hooks = path(answer.owner("java.lang.ApplicationShutdownHooks.hooks"));
        assert!(
            hooks.any(|step| step["field"] == "java.lang.Thread.contextClassLoader"),
            "{answer}"
        );
        let pool = answer.owner("StuckPool$Watcher.polls");
        assert!(path(pool).any(|step| step["link"] == "ThreadPoolExecutor.workQueue"), "{answer}");
        assert_eq!(pool["other_paths"][0][0]["kind"], "thread", "{pool:#}");

        let frames = &answer.json["native_owners"][0];
        assert_eq!(frames["holder"], "DirectFrames.frames");
        assert_eq!(frames["native_bytes"], 20_000_000);
    }
}

#[test]
fn leaks_in_one_idle_program_are_told_apart() {
    all_are_told_apart(false);
}

#[test]
fn leaks_in_one_busy_program_are_told_apart() {
    all_are_told_apart(true);
}

#[test]
fn every_collector_gives_the_same_owners() {
    let variations: [(u32, &[&str]); 7] = [
        (8, &["-XX:-UseG1GC", "-XX:+UseConcMarkSweepGC"]),
        (11, &["-XX:-UseG1GC", "-XX:+UseConcMarkSweepGC"]),
        (8, &["-XX:-UseG1GC", "-XX:+UseParallelGC"]),
        (21, &["-XX:-UseG1GC", "-XX:+UseParallelGC"]),
        (17, &["-XX:-UseG1GC", "-XX:+UseSerialGC"]),
        (9, &[]),
        (10, &[]),
    ];
    for (release, flags) in variations {
        let names = LEAKS.map(|leak| leak.name);
        let Some(jvm) = common::jdk(release).and_then(|it| leaking_with(&it, &names, true, flags))
        else {
            continue;
        };
        let has_full_gc =
            flags.iter().any(|flag| flag.contains("Parallel") || flag.contains("Serial"));
        for pauses in [false].into_iter().chain(has_full_gc.then_some(true)) {
            let answer = why(&jvm, &["--top", "20", "--allow-pause"][..2 + usize::from(pauses)]);
            assert_eq!(
                answer.json["graph"]["source"],
                if pauses { "full_gc" } else { "concurrent_cycle" }
            );
            LEAKS.iter().for_each(|leak| leak.check(&answer));
        }
    }
}

/// ZGC updates the handles of a thread only when something has need of them.
#[test]
fn a_native_thread_keeps_what_a_young_gc_has_moved_since_it_last_ran() {
    let Some(collector) = LowPause::on(25, Mode::GenerationalZ) else { return };
    let flags = [collector.flags(), vec!["-XX:ZCollectionIntervalMinor=0.02"]].concat();
    let Some(jvm) = leaking_with(&collector.jdk, &["JniLocal", "HalfWay"], true, &flags) else {
        return;
    };
    for answer in (0..5).map(|_| why(&jvm, &["--allow-pause"])) {
        let is_local =
            |it: &&serde_json::Value| it["holder"].as_str().unwrap().starts_with("a JNI local");
        let owner = answer.owners().iter().find(is_local).unwrap_or_else(|| panic!("{answer}"));
        assert_eq!(instances(owner, "JniLocal$Row") % 5000, 0, "{answer}");
        assert!(bytes(owner) > 5000 * 216, "{answer}");
    }
}

#[test]
fn each_leak_alone_comes_first() {
    for jdk in common::sample(&[17]) {
        for leak in &LEAKS {
            let Some(jvm) = leaking(&jdk, &[leak.name], true) else { return };
            let answer = why(&jvm, &[]);
            assert_eq!(answer.owners()[0]["holder"], leak.holder, "{answer}");
            leak.check(&answer);
        }
    }
}
