//! Attaching where it cannot work harms nothing, and says why.

use std::process::{Command, Stdio};

use crate::ways_in::embedded;
use crate::*;

#[track_caller]
fn assert_refused(jvm: &mut Jvm, cause: &str) {
    assert_has(hookspot(["attach", &jvm.pid()]).failure(), cause);
    let output = jvm.finish();
    output.assert_quiet();
    assert!(!output.stdout.contains("Full thread dump"), "it was signalled: {output}");
    assert!(!std::path::Path::new(&format!("/tmp/.attach_pid{}", jvm.id())).exists());
}

#[test]
fn a_process_that_is_no_jvm_lives_on() {
    let mut cat = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let pid = cat.id().to_string();
    for name in ["attach", "snapshot", "doctor", "status", "detach", "histo"] {
        assert_has(hookspot([name, &pid]).failure(), "is not a JVM");
    }
    assert!(cat.wait().unwrap().success());
    // No pid is this large, and 0 would mean the whole process group to `kill`.
    for pid in ["4194305", "0"] {
        assert_has(hookspot(["attach", pid]).failure(), "there is no process");
    }
}

/// Starts `pretender.c`, built by `compiler`, on the head of a real `libjvm.so` that is made out to be
/// for the ELF `machine`.
fn pretender(compiler: &str, machine: u16) -> Jvm {
    let (jdk, mut head) = (any_jdk(), [0; 64]);
    std::io::Read::read_exact(&mut fs::File::open(jdk.libjvm()).unwrap(), &mut head).unwrap();
    head[18..20].copy_from_slice(&machine.to_le_bytes());
    let java = jdk.main_class("None").with_file("libjvm.so", head);
    let [program, library] = ["pretender", "libjvm.so"].map(|name| java.dir().join(name));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/native/pretender.c");
    common::run(Command::new(compiler).args([source, "-o"]).arg(&program)).success();
    ready(java.launcher([program, library]))
}

#[test]
fn a_jvm_on_musl_or_for_another_processor_is_not_signalled() {
    use goblin::elf::header::{EM_AARCH64, EM_RISCV, EM_X86_64};
    if common::which("musl-gcc").is_none() {
        return common::skip("musl-gcc is missing");
    }
    let ours = hookspot::arch::ELF_MACHINE;
    let other = if ours == EM_X86_64 { (EM_AARCH64, "aarch64") } else { (EM_X86_64, "x86-64") };
    for (compiler, machine, cause) in [
        ("musl-gcc", ours, "it runs on musl".into()),
        ("gcc", other.0, format!("use the build for {}", other.1)),
        ("gcc", EM_RISCV, "it is a JVM for RISCV".into()),
    ] {
        let mut jvm = pretender(compiler, machine);
        for name in ["attach", "snapshot", "doctor", "why"] {
            let output = hookspot([name, &jvm.pid()]);
            assert_has(output.failure(), &cause);
            assert_has(output.failure(), "`hookspot why FILE` reads");
        }
        assert_eq!(jvm.finish().success(), "ready\n");
    }
    // The same program is signalled if nothing is amiss.
    let mut jvm = pretender("gcc", ours);
    assert_has(hookspot(["attach", &jvm.pid()]).failure(), "did not begin to listen");
    jvm.expect("signalled");
}

#[test]
fn a_jvm_with_attach_disabled_is_not_signalled() {
    const FLAG: &str = "-XX:+DisableAttachMechanism";
    for jdk in old_and_new() {
        for java in [
            planted(&jdk).with_file("flags", &FLAG[4..]).flag("-XX:Flags=flags"),
            planted(&jdk).flags([FLAG, "-Xrs"]),
            planted(&jdk).flag("-XX:-UsePerfData").env("JAVA_TOOL_OPTIONS", FLAG),
        ] {
            assert_refused(&mut ready(java), "DisableAttachMechanism; start it with -agentpath");
        }
    }
    if let Some(jdk) = common::jdk(25) {
        let mut jvm = ready(planted(&jdk).flag("-XX:-EnableDynamicAgentLoading"));
        assert_refused(&mut jvm, "EnableDynamicAgentLoading; start it with -agentpath");
    }
}

#[test]
fn xrs_is_attached_to_by_its_socket_and_never_signalled() {
    let mut socketless = Vec::new();
    for jdk in old_and_new() {
        let mut jvm = ready(planted(&jdk).flag("-Xrs"));
        command("attach", &jvm, &[]);
        command("detach", &jvm, &[]);
        jvm.ask("ping");
        socketless.extend([jvm, ready(embedded(&jdk, false).flag("-Xrs").env("QUITS", "1"))]);
    }
    for jvm in &socketless {
        let socket = format!("/tmp/.java_pid{}", jvm.id());
        common::wait_for("the attach socket", || fs::remove_file(&socket).ok());
    }
    // A program with a handler of its own, which has loaded the library and made no VM yet.
    socketless.push(ready(embedded(&any_jdk(), false).env("QUITS", "1").env("IDLE", "1")));
    std::thread::scope(|scope| {
        for jvm in &mut socketless {
            scope.spawn(|| assert_refused(jvm, "still starting, or runs with -Xrs"));
        }
    });
}

#[test]
fn a_jvm_that_is_starting_is_waited_for() {
    for jdk in old_and_new() {
        for delay in [0, 5, 20, 50] {
            let mut jvm = planted(&jdk).start();
            // Not a wait for anything: it only varies the moment.
            std::thread::sleep(std::time::Duration::from_millis(delay));
            let output = hookspot(["attach", &jvm.pid(), "--file", &jvm.file("a.hks")]);
            jvm.expect("ready");
            if !output.status.success() {
                assert!(
                    ["not yet", "try again"].iter().any(|it| output.stderr.contains(it)),
                    "{output}"
                );
                command("attach", &jvm, &["--file", &jvm.file("a.hks")]);
            }
            jvm.ask("gc");
            jvm.finish().assert_quiet();
            assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 1);
        }
    }
}

#[test]
fn a_stopped_jvm_a_thread_and_a_jvm_without_the_agent_are_told_apart() {
    let mut jvm = ready(planted(&any_jdk()));
    for name in ["status", "hooks", "detach", "list"] {
        assert_has(hookspot([name, &jvm.pid()]).failure(), "has no hookspot agent");
    }
    let thread =
        names_in(format!("/proc/{}/task", jvm.id())).into_iter().find(|it| *it != jvm.pid());
    assert_has(hookspot(["attach", &thread.unwrap()]).failure(), "is a thread of process");

    jvm.signal(libc::SIGSTOP);
    let status = format!("/proc/{}/status", jvm.id());
    common::wait_for("the stop", || fs::read_to_string(&status).unwrap().find("(stopped)"));
    let output = hookspot(["attach", &jvm.pid()]);
    jvm.signal(libc::SIGCONT);
    assert_has(output.failure(), "is stopped");
    jvm.finish().assert_quiet();
}
