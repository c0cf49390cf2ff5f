//! Hook tables: reading, choosing rows, and the table of what is supported.

mod common;

use hookspot::table::{Arch, Collector, Error, Kind, Table, Target, Value};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SAMPLE: &str = r#"# A sample.
[[hook]]
name = "area"
jdk = "8-11"
collector = ["G1", "Serial"]
vtable = "Square"
function = "{vtable}::area"
action = "time"

[[hook]]
name = "area"
jdk = "12+"
flags = { Fast = true }
function = "area"
"#;

fn target(version: u32, collector: Collector, flags: &[&str]) -> Target {
    let mut target = Target::default();
    (target.version, target.collector) = (version, Some(collector));
    target.flags = flags.iter().map(|&flag| flag.into()).collect();
    target
}

fn kinds(table: &Table, target: &Target) -> Vec<Kind> {
    table.select(target).hooks().iter().map(|row| row.kind()).collect()
}

#[test]
fn rows_are_chosen_by_release_collector_and_flags() {
    let table = Table::parse("a.toml", SAMPLE).unwrap();
    assert_eq!(table.flags(), ["Fast"]);
    assert_eq!(kinds(&table, &target(11, Collector::G1, &[])), [Kind::Vtable]);
    assert_eq!(kinds(&table, &target(11, Collector::Parallel, &[])), []);
    assert_eq!(kinds(&table, &target(12, Collector::G1, &[])), []);
    assert_eq!(kinds(&table, &target(99, Collector::Z, &["Fast"])), [Kind::Detour]);
}

#[test]
fn rows_are_chosen_by_processor() {
    let row = |arch, value| format!("[[value]]\nname = 'a'\narch = {arch}\nvalue = {value}\n");
    let (x86, arm) = (row("'X86_64'", 1), row("[' arm64']", 2));
    let table = Table::parse("a.toml", &format!("{x86}{arm}{SAMPLE}")).unwrap();
    for (arch, value) in [(Arch::X86_64, 1), (Arch::Aarch64, 2)] {
        let mut target = target(11, Collector::G1, &[]);
        target.arch = arch;
        assert_eq!(table.select(&target).value("a"), Some(&Value::Integer(value)));
        assert_eq!(kinds(&table, &target), [Kind::Vtable]);
    }
    assert_eq!(Target::default().arch.to_string(), hookspot::arch::NAME);
    let error = |text: &str| Table::parse("a.toml", text).unwrap_err().to_string();
    assert!(error(&(x86 + &row("['aarch64', 'amd64']", 3))).contains("applies to the same VM"));
    assert!(error(&row("'arm'", 1)).starts_with("a.toml:3: `arch`: unknown variant `arm`"));
}

#[test]
fn on_aarch64_only_the_releases_that_were_run_there_are_covered() {
    let table = Table::built_in();
    let is_covered = |&version: &u32| {
        let mut target = target(version, Collector::G1, &[]);
        target.arch = Arch::Aarch64;
        table.select(&target).release().is_some()
    };
    assert_eq!(Vec::from_iter((7..40).filter(is_covered)), [17, 21, 25]);
}

#[test]
fn a_later_table_replaces_and_removes_rows_only_where_it_applies() {
    let mut table = Table::built_in();
    let own = "[[hook]]\nname = 'full-end'\njdk = 21\nenabled = false\n\
               [[value]]\nname = 'gate-mask'\njdk = 21\nvalue = 1\n[[release]]\nname = 'new'\njdk = 99";
    table.overlay(Table::parse("own.toml", own).unwrap());
    for (version, has_hook, mask) in [(21, false, 1), (25, true, 255), (99, true, 255)] {
        let rows = table.select(&target(version, Collector::G1, &[]));
        assert_eq!(rows.hooks().iter().any(|row| row.name == "full-end"), has_hook);
        assert_eq!(rows.value("gate-mask"), Some(&Value::Integer(mask)));
        assert!(rows.release().is_some());
    }
}

#[test]
fn the_built_in_tables_cover_8_to_27_and_no_other() {
    let table = Table::built_in();
    for version in 7..=29 {
        for collector in [Collector::G1, Collector::Serial, Collector::Parallel] {
            let rows = table.select(&target(version, collector, &[]));
            let untested = matches!(version, 12..=16 | 18 | 19);
            let expected = (8..=27).contains(&version).then_some(!untested);
            assert_eq!(rows.release().map(|row| row.tested), expected, "{version}");
            let has =
                |actions: &[&str]| rows.hooks().iter().any(|row| actions.contains(&&*row.action));
            let whole = has(&["full-start"])
                && has(&["full-end"])
                && has(&["count-object", "count-marked"]);
            assert!(whole || expected.is_none(), "{version} {collector}");
        }
    }
}

#[test]
fn a_file_as_people_save_it_reads_the_same() {
    let rows = |text: &str| {
        let table = Table::parse("a.toml", text).unwrap();
        table.select(&target(8, Collector::G1, &[])).hooks().to_vec()
    };
    let typed = SAMPLE
        .replace("\"G1\"", "\" g1\"")
        .replace("\"time\"", "\"Time\"")
        .replace("8-11", "8 - 11");
    let saved = format!("\u{feff}{}", typed.replace('\n', " \r\n\r\n"));
    assert_eq!(rows(&saved), rows(SAMPLE));
}

