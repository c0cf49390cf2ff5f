use std::collections::BTreeSet;

use crate::common::{self, hookspot, run};
use crate::{FILE, finished, lines, with_probes};

const HEADER: &str = "# Method::print_touched_methods version 1";
const ORACLE: [&str; 2] = ["-XX:+LogTouchedMethods", "-XX:+PrintTouchedMethodsAtExit"];

fn listed(text: &str) -> BTreeSet<String> {
    text.lines().skip_while(|line| *line != HEADER).skip(1).map(Into::into).collect()
}

/// The methods that are in only one of a recording and the JDK's output.
fn differences(file: &str, jdk_output: &str) -> Vec<String> {
    let ours = lines(&["touched", file]);
    let set = listed(&ours.join("\n"));
    assert!(set.len() == ours.len() - 1 && set.len() > 400, "each method is listed once");
    set.symmetric_difference(&listed(jdk_output)).cloned().collect()
}

#[test]
fn equals_the_jdks_own_list() {
    for jdk in common::releases(&[11, 17]) {
        let mut printed = String::new();
        for (mode, work) in [
            (&["-Xbatch"][..], &["first", "library", "unload"][..]),
            (&["-Xcomp", "-XX:TieredStopAtLevel=1"], &["first"]),
            (&["-Xint"], &["first"]),
        ] {
            let jvm;
            (jvm, printed) =
                finished(with_probes(&jdk, "touched").flags(ORACLE).flags(mode).args(work));
            assert_eq!(differences(&jvm.file(FILE), &printed), [""; 0], "{jdk} {mode:?}");
        }
        // The JDK's flag makes the interpreter count too, so this runs without it. From one run to
        // the next, the JDK's own threads get a few methods more or less far.
        let (jvm, _) = finished(with_probes(&jdk, "touched").flag("-Xint").args(["first"]));
        let differences = differences(&jvm.file(FILE), &printed);
        assert!(differences.len() <= 10, "{jdk}: {differences:?}");
    }
}

#[test]
fn tells_live_methods_from_dead_ones_and_survives_unloading() {
    let known = |methods: &[&str]| -> Vec<_> {
        methods.iter().map(|method| format!("JitSubject$Known.{method}")).collect()
    };
    let live = known(&[
        "<clinit>:()V",
        "<init>:()V",
        "empty:()V",
        "first:()V",
        "getter:()I",
        r"gr\u00f6\u00dfe\ud835\udd18:()V",
        "overloaded:(I)V",
    ]);
    let dead = known(&[
        "<init>:(I)V",
        "dead:()V",
        "deadNative:()V",
        "overloaded:(J)V",
        "second:()V",
        "third:()V",
    ]);
    let (jdks, folder) = (common::jdks(), tempfile::tempdir().unwrap());
    let jar = folder.path().join("app.jar").display().to_string();
    let mut pack = std::process::Command::new(jdks[0].tool("jar"));
    run(pack.args(["cf", &jar, "-C"]).arg(jdks[0].classes("JitSubject")).arg(".")).success();

    for jdk in &jdks {
        for mode in ["-Xmixed", "-Xint"] {
            let java = with_probes(jdk, "touched").flag(mode).args(["first", "unload", "unload"]);
            let (jvm, _) = finished(java);
            let (file, what) = (jvm.file(FILE), format!("{jdk} {mode}"));
            let list = |more: &[&str]| lines(&[&["touched", &file], more].concat());

            assert_eq!(list(&["--method", "JitSubject$Known::*"])[1..], live, "{what}");
            let unused = list(&["--unused", &jar, "--method", "*Known"]);
            assert_eq!(unused[0], "# 6 of 13 methods were never touched", "{what}");
            assert_eq!(unused[1..], dead, "{what}");
            assert_eq!(
                list(&["--unused", &jar, "--method", "*Shape"]).len(),
                1,
                "{what}: abstract"
            );
            let unloaded = "JitSubject$Passing.work:(Ljava/lang/Object;)I";
            assert_eq!(list(&["--method", "*Passing::work"]), [HEADER, unloaded], "{what}");
            assert_eq!(list(&["--method", "java.lang.Runtime::gc"]).len(), 2, "{what}: native");
            assert_eq!(hookspot(["touched", &file, "--json"]).json()["complete"], true, "{what}");
        }
    }
}
