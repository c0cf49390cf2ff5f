//! Tomcat under load. NMT says which addresses each part of the JVM has, and the kernel what of them is resident.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::common::{self, Jdk, Jvm, LowPause, web_shop};
use crate::{MIB, kilobytes, look, number, part, ready};

/// NMT lacks the stacks of the agent's threads. Nor is every small table of a collector found.
const SLACK: u64 = MIB / 4;

fn classic(jdk: &Jdk) -> Vec<Vec<&'static str>> {
    let cms = (jdk.release < 14).then_some("-XX:+UseConcMarkSweepGC");
    let all = ["-XX:+UseG1GC", "-XX:+UseSerialGC", "-XX:+UseParallelGC"].into_iter().chain(cms);
    all.map(|flag| vec!["-XX:-UseG1GC", flag]).collect()
}

#[test]
fn the_parts_of_tomcat_agree_with_nmt() {
    let usual = [
        (8, "-XX:+UseParallelGC"),
        (17, "-XX:+UseZGC"),
        (25, "-XX:+UseG1GC"),
        (27, "-XX:+UseShenandoahGC"),
    ];
    for (release, collector) in usual {
        common::exactly(release).iter().for_each(|jdk| compare(jdk, &["-XX:-UseG1GC", collector]));
    }
}

#[test]
#[ignore = "it starts Tomcat on every JDK and collector"]
fn the_parts_of_tomcat_agree_with_nmt_everywhere() {
    for jdk in common::with_newest() {
        classic(&jdk).iter().for_each(|flags| compare(&jdk, flags));
    }
    LowPause::all().iter().for_each(|it| compare(&it.jdk, &it.flags()));
}

/// NMT's own records describe the tables too, so they must also be found without it.
#[test]
fn the_tables_of_every_collector_are_found_without_nmt() {
    let classic = common::sample(&[8, 25]).into_iter();
    let classic = classic
        .flat_map(|jdk| self::classic(&jdk).into_iter().map(move |flags| (jdk.clone(), flags)));
    for (jdk, flags) in
        classic.chain(LowPause::sample().iter().map(|it| (it.jdk.clone(), it.flags())))
    {
        let java = crate::resident(&jdk).flags(&flags).flags([
            "-Xms256m",
            "-Xmx256m",
            "-XX:+AlwaysPreTouch",
        ]);
        let mut jvm = ready(java);
        jvm.ask("live 20");
        // The first collection has used the tables.
        let process = [(); 2].map(|()| look(&jvm.pid()))[1].take();
        let (tables, other) = (part(&process, "gc_tables"), part(&process, "other_mappings"));
        println!("JDK {} {flags:?}: {tables} in tables, {other} in other mappings", jdk.release);
        let second_card_table =
            if flags.iter().any(|it| it.ends_with("=generational")) { MIB / 2 } else { 0 };
        assert!(
            other < 5 * MIB / 8 + second_card_table && tables < 48 * MIB,
            "{jdk} {flags:?}: {process:#}"
        );
    }
}

fn compare(jdk: &Jdk, collector: &[&str]) {
    let Some(java) = web_shop::java(jdk) else { return };
    let java =
        java.flags(collector).flags(["-Xms256m", "-Xmx256m", "-XX:NativeMemoryTracking=detail"]);
    let mut jvm = ready(java.flags(["-Dcustomers=500", "-Dcrawling=0", "-Drate=200"]));
    common::wait_for("some requests", || (jvm.ask("").parse::<u32>().unwrap() > 200).then_some(()));
    jvm.ask("gc");
    let tracked = tracked(&jvm);
    let before = resident(&jvm, &tracked);
    let process = look(&jvm.pid());
    let after = resident(&jvm, &self::tracked(&jvm));

    let (whole, name) =
        (number(&process["resident_bytes"]), format!("JDK {} {collector:?}", jdk.release));
    // Nothing in this process maps memory for itself, so the other mappings are no explanation.
    let unexplained = number(&process["unclassified_bytes"]) + part(&process, "other_mappings");
    let mut line = format!(
        "{name}: {:.2}% of {} MiB unexplained",
        100.0 * unexplained as f64 / whole as f64,
        whole / MIB
    );
    let mut is_right = unexplained < whole / 100;
    for (kind, (&before, &after)) in before.keys().zip(before.values().zip(after.values())) {
        let found = match *kind {
            "heap" => part(&process, "heap_live") + part(&process, "heap_not_live"),
            "all" => whole,
            kind => part(&process, kind),
        };
        // The server has gone on between the three looks.
        let expected = found.clamp(before.min(after), before.max(after));
        line +=
            &format!(", {kind} {} kB {:+}", found / 1000, (found as i64 - expected as i64) / 1000);
        is_right &= found.abs_diff(expected) <= SLACK.max(expected / 50);
    }
    println!("{line}");
    assert!(is_right, "{line}\n{before:?}\n{after:?}\n{process:#}");
    jvm.finish().assert_quiet();
}

