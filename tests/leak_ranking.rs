//! `leaks` on made-up heaps, where the right answer is known to the byte.

mod synthetic;

use hookspot::analysis::filter::Filter;
use hookspot::analysis::leaks::find;
use hookspot::recording::Recording;
use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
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

fn name(holder: &Value) -> String {
    format!(
        "{}.{}",
        holder["class"].as_str().unwrap_or("root"),
        holder["field"].as_str().unwrap_or("")
    )
}

/// Each suspect's field, or class, and its bytes an hour.
fn ranking(sample: &Sample, flags: &[&str]) -> Vec<(String, u64)> {
    let findings = sample.json(&[&["leaks"], flags].concat());
    let entry = |suspect: &Value| {
        let class = suspect["class"].as_str().unwrap().to_owned();
        let what = if suspect["holder"].is_null() { class } else { name(&suspect["holder"]) };
        (what, suspect["bytes_per_hour"].as_f64().unwrap().round() as u64)
    };
    findings["suspects"].as_array().unwrap().iter().map(entry).collect()
}

#[track_caller]
fn assert_ranking(sample: &Sample, expected: &[(&str, u64)]) {
    let expected: Vec<_> = expected.iter().map(|&(name, rate)| (name.to_owned(), rate)).collect();
    assert_eq!(ranking(sample, &[]), expected, "{}", sample.text(&["leaks"]));
}

