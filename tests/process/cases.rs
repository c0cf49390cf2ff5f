//! Programs whose memory is known, and what `why` makes of them.

use std::path::Path;

use crate::common::{self, Cgroup, Jvm, hookspot};
use crate::{MIB, assert_near, kernels_resident, look, native, number, part, ready, resident, row};

/// Takes a graph, and gives its path.
fn dump(jvm: &Jvm) -> String {
    hookspot(["dump", &jvm.pid(), "-o", &jvm.file("a.hkg")]).success();
    jvm.file("a.hkg")
}

/// What `why` prints, in one line.
fn words(graph: &str) -> String {
    hookspot(["why", graph]).success().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// What the resident size falls by when the JVM trims.
fn trim(jvm: &Jvm) -> u64 {
    let before = kernels_resident(jvm);
    jvm.jcmd("System.trim_native_heap");
    before.saturating_sub(kernels_resident(jvm))
}

#[test]
fn each_kind_of_memory_is_in_its_own_row() {
    for jdk in common::sample(&[8, 11, 21]).into_iter().chain(common::exactly(27)) {
        let folder = native::scratch();
        let library =
            native::compile("tests/native/neighbour.c", folder.path().join("neighbour.so"), &[]);
        // A compiler would take megabytes from malloc for a while.
        let java = resident(&jdk).flags(["-Xint", "-XX:MaxDirectMemorySize=70m"]);
        let mut jvm = ready(java.env("LD_PRELOAD", library));
        jvm.ask("direct 1");
        let before = look(&jvm.pid());
        let capacity: u64 = jvm.ask("direct 30").parse().unwrap();
        jvm.ask("live 10");
        jvm.ask("file 20");
        let after = look(&jvm.pid());
        for (kind, planted) in [("malloc_in_use", 30), ("heap_live", 10), ("files", 20)] {
            let gained = part(&after, kind) - part(&before, kind);
            assert_near(&format!("{jdk}: {kind}"), gained, planted * MIB, 2 * MIB);
        }
        // What the library has only read is not resident.
        assert_near(&format!("{jdk}: its mapping"), part(&after, "other_mappings"), 24 * MIB, MIB);
        assert_near(&format!("{jdk}: its stack"), part(&after, "stacks"), 5 * MIB, MIB);
        assert!(number(&after["unclassified_bytes"]) < MIB, "{jdk}: {after:#}");
        assert_eq!(
            after["direct"],
            serde_json::json!({"bytes": capacity, "limit_bytes": 70 * MIB}),
            "{jdk}"
        );
        assert_eq!(number(&after["heap"]["limit_bytes"]), 128 * MIB);
        jvm.finish().assert_quiet();
    }
}

#[test]
fn what_many_arenas_keep_is_no_leak_and_the_advice_helps() {
    let Some(jdk) = common::jdk(21) else { return };
    let mut jvm = ready(resident(&jdk).env("MALLOC_ARENA_MAX", "64"));
    let freed: u64 = jvm.ask("arenas 8 16").parse().unwrap();
    let graph = dump(&jvm);
    let (process, text) = (look(&graph), words(&graph));
    assert_near("free", part(&process, "malloc_free"), freed, 8 * MIB);
    for advice in ["which is no leak", "MALLOC_ARENA_MAX=2", "System.trim_native_heap"] {
        assert!(text.contains(advice), "{text}");
    }
    assert!(text.find("malloc that is free") < text.find(" live in "), "{text}");
    assert_near(
        "a trim",
        number(&row(&process, "malloc_free")["trimmable_bytes"]),
        trim(&jvm),
        4 * MIB,
    );
    let report = hookspot(["report", &graph, "-o", "-"]);
    assert!(report.success().contains("MALLOC_ARENA_MAX=2"));

    let mut jvm = ready(resident(&jdk).env("MALLOC_ARENA_MAX", "2"));
    jvm.ask("arenas 8 16");
    let process = look(&jvm.pid());
    assert!(
        part(&process, "malloc_free") < freed / 3 && process["advice"][0].is_null(),
        "{process:#}"
    );
}

#[test]
fn a_trim_is_advised_only_if_the_holes_have_whole_pages() {
    let Some(jdk) = common::jdk(21) else { return };
    for (bytes, every, is_advised) in [(200, 2, false), (100, 200, true), (20_000, 2, true)] {
        let mut jvm = ready(resident(&jdk));
        let freed: u64 = jvm.ask(&format!("fragments 160 {bytes} {every}")).parse().unwrap();
        let graph = dump(&jvm);
        let (process, text) = (look(&graph), words(&graph));
        // A chunk is a block and its size, in units of 16 bytes.
        let freed = freed / bytes * (bytes + 8).next_multiple_of(16);
        assert_near("free", part(&process, "malloc_free"), freed, 4 * MIB);
        let trimmable = number(&row(&process, "malloc_free")["trimmable_bytes"]);
        assert_near("a trim", trimmable, trim(&jvm), 4 * MIB + trimmable / 50);
        assert!(text.contains("no leak") && !text.contains("MALLOC_ARENA_MAX"), "{text}");
        assert_eq!(text.contains("System.trim_native_heap"), is_advised, "{text}");
    }
}

#[test]
fn a_heap_that_garbage_has_touched_is_too_large_and_a_live_one_gets_two_lines() {
    let Some(jdk) = common::jdk(21) else { return };
    let cgroup = Cgroup::new(400);
    let java = resident(&jdk).flags(["-Xms398m", "-Xmx398m", "-Xmn200m"]);
    let mut jvm = ready(java.under(cgroup.iter().flat_map(Cgroup::launcher)));
    jvm.ask("live 12");
    jvm.ask("garbage 400");
    let graph = dump(&jvm);
    let (process, text) = (look(&graph), words(&graph));
    assert!(
        process["parts"][0]["kind"] == "heap_not_live" && text.contains("try -Xmx64m"),
        "{text}"
    );
    if cgroup.is_some() {
        assert_eq!(number(&process["limit_bytes"]), 400 * MIB);
        assert!(text.contains("passes the limit of 419 MB"), "{text}");
    }
    drop(jvm);

    let mut jvm = ready(resident(&jdk));
    jvm.ask("live 80");
    let output = hookspot(["why", &jvm.pid()]);
    let lines = Vec::from_iter(output.success().lines().take_while(|it| !it.contains(" live in ")));
    assert!(lines.len() == 4 && lines[2].contains("is live heap"), "{output}");
}

#[test]
fn the_rows_come_even_if_the_graph_is_refused() {
    let Some(jdk) = common::jdk(21) else { return };
    let mut jvm =
        ready(resident(&jdk).flags(["-XX:-UseG1GC", "-XX:+UseSerialGC", common::NO_MARKING]));
    jvm.ask("direct 100");
    let output = hookspot(["why", &jvm.pid()]);
    assert!(output.failure().contains("--allow-pause"), "{output}");
    let largest = output.stdout.lines().nth(1).unwrap_or_default();
    assert!(largest.contains("malloc in use, with direct buffers of 105 MB"), "{output}");
    assert!(output.stdout.contains("heap, live or not"), "{output}");
    assert_eq!(hookspot(["why", &jvm.pid(), "--json"]).stdout, "");
}

#[test]
fn another_allocator_is_named() {
    let jemalloc = format!("/usr/lib/{}-linux-gnu/libjemalloc.so.2", std::env::consts::ARCH);
    let Some(jdk) = common::jdk(21) else { return };
    if !Path::new(&jemalloc).exists() {
        return common::skip("jemalloc; install libjemalloc2");
    }
    let mut jvm = ready(resident(&jdk).env("LD_PRELOAD", jemalloc));
    jvm.ask("direct 60");
    let process = look(&jvm.pid());
    assert!(
        part(&process, "other_mappings") > 60 * MIB && part(&process, "gc_tables") < 3 * MIB,
        "{process:#}"
    );
    assert!(process["notes"][0].as_str().unwrap().contains("libjemalloc.so.2"), "{process:#}");
}
