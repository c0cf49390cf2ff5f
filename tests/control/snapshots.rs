//! `hookspot snapshot` and `interval=`.

use hookspot::recording::GcKind;

use crate::*;

/// How many full GCs HotSpot's own log shows.
fn full_gcs(jvm: &mut Jvm) -> usize {
    let output = jvm.finish();
    assert!(output.status.success(), "{output}");
    output.stdout.lines().filter(|line| line.contains("Full")).count()
}

#[test]
fn snapshot_attaches_and_takes_a_concurrent_census_whatever_the_flags() {
    for jdk in common::lts() {
        let flags = ["-XX:+DisableExplicitGC", "-XX:-ExplicitGCInvokesConcurrent", "-verbose:gc"];
        let mut jvm = ready(planted(&jdk).flags(flags));
        let first = hookspot(["snapshot", &jvm.pid(), "--top", "30", "--detail", "classes"]);
        assert_has(first.success(), "Planted$Seed");
        assert_eq!(first.stdout.lines().count(), 4 + 30 + 1);
        let cause = first.stdout.split(['(', ')']).nth(1).unwrap();
        for output in [first.stdout.clone(), command("list", &jvm, &[])] {
            let note = output.lines().find(|line| line.starts_with(&format!("{cause:?}")));
            assert!(note.is_some_and(|note| note.contains("borrows")), "{output}");
        }
        assert_eq!(first.complaints().len(), 1, "{first}");
        assert!(!first.stderr.contains('\r'), "progress is for terminals");

        command("disable", &jvm, &["heap"]);
        let second = json("snapshot", &jvm, &["--detail", "holders"]);
        assert_eq!((&second["number"], &second["has_holders"]), (&2.into(), &true.into()));
        assert_eq!(full_gcs(&mut jvm), 0);
        let censuses = exact_censuses(&jvm.file(&format!("hookspot-{}.hks", jvm.id())));
        assert_eq!(
            Vec::from_iter(censuses.iter().map(|it| it.summary.kind)),
            [GcKind::Concurrent; 2]
        );
    }
}

#[test]
fn snapshot_prints_the_holders_or_references_that_it_was_asked_for() {
    let jvm = ready(planted(&any_jdk()));
    let seeds = |detail| ["--detail", detail, "--class", "Planted$Seed"];
    let text = command("snapshot", &jvm, &seeds("holders"));
    let row = text.lines().find(|line| line.contains("static field Planted."));
    assert!(row.is_some_and(|row| row.contains("12,345") && row.contains("296 kB")), "{text}");
    assert_has(&command("snapshot", &jvm, &seeds("refs")), "[] -> Planted$Seed");
    assert!(!command("snapshot", &jvm, &seeds("classes")).contains("static field"));

    let all = json("snapshot", &jvm, &["--detail", "holders"]);
    let held = all["holders"].as_array().unwrap().iter().map(|it| it["bytes"].as_u64().unwrap());
    let graph = hookspot(["histo", &jvm.file(&format!("hookspot-{}.g3.hkg", jvm.id())), "--json"]);
    assert_eq!(graph.json()["time_ms"], all["time_ms"]);
    assert_eq!(
        graph.json()["bytes"],
        held.sum::<u64>() + all["unattributed_bytes"].as_u64().unwrap()
    );
}

#[test]
fn an_option_is_named_as_it_was_typed() {
    let Some(jdk) = common::jdk(21) else { return };
    let serial = || planted_on(&jdk, "Serial").flag(common::NO_MARKING);
    let run = [env!("CARGO_BIN_EXE_hookspot"), "run", "--interval", "100ms", "--"];
    let attached = ready(serial());
    let refusal = hookspot(["attach", &attached.pid(), "--file", "/proc/none/a.hks"]);
    assert_has(refusal.failure(), "choose another place with --file");
    command("attach", &attached, &["--interval", "100ms"]);
    for jvm in [attached, ready(serial().under(run)), ready(serial().under(["env"]).under(run))] {
        common::wait_for("the refusal", || jvm.stderr().find("--interval is ignored"));
        assert_has(&jvm.stderr(), "add --allow-pause to permit that");
    }
    let mistake = hookspot(["run", "--max-size", "big", "--", "java"]);
    assert_has(mistake.failure(), "hookspot: --max-size: \"big\" is no size");
    assert_has(&ready(serial().agent("Max_Size=big")).stderr(), "option `Max_Size`: \"big\"");
}

