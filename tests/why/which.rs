//! Which one? The names, splits and threads of owners, on a small program and on graphs of real servers.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::common::{self, hookspot};
use crate::{Answer, bytes, program, started};

/// The bytes of a block in `Tenants.java`.
const BLOCK: u64 = 10_016;

fn answer(file: &str, flags: &[&str]) -> Answer {
    Answer { json: hookspot([&["why", file, "--json"], flags].concat()).json(), jdk: 0 }
}

/// Those of the rows, which are checked to differ.
fn titles(text: &str) -> Vec<&str> {
    let rows = text.lines().filter(|line| line.get(2..4) == Some(". "));
    let titles = Vec::from_iter(rows.map(|line| &line[19..]));
    assert_eq!(BTreeSet::from_iter(&titles).len(), titles.len(), "{text}");
    titles
}

/// The names, instances and bytes of the owner's split by a field.
#[track_caller]
fn split<'a>(owner: &'a Value, by: &str) -> Vec<(&'a str, u64, u64)> {
    let split = owner["splits"].as_array().into_iter().flatten().find(|it| it["by"] == by);
    let shares = split.unwrap_or_else(|| panic!("{owner:#}"))["shares"].as_array().unwrap().iter();
    let share = |it: &'a Value| {
        (it["name"].as_str().unwrap(), it["instances"].as_u64().unwrap(), bytes(it))
    };
    shares.map(share).collect()
}

#[test]
fn a_graph_and_a_dump_say_which_index_and_which_thread() {
    for jdk in common::sample(&[8, 21]) {
        let jvm = started(program(&jdk, "Tenants", &[]).unwrap(), false);
        let [graph, plain, dump] = ["a.hkg", "plain.hkg", "a.hprof"].map(|name| jvm.file(name));
        hookspot(["dump", &jvm.pid(), "--names", "-o", &graph]).success();
        hookspot(["dump", &jvm.pid(), "-o", &plain]).success();
        jvm.jcmd(&format!("GC.heap_dump {dump}"));
        for file in [&graph, &dump] {
            let output = hookspot(["why", file, "--names"]);
            let expected = [
                "Tenants$Search.fieldCache",
                "Tenants$Segment.blocks in \"logs-east\"",
                "Tenants$Grouping.groups",
                "Tenants$Search.scrolls",
                "Tenants$Segment.blocks in \"logs-west\"",
                "Tenants$Search.results",
            ];
            assert_eq!(titles(output.success())[..6], expected, "{jdk} {output}");
            for line in [
                "by Tenants$Index.indexName: 600 in \"orders-big\" (6.0 MB), 200 in \"orders-small\" (2.0 MB)",
                "in use by thread \"query-7\", in Tenants.groupBy",
                "at Tenants.serve",
            ] {
                assert!(output.stdout.lines().any(|it| it.trim() == line), "{jdk} {line} {output}");
            }

            let answer = answer(file, &["--names"]);
            let [cache, east, groups, scrolls, west, results, ..] = answer.owners() else {
                panic!()
            };
            for (owner, blocks) in
                [(cache, 800), (east, 600), (groups, 500), (scrolls, 400), (west, 300)]
            {
                assert_eq!(bytes(owner) * 50 / (blocks * BLOCK), 50, "{jdk} {answer}");
            }
            let by_id = [("orders-small", 160, 160 * BLOCK), ("logs-east", 40, 40 * BLOCK)];
            let found = split(results, "Tenants$Query.indexId");
            assert_eq!(
                found.iter().map(|it| (it.0, it.1, it.2 / BLOCK * BLOCK)).collect::<Vec<_>>(),
                by_id
            );
            let stack = groups["threads_at_work"][0]["stack"].as_array().unwrap();
            let calls = [json!("Tenants.groupBy"), json!("Tenants.serve")];
            assert!(stack.windows(2).any(|it| it == calls), "{jdk} {groups:#}");
            assert!([cache, east, scrolls].iter().all(|it| it["threads_at_work"].is_null()));
        }
        let unnamed = [&plain, &dump].map(|file| hookspot(["why", file]));
        let [of_graph, of_dump] = [0, 1].map(|at| titles(unnamed[at].success())[..5].to_vec());
        assert_eq!(of_graph[0], "2 x java.util.ArrayList, held by Tenants$Segment.blocks");
        assert_eq!(of_graph, of_dump, "{jdk}");
    }
}

