//! The code that is generated for each link.
//!
//! No stub moves the stack pointer: what it must keep goes in the red zone, which is free at a
//! function's entry. A debugger therefore finds the return address without unwind directives.

use std::mem::offset_of;

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynasmApi, DynasmLabelApi, VecAssembler, dynasm};

use super::frames;
use crate::patch::link::{Kind, Link};
use crate::patch::tally::{MULTIPLIER, STRIPE_BITS, Stripe};

type Assembler = VecAssembler<X64Relocation>;

pub(in crate::patch) fn stub(link: &Link) -> Vec<u8> {
    let mut code = Assembler::new(0);
    match link.kind {
        Kind::Count => count(&mut code, link),
        Kind::Handler => {
            dynasm!(code; .arch x64; mov [rsp - 16], r11);
            enter_frame(&mut code, link, frames::handler_frame());
        }
        Kind::Visit(_) => enter_frame(&mut code, link, frames::visit_frame()),
    }
    code.finalize().expect("every label of a stub is defined")
}

fn enter_frame(code: &mut Assembler, link: &Link, frame: usize) {
    dynasm!(code
        ; .arch x64
        ; mov r11, QWORD &raw const *link as i64
        ; jmp QWORD [>frame]
        ; .align 8
        ; frame:
        ; .u64 frame as u64
    );
}

/// A jump through the word at `address`, which is in the mapping of the link's stub.
fn jump_through(code: &mut Assembler, link: &Link, address: usize) {
    let distance = address - (link.stub + code.offset().0 + 6);
    dynasm!(code; .arch x64; jmp QWORD [rip + distance as i32]);
}

/// Adds one to the link's tally, by the protocol in `tally.rs`, and keeps every register.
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
        ;; jump_through(code, link, link.next.as_ptr() as usize)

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
        ; .u64 &raw const *link.tally as u64
    );
}
