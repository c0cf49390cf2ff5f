//! What hookspot costs real servers under load.
//!
//! `cargo bench --bench server [-- PART…]`, where a part is `throughput`, `latency` or `commands`.
//! `SERVER` (`H2` or `Tomcat`), `GC` (`G1`, `Z` or `Shenandoah`) and `HOOKSPOT_JDKS` (21) narrow the
//! first two, and `ROUNDS` sets the length of each.

mod commands;
#[path = "../../tests/common/mod.rs"]
mod common;
#[path = "../figures/mod.rs"]
mod figures;
mod latency;
mod loaded;
mod throughput;

use loaded::{Case, Server};

fn main() {
    println!("{}", figures::LEGEND);
    let admits = |name, value: &str| std::env::var(name).ok().is_none_or(|it| it == value);
    let mut latencies = [Vec::new(), Vec::new()];
    for jdk in common::releases(&[21]) {
        for server in [Server::H2, Server::Tomcat] {
            for collector in ["G1", "Z", "Shenandoah"] {
                let case = Case { jdk: &jdk, server, collector };
                let is_chosen = admits("SERVER", &format!("{server:?}")) && admits("GC", collector);
                if is_chosen && figures::is_wanted("throughput") {
                    throughput::measure(case);
                }
                if is_chosen && figures::is_wanted("latency") {
                    latencies
                        .iter_mut()
                        .zip(latency::measure(case))
                        .for_each(|(all, its)| all.extend(its));
                }
            }
        }
    }
    if !latencies[0].is_empty() {
        println!("\n## The 99.9th percentile, over all those rounds");
        latency::show_ratios(&latencies);
    }
    if figures::is_wanted("commands") {
        commands::measure_all();
    }
}
