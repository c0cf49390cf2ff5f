//! Applies the trend rule to the sizes that a part of the heap has in some graphs.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::size::{Size, gain};
use super::summary::Summary;
use crate::analysis::trend::{Judgement, Limits, Rule};

/// To gain no more objects than this is to grow in arrays.
const MOST_BUFFER_OBJECTS: i64 = 4;

pub struct Judge<'a> {
    pub summaries: &'a [&'a Summary],
    pub least: f64,
    /// By the times of the graphs that a series is found in.
    rules: RefCell<FxHashMap<Vec<u64>, Rule>>,
}

impl<'a> Judge<'a> {
    pub fn new(summaries: &'a [&'a Summary], least: f64) -> Self {
        Self { summaries, least, rules: RefCell::default() }
    }

    /// `share` is how much of the least growth counts.
    pub fn of(&self, sizes: &[Option<Size>], share: f64) -> Judgement {
        let known =
            || self.summaries.iter().zip(sizes).filter_map(|(it, size)| Some((it, (*size)?)));
        let seconds = |time_ms: u64| (time_ms as f64 - self.summaries[0].time_ms as f64) / 1000.0;
        let mut rules = self.rules.borrow_mut();
        let rule = rules
            .entry(known().map(|it| it.0.time_ms).collect())
            .or_insert_with_key(|times| Rule::new(times.iter().map(|&it| seconds(it)).collect()));

        let weights = Vec::from_iter(known().map(|it| it.1.weight() as f64));
        let limits = Limits {
            least: self.least * share,
            lost: self.summaries.iter().map(|it| it.lost_bytes).max().unwrap_or(0) as f64,
            is_buffer: gain(sizes).objects <= MOST_BUFFER_OBJECTS,
        };
        let by_sizes = rule.judge(&weights, limits);
        let since = |summary: &Summary| summary.sampling.map(|it| it.since_ms);
        let last = self.summaries[self.summaries.len() - 1];
        match last.sampling.filter(|_| known().all(|it| since(it.0) == since(last))) {
            Some(sampling) => {
                let ages = Vec::from_iter(known().map(|it| it.1.ages));
                let sampling = (seconds(sampling.since_ms), sampling.interval as f64);
                rule.judge_ages(by_sizes, (&weights, &ages), sampling, limits.least)
            }
            None => by_sizes,
        }
    }
}
