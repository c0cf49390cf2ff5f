//! `-agentpath`, `LD_PRELOAD` and attach.

use std::process::Command;

use crate::common::{self, agent_path, run};
use crate::*;

fn preloaded(java: Java, options: &str) -> Java {
    java.env("LD_PRELOAD", agent_path()).env("HOOKSPOT_OPTIONS", options)
}

/// `Planted`, in a C program that embeds the JVM.
pub fn embedded(jdk: &Jdk, linked: bool) -> Java {
    let (java, library) = (planted(jdk), jdk.libjvm());
    let (program, include) = (java.dir().join("embedder"), jdk.home.join("include"));
    let mut cc = Command::new("cc");
    cc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/native/embedder.c")).arg("-o").arg(&program);
    cc.arg("-I").arg(&include).arg("-I").arg(include.join("linux")).arg("-ldl");
    if linked {
        let folder = library.parent().unwrap().display();
        cc.arg("-DLINKED").arg(&library).arg(format!("-Wl,-rpath,{folder}"));
    }
    if let Some(folder) = jdk.own_libraries() {
        let folder = folder.display();
        cc.arg(format!("-Wl,-I,{folder}/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,{folder}"));
        cc.arg("-Wl,--allow-shlib-undefined");
    }
    run(&mut cc).success();
    java.launcher([program, library])
}

#[test]
fn every_way_in_gives_the_census_of_jcmd() {
    for jdk in common::lts() {
        // JDK 8's jcmd cannot load an agent.
        for way in ["agentpath", "preload", "attach"]
            .into_iter()
            .chain((jdk.release > 8).then_some("jcmd"))
        {
            let java = planted(&jdk).flags(["-XX:MarkSweepDeadRatio=0", "-Xshare:off"]);
            let mut jvm = ready(match way {
                "agentpath" => java.agent("file=a.hks"),
                "preload" => preloaded(java, "file=a.hks"),
                _ => java,
            });
            if way == "attach" {
                command("attach", &jvm, &["--file", &jvm.file("a.hks")]);
            } else if way == "jcmd" {
                jvm.jcmd(&format!("JVMTI.agent_load {} \"file=a.hks\"", agent_path().display()));
            }
            let theirs = jvm.jcmd("GC.class_histogram");
            let ours = command("histo", &jvm, &[]);
            assert_eq!(rows(&ours), rows(&theirs), "{way} on {jdk}");
            jvm.finish().assert_quiet();
            assert!(!exact_censuses(&jvm.file("a.hks")).is_empty());
        }
    }
}

/// Instances, bytes and name of each class, in one order.
fn rows(histogram: &str) -> Vec<Vec<&str>> {
    let lines = histogram.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let lines = lines.filter(|words| words.len() >= 4 && words[0].ends_with(':'));
    let mut rows: Vec<_> = lines.map(|words| words[1..4].to_vec()).collect();
    rows.sort();
    assert!(rows.len() > 100, "{histogram}");
    rows
}

#[test]
fn a_collection_in_the_first_line_is_on_disk_however_the_jvm_ends() {
    for jdk in old_and_new() {
        for end in ["return", "exit 3", "halt 3", "signal"] {
            let mut jvm = ready(planted(&jdk).agent("file=a.hks").args(["gc"]));
            let socket = socket_of(&jvm);
            assert!(socket.exists());
            match end {
                "return" => {}
                "signal" => jvm.signal(libc::SIGTERM),
                _ => jvm.send(end),
            }
            assert_eq!(jvm.finish().complaints(), [""; 0]);
            assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 1, "{end} on {jdk}");
            assert!(!socket.exists(), "{end} on {jdk}");
        }
    }
}

