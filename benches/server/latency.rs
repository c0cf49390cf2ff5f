//! The 99.9th percentile of a server's latency while someone asks what its heap holds.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::common::{Jvm, hookspot, setting};
use crate::figures::{ratio, rounds, show, show_geometric_mean, turns};
use crate::loaded::{Case, Loaded};

const WARM_UP: Duration = Duration::from_secs(12);
const RATE: u32 = 2000;
/// The least time that is watched, from the start of a command.
const WINDOW: Duration = Duration::from_secs(1);
const OBJECT_COUNT: &str = "JFR.start settings=none +jdk.ObjectCountAfterGC#enabled=true";

/// Returns each round's ratios, of `snapshot` and of `why`.
pub fn measure(case: Case) -> [Vec<f64>; 2] {
    println!("\n## The 99.9th percentile of {case}, at {RATE} requests a second");
    let mut loaded = Loaded::start(case, 512, &[]);
    let pid = loaded.server.pid();
    sleep(WARM_UP);
    loaded.set_rate(RATE);
    let mut watch = |action: &dyn Fn(&mut Jvm)| {
        let (_, latency) = loaded.during(|jvm| {
            let start = Instant::now();
            action(jvm);
            sleep(WINDOW.saturating_sub(start.elapsed()));
        });
        latency
    };
    let cycle = |jvm: &mut Jvm| drop(jvm.ask("gc"));
    watch(&cycle);
    let [plain, snapshot, why] = turns(setting("ROUNDS", 80), |peer| match peer {
        0 => watch(&cycle),
        1 => {
            let latency = watch(&|_| _ = hookspot(["snapshot", &pid]).success());
            hookspot(["detach", &pid]).success();
            latency
        }
        _ => watch(&|_| _ = hookspot(["why", &pid]).success()),
    });
    let [histogram, dump] = rounds(3, || {
        ["GC.class_histogram", "GC.heap_dump -overwrite a.hprof"]
            .map(|command| watch(&|jvm| drop(jvm.jcmd(command))))
    });
    // JFR leaves threads behind, so it is last.
    watch(&|jvm| drop(jvm.jcmd(OBJECT_COUNT)));
    watch(&cycle);
    let [jfr] = rounds(3, || [watch(&cycle)]);
    show("a cycle with no agent (ms)", &plain, "");
    show("snapshot (ms)", &snapshot, "");
    show("why (ms)", &why, "");
    show("jcmd GC.class_histogram (ms)", &histogram, "");
    show("jcmd GC.heap_dump (ms)", &dump, "");
    show("a cycle with JFR's object count (ms)", &jfr, "");
    let ratios = [snapshot, why].map(|ours| ratio(&ours, &plain));
    show_ratios(&ratios);
    ratios
}

pub fn show_ratios([snapshot, why]: &[Vec<f64>; 2]) {
    show_geometric_mean("snapshot / no agent", snapshot, "at most 1.1");
    show_geometric_mean("why / no agent", why, "at most 1.1");
}
