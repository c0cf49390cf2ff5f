//! Counts what is allocated, and takes a sample now and then.

use std::hash::BuildHasher;
use std::ops::{Range, RangeInclusive};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, RwLock, RwLockWriteGuard, TryLockError};
use std::time::{Duration, Instant};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::modules::Modules;
use super::sites::{Frame, SiteId, Sites};
use super::table::{self, DEPTH, Memory, PLACES, Record};
use super::unwind::{Rule, Unwinder};
use crate::arch;
use crate::hotspot::{Call, CurrentThread, RawFrame, Vm};
use crate::patch::can_read_directly;
use crate::probes::allocations::pace::{Pace, Rate, mix, uniform};
use crate::probes::allocations::site::encode;
use crate::probes::pages::Pages;
use crate::probes::timer::Timer;
use crate::probes::{Error, now_ms};

const STRIPE_BITS: u32 = 10;
/// A thread looks at its pace after at most so many bytes.
const MOST_SKIPPED: u64 = 256 << 10;
/// A stack has so many of the innermost native frames, and the rest of its room is for Java's.
const NATIVE_DEPTH: usize = 32;
/// No more native frames are walked, those of this library included.
const MOST_STEPS: usize = NATIVE_DEPTH + 16;
/// How many threads can take a stack at once.
const WALKERS: usize = 16;
/// How long the agent's threads try to have the sampler to themselves.
const PATIENCE: Duration = Duration::from_secs(2);
/// The same for work that can be put off. A collection may begin meanwhile, and wait for the writer.
const SHORT_PATIENCE: Duration = Duration::from_millis(500);

/// The bytes that may be allocated before the next look at the pace. A thread's pointer picks its stripe.
/// Threads that share one may lose each other's changes, which only delays a sample.
#[repr(align(64))]
struct Countdown(AtomicUsize);

static COUNTDOWNS: [Countdown; 1 << STRIPE_BITS] = [const { Countdown(AtomicUsize::new(0)) }; _];
/// Present while the probe is on. Nobody ever waits for this lock, so releasing it makes no system call.
static SAMPLER: RwLock<Option<Sampler>> = RwLock::new(None);
/// Cleared first, so that a sampler which cannot be taken away is of no more use.
static IS_ON: AtomicBool = AtomicBool::new(false);
/// How many threads want the sampler to themselves. Hooks keep out meanwhile, or some would always be in.
static WRITERS: AtomicUsize = AtomicUsize::new(0);
static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

pub struct Limits {
    pub intervals: RangeInclusive<u64>,
    pub per_second: u64,
    pub name_bytes: usize,
}

pub struct Sampler {
    pub vm: &'static Vm,
    pub since_ms: u64,
    pub rate: Rate,
    pub records: Pages<Record>,
    pub sites: Sites,
    pub modules: Modules,
    /// The functions of native frames, by their keys. No hook uses it.
    pub names: Mutex<FxHashMap<u64, String>>,
    /// How full the sites were when those that no sample has were last dropped.
    swept: f64,
    threads: Arc<CurrentThread>,
    timer: Arc<Timer>,
    /// For each stripe, with the bytes that its countdown began with.
    paces: Box<[Mutex<(Pace, usize)>]>,
    walkers: Box<[Mutex<Walker>]>,
}

struct Walker {
    unwinder: Unwinder,
    java: [RawFrame; DEPTH - NATIVE_DEPTH],
}

#[inline(always)]
fn stripe() -> usize {
    ((arch::thread_pointer() as u32).wrapping_mul(0x61c8_8647) >> (32 - STRIPE_BITS)) as usize
}

/// Counts the bytes, unless that would end the countdown.
#[inline(always)]
fn counts_down(size: usize) -> bool {
    let countdown = &COUNTDOWNS[stripe()].0;
    countdown.load(Relaxed).checked_sub(size).map(|left| countdown.store(left, Relaxed)).is_some()
}

