//! What is written is read back, and no damage makes the reader lie or panic.

use std::io::Write;

use hookspot::graph::*;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

const SHAPES: [Shape; 6] = [
    Shape::Instance { size: 16, slots: 0 },
    Shape::Instance { size: 36, slots: 5 },
    Shape::ReferenceArray { header: 16, element: 4 },
    Shape::PrimitiveArray { header: 16, element: 2 },
    Shape::Mirror { slots: 2 },
    Shape::StackChunk { slots: 1 },
];

type Entry = (Object, Vec<(u32, Id)>);

#[derive(Debug, Default, PartialEq)]
struct Contents {
    objects: Vec<Entry>,
    links: Vec<Link>,
    roots: Vec<Root>,
    labels: Vec<Label>,
    sampled: Sampled,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Sampled {
    sampling: Option<Sampling>,
    locations: Vec<Location>,
    stacks: Vec<Stack>,
    samples: Vec<Sample>,
}

fn any_sampled() -> impl Strategy<Value = Sampled> {
    let location = (".{0,5}", ".{0,5}", ".{0,5}", any::<u32>())
        .prop_map(|(class, method, file, line)| Location { class, method, file, line });
    let stack = (vec(0..4u32, 0..6), any::<bool>())
        .prop_map(|(frames, truncated)| Stack { frames, truncated });
    let sample = (any_id(), 0..3u32, 0..1u64 << 40, any::<u64>())
        .prop_map(|(object, stack, bytes, time_ms)| Sample { object, stack, bytes, time_ms });
    let some = (any::<(u64, u64)>(), vec(location, 4), vec(stack, 3), vec(sample, 0..6)).prop_map(
        |((since_ms, interval), locations, stacks, samples)| {
            let sampling = Some(Sampling { since_ms, interval });
            Sampled { sampling, locations, stacks, samples }
        },
    );
    prop_oneof![Just(Sampled::default()), some]
}

fn any_id() -> impl Strategy<Value = Id> {
    prop_oneof![1..40u64, 1..1u64 << 44, UNMARKED..UNMARKED + 3 * COPY, BRIDGE..BRIDGE + 9]
}

fn any_entry() -> impl Strategy<Value = Entry> {
    (any_id(), 0..6u32, 1..300u32, btree_map(prop_oneof![0..6u32, 0..300u32], any_id(), 0..8))
        .prop_map(|(id, class, n, references)| {
            let (size, length, slots) = match class {
                0 => (16, 0, 0),
                1 => (40, 0, 5),
                2 => (16 + 4 * n, n, n),
                3 => (16 + 2 * n, n, 0),
                _ => (8 * n, 0, 300),
            };
            let object = Object { id, class, size: size.next_multiple_of(8).into(), length };
            (object, references.into_iter().filter(|&(slot, _)| slot < slots).collect())
        })
}

fn any_contents() -> impl Strategy<Value = Contents> {
    let link = (any_id(), any::<u32>(), prop_oneof![Just(0), any_id()])
        .prop_map(|(from, slot, to)| Link { from, slot, to });
    let root = (any_id(), any::<Option<u32>>(), proptest::option::of(".{0,5}")).prop_map(
        |(object, thread, method)| Root { object, kind: RootKind::Local, thread, method },
    );
    let label =
        (any_id(), ".{0,5}").prop_map(|(object, name)| Label { object, text: Text::Thread(name) });
    (vec(any_entry(), 0..30), vec(link, 0..5), vec(root, 0..4), vec(label, 0..4), any_sampled())
        .prop_map(|(objects, links, roots, labels, sampled)| Contents {
            objects,
            links,
            roots,
            labels,
            sampled,
        })
}

/// Also checks that the encoder never holds much.
fn write(contents: &Contents) -> Vec<u8> {
    let mut encoder = Encoder::new(&Head { alignment: 8, ..Head::default() });
    let mut bytes = Vec::new();
    let mut drain = |encoder: &mut Encoder| {
        assert!(encoder.ready() < 256 << 10);
        bytes.extend(encoder.take().unwrap());
    };
    for shape in SHAPES {
        encoder.shape(shape);
    }
    for (object, references) in &contents.objects {
        let extent = if object.length > 0 { object.length.into() } else { object.size };
        encoder.object(object.id, object.class, extent);
        for &(slot, to) in references {
            encoder.reference(slot, to);
            drain(&mut encoder);
        }
    }
    for link in &contents.links {
        encoder.link(link.from, link.slot, link.to);
        drain(&mut encoder);
    }
    contents.roots.iter().for_each(|root| encoder.root(root));
    contents.labels.iter().for_each(|label| encoder.label(label));
    let Sampled { sampling, locations, stacks, samples } = &contents.sampled;
    sampling.iter().for_each(|&sampling| encoder.sampling(sampling));
    (0..).zip(locations).for_each(|(id, location)| assert_eq!(encoder.location(location), id));
    (0..).zip(stacks).for_each(|(id, stack)| assert_eq!(encoder.stack(stack), id));
    samples.iter().for_each(|sample| encoder.sample(sample));
    bytes.extend(encoder.finish().unwrap());
    bytes
}

fn read(bytes: &[u8]) -> Result<Contents, Error> {
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    let graph = GraphFile::from_file(file)?;
    let (roots, labels) = (graph.roots.clone(), graph.labels.clone());
    let sampled = Sampled {
        sampling: graph.end.sampling,
        locations: graph.locations.clone(),
        stacks: graph.stacks.clone(),
        samples: graph.samples.clone(),
    };
    let mut contents = Contents { roots, labels, sampled, ..Contents::default() };
    let mut buffer = Vec::new();
    for run in 0..graph.runs() {
        let mut objects = graph.run(run, &mut buffer)?;
        while let Some(object) = objects.next_object()? {
            let references = std::iter::from_fn(|| objects.next_reference().transpose());
            contents.objects.push((object, references.collect::<Result<_, _>>()?));
        }
    }
    graph.links(|link| contents.links.push(link))?;
    Ok(contents)
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn graphs_come_back(contents in any_contents()) {
        prop_assert_eq!(read(&write(&contents)).unwrap(), contents);
    }

    #[test]
    fn another_head_starts_a_graph_over(first in any_contents(), second in any_contents()) {
        let (whole, later) = (write(&first), write(&second));
        // A frame has a fixed overhead, and the end's payload is the last JSON object.
        let end = whole.windows(11).rposition(|it| it == b"{\"objects\":").unwrap();
        let head = whole.iter().position(|&it| it == b'{').unwrap() - START as usize;
        let stream = [&whole[..end - head], &later[START as usize..]].concat();
        prop_assert_eq!(read(&stream).unwrap(), read(&later).unwrap());
    }

    #[test]
    fn each_slot_has_its_last_value(
        written in btree_map(0..40u32, any_id(), 0..30),
        slices in vec((0..5u32, any::<bool>(), btree_map(0..8u32, any_id(), 0..8)), 0..12),
    ) {
        let mut encoder = Encoder::new(&Head { alignment: 8, ..Head::default() });
        let class = encoder.shape(SHAPES[2]);
        encoder.object(7, class, 40);
        written.iter().for_each(|(&slot, &to)| encoder.reference(slot, to));
        let mut expected = written;
        for (slice, is_revision, values) in slices {
            let part = Part { holder: 7, first: 8 * slice, slots: 8 };
            let values = Vec::from_iter(values.iter().map(|(slot, &to)| Value { slot: part.first + slot, to }));
            encoder.part(if is_revision { Reading::Revision } else { Reading::Aftermath }, part, &values);
            if is_revision {
                expected.retain(|&slot, _| slot / 8 != slice);
                expected.extend(values.iter().map(|it| (it.slot, it.to)));
            }
        }
        let (mut file, mut buffer) = (tempfile::tempfile().unwrap(), Vec::new());
        file.write_all(&encoder.finish().unwrap()).unwrap();
        let graph = GraphFile::from_file(file).unwrap();
        let mut objects = graph.run(0, &mut buffer).unwrap();
        objects.next_object().unwrap();
        let values = graph.revisions(Reading::Revision).unwrap().apply(7, &mut objects).unwrap();
        prop_assert_eq!(Vec::from_iter(values.iter().map(|it| (it.slot, it.to))), Vec::from_iter(expected));
    }

    #[test]
    fn a_changed_byte_is_noticed(contents in any_contents(), at: usize, flip in 1..=255u8) {
        let mut bytes = write(&contents);
        let at = at % bytes.len();
        bytes[at] ^= flip;
        prop_assert!(read(&bytes).is_err());
    }

    #[test]
    fn a_cut_is_noticed(contents in any_contents(), at: usize) {
        let bytes = write(&contents);
        let cut = &bytes[..12 + at % (bytes.len() - 12)];
        prop_assert!(matches!(read(cut), Err(Error::CutShort)));
    }
}

#[test]
fn a_large_array_and_many_links_span_frames() {
    let scatter = |n: u32| 1 + u64::from(n) * 7919 % 1_000_003;
    let array = Object { id: 5, class: 2, size: 16 + 4 * 600_000, length: 600_000 };
    let mut objects = vec![(array, (0..300_000).map(|n| (2 * n, scatter(n))).collect())];
    let small = |n| Object { id: 1_000_000 + 5 * u64::from(n), class: 1, size: 40, length: 0 };
    objects.extend((0..100_000).map(|n| (small(n), vec![(n % 5, scatter(n))])));
    let links = (0..100_000).map(|n| Link { from: 5, slot: n, to: scatter(n) }).collect();
    let contents = Contents { objects, links, ..Contents::default() };
    assert!(read(&write(&contents)).unwrap() == contents);
}

#[test]
fn a_writer_that_breaks_the_rules_gets_an_error() {
    let mut encoder = Encoder::new(&Head { alignment: 8, ..Head::default() });
    let class = encoder.shape(SHAPES[1]);
    encoder.object(1, class, 0);
    encoder.reference(5, 1);
    assert!(encoder.finish().unwrap_err().to_string().contains("past its object's slots"));
}

#[test]
fn revisions_that_overlap_are_refused() {
    let mut encoder = Encoder::new(&Head { alignment: 8, ..Head::default() });
    (0..2).for_each(|first| {
        encoder.part(Reading::Aftermath, Part { holder: 1, first, slots: 0 }, &[])
    });
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&encoder.finish().unwrap()).unwrap();
    let read = GraphFile::from_file(file).unwrap().revisions(Reading::Aftermath);
    assert!(read.is_err_and(|error| error.to_string().contains("overlap")));
}

#[test]
fn a_sample_needs_its_stack() {
    let sample = Sample { object: 1, stack: 0, bytes: 8, time_ms: 0 };
    let head = Head { alignment: 8, ..Head::default() };
    let mut encoder = Encoder::new(&head);
    encoder.sample(&sample);
    assert!(encoder.finish().unwrap_err().to_string().contains("has no stack"));

    // Two files of as many frames: one's stacks give way to the other's threads.
    let file = |fill: &dyn Fn(&mut Encoder)| {
        let mut encoder = Encoder::new(&head);
        fill(&mut encoder);
        encoder.finish().unwrap()
    };
    let mut bytes = file(&|encoder| {
        encoder.stack(&Stack::default());
        encoder.sample(&sample);
    });
    let other = file(&|encoder| encoder.thread(&Thread { number: 0, name: "".into(), object: 0 }));
    let second_frame = |bytes: &[u8]| {
        let starts: Vec<_> =
            (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"\xF5HKS")).collect();
        starts[1]..starts[2]
    };
    bytes.splice(second_frame(&bytes), other[second_frame(&other)].iter().copied());
    assert!(read(&bytes).unwrap_err().to_string().contains("has no stack"));
}
