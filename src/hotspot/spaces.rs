//! The contiguous spaces of Serial, CMS and Parallel.

use std::ops::Range;

use super::{Error, Vm, read};

/// Eden, a survivor space or an old space. Survivor spaces swap, so this reads through the pointer
/// that the generation keeps.
#[derive(Clone, Copy)]
pub struct Space {
    pointer: usize,
    bottom: usize,
    top: usize,
}

impl Space {
    /// The space `name`, such as `from`, of the young generation of Serial or CMS.
    pub fn young(vm: &Vm, heap: usize, name: &str) -> Result<Self, Error> {
        let field = |names: &str| vm.structs.field(names);
        let young =
            field("SerialHeap::_young_gen|GenCollectedHeap::_young_gen|GenCollectedHeap::_gens")?;
        Ok(Self {
            // SAFETY: a pointer in the heap object, which is final once the heap exists.
            pointer: unsafe { read::<usize>(heap + young) }
                + field(&format!("DefNewGeneration::_{name}_space"))?,
            bottom: field("ContiguousSpace::_bottom|Space::_bottom")?,
            top: field("ContiguousSpace::_top")?,
        })
    }

    /// Parallel's spaces: old, eden, from and to.
    pub fn parallel(vm: &Vm) -> Result<[Self; 4], Error> {
        let field = |names: &str| vm.structs.field(names);
        let space = |generation: &str, space: &str| -> Result<Self, Error> {
            let generation = field(&format!("ParallelScavengeHeap::_{generation}_gen"))?;
            Ok(Self {
                // SAFETY: a static pointer, which is final once the heap exists.
                pointer: unsafe { read::<usize>(generation) } + field(space)?,
                bottom: field("MutableSpace::_bottom|ImmutableSpace::_bottom")?,
                top: field("MutableSpace::_top")?,
            })
        };
        let young = |name| space("young", &format!("PSYoungGen::_{name}_space"));
        Ok([space("old", "PSOldGen::_object_space")?, young("eden")?, young("from")?, young("to")?])
    }

    /// What is allocated in it.
    pub fn used(&self) -> Range<usize> {
        // SAFETY: generations and their spaces live as long as the VM.
        unsafe {
            let space: usize = read(self.pointer);
            read(space + self.bottom)..read(space + self.top)
        }
    }
}
