//! The marking probe.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use hookspot::recording::{Entry, GcKind, Marking, Tag};
use hookspot::symbols::Image;

use crate::common::{Jvm, hookspot, jdks, releases, wait_for};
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
    }
}

#[test]
fn on_jdk_10_all_that_hotspot_can_reach_have_hits_and_all_are_restored() {
    for jdk in releases(&[10]) {
        // Only C2's frames hold compressed roots.
        let c2 = ["-XX:TieredStopAtLevel=4", "-XX:CompileCommand=dontinline,Zoo::nap"];
        let mut jvm = zoo(&jdk, G1, "probes=marking", &[EXPLICIT, c2[0], c2[1]]);
        jvm.ask("hold");
        jvm.ask("churn");
        wait_for("hits on every hook", || {
            jvm.ask("gc");
            jvm.jcmd("GC.class_histogram");
            let hooks = hookspot(["hooks", &jvm.pid(), "--json"]).json();
            let hooks =
                hooks["hooks"].as_array().unwrap().iter().filter(|it| it["group"] == "marking");
            assert_eq!(hooks.clone().filter(|hook| hook["armed"] == true).count(), 19);
            // The full GC cuts arrays of references into slices itself, and never asks their class.
            let silent = hooks.filter(|hook| hook["hits"] == 0).map(|hook| hook["name"].clone());
            (silent.collect::<Vec<_>>() == ["full-gc-mark.ObjArrayKlass"]).then_some(())
        });

        assert!(foreign_slots(&jvm) >= 19);
        hookspot(["disable", &jvm.pid(), "marking"]).success();
        assert_eq!(foreign_slots(&jvm), 0);
    }
}

/// How many words of the vtables of classes, closures and tracers point outside `libjvm.so` to code
/// that belongs to no file, as a trampoline does.
fn foreign_slots(jvm: &Jvm) -> usize {
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", jvm.id())).unwrap();
    let range = |line: &str| {
        let mut ends = line.split([' ', '-']).map(|end| usize::from_str_radix(end, 16).unwrap());
        ends.next().unwrap()..ends.next().unwrap()
    };
    let base = range(
        maps.lines()
            .find(|line| line.contains(" r-xp 00000000") && line.ends_with("/libjvm.so"))
            .unwrap(),
    )
    .start;
    let stubs: Vec<_> =
        maps.lines().filter(|it| it.contains(" r-x") && !it.contains(".so")).map(range).collect();
    let memory = File::open(format!("/proc/{}/mem", jvm.id())).unwrap();
    let image = Image::open(jvm.jdk.libjvm()).unwrap();
    let vtables = ["vtable for *Klass", "vtable for G1*Closure*", "vtable for G1*Tracer"];
    let words = vtables.into_iter().flat_map(|name| image.matching(name)).flat_map(|vtable| {
        let mut bytes = vec![0; vtable.size];
        memory.read_exact_at(&mut bytes, (base + vtable.address) as u64).unwrap();
        bytes.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word)).collect::<Vec<_>>()
    });
    words.filter(|word| stubs.iter().any(|stub| stub.contains(word))).count()
}
