//! Exact counts to which threads add without sharing a cache line.
//!
//! A thread's pointer picks its stripe. The first thread to come owns the stripe for good
//! and adds to `owned` with one plain instruction, which no signal can split. Any other thread adds
//! to `shared` atomically. No two living threads have the same pointer, so `owned` has one writer
//! at a time, and a thread that inherits a pointer carries the count on. A processor that has no such
//! instruction uses `shared` alone.

use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use crate::arch::{self, Stripes};

const STRIPE_BITS: u32 = 8;
/// Spreads thread pointers, which lie a stack's size apart, over the stripes.
const MULTIPLIER: u32 = 0x61c8_8647;

#[repr(C, align(64))]
pub(super) struct Stripe {
    pub owner: AtomicUsize,
    pub owned: AtomicU64,
    pub shared: AtomicU64,
    /// How many calls are using the hook's handler.
    pub inside: AtomicUsize,
}

#[repr(C)]
pub(super) struct StripedCounter([Stripe; 1 << STRIPE_BITS]);

impl StripedCounter {
    pub fn stripe(&self) -> &Stripe {
        let hash = (arch::thread_pointer() as u32).wrapping_mul(MULTIPLIER);
        &self.0[(hash >> (32 - STRIPE_BITS)) as usize]
    }

    /// What a stub must know to add to it.
    pub fn layout(&self) -> Stripes {
        Stripes {
            address: self.0.as_ptr() as usize,
            multiplier: MULTIPLIER,
            bits: STRIPE_BITS,
            size: size_of::<Stripe>(),
            owner: offset_of!(Stripe, owner),
            owned: offset_of!(Stripe, owned),
            shared: offset_of!(Stripe, shared),
        }
    }

    pub fn total(&self) -> u64 {
        let both =
            |it: &Stripe| it.owned.load(Ordering::Relaxed) + it.shared.load(Ordering::Relaxed);
        self.0.iter().map(both).sum()
    }

    pub fn is_anyone_inside(&self) -> bool {
        self.0.iter().any(|it| it.inside.load(Ordering::SeqCst) != 0)
    }
}
