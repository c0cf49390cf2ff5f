//! Real programs give the same results with the probe on, and their heaps stay sound.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use hookspot::symbols::Image;

use crate::common::{self, H2, Java, Jvm};
use crate::stores::{OPTIONS, is_counted, read, reads_cards};

fn verified(java: Java) -> Java {
    let java = java.flags(["-XX:+UseG1GC", "-Xmx96m", "-Xmn4m", "-XX:MaxTenuringThreshold=1"]);
    java.flags(["-XX:+UnlockDiagnosticVMOptions", "-XX:+VerifyAfterGC"]).agent(OPTIONS)
}

#[test]
fn a_database_under_load_answers_the_same_and_its_heap_verifies() {
    // Debian's H2 needs JDK 11.
    let jdks = common::releases(&[11, 17, 21, 25]);
    let Some(mut plain) = jdks.last().and_then(|jdk| H2::start(jdk, |java| java)) else { return };
    let expected = plain.load(3, 600).checksum;
    for jdk in jdks {
        let eager = |java: Java| java.flag("-XX:CompileThresholdScaling=0.5");
        let mut h2 = H2::start(&jdk, |java| eager(verified(java))).unwrap();
        assert_eq!(h2.load(3, 600).checksum, expected);
        let counts = read(&h2.server.pid());
        assert!(
            (0..counts.len()).all(|at| counts[at] > 1000 || !is_counted(&jdk, at)),
            "{counts:?}"
        );
        assert_every_c2_barrier_has_a_site(&h2.server);
        assert!(collections(&h2.server) >= 3);
        let output = h2.server.finish();
        output.assert_quiet();
        assert_eq!(output.stdout.lines().count(), 1, "{output}");
    }
}

#[test]
fn javac_8_writes_the_same_classes_and_its_heap_verifies() {
    let Some(jdk) = common::jdk(8) else { return };
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/java/Stores.java");
    let javac = || {
        let java = jdk.main_class("com.sun.tools.javac.Main");
        java.classpath(jdk.home.join("lib/tools.jar")).args([
            "-XDignore.symbol.file",
            "-d",
            ".",
            source,
        ])
    };
    let eager = ["-XX:Tier4InvocationThreshold=1000", "-XX:+PrintGC"];
    let mut jvms = [javac(), verified(javac()).flags(eager)].map(Java::start);
    let [_, output] = jvms.each_mut().map(Jvm::finish);
    output.assert_quiet();
    assert!(output.stdout.contains("VerifyAfterGC"), "{output}");
    let [plain, probed] = jvms.each_ref().map(|jvm| fs::read(jvm.file("Stores.class")).unwrap());
    assert!(plain == probed);
    assert!(read(&jvms[1].file("a.hks")).iter().all(|&count| count > 100));
}

fn collections(jvm: &Jvm) -> u64 {
    let counters = jvm.jcmd("PerfCounter.print");
    let line = counters.lines().find_map(|it| it.strip_prefix("sun.gc.collector.0.invocations="));
    line.unwrap().parse().unwrap()
}

/// Each of C2's barriers has one call of G1's slow path, so the two must be equal in number. From
/// JDK 26 it has none, and is known by how it finds its card.
fn assert_every_c2_barrier_has_a_site(jvm: &Jvm) {
    let maps = fs::read_to_string(format!("/proc/{}/maps", jvm.id())).unwrap();
    let hex = |text: &str| usize::from_str_radix(text.trim_start_matches("0x"), 16).unwrap();
    let text = maps.lines().find(|it| it.ends_with("libjvm.so") && it.contains("r-xp")).unwrap();
    let text: Vec<_> = text.split_whitespace().collect();
    let base = hex(text[0].split('-').next().unwrap()) - hex(text[2]);
    let slow_path = "G1BarrierSetRuntime::write_ref_field_post_entry";
    let slow_path = reads_cards(&jvm.jdk)
        .then(|| base + Image::open(jvm.jdk.libjvm()).unwrap().find(slow_path).unwrap().address);
    // shr R, 9; add R, [r15 + N]
    let finds_card = |code: &[u8]| matches!(code, [0x48 | 0x49, 0xc1, 0xe8..=0xef, 9, 0x49 | 0x4d, 3, how, _] if how & 0xc7 == 0x47);
    // The count itself: add qword [R * 8], 1
    let is_site = |code: &&[u8]| matches!(code, [0x48 | 0x4a, 0x83, 4, 0xc5..=0xfd, 0, 0, 0, 0, 1]);

    let memory = File::open(format!("/proc/{}/mem", jvm.id())).unwrap();
    let mut barriers = 0;
    // A line is `ID TIER STATE METHOD [HEADER, START - END]`.
    for line in jvm.jcmd("Compiler.codelist").lines() {
        let words: Vec<_> = line.trim_end_matches(']').split(' ').collect();
        if let [_, "4", "0", .., start, "-", end] = words[..] {
            let mut code = vec![0; hex(end) - hex(start)];
            memory.read_exact_at(&mut code, hex(start) as u64).unwrap();
            let is_call = |&(at, code): &(usize, &[u8])| {
                let Some(slow_path) = slow_path else { return finds_card(code) };
                let distance = slow_path.wrapping_sub(hex(start) + at + 5) as i64;
                let near = i32::try_from(distance).map(i32::to_le_bytes);
                code == slow_path.to_le_bytes()
                    || near.is_ok_and(|it| code[0] == 0xe8 && code[1..5] == it)
            };
            let calls = code.windows(8).enumerate().filter(is_call).count();
            assert_eq!(code.windows(9).filter(is_site).count(), calls, "{line}");
            barriers += calls;
        }
    }
    assert!(barriers > 10, "C2 has compiled only {barriers} barriers");
}
