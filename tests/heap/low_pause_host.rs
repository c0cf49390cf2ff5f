//! A census does a JVM on ZGC or Shenandoah no harm.

use std::time::{Duration, Instant};

use crate::common::{Java, Jvm, LowPause, Mode, Output, early_17, hookspot, setting, wait_for};
use crate::concurrent::gc_log;
use crate::host::{has_holders, notes, ready, snapshot};
use crate::oracle::*;
use crate::traces::variable;

fn busy(collector: &LowPause, megabytes: u32, flags: &str) -> Java {
    collector.java("Busy", megabytes).flags(flags.split_whitespace())
}

/// How often the program has had to wait for its collector since it filled its heap.
fn waits(jvm: &Jvm) -> usize {
    let log = gc_log(jvm);
    let later = log.lines().skip_while(|line| !line.contains("System.gc"));
    let signs = ["Allocation Stall (", "Pause Degenerated", "Pause Full"];
    later.filter(|line| signs.iter().any(|sign| line.contains(sign))).count()
}

#[test]
fn a_walk_lets_go_when_the_heap_fills_and_spares_the_next_cycle() {
    // With generations, young GCs go on beside the walk, or come without one.
    let collectors = [(21, Mode::SingleZ), (25, Mode::Shenandoah)];
    for collector in collectors.into_iter().filter_map(|it| LowPause::on(it.0, it.1)) {
        let java = busy(&collector, 256, "-Dentries=500000 -Dgarbage=100");
        let mut jvm = ready(java.agent("file=a.hks,strict,detail=holders"));
        let mut seen = [0; 2];
        wait_for("a walk that makes way", || {
            let walks = cycles_with_graphs(&jvm);
            let before = std::mem::replace(&mut seen, [walks, waits(&jvm)]);
            if seen != before {
                jvm.ask(if seen[1] > before[1] { "slower" } else { "faster" });
            }
            let notes = notes(&jvm);
            let gave_up = notes.iter().any(|note| note.contains("made way for the collector"));
            (gave_up && notes.iter().any(|note| note.contains("spared the walk"))).then_some(())
        });
    }
}

#[test]
fn a_steady_heap_gives_holders_however_full_it_is() {
    for collector in LowPause::sample() {
        let jvm = ready(busy(&collector, 256, "-Dentries=100000 -Dblocks=180000 -Dgarbage=5"));
        let output = snapshot(&jvm, &["--detail", "holders"]);
        assert!(has_holders(&output), "{collector}: {output}");
        assert!(output.json()["bytes"].as_u64() > Some((256 << 20) * 70 / 100), "{output}");
        assert_eq!(waits(&jvm), 0, "{collector}");
    }
}

/// Calls `interrupt` once a walk for holders has begun, and gives what the user who asked for it gets.
fn during_a_walk(collector: &LowPause, jvm: &mut Jvm, interrupt: impl FnOnce(&mut Jvm)) -> Output {
    let pid = jvm.pid();
    let path = jvm.file("phases.log");
    let log = || std::fs::read_to_string(&path).unwrap();
    let (before, (request, last_phase)) = (
        log().len(),
        match collector.mode {
            Mode::SingleZ => ("JvmtiEnv", "Concurrent Reset Relocation Set"),
            Mode::GenerationalZ => ("CodeCache", "O: Concurrent Reset Relocation Set"),
            _ => ("Pause Init Mark", "Concurrent evacuation"),
        },
    );
    let is_walking =
        || log()[before..].split_once(request).is_some_and(|it| it.1.contains(last_phase));
    std::thread::scope(|scope| {
        let asking = scope.spawn(|| hookspot(["snapshot", &pid, "--json", "--detail", "holders"]));
        wait_for("the walk", || is_walking().then_some(()));
        interrupt(jvm);
        asking.join().unwrap()
    })
}

