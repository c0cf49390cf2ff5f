//! A graph with every kind of record: as a release wrote it, and with its records garbled.

use std::io::Write;

use hookspot::analysis::dominators::Tree;
use hookspot::analysis::owners::{Answer, Question, owners};
use hookspot::graph::{Error, GraphFile};
use proptest::collection::vec;
use proptest::prelude::*;

/// Never write these files again: they stand for those that users have.
const FORMAT_1: &[u8] = include_bytes!("../fixtures/format-1.hkg");
const FORMAT_2: &[u8] = include_bytes!("../fixtures/format-2.hkg");

fn answer(bytes: &[u8]) -> Result<Answer, Error> {
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    let file = GraphFile::from_file(file)?;
    Ok(owners(&file, &Tree::build(&file)?, &Question { top: 50, depth: 3, ..Question::default() }))
}

/// Calls `change` on the payload of each frame, and mends its checksum.
fn reframed(file: &[u8], mut change: impl FnMut(usize, &mut [u8])) -> Vec<u8> {
    let (mut bytes, mut start) = (file.to_vec(), 12);
    while start < bytes.len() {
        let len = u32::from_le_bytes(bytes[start + 8..start + 12].try_into().unwrap()) as usize;
        let frame = &mut bytes[start..start + 13 + len];
        change(start + 13, &mut frame[13..]);
        let checksum = crc32fast::hash(&frame[8..]);
        frame[4..8].copy_from_slice(&checksum.to_le_bytes());
        start += frame.len();
    }
    bytes
}

#[test]
fn format_1_is_read() {
    let answer = answer(FORMAT_1).unwrap();
    let owners = answer.owners.iter().take(4);
    let rows: Vec<_> = owners.map(|it| (&*it.holder, it.retained_bytes)).collect();
    let local = "a local variable of app.Importer.run in thread \"importer\x1b[2J\"";
    let expected = [
        ("app.Shop.orders", 24 + 40 * 1024),
        (local, 24 + 96 + 20 * 1024),
        ("only soft references", 10_000),
        ("a local variable on a virtual thread's stack", 400 + 8000),
    ];
    assert_eq!(rows, expected);
    assert_eq!(answer.owners[0].path[0].name.as_deref(), Some("main shop"));
    assert_eq!(answer.native_bytes, 65_536);
}

#[test]
fn format_2_is_read() {
    let answer = answer(FORMAT_2).unwrap();
    let rows =
        answer.owners.iter().take(3).map(|it| (&*it.holder, it.retained_bytes, it.uncertain_bytes));
    let list = |items: u64| 24 + 16 + 4 * items + 1024 * items;
    let expected = [
        ("app.Main.orders", list(40) + 1024, 1024),
        ("app.Main.sessions", list(20), 0),
        ("app.Plugin.cache", 10_000, 0),
    ];
    assert_eq!(Vec::from_iter(rows), expected);
    assert_eq!(answer.unreached_bytes, 0);
}

#[test]
fn totals_that_would_take_much_memory_are_refused() {
    let claims = |text: &'static [u8]| {
        answer(&reframed(FORMAT_1, |_, payload| {
            if payload.starts_with(b"{\"objects\"") {
                payload.fill(b' ');
                payload[..text.len()].copy_from_slice(text);
            }
        }))
    };
    assert!(matches!(claims(br#"{"objects":9000000000}"#), Err(Error::PastLimit(_))));
    let too_many = claims(br#"{"objects":1000000000,"frames":8}"#);
    assert!(matches!(too_many, Err(Error::Malformed("its totals are wrong"))), "{too_many:?}");
}

proptest! {
    #![proptest_config(crate::seeded(6000))]

    #[test]
    fn garbled_records_give_an_error_or_rows_that_add_up(
        file in prop_oneof![Just(FORMAT_1), Just(FORMAT_2)],
        changes in vec((any::<usize>(), prop_oneof![0..16u8, any::<u8>()]), 1..4),
    ) {
        let garbled = reframed(file, |start, payload| {
            for &(at, value) in &changes {
                if let Some(byte) = (at % file.len()).checked_sub(start).and_then(|at| payload.get_mut(at)) {
                    *byte = value;
                }
            }
        });
        if let Ok(answer) = answer(&garbled) {
            let in_rows: u64 = answer.owners.iter().map(|owner| owner.retained_bytes).sum();
            prop_assert_eq!(in_rows + answer.unattributed_bytes, answer.live_bytes);
        }
    }
}
