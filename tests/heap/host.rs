//! A census does its host no harm, and a user who asks for one gets it or learns what to do.

use std::time::{Duration, Instant};

use crate::common::{Java, Jdk, Jvm, Output, hookspot, releases, sample, setting, wait_for};
use crate::concurrent::gc_log;
use crate::oracle::*;

/// `Busy` on G1 with a heap of that size, and a log.
fn busy_program(jdk: &Jdk, megabytes: u32, flags: &str) -> Java {
    let log = if jdk.release == 8 { "-Xloggc:gc.log" } else { "-Xlog:gc:gc.log" };
    let heap = ["-Xms", "-Xmx"].map(|flag| format!("{flag}{megabytes}m"));
    jdk.java("Busy").flags([G1, log]).flags(heap).flags(flags.split_whitespace())
}

pub fn ready(java: Java) -> Jvm {
    let mut jvm = java.start();
    jvm.expect("ready");
    jvm
}

/// The full GCs since the one that the program asks for when it has filled its heap.
fn full_gcs(jvm: &Jvm) -> usize {
    let log = gc_log(jvm);
    let later = log.lines().skip_while(|line| !line.contains("System.gc"));
    later.filter(|line| line.contains("Full") && !line.contains("System.gc")).count()
}

pub fn snapshot(jvm: &Jvm, arguments: &[&str]) -> Output {
    hookspot(["snapshot", &jvm.pid(), "--json", "--top", "1"].iter().chain(arguments))
}

pub fn has_holders(output: &Output) -> bool {
    output.status.success() && output.json()["has_holders"] == true
}

pub fn notes(jvm: &Jvm) -> Vec<String> {
    recording(jvm).snapshots().iter().filter_map(|it| it.summary.graph_note.clone()).collect()
}

#[test]
fn humongous_allocation_alone_ends_a_walk_and_spares_the_next_cycle() {
    for jdk in releases(&[8, 21]) {
        // The only young GCs are those that start the cycles.
        let java = busy_program(&jdk, 160, "-Dentries=500000 -Darrays=30");
        let mut jvm = ready(java.agent("file=a.hks,strict,detail=holders"));
        let mut seen = [0; 2];
        wait_for("a walk that makes way", || {
            // The rate is steered between one that leaves time for the walk and one that G1 cannot bear.
            let now = [cycles_with_graphs(&jvm), skipped(&jvm).len()];
            let before = std::mem::replace(&mut seen, now);
            if now != before {
                jvm.ask(if now[1] > before[1] { "slower" } else { "faster" });
            }
            let notes = notes(&jvm);
            let gave_up = notes.iter().any(|note| note.contains("made way for the collector"));
            (gave_up && notes.iter().any(|note| note.contains("spared the walk"))).then_some(())
        });
    }
}

#[test]
fn a_steady_heap_gives_holders_however_full_it_is() {
    for jdk in releases(&[8, 21]) {
        let flags = "-Dentries=100000 -Dblocks=128000 -Dgarbage=40 -Xmn4m";
        let jvm = ready(busy_program(&jdk, 160, flags));
        for _ in 0..2 {
            let output = snapshot(&jvm, &["--detail", "holders"]);
            assert!(has_holders(&output), "{output}");
            assert!(output.json()["bytes"].as_u64() > Some((160 << 20) * 85 / 100), "{output}");
        }
        assert_eq!(full_gcs(&jvm), 0);
    }
}

#[test]
fn humongous_buffers_that_young_gcs_free_are_no_pressure() {
    for jdk in releases(&[21]) {
        let jvm = ready(busy_program(&jdk, 160, "-Dentries=400000 -Dbuffers=600"));
        let output = snapshot(&jvm, &["--detail", "holders"]);
        assert!(has_holders(&output), "{output}");
    }
}

/// The releases on which the cause of a requested cycle would drop mixed GCs, each with its flag.
fn those_that_drop_mixed_gcs() -> Vec<(Jdk, &'static str)> {
    let flag =
        |jdk: &Jdk| if jdk.release >= 20 { "-XX:-G1PeriodicGCInvokesConcurrent" } else { "" };
    releases(&[8, 17, 21]).into_iter().map(|jdk| (jdk.clone(), flag(&jdk))).collect()
}

#[test]
fn requested_cycles_leave_room_for_mixed_gcs() {
    for (jdk, flag) in those_that_drop_mixed_gcs() {
        let java = busy_program(&jdk, 64, &format!("-Dblocks=15000 -Dreplaced=7 {flag}"));
        let jvm = ready(java.agent("file=a.hks,strict,detail=classes,interval=100ms"));
        wait_for("mixed GCs and censuses", || {
            let log = gc_log(&jvm).to_lowercase();
            assert_eq!(full_gcs(&jvm), 0, "{jdk}\n{log}");
            let after_mixed = log.split("(mixed)").nth(4).map(|_| log.rsplit("(mixed)").next());
            after_mixed.flatten().filter(|rest| rest.contains("cleanup")).map(drop)
        });
        assert!(censuses(&jvm).iter().all(|census| census.summary.mismatch.is_none()));
    }
}

