//! What cannot work gives one line, and the program runs on.

use std::process::Command;

use crate::*;

#[test]
fn each_failure_at_start_is_one_line_and_fatal_only_with_strict() {
    let missing = "[[hook]]\nname = 'x'\nprobe = 'heap'\nfunction = 'No::such_function'\n";
    let files = [
        ("missing.toml", missing),
        ("typo.toml", "[[hook]]\nname = 'x'\nfuncton = 'JVM_GC'\n"),
        ("config.toml", "# Comment\nfile = 'a.hks'\ndetail = 'most'\n"),
    ];
    for (options, cause) in [
        ("colour=red", "option `colour`: no such option"),
        ("probes=heap,marking", "write probes=heap+marking"),
        ("interval=soon", "option `interval`: \"soon\" is no length of time"),
        ("config=config.toml", "config.toml:3: `detail`: unknown detail"),
        ("config=absent.toml", "cannot read the config file"),
        ("table=typo.toml", "typo.toml:3: `functon`"),
        ("table=missing.toml", "heap probe is off: hook x: no symbol matches `No::such_function`"),
        ("probes=heap+marking,file=/proc/none/a.hks", "cannot write /proc/none/a.hks"),
    ] {
        for strict in ["", ",strict"] {
            let start = std::time::SystemTime::now();
            let java = planted(&any_jdk()).agent(&format!("{options}{strict}")).args(["gc"]);
            let mut jvm =
                files.iter().fold(java, |java, (name, text)| java.with_file(name, text)).start();
            let output = jvm.finish();
            assert_eq!(output.stderr.lines().count(), 1, "{output}");
            assert_has(output.complaints()[0], cause);
            let expected = if strict.is_empty() { (Some(0), "ready\n") } else { (Some(1), "") };
            assert_eq!((output.status.code(), &*output.stdout), expected, "{output}");
            assert_eq!(recordings_in(&jvm), [""; 0]);
            // The socket of a JVM that was killed earlier may have the same pid.
            let is_its = |file: fs::DirEntry| {
                let name = file.file_name().to_string_lossy().into_owned();
                name.starts_with(".hookspot-")
                    && name.ends_with(&format!("-{}", jvm.id()))
                    && file.metadata().and_then(|it| it.modified()).is_ok_and(|it| it > start)
            };
            assert!(!fs::read_dir("/tmp").unwrap().flatten().any(is_its));
        }
    }
}

/// Makes a JDK 21 call itself another release.
fn renumber(library: &std::path::Path, release: &str) {
    let mut bytes = fs::read(library).unwrap();
    let places: Vec<_> = memchr::memmem::find_iter(&bytes, b" JRE (21").collect();
    assert!(!places.is_empty());
    places.iter().for_each(|at| bytes[at + 6..at + 8].copy_from_slice(release.as_bytes()));
    fs::write(library, bytes).unwrap();
}

#[test]
fn a_release_without_a_table_is_refused_and_an_untested_one_is_marked() {
    let Some(jdk) = common::jdk(21) else { return };
    let (future, _dir) = jdk.altered(|library| renumber(library, "99"));
    let home = future.home.to_str().unwrap();
    let future = || planted(&future).flag("-Xshare:off");
    let output = future().agent("").args(["gc"]).start().finish();
    assert_eq!((output.success(), output.complaints().len()), ("ready\n", 1));
    assert_has(&output.stderr, "no hook table covers JDK 99");
    assert_has(hookspot(["doctor", home]).failure(), "--table FILE");

    let jvm = ready(future());
    assert_has(hookspot(["attach", &jvm.pid()]).failure(), "--table FILE");
    let table = jvm.file("own.toml");
    fs::write(&table, "[[release]]\nname = 'Mine'\njdk = 99\n").unwrap();
    assert_has(
        &command("attach", &jvm, &["--probes", "none", "--table", &table]),
        "Mine (untested",
    );
}

#[test]
fn without_symbols_the_agent_and_doctor_say_what_to_install() {
    let Some(jdk) = common::jdk(21) else { return };
    let (stripped, _dir) =
        jdk.altered(|it| common::run(Command::new("strip").arg(it)).assert_quiet());
    let output = planted(&stripped).agent("").args(["gc"]).start().finish();
    assert_eq!((output.success(), output.complaints().len()), ("ready\n", 1));
    assert_has(&output.stderr, "apt install openjdk-21-dbg");
    let home = stripped.home.to_str().unwrap();
    let doctor = hookspot(["doctor", home]);
    assert_has(doctor.failure(), "no probe works");
    assert_has(&doctor.stdout, "apt install openjdk-21-dbg");

    let symbols = jdk.libjvm().display().to_string();
    let mut jvm =
        planted(&stripped).agent(&format!("file=a.hks,symbols={symbols}")).args(["gc"]).start();
    jvm.finish().assert_quiet();
    assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 1);

    // Following the advice must not take a restart.
    let jvm = ready(planted(&stripped));
    assert_has(hookspot(["snapshot", &jvm.pid()]).failure(), "apt install openjdk-21-dbg");
    command("attach", &jvm, &["--symbols", &symbols]);
    assert_has(&command("snapshot", &jvm, &[]), "Planted$Seed");
}

