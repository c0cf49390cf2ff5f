//! The cost of a census, beside no agent, `jcmd GC.class_histogram` and JFR's object count.
//!
//! `cargo bench --bench heap [-- PART…]`, where a part is `cycle`, `low-pause`, `why`, `full-gc`,
//! `collectors`, `scaling`, `memory`, `start-up` or `server`. `HOOKSPOT_JDKS=21` narrows the JDKs from 8, 21 and 25.
//! `ROUNDS` (5), `OBJECTS` (24000000) and `ORDER` (`allocation` or `shuffled`; both) set the rest.
//!
//! Within a round the peers take turns on one JVM and one heap; "no agent" is that JVM, detached.

#[path = "../../tests/common/mod.rs"]
mod common;
mod figures;
mod subject;
#[path = "../usage/mod.rs"]
mod usage;
mod why;

use std::time::Instant;

use common::{H2, Java, Jdk, LowPause, releases, setting};
use figures::{excess, ratio, rounds, show};
use subject::{G1, Subject};

fn main() {
    let parts: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|it| it == part);
    let objects = setting("OBJECTS", 24_000_000);
    let orders = ["allocation", "shuffled"].into_iter();
    let orders = orders.filter(|&order| std::env::var("ORDER").ok().is_none_or(|it| it == order));
    println!("Each figure is a median, with its range in brackets.");
    if wanted("low-pause") {
        LowPause::sample().iter().for_each(|collector| low_pause(collector, objects));
    }
    for jdk in releases(&[21, 8, 25]) {
        println!("\n# JDK {}", jdk.release);
        for order in orders.clone() {
            if wanted("cycle") {
                cycle(&jdk, objects, order);
            }
            if wanted("why") {
                why::against_a_heap_dump(&jdk, objects, order);
            }
            let mut collectors = Vec::from_iter(wanted("full-gc").then_some(G1));
            if wanted("collectors") {
                collectors.extend(["-XX:+UseSerialGC", "-XX:+UseParallelGC"]);
                collectors.extend((jdk.release == 8).then_some("-XX:+UseConcMarkSweepGC"));
            }
            collectors.into_iter().for_each(|collector| full_gc(&jdk, collector, objects, order));
        }
        let run = |part, measure: &dyn Fn(&Jdk)| wanted(part).then(|| measure(&jdk));
        run("why", &|jdk| why::agent_memory(jdk, objects));
        run("why", &|jdk| why::in_a_full_gc(jdk, objects));
        run("scaling", &|jdk| scaling(jdk, objects));
        run("memory", &memory);
        run("start-up", &start_up);
        run("server", &server);
    }
}

fn cycle(jdk: &Jdk, objects: usize, order: &str) {
    println!("\n## A concurrent cycle of G1, {objects} objects in {order} order");
    let mut jvm = Subject::start(jdk, &[G1, "-XX:+ExplicitGCInvokesConcurrent"], objects, order, 0);
    let [plain, marking, ours, census, holders_pause, holders, jcmd] =
        rounds(setting("ROUNDS", 5), || {
            let plain = jvm.watch(Subject::collect);
            // Each peer starts after a full GC, so none inherits the mixed GCs of the one before.
            let jcmd = jvm.watch(Subject::inspect).longest_pause();
            let (ours, census) = jvm.snapshot("classes");
            jvm.inspect();
            let (holders_log, holders) = jvm.snapshot("holders");
            jvm.inspect();
            let pauses = [&plain, &ours, &holders_log].map(subject::Log::longest_pause);
            [pauses[0], plain.marking(), pauses[1], census, pauses[2], holders, jcmd]
        });
    let [jfr] = jvm.with_jfr(|jvm| rounds(3, || [jvm.watch(Subject::collect).longest_pause()]));
    show("longest pause, no agent (ms)", &plain, "");
    show("longest pause, hookspot (ms)", &ours, "");
    show("longest pause, hookspot with holders (ms)", &holders_pause, "");
    show("longest pause, jcmd (ms)", &jcmd, "");
    show("longest pause, JFR (ms)", &jfr, "");
    show("jcmd's pause / hookspot's", &ratio(&jcmd, &ours), "at least 200");
    show("JFR's pause / hookspot's", &ratio(&jfr, &ours), "");
    show("hookspot's pause - no agent's (ms)", &excess(&ours, &plain), "at most 1");
    show("census CPU (ms)", &census, "");
    show("census CPU / marking's", &ratio(&census, &marking), "at most 0.05");
    show("holders CPU / marking's", &ratio(&holders, &marking), "about 1");
}

