//! `leaks` on made-up recordings with stored holders, where the right answer is known to the byte.

mod synthetic;

use serde_json::Value;
use synthetic::{Heap, Sample};

const MAP: (&str, u64, u64) = ("java.util.HashMap", 1, 48);
const LIST: (&str, u64, u64) = ("java.util.ArrayList", 1, 24);

/// Eight snapshots an hour apart. `fill` gets 1,000 in the first, 2,000 in the second and so on.
fn hourly(fill: impl Fn(&mut Heap, u64)) -> Sample {
    Sample::new((1..=8).map(|hour| {
        let mut heap = Heap::at(hour * 60);
        fill(&mut heap, 1000 * hour);
        heap.0
    }))
}

/// Each suspect's field, or class, and its bytes an hour.
fn ranking(sample: &Sample, flags: &[&str]) -> Vec<(String, u64)> {
    let findings = sample.json(&[&["leaks"], flags].concat());
    let entry = |suspect: &Value| {
        let name = if suspect["from"] == "classes" { "class" } else { "holder" };
        let what = suspect[name].as_str().unwrap().to_owned();
        (what, suspect["bytes_per_hour"].as_f64().unwrap().round() as u64)
    };
    findings["suspects"].as_array().unwrap().iter().map(entry).collect()
}

#[track_caller]
fn assert_ranking(sample: &Sample, expected: &[(&str, u64)]) {
    let expected: Vec<_> = expected.iter().map(|&(name, rate)| (name.to_owned(), rate)).collect();
    assert_eq!(ranking(sample, &[]), expected, "{}", sample.text(&["leaks"]));
}

const FIELDS: [(&str, u64); 2] =
    [("app.Session.payload", 6_096_000), ("app.Registry.sessions", 336_000)];

#[test]
fn each_stored_holder_is_a_series_of_its_own() {
    let sample = Sample::new(synthetic::service());
    assert_ranking(&sample, &FIELDS);
    let text = sample.text(&["leaks"]);
    // (1,000 MB - 157.5 MB) / 6.432 MB an hour
    for expected in [
        "Leak: app.Session.payload, and 1 more.",
        "the heap is full in 5.5 days",
        "6,000 x Session",
    ] {
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn drift_and_softly_held_growth_are_no_leak() {
    let sample = hourly(|heap, n| {
        heap.hold("Jit::names", &[MAP, ("java.lang.String", n / 10, 24)]);
        heap.hold("soft Cache$Ref#referent", &[("[B", n, 1000)]);
    });
    assert_eq!(sample.json(&["leaks"])["verdict"], "no-leak");
    assert!(sample.text(&["leaks"]).contains("the JVM frees it when it must"));
    assert_eq!(ranking(&sample, &["--min-growth", "10 kB"]), [("Jit.names".into(), 2400)]);
}

#[test]
fn a_cache_and_a_batch_that_add_up_to_a_climb_are_no_leak() {
    let sample = hourly(|heap, n| {
        let (cached, batch) = (n.min(4000), if n > 4000 { n - 4000 } else { n % 2000 / 10 });
        heap.hold("A::cache", &[MAP, ("Session", cached, 24)]);
        heap.hold("A::batch", &[LIST, ("Session", batch.min(2000), 24)]);
        heap.hold("A::queue", &[LIST, ("Session", batch.saturating_sub(2000) + 1, 24)]);
    });
    assert_ranking(&sample, &[]);
}

#[test]
fn too_few_snapshots_are_called_so() {
    let sample = Sample::new(synthetic::service());
    assert_eq!(sample.json(&["leaks", "--to", "3"])["verdict"], "too-few-snapshots");
    assert!(
        sample
            .text(&["leaks", "--from", "20m"])
            .starts_with("Too short to tell: a trend takes 4 snapshots or graphs, and there are 3")
    );
}

fn service_with_holders_in(numbers: &[usize]) -> Sample {
    Sample::new(synthetic::service().into_iter().zip(1..).map(|(mut census, number)| {
        census.holders.take_if(|_| !numbers.contains(&number));
        census
    }))
}

#[test]
fn snapshots_without_holders_give_classes() {
    let none = service_with_holders_in(&[]);
    let classes =
        [("[B", 6_096_000), ("java.util.HashMap$Node", 192_000), ("app.Session", 144_000)];
    assert_ranking(&none, &classes);
    assert!(none.text(&["leaks"]).contains("`hookspot hunt PID` names the field"));
    assert_ranking(&service_with_holders_in(&[2, 7]), &classes);
    assert_ranking(&service_with_holders_in(&[1, 3, 4, 6]), &FIELDS);
}

#[test]
fn growth_that_no_holder_has_is_still_reported() {
    let sample = hourly(|heap, n| {
        heap.hold("A::steady", &[MAP, ("[J", 10, 1_000_000)]);
        heap.add("[J", n, 100);
    });
    assert_ranking(&sample, &[("[J", 100_000)]);
}

#[test]
fn an_inexact_snapshot_is_left_out_and_owned_up_to() {
    let mut censuses = synthetic::service();
    censuses[5].holders = Some(Vec::new());
    censuses[5].summary.mismatch = Some("half is missing".into());
    let sample = Sample::new(censuses);
    assert_ranking(&sample, &FIELDS);
    assert!(sample.text(&["leaks"]).contains("left out as INEXACT: 1"));
}

#[test]
fn filters_choose_suspects_and_leave_the_verdict() {
    let sample = hourly(|heap, n| {
        heap.hold("a.One::list", &[LIST, ("a.Red", n, 300)]);
        heap.hold("b.Two@5::list", &[LIST, ("b.Blue@5", n, 200)]);
    });
    for flags in
        [["--class", "blue"], ["--class", "b.Two"], ["--exclude", "a.*"], ["--loader", "5"]]
    {
        assert_eq!(ranking(&sample, &flags), [("b.Two.list".into(), 200_000)], "{flags:?}");
    }
    let none = sample.run(&["leaks", "--class", "Green", "--fail-on-leak"]);
    assert!(
        none.status.code() == Some(3) && none.stdout.starts_with(b"Leak: 2 suspects not shown.")
    );
}

#[test]
fn a_long_recording_is_sampled_without_being_fooled() {
    for period in [7, 20, 21, 41, 43, 100, 333] {
        let sample = Sample::new((0..1000).map(|minute| {
            let mut heap = Heap::at(minute);
            heap.hold("A::saw", &[LIST, ("Tooth", 1000 * (minute % period), 100)]);
            heap.hold("A::leak", &[LIST, ("Drop", minute * 10, 100)]);
            heap.0
        }));
        assert_ranking(&sample, &[("A.leak", 60_000)]);
    }
}