#[test]
fn a_walk_ends_when_the_agent_is_detached_or_the_jvm_exits() {
    for collector in LowPause::sample() {
        // Shenandoah's own log has each phase only once it has ended.
        let log = if collector.is_z() { "-Xlog:gc*:phases.log" } else { "-Xlog:gc:phases.log" };
        let evacuates = "-XX:ShenandoahGarbageThreshold=0 -XX:ShenandoahImmediateThreshold=100";
        let flags = format!("-Dentries=1500000 -XX:-ZProactive {evacuates} {log}");
        // On a busy machine the detach may miss the walk, or give up on a count that takes too long.
        let (mut jvm, output) = wait_for("a detach that finds the walk under way", || {
            let java = busy(&collector, 1500, &flags).agent("file=a.hks,strict,detail=classes");
            let mut jvm = ready(java);
            let detach = |jvm: &mut Jvm| hookspot(["detach", &jvm.pid()]).assert_quiet();
            let output = during_a_walk(&collector, &mut jvm, detach);
            output.status.success().then_some((jvm, output))
        });
        let note = output.json()["graph_note"].as_str().map(str::to_owned);
        assert!(note.is_some_and(|it| it.contains("detached")), "{collector}: {output}");
        assert_eq!(instances(&censuses(&jvm).pop().unwrap(), "Busy$Item"), 1_500_000);

        hookspot(["attach", &jvm.pid(), "--file", &jvm.file("b.hks")]).success();
        let output =
            during_a_walk(&collector, &mut jvm, |jvm| assert!(jvm.finish().status.success()));
        assert!(!has_holders(&output), "{collector}: {output}");
    }
}

#[test]
fn a_request_that_no_cycle_can_serve_shares_a_full_gc_or_says_why() {
    for collector in LowPause::on(21, Mode::Shenandoah).into_iter() {
        // Every cycle runs out of room.
        let flags = "-Dentries=600000 -Dbuffers=100000 -XX:-ShenandoahPacing -XX:ConcGCThreads=1";
        let jvm = ready(busy(&collector, 112, flags));
        let output = snapshot(&jvm, &["--detail", "holders"]);
        let advice = "; try again when the JVM is less busy, or give it a larger heap";
        match output.status.success() {
            true => assert!(
                has_holders(&output) && output.json()["cause"] == "Allocation Failure",
                "{output}"
            ),
            false => assert!(output.failure().contains(advice), "{output}"),
        }
    }
}

#[test]
fn a_ring_that_is_replaced_ever_more_slowly_is_no_leak() {
    for collector in LowPause::sample().into_iter().filter(LowPause::is_z) {
        let flags = "-Dblocks=30000 -Dreplaced=150 -Dentries=200000 -XX:ZCollectionInterval=0.3";
        let mut jvm = ready(busy(&collector, 400, flags).agent("file=a.hks,strict,detail=classes"));
        for count in 1..=20 {
            jvm.ask("slower");
            wait_for("a census", || (recording(&jvm).snapshots().len() > 2 + count).then_some(()));
        }
        let answer = hookspot(["leaks", &jvm.file("a.hks"), "--json"]).json();
        assert_eq!(answer["verdict"], "no-leak", "{collector}: {answer:#}");
        let list = hookspot(["list", &jvm.file("a.hks")]);
        let doubt = if collector.mode == Mode::SingleZ {
            "it may lack up to"
        } else {
            "is young, and some of that may be dead"
        };
        assert!(list.success().contains(doubt), "{list}");
    }
}

fn conveyor(collector: &LowPause, megabytes: u32, flags: &str) -> Java {
    collector.java("Conveyor", megabytes).flags(flags.split_whitespace())
}

fn dump(jvm: &Jvm) -> Output {
    hookspot(["dump", &jvm.pid(), "-o", &jvm.file("a.hkg")])
}

