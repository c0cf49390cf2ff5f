//! Disks that are full, read-only or hung, and recordings that are taken away.

use std::process::Command;

use crate::*;

/// Runs `script`, and then the JVM, in namespaces of their own. `kinds` are flags of `unshare`.
fn unshared(java: Java, kinds: &[&str], script: &str) -> Option<Java> {
    let unshare = [&["unshare", "--map-root-user", "--mount"], kinds].concat();
    let works = Command::new("unshare").args(&unshare[1..]).arg("true").status();
    if !works.is_ok_and(|status| status.success()) {
        common::skip("real disks and containers, as this user cannot make namespaces");
        return None;
    }
    let script = format!("set -e; {script}; exec \"$@\"");
    Some(java.under(unshare.iter().chain(&["sh", "-c", &script, "sh"])))
}

/// Collects until a write fails, and gives the reason.
fn await_failure(jvm: &mut Jvm) -> String {
    wait_for("a write to fail", || {
        jvm.ask("gc");
        status(jvm)["recording_failure"].as_str().map(Into::into)
    })
}

#[test]
fn a_full_disk_loses_what_does_not_fit_and_recording_resumes() {
    let java = churn(&any_jdk(), "file=disk/a.hks,detail=holders");
    let script = "mkdir disk; mount -t tmpfs -o size=1m tmpfs disk";
    let Some(java) = unshared(java, &[], script) else { return };
    let mut jvm = ready(java);
    let inside = |name| format!("/proc/{}/cwd/disk/{name}", jvm.id());
    let (recording, ballast) = (inside("a.hks"), inside("ballast"));
    collect(&mut jvm);
    assert!(fs::write(&ballast, vec![1; 1 << 20]).is_err());
    assert_has(&await_failure(&mut jvm), "No space left");
    assert_has(hookspot(["snapshot", &jvm.pid()]).failure(), "No space left");
    let before = whole_censuses(&recording);
    assert_eq!(before[0], 1);

    fs::remove_file(ballast).unwrap();
    collect(&mut jvm);
    assert_eq!(status(&jvm)["recording_failure"], Value::Null);
    assert_eq!(whole_censuses(&recording).len(), before.len() + 1);
    assert_one_line(&survives(&mut jvm), "No space left");
}

#[test]
fn a_disk_that_is_full_or_read_only_from_the_start_turns_the_probes_off() {
    let full = "size=4k tmpfs disk; head -c 4096 /dev/zero > disk/ballast";
    for (mount, reason) in [("ro tmpfs disk", "Read-only file system"), (full, "No space left")] {
        let java = churn(&any_jdk(), &format!("file=disk/a.hks,{ALL_PROBES}"));
        let script = format!("mkdir disk; mount -t tmpfs -o {mount}");
        let Some(java) = unshared(java, &[], &script) else { return };
        let mut jvm = ready(java);
        assert_has(&await_off(&jvm, "heap"), reason);
        assert_one_line(&survives(&mut jvm), reason);
    }
}

/// As ext4 does after an error. A mount with a file open for writing cannot be made read-only.
#[test]
fn a_disk_that_turns_read_only_keeps_what_it_has() {
    let (mut jvm, plan) = with_shim(churn(&any_jdk(), ""));
    collect(&mut jvm);
    plan.begin(Fault::new(WRITE | RENAME, Effect::Fail(libc::EROFS)));
    assert_has(&await_failure(&mut jvm), "Read-only file system");
    assert_one_line(&survives(&mut jvm), "Read-only file system");
    assert_eq!(whole_censuses(jvm.file("a.hks")), [1]);
}

#[test]
fn a_limit_on_file_size_does_not_signal_the_jvm_to_death() {
    let java = churn(&any_jdk(), "detail=holders").under(["prlimit", "--fsize=100000"]);
    let mut jvm = ready(java);
    assert_has(&await_failure(&mut jvm), "File too large");
    survives(&mut jvm);
    assert!(!whole_censuses(jvm.file("a.hks")).is_empty());
}

