//! Everything that knows aarch64 instructions and registers.
//!
//! Generated code works in `x16` and `x17`. A linker may change both between any call and its
//! function, so no compiler keeps anything in them there.

mod code;
mod frames;
mod instruction;
mod prologue;
mod resolver;
mod stubs;
mod witness;

use std::arch::asm;

pub use code::{guard_of, publish_code};
pub use frames::Registers;
pub(crate) use frames::handler_frames;
use goblin::elf64::{header, reloc};
pub use prologue::{JUMP_LEN, JUMP_REACH, Prologue, jump, prepare_encoder};
pub use resolver::{prepare_decoder, resolve};
pub use stubs::{count_stub, handler_stub, visit_stub};
pub use witness::{field_set_by, uses_offset};

/// As hook tables and messages spell it.
pub const NAME: &str = "aarch64";
pub const ELF_MACHINE: u16 = header::EM_AARCH64;
/// The relocations that give a word an address in its own object, and a symbol's.
pub const RELOCATION_RELATIVE: u32 = reloc::R_AARCH64_RELATIVE;
pub const RELOCATION_ABSOLUTE: u32 = reloc::R_AARCH64_ABS64;
/// Those of the global offset table: for a call, which may be bound lazily, and for an address.
pub const RELOCATION_CALL: u32 = reloc::R_AARCH64_JUMP_SLOT;
pub const RELOCATION_GOT: u32 = reloc::R_AARCH64_GLOB_DAT;
/// The numbers that unwind tables give those registers.
pub const DWARF_STACK_POINTER: u16 = 31;
pub const DWARF_FRAME_POINTER: u16 = 29;
/// The most registers that a frame saves. Each takes room on the stack of whoever reads those tables.
pub const SAVED_REGISTERS: usize = 24;
/// Whether the assembler adds local labels, such as `$x`, to tell code from data.
pub const HAS_MAPPING_SYMBOLS: bool = true;
/// No mapping lies higher unless a program asks for it.
pub const ADDRESS_LIMIT: usize = 1 << 48;
/// How many integer and floating-point arguments HotSpot's compiled code takes in registers.
pub const JAVA_REGISTER_ARGUMENTS: (usize, usize) = (8, 8);

/// The body of a naked function that jumps to `$function` with its own return address as the argument.
macro_rules! pass_return_address {
    ($function:path) => {
        std::arch::naked_asm!("bti c", "mov x0, x30", "b {}", sym $function)
    };
}
pub(crate) use pass_return_address;

/// Assembly that jumps to the operand `{}` with the address of `$symbol` after that many arguments.
#[rustfmt::skip]
macro_rules! pass_symbol {
    ($symbol:expr, $arguments:literal) => {
        concat!(
            "bti c\n",
            "adrp x16, :got:", $symbol, "\n",
            "ldr x", $arguments, ", [x16, :got_lo12:", $symbol, "]\n",
            "b {}"
        )
    };
}
pub(crate) use pass_symbol;

/// The branches by which the generated code of JDK 8 to 10 allocates in eden are not known here.
pub fn eden_branches(_: &[u8], _: &[&[u8]], _: usize) -> Option<Vec<super::types::Condition>> {
    None
}

/// Asks for memory that will soon be read.
#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: a prefetch never faults.
    unsafe {
        asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
    };
}

/// Runs `work`. Every aarch64 processor has the same instructions for finding and counting bits.
#[inline(always)]
pub fn with_bit_instructions(work: impl FnOnce()) {
    work();
}

/// The address in a return address that was read from a stack, where it may bear a signature.
#[inline(always)]
pub fn code_address(mut return_address: usize) -> usize {
    // SAFETY: it changes only that register, and does nothing without pointer authentication.
    unsafe { asm!("xpaclri", inout("x30") return_address, options(nostack, nomem, pure)) };
    return_address
}

/// Notes the address that this call returns to, and the caller's stack pointer and frame pointer.
#[unsafe(naked)]
pub extern "C" fn own_frame(_registers: &mut [usize; 3]) {
    std::arch::naked_asm!("bti c", "mov x1, sp", "stp x30, x1, [x0]", "str x29, [x0, #16]", "ret")
}

/// An address that no other living thread has, in one instruction. A thread-local in a shared
/// library takes a call.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: any thread may read this register, which holds its own control block's address.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem, pure)) };
    pointer
}

/// If it `is_needed`, has every store that another thread has made become visible before this one
/// reads on. It interrupts the cores that run this process. False if the kernel cannot do it.
///
/// Compiled code puts no barrier between initialising an object and storing a reference to it, if no
/// other thread of the program can see it. A walk of the heap sees it all the same.
pub fn await_stores(is_needed: impl FnOnce() -> bool) -> bool {
    // SAFETY: `membarrier` touches no memory.
    let call = |command: i32| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } == 0;
    let barrier = || call(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    !is_needed() || barrier() || call(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && barrier()
}
