use crate::arch::Registers;

/// Code to run when a hooked function is called.
///
/// It runs on the caller's thread, under whatever locks the caller holds. Registers and `errno` are
/// kept for it. If it calls the hooked function, it is entered again. A panic is caught, and the
/// handler is not called after it: see [`Hook::panicked`](super::Hook::panicked).
pub trait Handler: Send + Sync + 'static {
    /// Runs before the function.
    fn enter(&self, _call: &mut Call) {}

    /// Runs after the function, for [`Action::Around`](super::Action::Around). It follows each
    /// `enter`, even if the hook was disarmed in between, unless an exception or `longjmp` leaves
    /// the function.
    fn exit(&self, _call: &mut Call) {}
}

/// One call of a hooked function.
#[repr(C)]
#[derive(Debug)]
pub struct Call {
    pub(super) entry: Registers,
    pub(super) exit: Registers,
    pub(super) stack: *mut usize,
    pub(super) stack_arguments: usize,
    /// The handler's own words: zero at `enter`, and kept until `exit`.
    pub scratch: [usize; 2],
}

impl Call {
    /// An integer or pointer argument: first those in registers, 6 on x86-64 and 8 on aarch64, with
    /// `this` as 0, and then the declared stack arguments.
    ///
    /// At `exit` it is still the value that the function was given.
    ///
    /// The bits above an argument's own width are arbitrary: cast it down.
    ///
    /// # Panics
    /// If the [`Signature`](super::Signature) does not declare that many.
    pub fn arg(&self, index: usize) -> usize {
        match self.entry.arguments.get(index) {
            Some(value) => *value,
            // SAFETY: whoever made the hook vouched for the declared stack arguments.
            None => unsafe { self.stack_argument(index).read() },
        }
    }

    /// Changes an argument, at `enter`. It panics as [`arg`](Call::arg) does.
    pub fn set_arg(&mut self, index: usize, value: usize) {
        match self.entry.arguments.get_mut(index) {
            Some(register) => *register = value,
            // SAFETY: as in `arg`; stack arguments belong to the callee, which may change them.
            None => unsafe { self.stack_argument(index).write(value) },
        }
    }

    /// The integer or pointer result at `exit`; zero at `enter`.
    pub fn result(&self) -> usize {
        self.exit.result()
    }

    /// Where the function returns to. Beneath another `Around` hook, that is the hook's frame.
    pub fn return_address(&self) -> usize {
        // SAFETY: those are this call's registers and stack arguments.
        unsafe { self.entry.return_address(self.stack) }
    }

    fn stack_argument(&self, index: usize) -> *mut usize {
        let word = index - self.entry.arguments.len();
        assert!(word < self.stack_arguments, "the hook's signature has no argument {index}");
        self.stack.wrapping_add(word)
    }
}
