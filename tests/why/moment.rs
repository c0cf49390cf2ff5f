//! Programs whose owners have the same size at every instant, whatever they do meanwhile.

use serde_json::Value;

use crate::common::{self, H2, Java, Jdk, Jvm, LowPause, setting, web_shop};
use crate::{Answer, bytes, why};

const RESTLESS: &str = "tests/java/why/Restless.java";
const KINDS: &str =
    "shuffle neighbours rotate sort copy replace priority queue requeue batch move tree hits evict";
const FLAT_OUT: i64 = -1;

fn margin(of: &Value) -> u64 {
    of["uncertain_bytes"].as_u64().unwrap()
}

/// The size and the margin of the owners with those holders together.
fn measure(answer: &Answer, is_wanted: impl Fn(&str) -> bool) -> (u64, u64) {
    let owners = answer.owners().iter().filter(|it| is_wanted(it["holder"].as_str().unwrap()));
    owners.fold((0, 0), |sum, owner| (sum.0 + bytes(owner), sum.1 + margin(owner)))
}

/// What was measured, and what is true.
#[derive(Debug)]
struct Trial {
    bytes: u64,
    margin: u64,
    truth: u64,
}

impl Trial {
    fn is_within(&self, percent: u64) -> bool {
        100 * self.bytes.abs_diff(self.truth) <= percent * self.truth
    }

    fn is_close_or_marked(&self) -> bool {
        self.is_within(5) || self.bytes.abs_diff(self.truth) <= self.margin
    }
}

struct Restless {
    jvm: Jvm,
    items: u64,
    kind: String,
    truth: u64,
}

impl Restless {
    fn start(java: Java, items: u64) -> Self {
        let mut jvm = java.flags(["-Xms1g", "-Xmx1g", &format!("-Ditems={items}")]).start();
        jvm.expect("ready");
        Self { jvm, items, kind: String::new(), truth: 0 }
    }

    /// The heap is idle until the changes begin, and so has no margin.
    fn change(&mut self, kind: &str, rate: i64) {
        self.jvm.ask(&format!("make {kind}"));
        let Trial { bytes, margin, .. } = self.trial(&[]);
        assert!(
            (120..300).contains(&(bytes / self.items)) && margin == 0,
            "{kind}: {bytes} {margin}"
        );
        (self.kind, self.truth) = (kind.into(), bytes);
        self.jvm.ask(&format!("rate {rate}"));
    }

    fn trial(&self, flags: &[&str]) -> Trial {
        let answer = why(&self.jvm, flags);
        let (bytes, margin) =
            measure(&answer, |it| ["Restless.one", "Restless.other"].contains(&it));
        // A sort keeps up to half of the items in an array of its own, while it merges them.
        let is_sorting = |it: &str| self.kind == "sort" && it.ends_with("thread \"worker\"");
        let taken_out = measure(&answer, is_sorting).0.min(self.truth.saturating_sub(bytes));
        Trial { bytes, margin, truth: self.truth - taken_out }
    }
}

fn on_g1(jdk: &Jdk) -> Java {
    jdk.java(RESTLESS).flag("-XX:+UseG1GC")
}

/// JDK 8 does not say which regions are old, and 27 frees large arrays in a young GC.
fn other_collectors() -> Vec<Java> {
    let mut all =
        Vec::from_iter([8, 27].into_iter().filter_map(common::exactly).map(|it| on_g1(&it)));
    all.extend(common::jdk(8).map(|jdk| jdk.java(RESTLESS).flag("-XX:+UseConcMarkSweepGC")));
    all.extend(LowPause::sample().iter().map(|it| it.jdk.java(RESTLESS).flags(it.flags())));
    all
}

