//! Heap dumps as people have them: packed, piped, old, foreign, or full of garbage.

use std::path::Path;
use std::process::Command;

use hookspot::graph::GraphFile;
use serde_json::Value;

use crate::common::{self, Output, hookspot};
use crate::estate::{self, convert, heap_dump, histogram, jcmd_histogram};

/// Runs a line of shell in that folder, with `hookspot` on its path.
fn shell(folder: &Path, line: &str) -> Output {
    let ours = Path::new(env!("CARGO_BIN_EXE_hookspot")).parent().unwrap();
    let path = format!("{}:{}", ours.display(), std::env::var("PATH").unwrap());
    common::run(Command::new("bash").args(["-ec", line]).env("PATH", path).current_dir(folder))
}

fn has_packers() -> bool {
    let lacking = ["xz", "zstd", "bzip2", "zip"].into_iter().find(|it| common::which(it).is_none());
    lacking.inspect(|tool| common::skip(&format!("packed dumps; install {tool}"))).is_none()
}

/// The dump of a JVM that has next to nothing in it, in a folder of its own.
fn small_dump() -> Option<common::Jvm> {
    let mut jvm = common::jdk(8).filter(|_| has_packers())?.java("Nested").start();
    jvm.expect("ready");
    heap_dump(&jvm, "", "a.hprof");
    Some(jvm)
}

