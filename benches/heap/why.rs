//! `hookspot why`, beside `jcmd GC.heap_dump` and then `hprof-analyzer`, if that is on `PATH`.

use std::process::{Command, Stdio};

use crate::common::{self, Jdk, hookspot, hookspot_command, setting};
use crate::figures::{excess, pairwise, ratio, rounds, show};
use crate::subject::{G1, Subject};
use crate::usage;

/// Runs a command, and gives its seconds and its peak memory in bytes.
fn measure(command: &mut Command) -> (f64, f64) {
    let (_, usage) = usage::of(command.stdout(Stdio::null()));
    (usage.seconds, usage.peak_bytes as f64)
}

fn size(path: &str) -> f64 {
    let bytes = std::fs::metadata(path).unwrap().len();
    std::fs::remove_file(path).map(|()| bytes as f64).unwrap()
}

pub fn against_a_heap_dump(jdk: &Jdk, objects: usize, order: &str) {
    println!("\n## Who owns {objects} objects in {order} order");
    let mut jvm = Subject::start(jdk, &[G1], objects, order, 0);
    let (pid, [graph, dump]) = (jvm.pid(), ["a.hkg", "a.hprof"].map(|name| jvm.file(name)));
    let answer = hookspot(["why", &pid, "--json"]).json();
    assert_eq!(answer["owners"][0]["holder"], "Population.map");
    assert!(answer["owners"][0]["retained_objects"].as_u64() >= Some(objects as u64));
    let peer = common::which("hprof-analyzer");
    let [
        ours,
        our_pause,
        memory,
        writing,
        file,
        dumping,
        dump_pause,
        dump_size,
        analysing,
        peer_memory,
    ] = rounds(setting("ROUNDS", 6), || {
        let [mut why, mut writing, mut dumping] = [(0.0, 0.0); 3];
        jvm.inspect();
        let our_log = jvm.watch(|_| why = measure(hookspot_command().args(["why", &pid])));
        jvm.inspect();
        jvm.watch(|_| writing = measure(hookspot_command().args(["dump", &pid, "-o", &graph])));
        let mut jcmd = Command::new(jdk.tool("jcmd"));
        let dump_log = jvm.watch(|_| dumping = measure(jcmd.args([&pid, "GC.heap_dump", &dump])));
        let peer =
            peer.as_ref().map_or((f64::NAN, f64::NAN), |it| measure(Command::new(it).arg(&dump)));
        let [our_pause, dump_pause] = [our_log, dump_log].map(|log| log.longest_pause());
        let (file, memory) = (size(&graph) / objects as f64, why.1 / objects as f64);
        [
            why.0,
            our_pause,
            memory,
            writing.0,
            file,
            dumping.0,
            dump_pause,
            size(&dump) / 1e6,
            peer.0,
            peer.1 / 1e6,
        ]
    });
    let theirs = pairwise(&dumping, &analysing, |dumping, analysing| dumping + analysing);
    show("command to answer, hookspot (s)", &ours, "");
    show("of that, taking the graph (s)", &writing, "");
    show("command to answer, the peer (s)", &theirs, "");
    show("the peer's / hookspot's", &ratio(&theirs, &ours), "at least 10");
    show("longest pause, hookspot (ms)", &our_pause, "");
    show("longest pause, the dump (ms)", &dump_pause, "");
    show("the dump's / hookspot's", &ratio(&dump_pause, &our_pause), "at least 1000");
    show("file (bytes an object)", &file, "at most 8");
    show("the dump (MB)", &dump_size, "");
    show("memory of the analysis (bytes an object)", &memory, "at most 12");
    show("memory of the peer (MB)", &peer_memory, "");
}

pub fn beside_spinning_threads(jdk: &Jdk, objects: usize) {
    let threads = 8 * std::thread::available_parallelism().unwrap().get();
    println!("\n## `why` on {objects} objects, beside {threads} threads that spin");
    let mut jvm = Subject::start(jdk, &[G1], objects, "allocation", 0);
    let [idle, crowded] = rounds(setting("ROUNDS", 3), || {
        [0, threads].map(|threads| {
            jvm.inspect();
            jvm.spin(threads);
            let (seconds, _) = measure(hookspot_command().args(["why", &jvm.pid()]));
            jvm.spin(0);
            seconds
        })
    });
    show("command to answer, idle (s)", &idle, "");
    show("command to answer, crowded (s)", &crowded, "");
    show("crowded / idle", &ratio(&crowded, &idle), "at most 9");
}

