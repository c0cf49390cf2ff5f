//! How much memory the agent holds, apart from the JVM's own, by `tests/native/meter.c`.

use std::fs;
use std::process::Command;

use super::{Java, Jvm, run};

pub fn preload(java: Java) -> Java {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/native/meter.c");
    let library = java.dir().join("meter.so");
    run(Command::new("cc").args(["-O1", "-shared", "-fPIC", source, "-o"]).arg(&library)).success();
    java.with_file("meter", [0; 8]).env("LD_PRELOAD", library)
}

/// The bytes that the agent has allocated or mapped, and not given back.
pub fn read(jvm: &Jvm) -> i64 {
    i64::from_ne_bytes(fs::read(jvm.file("meter")).unwrap().try_into().unwrap())
}
