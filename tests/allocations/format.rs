//! Native samples in a graph file.

use hookspot::analysis::native_sites;
use hookspot::graph::{
    Encoder, GraphFile, Head, Location, NativeKind, NativeSample, Sampling, Stack,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const CLASSES: [&str; 4] = ["", "java.util.zip.Deflater", "io.netty.Pool", "Shop"];
const STACKS: u32 = 6;

fn any_sample() -> impl Strategy<Value = NativeSample> {
    let kind = prop_oneof![Just(NativeKind::Block), Just(NativeKind::Mapping)];
    (kind, any::<[u64; 3]>(), 0..1u64 << 40, 0..STACKS).prop_map(
        |(kind, [address, size, time_ms], bytes, stack)| NativeSample {
            kind,
            address,
            size,
            bytes,
            time_ms,
            stack,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn samples_come_back_and_each_is_on_one_line(
        stacks in vec(vec(0..CLASSES.len() as u32, 0..6), STACKS as usize),
        samples in vec(any_sample(), 0..20),
    ) {
        let mut encoder = Encoder::new(&Head { alignment: 8, ..Head::default() });
        for class in CLASSES {
            encoder.location(&Location { class: class.into(), ..Location::default() });
        }
        for frames in stacks {
            encoder.stack(&Stack { frames, truncated: false });
        }
        let sampling = Sampling { since_ms: 1, interval: 2 };
        encoder.native_samples(sampling, &samples);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, encoder.finish().unwrap()).unwrap();

        let graph = GraphFile::open(&file).unwrap();
        prop_assert_eq!((graph.end.native_sampling, &graph.native_samples), (Some(sampling), &samples));
        let sites = native_sites::of(&graph, samples.iter().copied());
        let sum = |samples: &[NativeSample]| samples.iter().map(|it| it.bytes).sum::<u64>();
        prop_assert!(sites.iter().all(|it| sum(&it.live) == it.allocation.estimated_bytes));
        prop_assert_eq!(sites.iter().map(|it| sum(&it.live)).sum::<u64>(), sum(&samples));
    }
}