#[test]
fn agentpath_preloading_and_doctor_agree_on_the_probes() {
    let all: Vec<_> = hookspot::probes::kinds::KINDS.iter().map(|kind| kind.name).collect();
    let options = format!("probes={}", all.join("+"));
    for jdk in old_and_new() {
        let probes = [planted(&jdk).agent(&options), preloaded(planted(&jdk), &options)];
        let [flag, preload] = probes.map(|java| json("status", &ready(java), &[])["probes"].take());
        assert_eq!(flag, preload);
        let home = jdk.home.to_str().unwrap();
        let doctor =
            hookspot(["doctor", home, "--json", "--", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=1"])
                .json();
        for name in &all {
            assert_eq!(
                named(&doctor["probes"], name)["works"],
                named(&flag, name)["on"],
                "{doctor}"
            );
        }
        for kind in
            hookspot::probes::kinds::KINDS.iter().filter(|kind| kind.early || kind.name == "heap")
        {
            assert_eq!(named(&preload, kind.name)["on"], true, "{preload}");
        }
    }
}

#[test]
fn preloading_leaves_other_processes_alone() {
    let dir = tempfile::tempdir().unwrap();
    // The shell counts for itself: a pipeline would see the pipe that its parent has yet to close.
    let script =
        "env | sort; set /proc/$$/task/* /proc/$$/fd/*; echo $#; grep ^Sig[BIC] /proc/self/status";
    let [plain, preloaded] = ["".into(), agent_path()].map(|library| {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", script])
            .env("LD_PRELOAD", &library)
            .env("HOOKSPOT_OPTIONS", "bad,strict");
        let output = run(shell.current_dir(dir.path()));
        assert_eq!(output.stderr, "");
        output.success().replace(&format!("LD_PRELOAD={}", library.display()), "")
    });
    assert_eq!(plain, preloaded);
    assert_eq!(names_in(dir.path()), [""; 0]);
}

#[test]
fn preloading_stands_aside_while_a_cds_archive_is_dumped() {
    for jdk in common::releases(&[17, 25]) {
        let dump = "-XX:ArchiveClassesAtExit=a.jsa";
        let java = || preloaded(jdk.main_class("-version").classpath(""), "file=a.hks");
        for java in [java().flag(dump), java().env("JAVA_TOOL_OPTIONS", dump)] {
            let mut jvm = java.start();
            let output = jvm.finish();
            assert!(output.status.success() && output.complaints().len() == 1, "{output}");
            assert_has(&output.stderr, "dumps a CDS archive");
        }
    }
}

#[test]
fn preloading_works_through_a_script_and_a_child_has_its_own_recording() {
    for jdk in old_and_new() {
        let java =
            preloaded(planted(&jdk), "file=a.hks").under(["sh", "-c", "\"$@\"; exit $?", "sh"]);
        let mut jvm = ready(java);
        assert_eq!(jvm.ask("env JAVA_TOOL_OPTIONS"), "null");
        assert_eq!(jvm.ask("child"), "0");
        jvm.ask("gc");
        jvm.ask("gc");
        assert_eq!(jvm.finish().stderr, "");
        assert_eq!(recordings_in(&jvm), ["a.1.hks", "a.hks"]);
        assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 2);
        assert_eq!(exact_censuses(&jvm.file("a.1.hks")).len(), 1);
    }
}

#[test]
fn preloading_and_attach_work_in_a_program_that_embeds_the_jvm() {
    for jdk in old_and_new() {
        for (linked, preload) in [(true, true), (false, true), (false, false)] {
            let java = embedded(&jdk, linked);
            let mut jvm = ready(if preload { preloaded(java, "file=a.hks") } else { java });
            command("attach", &jvm, &["--file", &jvm.file("a.hks")][..if preload { 0 } else { 2 }]);
            jvm.ask("gc");
            jvm.finish().assert_quiet();
            assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 1);
        }
    }
}

#[test]
fn loading_twice_is_harmless_even_from_another_copy() {
    let java = planted(&any_jdk()).agent("file=a.hks").agent("file=b.hks");
    let copy = java.dir().join("copy.so");
    fs::copy(agent_path(), &copy).unwrap();
    let java = java.flag(format!("-agentpath:{}=file=c.hks", copy.display()));
    let mut jvm = ready(preloaded(java, "file=d.hks"));
    for library in [agent_path(), copy] {
        let reply = jvm.jcmd(&format!("JVMTI.agent_load {} \"file=e.hks\"", library.display()));
        assert_has(&reply, "return code: 0");
    }
    command("attach", &jvm, &[]);
    assert_has(hookspot(["attach", &jvm.pid(), "--detail", "refs"]).failure(), "already");
    jvm.ask("gc");
    common::wait_for("one agent", || {
        (agent_threads(jvm.id()) == ["hookspot-ctl", "hookspot-writer"]).then_some(())
    });
    jvm.finish().assert_quiet();
    assert_eq!(recordings_in(&jvm), ["a.hks"]);
    assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 1);
}

#[test]
fn a_jvm_that_records_nothing_leaves_no_file() {
    for jdk in old_and_new() {
        let mut jvm = ready(planted(&jdk).with_file("made.hks", "").agent("file=app.hks"));
        for file in ["app.hks", "made.hks"] {
            let flag = format!("-agentpath:{}=file={file}", common::agent_path().display());
            let mut keytool = std::process::Command::new(jdk.tool("keytool"));
            keytool.arg("-help").env("JAVA_TOOL_OPTIONS", flag).current_dir(jvm.dir());
            common::run(&mut keytool).assert_quiet();
        }
        assert_eq!(recordings_in(&jvm), ["app.hks", "made.hks"]);
        assert_eq!(fs::read(jvm.file("made.hks")).unwrap(), b"");

        command("detach", &jvm, &[]);
        assert_eq!(recordings_in(&jvm), ["made.hks"]);
        command("attach", &jvm, &["--file", &jvm.file("app.hks")]);
        jvm.ask("gc");
        jvm.finish().assert_quiet();
        assert_eq!(exact_censuses(&jvm.file("app.hks")).len(), 1);
    }
}
