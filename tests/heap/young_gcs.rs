//! What a young GC may do to a cycle from JDK 26 on. Each test reads in the GC log that it happened.

use hookspot::graph::GraphFile;
use hookspot::recording::Census;

use crate::common::{Jdk, Jvm, hookspot, releases, setting, wait_for};
use crate::concurrent::gc_log;
use crate::oracle::*;

const ARRAYS: &str = "[LFleeting$Cell;";

fn start(jdk: &Jdk, links: u64, flags: &[&str]) -> Jvm {
    let threshold = if jdk.release >= 27 { "G1IHOP" } else { "InitiatingHeapOccupancyPercent" };
    let java =
        jdk.java("Fleeting").flags([G1, "-XX:G1HeapRegionSize=1m", "-XX:TieredStopAtLevel=1"]);
    let java = java.flags([format!("-XX:{threshold}=100"), format!("-Dlinks={links}")]).flags([
        "-XX:-G1UseAdaptiveIHOP",
        "-XX:+UnlockDiagnosticVMOptions",
        "-Xlog:gc*,gc+humongous=debug,gc+heap=debug:gc.log::filesize=0",
    ]);
    let mut jvm = java.flags(flags).agent("file=a.hks,strict").start();
    jvm.expect("ready");
    // That of the program's own full GC, which would otherwise pass for the first that a test asks for.
    await_census(&mut jvm, 0, |_| true);
    jvm
}

/// How many cycles have logged `event` between Remark and Cleanup, which is when the walk is.
fn cycles_with(jvm: &Jvm, event: &str) -> usize {
    let log = gc_log(jvm);
    let walks = log.split("Pause Remark").filter_map(|it| Some(it.split_once("Pause Cleanup")?.0));
    walks.filter(|walk| walk.contains(event)).count()
}

/// Has the program drop its humongous arrays while `snapshot` and `dump` take their graphs, until each
/// has seen `event` often enough. The arrays were alive at the start, so all must be counted.
fn drop_arrays_until(jvm: &mut Jvm, links: u64, event: &str) {
    let (mut delays, rounds) = ([0, 30, 5, 100].into_iter().cycle(), setting("ROUNDS", 2));
    let (pid, path) = (jvm.pid(), jvm.file("a.hkg"));
    for command in [&["snapshot", &pid, "--detail", "holders"], &["dump", &pid, "-o", &path]] {
        let goal = cycles_with(jvm, event) + rounds;
        wait_for(event, || {
            jvm.ask(&format!("arrays {}", delays.next().unwrap()));
            let earlier = censuses(jvm).len();
            hookspot(command).success();
            let census = await_census(jvm, earlier, |_| true);
            let counts =
                [ARRAYS, "Fleeting$Cell", "Fleeting$Link"].map(|it| instances(&census, it));
            assert_eq!(counts, [24, 24_000, links], "{}", jvm.jdk);
            let graph = match command[0] {
                "dump" => path.clone(),
                _ => numbered_graphs(jvm).pop().unwrap().0,
            };
            assert_graph_has_all_of(&graph, &censuses(jvm).pop().unwrap());
            (cycles_with(jvm, event) >= goal).then_some(())
        });
    }
    jvm.finish().assert_quiet();
}

#[track_caller]
fn assert_graph_has_all_of(path: &str, census: &Census) {
    let marked = marked_objects(&GraphFile::open(path).unwrap());
    assert_eq!(marked[ARRAYS], histogram(census)[ARRAYS]);
    assert!(hookspot(["why", path]).success().contains("Fleeting.chain"));
}

#[test]
fn arrays_of_references_that_are_freed_during_the_walk_are_counted_and_not_read() {
    for jdk in releases(&[26, 27]) {
        // The heap cannot shrink, so eden soon takes the freed regions.
        let mut jvm = start(&jdk, 500_000, &["-Xms400m", "-Xmx400m", "-Xmn4m"]);
        drop_arrays_until(&mut jvm, 500_000, "Reclaimed humongous region");
    }
}