#[test]
fn a_full_gc_needs_leave() {
    for (jdk, collector) in common::releases(&[21, 25]).into_iter().zip(["Parallel", "Serial"]) {
        let mut jvm = ready(
            planted_on(&jdk, collector)
                .flags(["-verbose:gc", common::NO_MARKING])
                .agent("file=a.hks"),
        );
        let refusal = || hookspot(["snapshot", &jvm.pid()]).failure().to_owned();
        assert_has(&refusal(), "--allow-pause to permit that. There is no census yet");
        assert_has(&command("snapshot", &jvm, &["--allow-pause"]), "full GC");
        assert_has(&refusal(), "The last census is snapshot 1, ");
        assert_eq!(json("status", &jvm, &[])["last_census"]["number"], 1);
        assert_eq!(full_gcs(&mut jvm), 1);
        assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 1);
    }
}

#[test]
fn interval_asks_for_censuses_and_pauses_only_with_leave() {
    let Some(jdk) = common::jdk(21) else { return };
    for (collector, options, kind) in [
        ("G1", "", GcKind::Concurrent),
        ("Serial", ",allow-pause", GcKind::Concurrent),
        ("Serial", ",allow-pause", GcKind::Full),
    ] {
        let mut jvm = ready(
            planted_on(&jdk, collector).flags((kind == GcKind::Full).then_some(common::NO_MARKING)),
        );
        let load = format!("\"file=a.hks,interval=100ms{options}\"");
        jvm.jcmd(&format!("JVMTI.agent_load {} {load}", common::agent_path().display()));
        let file = jvm.file("a.hks");
        let censuses =
            common::wait_for("censuses", || Some(exact_censuses(&file)).filter(|it| it.len() >= 3));
        assert!(censuses.iter().all(|census| census.summary.kind == kind));
        assert!(
            censuses.windows(2).all(|two| two[1].summary.time_ms >= two[0].summary.time_ms + 100)
        );
        command("snapshot", &jvm, &[]);
        command("detach", &jvm, &[]);
        assert_eq!(agent_threads(jvm.id()), [""; 0]);
        jvm.finish().assert_quiet();
    }

    let mut jvm = ready(
        planted_on(&jdk, "Serial")
            .flags(["-verbose:gc", common::NO_MARKING])
            .agent("interval=100ms"),
    );
    common::wait_for("the refusal", || jvm.stderr().find("add allow-pause=true"));
    assert_eq!((full_gcs(&mut jvm), jvm.stderr().lines().count()), (0, 1));
}

#[test]
fn the_jvm_exits_while_a_census_is_asked_for() {
    for jdk in old_and_new() {
        for round in 0..4 {
            let mut jvm = ready(planted(&jdk).agent("interval=100ms"));
            std::thread::scope(|scope| {
                let pid = jvm.pid();
                // It may succeed or find the JVM gone, but it must end.
                scope.spawn(move || assert!(hookspot(["snapshot", &pid]).status.code() < Some(2)));
                let busy = |name: &String| name == "hookspot-census" || name == "hookspot";
                let start = std::time::Instant::now();
                while !agent_threads(jvm.id()).iter().any(busy) && start.elapsed().as_secs() < 2 {}
                jvm.send(["exit 0", "return"][round % 2]);
                jvm.finish().assert_quiet();
            });
        }
    }
}
