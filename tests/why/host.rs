//! A graph does a busy, nearly full heap no harm. Each program also runs with no agent.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::common::{self, Jdk, Jvm, hookspot, setting, wait_for};
use crate::{bytes, why};

const G1: &str = "-XX:+UseG1GC";
const CMS: &str = "-XX:+UseConcMarkSweepGC";

/// The flags and the shape of a `Youth`.
type Program = (&'static str, &'static str);

/// One node of the chain that is promoted, and dies, drags all later ones into old space.
const NEARLY_FULL: Program =
    ("-Xms256m -Xmx256m -Dlasting=231 -Dyoung=100 -Dnodes=20 -Dgarbage=30", "chain");
const CHAIN: Program =
    ("-Xms256m -Xmx256m -Dlasting=216 -Dyoung=100 -Dnodes=40 -Dgarbage=60", "chain");
const CHAIN_ON_CMS: Program =
    ("-Xms256m -Xmx256m -Xmn24m -Dlasting=200 -Dyoung=100 -Dnodes=40 -Dgarbage=60", "chain");
const CHAIN_IN_SMALL_EDEN: Program =
    ("-Xms256m -Xmx256m -Xmn16m -Dlasting=216 -Dyoung=100 -Dnodes=40 -Dgarbage=60", "chain");
/// The old generation has no room for the survivors.
const RING: Program = (
    "-Xms512m -Xmx512m -Xmn160m -XX:SurvivorRatio=2 -XX:TargetSurvivorRatio=90 -Dlasting=320 \
     -Dyoung=25600 -Dnodes=20 -Dgarbage=100",
    "ring",
);

/// With less room in their old generation than the young one has, Serial and Parallel have full GCs by themselves.
const RING_IN_SURVIVOR_SPACE: Program = (
    "-Xms512m -Xmx512m -Xmn160m -XX:SurvivorRatio=2 -XX:TargetSurvivorRatio=90 \
     -XX:-UseAdaptiveSizePolicy -Dlasting=180 -Dyoung=25600 -Dnodes=80 -Dgarbage=300",
    "ring",
);

/// No pause can read all that it has changed. So a graph freezes eden, and then meets objects that are newer than that.
const LITTER: Program = (
    "-Xms512m -Xmx512m -Xmn128m -XX:-UseAdaptiveSizePolicy -Dlasting=220 -Dcells=1000000",
    "litter",
);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Taker {
    Nobody,
    Why,
    Keys,
    Waste,
    Hunt,
    /// The agent with its default options, which finds the heap nearly full.
    Agent,
}

/// What has happened since the program became steady.
#[derive(Debug)]
struct Course {
    /// Full GCs and failed evacuations.
    failures: usize,
    promoted_bytes: u64,
    /// The shortest of the last young pauses, in milliseconds. Other processes lengthen some of them, and
    /// a chain that is dragged into old space lengthens all.
    young_pause: f64,
}

fn log(jvm: &Jvm) -> String {
    std::fs::read_to_string(jvm.file("gc.log")).unwrap()
}

fn young_pauses(log: &str) -> Vec<f64> {
    let is_young = |line: &&str| {
        ["Pause Young", "(young)", "(Allocation Failure)"].iter().any(|it| line.contains(it))
    };
    let time = |line: &str| match line.strip_suffix(" secs]") {
        Some(rest) => Some(1000.0 * rest.rsplit(' ').next()?.parse::<f64>().ok()?),
        None => line.strip_suffix("ms")?.rsplit(' ').next()?.parse().ok(),
    };
    log.lines().filter(is_young).filter_map(time).collect()
}

/// Runs the program for at least `least`, and for some young GCs after its graphs.
fn course(
    (jdk, collector): (&Jdk, &str),
    (flags, shape): Program,
    taker: Taker,
    least: Duration,
) -> Course {
    let logging = if jdk.release == 8 { "-Xloggc:gc.log" } else { "-Xlog:gc:gc.log" };
    let java = jdk.java("tests/java/why/Youth.java").flags([collector, logging]);
    let headers = (jdk.release >= 27).then_some("-XX:-UseCompactObjectHeaders");
    let mut jvm = java.flags(flags.split_whitespace()).flags(headers).args([shape]).start();
    jvm.expect("ready");
    let old = |jvm: &mut Jvm| jvm.ask("old").parse::<u64>().unwrap();
    let (start, before, skipped, pid) = (Instant::now(), old(&mut jvm), log(&jvm).len(), jvm.pid());
    match taker {
        Taker::Nobody => {}
        Taker::Why => _ = why(&jvm, &[]).owner("Youth.lasting"),
        Taker::Keys => {
            let answer = why(&jvm, &["--keys"]);
            assert!(
                answer.json["graph"]["keys"] == true && bytes(answer.owner("Youth.lasting")) > 0
            );
        }
        Taker::Waste => {
            let answer = hookspot(["waste", &pid, "--json"]).json();
            // All that lasts is arrays of zeros.
            let bytes = [&answer["wasted_bytes"], &answer["uncompared"]["bytes"]];
            let judged: u64 = bytes.iter().map(|it| it.as_u64().unwrap()).sum();
            assert!(judged > 200_000_000, "{jdk}: {judged} bytes");
        }
        Taker::Hunt => {
            let graphs = |time| {
                let output =
                    hookspot(["hunt", &pid, "--for", time, "--json", "-o", &jvm.file(time)]);
                output.status.success() && output.json()["graphs"].as_u64() > Some(0)
            };
            assert!(graphs("6s") || graphs("60s"), "{jdk}");
        }
        Taker::Agent => {
            hookspot(["attach", &pid, "--file", &jvm.file("a.hks")]).success();
            wait_for("the agent's graph", || Path::new(&jvm.file("a.hkg")).exists().then_some(()));
        }
    }
    let taken = log(&jvm).len();
    let last = wait_for("young GCs", || {
        Some(young_pauses(&log(&jvm)[taken..]))
            .filter(|it| it.len() >= 7 && start.elapsed() >= least)
    });
    Course {
        failures: common::gc_failures(&log(&jvm)[skipped..]),
        promoted_bytes: old(&mut jvm).saturating_sub(before),
        young_pause: last.into_iter().rev().take(7).fold(f64::MAX, f64::min),
    }
}

