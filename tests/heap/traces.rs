//! A look at the heap leaves the JVM as it was.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use hookspot::symbols::Image;

use crate::common::{Jdk, Jvm, emulated, exactly, hookspot, releases, sample, wait_for};
use crate::concurrent::gc_log;
use crate::host::{ready, snapshot};
use crate::oracle::G1;

/// The lowest byte of the first of these variables that the JVM has.
pub fn variable(jvm: &Jvm, names: &[&str]) -> u8 {
    let maps = fs::read_to_string(format!("/proc/{}/maps", jvm.id())).unwrap();
    // The agent maps the file too, but not to run it.
    let code = maps.lines().find(|it| it.ends_with("/libjvm.so") && it.contains(" r-xp ")).unwrap();
    let hex = |word: &str| u64::from_str_radix(word.split('-').next().unwrap(), 16).unwrap();
    let words = Vec::from_iter(code.split_whitespace());
    let base = hex(words[0]) - hex(words[2]);
    let image = Image::open(jvm.jdk.libjvm()).unwrap();
    let symbol = names.iter().find_map(|name| image.find(name).ok()).unwrap();
    let (memory, mut byte) = (File::open(format!("/proc/{}/mem", jvm.id())).unwrap(), [0]);
    memory.read_exact_at(&mut byte, base + symbol.address as u64).unwrap();
    byte[0]
}

fn reports_mounts(jvm: &Jvm) -> bool {
    let names = [
        "JvmtiVTMSTransitionDisabler::_VTMS_notify_jvmti_events",
        "MountUnmountDisabler::_notify_jvmti_events",
    ];
    variable(jvm, &names) != 0
}

/// An `Image` is for this machine's processor.
fn with_virtual_threads() -> Vec<Jdk> {
    let jdks = [21, 25, 27].into_iter().filter(|_| emulated().is_none());
    jdks.filter_map(exactly).collect()
}

#[test]
fn no_command_makes_virtual_threads_report_their_mounts() {
    for jdk in with_virtual_threads() {
        let jvm = ready(jdk.java("Conveyor").flags([G1, "-Xmx64m", "-XX:+DisableExplicitGC"]));
        let (pid, folder) = (jvm.pid(), jvm.file("hunt"));
        for command in [
            &["why", &pid][..],
            &["hunt", &pid, "--for", "1s", "-o", &folder],
            &["attach", &pid, "--probes", "heap+touched+allocations", "--file", &jvm.file("a.hks")],
            &["snapshot", &pid],
            &["detach", &pid],
        ] {
            hookspot(command).success();
            assert!(!reports_mounts(&jvm), "{jdk}: {command:?}");
        }
    }
}

#[test]
fn an_agent_at_start_leaves_those_reports_to_others() {
    for jdk in with_virtual_threads() {
        let jvm = ready(jdk.java("Conveyor").flags([G1, "-Xmx64m"]).agent("file=a.hks,strict"));
        snapshot(&jvm, &[]).success();
        assert!(!reports_mounts(&jvm) && variable(&jvm, &["VMContinuations"]) == 1, "{jdk}");
        // The flight recorder asks for an environment of its own.
        jvm.jcmd("JFR.start");
        assert!(reports_mounts(&jvm), "{jdk}");
    }
}

/// An idle program in a heap of that size, which G1 may shrink or grow. Its own full GC does neither,
/// and it needs no young GC, whose time G1 would answer with a larger heap.
fn resizable(jdk: &Jdk, megabytes: u32, stock: u32) -> Jvm {
    let log = if jdk.release == 8 { "-Xloggc:gc.log" } else { "-Xlog:gc:gc.log" };
    // The further a heap is from its limit, the sooner G1 grows it. On some releases no flag can make up
    // for that in full, which would show on an overloaded machine.
    let limit = megabytes * if (9..=25).contains(&jdk.release) { 2 } else { 16 };
    let flags = format!(
        "{G1} {log} -XX:InitialHeapSize={megabytes}m -Xmx{limit}m -XX:MinHeapFreeRatio=0 \
        -XX:MaxHeapFreeRatio=100 -XX:+UnlockExperimentalVMOptions -XX:G1NewSizePercent=50 \
        -XX:ConcGCThreads=1 -Dstock={stock} -Dsize=1"
    );
    ready(jdk.java("Conveyor").flags(flags.split_whitespace()))
}

fn set_flag(jvm: &Jvm, name: &str, value: u32) {
    let reply = jvm.jcmd(&format!("VM.set_flag {name} {value}"));
    assert!(reply.lines().skip(1).all(|it| it == "Command executed successfully"), "{reply}");
}

/// The heap's sizes after the pauses in `log`, in MB.
fn sizes(log: &str) -> Vec<u32> {
    let size = |line: &str| {
        let text = line.split_once("->")?.1.split_once('(')?.1.split_once(')')?.0;
        let in_kilobytes = || Some(text.strip_suffix('K')?.parse::<u32>().ok()? >> 10);
        text.strip_suffix('M').and_then(|it| it.parse().ok()).or_else(in_kilobytes)
    };
    log.lines().filter_map(size).collect()
}

