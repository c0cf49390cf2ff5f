//! What an agent with default options takes from a server that has no CPU to spare, and whose heap is
//! so small that it needs many cycles.
//!
//! The clock cannot resolve a few thousandths in a few minutes, so the agent's CPU time comes first.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::common::{Jvm, hookspot, setting};
use crate::figures::{excess, rounds, show, show_ratio_of_sums, turns};
use crate::loaded::{Case, Loaded};

/// Long enough for the compiler, and for the agent to spend what it may spend at once.
const WARM_UP: Duration = Duration::from_secs(20);
const STRETCH: Duration = Duration::from_secs(4);
const TURN: Duration = Duration::from_millis(250);
/// What a hooked call is charged: over twice what `benches/calls.rs` finds for the costliest kind.
const SECONDS_A_CALL: f64 = 250e-9;

pub fn measure(case: Case) {
    println!("\n## Throughput of {case}");
    let (megabytes, flags): (_, &[&str]) = match case.collector {
        "G1" => (128, &["-XX:-G1UseAdaptiveIHOP", "-XX:InitiatingHeapOccupancyPercent=20"]),
        _ => (192, &[]),
    };
    let mut loaded = Loaded::start(case, megabytes, flags);
    let pid = loaded.server.pid();
    hookspot(["attach", &pid]).success();
    sleep(WARM_UP);

    let (start, cycles) = (Instant::now(), loaded.cycles());
    let mut last = reading(&loaded.server);
    let [server, censuses, threads, calls, count] = rounds(setting("ROUNDS", 25), || {
        sleep(STRETCH);
        let before = std::mem::replace(&mut last, reading(&loaded.server));
        std::array::from_fn(|index| last[index] - before[index])
    });
    assert!(count.iter().sum::<f64>() > 0.0, "a probe that counts nothing proves nothing");
    let seconds = start.elapsed().as_secs_f64();
    show("cycles a second", &[(loaded.cycles() - cycles) as f64 / seconds], "");
    show("censuses a second", &[count.iter().sum::<f64>() / seconds], "");
    let mut left = server.clone();
    for (what, spent) in [("censuses", censuses), ("threads", threads), ("hooked calls", calls)] {
        let percent = Vec::from_iter(spent.iter().map(|it| it * 100.0));
        show_ratio_of_sums(&format!("its {what} (% of the JVM's CPU)"), &percent, &server, "");
        left = excess(&left, &spent);
    }
    show_ratio_of_sums("the JVM's CPU that is not the agent's", &left, &server, "at least 0.995");

    // The agent earns CPU time while the probe is off too, so these turns overstate its cost.
    let [off, on] = turns(setting("ROUNDS", 25) * 2, |peer| {
        hookspot([["disable", "enable"][peer], &pid, "heap"]).success();
        loaded.during(|_| sleep(TURN)).0
    });
    show("requests a second, probe off", &off, "");
    show_ratio_of_sums("by the clock, probe on / off", &on, &off, "at least 0.995");
}

/// The CPU seconds so far of the JVM, and of the agent's censuses, threads and hooked calls. Last comes
/// the number of censuses.
fn reading(jvm: &Jvm) -> [f64; 5] {
    let ask = |command: &str| hookspot([command, &jvm.pid(), "--json"]).json();
    let sum = |list: &serde_json::Value, key| {
        list.as_array().unwrap().iter().filter_map(|it| it[key].as_f64()).sum::<f64>()
    };
    let (list, hooks) = (ask("list"), ask("hooks"));
    let snapshots = &list["snapshots"];
    let tasks = fs::read_dir(format!("/proc/{}/task", jvm.id())).unwrap().flatten();
    let threads = tasks.filter_map(|task| {
        let read = |name| fs::read_to_string(task.path().join(name)).ok();
        read("comm").filter(|name| name.starts_with("hookspot"))?;
        read("schedstat")?.split(' ').next()?.parse::<f64>().ok()
    });
    [
        jvm.cpu_seconds(),
        sum(snapshots, "cpu_ns") / 1e9,
        threads.sum::<f64>() / 1e9,
        sum(&hooks["hooks"], "hits") * SECONDS_A_CALL,
        snapshots.as_array().unwrap().len() as f64,
    ]
}
