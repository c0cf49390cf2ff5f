//! A small graph with everything that only the agent writes, through both directions, whole and
//! damaged.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Write};

use hookspot::graph::hprof::{self, Error, Export, Options};
use hookspot::graph::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::common::hookspot;

const OPTIONS: Options = Options {
    names: true,
    hashes: true,
    sampled: Some(hookspot::graph::Sampled::Keys),
    memory: 64 << 20,
};
const HOLDER: Id = 1000;
const CHUNK: Id = 1003;
const THREAD: Id = 1100;
const NAME: Id = 1102;
const LETTERS: Id = 1104;
const FIRST_LEAF: Id = 1200;
const LEAVES: u64 = 3;
const MIRRORS: Id = 2000;

/// A static holds a holder, whose `next` was changed to a bridge, an array of the first leaf. Its
/// `chunk` has the second leaf in a frame. Nothing holds the third.
fn graph() -> Vec<u8> {
    let mut encoder = Encoder::new(&Head {
        alignment: 8,
        reference_size: 4,
        object_header: 12,
        array_header: 16,
        ..Head::default()
    });
    let instance = |size, slots| Shape::Instance { size, slots };
    let classes: [(_, _, &[&str]); 8] = [
        ("java.lang.Object", instance(16, 0), &[]),
        ("java.lang.Class", Shape::Mirror { slots: 1 }, &["name"]),
        ("a.Holder", instance(24, 2), &["next", "chunk"]),
        ("jdk.internal.vm.StackChunk", Shape::StackChunk { slots: 1 }, &["parent"]),
        ("java.lang.Thread", instance(16, 1), &["name"]),
        ("java.lang.String", instance(16, 1), &["value"]),
        ("[B", Shape::PrimitiveArray { header: 16, element: 1 }, &[]),
        ("[La.Leaf/0x10;", Shape::ReferenceArray { header: 16, element: 4 }, &[]),
    ];
    for (id, (name, _, fields)) in classes.map(|class| (encoder.shape(class.1), class)) {
        let mut class = Class {
            name: name.into(),
            superclass: (id > 0).then_some(0),
            mirror: MIRRORS + 4 * Id::from(id),
            fields: fields.iter().map(|&name| Field { name: name.into(), declarer: id }).collect(),
            ..Class::default()
        };
        if name == "a.Holder" {
            class.statics = vec!["UNUSED".into(), "ONLY".into()];
            class.primitives = vec![Primitive { name: "count".into(), descriptor: b'I' }];
        }
        encoder.class(id, &class);
        encoder.object(class.mirror, 1, 32);
        encoder.reference(2, if class.statics.is_empty() { 0 } else { HOLDER });
    }
    let mut object = |id, class, extent, slots: &[Id]| {
        encoder.object(id, class, extent);
        (0..).zip(slots).for_each(|(slot, &to)| encoder.reference(slot, to));
    };
    object(HOLDER, 2, 0, &[THREAD, CHUNK]);
    object(CHUNK, 3, 200, &[0, FIRST_LEAF + 2]);
    object(THREAD, 4, 0, &[NAME]);
    object(NAME, 5, 0, &[LETTERS]);
    object(LETTERS, 6, 6, &[]);
    (0..LEAVES).for_each(|leaf| object(FIRST_LEAF + 2 * leaf, 0, 0, &[]));
    object(BRIDGE, 7, 5, &[0, 0, 0, FIRST_LEAF]);
    encoder.link(HOLDER, 0, BRIDGE);
    encoder.thread(&Thread { number: 7, name: "worker".into(), object: THREAD });
    let method = Some("a.Holder.run".into());
    encoder.root(&Root { object: HOLDER, kind: RootKind::Local, thread: Some(7), method });
    encoder.finish().unwrap()
}

fn open(graph: &[u8]) -> Result<GraphFile, hookspot::graph::Error> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(graph).unwrap();
    GraphFile::from_file(file)
}

fn dump() -> Vec<u8> {
    let mut dump = Vec::new();
    Export::new(&open(&graph()).unwrap()).unwrap().write(&mut dump).unwrap();
    dump
}

/// Whatever converts must also open and decode.
fn convert(dump: &[u8], options: Options) -> Result<GraphFile, Error> {
    let mut graph = Vec::new();
    hprof::convert(Cursor::new(dump), options, &mut graph)?;
    let graph = open(&graph).unwrap();
    objects(&graph);
    Ok(graph)
}

type Slots = Vec<(u32, Id)>;

/// By id, the name of its class and its slots.
fn objects(graph: &GraphFile) -> BTreeMap<Id, (&str, Slots)> {
    let (mut all, mut buffer) = (BTreeMap::new(), Vec::new());
    for run in 0..graph.runs() {
        let mut objects = graph.run(run, &mut buffer).unwrap();
        while let Some(object) = objects.next_object().unwrap() {
            let slots = std::iter::from_fn(|| objects.next_reference().unwrap()).collect();
            all.insert(object.id, (&*graph.classes[object.class as usize].name, slots));
        }
    }
    all
}

