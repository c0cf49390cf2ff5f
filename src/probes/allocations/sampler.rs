//! Takes a sample: its stack, and a weak hold on its object.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::followed::{Followed, Sample};
use super::live::LiveSamples;
use super::pace::Rate;
use super::site::StackSite;
use super::store::Store;
use super::young::Young;
use crate::graph::Sampling;
use crate::hotspot::{Colouring, NoGc, Objects, Oop, RawFrame, Regions, Stacks, Vm};
use crate::probes::timer::Timer;
use crate::probes::{SHORT_OF_MEMORY, lock, now_ms};

/// A stack has at most so many frames, not counting inlined ones.
const DEPTH: usize = 64;
/// More than an array's header and padding can take.
const ARRAY_OVERHEAD: u64 = 288;

pub struct Sampler {
    pub vm: &'static Vm,
    pub stacks: Stacks,
    pub rate: Rate,
    /// On G1, the size above which an object has regions of its own.
    pub humongous: Option<u64>,
    pub colouring: Colouring,
    /// On generational ZGC.
    pub young: Option<Young>,
    pub timer: Timer,
    /// Present while the probe is on. No holder of this lock waits for the JVM, and a Java thread
    /// holds it only while it keeps safepoints out.
    pub store: Mutex<Option<Store>>,
}

impl Sampler {
    /// # Safety
    /// `thread` must be the calling `JavaThread`, in the VM. It must have just been given `size` bytes
    /// at `address`, and must make them an object before it lets a safepoint pass.
    #[inline(never)]
    pub unsafe fn sample(&self, thread: usize, address: usize, size: u64, weight: u64) {
        if SHORT_OF_MEMORY.load(Relaxed) {
            return;
        }
        let (start_ns, time_ms) = (self.rate.now_ns(), now_ms());
        let mut frames = [RawFrame::default(); DEPTH];
        // SAFETY: the caller's contract. The thread keeps its frames, and holds off every collection.
        unsafe {
            let (depth, is_whole) = self.stacks.take(thread, &mut frames);
            let describe = |frame| StackSite::new(self.stacks.calls(frame));
            Store::record(
                &self.store,
                (&frames[..depth], is_whole),
                describe,
                |followed, trace| {
                    let sample = Sample { trace, weight, time_ms };
                    match self.is_humongous(size) {
                        true => followed.add_humongous(address, size, sample),
                        false => followed.add(self.colouring.of(address), sample),
                    }
                },
            );
        }
        self.timer.add(self.rate.now_ns() - start_ns);
    }

    /// Whether an object of that size is followed by its address.
    pub fn is_humongous(&self, size: u64) -> bool {
        self.humongous.is_some_and(|limit| size > limit)
    }

    /// Calls `work` on generational ZGC, if the probe is on.
    pub fn with_young(&self, work: impl FnOnce(&Young, &mut Followed)) {
        if let Some((young, store)) = self.young.as_ref().zip(lock(&self.store).as_mut()) {
            work(young, &mut store.followed);
        }
    }

    /// The slots of its weak handles, rising.
    pub fn slots(&self) -> Option<Arc<[usize]>> {
        lock(&self.store).as_ref().map(|store| store.followed.slots.clone())
    }

    /// The samples that have not been found dead, if the probe is on.
    ///
    /// # Safety
    /// As for [`live_samples`](super::live_samples).
    pub unsafe fn live(&self, objects: &Objects) -> Option<LiveSamples> {
        let heap = self.humongous.and(self.vm.heap());
        let regions = heap.and_then(|heap| Regions::new(self.vm, heap, &objects.heap).ok());
        // What lies there may be dead and of an unloaded class, so only its length is looked at.
        let is_there = |address, size: u64| {
            let region = regions.as_ref().and_then(|it| it.get(it.index_of(address)));
            region.is_some_and(|region| region.bottom == address && !region.is_continuation) && {
                // SAFETY: a region that is in use starts with more bytes than a header has.
                let length = objects.length(unsafe { Oop::new(address, NoGc::new(self)) }) as u64;
                (0..4).any(|shift| size.wrapping_sub(length << shift) < ARRAY_OVERHEAD)
            }
        };
        let mut store = lock(&self.store);
        let Store { followed, since_ms, .. } = store.as_mut()?;
        self.young.iter().for_each(|young| young.drop_stale(followed));
        let sampling = Sampling { since_ms: *since_ms, interval: self.rate.mean_interval() };
        // SAFETY: the caller's contract.
        let alive = unsafe { followed.alive(is_there) }.into_iter();
        let samples = alive.filter_map(|(it, sample)| Some((objects.address_of(it)?, sample)));
        Some(LiveSamples { sampling, samples: samples.collect() })
    }
}
