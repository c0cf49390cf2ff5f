use std::io;

use crate::arch::{JUMP_LEN, Refusal};

/// Why a hook was refused. Making one of these allocates nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address is unmapped or misaligned, or the word there is null.
    #[error("{0:#x} is not a slot that holds a function")]
    NotASlot(usize),
    /// The symbol is data, or is not executable in this process.
    #[error("{0:#x} is not the entry of a loaded function")]
    NotAFunction(usize),
    /// The slot or entry at this address holds something that we did not put there.
    #[error("something else has patched {0:#x}")]
    Changed(usize),
    /// The function has fewer bytes than a jump needs.
    #[error("the function is {0} bytes long, and a detour needs {JUMP_LEN}")]
    TooShort(usize),
    /// The first instructions include an indirect call, or any call under a shadow stack.
    #[error("the function's first {JUMP_LEN} bytes hold a call that cannot be moved")]
    CallInPrologue,
    /// The instruction at this offset branches into the bytes that the jump replaces.
    #[error("the instruction at offset {0} branches into the function's first {JUMP_LEN} bytes")]
    BranchIntoPrologue(usize),
    /// The instruction at this offset is unknown, or would not work at another address.
    #[error("the instruction at offset {0} cannot be decoded or moved")]
    Unrelocatable(usize),
    /// The address space around this function is full.
    #[error("there is no free memory within reach of a jump from {0:#x}")]
    NoNearbyMemory(usize),
    /// The action does not suit the site or the signature.
    #[error("{0}")]
    Unsupported(&'static str),
    /// Every real-time signal has a handler already.
    #[error("no real-time signal is free to pause threads with")]
    NoFreeSignal,
    /// The thread with this id blocks the signal, is stopped, or stays within the prologue.
    #[error("thread {0} could not be paused at a safe place; it may block signals or be stopped")]
    ThreadNotParked(i32),
    /// A system call failed.
    #[error("cannot {action}: {cause}")]
    System {
        /// What was tried.
        action: &'static str,
        /// What the system said.
        cause: io::Error,
    },
}

impl Error {
    pub(super) fn refused(why: Refusal) -> Error {
        match why {
            Refusal::TooShort(length) => Error::TooShort(length),
            Refusal::CallInPrologue => Error::CallInPrologue,
            Refusal::BranchIntoPrologue(offset) => Error::BranchIntoPrologue(offset),
            Refusal::Unrelocatable(offset) => Error::Unrelocatable(offset),
        }
    }

    /// The failure of the system call just made.
    pub(super) fn last(action: &'static str) -> Error {
        Error::System { action, cause: io::Error::last_os_error() }
    }
}
