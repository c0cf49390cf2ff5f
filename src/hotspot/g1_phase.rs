//! What kind of pause G1 means to do next. The flags are private, so their offsets are read from
//! the code of functions that set them.

use super::{Error, Vm, read, try_read};

/// How far to look into `G1CollectedHeap` for its policy.
const HEAP_WORDS: usize = 400;

/// The addresses of G1's flags.
pub struct G1Phase {
    young_only: usize,
    before_mixed: usize,
    wants_cycle: usize,
    starting_cycle: usize,
}

impl G1Phase {
    /// From JDK 11 the four flags lie together in the heap object. `force_cycle` sets the last.
    pub fn in_heap(vm: &Vm, heap: usize, force_cycle: &str) -> Result<Option<Self>, Error> {
        let phase = vm.field_set_by(force_cycle)?.map(|offset| heap + offset).map(|last| Self {
            young_only: last - 3,
            before_mixed: last - 2,
            starting_cycle: last - 1,
            wants_cycle: last,
        });
        Ok(phase.filter(Self::looks_right))
    }

    /// On JDK 8 they are fields of the policy, an instance of a class with one of `vtables`.
    /// Each of `setters` sets one: for young GCs only, for mixed GCs to come, and for a cycle.
    pub fn in_policy(
        vm: &Vm,
        heap: usize,
        vtables: &[usize],
        setters: [&str; 3],
    ) -> Result<Option<Self>, Error> {
        // An object's vtable pointer skips the offset to top and the type information.
        let is_policy = |&object: &usize| {
            object.is_multiple_of(8)
                && (1 << 16..crate::arch::ADDRESS_LIMIT).contains(&object)
                && try_read(object, 1).iter().any(|it| vtables.contains(&it.wrapping_sub(16)))
        };
        let policy = try_read(heap, HEAP_WORDS).into_iter().find(is_policy);
        let [young_only, before_mixed, wants_cycle] = setters.map(|it| vm.field_set_by(it));
        let (Some(policy), Some(young_only), Some(before_mixed), Some(wants_cycle)) =
            (policy, young_only?, before_mixed?, wants_cycle?)
        else {
            return Ok(None);
        };
        let phase = Self {
            young_only: policy + young_only,
            before_mixed: policy + before_mixed,
            // A pause is announced before the policy decides on it.
            starting_cycle: policy + wants_cycle,
            wants_cycle: policy + wants_cycle,
        };
        Ok(Some(phase).filter(Self::looks_right))
    }

    fn looks_right(&self) -> bool {
        let flags = [self.young_only, self.before_mixed, self.wants_cycle, self.starting_cycle];
        flags.into_iter().all(|flag| try_read(flag, 1).first().is_some_and(|&it| it as u8 <= 1))
    }

    fn is_set(flag: usize) -> bool {
        // SAFETY: `looks_right` has read it, and its object lives as long as the VM.
        unsafe { read::<u8>(flag) != 0 }
    }

    /// Whether mixed GCs have yet to free what the last cycle found dead.
    pub fn has_mixed_gcs_to_do(&self) -> bool {
        !Self::is_set(self.young_only) || Self::is_set(self.before_mixed)
    }

    /// At the start of a young GC: whether it is to start a cycle.
    pub fn is_starting_cycle(&self) -> bool {
        Self::is_set(self.starting_cycle)
            || Self::is_set(self.wants_cycle) && !self.has_mixed_gcs_to_do()
    }
}
