//! What `touched`, `compiles` and `inline-caches` together cost a real server, beside no agent.
//!
//! `cargo bench --bench jit [-- start-up | throughput]`. It needs Tomcat's jars (`TOMCAT_HOME`, or
//! Debian's `tomcat10-common`) and H2's. `HOOKSPOT_JDKS=21` narrows the JDKs, and `PAIRS` the servers.

#[path = "../tests/common/mod.rs"]
mod common;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::Instant;

use common::{H2, Java, Jdk, Jvm, hookspot};

const STARTS: usize = 31;
/// No two JVMs compile a program alike, so throughput is compared over several pairs of them.
const PAIRS: usize = 5;
const WARM_UP_ROUNDS: usize = 30;
const ROUNDS: usize = 40;
const CONNECTIONS: u32 = 2;
const TRANSACTIONS: u32 = 1000;
const FILE: &str = "jit.hks";

fn main() {
    let chosen = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let wants = |name| chosen.as_deref().is_none_or(|chosen| chosen == name);
    println!("With all three probes, over no agent: median, and the middle half of the ratios\n");
    for jdk in common::releases(&[17, 25]) {
        if wants("start-up") {
            start_up(&jdk);
        }
        if wants("throughput") {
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
    let [wall, cpu] = [0, 1].map(|of| runs.iter().map(move |run| run.map(|times| times[of] * 1e3)));
    report(jdk, "Tomcat to its first response", "ms", wall, "at most 1.03");
    report(jdk, "  its CPU time", "ms", cpu, "");
}

fn throughput(jdk: &Jdk) {
    let mut rounds = Vec::new();
    for pair in 0..common::setting("PAIRS", PAIRS) {
        let mut servers =
            in_turn(pair, |probed| H2::start(jdk, |java| configure(java, probed)).expect("H2"));
        for round in 0..WARM_UP_ROUNDS + ROUNDS {
            let [plain, probed] = in_turn(round, |probed| {
                servers[usize::from(probed)].load(CONNECTIONS, TRANSACTIONS)
            });
            assert_eq!(plain.checksum, probed.checksum);
            rounds
                .extend((round >= WARM_UP_ROUNDS).then_some([plain.per_second, probed.per_second]));
        }
        in_turn(0, |probed| finish(&mut servers[usize::from(probed)].server, probed));
    }
    report(jdk, "H2 in its steady state", "tx/s", rounds.into_iter(), "at least 0.99");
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

fn report(jdk: &Jdk, what: &str, unit: &str, pairs: impl Iterator<Item = [f64; 2]>, target: &str) {
    let (plain, ratios): (Vec<_>, Vec<_>) =
        pairs.map(|[plain, probed]| (plain, probed / plain)).unzip();
    let ([_, plain, _], [low, median, high]) = (quartiles(plain), quartiles(ratios));
    let release = jdk.release;
    println!(
        "JDK {release:<3}{what:30}{plain:8.0} {unit:5} {median:.3} ({low:.3}-{high:.3})  {target}"
    );
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[(values.len() - 1) * quarter / 4])
}
