use std::sync::Arc;

use super::call::Handler;

/// What follows a [`Visitor`]: the hooked function, or another hook.
pub type Next = unsafe extern "C" fn(a0: usize, a1: usize, a2: usize) -> usize;

/// The function of an [`Action::Visit`]. It must end with `next(a0, a1, a2)`, which the compiler
/// makes a jump. A panic in it aborts the process, and so may an exception from `next`.
pub type Visitor =
    unsafe extern "C" fn(a0: usize, a1: usize, a2: usize, context: usize, next: Next) -> usize;

/// What a hook does with a call. The original function always runs.
#[derive(Clone)]
#[non_exhaustive]
pub enum Action {
    /// Counts it, in a few instructions of the stub.
    Count,
    /// Runs [`Handler::enter`], then jumps to the function, leaving no frame behind.
    Enter(Arc<dyn Handler>),
    /// Runs [`Handler::enter`], calls the function from a frame of its own, and runs
    /// [`Handler::exit`]. The [`Signature`] must cover all the function's stack arguments.
    /// While the calls under way hold copies of 4,096 such words, further ones may only be counted.
    Around(Arc<dyn Handler>),
    /// Jumps to `function`, which passes the call on, at the least possible cost.
    ///
    /// For slots whose functions take at most three arguments and give at most one result, all
    /// integers or pointers. It keeps no other register, nor `errno`, nor a hit count, and does not
    /// track the threads within it.
    Visit {
        /// Receives the three arguments, `context`, and where the call goes next.
        function: Visitor,
        /// Must stay valid until the caller knows that no thread is still in the hook.
        context: usize,
    },
}

/// What a hook must know about its function's parameters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signature {
    /// How many 8-byte words of arguments are passed on the stack, at most 64. Too many only
    /// cost stack.
    pub stack_arguments: usize,
    /// Whether the function and its callers keep nothing in vector registers beyond `xmm0` to `xmm15`
    /// across the call, as in a library that is compiled without AVX. A handler then saves only those,
    /// which is much quicker, and must leave the x87 stack and `mxcsr` as they are.
    ///
    /// On aarch64 it says the same of SVE: a handler then saves 128 bits of each vector register.
    pub sse_only: bool,
}

impl Signature {
    /// For a function that takes this many words on the stack. The default takes none.
    pub fn with_stack_arguments(stack_arguments: usize) -> Signature {
        Signature { stack_arguments, sse_only: false }
    }
}