/// Has `look` take graphs of a program, which then waits no more often than it does alone in as long.
fn assert_unharmed(what: &str, java: impl Fn() -> Java, look: impl FnOnce(&Jvm)) {
    let (jvm, start) = (ready(java()), Instant::now());
    look(&jvm);
    // What a graph has done to the heap shows in the cycles that follow.
    std::thread::sleep(Duration::from_secs(1));
    let (ours, time, log) = (waits(&jvm), start.elapsed(), gc_log(&jvm));
    drop(jvm);
    let alone = || {
        let jvm = ready(java());
        std::thread::sleep(time);
        waits(&jvm)
    };
    assert!(ours == 0 || ours <= alone(), "{what}: {ours} waits\n{log}");
}

#[test]
fn graphs_of_a_busy_heap_that_is_nearly_full_bring_on_no_wait() {
    for collector in LowPause::sample() {
        let flags = "-Dstock=180000 -Dsize=1000 -Dparcels=3000 -Dgarbage=3000";
        let java = || conveyor(&collector, 256, flags);
        assert_unharmed(&collector.to_string(), java, |jvm| {
            dump(jvm).success();
            assert!(hookspot(["why", &jvm.pid()]).success().contains("Conveyor.STOCK"));
        });
    }
}

#[test]
fn a_requested_cycle_of_zgc_promotes_nothing_early() {
    for collector in [21, 25, 27].into_iter().filter_map(|it| LowPause::on(it, Mode::GenerationalZ))
    {
        let jvm = ready(conveyor(&collector, 256, "-Dparcels=3000 -Xlog:gc*:phases.log"));
        let log = || std::fs::read_to_string(jvm.file("phases.log")).unwrap();
        // The program's own System.gc() does.
        let promotions = log().matches("(Promote All)").count();
        assert_eq!(snapshot(&jvm, &[]).json()["cause"], "CodeCache GC Aggressive", "{collector}");
        dump(&jvm).success();
        assert!(
            promotions > 0 && log().matches("(Promote All)").count() == promotions,
            "{collector}"
        );
    }
}

#[test]
fn shenandoahs_pacer_lets_the_program_allocate_during_a_walk() {
    for collector in [17, 25].into_iter().filter_map(|it| LowPause::on(it, Mode::Shenandoah)) {
        // The pacer's budget is a hundredth of the free space, and every cycle evacuates a little.
        let flags = "-Dstock=1500000 -Dsize=1 -Xlog:gc,gc+stats:phases.log \
            -XX:ShenandoahPacingCycleSlack=1 -XX:ShenandoahImmediateThreshold=100";
        let mut jvm = ready(conveyor(&collector, 1000, flags));
        let (path, pid, graph) = (jvm.file("phases.log"), jvm.pid(), jvm.file("a.hkg"));
        let log = || std::fs::read_to_string(&path).unwrap();
        let paced = wait_for("a burst within a walk", || {
            jvm.ask("1000");
            let before = log().len();
            let has = |text| log()[before..].contains(text);
            let is_within = std::thread::scope(|scope| {
                let asking = scope.spawn(|| hookspot(["dump", &pid, "-o", &graph]));
                let is_walking = || has("Concurrent evacuation") || asking.is_finished();
                wait_for("the walk", || is_walking().then_some(()));
                jvm.ask("30000");
                let is_within = has("Concurrent evacuation") && !has("Init Update Refs");
                asking.join().unwrap().success();
                is_within
            });
            let paced = wait_for("the cycle's end", || {
                let log = log();
                let total = log[before..].lines().find(|line| line.ends_with("%): <total>"))?;
                total.rsplit_once(']')?.1.split_whitespace().next()?.parse::<u32>().ok()
            });
            is_within.then_some(paced)
        });
        assert_eq!(paced, 0, "{collector}: the milliseconds of pacing");
        assert_eq!(variable(&jvm, &["ShenandoahPacing"]), 1, "{collector}");
    }
}

#[test]
fn a_graph_is_refused_at_once_where_no_hook_shows_the_roots() {
    for collector in LowPause::on(21, Mode::Shenandoah).into_iter() {
        let table = "[[hook]]\nname = 'marked-root'\nenabled = false\n";
        let jvm = ready(conveyor(&collector, 64, "").with_file("own.toml", table));
        let output = hookspot(["why", &jvm.pid(), "--table", &jvm.file("own.toml")]);
        assert!(output.failure().contains("no working hook"), "{output}");
        assert!(!output.stderr.contains("try again"), "{output}");
    }
}