#[test]
fn a_static_map_is_blamed_for_what_its_values_hold() {
    let sample = Sample::new(synthetic::service());
    assert_ranking(&sample, &[("app.Registry.sessions", 6_432_000)]);
    let text = sample.text(&["leaks"]);
    for expected in [
        "1. static field `Registry.sessions` (a `HashMap`) holds 7,000 `Session`, 7.5 MB, and grows 6.4 MB an hour",
        "Registry.sessions -> Session.payload: 6.1 MB an hour",
        // (1,000 MB - 157.5 MB) / 6.432 MB an hour
        "the heap is full in 5.5 days",
    ] {
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn blame_is_shared_by_growth_and_not_by_size() {
    let sample = hourly(|heap, n| {
        heap.hold("A::steady", &[MAP, ("Session", 500_000, 0)]);
        heap.hold("A::fast", &[MAP, ("Session", 3 * n, 0)]);
        heap.hold("A::slow", &[MAP, ("Session", n, 0)]);
        heap.hold("Session#user", &[("User", 500_000 + 4 * n, 20)]);
        heap.hold("User#photo", &[("[B", 500_000 + 4 * n, 80)]);
    });
    assert_ranking(&sample, &[("A.fast", 300_000), ("A.slow", 100_000)]);
    let fast = &sample.json(&["leaks"])["suspects"][0];
    assert_eq!((&fast["instances"], &fast["bytes"]), (&24_000.into(), &2_400_048.into()));
}

#[test]
fn a_singleton_is_blamed_for_its_own_queue() {
    let sample = hourly(|heap, n| {
        heap.hold("Main::dispatcher", &[("Dispatcher", 1, 16)]);
        heap.hold("Dispatcher#queue", &[LIST, ("Job", n, 200)]);
    });
    assert_ranking(&sample, &[("Dispatcher.queue", 200_000)]);
    assert_eq!(name(&sample.json(&["leaks"])["suspects"][0]["reached_from"][0]), "Main.dispatcher");
}

#[test]
fn a_few_more_owners_do_not_excuse_a_field_that_grows_in_each() {
    let sample = hourly(|heap, n| {
        let users = 1000 + n / 1000;
        heap.hold("Main::users", &[MAP, ("User", users, 16)]);
        heap.hold("User#history", &[("java.util.ArrayList", users, 0), ("Event", 10 * n, 50)]);
    });
    assert_ranking(&sample, &[("User.history", 500_000)]);
}

#[test]
fn linked_nodes_are_blamed_on_the_field_that_leads_to_them() {
    let list = hourly(|heap, n| {
        heap.hold("root", &[("Node", 1, 24)]);
        heap.hold("Log::head", &[("Node", 1, 24)]);
        heap.hold("Node#next", &[("Node", n / 2, 24)]);
        heap.hold("Node#previous", &[("Node", n / 2, 24)]);
        heap.hold("Node#data", &[("[B", n, 100)]);
    });
    assert_ranking(&list, &[("Log.head", 124_000)]);
    let ring = hourly(|heap, n| {
        heap.hold("Main::first", &[("A", 1, 16)]);
        heap.hold("A#b", &[("B", n, 16)]);
        heap.hold("B#a", &[("A", n, 16)]);
        heap.hold("B#data", &[("[B", n, 100)]);
    });
    assert_ranking(&ring, &[("Main.first", 132_000)]);
    let trees = hourly(|heap, n| {
        heap.hold("Main::trees", &[LIST, ("Node", n / 100, 24)]);
        heap.hold("Node#children", &[("java.util.ArrayList", n, 24), ("Node", n, 24)]);
    });
    assert_ranking(&trees, &[("Main.trees", 48_240)]);
}

#[test]
fn leaked_loaders_are_blamed_on_whoever_keeps_them() {
    let sample = hourly(|heap, n| {
        let copies = n / 500;
        heap.hold("Host::callbacks", &[LIST]);
        heap.hold("root", &[("app.Loader", copies, 100)]);
        heap.hold("app.Loader#classes", &[LIST, ("java.lang.Class", copies, 400)]);
        for id in 1..=copies {
            heap.hold(
                "Host::callbacks",
                &[("java.util.ArrayList", 0, 0), (&format!("Plugin@{id}"), 1, 16)],
            );
            heap.hold(&format!("Plugin@{id}::table"), &[("[B", 1, 100_000)]);
        }
    });
    assert_eq!(ranking(&sample, &[])[0], ("Host.callbacks".into(), 200_800));
    assert!(sample.text(&["leaks"]).contains("16 app.Loader each define Plugin"));
}

#[test]
fn drift_and_softly_held_growth_are_no_leak() {
    let sample = hourly(|heap, n| {
        heap.hold("Jit::names", &[MAP, ("java.lang.String", n / 10, 24)]);
        heap.hold("soft Cache$Ref#referent", &[("[B", n, 1000)]);
    });
    assert_eq!(sample.json(&["leaks"])["verdict"], "no-leak");
    assert!(sample.text(&["leaks"]).contains("the collector can clear it"));
    assert_eq!(ranking(&sample, &["--min-growth", "10 kB"]), [("Jit.names".into(), 2400)]);
}

#[test]
fn a_cache_and_a_batch_that_add_up_to_a_climb_are_no_leak() {
    let sample = hourly(|heap, n| {
        let (cached, batch) = (n.min(4000), if n > 4000 { n - 4000 } else { n % 2000 / 10 });
        heap.hold("A::cache", &[MAP, ("Session", cached, 24)]);
        heap.hold("A::batch", &[LIST, ("Session", batch.min(2000), 24)]);
        heap.hold("A::queue", &[LIST, ("Session", batch.saturating_sub(2000) + 1, 24)]);
        heap.hold("Session#payload", &[("[B", cached + batch + 1, 1000)]);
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
            .starts_with("Too few snapshots to tell: there are 3")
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
    // `Session` itself grows by less than a thousandth of the heap.
    let classes = [("[B", 6_096_000), ("java.util.HashMap$Node", 192_000)];
    assert_ranking(&none, &classes);
    assert!(none.text(&["leaks"]).contains("--detail holders"));

    let two = service_with_holders_in(&[2, 7]);
    assert_ranking(&two, &classes);
    let first = &two.json(&["leaks"])["suspects"][0]["largest_holders"][0];
    assert_eq!(name(&first["holder"]), "app.Session.payload");

    assert_ranking(
        &service_with_holders_in(&[1, 3, 4, 6]),
        &[("app.Registry.sessions", 6_432_000)],
    );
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
    assert_ranking(&sample, &[("app.Registry.sessions", 6_432_000)]);
    assert!(sample.text(&["leaks"]).contains("left out as INEXACT: 1"));
}

#[test]
fn filters_choose_suspects() {
    let sample = hourly(|heap, n| {
        heap.hold("a.One::list", &[LIST, ("a.Red", n, 300)]);
        heap.hold("b.Two@5::list", &[LIST, ("b.Blue@5", n, 200)]);
    });
    for flags in
        [["--class", "blue"], ["--class", "b.Two"], ["--exclude", "a.*"], ["--loader", "5"]]
    {
        assert_eq!(ranking(&sample, &flags), [("b.Two.list".into(), 200_000)], "{flags:?}");
    }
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

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Each field is (owner, static, class held, instances at first, instances gained an hour).
    #[test]
    fn blame_is_neither_lost_nor_made_in_any_tangle(
        fields in vec((0..5u8, weighted(0.2), 0..5u8, 0..3000u64, 0..3u64), 1..14),
    ) {
        let sample = hourly(|heap, n| {
            for (index, &(owner, is_static, class, first, gain)) in fields.iter().enumerate() {
                let field = format!("C{owner}{}f{index}", if is_static { "::" } else { "#" });
                heap.hold(&field, &[(&format!("C{class}"), first + gain * n, 100)]);
            }
        });
        let recording = Recording::open(&sample.path).unwrap();
        let findings = find(&recording, recording.snapshots(), &Filter::default(), Some(1)).unwrap();
        let blamed: f64 = findings.suspects.iter().map(|suspect| suspect.bytes_per_hour).sum();
        let growth: f64 = fields.iter().map(|field| field.4 as f64 * 100_000.0).sum();
        prop_assert!(blamed >= growth * 0.85 && blamed <= growth * 1.001, "{blamed} of {growth}");
    }
}
