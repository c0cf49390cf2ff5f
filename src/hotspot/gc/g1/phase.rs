//! What kind of pause G1 means to do next. The flags are private, so their offsets are read from
//! the code of functions that set them.

use crate::hotspot::error::Error;
use crate::hotspot::runtime::memory::{read, try_read};
use crate::hotspot::runtime::vm::Vm;

/// How far to look into `G1CollectedHeap` for its policy.
const HEAP_WORDS: usize = 400;

pub enum G1Phase {
    Flags(Flags),
    /// From JDK 27: the address of one number, and the values of it that matter.
    Numbered {
        address: usize,
        starting_cycle: u32,
        before_mixed: u32,
        mixed: u32,
    },
}

/// The addresses of G1's flags.
pub struct Flags {
    young_only: usize,
    before_mixed: usize,
    wants_cycle: usize,
    starting_cycle: usize,
}

impl G1Phase {
    /// `names` has the phases in the order of their numbers. The number lies just before the flag that
    /// `force_cycle` sets in the heap object.
    pub fn numbered(
        vm: &Vm,
        heap: usize,
        force_cycle: &str,
        names: &str,
    ) -> Result<Option<Self>, Error> {
        let names = Vec::from_iter(names.split_whitespace());
        let number = |name| Some(names.iter().position(|&it| it == name)? as u32);
        Ok(vm.field_set_by(force_cycle)?.and_then(|offset| {
            let address = heap + offset - 4;
            let word = *try_read(address, 1).first()?;
            let looks_right = (word as u32 as usize) < names.len() && (word >> 32) as u8 <= 1;
            looks_right.then_some(Self::Numbered {
                address,
                starting_cycle: number("starting-cycle")?,
                before_mixed: number("before-mixed")?,
                mixed: number("mixed")?,
            })
        }))
    }

    /// On JDK 11 to 26 the four flags lie together in the heap object. `force_cycle` sets the last.
    pub fn in_heap(vm: &Vm, heap: usize, force_cycle: &str) -> Result<Option<Self>, Error> {
        let phase = vm.field_set_by(force_cycle)?.map(|offset| heap + offset).map(|last| Flags {
            young_only: last - 3,
            before_mixed: last - 2,
            starting_cycle: last - 1,
            wants_cycle: last,
        });
        Ok(phase.filter(Flags::looks_right).map(Self::Flags))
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
        let phase = Flags {
            young_only: policy + young_only,
            before_mixed: policy + before_mixed,
            // A pause is announced before the policy decides on it.
            starting_cycle: policy + wants_cycle,
            wants_cycle: policy + wants_cycle,
        };
        Ok(Some(phase).filter(Flags::looks_right).map(Self::Flags))
    }

    /// Whether mixed GCs have yet to free what the last cycle found dead.
    pub fn has_mixed_gcs_to_do(&self) -> bool {
        match *self {
            Self::Flags(ref flags) => !is_set(flags.young_only) || is_set(flags.before_mixed),
            Self::Numbered { address, before_mixed, mixed, .. } => {
                [before_mixed, mixed].contains(&number_at(address))
            }
        }
    }

    /// At the start of a young GC: whether it is to start a cycle. Flags may say so of one that
    /// finds the last cycle unfinished, and does not.
    pub fn is_starting_cycle(&self) -> bool {
        match *self {
            Self::Flags(ref flags) => {
                is_set(flags.starting_cycle)
                    || is_set(flags.wants_cycle) && !self.has_mixed_gcs_to_do()
            }
            Self::Numbered { address, starting_cycle, .. } => number_at(address) == starting_cycle,
        }
    }
}

impl Flags {
    fn looks_right(&self) -> bool {
        let flags = [self.young_only, self.before_mixed, self.wants_cycle, self.starting_cycle];
        flags.into_iter().all(|flag| try_read(flag, 1).first().is_some_and(|&it| it as u8 <= 1))
    }
}

fn is_set(flag: usize) -> bool {
    // SAFETY: `looks_right` has read it, and its object lives as long as the VM.
    unsafe { read::<u8>(flag) != 0 }
}

fn number_at(address: usize) -> u32 {
    // SAFETY: `numbered` has read it, and the heap object lives as long as the VM.
    unsafe { read(address) }
}
