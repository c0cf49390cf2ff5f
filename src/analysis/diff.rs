//! What changed between two histograms.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;

use super::histogram::Line;

/// A class as it is in the later histogram, and how that differs from the earlier.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Change<'a> {
    #[serde(flatten)]
    pub line: Line<'a>,
    pub instances_change: i64,
    pub bytes_change: i64,
}

/// Every class of either histogram, from the most growth to the most loss.
pub fn diff<'a>(before: &[Line<'a>], after: &[Line<'a>]) -> Vec<Change<'a>> {
    let key = |line: &Line<'a>| (line.name, line.loader, line.loader_id);
    let mut changes = HashMap::with_capacity(after.len());
    for &line in after {
        let (instances_change, bytes_change) = (line.instances as i64, line.bytes as i64);
        changes.insert(key(&line), Change { line, instances_change, bytes_change });
    }
    for old in before {
        let line = Line { instances: 0, bytes: 0, ..*old };
        let change = changes.entry(key(old)).or_insert(Change {
            line,
            instances_change: 0,
            bytes_change: 0,
        });
        change.instances_change -= old.instances as i64;
        change.bytes_change -= old.bytes as i64;
    }
    let mut changes: Vec<Change> = changes.into_values().collect();
    changes.sort_unstable_by_key(|c| (Reverse((c.bytes_change, c.line.bytes)), key(&c.line)));
    changes
}
