//! What is written is read back, and no damage makes the reader lie, panic or hang.

mod synthetic;

use std::fs;

use hookspot::recording::*;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use synthetic::{Heap, Sample, canonical};

fn any_source(classes: u32) -> impl Strategy<Value = Source> {
    use FieldKind::*;
    let kind = proptest::sample::select(vec![Instance, Static, Soft, Weak, Phantom, Final]);
    let field = (0..classes, ".{0,4}", option::of(".{0,4}"), kind).prop_map(
        |(class, name, declared_in, kind)| Source::Field { class, name, declared_in, kind },
    );
    prop_oneof![
        1 => Just(Source::Root),
        1 => (0..classes).prop_map(|class| Source::Elements { class }),
        4 => field,
    ]
}

fn any_census() -> impl Strategy<Value = Census> {
    let amount = || prop_oneof![0..4u64, 0..1u64 << 44];
    (1..4u32, 1..12u32).prop_flat_map(move |(loaders, classes)| {
        let loader = (any::<u64>(), ".{0,3}").prop_map(|(id, name)| Loader { id, name });
        let class = ("[a-c]|.{0,9}", 0..loaders, amount(), amount())
            .prop_map(|(name, loader, instances, bytes)| Class { name, loader, instances, bytes });
        let edge = (any_source(classes), 0..classes, amount(), amount(), amount()).prop_map(
            |(from, to, references, objects, bytes)| Edge { from, to, references, objects, bytes },
        );
        let held = (0..classes, amount(), amount()).prop_map(|(class, instances, bytes)| Held {
            class,
            instances,
            bytes,
        });
        let holder = (any_source(classes), 0..classes, vec(held, 0..4))
            .prop_map(|(source, container, held)| Holder { source, container, held });
        let margin = any::<(u64, u64)>().prop_map(|bytes| {
            let mut margin = hookspot::recording::Margin::default();
            (margin.missing_bytes, margin.dead_bytes) = bytes;
            margin
        });
        let summary = (any::<u64>(), any::<u64>(), option::of(".{0,5}"), option::of(margin))
            .prop_map(|(time_ms, heap_max, mismatch, margin)| Summary {
                margin,
                time_ms,
                heap_max,
                mismatch,
                ..Summary::default()
            });
        let graph = (option::of(vec(edge, 0..6)), option::of(vec(holder, 0..6)));
        (summary, vec(loader, loaders as usize), vec(class, classes as usize), graph).prop_map(
            |(summary, loaders, classes, (references, holders))| Census {
                summary,
                loaders,
                classes,
                references,
                holders,
            },
        )
    })
}

/// The start and end of each frame, found as the format's documentation says.
fn frames(file: &[u8]) -> Vec<(usize, usize)> {
    let (mut frames, mut at) = (Vec::new(), 12);
    while at < file.len() {
        let end = at + 13 + u32::from_le_bytes(file[at + 8..at + 12].try_into().unwrap()) as usize;
        frames.push((at, end));
        at = end;
    }
    frames
}

fn frame(tag: u8, payload: &[u8]) -> Vec<u8> {
    let body = [&(payload.len() as u32).to_le_bytes()[..], &[tag], payload].concat();
    [&b"\xF5HKS"[..], &crc32fast::hash(&body).to_le_bytes(), &body].concat()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn censuses_come_back(censuses in vec(any_census(), 1..5)) {
        let sample = Sample::new(censuses.clone());
        let recording = Recording::open(&sample.path).unwrap();
        prop_assert!(recording.warnings().is_empty());
        prop_assert_eq!(recording.origin(), Some(&synthetic::origin()));
        prop_assert_eq!(recording.snapshots().len(), censuses.len());
        for (snapshot, census) in recording.snapshots().iter().zip(&censuses) {
            prop_assert_eq!(canonical(&recording.census(snapshot).unwrap()), canonical(census));
        }
    }

    #[test]
    fn nonsense_under_a_good_checksum_is_no_panic(
        censuses in vec(any_census(), 1..7),
        edits in vec(any::<(u16, u8)>(), 0..4),
    ) {
        let sample = Sample::new(censuses);
        let file = fs::read(&sample.path).unwrap();
        let mut changed = file[..12].to_vec();
        for (index, (start, end)) in frames(&file).into_iter().enumerate() {
            let mut payload = file[start + 13..end].to_vec();
            for &(back, byte) in edits.iter().filter(|edit| usize::from(edit.0) % 3 == index % 3) {
                let at = payload.len().saturating_sub(1 + usize::from(back) % 120);
                payload[at] = byte;
            }
            changed.extend(frame(file[start + 12], &payload));
        }
        fs::write(&sample.path, changed).unwrap();
        let recording = Recording::open(&sample.path).unwrap();
        for snapshot in recording.snapshots() {
            if let Ok(census) = recording.census(snapshot) {
                // This follows every index in the census.
                prop_assert!(!canonical(&census).is_empty());
            }
        }
    }
}

fn three_snapshots() -> (Sample, Vec<u8>) {
    let sample = Sample::new((1..=3).map(|minute| {
        let mut heap = Heap::at(minute);
        heap.add("a.Thing", minute, 16);
        heap.0
    }));
    let file = fs::read(&sample.path).unwrap();
    (sample, file)
}

