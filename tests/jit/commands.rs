//! What the commands make of recordings with known contents.

use std::io::Write;

use hookspot::recording::{
    Batch, CodeSize, Compile, Entry, Evidence, MethodName, Origin, Outcome, SiteState, Switch,
    Touched, Transition, Writer,
};
use serde_json::json;
use tempfile::TempDir;

use crate::common::hookspot;
use crate::{events, lines, number};

const HOSTILE: &str = "a/</script>\x1b[2J.\"x\":()V";

fn record(max_size: u64, entries: impl IntoIterator<Item = Entry>) -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.hks");
    let mut writer = Writer::create(&path, &Origin::default(), max_size).unwrap();
    entries.into_iter().for_each(|entry| writer.append(&entry).unwrap());
    (folder, path.display().to_string())
}

fn batch<E>(earlier: u64, events: impl IntoIterator<Item = E>) -> Batch<E> {
    let methods =
        ["Test.test:()V", "p/Other.run:(I)J", HOSTILE].map(|name| MethodName(name.into()));
    let (methods, events) = (methods.into(), events.into_iter().collect());
    Batch { vm_start_ms: 1000, earlier, dropped: 0, partial: false, methods, events }
}

fn task() -> Compile {
    Compile {
        end_us: 28_400,
        wait_us: Some(3),
        queue_us: Some(20),
        compile_us: 790,
        id: 11,
        tier: 4,
        method: 0,
        osr_bci: Some(2),
        blocking: false,
        synchronized: false,
        has_handlers: false,
        bytes: 45,
        inlined_bytes: 0,
        thread: 77,
        outcome: Outcome::Compiled(Some(CodeSize { total: 352, instructions: 240 })),
    }
}

fn change(caller: u32, site: u64, state: SiteState) -> Transition {
    let callee = (state != SiteState::Clean).then_some((1, 0x50));
    Transition {
        time_us: 1500,
        site,
        direct: false,
        state,
        caller,
        caller_id: 9,
        callee,
        entry: 0x70,
    }
}

fn mixed() -> (TempDir, String) {
    let plain = Compile { osr_bci: None, method: 1, tier: 3, ..task() };
    let tasks = [
        task(),
        Compile {
            outcome: Outcome::Failed(Some("out of nodes".into())),
            blocking: true,
            ..plain.clone()
        },
        Compile {
            outcome: Outcome::Dropped,
            compile_us: 0,
            queue_us: Some(20_000),
            ..plain.clone()
        },
        Compile { method: 2, wait_us: None, queue_us: None, ..plain },
    ];
    let touched = Touched {
        methods: vec![(MethodName(HOSTILE.into()), Evidence::Counters)],
        switches: vec![Switch::AtStart],
        ..Touched::default()
    };
    let changes = [change(2, 0x10, SiteState::Megamorphic)];
    let entries = [
        Entry::Compiles(batch(0, tasks)),
        Entry::Transitions(batch(0, changes)),
        Entry::Touched(touched),
    ];
    record(1 << 20, entries)
}

#[test]
fn tasks_are_printed_in_the_jdks_format() {
    let (_folder, file) = mixed();
    let expected = [
        "     28    W0.0    Q0.0    C0.8   11 %     4      Test::test()V @ 2 (45 bytes) (inlined 0) (size 352/240)",
        "     28    W0.0    Q0.0    C0.8   11    b  3      p.Other::run(I)J (45 bytes) (failed: out of nodes)",
        "     28    W0.0   Q20.0      C-   11       3      p.Other::run(I)J (45 bytes) (dropped from the queue)",
    ];
    assert_eq!(lines(&["compiles", &file, "--exclude", "a.*"]), expected);
    assert_eq!(lines(&["compiles", &file, "--method", "Test::*"]), expected[..1]);
    assert!(lines(&["compiles", &file])[3].starts_with("     28      W-      Q-    C0.8 "));
    assert_eq!(events(&["compiles", &file, "--method", "nothing"]).len(), 0);
}

#[test]
fn names_cannot_steer_a_terminal() {
    let (_folder, file) = mixed();
    for command in
        ["compiles", "compiles --summary", "inline-caches", "inline-caches --summary", "touched"]
    {
        let output = hookspot(command.split(' ').chain([&*file]));
        assert!(output.success().contains("[2J") && !output.stdout.contains('\x1b'), "{output}");
    }
}

#[test]
fn the_summary_has_percentiles_and_the_slowest_methods() {
    let tasks =
        (1..=200).map(|ms| Compile { compile_us: ms * 1000, method: (ms > 190).into(), ..task() });
    let (_folder, file) = record(1 << 20, [Entry::Compiles(batch(0, tasks))]);
    let summary = hookspot(["compiles", &file, "--summary", "--json", "--top", "1"]).json();
    let times = json!({"p50_us": 100_000, "p90_us": 180_000, "p99_us": 198_000, "max_us": 200_000,
                       "total_us": 20_100_000});
    assert_eq!(
        (&summary["tiers"][0]["tier"], &summary["tiers"][0]["compile"]),
        (&json!(4), &times)
    );
    let slowest = json!([{"method": "Test::test()V", "compiles": 190, "total_us": 18_145_000,
                          "longest_us": 190_000, "tier": 4}]);
    assert_eq!(summary["slowest"], slowest);
    let text = lines(&["compiles", &file, "--summary"]);
    assert_eq!(text[4], "  compile      100.0     180.0     198.0     200.0   20100.0");
}

