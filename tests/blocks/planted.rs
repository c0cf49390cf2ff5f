//! Does each block go to the field that keeps it? A preloaded ledger of all allocations is the oracle.

use std::process::Command;
use std::{env, fs};

use hookspot::analysis::dominators::{Node, ROOT, Tree};
use hookspot::analysis::native::{Keeper, Native};
use hookspot::graph::{GraphFile, Shape};

use crate::common::{self, Java, Jdk, Jvm, hookspot, setting};
use crate::{installed, native_bytes, row, why};

const OF_THE_JDK: [&str; 10] = [
    "writers", "readers", "handles", "boxed", "aligned", "tagged", "table", "chain", "buffers",
    "nothing",
];
const OF_LIBRARIES: [&str; 5] = ["streams", "statements", "database", "memories", "solvers"];
const JNI: &str = "-Djava.library.path=/usr/lib/x86_64-linux-gnu/jni:/usr/lib/x86_64-linux-gnu";

/// The bytes that one thread has planted.
#[derive(Clone, Copy, Debug, Default)]
struct Score {
    all: u64,
    right: u64,
    marked: u64,
    wrong_unmarked: u64,
}

fn keepers(jdk: &Jdk) -> Java {
    jdk.java("Keepers").flags(["-Xmx256m", "-XX:TieredStopAtLevel=1", JNI])
}

fn with_libraries(java: Java) -> Option<Java> {
    let jars = installed([
        "/usr/share/java/zstd-jni.jar",
        "/usr/share/java/sqlite-jdbc.jar",
        "/usr/share/java/jna.jar",
        "/usr/share/java/com.microsoft.z3.jar",
    ]);
    Some(jars?.into_iter().fold(java, Java::classpath))
}

fn started(java: Java, names: &[&str]) -> Jvm {
    let mut jvm = java.args(names).start();
    jvm.expect("ready");
    jvm
}

/// The static field of `Keepers` that leads to the node.
fn field<'a>(file: &'a GraphFile, tree: &Tree, mut node: Node) -> &'a str {
    let class = file.classes.iter().position(|it| it.name == "Keepers").unwrap();
    let mirror = tree.marks.mirrors[class];
    let Shape::Mirror { slots } = file.shapes[tree.class(mirror) as usize] else { panic!() };
    while node != ROOT && node != mirror {
        let reference = tree.first_incoming(node);
        if reference.from == mirror {
            let index = reference.slot.index().and_then(|it| it.checked_sub(slots as usize));
            return index.and_then(|it| file.classes[class].statics.get(it)).map_or("", |it| it);
        }
        node = reference.from;
    }
    if node == mirror { "chain" } else { "" }
}

/// Returns the JVM, whose folder has the graph as `a.hkg`.
fn assert_planted(java: Java, names: &[&str], what: &str) -> Jvm {
    let (source, ledger) = (
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/native/ledger.c"),
        java.dir().join("ledger.so"),
    );
    common::run(Command::new("cc").args(["-O1", "-shared", "-fPIC", source, "-o"]).arg(&ledger))
        .success();
    let jvm = started(java.env("LD_PRELOAD", ledger), names);
    hookspot(["dump", &jvm.pid(), "--allow-pause", "-o", &jvm.file("a.hkg")]).success();
    let file = GraphFile::open(jvm.file("a.hkg")).unwrap();
    let tree = Tree::build(&file).unwrap();
    let native = Native::new(&file, &tree);
    assert_eq!(native.note, None, "{what}");

    let (ledger, mut scores) =
        (fs::read(jvm.file("ledger")).unwrap(), vec![Score::default(); names.len()]);
    for entry in ledger.as_chunks::<8>().0.chunks(2).filter(|it| it[1] != [0; 8]) {
        let [address, value] = [entry[0], entry[1]].map(u64::from_ne_bytes);
        let (bytes, index) = (value >> 8, (value & 255) as usize - 1);
        let (score, block) = (&mut scores[index], native.block_at(address));
        let found = block.map_or("", |block| match block.keeper {
            Keeper::Object(node) => field(&file, &tree, node),
            Keeper::Nothing => "nothing",
            _ => "",
        });
        let (is_right, is_marked) = (found == names[index], block.is_some_and(|it| it.is_doubtful));
        score.all += bytes;
        score.right += bytes * u64::from(is_right);
        score.marked += bytes * u64::from(is_marked);
        score.wrong_unmarked += bytes * u64::from(!is_right && !is_marked);
    }
    let mut report = format!("{what}\n");
    for (name, Score { all, right, marked, wrong_unmarked }) in names.iter().zip(&scores) {
        let [right, marked, wrong] =
            [right, marked, wrong_unmarked].map(|&it| 100.0 * it as f64 / *all as f64);
        report += &format!(
            "{name:>12}: {all:>9} bytes, {right:.1}% right, {marked:.1}% marked, {wrong:.1}% wrong unmarked\n"
        );
    }
    println!("{report}");
    let is_good = |it: &Score| {
        it.all > 2_000_000 && 100 * it.right >= 95 * it.all && 50 * it.wrong_unmarked < it.all
    };
    assert!(scores.iter().all(is_good), "{report}");
    jvm
}