/// The numbers of the snapshots in `file`, each checked, and whether there is a warning.
fn readable(sample: &Sample, file: &[u8]) -> (Vec<u64>, bool) {
    fs::write(&sample.path, file).unwrap();
    let recording = Recording::open(&sample.path).unwrap();
    for snapshot in recording.snapshots() {
        let class = &recording.census(snapshot).unwrap().classes[0];
        assert_eq!(class.instances, snapshot.number);
        assert!(class.name == "a.Thing" || class.name == "(name lost)");
    }
    (recording.snapshots().iter().map(|s| s.number).collect(), !recording.warnings().is_empty())
}

#[test]
fn a_cut_anywhere_leaves_every_whole_snapshot() {
    let (sample, file) = three_snapshots();
    let frames = frames(&file);
    for len in 12..=file.len() {
        let whole = (1..=3).filter(|&n| frames[n as usize + 1].1 <= len).collect();
        let warned = frames.iter().all(|frame| frame.1 != len);
        assert_eq!(readable(&sample, &file[..len]), (whole, warned), "cut at {len}");
    }
}

#[test]
fn damage_anywhere_costs_one_record() {
    let (sample, file) = three_snapshots();
    let frames = frames(&file);
    for at in 12..file.len() {
        let hit = frames.iter().position(|frame| at < frame.1).unwrap() as u64;
        let whole: Vec<u64> = (1..=3).filter(|n| n + 1 != hit).collect();
        let mut flipped = file.clone();
        flipped[at] ^= 0x41;
        assert_eq!(readable(&sample, &flipped), (whole.clone(), true), "flip at {at}");
        let shortened = [&file[..at], &file[at + 1..]].concat();
        assert_eq!(readable(&sample, &shortened), (whole, true), "byte {at} missing");
    }
}

#[test]
fn unknown_records_are_skipped() {
    let (sample, file) = three_snapshots();
    let at = frames(&file)[3].0;
    let file = [&file[..at], &frame(200, b"from a later probe"), &file[at..]].concat();
    assert_eq!(readable(&sample, &file), (vec![1, 2, 3], false));
}

#[test]
fn other_files_are_refused_by_name() {
    let (sample, mut file) = three_snapshots();
    for other in [&b""[..], b"JAVA PROFILE 1.0.2\0", b"HOOKSPOT_OPTIONS=file=a.hks"] {
        fs::write(&sample.path, other).unwrap();
        assert!(sample.error(&["list"]).contains("app.hks: not a hookspot recording"));
    }
    for other in [sample.dir.path(), "/dev/zero".as_ref()] {
        assert!(matches!(Recording::open(other), Err(Error::NotARecording)));
    }
    file[8] = 2;
    fs::write(&sample.path, file).unwrap();
    assert!(sample.error(&["list"]).contains("format 2"));
}

#[test]
fn endless_damage_is_given_up() {
    let (sample, mut file) = three_snapshots();
    // Each of these claims a record of 16 MiB, which would have to be checksummed.
    file.extend(b"\xF5HKS\0\0\0\0\0\0\0\x01\x03".repeat(100_000));
    fs::write(&sample.path, file).unwrap();
    fs::File::options().write(true).open(&sample.path).unwrap().set_len(1 << 36).unwrap();
    let recording = Recording::open(&sample.path).unwrap();
    assert_eq!(recording.snapshots().len(), 3);
    assert!(recording.warnings()[0].contains("too damaged"));
}

#[test]
fn a_census_that_would_fill_memory_is_refused() {
    let mut heap = Heap::at(0);
    heap.add("x", 1, 16);
    heap.0.classes = vec![heap.0.classes[0].clone(); 10_000];
    let sample = Sample::new([heap.0]);
    let file = fs::read(&sample.path).unwrap();
    let (start, end) = frames(&file)[1];
    // Name 0 is the loader's; name 1 becomes 65,536 bytes long.
    let names = frame(2, &[&[0, 1, b'b', 1, 0x80, 0x80, 4][..], &[b'x'; 65_536]].concat());
    fs::write(&sample.path, [&file[..start], &names, &file[end..]].concat()).unwrap();
    let recording = Recording::open(&sample.path).unwrap();
    assert!(matches!(recording.census(&recording.snapshots()[0]), Err(Error::PastLimit(_))));
}

/// The agent wrote this file on JDK 8, from `tests/java/Leaks.java`. It must never be made again:
/// it stands for the recordings that users keep.
#[test]
fn a_recording_of_format_1_opens_whole() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.hks");
    let recording = Recording::open(path).unwrap();
    assert!(recording.warnings().is_empty());
    assert_eq!(recording.origin().unwrap().main, "Leaks");
    assert_eq!(recording.snapshots().len(), 4);
    for snapshot in recording.snapshots() {
        let census = recording.census(snapshot).unwrap();
        let session =
            census.classes.iter().position(|class| class.name == "Leaks$Session").unwrap();
        let count = 1000 * snapshot.number;
        assert_eq!(
            (census.classes[session].instances, census.classes[session].bytes),
            (count, 24 * count)
        );
        let is =
            |source: &Source, field| matches!(source, Source::Field { name, .. } if name == field);
        let (edges, holders) = (census.references.unwrap(), census.holders.unwrap());
        assert!(edges.iter().any(|edge| is(&edge.from, "payload") && edge.references == count));
        let registry = holders.iter().find(|holder| is(&holder.source, "sessions")).unwrap();
        assert!(registry.held.contains(&Held {
            class: session as u32,
            instances: count,
            bytes: 24 * count
        }));
    }
    let markings: Vec<Entry> = recording.entries(Tag::Marking).map(Result::unwrap).collect();
    assert!(
        matches!(&markings[..], [Entry::Marking(first), _, _, _] if first.cause == "System.gc()")
    );
}
