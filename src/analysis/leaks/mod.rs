//! The one answer to whether a JVM leaks, and what. `docs/leaks.md` explains the method.
//!
//! Censuses detect: they are many, and go on to the end. Graphs attribute: they know who holds each
//! object. Either gives series, which `trend` judges, and `findings` makes a verdict of those.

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

use self::censuses::{is_current, shows};
use super::growth::{Growth, Point, Suspect};
use super::names::source_name;
use super::trend::{LEAST_POINTS, Trend};

/// Either may be empty.
pub fn judge(censuses: &Censuses, graphs: &Growth) -> Findings {
    let classes = &censuses.classes;
    let of_graph = || ending::of_graph(*graphs.series.last()?, graphs.heap_max?);
    let ending = censuses.ending.or_else(|| of_graph().filter(|_| classes.series.is_empty()));
    let counted = censuses.holders.as_ref().unwrap_or(classes);
    let counted = Findings::new(counted.clone(), Source::Censuses, ending, censuses);
    let mut findings = match graphs.series[..] {
        [_, _, ..] => {
            let end_ms = classes.series.last().map_or(0, |it| it.time_ms);
            let reach = Reach {
                is_current: is_current(&graphs.series, end_ms),
                is_long: 3.0 * Point::change(&graphs.series).1 >= 2.0 * counted.seconds,
            };
            let (mut graphs, least, mut by_class) = (graphs.clone(), graphs.least, classes.clone());
            findings::blame_for_filling(&mut by_class, ending, censuses);
            graphs.entries.iter_mut().for_each(|it| follow_class(it, &by_class, least, reach));
            let seen = ending.filter(|it| shows(&graphs.series, it));
            let owned = Findings::new(graphs, Source::Graphs, seen, censuses);
            let is_by_graphs = match (ending, owned.verdict) {
                (Some(_), verdict) => seen.is_some() && verdict == Verdict::Leak,
                (None, Verdict::Leak) => true,
                (None, Verdict::Inconclusive) if counted.verdict == Verdict::NoLeak => {
                    reach.is_current || owned.undecided.iter().any(|it| it.is_off_heap())
                }
                (None, _) => reach.is_current && (reach.is_long || refutes(&owned, &counted)),
            };
            let has_few = censuses.snapshots < owned.graphs.min(LEAST_POINTS);
            let is_by_graphs = is_by_graphs || has_few && seen == ending;
            let answer = if is_by_graphs { &owned } else { &counted }.clone();
            Findings { growth: Some(Box::new(owned)), ..answer }
        }
        [_] if classes.series.is_empty() => {
            Findings::new(graphs.clone(), Source::Graphs, ending, censuses)
        }
        _ => counted.clone(),
    };
    (findings.census_verdict, findings.graphs) = (counted.verdict, graphs.series.len());
    (findings.sampled, findings.graphs_left_out) = (graphs.is_sampled, graphs.left_out);
    findings
}

/// How much of the censuses' time the graphs have seen.
#[derive(Clone, Copy)]
struct Reach {
    /// They are enough for a trend, and go on until about the end.
    is_current: bool,
    /// They span two thirds of it.
    is_long: bool,
}

/// Whether the graphs would have shown growth as fast as all that the censuses suspect.
fn refutes(graphs: &Findings, censuses: &Findings) -> bool {
    let bound = graphs.ruled_out_bytes_per_hour.unwrap_or(f64::INFINITY);
    censuses.suspects.iter().all(|it| it.bytes_per_hour > bound)
}

/// Where graphs are too few, too brief or too old to say whether an owner goes on growing, the censuses of
/// the class that it gained most of say so.
fn follow_class(owner: &mut Suspect, classes: &Growth, least: u64, reach: Reach) {
    let can_tell = classes.series.len() >= LEAST_POINTS && !owner.is_off_heap();
    let Some(gained) = owner.gained.first().filter(|_| can_tell) else { return };
    let rate = gained.bytes as f64 / owner.seconds.max(1e-3);
    let class = classes.entries.iter().find(|it| source_name(&it.owner.class) == gained.name);
    let (trend, bound) = class.map_or((Trend::Steady, 0.0), |it| (it.trend, it.judgement.bound));
    let is_its_growth =
        class.is_some_and(|it| (0.25..=2.0).contains(&(rate / it.judgement.per_second())));
    owner.trend = match (owner.trend, trend) {
        (own, _) if reach.is_current && reach.is_long && own != Trend::TooShort => own,
        (Trend::TooShort | Trend::Uneven | Trend::Slowing, Trend::Growing) if is_its_growth => {
            let judgement = super::trend::Judgement { trend, ..owner.judgement };
            judgement.weighed(least as f64, owner.growth_margin_bytes as f64)
        }
        (own, _) if reach.is_current || own.is_cleared() => own,
        _ if trend.is_cleared() && bound < rate => Trend::LevelledOff,
        (Trend::Growing, Trend::Slowing) => Trend::Slowing,
        (own, _) => own,
    };
}