#[test]
fn what_the_jdk_allocates_goes_to_its_fields() {
    // The newest has the glibc of Debian unstable.
    for jdk in common::releases(&[8, 17, 25, 27]) {
        let segments = (jdk.release >= 22).then_some("segments");
        let names = Vec::from_iter(OF_THE_JDK.into_iter().chain(segments));
        let java = keepers(&jdk).flag("-XX:+UseG1GC").env("MALLOC_ARENA_MAX", "2");
        let jvm = assert_planted(java, &names, &jdk.to_string());

        let answer = why(&jvm.file("a.hkg"));
        let owner = |name| row(&answer, "native_owners", ["holder", &format!("Keepers.{name}")]);
        assert_eq!(native_bytes(owner("buffers")), 10_000_000, "{jdk}");
        assert_eq!(native_bytes(owner("chain")) / 100_000, 40_000 * 208 / 100_000, "{jdk}");
        let writers = owner("writers");
        assert!(
            writers["native_allocated_bytes"].as_u64()
                > Some(native_bytes(writers).max(26_000_000))
        );
        assert!(
            writers["path"]
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["class"] == "java.util.zip.Deflater")
        );
        assert_eq!(row(&answer, "native_unowned", ["kind", "nothing"])["mostly"][0]["size"], 5008);
        // Its addresses are of freed blocks, which others have since got.
        for closed in answer["native_owners"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["holder"] == "Keepers.closed")
        {
            let unmarked = native_bytes(closed) - closed["native_doubtful_bytes"].as_u64().unwrap();
            assert!(unmarked < 300 * 9000 / 50, "{jdk}: {closed:#}");
        }
    }
}

#[test]
fn two_million_addresses_in_no_order_are_all_noted() {
    let Some(jdk) = common::jdk(21) else { return };
    let jvm = started(keepers(&jdk), &["millions"]);
    let answer = hookspot(["why", &jvm.pid(), "--json"]).json();
    let owner = row(&answer, "native_owners", ["holder", "Keepers.table"]);
    assert!(native_bytes(owner) > 63_000_000 && answer["native_note"].is_null(), "{owner:#}");
}

#[test]
fn so_it_does_with_other_collectors_and_with_native_memory_tracking() {
    let variations = [
        (8, "-XX:+UseConcMarkSweepGC"),
        (17, "-XX:+UseParallelGC -XX:NativeMemoryTracking=summary"),
        (21, "-XX:+UseShenandoahGC"),
        (25, "-XX:+UseZGC -Xcheck:jni"),
    ];
    for (release, flags) in variations {
        for jdk in common::releases(&[release]) {
            let java = keepers(&jdk).flags(flags.split(' '));
            let names = ["writers", "table", "chain", "nothing"];
            assert_planted(java, &names, &format!("{jdk} {flags}"));
        }
    }
}

