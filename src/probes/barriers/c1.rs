//! C1's barriers.
//!
//! C1 compares the regions in line, then branches to a stub that does the rest. The stub holds the
//! address, so that is in a register at the branch, and that is where the site goes.

use std::mem::transmute;
use std::sync::Arc;

use super::layout::{Assembler, Witness, class_word};
use super::shape::Operand;
use super::state::State;
use crate::hotspot::read;
use crate::patch::{Call, Handler};
use crate::probes::{Context, Error};

type ToRegister = unsafe extern "C" fn(usize) -> u32;

/// The hook on the emission of any branch.
pub struct Branch {
    state: Arc<State>,
    assembler: Assembler,
    /// In a `LIR_Assembler`, its `Assembler`.
    inner: usize,
    /// In a branch, its stub.
    stub: usize,
    stub_class: usize,
    /// In a stub, the operand that is the address.
    address: usize,
    /// The bits of an operand that tell its kind, and their value for a register that holds a long.
    kind_mask: usize,
    long_kind: usize,
    register: ToRegister,
    long_register: ToRegister,
    /// Whether those two take a pointer to the operand, rather than its bits.
    by_reference: bool,
}

impl Branch {
    pub fn new(context: &Context, state: Arc<State>, assembler: Assembler) -> Result<Self, Error> {
        let branch = Witness::new(context, "barriers.c1-emit-branch")?;
        let [stub] = branch.fields(0, &[], ["barriers.c1-branch-stub"])?;

        let emit = Witness::new(context, "barriers.c1-emit-stub")?;
        let argument = context.integer("barriers.c1-stub-argument")? as usize;
        let [inner] = emit.fields(1, &[], ["barriers.c1-assembler"])?;
        let [_, address] =
            emit.fields(argument, &[], ["barriers.c1-stub-value", "barriers.c1-stub-address"])?;
        let [kind_mask, long_kind] =
            emit.constants(["barriers.c1-kind-mask", "barriers.c1-long-kind"])?;

        let function = |row| {
            // SAFETY: both rows name methods without arguments that return a `Register`, whose
            // low bits `State::start` finds to be its hardware number.
            context.symbol(row).map(|address| unsafe { transmute::<usize, ToRegister>(address) })
        };
        let takes_apart = Witness::new(context, "barriers.c1-register")?;
        Ok(Self {
            stub_class: class_word(context, context.text("barriers.c1-stub-class")?)?,
            register: function("barriers.c1-register")?,
            long_register: function("barriers.c1-long-register")?,
            by_reference: takes_apart.dereferences(0),
            state,
            assembler,
            inner,
            stub,
            address,
            kind_mask,
            long_kind,
        })
    }

    /// Decodes an operand just as the VM will when it emits the stub.
    ///
    /// # Safety
    /// `field` must be the address of an operand that has been given a general register.
    unsafe fn operand(&self, field: usize) -> Option<Operand> {
        // SAFETY: the caller's contract. The functions only look in a table.
        let number = unsafe {
            let bits = read::<usize>(field);
            let is_long = bits & self.kind_mask == self.long_kind;
            let function = if is_long { self.long_register } else { self.register };
            function(if self.by_reference { field } else { bits })
        };
        Operand::register(number as usize)
    }
}

impl Handler for Branch {
    fn enter(&self, call: &mut Call) {
        let Some(sites) = self.state.sites() else { return };
        // SAFETY: the arguments are a branch and the `LIR_Assembler` that is about to emit it, the
        // offsets are verified, and registers have been allocated by now.
        let (cursor, address) = unsafe {
            let stub = read::<usize>(call.arg(0) + self.stub);
            if stub == 0 || read::<usize>(stub) != self.stub_class {
                return;
            }
            let address = self.operand(stub + self.address).and_then(Operand::number);
            (self.assembler.cursor(read(call.arg(1) + self.inner)), address)
        };
        match address {
            Some(address) => cursor.append(&sites.before_branch(address)),
            None => self.state.miss("C1 gave a barrier operands of an unknown form"),
        }
    }
}
