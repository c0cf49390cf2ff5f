//! Typed views of the running VM.

mod code;
mod error;
#[cfg(test)]
pub mod fake;
mod gc;
mod oops;
mod roots;
mod runtime;
mod threads;

pub use code::code_cache::{Blob, CodeCache, Nmethod};
pub use code::eden_paths::EdenPaths;
pub use code::method::{Method, Methods};
pub use error::Error;
pub use gc::bitmap::Bitmap;
pub use gc::cards::CardTable;
pub use gc::cms::CmsOld;
pub use gc::collected_heap::CollectedHeap;
pub use gc::g1::marker::{G1Marker, MarkedBytes, RootRegionList};
pub use gc::g1::phase::G1Phase;
pub use gc::g1::regions::{Region, Regions};
pub use gc::g1::vacancies::{Humongous, Vacancies};
pub use gc::marks::{Batch, Marks, Piece, Scratch};
pub use gc::shenandoah::{ShenandoahMarked, ShenandoahRegions};
pub use gc::spaces::{Generations, ParallelCompact, Space};
pub use gc::tables::GcTables;
pub use gc::z_pages::{LiveMapLayout, Unreadable, ZMarked, ZPages};
pub use oops::direct_memory::DirectMemory;
pub use oops::fields::{Field, Fields};
pub use oops::klass::{Klass, Klasses};
pub use oops::object_model::{HiddenSuffix, ObjectModel, Referent};
pub use oops::objects::{Objects, Sizing};
pub use oops::oop::{NoGc, Oop};
pub use oops::pointers::{Colouring, Pointers, is_null};
pub use oops::stack_chunks::StackChunks;
pub use oops::strings::Strings;
pub use roots::locations::{RootAddresses, RootIndex, RootLocation, RootPlaces};
pub use roots::slots::{Slot, Slots};
pub use runtime::cleaners::Cleanable;
pub use runtime::jvmti::{Jvmti, Refusal, StandIn, WeakHandles};
pub use runtime::memory::{
    Setting, Switch, checked_word, checked_words, read, symbol_bytes, try_read,
};
pub use runtime::metaspace::Metaspace;
pub use runtime::perf_data::{PerfCounter, PerfData};
pub use runtime::structs::Structs;
pub use runtime::vm::Vm;
pub use threads::current::CurrentThread;
pub use threads::list::JavaThread;
pub use threads::own::{OwnThread, OwnThreads};
pub use threads::pause::Pauses;
pub use threads::safepoints::{Joined, SafepointPoll, SuspendibleSet};
pub use threads::stacks::{Call, RawFrame, Stacks};
pub use threads::tlab::{Override, Tlab, Tlabs};

pub use crate::arch::prefetch;
