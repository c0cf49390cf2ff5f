//! Everything that knows x86-64 instructions and registers.

mod eden;
pub mod frames;
mod prologue;
mod resolver;
mod stubs;
mod witness;

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

pub use eden::eden_branches;
pub use frames::Registers;
pub(crate) use frames::handler_frames;
use goblin::elf64::{header, reloc};
pub use prologue::{JUMP_LEN, JUMP_REACH, Prologue, SPIN, jump, prepare_encoder};
pub use resolver::{prepare_decoder, resolve};
pub use stubs::{count_stub, handler_stub, visit_stub};
pub use witness::{field_set_by, uses_offset};

/// As hook tables and messages spell it.
pub const NAME: &str = "x86-64";
pub const ELF_MACHINE: u16 = header::EM_X86_64;
/// The relocations that give a word an address in its own object, and a symbol's.
pub const RELOCATION_RELATIVE: u32 = reloc::R_X86_64_RELATIVE;
pub const RELOCATION_ABSOLUTE: u32 = reloc::R_X86_64_64;
/// Those of the global offset table: for a call, which may be bound lazily, and for an address.
pub const RELOCATION_CALL: u32 = reloc::R_X86_64_JUMP_SLOT;
pub const RELOCATION_GOT: u32 = reloc::R_X86_64_GLOB_DAT;
/// The numbers that unwind tables give those registers.
pub const DWARF_STACK_POINTER: u16 = 7;
pub const DWARF_FRAME_POINTER: u16 = 6;
/// The most registers that a frame saves. Each takes room on the stack of whoever reads those tables.
pub const SAVED_REGISTERS: usize = 17;
/// Whether the assembler adds local labels, such as `$x`, to tell code from data.
pub const HAS_MAPPING_SYMBOLS: bool = false;
/// No mapping lies higher unless a program asks for it.
pub const ADDRESS_LIMIT: usize = 1 << 47;
/// How many integer and floating-point arguments HotSpot's compiled code takes in registers.
pub const JAVA_REGISTER_ARGUMENTS: (usize, usize) = (6, 8);

/// The body of a naked function that jumps to `$function` with its own return address as the argument.
macro_rules! pass_return_address {
    ($function:path) => {
        std::arch::naked_asm!("mov rdi, [rsp]", "jmp {}", sym $function)
    };
}
pub(crate) use pass_return_address;

/// Assembly that jumps to the operand `{}` with the address of `$symbol` after that many arguments.
macro_rules! pass_symbol {
    ($symbol:expr, 1) => { $crate::arch::pass_symbol!($symbol, in "rsi") };
    ($symbol:expr, 2) => { $crate::arch::pass_symbol!($symbol, in "rdx") };
    ($symbol:expr, 3) => { $crate::arch::pass_symbol!($symbol, in "rcx") };
    ($symbol:expr, in $register:literal) => {
        concat!("mov ", $register, ", [rip + ", $symbol, "@GOTPCREL]\njmp {}")
    };
}
pub(crate) use pass_symbol;

/// Makes every core fetch the code that has been written to a range, which here they do unasked.
///
/// # Safety
/// The range must be readable.
pub unsafe fn publish_code(_: std::ops::Range<usize>) {}

/// Asks for memory that will soon be read.
#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address as *const i8) }
}

/// Runs `work`, which must be inlined, with the processor's best instructions for finding and
/// counting bits.
#[inline(always)]
pub fn with_bit_instructions(work: impl FnOnce()) {
    #[target_feature(enable = "bmi1,bmi2,popcnt")]
    fn with_bmi(work: impl FnOnce()) {
        work();
    }

    if is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("popcnt")
    {
        // SAFETY: the processor has those instructions.
        unsafe { with_bmi(work) }
    } else {
        work()
    }
}

/// The address in a return address that was read from a stack.
#[inline(always)]
pub fn code_address(return_address: usize) -> usize {
    return_address
}

/// Where the direct call at `address` leads, if that is one.
///
/// # Safety
/// An instruction must start there.
pub unsafe fn call_destination(address: usize) -> Option<usize> {
    const CALL: u8 = 0xe8;
    // SAFETY: the caller's contract. A displacement follows that first byte.
    let distance = unsafe {
        ((address as *const u8).read_volatile() == CALL).then_some(())?;
        ((address + 1) as *const i32).read_unaligned()
    };
    Some((address + JUMP_LEN).wrapping_add_signed(distance as isize))
}

/// Notes the address that this call returns to, and the caller's stack pointer and frame pointer.
#[unsafe(naked)]
pub extern "C" fn own_frame(_registers: &mut [usize; 3]) {
    std::arch::naked_asm!(
        "mov rax, [rsp]",
        "mov [rdi], rax",
        "lea rax, [rsp + 8]",
        "mov [rdi + 8], rax",
        "mov [rdi + 16], rbp",
        "ret"
    )
}

/// An address that no other living thread has, in one instruction. A thread-local in a shared
/// library takes a call.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread's own control block address at `fs:0`.
    unsafe {
        std::arch::asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, pure, readonly))
    };
    pointer
}

/// Writes two bytes of code with one store.
///
/// # Safety
/// They must be writable.
pub unsafe fn store_pair(address: usize, bytes: [u8; 2]) {
    let pair = u16::from_le_bytes(bytes);
    // SAFETY: the caller's contract. The instruction needs no alignment.
    unsafe { std::arch::asm!("mov [{}], {:x}", in(reg) address, in(reg) pair, options(nostack)) };
}

/// Makes an interrupted thread resume at `moved(pc)`, if that is some. Returns its new pc and
/// its stack pointer.
pub fn redirect(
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
pub fn interrupted_pcs(stack: &[usize]) -> impl Iterator<Item = usize> {
    const USER_CODE_SEGMENT: u16 = 0x33;
    stack.windows(3).filter(|words| words[2] as u16 == USER_CODE_SEGMENT).map(|words| words[0])
}

/// There is nothing to wait for: every core sees another's stores in the order in which it made them.
#[inline(always)]
pub fn await_stores(_is_needed: impl FnOnce() -> bool) -> bool {
    true
}
