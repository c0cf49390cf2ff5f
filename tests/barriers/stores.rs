//! Drives `tests/java/Stores.java`, and reads its counters.

use serde_json::Value;

use crate::common::{Java, Jdk, Jvm, hookspot};

pub const NAMES: [&str; 7] = [
    "total_write_barriers",
    "young_ref_writes",
    "cross_region_ref_writes",
    "young_cross_region_ref_writes",
    "old_cross_region_ref_writes",
    "old_dirty_cross_ref_writes",
    "ref_array_writes",
];

/// In the order of [`NAMES`].
pub type Counts = [u64; 7];

// What one store of each kind adds.
pub const NOTHING: Counts = [0; 7];
pub const YOUNG_NEAR: Counts = [1, 1, 0, 0, 0, 0, 0];
pub const YOUNG_FAR: Counts = [1, 1, 1, 1, 0, 0, 0];
pub const OLD_NEAR: Counts = [1, 0, 0, 0, 0, 0, 0];
pub const OLD_CLEAN: Counts = [1, 0, 1, 0, 1, 0, 0];
pub const OLD_DIRTY: Counts = [1, 0, 1, 0, 1, 1, 0];
pub const COPY: Counts = [0, 0, 0, 0, 0, 0, 37];

pub const THREADS: u64 = 3;
/// Enough for a loop to pass through every tier.
pub const STORES: u64 = 160_000;

pub const OPTIONS: &str = "probes=barriers,file=a.hks,strict=true";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tier {
    Interpreter,
    C1,
    C2,
    Tiered,
}

/// Whether its barrier tells young regions from old ones.
pub fn reads_cards(jdk: &Jdk) -> bool {
    jdk.release <= 25
}

/// Whether the counter with that index in [`NAMES`] has a meaning on `jdk`.
pub fn is_counted(jdk: &Jdk, index: usize) -> bool {
    reads_cards(jdk) || matches!(index, 0 | 2 | 6)
}

/// The program, in a heap where nothing collects or cleans a card of its own accord.
pub fn java(jdk: &Jdk, tier: Tier) -> Java {
    let only_ours = [
        "-Xcomp",
        "-XX:CompileCommand=quiet",
        "-XX:CompileCommand=compileonly,Stores*::*",
        "-XX:CompileCommand=compileonly,*Unsafe::*",
        "-XX:CompileCommand=compileonly,java.lang.Object::<init>",
        "-XX:CompileCommand=compileonly,java.lang.System::arraycopy",
        "-XX:CompileCommand=exclude,Stores::main",
        "-XX:CompileCommand=exclude,Stores::loop",
    ];
    let java = jdk.java("Stores").flags(["-XX:+UseG1GC", "-Xms128m", "-Xmx128m", "-Xmn32m"]);
    let java = java.flags(reads_cards(jdk).then_some("-XX:G1UpdateBufferSize=16384"));
    let java = java.flags(["-XX:TLABSize=16k", "-XX:-ResizeTLAB"]);
    match tier {
        Tier::Interpreter => java.flag("-Xint"),
        Tier::C1 => java.flags(only_ours).flag("-XX:TieredStopAtLevel=1"),
        Tier::C2 => java.flags(only_ours).flag("-XX:-TieredCompilation"),
        Tier::Tiered => java.flag("-Xbatch"),
    }
}

/// Starts the program with the probe, and runs its own machinery once.
pub fn start(java: Java) -> Jvm {
    let mut jvm = java.agent(OPTIONS).start();
    jvm.expect("ok");
    jvm.ask("young-near 1 1");
    jvm.ask("");
    jvm
}

pub fn counts_of(reading: &Value) -> Counts {
    std::array::from_fn(|index| {
        let counter = &reading["counters"][index];
        assert_eq!(counter["name"], NAMES[index]);
        counter["count"].as_u64().unwrap()
    })
}

/// The counts of a pid or recording, which must not be marked as inexact but for those that are not
/// counted.
pub fn read(target: &str) -> Counts {
    let reading = hookspot(["barriers", target, "--json"]).json();
    let uncounted = "this JDK's barrier does not tell young regions from old ones";
    let all_count = reading["counters"].as_array().unwrap().iter().all(|it| it["counted"] == true);
    assert_eq!(reading["inexact"].as_str(), (!all_count).then_some(uncounted));
    counts_of(&reading)
}

/// What one run of a loop adds.
pub fn measure(jvm: &mut Jvm, kind: &str, threads: u64, count: u64) -> Counts {
    jvm.ask(&format!("{kind} {threads} {count}"));
    let before = read(&jvm.pid());
    jvm.ask("");
    let after = read(&jvm.pid());
    std::array::from_fn(|index| after[index] - before[index])
}

/// Checks that a loop of `count` rounds on each thread adds just `expected` for each thread.
///
/// The JDK's own threads wake now and then, after a collection or on a timer, and their stores
/// count too. So a run that is too high is repeated. One that is too low fails at once.
#[track_caller]
pub fn check_sum(jvm: &mut Jvm, kind: &str, count: u64, expected: Counts) {
    let expected: Counts =
        std::array::from_fn(|at| expected[at] * THREADS * u64::from(is_counted(&jvm.jdk, at)));
    let mut runs = Vec::new();
    while runs.last() != Some(&expected) {
        let none_low =
            runs.iter().all(|run: &Counts| run.iter().zip(&expected).all(|(a, b)| a >= b));
        assert!(none_low && runs.len() < 3, "{kind}: expected {expected:?}, counted {runs:?}");
        runs.push(measure(jvm, kind, THREADS, count));
    }
}

/// Checks that each round of a loop adds `each`.
#[track_caller]
pub fn check(jvm: &mut Jvm, kind: &str, count: u64, each: Counts) {
    check_sum(jvm, kind, count, each.map(|each| each * count));
}
