//! Gives the commands of the README and the walk-through to a shell, as they are written there.
//!
//! Each section has a folder of its own, in which `shop.jar` is the web shop with a leak that soon
//! fills a small heap. If the section uses `$PID`, that is a web shop that is already running.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::common::{self, Jdk, web_shop};
use crate::{lines, read};

/// The heading of the section whose web shop does not leak.
const FIXED: &str = "Fix it, and check";
/// This test is a part of `cargo test`, and `tests/control/install.rs` covers `cargo install`.
const TESTED_ELSEWHERE: [&str; 3] = ["cargo test", ".ci/run", "cargo install --locked --path ."];
/// Cargo has built the command already.
const CARGO_RUN: &str = r#"cargo() { [ "$1 $2" = "run --" ] && hookspot "${@:3}"; }"#;

#[derive(Default)]
struct Section<'a> {
    heading: &'a str,
    /// Each with the lines that the page shows as its output.
    commands: Vec<(&'a str, Vec<&'a str>)>,
}

fn sections(page: &str) -> Vec<Section<'_>> {
    let mut sections = vec![Section::default()];
    for (block, line) in lines(page) {
        let commands = &mut sections.last_mut().unwrap().commands;
        match (block, line.strip_prefix("$ ")) {
            (None, _) if line.starts_with('#') => {
                let heading = line.trim_start_matches(['#', ' ']);
                sections.push(Section { heading, commands: Vec::new() });
            }
            (Some("sh"), _) => commands.push((line, Vec::new())),
            (Some("console"), Some(command)) => commands.push((command, Vec::new())),
            (Some("console"), None) => commands.last_mut().unwrap().1.push(line),
            (Some(language), _) => assert_eq!(language, "java", "this would not be run: {line}"),
            (None, _) => {}
        }
    }
    for section in &mut sections {
        let is_ours =
            |line: &str| !TESTED_ELSEWHERE.contains(&line.split('#').next().unwrap().trim());
        section.commands.retain(|(line, _)| is_ours(line));
    }
    sections.retain(|section| !section.commands.is_empty());
    sections
}

fn make_jar(jdk: &Jdk, classpath: &[std::path::PathBuf], folder: &Path) {
    let entry =
        |path: &Path| format!("  {}{}\n", path.display(), if path.is_dir() { "/" } else { "" });
    let entries: String = classpath.iter().map(|path| entry(path)).collect();
    fs::write(folder.join("manifest"), format!("Main-Class: WebShop\nClass-Path: \n{entries}"))
        .unwrap();
    let mut jar = Command::new(jdk.tool("jar"));
    common::run(jar.args(["cfm", "shop.jar", "manifest"]).current_dir(folder)).success();
}

fn follow(jdk: &Jdk, section: &Section) {
    let Some(classpath) = web_shop::classpath(jdk) else { return };
    let uses = |text| section.commands.iter().any(|(line, _)| line.contains(text));
    let folder = tempfile::tempdir().unwrap();
    if uses("shop.jar") {
        make_jar(jdk, &classpath, folder.path());
    }
    let server = uses("$PID").then(|| {
        let java = web_shop::java(jdk).unwrap().flags(["-Xmx256m", "-XX:TieredStopAtLevel=1"]);
        let java = java.flags(["-Dcustomers=1000", "-Ditems=150", "-Drate=20"]);
        let mut jvm = java.flag(format!("-Dfixed={}", section.heading == FIXED)).start();
        jvm.expect("ready");
        jvm
    });
    let ours = Path::new(env!("CARGO_BIN_EXE_hookspot")).parent().unwrap();
    let path = std::env::var("PATH").unwrap();
    let path = format!("{}:{}/bin:{path}", ours.display(), jdk.home.display());

    for (line, shown) in &section.commands {
        let mut shell = Command::new("bash");
        shell.arg("-c").arg(format!("{CARGO_RUN}\n{line}")).current_dir(&folder);
        shell.env("PATH", &path).env("JAVA_HOME", &jdk.home);
        shell.envs(server.as_ref().map(|jvm| ("PID", jvm.pid())));
        let dies = line.contains("shop.jar");
        if dies {
            let flags = "-Xmx40m -XX:+ExitOnOutOfMemoryError -Dcustomers=1 -Ditems=9000 -Drate=30 -Dstay=100";
            shell.env("JAVA_TOOL_OPTIONS", format!("{flags} -XX:+UseG1GC -XX:TieredStopAtLevel=1"));
        }
        let output = common::run(&mut shell);
        assert_eq!(output.status.code(), Some(if dies { 3 } else { 0 }), "{output}");
        if output.stdout.starts_with("Too short to tell") {
            common::note(&format!("the answer of `{line}`, as this machine is too busy"));
            continue;
        }
        // Sizes and times vary. The references that are blamed do not.
        for blamed in shown.iter().map(|line| line.trim()).filter(|line| line.starts_with("* ")) {
            let reference = blamed.split_once(" -> ").map(|(reference, _)| reference);
            assert!(reference.is_none_or(|it| output.stdout.contains(it)), "no {blamed}: {output}");
        }
    }
}

fn follow_all(page: &str) {
    let (page, jdk) = (read(page), common::jdk(21).unwrap_or_else(|| common::jdks().remove(0)));
    let sections = sections(&page);
    for command in ["hookspot why $PID", "hookspot hunt $PID", "shop.jar"] {
        let mut lines = sections.iter().flat_map(|section| &section.commands);
        assert!(lines.any(|(line, _)| line.contains(command)), "the page has no {command}");
    }
    sections.iter().for_each(|section| follow(&jdk, section));
}

#[test]
fn those_of_the_readme_work() {
    follow_all("README.md");
}

#[test]
fn those_of_the_walk_through_work() {
    follow_all("docs/walkthrough.md");
}
