//! Exact counts to which threads add without sharing a cache line.
//!
//! A thread's pointer (`fs:0`) picks its stripe. The first thread to come owns the stripe for good
//! and adds to `owned` with one plain instruction, which no signal can split. Any other thread adds
//! to `shared` atomically. No two living threads have the same pointer, so `owned` has one writer
//! at a time, and a thread that inherits a pointer carries the count on.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use super::x86_64;

pub(super) const STRIPE_BITS: u32 = 8;
/// Spreads thread pointers, which lie a stack's size apart, over the stripes.
pub(super) const MULTIPLIER: u32 = 0x61c8_8647;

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
        let hash = (x86_64::thread_pointer() as u32).wrapping_mul(MULTIPLIER);
        &self.0[(hash >> (32 - STRIPE_BITS)) as usize]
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
