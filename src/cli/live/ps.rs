//! `hookspot ps`, which reads `/proc` and disturbs no JVM.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::cli::client::Process;
use crate::cli::output;
use crate::cli::table::TextTable;

/// The options of `java` whose value is the next argument.
const TAKE_A_VALUE: [&str; 14] = [
    "-cp",
    "-classpath",
    "--class-path",
    "-p",
    "--module-path",
    "--upgrade-module-path",
    "--add-modules",
    "--limit-modules",
    "--add-exports",
    "--add-opens",
    "--add-reads",
    "--patch-module",
    "--enable-native-access",
    "--source",
];

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    pid: u32,
    uid: u32,
    agent: bool,
    /// From the JDK's `release` file, if it has one.
    jvm_version: Option<String>,
    main: String,
}

pub fn run(args: Args) -> Result<()> {
    let row = |process: &Process| Row {
        pid: process.pid,
        uid: process.uid,
        agent: process.has_agent(),
        jvm_version: version(process),
        main: main_of(&process.arguments()).into(),
    };
    let jvms: Vec<_> = Process::jvms().iter().map(row).collect();
    if args.json {
        return output::print_json(&jvms);
    }
    let mut rows = vec![["PID", "UID", "JDK", "AGENT", "MAIN"].map(String::from)];
    for Row { pid, uid, agent, jvm_version, main } in jvms {
        let (version, agent) =
            (jvm_version.unwrap_or("-".into()), if agent { "yes" } else { "no" });
        rows.push([pid.to_string(), uid.to_string(), version, agent.into(), main]);
    }
    output::print(|out| TextTable::of(&rows).write(out))
}

fn version(process: &Process) -> Option<String> {
    // The library is in `lib/server`, or on JDK 8 in `jre/lib/amd64/server`.
    process.library()?.ancestors().skip(3).take(3).find_map(|home| {
        let path = process.reach(&home.join("release"));
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
        let text = io::read_to_string(file.take(1 << 16)).ok()?;
        let value = text.lines().find_map(|line| line.strip_prefix("JAVA_VERSION="))?;
        Some(value.trim_matches('"').into())
    })
}

/// The main class, jar or module, without the program's arguments, which may hold secrets.
fn main_of(arguments: &[String]) -> &str {
    let mut words = arguments.iter().map(String::as_str);
    let program = words.next().unwrap_or_default();
    while let Some(word) = words.next().filter(|_| Path::new(program).ends_with("java")) {
        if let Some(module) = word.strip_prefix("--module=") {
            return module;
        } else if TAKE_A_VALUE.contains(&word) {
            words.next();
        } else if !word.starts_with('-') {
            // An `@file` of arguments may name the class, and what follows is then the program's.
            return word;
        }
    }
    program
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_main_class_is_shown_and_its_arguments_are_not() {
        for (command, main) in [
            ("/jdk/bin/java -Xmx1g -cp a.jar:b com.example.Main --password x", "com.example.Main"),
            ("java --add-opens a/b=c -jar app.jar secret", "app.jar"),
            ("java -p mods -m shop/shop.Main secret", "shop/shop.Main"),
            ("java --module=shop secret", "shop"),
            ("java @arguments secret", "@arguments"),
            ("/opt/server secret", "/opt/server"),
        ] {
            let arguments: Vec<_> = command.split(' ').map(String::from).collect();
            assert_eq!(super::main_of(&arguments), main);
        }
    }
}
