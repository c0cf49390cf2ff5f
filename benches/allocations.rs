//! What the `allocations` probe costs a real server, beside no agent and beside async-profiler.
//!
//! `cargo bench --bench allocations`. It needs H2's jar. `ASYNC_PROFILER` names that profiler's library,
//! `HOOKSPOT_JDKS=21` narrows the JDKs, and `SETS` the servers.

#[path = "../tests/common/mod.rs"]
mod common;
mod figures;

use std::time::Instant;

use common::{H2, Java, Jdk, Jvm, hookspot};
use figures::{median, ratio, show_geometric_mean, show_ratio_of_sums};

/// No two JVMs compile a program alike, so throughput is compared over several sets of them,
/// each of which counts as one measurement.
const SETS: usize = 10;
const WARM_UP_ROUNDS: usize = 30;
const ROUNDS: usize = 40;
const CONNECTIONS: u32 = 2;
const TRANSACTIONS: u32 = 1000;
/// The interval at which the two samplers are compared.
const INTERVAL: u32 = 65_536;

struct Subject {
    name: &'static str,
    configure: Box<dyn Fn(Java) -> Java>,
    /// For each set, the median of its throughput and of its CPU time over those with no agent.
    ratios: [Vec<f64>; 2],
    /// For each set, its samples and the seconds that they took, and its seconds of load and of CPU time.
    totals: [Vec<f64>; 4],
}

fn main() {
    println!("{}", figures::LEGEND);
    for jdk in common::releases(&[17, 25]) {
        let mut subjects = subjects();
        (0..common::setting("SETS", SETS)).for_each(|_| measure(&jdk, &mut subjects));
        subjects[1..].iter().for_each(|subject| report(&jdk, subject));
    }
}

fn subjects() -> Vec<Subject> {
    let subject = |name, configure| Subject {
        name,
        configure,
        ratios: Default::default(),
        totals: Default::default(),
    };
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
    // For each server, the seconds of each round by the clock and of CPU time.
    let mut times = vec![[Vec::new(), Vec::new()]; servers.len()];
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
        assert!(results.iter().all(|result| result.0 == results[0].0));
        for ([walls, cpus], (_, [wall, cpu])) in times.iter_mut().zip(results) {
            if round >= WARM_UP_ROUNDS {
                walls.push(wall);
                cpus.push(cpu);
            }
        }
    }
    for (index, (subject, h2)) in subjects.iter_mut().zip(&mut servers).enumerate() {
        let ([plain_wall, plain_cpu], [wall, cpu]) = (&times[0], &times[index]);
        subject.ratios[0].push(median(&ratio(plain_wall, wall)));
        subject.ratios[1].push(median(&ratio(cpu, plain_cpu)));
        let after = sampling(subject, &h2.server);
        let [samples, nanoseconds] = [0, 1].map(|of| after[of] - before[index][of]);
        let totals = [samples, nanoseconds / 1e9, wall.iter().sum(), cpu.iter().sum()];
        subject.totals.iter_mut().zip(totals).for_each(|(all, total)| all.push(total));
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
    println!("\n## JDK {}, {name}", jdk.release);
    show_geometric_mean("throughput, over no agent", &ratios[0], "at least 0.98");
    show_geometric_mean("CPU time, over no agent", &ratios[1], "");
    let [samples, sampling, seconds, cpu_seconds] = totals;
    if samples.iter().any(|&it| it > 0.0) {
        let microseconds = Vec::from_iter(sampling.iter().map(|it| it * 1e6));
        show_ratio_of_sums("samples a second", samples, seconds, "");
        show_ratio_of_sums("time for one (us)", &microseconds, samples, "");
        show_ratio_of_sums("their share of the CPU time", sampling, cpu_seconds, "");
    }
}
