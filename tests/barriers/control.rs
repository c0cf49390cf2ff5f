//! Pausing, switching hooks, detaching, and the counters in PerfData.

use crate::common::{self, hookspot};
use crate::stores::*;

#[test]
fn code_compiled_during_a_pause_counts_after_it() {
    for jdk in common::releases(&[8, 21, 25]) {
        let mut jvm = start(java(&jdk, Tier::Tiered));
        hookspot(["disable", &jvm.pid(), "barriers"]).success();
        for kind in ["young-far", "copy"] {
            assert_eq!(measure(&mut jvm, kind, THREADS, STORES), NOTHING);
        }
        assert_eq!(hookspot(["barriers", &jvm.pid(), "--json"]).json()["paused"], true);
        hookspot(["enable", &jvm.pid(), "barriers"]).success();
        check(&mut jvm, "young-far", STORES, YOUNG_FAR);
        check(&mut jvm, "copy", STORES, COPY);
        jvm.finish().assert_quiet();
    }
}

#[test]
fn counts_are_marked_once_a_hook_has_been_off() {
    let Some(jdk) = common::jdk(17) else { return };
    let mut jvm = start(java(&jdk, Tier::Tiered));
    for command in ["disable", "enable"] {
        hookspot([command, &jvm.pid(), "barriers-c2"]).success();
        jvm.ask(&format!("crowded 1 {STORES}"));
        jvm.ask("");
        assert!(hookspot(["barriers", &jvm.pid()]).success().contains("INEXACT: a hook was"));
    }
    jvm.finish().success();
}

#[test]
fn generated_code_runs_on_after_a_detach_and_the_counts_stand() {
    for jdk in common::releases(&[8, 25]) {
        let mut jvm = start(java(&jdk, Tier::Tiered));
        check(&mut jvm, "young-far", STORES, YOUNG_FAR);
        check(&mut jvm, "copy", STORES, COPY);
        hookspot(["detach", &jvm.pid()]).success();
        let last = read(&jvm.file("a.hks"));
        assert!(last[0] > THREADS * STORES);
        for kind in ["young-far", "copy", "crowded"] {
            jvm.ask(&format!("{kind} 2 {STORES}"));
            jvm.ask("");
        }
        let again = hookspot(["attach", &jvm.pid(), "--probes", "barriers"]);
        assert!(again.failure().contains("must be loaded at start-up"), "{again}");
        jvm.finish().success();
        assert_eq!(read(&jvm.file("a.hks")), last);
    }
}

#[test]
fn counters_without_a_meaning_are_marked_and_the_others_are_not() {
    for jdk in common::releases(&[26, 27]) {
        let mut jvm = start(java(&jdk, Tier::Tiered));
        check(&mut jvm, "old-field", 1000, OLD_DIRTY);
        let text = hookspot(["barriers", &jvm.pid()]).success().to_owned();
        let json = hookspot(["barriers", &jvm.pid(), "--json"]).json();
        for (index, line) in text.lines().take(NAMES.len()).enumerate() {
            assert_eq!(!line.ends_with("not counted"), is_counted(&jdk, index), "{text}");
            assert_eq!(json["counters"][index]["counted"], is_counted(&jdk, index));
        }
        assert!(text.contains("young regions from old") && !text.contains("INEXACT"), "{text}");

        hookspot(["disable", &jvm.pid(), "barriers-stores"]).success();
        assert!(hookspot(["barriers", &jvm.pid()]).success().contains("INEXACT: a hook was"));
        jvm.finish().success();
    }
}

#[test]
fn jcmd_shows_the_counters_without_anyone_asking_the_agent() {
    for jdk in common::lts() {
        let mut jvm = start(java(&jdk, Tier::Interpreter));
        for line in ["young-far 1 1000000", "", "old-element 1 2000000", "", "copy 1 100000", ""] {
            jvm.ask(line);
        }
        let published = || -> Counts {
            let text = jvm.jcmd("PerfCounter.print");
            std::array::from_fn(|index| {
                let name = NAMES[index];
                if !is_counted(&jdk, index) {
                    assert!(!text.contains(name), "{text}");
                    return 0;
                }
                let line = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
                line.unwrap_or_else(|| panic!("{name} is not in {text}")).parse().unwrap()
            })
        };
        common::wait_for("the counters", || (published()[6] >= 3_700_000).then_some(()));
        common::wait_for("the same counts", || (published() == read(&jvm.pid())).then_some(()));
        jvm.finish().assert_quiet();
    }
}

#[test]
fn the_probe_counts_without_perf_data_and_frees_the_slots_of_ended_threads() {
    for jdk in common::releases(&[8, 25]) {
        let mut jvm = start(java(&jdk, Tier::Interpreter).flag("-XX:-UsePerfData"));
        check(&mut jvm, "young-far", 1000, YOUNG_FAR);
        jvm.ask("young-far 1 1");
        common::wait_for("the threads' end", || {
            let hooks = hookspot(["hooks", &jvm.pid(), "--json"]).json();
            let mut hooks = hooks["hooks"].as_array().unwrap().iter();
            let hook = hooks.find(|hook| hook["name"] == "barriers-thread-end").unwrap();
            (hook["hits"].as_u64() > Some(THREADS)).then_some(())
        });
        jvm.finish().assert_quiet();
    }
}
