//! A server with about a million live objects, and `Load.java` in a JVM of its own as its clients.

use std::fmt;
use std::net::TcpListener;

use crate::common::{Jdk, Jvm, h2_jar, web_shop};

#[derive(Clone, Copy, Debug)]
pub enum Server {
    H2,
    Tomcat,
}

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub jdk: &'a Jdk,
    pub server: Server,
    /// As in `-XX:+Use…GC`.
    pub collector: &'a str,
}

impl fmt::Display for Case<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} on {}, JDK {}", self.server, self.collector, self.jdk.release)
    }
}

pub struct Loaded {
    client: Jvm,
    /// It answers `gc` once it has run a concurrent cycle.
    pub server: Jvm,
}

impl Loaded {
    /// The clients begin by sending requests as fast as they are answered.
    pub fn start(case: Case, megabytes: u32, flags: &[&str]) -> Self {
        let h2 = h2_jar().expect("H2");
        let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let java = match case.server {
            Server::H2 => case.jdk.java("H2Server").classpath(&h2),
            Server::Tomcat => web_shop::java(case.jdk).expect("Tomcat").flags([
                &format!("-Dport={free}"),
                "-Dcustomers=1",
                "-Drate=1",
                "-Dcrawling=0",
            ]),
        };
        let mut server = java
            .flags(["-XX:-UseG1GC".into(), format!("-XX:+Use{}GC", case.collector)])
            .flags(["-Xms", "-Xmx"].map(|flag| format!("{flag}{megabytes}m")))
            .flags(["-XX:+AlwaysPreTouch", "-XX:+ExplicitGCInvokesConcurrent", "-Xlog:gc:stderr"])
            .flags(flags)
            .start();
        let port = server.expect("ready").parse().unwrap_or(free);
        let client = case.jdk.java("benches/server/Load.java").classpath(h2);
        // Its own pauses are far shorter than anything that it measures.
        let mut client = client
            .flags(["-XX:+UseSerialGC", "-Xmx64m", "-Xmn8m", "-XX:MaxTenuringThreshold=1"])
            .args([format!("{:?}", case.server), port.to_string()])
            .start();
        client.expect("ready");
        Self { client, server }
    }

    /// From now on that many requests are due each second, however late the answers are.
    pub fn set_rate(&mut self, per_second: u32) {
        self.client.ask(&format!("rate {per_second}"));
    }

    /// The requests a second during `action`, and the 99.9th percentile of their latency in milliseconds.
    pub fn during(&mut self, action: impl FnOnce(&mut Jvm)) -> (f64, f64) {
        self.client.ask("begin");
        action(&mut self.server);
        let answer = self.client.ask("end");
        let (rate, latency) = answer.split_once(' ').unwrap();
        (rate.parse().unwrap(), latency.parse().unwrap())
    }

    /// How many cycles have finished marking.
    pub fn cycles(&self) -> usize {
        let ends =
            ["Pause Remark", "Pause Final Mark", ") Garbage Collection (", "Major Collection"];
        let is_end = |line: &&str| line.contains("->") || line.contains("Final Mark");
        let log = self.server.stderr();
        log.lines().filter(is_end).filter(|line| ends.iter().any(|it| line.contains(it))).count()
    }
}
