//! The samples that were alive in one pause, on their way into a graph.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::followed::Sample;
use super::traces::Trace;
use crate::graph::{self, Encoder, Id, Location, LocationId, Sampling, Stack, StackId, limits};

pub struct LiveSamples {
    pub(super) sampling: Sampling,
    pub(super) samples: Vec<(usize, Sample)>,
}

/// Writes samples, and each location and stack before its first use.
#[derive(Default)]
pub struct SampleWriter<'a> {
    locations: FxHashMap<&'a Location, LocationId>,
    stacks: FxHashMap<Stack, StackId>,
    traces: FxHashMap<*const Trace, StackId>,
}

impl LiveSamples {
    pub fn writer(&self, encoder: &mut Encoder) -> SampleWriter<'_> {
        encoder.sampling(self.sampling);
        SampleWriter::default()
    }

    /// The address in that pause of the object with that index.
    pub fn address(&self, index: usize) -> Option<usize> {
        self.samples.get(index).map(|(address, _)| *address)
    }

    /// Each with its object's address in that pause.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Sample)> {
        self.samples.iter().map(|(address, sample)| (*address, sample))
    }
}

impl<'a> SampleWriter<'a> {
    pub fn write(&mut self, object: Id, sample: &'a Sample, encoder: &mut Encoder) {
        let (stack, time_ms) = (self.stack(&sample.trace, encoder), sample.time_ms);
        encoder.sample(&graph::Sample { object, stack, bytes: sample.weight, time_ms });
    }

    /// Traces that differ only in how their methods were compiled come to one stack.
    fn stack(&mut self, trace: &'a Arc<Trace>, encoder: &mut Encoder) -> StackId {
        *self.traces.entry(Arc::as_ptr(trace)).or_insert_with(|| {
            let mut all = trace.sites.iter().flat_map(|site| &site.locations);
            let number = |it| *self.locations.entry(it).or_insert_with(|| encoder.location(it));
            let frames = all.by_ref().take(limits::STACK_DEPTH).map(number).collect();
            let stack = Stack { frames, truncated: !trace.is_whole || all.next().is_some() };
            *self.stacks.entry(stack).or_insert_with_key(|stack| encoder.stack(stack))
        })
    }
}
