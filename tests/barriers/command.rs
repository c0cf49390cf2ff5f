//! What `barriers`, `serve` and `report` show of the counts.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Stdio;

use hookspot::recording::{BarrierCounts, Barriers, Entry, Origin, Writer};
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{self, hookspot, hookspot_command};
use crate::stores::{self, Tier, counts_of};

/// A recording with a reading for each of five seconds. The rate doubles each second.
fn recording(inexact: Option<&str>) -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.hks");
    let mut writer = Writer::create(&path, &Origin::default(), u64::MAX).unwrap();
    for second in 1..=5 {
        let unit = 10 << second;
        let counts = BarrierCounts {
            total_write_barriers: 100 * unit,
            young_ref_writes: 80 * unit,
            cross_region_ref_writes: 50 * unit,
            young_cross_region_ref_writes: 40 * unit,
            old_cross_region_ref_writes: 10 * unit,
            old_dirty_cross_ref_writes: unit,
            ref_array_writes: 200 * unit,
        };
        let (time_ms, inexact) = (second * 1000, inexact.map(Into::into));
        let reading =
            Barriers { time_ms, counted_ms: time_ms, inexact, counts, ..Barriers::default() };
        writer.append(&Entry::Barriers(reading)).unwrap();
    }
    (folder, path.display().to_string())
}

fn words(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn each_line_has_a_name_count_share_and_rate() {
    let (_folder, file) = recording(None);
    assert_eq!(
        words(hookspot(["barriers", &file]).success()),
        [
            "total_write_barriers 32000 100.0% 6400/s",
            "young_ref_writes 25600 80.0% 5120/s",
            "cross_region_ref_writes 16000 50.0% 3200/s",
            "young_cross_region_ref_writes 12800 40.0% 2560/s",
            "old_cross_region_ref_writes 3200 10.0% 640/s",
            "old_dirty_cross_ref_writes 320 1.0% 64/s",
            "ref_array_writes 64000 - 12800/s",
        ]
    );
}

/// An agent wrote this file on JDK 26, with the first layout of a reading. It must never be made again.
#[test]
fn a_stored_reading_of_the_first_layout_keeps_its_uncounted_counters() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/barriers-jdk-26.hks");
    let text = hookspot(["barriers", file]).success().to_owned();
    assert_eq!(text.lines().filter(|line| line.ends_with("not counted")).count(), 4, "{text}");
    assert!(!text.contains("INEXACT"), "{text}");
    assert!(stores::read(file)[0] > 0);
}

#[test]
fn an_interval_replays_a_recording_to_its_last_reading() {
    let (_folder, file) = recording(None);
    let mut lines = words(hookspot(["barriers", &file, "--interval", "3s"]).success());
    lines.retain(|line| line.starts_with("total"));
    assert_eq!(
        lines,
        [
            "total_write_barriers 2000 100.0% 2000/s +2000",
            "total_write_barriers 16000 100.0% 4667/s +14000",
            "total_write_barriers 32000 100.0% 16000/s +16000",
        ]
    );
    let two = hookspot(["barriers", &file, "--interval", "1S", "--count", "2", "--json"]);
    assert_eq!(two.success().lines().count(), 2);
    assert!(hookspot(["barriers", &file, "--interval", "0s"]).failure().contains("10ms"));
}

#[test]
fn an_interval_follows_a_jvm_until_it_ends() {
    let Some(jdk) = common::jdk(21) else { return };
    let mut jvm = stores::start(stores::java(&jdk, Tier::Interpreter));
    let mut command = hookspot_command();
    command.args(["barriers", &jvm.pid(), "--interval", "50ms", "--json"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut readings = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());

    let first = counts_of(&readings.next().unwrap())[0];
    jvm.ask("young-far 1 1000000");
    jvm.ask("");
    let mut changes = 0;
    let last = readings.by_ref().take(2000).find(|reading| {
        changes += reading["counters"][0]["change"].as_u64().unwrap();
        changes >= 1_000_000
    });
    assert_eq!(counts_of(&last.unwrap())[0], first + changes);
    jvm.finish().assert_quiet();
    readings.for_each(drop);
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_report_has_the_counts_and_their_mark() {
    let (_folder, file) = recording(Some("a reason"));
    let page = hookspot(["report", &file, "-o", "-"]);
    for part in [r#"["young_ref_writes",25600,80.0,5120.0,"#, "INEXACT: a reason"] {
        assert!(page.success().contains(part), "{part} is not in the report");
    }
}

#[test]
fn serve_has_a_counter_for_each_count_and_the_mark() {
    let (_folder, file) = recording(Some("a reason"));
    let mut command = hookspot_command();
    command.args(["serve", &file, "--listen", "127.0.0.1:0"]).stderr(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let mut scrape = || -> io::Result<String> {
        let mut line = String::new();
        BufReader::new(server.stderr.as_mut().unwrap()).read_line(&mut line)?;
        let mut stream = TcpStream::connect(line.split('/').nth(2).unwrap_or_default())?;
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        io::read_to_string(stream)
    };
    let page = scrape();
    server.kill().and_then(|()| server.wait()).unwrap();

    let page = page.unwrap();
    let value = |name: &str| {
        let line = page.lines().find(|line| line.starts_with(&format!("hookspot_{name}{{")));
        line.unwrap_or_else(|| panic!("no {name} in {page}")).rsplit(' ').next().unwrap()
    };
    let counts = stores::NAMES.map(|name| value(&format!("{name}_total")));
    assert_eq!(counts, ["32000", "25600", "16000", "12800", "3200", "320", "64000"]);
    assert_eq!([value("barriers_exact"), value("barriers_paused")], ["0", "0"]);
    assert!(page.contains("# TYPE hookspot_ref_array_writes_total counter"));
}
