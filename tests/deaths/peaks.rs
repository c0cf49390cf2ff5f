//! A heap that is nearly full, that thrashes, or that has spikes.

use std::time::Duration;

use crate::common::{self, Java, Jvm, hookspot, wait_for};
use crate::{leaks, leaks_json, plain, program};

fn started(java: Java, orders: &[&str]) -> Jvm {
    let mut jvm = java.start();
    jvm.expect("ready");
    orders.iter().for_each(|line| drop(jvm.ask(line)));
    jvm
}

fn largest_owner(jvm: &Jvm) -> Option<String> {
    let output = hookspot(["why", &jvm.file("a.hkg"), "--json"]);
    output.status.success().then(|| output.json()["owners"][0]["holder"].as_str().unwrap().into())
}

#[test]
fn a_later_peak_replaces_an_earlier_one_and_an_error_both() {
    for jdk in common::sample(&[21]) {
        let java = program(&plain(&jdk, "Serial"), "obey").agent("file=a.hks,graph-at=70");
        let mut jvm = started(java, &[]);
        jvm.await_writer();
        ["import 32000", "gc"].into_iter().for_each(|line| drop(jvm.ask(line)));
        wait_for("the first peak", || largest_owner(&jvm).filter(|it| it == "Deaths.importing"));
        let first = std::fs::read(jvm.file("a.hkg")).unwrap();
        ["clear", "gc", "hoard 32000"].into_iter().for_each(|line| drop(jvm.ask(line)));
        wait_for("the second peak", || {
            jvm.ask("gc");
            largest_owner(&jvm).filter(|it| it == "Deaths.hoard")
        });
        jvm.send("hoard 1000000");
        jvm.finish();
        let text = leaks(&jvm);
        assert!(text.lines().nth(1).unwrap().contains("Deaths.hoard"), "{text}");

        let page = hookspot(["report", &jvm.file("a.hks"), "-o-"]);
        assert!(page.success().contains(r#""sentences":["The largest owner was Deaths.hoard"#));

        // As if no later graph had had room.
        std::fs::write(jvm.file("a.hkg"), first).unwrap();
        let text = leaks(&jvm);
        assert!(text.contains("a.hkg is not of the heap that ended so, but from "), "{text}");
        let (before_spikes, _) = text.split_once("Spikes:").unwrap_or((&text, ""));
        assert!(
            text.contains("It has no graph.") && !before_spikes.contains("importing"),
            "{text}"
        );
    }
}

#[test]
fn why_needs_no_flag_while_the_jvm_runs_full_gcs_of_its_own() {
    for jdk in common::sample(&[21]) {
        for (collector, kept) in [("Serial", "hoard 41000"), ("G1", "hoard 45500")] {
            let java = program(&plain(&jdk, collector), "obey").flag("-Xms64m");
            let jvm = started(java, &[kept, "thrash"]);
            let answer = hookspot(["why", &jvm.pid(), "--json"]).json();
            assert_eq!(answer["owners"][0]["holder"], "Deaths.hoard");
        }
    }
}

#[test]
fn why_points_to_the_agent_s_graph_if_it_can_take_none() {
    for jdk in common::releases(&[21]) {
        let java = program(&plain(&jdk, "Serial"), "obey")
            .flag(common::NO_MARKING)
            .agent("file=a.hks,graph-at=10");
        let mut jvm = started(java, &[]);
        jvm.await_writer();
        jvm.ask("gc");
        wait_for("the graph", || largest_owner(&jvm));
        let output = hookspot(["why", &jvm.pid()]);
        assert!(output.failure().contains("--allow-pause"), "{output}");
        assert!(output.failure().contains("a.hkg` reads"), "{output}");
    }
}

#[test]
fn a_hunt_catches_a_spike_and_reports_an_error() {
    for jdk in common::sample(&[21]) {
        let java = program(&plain(&jdk, "G1"), "obey").flags(["-Xms96m", "-Xmx96m", "-Xmn8m"]);
        let mut jvm = started(java, &[]);
        let (pid, folder) = (jvm.pid(), jvm.file("hunt"));
        let has =
            |name: &str| std::path::Path::new(&format!("{folder}/hunt-{pid}.{name}")).exists();
        let mut command = common::hookspot_command();
        command.args(["hunt", &pid, "--for", "10m", "-o", &folder]);
        let hunt = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
        wait_for("the first graph", || has("1.hkg").then_some(()));
        wait_for("the spike's graph", || {
            ["spike", "gc"].into_iter().for_each(|line| drop(jvm.ask(line)));
            has("spike.hkg").then_some(())
        });
        std::thread::sleep(Duration::from_millis(100));
        jvm.ask("fail");
        // SAFETY: a plain system call, aimed at our own child, which has not been reaped.
        unsafe { libc::kill(hunt.id() as i32, libc::SIGINT) };
        let text = String::from_utf8(hunt.wait_with_output().unwrap().stdout).unwrap();
        for words in [
            "The heap ran out: an OutOfMemoryError in Deaths.load(",
            "The largest owner was a local variable of Deaths.load in thread \"main\"",
            "Spikes: the heap rose from a floor of 1",
            "a local variable of Deaths.aggregate in thread \"search\" held",
            "allocated in Deaths.aggregate(Deaths.java:",
        ] {
            assert!(text.contains(words), "{words}: {text}");
        }
    }
}

#[test]
fn a_spike_that_no_census_has_seen_is_in_the_recording() {
    for jdk in common::sample(&[21]) {
        // With so much room for survivors, nothing but young collections is needed.
        let flags = [
            "-Xms128m",
            "-Xmx128m",
            "-Xmn100m",
            "-XX:SurvivorRatio=1",
            "-XX:TargetSurvivorRatio=100",
        ];
        let java = program(&plain(&jdk, "Serial"), "obey").flags(flags).agent("file=a.hks");
        let mut jvm = started(java, &[]);
        for (orders, times) in [
            (["import 5000", "clear"], 8),
            (["import 31000", "garbage"], 1),
            (["clear", "garbage"], 2),
        ] {
            orders.repeat(times).into_iter().for_each(|line| drop(jvm.ask(line)));
        }
        jvm.finish().assert_quiet();
        let answer = leaks_json(&jvm);
        assert_eq!(
            (&answer["snapshots"], &answer["peaks"]["spikes"][1]),
            (&0.into(), &serde_json::Value::Null)
        );
        let figure = |name: &str| answer["peaks"]["spikes"][0][name].as_u64().unwrap_or(0);
        assert!(figure("peak_bytes") > figure("base_bytes") + 26_000_000, "{answer:#}");
        assert!(leaks(&jvm).contains("Spikes: the heap rose from a floor of"));
    }
}
