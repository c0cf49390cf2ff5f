//! `doctor --self-test`.

use crate::*;

fn doctor(jdk: &Jdk, arguments: &[&str]) -> common::Output {
    hookspot([&["doctor", jdk.home.to_str().unwrap(), "--self-test"], arguments].concat())
}

#[test]
fn it_passes_where_the_tables_fit() {
    for (jdk, collector) in common::releases(&[8, 27]).iter().zip(["Serial", "G1"]) {
        let report = doctor(jdk, &["--json", "--", &format!("-XX:+Use{collector}GC")]).json();
        let checks = report["self_test"].as_array().unwrap();
        assert!(checks.len() == 4 && checks.iter().all(|it| it["failure"].is_null()), "{report:#}");
    }
}

#[test]
fn it_fails_where_every_row_resolves_and_one_is_wrong() {
    let (jdk, dir) = (any_jdk(), tempfile::tempdir().unwrap());
    let [table, opt_in] =
        ["own.toml", "new.toml"].map(|it| dir.path().join(it).display().to_string());
    fs::write(&table, "[[hook]]\nname = 'root-region-objects'\nenabled = false\n").unwrap();
    let output = doctor(&jdk, &["--table", &table, "--opt-in", &opt_in, "--", "-XX:+UseG1GC"]);
    assert_has(output.failure(), "do not fit");
    assert_has(&output.stdout, "bytes of survivors were seen");
    assert!(!fs::exists(opt_in).unwrap());
}

#[test]
fn a_user_can_opt_in_to_a_jdk_that_no_table_covers() {
    let Some(jdk) = common::jdk(27) else { return };
    let (future, dir) = jdk.altered(|library| {
        let mut bytes = fs::read(library).unwrap();
        let at = bytes.windows(8).position(|it| it == b" JRE (27").unwrap();
        bytes[at + 6..at + 8].copy_from_slice(b"99");
        fs::write(library, bytes).unwrap();
    });
    assert_has(hookspot(["doctor", future.home.to_str().unwrap()]).failure(), "--self-test");

    let table = dir.path().join("99.toml").display().to_string();
    assert_has(doctor(&future, &["--opt-in", &table]).success(), "fit JDK 99");
    let mut jvm = planted(&future).agent(&format!("file=a.hks,table={table}")).args(["gc"]).start();
    jvm.finish().success();
    assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 1);
    assert_has(doctor(&future, &["--opt-in", &table]).failure(), "exists");
}
