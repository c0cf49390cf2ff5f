//! Prometheus's text format.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::hash::Hash;

use super::output;

const LABEL_CHARS: usize = 200;

/// One sample. A name that ends in `_total` is a counter, and any other a gauge.
#[derive(Clone)]
pub struct Sample {
    /// Without the prefix `hookspot_`.
    name: &'static str,
    help: &'static str,
    labels: String,
    value: f64,
}

impl Sample {
    pub fn new(name: &'static str, help: &'static str, value: f64) -> Self {
        Self { name, help, labels: String::new(), value }
    }

    pub fn label(mut self, name: &str, value: &str) -> Self {
        let value: String = output::text(value).chars().take(LABEL_CHARS).collect();
        let value = value.replace('\\', r"\\").replace('"', "\\\"");
        let comma = if self.labels.is_empty() { "" } else { "," };
        self.labels += &format!("{comma}{name}=\"{value}\"");
        self
    }
}

/// The page. Samples whose labels came out the same are added up, as a series may appear only once.
pub fn render(samples: &[Sample]) -> String {
    let mut families: BTreeMap<(&str, &str), BTreeMap<&str, f64>> = BTreeMap::new();
    for Sample { name, help, labels, value } in samples {
        *families.entry((name, help)).or_default().entry(labels).or_default() += value;
    }
    let mut page = String::new();
    for ((name, help), series) in families {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(page, "# HELP hookspot_{name} {help}\n# TYPE hookspot_{name} {kind}");
        for (labels, value) in series {
            let _ = writeln!(page, "hookspot_{name}{{{labels}}} {value}");
        }
    }
    page
}

/// Sums (bytes, instances) by key, and keeps the `top` largest.
pub fn largest<K: Copy + Hash + Ord>(
    rows: impl Iterator<Item = (K, (u64, u64))>,
    top: usize,
) -> Vec<(K, (u64, u64))> {
    let mut sums: HashMap<K, (u64, u64)> = HashMap::new();
    for (key, (bytes, instances)) in rows.filter(|row| row.1.0 > 0) {
        let sum = sums.entry(key).or_default();
        *sum = (sum.0 + bytes, sum.1 + instances);
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_unstable_by_key(|&(key, sum)| (Reverse(sum), key));
    sums.truncate(top);
    sums
}
