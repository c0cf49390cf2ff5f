use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::Value;

use crate::common::{self, Java, Jdk, Jvm};
use crate::{FILE, events, lines, number, with_probes};

const LOG: [&str; 2] = ["-XX:+LogCompilation", "-XX:LogFile=compiles.xml"];
const UNLOADED: &str = "JitSubject$Passing";
/// The log rounds its times to the nearest millisecond, and the recording cuts its own to microseconds.
const ROUNDING_US: u64 = 501;

/// The elements of `-XX:+LogCompilation` about one task.
#[derive(Default, Debug)]
struct Logged {
    queued: String,
    started: String,
    done: String,
    nmethod: String,
    failures: Vec<String>,
    /// The time of each step that the compiler logged between `started` and `done`.
    steps_us: Vec<u64>,
}

type Log = BTreeMap<u64, Logged>;

fn attribute(element: &str, name: &str) -> Option<String> {
    let text = element.split_once(&format!(" {name}='"))?.1.split('\'').next()?;
    Some(text.replace("&lt;", "<").replace("&gt;", ">").replace("&apos;", "'"))
}

fn value(element: &str, name: &str) -> Option<u64> {
    attribute(element, name).map(|text| text.parse().unwrap())
}

fn stamp_us(element: &str) -> u64 {
    (attribute(element, "stamp").expect(element).parse::<f64>().unwrap() * 1e6).round() as u64
}

/// While the JVM runs, the log has `queued` and `nmethod` alone, and may lack its last few lines.
fn read_log(jvm: &Jvm) -> Log {
    let text = fs::read(jvm.file("compiles.xml")).unwrap();
    let (mut tasks, mut current) = (Log::new(), None);
    for element in String::from_utf8_lossy(&text).split('<').filter(|it| it.contains('>')) {
        let id = || value(element, "compile_id").unwrap();
        match (element.split([' ', '>']).next().unwrap(), current) {
            ("task_queued", _) => tasks.entry(id()).or_default().queued = element.into(),
            ("nmethod", _) => tasks.entry(id()).or_default().nmethod = element.into(),
            ("task", _) => tasks.entry(*current.insert(id())).or_default().started = element.into(),
            ("task_done", Some(id)) => {
                tasks.entry(id).or_default().done = element.into();
                current = None;
            }
            ("failure", Some(id)) => {
                tasks.entry(id).or_default().failures.extend(attribute(element, "reason"));
            }
            (_, Some(id)) if element.contains(" stamp='") => {
                tasks.entry(id).or_default().steps_us.push(stamp_us(element));
            }
            _ => {}
        }
    }
    // Wrappers of native methods take ids, and are no tasks.
    tasks.retain(|_, task| !task.queued.is_empty());
    tasks
}

/// Runs the subject until every task in the log is recorded, once, and gives the recorded tasks and the
/// JVM's output. The JVM's exit then queues more, which it may cut short at any point.
fn settled_tasks(java: Java) -> (Jvm, Vec<Value>, String) {
    let mut jvm = java.flags(LOG).start();
    jvm.expect("ready");
    let tasks = common::wait_for("every queued task to be recorded", || {
        let tasks = events(&["compiles", &jvm.pid()]);
        let ids: BTreeSet<u64> = tasks.iter().map(|task| number(task, "id")).collect();
        assert_eq!(ids.len(), tasks.len(), "each task is listed once");
        let log = read_log(&jvm);
        (!log.is_empty() && log.keys().all(|id| ids.contains(id))).then_some(tasks)
    });
    let output = jvm.finish();
    output.assert_quiet();
    (jvm, tasks, output.stdout)
}

/// The method as the log writes it, without the number that it adds to the name of a hidden class.
fn logged_method(queued: &str) -> String {
    let method = attribute(queued, "method").unwrap();
    let [class, name, signature] = method.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{queued}")
    };
    format!("{}::{name}{signature}", without_number(class)).replace('/', ".")
}

fn without_number(class: &str) -> &str {
    let numbered = class.rsplit_once(['/', '+']);
    numbered.filter(|(_, it)| it.starts_with(|c: char| c.is_ascii_digit())).map_or(class, |it| it.0)
}

fn assert_facts(task: &Value, logged: &Logged, has_reasons: bool) {
    let Logged { queued, started, done, nmethod, failures, .. } = logged;
    let what = format!("{task} and {logged:?}");
    let (class, rest) = task["method"].as_str().unwrap().split_once("::").unwrap();
    let method = format!("{}::{rest}", without_number(class)).replace('/', ".");
    assert_eq!(method, logged_method(queued), "{what}");
    assert_eq!(task["bytes"].as_u64(), value(queued, "bytes"), "{what}");
    assert_eq!(task["osr_bci"].as_u64(), value(queued, "osr_bci"), "{what}");
    assert_eq!(task["blocking"] == true, value(queued, "blocking").is_some(), "{what}");
    assert!(task["wait_us"].is_u64(), "{what}");
    if started.is_empty() {
        // The JVM logs no more of a task whose class it has unloaded.
        assert_eq!((class, task["outcome"].as_str()), (UNLOADED, Some("dropped")), "{what}");
        return;
    }
    assert_eq!(number(task, "tier"), value(started, "level").unwrap_or(4), "{what}");

    let outcome = match value(done, "success").expect(&what) {
        1 => "compiled",
        _ if failures == &["stale task"] => "dropped",
        _ => "failed",
    };
    assert_eq!(task["outcome"], outcome, "{what}");
    let reason = failures.last().filter(|_| outcome == "failed" && has_reasons);
    assert_eq!(task["reason"].as_str(), reason.map(String::as_str), "{what}");
    assert_eq!(nmethod.is_empty(), outcome != "compiled", "{what}");
    let instructions = value(nmethod, "stub_offset").zip(value(nmethod, "insts_offset"));
    assert_eq!(task["instructions_size"].as_u64(), instructions.map(|it| it.0 - it.1), "{what}");
    assert_eq!(task["inlined_bytes"], value(done, "inlined_bytes").unwrap_or(0), "{what}");
}