fn size(jvm: &Jvm) -> u32 {
    sizes(&gc_log(jvm)).pop().unwrap()
}

#[test]
fn requested_cycles_do_not_resize_the_heap_but_the_jvms_own_do() {
    for jdk in sample(&[8, 17, 25]).into_iter().chain(exactly(27)) {
        let jvm = resizable(&jdk, 256, 0);
        let before = size(&jvm);
        if jdk.release >= 12 {
            set_flag(&jvm, "MaxHeapFreeRatio", 70);
        }
        // From JDK 26 every tenth young GC may shrink it, and on any release a few close ones may grow it.
        hookspot(["attach", &jvm.pid(), "--file", &jvm.file("a.hks")]).success();
        for _ in 0..12 {
            assert_eq!(snapshot(&jvm, &["--detail", "classes"]).json()["kind"], "concurrent");
        }
        let log = gc_log(&jvm);
        assert!(sizes(&log).len() > 12, "{jdk}\n{log}");
        assert!(sizes(&log).iter().all(|&it| it == before), "{jdk}\n{log}");
        if jdk.release >= 12 {
            set_flag(&jvm, "G1PeriodicGCInterval", 50);
            wait_for("a periodic cycle to shrink the heap", || (size(&jvm) < 64).then_some(()));
        }
    }
}

#[test]
fn a_requested_cycle_does_not_grow_the_heap() {
    for jdk in releases(&[17, 25]) {
        let jvm = resizable(&jdk, 128, 500_000);
        let before = size(&jvm);
        set_flag(&jvm, "MinHeapFreeRatio", 95);
        hookspot(["dump", &jvm.pid(), "-o", &jvm.file("a.hkg")]).success();
        assert_eq!(size(&jvm), before, "{jdk}\n{}", gc_log(&jvm));
        jvm.jcmd("GC.run");
        assert!(size(&jvm) > before, "{jdk}\n{}", gc_log(&jvm));
    }
}

/// Asks for censuses until a detach has ended one between its cycle's start and its Remark.
fn detach_during_marking(jvm: &Jvm) {
    wait_for("a detach in time", || {
        let (before, pid) = (gc_log(jvm).len(), jvm.pid());
        let has = |text| gc_log(jvm)[before..].contains(text);
        let was_in_time = std::thread::scope(|scope| {
            let asking = scope.spawn(|| hookspot(["snapshot", &pid, "--detail", "classes"]));
            wait_for("the cycle", || has("(Concurrent Start)").then_some(()));
            scope.spawn(|| hookspot(["detach", &pid]));
            !asking.join().unwrap().status.success() && !has("Pause Remark")
        });
        wait_for("its end", || has("Pause Cleanup").then_some(()));
        was_in_time.then_some(())
    });
}

#[test]
fn a_cycle_that_outlasts_its_request_leaves_the_size_and_the_flags_alone() {
    for jdk in exactly(21).into_iter().filter(|_| emulated().is_none()) {
        let (jvm, names) = (resizable(&jdk, 1024, 3_000_000), ["MinHeapFreeRatio", "GCTimeRatio"]);
        set_flag(&jvm, "MaxHeapFreeRatio", 50);
        set_flag(&jvm, "MinHeapFreeRatio", 10);
        let (before, pid) = (size(&jvm), jvm.pid());
        detach_during_marking(&jvm);
        assert_eq!(size(&jvm), before, "{}", gc_log(&jvm));
        assert_eq!(names.map(|name| variable(&jvm, &[name])), [10, 12]);
        let name = |task: fs::DirEntry| fs::read_to_string(task.path().join("comm")).ok();
        wait_for("the agent's last thread to end", || {
            let mut names =
                fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten().flat_map(name);
            names.all(|name| !name.starts_with("hookspot")).then_some(())
        });
        jvm.jcmd("GC.run");
        assert!(size(&jvm) < before / 2, "{}", gc_log(&jvm));
    }
}

#[test]
fn a_full_gc_that_aborts_a_requested_cycle_resizes_the_heap() {
    for jdk in releases(&[21]) {
        let log = wait_for("a full GC during marking", || {
            let mut jvm = resizable(&jdk, 1024, 2_000_000);
            set_flag(&jvm, "MaxHeapFreeRatio", 50);
            let (start, pid) = (gc_log(&jvm).len(), jvm.pid());
            std::thread::scope(|scope| {
                scope.spawn(|| hookspot(["snapshot", &pid, "--detail", "classes"]));
                let has_begun = || gc_log(&jvm)[start..].contains("(Concurrent Start)");
                wait_for("the cycle", || has_begun().then_some(()));
                jvm.ask("gc");
            });
            let log = gc_log(&jvm)[start..].to_owned();
            let is_aborted = !log.split("Pause Full").next()?.contains("Pause Remark");
            is_aborted.then_some(log)
        });
        assert!(sizes(&log)[1] < sizes(&log)[0] / 2, "{log}");
    }
}