/// Notes a block that the caller has just been given, or null, and passes it on.
#[inline(always)]
pub fn allocated(block: usize, size: usize) -> usize {
    if !table::may_have(block) && counts_down(size) { block } else { allocated_slowly(block, size) }
}

/// A sample at the same address is of a block that was freed unseen, or of this very block, if one hooked
/// function has got it from another. Either way it must go.
#[cold]
#[inline(never)]
extern "C" fn allocated_slowly(block: usize, size: usize) -> usize {
    table::forget_block(block);
    if block != 0 && !counts_down(size) {
        consider(Memory::Block(block), size);
    }
    block
}

pub fn mapped(start: usize, length: usize) {
    let pages = Memory::pages(start, length);
    if !counts_down(pages.len()) {
        consider(Memory::Mapping(pages.clone()), pages.len());
    }
}

/// If a sample had some of those bytes, gives how many each of them stood for.
pub fn unmapped(start: usize, length: usize) -> Option<f64> {
    let mut share = None;
    table::forget_pages(&Memory::pages(start, length), |place, second| {
        in_hook(|sampler| {
            let Record { weight, size, .. } = &sampler.records[place];
            share = Some(weight.load(Relaxed) as f64 / size.load(Relaxed).max(1) as f64);
            second.into_iter().for_each(|second| sampler.copy(place, second));
        });
    });
    share
}

pub fn remapped(start: usize, length: usize, share: Option<f64>) {
    let (pages, Some(share)) = (Memory::pages(start, length), share) else { return };
    let (size, weight) = (pages.len(), (pages.len() as f64 * share) as u64);
    in_hook(|sampler| sampler.sample(Memory::Mapping(pages), size, weight));
}

fn consider(memory: Memory, size: usize) {
    let has_run = in_hook(|sampler| {
        sampler
            .choose(size)
            .into_iter()
            .for_each(|weight| sampler.sample(memory.clone(), size, weight));
    });
    if !has_run {
        COUNTDOWNS[stripe()].0.store(MOST_SKIPPED as usize, Relaxed);
    }
}

/// Runs `work` if the probe is on, and keeps its panic and its `errno` from the caller.
fn in_hook(work: impl FnOnce(&Sampler)) -> bool {
    if WRITERS.load(Relaxed) > 0 {
        return false;
    }
    let Ok(sampler) = SAMPLER.try_read() else { return false };
    let Some(sampler) = sampler.as_ref().filter(|_| IS_ON.load(Relaxed)) else { return false };
    // SAFETY: the C library gives each thread an `errno` that lives as long as the thread.
    let (errno, saved) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| work(sampler))) {
        IS_ON.store(false, Relaxed);
        HAS_PANICKED.store(true, Relaxed);
        std::mem::forget(payload);
    }
    // SAFETY: as above.
    unsafe { *errno = saved };
    true
}

/// Makes a hook's panic the calling thread's, so that the agent turns the probe off and tells of it.
pub fn pass_on_panic() {
    if HAS_PANICKED.load(Relaxed) {
        panic::resume_unwind(Box::new(()));
    }
}

/// Runs `work` if the probe is on. It is not for a hook.
pub fn read<T>(work: impl FnOnce(&Sampler) -> T) -> Option<T> {
    patiently(PATIENCE, || SAMPLER.try_read().ok())?
        .as_ref()
        .filter(|_| IS_ON.load(SeqCst))
        .map(work)
}

fn write(patience: Duration) -> Option<RwLockWriteGuard<'static, Option<Sampler>>> {
    WRITERS.fetch_add(1, SeqCst);
    let guard = patiently(patience, || match SAMPLER.try_write() {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    });
    WRITERS.fetch_sub(1, SeqCst);
    guard
}

fn patiently<T>(patience: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            None if start.elapsed() < patience => std::thread::sleep(Duration::from_micros(200)),
            result => return result,
        }
    }
}

