//! The one answer to whether a JVM leaks, and what. `docs/leaks.md` explains the method.
//!
//! Censuses detect: they are many, and go on to the end. Graphs attribute: they know who holds each
//! object. Either gives series, which `trend` judges, and `findings` makes a verdict of those.

mod attribution;
mod censuses;
mod ending;
mod findings;
mod forecast;
mod freed;
mod inferred;
mod loaders;
mod outside;
mod process;
mod rows;
mod sample;
mod trouble;

pub use censuses::Censuses;
pub use ending::{Ending, Fullness};
pub use findings::*;
pub use forecast::{Forecast, Limit};
pub use process::{Area, PartGrowth, ProcessGrowth};
pub use rows::Content;
pub use trouble::ending;

use self::attribution::Reach;
use self::censuses::shows;
use super::growth::Growth;
use super::trend::LEAST_POINTS;

/// Either may be empty.
pub fn judge(censuses: &Censuses, graphs: &Growth) -> Findings {
    let classes = &censuses.classes;
    let of_graph = || ending::of_graph(*graphs.series.last()?, graphs.heap_max?);
    let ending = censuses.ending.or_else(|| of_graph().filter(|_| classes.series.is_empty()));
    let counted = censuses.holders.as_ref().unwrap_or(classes);
    let counted = Findings::new(counted.clone(), Source::Censuses, ending, censuses);
    let census_verdict = counted.verdict;
    let findings = match graphs.series.len() {
        2.. => with_owners(counted, censuses, graphs),
        1 if classes.series.is_empty() => {
            Findings::new(graphs.clone(), Source::Graphs, ending, censuses)
        }
        _ => counted,
    };
    Findings {
        census_verdict,
        graphs: graphs.series.len(),
        graphs_left_out: graphs.left_out,
        sampled: graphs.is_sampled,
        ..findings
    }
}

/// The answer is in owners if the graphs have seen what the censuses have `counted`, and else stays in classes.
fn with_owners(counted: Findings, censuses: &Censuses, graphs: &Growth) -> Findings {
    let (ending, mut classes) = (counted.ending, censuses.classes.clone());
    findings::blame_for_filling(&mut classes, ending, censuses);
    let reach = Reach::new(&graphs.series, &classes.series);
    let seen = ending.filter(|it| shows(&graphs.series, it));
    let owners = attribution::attribute(graphs.clone(), &classes, reach);
    let owned = Findings::new(owners, Source::Graphs, seen, censuses);
    let is_seen = match (owned.verdict, counted.verdict) {
        _ if seen != ending => false,
        (Verdict::Leak, _) => true,
        _ if censuses.snapshots < owned.graphs.min(LEAST_POINTS) => true,
        _ if ending.is_some() => false,
        // No census weighs what is outside the heap.
        (Verdict::Inconclusive, Verdict::NoLeak) => {
            reach.is_current() || owned.undecided.iter().any(|it| it.is_off_heap())
        }
        _ => reach.covers(&owned, &counted),
    };
    let answer = if is_seen { owned.clone() } else { counted };
    Findings { growth: Some(Box::new(owned)), ..answer }
}
