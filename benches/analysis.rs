//! The commands that read a recording, on 1,000 snapshots of 20,000 classes.
//!
//! Each is timed beside `cat` of the same file, which is the least that reading it can take.

mod figures;
mod usage;

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use figures::{ratio, rounds, show};
use hookspot::recording::*;

const SNAPSHOTS: u64 = 1000;
const CLASSES: u32 = 20_000;
/// One snapshot in this many has references and holders.
const HOLDERS_EVERY: u64 = 20;
const RUNS: usize = 11;

/// A hash, in place of a random number.
fn scatter(a: u64, b: u64) -> u64 {
    let mixed = (a << 32 | b).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32
}

/// One class in `restless` changes in each snapshot, and class 7 leaks.
fn census(number: u64, restless: u64) -> Census {
    let class = |index: u32| {
        let at = u64::from(index);
        let usual = 1 + 2_000_000 / (at + 1);
        let noise = if at % restless == 0 { scatter(number, at) % (usual / 10 + 20) } else { 0 };
        let instances = usual + noise + if index == 7 { 3000 * number } else { 0 };
        let name = format!("com.example.product.module{}.service.Component{index}", index % 97);
        Class { name, loader: index % 20, instances, bytes: instances * (16 + at % 9 * 8) }
    };
    let classes: Vec<Class> = (0..CLASSES).map(class).collect();
    // Each class is held by a field of another, in a tree with static fields at the top.
    let source = |index: u32| Source::Field {
        class: index / 4,
        name: format!("field{}", index % 500),
        declared_in: None,
        kind: if index < 100 { FieldKind::Static } else { FieldKind::Instance },
    };
    let edge = |(to, class): (u32, &Class)| Edge {
        from: source(to),
        to,
        references: class.instances,
        objects: class.instances,
        bytes: class.bytes,
    };
    let holder = |(index, class): (u32, &Class)| {
        let held = vec![Held { class: index, instances: class.instances, bytes: class.bytes }];
        Holder { source: source(index), container: index, held }
    };
    let detailed = number.is_multiple_of(HOLDERS_EVERY);
    Census {
        summary: Summary {
            time_ms: 1_767_225_600_000 + number * 300_000,
            heap_used: classes.iter().map(|class| class.bytes).sum(),
            heap_max: 8 << 30,
            ..Summary::default()
        },
        loaders: (0..20).map(|id| Loader { id, name: "com.example.Loader".into() }).collect(),
        references: detailed.then(|| (0..).zip(&classes).map(edge).collect()),
        holders: detailed.then(|| (0..).zip(&classes).map(holder).collect()),
        classes,
    }
}

/// Writes the recording, and returns the largest size that it had.
fn record(path: &Path, restless: u64, max_size: u64) -> u64 {
    let mut writer = Writer::create(path, &Origin::default(), max_size).unwrap();
    let (mut largest, mut times) = (0, Vec::new());
    for number in 1..=SNAPSHOTS {
        let entry = Entry::Census(census(number, restless));
        let started = Instant::now();
        writer.append(&entry).unwrap();
        times.push(started.elapsed().as_secs_f64() * 1e3);
        largest = largest.max(path.metadata().unwrap().len());
    }
    let kept = Recording::open(path).unwrap().snapshots().len();
    println!("  {kept} snapshots kept, at most {:.1} MB", largest as f64 / 1e6);
    let worst = times.iter().copied().fold(0.0, f64::max);
    show("  an append (ms)", &times, &format!("the slowest took {worst:.0}"));
    largest
}

/// Seconds, and peak resident megabytes.
fn measure(command: &mut Command) -> (f64, f64) {
    let (_, usage) = usage::of(command);
    (usage.seconds, usage.peak_bytes as f64 / 1e6)
}

fn time_commands(dir: &Path, path: &Path) {
    for (name, target) in [("histo", 0.2), ("leaks", 3.0), ("report", 3.0)] {
        let output = dir.join(name);
        let [seconds, memory, floor] = rounds(RUNS, || {
            let floor = measure(Command::new("cat").arg(path).stdout(Stdio::null())).0;
            let mut command = Command::new(env!("CARGO_BIN_EXE_hookspot"));
            command.arg(name).arg(path).stdout(File::create(&output).unwrap());
            let (seconds, memory) =
                measure(command.args(["-o-"].iter().filter(|_| name == "report")));
            [seconds, memory, floor]
        });
        show(&format!("  {name} (s)"), &seconds, &format!("at most {target}"));
        show("    over cat", &ratio(&seconds, &floor), "");
        show("    memory (MB)", &memory, "at most 500");
        println!("    {:.1} MB of output", output.metadata().unwrap().len() as f64 / 1e6);
    }
    let leaks = std::fs::read_to_string(dir.join("leaks")).unwrap();
    assert!(leaks.contains("Component1.field7"), "{leaks}");
}

fn main() {
    // The last report stays here, to be tried in a browser.
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("analysis");
    let _ = std::fs::remove_dir_all(&dir);
    std::fs::create_dir_all(&dir).unwrap();
    for (restless, title) in [(10, "A tenth of the classes change"), (1, "Every class changes")] {
        println!("{title} in each snapshot:");
        let path = dir.join(format!("{restless}.hks"));
        record(&path, restless, u64::MAX);
        time_commands(&dir, &path);
    }
    println!("With max-size at 20 MB:");
    assert!(record(&dir.join("capped.hks"), 1, 20_000_000) <= 20_000_000);
}
