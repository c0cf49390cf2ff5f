//! What `touched`, `compiles` and `inline-caches` together cost a real server, beside no agent.
//!
//! `cargo bench --bench jit [-- start-up | throughput]`. It needs Tomcat's jars (`TOMCAT_HOME`, or
//! Debian's `tomcat10-common`) and H2's. `HOOKSPOT_JDKS=21` narrows the JDKs, and `PAIRS` the servers.

#[path = "../tests/common/mod.rs"]
mod common;
mod figures;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::Instant;

use common::{H2, Java, Jdk, Jvm, hookspot};
use figures::{is_wanted, ratio, show, show_geometric_mean};

const STARTS: usize = 61;
/// No two JVMs compile a program alike, so throughput is compared over several pairs of them,
/// each of which counts as one measurement.
const PAIRS: usize = 10;
const WARM_UP_ROUNDS: usize = 30;
const ROUNDS: usize = 40;
const CONNECTIONS: u32 = 2;
const TRANSACTIONS: u32 = 1000;
const FILE: &str = "jit.hks";

fn main() {
    println!("With all three probes. {}", figures::LEGEND);
    for jdk in common::releases(&[17, 25]) {
        println!("\n## JDK {}", jdk.release);
        if is_wanted("start-up") {
            start_up(&jdk);
        }
        if is_wanted("throughput") {
            throughput(&jdk);
        }
    }
}

fn configure(java: Java, probed: bool) -> Java {
    let java = java.flags(["-Xms512m", "-Xmx512m", "-XX:+UseG1GC"]);
    match probed {
        true => java.agent(&format!("probes=touched+compiles+inline-caches,file={FILE},strict")),
        false => java,
    }
}

/// Measures without and with the probes. Which goes first changes from turn to turn.
fn in_turn<T>(turn: usize, mut measure: impl FnMut(bool) -> T) -> [T; 2] {
    let probed_first = turn % 2 == 1;
    let (first, second) = (measure(probed_first), measure(!probed_first));
    if probed_first { [second, first] } else { [first, second] }
}

fn start_up(jdk: &Jdk) {
    let home =
        PathBuf::from(std::env::var_os("TOMCAT_HOME").unwrap_or("/usr/share/tomcat10".into()));
    assert!(home.join("lib").is_dir(), "install tomcat10-common, or set TOMCAT_HOME");
    let start = |probed| {
        let java = jdk.java("TomcatServer").with_file("index.html", "hello");
        let java = java.classpath(home.join("lib/*")).classpath(home.join("bin/tomcat-juli.jar"));
        let (java, began) = (configure(java, probed), Instant::now());
        let mut jvm = java.start();
        let mut socket = TcpStream::connect(format!("127.0.0.1:{}", jvm.expect("ready"))).unwrap();
        let mut response = String::new();
        socket.write_all(b"GET /index.html HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut response).unwrap();
        let times = [began.elapsed().as_secs_f64(), jvm.cpu_seconds()];
        assert!(response.ends_with("hello"), "{response}");
        finish(&mut jvm, probed);
        times
    };
    in_turn(0, start);
    let runs: Vec<_> = (0..STARTS).map(|turn| in_turn(turn, start)).collect();
    let series = |probed: usize, of: usize| Vec::from_iter(runs.iter().map(|run| run[probed][of]));
    show("Tomcat to its first response, no agent (s)", &series(0, 0), "");
    show("with the probes, over that", &ratio(&series(1, 0), &series(0, 0)), "at most 1.03");
    show("its CPU time, over no agent", &ratio(&series(1, 1), &series(0, 1)), "");
}

fn throughput(jdk: &Jdk) {
    let mut pairs = Vec::new();
    for pair in 0..common::setting("PAIRS", PAIRS) {
        let mut servers =
            in_turn(pair, |probed| H2::start(jdk, |java| configure(java, probed)).expect("H2"));
        let mut ratios = Vec::new();
        for round in 0..WARM_UP_ROUNDS + ROUNDS {
            let [plain, probed] = in_turn(round, |probed| {
                servers[usize::from(probed)].load(CONNECTIONS, TRANSACTIONS)
            });
            assert_eq!(plain.checksum, probed.checksum);
            ratios.push(probed.per_second / plain.per_second);
        }
        pairs.push(figures::median(&ratios[WARM_UP_ROUNDS..]));
        in_turn(0, |probed| finish(&mut servers[usize::from(probed)].server, probed));
    }
    show_geometric_mean("H2's steady throughput, over no agent", &pairs, "at least 0.99");
}

/// Ends a server, and checks that its probes were at work and lost nothing.
fn finish(jvm: &mut Jvm, probed: bool) {
    jvm.finish().assert_quiet();
    for command in ["touched", "compiles", "inline-caches"].into_iter().filter(|_| probed) {
        let output = hookspot([command, &jvm.file(FILE)]);
        output.assert_quiet();
        assert!(output.stdout.lines().count() > 100, "{output}");
    }
}
