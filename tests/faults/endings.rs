//! JVMs that end at the worst moment.

use std::os::unix::process::ExitStatusExt;

use crate::*;

/// Collects, one census at a time, until `fault` has killed the JVM. Gives how many were written.
fn collect_until_killed(jvm: &mut Jvm, plan: &Plan, fault: Fault) -> u64 {
    let (file, mut written) = (jvm.file("a.hks"), 0);
    // The start does not wait for a slow disk, and the header's write must not be the one struck.
    wait_for("the header", || Recording::open(&file).ok()?.origin().map(drop));
    plan.begin(fault);
    while !plan.has_struck() {
        assert!(written < 1000, "the fault never struck");
        // It may die before it answers.
        jvm.send("gc");
        written += wait_for("a census or the kill", || {
            let is_written = Recording::open(&file).unwrap().snapshots().len() as u64 > written;
            (is_written || plan.has_struck()).then_some(u64::from(is_written))
        });
    }
    wait_for("the end", || (!jvm.is_alive()).then_some(()));
    assert_eq!(jvm.finish().status.signal(), Some(libc::SIGKILL));
    written
}

#[test]
fn sigkill_in_the_middle_of_a_write_costs_that_record() {
    for write in [1, 4] {
        let (mut jvm, plan) = with_shim(churn(&any_jdk(), "detail=holders"));
        collect_until_killed(&mut jvm, &plan, Fault::new(WRITE, Effect::Kill).only(write));
        assert_eq!(censuses(jvm.file("a.hks")), Vec::from_iter(1..write as u64));
        assert_has(&Recording::open(jvm.file("a.hks")).unwrap().warnings().concat(), "cut short");
        if write > 1 {
            let histo = hookspot(["histo", &jvm.file("a.hks")]);
            assert_has(histo.success(), "Churn$Seed");
            assert_has(&histo.stderr, "cut short");
        }
    }
}

#[test]
fn sigkill_while_the_recording_is_thinned_costs_nothing() {
    let (mut jvm, plan) = with_shim(churn(&any_jdk(), "detail=holders,max-size=200K"));
    let written = collect_until_killed(&mut jvm, &plan, Fault::new(RENAME, Effect::Kill));
    assert!(written > 1);
    assert_eq!(whole_censuses(jvm.file("a.hks")), Vec::from_iter(1..=written));
}

/// Ends the JVM in one of three ways, lets `meanwhile` run, and checks the exit code.
fn end(jvm: &mut Jvm, way: usize, meanwhile: impl FnOnce()) {
    match way % 3 {
        0 => jvm.send("exit 7"),
        1 => jvm.send("halt 7"),
        _ => jvm.signal(libc::SIGTERM),
    }
    meanwhile();
    wait_for("the exit", || (!jvm.is_alive()).then_some(()));
    let output = jvm.finish();
    assert_eq!(output.status.code(), Some([7, 7, 143][way % 3]), "{output}");
    assert_eq!(output.complaints(), [""; 0]);
}

#[test]
fn exit_during_a_census() {
    for (way, jdk) in common::lts().iter().enumerate() {
        for (way, sign) in [(way, '+'), (way + 1, '-')] {
            let flag = format!("-XX:{sign}ExplicitGCInvokesConcurrent");
            let (mut jvm, plan) = with_shim(churn(jdk, "detail=holders").flag(flag));
            plan.begin(Fault::new(MALLOC, Effect::Hang).from(i64::MAX).in_hooks());
            collect(&mut jvm);
            // The next census stops halfway, until the JVM has been told to end.
            plan.begin(Fault::new(MALLOC, Effect::Hang).only(plan.seen() / 2).in_hooks());
            jvm.send("collect 1");
            plan.await_strike();
            end(&mut jvm, way, || {
                std::thread::sleep(std::time::Duration::from_millis(30));
                plan.end();
            });
            assert_eq!(censuses(jvm.file("a.hks"))[0], 1);
        }
    }
}

#[test]
fn exit_during_class_loading() {
    for (way, jdk) in common::lts().iter().enumerate() {
        let mut jvm = ready(churn(jdk, ALL_PROBES).flag("-XX:TieredStopAtLevel=4"));
        collect(&mut jvm);
        jvm.ask("churn 3 0");
        jvm.ask("collect 30");
        jvm.ask("load 50");
        end(&mut jvm, way, || {});
        assert_eq!(censuses(jvm.file("a.hks"))[0], 1);
        assert_has(hookspot(["touched", &jvm.file("a.hks")]).success(), "Churn$Plugin.run");
    }
}
