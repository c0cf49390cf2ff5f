//! Binds `asm/frames.s` to the Rust types that it reads and writes.

use std::arch::x86_64::__cpuid_count;
use std::arch::{global_asm, is_x86_feature_detected};
use std::mem::offset_of;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::patch::link::{Frame, Link, on_enter, on_exit};

/// The caller-saved general registers, but for r11.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::patch) struct Registers {
    pub arguments: [usize; 6],
    pub rax: usize,
    r10: usize,
}

/// How this processor's vector state is saved.
#[repr(C)]
struct Vectors {
    area_size: AtomicUsize,
    method: AtomicUsize,
}

const FXSAVE: usize = 0;
const XSAVE: usize = 1;
const XSAVEC: usize = 2;
/// Plain moves where they do, and otherwise XSAVEC; without and with AVX-512.
const MOVES: usize = 3;
const WIDE_MOVES: usize = 4;
/// The components for bits 128 to 511 of the first 16 vector registers.
const UPPER_HALVES: u32 = 0b0100_0100;
/// x87, SSE, AVX, and the three parts of AVX-512.
const COMPONENTS: u32 = 0b1110_0111;
const LEGACY_AREA_AND_HEADER: usize = 576;

static VECTORS: Vectors = Vectors {
    area_size: AtomicUsize::new(LEGACY_AREA_AND_HEADER),
    method: AtomicUsize::new(FXSAVE),
};

global_asm!(
    include_str!("../../../asm/frames.s"),
    frame_size = const size_of::<Frame>(),
    entry = const offset_of!(Frame, call.entry),
    exit = const offset_of!(Frame, call.exit),
    stack_arguments = const offset_of!(Frame, call.stack_arguments),
    next = const offset_of!(Link, next),
    area_size = const offset_of!(Vectors, area_size),
    method = const offset_of!(Vectors, method),
    components = const COMPONENTS,
    upper_halves = const UPPER_HALVES,
    xsave = const XSAVE,
    moves = const MOVES,
    vectors = sym VECTORS,
    on_enter = sym on_enter,
    on_exit = sym on_exit,
);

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
