//! What libraries call in place of `malloc` and its kin.
//!
//! Every argument is an integer or a pointer, and so is passed in a register. One replacement therefore
//! suits all functions that differ only in their later arguments, which it passes on unread.

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};

use super::{sampler, table};
use crate::patch::{Import, Imports};
use crate::probes::Error;
use crate::symbols::with_libraries;

type Function = unsafe extern "C-unwind" fn(usize, usize, usize) -> usize;
type LongFunction = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> usize;

/// Each function with its replacement, whose number says where in `REAL` the function is.
macro_rules! functions {
    ($($replacement:ident: $($number:literal $name:literal)*;)*) => {
        [$($(($number, $name, $replacement::<$number> as *const () as usize),)*)*]
    };
}

/// Each is set before its replacement is put in any slot, and never changes.
static REAL: [AtomicUsize; 42] = [const { AtomicUsize::new(0) }; _];

fn functions() -> [(usize, &'static CStr, usize); 42] {
    functions! {
        allocate: 0 c"malloc" 1 c"valloc" 2 c"pvalloc" 3 c"mallocx"
            4 c"_Znwm" 5 c"_ZnwmRKSt9nothrow_t"
            6 c"_ZnwmSt11align_val_t" 7 c"_ZnwmSt11align_val_tRKSt9nothrow_t"
            8 c"_Znam" 9 c"_ZnamRKSt9nothrow_t"
            10 c"_ZnamSt11align_val_t" 11 c"_ZnamSt11align_val_tRKSt9nothrow_t";
        allocate_array: 12 c"calloc";
        allocate_aligned: 13 c"aligned_alloc" 14 c"memalign";
        allocate_into: 15 c"posix_memalign";
        copy_string: 16 c"strdup" 17 c"strndup";
        resize: 18 c"realloc" 19 c"rallocx";
        resize_array: 20 c"reallocarray";
        release: 21 c"free" 22 c"free_sized" 23 c"free_aligned_sized" 24 c"dallocx" 25 c"sdallocx"
            26 c"_ZdlPv" 27 c"_ZdlPvm" 28 c"_ZdlPvRKSt9nothrow_t" 29 c"_ZdlPvSt11align_val_t"
            30 c"_ZdlPvmSt11align_val_t" 31 c"_ZdlPvSt11align_val_tRKSt9nothrow_t"
            32 c"_ZdaPv" 33 c"_ZdaPvm" 34 c"_ZdaPvRKSt9nothrow_t" 35 c"_ZdaPvSt11align_val_t"
            36 c"_ZdaPvmSt11align_val_t" 37 c"_ZdaPvSt11align_val_tRKSt9nothrow_t";
        map: 38 c"mmap" 39 c"mmap64";
        remap: 40 c"mremap";
        unmap: 41 c"munmap";
    }
}

/// The functions that the allocator or the C library defines. Any other `new` gets its memory from those.
/// `jvm` is an address in `libjvm.so`.
pub fn imports(jvm: usize) -> Result<Imports, Error> {
    let [Some(allocator), Some(libc)] = [c"malloc", c"gnu_get_libc_version"].map(Import::find)
    else {
        return Err(Error::Refused("it needs glibc".into()));
    };
    let [allocator, libc] = with_libraries(|libraries, _| {
        let holding =
            |address| libraries.iter().map(|it| it.range()).find(|it| it.contains(&address));
        [allocator, libc].map(|address| holding(address).unwrap_or_default())
    });
    let mut imports = Vec::new();
    for (number, name, replacement) in functions() {
        let is_lasting = |it: &usize| allocator.contains(it) || libc.contains(it);
        let Some(function) = Import::find(name).filter(is_lasting) else { continue };
        REAL[number].store(function, SeqCst);
        let mut except = vec![replacement];
        // What an allocator maps is counted when it is handed out. The C library maps without a slot.
        except.extend((allocator != libc).then_some(allocator.start));
        // The JVM maps its heap, its classes and its code, which have rows of their own.
        except.extend(name.to_bytes().starts_with(b"mmap").then_some(jvm));
        imports.push(Import { name, function, replacement, except });
    }
    // SAFETY: the replacements pass every call on, at any time. The allocator and the C library came with
    // the program, and this library is never unloaded.
    Ok(unsafe { Imports::new(imports) })
}

/// # Safety
/// Here and in each replacement, the arguments must be fit for the function with the number `N`.
#[inline(always)]
unsafe fn real<const N: usize>(a: usize, b: usize, c: usize) -> usize {
    // SAFETY: the caller's contract. The function was noted before anything could lead here.
    unsafe { std::mem::transmute::<usize, Function>(REAL[N].load(Relaxed))(a, b, c) }
}

/// # Safety
/// As for [`real`].
unsafe fn real_long<const N: usize>([a, b, c, d, e, f]: [usize; 6]) -> usize {
    // SAFETY: as in `real`.
    unsafe { std::mem::transmute::<usize, LongFunction>(REAL[N].load(Relaxed))(a, b, c, d, e, f) }
}

unsafe extern "C-unwind" fn allocate<const N: usize>(size: usize, b: usize, c: usize) -> usize {
    // SAFETY: the caller's own arguments.
    sampler::allocated(unsafe { real::<N>(size, b, c) }, size)
}

unsafe extern "C-unwind" fn allocate_array<const N: usize>(count: usize, size: usize) -> usize {
    // SAFETY: the caller's own arguments.
    sampler::allocated(unsafe { real::<N>(count, size, 0) }, count.wrapping_mul(size))
}

unsafe extern "C-unwind" fn allocate_aligned<const N: usize>(
    alignment: usize,
    size: usize,
) -> usize {
    // SAFETY: the caller's own arguments.
    sampler::allocated(unsafe { real::<N>(alignment, size, 0) }, size)
}

unsafe extern "C-unwind" fn allocate_into<const N: usize>(
    place: *const usize,
    alignment: usize,
    size: usize,
) -> i32 {
    // SAFETY: the caller's own arguments. On success the block's address is in that place.
    unsafe {
        let status = real::<N>(place as usize, alignment, size) as i32;
        if status == 0 {
            sampler::allocated(place.read_unaligned(), size);
        }
        status
    }
}

unsafe extern "C-unwind" fn copy_string<const N: usize>(text: usize, most: usize) -> usize {
    // SAFETY: the caller's own arguments. The result is null or a string.
    unsafe {
        match real::<N>(text, most, 0) {
            0 => 0,
            copy => sampler::allocated(copy, libc::strlen(copy as _) + 1),
        }
    }
}

/// A sample is forgotten before its block is given back, since another thread may get that at once.
unsafe extern "C-unwind" fn resize<const N: usize>(block: usize, size: usize, c: usize) -> usize {
    table::forget_block(block);
    // SAFETY: the caller's own arguments.
    sampler::allocated(unsafe { real::<N>(block, size, c) }, size)
}

unsafe extern "C-unwind" fn resize_array<const N: usize>(
    block: usize,
    count: usize,
    size: usize,
) -> usize {
    table::forget_block(block);
    // SAFETY: the caller's own arguments.
    sampler::allocated(unsafe { real::<N>(block, count, size) }, count.wrapping_mul(size))
}

/// Both ways end in a jump, so the usual one needs no frame.
unsafe extern "C-unwind" fn release<const N: usize>(block: usize, b: usize, c: usize) -> usize {
    #[cold]
    #[inline(never)]
    unsafe extern "C-unwind" fn slowly<const N: usize>(block: usize, b: usize, c: usize) -> usize {
        table::forget_block(block);
        // SAFETY: the caller's own arguments.
        unsafe { real::<N>(block, b, c) }
    }
    // SAFETY: the caller's own arguments.
    unsafe {
        if table::may_have(block) { slowly::<N>(block, b, c) } else { real::<N>(block, b, c) }
    }
}

const FAILED: usize = usize::MAX;

unsafe extern "C-unwind" fn map<const N: usize>(
    hint: usize,
    length: usize,
    access: usize,
    flags: usize,
    file: usize,
    offset: usize,
) -> usize {
    // SAFETY: the caller's own arguments.
    let start = unsafe { real_long::<N>([hint, length, access, flags, file, offset]) };
    if start != FAILED {
        // It may have taken the place of other mappings.
        sampler::unmapped(start, length);
        if flags as i32 & libc::MAP_ANONYMOUS != 0 {
            sampler::mapped(start, length);
        }
    }
    start
}

/// A mapping that moves or grows stays a sample if it was one, with the chance that it had.
unsafe extern "C-unwind" fn remap<const N: usize>(
    old: usize,
    old_length: usize,
    length: usize,
    flags: usize,
    wanted: usize,
) -> usize {
    let share = sampler::unmapped(old, old_length);
    // SAFETY: the caller's own arguments.
    let start = unsafe { real_long::<N>([old, old_length, length, flags, wanted, 0]) };
    if start == FAILED {
        sampler::remapped(old, old_length, share);
    } else {
        sampler::unmapped(start, length);
        sampler::remapped(start, length, share);
    }
    start
}

unsafe extern "C-unwind" fn unmap<const N: usize>(start: usize, length: usize) -> usize {
    sampler::unmapped(start, length);
    // SAFETY: the caller's own arguments.
    unsafe { real::<N>(start, length, 0) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_function_has_a_number_of_its_own() {
        assert!(super::functions().iter().map(|it| it.0).eq(0..super::REAL.len()));
    }
}