#[test]
fn a_mistake_is_reported_with_file_line_and_key() {
    for (good, bad, expected) in [
        ("\"8-11\"", "\"11-8\"", "a.toml:4: `jdk`: \"11-8\" is no range"),
        ("\"Serial\"", "\"Cereal\"", "a.toml:5: `collector`: unknown variant `Cereal`"),
        ("vtable =", "vtabel =", "a.toml:6: `vtabel`: unknown field"),
        ("\"time\"", "\"print\"", "a.toml:8: `action`: unknown action \"print\""),
        ("action = \"time\"", "argument = 6", "a.toml:8: `argument`: must be under 6"),
        ("\"12+\"", "\"11+\"", "a.toml:11: `name`: the row on line 2 has this name"),
        (
            "function = \"area\"",
            "",
            "a.toml:10: `function`: a hook of kind \"detour\" needs a function",
        ),
        ("true }", "true", "a.toml:1"),
    ] {
        let error = Table::parse("a.toml", &SAMPLE.replace(good, bad)).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
    let endless = Table::load("/dev/zero").unwrap_err().to_string();
    assert!(endless.contains("not a regular file"), "{endless}");
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(1 << 36).unwrap();
    let huge = Table::load(huge.path()).unwrap_err().to_string();
    assert!(huge.contains("1048576 bytes at most"), "{huge}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn a_range_applies_to_its_releases_alone(first in 0..40u32, length in 0..9u32, version in 0..50u32) {
        let last = first + length;
        for (range, expected) in [
            (format!("{first}"), version == first),
            (format!("'{first}-{last}'"), (first..=last).contains(&version)),
            (format!("'{first}+'"), version >= first),
        ] {
            let table = Table::parse("a.toml", &format!("[[release]]\nname = 'r'\njdk = {range}")).unwrap();
            prop_assert_eq!(table.select(&target(version, Collector::G1, &[])).release().is_some(), expected);
        }
    }

    #[test]
    fn damage_gives_a_table_or_a_line_of_the_file(at in 0..SAMPLE.len(), cut in 0..12usize, text in "[\\PC\n]{0,6}") {
        let damaged = format!("{}{text}{}", &SAMPLE[..at], SAMPLE.get(at + cut..).unwrap_or_default());
        match Table::parse("a.toml", &damaged) {
            Err(Error::Parse(error)) => prop_assert!((1..=damaged.lines().count() + 1).contains(&error.line)),
            other => prop_assert!(other.is_ok()),
        }
    }
}

/// Each row of the first table in `docs/support.md` is a range of JDKs and a list of collectors, and
/// each further column a probe. `doctor` must agree with every cell that can be run here.
#[test]
fn the_table_of_what_is_supported_is_true() {
    let (x86, arm) = include_str!("../docs/support.md").split_once("## aarch64").unwrap();
    let page = if common::emulated().is_some() { arm } else { x86 };
    let lines = page.lines().skip_while(|line| !line.starts_with('|'));
    let cells =
        |line: &'static str| line.trim_matches('|').split('|').map(str::trim).collect::<Vec<_>>();
    let table: Vec<_> = lines.take_while(|line| line.starts_with('|')).map(cells).collect();
    let probes: Vec<_> = table[0][2..].iter().map(|name| name.trim_matches('`')).collect();

    for jdk in common::jdks() {
        for collector in ["G1", "Serial", "Parallel", "CMS", "ZGC", "Shenandoah", "Epsilon"] {
            let flag = format!(
                "-XX:+Use{}GC",
                collector.replace("CMS", "ConcMarkSweep").replace("GC", "")
            );
            let flags = ["-XX:+UnlockExperimentalVMOptions", "-Xmx64m", &flag];
            let mut java = std::process::Command::new(jdk.tool("java"));
            let version = common::run(java.args(flags).arg("-version"));
            if !version.status.success() || version.stderr.contains("Ignoring option") {
                continue;
            }
            let is_for_it = |row: &&Vec<&str>| {
                let mut ranges = row[0].split(", ").map(|range| range.replace(" to ", "-"));
                ranges.any(|range| {
                    range.parse::<hookspot::table::Versions>().unwrap().contains(jdk.release)
                }) && row[1].split(", ").any(|name| name == collector)
            };
            let row = table[2..]
                .iter()
                .find(is_for_it)
                .unwrap_or_else(|| panic!("no row for {jdk} {collector}"));

            let java = jdk.tool("java");
            let home = common::emulated().map_or(&jdk.home, |_| &java).to_str().unwrap();
            let report =
                common::hookspot([&["doctor", home, "--json", "--"], &flags[..]].concat()).json();
            let report = report["probes"].as_array().unwrap();
            let found = |name: &&str| {
                let probe = report.iter().find(|probe| probe["name"] == *name).unwrap();
                match (probe["works"] == true, probe["needs_pause"] == true) {
                    (false, _) => "no",
                    (true, true) if *name == "heap" => "full GC",
                    (true, _) => "yes",
                }
            };
            assert_eq!(
                probes.iter().map(found).collect::<Vec<_>>(),
                row[2..],
                "{jdk} {collector}: {report:#?}"
            );
            assert_eq!(report.len(), probes.len());
            assert!(report.iter().all(|probe| probe["works"] == false || probe["hooks"] != 0));
        }
    }
}
