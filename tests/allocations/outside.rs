//! The `native` probe, against a program whose allocations outside the heap are known.

use std::path::{Path, PathBuf};

use hookspot::analysis::native_sites::{self, NativeSite};
use hookspot::graph::{GraphFile, NativeKind};
use serde_json::Value;

use crate::common::{self, Java, Jdk, Jvm, hookspot, wait_for};
use crate::{native, ready};

const SOURCE: &str = include_str!("../java/Outside.java");
/// What `leak` leaves on each of these lines. With a sample every 16 kB the standard error is 5%.
const LEAKED_BYTES: f64 = 8e6;
const LEAKS: [&str; 8] =
    ["malloc", "calloc", "realloc", "memalign", "strdup", "new", "new array", "new aligned"];
const TOLERANCE: f64 = 0.25;
const ALLOCATORS: [&str; 3] = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"];

/// The libraries of `Outside`, compiled once for a test.
struct Libraries(tempfile::TempDir);

impl Libraries {
    fn new(jdk: &Jdk) -> Self {
        let folder = native::scratch();
        let path = |name| folder.path().join(name);
        native::compile_for_jdk("tests/native/outside.cpp", path("liboutside.so"), &jdk.home);
        native::compile("tests/native/importer.cpp", path("libimporter.so"), &[]);
        native::compile("tests/native/importer.cpp", path("liblazy.so"), &["-Wl,-z,lazy"]);
        Self(folder)
    }

    fn program(&self, jdk: &Jdk) -> Java {
        let java = jdk.java("Outside").flags(["-XX:+UseG1GC", "-Xmx64m"]);
        for file in std::fs::read_dir(self.0.path()).unwrap().flatten() {
            std::fs::copy(file.path(), java.dir().join(file.file_name())).unwrap();
        }
        java
    }
}

/// Attaches the probe with a fixed interval.
fn attach(jvm: &Jvm, interval: u32, more_rows: &str) {
    let row = |bound| format!("[[value]]\nname = 'native-{bound}-interval'\nvalue = {interval}\n");
    let table = jvm.file("table.toml");
    std::fs::write(&table, row("min") + &row("max") + more_rows).unwrap();
    hookspot(["attach", &jvm.pid(), "--probes", "heap+native", "--table", &table]).assert_quiet();
}

fn line(comment: &str) -> u32 {
    1 + SOURCE.lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap() as u32
}

fn graph(jvm: &Jvm) -> GraphFile {
    let path = jvm.file("a.hkg");
    let _ = std::fs::remove_file(&path);
    hookspot(["dump", &jvm.pid(), "--allow-pause", "-o", &path]).success();
    GraphFile::open(path).unwrap()
}

/// What was allocated, not by the JVM for itself, under the line with that comment.
fn under(graph: &GraphFile, comment: &str) -> Vec<NativeSite> {
    let line = line(comment);
    let is_under = |stack| graph.frames(stack).any(|it| it.class == "Outside" && it.line == line);
    let mut sites = native_sites::of(
        graph,
        graph.native_samples.iter().copied().filter(|it| is_under(it.stack)),
    );
    sites.retain(|site| !site.for_jvm);
    sites
}

fn bytes(sites: &[NativeSite]) -> f64 {
    sites.iter().map(|it| it.allocation.estimated_bytes).sum::<u64>() as f64
}

fn functions(site: &NativeSite) -> Vec<&str> {
    site.allocation.stack.iter().map(|frame| &*frame.method).collect()
}

fn samples_taken(jvm: &Jvm) -> u64 {
    let hooks = hookspot(["hooks", &jvm.pid(), "--json"]).json();
    let timings = hooks["timings"].as_array().unwrap();
    let timing = timings.iter().find(|it| it["name"] == "native-sample").unwrap();
    timing["latency"]["returned"].as_u64().unwrap()
}

