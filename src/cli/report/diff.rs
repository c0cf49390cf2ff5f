//! The page with the answer of `diff` on two graphs or heap dumps, in its words.

use anyhow::Result;
use hookspot::analysis::comparison::Comparison;
use hookspot::analysis::dominators::Tree;
use hookspot::analysis::names::source_name;
use serde::Serialize;

use crate::cli::beside::Found;
use crate::cli::diff::{heaps, text};
use crate::cli::output::{graph_kind, signed, size, time};

/// How many owners it describes.
const OWNERS: usize = 50;

#[derive(Serialize)]
pub struct Page {
    /// What the old and the new heap are.
    heaps: [String; 2],
    pub summary: String,
    pub warnings: Vec<String>,
    /// What follows the owners, or stands in their place.
    rest: String,
    /// Each is a name, the instances and bytes, and their changes.
    classes: Vec<(String, u64, u64, i64, i64)>,
    whole: (u64, u64, i64, i64),
    #[serde(skip)]
    pub answer: Comparison,
}

impl Page {
    /// Only the `wanted` classes are in its table.
    pub fn new(both: [(&Found, &Tree); 2], wanted: impl Fn(&str) -> bool) -> Result<Self> {
        let mut answer = heaps::compare(both.map(|(it, tree)| (&it.file, tree)), None, None)?;
        let hidden = heaps::keep_largest(&mut answer.owners, OWNERS, |it| it.all_bytes_change());
        let rest =
            hidden.iter().fold(answer.unattributed_bytes_change, |sum, it| sum + it.bytes_change);
        let classes = answer.classes.iter().filter(|it| wanted(&it.name)).map(|it| {
            (
                source_name(&it.name).into(),
                it.instances,
                it.bytes,
                it.instances_change,
                it.bytes_change,
            )
        });
        let Comparison { to, instances_change, bytes_change, .. } = &answer;
        Ok(Self {
            heaps: both.map(|(Found { path, file }, _)| {
                let (name, head) = (path.file_name().unwrap_or_default().display(), &file.head);
                format!("`{name}`. {} at {}", graph_kind(head.source), time(head.time_ms))
            }),
            summary: text::summary(&answer),
            warnings: text::notes(&answer),
            rest: match answer.owners.is_empty() {
                true => text::no_owner(&answer),
                false => format!("The rest of the heap changed by {}.", signed(rest, size)),
            },
            classes: classes.collect(),
            whole: (to.reachable_objects, to.reachable_bytes, *instances_change, *bytes_change),
            answer,
        })
    }
}
