//! Tomcat under load with every probe, class-loader churn, constant collections and random switching.
//!
//! `cargo test --release --test soak -- --ignored --nocapture` runs 10 minutes, or `SOAK_SECONDS`, on
//! each of five JDKs with G1, and on ZGC and Shenandoah, where the agent is also detached and attached.
//! `SOAK_SEED` repeats a sequence of switches.

#[path = "../common/mod.rs"]
mod common;

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use common::{DEADLINE, Jdk, Jvm, LowPause, Mode, hookspot, meter, setting, wait_for};
use hookspot::recording::Recording;

const PROBES: [&str; 7] =
    ["heap", "marking", "touched", "compiles", "inline-caches", "barriers", "allocations"];
/// Those that ZGC and Shenandoah have, and that lose nothing by a detach.
const LOW_PAUSE_PROBES: [&str; 3] = ["heap", "compiles", "allocations"];
const FILE: &str = "soak.hks";
/// Debian's `libtomcat9-java`, the last Tomcat that runs on JDK 8.
const JARS: &str = "annotations-api api catalina coyote jaspic-api jni juli servlet-api util util-scan \
                    jasper jasper-el jsp-api el-api";
const PAGE: &str = "Hello from the soak test";
/// How far the least of the agent's memory may rise from the second quarter to the last.
const MEMORY_SLACK: i64 = 1 << 20;

fn start(jdk: &Jdk, flags: &[&str], probes: &[&str]) -> Option<(Jvm, String)> {
    let jars = JARS.split(' ').map(|name| format!("/usr/share/java/tomcat9-{name}.jar"));
    if !jars.clone().all(|jar| Path::new(&jar).exists()) {
        common::skip("the soak; install libtomcat9-java");
        return None;
    }
    let java = jars.fold(jdk.java("Soak"), |java, jar| java.classpath(jar));
    let java = meter::preload(java).with_file("index.html", PAGE);
    let options = format!("probes={},file={FILE},max-size=4M,strict", probes.join("+"));
    let mut jvm = java.flags(flags).agent(&options).start();
    let port = jvm.expect("port");
    jvm.expect("ready");
    jvm.ask("churn 2 20");
    jvm.ask("collect 2000");
    Some((jvm, port))
}

/// Fetches a page again and again, and gives how often.
fn browse(port: &str, end: Instant) -> u64 {
    let mut requests = 0;
    while Instant::now() < end {
        let (mut socket, mut reply) =
            (TcpStream::connect(format!("127.0.0.1:{port}")).unwrap(), String::new());
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        let request = "GET /index.html HTTP/1.1\r\nHost: localhost\r\n";
        let batch = format!("{request}\r\n").repeat(19) + request + "Connection: close\r\n\r\n";
        socket.write_all(batch.as_bytes()).unwrap();
        socket.read_to_string(&mut reply).unwrap();
        assert_eq!(reply.matches(PAGE).count(), 20, "{reply}");
        requests += 20;
        thread::sleep(Duration::from_millis(20));
    }
    requests
}

/// Checks the censuses that are not yet in `checked`. It is done often, since thinning drops some.
fn check(jvm: &Jvm, checked: &mut BTreeSet<u64>) {
    let recording = Recording::open(jvm.file(FILE)).unwrap();
    for snapshot in recording.snapshots().iter().filter(|it| checked.insert(it.number)) {
        let census = recording.census(snapshot).unwrap();
        let seeds = census.classes.iter().find(|class| class.name == "Churn$Seed");
        assert_eq!(seeds.map(|seeds| seeds.instances), Some(12_345), "{snapshot:?}");
        assert_eq!(snapshot.summary.mismatch, None, "{snapshot:?}");
    }
}

