//! A real server under load: the H2 database, and a JDBC client in a JVM of its own.

use std::path::PathBuf;

use super::{Java, Jdk, Jvm, skip};

/// H2's jar, from `H2_JAR` or Debian's `libh2-java`. If there is none, that is said.
pub fn h2_jar() -> Option<PathBuf> {
    let jar = PathBuf::from(std::env::var_os("H2_JAR").unwrap_or("/usr/share/java/h2.jar".into()));
    if !jar.is_file() {
        skip("the H2 server; install libh2-java, or set H2_JAR");
    }
    Some(jar).filter(|jar| jar.is_file())
}

/// H2's TCP server on loopback, with a database in memory.
pub struct H2 {
    /// It answers `gc` with `ok`, and ends when its input is closed.
    pub server: Jvm,
    pub port: u16,
    client: Jvm,
}

/// What one round of load came to.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub transactions: u64,
    pub per_second: f64,
    /// Of all that was read. It depends only on the rounds so far, whatever the JDK and timing.
    pub checksum: i64,
}

impl H2 {
    /// Starts the server on `jdk`, with the flags and agent that `configure` adds. Debian's jar
    /// needs JDK 11, so for an older one there is no server, unless `H2_JAR` names H2's own build.
    pub fn start(jdk: &Jdk, configure: impl FnOnce(Java) -> Java) -> Option<Self> {
        let jar = h2_jar().filter(|_| jdk.release >= 11 || std::env::var_os("H2_JAR").is_some())?;
        let mut server = configure(jdk.java("H2Server").classpath(&jar)).start();
        let port = server.expect("ready");
        let client = jdk.java("H2Load").classpath(&jar).args([&port]);
        let mut client =
            client.flags(["-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]).start();
        client.expect("ready");
        Some(Self { server, port: port.parse().unwrap(), client })
    }

    /// Runs `transactions` on each of `connections`. The tables stay within 2,000 rows each.
    pub fn load(&mut self, connections: u32, transactions: u32) -> Load {
        self.begin_load(connections, transactions);
        self.await_load()
    }

    /// Starts a round of load in the background.
    pub fn begin_load(&mut self, connections: u32, transactions: u32) {
        self.client.send(&format!("load {connections} {transactions}"));
    }

    /// Cuts the round short.
    pub fn stop_load(&mut self) -> Load {
        self.client.send("stop");
        self.await_load()
    }

    /// Waits for the round to end. The client has checked every row that it read.
    pub fn await_load(&mut self) -> Load {
        let line = self.client.expect("done");
        let numbers: Vec<i64> = line.split(' ').map(|number| number.parse().unwrap()).collect();
        let per_second = numbers[0] as f64 * 1e9 / numbers[1] as f64;
        Load { transactions: numbers[0] as u64, per_second, checksum: numbers[2] }
    }
}
