//! Each kind of waste, from a running JVM and from its dump.

use serde_json::Value;

use crate::common::{self, LowPause, Mode, hookspot};
use crate::{assert_within, findings, jdks, live_bytes, start, wasted};

/// The name of each plant, and the findings that its cure takes away.
const PLANTS: [(&str, &[(&str, &str)]); 16] = [
    ("country", &[("Wasteful$Customer.country", "equal_strings")]),
    ("pixels", &[("Wasteful$Image.pixels", "equal_arrays")]),
    ("notes", &[("Wasteful$Order.notes", "empty_collections")]),
    ("tags", &[("Wasteful$Order.tags", "empty_collections")]),
    ("items", &[("Wasteful$Basket.items", "unused_capacity")]),
    ("places", &[("Wasteful$Shelf.places", "unused_capacity")]),
    ("cells", &[("Wasteful$Row.cells", "mostly_null")]),
    ("bytes", &[("Wasteful$Socket.bytes", "mostly_zero")]),
    ("scratch", &[("Wasteful.SCRATCH", "mostly_zero")]),
    ("slab", &[("Wasteful.slab", "mostly_zero")]),
    ("scattered", &[("Wasteful.scattered", "mostly_zero")]),
    (
        "readings",
        &[("Wasteful$Reading.value", "boxed_numbers"), ("Wasteful$Reading.level", "boxed_numbers")],
    ),
    ("stops", &[("Wasteful$Route.stops", "collection_nodes")]),
    ("numbers", &[("Wasteful.numbers", "boxed_numbers")]),
    ("counts", &[("Wasteful.counts", "boxed_numbers"), ("Wasteful.counts", "collection_nodes")]),
    ("seen", &[("Wasteful.seen", "collection_nodes")]),
];

fn ask(target: &str) -> Value {
    let answer = hookspot(["waste", target, "--json", "--top", "1000", "--allow-pause"]).json();
    assert_adds_up(&answer);
    answer
}

fn assert_adds_up(answer: &Value) {
    let number = |it: &Value| it["wasted_bytes"].as_u64().unwrap();
    let sizes = Vec::from_iter(findings(answer).map(number));
    assert!(sizes.is_sorted_by(|a, b| a >= b));
    let total = sizes.iter().sum::<u64>() + answer["unlisted_bytes"].as_u64().unwrap();
    assert_eq!(total, number(answer));
    assert_eq!(total, answer["kinds"].as_array().unwrap().iter().map(number).sum::<u64>());
    let share = total as f64 / answer["live_bytes"].as_f64().unwrap();
    assert!((share - answer["wasted_share"].as_f64().unwrap()).abs() < 1e-9 && share < 1.0);
    assert_eq!(answer["uncompared"]["objects"], 0, "{}", answer["notes"]);
    let is_frugal = |it: &&Value| it["holder"].as_str().unwrap().contains("Frugal");
    let wrong = Vec::from_iter(findings(answer).filter(is_frugal).filter(|it| number(it) > 1000));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn each_cure_saves_what_was_promised() {
    for jdk in jdks(&[8, 27]) {
        let mut jvm = start(&jdk, &[]);
        // Much of it is young as yet, and the collector moves that.
        let running = hookspot(["waste", &jvm.pid(), "--json", "--top", "1000"]).json();
        assert_adds_up(&running);
        let dump = jvm.file("a.hprof");
        jvm.jcmd(&format!("GC.heap_dump {dump}"));
        let (dumped, mut before) = (ask(&dump), live_bytes(&jvm));
        for (plant, wanted) in PLANTS {
            jvm.ask(plant);
            let saved = std::mem::replace(&mut before, live_bytes(&jvm)) - before;
            for (source, answer) in [("running", &running), ("dump", &dumped)] {
                let what = format!("JDK {} {source} {plant}", jdk.release);
                assert_within(2, wasted(answer, wanted), saved, &what);
            }
        }
        let country = findings(&running).find(|it| it["holder"] == PLANTS[0].1[0].0).unwrap();
        assert_eq!(
            (&country["owner"], &country["count"]),
            (&"Wasteful.customers".into(), &99_990.into())
        );
    }
}

#[test]
fn every_collector_gives_the_answer_of_its_dump() {
    let is_all = std::env::var_os("HOOKSPOT_JDKS").is_some();
    let low_pause = match is_all {
        true => LowPause::all(),
        false => Vec::from_iter(LowPause::on(25, Mode::GenerationalZ)),
    };
    let others = [(21, "-XX:+UseSerialGC"), (8, "-XX:+UseConcMarkSweepGC")].into_iter();
    let others = others.take(1 + usize::from(is_all));
    let others = others.filter_map(|(release, flag)| Some((common::jdk(release)?, vec![flag])));
    for (jdk, flags) in low_pause.into_iter().map(|it| (it.jdk.clone(), it.flags())).chain(others) {
        let jvm = start(&jdk, &flags);
        let (running, dump) = (ask(&jvm.pid()), jvm.file("a.hprof"));
        jvm.jcmd(&format!("GC.heap_dump {dump}"));
        let dumped = ask(&dump);
        for (plant, wanted) in PLANTS {
            let (ours, theirs) = (wasted(&running, wanted), wasted(&dumped, wanted));
            assert_within(1, ours, theirs, &format!("JDK {} {flags:?} {plant}", jdk.release));
        }
    }
}

#[test]
fn the_text_has_the_field_its_owner_and_the_cure() {
    let Some(jdk) = common::jdk(21) else { return };
    let jvm = start(&jdk, &[]);
    let output = hookspot(["waste", &jvm.pid(), "--top", "3"]);
    let words = output.success().split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "could be saved, ",
        "% of the live heap.",
        "% equal strings in Wasteful$Customer.country 99,990 strings, under Wasteful.customers Keep one",
        "% in smaller findings",
        "% -XX:+UseCompactObjectHeaders (from JDK 25)",
    ] {
        assert!(words.contains(part), "no {part}: {output}");
    }
    assert!(!words.contains(" 4. ") && !words.contains("NOTE"), "{output}");
}
