//! What the `barriers` probe costs: `cargo bench --bench barriers [-- stores|server]`.
//!
//! JVMs with and without the probe run side by side and take turns. `HOOKSPOT_JDKS=21` and `PAIRS=1`
//! narrow the run.

#[path = "../tests/common/mod.rs"]
mod common;
mod figures;
#[allow(dead_code)]
#[path = "../tests/barriers/stores.rs"]
mod stores;

use common::{H2, Jdk, Jvm, hookspot};
use figures::{excess, is_wanted, median, ratio, rounds, show, show_geometric_mean};
use stores::{OPTIONS, Tier};

/// Many short rounds, so that the JVMs meet the same moods of the machine.
const ROUNDS: usize = 31;
/// A kind of store, and how many threads. Each has JVMs of its own, which run 63 threads at most.
const CASES: [(&str, u64); 4] =
    [("young-near", 1), ("young-far", 1), ("old-element", 1), ("young-far", 2)];
/// The JIT makes each JVM a little different, so the server is started several times, and each
/// pair of them counts as one measurement.
const SERVER_STARTS: usize = 10;
const CONNECTIONS: u32 = 2;
const WARM_UP: u32 = 40_000;
const TRANSACTIONS: u32 = 1_000;

fn main() {
    println!("{}", figures::LEGEND);
    if is_wanted("stores") {
        for jdk in common::lts() {
            for tier in [Tier::Interpreter, Tier::C1, Tier::C2] {
                CASES.into_iter().for_each(|case| store(&jdk, tier, case));
            }
        }
    }
    if is_wanted("server") {
        common::releases(&[17, 21, 25]).iter().for_each(server);
    }
}

fn store(jdk: &Jdk, tier: Tier, (kind, threads): (&str, u64)) {
    let count: u64 = if tier == Tier::Interpreter { 500_000 } else { 3_000_000 };
    let mut jvms =
        [None, Some("probes=none,strict=true"), Some(OPTIONS), Some(OPTIONS)].map(|options| {
            let java = options.into_iter().fold(stores::java(jdk, tier), common::Java::agent);
            let mut jvm = java.start();
            jvm.expect("ok");
            jvm
        });
    hookspot(["disable", &jvms[2].pid(), "barriers"]).success();

    let counted = stores::read(&jvms[3].pid())[0];
    let [plain, idle, paused, probed] = rounds(ROUNDS, || {
        jvms.each_mut().map(|jvm| {
            jvm.ask(&format!("{kind} {threads} {count}"));
            let start = cpu_ns(jvm);
            jvm.ask("");
            (cpu_ns(jvm) - start) / (threads * count) as f64
        })
    });
    assert!(stores::read(&jvms[3].pid())[0] - counted >= ROUNDS as u64 * threads * count);
    println!("\n## JDK {}, {tier:?}, {kind}, threads: {threads}", jdk.release);
    show("a store with no agent (CPU ns)", &plain, "");
    show("added by the agent without the probe", &excess(&idle, &plain), "");
    show("added by the probe, paused", &excess(&paused, &plain), "");
    show("added by the probe", &excess(&probed, &plain), "at most 3");
}

fn server(jdk: &Jdk) {
    let (mut throughput, mut efficiency, mut density) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..common::setting("PAIRS", SERVER_STARTS) {
        let start = |options: Option<&str>| {
            let mut h2 = H2::start(jdk, |java| {
                let java = java.flags(["-XX:+UseG1GC", "-Xms512m", "-Xmx512m"]);
                options.into_iter().fold(java, common::Java::agent)
            })?;
            h2.load(CONNECTIONS, WARM_UP);
            Some(h2)
        };
        let (Some(mut plain), Some(mut probed)) = (start(None), start(Some(OPTIONS))) else {
            return;
        };
        let [speed, plain_cpu, cpu, stored] = rounds(ROUNDS, || {
            let counted = stores::read(&probed.server.pid())[0];
            let [plain_round, round] = [&mut plain, &mut probed].map(|h2| {
                let start = cpu_ns(&h2.server);
                (h2.load(CONNECTIONS, TRANSACTIONS), cpu_ns(&h2.server) - start)
            });
            assert_eq!(round.0.checksum, plain_round.0.checksum);
            let stored = (stores::read(&probed.server.pid())[0] - counted) as f64;
            [round.0.per_second / plain_round.0.per_second, plain_round.1, round.1, stored]
        });
        throughput.push(median(&speed));
        efficiency.push(median(&ratio(&plain_cpu, &cpu)));
        density.push(median(&ratio(&stored, &cpu)) * 1e3);
    }
    println!("\n## H2 on JDK {}, with the probe on", jdk.release);
    show_geometric_mean("throughput, over no agent", &throughput, "at least 0.90");
    show_geometric_mean("transactions for its CPU time, over no agent", &efficiency, "");
    show("barriers in a microsecond of CPU time", &density, "");
}

fn cpu_ns(jvm: &Jvm) -> f64 {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both calls only write to the variables that they are given.
    unsafe {
        assert_eq!(libc::clock_getcpuclockid(jvm.id() as i32, &mut clock), 0);
        assert_eq!(libc::clock_gettime(clock, &mut time), 0);
    }
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}
