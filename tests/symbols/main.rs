//! Symbols of small native libraries, with `nm` and the dynamic loader as oracles.

#[path = "../native/mod.rs"]
mod native;

mod files;
mod names;
mod stripped;

use std::path::{Path, PathBuf};

use hookspot::symbols::Image;

fn build(folder: &Path, name: &str, flags: &[&str]) -> PathBuf {
    native::compile("tests/native/names.cpp", folder.join(name), flags)
}

/// Calls a local function, which gives its answer only if its address is right.
fn assert_resolves(image: &Image) {
    let address = image.find("plain_local").unwrap().address;
    // SAFETY: this is the function's type.
    assert_eq!(unsafe { std::mem::transmute::<usize, extern "C" fn() -> i32>(address) }(), 2);
}
