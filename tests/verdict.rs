//! The verdict of `leaks`: on recordings of real programs, on heaps that end full, and on flawed
//! snapshots.

mod synthetic;

use std::fs::File;
use std::path::Path;

use hookspot::analysis::growth::{Confidence, Reason};
use hookspot::analysis::leaks::{self, Censuses, Course, Findings, Fullness, Verdict, ending};
use hookspot::recording::{Census, Entry, GcKind, Origin, Recording, Snapshot, Writer};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use synthetic::{Heap, Sample};

const MAP: (&str, u64, u64) = ("java.util.HashMap", 1, 48);
const MB: u64 = 1_000_000;

fn fixture(name: &str) -> Sample {
    let sample = Sample::new([]);
    let packed =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/{name}.hks.xz"));
    let mut unpacked = lzma_rust2::XzReader::new(File::open(packed).unwrap(), false);
    std::io::copy(&mut unpacked, &mut File::create(&sample.path).unwrap()).unwrap();
    sample
}

fn open(sample: &Sample) -> Recording {
    Recording::open(&sample.path).unwrap()
}

fn judge(recording: &Recording, snapshots: &[Snapshot]) -> Findings {
    leaks::judge(&Censuses::read(recording, snapshots, None).unwrap(), &Default::default())
}

fn findings(sample: &Sample) -> Findings {
    let recording = open(sample);
    judge(&recording, recording.snapshots())
}

/// Each suspect's field, or else its class.
fn names(findings: &Findings) -> Vec<String> {
    let names = findings.suspects.iter().map(|it| match &*it.owner.holder {
        "" => it.owner.class.clone(),
        holder => holder.into(),
    });
    names.collect()
}

/// Snapshots an hour apart. `fill` gets their number, from 1.
fn hourly(count: u64, mut fill: impl FnMut(&mut Heap, u64)) -> Sample {
    Sample::new((1..=count).map(|hour| {
        let mut heap = Heap::at(hour * 60);
        fill(&mut heap, hour);
        heap.0
    }))
}

