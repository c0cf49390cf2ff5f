//! The hooks. Generated code allocates by itself until its thread's buffer is full, so they see to it
//! that the buffer seems full at the next chosen byte.
//!
//! From JDK 11 a buffer has a second end for this, which JVMTI's sampler uses too. It is lowered
//! when the thread leaves the VM's allocator and raised when it enters, so the VM, JFR and other
//! agents find it as they left it. Up to JDK 10 each buffer is made no longer than that.

use std::cell::Cell;
use std::sync::Arc;

use super::pace::Pace;
use super::sampler::Sampler;
use crate::hotspot::{Override, Tlab, Tlabs};
use crate::patch::{Call, Handler};

const WORD: u64 = size_of::<usize>() as u64;

thread_local! {
    static PACE: Cell<Pace> = const { Cell::new(Pace::NEW) };
    static LOWERED: Cell<Option<Override>> = const { Cell::new(None) };
    /// How many calls of the allocator are in progress, and the bytes of those within the first.
    /// Another agent may allocate in a callback.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    static NESTED: Cell<u64> = const { Cell::new(0) };
    static LIMITS: Cell<[Option<Override>; 2]> = const { Cell::new([None; 2]) };
    static CHOSEN: Cell<Option<Chosen>> = const { Cell::new(None) };
}

/// An object that is to be a sample, and has no address yet.
#[derive(Clone, Copy)]
struct Chosen {
    thread: usize,
    size: u64,
    weight: u64,
}

#[derive(Clone)]
pub struct Steering {
    pub sampler: Arc<Sampler>,
    pub tlabs: Arc<Tlabs>,
}

/// Around the VM's allocator, from JDK 11. It has the function that gives the calling thread.
pub struct Allocate(pub Steering, pub extern "C" fn() -> usize);
/// Around the search for a new buffer, up to JDK 10. It has the number of the thread's argument.
pub struct Refill(pub Steering, pub usize);
/// Around an allocation outside any buffer, up to JDK 10.
pub struct Outside(pub Steering);

impl Steering {
    fn tlab(&self, thread: usize) -> Tlab<'_> {
        // SAFETY: each hook passes the calling thread, which is in the VM as it allocates.
        unsafe { self.tlabs.of(thread) }
    }

    /// Says whether the object of `size` bytes from the thread's byte `first` on is a sample, and how
    /// many bytes after it are not.
    fn choose(&self, thread: usize, first: u64, size: u64) -> (Option<Chosen>, u64) {
        let (mut pace, rate) = (PACE.get(), &self.sampler.rate);
        let weight = pace.choose(first..first + size, rate, || rate.now_ns());
        PACE.set(pace);
        // One that went unsampled could be taken for the dead sample whose place it has.
        let weight = if self.sampler.is_humongous(size) { Some(size) } else { weight };
        (weight.map(|weight| Chosen { thread, size, weight }), pace.bytes_to_skip())
    }

    fn sample(&self, chosen: Option<Chosen>, address: usize) {
        if let Some(Chosen { thread, size, weight }) = chosen.filter(|_| address != 0) {
            // SAFETY: each hook passes the result of an allocation by the calling thread. Its caller
            // holds only that bare address, so it lets no safepoint pass before the object is whole.
            unsafe { self.sampler.sample(thread, address, size, weight) };
        }
    }
}

impl Handler for Allocate {
    fn enter(&self, call: &mut Call) {
        let thread = self.1();
        if thread != 0 {
            let tlab = self.0.tlab(thread);
            LOWERED.take().inspect(|&lowered| tlab.raise_end(lowered));
            call.scratch = [thread, tlab.allocated() as usize];
            DEPTH.set(DEPTH.get() + 1);
        }
    }

    fn exit(&self, call: &mut Call) {
        let (thread, first) = (call.scratch[0], call.scratch[1] as u64);
        if thread == 0 {
            return;
        }
        let tlab = self.0.tlab(thread);
        let bytes = tlab.allocated().saturating_sub(first);
        DEPTH.set(DEPTH.get() - 1);
        match DEPTH.get() {
            0 => {
                let nested = NESTED.take().min(bytes);
                let (chosen, skip) = self.0.choose(thread, first + nested, bytes - nested);
                self.0.sample(chosen, call.result());
                LOWERED.set(tlab.lower_end(skip));
            }
            // JVMTI's sampler sets the end after its callback, and must find it as it left it.
            1 => NESTED.set(NESTED.get() + bytes),
            _ => {}
        }
    }
}

impl Handler for Refill {
    fn enter(&self, call: &mut Call) {
        let (thread, size) = (call.arg(self.1), call.arg(self.1 + 1) as u64 * WORD);
        let tlab = self.0.tlab(thread);
        let (chosen, skip) = self.0.choose(thread, tlab.allocated(), size);
        CHOSEN.set(chosen);
        LIMITS.set(tlab.limit_next(skip));
    }

    fn exit(&self, call: &mut Call) {
        let tlab = self.0.tlab(call.arg(self.1));
        LIMITS.take().into_iter().flatten().for_each(|limit| tlab.restore(limit));
        if call.result() != 0 {
            self.0.sample(CHOSEN.take(), call.result());
        }
    }
}

impl Handler for Outside {
    fn exit(&self, call: &mut Call) {
        let size = call.arg(1) as u64 * WORD;
        self.0.sample(CHOSEN.take().filter(|chosen| chosen.size == size), call.result());
    }
}
