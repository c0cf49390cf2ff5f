//! Binds `asm/x86_64/frames.s` to the Rust types that it reads and writes.

use std::arch::x86_64::__cpuid_count;
use std::mem::offset_of;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The caller-saved general registers, but for r11.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    pub arguments: [usize; 6],
    rax: usize,
    r10: usize,
}

impl Registers {
    /// An integer or pointer result.
    pub fn result(&self) -> usize {
        self.rax
    }

    /// Where a function that was entered with these returns to.
    ///
    /// # Safety
    /// `stack` must be the address of that call's stack arguments.
    pub unsafe fn return_address(&self, stack: *const usize) -> usize {
        // SAFETY: the return address lies just below them for the whole call.
        unsafe { stack.sub(1).read() }
    }
}

/// How this processor's vector state is saved.
#[repr(C)]
pub struct Vectors {
    area_size: AtomicUsize,
    method: AtomicUsize,
}

const FXSAVE: usize = 0;
pub const XSAVE: usize = 1;
const XSAVEC: usize = 2;
/// Plain moves where they do, and otherwise XSAVEC; without and with AVX-512.
pub const MOVES: usize = 3;
const WIDE_MOVES: usize = 4;
/// The components for bits 128 to 511 of the first 16 vector registers.
pub const UPPER_HALVES: u32 = 0b0100_0100;
/// x87, SSE, AVX, and the three parts of AVX-512.
pub const COMPONENTS: u32 = 0b1110_0111;
const LEGACY_AREA_AND_HEADER: usize = 576;
pub const AREA_SIZE: usize = offset_of!(Vectors, area_size);
pub const METHOD: usize = offset_of!(Vectors, method);

pub static VECTORS: Vectors = Vectors {
    area_size: AtomicUsize::new(LEGACY_AREA_AND_HEADER),
    method: AtomicUsize::new(FXSAVE),
};

/// Assembles the frames. It takes the operands that describe the caller's types and functions.
macro_rules! handler_frames {
    ($($operands:tt)*) => {
        std::arch::global_asm!(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/asm/x86_64/frames.s")),
            area_size = const $crate::arch::frames::AREA_SIZE,
            method = const $crate::arch::frames::METHOD,
            components = const $crate::arch::frames::COMPONENTS,
            upper_halves = const $crate::arch::frames::UPPER_HALVES,
            xsave = const $crate::arch::frames::XSAVE,
            moves = const $crate::arch::frames::MOVES,
            vectors = sym $crate::arch::frames::VECTORS,
            $($operands)*
        );
    };
}
pub(crate) use handler_frames;

unsafe extern "C" {
    fn hookspot_handler_frame();
    fn hookspot_handler_frame_wide();
    fn hookspot_handler_frame_sse();
}

fn fastest_method() -> usize {
    let reports_use = __cpuid_count(0xd, 1).eax & 0b100 != 0;
    if !is_x86_feature_detected!("xsavec") {
        XSAVE
    } else if !reports_use || !is_x86_feature_detected!("avx") {
        XSAVEC
    } else if !is_x86_feature_detected!("avx512f") {
        MOVES
    } else if is_x86_feature_detected!("avx512vbmi2") && is_x86_feature_detected!("avx512bw") {
        WIDE_MOVES
    } else {
        // On these older processors a 512-bit move lowers the clock of the whole core.
        XSAVEC
    }
}

#[inline(never)]
pub(super) fn handler_frame(sse_only: bool) -> usize {
    if sse_only {
        return hookspot_handler_frame_sse as *const () as usize;
    }
    static MEASURED: Once = Once::new();
    MEASURED.call_once(|| {
        if is_x86_feature_detected!("xsave") {
            let parts = (2..8).filter(|part| COMPONENTS & (1 << part) != 0);
            let ends = parts.map(|part| __cpuid_count(0xd, part)).map(|it| it.ebx + it.eax);
            VECTORS.area_size.fetch_max(ends.max().unwrap_or(0) as usize, Relaxed);
            VECTORS.method.store(fastest_method(), Relaxed);
        }
    });
    match VECTORS.method.load(Relaxed) {
        WIDE_MOVES => hookspot_handler_frame_wide as *const () as usize,
        _ => hookspot_handler_frame as *const () as usize,
    }
}
