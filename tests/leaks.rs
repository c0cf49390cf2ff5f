//! `leaks` names the right field in real JVMs, from eight snapshots, and cries wolf at nothing.

mod common;

use common::{H2, Jdk, Jvm, hookspot};
use serde_json::Value;

const SNAPSHOTS: usize = 8;
const AGENT: &str = "file=a.hks,detail=holders,strict";

/// How the snapshots come about.
#[derive(Clone, Copy, Debug)]
enum Via {
    FullGc,
    ConcurrentCycle,
}

fn take_snapshot(jvm: &mut Jvm, via: Via) {
    match via {
        Via::FullGc => drop(jvm.ask("gc")),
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
        let counted = [&json["snapshots"], &json["snapshots_with_holders"]];
        assert_eq!(counted, [SNAPSHOTS; 2], "{text}");
        Self { json, text }
    }

    fn suspects(&self) -> Vec<String> {
        let name = |suspect: &Value| {
            let part = |name: &str| suspect["holder"][name].as_str().unwrap_or("?").to_owned();
            format!("{}.{}", part("class"), part("field"))
        };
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
        assert_eq!(findings.suspects(), [format!("Leaks${field}")], "{text}");
        assert!(first["class"] == class && first["instances"] == instances, "{text}");
    }
}

#[test]
fn a_static_map() {
    assert_found("map", "Registry.sessions", "Leaks$Session", 8000);
}

#[test]
fn one_of_two_maps_of_the_same_types() {
    assert_found("twins", "Twins.leaking", "[J", 8000);
}

#[test]
fn a_listener_list() {
    assert_found("listeners", "Bus.listeners", "Leaks$Window$$Lambda", 800);
}

#[test]
fn a_thread_local_in_a_pool() {
    assert_found("thread-local", "Audit.trail", "java.lang.String", 8000);
}

#[test]
fn an_unbounded_queue_in_an_instance_field() {
    assert_found("queue", "Dispatcher.queue", "Leaks$Job", 8000);
}

#[test]
fn a_class_loader_kept_by_an_instance() {
    assert_found("loader-by-instance", "Host.hooks", "Leaks$Plugin", 24);
}

#[test]
fn a_class_loader_kept_by_its_class() {
    assert_found("loader-by-class", "Host.types", "java.lang.Class", 24);
}

#[test]
fn a_class_loader_kept_itself() {
    assert_found("loader-by-itself", "Host.loaders", "Leaks$PluginLoader", 24);
}

#[test]
fn four_megabytes_beside_a_steady_150_of_the_same_classes() {
    assert_found("beside", "Catalog.recent", "Leaks$Session", 4000);
}

#[test]
fn a_list_of_the_application_s_own_making() {
    assert_found("chain", "Entry.newest", "Leaks$Entry", 8000);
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
        assert_eq!(findings.json["suspects"][0]["instances"], 16_000, "{}", findings.text);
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
fn a_graph_beside_the_recording_names_the_owner_first() {
    let Some(jdk) = common::jdk(21) else { return };
    let mut jvm = jdk.java("Leaks").flag("-XX:+UseG1GC").agent(AGENT).args(["queue"]).start();
    jvm.expect("ready");
    for _ in 0..SNAPSHOTS {
        jvm.ask("step");
        take_snapshot(&mut jvm, Via::FullGc);
    }
    let (recording, graph) = (jvm.file("a.hks"), jvm.file("a.hkg"));
    hookspot(["dump", &jvm.pid(), "-o", &graph]).success();
    jvm.finish();
    let leaks = |flags: &[&str]| hookspot([&["leaks", &recording], flags].concat());

    let json = leaks(&["--json"]).json();
    assert_eq!(json["graph"]["owners"][0]["holder"], "Leaks$Dispatcher.queue", "{json}");
    assert_eq!(json["suspects"][0]["holder"]["field"], "queue");
    let text = leaks(&[]).success().to_owned();
    let at = |words: &str| text.find(words).unwrap_or_else(|| panic!("{words}: {text}"));
    assert!(at("Who owns the heap") < at("Dispatcher.queue") && at("* ") < at("What grew"));
    let owner = r#""headline":["","Leaks$Dispatcher.queue"]"#;
    assert!(hookspot(["report", &recording, "-o-"]).success().contains(owner));
    assert!(leaks(&["--to", "5", "--json"]).json()["graph"].is_null());

    // A damaged graph leaves a note, and an older one stands in for it.
    let whole = std::fs::read(&graph).unwrap();
    std::fs::write(&graph, &whole[..whole.len() / 2]).unwrap();
    let text = leaks(&[]).success().to_owned();
    assert!(text.contains("a.hkg is not used") && text.contains("Dispatcher.queue"), "{text}");
    std::fs::write(jvm.file("a.1.hkg"), whole).unwrap();
    assert_eq!(leaks(&["--json"]).json()["graph"]["file"], jvm.file("a.1.hkg"));

    std::fs::write(&graph, include_bytes!("fixtures/format-1.hkg")).unwrap();
    assert!(leaks(&[]).success().contains("a.hkg is not used: it is of another run"));
}
