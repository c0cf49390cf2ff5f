//! The `touched`, `compiles` and `inline-caches` probes, against the JDK's own logs.

#[path = "../common/mod.rs"]
mod common;

mod commands;
mod compiles;
mod inline_caches;
mod live;
mod touched;

use common::{Java, Jdk, Jvm, hookspot};
use serde_json::Value;

const FILE: &str = "jit.hks";
/// With these, the subject's call sites are compiled at known moments and stay calls.
const KNOWN_SITES: [&str; 3] =
    ["-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,JitSubject*::*"];

fn subject(jdk: &Jdk) -> Java {
    jdk.java("JitSubject").flags(["-XX:+UnlockDiagnosticVMOptions", "-Xmx128m"])
}

fn with_probes(jdk: &Jdk, probes: &str) -> Java {
    subject(jdk).agent(&format!("probes={probes},file={FILE},strict"))
}

/// Runs the subject to its end, and gives its standard output too.
fn finished(java: Java) -> (Jvm, String) {
    let mut jvm = java.start();
    let output = jvm.finish();
    output.assert_quiet();
    (jvm, output.stdout)
}

/// The lines that a command prints, with nothing to warn of.
#[track_caller]
fn lines(args: &[&str]) -> Vec<String> {
    let output = hookspot(args);
    output.assert_quiet();
    output.stdout.lines().map(Into::into).collect()
}

/// The events that a command prints as JSON, of which none may be missing.
#[track_caller]
fn events(args: &[&str]) -> Vec<Value> {
    let json = hookspot(args.iter().chain(&["--json"])).json();
    assert_eq!(json["missing"], serde_json::json!({"dropped": 0, "thinned": 0, "partial": false}));
    let list = if args[0] == "compiles" { "compiles" } else { "transitions" };
    json[list].as_array().unwrap().clone()
}

#[track_caller]
fn number(event: &Value, field: &str) -> u64 {
    event[field].as_u64().unwrap_or_else(|| panic!("no {field} in {event}"))
}