/// Gives the agent's memory in bytes, sampled all through the run.
fn soak(jdk: &Jdk, collector: Option<&LowPause>, duration: Duration) -> Option<Vec<i64>> {
    let (flags, probes) = match collector {
        Some(collector) => ([collector.flags(), vec!["-Xmx256m"]].concat(), &LOW_PAUSE_PROBES[..]),
        None => (vec!["-Xmx128m", "-XX:+UseG1GC"], &PROBES[..]),
    };
    let (mut jvm, port) = start(jdk, &flags, probes)?;
    let (mut attaches, mut earlier_censuses) = (0, 0);
    let (pid, end) = (jvm.pid(), Instant::now() + duration);
    let browser = thread::spawn(move || browse(&port, end));
    let hooks = hookspot(["hooks", &pid, "--json"]).json();
    let hooks: Vec<_> =
        hooks["hooks"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
    let mut state = setting("SOAK_SEED", 1) as u64;
    let mut random = |below: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % below
    };
    let (mut checked, mut memory, mut switches, mut cycles) = (BTreeSet::new(), Vec::new(), 0, 0);
    while Instant::now() < end || cycles == 0 {
        assert!(Instant::now() < end + DEADLINE, "no snapshot succeeded");
        let request = match ["classes", "refs", "holders", "graph"][random(4)] {
            "graph" => vec!["why", &pid],
            detail => vec!["snapshot", &pid, "--top", "1", "--detail", detail],
        };
        let snapshot = Vec::from_iter(request.into_iter().map(String::from));
        let snapshot = thread::spawn(move || hookspot(snapshot));
        for _ in 0..random(3) {
            thread::sleep(Duration::from_millis(random(150) as u64));
            let name = [probes[random(probes.len())], hooks[random(hooks.len())]][random(2)];
            hookspot(["disable", &pid, name]).success();
            thread::sleep(Duration::from_millis(random(50) as u64));
            // While the heap probe is off, `why` brings one of its own.
            wait_for("the probe", || {
                let output = hookspot(["enable", &pid, name]);
                (!output.stderr.contains("try again in a moment")).then_some(output)
            })
            .success();
            switches += 2;
        }
        // A full GC or a switch may take the census away, but the command must then say so.
        match snapshot.join().unwrap() {
            output if output.status.success() => cycles += 1,
            output => assert!(output.failure().starts_with("hookspot: "), "{output}"),
        }
        check(&jvm, &mut checked);
        memory.push(meter::read(&jvm));
        if collector.is_some() && random(4) == 0 {
            hookspot(["detach", &pid]).success();
            // The agent deletes a recording that has nothing in it.
            let _ = std::fs::remove_file(jvm.file(FILE));
            earlier_censuses += std::mem::take(&mut checked).len();
            hookspot(["attach", &pid, "--probes", &probes.join(","), "--file", &jvm.file(FILE)])
                .success();
            attaches += 1;
        }
    }
    let requests = browser.join().unwrap();
    let status = hookspot(["status", &pid, "--json"]).json();
    let on = status["probes"].as_array().unwrap().iter().filter(|probe| probe["on"] == true);
    assert_eq!(on.count(), probes.len(), "{status}");
    let loaded = jvm.ask("load 0");
    jvm.finish().assert_quiet();
    if collector.is_none() {
        check(&jvm, &mut checked);
        for command in ["touched", "compiles", "inline-caches", "barriers"] {
            assert!(
                hookspot([command, &jvm.file(FILE)]).success().lines().count() >= 7,
                "{command}"
            );
        }
    }
    println!(
        "JDK {}, {flags:?}: {requests} requests, {loaded} class loaders, {switches} switches, {attaches} \
         attaches, {} exact censuses, {cycles} of them on demand",
        jdk.release,
        earlier_censuses + checked.len()
    );
    Some(memory)
}

fn on(release: u32, mode: Option<Mode>, duration: Duration) -> Option<Vec<i64>> {
    let collector = mode.and_then(|mode| LowPause::on(release, mode));
    soak(&common::jdk(release)?, collector.as_ref(), duration)
}

fn long(release: u32, mode: Option<Mode>) {
    let duration = Duration::from_secs(setting("SOAK_SECONDS", 600) as u64);
    let Some(memory) = on(release, mode, duration) else { return };
    let quarters = memory.chunks(memory.len().div_ceil(4));
    let least: Vec<_> = quarters.map(|quarter| *quarter.iter().min().unwrap()).collect();
    println!("JDK {release}: the agent's least memory in each quarter, in bytes: {least:?}");
    assert!(least[0] > 0, "the meter saw nothing");
    assert!(least[3] <= least[1] + MEMORY_SLACK);
}

#[test]
fn ten_seconds() {
    on(21, None, Duration::from_secs(10));
}

#[test]
fn five_seconds_on_zgc_and_on_shenandoah() {
    for mode in [Mode::GenerationalZ, Mode::Shenandoah] {
        on(25, Some(mode), Duration::from_secs(5));
    }
}

macro_rules! long_runs {
    ($($name:ident: $release:literal $(on $mode:ident)?),*) => {$(
        #[test]
        #[ignore = "takes 10 minutes"]
        fn $name() {
            long($release, None$(.or(Some(Mode::$mode)))?);
        }
    )*};
}

long_runs!(jdk_8: 8, jdk_11: 11, jdk_17: 17, jdk_21: 21, jdk_25: 25);
long_runs!(
    single_generation_zgc: 17 on SingleZ,
    generational_zgc: 25 on GenerationalZ,
    shenandoah: 21 on Shenandoah,
    generational_shenandoah: 25 on GenerationalShenandoah
);
