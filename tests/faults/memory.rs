//! Native allocations that fail.

use crate::*;

const NO_MEMORY: Effect = Effect::Fail(libc::ENOMEM);

/// `count` numbers from 1 to `last`, closer together at the start.
fn spread(last: i64, count: i32) -> impl Iterator<Item = i64> {
    (0..count).map(move |step| (last as f64).powf(f64::from(step) / f64::from(count)) as i64)
}

#[test]
fn every_probe_stands_down_and_can_be_enabled_again() {
    for jdk in common::lts() {
        let (mut jvm, plan) = with_shim(churn(&jdk, &format!("{ALL_PROBES},detail=holders")));
        collect(&mut jvm);
        plan.begin(Fault::new(MALLOC | MMAP, NO_MEMORY));
        jvm.ask("load 20");
        jvm.ask("gc");
        // The agent answers from its reserve, however often it is asked.
        for probe in ALL_PROBES.trim_start_matches("probes=").split('+') {
            assert_has(&await_off(&jvm, probe), "out of native memory");
        }
        assert_eq!(hookspot(["hooks", &jvm.pid(), "--json"]).json()["hooks"], Value::Array(vec![]));
        plan.end();

        hookspot(["enable", &jvm.pid(), "heap"]).success();
        collect(&mut jvm);
        assert_one_line(&survives(&mut jvm), "every probe is off: the process ran out of native");
        assert_eq!(whole_censuses(jvm.file("a.hks")), [1, 2, 3], "{jdk}");
    }
}

#[test]
fn memory_may_run_out_at_any_point_of_a_census() {
    for (jdk, concurrent) in old_and_new().iter().zip([false, true]) {
        let java = churn(jdk, "detail=holders");
        let (mut jvm, plan) =
            with_shim(java.flags(concurrent.then_some("-XX:+ExplicitGCInvokesConcurrent")));
        // This counts the calls of one census, with its writing, and strikes none.
        plan.begin(Fault::new(MALLOC | MMAP, NO_MEMORY).from(i64::MAX).in_hooks());
        collect(&mut jvm);
        let in_hooks = plan.seen();
        for first in spread(in_hooks, 10).chain([in_hooks * 3 / 4, in_hooks + 50]) {
            plan.begin(Fault::new(MALLOC | MMAP, NO_MEMORY).from(first));
            wait_for("the fault to strike", || {
                jvm.ask("gc");
                plan.has_struck().then_some(())
            });
            await_off(&jvm, "heap");
            plan.end();
            hookspot(["enable", &jvm.pid(), "heap"]).success();
            collect(&mut jvm);
        }
        survives(&mut jvm);
        assert!(whole_censuses(jvm.file("a.hks")).len() >= 13);
    }
}

#[test]
fn a_table_that_cannot_be_mapped_costs_one_census() {
    let (mut jvm, plan) = with_shim(churn(&any_jdk(), ""));
    // The hooks for an `OutOfMemoryError` are due by now, and must not be what is struck.
    jvm.await_writer();
    plan.begin(Fault::new(MMAP, NO_MEMORY));
    jvm.ask("gc");
    plan.end();
    collect(&mut jvm);
    assert_has(hookspot(["list", &jvm.pid()]).success(), "out of native memory");
    assert_eq!(survives(&mut jvm), [""; 0]);
    assert_eq!(whole_censuses(jvm.file("a.hks")), [1, 2]);
}

#[test]
fn memory_may_run_out_at_any_point_of_the_start() {
    let jdk = old_and_new().remove(0);
    let start = |calls, first| {
        let (java, plan) = Plan::preload(churn(&jdk, ALL_PROBES));
        plan.begin(Fault::new(calls, NO_MEMORY).from(first));
        (ready(java), plan)
    };
    for (calls, count) in [(MALLOC | MMAP, 8), (MMAP, 5)] {
        let last = start(calls, i64::MAX).1.seen();
        for first in spread(last, count).chain([last / 2, last * 9 / 10]) {
            let (mut jvm, plan) = start(calls, first);
            plan.await_strike();
            let lines = survives(&mut jvm);
            assert!(!lines.is_empty(), "call {first} of {last} failed, and nothing was said");
            assert!(!lines.concat().contains("a bug"), "call {first} of {last}: {lines:#?}");
        }
    }
}

#[test]
fn an_attach_without_memory_fails_and_the_next_one_works() {
    let (mut jvm, plan) = with_shim(bare(&any_jdk()));
    let (pid, file) = (jvm.pid(), jvm.file("a.hks"));
    for first in [1, 2] {
        plan.begin(Fault::new(MALLOC | MMAP, NO_MEMORY).from(first));
        hookspot(["attach", &pid, "--file", &file, "--strict"]).failure();
        assert!(plan.has_struck());
    }
    plan.end();
    hookspot(["attach", &pid, "--file", &file]).success();
    collect(&mut jvm);
    survives(&mut jvm);
}
