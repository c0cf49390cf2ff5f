//! The code that is generated for each link.
//!
//! No stub moves the stack pointer: what it must keep goes in the red zone, which is free at a
//! function's entry. A debugger therefore finds the return address without unwind directives.

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynasmApi, DynasmLabelApi, VecAssembler, dynasm};

use super::frames;
use crate::arch::types::{Stripes, Stub};

type Assembler = VecAssembler<X64Relocation>;

fn finish(code: Assembler) -> Vec<u8> {
    code.finalize().expect("every label of a stub is defined")
}

/// Goes to the frame from which a handler is called.
pub fn handler_stub(stub: Stub, sse_only: bool) -> Vec<u8> {
    let mut code = Assembler::new(0);
    dynasm!(code
        ; .arch x64
        ; mov [rsp - 16], r11
        ; mov r11, QWORD stub.link as i64
        ; jmp QWORD [>frame]
        ; .align 8
        ; frame:
        ; .u64 frames::handler_frame(sse_only) as u64
    );
    finish(code)
}

/// Goes to `function`, with the context and what comes next as its fourth and fifth arguments.
pub fn visit_stub(stub: Stub, function: usize) -> Vec<u8> {
    let mut code = Assembler::new(0);
    dynasm!(code
        ; .arch x64
        ; mov rax, QWORD stub.link as i64
        ; mov rcx, [rax + stub.context as i32]
        ; mov r8, [rax + stub.next as i32]
        ;; jump(&mut code, stub, function)
    );
    finish(code)
}

/// From the end of an instruction of `length` bytes that comes next in the stub, to `address`.
fn distance(code: &Assembler, stub: Stub, length: usize, address: usize) -> Option<i32> {
    i32::try_from(address.wrapping_sub(stub.address + code.offset().0 + length) as isize).ok()
}

/// A direct jump, which is quicker, if that reaches. The other kind changes `rax`.
fn jump(code: &mut Assembler, stub: Stub, target: usize) {
    match distance(code, stub, 5, target) {
        Some(distance) => dynasm!(code; .arch x64; jmp DWORD distance),
        None => dynasm!(code; .arch x64; mov rax, QWORD target as i64; jmp rax),
    }
}

fn jump_to_next(code: &mut Assembler, stub: Stub) {
    let distance = distance(code, stub, 6, stub.link + stub.next);
    dynasm!(code; .arch x64; jmp QWORD [rip + distance.expect("a link is beside its stub")]);
}

/// Adds one to a counter, by the protocol in `patch/counter.rs`, and keeps every register.
pub fn count_stub(stub: Stub, stripes: Stripes) -> Vec<u8> {
    let [owner, owned, shared] = [stripes.owner, stripes.owned, stripes.shared].map(|it| it as i8);
    let mut code = Assembler::new(0);
    dynasm!(code
        ; .arch x64
        ; mov [rsp - 8], rax
        ; mov [rsp - 16], rcx
        ; fs mov rcx, [0]
        ; imul eax, ecx, stripes.multiplier as i32
        ; shr eax, (32 - stripes.bits) as i8
        ; shl eax, stripes.size.ilog2() as i8
        ; add rax, [>stripes]
        ; cmp [BYTE rax + owner], rcx
        ; jne >stranger
        ; add QWORD [BYTE rax + owned], 1
        ; onward:
        ; mov rax, [rsp - 8]
        ; mov rcx, [rsp - 16]
        ;; jump_to_next(&mut code, stub)

        ; stranger:
        ; lock inc QWORD [BYTE rax + shared]
        ; cmp QWORD [BYTE rax + owner], 0
        ; jne <onward
        ; mov [rsp - 24], rdx
        ; mov rdx, rax
        ; xor eax, eax
        ; lock cmpxchg [BYTE rdx + owner], rcx
        ; mov rdx, [rsp - 24]
        ; jmp <onward

        ; .align 8
        ; stripes:
        ; .u64 stripes.address as u64
    );
    finish(code)
}
