//! The graph that the agent writes of a running JVM.

use std::os::unix::fs::PermissionsExt;

use hookspot::graph::GraphFile;

use crate::common::{self, Jvm, hookspot};
use crate::estate::{self, SECRET};

fn dump(jvm: &Jvm, flags: &[&str]) -> String {
    let path = jvm.file("a.hkg");
    hookspot([&["dump", &jvm.pid(), "-o", &path], flags].concat()).assert_quiet();
    path
}

#[test]
fn it_has_the_objects_that_jcmd_counts() {
    let layouts = [(25, "-XX:+UseCompactObjectHeaders"), (17, "-XX:ObjectAlignmentInBytes=32")];
    let layouts =
        layouts.into_iter().filter_map(|(release, flag)| Some((common::jdk(release)?, flag)));
    for (jdk, flag) in common::jdks().into_iter().map(|jdk| (jdk, "-Dplain")).chain(layouts) {
        let jvm = estate::start(&jdk, &["-XX:+UseG1GC", flag]);
        // Most of them are still young.
        let ours = estate::histogram(&GraphFile::open(dump(&jvm, &[])).unwrap());
        let mut theirs = estate::jcmd_histogram(&jvm);
        theirs.retain(|name, _| {
            name.starts_with("Estate$") && !name.contains("Lambda") || name == "[S"
        });
        assert!(theirs.len() > 12);
        theirs
            .iter()
            .for_each(|(name, row)| assert_eq!(ours.get(name), Some(row), "{jdk}: {name}"));
    }
}

#[test]
fn it_has_no_secrets_and_names_only_on_request() {
    for jdk in common::sample(&[8, 21]) {
        let jvm = estate::start(&jdk, &["-XX:+UseG1GC"]);
        for (flags, has_names) in [(&[][..], false), (&["--names"], true)] {
            let path = dump(&jvm, flags);
            let bytes = std::fs::read(&path).unwrap();
            let has = |text: &str| {
                let wide = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
                [text.as_bytes(), &wide]
                    .iter()
                    .any(|it| bytes.windows(it.len()).any(|at| at == *it))
            };
            assert!(
                has("keeper-1") && !has(SECRET) && !has("customer 1") && !has("shelf 1"),
                "{jdk}"
            );
            assert_eq!(has("dead-letters-Ω"), has_names, "{jdk}");
            assert_eq!(std::fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
            assert!(
                bytes.len() as u64 <= 8 * GraphFile::open(&path).unwrap().end.objects + 400_000
            );
        }
    }
}

#[test]
fn roots_and_buffers_say_what_they_are() {
    let wide = common::jdk(25).map(|jdk| (jdk, "-XX:-UseCompressedOops"));
    for (jdk, flag) in common::lts().into_iter().map(|jdk| (jdk, "-Dplain")).chain(wide) {
        let jvm = estate::start(&jdk, &["-XX:+UseG1GC", flag]);
        let answer = hookspot(["why", &jvm.pid(), "--json", "--top", "20"]).json();
        let has = |holder: &str, bytes: u64| {
            let mut owners = answer["owners"].as_array().unwrap().iter();
            let owner = owners.find(|owner| {
                let mut words = [&owner["holder"], &owner["path"][0]["link"]].into_iter();
                words.any(|it| it.as_str().is_some_and(|it| it.contains(holder)))
            });
            assert!(
                owner.is_some_and(|it| it["retained_bytes"].as_u64() >= Some(bytes)),
                "{jdk} {holder}: {answer:#}"
            );
        };
        has("a local variable of Estate.hold in thread \"keeper-1\"", 3_000_000);
        has("only soft references", 800_000);
        if jdk.release >= 21 {
            has("virtual thread", 200_000);
        }
        assert_eq!(answer["native_owners"][0]["native_bytes"], 1_234_567, "{jdk}");
        assert_eq!(answer["notes"], serde_json::json!([]), "{jdk}");
    }
}
