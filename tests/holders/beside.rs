//! Which graph beside a recording a command takes, and what it does with one that is not fit.

use std::fs;
use std::io::Read;

use hookspot::graph::Closing;
use serde_json::{Value, json};

use crate::heap::Heap;
use crate::synthetic::{self, MINUTE, START_MS, Sample};
use crate::{holders_of, rows};

/// Three snapshots a minute apart. The second has stored holders, with 2 items.
fn recording() -> Sample {
    Sample::new((0..3).map(|minute| {
        let mut heap = synthetic::Heap::at(minute);
        match minute {
            1 => _ = heap.hold("app.Main::items", &[("app.Item", 2, 24)]),
            _ => _ = heap.add("app.Item", 1, 24),
        }
        heap.0
    }))
}

fn graph(minute: u64, items: usize) -> Heap {
    let mut heap = Heap::new();
    (heap.time_ms, heap.pid) = (START_MS + minute * MINUTE, Some(synthetic::origin().pid));
    let items = heap.many("app.Item", items);
    let list = heap.list(&items);
    heap.set_static("app.Main", "items", list);
    heap
}

fn put(sample: &Sample, name: &str, heap: &Heap) {
    fs::write(sample.dir.path().join(name), heap.encode()).unwrap();
}

#[test]
fn refs_takes_the_newest_of_the_graphs_and_the_stored_holders() {
    let sample = recording();
    let refs = |flags: &[&str]| {
        let answer = sample.json(&[&["refs", "Item"], flags].concat());
        json!([answer["snapshot"]["number"], holders_of(&answer["holders"], "app.Item")[0].2])
    };
    put(&sample, "app.g1.hkg", &graph(0, 10));
    assert_eq!([refs(&[]), refs(&["--snapshot", "1"])], [json!([2, 2]), json!([1, 10])]);
    assert!(sample.error(&["refs", "Item", "--snapshot", "3"]).contains("has no references"));
    put(&sample, "app.g2.hkg", &graph(2, 30));
    assert_eq!(refs(&[]), json!([3, 30]));
    put(&sample, "app.hkg", &graph(3, 40));
    assert_eq!(refs(&[]), json!([0, 40]));

    let mut stranger = graph(4, 50);
    stranger.pid = Some(1);
    put(&sample, "app.g3.hkg", &stranger);
    fs::write(sample.dir.path().join("app.g4.hkg"), &graph(5, 60).encode()[..100]).unwrap();
    assert_eq!(refs(&[]), json!([0, 40]));
    let warnings = String::from_utf8(sample.run(&["refs", "Item"]).stderr).unwrap();
    assert_eq!(warnings.matches("is not used").count(), 2, "{warnings}");
}

#[test]
fn a_snapshot_has_the_holders_of_its_graph_in_every_output() {
    let sample = recording();
    put(&sample, "app.g1.hkg", &graph(2, 30));
    let all = sample.json(&["export"]);
    let held =
        |it: &Value| it["holders"].is_array().then(|| holders_of(&it["holders"], "app.Item")[0].2);
    assert_eq!(Vec::from_iter(rows(&all["snapshots"]).iter().map(held)), [None, Some(2), Some(30)]);
    assert_eq!(sample.text(&["list"]).matches(" holders ").count(), 2);
    assert_eq!(sample.json(&["histo"])["has_holders"], true);
    assert_eq!(sample.text(&["report", "-o", "-"]).matches(r#""has_holders":true"#).count(), 2);
    let csv = sample.text(&["export", "--format", "csv", "--table", "holders"]);
    assert!(
        csv.contains(",static,app.Main,items,java.util.ArrayList,app.Item,30,720,,a note\n"),
        "{csv}"
    );

    let (packed, mut profile) = (sample.run(&["export", "--format", "pprof"]).stdout, Vec::new());
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut profile).unwrap();
    let profile = String::from_utf8_lossy(&profile);
    assert!(
        profile.contains("static field app.Main.items") && profile.contains("field app.Item.data")
    );
}

#[test]
fn the_margin_of_a_graph_is_a_mark() {
    let (sample, mut heap) = (recording(), graph(2, 30));
    heap.closing = Some(Closing { census_bytes: 4_000_000, ..Closing::default() });
    put(&sample, "app.g1.hkg", &heap);
    let path = sample.dir.path().join("app.g1.hkg");
    let of_graph = |command| crate::common::hookspot([command, path.to_str().unwrap()]);
    assert!(of_graph("why").success().contains("5.0 MB"));
    let mark = "a note; the program changed the heap while its graph was taken, so the sizes may be off by 5.0 MB";
    assert!(sample.text(&["refs", "Item"]).contains(&format!("holders (snapshot 3): {mark}")));
    assert!(of_graph("histo").success().contains(&format!("\nNOTE: {mark}")));
}
