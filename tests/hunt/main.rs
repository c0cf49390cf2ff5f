//! `hookspot hunt`: its rules on synthetic graphs, and its answers and manners on real JVMs.

#[path = "../common/mod.rs"]
mod common;
#[path = "../graph/heap.rs"]
#[allow(dead_code)]
mod heap;
#[path = "../synthetic/mod.rs"]
mod synthetic;

mod answers;
mod manners;
mod process;
mod rules;

use common::{Java, Jdk, Jvm};
use serde_json::Value;

/// A program in `tests/java/why`.
fn program(jdk: &Jdk, name: &str) -> Java {
    let java = jdk.java(&format!("tests/java/why/{name}.java"));
    java.flags(["-XX:+UseG1GC", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-Dbusy=true"])
}

fn started(java: Java) -> Jvm {
    let mut jvm = java.start();
    jvm.expect("ready");
    jvm
}

fn hunt(jvm: &Jvm, flags: &[&str]) -> common::Output {
    common::hookspot([&["hunt", &jvm.pid(), "-o", &jvm.file("hunt")], flags].concat())
}

fn list<'a>(answer: &'a Value, name: &str) -> &'a [Value] {
    answer[name].as_array().unwrap_or_else(|| panic!("no {name} in {answer:#}"))
}

/// The holder, growth and trend of all that grew, for messages.
fn brief(answer: &Value) -> String {
    let lists = ["suspects", "undecided", "levelled_off", "collectable"];
    let all = lists.iter().flat_map(|name| list(answer, name));
    let lines = all.map(|it| format!("{} {} {}\n", it["holder"], it["trend"], it["series"]));
    let figures = ["verdict", "graphs", "uncertain_bytes", "unexplained_grows", "series"];
    let figures = figures.map(|name| format!("{name}: {}", answer[name])).join(", ");
    format!("{figures}\n{}", lines.collect::<String>())
}
