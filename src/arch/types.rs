//! How the rest of the crate describes its data to generated code.

/// Why a function's first instructions cannot be moved. Each has its namesake in `patch::Error`.
pub enum Refusal {
    TooShort(usize),
    CallInPrologue,
    BranchIntoPrologue(usize),
    Unrelocatable(usize),
}

/// A trampoline.
pub struct Relocated {
    /// The test of the switch, the moved instructions, and a jump back to the rest of the function.
    pub bytes: Vec<u8>,
    /// The old and new address of each instruction.
    pub moves: Vec<(usize, usize)>,
}

/// Where a stub will be, and the data that it reads, which is at most two pages away.
#[derive(Clone, Copy)]
pub struct Stub {
    pub address: usize,
    /// What a handler's frame is given.
    pub link: usize,
    /// The offset in the link of the word that says where the call goes next.
    pub next: usize,
    /// The same for a visitor's context.
    pub context: usize,
}

/// A counter in stripes, of which a thread's is the top `bits` of its pointer's low half times
/// `multiplier`. The last three are offsets in a stripe.
#[derive(Clone, Copy)]
pub struct Stripes {
    pub address: usize,
    pub multiplier: u32,
    pub bits: u32,
    /// A power of two.
    pub size: usize,
    pub owner: usize,
    pub owned: usize,
    pub shared: usize,
}

/// One byte of a branch in generated code, as it is while its path is open and closed.
#[derive(Debug, PartialEq)]
pub struct Condition {
    pub address: usize,
    pub open: u8,
    pub closed: u8,
}
