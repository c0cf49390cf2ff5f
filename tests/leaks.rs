//! `leaks` names the right field in real JVMs, from eight snapshots, and cries wolf at nothing.

mod common;

use common::{H2, Jdk, Jvm, hookspot};
use serde_json::Value;

const SNAPSHOTS: usize = 8;
const AGENT: &str = "file=a.hks,detail=holders,graph-at=off,strict";

/// How the snapshots come about.
#[derive(Clone, Copy, Debug)]
enum Via {
    FullGc,
    ConcurrentCycle,
}

fn take_snapshot(jvm: &mut Jvm, via: Via) {
    match via {
        Via::FullGc => jvm.collect_with_graph(),
        Via::ConcurrentCycle => {
            hookspot(["snapshot", &jvm.pid(), "--detail", "holders", "--top", "1"]).success();
        }
    }
}

struct Findings {
    json: Value,
    /// For failures.
    text: String,
}

impl Findings {
    fn of(jvm: &mut Jvm, via: Via) -> Self {
        jvm.finish().assert_quiet();
        let file = jvm.file("a.hks");
        let json = hookspot(["leaks", &file, "--json"]).json();
        let text =
            format!("JDK {}, {via:?}\n{}", jvm.jdk.release, hookspot(["leaks", &file]).success());
        println!("{text}");
        assert_eq!([&json["snapshots"], &json["graphs"]], [SNAPSHOTS; 2], "{text}");
        Self { json, text }
    }

    fn suspects(&self) -> Vec<String> {
        let name = |suspect: &Value| suspect["holder"].as_str().unwrap().to_owned();
        self.json["suspects"].as_array().unwrap().iter().map(name).collect()
    }
}

fn run(jdk: &Jdk, via: Via, scenarios: &[&str]) -> Findings {
    // The young generation is large enough that no collection comes unasked.
    let flags = ["-XX:+UseG1GC", "-Xms1g", "-Xmx1g", "-XX:TieredStopAtLevel=1"];
    let mut jvm = jdk.java("Leaks").flags(flags).agent(AGENT).args(scenarios).start();
    jvm.expect("ready");
    for _ in 0..SNAPSHOTS {
        jvm.ask("step");
        take_snapshot(&mut jvm, via);
    }
    Findings::of(&mut jvm, via)
}

/// Each JDK of the sample with one kind of collection in turn, and JDK 21 with both.
fn matrix() -> Vec<(Jdk, Via)> {
    let both = [Via::ConcurrentCycle, Via::FullGc];
    let mut matrix: Vec<_> =
        common::sample(&[8, 21]).into_iter().zip(both.into_iter().cycle()).collect();
    let other = matrix.iter().find(|(jdk, _)| jdk.release == 21).map(|(jdk, via)| {
        (jdk.clone(), if matches!(via, Via::FullGc) { both[0] } else { both[1] })
    });
    matrix.extend(other);
    matrix
}

/// The field is the only suspect, and holds `instances` of `class`.
fn assert_found(scenario: &str, field: &str, class: &str, instances: u64) {
    for (jdk, via) in matrix() {
        let findings = run(&jdk, via, &[scenario]);
        let (first, text) = (&findings.json["suspects"][0], &findings.text);
        assert_eq!(findings.suspects(), [field], "{text}");
        let is_it = |step: &Value| {
            step["class"].as_str().unwrap().starts_with(class) && step["instances"] == instances
        };
        assert!(first["path"].as_array().unwrap().iter().any(is_it), "{text}");
    }
}

#[test]
fn a_static_map() {
    assert_found("map", "Leaks$Registry.sessions", "Leaks$Session", 8000);
}

#[test]
fn one_of_two_maps_of_the_same_types() {
    assert_found("twins", "Leaks$Twins.leaking", "long[]", 8000);
}

#[test]
fn a_listener_list() {
    assert_found("listeners", "Leaks$Bus.listeners", "Leaks$Window$$Lambda", 800);
}

#[test]
fn a_thread_local_in_a_pool() {
    assert_found("thread-local", "Leaks$Audit.trail", "java.lang.String", 8000);
}

#[test]
fn an_unbounded_queue_in_an_instance_field() {
    assert_found("queue", "Leaks$Dispatcher.queue", "Leaks$Job", 8000);
}

#[test]
fn a_class_loader_kept_by_an_instance() {
    assert_found("loader-by-instance", "Leaks$Host.hooks", "Leaks$Plugin", 24);
}

#[test]
fn a_class_loader_kept_by_its_class() {
    assert_found("loader-by-class", "Leaks$Host.types", "class Leaks$Plugin", 24);
}

#[test]
fn a_class_loader_kept_itself() {
    assert_found("loader-by-itself", "Leaks$Host.loaders", "Leaks$PluginLoader", 24);
}

#[test]
fn four_megabytes_beside_a_steady_150_of_the_same_classes() {
    assert_found("beside", "Leaks$Catalog.recent", "Leaks$Session", 4000);
}

#[test]
fn a_list_of_the_application_s_own_making() {
    assert_found("chain", "Leaks$Entry.newest", "Leaks$Entry", 8000);
}

#[test]
fn a_bounded_cache_a_warm_up_and_a_sawtooth_are_no_leak() {
    for (jdk, via) in matrix() {
        for scenario in ["cache", "warm-up", "sawtooth"] {
            let findings = run(&jdk, via, &[scenario]);
            assert_eq!(findings.json["verdict"], "no-leak", "{scenario}: {}", findings.text);
            assert!(findings.json["live_bytes"].as_u64().unwrap() > 5_000_000);
        }
    }
}

