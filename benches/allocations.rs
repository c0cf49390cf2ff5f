//! What the `allocations` probe costs a real server, beside no agent and beside async-profiler.
//!
//! `cargo bench --bench allocations`. It needs H2's jar. `ASYNC_PROFILER` names that profiler's library,
//! `HOOKSPOT_JDKS=21` narrows the JDKs, and `SETS` the servers.

#[path = "../tests/common/mod.rs"]
mod common;

use std::time::Instant;

use common::{H2, Java, Jdk, Jvm, hookspot};

/// No two JVMs compile a program alike, so throughput is compared over several sets of them.
const SETS: usize = 5;
const WARM_UP_ROUNDS: usize = 30;
const ROUNDS: usize = 40;
const CONNECTIONS: u32 = 2;
const TRANSACTIONS: u32 = 1000;
/// The interval at which the two samplers are compared.
const INTERVAL: u32 = 65_536;

struct Subject {
    name: &'static str,
    configure: Box<dyn Fn(Java) -> Java>,
    /// For each round, its throughput and its CPU time over those with no agent.
    ratios: Vec<[f64; 2]>,
    /// Samples, the nanoseconds that they took, and the seconds of load and of CPU time meanwhile.
    totals: [f64; 4],
}

fn main() {
    println!(
        "Over no agent: the median, and the middle half of the ratios. Throughput's target is 0.98.\n"
    );
    for jdk in common::releases(&[17, 25]) {
        let mut subjects = subjects();
        (0..common::setting("SETS", SETS)).for_each(|_| measure(&jdk, &mut subjects));
        subjects[1..].iter().for_each(|subject| report(&jdk, subject));
    }
}

fn subjects() -> Vec<Subject> {
    let subject =
        |name, configure| Subject { name, configure, ratios: Vec::new(), totals: [0.0; 4] };
    let row =
        |bound| format!("[[value]]\nname = 'allocations-{bound}-interval'\nvalue = {INTERVAL}\n");
    let fixed = move |java: Java| {
        java.with_file("table.toml", row("min") + &row("max"))
            .agent("probes=allocations,table=table.toml,strict")
    };
    let mut subjects = vec![
        subject("no agent", Box::new(|java| java)),
        subject("allocations", Box::new(|java| java.agent("probes=allocations,strict"))),
        subject("allocations, 64 kB", Box::new(fixed)),
    ];
    match std::env::var("ASYNC_PROFILER") {
        Ok(library) => {
            let flag =
                format!("-agentpath:{library}=start,alloc={INTERVAL},live,collapsed,file=live.txt");
            subjects.push(subject("async-profiler, 64 kB", Box::new(move |java| java.flag(&flag))));
        }
        Err(_) => common::note("async-profiler; set ASYNC_PROFILER"),
    }
    subjects
}

fn measure(jdk: &Jdk, subjects: &mut [Subject]) {
    let flags = ["-Xms512m", "-Xmx512m", "-XX:+UseG1GC"];
    let start =
        |it: &Subject| H2::start(jdk, |java| (it.configure)(java.flags(flags))).expect("H2");
    let mut servers: Vec<_> = subjects.iter().map(start).collect();
    let mut before = Vec::new();
    for round in 0..WARM_UP_ROUNDS + ROUNDS {
        if round == WARM_UP_ROUNDS {
            before.extend(subjects.iter().zip(&servers).map(|(it, h2)| sampling(it, &h2.server)));
        }
        // Which goes first changes from round to round.
        let mut results = vec![(0, [0.0; 2]); servers.len()];
        for index in (0..results.len()).map(|turn| (turn + round) % subjects.len()) {
            let (h2, began) = (&mut servers[index], Instant::now());
            let cpu = h2.server.cpu_seconds();
            let checksum = h2.load(CONNECTIONS, TRANSACTIONS).checksum;
            results[index] =
                (checksum, [began.elapsed().as_secs_f64(), h2.server.cpu_seconds() - cpu]);
        }
        let (checksum, plain) = results[0];
        for (subject, (own, [wall, cpu])) in subjects.iter_mut().zip(results) {
            assert_eq!(own, checksum);
            if round >= WARM_UP_ROUNDS {
                subject.ratios.push([plain[0] / wall, cpu / plain[1]]);
                subject.totals[2] += wall;
                subject.totals[3] += cpu;
            }
        }
    }
    for ((subject, h2), before) in subjects.iter_mut().zip(&mut servers).zip(before) {
        let after = sampling(subject, &h2.server);
        (0..2).for_each(|index| subject.totals[index] += after[index] - before[index]);
        h2.server.finish().assert_quiet();
        if subject.name.starts_with("async-profiler") {
            assert!(std::fs::read_to_string(h2.server.file("live.txt")).unwrap().contains("h2"));
        }
    }
}

/// The probe's samples so far, and the nanoseconds that they took.
fn sampling(subject: &Subject, jvm: &Jvm) -> [f64; 2] {
    if !subject.name.starts_with("allocations") {
        return [0.0; 2];
    }
    let hooks = hookspot(["hooks", &jvm.pid(), "--json"]).json();
    ["returned", "total_ns"].map(|key| hooks["timings"][0]["latency"][key].as_f64().unwrap())
}

fn report(jdk: &Jdk, Subject { name, ratios, totals, .. }: &Subject) {
    let [throughput, cpu] = [0, 1].map(|of| {
        let mut values: Vec<_> = ratios.iter().map(|round| round[of]).collect();
        values.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarter| values[(values.len() - 1) * quarter / 4]);
        format!("{median:.3} ({low:.3}-{high:.3})")
    });
    println!("JDK {:<3}{name:24}throughput {throughput}  CPU time {cpu}", jdk.release);
    let [samples, nanoseconds, seconds, cpu_seconds] = *totals;
    if samples > 0.0 {
        println!(
            "{:31}{:.0} samples a second at {:.1} us: {:.1} ms a second, {:.2}% of the server's CPU time",
            "",
            samples / seconds,
            nanoseconds / samples / 1e3,
            nanoseconds / seconds / 1e6,
            nanoseconds / cpu_seconds / 1e7
        );
    }
}
