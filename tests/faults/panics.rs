//! Panics in probes. Reading the clock panics if the C library refuses it, which the shim does.

use crate::*;

fn panic_at(number: i64) -> Fault {
    Fault::new(CLOCK, Effect::Fail(libc::EINVAL)).only(number).in_hooks()
}

#[test]
fn a_panic_in_a_collection_turns_off_that_probe_alone() {
    for jdk in old_and_new() {
        for flag in ["-XX:-ExplicitGCInvokesConcurrent", "-XX:+ExplicitGCInvokesConcurrent"] {
            let java = churn(&jdk, "probes=heap+compiles,detail=holders").flag(flag);
            let (mut jvm, plan) = with_shim(java);
            plan.begin(panic_at(i64::MAX));
            collect(&mut jvm);
            // One is in the pause that starts the collection. In a cycle, the next is in the walk,
            // which is holding safepoints off.
            let places = plan.seen().min(2);
            assert!(places > 0);
            for place in 1..=places {
                plan.begin(panic_at(place));
                jvm.ask("gc");
                assert_has(&await_off(&jvm, "heap"), "a bug in hookspot");
                assert_eq!(probe(&jvm, "compiles")["on"], true);
                jvm.ask("gc");
                hookspot(["enable", &jvm.pid(), "heap"]).success();
                collect(&mut jvm);
            }
            let lines = survives(&mut jvm);
            assert_eq!(lines.len() as i64, places, "{lines:#?}");
            lines.iter().for_each(|line| assert_has(line, "the heap probe is off: a bug"));
            assert!(whole_censuses(jvm.file("a.hks")).len() as i64 > places);
        }
    }
}

#[test]
fn a_panic_on_a_java_thread_leaves_the_call_and_the_other_probes_alone() {
    let table = "[[hook]]\nname = 'hash'\nfunction = 'JVM_IHashCode'\naction = 'time'\n";
    // Before the hooked function, and after it.
    for place in [1, 2] {
        let java = churn(&any_jdk(), "table=own.toml").with_file("own.toml", table).flag("-Xint");
        let (mut jvm, plan) = with_shim(java);
        let hash = jvm.ask("hash");
        plan.begin(panic_at(place));
        assert_eq!(jvm.ask("hash"), hash);
        assert_has(&await_off(&jvm, "user"), "a bug in hookspot");
        collect(&mut jvm);
        assert_one_line(&survives(&mut jvm), "the user probe is off");
        assert_eq!(whole_censuses(jvm.file("a.hks")), [1, 2]);
    }
}
