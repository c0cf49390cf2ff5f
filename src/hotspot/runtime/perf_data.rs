//! PerfData: the counters that `jcmd PID PerfCounter.print` and `jstat` read from shared memory.

use std::sync::atomic::{AtomicU64, Ordering};
use std::{mem, ptr};

use super::structs::Structs;
use crate::hotspot::error::Error;

// Values of the `hsperfdata` file format, version 2.
const TYPE_LONG: u8 = b'J';
const UNIT_EVENTS: u8 = 4;
const MONOTONIC: u8 = 2;

/// The way to add counters to the VM's own.
pub struct PerfData {
    allocate: unsafe extern "C" fn(usize) -> *mut u8,
    header: usize,
    /// The offsets of an entry's length, name offset and data offset.
    words: [usize; 3],
    /// The offsets of an entry's type, unit and variability.
    bytes: [usize; 3],
}

impl PerfData {
    /// # Safety
    /// `allocate` must be the address of `PerfMemory::alloc`.
    pub unsafe fn new(structs: &Structs, allocate: usize) -> Result<Self, Error> {
        let field = |name| structs.field(&format!("PerfDataEntry::{name}"));
        Ok(Self {
            // SAFETY: the caller's contract.
            allocate: unsafe {
                mem::transmute::<usize, unsafe extern "C" fn(usize) -> *mut u8>(allocate)
            },
            header: structs.size("PerfDataEntry")?,
            words: [field("entry_length")?, field("name_offset")?, field("data_offset")?],
            bytes: [field("data_type")?, field("data_units")?, field("data_variability")?],
        })
    }

    /// Adds a counter of events, at zero. There is none under `-XX:-UsePerfData`, or if the VM's
    /// PerfData memory is full.
    ///
    /// # Safety
    /// The calling thread must be a Java thread that is running the VM's own code, where it may
    /// take the VM's locks.
    pub unsafe fn create(&self, name: &str) -> Option<PerfCounter> {
        let data = (self.header + name.len() + 1).next_multiple_of(8);
        let length = data + 8;
        // SAFETY: the caller's contract. The VM gives `length` bytes, aligned to eight, which are
        // ours from then on and stay mapped until the process ends.
        unsafe {
            let entry = ptr::NonNull::new((self.allocate)(length))?.as_ptr();
            entry.write_bytes(0, length);
            entry.add(self.header).copy_from_nonoverlapping(name.as_ptr(), name.len());
            for (offset, value) in self.bytes.into_iter().zip([TYPE_LONG, UNIT_EVENTS, MONOTONIC]) {
                entry.add(offset).write(value);
            }
            for (offset, value) in self.words.into_iter().zip([length, self.header, data]) {
                entry.add(offset).cast::<u32>().write(value as u32);
            }
            Some(PerfCounter(AtomicU64::from_ptr(entry.add(data).cast())))
        }
    }
}

/// One counter in the VM's PerfData memory.
pub struct PerfCounter(&'static AtomicU64);

impl PerfCounter {
    /// Publishes a new value.
    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }
}