/// Starts or stops sampling, and forgets all samples. The old sampler is freed once no hook uses it.
pub fn replace(sampler: Option<Sampler>) -> Result<(), Error> {
    let stuck = || Error::Refused("a thread has stopped while it took a sample".into());
    IS_ON.store(false, SeqCst);
    let mut guard = write(PATIENCE).ok_or_else(stuck)?;
    let _old = std::mem::replace(&mut *guard, sampler);
    table::forget_all();
    COUNTDOWNS.iter().for_each(|countdown| countdown.0.store(0, Relaxed));
    HAS_PANICKED.store(false, SeqCst);
    IS_ON.store(guard.is_some(), SeqCst);
    SAMPLER.clear_poison();
    drop(guard);
    Ok(())
}

/// Learns of new libraries, and makes room for new frames. No sample is taken while it does either.
pub fn maintain() {
    let state = read(|it| (it.modules.generation(), it.sites.fullness() > it.swept.midpoint(1.0)));
    let Some((generation, is_crowded)) = state else { return };
    let modules = Modules::since(generation);
    if (modules.is_some() || is_crowded)
        && let Some(sampler) = write(SHORT_PATIENCE).as_deref_mut().and_then(Option::as_mut)
    {
        modules.into_iter().for_each(|modules| sampler.modules = modules);
        if is_crowded {
            sampler.sweep();
        }
    }
}

impl Sampler {
    /// `None` for want of memory.
    pub fn new(
        vm: &'static Vm,
        threads: Arc<CurrentThread>,
        timer: Arc<Timer>,
        limits: &Limits,
    ) -> Option<Self> {
        let rate = Rate::new(limits.intervals.clone(), limits.per_second, now_ms() << 20);
        let records = Pages::<Record>::new(PLACES)?;
        // They become resident now, and not as a growth of the process that is being watched.
        records.iter().for_each(|record| record.size.store(0, Relaxed));
        let walker =
            |_| Walker { unwinder: Unwinder::new(), java: [RawFrame::default(); _] }.into();
        Some(Self {
            vm,
            since_ms: now_ms(),
            records,
            sites: Sites::new(limits.name_bytes)?,
            modules: Modules::since(Default::default()).unwrap_or_default(),
            names: Mutex::default(),
            swept: 0.0,
            threads,
            timer,
            paces: COUNTDOWNS.iter().map(|_| (Pace::finest(&rate), 0).into()).collect(),
            walkers: (0..WALKERS).map(walker).collect(),
            rate,
        })
    }

    /// Each sample with its record.
    pub fn samples(&self) -> impl Iterator<Item = (usize, Memory, &Record)> {
        let records = self.records.iter().enumerate();
        records.filter_map(|(place, record)| Some((place, table::get(place)?, record)))
    }

    /// If the allocation that has ended the countdown is a sample, gives the bytes that it stands for.
    fn choose(&self, size: usize) -> Option<u64> {
        let countdown = &COUNTDOWNS[stripe()].0;
        let (pace, began) = &mut *self.paces[stripe()].try_lock().ok()?;
        let start = pace.seen() + began.saturating_sub(countdown.load(Relaxed)) as u64;
        let now_ns = self.rate.now_ns();
        let weight = pace.choose(start..start + size as u64, &self.rate, || now_ns);
        pace.relax(&self.rate, now_ns);
        *began = pace.bytes_to_skip().min(MOST_SKIPPED) as usize;
        countdown.store(*began, Relaxed);
        weight
    }

    #[inline(never)]
    fn sample(&self, memory: Memory, size: usize, weight: u64) {
        let start_ns = self.rate.now_ns();
        table::add(&self.records, memory, weight, uniform(&mut { start_ns }), |record| {
            record.size.store(size as u64, Relaxed);
            record.time_ms.store(now_ms(), Relaxed);
            let (mut frames, mut depth) = (record.frames.iter(), 0);
            let mut push = |id| {
                frames.next().into_iter().for_each(|frame| frame.store(id, Relaxed));
                depth += 1;
            };
            // A thread may have a filter of its own, and the check of a Java frame would then open a file.
            let is_whole = can_read_directly()
                && self.walkers.iter().find_map(|it| it.try_lock().ok()).is_some_and(|mut it| {
                    self.native_frames(&mut it.unwinder, &mut push);
                    self.java_frames(&mut it.java, &mut push)
                });
            record.depth.store(depth, Relaxed);
            record.is_cut.store((!is_whole).into(), Relaxed);
        });
        self.timer.add(self.rate.now_ns() - start_ns);
    }