#[test]
fn a_broker_that_died_of_its_queue_says_so_first_everywhere() {
    let sample = fixture("activemq-oom");
    let found = findings(&sample);
    assert_eq!(found.ending.unwrap().state, Fullness::RanOut);
    assert!(names(&found)[0].contains("ByteSequence.data"), "{:?}", names(&found));
    assert!(names(&found)[2].ends_with("OrderedPendingList.map"), "{:?}", names(&found));
    assert_eq!((found.verdict, found.seconds_until_full), (Verdict::Leak, None));
    for command in ["leaks", "list"] {
        assert!(sample.text(&[command]).starts_with("The heap ran out"), "{command}");
        assert_eq!(sample.json(&[command])["ending"]["state"], "ran-out");
    }
    assert!(sample.text(&["report", "-o-"]).contains(r#""ending":"The heap ran out"#));
    assert!(sample.text(&["list", "--to", "62"]).starts_with("The heap is nearly full"));
    assert!(sample.json(&["list", "--to", "40"])["ending"].is_null());
}

#[test]
fn the_broker_s_answer_is_the_same_wherever_its_recording_ends() {
    let recording = open(&fixture("activemq-oom"));
    for to in [6, 11, 18, 32, 33, 45, 54, 62, 80, 120] {
        let found = judge(&recording, &recording.snapshots()[..to]);
        assert!(names(&found)[0].contains("ByteSequence.data"), "{to}: {:?}", names(&found));
        let blamed: u64 = found.suspects.iter().map(|it| it.owner.retained_bytes).sum();
        assert!(blamed <= found.live_bytes, "{to}: {blamed}");
    }
    // From snapshot 33 on, it took 39 seconds to be 95% full.
    let left = judge(&recording, &recording.snapshots()[..33]).seconds_until_full.unwrap();
    assert!((35.0..65.0).contains(&left), "{left}");
}

#[test]
fn a_map_that_one_walk_missed_is_found() {
    let found = findings(&fixture("map-resized-during-walk"));
    assert!(names(&found).contains(&"Leak.map".into()), "{:?}", names(&found));
}

#[test]
fn loaders_that_only_cycles_keep_are_no_proof_of_a_leak() {
    assert_eq!(findings(&fixture("tomcat-reloads-no-leak")).verdict, Verdict::NoLeak);
    let verdict = |kind| {
        let sample = hourly(8, |heap, hour| {
            heap.0.summary.kind = kind;
            (1..=3 * hour).for_each(|id| _ = heap.add(&format!("Plugin@{id}"), 1, 100_000));
        });
        let found = findings(&sample);
        (found.verdict, found.doubts.first().and_then(|it| it.reason))
    };
    assert_eq!(
        [GcKind::Concurrent, GcKind::Full].map(verdict),
        [(Verdict::Inconclusive, Some(Reason::UnconfirmedLoaders)), (Verdict::Leak, None)]
    );
}

#[test]
fn classes_that_grew_are_no_leak_if_the_program_has_ended_well() {
    for (code, verdict) in [(0, Verdict::Inconclusive), (143, Verdict::Leak)] {
        let sample = Sample::new([]);
        std::fs::remove_file(&sample.path).unwrap();
        let mut writer = Writer::create(&sample.path, &synthetic::origin(), u64::MAX).unwrap();
        for minute in 1..8 {
            let mut heap = Heap::at(minute);
            heap.add("Symbol", 1000 * minute, 1000);
            writer.append(&Entry::Census(heap.0)).unwrap();
        }
        writer.append(&Entry::Exit(code)).unwrap();
        assert_eq!(findings(&sample).verdict, verdict);
    }
}

#[test]
fn a_heap_that_stayed_full_until_the_program_ended_well_says_what_filled_it() {
    let sample = Sample::new([]);
    std::fs::remove_file(&sample.path).unwrap();
    let mut writer = Writer::create(&sample.path, &synthetic::origin(), u64::MAX).unwrap();
    for minute in 1..40 {
        let mut heap = Heap::at(minute);
        heap.add("Symbol", 190 * minute.min(5), MB);
        writer.append(&Entry::Census(heap.0)).unwrap();
    }
    writer.append(&Entry::Exit(0)).unwrap();
    let text = sample.text(&["leaks"]);
    assert_eq!(text.lines().nth(1), Some("What grew most is class Symbol, which has stopped."));
}

#[test]
fn what_wavers_within_its_margin_after_a_warm_up_is_no_leak() {
    let kilobytes = [
        152, 4005, 35380, 34950, 33190, 32680, 33405, 34826, 35051, 34980, 35000, 35040, 34920,
        35060, 35110, 35210, 35220, 35330, 35250, 35300, 35340, 35360, 35381,
    ];
    let first = [0, 303, 553, 901, 1301, 2001, 2901];
    let times = first.into_iter().chain((0..).map(|at| 3601 + 613 * at));
    let sample = Sample::new(times.zip(kilobytes).map(|(time_ms, count)| {
        let mut heap = Heap::at(0);
        heap.0.summary.time_ms += time_ms;
        heap.0.summary.margin.get_or_insert_default().missing_bytes = 32 << 20;
        heap.add("[B", count, 1000);
        heap.0
    }));
    let found = findings(&sample);
    assert_eq!(found.verdict, Verdict::NoLeak);
    assert_eq!(found.undecided[0].reason, Some(Reason::WithinMargin));
}

/// Full GCs as (milliseconds, cause, megabytes left), in a heap of 1,000 MB.
fn collections(collector: &str, all: &[(u64, &str, u64)]) -> Sample {
    let sample = Sample::new([]);
    let origin = Origin { collector: collector.into(), ..synthetic::origin() };
    std::fs::remove_file(&sample.path).unwrap();
    let mut writer = Writer::create(&sample.path, &origin, u64::MAX).unwrap();
    for &(ms, cause, left) in all {
        let mut heap = Heap::at(0);
        heap.add("[B", left, MB);
        heap.0.summary.time_ms += ms;
        heap.0.summary.cause = cause.into();
        writer.append(&Entry::Census(heap.0)).unwrap();
    }
    sample
}

#[test]
fn the_commands_that_leaks_advises_stop_no_program() {
    for collector in ["G1", "Serial", "Parallel"] {
        let text = collections(collector, &[(0, "System.gc()", 100)]).text(&["leaks"]);
        assert!(text.contains("`hookspot hunt PID`") && !text.contains("allow-pause"), "{text}");
    }
}

#[test]
fn running_out_is_told_from_a_heap_that_is_merely_busy() {
    use Fullness::*;
    const FAILED: &str = "Allocation Failure";
    let state = |collector, all: &[(u64, &str, u64)]| {
        let recording = open(&collections(collector, all));
        ending(&recording, recording.snapshots()).map(|ending| ending.state)
    };
    assert_eq!(state("Serial", &[(0, FAILED, 995)]), Some(RanOut));
    assert_eq!(state("Serial", &[(0, FAILED, 930), (60_000, FAILED, 930)]), Some(NearlyFull));
    assert_eq!(state("Serial", &[(0, FAILED, 930), (500, FAILED, 930)]), Some(RanOut));
    assert_eq!(
        state("G1", &[(0, "System.gc()", 930), (500, "System.gc()", 930)]),
        Some(NearlyFull)
    );
    // Survivor spaces that are empty, and regions that are half empty.
    assert_eq!(
        state("Parallel", &[(0, "Ergonomics", 810), (500, "Ergonomics", 810)]),
        Some(RanOut)
    );
    assert_eq!(state("Parallel", &[(0, "System.gc()", 810)]), None);
    assert_eq!(state("G1", &[(0, FAILED, 560), (10, FAILED, 560)]), Some(RanOut));
    assert_eq!(state("Serial", &[(0, FAILED, 400), (60_000, FAILED, 400)]), None);
    assert_eq!(state("Serial", &[0, 1, 2, 3, 4, 5].map(|at| (at * 100, FAILED, 400))), None);
    assert_eq!(state("G1", &[(0, "Metadata GC Clear Soft References", 9)]), Some(OutOfMetaspace));
}

#[test]
fn a_death_within_seconds_has_an_answer() {
    let one = collections("Serial", &[(0, "Allocation Failure", 995)]);
    assert_eq!(one.json(&["leaks"])["verdict"], "full");
    assert!(one.text(&["leaks"]).contains("995 MB is in 995 `byte[]`"));
    let two =
        collections("G1", &[(0, "Allocation Failure", 600), (900, "Allocation Failure", 995)]);
    let found = findings(&two);
    assert_eq!(
        (names(&found), found.suspects[0].growth_bytes),
        (vec!["[B".into()], 395 * MB as i64)
    );
}

#[test]
fn a_heap_that_ran_out_and_recovered_is_not_cleared() {
    let mut all = vec![(0, "Allocation Failure", 990), (500, "Allocation Failure", 990)];
    all.extend((1..8).map(|minute| (minute * 60_000, "System.gc()", 10)));
    let found = findings(&collections("G1", &all));
    assert_eq!((found.verdict, found.ending), (Verdict::Inconclusive, None));
    assert_eq!(found.ran_out_earlier.unwrap().snapshot, Some(2));
    // If the recording ends as the error frees the heap, it is judged up to the error.
    let all = [(0, 600), (5000, 990), (5500, 990), (6000, 10)]
        .map(|it| (it.0, "Allocation Failure", it.1));
    let found = findings(&collections("G1", &all));
    assert_eq!((found.ending.unwrap().snapshot, names(&found)), (Some(3), vec!["[B".into()]));
}

#[test]
fn what_levels_off_is_a_leak_only_at_the_heap_s_limit() {
    let with_limit = |limit: u64| {
        findings(&hourly(30, |heap, hour| {
            heap.0.summary.heap_max = limit;
            heap.hold("A::cache", &[MAP, ("Picture", hour.min(2) * 200, MB)]);
            heap.hold("A::queue", &[MAP, ("Job", hour.min(12) * 45, MB)]);
        }))
    };
    assert_eq!(with_limit(4000 * MB).verdict, Verdict::NoLeak);
    assert_eq!(names(&with_limit(1000 * MB)), ["A.queue"]);
}

#[test]
fn a_buffer_that_doubles_is_never_cleared_while_it_is_in_use() {
    let written = |first: u64, count: u64, stop: u64| {
        findings(&hourly(count, |heap, hour| {
            heap.hold("A::table", &[MAP, ("[B", 20_000, 400)]);
            let size = (first + hour.min(stop)).next_power_of_two() * MB;
            heap.hold(
                "Child::output",
                &[("java.io.ByteArrayOutputStream", 1, 24), ("[B", 1, size)],
            );
        }))
    };
    for count in [9, 12, 16, 17, 25, 32, 33, 64] {
        assert_eq!(names(&written(0, count, count)), ["Child.output"], "{count}");
    }
    for first in 9..=15 {
        let once = written(first, 8, 8);
        assert_eq!(once.verdict, Verdict::Inconclusive, "{first}");
        assert_eq!(once.doubts[0].owner.holder, "Child.output");
    }
    assert_eq!(written(0, 100, 7).verdict, Verdict::NoLeak);
    let without_holders = findings(&hourly(8, |heap, hour| {
        heap.add("[B", 1, if hour < 3 { 13 * MB } else { 26 * MB });
    }));
    assert_eq!(without_holders.verdict, Verdict::Inconclusive);
}

#[test]
fn growth_that_no_field_shows_is_not_cleared() {
    let dust = hourly(8, |heap, hour| {
        for class in 0..200 {
            heap.add(&format!("C{class}"), hour, 5000);
        }
    });
    assert!(dust.text(&["leaks"]).starts_with("Cannot tell yet: the heap grows, but no one part"));
}

#[test]
fn the_forecast_follows_the_live_heap_and_the_rest_is_stated() {
    let growing = |count| {
        hourly(count, |heap, hour| {
            heap.hold("A::leak", &[MAP, ("Drop", hour, MB)]);
            for class in 0..300 {
                heap.add(&format!("C{class}"), hour, 10_000);
            }
        })
    };
    let sample = growing(8);
    let found = findings(&sample);
    assert_eq!(names(&found), ["A.leak"]);
    assert_eq!((found.seconds_until_full.unwrap() / 3600.0).round(), (1000.0 - 32.0) / 4.0);
    let text = sample.text(&["leaks"]);
    assert!(text.contains("+21.0 MB  the rest of the heap, which may go on growing"), "{text}");
    assert!(text.contains("as of 2026-01-01T08:00:00.000Z, "), "{text}");
    assert_eq!(
        (found.course, found.heap_growth.unwrap().confidence),
        (Course::Growing, Confidence::High)
    );
    let brief = findings(&growing(4));
    assert_eq!((brief.verdict, brief.seconds_until_full), (Verdict::Leak, None));
}

#[test]
fn a_class_is_a_suspect_only_for_what_no_field_has() {
    let found = findings(&hourly(8, |heap, hour| {
        heap.hold("A::leak", &[MAP, ("[J", 1000 * hour, 100)]);
        heap.add("[J", 3000 * hour, 100);
    }));
    let rates: Vec<_> = found.suspects.iter().map(|it| it.bytes_per_hour.round()).collect();
    assert_eq!(rates, [300_000.0, 100_000.0]);
}

/// A service with a cache that fills, a batch that comes and goes, and now and then a census that
/// counts dead objects or misses half of a map.
fn restless(random: &mut TestRng, leaks: bool) -> Vec<Census> {
    let count = random.random_range(9..30);
    let (bad, is_missed) = (random.random_range(0..2 * count), random.random_bool(0.5));
    let (rate, mut minute) = (random.random_range(20..400), 0);
    let census = |at: u64| {
        minute += random.random_range(5..15);
        let mut heap = Heap::at(minute);
        heap.hold("A::cache", &[MAP, ("Picture", 500 * at.min(2) + 1, 20_000)]);
        heap.hold("A::batch", &[MAP, ("[B", random.random_range(1..200), 1000)]);
        let n = 1000 + if leaks { rate * minute } else { 0 };
        let missed = if at == bad && is_missed { n * 9 / 10 } else { 0 };
        let dead = if at == bad && !is_missed { 3 * n } else { 0 };
        heap.hold("A::sessions", &[MAP, ("Session", n - missed + dead, 50)]);
        heap.add("Session", missed, 50);
        heap.hold("Session#data", &[("[B", n + dead, 500)]);
        heap.0
    };
    (0..count).map(census).collect()
}

/// How often, and out of how many times, the answer changes for the loss of one snapshot.
fn changes(recording: &Recording, snapshots: &[Snapshot]) -> (usize, usize) {
    let answer = |snapshots: &[Snapshot]| {
        let found = judge(recording, snapshots);
        (found.verdict, names(&found).into_iter().next())
    };
    let whole = answer(snapshots);
    let without = |at: usize| answer(&[&snapshots[..at], &snapshots[at + 1..]].concat());
    ((0..snapshots.len()).filter(|&at| without(at) != whole).count(), snapshots.len())
}

#[test]
fn one_snapshot_more_or_less_rarely_changes_the_answer() {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[14; 32]);
    let samples = Vec::from_iter(
        (0..100).map(|_| [true, false].map(|leaks| Sample::new(restless(&mut random, leaks)))),
    );
    let count = |at: usize, expected: Option<&str>| {
        samples.iter().map(|pair| open(&pair[at])).fold(
            [0; 3],
            |[wrong, changed, tried], recording| {
                let found = names(&judge(&recording, recording.snapshots()));
                let (more, out_of) = changes(&recording, recording.snapshots());
                [
                    wrong + usize::from(found.first().map(|it| &**it) != expected),
                    changed + more,
                    tried + out_of,
                ]
            },
        )
    };
    let [wrong, changed, tried] = std::thread::scope(|scope| {
        let leaking = scope.spawn(|| count(0, Some("Session.data")));
        let (sound, leaking) = (count(1, None), leaking.join().unwrap());
        [0, 1, 2].map(|at| sound[at] + leaking[at])
    });
    println!("{wrong} wrong of 200; {changed} changes in {tried}");
    assert!(wrong <= 2 && changed * 100 <= tried, "{wrong} wrong; {changed} changes in {tried}");
    for name in ["map-resized-during-walk", "tomcat-reloads-no-leak"] {
        let recording = open(&fixture(name));
        assert_eq!(changes(&recording, recording.snapshots()).0, 0, "{name}");
    }
}

/// A JVM at 42% whose collector could not keep up with its humongous garbage. It ended as it should.
#[test]
fn full_gcs_with_cycles_between_them_are_no_death() {
    let recording = open(&fixture("full-gcs-no-death"));
    assert_eq!(ending(&recording, recording.snapshots()), None);
}
