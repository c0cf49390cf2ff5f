//! A cycle's census that disagrees with G1's own figures is marked.

use crate::common::{Java, Jvm, hookspot, jdks, releases};
use crate::native;
use crate::oracle::*;

fn start(java: Java) -> Jvm {
    let mut jvm = java.flags([G1, "-Xms160m", "-Xmx160m", "-XX:TieredStopAtLevel=1"]).start();
    jvm.expect("ready");
    jvm
}

/// Checks that a census is marked for that reason, as its user sees it.
#[track_caller]
fn assert_inexact(jvm: &Jvm, reason: &str) {
    let output = hookspot(["snapshot", &jvm.pid(), "--detail", "classes", "--top", "1"]);
    let marks = |line: &str| line.contains("INEXACT") && line.contains(reason);
    assert!(output.success().lines().any(marks), "{}: {output}", jvm.jdk);
}

fn with_table(java: Java, table: &str) -> Java {
    java.with_file("own.toml", table).agent("file=a.hks,strict,table=own.toml")
}

#[test]
fn a_lost_region_is_noticed() {
    let dir = native::scratch();
    let mut shim = None;
    for jdk in releases(&[11, 17, 21, 25]) {
        let compile = || {
            native::compile_for_jdk(
                "tests/native/lost_region.cpp",
                dir.path().join("a.so"),
                &jdk.home,
            )
        };
        let agent = format!("-agentpath:{}", shim.get_or_insert_with(compile).display());
        let jvm = start(jdk.java("Busy").flags(["-Dentries=50000", &agent]));
        assert_inexact(&jvm, "but the collector has marked");
    }
}

/// These releases keep their count in the regions, so the test has the walk read the wrong bitmap.
#[test]
fn lost_marks_are_noticed_before_jdk_11() {
    for jdk in releases(&[8, 9, 10]) {
        let table = "[[value]]\nname = 'g1-complete-bitmap'\nvalue = 'previous'\n";
        let jvm = start(with_table(jdk.java("Busy").flag("-Dentries=50000"), table));
        assert_inexact(&jvm, "but the collector has marked");
    }
}

#[test]
fn a_silent_survivor_hook_is_noticed() {
    for jdk in jdks() {
        let table = "[[hook]]\nname = 'root-region-objects'\nfunction = 'none'\nenabled = false\n";
        let jvm = start(with_table(jdk.java("Busy").flag("-Dentries=50000"), table));
        assert_inexact(&jvm, "bytes of survivors were seen");
    }
}

#[test]
fn dead_objects_in_a_pinned_region_are_not_passed_off_as_live() {
    let dir = native::scratch();
    for jdk in releases(&[22, 25]) {
        let library = dir.path().join(format!("{}.so", jdk.release));
        let library = native::compile_for_jdk("tests/native/pinned.cpp", library, &jdk.home);
        let java = jdk.java("Pinned").flag("--enable-native-access=ALL-UNNAMED").args([library]);
        let mut jvm = start(java.agent("file=a.hks,strict"));
        // G1 drops a region that stays pinned from its retained ones in the end, and marks it as any other.
        let mut marked = 0;
        crate::common::wait_for("an exact census", || {
            hookspot(["snapshot", &jvm.pid(), "--detail", "classes"]).success();
            let census = censuses(&jvm).pop().unwrap();
            match &census.summary.mismatch {
                Some(why) => assert!(why.contains("may be dead objects"), "{why}"),
                None => assert_eq!(instances(&census, "Pinned$Doomed"), 0),
            }
            marked += usize::from(census.summary.mismatch.is_some());
            census.summary.mismatch.is_none().then_some(())
        });
        assert!(marked > 0, "{jdk} retained no region");
        jvm.finish().assert_quiet();
    }
}
