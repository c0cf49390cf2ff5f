//! Every view adds up to the live heap, and has the numbers that the commands print.

use std::collections::BTreeMap;

use hookspot::analysis::picture::{self, Picture};
use hookspot::recording::Recording;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::browser::{Browser, Tab};
use crate::common::{self, hookspot};
use crate::synthetic::{self, Sample};
use crate::text;

const STEPS: u64 = 5;
/// What `Nested.java` adds in a step to each of its two maps.
const LEAVES: u64 = 4000;
const TOP: &str = "#picture > .card:has(.icicle)";

fn top_row(browser: &mut Browser) -> Vec<Value> {
    browser.get(&format!("addUp('{TOP}').parts")).as_array().unwrap().clone()
}

/// The owner and the instances in each row of the page of `long[]`.
fn owners_of_leaves(browser: &mut Browser) -> Value {
    browser.run(
        r##"press("nav a", "Classes");
        set("q", "[J");
        press("tbody a", "long[]");
        addUp("#classOwners");
        const cells = (row) => [textOf(row.querySelector("a")), textOf(row.cells[1])];
        return all("#classOwners tbody tr").slice(0, 2).map(cells).sort();"##,
    )
}

#[test]
fn nested_maps_add_up_from_a_recording_a_graph_and_a_dump() {
    let Some(jdk) = common::jdk(21) else { return };
    let mut jvm = jdk
        .java("Nested")
        .flag("-XX:+UseG1GC")
        .agent("file=a.hks,detail=holders,graph-at=off")
        .start();
    jvm.expect("ready");
    for _ in 0..STEPS {
        jvm.ask("step");
    }
    let [recording, graph, dump] = ["a.hks", "b.hkg", "c.hprof"].map(|name| jvm.file(name));
    let last = STEPS.to_string();
    hookspot(["dump", &jvm.pid(), "-o", &graph]).success();
    jvm.jcmd(&format!("GC.heap_dump {dump}"));
    jvm.finish();
    let leaves = format!("{},000", STEPS * LEAVES / 1000);

    // Without its graphs a recording has only classes.
    let (alone, Some(mut browser)) = (jvm.file("alone.hks"), Browser::of(&[&recording])) else {
        return;
    };
    let verdict = browser.get("texts('#verdict')[0]");
    assert!(hookspot(["leaks", &recording]).success().starts_with(text(&verdict)), "{verdict}");
    std::fs::copy(&recording, &alone).unwrap();
    browser.report(&[&alone, "--to", &last]);
    let histo = hookspot(["histo", &recording, "--snapshot", &last, "--json"]).json();
    assert_eq!(browser.get("addUpPicture()"), histo["bytes"]);
    assert_eq!(browser.get("(press('nav a', 'Classes'), addUp('main').total)"), histo["bytes"]);

    for file in [graph, dump] {
        browser.report(&[&file]);
        let why = hookspot(["why", &file, "--json"]).json();
        let owners = why["owners"].as_array().unwrap().iter().map(|it| &it["retained_bytes"]);
        let sizes: Vec<_> = owners.chain([&why["unattributed_bytes"]]).cloned().collect();
        assert_eq!(top_row(&mut browser), sizes, "{file}");
        assert_eq!(browser.get("addUpPicture()"), why["live_bytes"]);
        let fields = ["Nested.byRegion", "Nested.trie"];
        assert_eq!(owners_of_leaves(&mut browser), json!(fields.map(|it| [it, &leaves])));
        let total = browser.get("(press('nav a', 'Classes'), addUp('main').total)");
        assert_eq!(total, why["live_bytes"]);
    }
}

