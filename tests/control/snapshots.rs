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
        assert_eq!(first.stdout.lines().count(), 3 + 30 + 1);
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
fn a_full_gc_needs_leave() {
    for (jdk, collector) in old_and_new().into_iter().zip(["Parallel", "Serial"]) {
        let mut jvm = ready(planted_on(&jdk, collector).flag("-verbose:gc").agent("file=a.hks"));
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
    let jdk = any_jdk();
    for (collector, options, kind) in
        [("G1", "", GcKind::Concurrent), ("Serial", ",allow-pause", GcKind::Full)]
    {
        let mut jvm = ready(planted_on(&jdk, collector));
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

    let mut jvm = ready(planted_on(&jdk, "Serial").flag("-verbose:gc").agent("interval=100ms"));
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
