//! What it takes before new code may run.

use std::ffi::{c_char, c_int, c_void};
use std::ops::Range;
use std::slice;

use goblin::elf64::program_header::{PT_GNU_PROPERTY, PT_LOAD};

unsafe extern "C" {
    /// From libgcc. It writes the data cache back, and invalidates every core's instruction cache.
    fn __clear_cache(start: *mut c_char, end: *mut c_char);
}

/// Makes every core fetch the code that has been written to `range`. Instruction fetches do not see
/// stores by themselves, and a core may keep what it has fetched until it is interrupted.
///
/// Linux before 4.16, and some sandboxes, cannot interrupt the cores. Code is only ever written to a
/// page that has not yet been executable, so they have nothing of that page to discard.
///
/// # Safety
/// The range must be readable.
pub unsafe fn publish_code(range: Range<usize>) {
    // SAFETY: the caller's contract. `membarrier` touches no memory.
    unsafe {
        __clear_cache(range.start as _, range.end as _);
        for command in [
            libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE,
            libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE,
        ] {
            libc::syscall(libc::SYS_membarrier, command, 0, 0);
        }
    }
}

/// What the loader has added to the protection of the code at `address`: `PROT_BTI` if its library
/// asks that indirect branches land only on marked instructions, and the processor can check that.
pub fn guard_of(address: usize) -> c_int {
    const HWCAP2_BTI: u64 = 1 << 17;
    // SAFETY: `getauxval` only reads, and `visit` takes its argument for the address that it is.
    let is_guarded = unsafe {
        libc::getauxval(libc::AT_HWCAP2) & HWCAP2_BTI != 0
            && libc::dl_iterate_phdr(Some(visit), address as _) == GUARDED
    };
    if is_guarded { libc::PROT_BTI } else { 0 }
}

const GUARDED: c_int = 1;

unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, address: *mut c_void) -> c_int {
    // SAFETY: the loader's record and its headers are valid during this call.
    let (bias, headers) = unsafe {
        ((*info).dlpi_addr, slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into()))
    };
    let of_type = |kind| headers.iter().filter(move |it| it.p_type == kind);
    let linked = (address as u64).wrapping_sub(bias);
    let is_guarded = of_type(PT_LOAD).any(|it| linked.wrapping_sub(it.p_vaddr) < it.p_memsz)
        && of_type(PT_GNU_PROPERTY).any(|it| {
            let (start, words) = (bias.wrapping_add(it.p_vaddr), it.p_memsz as usize / 4);
            // SAFETY: the note is aligned and mapped, since the loader has read it there.
            asks_for_guard(unsafe { slice::from_raw_parts(start as *const u32, words) })
        });
    if is_guarded { GUARDED } else { 0 }
}

/// After four words of header, each property has a type, a size, and data padded to 8 bytes.
fn asks_for_guard(note: &[u32]) -> bool {
    const FEATURES: u32 = 0xc000_0000;
    let mut rest = note.get(4..);
    while let Some([kind, size, data @ ..]) = rest {
        if *kind == FEATURES {
            return data.first().is_some_and(|features| features & 1 != 0);
        }
        rest = data.get(size.div_ceil(8) as usize * 2..);
    }
    false
}