#[test]
fn the_broker_that_died_has_the_suspect_of_leaks() {
    let (dir, name) = (tempfile::tempdir().unwrap(), "tests/fixtures/activemq-oom.hks.xz");
    let packed = std::fs::File::open(format!("{}/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let path = dir.path().join("a.hks").display().to_string();
    let mut unpacked = std::fs::File::create(&path).unwrap();
    std::io::copy(&mut lzma_rust2::XzReader::new(packed, true), &mut unpacked).unwrap();

    let Some(mut browser) = Browser::of(&[&path]) else { return };
    let suspect = &hookspot(["leaks", &path, "--json"]).json()["suspects"][0];
    assert_eq!(browser.get("texts('#lead h3')[0]"), format!("1. {}", text(&suspect["holder"])));
    assert!(text(&browser.get("texts('#ending')[0]")).starts_with("The heap ran out"));

    let (total, recording) = (browser.get("addUpPicture()"), Recording::open(&path).unwrap());
    assert!(recording.snapshots().iter().any(|it| it.has_holders && total == it.bytes));
}

/// Checks that no cell has less than its children, and gives the bytes of each class.
fn checked(picture: &Picture) -> BTreeMap<&str, u64> {
    let mut left: Vec<_> = picture.cells.iter().map(|cell| cell.bytes).collect();
    for cell in &picture.cells[1..] {
        let parent = &mut left[cell.parent as usize];
        *parent = parent.checked_sub(cell.bytes).expect("children fit in their parent");
    }
    picture.classes.iter().map(|it| (&*picture.names[it.name as usize], it.bytes)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Each field is its class, whether it is static, the class that it holds, how many, and how
    /// many more in each snapshot. Among so few classes there are many cycles.
    #[test]
    fn every_byte_of_a_census_is_drawn_once(
        fields in prop::collection::vec((0..6, any::<bool>(), 0..6, 1..5000u64, 0..3u64), 1..20),
    ) {
        let sample = Sample::new((1..=6).map(|step| {
            let mut heap = synthetic::Heap::at(step);
            heap.add("a.C0", 3, 104);
            for (at, &(owner, is_static, held, count, pace)) in fields.iter().enumerate() {
                let field = format!("a.C{owner}{}f{at}", if is_static { "::" } else { "#" });
                heap.hold(&field, &[(&format!("a.C{held}"), count + 777 * pace * step, 104)]);
            }
            heap.0
        }));
        let recording = Recording::open(&sample.path).unwrap();
        let all = recording.snapshots();
        let census = &recording.census(&all[5]).unwrap();
        let picture = picture::of_holders(census, None);
        let classes = census.classes.iter().filter(|it| it.bytes > 0).map(|it| (&*it.name, it.bytes));
        prop_assert_eq!(picture.cells[0].bytes, all[5].bytes);
        prop_assert_eq!(checked(&picture), classes.collect());
    }
}

#[test]
fn a_heap_of_more_parts_than_the_page_takes_still_adds_up() {
    let mut heap = synthetic::Heap::at(0);
    for index in 1..=4000 {
        heap.hold(&format!("a.Shop::f{index}"), &[("[B", 1, 8 * index)]);
    }
    let picture = picture::of_holders(&heap.0, None);
    let top: Vec<_> = picture.cells[1..].iter().filter(|it| it.parent == 0).collect();
    assert!(top.len() < 4000);
    assert_eq!(top.iter().map(|it| it.bytes).sum::<u64>(), 8 * 4000 * 4001 / 2);
    assert_eq!(checked(&picture), [("byte[]", 8 * 4000 * 4001 / 2)].into());
}

#[test]
fn the_page_of_waste_has_the_findings_of_the_command() {
    let Some(jdk) = common::jdk(21) else { return };
    let mut jvm = jdk.java("Wasteful").flag("-XX:+UseG1GC").start();
    jvm.expect("ready");
    let graph = jvm.file("a.hkg");
    hookspot(["dump", &jvm.pid(), "--hashes", "-o", &graph]).success();
    let Some(mut browser) = Browser::of(&[&graph]) else { return };
    let answer = hookspot(["waste", &graph, "--json"]).json();
    let seen = browser.run(
        r##"press("nav a", "Waste");
        return [addUp("#findings").total, addUp("#kinds").total, texts("#findings code")[0], texts("#flags code")[0]];"##,
    );
    let (total, flag) = (&answer["wasted_bytes"], &answer["flags"][0]["flag"]);
    assert_eq!(seen, json!([total, total, answer["findings"][0]["holder"], flag]));
}