/// Each of our times must lie between the two that the JVM takes before and after it, however long a
/// thread goes without a core.
fn assert_times(task: &Value, log: &Log) {
    let id = number(task, "id");
    let logged = &log[&id];
    let assert_ordered = |earlier: u64, later: u64| {
        assert!(earlier <= later + ROUNDING_US, "{earlier} > {later}: {task} and {logged:?}");
    };
    let end = number(task, "vm_time_us");
    let start = end - task["compile_us"].as_u64().unwrap_or(0);
    let queued = start - number(task, "queue_us");
    // Tasks are numbered, queued and logged under one lock.
    log.range(..id).next_back().inspect(|(_, it)| assert_ordered(stamp_us(&it.queued), queued));
    log.range(id + 1..).next().inspect(|(_, it)| assert_ordered(queued, stamp_us(&it.queued)));
    assert_ordered(stamp_us(&logged.queued), start);
    if !logged.done.is_empty() {
        assert_ordered(end, stamp_us(&logged.done));
    }
    if task["outcome"] != "dropped" {
        assert_ordered(stamp_us(&logged.started), start);
        let installed = (!logged.nmethod.is_empty()).then(|| stamp_us(&logged.nmethod));
        for &step in logged.steps_us.iter().chain(&installed) {
            assert_ordered(start, step);
            assert_ordered(step, end);
        }
    }
}

fn assert_matches(tasks: &[Value], jvm: &Jvm) {
    let (log, has_reasons) = (read_log(jvm), !may_free_reasons(&jvm.jdk));
    for task in tasks {
        assert_facts(task, &log[&number(task, "id")], has_reasons);
        assert_times(task, &log);
    }
}

/// Compares the text with that of `-XX:+PrintCompilation` and `-XX:+PrintCompilation2`.
fn assert_printed(ours: &[String], tasks: &[Value], printed: &str, what: &Jdk) {
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let all = squeezed(printed).replace("% size:", "size:");
    assert!(ours.len() >= tasks.len(), "{what}");
    for (line, task) in ours.iter().zip(tasks).filter(|(_, task)| task["outcome"] == "compiled") {
        let [id, total, instructions] =
            ["id", "total_size", "instructions_size"].map(|field| number(task, field));
        let size = format!("(size {total}/{instructions})");
        assert!(line.ends_with(&size), "{what}: {line}");
        if what.release >= 27 {
            // Its lines have the form of ours.
            let is_same = |it: &str| it.split_whitespace().nth(4) == Some(&id.to_string());
            let theirs = printed.lines().find(|it| it.ends_with(&size) && is_same(it));
            let theirs = squeezed(theirs.unwrap_or_else(|| panic!("{what}: {line}")));
            let is_ours = line.contains(" JitSubject$Hot");
            assert!(!is_ours || theirs.ends_with(&squeezed(&line[32..])), "{line}: {theirs}");
            continue;
        }
        assert!(all.contains(&format!(" {id} size: {total}({instructions}) ")), "{what}: {line}");
        if line.contains(" JitSubject$Hot") {
            let (start, rest) = line[32..].split_once('(').unwrap();
            let end = &rest[rest.find(' ').unwrap()..rest.find(" (inlined").unwrap()];
            assert!(all.contains(&squeezed(&format!("{start}{end}"))), "{what}: {line}");
        }
    }
}

/// Whether it is an early build of 21 or 22, whose reasons for failures are not safe to read.
fn may_free_reasons(jdk: &Jdk) -> bool {
    let holds = |text| memchr::memmem::find(&fs::read(jdk.libjvm()).unwrap(), text).is_some();
    (21..=22).contains(&jdk.release) && !holds(b"CHeapStringHolder3set")
}

#[test]
fn matches_the_jdks_logs() {
    for jdk in common::jdks() {
        // One task at a time, of which C2 gives up the larger ones.
        let java = with_probes(&jdk, "compiles").args(["loop", "guarded", "library"]);
        let (jvm, tasks, printed) = settled_tasks(java.flags([
            "-Xbatch",
            "-XX:+PrintCompilation",
            "-XX:+PrintCompilation2",
            "-XX:MaxNodeLimit=1000",
            "-XX:NodeLimitFudgeFactor=400",
        ]));
        assert_matches(&tasks, &jvm);
        assert_printed(&lines(&["compiles", &jvm.file(FILE)]), &tasks, &printed, &jdk);
        assert!(tasks.iter().any(|task| task["osr_bci"] == 4));
        assert!(tasks.iter().any(|task| task["outcome"] == "failed"));
    }
}

#[test]
fn matches_the_jdks_log_of_a_flooded_queue() {
    for jdk in common::jdks() {
        // Every method is queued at its second call, for one C1 thread, and goes stale at once.
        let java = with_probes(&jdk, "compiles").args(["library", "unload"]);
        let (jvm, tasks, _) = settled_tasks(java.flags([
            "-XX:CICompilerCount=2",
            "-XX:Tier0InvokeNotifyFreqLog=0",
            "-XX:Tier3InvocationThreshold=2",
            "-XX:Tier3LoadFeedback=10000",
            "-XX:TieredCompileTaskTimeout=0",
        ]));
        assert_matches(&tasks, &jvm);
        assert!(tasks.iter().any(|task| task["outcome"] == "dropped"));
    }
}