/// Returns the course with no agent, and that with each taker.
fn assert_harmless(
    on: (&Jdk, &str),
    program: Program,
    takers: &[Taker],
    least: Duration,
) -> Vec<Course> {
    let mut courses = vec![course(on, program, Taker::Nobody, least)];
    for &taker in takers {
        let (ours, alone) = (course(on, program, taker, least), &courses[0]);
        let what =
            format!("{} {} {program:?} with {taker:?}: {ours:?}, alone {alone:?}", on.0, on.1);
        println!("{what}");
        assert!(ours.failures <= alone.failures, "{what}");
        assert!(ours.promoted_bytes <= alone.promoted_bytes + (4 << 20), "{what}");
        courses.push(ours);
    }
    courses
}

#[test]
fn a_chain_of_young_nodes_is_not_dragged_into_old_space() {
    for jdk in common::sample(&[8, 21]) {
        assert_harmless(
            (&jdk, G1),
            CHAIN,
            &[Taker::Why, Taker::Waste, Taker::Hunt],
            Duration::ZERO,
        );
    }
    for jdk in common::releases(&[8]) {
        assert_harmless((&jdk, CMS), CHAIN_ON_CMS, &[Taker::Why], Duration::ZERO);
    }
}

#[test]
fn survivors_stay_young_when_old_space_has_no_room_for_them() {
    for jdk in common::sample(&[21]) {
        assert_harmless((&jdk, G1), RING, &[Taker::Why, Taker::Keys], Duration::ZERO);
    }
}

#[test]
fn on_serial_and_parallel_a_graph_brings_on_no_full_gc() {
    for (jdk, collector) in
        common::releases(&[8, 21]).iter().zip(["-XX:+UseParallelGC", "-XX:+UseSerialGC"])
    {
        assert_harmless(
            (jdk, collector),
            CHAIN_IN_SMALL_EDEN,
            &[Taker::Why, Taker::Waste],
            Duration::ZERO,
        );
    }
}

#[test]
fn freezing_young_objects_is_harmless() {
    for jdk in common::sample(&[21]) {
        for collector in ["-XX:+UseSerialGC", "-XX:+UseParallelGC"] {
            assert_harmless((&jdk, collector), LITTER, &[Taker::Why; 2], Duration::ZERO);
        }
    }
}

#[test]
#[ignore = "takes 4 minutes"]
fn full_size_runs_on_serial_and_parallel_are_harmless_on_every_jdk() {
    for jdk in common::releases(&[8, 17, 21, 25, 27]) {
        for collector in ["-XX:+UseSerialGC", "-XX:+UseParallelGC"] {
            for program in [CHAIN_IN_SMALL_EDEN, RING_IN_SURVIVOR_SPACE, LITTER] {
                assert_harmless((&jdk, collector), program, &[Taker::Why], Duration::ZERO);
            }
        }
    }
}

#[test]
fn the_agents_own_graph_of_a_nearly_full_heap_is_harmless() {
    for jdk in common::sample(&[21]) {
        assert_harmless((&jdk, G1), NEARLY_FULL, &[Taker::Agent], Duration::ZERO);
    }
}

/// `RUNS` (10) sets the number of runs. They need the machine to themselves.
#[test]
#[ignore = "takes an hour"]
fn full_size_runs_are_harmless_ten_times_in_ten_and_young_pauses_return() {
    let cases = [
        (NEARLY_FULL, &[Taker::Agent][..]),
        (CHAIN, &[Taker::Why, Taker::Hunt]),
        (RING, &[Taker::Why]),
    ];
    for jdk in common::releases(&[8, 17, 21, 25, 27]) {
        for ((program, takers), _) in
            cases.iter().flat_map(|it| std::iter::repeat(it).zip(0..setting("RUNS", 10)))
        {
            let courses = assert_harmless((&jdk, G1), *program, takers, Duration::from_secs(8));
            assert!(
                courses.iter().all(|it| it.young_pause < 2.0 * courses[0].young_pause + 1.0),
                "{courses:?}"
            );
        }
    }
}