#[test]
fn the_summary_ranks_callers_by_their_troubled_sites() {
    use SiteState::{Clean, Compiled, Megamorphic};
    let calm = [Compiled, Clean].repeat(3).into_iter().map(|state| change(2, 0x10, state));
    let restless = [Compiled, Clean].repeat(4).into_iter().map(|state| change(0, 0x20, state));
    let changes = calm.chain(restless).chain([0x30, 0x40].map(|site| change(1, site, Megamorphic)));
    let (_folder, file) = record(1 << 20, [Entry::Transitions(batch(0, changes))]);
    let text = lines(&["inline-caches", &file, "--summary"]);
    assert_eq!(text[0], "16 transitions at 4 call sites: 2 went megamorphic, 1 keep changing");
    let callers: Vec<_> = text.iter().filter(|line| line.get(3..5) == Some(". ")).collect();
    assert_eq!(callers, ["  1. p.Other::run(I)J", "  2. Test::test()V"]);
    assert!(
        text.contains(&"     IC@0x0000000000000020 in id 9: keeps changing, 8 transitions".into())
    );
}

#[test]
fn events_that_were_thinned_away_are_counted() {
    let batches = (0..100).map(|index| Entry::Compiles(batch(index * 50, vec![task(); 50])));
    let (_folder, file) = record(40_000, batches);
    let output = hookspot(["compiles", &file, "--json"]);
    let (json, stderr) = (output.json(), &output.stderr);
    let thinned = number(&json["missing"], "thinned");
    assert_eq!(json["compiles"].as_array().unwrap().len() as u64 + thinned, 5000);
    assert!(thinned > 0 && stderr.contains(&format!("{thinned} events are no longer")), "{stderr}");
}

#[test]
fn a_lost_record_of_touched_methods_is_told_of() {
    let (_folder, file) =
        record(1 << 20, [Entry::Touched(Touched { earlier: 5, ..Touched::default() })]);
    let output = hookspot(["touched", &file, "--json"]);
    assert!(output.json()["complete"] == false && output.stderr.contains("is lost"), "{output}");
}

#[test]
fn failures_name_their_cause() {
    let (folder, empty) = record(1 << 20, []);
    for probe in ["touched", "compiles", "inline-caches"] {
        let output = hookspot([probe, &empty, "--json"]);
        assert!(output.failure().contains(&format!("probes={probe}")) && output.stdout.is_empty());
    }
    assert!(
        hookspot(["export", &empty, "--format", "trace"]).failure().contains("probes=compiles")
    );
    let (_folder, bad) =
        record(1 << 20, [Entry::Compiles(batch(0, [Compile { method: 3, ..task() }]))]);
    hookspot(["compiles", &bad]).failure();

    let jar = folder.path().join("a.jar");
    let mut zip = zip::ZipWriter::new(std::fs::File::create(&jar).unwrap());
    zip.start_file("A.class", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(b"text").unwrap();
    zip.finish().unwrap();
    let (_folder, file) = mixed();
    for (jar, cause) in [
        (jar.to_str().unwrap(), "A.class is no readable class file"),
        (folder.path().to_str().unwrap(), "it is not a file"),
        (&file, "cannot read the jar"),
    ] {
        let output = hookspot(["touched", &file, "--unused", jar]);
        assert!(output.failure().contains(cause), "{output}");
    }
}

#[test]
fn the_timeline_has_tasks_queues_and_call_sites() {
    let (_folder, file) = mixed();
    let trace = hookspot(["export", &file, "--format", "trace"]).json();
    let of = |phase: &str| -> Vec<_> {
        trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["ph"] == phase).collect()
    };
    let first = of("X")[0];
    let slice = json!([first["name"], first["ts"], first["dur"], first["tid"]]);
    assert_eq!(slice, json!(["Test::test()V", 27_610, 790, 77]));
    assert_eq!((of("X").len(), of("i").len()), (3, 2));
    let queue = of("C").into_iter().filter(|it| it["name"] == "C1 queue");
    let lengths: Vec<_> = queue.map(|it| number(&it["args"], "tasks")).collect();
    assert_eq!(lengths, [1, 2, 1, 0]);
    let later = hookspot(["export", &file, "--format", "trace", "--from", "1970-01-01T00:00:02"]);
    assert!(!later.success().contains("Test::test"));
}

#[test]
fn the_report_has_a_section_for_each_probe() {
    let (_folder, file) = mixed();
    let output = hookspot(["report", &file, "-o", "-"]);
    for text in ["\"Compiles\"", "\"Inline caches\"", "\"Touched methods\"", "out of nodes"] {
        assert!(output.success().contains(text), "{text}");
    }
    assert!(!output.stdout.contains("a.</script>"));
    let output = hookspot(["report", &file, "-o", "-", "--method", "Test::*"]);
    assert!(output.success().contains("Test::test()V") && !output.stdout.contains("out of nodes"));
}
