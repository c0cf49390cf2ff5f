//! The code that is generated for each link.
//!
//! A caller finds a stub by a plain load, and only a branch lies between that and the stub's own
//! loads, which the processor may therefore do first. So each stub starts with a barrier for loads.
//! Its partners are the releasing stores with which a chain is relinked before its head is set.

use dynasmrt::aarch64::Aarch64Relocation;
use dynasmrt::{DynasmApi, DynasmLabelApi, VecAssembler, dynasm};

use super::frames;
use crate::arch::types::{Stripes, Stub};

type Assembler = VecAssembler<Aarch64Relocation>;

/// A stub whose `body` finds `word` at the label `word`, and leaves in x16 where to go.
fn stub_with(stub: Stub, word: usize, body: impl FnOnce(&mut Assembler)) -> Vec<u8> {
    let mut code = Assembler::new(0);
    dynasm!(code
        ; .arch aarch64
        ; dmb ishld
        ;; body(&mut code)
        ; br x16
        ; .align 8
        ; link:
        ; .u64 stub.link as u64
        ; word:
        ; .u64 word as u64
    );
    code.finalize().expect("every label of a stub is defined")
}

/// Goes to the frame from which a handler is called.
pub fn handler_stub(stub: Stub, sse_only: bool) -> Vec<u8> {
    stub_with(stub, frames::handler_frame(sse_only), |code| {
        dynasm!(code; .arch aarch64; ldr x17, >link; ldr x16, >word);
    })
}

/// Goes to `function`, with the context and what comes next as its fourth and fifth arguments.
pub fn visit_stub(stub: Stub, function: usize) -> Vec<u8> {
    stub_with(stub, function, |code| {
        dynasm!(code
            ; .arch aarch64
            ; ldr x17, >link
            ; ldr x3, [x17, stub.context as u32]
            ; ldr x4, [x17, stub.next as u32]
            ; ldr x16, >word
        );
    })
}

/// Adds one to a counter. No plain instruction adds to memory, and a signal handler could count
/// between a load and a store, so every thread adds to `shared`, atomically.
pub fn count_stub(stub: Stub, stripes: Stripes) -> Vec<u8> {
    const TPIDR_EL0: u32 = 0x5e82;
    stub_with(stub, stripes.address + stripes.shared, |code| {
        dynasm!(code
            ; .arch aarch64
            ; mrs x16, TPIDR_EL0
            ; movz w17, stripes.multiplier & 0xffff
            ; movk w17, stripes.multiplier >> 16, lsl 16
            ; mul w16, w16, w17
            ; lsr w16, w16, 32 - stripes.bits
            ; ldr x17, >word
            ; add x16, x17, x16, lsl stripes.size.ilog2()
            ; str x15, [sp, -16]!
            ; again:
            ; ldxr x17, [x16]
            ; add x17, x17, 1
            ; stxr w15, x17, [x16]
            ; cbnz w15, <again
            ; ldr x15, [sp], 16
            ; ldr x17, >link
            ; ldr x16, [x17, stub.next as u32]
        );
    })
}
