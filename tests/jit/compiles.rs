use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::Value;

use crate::common::{self, Jdk, Jvm};
use crate::{FILE, events, finished, lines, number, with_probes};

const LOG: [&str; 2] = ["-XX:+LogCompilation", "-XX:LogFile=compiles.xml"];

/// The lines of `-XX:+LogCompilation` about one task.
#[derive(Default, Debug)]
struct Logged {
    queued: String,
    started: String,
    done: String,
    nmethod: String,
    failures: Vec<String>,
}

fn attribute<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.split_once(&format!(" {name}='"))?.1.split('\'').next()
}

fn value(line: &str, name: &str) -> Option<u64> {
    attribute(line, name).map(|text| text.parse().unwrap())
}

fn stamp_us(line: &str) -> i64 {
    (attribute(line, "stamp").expect(line).parse::<f64>().unwrap() * 1e6).round() as i64
}

fn read_log(jvm: &Jvm) -> BTreeMap<u64, Logged> {
    let text = fs::read(jvm.file("compiles.xml")).unwrap();
    let (mut tasks, mut current) = (BTreeMap::<u64, Logged>::new(), 0);
    for line in String::from_utf8_lossy(&text).split('<').filter(|line| line.contains('>')) {
        let id = || value(line, "compile_id").unwrap();
        match line.split(' ').next().unwrap() {
            "task_queued" => tasks.entry(id()).or_default().queued = line.into(),
            "nmethod" => tasks.entry(id()).or_default().nmethod = line.into(),
            "task" => {
                current = id();
                tasks.entry(current).or_default().started = line.into();
            }
            "task_done" => tasks.entry(current).or_default().done = line.into(),
            "failure" => tasks.entry(current).or_default().failures.push(line.into()),
            _ => {}
        }
    }
    // Wrappers of native methods take ids, and are no tasks.
    tasks.retain(|_, task| !task.queued.is_empty());
    tasks
}

/// Compares each task with the log, and checks that none was left out.
fn assert_matches(tasks: &[Value], log: &BTreeMap<u64, Logged>, has_reasons: bool, what: &str) {
    let ids: BTreeSet<u64> = tasks.iter().map(|task| number(task, "id")).collect();
    assert_eq!(ids.len(), tasks.len(), "{what}: each task is listed once");
    // The compilers go on for a moment after the recording is closed.
    let last = tasks.iter().map(|task| number(task, "vm_time_us")).max().unwrap() as i64;
    for (id, logged) in log.iter().filter(|(_, it)| !it.done.is_empty()) {
        assert!(ids.contains(id) || stamp_us(&logged.done) > last - 1000, "{what}: no {logged:?}");
    }

    let (mut queue_errors, mut compile_errors) = (Vec::new(), Vec::new());
    let mut is_line_lost = false;
    for task in tasks {
        let logged = &log[&number(task, "id")];
        let Logged { queued, started, done, nmethod, failures } = logged;
        let what = format!("{what}: {task} and {logged:?}");
        let (class, rest) = task["method"].as_str().unwrap().split_once("::").unwrap();
        let name = format!("{class} {}", rest.replacen('(', " (", 1)).replace('/', ".");
        let logged_name = attribute(queued, "method").unwrap().replace('/', ".");
        // The log adds a suffix to the names of hidden classes.
        if !class.contains('$') {
            assert_eq!(name, logged_name.replace("&lt;", "<").replace("&gt;", ">"), "{what}");
        }
        assert_eq!(task["bytes"].as_u64(), value(queued, "bytes"), "{what}");
        assert_eq!(task["osr_bci"].as_u64(), value(queued, "osr_bci"), "{what}");
        assert_eq!(task["blocking"] == true, value(queued, "blocking").is_some(), "{what}");
        assert!(task["wait_us"].is_u64(), "{what}");
        let is_compiled = !nmethod.is_empty() || value(done, "success") == Some(1);
        assert_eq!(task["outcome"] == "compiled", is_compiled, "{what}");
        if task["outcome"] == "dropped" || done.is_empty() {
            continue;
        }
        assert_eq!(number(task, "tier"), value(started, "level").unwrap_or(4), "{what}");
        if task["outcome"] == "failed" && !has_reasons {
            assert!(task["reason"].is_null(), "{what}");
        } else if let Some(reason) = task["reason"].as_str() {
            let first_word = reason.split(' ').next().unwrap();
            assert!(failures.iter().any(|line| line.contains(first_word)), "{what}");
        } else if nmethod.is_empty() {
            // Once in a long while JDK 8's log has no whole `nmethod` line for a task that succeeded.
            assert!(!std::mem::replace(&mut is_line_lost, true), "{what}");
        } else {
            let instructions = value(nmethod, "stub_offset").zip(value(nmethod, "insts_offset"));
            assert_eq!(
                task["instructions_size"].as_u64(),
                instructions.map(|it| it.0 - it.1),
                "{what}"
            );
            assert_eq!(task["inlined_bytes"], value(done, "inlined_bytes").unwrap_or(0), "{what}");
        }
        let [queued, started, done] = [queued, started, done].map(|line| stamp_us(line));
        queue_errors.push((started - queued - number(task, "queue_us") as i64).abs());
        compile_errors.push((done - started - number(task, "compile_us") as i64).abs());
    }
    // The log rounds two stamps to 1 ms. A thread may also lose its core between its stamp and ours.
    for (name, errors) in [("Q", queue_errors), ("C", compile_errors)] {
        let close = errors.iter().filter(|&&error| error <= 1100).count();
        assert!(
            close * 100 >= errors.len() * 90,
            "{what}: {name} is close in {close} of {}",
            errors.len()
        );
    }
}