/// One in twenty may be neither close nor marked. With `--allow-pause` all are exact.
fn assert_close_or_marked(programs: Vec<Java>, kinds: &str, items: u64, runs: usize) {
    let (mut misses, mut count) = (Vec::new(), 0);
    for java in programs {
        let mut program = Restless::start(java, items);
        for kind in kinds.split(' ') {
            program.change(kind, FLAT_OUT);
            let name = format!("{kind} on {}", program.jvm.jdk);
            let known = misses.len();
            for trial in (0..runs).map(|_| program.trial(&[])) {
                println!("{name}: {trial:?}");
                misses.extend((!trial.is_close_or_marked()).then(|| format!("{name}: {trial:?}")));
                count += 1;
            }
            assert!(misses.len() - known <= runs.div_ceil(20), "{misses:#?}");
            let exact = program.trial(&["--allow-pause"]);
            assert!(exact.is_within(1) && exact.margin == 0, "{name}: {exact:?}");
        }
    }
    assert!(misses.len() <= usize::div_ceil(count, 20), "of {count}: {misses:#?}");
}

#[test]
fn every_kind_of_change_leaves_an_owner_close_to_its_size_or_marked() {
    let programs = common::sample(&[21]).iter().map(on_g1).collect();
    assert_close_or_marked(programs, KINDS, 50_000, 1);
}

#[test]
fn so_it_is_on_the_other_collectors() {
    assert_close_or_marked(other_collectors(), "batch replace", 50_000, 1);
}

/// Where the agent marks the heap itself.
fn on_serial_and_parallel(jdks: Vec<Jdk>) -> Vec<Java> {
    let collectors = ["-XX:+UseSerialGC", "-XX:+UseParallelGC"];
    jdks.iter().flat_map(|jdk| collectors.map(|it| jdk.java(RESTLESS).flag(it))).collect()
}

/// With `--allow-pause` these give a full GC, which is the oracle.
#[test]
fn so_it_is_where_the_agent_marks_the_heap() {
    assert_close_or_marked(
        on_serial_and_parallel(common::sample(&[21])),
        "batch replace",
        50_000,
        1,
    );
}

/// Each node of the list is replaced within milliseconds, and to write them all takes several young GCs' time.
/// On a busy machine a pause may come too late after the young GC, so only one graph of several must be right.
#[test]
fn young_objects_that_no_pause_could_write_are_frozen_in_one() {
    for java in on_serial_and_parallel(common::sample(&[21])) {
        let mut program = Restless::start(java, 400_000);
        program.change("requeue", FLAT_OUT);
        let trials = (0..10).map(|_| program.trial(&[])).inspect(|it| println!("{it:?}"));
        let exact = { trials }.find(|it| it.margin == 0);
        assert!(exact.is_some_and(|it| it.is_within(1)), "{}", program.jvm.jdk);
    }
}

#[test]
#[ignore = "takes 20 minutes"]
fn full_size_programs_on_serial_and_parallel_are_close_or_marked() {
    let programs = on_serial_and_parallel(common::releases(&[8, 17, 21, 25, 27]));
    assert_close_or_marked(programs, KINDS, 400_000, setting("RUNS", 2));
}

#[test]
fn a_young_array_may_have_more_elements_than_can_wait_to_be_written() {
    for jdk in common::sample(&[21]) {
        let sizes = ["-XX:G1HeapRegionSize=8m", "-Xmn600m", "-XX:SurvivorRatio=2"];
        let mut program = Restless::start(on_g1(&jdk).flags(sizes), 400_000);
        program.jvm.ask("make shuffle young");
        let Trial { bytes, margin, .. } = program.trial(&[]);
        assert_eq!((bytes / 400_000, margin), (if jdk.release >= 27 { 124 } else { 132 }, 0));
    }
}

