//! The samples that were alive in one pause, on their way into a graph.

use std::marker::PhantomData;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::followed::Sample;
use super::site::StackSite;
use super::traces::Trace;
use crate::graph::{self, Encoder, Id, Location, LocationId, Sampling, Stack, StackId, limits};

pub struct LiveSamples {
    pub(super) sampling: Sampling,
    pub(super) samples: Vec<(usize, Sample)>,
}

/// Writes samples, and each location and stack before its first use.
#[derive(Default)]
pub struct SampleWriter<'a> {
    locations: FxHashMap<Location, LocationId>,
    sites: FxHashMap<*const StackSite, Vec<LocationId>>,
    stacks: FxHashMap<Stack, StackId>,
    traces: FxHashMap<*const Trace, StackId>,
    /// They keep those addresses from being used again.
    samples: PhantomData<&'a LiveSamples>,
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
            let mut frames = Vec::new();
            for site in &trace.sites {
                let number =
                    |it| *self.locations.entry(it).or_insert_with_key(|it| encoder.location(it));
                let numbers = self.sites.entry(Arc::as_ptr(site));
                frames.extend(&*numbers.or_insert_with(|| site.locations().map(number).collect()));
            }
            let truncated = !trace.is_whole || frames.len() > limits::STACK_DEPTH;
            frames.truncate(limits::STACK_DEPTH);
            let stack = Stack { frames, truncated };
            *self.stacks.entry(stack).or_insert_with_key(|stack| encoder.stack(stack))
        })
    }
}