#[test]
fn a_leak_among_the_three_is_found_alone() {
    for (jdk, via) in matrix() {
        let findings = run(&jdk, via, &["cache", "warm-up", "sawtooth", "map"]);
        assert_eq!(findings.suspects(), ["Leaks$Registry.sessions"], "{}", findings.text);
    }
}

#[test]
fn a_leak_planted_in_h2_under_load() {
    for (jdk, via) in
        common::releases(&[17, 21]).into_iter().zip([Via::FullGc, Via::ConcurrentCycle])
    {
        let Some(mut h2) = H2::start(&jdk, |java| {
            let flags = ["-XX:+UseG1GC", "-Xms1g", "-Xmx1g", "-XX:MetaspaceSize=128m"];
            java.flags(flags).classpath(jdk.classes("LeakyFunction")).agent(AGENT)
        }) else {
            return;
        };
        let client = jdk.java("LeakyFunction").classpath(common::h2_jar().unwrap());
        let mut client = client.flag("-XX:TieredStopAtLevel=1").args([h2.port.to_string()]).start();
        for _ in 0..SNAPSHOTS {
            h2.load(2, 200);
            client.ask("call");
            take_snapshot(&mut h2.server, via);
        }
        let findings = Findings::of(&mut h2.server, via);
        assert_eq!(findings.suspects()[0], "LeakyFunction.seen", "{}", findings.text);
        assert_eq!(
            findings.json["suspects"][0]["path"].as_array().unwrap().last().unwrap()["instances"],
            16_000,
            "{}",
            findings.text
        );
    }
}

#[test]
fn a_death_within_a_second_is_told_on_every_collector() {
    for jdk in common::sample(&[8, 21, 25]) {
        for collector in ["G1", "Serial", "Parallel"] {
            for size in ["200", "600000", "0"] {
                let flags = [format!("-XX:+Use{collector}GC"), "-Xmx48m".into()];
                let mut jvm =
                    jdk.java("Dying").flags(flags).agent("file=a.hks").args([size]).start();
                jvm.expect("out of memory");
                jvm.finish();
                let file = jvm.file("a.hks");
                let [text, list] =
                    ["leaks", "list"].map(|it| hookspot([it, &file]).success().to_owned());
                let case = format!("JDK {}, {collector}, {size}\n{text}{list}", jdk.release);
                assert!(text.starts_with("The heap ran out"), "{case}");
                assert!(text.contains("byte[]") || text.contains("Dying."), "{case}");
            }
        }
    }
}

#[test]
fn censuses_detect_and_two_graphs_attribute() {
    let Some(jdk) = common::jdk(21) else { return };
    let agent = "file=a.hks,detail=classes,graph-at=off";
    let mut jvm = jdk.java("Leaks").flag("-XX:+UseG1GC").agent(agent).args(["queue"]).start();
    jvm.expect("ready");
    let (recording, graphs) = (jvm.file("a.hks"), [jvm.file("a.1.hkg"), jvm.file("a.hkg")]);
    for step in 0..SNAPSHOTS {
        jvm.ask("step");
        match step {
            2 | 6 => _ = hookspot(["dump", &jvm.pid(), "-o", &graphs[step / 4]]).success(),
            _ => _ = jvm.ask("gc"),
        }
    }
    let leaks = |flags: &[&str]| hookspot([&["leaks", &recording], flags].concat());
    assert!(leaks(&["--min-growth", "20k"]).success().starts_with("Leak: Leaks$Dispatcher.queue."));
    assert!(jvm.finish().status.success());

    let json = leaks(&["--json", "--min-growth", "20k"]).json();
    assert_eq!([&json["verdict"], &json["verdict_from"]], ["leak", "graphs"], "{json:#}");
    assert_eq!(json["suspects"][0]["holder"], "Leaks$Dispatcher.queue", "{json:#}");
    assert_eq!(json["graph"]["owners"][0]["holder"], "Leaks$Dispatcher.queue");
    assert!(leaks(&["--to", "2", "--json"]).json()["graph"].is_null());

    // A damaged graph leaves a note. One graph alone shows the owners, ahead of the classes that grow.
    let whole = std::fs::read(&graphs[1]).unwrap();
    std::fs::write(&graphs[1], &whole[..whole.len() / 2]).unwrap();
    let text = leaks(&[]).success().to_owned();
    let at = |words: &str| text.find(words).unwrap_or_else(|| panic!("{words}: {text}"));
    assert!(
        at("class long[] grew while the program worked") < at("Who owns the heap")
            && at("Dispatcher.queue") < at("What grew")
    );
    at("a.hkg is not used");
    assert_eq!(leaks(&["--json"]).json()["graph"]["file"], graphs[0]);

    std::fs::write(&graphs[1], include_bytes!("fixtures/format-1.hkg")).unwrap();
    assert!(leaks(&[]).success().contains("a.hkg is not used: it is of another run"));
}

/// All that it gathers is its work, however steadily it grows and however full the heap ends.
#[test]
fn a_compiler_s_run_that_ends_well_does_not_fail() {
    for jdk in common::sample(&[21]) {
        let mut jvm = jdk
            .java("Compiling")
            .flags(["-XX:+UseG1GC", "-Xmx96m"])
            .agent("file=a.hks,interval=300ms")
            .start();
        jvm.finish().success();
        let output = hookspot(["leaks", &jvm.file("a.hks"), "--fail-on-leak", "--json"]);
        assert!(output.json()["snapshots"].as_u64() > Some(4), "{output}");
        assert!(output.json()["growth_bytes"].as_u64() > Some(10_000_000), "{output}");
    }
}
