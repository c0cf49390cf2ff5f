//! The report, used in headless Chromium and Firefox.

#[path = "../common/mod.rs"]
mod common;
#[path = "../graph/heap.rs"]
#[allow(dead_code)]
mod heap;
#[path = "../synthetic/mod.rs"]
mod synthetic;

mod browser;
mod contents;
mod firefox;
mod inputs;
mod links;
mod owners;
mod reader;
mod sums;

use heap::Heap;
use hookspot::graph::{Encoder, Location, Sample, Sampling, Stack};
use serde_json::Value;
use tempfile::TempDir;

const SESSIONS: &str = "com.example.shop.checkout.session.SessionRegistry";

/// Five graphs, five seconds apart, in which five lists grow beside a steady one. Every element was sampled.
fn growing_graphs() -> (TempDir, Vec<String>) {
    let dir = tempfile::tempdir().unwrap();
    let graph = |step: usize| {
        let mut heap = Heap::new();
        heap.time_ms = synthetic::START_MS + 5000 * step as u64;
        let lists = ["open", "closed", "expired", "locked", "idle"].into_iter().zip((1..=5).rev());
        let lists = lists.map(|(field, rate)| (SESSIONS, field, "Session", 10 * rate * step));
        let mut sampled = Vec::new();
        for (class, field, element, count) in lists.chain([("a.Images", "cache", "Image", 100)]) {
            let one = |_| {
                let data = heap.bytes(100_000);
                heap.object(&format!("com.example.shop.{element}"), &[("data", data)])
            };
            let elements: Vec<_> = (0..count).map(one).collect();
            sampled.extend((class == SESSIONS).then(|| (field, elements.clone())));
            let list = heap.list(&elements);
            heap.set_static(class, field, list);
        }
        let path = dir.path().join(format!("{step}.hkg"));
        let samples = |encoder: &mut Encoder| {
            encoder.sampling(Sampling { since_ms: synthetic::START_MS, interval: 100_000 });
            for (field, elements) in sampled {
                let (class, file) = ("com.example.shop.Desk".to_owned(), "Desk.java".into());
                let at = Location { class, method: field.into(), file, ..Location::default() };
                let frames = (10..22)
                    .map(|line| encoder.location(&Location { line, ..at.clone() }))
                    .collect();
                let stack = encoder.stack(&Stack { frames, truncated: false });
                for (at, &object) in elements.iter().enumerate() {
                    let time_ms = synthetic::START_MS + (5000 * step * at / elements.len()) as u64;
                    encoder.sample(&Sample { object, stack, bytes: 100_000, time_ms });
                }
            }
        };
        std::fs::write(&path, heap.encode_with(samples)).unwrap();
        path.display().to_string()
    };
    let paths = (1..=5).map(graph).collect();
    (dir, paths)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}