pub fn against_waste(jdk: &Jdk, objects: usize) {
    println!("\n## `waste` beside `why`, on {objects} objects");
    let mut jvm = Subject::start(jdk, &[G1], objects, "allocation", 0);
    let pid = jvm.pid();
    let answer = hookspot(["waste", &pid, "--json"]).json();
    assert_eq!(answer["findings"][0]["holder"], "Population.map");
    assert_eq!(answer["uncompared"]["objects"], 0);
    let [why, why_pause, _, waste, pause, memory] = rounds(setting("ROUNDS", 6), || {
        let [why, waste] = ["why", "waste"].map(|command| {
            let mut used = (0.0, 0.0);
            jvm.inspect();
            let log = jvm.watch(|_| used = measure(hookspot_command().args([command, &pid])));
            [used.0, log.longest_pause(), used.1 / objects as f64]
        });
        [why[0], why[1], why[2], waste[0], waste[1], waste[2]]
    });
    show("command to answer, why (s)", &why, "");
    show("command to answer, waste (s)", &waste, "");
    show("waste's / why's", &ratio(&waste, &why), "at most 2");
    show("longest pause, why (ms)", &why_pause, "");
    show("longest pause, waste (ms)", &pause, "");
    show("waste's pause - why's (ms)", &excess(&pause, &why_pause), "at most 1");
    show("memory of waste (bytes an object)", &memory, "");
}

pub fn agent_memory(jdk: &Jdk, objects: usize) {
    println!("\n## The JVM's peak memory while a graph is written");
    for objects in [objects / 10, objects] {
        let flags = [G1, "-XX:+ExplicitGCInvokesConcurrent", "-XX:+AlwaysPreTouch"];
        let mut jvm = Subject::start(jdk, &flags, objects, "allocation", 0);
        jvm.watch(Subject::collect);
        let (before, file) = (jvm.resident_mb(), jvm.file("a.hkg"));
        jvm.reset_peak();
        let heap = hookspot(["why", &jvm.pid(), "--json"]).json()["live_bytes"].as_f64().unwrap();
        (0..2).for_each(|_| _ = hookspot(["dump", &jvm.pid(), "-o", &file]).success());
        let target = format!("the same, give or take {:.1}", heap / 64e6);
        show(&format!("added at {objects} objects (MB)"), &[jvm.peak_mb() - before], &target);
    }
}

/// What the graph of a nearly full heap adds to its one full GC, as does `--allow-pause`.
pub fn in_a_full_gc(jdk: &Jdk, objects: usize) {
    println!("\n## A graph of {objects} objects in a full GC of Parallel");
    let mut jvm = Subject::start(jdk, &["-XX:+UseParallelGC"], objects, "allocation", 0);
    let arguments =
        ["dump", &jvm.pid(), "--allow-pause", "-o", &jvm.file("a.hkg")].map(String::from);
    let [plain, ours] = rounds(setting("ROUNDS", 6), || {
        let logs = [jvm.watch(Subject::collect), jvm.watch(|_| _ = hookspot(&arguments).success())];
        logs.map(|log| log.longest_pause())
    });
    show("pause, no agent (ms)", &plain, "");
    show("pause, with a graph (ms)", &ours, "");
}

/// On Serial and Parallel, where the agent marks the heap itself.
pub fn with_own_marking(jdk: &Jdk, objects: usize, order: &str) {
    for collector in ["-XX:+UseSerialGC", "-XX:+UseParallelGC"] {
        println!("\n## `why` on {objects} objects in {order} order, with {collector}");
        let mut jvm = Subject::start(jdk, &[collector], objects, order, 0);
        let (pid, dump) = (jvm.pid(), jvm.file("a.hprof"));
        let [ours, our_pause, dump_pause] = rounds(setting("ROUNDS", 6), || {
            let mut why = (0.0, 0.0);
            let our_log = jvm.watch(|_| why = measure(hookspot_command().args(["why", &pid])));
            let mut jcmd = Command::new(jdk.tool("jcmd"));
            let dump_log = jvm.watch(|_| _ = measure(jcmd.args([&pid, "GC.heap_dump", &dump])));
            size(&dump);
            [why.0, our_log.longest_pause(), dump_log.longest_pause()]
        });
        show("command to answer (s)", &ours, "");
        show("longest pause, hookspot (ms)", &our_pause, "");
        show("longest pause, the dump (ms)", &dump_pause, "");
        show("the dump's / hookspot's", &ratio(&dump_pause, &our_pause), "at least 20");
    }
}