#[test]
fn every_form_of_one_dump_gives_the_same_answer() {
    let Some(jvm) = small_dump() else { return };
    let run = |line: &str| shell(jvm.dir(), line);
    run("echo notes > README; gzip -1k a.hprof README; xz -0k a.hprof; zstd -qk a.hprof; bzip2 -1k a.hprof
         tar cf a.tar README a.hprof; tar cf nested.tar README.gz a.hprof.gz; gzip -1k a.tar; zstd -q a.tar
         zip -q1 a.zip README a.hprof; zip -q0 stored.zip a.hprof; cp a.hprof.xz no-ending
         (head -c 100000 a.hprof | zstd; tail -c +100001 a.hprof | zstd) > frames.zst
         hookspot export a.zip --format graph --hashes -o a.hkg; xz -0k a.hkg
         mkdir one packed; cp a.hprof a.hkg README one; cp a.tar.gz README.gz packed")
    .success();
    let files = "a.hprof.gz a.hprof.xz a.hprof.zst a.hprof.bz2 a.tar nested.tar a.tar.gz a.tar.zst a.zip \
                 stored.zip no-ending frames.zst a.hkg a.hkg.xz one packed";
    let answer = |line: &str| {
        let mut answer = run(line).json();
        answer["graph"].as_object_mut().unwrap().remove("hashes");
        answer
    };
    let (why, waste) =
        (answer("hookspot why a.hprof --json"), answer("hookspot waste a.hprof --json"));
    assert!(why.to_string().contains(r#"thread \"main\""#) && waste["findings"][0].is_object());
    for file in files.split_whitespace() {
        assert!(answer(&format!("hookspot why {file} --json")) == why, "{file}");
    }
    for line in [
        "hookspot waste a.tar.gz --json",
        "hookspot waste a.hkg.xz --json",
        "cat a.hprof | hookspot waste - --json",
        "cat a.zip | hookspot waste /dev/stdin --json",
        "hookspot waste - --json < a.hprof.zst",
        "hookspot waste <(cat a.hprof.gz) --json",
    ] {
        assert!(answer(line) == waste, "{line}");
    }
    let histo = run("hookspot histo a.hprof");
    for line in ["hookspot histo a.zip", "cat a.tar | hookspot histo -", "hookspot histo one"] {
        assert_eq!(run(line).success(), histo.success(), "{line}");
    }
    run("hookspot report one -o a.html; cat a.zip | hookspot report - -o b.html").success();
    assert!(
        run("hookspot export one --format hprof -o one/a.hprof").failure().contains("overwrite")
    );
}

#[test]
fn what_is_wrong_with_a_packed_dump_is_said() {
    let Some(jvm) = small_dump() else { return };
    let run = |line: &str| shell(jvm.dir(), line);
    run("cp a.hprof b.hprof; zip -q1 two.zip a.hprof b.hprof; tar czf two.tgz a.hprof b.hprof
         echo notes > README; zip -q none.zip README; mkdir empty two; mv b.hprof two; cp a.hprof two
         xz -0k a.hprof; zstd -qk a.hprof; tar czf a.tgz a.hprof; zip -q0 a.zip a.hprof
         for file in a.hprof.xz a.hprof.zst a.tgz a.zip; do head -c $(($(stat -c %s $file) * 9 / 10)) $file > cut-$file; done
         LC_ALL=C sed 's/Nested.java/Nested.lava/' a.zip > changed.zip
         printf '\\0\\022portable heap dump\\0\\0\\0\\6' > a.phd; gzip -k a.phd
         printf 'JAVA PROFILE 1.0.3\\0\\0\\0\\0\\4' > android.hprof
         truncate -s 40G huge; tar cSf huge.tar huge; rm huge")
    .success();
    for (file, why) in [
        ("two.zip", "it has 2 heap dumps: a.hprof, b.hprof; unpack the one"),
        ("two.tgz", "it has 2 heap dumps: a.hprof, b.hprof; unpack the one"),
        ("two", "it has 2 heap dumps: a.hprof, b.hprof; name one"),
        ("none.zip", "neither a hookspot graph nor a heap dump"),
        ("empty", "the folder has no heap dump"),
        ("changed.zip", "cannot be unpacked"),
        ("cut-a.zip", "cannot be unpacked"),
        ("a.phd", "OpenJ9 or IBM Java; open it in Eclipse MAT"),
        ("a.phd.gz", "OpenJ9"),
        ("android.hprof", "Android (HPROF 1.0.3); open it in Android Studio"),
        ("huge.tar", "it unpacks to more than 17."),
        ("<(yes)", "neither a hookspot graph nor a heap dump"),
    ] {
        let output = run(&format!("hookspot why {file}"));
        assert!(output.failure().contains(why), "{output}");
    }
    for file in ["cut-a.hprof.xz", "cut-a.hprof.zst", "cut-a.tgz"] {
        let output = run(&format!("hookspot why {file}"));
        let said = format!("{}{}", output.stdout, output.stderr);
        assert!(said.contains("is cut short") || said.contains("ends before"), "{output}");
    }
}

#[test]
fn the_dump_of_the_old_profiler_has_the_sizes_of_the_jvms_own() {
    let Some(jdk) = common::jdk(8) else { return };
    let mut jvm = estate::start(&jdk, &["-agentlib:hprof=heap=dump,format=b,file=old.hprof"]);
    let (mut theirs, own) = (jcmd_histogram(&jvm), heap_dump(&jvm, "", "own.hprof"));
    jvm.finish();
    let old = jvm.file("old.hprof");
    let graph = GraphFile::open(convert(&old, &[])).unwrap();
    assert!(graph.end.notes.len() == 1 && graph.end.notes[0].contains("sizes assume"));
    // It is written at the exit, when the threads have gone with what they kept.
    theirs.retain(|name, _| name.contains("Estate$") && !name.contains("Lambda"));
    let ours = histogram(&graph);
    let same = theirs.iter().filter(|&(name, row)| ours.get(name) == Some(row));
    assert!(same.count() + 3 >= theirs.len() && theirs.len() > 12, "{theirs:?}\n{ours:?}");
    let ledger = |dump: &str| {
        let answer = hookspot(["why", dump, "--json"]).json();
        let mut owners = answer["owners"].as_array().unwrap().iter();
        let owner = owners.find(|it| it["key"].as_str().unwrap().contains("ledger")).unwrap();
        owner["retained_bytes"].as_u64().unwrap()
    };
    // Its table ends with the bucket of the last key.
    assert_eq!(ledger(&old) + 4 * (65_536 - 41_000), ledger(&own));

    let export = jvm.file("export.hprof");
    hookspot(["export", &old, "--format", "hprof", "-o", &export]).success();
    assert_eq!(ledger(&export), ledger(&old));
}

#[test]
fn garbage_is_not_called_live() {
    let Some(jdk) = common::jdk(21) else { return };
    let java = jdk.java("Wasteful").flags(["-Xms300m", "-Xmn250m", "-XX:+UseSerialGC"]);
    let mut jvm = java.flag("-XX:TieredStopAtLevel=1").start();
    jvm.expect("ready");
    ["slab", "tags", "readings"].iter().for_each(|plant| _ = jvm.ask(plant));
    let [all, live] =
        [("-all", "all.hprof"), ("", "live.hprof")].map(|it| heap_dump(&jvm, it.0, it.1));
    let [answer, truth] = [&all, &live].map(|dump| hookspot(["why", dump, "--json"]).json());
    let number = |answer: &Value, name: &str| answer[name].as_u64().unwrap();
    let (reachable, unreached) =
        (number(&answer, "reachable_bytes"), number(&answer, "unreached_bytes"));
    assert!(
        reachable.abs_diff(number(&truth, "live_bytes")) < reachable / 50 && unreached > 20 << 20
    );
    assert_eq!(reachable + unreached, number(&answer, "live_bytes"));

    let [reachable, unreached] = [reachable, unreached].map(hookspot::units::size);
    for command in ["why", "waste"] {
        let output = hookspot([command, &all]);
        let heading = output.success().lines().nth(1).unwrap();
        assert!(heading.starts_with(&format!("{reachable} live in ")), "{output}");
        assert!(heading.ends_with(&format!(", and {unreached} that no root reaches")), "{output}");
    }
    let report = hookspot(["report", &all, "-o", "-"]);
    assert!(report.success().contains(&format!(r#"["Live heap","{reachable}""#)));
}

#[test]
fn an_exported_reference_has_all_its_fields() {
    let Some(jdk) = common::jdk(21) else { return };
    let jvm = estate::start(&jdk, &["-XX:+UseG1GC"]);
    let [graph, export] = ["a.hkg", "export.hprof"].map(|name| jvm.file(name));
    hookspot(["dump", &jvm.pid(), "-o", &graph]).success();
    hookspot(["export", &graph, "--format", "hprof", "-o", &export]).success();
    let [ours, theirs] = [export, heap_dump(&jvm, "", "own.hprof")].map(|dump| {
        let graph = GraphFile::open(convert(&dump, &[])).unwrap();
        let id =
            graph.classes.iter().position(|it| it.name == "java.lang.ref.WeakReference").unwrap();
        let mut fields = Vec::from_iter(graph.classes[id].fields.iter().map(|it| it.name.clone()));
        fields.sort();
        (fields, graph.shapes[id])
    });
    assert_eq!(ours, theirs);
}
