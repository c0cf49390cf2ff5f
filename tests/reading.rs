//! `list`, `histo`, `diff`, `refs`, `export` and `top`, on made-up recordings.

mod common;
mod synthetic;

use std::fs;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use hookspot::recording::*;
use serde_json::json;
use synthetic::{HOSTILE, Heap, Sample, hostile, service};

/// The lines, with each run of spaces made one.
fn lines(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[track_caller]
fn assert_has_line(text: &str, line: &str) {
    assert!(lines(text).iter().any(|found| found == line), "no {line:?} in\n{text}");
}

#[test]
fn histo_has_the_layout_of_jcmd() {
    let mut heap = Heap::at(0);
    heap.add("[B", 3, 1000);
    heap.add("a.Twin@1", 2, 16);
    heap.add("a.Twin@2", 1, 16);
    heap.add("a.NoInstances", 0, 0);
    heap.add("a.Hidden", 5, 24);
    heap.0.classes.push(heap.0.classes[4].clone());
    let sample = Sample::new([heap.0]);
    let expected = "\
Snapshot 1 at 2026-01-01T00:00:00.000Z, full GC (System.gc())
 num     #instances         #bytes  class name
----------------------------------------------
   1:             3           3000  [B
   2:            10            240  a.Hidden
   3:             2             32  a.Twin
   4:             1             16  a.Twin
Total            16           3288
";
    assert_eq!(sample.text(&["histo"]), expected);
    assert_has_line(&sample.text(&["histo", "--top", "1"]), "Total 16 3288");
    let json = sample.json(&["histo", "--loader", "2"]);
    let twin = json!({"name": "a.Twin", "loader": "app.Loader", "loader_id": 2, "instances": 1, "bytes": 16});
    assert_eq!(
        (&json["number"], &json["kind"], &json["classes"]),
        (&json!(1), &json!("full"), &json!([twin]))
    );
}

#[test]
fn list_shows_skipped_collections_and_marking_on_request() {
    let sample = Sample::new([]);
    fs::remove_file(&sample.path).unwrap();
    let mut writer = Writer::create(&sample.path, &synthetic::origin(), 1 << 20).unwrap();
    let (time_ms, kind) = (synthetic::START_MS, GcKind::Concurrent);
    writer.append(&Entry::Skipped(Skipped { time_ms, kind, reason: "aborted".into() })).unwrap();
    assert!(sample.error(&["histo"]).contains("no snapshot yet (the last was skipped: aborted)"));
    let hooks = vec![MarkingHook { name: "mark".into(), armed: true, calls: 1234 }];
    writer.append(&Entry::Marking(Marking { time_ms, kind, cause: "G1".into(), hooks })).unwrap();
    writer.append(&Entry::Census(service().remove(1))).unwrap();
    let text = sample.text(&["list"]);
    assert_eq!(
        lines(&text)[2..],
        [
            "- 2026-01-01T00:00:00.000Z concurrent skipped: aborted",
            "1 2026-01-01T00:10:00.000Z full 6,171 152 MB 152 MB 0.0 ms holders System.gc()"
        ]
    );
    assert_has_line(&sample.text(&["list", "--marking"]), "1,234 on mark");
    assert_eq!(sample.json(&["list", "--marking"])["marking"][0]["hooks"][0]["calls"], 1234);
}

#[test]
fn diff_compares_the_ends_of_a_range() {
    let sample = Sample::new(service());
    let text = sample.text(&["diff"]);
    assert_eq!(lines(&text)[3], "+6,096,000 +6,000 157,112,000 7,150 [B");
    assert_has_line(&text, "-720 -6 1,680 14 java.lang.Thread");
    assert_has_line(&text, "+6,431,280 +17,994 Total");
    for range in [["3", "5"], ["40m", "20min"], ["2026-01-01 00:15:00", "2026-01-01t00:40:00z"]] {
        let json =
            sample.json(&["diff", "--from", range[0], "--to", range[1], "--class", "Session"]);
        assert_eq!((&json["from"]["number"], &json["instances_change"]), (&json!(3), &json!(2000)));
    }
    let over = sample.run(&["diff", "--fail-over", "5M"]);
    let said = String::from_utf8_lossy(&over.stderr);
    assert_eq!(over.status.code(), Some(3));
    assert!(said.contains("byte[] grew by 6.1 MB, and --fail-over allows 5.2 MB"), "{said}");
    assert_eq!(sample.text(&["diff", "--fail-over", "7M"]), text);
    assert!(sample.error(&["diff", "--from", "7"]).contains("takes two snapshots"));
    assert!(sample.error(&["diff", "--from", "9"]).contains("no snapshot is in that range"));
    assert!(sample.error(&["diff", "--from", "noon"]).contains("expected a snapshot number"));
    assert!(sample.error(&["histo", "--snapshot", "9"]).contains("from 1 to 7"));
}

#[test]
fn refs_uses_the_latest_snapshot_that_has_them() {
    let sample = Sample::new(service().into_iter().chain([Heap::at(70).0]));
    let text = sample.text(&["refs", "Session"]);
    for line in [
        "app.Session: 7,000 instances, 168 kB",
        "7,000 7,000 168 kB field java.util.HashMap$Node.value -> app.Session",
        "5 0 0 B soft reference java.lang.ref.SoftReference.referent -> app.Session",
        "7,000 7,000 7.1 MB field app.Session.payload -> byte[]",
        "7,000 168 kB static field app.Registry.sessions (java.util.HashMap) -> app.Session",
    ] {
        assert_has_line(&text, line);
    }
    assert_eq!(sample.json(&["refs", "Thread"])["unattributed_bytes"], 1680);
    assert!(sample.error(&["refs", "Sesion"]).contains("no class in snapshot 7 matches"));
    assert!(sample.error(&["refs", "Session", "--snapshot", "8"]).contains("--detail refs"));
}

const TEXT_COMMANDS: [&[&str]; 8] = [
    &["list"],
    &["histo", "--show-loaders"],
    &["diff", "--show-loaders"],
    &["refs", "*"],
    &["leaks"],
    &["export", "--format", "csv"],
    &["export", "--format", "csv", "--table", "references"],
    &["export", "--format", "CSV", "--table", "holders"],
];

#[test]
fn every_output_marks_an_inexact_census() {
    let sample = Sample::new(service().into_iter().map(|mut census| {
        census.summary.mismatch = Some("it does not add up".into());
        census.summary.graph_note = Some("it ran out of time".into());
        census
    }));
    let json = ["list", "histo", "diff", "leaks", "export"]
        .map(|command| sample.json(&[command]).to_string());
    for output in TEXT_COMMANDS.map(|command| sample.text(command)).iter().chain(&json) {
        assert!(
            output.contains("it does not add up") && output.contains("ran out of time"),
            "{output}"
        );
    }
}

#[test]
fn hostile_names_stay_text() {
    let sample = hostile();
    for command in TEXT_COMMANDS {
        let text = sample.text(command);
        let steers = |c: char| c != '\n' && c.is_control() || c == '\u{202e}';
        assert!(!text.contains(steers), "{command:?}: {text:?}");
        assert!(text.contains(r"esc\u{1b}[2J\u{9b}\r\n\u{0}\u{202e}end"), "{command:?}: {text}");
    }
    let csv = sample.text(&["export", "--format", "csv", "--snapshot", "8"]);
    let rows = csv::Reader::from_reader(csv.as_bytes()).into_records();
    let names: Vec<String> = rows.map(|row| row.unwrap()[3].to_owned()).collect();
    assert_eq!(names[..3], [HOSTILE[5], HOSTILE[4], &format!("'{}", HOSTILE[3])]);
    assert_eq!(names[4..], [HOSTILE[1], HOSTILE[0]]);
    let json = sample.json(&["export"]);
    for (index, name) in HOSTILE.iter().rev().enumerate() {
        assert_eq!(json["snapshots"][7]["classes"][index]["name"], *name);
        assert_eq!(json["snapshots"][7]["holders"][index]["holder"]["field"], *name);
    }
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is_one() {
    let sample = Sample::new(service());
    let others: [&[&str]; 3] =
        [&["export", "--json"], &["export", "--format", "pprof"], &["report", "-o", "-"]];
    for command in TEXT_COMMANDS.iter().chain(&others) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = sample.command(command).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{command:?}: {output:?}");
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        let output = sample.command(command).stdout(full).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{command:?}: {output:?}");
    }
}

#[test]
fn output_never_replaces_a_recording() {
    let sample = Sample::new(service());
    assert!(sample.error(&["report", "-o", "app.hks"]).contains("is a recording"));
    assert_eq!(sample.json(&["histo"])["number"], 7);
}

#[test]
fn a_cut_recording_is_read_with_a_warning() {
    let sample = Sample::new(service());
    let file = fs::read(&sample.path).unwrap();
    fs::write(&sample.path, &file[..file.len() - 5]).unwrap();
    let output = sample.run(&["histo"]);
    assert!(output.status.success() && output.stdout.starts_with(b"Snapshot 6"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cut short"));
}

#[test]
fn pprof_reads_the_export() {
    if common::which("go").is_none() {
        return common::skip("pprof; install Go");
    }
    let pprof = |sample: &Sample, flags: &[&str]| {
        sample.text(&["export", "--format", "pprof", "-o", "heap.pb.gz"]);
        let mut go = Command::new("go");
        go.args(["tool", "pprof", "-top", "-nodefraction=0"]).args(flags).arg("heap.pb.gz");
        let output = go.current_dir(&sample.dir).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let sample = Sample::new(service());
    let bytes = pprof(&sample, &["-unit=byte"]);
    let row = |text: &str, name: &str| {
        let row = lines(text).into_iter().find(|line| line.ends_with(&format!("% {name}")));
        let row: Vec<String> = row.expect(text).split(' ').map(String::from).collect();
        format!("{} {}", row[0], row[3])
    };
    assert!(bytes.contains(&format!("of {}B total", sample.json(&["histo"])["bytes"])), "{bytes}");
    assert_eq!(row(&bytes, "byte[]"), "157112000B 157112000B");
    assert_eq!(row(&bytes, "field app.Session.payload"), "0 7112000B");
    assert_eq!(row(&bytes, "unattributed"), "0 1680B");
    assert_eq!(row(&pprof(&sample, &["-inuse_objects"]), "app.Session"), "7000 7000");
    let text = pprof(&hostile(), &[]);
    assert!(
        text.contains(HOSTILE[0]) && text.contains(HOSTILE[4]) && !text.contains('\u{1b}'),
        "{text}"
    );
    assert!(text.contains("NOTE on references and holders"));
}

#[test]
fn top_follows_a_growing_recording() {
    let sample = Sample::new([]);
    assert!(sample.error(&["top"]).contains("needs a terminal"));
    if common::which("script").is_none() {
        return common::skip("top on a terminal; install util-linux's script");
    }
    fs::remove_file(&sample.path).unwrap();
    let mut writer = Writer::create(&sample.path, &synthetic::origin(), 1 << 20).unwrap();
    let mut top = Command::new("script")
        .args([
            "-qefc",
            "timeout --foreground 60 \"$HOOKSPOT\" top app.hks --refresh 50ms",
            "/dev/null",
        ])
        .env("HOOKSPOT", env!("CARGO_BIN_EXE_hookspot"))
        .current_dir(&sample.dir)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut keys, mut screen) = (top.stdin.take().unwrap(), top.stdout.take().unwrap());
    let mut expect = |wanted: &str| {
        let (mut seen, mut buffer) = (Vec::new(), [0; 4096]);
        while !String::from_utf8_lossy(&seen).contains(wanted) {
            let len = screen.read(&mut buffer).unwrap();
            assert!(len > 0, "top ended before {wanted:?}");
            seen.extend(&buffer[..len]);
        }
    };
    expect("Waiting for a census");
    for mut census in service() {
        let thread = census.classes.iter_mut().find(|class| class.name == "java.lang.Thread");
        thread.unwrap().name = HOSTILE[2].into();
        writer.append(&Entry::Census(census)).unwrap();
    }
    expect("app.Registry.sessions: +336 kB");
    expect("   157 MB         7,150     +1.0 MB      +6.1 MB  byte[]");
    expect(r"esc\u{1b}[2J");
    keys.write_all(b"q").unwrap();
    expect("\u{1b}[?1049l");
    assert!(top.wait().unwrap().success());
}
