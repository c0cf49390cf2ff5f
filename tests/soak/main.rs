//! Tomcat under load with every probe, class-loader churn, constant collections and random switching.
//!
//! `cargo test --release --test soak -- --ignored --nocapture` runs 10 minutes, or `SOAK_SECONDS`, on
//! each of five JDKs. `SOAK_SEED` repeats a sequence of switches.

#[path = "../common/mod.rs"]
mod common;

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use common::{DEADLINE, Jdk, Jvm, hookspot, meter, setting};
use hookspot::recording::Recording;

const PROBES: [&str; 7] =
    ["heap", "marking", "touched", "compiles", "inline-caches", "barriers", "allocations"];
const FILE: &str = "soak.hks";
/// Debian's `libtomcat9-java`, the last Tomcat that runs on JDK 8.
const JARS: &str = "annotations-api api catalina coyote jaspic-api jni juli servlet-api util util-scan \
                    jasper jasper-el jsp-api el-api";
const PAGE: &str = "Hello from the soak test";
/// How far the least of the agent's memory may rise from the second quarter to the last.
const MEMORY_SLACK: i64 = 1 << 20;

fn start(jdk: &Jdk) -> Option<(Jvm, String)> {
    let jars = JARS.split(' ').map(|name| format!("/usr/share/java/tomcat9-{name}.jar"));
    if !jars.clone().all(|jar| Path::new(&jar).exists()) {
        common::skip("the soak; install libtomcat9-java");
        return None;
    }
    let java = jars.fold(jdk.java("Soak"), |java, jar| java.classpath(jar));
    let java = meter::preload(java).with_file("index.html", PAGE);
    let options = format!("probes={},file={FILE},max-size=4M,strict", PROBES.join("+"));
    let mut jvm = java.flags(["-Xmx128m", "-XX:+UseG1GC"]).agent(&options).start();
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
fn soak(jdk: &Jdk, duration: Duration) -> Option<Vec<i64>> {
    let (mut jvm, port) = start(jdk)?;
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
        let detail = ["classes", "refs", "holders"][random(3)];
        let snapshot = ["snapshot", &pid, "--top", "1", "--detail", detail].map(String::from);
        let snapshot = thread::spawn(move || hookspot(snapshot));
        for _ in 0..random(3) {
            thread::sleep(Duration::from_millis(random(150) as u64));
            let name = [PROBES[random(PROBES.len())], hooks[random(hooks.len())]][random(2)];
            hookspot(["disable", &pid, name]).success();
            thread::sleep(Duration::from_millis(random(50) as u64));
            hookspot(["enable", &pid, name]).success();
            switches += 2;
        }
        // A full GC or a switch may take the census away, but the command must then say so.
        match snapshot.join().unwrap() {
            output if output.status.success() => cycles += 1,
            output => assert!(output.failure().starts_with("hookspot: "), "{output}"),
        }
        check(&jvm, &mut checked);
        memory.push(meter::read(&jvm));
    }
    let requests = browser.join().unwrap();
    let status = hookspot(["status", &pid, "--json"]).json();
    let on = status["probes"].as_array().unwrap().iter().filter(|probe| probe["on"] == true);
    assert_eq!(on.count(), PROBES.len(), "{status}");
    let loaded = jvm.ask("load 0");
    jvm.finish().assert_quiet();
    check(&jvm, &mut checked);
    for command in ["touched", "compiles", "inline-caches", "barriers"] {
        assert!(hookspot([command, &jvm.file(FILE)]).success().lines().count() >= 7, "{command}");
    }
    println!(
        "JDK {}: {requests} requests, {loaded} class loaders, {switches} switches, {} exact censuses, \
         {cycles} of them on demand",
        jdk.release,
        checked.len()
    );
    Some(memory)
}

fn long(release: u32) {
    let duration = Duration::from_secs(setting("SOAK_SECONDS", 600) as u64);
    let Some(memory) = common::jdk(release).and_then(|jdk| soak(&jdk, duration)) else { return };
    let quarters = memory.chunks(memory.len().div_ceil(4));
    let least: Vec<_> = quarters.map(|quarter| *quarter.iter().min().unwrap()).collect();
    println!("JDK {release}: the agent's least memory in each quarter, in bytes: {least:?}");
    assert!(least[0] > 0, "the meter saw nothing");
    assert!(least[3] <= least[1] + MEMORY_SLACK);
}

#[test]
fn ten_seconds() {
    common::jdk(21).and_then(|jdk| soak(&jdk, Duration::from_secs(10)));
}

macro_rules! long_runs {
    ($($name:ident: $release:literal),*) => {$(
        #[test]
        #[ignore = "takes 10 minutes"]
        fn $name() {
            long($release);
        }
    )*};
}

long_runs!(jdk_8: 8, jdk_11: 11, jdk_17: 17, jdk_21: 21, jdk_25: 25);
