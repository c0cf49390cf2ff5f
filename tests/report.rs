//! The report, used in headless Chromium.

mod common;
mod synthetic;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use synthetic::{HOSTILE, Heap, Sample};

/// What a test's script can use.
const HELPERS: &str = r#"
const one = (selector) => document.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.textContent);
const rows = (section) => all(`${section} tbody tr`).map((row) => all("td", row).map((cell) => cell.textContent).join("|"));
const press = (selector, text) => all(selector).find((node) => node.textContent.includes(text)).click();
function set(node, value) {
  node.value = value;
  for (const name of ["input", "change"]) node.dispatchEvent(new Event(name));
}"#;

/// Makes the report of `recording`, runs `script` in it, and gives what that returns.
fn browse(recording: &Path, script: &str) -> Option<Value> {
    let Some(chromium) = common::which("chromium").or(common::which("chromium-browser")) else {
        common::skip("the report in a browser; install chromium");
        return None;
    };
    let dir = tempfile::tempdir().unwrap();
    let page = dir.path().join("report.html");
    common::run(common::hookspot_command().arg("report").arg(recording).arg("-o").arg(&page))
        .success();
    let watch = "<head><script>const errors = []; \
                 addEventListener('error', (e) => errors.push(e.message)); \
                 addEventListener('securitypolicyviolation', (e) => errors.push(e.blockedURI));</script>";
    let drive = format!(
        "<script>{{ {HELPERS} let result; try {{ result = (() => {{ {script} }})(); }} \
         catch (e) {{ errors.push(e.stack); }} \
         document.documentElement.textContent = 'RESULT' + [...new TextEncoder().encode(\
         JSON.stringify({{ result, errors }}))] + 'RESULT'; }}</script>"
    );
    fs::write(&page, fs::read_to_string(&page).unwrap().replacen("<head>", watch, 1) + &drive)
        .unwrap();

    let mut command = Command::new(chromium);
    command.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-sync", "--dump-dom"]);
    command.args(["--disable-background-networking", "--disable-component-update"]);
    command.arg("--host-resolver-rules=MAP * ~NOTFOUND");
    // SAFETY: `geteuid` takes no arguments and cannot fail.
    if unsafe { libc::geteuid() } == 0 {
        command.arg("--no-sandbox");
    }
    command.arg(format!("--user-data-dir={}", dir.path().join("profile").display()));
    let output = common::run(command.arg(&page));
    let bytes = output.success().split("RESULT").nth(1).expect("the script ran").split(',');
    let answer: Value =
        serde_json::from_slice(&bytes.map(|b| b.parse().unwrap()).collect::<Vec<u8>>()).unwrap();
    assert_eq!(answer["errors"], json!([]));
    Some(answer["result"].clone())
}

#[test]
fn every_part_can_be_used() {
    let mut censuses = synthetic::service();
    censuses[1].summary.mismatch = Some("it does not add up".into());
    let mut last = Heap(censuses.pop().unwrap());
    for index in 0..100 {
        last.add(&format!("app.Small{index}"), 1, 16);
    }
    last.add("app.Huge", 1, 5_000_000_000);
    last.0.summary.heap_max = 50_000_000_000;
    let sample = Sample::new(censuses.into_iter().chain([last.0]));
    let script = r##"
        const seen = { sections: texts("h2"), suspect: one(".suspect h3").textContent, lines: all("#trends polyline").length };
        seen.largest = rows("#histogram")[0];
        seen.pages = [rows("#histogram").length, (one("#histogram .more").click(), rows("#histogram").length)];
        press("#histogram th button", "Instances");
        seen.most = rows("#histogram")[0];
        set(one("#histogram input"), " SESS");
        set(one("#histogram select"), 2);
        seen.found = rows("#histogram");
        one("#histogram tbody tr").click();
        seen.charted = texts("#class-chart .legend span")[1];
        set(all("#diff select")[0], 4);
        set(all("#diff select")[1], 1);
        seen.diff = rows("#diff").at(-1);
        seen.marks = texts("#diff .mark");
        for (const label of ["Registry.sessions", "× app.Session", "Session.payload"]) press("#holders summary", label);
        seen.tree = texts("#holders details details details .leaf");
        return seen;"##;
    let Some(seen) = browse(&sample.path, script) else { return };
    let expected = json!({
        "sections": ["Suspects", "Trends", "Holders", "Histogram", "Diff", "Snapshots"],
        "suspect": "1. static field Registry.sessions (a HashMap) holds 7,000 Session, 7.5 MB, and grows 6.4 MB an hour",
        "lines": 8,
        "largest": "app.Huge|bootstrap|1|5.0 GB",
        "pages": [20, 100],
        "most": "byte[]|bootstrap|7,150|157 MB",
        "found": ["app.Session|bootstrap|3,000|72.0 kB"],
        "charted": "app.Session 168 kB",
        "diff": "byte[]|bootstrap|−3,000|−3.0 MB|2,150|152 MB",
        "marks": ["INEXACT (snapshot 2): it does not add up"],
        "tree": ["7,000 × byte[]7.1 MB"],
    });
    assert_eq!(seen, expected);
}

#[test]
fn hostile_names_stay_text() {
    let script = r##"
        all("summary").forEach((summary) => summary.click());
        return [texts("#histogram td:first-child"), all("img").length, document.title, one("main").textContent];"##;
    let Some(seen) = browse(&synthetic::hostile().path, script) else { return };
    let mut names = HOSTILE;
    names[2] = r"esc\u{1b}[2J\u{9b}\u{d}\u{a}\u{0}\u{202e}end";
    names.reverse();
    assert_eq!(json!([seen[0], seen[1], seen[2]]), json!([names, 0, "app.Main - hookspot report"]));
    assert!(!seen[3].as_str().unwrap().contains(['\u{1b}', '\u{202e}']));
}

#[test]
fn one_bare_snapshot_makes_a_report() {
    let sample = Sample::new([Heap::at(0).0]);
    let Some(seen) = browse(&sample.path, "return one('main').textContent;") else { return };
    let text = seen.as_str().unwrap();
    assert!(
        text.contains("Too few snapshots") && text.contains("No snapshot has holders"),
        "{text}"
    );
    assert!(!text.contains("NaN") && !text.contains("undefined"), "{text}");
}

#[test]
fn the_report_of_a_real_jvm_leads_to_its_leak() {
    let Some(jdk) = common::jdk(21) else { return };
    let mut jvm = jdk.java("Leaks").agent("file=a.hks,detail=holders,strict").args(["map"]).start();
    jvm.expect("ready");
    for line in ["step", "gc"].repeat(5) {
        jvm.ask(line);
    }
    jvm.finish().assert_quiet();
    let script = r##"
        set(one("#histogram input"), "Leaks$Session");
        return [one(".suspect h3").textContent, one("#holders code").textContent, rows("#histogram")[0]];"##;
    let Some(seen) = browse(jvm.file("a.hks").as_ref(), script) else { return };
    let text = |index: usize| seen[index].as_str().unwrap();
    assert!(text(0).contains("Registry.sessions (a HashMap) holds 5,000 Leaks$Session"), "{seen}");
    assert!(text(1) == "Leaks$Registry.sessions" && text(2).contains("|5,000|"), "{seen}");
}
