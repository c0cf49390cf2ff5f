//! The code that is generated for each link.
//!
//! No stub moves the stack pointer: what it must keep goes in the red zone, which is free at a
//! function's entry. A debugger therefore finds the return address without unwind directives.

use std::mem::offset_of;

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynasmApi, DynasmLabelApi, VecAssembler, dynasm};

use super::frames;
use crate::patch::counter::{MULTIPLIER, STRIPE_BITS, Stripe};
use crate::patch::link::{Kind, Link};

type Assembler = VecAssembler<X64Relocation>;

pub(in crate::patch) fn stub(link: &Link) -> Vec<u8> {
    let mut code = Assembler::new(0);
    match link.kind {
        Kind::Count => count(&mut code, link),
        Kind::Handler { sse_only } => dynasm!(code
            ; .arch x64
            ; mov [rsp - 16], r11
            ; mov r11, QWORD &raw const *link as i64
            ; jmp QWORD [>frame]
            ; .align 8
            ; frame:
            ; .u64 frames::handler_frame(sse_only) as u64
        ),
        Kind::Visit(function) => dynasm!(code
            ; .arch x64
            ; mov rax, QWORD &raw const *link as i64
            ; mov rcx, [rax + offset_of!(Link, context) as i32]
            ; mov r8, [rax + offset_of!(Link, next) as i32]
            ;; jump(&mut code, link, function)
        ),
    }
    code.finalize().expect("every label of a stub is defined")
}

/// From the end of an instruction of `length` bytes that comes next in the stub, to `address`.
fn distance(code: &Assembler, link: &Link, length: usize, address: usize) -> Option<i32> {
    i32::try_from(address.wrapping_sub(link.stub + code.offset().0 + length) as isize).ok()
}

/// A direct jump, which is quicker, if that reaches. The other kind changes `rax`.
fn jump(code: &mut Assembler, link: &Link, target: usize) {
    match distance(code, link, 5, target) {
        Some(distance) => dynasm!(code; .arch x64; jmp DWORD distance),
        None => dynasm!(code; .arch x64; mov rax, QWORD target as i64; jmp rax),
    }
}

fn jump_to_next(code: &mut Assembler, link: &Link) {
    let distance = distance(code, link, 6, link.next.as_ptr() as usize);
    dynasm!(code; .arch x64; jmp QWORD [rip + distance.expect("a link is beside its stub")]);
}

/// Adds one to the link's counter, by the protocol in `counter.rs`, and keeps every register.
fn count(code: &mut Assembler, link: &Link) {
    const OWNER: i32 = offset_of!(Stripe, owner) as i32;
    const OWNED: i32 = offset_of!(Stripe, owned) as i32;
    const SHARED: i32 = offset_of!(Stripe, shared) as i32;
    dynasm!(code
        ; .arch x64
        ; mov [rsp - 8], rax
        ; mov [rsp - 16], rcx
        ; fs mov rcx, [0]
        ; imul eax, ecx, MULTIPLIER as i32
        ; shr eax, (32 - STRIPE_BITS) as i8
        ; shl eax, size_of::<Stripe>().ilog2() as i8
        ; add rax, [>stripes]
        ; cmp [rax + OWNER], rcx
        ; jne >stranger
        ; add QWORD [rax + OWNED], 1
        ; onward:
        ; mov rax, [rsp - 8]
        ; mov rcx, [rsp - 16]
        ;; jump_to_next(code, link)

        ; stranger:
        ; lock inc QWORD [rax + SHARED]
        ; cmp QWORD [rax + OWNER], 0
        ; jne <onward
        ; mov [rsp - 24], rdx
        ; mov rdx, rax
        ; xor eax, eax
        ; lock cmpxchg [rdx + OWNER], rcx
        ; mov rdx, [rsp - 24]
        ; jmp <onward

        ; .align 8
        ; stripes:
        ; .u64 &raw const *link.counter as u64
    );
}
