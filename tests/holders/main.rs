//! References and holders, which the commands derive from graphs.

#[path = "../common/mod.rs"]
mod common;
#[path = "../graph/heap.rs"]
#[allow(dead_code)]
mod heap;
#[path = "../synthetic/mod.rs"]
mod synthetic;

mod beside;
mod planted;
mod rules;

use serde_json::Value;

#[track_caller]
fn rows(table: &Value) -> &[Value] {
    table.as_array().unwrap_or_else(|| panic!("no table: {table}"))
}

#[track_caller]
fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// `static a.Main.sessions`, `elements [La.Item;` or `root`.
fn place(place: &Value) -> String {
    let name = Vec::from_iter(["class", "field"].iter().filter_map(|key| place[key].as_str()));
    format!("{} {}", place["kind"].as_str().unwrap(), name.join(".")).trim_end().into()
}

/// The rows of `refs` or of an export that are about one class: holder, container and instances.
fn holders_of(table: &Value, class: &str) -> Vec<(String, String, u64)> {
    let row = |it: &Value| {
        (place(&it["holder"]), it["container"].as_str().unwrap().into(), number(&it["instances"]))
    };
    rows(table).iter().filter(|it| it["class"] == class).map(row).collect()
}
