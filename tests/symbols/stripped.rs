//! Stripped libraries and their separate symbols.

use std::fs;
use std::path::{Path, PathBuf};

use hookspot::symbols::{Error, Image};

use crate::native::{self, run};
use crate::{assert_resolves, build};

const WITH_ID: &str = "-Wl,--build-id=0xabcdef0123";
const NO_ID: &str = "-Wl,--build-id=none";
const OTHER_BUILD: &str = "-DPADDING=100";

/// Builds and loads a stripped library, and leaves its symbols in a file that nothing leads to.
fn split(folder: &Path, flags: &[&str], linked: bool) -> (PathBuf, PathBuf) {
    fs::create_dir_all(folder.join("put away")).unwrap();
    let (library, symbols) = (build(folder, "lib names.so", flags), folder.join("put away/my.dbg"));
    run("objcopy", &[&"--only-keep-debug", &library, &symbols]);
    run("strip", &[&library]);
    if linked {
        run("objcopy", &[&"--add-gnu-debuglink", &symbols, &library]);
    }
    native::dlopen(&library);
    (library, symbols)
}

fn image(library: &Path, symbols: Option<&Path>) -> Result<Image, Error> {
    Image::loaded_with(library.to_str().unwrap(), symbols)
}

#[test]
fn without_symbols_only_exported_names_resolve() {
    let folder = native::scratch();
    let image = image(&split(folder.path(), &[WITH_ID], true).0, None).unwrap();
    assert!(image.find("exported").is_ok() && image.symbols_path().is_none());
    assert!(matches!(image.find("plain_local"), Err(Error::NoSymbols(_))));
}

#[test]
fn symbols_are_found_by_build_id() {
    let folder = native::scratch();
    let (library, symbols) = split(folder.path(), &[WITH_ID], false);
    assert_resolves(&image(&library, Some(&symbols)).unwrap());

    let root = folder.path().join("debug root");
    fs::create_dir_all(root.join(".build-id/ab")).unwrap();
    fs::rename(symbols, root.join(".build-id/ab/cdef0123.debug")).unwrap();
    assert_resolves(&image(&library, Some(&root)).unwrap());
    assert!(Image::open_with(&library, Some(&root)).unwrap().find("vtable for Shape").is_ok());
}

#[test]
fn symbols_are_found_by_debug_link() {
    let folder = native::scratch();
    let (library, mut symbols) = split(folder.path(), &[NO_ID], true);
    assert_resolves(&image(&library, symbols.parent()).unwrap());
    fs::create_dir(folder.path().join(".debug")).unwrap();
    for place in ["my.dbg", ".debug/my.dbg"].map(|it| folder.path().join(it)) {
        fs::rename(&symbols, &place).unwrap();
        symbols = place;
        let image = image(&library, None).unwrap();
        assert_resolves(&image);
        assert!(image.symbols_path().unwrap().ends_with("my.dbg"));
    }
}

#[test]
fn symbols_are_found_in_mini_debug_info() {
    let folder = native::scratch();
    let (stripped, symbols) = split(folder.path(), &[NO_ID], false);
    run("xz", &[&symbols]);
    let (section, library) =
        (format!(".gnu_debugdata={}.xz", symbols.display()), folder.path().join("mini.so"));
    run("objcopy", &[&"--add-section", &section, &stripped, &library]);
    assert_resolves(&native::load(&library));
}

#[test]
fn an_unstripped_copy_serves_only_its_own_build() {
    let folder = native::scratch();
    let (library, unproven) = split(folder.path(), &[NO_ID], false);
    let copy = build(folder.path(), "copy.so", &[NO_ID]);
    assert_resolves(&image(&library, Some(&copy)).unwrap());
    let other = build(folder.path(), "other.so", &[NO_ID, "-DPADDING=2"]);
    for refused in [other, unproven] {
        assert!(matches!(image(&library, Some(&refused)), Err(Error::WrongBuild { .. })));
    }
}

#[test]
fn symbols_of_another_build_are_refused() {
    for (ours, theirs) in [(WITH_ID, "-Wl,--build-id=0xabcdef0124"), (NO_ID, NO_ID)] {
        let folder = native::scratch();
        let (library, _) = split(folder.path(), &[ours], true);
        let (_, foreign) = split(&folder.path().join("other"), &[theirs, OTHER_BUILD], true);
        assert!(matches!(image(&library, Some(&foreign)), Err(Error::WrongBuild { .. })));

        fs::rename(foreign, folder.path().join("my.dbg")).unwrap();
        let image = image(&library, None).unwrap();
        assert!(matches!(image.find("plain_local"), Err(Error::WrongBuild { .. })));
    }
}

#[test]
fn symbols_that_are_truncated_while_in_use_are_refused() {
    let folder = native::scratch();
    let (library, symbols) = split(folder.path(), &[WITH_ID], false);
    let image = image(&library, Some(&symbols)).unwrap();
    let address = image.find("plain_local").unwrap().address;
    fs::write(&symbols, "").unwrap();
    assert!(matches!(image.find("plain_local"), Err(Error::Replaced(path)) if path == symbols));
    assert!(image.at(address).is_none() && image.suggest("plain_locl").is_empty());
}
