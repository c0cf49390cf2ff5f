//! Typed views of the running VM.

mod bitmap;
mod cms;
mod code_cache;
mod collected_heap;
mod eden_paths;
#[cfg(test)]
pub mod fake;
mod fields;
mod frames;
mod g1_marker;
mod g1_phase;
mod g1_vacancies;
mod handles;
mod jvmti;
mod klass;
mod marks;
mod memory;
mod method;
mod object_model;
mod objects;
mod pause;
mod perf_data;
mod pointers;
mod private;
mod regions;
mod root_places;
mod safepoints;
mod scopes;
mod shenandoah;
mod slots;
mod spaces;
mod stack_chunks;
mod stacks;
mod strings;
mod structs;
mod threads;
mod tlab;
mod vm;
mod witness;
mod z_pages;

pub use bitmap::Bitmap;
pub use cms::CmsOld;
pub use code_cache::{Blob, CodeCache, Nmethod};
pub use collected_heap::CollectedHeap;
pub use eden_paths::EdenPaths;
pub use fields::{Field, Fields};
pub use g1_marker::{G1Marker, MarkedBytes, RootRegionList};
pub use g1_phase::G1Phase;
pub use g1_vacancies::{Humongous, Vacancies};
pub use jvmti::{Jvmti, Refusal, StandIn, WeakHandles};
pub use klass::{Klass, Klasses};
pub use marks::{Batch, Marks, Piece, Scratch};
pub use memory::{Setting, Switch, read, symbol_bytes, try_read};
pub use method::{Method, Methods};
pub use object_model::{HiddenSuffix, ObjectModel, Referent};
pub use objects::{NoGc, Objects, Oop, Sizing};
pub use pause::Pauses;
pub use perf_data::{PerfCounter, PerfData};
pub use pointers::{Colouring, Pointers, is_null};
pub use regions::{Region, Regions};
pub use root_places::{Outline, Place, RootPlaces, Survey};
pub use safepoints::{Joined, SafepointPoll, SuspendibleSet};
pub use shenandoah::{ShenandoahMarked, ShenandoahRegions};
pub use slots::{Slot, Slots};
pub use spaces::{ParallelCompact, Space};
pub use stack_chunks::StackChunks;
pub use stacks::{Call, Spot, Stacks};
pub use strings::Strings;
pub use structs::Structs;
pub use threads::JavaThread;
pub use tlab::{Override, Tlab, Tlabs};
pub use vm::Vm;
pub use z_pages::{LiveMapLayout, Unreadable, ZMarked, ZPages};

pub use crate::arch::prefetch;

/// Why the VM cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Symbol(#[from] crate::symbols::Error),
    #[error("this JVM does not describe {0}")]
    Undescribed(String),
    #[error("{0}")]
    Unsupported(String),
}