#[test]
fn on_other_collectors_heap_is_refused_and_the_rest_works() {
    let table = "[[hook]]\nname = 'gc'\nfunction = 'JVM_GC'\n";
    for (release, collector, name) in
        [(11, "Z", "ZGC"), (17, "Epsilon", "Epsilon"), (25, "Epsilon", "Epsilon")]
    {
        for jdk in common::releases(&[release]) {
            let flags =
                ["-XX:+UnlockExperimentalVMOptions".into(), format!("-XX:+Use{collector}GC")];
            let doctor =
                ["doctor", jdk.home.to_str().unwrap(), "--json", "--", &flags[0], &flags[1]];
            let diagnosis = hookspot(doctor).json();
            assert_has(named(&diagnosis["probes"], "heap")["reason"].as_str().unwrap(), name);
            assert_eq!(named(&diagnosis["probes"], "compiles")["works"], true);

            let java = planted_on(&jdk, collector).with_file("own.toml", table);
            let mut jvm = ready(java.agent("probes=heap+compiles,table=own.toml"));
            jvm.ask("gc");
            let status = json("status", &jvm, &[]);
            assert_eq!(status["collector"], name);
            assert_has(named(&status["probes"], "heap")["reason"].as_str().unwrap(), name);
            assert_has(hookspot(["snapshot", &jvm.pid()]).failure(), name);
            let hooks = json("hooks", &jvm, &[]);
            assert_eq!(named(&hooks["hooks"], "gc")["hits"], 1);
            let is_compiling =
                |it: &Value| it["probe"] == "compiles" && it["hits"].as_u64() > Some(0);
            assert!(hooks["hooks"].as_array().unwrap().iter().any(is_compiling), "{hooks}");
            let output = jvm.finish();
            assert!(output.status.success() && output.complaints().len() == 1, "{output}");
        }
    }
}

#[test]
fn an_attach_that_fails_tells_the_client_and_leaves_nothing() {
    let mut jvm = ready(planted(&any_jdk()));
    let output = hookspot(["attach", &jvm.pid(), "--file", "/proc/none/a.hks"]);
    assert_has(output.failure(), "cannot write /proc/none/a.hks");
    assert_eq!(agent_threads(jvm.id()), [""; 0]);
    assert_has(hookspot(["attach", &jvm.pid(), "--probes", "hep"]).failure(), "no probe is called");

    let load = format!("JVMTI.agent_load {} \"strict,colour=red\"", common::agent_path().display());
    assert_has(&jvm.jcmd(&load), "return code: -1");
    command("snapshot", &jvm, &[]);
    let output = jvm.finish();
    assert!(output.status.success() && output.complaints().len() == 1, "{output}");
}

#[test]
fn a_row_that_matches_nothing_is_an_error() {
    let wrong = "[[value]]\nname = 'compiles-capacty'\nvalue = 1\n\
        [[symbol]]\nname = 'jit-clok'\nsymbol = 'JVM_GC'\n\
        [[toggle]]\nname = 'mien'\nduring = 'full-gc'\narmed = true\n\
        [[hook]]\nname = 'compiles-stael'\nenabled = false\n\
        [[hook]]\nname = 'gc'\nfunction = 'JVM_GC'\nprobe = 'haep'\n";
    // The built-in rows of these names are all for other JDKs.
    let right = "[[symbol]]\nname = 'compiles-inlined-bytes'\nsymbol = 'JVM_GC'\n\
        [[value]]\nname = 'compiles-inlined-bytes'\nvalue = 4\njdk = 8\n";
    let jdk = any_jdk();
    let java = |table| planted(&jdk).with_file("own.toml", table).args(["gc"]);
    java(right).agent("table=own.toml,strict").start().finish().assert_quiet();

    let mut jvm = java(wrong).agent("table=own.toml,file=a.hks").start();
    let output = jvm.finish();
    assert_eq!((output.success(), output.complaints().len()), ("ready\n", 5));
    assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 1);
    let strict = java(wrong).agent("table=own.toml,strict").start().finish();
    let doctor = hookspot(["doctor", jdk.home.to_str().unwrap(), "--table", &jvm.file("own.toml")]);
    for name in ["compiles-capacty", "jit-clok", "mien", "compiles-stael", "haep"] {
        for text in [&output.stderr, strict.failure(), doctor.failure()] {
            assert_has(text, name);
        }
    }
}
