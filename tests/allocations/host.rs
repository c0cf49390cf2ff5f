//! The probe changes nothing for the program, the collector, or other tools.

use super::*;

#[test]
fn it_comes_and_goes_under_load() {
    for jdk in common::lts() {
        let collectors = collectors(&jdk);
        let chosen = if jdk.release == 8 {
            &collectors
        } else {
            &collectors[jdk.release as usize % 3..][..1]
        };
        for collector in chosen {
            let flags =
                ["-Xmn64m", "-XX:+UnlockDiagnosticVMOptions", "-XX:+VerifyBeforeGC", "-Xcheck:jni"];
            let mut jvm = ready(program(&jdk, collector).flags(flags));
            // From JDK 11 a thread dump counts the weak handles.
            let handles = |jvm: &Jvm| {
                let dump = (jdk.release >= 11).then(|| jvm.jcmd("Thread.print"))?;
                Some(dump.split("weak refs: ").nth(1)?.lines().next()?.parse::<u32>().unwrap())
            };
            let before = handles(&jvm);
            jvm.ask("churn");
            jvm.ask("churn");
            for _ in 0..common::setting("ROUNDS", 4) {
                attach(&jvm, &[("min-interval", 512), ("max-interval", 8192), ("followed", 500)]);
                for command in ["disable", "enable"] {
                    hookspot([command, &jvm.pid(), "allocations"]).assert_quiet();
                }
                common::wait_for("samples", || {
                    let hooks = hookspot(["hooks", &jvm.pid(), "--json"]).json();
                    (hooks["timings"][0]["latency"]["returned"].as_u64() > Some(2000)).then_some(())
                });
                hookspot(["detach", &jvm.pid()]).success();
            }
            common::wait_for("the handles to be given back", || {
                (handles(&jvm) <= before.map(|count| count + 100)).then_some(())
            });
            jvm.ask("gc");
            jvm.finish().assert_quiet();
        }
    }
}

#[test]
fn beside_jfr() {
    for jdk in common::sample(&[8, 25]) {
        let flag = "-XX:StartFlightRecording=settings=profile,filename=a.jfr,dumponexit=true";
        let mut jvm = ready(program(&jdk, "G1").flag(flag));
        attach(&jvm, FINE);
        jvm.ask("gc");
        jvm.ask("keep");
        Sampled::of(&jvm, "with JFR").assert_all_kept(TOLERANCE);
        jvm.finish().assert_quiet();
        let mut jfr = std::process::Command::new(jdk.tool("jfr"));
        jfr.args(["print", "--events", "jdk.ObjectAllocation*", &jvm.file("a.jfr")]);
        assert!(common::run(&mut jfr).success().contains("Allocating.round()"), "{jdk}");
    }
}

#[test]
fn beside_an_agent_that_has_jvmtis_sampler() {
    for jdk in common::lts().into_iter().filter(|jdk| jdk.release >= 11) {
        let scratch = native::scratch();
        let library = scratch.path().join("libsampler.so");
        let library = native::compile_for_jdk("tests/native/heap_sampler.cpp", library, &jdk.home);
        let [alone, beside] = [false, true].map(|is_probed| {
            let mut jvm =
                ready(program(&jdk, "G1").flag(format!("-agentpath:{}", library.display())));
            if is_probed {
                attach(&jvm, FINE);
            }
            jvm.ask("gc");
            jvm.ask("keep");
            if is_probed {
                Sampled::of(&jvm, "with JVMTI's sampler").assert_all_kept(TOLERANCE);
            }
            jvm.finish().assert_quiet();
            jvm.seen("samples").parse::<f64>().unwrap()
        });
        assert!(alone > 2000.0 && (beside / alone - 1.0).abs() < 0.15, "{jdk}: {alone}, {beside}");
    }
}

#[test]
fn a_young_gc_still_frees_humongous_objects() {
    for jdk in common::sample(&[8, 25]) {
        let mut jvm = ready(program(&jdk, "G1").agent("probes=allocations,strict"));
        let old_bytes: u64 = jvm.ask("humongous").parse().unwrap();
        assert!(old_bytes < 10_000_000, "{jdk}: {old_bytes}");
    }
}

/// A full GC updates weak handles through the closure that shows the roots.
#[test]
fn no_sample_is_a_root() {
    for jdk in common::sample(&[8, 25]) {
        for collector in ["G1", "Parallel", "Serial"] {
            let java = program(&jdk, collector);
            let mut jvm =
                ready(java.agent("probes=heap+allocations,detail=holders,file=a.hks,strict"));
            jvm.ask("keep");
            let sampled = Sampled::of(&jvm, collector);
            let smalls = sampled.at("small");
            let is_sample = |id| smalls.iter().any(|sample| sample.object == id);
            assert!(
                smalls.len() > 20 && !sampled.graph.roots.iter().any(|it| is_sample(it.object))
            );

            jvm.ask("gc");
            jvm.finish().assert_quiet();
            let export = hookspot(["export", &jvm.file("a.hks"), "--json"]).json();
            let last = export["snapshots"].as_array().unwrap().last().unwrap();
            let holders = last["holders"].as_array().unwrap().iter();
            let holders = holders.filter(|it| it["class"] == "Allocating$Small");
            let sources = Vec::from_iter(holders.map(|it| &it["holder"]));
            let is_field = |source: &&serde_json::Value| source["field"].is_string();
            assert!(
                !sources.is_empty() && sources.iter().all(is_field),
                "{}: {sources:?}",
                sampled.what
            );
        }
    }
}

#[test]
fn it_says_what_it_cannot_work_with() {
    let jdk = &common::sample(&[21])[0];
    for (flag, why) in
        [("-XX:+UseEpsilonGC", "does not support Epsilon"), ("-XX:-UseTLAB", "-XX:-UseTLAB")]
    {
        let unlock = "-XX:+UnlockExperimentalVMOptions";
        let report = hookspot(["doctor", jdk.home.to_str().unwrap(), "--", unlock, flag]);
        let row = report.success().lines().find(|row| row.starts_with("allocations")).unwrap();
        assert!(row.contains("refused") && row.contains(why), "{row}");
    }
}
