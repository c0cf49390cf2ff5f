//! Users' own hooks: `table=` and `hookspot trace`.

use std::process::Stdio;

use crate::switching::Memory;
use crate::*;

const HUMONGOUS: &str = "G1CollectedHeap::humongous_obj_allocate";

#[test]
fn a_users_rows_count_and_time() {
    let table = format!(
        "[[hook]]\nname = 'collections'\nfunction = 'JVM_GC'\ngroup = 'mine'\n\n\
         [[hook]]\nname = 'humongous'\nfunction = '{HUMONGOUS}'\naction = 'time'\n"
    );
    for jdk in old_and_new() {
        let java = planted(&jdk).flag("-Xmx256m").with_file("own.toml", &table);
        let mut jvm = ready(java.agent("probes=none,table=own.toml"));
        let hits = |jvm: &Jvm, name| named(&json("hooks", jvm, &[])["hooks"], name)["hits"].clone();
        jvm.ask("humongous 5");
        jvm.ask("gc");
        assert_eq!([hits(&jvm, "humongous"), hits(&jvm, "collections")], [5, 1]);
        assert_eq!(
            named(&json("hooks", &jvm, &[])["timings"], "humongous")["latency"]["returned"],
            5
        );
        assert_has(&command("hooks", &jvm, &[]), "mean ");

        for (count, name) in (2..).zip(["collections", "mine", "user"]) {
            command("disable", &jvm, &[name]);
            jvm.ask("gc");
            command("enable", &jvm, &[name]);
            jvm.ask("gc");
            assert_eq!(hits(&jvm, "collections"), count, "{name}");
        }
        assert_has(hookspot(["enable", &jvm.pid(), "yours"]).failure(), "nothing is called");
        jvm.finish().assert_quiet();
        assert_eq!(recordings_in(&jvm), [""; 0]);
    }
}

#[test]
fn trace_counts_exactly_and_leaves_nothing_however_it_ends() {
    for jdk in old_and_new() {
        let mut jvm = ready(planted(&jdk).flag("-Xmx256m"));
        let before = Memory::of(&jvm);
        for signal in [libc::SIGINT, libc::SIGKILL] {
            let mut trace = common::hookspot_command();
            trace.args(["trace", &jvm.pid(), HUMONGOUS, "--duration", "1h", "--json"]);
            let trace = trace.stdout(Stdio::piped()).spawn().unwrap();
            common::wait_for("the detour", || (!before.is_restored(&jvm)).then_some(()));
            // The jump is in; the agent arms it before it next sleeps.
            common::wait_for("the trace to run", || is_tracing(&jvm).then_some(()));
            jvm.ask("humongous 7");
            // SAFETY: a plain system call, aimed at our own child, which has not been reaped.
            unsafe { libc::kill(trace.id() as i32, signal) };
            let output = trace.wait_with_output().unwrap();
            if signal == libc::SIGINT {
                let report: Value = serde_json::from_slice(&output.stdout).unwrap();
                let traced = &report["functions"][0];
                assert_eq!([&traced["calls"], &traced["latency"]["returned"]], [7, 7], "{report}");
                assert!(traced["latency"]["max_ns"].as_u64() > Some(0));
            }
            common::wait_for("the agent to leave", || {
                agent_threads(jvm.id()).is_empty().then_some(())
            });
            assert!(before.is_restored(&jvm));
        }
        jvm.finish().assert_quiet();
        assert_eq!(recordings_in(&jvm), [""; 0]);
    }
}

/// Whether a client's thread waits in `poll`, as it does only while a trace runs.
fn is_tracing(jvm: &Jvm) -> bool {
    names_in(format!("/proc/{}/task", jvm.id())).iter().any(|task| {
        let read = |file| fs::read_to_string(format!("/proc/{}/task/{task}/{file}", jvm.id()));
        // An emulated aarch64 has only `ppoll`.
        let poll = if common::emulated().is_some() { libc::SYS_ppoll } else { libc::SYS_poll };
        read("comm").is_ok_and(|name| name == "hookspot-client\n")
            && read("syscall").is_ok_and(|call| call.starts_with(&format!("{poll} ")))
    })
}

#[test]
fn trace_hooks_many_functions_of_a_busy_jvm_and_says_what_it_refuses() {
    for jdk in old_and_new() {
        let mut jvm = ready(planted(&jdk).agent("file=a.hks"));
        jvm.ask("busy 8");
        let patterns = ["G1CollectedHeap::c*", "SafepointSynchronize::*", "JVM_I*", "Runtime1::*"];
        let report = common::wait_for("calls", || {
            let report = json("trace", &jvm, &[&patterns[..], &["--duration", "300ms"]].concat());
            (report["functions"][3]["calls"].as_u64() > Some(0)).then_some(report)
        });
        assert!(report["functions"].as_array().unwrap().len() > 30);
        for (pattern, cause) in [
            ("G1CollectedHeap::colect", "near names: G1CollectedHeap::collect("),
            ("G1*", "the limit is 256"),
            ("_Copy_arrayof_conjoint_jlongs", "cannot hook"),
            ("Universe::_collectedHeap", "it is not a function"),
        ] {
            assert_has(hookspot(["trace", &jvm.pid(), pattern]).failure(), cause);
        }
        jvm.finish().assert_quiet();
        assert!(!exact_censuses(&jvm.file("a.hks")).is_empty());
    }
}

#[test]
fn blocked_calls_notice_no_attach_trace_or_detach() {
    // Later releases retry every call that a signal interrupts.
    for jdk in common::releases(&[8, 9, 10]) {
        let mut jvm = ready(jdk.java("Blocked").flags(["-Xmx64m", "-XX:+UseG1GC"]));
        for (name, rest) in [
            ("trace", &["JVM_*", "--duration", "50ms"][..]),
            ("attach", &["--probes", "heap,compiles,inline-caches"]),
            ("detach", &[]),
        ] {
            command(name, &jvm, rest);
            assert_eq!(jvm.ask("ended"), "[]", "{jdk}, after {name}");
        }
        jvm.finish().assert_quiet();
    }
}

#[test]
fn a_terminal_is_shown_progress() {
    let jvm = ready(planted(&any_jdk()));
    let trace = format!("\"$HOOKSPOT\" trace {} JVM_GC --duration 300ms", jvm.pid());
    let mut script = std::process::Command::new("script");
    script.args(["-qec", &trace, "/dev/null"]).env("HOOKSPOT", env!("CARGO_BIN_EXE_hookspot"));
    let output = common::run(&mut script);
    assert_has(output.success(), "\rtracing 100%");
    assert_has(&output.stdout, "JVM_GC: no calls");
}
