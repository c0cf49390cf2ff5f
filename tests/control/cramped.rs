//! The commands answer in the memory that is there.

use crate::common::{Cgroup, run};
use crate::*;

/// Runs each command beside a JVM whose heap is three quarters of their cgroup, touched, and half live.
/// Returns their answers, and how many entries `Cramped.steady` has.
fn answers_within(jdk: &Jdk, megabytes: u64, commands: &[&[&str]]) -> Option<(Vec<Value>, u64)> {
    let cgroup = Cgroup::new(megabytes)?;
    let entries = ((megabytes * 3 / 4) << 19) / 96;
    let heap = ["-Xms", "-Xmx"].map(|flag| format!("{flag}{}m", megabytes * 3 / 4));
    let java = jdk.java("Cramped").flags(heap).args([entries.to_string()]);
    let java = java.flags(["-XX:+AlwaysPreTouch", "-Xloggc:gc.log"]);
    let mut jvm = ready(java.under(cgroup.launcher()));
    let full_gcs =
        |jvm: &Jvm| fs::read_to_string(jvm.file("gc.log")).unwrap().matches("Full").count();
    let (pid, before) = (jvm.pid(), full_gcs(&jvm));
    let answers = commands.iter().map(|words| {
        let mut command = cgroup.hookspot(&[words[0], &pid, "--json"]);
        run(command.args(&words[1..]).current_dir(jvm.dir())).json()
    });
    let answers = answers.collect();
    assert_eq!((cgroup.kills(), full_gcs(&jvm)), (0, before), "{jdk}");
    jvm.finish().success();
    Some((answers, entries))
}

#[track_caller]
fn assert_names_the_owner(why: &Value, entries: u64) {
    let owner = &why["owners"][0];
    // The JDK keeps the smallest keys too.
    let objects = 3 * entries - 127..=3 * entries + 2;
    assert_eq!(owner["holder"], "Cramped.steady");
    assert!(objects.contains(&owner["retained_objects"].as_u64().unwrap()), "{owner:#}");
}

#[test]
fn why_answers_inside_a_container_that_its_analysis_would_overfill() {
    let Some((answers, entries)) = answers_within(&any_jdk(), 512, &[&["why"]]) else { return };
    assert_names_the_owner(&answers[0], entries);
}

#[test]
#[ignore = "takes half an hour"]
fn why_and_hunt_answer_inside_small_containers_every_time() {
    for _ in 0..common::setting("RUNS", 10) {
        for megabytes in [256, 512, 1024] {
            let time = format!("--for={}s", megabytes.max(384) / 16);
            let commands = [&["why"][..], &["hunt", &time]];
            let Some((answers, entries)) = answers_within(&any_jdk(), megabytes, &commands) else {
                return;
            };
            assert_names_the_owner(&answers[0], entries);
            let suspects = answers[1]["suspects"].as_array().unwrap().iter();
            let holders = Vec::from_iter(suspects.map(|it| &it["holder"]));
            assert_eq!(holders, ["Cramped.leaked"], "{megabytes} MiB: {:#}", answers[1]);
        }
    }
}

#[test]
#[ignore = "keeps the disk busy"]
fn an_analysis_that_thrashes_gives_up() {
    let Some(cgroup) = Cgroup::new(32) else { return };
    let flags = ["-XX:+UseSerialGC", "-Xms1g", "-Xmx1g", "-Dtangled=true"];
    let jvm = ready(any_jdk().java("Cramped").flags(flags).args(["1"]));
    command("dump", &jvm, &["--allow-pause", "-o", &jvm.file("a.hkg")]);
    let why = run(&mut cgroup.hookspot(&["why", &jvm.file("a.hkg")]));
    assert_has(why.failure(), "kept the disk too busy");
}

#[test]
fn max_memory_changes_no_answer_and_leaves_no_file() {
    let mut jvm = ready(any_jdk().java("Cramped").flag("-Dscattered=true").args(["400000"]));
    let (graph, scratch) = (jvm.file("a.hkg"), tempfile::tempdir().unwrap());
    command("dump", &jvm, &["--hashes", "-o", &graph]);
    jvm.finish().success();
    for words in [
        &["why", &graph][..],
        &["why", &graph, "--in", "1"],
        &["waste", &graph],
        &["histo", &graph],
    ] {
        let words = [words, &["--json"]].concat();
        let mut cramped = common::hookspot_command();
        cramped.args(&words).arg("--max-memory=24M").env("TMPDIR", scratch.path());
        assert_eq!(run(&mut cramped).json(), hookspot(&words).json(), "{words:?}");
    }
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    let refusal = hookspot(["why", &graph, "--max-memory", "1M"]);
    assert_has(refusal.failure(), "of --max-memory's 1.0 MB can be spared");
}
