//! The marking probe.

use std::collections::BTreeMap;

use hookspot::recording::{Entry, GcKind, Marking, Tag};

use crate::common::{Jvm, jdks, wait_for};
use crate::concurrent::EXPLICIT;
use crate::oracle::*;

fn await_marking(jvm: &Jvm, kind: GcKind, cause: &str, n: usize) -> Marking {
    wait_for("marking counts", || {
        let recording = recording(jvm);
        let all = recording.entries(Tag::Marking).filter_map(|entry| match entry.unwrap() {
            Entry::Marking(marking) => Some(marking),
            _ => None,
        });
        all.filter(|marking| marking.kind == kind && marking.cause == cause).nth(n)
    })
}

/// The calls of each phase: the hooks' names up to the first dot.
fn phases(marking: &Marking) -> BTreeMap<&str, u64> {
    let mut phases = BTreeMap::new();
    for hook in &marking.hooks {
        *phases.entry(hook.name.split('.').next().unwrap()).or_default() += hook.calls;
    }
    phases
}

#[test]
fn hooks_count_each_phase_and_are_toggled_around_a_full_gc_on_8_and_9() {
    for jdk in jdks() {
        let mut jvm = zoo(&jdk, G1, "probes=marking+heap", &[EXPLICIT]);
        let (jcmd, _) = inspect(&mut jvm);
        let full = await_marking(&jvm, GcKind::Full, "Heap Inspection Initiated GC", 0);
        assert!(full.hooks.iter().all(|hook| hook.armed == (jdk.release >= 10)), "{full:?}");
        if jdk.release >= 10 {
            let (calls, objects) = (phases(&full), jcmd.values().map(|row| row.0).sum::<u64>());
            assert!((370_000..=objects).contains(&calls["full-gc-mark"]), "{calls:?} of {objects}");
            assert!(calls["full-gc-roots"] > 0 && calls["concurrent-mark"] == 0, "{calls:?}");
        } else {
            assert!(full.hooks.iter().all(|hook| hook.calls == 0), "{full:?}");
        }

        jvm.ask("young");
        jvm.ask("gc");
        let cycle = await_marking(&jvm, GcKind::Concurrent, "System.gc()", 0);
        assert!(cycle.hooks.iter().all(|hook| hook.armed), "{cycle:?}");
        let calls = phases(&cycle);
        assert!(calls["initial-mark"] > 0 && calls["root-region-scan"] >= 1_000, "{calls:?}");
        assert!(calls["concurrent-mark"] >= 370_000, "{calls:?}");
        let hooks = match jdk.release {
            8 | 9 => 12,
            10 => 19,
            11..=18 => 4 + 3 * 6,
            _ => 4 + 3 * 7,
        };
        assert_eq!(cycle.hooks.len(), hooks);

        // The heap probe shares slots with this one.
        let census = await_census(&mut jvm, 0, |census| census.summary.cause == "System.gc()");
        assert_eq!(instances(&census, "Zoo$Young"), 1_000);
        if jdk.release == 10 {
            all_that_jdk_10_can_reach_have_hits(jvm);
        }
    }
}

fn all_that_jdk_10_can_reach_have_hits(mut jvm: Jvm) {
    let mut hits = BTreeMap::<String, u64>::new();
    jvm.ask("load");
    jvm.ask("gc");
    await_marking(&jvm, GcKind::Concurrent, "System.gc()", 1);
    jvm.ask("finalize");
    inspect(&mut jvm);
    await_marking(&jvm, GcKind::Full, "Heap Inspection Initiated GC", 1);
    for entry in recording(&jvm).entries(Tag::Marking) {
        let Ok(Entry::Marking(marking)) = entry else { panic!("{entry:?}") };
        marking
            .hooks
            .into_iter()
            .for_each(|hook| *hits.entry(hook.name).or_default() += hook.calls);
    }
    hits.retain(|_, calls| *calls == 0);
    // The full GC cuts arrays of references into slices itself, and never asks their class.
    assert_eq!(hits.into_keys().collect::<Vec<_>>(), ["full-gc-mark.ObjArrayKlass"]);
}