/// `RUNS` (20) sets the number of questions of each kind. They need the machine to themselves.
#[test]
#[ignore = "takes 10 minutes, and fetches another JDK"]
fn a_busy_jvm_with_room_to_spare_answers_19_times_in_20() {
    let early = early_17().map(|jdk| LowPause {
        jdk,
        mode: Mode::Shenandoah,
        ..LowPause::sample().remove(0)
    });
    let modes = [17, 21, 25].map(|it| (it, Mode::Shenandoah)).into_iter();
    let others = modes.chain([(21, Mode::SingleZ)]).filter_map(|it| LowPause::on(it.0, it.1));
    for collector in early.into_iter().chain(others) {
        let (runs, flags) = (setting("RUNS", 20), "-Dstock=2500000 -Dsize=1 -Dgarbage=60000");
        let java = || conveyor(&collector, 500, flags);
        assert_unharmed(&collector.to_string(), java, |jvm| {
            let graphs =
                (0..runs).filter(|_| hookspot(["why", &jvm.pid()]).status.success()).count();
            let asks = || has_holders(&snapshot(jvm, &["--detail", "holders"]));
            let holders = (0..runs).filter(|_| asks()).count();
            println!("{}, {collector}: {graphs} graphs and {holders} holders of {runs}", jvm.jdk);
            assert!(graphs.min(holders) >= runs - runs / 20, "{collector}");
        });
    }
}

/// `RUNS` (10) sets the number of runs. They need the machine to themselves.
#[test]
#[ignore = "takes 15 minutes"]
fn a_queue_in_a_nearly_full_heap_never_waits_for_why_or_hunt() {
    for collector in LowPause::sample() {
        for _ in 0..setting("RUNS", 10) {
            let flags = "-Dstock=700000 -Dparcels=80000 -Dgarbage=30000";
            assert_unharmed(
                &collector.to_string(),
                || conveyor(&collector, 256, flags),
                |jvm| {
                    let whys =
                        (0..3).filter(|_| hookspot(["why", &jvm.pid()]).status.success()).count();
                    let hunt =
                        hookspot(["hunt", &jvm.pid(), "--for", "10s", "-o", &jvm.file("hunt")]);
                    println!(
                        "{collector}: {whys} of 3 graphs, hunt {}, {} waits",
                        hunt.status,
                        waits(jvm)
                    );
                },
            );
        }
    }
}

/// `RUNS` (3) sets the number of runs. They need the machine to themselves.
#[test]
#[ignore = "takes 20 minutes"]
fn full_size_programs_never_wait_for_the_agent() {
    let cases = [
        ("-Dentries=1000000 -Dgarbage=200", 512),
        ("-Dentries=2000000 -Dgarbage=150 -Darrays=150", 768),
        ("-Dblocks=60000 -Dreplaced=7 -Dgarbage=5", 256),
    ];
    for (collector, (flags, megabytes)) in
        LowPause::sample().iter().flat_map(|it| cases.map(|case| (it, case)))
    {
        for _ in 0..setting("RUNS", 3) {
            let run = |java: Java| {
                let jvm = ready(java);
                std::thread::sleep(Duration::from_secs(setting("SECONDS", 15) as u64));
                jvm
            };
            let java = || busy(collector, megabytes, flags);
            let jvm = run(java().agent("file=a.hks,strict,detail=holders,interval=2s"));
            let (ours, walks, censuses) =
                (waits(&jvm), cycles_with_graphs(&jvm), censuses(&jvm).len());
            drop(jvm);
            println!(
                "{collector}, {flags}: {censuses} censuses, {walks} with holders, {ours} waits"
            );
            assert!(censuses > 2 && (ours == 0 || ours <= waits(&run(java()))), "{collector}");
        }
    }
}
