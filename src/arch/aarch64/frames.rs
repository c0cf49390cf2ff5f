//! Binds `asm/aarch64/frames.s` to the Rust types that it reads and writes.

use std::arch::is_aarch64_feature_detected;

/// The caller-saved general registers, but for x16 and x17.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    pub arguments: [usize; 8],
    x8_to_x15: [usize; 8],
    x18: usize,
    x30: usize,
}

impl Registers {
    /// An integer or pointer result.
    pub fn result(&self) -> usize {
        self.arguments[0]
    }

    /// Where a function that was entered with these returns to.
    ///
    /// # Safety
    /// `_stack` must be the address of that call's stack arguments.
    pub unsafe fn return_address(&self, _stack: *const usize) -> usize {
        self.x30
    }
}

/// Assembles the frames. It takes the operands that describe the caller's types and functions.
macro_rules! handler_frames {
    ($($operands:tt)*) => {
        std::arch::global_asm!(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/asm/aarch64/frames.s")),
            $($operands)*
        );
    };
}
pub(crate) use handler_frames;

unsafe extern "C" {
    fn hookspot_handler_frame();
    fn hookspot_handler_frame_sve();
}

pub(super) fn handler_frame(without_sve: bool) -> usize {
    match without_sve || !is_aarch64_feature_detected!("sve") {
        true => hookspot_handler_frame as *const () as usize,
        false => hookspot_handler_frame_sve as *const () as usize,
    }
}
