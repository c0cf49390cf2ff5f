//! `--keys`. The oracle is what the program has planted.

use hookspot::graph::{GraphFile, MAX_KEY_BYTES, MAX_KEYS};
use serde_json::Value;

use crate::common::{self, Jdk, Jvm, LowPause, hookspot};
use crate::{Answer, program, started, why};

const TOP: [&str; 2] = ["--top", "20"];

pub fn keyed(jdk: &Jdk, is_busy: bool) -> Jvm {
    started(program(jdk, "Keyed", &[]).unwrap().flag("-Xmn16m"), is_busy)
}

fn of_file(path: &str, flags: &[&str]) -> Answer {
    Answer { json: hookspot([&["why", path, "--json"], &TOP[..], flags].concat()).json(), jdk: 0 }
}

/// The map with that index among those of the owner.
#[track_caller]
fn map<'a>(answer: &'a Answer, holder: &str, at: usize) -> &'a Value {
    let map = &answer.owner(holder)["keys"][at];
    assert!(map.is_object(), "{holder} has no keys: {answer}");
    map
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn pattern<'a>(patterns: &'a Value, wanted: &str) -> Option<&'a Value> {
    let own = |it: &'a Value| (it["pattern"] == wanted).then_some(it);
    patterns.as_array()?.iter().find_map(|it| own(it).or_else(|| pattern(&it["parts"], wanted)))
}

/// The pattern has so many entries, and that share of the map's bytes, to within a twentieth.
#[track_caller]
fn assert_pattern(map: &Value, wanted: &str, entries: f64, share: f64) {
    let found = pattern(&map["patterns"], wanted).unwrap_or_else(|| panic!("no {wanted}: {map:#}"));
    let errors = [
        number(&found["entries"]) / entries,
        number(&found["bytes"]) / number(&map["bytes"]) / share,
    ];
    assert!(errors.iter().all(|it| (0.95..1.05).contains(it)), "{wanted}, {errors:?}: {map:#}");
}

#[track_caller]
fn assert_all_is_found(answer: &Answer) {
    let nodes = map(answer, "Keyed.nodes", 0);
    assert_eq!((&nodes["entries"], &nodes["is_estimate"]), (&60_002.into(), &true.into()));
    assert_pattern(nodes, "/app/jobs/*", 42_000.0, 0.67);
    assert!(number(&pattern(&nodes["patterns"], "/app/jobs/*").unwrap()["margin_bytes"]) > 0.0);
    assert_eq!([0, 1].map(|at| &nodes["heaviest"][at]["key"]), ["/one/array", "/one/chain"]);
    assert!((400_000.0..400_200.0).contains(&number(&nodes["heaviest"][0]["bytes"])));

    let by_time = map(answer, "Keyed.byTime", 0);
    let hot = by_time["patterns"][0]["parts"][0]["pattern"].as_str().unwrap_or_default();
    assert!(hot.starts_with("17000000009") && hot.contains(" to 17000000009"), "{by_time:#}");

    let accounts = map(answer, "Keyed.accounts", 0);
    assert_pattern(accounts, "Account(id=*, region=EU, tenant=acme)", 750.0, 0.75);
    assert_eq!(accounts["is_estimate"], false);
    assert_pattern(map(answer, "Keyed.topics", 0), "Topic(\u{6ce8}\u{6587}.\u{1b}[*", 200.0, 1.0);
    let table =
        answer.owners().iter().map(|it| &it["keys"][0]).find(|it| it["field"] == "Keyed.table");
    let table = table.unwrap_or_else(|| panic!("{answer}"));
    assert_eq!((&table["entries"], &table["heaviest"][0]["key"]), (&300.into(), &"-7".into()));
    assert_pattern(table, "-7 to 292", 300.0, 1.0);

    let attributes = map(answer, "Keyed.sessions", 0);
    assert_eq!(attributes["field"], "Keyed$Session.attributes");
    assert_pattern(attributes, "cart", 200.0, 0.9);
    assert_eq!(map(answer, "Keyed.tenants", 0)["heaviest"][0]["key"], "large");
    let inner = map(answer, "Keyed.tenants", 1);
    assert_eq!(inner["within"], "large");
    assert_pattern(inner, "*.png", 224.0, 0.8);
    assert_eq!(answer.owner("Keyed$Ledger.pages")["under_keys"][0], "2026");
}

