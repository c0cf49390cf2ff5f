//! Everything that knows x86-64 instructions and registers.

mod frames;
mod prologue;
mod resolver;
mod stubs;

pub(super) use frames::Registers;
pub(super) use prologue::{JUMP_LEN, Prologue, SPIN, jump};
pub(super) use resolver::{prepare_decoder, resolve};
pub(super) use stubs::stub;

/// An address that no other living thread has, in one instruction. A thread-local in a shared
/// library takes a call.
#[inline(always)]
pub(crate) fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread's own control block address at `fs:0`.
    unsafe {
        std::arch::asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, pure, readonly))
    };
    pointer
}

/// Whether a processor fetches the two bytes at `address` together.
pub(super) fn is_pair_atomic(address: usize) -> bool {
    address % 16 != 15
}

/// Writes two bytes of code with one store.
///
/// # Safety
/// They must be writable.
pub(super) unsafe fn store_pair(address: usize, bytes: [u8; 2]) {
    let pair = u16::from_le_bytes(bytes);
    // SAFETY: the caller's contract. The instruction needs no alignment.
    unsafe { std::arch::asm!("mov [{}], {:x}", in(reg) address, in(reg) pair, options(nostack)) };
}

/// Makes an interrupted thread resume at `moved(pc)`, if that is some. Returns its new pc and
/// its stack pointer.
pub(super) fn redirect(
    context: &mut libc::ucontext_t,
    moved: fn(usize) -> Option<usize>,
) -> (usize, usize) {
    let registers = &mut context.uc_mcontext.gregs;
    if let Some(pc) = moved(registers[libc::REG_RIP as usize] as usize) {
        registers[libc::REG_RIP as usize] = pc as i64;
    }
    (registers[libc::REG_RIP as usize] as usize, registers[libc::REG_RSP as usize] as usize)
}

/// Where the signal frames in a stack would resume. In a frame, flags and `cs` follow the pc.
pub(super) fn interrupted_pcs(stack: &[usize]) -> impl Iterator<Item = usize> {
    const USER_CODE_SEGMENT: u16 = 0x33;
    stack.windows(3).filter(|words| words[2] as u16 == USER_CODE_SEGMENT).map(|words| words[0])
}
