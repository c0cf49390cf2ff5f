//! The blocks of slots in which JNI and the VM keep references.

use std::ops::Range;

use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::{checked_word, read};
use crate::hotspot::runtime::private::PrivateLayout;

const WORD: usize = size_of::<usize>();

/// Where the handles and the fields of their blocks are.
pub(super) struct Handles {
    /// The variables for JNI's global and weak global handles.
    global: usize,
    weak: usize,
    /// In a `JNIHandleBlock`.
    slots: Range<usize>,
    next: usize,
    outer: Option<usize>,
    /// In a `JavaCallWrapper`.
    of_caller: Option<usize>,
    /// From JDK 11, global handles are in an `OopStorage`.
    storage: Option<Storage>,
    /// The array of all storages, and how many at its start are strong.
    storages: Option<(Range<usize>, usize)>,
}

#[derive(Clone, Copy)]
struct Storage {
    array: usize,
    count: usize,
    blocks: usize,
    slots_end: usize,
    owner: usize,
}

/// Whose global handles a block holds.
#[derive(Clone, Copy)]
pub(super) enum Global {
    Jni,
    Vm,
    Weak,
}

impl Handles {
    /// The VM must be up.
    pub fn new(private: PrivateLayout) -> Result<Self, Error> {
        let structs = &private.vm.structs;
        let field = |names| structs.field(names);
        let first_slot = field("JNIHandleBlock::_handles")?;
        let slots = structs.constant("JNIHandleBlock::block_size_in_oops")? as usize;
        let storage = match structs.field_type("JNIHandles::_global_handles")? {
            "JNIHandleBlock*" => None,
            _ => Some(Storage {
                array: private.offset("roots.storage-array")?,
                count: private.offset("roots.array-count")?,
                blocks: private.offset("roots.array-blocks")?,
                slots_end: private.offset("roots.block-slots-end")?,
                owner: private.offset("roots.block-owner")?,
            }),
        };
        let storages =
            private.variable("roots.storages")?.zip(private.variable("roots.strong-storages")?);
        Ok(Self {
            global: field("JNIHandles::_global_handles")?,
            weak: field("JNIHandles::_weak_global_handles")?,
            slots: first_slot..first_slot + slots * WORD,
            next: field("JNIHandleBlock::_next")?,
            outer: private.witnessed_offset("roots.outer-handles")?,
            of_caller: private.witnessed_offset("roots.caller-handles")?,
            storage,
            storages: storages.map(|(array, strong)| {
                // SAFETY: a `uint` of the library, which is final once the VM is up.
                let strong = unsafe { read::<u32>(strong.address) };
                (array.address..array.address + array.size, strong as usize)
            }),
        })
    }

    /// Whether a global handle that is not in use is null.
    pub fn are_stored(&self) -> bool {
        self.storage.is_some()
    }

    /// Visits the slots of each block of global handles, until `visit` gives false. The weak ones come
    /// last, if at all.
    ///
    /// # Safety
    /// The VM must be at a safepoint.
    pub unsafe fn globals(
        &self,
        with_weak: bool,
        mut visit: impl FnMut(Range<usize>, Global) -> bool,
    ) {
        // SAFETY: the caller's contract. Each variable is null, or a chain or storage as `storage` says.
        unsafe {
            let mut add = |handles: usize, kind| match self.storage {
                _ if handles == 0 || matches!(kind, Global::Weak) && !with_weak => {}
                Some(storage) => drop(storage.blocks(handles, |slots| visit(slots, kind))),
                None => self.chain(handles, |slots| visit(slots, kind)),
            };
            let (global, weak) = (read(self.global), read(self.weak));
            add(global, Global::Jni);
            if let Some((array, strong)) = &self.storages {
                let all = array.clone().step_by(WORD).map(|entry| read::<usize>(entry));
                for (index, storage) in all.enumerate().filter(|it| ![global, weak].contains(&it.1))
                {
                    add(storage, if index < *strong { Global::Vm } else { Global::Weak });
                }
            }
            add(weak, Global::Weak);
        }
    }

    /// Visits the slots of `block` and of all blocks that it leads to, until `visit` gives false, as in
    /// the end it must.
    ///
    /// # Safety
    /// `block` must be null or the first `JNIHandleBlock` of a chain, at a safepoint.
    pub unsafe fn chain(&self, mut block: usize, mut visit: impl FnMut(Range<usize>) -> bool) {
        // SAFETY: the caller's contract. Both links are null or lead to other blocks.
        unsafe {
            while block != 0 {
                let outer = self.outer.map_or(0, |field| read(block + field));
                while block != 0 {
                    if !visit(block + self.slots.start..block + self.slots.end) {
                        return;
                    }
                    block = read(block + self.next);
                }
                block = outer;
            }
        }
    }

    /// The first block of local handles of the native code that has called Java, or null.
    ///
    /// # Safety
    /// `wrapper` must be the `JavaCallWrapper` of a call in progress.
    pub unsafe fn of_caller(&self, wrapper: usize) -> usize {
        // SAFETY: the caller's contract.
        self.of_caller.map_or(0, |field| unsafe { read(wrapper + field) })
    }
}

impl Storage {
    /// Visits nothing if the storage is empty, or not laid out as the table says.
    ///
    /// # Safety
    /// `storage` must be an `OopStorage`, at a safepoint.
    unsafe fn blocks(
        self,
        storage: usize,
        mut visit: impl FnMut(Range<usize>) -> bool,
    ) -> Option<()> {
        let field = |object: usize, offset| checked_word(object.checked_add(offset)?);
        let array = field(storage, self.array)?;
        let count = field(array, self.count)?;
        let last =
            field(array, count.checked_sub(1)?.checked_mul(WORD)?.checked_add(self.blocks)?)?;
        field(last, self.owner).filter(|&owner| owner == storage)?;
        for index in 0..count {
            // SAFETY: the array's last entry is a block of this storage, so the layout is right.
            let block = unsafe { read::<usize>(array + self.blocks + index * WORD) };
            visit(block..block + self.slots_end).then_some(())?;
        }
        Some(())
    }
}
