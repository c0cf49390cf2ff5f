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
