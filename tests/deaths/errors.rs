//! The first lines of `leaks` say what ran out, where, and who had it.

use crate::common::{self, H2, Java, Jvm, LowPause, hookspot};
use crate::{Setup, leaks, leaks_json, plain, program, setups};

/// A mode, how the first line begins, the method in it, and what the second line has.
const MODES: [(&str, &str, &str, &str); 8] = [
    ("leak", "The heap ran out", "Deaths.main", "owner was Deaths.hoard"),
    ("local", "The heap ran out", "Deaths.load", "a local variable"),
    ("big", "The heap ran out", "Deaths.main", " Deaths.hoard"),
    ("grow", "The heap ran out", "Deaths.grow", "held by Deaths.hoard"),
    ("huge", "The heap ran out", "Deaths.main", "That one request is the cause"),
    (
        "meta",
        "Metaspace ran out",
        "Deaths$Loader.define",
        "kept by Deaths.hoard, all named Deaths$Guest",
    ),
    (
        "threads",
        "The JVM could start no more",
        "Deaths.daemon",
        "kept by Deaths.hoard, all named \"stuck-*\"",
    ),
    ("direct", "Direct memory ran out", "Deaths.main", "held by Deaths.hoard"),
];

/// Starts it with the agent. An error that is not the heap's comes at `finish`, with its hooks in.
fn watched(java: Java, mode: &str) -> Jvm {
    let waits = ["meta", "threads", "direct", "long"].contains(&mode);
    let mut jvm = java.flag(format!("-Dwaits={waits}")).agent("file=a.hks").start();
    if waits {
        jvm.expect("ready");
        jvm.await_writer();
    }
    jvm
}

fn assert_explained(
    setup: &Setup,
    (mode, start, method, cause): (&str, &str, &str, &str),
    exits: bool,
) {
    let java = program(setup, mode).flags(exits.then_some("-XX:+ExitOnOutOfMemoryError"));
    let mut jvm = watched(java, mode);
    let (output, text) = (jvm.finish(), leaks(&jvm));
    let (lines, case) = (Vec::from_iter(text.lines()), format!("{output}\n{text}"));
    assert!(lines[0].starts_with(start) && lines[1].contains(cause), "{case}");
    // Any thread may be the one that finds no room for a class's data, or for a few bytes.
    if lines[0].contains("\"main\"") || !["meta", "leak"].contains(&mode) {
        assert!(lines[0].contains(&format!(" in {method}(Deaths.java:")), "{case}");
        let first_frame = lines.iter().find(|it| it.trim_start().starts_with("at "));
        assert!(first_frame.is_some_and(|it| it.contains(method)), "{case}");
    }
    assert_eq!(lines[0].contains("which asked for 800 MB"), mode == "huge", "{case}");
}

#[test]
fn each_kind_is_explained_on_some_collectors_and_each_collector_for_some_kinds() {
    for (at, setup) in setups(LowPause::sample()).iter().enumerate() {
        for turn in 0..2 {
            assert_explained(setup, MODES[(3 * at + 5 * turn) % MODES.len()], (at + turn) % 2 == 0);
        }
    }
}

#[test]
#[ignore = "takes minutes"]
fn each_kind_is_explained_on_every_collector() {
    for setup in setups(LowPause::all()) {
        for (mode, exits) in MODES.into_iter().flat_map(|it| [(it, false), (it, true)]) {
            assert_explained(&setup, mode, exits);
        }
    }
}

#[test]
fn an_error_is_recorded_without_a_graph_and_is_never_no_leak() {
    for jdk in common::sample(&[21]) {
        let mut jvm = watched(program(&plain(&jdk, "Serial"), "long"), "long");
        jvm.finish();
        let text = leaks(&jvm);
        assert!(
            text.starts_with("An array was too long for Java: an OutOfMemoryError in Deaths.main")
        );
        assert!(text.contains("It has no graph."), "{text}");

        let mut jvm = program(&plain(&jdk, "G1"), "obey").agent("file=a.hks,graph-at=off").start();
        jvm.expect("ready");
        ["fail"].into_iter().chain(["gc"; 8]).for_each(|line| drop(jvm.ask(line)));
        jvm.finish().assert_quiet();
        let answer = leaks_json(&jvm);
        assert_eq!(answer["verdict"], "inconclusive", "{answer:#}");
        assert_eq!(answer["ran_out_earlier"]["recorded"], true);
        assert_eq!(answer["out_of_memory"]["site"]["method"], "load");
    }
}

#[test]
fn an_error_that_the_program_only_makes_is_none() {
    for jdk in common::sample(&[21]) {
        let mut jvm = program(&plain(&jdk, "G1"), "made").agent("file=a.hks").start();
        jvm.finish().assert_quiet();
        assert!(leaks_json(&jvm)["out_of_memory"].is_null());
    }
}

/// G1 may thrash for minutes before it gives up, so the server is killed, as a liveness probe would.
#[test]
fn a_runaway_query_of_h2_is_explained_while_it_thrashes_and_afterwards() {
    let Some((jdk, jar)) = common::sample(&[21]).pop().zip(common::h2_jar()) else { return };
    let configure =
        |java: common::Java| java.flags(["-XX:+UseG1GC", "-Xmx48m"]).agent("file=a.hks");
    let Some(H2 { mut server, port, .. }) = H2::start(&jdk, configure) else { return };
    let client = jdk.java("Grouping").classpath(jar).flag("-XX:TieredStopAtLevel=1");
    let _client = client.args([port.to_string()]).start();
    common::wait_for("a full heap", || server.stderr().contains("90% full").then_some(()));
    let why = hookspot(["why", &server.pid(), "--top", "1"]);
    server.signal(libc::SIGKILL);
    server.finish();
    let (text, field) = (leaks(&server), "SelectGroups$Grouped.groupByData");
    assert!(text.starts_with("The heap ") && text.contains(field), "{text}");
    // The query may have ended in the meantime.
    assert!(why.stdout.contains(field) || text.starts_with("The heap ran out"), "{why}");
}
