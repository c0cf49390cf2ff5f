//! `serve`, scraped by hand and by a real Prometheus.

mod common;
#[path = "graph/heap.rs"]
#[allow(dead_code)]
mod heap;
mod synthetic;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use common::{hookspot, hookspot_command, wait_for};
use serde_json::Value;
use synthetic::{HOSTILE, Heap, Sample};

/// A process that ends with the test.
struct Server {
    child: Child,
    address: String,
}

impl Server {
    fn start(command: &mut Command) -> Self {
        let mut child =
            command.args(["--listen", "127.0.0.1:0"]).stderr(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stderr.take().unwrap()).read_line(&mut line).unwrap();
        let mut server = Self { child, address: String::new() };
        server.address = line.split('/').nth(2).expect(&line).into();
        server
    }

    /// The status line and the body, if it is listening.
    fn send(&self, request: &[u8]) -> Option<(String, String)> {
        let (mut stream, mut response) = (TcpStream::connect(&self.address).ok()?, String::new());
        stream.set_read_timeout(Some(common::DEADLINE)).unwrap();
        stream.write_all(request).ok()?;
        stream.read_to_string(&mut response).ok()?;
        Some((response.lines().next()?.into(), response.split_once("\r\n\r\n")?.1.into()))
    }

    fn get(&self, path: &str) -> Option<String> {
        Some(self.send(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?.1)
    }

    fn metrics(&self) -> String {
        self.get("/metrics").unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The values of the series that start with `hookspot_` and `prefix`.
fn values(page: &str, prefix: &str) -> Vec<f64> {
    let series = page.lines().filter(|line| line.starts_with(&format!("hookspot_{prefix}")));
    series.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

fn have_prometheus() -> bool {
    let found = common::which("prometheus").and(common::which("promtool")).is_some();
    if !found {
        common::skip("Prometheus and promtool; install prometheus");
    }
    found
}

/// It has the example's alerts, which here fire without waiting.
fn prometheus(folder: &Path, targets: &[&Server]) -> Server {
    let rules = include_str!("../examples/prometheus/alerts.yml").lines();
    let rules = Vec::from_iter(rules.filter(|line| !line.trim_start().starts_with("for:")));
    fs::write(folder.join("alerts.yml"), rules.join("\n")).unwrap();
    let targets = Vec::from_iter(targets.iter().map(|it| &it.address));
    let config = serde_json::json!({
        "global": { "scrape_interval": "3s", "evaluation_interval": "1s" },
        "rule_files": ["alerts.yml"],
        "scrape_configs": [{ "job_name": "jvms", "static_configs": [{ "targets": targets }] }],
    });
    fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut command = Command::new("prometheus");
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    command.args(["--web.listen-address", &address]);
    Server { child: command.current_dir(folder).stderr(Stdio::null()).spawn().unwrap(), address }
}

#[test]
fn a_heap_that_is_full_shows_in_the_metrics() {
    for (megabytes, cause, expected) in [
        (500, "Allocation Failure", (0.0, 0.0, "too-few-snapshots")),
        (930, "System.gc()", (1.0, 0.0, "full")),
        (995, "Allocation Failure", (1.0, 1.0, "full")),
    ] {
        let mut heap = Heap::at(0);
        heap.add("[B", megabytes, 1_000_000);
        heap.0.summary.cause = cause.into();
        let sample = Sample::new([heap.0]);
        let page = Server::start(&mut sample.command(&["serve"])).metrics();
        assert_eq!(values(&page, "heap_nearly_full"), [expected.0], "{page}");
        assert_eq!(values(&page, "out_of_memory"), [expected.1], "{page}");
        assert_eq!(values(&page, &format!("leak_verdict{{verdict=\"{}\"", expected.2)), [1.0]);
    }
}

#[test]
fn series_are_bounded_and_still_add_up() {
    let mut heap = Heap::at(0);
    for index in 0..500 {
        heap.hold(&format!("a.C{index}::all"), &[(&format!("a.C{index}"), index + 1, 16)]);
    }
    heap.0.summary.mismatch = Some("wrong".into());
    let sample = Sample::new([heap.0]);
    let page = Server::start(&mut sample.command(&["serve", "--top", "7"])).metrics();
    let classes = values(&page, "class_bytes");
    assert_eq!((classes.len(), values(&page, "holder_bytes").len()), (8, 7));
    assert_eq!(values(&page, "live_bytes"), [classes.iter().sum::<f64>()]);
    assert_eq!(values(&page, r#"class_objects{class="a.C499",main="app.Main",pid="7"}"#), [500.0]);
    assert_eq!(values(&page, "census_exact"), [0.0]);
}

#[test]
fn the_process_has_its_latest_totals_and_its_latest_parts() {
    use hookspot::recording::{Entry, Parts, Process, Writer};
    let folder = tempfile::tempdir().unwrap();
    let mut writer =
        Writer::create(folder.path().join("a.hks"), &synthetic::origin(), 1 << 20).unwrap();
    let parts = Some(Parts { heap: 60, malloc: 30, ..Parts::default() });
    for (resident_bytes, parts) in [(95, parts), (100, parts), (120, None)] {
        let process =
            Process { resident_bytes, parts, limit_bytes: Some(500), ..Process::default() };
        writer.append(&Entry::Process(process)).unwrap();
    }
    let page = Server::start(hookspot_command().arg("serve").arg(writer.path())).metrics();
    for (name, value) in [
        ("process_resident_bytes", 120.0),
        ("cgroup_limit_bytes", 500.0),
        (r#"process_part_bytes{part="malloc""#, 30.0),
        (r#"process_part_bytes{part="unclassified""#, 10.0),
    ] {
        assert_eq!(values(&page, name), [value], "{page}");
    }
    assert!(values(&page, "direct_bytes").is_empty());
}

#[test]
fn holders_come_from_the_latest_graph_which_is_analysed_once() {
    let mut stored = Heap::at(1);
    stored.hold("app.Main::items", &[("app.Item", 2, 24)]);
    let sample = Sample::new([stored.0]);
    let put = |name: &str, minute: u64, bytes| {
        let mut graph = heap::Heap::new();
        (graph.time_ms, graph.pid) = (Heap::at(minute).0.summary.time_ms, Some(7));
        let array = graph.bytes(bytes);
        graph.set_static("app.Main", "items", array);
        fs::write(sample.dir.path().join(name), graph.encode()).unwrap();
    };
    put("app.g1.hkg", 0, 1000);
    let server = Server::start(&mut sample.command(&["serve"]));
    let items = |page: &str| values(page, r#"holder_bytes{holder="static field app.Main.items""#);
    let with =
        |bytes| wait_for("the size", || Some(server.metrics()).filter(|it| items(it) == [bytes]));
    let before = server.metrics();
    assert_eq!((items(&before), values(&before, "holders_exact")), (vec![48.0], vec![1.0]));

    put("app.g2.hkg", 61, 2000);
    let after = with(2000.0);
    // Such a graph has a note.
    assert_eq!(values(&after, "holders_exact"), [0.0]);
    let ages = ["census_age_seconds", "holders_age_seconds"].map(|name| values(&after, name)[0]);
    assert_eq!((ages[0] - ages[1]).round(), 3600.0);

    put("app.g2.hkg", 61, 3000);
    assert_eq!([(); 3].map(|()| items(&server.metrics())), [[2000.0]; 3]);
    put("app.g3.hkg", 62, 4000);
    with(4000.0);
}

#[test]
fn a_recording_that_goes_and_comes_is_followed() {
    let sample = Sample::new([Heap::at(0).0]);
    let server = Server::start(&mut sample.command(&["serve"]));
    assert_eq!(values(&server.metrics(), "censuses_total"), [1.0]);
    fs::remove_file(&sample.path).unwrap();
    let page = server.metrics();
    assert_eq!((values(&page, "up"), values(&page, "live_bytes")), (vec![0.0], vec![]));
    synthetic::write(&sample.path, synthetic::service());
    let leak =
        r#"leak_bytes_per_second{holder="static field app.Registry.sessions",class="app.Session""#;
    assert_eq!((values(&server.metrics(), leak)[0] * 3600.0).round(), 336_000.0);
}

#[test]
fn bad_clients_hold_up_nobody() {
    let sample = Sample::new(synthetic::service());
    let server = Server::start(&mut sample.command(&["serve"]));
    let _silent = [(); 3].map(|()| TcpStream::connect(&server.address).unwrap());
    for (request, status) in [
        (&b"\0\xff rubbish\r\n\r\n"[..], "400"),
        (&[b'G'; 16 << 10], "400"),
        (b"POST /metrics HTTP/1.1\r\n\r\n", "405"),
        (b"GET /other HTTP/1.1\r\n\r\n", "404"),
        (b"GET /metrics?a=b HTTP/1.1\r\nHost: x\r\n\r\n", "200"),
    ] {
        assert!(server.send(request).unwrap().0.contains(status));
    }
    assert!(sample.error(&["serve", "--listen", &server.address]).contains("cannot listen"));
    assert!(hookspot(["serve", "--help"]).success().contains("[default: 127.0.0.1:"));
}

#[test]
fn promtool_accepts_the_page_and_the_alert_rules() {
    if !have_prometheus() {
        return;
    }
    let sample = synthetic::hostile();
    let page = sample.dir.path().join("page");
    fs::write(&page, Server::start(&mut sample.command(&["serve"])).metrics()).unwrap();
    let mut lint = Command::new("promtool");
    let lint =
        lint.args(["check", "metrics"]).stdin(fs::File::open(page).unwrap()).output().unwrap();
    assert!(lint.status.success(), "{lint:?}");
    let rules = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/prometheus");
    for args in [["check", "rules", "alerts.yml"], ["test", "rules", "alerts.test.yml"]] {
        common::run(Command::new("promtool").args(args).current_dir(rules)).success();
    }
}

#[test]
fn prometheus_scrapes_a_live_jvm_and_hostile_names() {
    let Some(jdk) = common::jdk(21).filter(|_| have_prometheus()) else { return };
    let mut jvm = jdk.java("Leaks").agent("detail=holders,strict").args(["map"]).start();
    jvm.expect("ready");
    let sample = synthetic::hostile();
    let live = Server::start(hookspot_command().args(["serve", &jvm.pid()]));
    let hostile = Server::start(&mut sample.command(&["serve"]));
    let prometheus = prometheus(sample.dir.path(), &[&live, &hostile]);
    for _ in 0..5 {
        jvm.ask("step");
        jvm.collect_with_graph();
    }
    let find = |metric: &str, label: &str, text: &str| {
        let body = prometheus.get(&format!("/api/v1/query?query=hookspot_{metric}"))?;
        let answer: Value = serde_json::from_str(&body).ok()?;
        let series =
            answer["data"]["result"].as_array()?.iter().find(|s| s["metric"][label] == text)?;
        series["value"][1].as_str()?.parse::<f64>().ok()
    };
    wait_for("every session", || {
        find("class_objects", "class", "Leaks$Session").filter(|&n| n == 5000.0)
    });
    let leak = || find("leak_bytes_per_second", "holder", "static field Leaks$Registry.sessions");
    assert!(wait_for("the suspect", leak) > 0.0);
    assert!(
        find("census_age_seconds", "pid", &jvm.pid()).unwrap() < common::DEADLINE.as_secs_f64()
    );
    for name in [HOSTILE[1], HOSTILE[4], r"esc\u{1b}[2J\u{9b}\r\n\u{0}\u{202e}end"] {
        assert_eq!(wait_for(name, || find("class_objects", "class", name)), 8000.0);
    }

    let await_up =
        |up: f64| wait_for("`up`", || (values(&live.metrics(), "up") == [up]).then_some(()));
    jvm.signal(libc::SIGSTOP);
    await_up(0.0);
    jvm.signal(libc::SIGCONT);
    await_up(1.0);
    jvm.finish().assert_quiet();
    await_up(0.0);
}

#[test]
fn all_serves_each_jvm_that_has_the_agent() {
    let Some(jdk) = common::jdk(21) else { return };
    // In a process namespace of its own, the server can see no JVM but these three.
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--pid", "--mount-proc", "--kill-child"]);
        command
    };
    if !unshare().arg("true").status().is_ok_and(|status| status.success()) {
        return common::skip("serve --all, which needs a process namespace");
    }
    let script = r#"
        for agent in "-agentpath:$AGENT" "-agentpath:$AGENT" -Dagent=none; do
            (echo step; echo gc; sleep 600) | "$JAVA" -XX:-UsePerfData "$agent" Leaks map >/dev/null 2>&1 &
        done
        exec "$@""#;
    let dir = tempfile::tempdir().unwrap();
    let mut command = unshare();
    command.args(["sh", "-c", script, "sh", env!("CARGO_BIN_EXE_hookspot"), "serve", "--all"]);
    command.env("AGENT", common::agent_path()).env("JAVA", jdk.tool("java"));
    let server = Server::start(command.env("CLASSPATH", jdk.classes("Leaks")).current_dir(&dir));
    wait_for("both censuses", || {
        (values(&server.metrics(), "censuses_total") == [1.0; 2]).then_some(())
    });
    let page = server.metrics();
    assert_eq!(values(&page, r#"class_objects{class="Leaks$Session",main="Leaks""#), [1000.0; 2]);
    assert_eq!(values(&page, "jvms"), [2.0]);
}

/// The agent has no options, and G1 starts no cycle of its own in a heap that is so empty.
#[test]
fn a_server_that_leaks_to_half_of_its_heap_has_its_field_named() {
    const LIMIT: f64 = (256 << 20) as f64;
    let jdk = common::jdk(21).filter(|_| have_prometheus());
    let Some(java) = jdk.and_then(|jdk| common::web_shop::java(&jdk)) else { return };
    let flags = ["-Xms256m", "-Xmx256m", "-Drate=1200", "-Dcrawling=100", "-Dcustomers=100"];
    let mut jvm = java.flags(flags).agent("").start();
    jvm.expect("ready");
    let server = Server::start(hookspot_command().args(["serve", &jvm.pid()]));
    let prometheus = prometheus(jvm.dir(), &[&server]);
    let live = || values(&server.metrics(), "live_bytes").first().copied().unwrap_or(0.0);
    for share in [0.2, 0.3, 0.4] {
        wait_for("the heap to grow", || (live() > share * LIMIT).then_some(()));
    }
    let field = "org.apache.catalina.session.ManagerBase.sessions";
    let leak = format!("leak_bytes_per_second{{holder=\"field {field}\"");
    let rate = wait_for("the suspect", || values(&server.metrics(), &leak).first().copied());
    assert!(live() < 0.55 * LIMIT && (LIMIT - live()) / rate < 86_400.0, "{}", server.metrics());
    let alert = wait_for("the alert", || {
        let answer: Value = serde_json::from_str(&prometheus.get("/api/v1/alerts")?).ok()?;
        let is_it = |it: &&Value| it["labels"]["alertname"] == "HookspotLeakWillFillHeap";
        let mut alerts = answer["data"]["alerts"].as_array()?.iter().filter(is_it);
        alerts.find(|it| it["annotations"].to_string().contains(field)).cloned()
    });
    assert_eq!(alert["state"], "firing");

    let answer = hookspot(["leaks", &jvm.pid(), "--json"]).json();
    assert_eq!(
        [&answer["verdict"], &answer["suspects"][0]["holder"]],
        ["leak", field],
        "{answer:#}"
    );
    println!("{}", hookspot(["leaks", &jvm.pid()]).stdout);
}
