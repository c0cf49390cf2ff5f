//! Programs that leak and programs that do not.

use std::path::Path;

use serde_json::Value;

use crate::common::{self, H2, Jdk, Jvm, LowPause};
use crate::{brief, hunt, list, program, started};

/// A class in `Growing.java`, its holder, and the bytes that it gains in a second.
const LEAKS: [(&str, &str, f64); 5] = [
    ("SmallMap", "Growing$SmallMap.open", 750.0 * 1085.0),
    ("TwoIndexes", "Growing$TwoIndexes.by", 1000.0 * 912.0),
    ("Chain", "Growing$Chain.latest", 1500.0 * 440.0),
    ("Context", "Growing$Context.trail", 500.0 * 820.0),
    ("StuckQueue", "Growing$StuckQueue.polls", 1500.0 * 288.0),
];

/// A machine that is too busy for five graphs in that time is given a longer hunt.
fn answer(jvm: &Jvm, seconds: u32) -> Value {
    let time = format!("{seconds}s");
    let output = hunt(jvm, &["--for", &time, "--top", "20", "--json", "--fail-on-leak"]);
    let found: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output}"));
    assert_eq!(output.status.code(), Some(if found["verdict"] == "leak" { 3 } else { 0 }));
    if found["graphs"].as_u64() < Some(5) && seconds < 60 { answer(jvm, 60) } else { found }
}

#[track_caller]
fn suspect<'a>(answer: &'a Value, holder: &str) -> &'a Value {
    let is_it = |it: &&Value| it["holder"].as_str().unwrap().starts_with(holder);
    let found = list(answer, "suspects").iter().find(is_it);
    found.unwrap_or_else(|| panic!("{holder} is no suspect: {}", brief(answer)))
}

#[track_caller]
fn assert_allocated_in(found: &Value, class: &str) {
    let source = include_str!("../java/why/Growing.java");
    let site = &found["allocations"][0]["site"];
    assert_eq!(site["file"], "Growing.java", "{found:#}");
    let line = source.lines().nth(site["line"].as_u64().unwrap() as usize - 1).unwrap();
    assert!(line.contains("new "), "{class} is said to allocate in {line}");
    let is_own = |it: &Value| it["class"] == format!("Growing${class}") && it["method"] == "run";
    assert!(list(&found["allocations"][0], "stack").iter().any(is_own), "{found:#}");
}

fn leaks_are_told_apart(jdk: &Jdk, seconds: u32) {
    let java = program(jdk, "Growing").flag("-Xmx1g").args(LEAKS.map(|leak| leak.0));
    let jvm = started(java.args(["Pools", "Direct", "Lambdas", "FillingCache", "Soft"]));
    let answer = answer(&jvm, seconds);
    for (class, holder, per_second) in LEAKS {
        let found = suspect(&answer, holder);
        let rate = found["bytes_per_hour"].as_f64().unwrap() / 3600.0;
        assert!((0.8..1.25).contains(&(rate / per_second)), "{class} gains {rate} bytes a second");
        assert_allocated_in(found, class);
    }
    let threads = &suspect(&answer, "live thread \"client-*\"")["threads"];
    assert!(threads["gained"].as_u64() > Some(80), "{threads}");
    let direct = suspect(&answer, "Growing$Direct.frames");
    assert_eq!(direct["growth_native_bytes"].as_u64().unwrap() % 100_000, 0);
    // Before JDK 15 the classes of lambdas are unloaded.
    let spins = |it: &&Value| it["classes"]["names"][0]["name"] == "Growing$Lambdas$$Lambda";
    let spun = list(&answer, "suspects").iter().filter(spins).count();
    assert_eq!(spun, usize::from(jdk.release >= 15), "{}", brief(&answer));
    assert_eq!(list(&answer, "suspects").len(), LEAKS.len() + 2 + spun, "{}", brief(&answer));
    assert_eq!(answer["collectable"][0]["kind"], "soft", "{}", brief(&answer));

    let recording = answer["recording"].as_str().unwrap();
    let later = common::hookspot(["leaks", recording, "--json", "--top", "20"]).json();
    for field in ["verdict", "suspects", "undecided", "series", "seconds_until_full"] {
        assert_eq!([&later[field], &later["growth"][field]], [&answer[field]; 2], "{field}");
    }
    assert_eq!([&later["verdict"], &later["verdict_from"]], ["leak", "graphs"]);
    let text = common::hookspot(["leaks", recording, "--top", "20", "--fail-on-leak"]);
    assert_eq!(text.status.code(), Some(3), "{text}");
    for part in
        ["Leak: ", "* static Growing$SmallMap.open", "allocated in Growing$", "live threads"]
    {
        assert!(text.stdout.contains(part), "{part} is not in {text}");
    }
}