/// Compares the text with that of `-XX:+PrintCompilation` and `-XX:+PrintCompilation2`.
fn assert_printed(ours: &[String], tasks: &[Value], printed: &str, what: &str) {
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let all = squeezed(printed).replace("% size:", "size:");
    for (line, task) in ours.iter().zip(tasks).filter(|(_, task)| task["outcome"] == "compiled") {
        let [id, total, instructions] =
            ["id", "total_size", "instructions_size"].map(|field| number(task, field));
        assert!(all.contains(&format!(" {id} size: {total}({instructions}) ")), "{what}: {line}");
        assert!(line.ends_with(&format!("(size {total}/{instructions})")), "{what}: {line}");
        if line.contains(" JitSubject$Hot") {
            let (start, rest) = line[32..].split_once('(').unwrap();
            let end = &rest[rest.find(' ').unwrap()..rest.find(" (inlined").unwrap()];
            assert!(all.contains(&squeezed(&format!("{start}{end}"))), "{what}: {line}");
        }
    }
}

fn median(tasks: &[Value], field: &str) -> u64 {
    let mut times: Vec<_> = tasks.iter().filter_map(|task| task[field].as_u64()).collect();
    times.sort();
    times[times.len() / 2]
}

/// Whether it is an early build of 21 or 22, whose reasons for failures are not safe to read.
fn may_free_reasons(jdk: &Jdk) -> bool {
    let holds = |text| memchr::memmem::find(&fs::read(jdk.libjvm()).unwrap(), text).is_some();
    (21..=22).contains(&jdk.release) && !holds(b"CHeapStringHolder3set")
}

#[test]
fn matches_the_jdks_logs_and_shows_a_flooded_queue() {
    for jdk in common::jdks() {
        let has_reasons = !may_free_reasons(&jdk);
        // One task at a time, of which C2 gives up the larger ones.
        let java = with_probes(&jdk, "compiles").flags(LOG).args(["loop", "guarded", "library"]);
        let (jvm, printed) = finished(java.flags([
            "-Xbatch",
            "-XX:+PrintCompilation",
            "-XX:+PrintCompilation2",
            "-XX:MaxNodeLimit=1000",
            "-XX:NodeLimitFudgeFactor=400",
        ]));
        let (file, what) = (jvm.file(FILE), format!("{jdk}"));
        let calm = events(&["compiles", &file]);
        assert_matches(&calm, &read_log(&jvm), has_reasons, &what);
        assert_printed(&lines(&["compiles", &file]), &calm, &printed, &what);
        assert!(calm.iter().any(|task| task["osr_bci"] == 4), "{what}");
        assert!(calm.iter().any(|task| task["outcome"] == "failed"), "{what}");
        let reasons: Vec<_> = calm.iter().filter_map(|task| task["reason"].as_str()).collect();
        assert!(
            !has_reasons || reasons.iter().any(|it| it.to_lowercase().contains("out of nodes")),
            "{what}: {reasons:?}"
        );

        // Every method is queued at its second call, for one C1 thread, and soon goes stale.
        let java = with_probes(&jdk, "compiles").flags(LOG).args(["library", "unload"]);
        let (jvm, _) = finished(java.flags([
            "-XX:CICompilerCount=2",
            "-XX:Tier0InvokeNotifyFreqLog=0",
            "-XX:Tier3InvocationThreshold=2",
            "-XX:Tier3LoadFeedback=10000",
            "-XX:TieredCompileTaskTimeout=5",
        ]));
        let flood = events(&["compiles", &jvm.file(FILE)]);
        assert_matches(&flood, &read_log(&jvm), has_reasons, &format!("{what}, flooded"));
        assert!(flood.iter().any(|task| task["outcome"] == "dropped"), "{what}");
        let (calm, flooded) = (median(&calm, "queue_us"), median(&flood, "queue_us"));
        assert!(
            flooded > calm && flooded > 5 * median(&flood, "compile_us"),
            "{what}: {calm}, {flooded}"
        );
    }
}
