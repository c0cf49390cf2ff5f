//! What the `barriers` probe costs: `cargo bench --bench barriers [-- stores|server]`.
//!
//! JVMs with and without the probe run side by side and take turns. Each figure is a median, with
//! the middle half in brackets. `HOOKSPOT_JDKS=21` and `PAIRS=1` narrow the run.

#[path = "../tests/common/mod.rs"]
mod common;
#[allow(dead_code)]
#[path = "../tests/barriers/stores.rs"]
mod stores;

use common::{H2, Jdk, Jvm, hookspot};
use stores::{OPTIONS, Tier};

/// Many short rounds, so that the JVMs meet the same moods of the machine.
const ROUNDS: usize = 31;
/// A kind of store, and how many threads. Each has JVMs of its own, which run 63 threads at most.
const CASES: [(&str, u64); 4] =
    [("young-near", 1), ("young-far", 1), ("old-element", 1), ("young-far", 2)];
/// The JIT makes each JVM a little different, so the server is started several times.
const SERVER_STARTS: usize = 3;
const CONNECTIONS: u32 = 2;
const WARM_UP: u32 = 40_000;
const TRANSACTIONS: u32 = 1_000;

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wanted = |part: &str| words.is_empty() || words.iter().any(|word| word == part);
    if wanted("stores") {
        println!("CPU nanoseconds a store: with no agent, and then what each set-up adds");
        println!(
            "{:<32} {:>21} {:>21} {:>21} {:>21}",
            "", "no agent", "agent, no probe", "probe paused", "probe on (at most 3)"
        );
        for jdk in common::lts() {
            for tier in [Tier::Interpreter, Tier::C1, Tier::C2] {
                CASES.into_iter().for_each(|case| store(&jdk, tier, case));
            }
        }
    }
    if wanted("server") {
        println!("H2 with the probe on, as a ratio to no agent (at least 0.90)");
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
    let rounds = [(); ROUNDS].map(|()| {
        jvms.each_mut().map(|jvm| {
            jvm.ask(&format!("{kind} {threads} {count}"));
            let start = cpu_ns(jvm);
            jvm.ask("");
            (cpu_ns(jvm) - start) / (threads * count) as f64
        })
    });
    assert!(stores::read(&jvms[3].pid())[0] - counted >= ROUNDS as u64 * threads * count);
    let label = format!("{} {tier:?} {kind} x{threads}", jdk.release);
    print!("{label:<32} {:>21}", spread(rounds.iter().map(|round| round[0])));
    for index in 1..4 {
        print!(" {:>21}", spread(rounds.iter().map(|round| round[index] - round[0])));
    }
    println!();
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
        for _ in 0..ROUNDS {
            let counted = stores::read(&probed.server.pid())[0];
            let [plain_round, round] = [&mut plain, &mut probed].map(|h2| {
                let start = cpu_ns(&h2.server);
                (h2.load(CONNECTIONS, TRANSACTIONS), cpu_ns(&h2.server) - start)
            });
            assert_eq!(round.0.checksum, plain_round.0.checksum);
            throughput.push(round.0.per_second / plain_round.0.per_second);
            efficiency.push(plain_round.1 / round.1);
            density.push((stores::read(&probed.server.pid())[0] - counted) as f64 * 1e3 / round.1);
        }
    }
    println!(
        "JDK {}: throughput {}; transactions for the server's CPU time {}; barriers a CPU microsecond {}",
        jdk.release,
        spread(throughput),
        spread(efficiency),
        spread(density)
    );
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

fn spread(values: impl IntoIterator<Item = f64>) -> String {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let [low, median, high] = [1, 2, 3].map(|quarter| values[(values.len() - 1) * quarter / 4]);
    format!("{median:.2} ({low:.2}, {high:.2})")
}