#[test]
fn a_live_jvm_and_its_dump_tell_which_keys_have_the_bytes() {
    for jdk in common::sample(&[8, 21]) {
        let jvm = keyed(&jdk, false);
        assert_all_is_found(&why(&jvm, &["--keys", TOP[0], TOP[1]]));
        let dump = jvm.file("a.hprof");
        jvm.jcmd(&format!("GC.heap_dump {dump}"));
        assert_all_is_found(&of_file(&dump, &["--keys"]));
    }
}

#[test]
fn small_tables_all_count_and_a_shared_value_has_no_key() {
    let Some(jdk) = common::jdk(21) else { return };
    let answer = why(&started(program(&jdk, "Tables", &[]).unwrap(), false), &["--keys"]);
    assert_eq!(map(&answer, "Tables.sessions", 0)["entries"], 50_000);
    let shared = &answer.owners()[1];
    assert!(
        crate::bytes(shared) > 4_000_000 && shared["keys"][0]["heaviest"][0].is_null(),
        "{shared:#}"
    );
}

#[test]
fn a_file_has_keys_only_on_request_and_says_so() {
    let Some(jdk) = common::jdk(21) else { return };
    let jvm = keyed(&jdk, false);
    let (pid, [dump, file]) = (jvm.pid(), ["a.hprof", "a.hkg"].map(|name| jvm.file(name)));
    jvm.jcmd(&format!("GC.heap_dump {dump}"));
    let has = |path: &str, text: &str| {
        memchr::memmem::find(&std::fs::read(path).unwrap(), text.as_bytes()).is_some()
    };
    assert!(has(&dump, "secret-key") && has(&dump, "secret-value"));
    let (of_jvm, of_dump) = (["dump", &*pid], ["export", &*dump, "--format", "graph"]);
    for command in [&of_jvm[..], &of_dump] {
        let plain = hookspot([command, &["-o", &file, "--names", "--hashes"]].concat());
        assert!(!plain.success().contains("contents") && plain.stderr.is_empty(), "{plain}");
        assert!(!has(&file, "secret-") && !has(&file, "/app/jobs/1"), "{command:?}");
        assert!(GraphFile::open(&file).unwrap().keys.is_empty());

        let keyed = hookspot([command, &["-o", &file, "--keys"]].concat());
        assert!(
            [keyed.success(), &keyed.stderr].concat().contains("the file has contents"),
            "{keyed}"
        );
        assert!(has(&file, "/app/jobs/1") && !has(&file, "secret-value"), "{command:?}");
        let keys = GraphFile::open(&file).unwrap().keys;
        let longest = keys.iter().map(|key| &key.text).max_by_key(|text| text.len()).unwrap();
        assert_eq!((keys.len(), longest.len()), (MAX_KEYS, MAX_KEY_BYTES));
        assert!(longest.ends_with("..."), "{longest}");
    }
    let output = hookspot(["why", &file]);
    for wanted in
        ["NOTE: this graph has contents", "keys of static Keyed.nodes, estimated from", "\\u{1b}"]
    {
        assert!(output.success().contains(wanted) && !output.stdout.contains('\x1b'), "{output}");
    }
    let old = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-2.hkg");
    assert!(hookspot(["why", old, "--keys"]).success().contains("NOTE: this graph has no keys"));
}

