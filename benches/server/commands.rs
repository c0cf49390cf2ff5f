//! What each recommended command costs a busy Tomcat, by the JVM's own safepoint log.

use std::time::{Duration, Instant};

use crate::common::{self, Jvm, hookspot, setting, web_shop};
use crate::figures;

/// The time after a command in which pauses still count as its own, as mixed GCs follow a cycle.
const AFTERMATH: Duration = Duration::from_secs(3);
const WATCH: Duration = Duration::from_secs(30);
const COLUMNS: [&str; 5] =
    ["time (s)", "longest pause (ms)", "all pauses (ms)", "JVM's CPU (s)", "requests a second"];

type Action = fn(&Jvm);

const ACTIONS: &[(&str, Action)] = &[
    ("nothing, for 30 s", |_| std::thread::sleep(WATCH)),
    ("why", |jvm| ask("why", jvm, &[])),
    ("hunt --for 30s", |jvm| ask("hunt", jvm, &["--for", "30s", "-o", &jvm.file("hunt")])),
    ("snapshot", |jvm| {
        ask("snapshot", jvm, &[]);
        ask("detach", jvm, &[]);
    }),
    ("an agent that stays, for 30 s", |jvm| {
        ask("attach", jvm, &[]);
        std::thread::sleep(WATCH);
        ask("detach", jvm, &[]);
    }),
    ("jcmd GC.class_histogram", |jvm| drop(jvm.jcmd("GC.class_histogram"))),
    ("jcmd GC.heap_dump", |jvm| drop(jvm.jcmd("GC.heap_dump a.hprof"))),
    ("jcmd GC.run", |jvm| drop(jvm.jcmd("GC.run"))),
    ("the same, with the graph of a full heap", |jvm| {
        ask("attach", jvm, &["--file", &jvm.file("full.hks"), "--graph-at", "1"]);
        jvm.jcmd("GC.run");
        common::wait_for("the graph", || jvm.dir().join("full.hkg").exists().then_some(()));
        ask("detach", jvm, &[]);
    }),
    // JFR leaves threads behind, so it is last.
    ("JFR for 10 s, and its paths to roots", |jvm| {
        jvm.jcmd("JFR.start name=leak settings=profile");
        std::thread::sleep(WATCH / 3);
        jvm.jcmd("JFR.dump name=leak filename=a.jfr path-to-gc-roots=true");
    }),
];

fn ask(command: &str, jvm: &Jvm, flags: &[&str]) {
    hookspot([command, &jvm.pid()].iter().chain(flags)).success();
}

/// A figure for each of [`COLUMNS`]. All but the first include the aftermath.
fn measure(jvm: &mut Jvm, action: Action) -> [f64; 5] {
    let served = |jvm: &mut Jvm| jvm.ask("").parse::<f64>().unwrap();
    let (logged, cpu, before) = (jvm.stderr().len(), jvm.cpu_seconds(), served(jvm));
    let start = Instant::now();
    action(jvm);
    let seconds = start.elapsed().as_secs_f64();
    std::thread::sleep(AFTERMATH);
    let rate = (served(jvm) - before) / start.elapsed().as_secs_f64();
    let log = jvm.stderr().split_off(logged);
    let nanoseconds = |rest: &str| rest.split(' ').next()?.parse::<f64>().ok();
    let pauses = log.split(" Total: ").skip(1).filter_map(nanoseconds).map(|ns| ns / 1e6);
    let longest = pauses.clone().fold(0.0, f64::max);
    [seconds, longest, pauses.sum(), jvm.cpu_seconds() - cpu, rate]
}

pub fn measure_all() {
    let jdk = common::jdk(21).expect("JDK 21");
    let flags = ["-Xms512m", "-Xmx512m", "-XX:+AlwaysPreTouch", "-Xlog:gc,safepoint:stderr"];
    let load = ["-Dcustomers=40000", "-Drate=500", "-Dcrawling=1"];
    let mut results = vec![Vec::new(); ACTIONS.len()];
    for _ in 0..setting("ROUNDS", 6) {
        let mut jvm = web_shop::java(&jdk).expect("Tomcat").flags(flags).flags(load).start();
        jvm.expect("ready");
        std::thread::sleep(WATCH);
        for ((name, action), results) in ACTIONS.iter().zip(&mut results) {
            let figures = measure(&mut jvm, *action);
            let load = std::fs::read_to_string("/proc/loadavg").unwrap();
            eprintln!("{name}: {figures:.1?}, at a load average of {load:.4}");
            results.push(figures);
        }
        let heap = hookspot(["why", &jvm.file("full.hkg"), "--json"]).json();
        let megabytes = |name| jvm.dir().join(name).metadata().unwrap().len() / 1_000_000;
        let (bytes, objects) = (&heap["live_bytes"], &heap["live_objects"]);
        let [graph, dump] = ["full.hkg", "a.hprof"].map(megabytes);
        println!(
            "{bytes} bytes in {objects} objects; the graph has {graph} MB, the dump {dump} MB"
        );
    }
    for ((name, _), results) in ACTIONS.iter().zip(results) {
        println!("\n## {name}");
        for (column, what) in COLUMNS.iter().enumerate() {
            figures::show(what, &Vec::from_iter(results.iter().map(|it| it[column])), "");
        }
    }
}
