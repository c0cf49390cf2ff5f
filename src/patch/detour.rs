use std::sync::atomic::AtomicBool;

use super::Error;

pub(super) struct Detour;

#[allow(dead_code)]
pub(super) struct Claim<'a> {
    pub detour: &'static Detour,
    pub held: &'a AtomicBool,
}

impl Detour {
    pub unsafe fn new(_: usize, _: usize) -> Result<&'static Detour, Error> {
        Err(Error::Unsupported("entry detours are not available"))
    }
    pub fn is_intact(&self) -> bool {
        false
    }
    pub fn original(&self) -> usize {
        0
    }
    pub fn point_at(&self, _: Option<usize>) {}
}

pub(super) fn install(_: &[Claim]) -> Result<(), Error> {
    Ok(())
}

pub(super) fn uninstall(_: &[Claim]) -> Result<(), Error> {
    Ok(())
}