/// The library is loaded after the probe is on.
fn check_leaks(java: Java, what: &str) {
    let mut jvm = ready(java);
    attach(&jvm, 16_384, "");
    jvm.ask("load");
    // The writer looks for libraries in each round.
    jvm.await_writer();
    jvm.ask("leak");
    let graph = graph(&jvm);
    let is_near = |found: f64, truth: f64| (found / truth - 1.0).abs() < TOLERANCE;
    for comment in LEAKS {
        let sites = under(&graph, comment);
        assert!(is_near(bytes(&sites), LEAKED_BYTES), "{what}: {comment}: {sites:#?}");
        let own =
            ["(anonymous namespace)::allocate", "Java_Outside_leak", "leak", "leakAll", "main"];
        assert!(functions(&sites[0]).ends_with(&own), "{what}: {:?}", functions(&sites[0]));
        assert!(!sites[0].allocation.truncated);
    }
    assert!(is_near(bytes(&under(&graph, "unsafe")), LEAKED_BYTES), "{what}");
    // One takes some 260 kB with zlib, and 350 kB with zlib-ng.
    let deflaters = under(&graph, "deflater");
    assert!((7e6..12e6).contains(&bytes(&deflaters)), "{what}: {deflaters:#?}");
    assert!(functions(&deflaters[0]).contains(&"Java_java_util_zip_Deflater_init"), "{what}");
    assert!(is_near(bytes(&under(&graph, "chars")), LEAKED_BYTES), "{what}");
    assert_eq!(bytes(&under(&graph, "borrowed")), 0.0, "{what}");
    assert!(bytes(&under(&graph, "unseen")) < 1e5, "{what}");

    let all = native_sites::of(&graph, graph.native_samples.iter().copied());
    let alone = all.iter().find(|it| functions(it).iter().any(|it| it.ends_with("leak_alone")));
    let alone = &alone.unwrap_or_else(|| panic!("{what}: {all:#?}")).allocation;
    assert!(is_near(alone.estimated_bytes as f64, LEAKED_BYTES), "{what}");
    assert!(alone.stack.iter().all(|frame| frame.is_native()));
    // Neither the allocator's own mappings count, nor the JVM's.
    let mappings = Vec::from_iter(
        all.iter().filter(|it| it.allocation.native == Some(NativeKind::Mapping)).cloned(),
    );
    assert_eq!(bytes(&mappings), bytes(&under(&graph, "map")), "{what}: {mappings:#?}");
    assert_eq!(bytes(&mappings), f64::from(12 << 20), "{what}: {mappings:#?}");
    check_answer(&jvm, graph.blocks_found().is_some(), what);
    jvm.finish().assert_quiet();
}

/// A line is under the owner of its blocks, and otherwise has a row of its own.
fn check_answer(jvm: &Jvm, has_blocks: bool, what: &str) {
    let answer = hookspot(["why", &jvm.file("a.hkg"), "--json", "--top", "30"]).json();
    let has = |list: &Value, comment| {
        list.as_array()
            .unwrap()
            .iter()
            .any(|it| it["stack"].as_array().unwrap().iter().any(|it| it["line"] == line(comment)))
    };
    let row = |list: &str, field: &str, value: &str| {
        let found = answer[list].as_array().unwrap().iter().find(|it| it[field] == value);
        found.unwrap_or_else(|| panic!("{what}: no {value} in {:#}", answer[list]))
    };
    let sites = &answer["native_sites"];
    assert!(has(sites, "map") && has(sites, "deflater") != has_blocks, "{what}: {sites:#}");
    if has_blocks {
        let owner = row("native_owners", "holder", "Outside.deflaters");
        assert!(has(&owner["native_allocations"], "deflater"), "{what}: {owner:#}");
        let lost = &row("native_unowned", "kind", "nothing")["allocations"];
        assert!(!lost[0].is_null() && !has(lost, "deflater"), "{what}: {lost:#}");
    }
    let text = hookspot(["why", &jvm.file("a.hkg"), "--top", "30"]);
    let deflater = format!("allocated in Outside.leakAll(Outside.java:{})", line("deflater"));
    let map = format!("mapped in Outside.leakAll(Outside.java:{})", line("map"));
    for part in [&deflater, &map, "at Java_Outside_map(liboutside.so)"] {
        assert!(text.success().contains(part), "{what}: {part}: {text}");
    }
}