#[test]
fn a_hung_disk_holds_up_no_collection_no_client_and_no_exit() {
    let (mut jvm, plan) = with_shim(churn(&any_jdk(), ""));
    collect(&mut jvm);
    plan.begin(Fault::new(WRITE, Effect::Hang).only(1));
    jvm.ask("gc");
    plan.await_strike();
    (0..10).for_each(|_| drop(jvm.ask("gc")));
    assert_eq!(probe(&jvm, "heap")["on"], true);
    assert_eq!(whole_censuses(jvm.file("a.hks")), [1]);

    // One census was being written and four have waited. The other six are marked as lost.
    plan.end();
    wait_for("the writer", || (status(&jvm)["last_census"]["number"] == 6).then_some(()));
    let list = hookspot(["list", &jvm.pid()]);
    assert_eq!(list.success().matches("the disk was too slow").count(), 6, "{list}");

    plan.begin(Fault::new(WRITE, Effect::Hang));
    assert_eq!(survives(&mut jvm), [""; 0]);
    assert!(plan.has_struck());
    assert_eq!(whole_censuses(jvm.file("a.hks")).len(), 6);
}

#[test]
fn a_disk_that_hangs_from_the_start_does_not_stop_the_start() {
    let (java, plan) = Plan::preload(churn(&any_jdk(), ""));
    plan.begin(Fault::new(WRITE, Effect::Hang));
    let mut jvm = ready(java);
    plan.await_strike();
    jvm.ask("gc");
    plan.end();
    assert_eq!(survives(&mut jvm), [""; 0]);
    assert_eq!(whole_censuses(jvm.file("a.hks")), [1, 2]);
}

#[test]
fn a_pipe_in_place_of_a_file_does_not_stop_the_start() {
    for option in ["file", "table", "config", "symbols"] {
        let java = churn(&old_and_new()[0], &format!("{option}=pipe"));
        common::run(Command::new("mkfifo").arg(java.dir().join("pipe"))).success();
        let lines = survives(&mut ready(java));
        if option != "symbols" {
            assert_one_line(&lines, "not a regular file");
        }
    }
}

#[test]
fn a_recording_that_is_deleted_or_rotated_starts_anew() {
    let java = churn(&any_jdk(), "file=logs/a.hks,probes=heap+touched");
    fs::create_dir(java.dir().join("logs")).unwrap();
    let mut jvm = ready(java);
    let [folder, file, moved, copy] =
        ["logs", "logs/a.hks", "moved", "copy"].map(|it| jvm.file(it));
    collect(&mut jvm);
    fs::rename(&file, &moved).unwrap();
    collect(&mut jvm);
    assert_eq!((censuses(&moved), censuses(&file)), (vec![1], vec![2]));

    fs::remove_file(&file).unwrap();
    collect(&mut jvm);
    assert_eq!(censuses(&file), [3]);
    assert_has(hookspot(["touched", &jvm.pid()]).success(), "Churn.main");

    // As logrotate's copytruncate does.
    fs::copy(&file, &copy).unwrap();
    fs::File::create(&file).unwrap();
    collect(&mut jvm);
    assert_eq!((censuses(&copy), censuses(&file)), (vec![3], vec![4]));

    fs::rename(&folder, jvm.file("old")).unwrap();
    assert_has(&await_failure(&mut jvm), "No such file");
    fs::create_dir(&folder).unwrap();
    collect(&mut jvm);
    assert_one_line(&survives(&mut jvm), "No such file");
    assert_eq!(whole_censuses(&file), [5, 6]);
}

#[test]
fn a_container_that_is_restarted_as_pid_1_keeps_its_earlier_recordings() {
    let volume = tempfile::tempdir().unwrap();
    let options = format!("file={}/hookspot-%p.hks", volume.path().display());
    let names = ["hookspot-1.hks", "hookspot-1.1.hks", "hookspot-1.2.hks"];
    let mut earlier = Vec::new();
    for (life, name) in names.into_iter().enumerate() {
        // Its counters would be in /tmp under the same name as those of any other pid 1.
        let java = churn(&any_jdk(), &options).flag("-XX:+PerfDisableSharedMem");
        let kinds = ["--pid", "--kill-child", "--mount-proc"];
        let Some(java) = unshared(java, &kinds, "test $$ = 1") else { return };
        let (mut jvm, path) = (ready(java), volume.path().join(name));
        jvm.ask("gc");
        wait_for("a census", || (censuses(&path) == [1]).then_some(()));
        let recording = Recording::open(&path).unwrap();
        assert_eq!(recording.origin().unwrap().pid, 1);
        if life == 1 {
            jvm.finish().assert_quiet();
        } else {
            // That leaves its socket behind, and the next may get a namespace of the same number.
            jvm.signal(libc::SIGKILL);
            assert_eq!(jvm.finish().complaints(), [""; 0]);
        }
        earlier.push((fs::read(&path).unwrap(), path));
        earlier.iter().for_each(|(bytes, path)| assert!(fs::read(path).unwrap() == *bytes));
    }
}
