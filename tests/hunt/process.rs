//! The verdict on the whole process, from made-up readings.

use hookspot::recording::{Entry, Parts, Process, Usage, Writer};
use serde_json::Value;

use crate::list;
use crate::synthetic::{self, Heap, MINUTE, START_MS, Sample};

const MB: u64 = 1_000_000;

/// An hour with a steady live heap. `change` is given each minute's reading, of 300 MB under a limit of 1,000.
fn hour(change: impl Fn(&mut Process, &mut Parts, u64)) -> Sample {
    let sample = Sample::new([]);
    std::fs::remove_file(&sample.path).unwrap();
    let mut writer = Writer::create(&sample.path, &synthetic::origin(), u64::MAX).unwrap();
    for minute in 0..=60 {
        let mut parts =
            Parts { heap: 200 * MB, malloc: 60 * MB, metaspace: 40 * MB, ..Parts::default() };
        let mut process = Process {
            time_ms: START_MS + minute * MINUTE,
            limit_bytes: Some(1000 * MB),
            threads: 30,
            heap: Some(Usage { bytes: 900 * MB, limit_bytes: Some(900 * MB) }),
            ..Process::default()
        };
        change(&mut process, &mut parts, minute);
        let resident_bytes = parts.total();
        let process = Process {
            resident_bytes,
            cgroup_bytes: Some(resident_bytes),
            parts: Some(parts),
            ..process
        };
        writer.append(&Entry::Process(process)).unwrap();
        if minute % 10 == 0 {
            let mut heap = Heap::at(minute);
            heap.add("[B", 50, MB);
            writer.append(&Entry::Census(heap.0)).unwrap();
        }
    }
    sample
}

fn holders(answer: &Value) -> Vec<&str> {
    list(answer, "suspects").iter().map(|it| it["holder"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_says(sample: &Sample, parts: &[&str]) {
    let text = sample.text(&["leaks"]);
    parts.iter().for_each(|part| assert!(text.contains(part), "{part} is not in {text}"));
}

#[test]
fn malloc_that_keeps_growing_is_a_leak_and_reaches_the_cgroup_s_limit() {
    let sample = hour(|_, parts, minute| parts.malloc += 5 * MB * minute);
    let answer = sample.json(&["leaks"]);
    assert_eq!(holders(&answer), ["memory from malloc"]);
    let (suspect, forecast) = (&answer["suspects"][0], &answer["forecast"]);
    assert_eq!([&suspect["growth_bytes"], &suspect["growth_native_bytes"]], [0, 300 * MB]);
    assert!(forecast["limit"] == "cgroup" && answer["seconds_until_full"].is_null());
    assert_eq!(forecast["seconds"].as_f64().unwrap().round(), 80.0 * 60.0);
    assert_says(
        &sample,
        &["Leak: memory from malloc.", "its cgroup's limit, 1.0 GB, in 80 minutes"],
    );
    assert_eq!(sample.run(&["leaks", "--fail-on-leak"]).status.code(), Some(3));
}

#[test]
fn the_forecast_names_the_first_limit() {
    let direct = hour(|process, parts, minute| {
        process.direct = Some(Usage { bytes: 2 * MB * minute, limit_bytes: Some(140 * MB) });
        parts.malloc += 2 * MB * minute;
    });
    let metaspace = hour(|process, parts, minute| {
        parts.metaspace += 2 * MB * minute;
        process.metaspace = Some(Usage { bytes: parts.metaspace, limit_bytes: Some(180 * MB) });
    });
    for (sample, holder, limit) in
        [(direct, "direct buffers", "direct-memory"), (metaspace, "metaspace", "metaspace")]
    {
        let answer = sample.json(&["leaks"]);
        assert_eq!((holders(&answer), &answer["forecast"]["limit"]), (vec![holder], &limit.into()));
        assert_eq!(answer["forecast"]["seconds"].as_f64().unwrap().round(), 600.0);
    }
}

#[test]
fn a_heap_that_is_touched_deeper_stacks_files_and_a_warm_up_are_no_leak() {
    let sample = hour(|_, parts, minute| {
        parts.heap += 5 * MB * minute;
        (parts.stacks, parts.files, parts.code) = (MB * minute, MB * minute, MB * minute);
        parts.malloc += 10 * MB * minute.min(8);
    });
    assert_says(
        &sample,
        &["No leak in", "outside it", "the heap's pages: touched for the first time"],
    );
}

#[test]
fn stacks_are_a_leak_if_the_threads_become_more() {
    let sample = hour(|process, parts, minute| {
        (process.threads, parts.stacks) = (30 + 10 * minute, MB * minute);
    });
    assert_says(&sample, &["Leak: thread stacks.", "+600 live threads, now 630\n"]);
}

#[test]
fn a_large_jump_outside_the_heap_is_not_cleared() {
    let sample = hour(|_, parts, minute| parts.other_mappings = 200 * MB * (minute / 55));
    assert_says(&sample, &["Cannot tell yet: memory from mmap"]);
}

#[test]
fn at_the_limit_the_part_that_grew_is_named_and_only_a_leak_is_called_one() {
    let leaking = hour(|_, parts, minute| parts.malloc += 14 * MB * minute.min(50));
    assert_says(
        &leaking,
        &[
            "The cgroup's limit was reached",
            "most is memory from malloc: +700 MB",
            "Leak: memory from",
        ],
    );
    let roomy = hour(|_, parts, minute| parts.heap += 14 * MB * minute.min(50));
    assert_eq!(roomy.json(&["leaks"])["verdict"], "full");
    assert_says(&roomy, &["the kernel has killed it", "most is the heap's pages", "lower -Xmx"]);
}
