//! `hookspot why FILE` on synthetic graphs: the bytes an object in the file and in memory, and
//! whether time and memory are linear.
//!
//! `MILLIONS=2.4,24,240 cargo bench --bench graph [SHAPE...]`. `KEEP=FOLDER` keeps the files.

mod usage;

use std::env;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use hookspot::graph::*;

const RUNS: usize = 3;
/// With many more objects, `--max-memory 64M` is refused.
const MOST_CRAMPED: u64 = 30_000_000;
/// A prime that is 1 modulo 4. Multiples of it scatter the entries, as a hash does.
const SCATTER: u64 = 2_654_435_761;
/// The ids from one entry to the next: a node, its key, a record, its name and the name's bytes.
const STRIDE: u64 = 4 + 2 + 3 + 3 + 3;
const FIRST: u64 = 1 << 29;

/// Each is a `HashMap` of small records, with five objects an entry.
#[derive(Clone, Copy, PartialEq)]
enum Map {
    /// The objects of an entry lie together, and each has one incoming reference.
    Plain,
    /// A record refers to its key as well, and the entries are linked both ways in order.
    Linked,
    /// Every reference but that to a string's bytes leads far away.
    Shuffled,
}

fn write(path: &Path, map: Map, entries: u64) -> End {
    let mut file = File::create(path).unwrap();
    let mut encoder = Encoder::new(&Head { alignment: 8, ..Head::default() });
    let mut class = |name: &str, shape, fields: &[&str]| {
        let id = encoder.shape(shape);
        let fields = fields.iter().map(|&name| Field { name: name.into(), declarer: id }).collect();
        let (mirror, statics) = if name == "Main" { (1, vec!["map".into()]) } else { (0, vec![]) };
        encoder
            .class(id, &Class { name: name.into(), fields, mirror, statics, ..Class::default() });
        id
    };
    let instance = |size, slots| Shape::Instance { size, slots };
    let mirror = class("java.lang.Class", Shape::Mirror { slots: 0 }, &[]);
    class("Main", instance(16, 0), &[]);
    let hash_map = class("java.util.HashMap", instance(48, 1), &["table"]);
    let table =
        class("[Ljava.util.HashMap$Node;", Shape::ReferenceArray { header: 16, element: 4 }, &[]);
    let links = ["key", "value", "next", "before", "after"];
    let slots = if map == Map::Linked { 5 } else { 3 };
    let node = class("java.util.HashMap$Node", instance(32, slots), &links[..slots as usize]);
    let key = class("java.lang.Integer", instance(16, 0), &[]);
    let record = class("Record", instance(24, 2), &["name", "key"]);
    let string = class("java.lang.String", instance(24, 1), &["value"]);
    let bytes = class("[B", Shape::PrimitiveArray { header: 16, element: 1 }, &[]);

    let mut drain = |encoder: &mut Encoder| {
        if encoder.ready() > 0 {
            file.write_all(&encoder.take().unwrap()).unwrap();
        }
    };
    let at = |entry: u64| FIRST + entry % entries * STRIDE;
    let table_id = FIRST + entries * STRIDE;
    encoder.object(1, mirror, 96);
    encoder.reference(0, 13);
    encoder.object(13, hash_map, 0);
    encoder.reference(0, table_id);
    for entry in 0..entries {
        let far =
            |salt: u64| at(if map == Map::Shuffled { (entry + salt) * SCATTER } else { entry });
        encoder.object(at(entry), node, 0);
        encoder.reference(0, far(1) + 4);
        encoder.reference(1, far(entries / 3) + 6);
        // One entry in four is the second of its bucket.
        encoder.reference(2, if entry % 4 == 0 { at(entry + SCATTER) } else { 0 });
        if map == Map::Linked {
            encoder.reference(3, if entry > 0 { at(entry - 1) } else { 0 });
            encoder.reference(4, if entry + 1 < entries { at(entry + 1) } else { 0 });
        }
        encoder.object(at(entry) + 4, key, 0);
        encoder.object(at(entry) + 6, record, 0);
        encoder.reference(0, far(entries / 2) + 9);
        encoder.reference(1, if map == Map::Linked { at(entry) + 4 } else { 0 });
        encoder.object(at(entry) + 9, string, 0);
        encoder.reference(0, at(entry) + 12);
        encoder.object(at(entry) + 12, bytes, 7);
        drain(&mut encoder);
    }
    let length = (entries * 4 / 3).next_power_of_two();
    encoder.object(table_id, table, length);
    for index in (0..entries).filter(|index| index % 4 != 1) {
        encoder.reference((index * length / entries) as u32, at(index * SCATTER));
        drain(&mut encoder);
    }
    let totals = encoder.totals().clone();
    file.write_all(&encoder.finish().unwrap()).unwrap();
    totals
}

/// The seconds, the seconds of processor time, and the peak of resident memory.
fn why(path: &Path, totals: &End, flags: &[&str]) -> (f64, f64, u64) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hookspot"));
    command.args(["why", "--json"]).args(flags);
    let (json, usage) = usage::of(command.arg(path).stdout(Stdio::piped()));
    let owner = &serde_json::from_str::<serde_json::Value>(&json).unwrap()["owners"][0];
    assert_eq!(owner["holder"], "Main.map");
    assert_eq!(owner["retained_bytes"], totals.bytes - 96);
    (usage.seconds, usage.cpu_seconds, usage.peak_bytes)
}

fn main() {
    let millions = env::var("MILLIONS").unwrap_or("2.4,24".into());
    let chosen: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let temporary = tempfile::tempdir().unwrap();
    let folder = env::var_os("KEEP").map_or(temporary.path().into(), PathBuf::from);
    println!(
        "| Map | Objects | References an object | Writing | File | `why` | Processor | An object | Memory | Forecast | With --max-memory 64M | Its peak |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|---|---|");
    for (name, map) in [("plain", Map::Plain), ("linked", Map::Linked), ("shuffled", Map::Shuffled)]
    {
        if !chosen.is_empty() && !chosen.iter().any(|word| word == name) {
            continue;
        }
        for millions in millions.split(',') {
            let entries = (millions.parse::<f64>().expect("a number") * 1e6) as u64 / 20 * 4;
            let (path, start) = (folder.join(format!("{name}-{millions}.hkg")), Instant::now());
            let totals = write(&path, map, entries);
            let writing = start.elapsed().as_secs_f64();
            let best = |flags: &[&str]| {
                let runs = (0..RUNS).map(|_| why(&path, &totals, flags));
                runs.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
            };
            let (elapsed, busy, memory) = best(&[]);
            // A shuffled map would take a fault for each reference, and so many minutes.
            let is_cramped = totals.objects <= MOST_CRAMPED && map != Map::Shuffled;
            let cramped = is_cramped.then(|| best(&["--max-memory=64M"]));
            let cramped = cramped.map_or("|".into(), |(seconds, _, peak)| {
                format!("{:.1} times as long | {} MB", seconds / elapsed, peak / 1_000_000)
            });
            let forecast =
                hookspot::analysis::dominators::memory_needed(&GraphFile::open(&path).unwrap());
            let each = |amount: u64| amount as f64 / totals.objects as f64;
            println!(
                "| {name} | {millions} million | {:.1} | {writing:.2} s | {:.1} B | {elapsed:.2} s | {busy:.2} s \
                 | {:.0} ns | {:.1} B | {:.1} B | {cramped} |",
                each(totals.references),
                each(fs::metadata(&path).unwrap().len()),
                each((elapsed * 1e9) as u64),
                each(memory),
                each(forecast),
            );
        }
    }
}