#[test]
fn links_bridges_and_stacks_survive_the_export() {
    let graph = convert(&dump(), OPTIONS).unwrap();
    let objects = objects(&graph);
    assert_eq!(objects[&(MIRRORS + 8)], ("java.lang.Class", vec![(2, HOLDER)]));
    let [(0, bridge), (1, CHUNK)] = objects[&HOLDER].1[..] else { panic!("{objects:?}") };
    assert_eq!(objects[&bridge], ("[La.Leaf/0x10;", vec![(3, FIRST_LEAF)]));
    let [(1, stack)] = objects[&CHUNK].1[..] else { panic!("{objects:?}") };
    assert_eq!(objects[&stack], ("[Ljava.lang.Object;", vec![(0, FIRST_LEAF + 2)]));
    assert!(objects.contains_key(&(FIRST_LEAF + 4)));

    assert_eq!(graph.labels, [Label { object: THREAD, text: Text::Thread("worker".into()) }]);
    let local = graph.roots.iter().find(|root| root.kind == RootKind::Local).unwrap();
    assert_eq!((local.object, local.method.as_deref()), (HOLDER, Some("a.Holder.run")));
    assert_eq!(local.thread, Some(graph.threads[0].number));
}

#[test]
fn a_dump_that_ends_at_any_byte_is_marked_or_refused() {
    let (dump, mut objects) = (dump(), 0);
    for len in 0..dump.len() {
        match convert(&dump[..len], OPTIONS) {
            Ok(graph) => {
                assert!(graph.end.notes[0].contains("cut short") && graph.end.objects >= objects);
                objects = graph.end.objects;
            }
            Err(error) => assert!(matches!(error, Error::CutShort) && objects == 0, "{error}"),
        }
    }
    assert_eq!(objects, convert(&dump, OPTIONS).unwrap().end.objects);
}

#[test]
fn a_segment_whose_length_was_never_filled_in_is_read() {
    let mut dump = dump();
    let whole = convert(&dump, OPTIONS).unwrap().end.objects;
    dump.truncate(dump.len() - 9);
    let length = memchr::memmem::find(&dump, b"\x1c\0\0\0\0\0\0").unwrap() + 5;
    dump[length..length + 4].fill(0);
    let end = convert(&dump, OPTIONS).unwrap().end;
    assert!(end.objects == whole && end.notes[0].contains("cut short"), "{end:?}");
}

#[test]
fn a_dump_too_large_for_the_memory_is_refused() {
    let refused = convert(&dump(), Options { memory: 1000, ..OPTIONS });
    assert!(matches!(refused, Err(Error::OutOfMemory)));
}

#[test]
fn the_command_refuses_what_it_cannot_export() {
    let dir = tempfile::tempdir().unwrap();
    let file = |name: &str, bytes: &[u8]| {
        fs::write(dir.path().join(name), bytes).unwrap();
        dir.path().join(name).display().to_string()
    };
    let refusal = |from: &str, format, to: &str| {
        hookspot(["export", from, "--format", format, "-o", to]).failure().to_owned()
    };
    let (out, whole) = (dir.path().join("out").display().to_string(), file("a.hprof", &dump()));
    let mut garbled = dump();
    garbled[31] = 0x77;
    for (from, format, why) in [
        (file("empty", b""), "graph", "neither a hookspot graph nor a heap dump"),
        (file("garbled", &garbled), "hprof", "damaged near byte 40"),
        (file("android", b"JAVA PROFILE 1.0.3\0"), "graph", "not a heap dump of HotSpot"),
        (file("a.hkg", &graph()), "graph", "a graph already"),
        (file("cut.hkg", &graph()[..200]), "hprof", "cut short"),
        (dir.path().display().to_string(), "graph", "has 3 heap dumps"),
    ] {
        let said = refusal(&from, format, &out);
        assert!(said.contains(why) && !dir.path().join("out").exists(), "{said}");
    }
    assert!(refusal(&whole, "graph", &whole).contains("would overwrite"));
    assert_eq!(fs::read(whole).unwrap(), dump());
}

proptest! {
    #![proptest_config(Config {
        cases: 3000,
        rng_seed: RngSeed::Fixed(13),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_mutated_dump_gives_a_sound_graph_or_an_error(
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let mut dump = dump();
        for (index, byte) in changes {
            *index.get_mut(&mut dump) = byte;
        }
        let converted = convert(&dump, OPTIONS);
        prop_assert!(!matches!(converted, Err(Error::Write(_) | Error::Io(_) | Error::OutOfMemory)));
    }
}
