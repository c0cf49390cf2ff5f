//! Barriers that one function of the VM assembles whole: the interpreter's, C2's from JDK 24, and C1's
//! from 26.

use std::sync::Arc;

use super::layout::Assembler;
use super::shape;
use super::sites::{NOP, SITE_LENGTH};
use super::state::State;
use crate::patch::{Call, Handler};

/// Leaves room ahead of the barrier, and fills it in once the barrier shows its registers.
pub struct Assembled {
    pub state: Arc<State>,
    pub assembler: Assembler,
    /// Which argument is the `MacroAssembler`. The address and the value follow it.
    pub argument: usize,
}

impl Handler for Assembled {
    fn enter(&self, call: &mut Call) {
        if self.state.may_emit() {
            // SAFETY: the hooked function is about to write to this assembler.
            let cursor = unsafe { self.assembler.cursor(call.arg(self.argument)) };
            call.scratch[0] = cursor.position();
            cursor.append(&[NOP; SITE_LENGTH]);
        }
    }

    fn exit(&self, call: &mut Call) {
        let start = call.scratch[0];
        if start == 0 {
            return;
        }
        // SAFETY: as in `enter`.
        let cursor = unsafe { self.assembler.cursor(call.arg(self.argument)) };
        let barrier = cursor.since(start + SITE_LENGTH).unwrap_or_default();
        self.state.start(&barrier, [1, 2].map(|n| call.arg(self.argument + n) as u32 as usize));
        let Some(sites) = self.state.sites() else { return };
        match shape::start(&barrier) {
            // The barrier stays where it was, and begins by setting the flags.
            Some(registers) => cursor.rewrite(start, &[sites.ahead(registers), barrier].concat()),
            None => self.state.miss("the JVM assembled a barrier of an unknown form"),
        }
    }
}
