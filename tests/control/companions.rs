//! Other tools in the same JVM.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::*;

/// Connects as a debugger, and has the JVM list its classes, which gives each a tag.
fn debug(port: &str) -> TcpStream {
    let mut debugger = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    debugger.set_read_timeout(Some(common::DEADLINE)).unwrap();
    debugger.write_all(b"JDWP-Handshake").unwrap();
    debugger.read_exact(&mut [0; 14]).unwrap();
    // Length, id, flags, and the command `VirtualMachine.AllClasses`.
    debugger.write_all(&[0, 0, 0, 11, 0, 0, 0, 1, 0, 1, 3]).unwrap();
    let mut length = [0; 4];
    debugger.read_exact(&mut length).unwrap();
    let mut reply = vec![0; u32::from_be_bytes(length) as usize - 4];
    debugger.read_exact(&mut reply).unwrap();
    assert_has(&String::from_utf8_lossy(&reply), "LPlanted$Seed;");
    debugger
}

#[test]
fn every_probe_works_beside_jfr_a_debugger_and_a_java_agent() {
    let manifest = "Premain-Class: Rewriter\nCan-Redefine-Classes: true\n";
    for jdk in common::sample(&[8, 21, 25]) {
        let java = planted(&jdk).classpath(jdk.classes("Rewriter")).with_file("manifest", manifest);
        let mut jar = Command::new(jdk.tool("jar"));
        common::run(jar.args(["cfm", "agent.jar", "manifest"]).current_dir(java.dir())).success();
        let java = java.flags([
            "-XX:StartFlightRecording=settings=profile,filename=flight.jfr",
            "-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=127.0.0.1:0",
            "-javaagent:agent.jar",
            "-XX:CompileCommand=quiet",
            "-XX:CompileCommand=dontinline,Planted$Hot::call",
        ]);
        let probes = "heap+marking+touched+compiles+inline-caches+barriers+allocations+native";
        let mut jvm = java.agent(&format!("file=a.hks,probes={probes},strict")).start();
        jvm.expect("ready");
        let port = jvm.seen("Listening for transport dt_socket at address:");
        jvm.seen("redefining");
        let _debugger = debug(&port);

        jvm.ask("gc");
        command("snapshot", &jvm, &["--detail", "holders"]);
        assert_has(&command("touched", &jvm, &[]), "Planted.obey:");
        let stores = |jvm: &Jvm| {
            let reading = json("barriers", jvm, &[]);
            named(&reading["counters"], "total_write_barriers")["count"].as_u64().unwrap()
        };
        let before = stores(&jvm);
        // How much a start-up compiles depends on the machine. This goes on until it is compiled.
        for reader in ["compiles", "inline-caches"] {
            common::wait_for(reader, || {
                jvm.ask("hot");
                command(reader, &jvm, &[]).contains("Planted$Hot::call(").then_some(())
            });
        }
        assert!(stores(&jvm) >= before + 40_000, "{jdk}");
        command("detach", &jvm, &[]);
        jvm.ask("gc");
        jvm.finish().assert_quiet();
        assert!(exact_censuses(&jvm.file("a.hks")).len() >= 2, "{jdk}");
        assert!(fs::metadata(jvm.file("flight.jfr")).unwrap().len() > 10_000, "{jdk}");
    }
}
