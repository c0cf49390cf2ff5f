//! An error or a spike, as the page shows it.

use hookspot::analysis::growth::Point;
use hookspot::analysis::owners::{Link, Step};
use hookspot::graph::Location;
use serde::Serialize;

use crate::cli::leaks::{Answer, death};

#[derive(Default, Serialize)]
pub struct Incident<'a> {
    /// What has happened, and then what else is known.
    pub sentences: Vec<String>,
    path: &'a [Step],
    /// From the program's own frame on.
    stack: Vec<String>,
    /// For spikes, what collections have left in use.
    series: &'a [Point],
}

impl<'a> Incident<'a> {
    pub fn of_error(Answer { incidents, .. }: &'a Answer) -> Option<Self> {
        let error = incidents.out_of_memory.as_ref()?;
        let circumstances = death::circumstances(error, incidents.error_graph.as_deref());
        let sentences = [Some(death::error(error)), death::cause(error), Some(circumstances)];
        let owner = error.cause.as_ref().and_then(|it| it.owner.as_ref());
        Some(Self {
            sentences: sentences.into_iter().flatten().collect(),
            path: owner.map_or(&[], |it| &it.path),
            stack: frames(&error.error.stack),
            series: &[],
        })
    }

    pub fn of_spikes(Answer { incidents, is_of_hunt, .. }: &'a Answer) -> Option<Self> {
        let peaks = incidents.peaks.as_ref()?;
        let (line, series) = (death::spikes(peaks)?, &peaks.series[..]);
        Some(match peaks.caught.as_ref().zip(incidents.spike_graph.as_ref()) {
            Some((caught, graph)) => Self {
                sentences: vec![line, death::spike_owner(caught, graph)],
                path: if caught.owner.kind == Link::Unreached { &[] } else { &caught.owner.path },
                stack: caught.allocations.first().map_or(Vec::new(), |it| frames(&it.stack)),
                series,
            },
            None => Self {
                sentences: vec![line, death::uncaught(*is_of_hunt)],
                series,
                ..Self::default()
            },
        })
    }
}

fn frames(stack: &[Location]) -> Vec<String> {
    death::own_frames(stack).iter().map(ToString::to_string).collect()
}