    /// Makes the second part of a mapping that has been cut in two a sample like the first.
    fn copy(&self, place: usize, pages: Range<usize>) {
        let (old, random) = (&self.records[place], uniform(&mut self.rate.now_ns()));
        table::add(
            &self.records,
            Memory::Mapping(pages),
            old.weight.load(Relaxed),
            random,
            |new| {
                new.size.store(old.size.load(Relaxed), Relaxed);
                new.time_ms.store(old.time_ms.load(Relaxed), Relaxed);
                new.depth.store(old.depth.load(Relaxed), Relaxed);
                new.is_cut.store(old.is_cut.load(Relaxed), Relaxed);
                let frames = new.frames.iter().zip(&old.frames);
                frames.for_each(|(new, old)| new.store(old.load(Relaxed), Relaxed));
            },
        );
    }

    /// The walk ends at Java's frames, which are in no library.
    #[inline(never)]
    fn native_frames(&self, unwinder: &mut Unwinder, push: &mut impl FnMut(SiteId)) {
        let (mut registers, mut depth) = ([0; 3], 0);
        arch::own_frame(&mut registers);
        let own_pc = registers[0];
        for _ in 0..MOST_STEPS {
            let pc = registers[0];
            let Some(module) = self.modules.holding(pc.wrapping_sub(1)) else { break };
            let key = module.key(pc);
            let known =
                self.sites.find(key).and_then(|id| Some((Some(id), self.sites.frame(id)?.rule)));
            let (id, rule) = known.unwrap_or_else(|| {
                let rule = module.index.as_ref().and_then(|index| unwinder.rule(index, pc));
                let frame = Frame { key, pc, rule: rule.unwrap_or_default().pack() };
                let line = pc.wrapping_sub(module.bias) as u32;
                let call =
                    || std::iter::once(Call { class: b"", method: b"", file: module.name(), line });
                (self.sites.add(frame, |put| encode(call(), put)), frame.rule)
            });
            if !module.range.contains(&own_pc) {
                let Some(id) = id.filter(|_| depth < NATIVE_DEPTH) else { break };
                push(id);
                depth += 1;
            }
            let Some(caller) = unwinder.step(registers, Rule::unpack(rule)) else { break };
            registers = caller;
        }
        unwinder.finish();
    }

    /// Gives whether they are all.
    #[inline(never)]
    fn java_frames(&self, frames: &mut [RawFrame], push: &mut impl FnMut(SiteId)) -> bool {
        let (depth, is_whole) = self.threads.take_stack(frames);
        let site = |&raw: &RawFrame| {
            let frame = Frame { key: mix(FxBuildHasher.hash_one(raw)) | 1, ..Frame::default() };
            // SAFETY: the frame is the calling thread's, which keeps it throughout.
            let calls = || unsafe { self.threads.stacks.calls(raw) };
            self.sites.find(frame.key).or_else(|| self.sites.add(frame, |put| encode(calls(), put)))
        };
        frames[..depth].iter().map(site).all(|id| id.map(&mut *push).is_some()) && is_whole
    }

    /// Keeps only the frames that samples have.
    fn sweep(&mut self) {
        let Some(sites) = self.sites.empty_like() else { return };
        for (_, _, record) in self.samples() {
            let mut depth = 0;
            for frame in record.frames() {
                let Some(id) = sites.adopt(&self.sites, frame.load(Relaxed)) else { break };
                frame.store(id, Relaxed);
                depth += 1;
            }
            record.is_cut.fetch_or((record.depth.swap(depth, Relaxed) > depth).into(), Relaxed);
        }
        crate::probes::lock(&self.names).retain(|&key, _| sites.find(key).is_some());
        (self.swept, self.sites) = (sites.fullness(), sites);
    }
}