/// The ranges that the JVM has reserved, each with its part.
fn tracked(jvm: &Jvm) -> Vec<(&'static str, Range<u64>)> {
    let region = |line: &str| {
        let (addresses, rest) = line.strip_prefix('[')?.split_once("] reserved")?;
        let kind = match rest.split_once(" for ")?.1.trim_end().trim_end_matches(" from") {
            "Java Heap" => "heap",
            // Up to JDK 9, some of a collector's tables have no type.
            "GC" | "Unknown" => "gc_tables",
            "Class" | "Metaspace" => "metaspace",
            "Code" => "code",
            "Thread Stack" => "stacks",
            _ => return None,
        };
        Some((kind, range(&addresses.replace(' ', "").replace("0x", ""))?))
    };
    jvm.jcmd("VM.native_memory detail").lines().filter_map(region).collect()
}

fn range(text: &str) -> Option<Range<u64>> {
    let (start, end) = text.split_once('-')?;
    Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
}

/// The resident bytes of each part, and of `all`.
fn resident(jvm: &Jvm, tracked: &[(&'static str, Range<u64>)]) -> BTreeMap<&'static str, u64> {
    let kinds = ["all", "heap", "gc_tables", "metaspace", "code", "stacks"];
    let mut sums = BTreeMap::from(kinds.map(|kind| (kind, 0)));
    let pagemap = File::open(format!("/proc/{}/pagemap", jvm.id())).unwrap();
    let (mut mapping, mut name) = (0..0, "");
    let smaps = common::wait_for("a listing in which no mapping has grown and come twice", || {
        let smaps = fs::read_to_string(format!("/proc/{}/smaps", jvm.id())).unwrap();
        let ranges = Vec::from_iter(smaps.lines().filter_map(|it| range(it.split(' ').next()?)));
        ranges.windows(2).all(|pair| pair[0].end <= pair[1].start).then_some(smaps)
    });
    for line in smaps.lines() {
        if let Some(range) = range(line.split(' ').next().unwrap()) {
            (mapping, name) = (range, line);
        }
        // The proportional size counts each page of ZGC's heap once.
        let key = if name.contains("java_heap") { "Pss:" } else { "Rss:" };
        let Some(bytes) = kilobytes(line, key).filter(|&bytes| bytes > 0) else { continue };
        let mut add = |kind, bytes| *sums.get_mut(kind).unwrap() += bytes;
        add("all", bytes);
        if name.ends_with("[stack]") {
            add("stacks", bytes);
            continue;
        }
        for (kind, range) in tracked {
            match range.start.max(mapping.start)..range.end.min(mapping.end) {
                shared if shared == mapping => add(kind, bytes),
                shared if shared.is_empty() => {}
                shared => add(kind, own_pages(&pagemap, shared)),
            }
        }
    }
    sums
}

/// For a mapping that the kernel has merged from several parts.
fn own_pages(pagemap: &File, range: Range<u64>) -> u64 {
    const PRESENT_AND_EXCLUSIVE: u64 = 1 << 63 | 1 << 56;
    let page = region::page::size() as u64;
    let mut entries = vec![0; ((range.end - range.start) / page * 8) as usize];
    pagemap.read_exact_at(&mut entries, range.start / page * 8).unwrap();
    let entries = entries.as_chunks().0.iter().map(|&entry| u64::from_ne_bytes(entry));
    page * entries.filter(|entry| entry & PRESENT_AND_EXCLUSIVE == PRESENT_AND_EXCLUSIVE).count()
        as u64
}