fn low_pause(collector: &LowPause, objects: usize) {
    println!("\n## {collector}, {objects} objects in allocation order");
    let flags = [collector.flags(), vec!["-XX:-ZProactive", "-Xlog:gc+phases:stderr"]].concat();
    let mut jvm = Subject::start(&collector.jdk, &flags, objects, "allocation", 0);
    jvm.collect();
    let [plain, marking, ours, census, graph] = rounds(setting("ROUNDS", 5), || {
        let plain = jvm.watch(Subject::collect);
        let (ours, census) = jvm.snapshot("classes");
        let graph = jvm.watch(|jvm| {
            common::hookspot(["dump", &jvm.pid(), "-o", &jvm.file("a.hkg")]).success();
            std::fs::remove_file(jvm.file("a.hkg")).unwrap();
        });
        let pauses = [&plain, &ours, &graph].map(subject::Log::longest_pause);
        [pauses[0], plain.low_pause_marking(), pauses[1], census, pauses[2]]
    });
    let [jcmd] = rounds(2, || [jvm.watch(Subject::inspect).longest_pause()]);
    let [jfr] = jvm.with_jfr(|jvm| rounds(2, || [jvm.watch(Subject::collect).longest_pause()]));
    show("longest pause, no agent (ms)", &plain, "");
    show("longest pause, hookspot (ms)", &ours, "");
    show("longest pause, hookspot's graph (ms)", &graph, "");
    show("longest pause, jcmd (ms)", &jcmd, "");
    show("longest pause, JFR (ms)", &jfr, "");
    show("hookspot's pause - no agent's (ms)", &excess(&ours, &plain), "at most 1");
    show("census CPU (ms)", &census, "");
    show("census CPU / marking's", &ratio(&census, &marking), "at most 0.15");
}

fn full_gc(jdk: &Jdk, collector: &str, objects: usize, order: &str) {
    println!("\n## A full GC, {collector}, {objects} objects in {order} order");
    // Otherwise only some collections compact, and the peers would not be doing the same work.
    let mut jvm =
        Subject::start(jdk, &[collector, "-XX:MarkSweepAlwaysCompactCount=1"], objects, order, 0);
    let pause = |jvm: &mut Subject| jvm.watch(Subject::collect).longest_pause();
    pause(&mut jvm);
    let [plain, ours] =
        rounds(setting("ROUNDS", 5), || [pause(&mut jvm), jvm.attached("classes", pause)]);
    show("pause, no agent (ms)", &plain, "");
    show("hookspot / no agent", &ratio(&ours, &plain), "at most 1.05");
    show("hookspot with holders / no agent", &ratio(&[jvm.attached("holders", pause)], &plain), "");
    if collector == G1 {
        let [jfr] = jvm.with_jfr(|jvm| rounds(3, || [pause(jvm)]));
        show("JFR / no agent", &ratio(&jfr, &plain), "");
    }
}

fn scaling(jdk: &Jdk, objects: usize) {
    println!("\n## {objects} objects against a tenth of them");
    let [few, many] = [objects / 10, objects].map(|objects| {
        let flags = [G1, "-XX:+ExplicitGCInvokesConcurrent", "-XX:+AlwaysPreTouch"];
        let mut jvm = Subject::start(jdk, &flags, objects, "allocation", 0);
        jvm.collect();
        let before = jvm.resident_mb();
        let [census, pause] = rounds(setting("ROUNDS", 5), || {
            jvm.inspect();
            let plain = jvm.watch(Subject::collect).longest_pause();
            jvm.inspect();
            let (log, census) = jvm.snapshot("classes");
            [census, log.longest_pause() - plain]
        });
        (census, pause, jvm.resident_mb() - before)
    });
    show("census CPU, many / few", &ratio(&many.0, &few.0), "at most 11");
    for (name, (_, pause, memory)) in [("few", few), ("many", many)] {
        show(&format!("added pause, {name} (ms)"), &pause, "the same");
        show(&format!("added memory, {name} (MB)"), &[memory], "the same");
    }
}

fn memory(jdk: &Jdk) {
    println!("\n## Resident memory at 20,000 classes");
    let [added, peak] = rounds(3, || {
        let flags = [G1, "-XX:+ExplicitGCInvokesConcurrent", "-XX:+AlwaysPreTouch", "-Xint"];
        let mut jvm = Subject::start(jdk, &flags, 100_000, "allocation", 20_000);
        (0..3).for_each(|_| jvm.collect());
        let before = jvm.resident_mb();
        jvm.attached("classes", |jvm| {
            (0..5).for_each(|_| jvm.collect());
            [jvm.resident_mb() - before, jvm.peak_mb() - before]
        })
    });
    show("added (MB)", &added, "at most 16");
    show("added at the peak (MB)", &peak, "");
}

fn start_up(jdk: &Jdk) {
    println!("\n## Start-up");
    let time = |configure: fn(Java) -> Java| {
        let java = configure(subject::population(jdk, 0, "allocation", 0).flag(G1));
        let start = Instant::now();
        let mut jvm = java.start();
        jvm.expect("ready");
        let time = start.elapsed().as_secs_f64() * 1e3;
        jvm.finish().assert_quiet();
        time
    };
    let [plain, ours] = rounds(41, || [time(|java| java), time(|java| java.agent("strict"))]);
    show("no agent (ms)", &plain, "");
    show("added (ms)", &excess(&ours, &plain), "at most 15");
}

fn server(jdk: &Jdk) {
    let Some(mut h2) = H2::start(jdk, |java| java.flags([G1, "-Xmx256m"])) else { return };
    println!("\n## H2 under load, default options");
    let pid = h2.server.pid();
    let mut throughput = || h2.load(2, 3_000).per_second;
    rounds(8, || [throughput()]);
    let [plain, ours] = rounds(setting("ROUNDS", 5) * 4 + 1, || {
        let before = throughput();
        common::hookspot(["attach", &pid]).success();
        let ours = (throughput() + throughput()) / 2.0;
        common::hookspot(["detach", &pid]).success();
        [(before + throughput()) / 2.0, ours]
    });
    show("no agent (transactions a second)", &plain, "");
    show("hookspot / no agent", &ratio(&ours, &plain), "at least 0.99");
}