#[test]
fn the_bitmap_of_regions_that_are_uncommitted_during_the_walk_is_not_read() {
    // G1 shrinks the heap while its threads, the walking one included, take little of the processors.
    let eager = [
        "-XX:ActiveProcessorCount=16",
        "-XX:ParallelGCThreads=2",
        "-Dnap=8",
        "-XX:GCTimeRatio=1",
        "-XX:G1CPUUsageShrinkThreshold=1",
        "-XX:G1ShrinkByPercentOfAvailable=100",
    ];
    for jdk in releases(&[26, 27]) {
        // G1 uncommits a tenth of a second after it has shrunk the heap, so the walk must be long.
        let mut jvm =
            start(&jdk, 3_000_000, &[&["-Xms8m", "-Xmx256m", "-Xmn4m"], &eager[..]].concat());
        drop_arrays_until(&mut jvm, 3_000_000, "Concurrent Uncommit");
    }
}

/// G1's marking thread, kept from running until this is dropped.
struct Held(libc::pid_t);

impl Held {
    /// Waits until the thread sleeps between two cycles, where it holds no lock.
    fn marking_thread(jvm: &Jvm) -> Self {
        let thread: libc::pid_t = wait_for("an idle marking thread", || {
            let log = gc_log(jvm);
            let mut lines = log.lines().filter(|line| line.contains("Concurrent Mark Cycle"));
            lines.next_back()?.ends_with("ms").then_some(())?;
            let mut tasks =
                std::fs::read_dir(format!("/proc/{}/task", jvm.id())).unwrap().flatten();
            tasks.find_map(|task| {
                let status = std::fs::read_to_string(task.path().join("stat")).ok()?;
                status.split_once(" (G1 Main Marker) S ")?.0.parse().ok()
            })
        });
        // SAFETY: plain system calls, aimed at a thread of our own child.
        unsafe {
            assert_eq!(libc::ptrace(libc::PTRACE_SEIZE, thread, 0usize, 0usize), 0);
            assert_eq!(libc::ptrace(libc::PTRACE_INTERRUPT, thread, 0usize, 0usize), 0);
            assert_eq!(libc::waitpid(thread, std::ptr::null_mut(), libc::__WALL), thread);
        }
        Self(thread)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: as above.
        unsafe { libc::ptrace(libc::PTRACE_DETACH, self.0, 0usize, 0usize) };
    }
}

#[test]
fn survivors_that_a_young_gc_scans_are_counted() {
    for jdk in releases(&[26, 27]) {
        let flags = [
            "-Xms256m",
            "-Xmx256m",
            "-Xmn6m",
            "-XX:SurvivorRatio=2",
            "-XX:TargetSurvivorRatio=100",
        ];
        let mut jvm = start(&jdk, 1_000, &flags);
        jvm.ask("churn");
        for round in 0..4 * setting("ROUNDS", 2) {
            jvm.ask("survivors");
            let (pid, earlier) = (jvm.pid(), censuses(&jvm).len());
            let starts = gc_log(&jvm).matches("(Concurrent Start)").count();
            // Every other time, young GCs come before the marking thread has so much as woken up.
            let held = (round % 2 == 1).then(|| Held::marking_thread(&jvm));
            let asking = std::thread::spawn(move || {
                hookspot(["snapshot", &pid, "--detail", "holders"]).success();
            });
            if let Some(_held) = held {
                // A pause is logged at its start and its end. JDK 26 waits in it for the scan.
                let lines = if jdk.release >= 27 { 4 } else { 1 };
                wait_for("young GCs ahead of the marking thread", || {
                    let log = gc_log(&jvm);
                    let since = log.split("(Concurrent Start)").nth(starts + 2)?;
                    (since.matches("Pause Young").count() >= lines).then_some(())
                });
            }
            asking.join().unwrap();
            let census = await_census(&mut jvm, earlier, |_| true);
            assert_eq!(instances(&census, "Fleeting$Survivor"), 5_000, "{jdk}, round {round}");
        }
        assert_graphs_are_within_their_censuses(&jvm);
        jvm.finish().assert_quiet();
    }
}