fn tomcat(jdk: &Jdk, modes: &[&str]) -> Option<Jvm> {
    let jars = "catalina coyote api util util-scan juli jni servlet-api annotations-api jaspic-api";
    let jars = jars.split(' ').map(|jar| format!("/usr/share/java/tomcat9-{jar}.jar"));
    if !jars.clone().all(|jar| Path::new(&jar).exists()) {
        common::skip("Tomcat is missing; see .ci/run for its package");
        return None;
    }
    Some(started(jars.fold(program(jdk, "Webapp").args(modes), |java, jar| java.classpath(jar))))
}

#[track_caller]
fn assert_no_leak(jvm: &Jvm, seconds: u32) -> Value {
    let answer = answer(jvm, seconds);
    assert_eq!(answer["verdict"], "no-leak", "{}", brief(&answer));
    assert!(
        answer["ruled_out_bytes_per_hour"].as_f64() > Some(0.0)
            && answer["seconds_until_full"].is_null()
    );
    answer
}

fn hidden_leaks_are_found(jdk: &Jdk, seconds: u32) {
    let jvm = started(program(jdk, "Growing").args(["FailedJobs", "Restarts", "Folders"]));
    let answer = answer(&jvm, seconds);
    let rate =
        suspect(&answer, "Growing$FailedJobs.jobs")["bytes_per_hour"].as_f64().unwrap() / 3600.0;
    assert!((0.6..1.5).contains(&(rate / (62.5 * 9700.0))), "{rate} bytes a second");
    suspect(&answer, "Growing$Restarts.listeners");
    suspect(&answer, "Growing$Folders$Folder.opened");
    assert_eq!(list(&answer, "suspects").len(), 3, "{}", brief(&answer));

    let recording = answer["recording"].as_str().unwrap();
    let filtered =
        |class| common::hookspot(["leaks", recording, "--json", "--class", class]).json();
    let [job, none] = ["Job", "Nothing"].map(filtered);
    assert_eq!([&job["verdict"], &none["verdict"]], ["leak"; 2]);
    assert_eq!([list(&job, "suspects").len(), list(&none, "suspects").len()], [1, 0]);
}

fn restless_heaps_are_cleared(jdk: &Jdk, seconds: u32) {
    let kinds = ["FillingCache", "Expiring", "Soft", "Batches", "Draining"];
    let answer = assert_no_leak(&started(program(jdk, "Growing").args(kinds)), seconds);
    let has_moved = |it: &Value| it["holder"] == "Growing$Draining.sent" && it["trend"] == "moved";
    assert!(list(&answer, "levelled_off").iter().any(has_moved), "{}", brief(&answer));
}

fn pinned_loaders_are_found(jdk: &Jdk, seconds: u32) {
    let Some(jvm) = tomcat(jdk, &["reload", "pin"]) else { return };
    let answer = answer(&jvm, seconds);
    let classes = &suspect(&answer, "java.lang.ApplicationShutdownHooks.hooks")["classes"];
    assert!(list(classes, "names").iter().any(|it| it["name"] == "Webapp$App"), "{classes}");
}

#[track_caller]
fn assert_spills(found: &Value, method: &str, per_second: f64) {
    let rate = found["native_bytes_per_hour"].as_f64().unwrap() / 3600.0;
    assert!((0.7..1.3).contains(&(rate / per_second)), "{method}: {rate} bytes a second");
    let stack = list(&found["allocations"][0], "stack");
    assert!(
        stack.iter().any(|it| it["class"] == "Spilling" && it["method"] == method),
        "{found:#}"
    );
}