#[test]
fn a_hunt_names_the_lines_and_turns_the_probe_off_again() {
    let Some(jdk) = common::sample(&[21]).pop() else { return };
    let mut jvm = ready(Libraries::new(&jdk).program(&jdk).agent("file=a.hks"));
    for command in ["load", "drip", "deflate"] {
        jvm.ask(command);
    }
    let unhooked = words_into_agent(&jvm);
    let answer =
        hookspot(["hunt", &jvm.pid(), "--for", "10s", "--json", "-o", &jvm.file("hunt")]).json();
    assert_eq!(words_into_agent(&jvm), unhooked);
    let found = ["suspects", "undecided"].iter().flat_map(|it| answer[it].as_array().unwrap());
    let found = Vec::from_iter(found.map(|it| (&it["holder"], &it["allocations"][0])));
    for (comment, is_owned) in [("deflate", true), ("drip", false)] {
        let is_it = |(holder, allocation): &(&Value, &Value)| {
            let mut stack = allocation["stack"].as_array().into_iter().flatten();
            allocation["native"] == "block"
                && (*holder == "Outside.deflaters") == is_owned
                && stack.any(|it| it["class"] == "Outside" && it["line"] == line(comment))
        };
        assert!(found.iter().any(is_it), "{comment}: {found:#?}");
    }
}

#[test]
fn what_stays_is_found_with_its_stacks() {
    let jdks = common::with_newest();
    let Some(libraries) = jdks.first().map(Libraries::new) else { return };
    jdks.iter().for_each(|jdk| check_leaks(libraries.program(jdk), &jdk.to_string()));
}

fn allocator(name: &str) -> Option<PathBuf> {
    let path =
        Path::new("/usr/lib").join(format!("{}-linux-gnu", std::env::consts::ARCH)).join(name);
    if !path.exists() {
        common::skip(&format!("{name}; install Debian's package of it"));
    }
    Some(path).filter(|path| path.exists())
}

#[test]
fn under_a_preloaded_allocator_each_byte_counts_once() {
    let Some(jdk) = common::sample(&[21]).pop() else { return };
    let libraries = Libraries::new(&jdk);
    for (name, path) in ALLOCATORS.iter().filter_map(|name| Some((name, allocator(name)?))) {
        check_leaks(libraries.program(&jdk).env("LD_PRELOAD", path), name);
    }
}

#[test]
fn a_leak_in_a_preloaded_allocator_is_called_one_of_malloc() {
    let Some((jdk, path)) = common::sample(&[21]).pop().zip(allocator(ALLOCATORS[0])) else {
        return;
    };
    let mut jvm = ready(Libraries::new(&jdk).program(&jdk).env("LD_PRELOAD", path));
    // Its blocks have no headers, so only those that are written become resident.
    for command in ["load", "copy"] {
        jvm.ask(command);
    }
    let output = hookspot(["hunt", &jvm.pid(), "--for", "10s", "-o", &jvm.file("hunt")]);
    let text = &output.stdout;
    assert!(text.contains("memory from malloc") && !text.contains("memory from mmap"), "{output}");
}

#[test]
fn the_probe_is_refused_where_its_hooks_would_have_to_open_a_file() {
    let Some(jdk) = common::sample(&[21]).pop() else { return };
    let folder = native::scratch();
    let path = native::compile("tests/native/forbidden.cpp", folder.path().join("a.so"), &[]);
    let jvm = ready(jdk.java("Outside").flags(["-Xmx64m"]).env("LD_PRELOAD", path));
    let output = hookspot(["attach", &jvm.pid(), "--probes", "native"]);
    assert!(output.to_string().contains("it needs process_vm_readv"), "{output}");
}

