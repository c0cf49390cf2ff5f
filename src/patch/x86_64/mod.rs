//! Everything that knows x86-64 instructions and registers.

mod frames;
mod resolver;
mod stubs;

pub(super) use frames::Registers;
pub(super) use resolver::{prepare_decoder, resolve};
pub(super) use stubs::stub;

/// An address that no other living thread has.
pub(super) fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread's own control block address at `fs:0`.
    unsafe {
        std::arch::asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, pure, readonly))
    };
    pointer
}
