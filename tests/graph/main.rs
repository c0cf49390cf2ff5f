//! The graph file, dominators and owners, on synthetic graphs.

mod comparison;
mod dominators;
mod format;
mod heap;
mod moment;
mod owners;
mod titles;
mod whole;

use proptest::prelude::ProptestConfig;
use proptest::test_runner::RngSeed;

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}
