//! The contiguous spaces of Serial, CMS and Parallel.

use std::ops::Range;

use super::bitmap::Bitmap;
use crate::hotspot::error::Error;
use crate::hotspot::oops::objects::Objects;
use crate::hotspot::runtime::memory::read;
use crate::hotspot::runtime::vm::Vm;

/// Eden, a survivor space or an old space. Survivor spaces swap, so this reads through the pointer
/// that the generation keeps.
#[derive(Clone, Copy)]
pub struct Space {
    pointer: usize,
    bottom: usize,
    top: usize,
    end: usize,
}

fn young_generation(vm: &Vm, heap: usize) -> Result<usize, Error> {
    let names = "SerialHeap::_young_gen|GenCollectedHeap::_young_gen|GenCollectedHeap::_gens";
    // SAFETY: a pointer in the heap object, which is final once the heap exists.
    Ok(unsafe { read(heap + vm.structs.field(names)?) })
}

impl Space {
    /// The space `name`, such as `from`, of the young generation of Serial or CMS.
    pub fn young(vm: &Vm, heap: usize, name: &str) -> Result<Self, Error> {
        let space = vm.structs.field(&format!("DefNewGeneration::_{name}_space"))?;
        Self::contiguous(vm, young_generation(vm, heap)? + space)
    }

    /// The old space of Serial.
    pub fn tenured(vm: &Vm, heap: usize) -> Result<Self, Error> {
        let field = |names| vm.structs.field(names);
        let generation =
            field("SerialHeap::_old_gen|GenCollectedHeap::_old_gen").or_else(|_| {
                field("GenCollectedHeap::_gens").map(|first| first + size_of::<usize>())
            })?;
        let space =
            field("TenuredGeneration::_the_space|OneContigSpaceCardGeneration::_the_space")?;
        // SAFETY: a pointer in the heap object, which is final once the heap exists.
        Self::contiguous(vm, unsafe { read::<usize>(heap + generation) } + space)
    }

    fn contiguous(vm: &Vm, pointer: usize) -> Result<Self, Error> {
        let field = |names: &str| vm.structs.field(names);
        Ok(Self {
            pointer,
            bottom: field("ContiguousSpace::_bottom|Space::_bottom")?,
            top: field("ContiguousSpace::_top")?,
            end: field("ContiguousSpace::_end|Space::_end")?,
        })
    }

    /// Parallel's spaces: old, eden, from and to.
    pub fn parallel(vm: &Vm, heap: usize) -> Result<[Self; 4], Error> {
        let field = |names: &str| vm.structs.field(names);
        let space = |generation: &str, space: &str| -> Result<Self, Error> {
            let generation =
                vm.structs.field_in(heap, &format!("ParallelScavengeHeap::_{generation}_gen"))?;
            Ok(Self {
                // SAFETY: a pointer that is final once the heap exists.
                pointer: unsafe { read::<usize>(generation) } + field(space)?,
                bottom: field("MutableSpace::_bottom|ImmutableSpace::_bottom")?,
                top: field("MutableSpace::_top")?,
                end: field("MutableSpace::_end|ImmutableSpace::_end")?,
            })
        };
        let young = |name| space("young", &format!("PSYoungGen::_{name}_space"));
        Ok([space("old", "PSOldGen::_object_space")?, young("eden")?, young("from")?, young("to")?])
    }

    /// What is allocated in it.
    pub fn used(&self) -> Range<usize> {
        self.up_to(self.top)
    }

    /// Its size at present, in bytes.
    pub fn capacity(&self) -> u64 {
        self.up_to(self.end).len() as u64
    }

    fn up_to(&self, limit: usize) -> Range<usize> {
        // SAFETY: generations and their spaces live as long as the VM.
        unsafe {
            let space: usize = read(self.pointer);
            read(space + self.bottom)..read(space + limit)
        }
    }
}

/// The spaces of Serial or Parallel that have objects between two collections.
#[derive(Clone, Copy)]
pub struct Generations {
    pub old: Space,
    pub eden: Space,
    pub survivors: Space,
}

/// What the full GC of Parallel keeps while it compacts.
pub struct ParallelCompact {
    pub bitmap: Bitmap,
    dense_prefix: usize,
}

impl ParallelCompact {
    /// # Safety
    /// `bitmap` must be the address of its `ParMarkBitMap`, and `dense_prefix` that of a static word.
    pub unsafe fn new(
        bitmap: usize,
        dense_prefix: usize,
        objects: &Objects,
    ) -> Result<Self, Error> {
        // SAFETY: a static `ParMarkBitMap` has at least eight words, or other variables follow it.
        let words: [usize; 8] = unsafe { read(bitmap) };
        // With -XX:-UseParallelOldGC there is none, and no worker will ask for it.
        let unused = (words[..2] == [0; 2]).then_some(Bitmap::new(0, 0, 0));
        let bitmap = unused.or_else(|| Bitmap::recognise(&words, objects, false));
        let unknown = || Error::Unsupported("Parallel's mark bitmap has an unknown layout".into());
        Ok(Self { bitmap: bitmap.ok_or_else(unknown)?, dense_prefix })
    }

    /// The end of the part of the old space that the GC does not compact.
    pub fn dense_prefix_end(&self) -> usize {
        // SAFETY: by the contract of `new`.
        unsafe { read(self.dense_prefix) }
    }
}
