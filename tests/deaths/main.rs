//! Every `OutOfMemoryError` and every spike is explained, and the program notices nothing of that.

#[path = "../common/mod.rs"]
mod common;
#[path = "../native/mod.rs"]
mod native;

mod errors;
mod host;
mod peaks;

use common::{Java, Jdk, Jvm, LowPause, hookspot};

/// A JDK, and the flags that choose its collector.
type Setup = (Jdk, Vec<String>);

fn plain(jdk: &Jdk, collector: &str) -> Setup {
    (jdk.clone(), vec![format!("-XX:+Use{collector}GC")])
}

fn low_pause(collector: LowPause) -> Setup {
    (collector.jdk.clone(), collector.flags().into_iter().map(String::from).collect())
}

/// Each collector on JDK 8, 21 and 25, as far as they have it.
fn setups(low_pauses: Vec<LowPause>) -> Vec<Setup> {
    let jdks = common::sample(&[8, 21, 25]);
    let older = jdks.iter().flat_map(|jdk| ["G1", "Parallel", "Serial"].map(|it| plain(jdk, it)));
    older.chain(low_pauses.into_iter().map(low_pause)).collect()
}

fn program((jdk, flags): &Setup, mode: &str) -> Java {
    let limits = match mode {
        "meta" => &["-XX:MaxMetaspaceSize=14m", "-Ddelay=300"][..],
        "direct" | "crowd" => &["-XX:MaxDirectMemorySize=16m", "-Ddelay=300"],
        "threads" | "long" | "again" | "made" => &["-Ddelay=300"],
        _ => &[],
    };
    let java = jdk.java("Deaths").flags(flags).flags(["-Xmx64m", "-XX:TieredStopAtLevel=1"]);
    java.flags(limits).args([mode])
}

fn leaks(jvm: &Jvm) -> String {
    hookspot(["leaks", &jvm.file("a.hks")]).success().into()
}

fn leaks_json(jvm: &Jvm) -> serde_json::Value {
    hookspot(["leaks", &jvm.file("a.hks"), "--json"]).json()
}
