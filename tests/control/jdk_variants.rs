//! JDKs as they are shipped: stripped, linked, without tools, or upgraded under a running JVM.
//! Every altered JDK has spaces in its path.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::*;

fn tool(name: &str, arguments: &[&dyn AsRef<OsStr>]) -> String {
    common::run(Command::new(name).args(arguments)).success().into()
}

/// Strips `library`, and gives the file beside it that now has its symbols.
fn split(library: &Path) -> PathBuf {
    let symbols = library.with_file_name("taken out.dbg");
    tool("objcopy", &[&"--only-keep-debug", &library, &symbols]);
    tool("strip", &[&library]);
    symbols
}

#[track_caller]
fn assert_counts(jdk: &Jdk, options: &str) {
    let mut jvm = planted(jdk).agent(&format!("file=a.hks,{options}")).args(["gc"]).start();
    jvm.finish().assert_quiet();
    assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 1);
}

#[track_caller]
fn assert_refused(jdk: &Jdk, options: &str, cause: &str) {
    let output = planted(jdk).agent(options).args(["gc"]).start().finish();
    assert_eq!((output.success(), output.complaints().len()), ("ready\n", 1), "{output}");
    assert_has(&output.stderr, cause);
}

#[test]
fn symbols_are_found_by_debug_link() {
    let Some(jdk) = common::jdk(21) else { return };
    let (stripped, _dir) = jdk.altered(|library| {
        let symbols = split(library);
        tool("objcopy", &[&"--remove-section=.gnu_debuglink", &library]);
        tool("objcopy", &[&"--add-gnu-debuglink", &symbols, &library]);
    });
    assert_counts(&stripped, "");
}

#[test]
fn symbols_are_found_by_build_id() {
    let Some(jdk) = common::jdk(21) else { return };
    let root = tempfile::tempdir().unwrap();
    let (stripped, _dir) = jdk.altered(|library| {
        // Not every vendor links with a build ID, so this one gets ours: a note of four bytes.
        let note = root.path().join("note");
        fs::write(&note, b"\x04\0\0\0\x04\0\0\0\x03\0\0\0GNU\0\xab\xcd\xef\x01").unwrap();
        let section = format!(".note.gnu.build-id={}", note.display());
        if !tool("readelf", &[&"-n", &library]).contains("Build ID") {
            tool("objcopy", &[&"--add-section", &section, &library]);
        }
        let notes = tool("readelf", &[&"-n", &library]);
        let id = notes.split_once("Build ID: ").unwrap().1.lines().next().unwrap();
        let place = root.path().join(format!(".build-id/{}/{}.debug", &id[..2], &id[2..]));
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        fs::rename(split(library), place).unwrap();
    });
    assert_refused(&stripped, "", "symbols=");
    assert_counts(&stripped, &format!("symbols={}", root.path().display()));
}

/// Embeds the symbols that `keep` admits, by their letter in `nm`.
fn with_mini_debug_info(jdk: &Jdk, keep: fn(&str) -> bool) -> (Jdk, tempfile::TempDir) {
    jdk.altered(|library| {
        let listing = tool("nm", &[&"--format=posix", &"--defined-only", &library]);
        let rows = listing.lines().map(|line| line.split(' ').collect::<Vec<_>>());
        let names: Vec<_> = rows.filter(|row| keep(row[1])).map(|row| row[0]).collect();
        let (symbols, list) = (split(library), library.with_file_name("kept"));
        fs::write(&list, names.join("\n")).unwrap();
        tool("objcopy", &[&"-S", &"--keep-symbols", &list, &symbols]);
        tool("xz", &[&"-0", &symbols]);
        let section = format!(".gnu_debugdata={}.xz", symbols.display());
        tool("objcopy", &[&"--add-section", &section, &library]);
    })
}

#[test]
fn symbols_are_found_in_mini_debug_info() {
    let Some(jdk) = common::jdk(21) else { return };
    assert_counts(&with_mini_debug_info(&jdk, |_| true).0, "");
}

