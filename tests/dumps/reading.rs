//! Real heap dumps become graphs.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use hookspot::graph::{GraphFile, RootKind, Strength, Text};

use crate::common::{self, Jdk, hookspot};
use crate::estate::{self, SECRET, convert, heap_dump, histogram, jcmd_histogram};

/// Whether it has no note, but that JDK 21 does not dump the stacks of virtual threads.
fn is_whole(jdk: &Jdk, graph: &GraphFile) -> bool {
    graph.end.notes.iter().all(|note| jdk.release == 21 && note.contains("virtual threads"))
}

/// Gives the graph, having compared it with the JVM's own histogram.
fn assert_sizes(jdk: &Jdk, flags: &[&str], dump_flags: &str) -> GraphFile {
    let jvm = estate::start(jdk, flags);
    // The first command leaves a few objects, and each collection frees a few more.
    jcmd_histogram(&jvm);
    let dump = heap_dump(&jvm, dump_flags, "a.hprof");
    let mut theirs = jcmd_histogram(&jvm);
    let graph = GraphFile::open(convert(&dump, &[])).unwrap();
    let mut ours = histogram(&graph);
    assert!(is_whole(jdk, &graph), "{:?}", graph.end.notes);

    // A dump lacks the mirrors of archived classes that are not loaded, and may lack fillers.
    let what = format!("{jdk} {flags:?}");
    let [our_mirrors, mirrors] = [&mut ours, &mut theirs].map(|it| it.remove("java.lang.Class"));
    if our_mirrors.unwrap().0 == mirrors.unwrap().0 {
        assert_eq!(our_mirrors, mirrors, "{what}");
    }
    let leaves_gaps = ["Z", "Shenandoah", "ConcMarkSweep"].map(|it| format!("-XX:+Use{it}GC"));
    let leaves_gaps = leaves_gaps.iter().any(|flag| flag == flags[0]);
    let is_filler = |name: &str| name == "[I" || name.contains("vm.Filler");
    let (mut compared, mut wrong) = (0, Vec::new());
    for (name, &(instances, bytes)) in theirs.iter().filter(|it| !is_filler(it.0)) {
        let row = ours.get(name).copied().unwrap_or_default();
        compared += usize::from(row.0 == instances);
        // These collectors may leave free space after the only object that shows a class's size.
        let is_alone = instances == 1 && name.starts_with('j') && leaves_gaps;
        let comparable = !is_alone && (row.0 == instances || !name.starts_with('['));
        let is_missed = name.contains("Estate") && row.0 != instances;
        if is_missed || (comparable && row.1 * instances != bytes * row.0) {
            wrong.push((name, row, (instances, bytes)));
        }
    }
    assert_eq!(wrong, [], "{what}: ours, then jcmd's");
    assert!(compared * 10 > theirs.len() * 8, "{what}: {compared} of {} classes", theirs.len());
    let [ours, theirs] = [ours, theirs]
        .map(|it| it.iter().filter(|row| !is_filler(row.0)).map(|row| row.1.1).sum::<u64>());
    assert!(ours.abs_diff(theirs) < theirs / 100, "{what}: {ours} bytes, not {theirs}");
    graph
}

#[test]
fn sizes_are_the_jvms_own() {
    for jdk in common::jdks() {
        let graph = assert_sizes(&jdk, &["-XX:+UseG1GC", "-Xshare:off"], "");
        let head = graph.head;
        let header = if jdk.release >= 27 { 8 } else { 12 };
        assert_eq!((head.alignment, head.reference_size, head.object_header), (8, 4, header));
    }
}

#[test]
fn other_layouts_and_collectors_are_recognised() {
    let cases: [(u32, &[&str], &str, _); 9] = [
        (8, &["-XX:+UseParallelGC", "-XX:-UseCompressedOops"], "", (8, 8, 16)),
        (8, &["-XX:+UseConcMarkSweepGC"], "", (8, 4, 12)),
        (11, &["-XX:+UseSerialGC", "-XX:ObjectAlignmentInBytes=16"], "", (16, 4, 12)),
        (17, &["-XX:+UseZGC"], "-gz=1", (8, 8, 12)),
        (17, &["-XX:+UseSerialGC", "-XX:-UseCompressedClassPointers"], "", (8, 4, 16)),
        (21, &["-XX:+UseShenandoahGC"], "", (8, 4, 12)),
        (25, &["-XX:+UseG1GC", "-XX:+UseCompactObjectHeaders"], "-gz=1 -parallel=2", (8, 4, 8)),
        (25, &["-XX:+UseZGC", "-XX:+UseCompactObjectHeaders"], "", (8, 8, 8)),
        (25, &["-XX:+UseParallelGC", "-XX:-UseCompressedClassPointers"], "", (8, 4, 16)),
    ];
    for (release, flags, dump_flags, layout) in cases {
        let Some(jdk) = common::jdk(release) else { continue };
        if jdk.release >= 27 && flags.contains(&"-XX:-UseCompressedClassPointers") {
            continue;
        }
        let head = assert_sizes(&jdk, flags, dump_flags).head;
        assert_eq!((head.alignment, head.reference_size, head.object_header), layout, "{flags:?}");
    }
}

fn contains(path: &str, text: &str) -> bool {
    let bytes = fs::read(path).unwrap();
    let wide: Vec<u8> = text.bytes().flat_map(|byte| [0, byte]).collect();
    [text.as_bytes(), &wide].iter().any(|it| memchr::memmem::find(&bytes, it).is_some())
}

