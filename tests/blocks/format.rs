//! The lists of native blocks in a graph file, and the join on any that the reader accepts.

use std::io::Write;

use hookspot::analysis::dominators::Tree;
use hookspot::analysis::owners::{Answer, Question, owners};
use hookspot::graph::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const BLOCKS: u32 = 40;
const HOLDERS: u64 = 4;

#[derive(Clone, Debug)]
struct Lists(Vec<Block>, Vec<Pointer>, Vec<Address>);

fn lists() -> impl Strategy<Value = Lists> {
    let states = prop::sample::select(&[BlockState::Free, BlockState::Lasting, BlockState::New]);
    let blocks = vec((prop::sample::select(&[32u64, 48, 4096, 1 << 33]), states), BLOCKS as usize);
    let offset = || prop_oneof![3 => Just(0), 1 => any::<u32>()];
    let pointers = vec((0..BLOCKS + 2, offset(), 0..BLOCKS, offset()), 0..200);
    let addresses = vec((0..HOLDERS + 2, 0..2u32, 0..BLOCKS, offset(), offset()), 0..20);
    (blocks, pointers, addresses).prop_map(|(blocks, mut pointers, addresses)| {
        let mut end = 1 << 46;
        let blocks = blocks.into_iter().map(|(size, state)| {
            end += size;
            Block { address: end - size, size, resident: size / 2, state }
        });
        pointers.sort_by_key(|it| it.0);
        let pointers = pointers.into_iter().map(|(from, place, to, offset)| Pointer {
            from,
            place,
            to,
            offset,
        });
        let addresses = addresses.into_iter().map(|(holder, field, to, offset, length)| Address {
            holder: 2 * holder,
            field,
            to,
            offset,
            length,
        });
        Lists(blocks.collect(), pointers.collect(), addresses.collect())
    })
}

fn open(
    Lists(blocks, pointers, addresses): &Lists,
    change: impl FnOnce(&mut Native),
) -> Result<GraphFile, Error> {
    let mut encoder = Encoder::new(&Head { alignment: 8, ..Head::default() });
    let class = encoder.shape(Shape::Instance { size: 16, slots: 0 });
    encoder.class(class, &Class { name: "Handle".into(), ..Class::default() });
    for object in (1..=HOLDERS).map(|it| 2 * it) {
        encoder.object(object, class, 0);
        encoder.root(&Root { object, kind: RootKind::JniGlobal, thread: None, method: None });
    }
    blocks.iter().for_each(|&it| encoder.block(it));
    pointers.iter().for_each(|&it| encoder.pointer(it));
    addresses.iter().for_each(|&it| encoder.address(it));
    let mut native = Native {
        blocks: blocks.len() as u64,
        pointers: pointers.len() as u64,
        addresses: addresses.len() as u64,
        areas: vec![Area::Library("libz.so".into()), Area::Mappings],
        fields: vec![
            LongField::default(),
            LongField { declarer: "Handle".into(), name: "peer".into() },
        ],
        ..Native::default()
    };
    change(&mut native);
    encoder.native(&native);
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&encoder.finish().unwrap()).unwrap();
    GraphFile::from_file(file)
}

fn answer(file: &GraphFile) -> Result<Answer, Error> {
    Ok(owners(file, &Tree::build(file)?, &Question::default()))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(24), ..ProptestConfig::default() })]

    #[test]
    fn they_are_read_as_written_and_each_byte_in_use_has_one_row(lists in lists()) {
        let file = open(&lists, |_| ()).unwrap();
        prop_assert_eq!(&file.blocks().unwrap(), &lists.0);
        prop_assert_eq!(&file.pointers().unwrap(), &lists.1);
        prop_assert_eq!(&file.addresses().unwrap(), &lists.2);
        let answer = answer(&file).unwrap();
        let unowned: u64 = answer.native_unowned.iter().map(|it| it.bytes.resident).sum();
        let in_use = lists.0.iter().filter(|it| it.state != BlockState::Free);
        prop_assert_eq!(answer.native_bytes + unowned, in_use.map(|it| it.resident).sum::<u64>());
    }

    #[test]
    fn wrong_totals_are_refused_or_told(lists in lists(), which in 0..3usize, more in prop_oneof![1..3u64, any::<u64>()]) {
        let file = open(&lists, |native| {
            let total = [&mut native.blocks, &mut native.pointers, &mut native.addresses].into_iter().nth(which).unwrap();
            *total = total.wrapping_add(more);
        });
        if let Ok(answer) = file.and_then(|file| answer(&file)) {
            prop_assert!(answer.native_note.is_some() && answer.native_unowned.is_empty());
        }
    }
}