/// Each is from `hookspot dump --names` of an idle server on JDK 21, less the process's memory and the names
/// that were paths. The figures in the tests are the servers' own.
fn fixture(server: &str) -> String {
    format!("{}/tests/fixtures/{server}.hkg.xz", env!("CARGO_MANIFEST_DIR"))
}

#[track_caller]
fn assert_close(found: &[(&str, u64)], figures: &[(&str, u64)]) {
    let is_close =
        |(a, b): (&(&str, u64), &(&str, u64))| a.0 == b.0 && a.1.abs_diff(b.1) < b.1 / 10;
    assert!(found.len() == figures.len() && found.iter().zip(figures).all(is_close), "{found:?}");
}

fn sizes<'a>(owner: &'a Value, by: &str) -> Vec<(&'a str, u64)> {
    split(owner, by).into_iter().map(|it| (it.0, it.2)).collect()
}

/// OpenSearch 2.19.1, with no module but its transport. Three indices of two shards have had a `terms`
/// aggregation on a text field, and have open scrolls. Two more have not been refreshed. By `_cat/indices`.
#[test]
fn opensearchs_fielddata_scrolls_and_buffers_are_told_by_index() {
    let answer = answer(&fixture("opensearch"), &[]);
    let by = "org.opensearch.core.index.Index.name";
    let fielddata =
        answer.owner("org.opensearch.indices.fielddata.cache.IndicesFieldDataCache.cache");
    let figures = [("orders", 34_528_352), ("customers", 13_795_744), ("logs", 6_901_088)];
    assert_close(&sizes(fielddata, by), &figures);
    let scrolls = split(answer.owner("org.opensearch.search.SearchService.activeReaders"), by);
    let scrolls = Vec::from_iter(scrolls.iter().map(|it| (it.0, it.1)));
    assert_eq!(scrolls, [("customers", 150), ("logs", 60), ("orders", 30)]);

    for pages in ["bytePage", "longPage"] {
        answer.owner(&format!("org.opensearch.common.util.PageCacheRecycler.{pages}"));
    }

    let named = answer.owners().iter().filter(|it| it["name"].is_string());
    assert!(named.clone().all(|it| it["holder"].as_str().unwrap().ends_with(".indexingChain")));
    let buffers = Vec::from_iter(named.map(|it| (it["name"].as_str().unwrap(), bytes(it))));
    assert_close(&buffers, &[("logs-east", 11_644_808), ("logs-west", 4_649_732)]);
}

/// H2 2.1.214, with three tables in memory and an index on two. By `MEMORY_USED()` before and after each.
#[test]
fn h2s_tables_are_named_and_their_paths_are_short() {
    let answer = answer(&fixture("h2"), &[]);
    let found = answer.owners()[..4].iter().map(|it| (it["name"].as_str().unwrap(), bytes(it)));
    let figures = [
        ("ORDERS_DATA", 27_804_672),
        ("CUSTOMERS_DATA", 13_060_096),
        ("AUDIT_LOG_DATA", 7_114_752),
        ("ORDERS_REF", 1_319_936),
    ];
    assert_close(&Vec::from_iter(found), &figures);

    let [short, full] =
        [&[][..], &["--full-paths"]].map(|it| hookspot([&["why", &fixture("h2")], it].concat()));
    assert_eq!(titles(short.success()), titles(full.success()));
    let starts = |text: &str| text.matches("static Engine.DATABASES -> java.util.HashMap").count();
    assert!(starts(&short.stdout) <= 2 && starts(&full.stdout) >= 5, "{short} {full}");
    for sign in ["as in 1. -> org.h2.mvstore.MVStore", "more steps)", "--full-paths"] {
        assert!(short.stdout.contains(sign) && !full.stdout.contains(sign), "{sign} {short}");
    }
}

/// Spark 4.3.0 in local mode, after `CACHE TABLE` of two views. By `getRDDStorageInfo`.
#[test]
fn sparks_blocks_are_told_by_table() {
    let answer = answer(&fixture("spark"), &["--top", "1"]);
    let blocks = answer.owner("org.apache.spark.storage.memory.MemoryStore.entries");
    let figures =
        [("In-memory table orders", 60_527_344), ("In-memory table customers", 25_157_032)];
    assert_close(&sizes(blocks, "org.apache.spark.storage.RDDBlockId.rddId"), &figures);
}