#[test]
fn a_graph_has_roots_and_labels_but_no_secret() {
    for jdk in common::sample(&[8, 21, 25]) {
        let jvm = estate::start(&jdk, &[]);
        let dump = heap_dump(&jvm, "", "a.hprof");
        assert!(contains(&dump, SECRET));

        let path = convert(&dump, &[]);
        assert!(!contains(&path, SECRET) && !contains(&path, "dead-letters"));
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        let graph = GraphFile::open(&path).unwrap();
        let has_label = |text| graph.labels.iter().any(|label| label.text == text);
        assert!(jdk.release == 8 || has_label(Text::Loader("app".into())));
        let buffers = graph.labels.iter().filter(|it| it.text == Text::NativeBytes(1_234_567));
        assert_eq!(buffers.count(), 1, "the slice owns no memory");

        let locals = graph.roots.iter().filter(|root| root.kind == RootKind::Local);
        let locals = locals.filter_map(|root| {
            let thread = graph.threads.iter().find(|it| Some(it.number) == root.thread)?;
            let label = graph.labels.iter().find(|label| label.object == thread.object)?;
            let Text::Thread(name) = &label.text else { return None };
            Some((name.as_str(), root.method.as_deref()?))
        });
        let locals: BTreeSet<_> = locals.collect();
        assert!(locals.contains(&("keeper-1", "Estate.hold")), "{locals:?}");
        let has_virtual = locals.contains(&("lingerer", "Estate.linger"));
        assert!(is_whole(&jdk, &graph));
        assert_eq!(has_virtual, jdk.release >= 21 && graph.end.notes.is_empty(), "{locals:?}");
        assert!(jdk.release != 21 || has_virtual || !graph.end.notes.is_empty());

        let class = |name| graph.classes.iter().find(|class| class.name == name).unwrap();
        let soft = class("java.lang.ref.SoftReference");
        let (strength, slot) = soft.referent.unwrap();
        assert_eq!((strength, &*soft.fields[slot as usize].name), (Strength::Soft, "referent"));
        assert!(class("Estate").statics.contains(&"ledger".into()) && class("Estate").loader != 0);

        let path = convert(&dump, &["--names"]);
        assert!(!contains(&path, SECRET));
        let name = Text::Name { field: "queueName".into(), value: "dead-letters-Ω".into() };
        assert!(GraphFile::open(&path).unwrap().labels.iter().any(|label| label.text == name));
    }
}

#[test]
fn the_dump_of_an_out_of_memory_error_is_read_whole_or_cut_short() {
    for jdk in common::sample(&[8, 21]) {
        let java = jdk.java("Estate").args(["overflow"]).flags(["-Xmx64m", "-XX:+UseG1GC"]);
        let java = java.flags(["-XX:+HeapDumpOnOutOfMemoryError", "-XX:HeapDumpPath=oom"]);
        let mut jvm = java.flags((jdk.release >= 17).then_some("-XX:HeapDumpGzipLevel=1")).start();
        assert!(jvm.finish().stderr.contains("OutOfMemoryError"));
        let dump = jvm.file("oom");
        let whole = GraphFile::open(convert(&dump, &[])).unwrap();
        assert!(is_whole(&jdk, &whole) && histogram(&whole)["[J"].1 > 30_000_000);
        let objects = whole.end.objects;
        assert_eq!(
            hookspot(["why", &dump, "--json"]).json()["owners"][0]["holder"],
            "Estate.hoard"
        );

        let bytes = fs::read(&dump).unwrap();
        let share = if jdk.release >= 17 { 2 } else { 6 };
        fs::write(&dump, &bytes[..bytes.len() / share]).unwrap();
        let part = GraphFile::open(convert(&dump, &[])).unwrap();
        assert!(part.end.notes[0].contains("cut short"), "{:?}", part.end.notes);
        assert!(hookspot(["why", &dump]).success().contains("cut short"));
        assert!((1..objects).contains(&part.end.objects));

        fs::write(&dump, &bytes[..5000]).unwrap();
        let export = ["export", &dump, "--format", "graph", "-o", &jvm.file("none.hkg")];
        assert!(hookspot(export).failure().contains("ends before its first object"));
        assert!(!jvm.dir().join("none.hkg").exists());
        fs::write(format!("{dump}.p0"), "").unwrap();
        assert!(hookspot(["why", &dump]).failure().contains("the JVM was killed"));
    }
}

#[test]
fn pprof_shows_the_owners_of_a_dump() {
    if common::which("go").is_none() {
        return common::skip("pprof; install Go");
    }
    let jvm = estate::start(&common::jdks()[0], &[]);
    let (dump, profile) = (heap_dump(&jvm, "", "a.hprof"), jvm.file("owners.pb.gz"));
    hookspot(["export", &dump, "--format", "pprof", "-o", &profile]).success();
    let answer = hookspot(["why", &dump, "--json"]).json();
    let pprof = |flags: &[&str]| {
        let mut go = Command::new("go");
        common::run(go.args(["tool", "pprof", "-top"]).args(flags).arg(&profile))
            .success()
            .to_owned()
    };
    assert!(pprof(&["-inuse_objects"]).contains(&format!("of {} total", answer["live_objects"])));
    let bytes = pprof(&["-unit=byte"]);
    assert!(bytes.contains(&format!("of {}B total", answer["live_bytes"])), "{bytes}");
    let row = bytes.lines().find(|line| line.ends_with(" static Estate.ledger")).expect(&bytes);
    let retained = format!("{}B", answer["owners"][0]["retained_bytes"]);
    assert_eq!(row.split_whitespace().nth(3), Some(&*retained), "{bytes}");
    assert!(hookspot(["export", &dump, "--json"]).failure().contains("hookspot why --json"));
}
