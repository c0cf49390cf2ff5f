//! CSV, for spreadsheets and databases.

use std::io::Write;

use anyhow::{Result, ensure};
use hookspot::analysis::filter::Filter;
use hookspot::analysis::histogram::histogram;
use hookspot::analysis::place::Place;
use hookspot::analysis::references;
use hookspot::recording::{Snapshot, Summary};

use crate::cli::holdings::Run;
use crate::cli::output;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Table {
    Classes,
    References,
    Holders,
}

impl Table {
    /// Those of `range` that have this table.
    pub fn snapshots<'a>(self, run: &Run, range: &'a [Snapshot]) -> Result<Vec<&'a Snapshot>> {
        let snapshots = Vec::from_iter(range.iter().filter(|it| self.is_in(&run.head(it))));
        ensure!(
            !snapshots.is_empty(),
            "no snapshot has that table; take one with `hookspot snapshot PID --detail holders`"
        );
        Ok(snapshots)
    }

    fn is_in(self, snapshot: &Snapshot) -> bool {
        match self {
            Self::Classes => true,
            Self::References => snapshot.has_references,
            Self::Holders => snapshot.has_holders,
        }
    }

    pub fn write(
        self,
        out: &mut dyn Write,
        run: &Run,
        snapshots: &[&Snapshot],
        filter: &Filter,
    ) -> Result<()> {
        let mut csv = csv::WriterBuilder::new().has_headers(false).from_writer(out);
        let columns = match self {
            Self::Classes => "class,loader,loader_id,instances,bytes",
            Self::References => "kind,from_class,field,class,references,objects,bytes",
            Self::Holders => "kind,holder_class,field,container,class,instances,bytes",
        };
        csv.write_record(format!("snapshot,time,gc,{columns},mismatch,graph_note").split(','))?;
        let marks = |it: &Summary| [&it.mismatch, &it.graph_note].map(|it| it.as_deref().map(cell));
        for &snapshot in snapshots {
            let summary = &snapshot.summary;
            let start = (snapshot.number, output::time(summary.time_ms), summary.kind);
            if let Self::Classes = self {
                let (counts, end) = (run.recording.counts(snapshot)?, marks(summary));
                for line in histogram(&run.recording, &counts, filter) {
                    let class = (cell(line.name), cell(line.loader), line.loader_id);
                    csv.serialize((&start, class, line.instances, line.bytes, &end))?;
                }
                continue;
            }
            let (snapshot, census) = run.census(snapshot)?;
            let end = marks(&snapshot.summary);
            // It has no rows to carry the note.
            if !self.is_in(&snapshot) {
                output::marks(&snapshot).for_each(output::warn);
            }
            let chosen = filter.choose(&census);
            let place =
                |place: Place<&str>| (place.kind, place.class.map(cell), place.field.map(cell));
            if let Self::References = self {
                for link in references::referrers(&census, &chosen) {
                    let amounts = (link.references, link.objects, link.bytes);
                    csv.serialize((&start, place(link.from), cell(link.to), amounts, &end))?;
                }
                continue;
            }
            for held in references::holdings(&census, &chosen) {
                let what = (cell(held.container), cell(held.class), held.instances, held.bytes);
                csv.serialize((&start, place(held.holder), what, &end))?;
            }
        }
        Ok(csv.flush()?)
    }
}

/// A spreadsheet would run a cell that starts like a formula.
fn cell(text: &str) -> String {
    let text = output::text(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text.into()
    }
}
