//! Exact counts, in each tier.

use crate::common::{self, Jdk, Jvm};
use crate::stores::*;

/// The loops that have the same barriers in every tier.
fn check_common_loops(jvm: &mut Jvm) {
    check(jvm, "young-near", STORES, YOUNG_NEAR);
    check(jvm, "young-far", STORES, YOUNG_FAR);
    check(jvm, "young-null", STORES, YOUNG_FAR);
    check(jvm, "young-element", STORES, YOUNG_FAR);
    check(jvm, "old-near", STORES, OLD_NEAR);
    check(jvm, "old-null", STORES, OLD_CLEAN);
    check(jvm, "old-field", STORES, OLD_DIRTY);
    check(jvm, "old-element", STORES, OLD_DIRTY);
    check(jvm, "clean-card", 500, OLD_CLEAN);
    check(jvm, "dirty-card", 500, OLD_DIRTY);
    let crowded = std::array::from_fn(|at| (YOUNG_FAR[at] + 3 * OLD_DIRTY[at]) * STORES / 4);
    check_sum(jvm, "crowded", STORES, crowded);
    check(jvm, "copy", STORES, COPY);
    check(jvm, "overlapping-copy", 1000, COPY);
    check(jvm, "checked-copy", 1000, COPY);
}

fn check_tier(jdk: &Jdk, tier: Tier) {
    let mut jvm = start(java(jdk, tier));
    check_common_loops(&mut jvm);
    // These tell the tiers apart, so they also show that each ran alone.
    match tier {
        Tier::Interpreter => {
            check(&mut jvm, "constant-null", 1000, YOUNG_FAR);
            check(&mut jvm, "null-element", 1000, NOTHING);
        }
        Tier::C1 | Tier::C2 => {
            check(&mut jvm, "constant-null", 1000, NOTHING);
            // JDK 20's C2 gives null a copy of the loop, which has no barrier.
            let is_split = jdk.release == 20 && tier == Tier::C2;
            check(&mut jvm, "null-element", 1000, if is_split { NOTHING } else { YOUNG_FAR });
            check(&mut jvm, "atomic", 1000, YOUNG_FAR);
        }
        Tier::Tiered => {}
    }
    if tier == Tier::C2 {
        // The object is replaced by scalars, as it is without the probe, and its barrier goes.
        check(&mut jvm, "unescaped", 3000, NOTHING);
    }
    check(&mut jvm, "survivor", 1000, YOUNG_FAR);
    jvm.finish().assert_quiet();
}

/// The long-term and the newest releases, and the machine's own builds.
fn main_jdks() -> Vec<Jdk> {
    let mut jdks = common::jdks();
    jdks.retain(|jdk| [8, 11, 17, 21].contains(&jdk.release) || jdk.release >= 25);
    jdks
}

#[test]
fn the_interpreter_counts_exactly() {
    main_jdks().iter().for_each(|jdk| check_tier(jdk, Tier::Interpreter));
}

#[test]
fn c1_counts_exactly() {
    main_jdks().iter().for_each(|jdk| check_tier(jdk, Tier::C1));
}

#[test]
fn c2_counts_exactly() {
    main_jdks().iter().for_each(|jdk| check_tier(jdk, Tier::C2));
}

#[test]
fn counts_stay_exact_as_code_moves_through_the_tiers() {
    common::with_newest().iter().for_each(|jdk| check_tier(jdk, Tier::Tiered));
}

#[test]
#[ignore = "takes a minute; run it with HOOKSPOT_JDKS=all after changing the table"]
fn every_release_counts_exactly_in_each_tier() {
    for jdk in common::jdks() {
        [Tier::Interpreter, Tier::C1, Tier::C2].into_iter().for_each(|tier| check_tier(&jdk, tier));
    }
}

#[test]
fn other_pointer_card_and_region_sizes_count_the_same() {
    for jdk in common::releases(&[8, 21, 25]) {
        let java = java(&jdk, Tier::Tiered);
        let java = java.flags(["-XX:-UseCompressedOops", "-XX:G1HeapRegionSize=4m"]);
        let card = (jdk.release >= 18).then_some("-XX:GCCardSizeInBytes=128");
        let mut jvm = start(java.flags(card));
        check_common_loops(&mut jvm);
        jvm.finish().assert_quiet();
    }
}

#[test]
fn virtual_threads_lose_no_count_as_they_change_carriers() {
    for jdk in common::releases(&[21, 25]) {
        let mut jvm = start(java(&jdk, Tier::Tiered));
        // The scheduler has stores of its own, into young objects.
        measure(&mut jvm, "virtual", 8, 4);
        let [_, _, across, _, old, dirty, _] = measure(&mut jvm, "virtual", 40, 40_000);
        match reads_cards(&jdk) {
            true => assert_eq!([old, dirty], [1_600_000; 2]),
            false => assert!((1_600_000..1_650_000).contains(&across), "{across}"),
        }
        jvm.finish().assert_quiet();
    }
}
