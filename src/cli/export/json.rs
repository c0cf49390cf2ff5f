//! JSON, written one snapshot at a time so that a long recording needs little memory.

use std::io::Write;

use anyhow::Result;
use hookspot::analysis::filter::Filter;
use hookspot::analysis::histogram::{Line, histogram};
use hookspot::analysis::references::{self, Holding, Link};
use hookspot::recording::Snapshot;
use serde::Serialize;

use crate::cli::holdings::Run;

#[derive(Serialize)]
struct Whole<'a> {
    #[serde(flatten)]
    snapshot: &'a Snapshot,
    classes: Vec<Line<'a>>,
    references: Option<Vec<Link<'a>>>,
    holders: Option<Vec<Holding<'a>>>,
}

pub fn write(
    out: &mut dyn Write,
    run: &Run,
    snapshots: &[Snapshot],
    filter: &Filter,
) -> Result<()> {
    let recording = &run.recording;
    let origin = serde_json::to_string(&recording.origin())?;
    let warnings = serde_json::to_string(recording.warnings())?;
    write!(out, r#"{{"origin":{origin},"warnings":{warnings},"snapshots":["#)?;
    for (index, snapshot) in snapshots.iter().enumerate() {
        let (ref snapshot, census) = run.census(snapshot)?;
        let chosen = filter.choose(&census);
        let whole = Whole {
            snapshot,
            classes: histogram(recording, &recording.counts(snapshot)?, filter),
            references: snapshot.has_references.then(|| references::referrers(&census, &chosen)),
            holders: snapshot.has_holders.then(|| references::holdings(&census, &chosen)),
        };
        writeln!(out, "{}", if index == 0 { "" } else { "," })?;
        out.write_all(&serde_json::to_vec(&whole)?)?;
    }
    Ok(writeln!(out, "\n]}}")?)
}
