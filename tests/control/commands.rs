//! `run`, `doctor`, `ps` and `demo`.

use std::path::Path;
use std::process::Command;

use crate::*;

const HOOKSPOT: &str = env!("CARGO_BIN_EXE_hookspot");

#[test]
fn run_passes_on_options_signals_and_the_exit_code() {
    let config = "file = 'not this'\ndetail = 'refs'\n";
    let run = [HOOKSPOT, "run", "--config", "config.toml", "--file", "a, %%%p.hks", "--"];
    for wrapper in [&[][..], &["env"]] {
        let java = planted(&any_jdk()).with_file("config.toml", config).args(["gc"]);
        let mut jvm = ready(java.under(wrapper).under(run));
        if wrapper.is_empty() {
            jvm.send("exit 7")
        } else {
            jvm.signal(libc::SIGTERM)
        }
        common::wait_for("the exit", || (!jvm.is_alive()).then_some(()));
        assert_eq!(jvm.finish().status.code(), Some(if wrapper.is_empty() { 7 } else { 143 }));
        assert_eq!(exact_censuses(&jvm.file(&format!("a, %{}.hks", jvm.id()))).len(), 1);
        assert!(jvm.dir().join(format!("a, %{}.g1.hkg", jvm.id())).exists());
    }
    assert_has(hookspot(["run", "--max-size", "big", "--", "java"]).failure(), "is no size");
    assert_has(hookspot(["run", "--", "/none/java"]).failure(), "cannot run /none/java");
}

#[test]
fn doctor_finds_the_heap_probe_working_on_every_jdk() {
    for jdk in common::jdks() {
        let dir = tempfile::tempdir().unwrap();
        let mut doctor = common::hookspot_command();
        doctor.args(["doctor", "--json", "--", "-XX:+UseG1GC"]).env("JAVA_HOME", &jdk.home);
        let output = common::run(doctor.current_dir(dir.path()));
        let diagnosis = output.json();
        assert_eq!(
            [&diagnosis["release"], &diagnosis["collector"]],
            [&jdk.release.into(), &Value::from("G1")]
        );
        let heap = named(&diagnosis["probes"], "heap");
        assert!(heap["works"] == true && heap["hooks"].as_u64() > Some(0), "{output}");
        assert_eq!(names_in(dir.path()), [""; 0]);
    }
    assert_has(hookspot(["doctor", "/proc"]).failure(), "no bin/java");
    let home = any_jdk().home.display().to_string();
    assert_has(
        hookspot(["doctor", &home, "--", "-XX:+Nonsense"]).failure(),
        "Unrecognized VM option",
    );
}

#[test]
fn doctor_leaves_a_running_agent_as_it_is() {
    let mut jvm = ready(planted(&any_jdk()).agent("file=a.hks"));
    let before = json("status", &jvm, &[]);
    assert_eq!(named(&json("doctor", &jvm, &[])["probes"], "marking")["works"], true);
    assert_eq!(json("status", &jvm, &[]), before);
    jvm.ask("gc");
    jvm.finish().assert_quiet();
    assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 1);
}

#[test]
fn ps_shows_which_jvms_have_the_agent() {
    let jvms = [planted(&any_jdk()).args(["secret"]), planted(&any_jdk()).agent("")].map(ready);
    let listed = hookspot(["ps", "--json"]).json();
    for (jvm, has_agent) in jvms.iter().zip([false, true]) {
        let row = listed.as_array().unwrap().iter().find(|row| row["pid"] == jvm.id()).unwrap();
        assert!(row["agent"] == has_agent && row["main"] == "Planted", "{row}");
    }
    assert!(!Path::new(&format!("/tmp/.java_pid{}", jvms[0].id())).exists());
}

#[test]
fn demo_shows_why_and_hunt_and_names_its_leak() {
    let dir = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        for jdk in old_and_new() {
            for collector in ["Serial", "G1"] {
                let file = format!("{}/{}-{collector}.hks", dir.path().display(), jdk.release);
                let (home, flag) = (jdk.home.clone(), format!("-XX:+Use{collector}GC"));
                scope.spawn(move || {
                    let output =
                        hookspot(["demo", home.to_str().unwrap(), "--file", &file, "--", &flag]);
                    output.assert_quiet();
                    let (why, hunt) = output.stdout.split_once("$ hookspot hunt ").unwrap();
                    for part in [
                        "$ hookspot why ",
                        "a concurrent cycle",
                        "* static Shop.catalogue",
                        "20,000 x Shop$Session",
                    ] {
                        assert_has(why, part);
                    }
                    assert_has(hunt, "* static Shop.sessions");
                    assert_has(hunt, "(Shop.java:");
                    assert!(!hunt.contains("Shop.catalogue"), "{output}");
                    assert!(!hunt.contains("--allow-pause"), "{output}");
                    assert_has(hookspot(["leaks", &file]).success(), "Shop.sessions");
                });
            }
        }
    });
}

#[test]
fn the_demos_classes_are_those_of_its_source() {
    let Some(jdk) = common::jdk(8) else { return };
    let (dir, demo) = (
        tempfile::tempdir().unwrap(),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("src/cli/live/demo"),
    );
    common::run(
        Command::new(jdk.tool("javac")).arg("-d").arg(dir.path()).arg(demo.join("Shop.java")),
    )
    .success();
    for class in names_in(dir.path()) {
        assert!(
            fs::read(dir.path().join(&class)).unwrap() == fs::read(demo.join(&class)).unwrap(),
            "{class}"
        );
    }
}
