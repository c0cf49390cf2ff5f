//! Writes the samples that are left into a graph.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use super::sampler::{self, Sampler};
use super::sites::SiteId;
use super::table::{self, Memory};
use crate::graph::{
    Encoder, Location, LocationId, NativeKind, NativeSample, Sampling, Stack, limits,
};
use crate::malloc::Window;
use crate::probes::allocations::site::decode;
use crate::probes::lock;

/// The kernel is asked about at most so many pieces of mappings, of this size. The rest is estimated.
const MOST_PIECES: usize = 1024;
const PIECE: usize = 16 << 20;

/// It does nothing if the probe is off. It opens no library and waits for no thread of the program.
pub fn write_samples(encoder: &mut Encoder) {
    sampler::read(|sampler| {
        let mapped = sampler.samples().map(|(_, memory, _)| match memory {
            Memory::Mapping(pages) => pages.len() / PIECE,
            Memory::Block(_) => 0,
        });
        let (stride, mut window) = (mapped.sum::<usize>() / MOST_PIECES + 1, Window::open());
        let (mut stacks, mut sites) = (FxHashMap::default(), FxHashMap::default());
        let mut samples = Vec::new();
        for (place, memory, record) in sampler.samples() {
            let [size, weight, time_ms] =
                [&record.size, &record.weight, &record.time_ms].map(|it| it.load(Relaxed));
            let ids = Vec::from_iter(record.frames().iter().map(|id| id.load(Relaxed)));
            let is_cut = record.is_cut.load(Relaxed) != 0;
            if table::get(place).as_ref() != Some(&memory) {
                continue;
            }
            let stack = *stacks.entry((ids, is_cut)).or_insert_with_key(|(ids, _)| {
                let mut frames: Vec<LocationId> = Vec::new();
                for &id in ids {
                    let number =
                        || locations(sampler, id).iter().map(|it| encoder.location(it)).collect();
                    frames.extend::<&Vec<_>>(sites.entry(id).or_insert_with(number));
                }
                let truncated = is_cut || frames.len() > limits::STACK_DEPTH;
                frames.truncate(limits::STACK_DEPTH);
                encoder.stack(&Stack { frames, truncated })
            });
            let (kind, address, size, bytes) = match memory {
                Memory::Block(address) => (NativeKind::Block, address, size, weight),
                Memory::Mapping(pages) => {
                    let resident =
                        window.as_mut().map_or(pages.len(), |it| resident(it, &pages, stride));
                    let bytes = (weight as f64 * resident as f64 / size.max(1) as f64) as u64;
                    (NativeKind::Mapping, pages.start, pages.len() as u64, bytes)
                }
            };
            samples.push(NativeSample {
                kind,
                address: address as u64,
                size,
                bytes,
                time_ms,
                stack,
            });
        }
        let sampling =
            Sampling { since_ms: sampler.since_ms, interval: sampler.rate.mean_interval() };
        encoder.native_samples(sampling, &samples);
    });
}

/// A native function that has no name goes by its offset in its library.
fn locations(sampler: &Sampler, id: SiteId) -> Vec<Location> {
    let mut locations = Vec::from_iter(decode(&sampler.sites.text(id)));
    if let Some(frame) = sampler.sites.frame(id).filter(|it| it.pc != 0)
        && let [location] = &mut locations[..]
    {
        let name = lock(&sampler.names).get(&frame.key).filter(|it| !it.is_empty()).cloned();
        let offset = std::mem::take(&mut location.line);
        location.method = name.unwrap_or_else(|| format!("{offset:#x}"));
    }
    locations
}

fn resident(window: &mut Window, pages: &Range<usize>, stride: usize) -> usize {
    window.enter(pages.clone());
    let (mut asked, mut found) = (0, 0);
    for start in pages.clone().step_by(PIECE * stride) {
        let piece = start..pages.end.min(start + PIECE);
        asked += piece.len();
        found += window.resident(piece);
    }
    (found as f64 * pages.len() as f64 / asked as f64) as usize
}