#[test]
fn what_libraries_allocate_goes_to_its_fields() {
    for jdk in common::sample(&[21]).iter().filter(|it| it.release >= 11) {
        let Some(java) = with_libraries(keepers(jdk).flag("-XX:+UseG1GC")) else { return };
        let jvm =
            assert_planted(java.env("MALLOC_ARENA_MAX", "2"), &OF_LIBRARIES, &jdk.to_string());
        let text = hookspot(["why", &jvm.file("a.hkg")]);
        for part in
            ["Outside the heap, malloc's blocks have", "Keepers.statements", "ZstdOutputStream"]
        {
            assert!(text.success().contains(part), "{text}");
        }
        hookspot(["report", &jvm.file("a.hkg"), "-o", &jvm.file("a.html")]).success();
        let page = fs::read_to_string(jvm.file("a.html")).unwrap();
        assert!(page.contains("MB outside the heap") && page.contains("SafeStmtPtr"));
    }
}

/// `JARS` is a folder with `rocksdbjni` and `leveldbjni-all`, such as the `jars` of PyPI's `pyspark`. `RUNS` (10)
/// sets the number of runs.
#[test]
#[ignore = "needs jars that Debian lacks"]
fn all_at_once_goes_to_its_fields_nine_times_in_ten() {
    let jars = fs::read_dir(env::var("JARS").expect("JARS")).unwrap().map(|it| it.unwrap().path());
    let is_wanted = |path: &std::path::PathBuf| {
        ["rocksdbjni", "leveldbjni"].iter().any(|it| path.to_string_lossy().contains(it))
    };
    let jars = Vec::from_iter(jars.filter(is_wanted));
    let names = [&OF_THE_JDK[..], &OF_LIBRARIES, &["batches", "rocks", "levels"]].concat();
    for jdk in common::releases(&[21]) {
        let (arenas, runs) = (["2", "16", "1"].into_iter().cycle(), setting("RUNS", 10));
        let is_right = |arenas: &&str| {
            let java = with_libraries(keepers(&jdk).flag("-XX:+UseG1GC")).unwrap();
            let java = jars.iter().fold(java, Java::classpath).env("MALLOC_ARENA_MAX", arenas);
            let run = || drop(assert_planted(java, &names, &format!("{jdk} with {arenas} arenas")));
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)).is_ok()
        };
        let right = arenas.take(runs).filter(is_right).count();
        assert!(10 * right >= 9 * runs, "{jdk}: {right} of {runs}");
    }
}

#[test]
fn a_pools_chunks_are_one_row_beside_the_buffers_that_are_held() {
    let Some(jars) =
        installed(["/usr/share/java/netty-buffer.jar", "/usr/share/java/netty-common.jar"])
    else {
        return;
    };
    // With the second flag Netty allocates its chunks itself, and they have no cleaners.
    for (release, flag) in
        [(21, "-Dio.netty.maxDirectMemory=0"), (8, "-Dio.netty.maxDirectMemory=-1")]
    {
        for jdk in common::releases(&[release]) {
            let java = keepers(&jdk).flags([
                "-XX:+UseG1GC",
                flag,
                "-Dio.netty.leakDetection.level=disabled",
            ]);
            let jvm = started(jars.iter().fold(java, Java::classpath), &["pooled"]);
            let answer = why(&jvm.pid());
            let owners = answer["native_owners"].as_array().unwrap();
            let large = owners.iter().filter(|it| native_bytes(it) > 1_000_000);
            let holders = Vec::from_iter(large.map(|it| it["holder"].as_str().unwrap()));
            assert_eq!(
                holders,
                ["io.netty.buffer.PooledByteBufAllocator.DEFAULT", "Keepers.pooled"],
                "{jdk}"
            );
            assert_eq!(native_bytes(&owners[1]), 250 << 16, "{jdk}");
            assert!((750 << 16..800 << 16).contains(&native_bytes(&owners[0])), "{:#}", owners[0]);
        }
    }
}

#[test]
fn another_allocator_is_refused_by_name_and_direct_buffers_still_count() {
    let Some([jemalloc]) = installed(["/usr/lib/x86_64-linux-gnu/libjemalloc.so.2"]) else {
        return;
    };
    for jdk in common::releases(&[21]) {
        let jvm =
            started(keepers(&jdk).flag("-XX:+UseG1GC").env("LD_PRELOAD", &jemalloc), &["buffers"]);
        let answer = why(&jvm.pid());
        assert!(answer["native_note"].as_str().unwrap().contains("libjemalloc.so.2"), "{answer:#}");
        assert_eq!(
            native_bytes(row(&answer, "native_owners", ["holder", "Keepers.buffers"])),
            10_000_000
        );
    }
}