#[test]
fn leaks_outside_the_heap_have_their_owners_and_lines() {
    for jdk in common::sample(&[21]) {
        let answer =
            answer(&started(program(&jdk, "Spilling").args(["kept", "lost", "honest"])), 20);
        assert_spills(suspect(&answer, "Spilling.images"), "kept", 4e6);
        assert_spills(suspect(&answer, "memory from malloc"), "lost", 5e6);
        assert_eq!(list(&answer, "suspects").len(), 2, "{}", brief(&answer));
    }
}

#[test]
fn a_hunt_s_own_collections_do_not_hide_what_is_never_closed() {
    for jdk in common::sample(&[21]) {
        let java = program(&jdk, "Spilling").flags(["-Dbusy=false", "-Xms512m", "-Xmn400m"]);
        let answer = answer(&started(java.args(["unclosed"])), 15);
        let found = suspect(&answer, "dropped java.util.zip.Deflater objects");
        assert!(found["growth_native_bytes"].as_u64() > Some(40_000_000), "{found:#}");
        assert_eq!(list(&answer, "suspects").len(), 1, "{}", brief(&answer));
    }
}

#[test]
fn leaks_in_one_program_are_told_apart() {
    common::sample(&[8, 25]).iter().for_each(|jdk| leaks_are_told_apart(jdk, 20));
}

#[test]
fn zgc_and_shenandoah_give_the_same_leaks_and_their_lines() {
    let hunt_on = |collector: &LowPause| {
        let java = program(&collector.jdk, "Growing").flags(collector.flags()).flag("-Xmx3g");
        let answer = answer(&started(java.args(LEAKS.map(|leak| leak.0))), 15);
        for (class, holder, _) in LEAKS {
            assert_allocated_in(suspect(&answer, holder), class);
        }
        assert_eq!(list(&answer, "suspects").len(), LEAKS.len(), "{collector}: {}", brief(&answer));
    };
    for pair in LowPause::sample().chunks(2) {
        std::thread::scope(|scope| pair.iter().for_each(|it| drop(scope.spawn(|| hunt_on(it)))));
    }
}

#[test]
fn leaks_under_teeth_in_steps_and_in_nests_are_found() {
    common::sample(&[21]).iter().for_each(|jdk| hidden_leaks_are_found(jdk, 25));
}

#[test]
fn what_fills_expires_comes_in_batches_or_moves_is_no_leak() {
    common::sample(&[21]).iter().for_each(|jdk| restless_heaps_are_cleared(jdk, 25));
}

#[test]
fn reloading_is_a_leak_only_if_the_application_pins_its_loader() {
    for jdk in common::sample(&[17]) {
        std::thread::scope(|scope| {
            scope.spawn(|| pinned_loaders_are_found(&jdk, 20));
            tomcat(&jdk, &["reload"]).map(|jvm| assert_no_leak(&jvm, 20));
        });
    }
}

/// `HUNT_RUNS` sets the number of rounds, each of which takes about eight minutes.
#[test]
#[ignore = "takes over an hour"]
fn many_hunts_give_the_same_answers() {
    for _ in 0..common::setting("HUNT_RUNS", 20) {
        for jdk in common::releases(&[8, 21, 25]) {
            leaks_are_told_apart(&jdk, 30);
            std::thread::scope(|scope| {
                scope.spawn(|| hidden_leaks_are_found(&jdk, 60));
                restless_heaps_are_cleared(&jdk, 60);
            });
            std::thread::scope(|scope| {
                scope.spawn(|| pinned_loaders_are_found(&jdk, 30));
                scope.spawn(|| tomcat(&jdk, &[]).map(|jvm| drop(assert_no_leak(&jvm, 30))));
                tomcat(&jdk, &["reload"]).map(|jvm| assert_no_leak(&jvm, 30));
            });
            if let Some(mut h2) = H2::start(&jdk, |java| java.flag("-XX:+UseG1GC")) {
                h2.load(2, 5000);
                h2.begin_load(2, u32::MAX / 2);
                assert_no_leak(&h2.server, 30);
            }
        }
    }
}