#[test]
fn holders_are_not_dropped_in_silence_when_full_gcs_intervene() {
    for jdk in sample(&[21]) {
        let mut jvm = ready(busy_program(&jdk, 160, "-Dentries=400000").agent("file=a.hks,strict"));
        let mut despite_full_gcs = |arguments: &[&str], most: usize| {
            let pid = jvm.pid();
            let words = ["snapshot", &pid, "--json", "--detail", "holders"];
            std::thread::scope(|scope| {
                // Each is aimed at a cycle that has begun. The next may begin before the program answers.
                let cycles = |jvm: &Jvm| gc_log(jvm).matches("(Concurrent Start)").count();
                let mut seen = cycles(&jvm);
                let asking = scope.spawn(|| hookspot(words.iter().chain(arguments)));
                for _ in 0..most {
                    while cycles(&jvm) == seen && !asking.is_finished() {
                        std::thread::sleep(Duration::from_millis(1));
                    }
                    seen = cycles(&jvm);
                    if !asking.is_finished() {
                        jvm.ask("gc");
                    }
                }
                asking.join().unwrap()
            })
        };
        let retried = despite_full_gcs(&[], 1);
        assert!(has_holders(&retried) && retried.json()["kind"] == "concurrent", "{retried}");
        let failed = despite_full_gcs(&[], 1000);
        assert!(failed.failure().contains("a full GC aborted the cycle; try again"), "{failed}");
        assert!(failed.stderr.contains("--allow-pause"), "{failed}");
        let paused = despite_full_gcs(&["--allow-pause"], 1000);
        assert!(has_holders(&paused) && paused.json()["kind"] == "full", "{paused}");
    }
}

#[test]
fn a_detach_during_a_walk_keeps_the_class_counts() {
    for jdk in sample(&[21]) {
        let jvm = ready(busy_program(&jdk, 400, "-Dentries=1500000").agent("file=a.hks,strict"));
        let pid = jvm.pid();
        // The walk comes between Remark and Cleanup, in the hook before that.
        let walks = || -> u64 {
            let hooks = hookspot(["hooks", &pid, "--json"]).json();
            let hooks = hooks["hooks"].as_array().unwrap().iter();
            let hooks = hooks.filter(|it| it["name"] == "before-cleanup");
            hooks.map(|it| it["hits"].as_u64().unwrap()).sum()
        };
        // G1 may have run a cycle of its own while the program filled its heap.
        let earlier = walks();
        let output = std::thread::scope(|scope| {
            let asking =
                scope.spawn(|| hookspot(["snapshot", &pid, "--json", "--detail", "holders"]));
            wait_for("the walk", || (walks() > earlier).then_some(()));
            hookspot(["detach", &pid]).assert_quiet();
            asking.join().unwrap()
        });
        assert!(output.json()["graph_note"].as_str().unwrap().contains("detached"), "{output}");
        assert_eq!(instances(&censuses(&jvm).pop().unwrap(), "Busy$Item"), 1_500_000);
    }
}

#[test]
fn a_snapshot_of_a_heap_that_has_run_out_waits_for_the_jvms_own_full_gc() {
    for jdk in sample(&[8, 21]) {
        let java = busy_program(&jdk, 32, "-Dleak=true").agent("file=a.hks,strict");
        let jvm = ready(java);
        let output = snapshot(&jvm, &[]);
        assert!(output.json()["bytes"].as_u64() > Some(29 << 20), "{output}");
        assert_eq!(output.json()["kind"], "full");
    }
}

/// Runs a program for so long, and gives its number of full GCs.
fn full_gcs_within(java: Java, seconds: u64) -> usize {
    let jvm = ready(java);
    std::thread::sleep(Duration::from_secs(seconds));
    full_gcs(&jvm)
}

/// `RUNS` (10) sets the number of runs. They need the machine to themselves.
#[test]
#[ignore = "takes 45 minutes"]
fn full_size_programs_get_no_full_gc_from_the_agent() {
    let harm = "-Dentries=2000000 -Dgarbage=150 -Darrays=150 -Xmn96m";
    let mut cases = Vec::from_iter(
        releases(&[21]).into_iter().map(|it| (it, 768, harm.into(), "detail=holders", 12)),
    );
    for (jdk, flag) in those_that_drop_mixed_gcs() {
        let flags = format!("-Dblocks=60000 -Dreplaced=7 -Dgarbage=5 {flag}");
        cases.push((jdk, 256, flags, "interval=200ms", 60));
    }
    for (jdk, megabytes, flags, options, seconds) in cases {
        let java = || busy_program(&jdk, megabytes, &flags);
        for _ in 0..setting("RUNS", 10) {
            let ours = full_gcs_within(java().agent(&format!("strict,{options}")), seconds);
            assert!(ours == 0 || ours <= full_gcs_within(java(), seconds), "{jdk} {flags}: {ours}");
        }
    }
}

#[test]
#[ignore = "takes 3 minutes"]
fn full_size_healthy_programs_give_holders_nine_times_in_ten() {
    let cases = ["-Darrays=80 -Xmn32m", "-Dblocks=400000 -Xmn32m"];
    for (jdk, flags) in releases(&[21]).iter().flat_map(|jdk| cases.map(|it| (jdk, it))) {
        let jvm =
            ready(busy_program(jdk, 768, &format!("-Dentries=2000000 -Dgarbage=150 {flags}")));
        let start = Instant::now();
        let answers =
            (0..10).filter(|_| has_holders(&snapshot(&jvm, &["--detail", "holders"]))).count();
        println!("{flags}: {answers} answers in {:.1?}", start.elapsed());
        assert!(
            answers >= 9 && full_gcs(&jvm) == 0,
            "{flags}: {answers}, {} full GCs",
            full_gcs(&jvm)
        );
    }
}
