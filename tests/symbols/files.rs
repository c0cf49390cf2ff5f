//! Files that are replaced, damaged or not what they seem.

use std::fs;
use std::path::Path;

use hookspot::symbols::{Error, Image};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::{assert_resolves, build, native};

#[test]
fn a_library_is_found_by_its_whole_file_name_and_stays_loaded() {
    let folder = native::scratch();
    let path = build(folder.path(), "lib with spaces.so", &[]);
    assert!(matches!(Image::loaded("lib with spaces.so"), Err(Error::NotLoaded(_))));
    let handle = native::dlopen(&path);
    assert!(matches!(Image::loaded("spaces.so"), Err(Error::NotLoaded(_))));
    let image = Image::loaded("lib with spaces.so").unwrap();
    // SAFETY: the handle is ours.
    unsafe { libc::dlclose(handle) };
    assert_eq!(image.path(), path);
    assert_resolves(&image);
}

#[test]
fn a_library_that_changes_on_disk_never_gives_wrong_addresses() {
    let folder = native::scratch();
    let (path, aside) = (build(folder.path(), "lib.so", &[]), folder.path().join("old one"));
    let early = native::load(&path);
    let again = || Image::loaded(path.to_str().unwrap());

    fs::rename(&path, &aside).unwrap();
    assert_resolves(&again().unwrap());
    fs::copy(&aside, &path).unwrap();
    fs::remove_file(&aside).unwrap();
    assert_resolves(&again().unwrap());

    // Only a privileged process can still open a file that is deleted.
    let mapping = fs::read_dir("/proc/self/map_files").ok().and_then(|mut it| it.next()?.ok());
    let is_privileged = mapping.is_some_and(|it| fs::File::open(it.path()).is_ok());
    let works_or_is_refused = || match again() {
        Ok(image) => assert_resolves(&image),
        Err(error) => assert!(matches!(error, Error::Replaced(_)) && !is_privileged, "{error}"),
    };
    fs::rename(build(folder.path(), "new.so", &["-DPADDING=100"]), &path).unwrap();
    works_or_is_refused();
    fs::remove_file(&path).unwrap();
    works_or_is_refused();
    early.release_pages();
    assert_resolves(&early);
}

#[test]
fn released_pages_are_not_resident() {
    let folder = native::scratch();
    let image = Image::open(build(folder.path(), "resident.so", &[])).unwrap();
    let resident_kb = || {
        let maps = fs::read_to_string("/proc/self/smaps").unwrap();
        let ours = maps.split_once("/resident.so").unwrap().1.split_once("Rss:").unwrap().1;
        ours.split_whitespace().next().unwrap().parse::<u32>().unwrap()
    };
    let symbol = image.find("plain_local").unwrap();
    assert!(resident_kb() > 0);
    image.release_pages();
    assert_eq!(resident_kb(), 0);
    assert_eq!(image.find("plain_local").unwrap(), symbol);
}

#[test]
fn what_is_no_library_is_refused_with_the_cause() {
    let folder = native::scratch();
    let good = fs::read(build(folder.path(), "good.so", &[])).unwrap();
    let refusal = |path: &Path| Image::open(path).unwrap_err().to_string();
    let mut for_arm = good.clone();
    for_arm[18] = 183;
    for (bytes, cause) in [
        (&b""[..], "empty"),
        (b"INPUT(libother.so)", "no ELF header"),
        (&good[..good.len() / 2], "cut short"),
        (&for_arm, "another processor"),
    ] {
        let path = folder.path().join("bad.so");
        fs::write(&path, bytes).unwrap();
        assert!(refusal(&path).contains(cause), "{}", refusal(&path));
    }
    native::run("mkfifo", &[&folder.path().join("fifo")]);
    assert!(refusal(&folder.path().join("fifo")).contains("not a regular file"));
    assert!(refusal(&folder.path().join("absent")).contains("No such file"));
}

#[test]
fn damage_anywhere_in_a_file_causes_no_panic() {
    let folder = native::scratch();
    let flags = ["-Wl,-z,noseparate-code,-z,norelro"];
    let good = fs::read(build(folder.path(), "good.so", &flags)).unwrap();
    let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(500) };
    let config = ProptestConfig { failure_persistence: None, ..config };
    let word = prop_oneof![any::<u64>(), 0..64u64, Just(u64::MAX)];
    let damage = prop::collection::vec((0..good.len() / 8, word), 1..60);
    let outcome = TestRunner::new(config).run(&damage, |damage| {
        let (mut bytes, path) = (good.clone(), folder.path().join("damaged.so"));
        for (index, word) in damage {
            bytes[index * 8..][..8].copy_from_slice(&word.to_le_bytes());
        }
        fs::write(&path, bytes)?;
        let Ok(image) = Image::open(&path) else { return Ok(()) };
        for symbol in image.matching("vtable for *").into_iter().chain(image.matching("Shape::*")) {
            prop_assert!(image.slots(&symbol).len() <= symbol.size / 8);
            prop_assert!(image.at(symbol.address).is_some());
        }
        Ok(())
    });
    outcome.unwrap();
}
