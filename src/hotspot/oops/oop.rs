//! A reference to an object, and the proof that it stays valid.

use std::marker::PhantomData;

/// Proof that no collection moves or frees an object during `'a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NoGc<'a>(PhantomData<&'a ()>);

impl<'a> NoGc<'a> {
    /// # Safety
    /// That must be so for as long as `_while` is borrowed.
    #[inline(always)]
    pub unsafe fn new<T: ?Sized>(_while: &'a T) -> Self {
        Self(PhantomData)
    }
}

/// An object that is alive, and stays where it is during `'a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Oop<'a>(pub(super) usize, pub(super) NoGc<'a>);

impl<'a> Oop<'a> {
    /// # Safety
    /// `address` must be the start of an initialised object whose class is loaded.
    #[inline(always)]
    pub unsafe fn new(address: usize, no_gc: NoGc<'a>) -> Self {
        Self(address, no_gc)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub fn no_gc(self) -> NoGc<'a> {
        self.1
    }
}