#[test]
fn mini_debug_info_of_functions_alone_is_refused_with_the_package_to_install() {
    let Some(jdk) = common::jdk(21) else { return };
    let (partial, _dir) = with_mini_debug_info(&jdk, |letter| matches!(letter, "t" | "T"));
    assert_refused(&partial, "", "dnf debuginfo-install java-21-openjdk-headless");
}

#[test]
fn symbols_of_another_build_are_refused() {
    let [jdk, other] = &common::releases(&[21, 25])[..] else { return };
    let (stripped, _dir) = jdk.altered(|library| drop(split(library)));
    assert_refused(&stripped, &format!("symbols={}", other.libjvm().display()), "do not match");
    fs::copy(other.libjvm(), stripped.libjvm().with_added_extension("debug")).unwrap();
    assert_refused(&stripped, "", "do not match");
}

#[test]
fn a_jlink_image_without_tools_is_attached_to() {
    let mut tried = 0;
    for jdk in common::jdks().iter().filter(|jdk| jdk.release >= 17) {
        let dir = tempfile::tempdir().unwrap();
        let image = Jdk { home: dir.path().join("small image"), ..*jdk };
        let mut jlink = Command::new(jdk.tool("jlink"));
        jlink.args(["-J-XX:TieredStopAtLevel=1", "--add-modules", "java.base", "--output"]);
        // Some builds come without the modules to link, or cannot run from another folder.
        if !common::run(jlink.arg(&image.home)).status.success()
            || !common::run(Command::new(image.tool("java")).arg("-version")).status.success()
        {
            continue;
        }
        assert!(!image.tool("jcmd").exists());
        assert_counts(&image, "");
        let mut jvm = ready(planted(&image));
        command("attach", &jvm, &["--file", &jvm.file("a.hks")]);
        command("snapshot", &jvm, &["--detail", "holders"]);
        assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 1);
        jvm.finish().assert_quiet();
        assert_has(hookspot(["demo", image.home.to_str().unwrap()]).success(), "Shop.");
        tried += 1;
        break;
    }
    if tried == 0 {
        common::skip("a jlink image; no JDK here can make one");
    }
}

#[test]
fn the_jre_of_jdk_8_is_attached_to() {
    let Some(jdk) = common::jdk(8) else { return };
    let mut jvm = ready(planted(&jdk).launcher([jdk.home.join("jre/bin/java")]));
    let mut snapshot = common::hookspot_command();
    snapshot.env("PATH", "/none").env_remove("JAVA_HOME").args(["snapshot", &jvm.pid()]);
    assert_has(common::run(&mut snapshot).success(), "Planted$Seed");
    jvm.finish().assert_quiet();
}

#[test]
fn a_library_replaced_under_a_running_jvm_never_gives_wrong_addresses() {
    let [jdk, other] = &common::releases(&[21, 25])[..] else { return };
    let (copy, _dir) = jdk.altered(|_| {});
    let mut started_with = ready(planted(&copy).agent("file=a.hks"));
    let mut attached_later = ready(planted(&copy));
    // As a package manager does it.
    let new = copy.libjvm().with_added_extension("new");
    fs::copy(other.libjvm(), &new).unwrap();
    fs::rename(new, copy.libjvm()).unwrap();

    command("enable", &started_with, &["compiles", "marking"]);
    command("snapshot", &started_with, &["--detail", "holders"]);
    assert_eq!(exact_censuses(&started_with.file("a.hks")).len(), 1);
    started_with.finish().assert_quiet();

    // The old file can still be had through /proc, given the privilege.
    let file = attached_later.file("a.hks");
    let attach = hookspot(["attach", &attached_later.pid(), "--file", &file]);
    if attach.status.success() {
        command("snapshot", &attached_later, &[]);
        assert_eq!(exact_censuses(&file).len(), 1);
    } else {
        assert_has(attach.failure(), "was replaced or deleted after it was loaded");
    }
    attached_later.ask("gc");
    attached_later.finish().success();
}
