//! The text that `why` prints, and its flags.

use crate::common::{self, hookspot};
use crate::leaks::leaking;

#[test]
fn the_text_marks_the_field_and_the_flags_narrow_it() {
    for jdk in common::sample(&[21]) {
        let Some(jvm) = leaking(&jdk, &["TwoCaches", "OneBuffer"], false) else { return };
        let subject = jvm.file("a.hkg");
        // The entries that the cache has evicted must not count.
        jvm.jcmd("GC.run");
        hookspot(["dump", &jvm.pid(), "-o", &subject]).success();
        let lines = |flags: &[&str]| -> Vec<String> {
            let output = hookspot([&["why", &*subject], flags].concat());
            let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
            output.success().lines().map(words).collect()
        };
        let has = |lines: &[String], start: &str, end: &str| {
            lines.iter().any(|line| line.starts_with(start) && line.ends_with(end))
        };

        let all = lines(&[]);
        assert!(has(&all, "1. ", "% TwoCaches.quotes"), "{all:#?}");
        assert!(has(&all, "* OneBuffer$Child.output -> ", "ByteArrayOutputStream"), "{all:#?}");
        assert!(has(&all, "", "% the rest"), "{all:#?}");

        let top = lines(&["--top", "1", "--depth", "2"]);
        assert!(!has(&top, "2. ", ""), "{top:#?}");
        assert!(has(&top, "4.6 MB [element]", "20,000 x TwoCaches$Quote"), "{top:#?}");

        let users = lines(&["--class", "User"]);
        assert!(has(&users, "1. ", "100% 3,000 kept by TwoCaches.users"), "{users:#?}");
        assert!(has(&lines(&["--class", "Absent"]), "No live object is of such a class", ""));
    }
}

#[test]
fn a_file_that_is_no_whole_graph_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let graph = include_bytes!("../fixtures/format-1.hkg");
    let newer = [&graph[..8], &[3], &graph[9..]].concat();
    for (contents, complaint) in [
        (&b"text"[..], "neither a hookspot graph nor a heap dump"),
        (&graph[..graph.len() / 2], "cut short"),
        (&newer, "use a newer hookspot"),
    ] {
        let file = folder.path().join("heap.hkg");
        std::fs::write(&file, contents).unwrap();
        let output = hookspot(["why", file.to_str().unwrap()]);
        assert!(output.failure().contains(complaint), "{output}");
    }
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let output =
        hookspot(["why", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.hkg")]);
    assert!(output.success().contains("in thread \"importer\\u{1b}[2J\""), "{output}");
    assert!(output.stdout.contains("NOTE: a note") && !output.stdout.contains('\x1b'), "{output}");
}
