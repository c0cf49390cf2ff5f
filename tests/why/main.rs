//! `hookspot why` on real JVMs: does it name what an engineer would have to find?

#[path = "../common/mod.rs"]
mod common;

mod command;
mod death;
mod diff;
mod host;
mod inside;
mod keys;
mod leaks;
mod loaders;
mod moment;
mod programs;
mod running;
mod which;

use std::path::{Path, PathBuf};

use common::{Java, Jdk, Jvm};
use serde_json::Value;

/// The answer, whose rows are checked to add up.
fn why(jvm: &Jvm, flags: &[&str]) -> Answer {
    let json = common::hookspot([&["why", &jvm.pid(), "--json"], flags].concat()).json();
    let answer = Answer { json, jdk: jvm.jdk.release };
    let sizes: Vec<_> = answer.owners().iter().map(bytes).collect();
    let rest = answer.json["unattributed_bytes"].as_u64().unwrap();
    assert_eq!(answer.json["live_bytes"], sizes.iter().sum::<u64>() + rest, "{answer}");
    assert!(sizes.is_sorted_by(|a, b| a >= b), "{answer}");
    answer
}

struct Answer {
    json: Value,
    jdk: u32,
}

impl Answer {
    fn owners(&self) -> &[Value] {
        self.json["owners"].as_array().unwrap()
    }

    /// The largest with that holder.
    #[track_caller]
    fn owner(&self, holder: &str) -> &Value {
        let found = self.owners().iter().find(|owner| owner["holder"] == holder);
        found.unwrap_or_else(|| panic!("no owner is {holder}: {self}"))
    }
}

impl std::fmt::Display for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        writeln!(f, "on JDK {}", self.jdk)?;
        self.owners().iter().try_for_each(|owner| {
            let links: Vec<_> = path(owner).map(|step| step["link"].as_str().unwrap()).collect();
            writeln!(f, "{:>10} {}: {}", bytes(owner), owner["holder"], links.join(" -> "))
        })
    }
}

fn bytes(owner: &Value) -> u64 {
    owner["retained_bytes"].as_u64().unwrap()
}

fn path(owner: &Value) -> impl Iterator<Item = &Value> {
    owner["path"].as_array().unwrap().iter()
}

/// How many objects of a class the owner's path leads to.
fn instances(owner: &Value, class: &str) -> u64 {
    let step = path(owner).find(|step| step["class"] == class);
    step.map_or(0, |step| step["instances"].as_u64().unwrap())
}

/// A program in `tests/java/why`, with jars that Debian installs, unless one is missing.
fn program(jdk: &Jdk, name: &str, jars: &[&str]) -> Option<Java> {
    let jars = jars.iter().map(|jar| Path::new("/usr/share/java").join(format!("{jar}.jar")));
    let jars: Vec<PathBuf> = jars.collect();
    if let Some(missing) = jars.iter().find(|jar| !jar.exists()) {
        common::skip(&format!("{} is missing; see .ci/run for its package", missing.display()));
        return None;
    }
    let java = jdk.java(&format!("tests/java/why/{name}.java"));
    let java = java.flags(["-XX:+UseG1GC", "-Xmx512m", "-XX:TieredStopAtLevel=1"]);
    Some(jars.into_iter().fold(java, Java::classpath))
}

fn started(java: Java, is_busy: bool) -> Jvm {
    let mut jvm = java.flag(format!("-Dbusy={is_busy}")).start();
    jvm.expect("ready");
    jvm
}
