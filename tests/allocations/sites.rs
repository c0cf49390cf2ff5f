//! Samples name the right lines, stand for the right bytes, and go with their objects.

use super::*;

fn assert_sites(java: Java, what: &str) {
    let mut jvm = ready(java);
    attach(&jvm, FINE);
    // A buffer from before the probe is used to its end, or until a collection.
    jvm.ask("gc");
    jvm.ask("keep");
    // CMS leaves young objects out of a graph.
    if what.contains("ConcMarkSweep") {
        jvm.ask("gc");
    }
    let sampled = Sampled::of(&jvm, what);
    sampled.assert_all_kept(TOLERANCE);
    sampled.assert_kept(("doomed", "Allocating$Doomed"), TOLERANCE);
    let stack = [
        place("small", "small"),
        place("round", "calls small"),
        place("keep", "calls round"),
        place("main", "calls keep"),
    ];
    let since_ms = sampled.graph.end.sampling.unwrap().since_ms;
    for sample in sampled.at("small") {
        assert_eq!(sampled.frames(&sample), stack, "{}", sampled.what);
        assert!(!sampled.graph.stacks[sample.stack as usize].truncated, "{}", sampled.what);
        assert!(
            (since_ms..=sampled.graph.head.time_ms).contains(&sample.time_ms),
            "{}",
            sampled.what
        );
    }

    jvm.ask("drop");
    let sampled = Sampled::of(&jvm, what);
    sampled.assert_all_kept(TOLERANCE);
    for dead in ["doomed", "garbage", "huge garbage"] {
        assert_eq!(sampled.at(dead), [], "{}: {dead}", sampled.what);
    }
    jvm.finish().assert_quiet();
}

#[test]
fn on_every_release() {
    for jdk in common::jdks() {
        assert_sites(program(&jdk, "G1").flag("-Xbatch"), "G1");
    }
}

#[test]
fn under_every_collector() {
    for jdk in common::sample(&[8, 11, 25]) {
        for collector in collectors(&jdk).into_iter().skip(1) {
            assert_sites(program(&jdk, collector), collector);
        }
    }
}

/// Up to JDK 10 the interpreter and C1 have ways to eden of their own.
#[test]
fn in_the_interpreter_and_in_c1() {
    for jdk in common::releases(&[8, 9, 10, 21]) {
        for flag in ["-Xint", "-XX:TieredStopAtLevel=1"] {
            assert_sites(program(&jdk, "Parallel").flag(flag), flag);
        }
    }
}

#[test]
fn stacks_that_are_deep_deoptimized_or_virtual() {
    for jdk in common::lts() {
        let flags = ["-Xbatch", "-XX:CompileCommand=dontinline,Allocating::load"];
        let mut jvm = ready(program(&jdk, "G1").flags(flags));
        attach(&jvm, FINE);
        let has_virtual = jdk.release >= 21;
        for command in
            ["gc", "deep", "deoptimize"].into_iter().chain(has_virtual.then_some("virtual"))
        {
            jvm.ask(command);
        }
        let sampled = Sampled::of(&jvm, "");
        let is_cut = |sample: &Sample| sampled.graph.stacks[sample.stack as usize].truncated;
        let [deep, deoptimized] = ["deep", "deoptimized"].map(|comment| sampled.at(comment)[0]);
        let frames = sampled.frames(&deep);
        assert!(is_cut(&deep) && frames.len() >= 64 && frames.iter().all(|it| it.method == "deep"));
        assert_eq!(sampled.frames(&deoptimized)[1], place("optimistic", "calls load"), "{jdk}");
        if has_virtual {
            let frames = sampled.frames(&sampled.at("virtual")[0]);
            assert_eq!(frames[0], place("virtual", "virtual"));
            assert!(frames.iter().all(|it| !it.class.contains("ForkJoin")), "{frames:?}");
        }
        jvm.finish().assert_quiet();
    }
}

#[test]
fn estimates_stay_fair_when_handles_or_memory_run_short() {
    let jdk = &common::sample(&[21])[0];
    let mut jvm = ready(program(jdk, "G1"));
    attach(&jvm, &[FINE[0], ("followed", 2000)]);
    jvm.ask("gc");
    jvm.ask("keep");
    let sampled = Sampled::of(&jvm, "2,000 handles");
    assert!((500..2010).contains(&sampled.graph.samples.len()));
    sampled.assert_all_kept(0.45);

    // The samples of a program's start have many more stacks than fit.
    let row = "[[value]]\nname = 'allocations-stack-bytes'\nvalue = 20000";
    let java = program(jdk, "G1").with_file("table.toml", row).flag("-Xshare:off");
    let mut jvm = ready(java.agent("probes=allocations,table=table.toml,strict"));
    jvm.ask("humongous");
    jvm.ask("keep");
    let sampled = Sampled::of(&jvm, "20 kB of stacks");
    assert!(sampled.graph.locations.len() < 20_000 / 100);
    sampled.assert_all_kept(0.65);
}

#[test]
fn pprof_has_live_bytes_by_line_or_by_owner() {
    let Some(go) = common::which("go") else { return common::skip("pprof; install Go") };
    let jdk = &common::sample(&[17])[0];
    let mut jvm = ready(program(jdk, "G1").agent("probes=heap+allocations,strict"));
    jvm.ask("keep");
    let sampled = Sampled::of(&jvm, "by default");
    sampled.assert_all_kept(0.65);
    let pprof = |export: &[&str], flags: &[&str]| {
        let (graph, profile) = (jvm.file("a.hkg"), jvm.file("a.pb.gz"));
        hookspot([&["export", &graph, "--format", "pprof", "-o", &profile], export].concat())
            .success();
        let mut go = std::process::Command::new(&go);
        common::run(go.args(["tool", "pprof", "-top"]).args(flags).arg(&profile))
            .success()
            .to_owned()
    };
    let first_number = |text: &str, comment, method| {
        let name = format!("Allocating.{method} Allocating.java:{}", line(comment));
        let row = text.lines().find(|row| row.ends_with(&name)).unwrap_or_else(|| panic!("{text}"));
        row.split_whitespace().next().unwrap().trim_end_matches('B').parse::<u64>().unwrap()
    };
    let bytes: u64 = sampled.at("small").iter().map(|sample| sample.bytes).sum();
    assert_eq!(first_number(&pprof(&[], &["-lines", "-unit=byte"]), "small", "small"), bytes);
    let objects = first_number(&pprof(&[], &["-lines", "-inuse_objects"]), "small", "small");
    assert!(objects.abs_diff(bytes / 32) <= 1, "{objects}");
    assert!(pprof(&["--owners"], &[]).contains("Allocating.smalls"));
}