/// The words of all other libraries' data that lead into the agent.
fn words_into_agent(jvm: &Jvm) -> usize {
    use std::os::unix::fs::FileExt;
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", jvm.id())).unwrap();
    let memory = std::fs::File::open(format!("/proc/{}/mem", jvm.id())).unwrap();
    let range = |line: &str| {
        let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
        u64::from_str_radix(start, 16).unwrap()..u64::from_str_radix(end, 16).unwrap()
    };
    let is_agent = |line: &&str| line.contains("libhookspot");
    let code = range(maps.lines().filter(is_agent).find(|line| line.contains(" r-xp ")).unwrap());
    let others =
        maps.lines().filter(|line| line.contains(".so") && line.contains("-p ") && !is_agent(line));
    let count = |line: &str| {
        let mut bytes = vec![0; range(line).count()];
        let length = memory.read_at(&mut bytes, range(line).start).unwrap_or(0);
        bytes[..length]
            .as_chunks()
            .0
            .iter()
            .filter(|&&it| code.contains(&u64::from_ne_bytes(it)))
            .count()
    };
    others.filter(|line| !line.contains("/ld-")).map(count).sum()
}

/// Every allocation is a sample, and the names overflow their room.
fn weather_a_storm(java: Java, rounds: usize) {
    let mut jvm = ready(java);
    jvm.ask("load");
    attach(&jvm, 64, "[[value]]\nname = 'native-name-bytes'\nvalue = 12_000\n");
    let stack_bytes: u32 = jvm.ask("stack").parse().unwrap();
    assert!((600..6000).contains(&stack_bytes), "{stack_bytes}");
    let (pid, hooked) = (jvm.pid(), words_into_agent(&jvm));
    hookspot(["disable", &pid, "native"]).assert_quiet();
    let unhooked = words_into_agent(&jvm);
    assert!(hooked > unhooked + 20, "{hooked} and {unhooked}");
    jvm.ask("storm");
    let mut samples = 0;
    for round in 0..rounds {
        hookspot(["enable", &pid, "native"]).assert_quiet();
        samples = wait_for("samples", || Some(samples_taken(&jvm)).filter(|&now| now > samples));
        if round % 10 == 9 {
            hookspot(["detach", &pid]).assert_quiet();
            attach(&jvm, 64, "");
            samples = 0;
        }
        hookspot(["disable", &pid, "native"]).assert_quiet();
    }
    hookspot(["enable", &pid, "native"]).assert_quiet();
    let before: u64 = jvm.ask("rounds").parse().unwrap();
    wait_for("more rounds", || {
        (jvm.ask("rounds").parse::<u64>().unwrap() > before + 1000).then_some(())
    });
    assert!(graph(&jvm).end.native_sampling.is_some());
    hookspot(["detach", &pid]).assert_quiet();
    assert!(words_into_agent(&jvm) <= unhooked);
    assert_eq!(jvm.ask("failure"), "none");
    jvm.finish().assert_quiet();
}

#[test]
fn hooks_come_and_go_beside_forks_signals_exceptions_and_unloading() {
    let Some(jdk) = common::sample(&[21]).pop() else { return };
    let libraries = Libraries::new(&jdk);
    weather_a_storm(libraries.program(&jdk), 12);
    if let Some(path) = allocator(ALLOCATORS[0]) {
        weather_a_storm(libraries.program(&jdk).env("LD_PRELOAD", path), 3);
    }
}

#[test]
#[ignore = "takes a minute for each JDK"]
fn a_thousand_rounds_of_hooking() {
    for jdk in common::lts() {
        weather_a_storm(Libraries::new(&jdk).program(&jdk), common::setting("RUNS", 1000));
    }
}