/// 25 MB that are all young, with a young GC ten times a second.
fn young_nodes(jdk: &Jdk, collector: &str, shape: &str, flags: &[&str]) -> Trial {
    let sizes =
        ["-Xms512m", "-Xmx512m", "-Xmn160m", "-XX:SurvivorRatio=2", "-XX:TargetSurvivorRatio=90"];
    let program = ["-Dlasting=20", "-Dyoung=25600", "-Dnodes=80", "-Dgarbage=600"];
    let java = jdk.java("tests/java/why/Youth.java").flag(collector).flags(sizes).flags(program);
    let mut jvm = java
        .flags((jdk.release >= 27).then_some("-XX:-UseCompactObjectHeaders"))
        .args([shape])
        .start();
    jvm.expect("ready");
    let is_it = |holder: &str| {
        ["Youth.ring", "Youth.head"].contains(&holder) || holder.contains("Youth.work")
    };
    let (bytes, margin) = measure(&why(&jvm, flags), is_it);
    Trial { bytes, margin, truth: 102_400 * if shape == "chain" { 256 } else { 260 } }
}

#[test]
fn young_objects_have_their_bytes() {
    let mut collectors =
        Vec::from_iter(common::sample(&[8, 21]).into_iter().map(|it| (it, "-XX:+UseG1GC")));
    collectors.extend(common::jdk(8).map(|jdk| (jdk, "-XX:+UseConcMarkSweepGC")));
    for (jdk, collector) in collectors {
        for shape in ["ring", "chain", "local"] {
            let trial = young_nodes(&jdk, collector, shape, &[]);
            assert!(trial.is_close_or_marked(), "{shape} on {jdk} {collector}: {trial:?}");
        }
    }
}

/// `RUNS` (20) sets the number of runs. They need the machine to themselves.
#[test]
#[ignore = "takes 8 minutes"]
fn full_size_programs_are_close_or_marked_nineteen_times_in_twenty() {
    let programs = common::sample(&[21]).iter().map(on_g1).collect();
    assert_close_or_marked(programs, KINDS, 400_000, setting("RUNS", 20));
}

#[test]
#[ignore = "takes 5 minutes"]
fn full_size_programs_at_a_moderate_pace_are_within_three_percent() {
    for jdk in common::sample(&[21]) {
        let runs = 0..setting("RUNS", 20);
        let mut all = Vec::new();
        for (kind, rate) in [("batch", 300_000), ("replace", 500_000)] {
            let mut program = Restless::start(on_g1(&jdk), 400_000);
            program.change(kind, rate);
            all.push((kind, Vec::from_iter(runs.clone().map(|_| program.trial(&[])))));
        }
        for shape in ["ring", "chain"] {
            let trials = runs.clone().map(|_| young_nodes(&jdk, "-XX:+UseG1GC", shape, &[]));
            all.push((shape, trials.collect()));
        }
        for (kind, trials) in all {
            println!("{kind} on {jdk}: {trials:?}");
            assert!(trials.iter().all(|trial| trial.is_within(3)), "{kind} on {jdk}");
        }
    }
}

#[test]
#[ignore = "takes 2 minutes"]
fn full_size_servers_under_load_have_margins_under_two_percent() {
    let assert_narrow = |name: &str, jvm: &Jvm| {
        for answer in (0..setting("RUNS", 20)).map(|_| why(jvm, &[])) {
            let (first, live) = (&answer.owners()[0], answer.json["live_bytes"].as_u64().unwrap());
            let all = margin(&answer.json);
            println!("{name}: {all} of {live}, and {} of {}", margin(first), bytes(first));
            assert!(50 * all < live && 50 * margin(first) < bytes(first), "{name}: {answer}");
        }
    };
    for jdk in common::sample(&[21]) {
        let Some(java) = web_shop::java(&jdk) else { return };
        let mut tomcat =
            java.flags(["-Xmx512m", "-Drate=3000", "-Dcrawling=5", "-Dcustomers=30000"]).start();
        tomcat.expect("ready");
        assert_narrow("Tomcat", &tomcat);
        drop(tomcat);
        let Some(mut h2) = H2::start(&jdk, |java| java.flags(["-XX:+UseG1GC", "-Xmx512m"])) else {
            return;
        };
        h2.load(4, 10_000);
        h2.begin_load(4, 100_000_000);
        assert_narrow("H2", &h2.server);
        h2.stop_load();
    }
}