/// The graph is from `hookspot dump --keys`, on Debian's ZooKeeper 3.8.0 and JDK 25, after `FillZooKeeper.java`
/// had made 20,000 nodes. The figures are the server's own.
#[test]
fn the_subtree_that_fills_a_zookeeper_is_named() {
    let answer =
        of_file(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/zookeeper.hkg.xz"), &[]);
    let maps = || answer.owners().iter().flat_map(|owner| owner["keys"].as_array()).flatten();
    let of = |field: &str| {
        let found = maps().find(|map| map["field"].as_str().unwrap().ends_with(field));
        found.unwrap_or_else(|| panic!("no keys of {field}: {answer}"))
    };
    let nodes = of("NodeHashMapImpl.nodes");
    assert_eq!(nodes["entries"], 20_010);
    assert_pattern(nodes, "/jobs/export/*", 14_000.0, 0.7);
    assert_pattern(of("WatchManager.watchTable"), "/config/*/task-*", 2352.0, 1.0);
    assert_eq!(of("DataTree.ephemerals")["entries"], 1);
}

#[test]
fn fields_that_all_keys_begin_with_are_left_out_of_the_text_only() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/zookeeper.hkg.xz");
    let (text, json) = (hookspot(["why", file]), of_file(file, &[]).json.to_string());
    assert!(text.success().contains("\"Key(... path=/usr/share/java/jetty9-*\""), "{text}");
    assert!(json.contains("path=/usr/share/java/jetty9-*") && !json.contains("Key(... "));
}

/// Young GCs move entries while they are being read. What the sample has missed is not guessed.
#[track_caller]
fn assert_a_changing_map_is_estimated(jvm: &mut Jvm) {
    let answer = why(jvm, &["--keys", "--top", "20"]);
    let maps = answer.owners().iter().flat_map(|owner| owner["keys"].as_array()).flatten();
    let nodes = maps.into_iter().find(|it| it["field"] == "Keyed.nodes");
    let Some(nodes) = nodes else {
        return assert!(answer.json["notes"].to_string().contains("could not wait"), "{answer}");
    };
    let heaviest = nodes["heaviest"].as_array().unwrap().iter();
    let singles = heaviest.filter(|it| it["key"].as_str().is_some_and(|it| it.starts_with("/one")));
    let singles: f64 = singles.map(|it| number(&it["bytes"])).sum();
    let known = number(&nodes["bytes"]) - number(&nodes["unknown_bytes"]) - singles;
    if let Some(jobs) = pattern(&nodes["patterns"], "/app/jobs/*") {
        let (bytes, margin) = (number(&jobs["bytes"]), number(&jobs["margin_bytes"]));
        assert!((bytes - 0.7 * known).abs() < 0.08 * known + 2.0 * margin, "{nodes:#}");
    } else {
        assert!(known < 0.2 * number(&nodes["bytes"]), "{nodes:#}");
    }
    println!("{known} of {} bytes are known", nodes["bytes"]);
    jvm.finish().assert_quiet();
}

#[test]
fn a_map_that_keeps_changing_is_estimated() {
    for jdk in common::sample(&[21]) {
        assert_a_changing_map_is_estimated(&mut keyed(&jdk, true));
    }
}

#[test]
#[ignore = "takes a few minutes"]
fn every_collector_gives_keys() {
    let source = "tests/java/why/Keyed.java";
    let low_pause = LowPause::all().into_iter().map(|it| it.java(source, 256));
    let others = common::releases(&[8, 21, 27]).into_iter().flat_map(|jdk| {
        let cms = (jdk.release == 8).then_some("ConcMarkSweep");
        let collectors = ["Serial", "Parallel", "G1"].into_iter().chain(cms);
        collectors
            .map(move |name| jdk.java(source).flags(["-Xmx256m", &format!("-XX:+Use{name}GC")]))
    });
    for (at, java) in low_pause.chain(others).enumerate() {
        let is_busy = at % 2 == 1;
        let mut jvm = started(java, is_busy);
        match is_busy {
            true => assert_a_changing_map_is_estimated(&mut jvm),
            false => assert_all_is_found(&why(&jvm, &["--keys", "--top", "20"])),
        }
    }
}
