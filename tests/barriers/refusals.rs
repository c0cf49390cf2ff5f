//! Where the probe cannot count, it says why, once, and the JVM runs on.

use crate::common::{self, Java, hookspot};
use crate::stores::{Tier, java};

/// Runs compiled stores and copies, and gives the agent's one complaint.
fn refusal(java: Java, options: &str) -> String {
    let mut jvm = java.agent(&format!("probes=barriers,file=a.hks{options}")).start();
    jvm.expect("ok");
    for line in ["crowded 1 200000", "", "copy 1 200000", ""] {
        jvm.ask(line);
    }
    let output = jvm.finish();
    output.success();
    hookspot(["barriers", &jvm.file("a.hks")]).failure();
    let [complaint] = output.complaints()[..] else { panic!("{output}") };
    complaint.into()
}

#[test]
fn other_collectors_are_refused() {
    let cases = [
        (8, "ConcMarkSweep", "CMS"),
        (17, "Parallel", "Parallel"),
        (21, "Z", "ZGC"),
        (25, "Serial", "Serial"),
    ];
    for (release, flag, name) in cases {
        let Some(jdk) = common::jdk(release) else { continue };
        let java = jdk.java("Stores").flags(["-Xbatch", "-Xmx128m", &format!("-XX:+Use{flag}GC")]);
        let refusal = refusal(java, "");
        assert!(refusal.contains(&format!("uses {name}; add -XX:+UseG1GC")), "{refusal}");
    }
}

#[test]
fn jvmci_is_refused() {
    // JDK 27 has none.
    for jdk in common::releases(&[11, 25]).into_iter().filter(|jdk| jdk.release <= 26) {
        let flags = ["-XX:+UnlockExperimentalVMOptions", "-XX:+EnableJVMCI"];
        let refusal = refusal(java(&jdk, Tier::Tiered).flags(flags), "");
        assert!(refusal.contains("-XX:+EnableJVMCI is on"), "{refusal}");
    }
}

#[test]
fn each_wrong_offset_in_a_table_is_caught_before_use() {
    let Some(jdk) = common::jdk(21) else { return };
    for (row, value) in [
        ("assembler-section", 0x10),
        ("section-end", 0x18),
        ("c1-branch-stub", 0x88),
        ("c1-assembler", 0x08),
        ("c1-stub-address", 0x60),
        ("c1-stub-value", 0x58),
        ("c1-kind-mask", 0x87),
        ("c1-long-kind", 0x03),
        ("c2-buffer-end", 0x68),
    ] {
        let table = format!("[[value]]\nname = 'barriers.{row}'\nvalue = {value}\n");
        let refusal = refusal(java(&jdk, Tier::Tiered).with_file("t.toml", table), ",table=t.toml");
        assert!(refusal.contains("does not match") && refusal.contains(row), "{refusal}");
    }
}

#[test]
fn a_hook_that_resolves_and_is_never_called_is_noticed() {
    let Some(jdk) = common::jdk(17) else { return };
    for (row, action, what) in [
        ("interpreter", "assembled-barrier", "its interpreter"),
        ("array-stubs", "stub-call", "its copy stubs"),
    ] {
        let table = format!(
            "[[hook]]\nname = 'barriers-{row}'\nprobe = 'barriers'\naction = '{action}'\n\
             function = 'JVM_DumpAllStacks'\n"
        );
        let refusal = refusal(java(&jdk, Tier::Tiered).with_file("t.toml", table), ",table=t.toml");
        assert!(refusal.contains(what), "{refusal}");
    }
}

#[test]
fn a_late_attach_is_refused() {
    for jdk in common::releases(&[8, 25]) {
        let mut jvm = java(&jdk, Tier::Tiered).start();
        jvm.expect("ok");
        let attach = hookspot(["attach", &jvm.pid(), "--probes", "barriers"]);
        assert!(attach.failure().contains("must be loaded at start-up"), "{attach}");
        jvm.ask("young-far 1 1000");
        jvm.finish().success();
    }
}

#[test]
fn an_agent_started_without_the_probe_has_none_of_its_hooks() {
    let Some(jdk) = common::jdk(21) else { return };
    let mut jvm = java(&jdk, Tier::Tiered).agent("probes=heap,file=a.hks,strict=true").start();
    jvm.expect("ok");
    assert!(!hookspot(["hooks", &jvm.pid()]).success().contains("barriers-"));
    assert!(!jvm.jcmd("PerfCounter.print").contains("total_write_barriers"));
    let enable = hookspot(["enable", &jvm.pid(), "barriers"]);
    assert!(enable.failure().contains("must be loaded at start-up"), "{enable}");
    let counts = hookspot(["barriers", &jvm.pid()]);
    assert!(counts.failure().contains("--probes barriers"), "{counts}");
}