#[test]
fn lists_go_on_over_many_frames_and_count_for_nothing_after_a_refusal() {
    let block = |index: u64| Block {
        address: 4096 + 48 * index,
        size: 48,
        resident: 48,
        state: BlockState::Lasting,
    };
    let link = |from| Pointer { from, place: 1, to: from + 1, offset: 0 };
    let first = Address { holder: 2, field: 1, ..Address::default() };
    let lists =
        Lists((0..100_000).map(block).collect(), (0..99_999).map(link).collect(), vec![first]);
    let owner = answer(&open(&lists, |_| ()).unwrap()).unwrap().native_owners.remove(0);
    assert_eq!((owner.native_bytes, owner.native_doubtful_bytes), (4_800_000, 0));

    let refused = open(&lists, |native| native.refusal = Some("no time".into())).unwrap();
    let answer = answer(&refused).unwrap();
    assert!(answer.native_bytes == 0 && answer.native_note.unwrap().ends_with("no time"));
}

/// Large blocks have taken the place of many small ones, and the first begins where one of those did.
#[test]
fn old_addresses_inside_boxed_blocks_take_none_of_them() {
    use hookspot::analysis::native::{Keeper, Native};
    let (size, state) = (1_000_016, BlockState::Lasting);
    let blocks = (0..3).map(|it| Block { address: 4096 + it * size, size, resident: size, state });
    let boxed =
        (0..3).map(|to| Address { holder: 2 + 2 * u64::from(to), to, ..Address::default() });
    let old = (0..300).map(|it| 9008 * it).map(|at: u64| Address {
        holder: 8,
        field: 1,
        to: (at / size) as u32,
        offset: (at % size) as u32,
        length: 0,
    });
    let lists = Lists(blocks.collect(), Vec::new(), boxed.chain(old).collect());
    let file = open(&lists, |it| it.fields[0].declarer = "java.lang.Long".into()).unwrap();
    let tree = Tree::build(&file).unwrap();
    let keeper = Native::new(&file, &tree).block_at(4096).unwrap().keeper;
    assert!(keeper == Keeper::Object(tree.marks.addresses[0]));
}

/// Another field's blocks have taken the place of those that a field had, and one old address is the start of a third party's.
#[test]
fn old_addresses_inside_another_fields_blocks_take_nothing_unmarked() {
    use hookspot::analysis::native::Native;
    let (size, state) = (10_016, BlockState::Lasting);
    let blocks = (0..BLOCKS.into()).map(|it: u64| Block {
        address: 4096 + it * size,
        size,
        resident: size,
        state,
    });
    let present = (1..BLOCKS).map(|to| Address { holder: 2, to, ..Address::default() });
    let old =
        (0..BLOCKS).map(|to| Address { holder: 4, field: 1, to, offset: 104 * to, length: 0 });
    let file =
        open(&Lists(blocks.collect(), Vec::new(), present.chain(old).collect()), |_| ()).unwrap();
    let tree = Tree::build(&file).unwrap();
    let native = Native::new(&file, &tree);
    assert!(native.block_at(4096).unwrap().is_doubtful);
    assert!(!native.block_at(4096 + size).unwrap().is_doubtful);
}

/// A library's block has a leftover pointer to a part of what a field keeps.
#[test]
fn a_block_stays_with_the_one_that_it_points_back_to() {
    use hookspot::analysis::native::{Keeper, Native};
    let block =
        |(at, size)| Block { address: at << 16, size, resident: size, state: BlockState::Lasting };
    let blocks = Vec::from_iter((1u64..).zip([16_400, 816, 144]).map(block));
    let is_the_fields = |pairs: &[(u32, u32)]| {
        let pointers = pairs.iter().map(|&(from, to)| Pointer { from, place: 1, to, offset: 0 });
        let handle = Address { holder: 2, field: 1, ..Address::default() };
        let file = open(&Lists(blocks.clone(), pointers.collect(), vec![handle]), |_| ()).unwrap();
        let keeper =
            Native::new(&file, &Tree::build(&file).unwrap()).block_at(2 << 16).unwrap().keeper;
        matches!(keeper, Keeper::Object(_))
    };
    assert!(is_the_fields(&[(0, 1), (1, 0), (2, 1), (3, 2)]));
    assert!(!is_the_fields(&[(0, 1), (2, 1), (3, 2)]));
}
