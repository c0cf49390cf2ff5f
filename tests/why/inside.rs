//! `why --in`, and `why PID -o`.

use std::os::unix::fs::MetadataExt;

use serde_json::Value;

use crate::common::{self, hookspot};
use crate::keys::keyed;

fn sum(list: &Value, field: &str) -> u64 {
    list.as_array().unwrap().iter().map(|it| it[field].as_u64().unwrap()).sum()
}

#[test]
fn an_owner_of_a_kept_graph_is_opened_by_its_rank_or_its_title() {
    let Some(jdk) = common::jdk(21) else { return };
    let jvm = keyed(&jdk, false);
    let file = jvm.file("kept.hkg");
    let first = hookspot(["why", &jvm.pid(), "-o", &file]);
    assert!(first.success().contains(&format!("`hookspot why {file} --in 1`")), "{first}");
    assert_eq!(std::fs::metadata(&file).unwrap().mode() & 0o777, 0o600);

    let all = hookspot(["why", &file, "--json"]).json();
    let opened = hookspot(["why", &file, "--in", "ledger.PAGES", "--json"]).json();
    let (rank, owner) = (opened["rank"].as_u64().unwrap(), &opened["owner"]);
    let listed = &all["owners"][rank as usize - 1];
    assert_eq!(
        (&owner["key"], &owner["retained_bytes"]),
        (&listed["key"], &listed["retained_bytes"])
    );
    assert_eq!(owner["retained_bytes"], sum(&opened["classes"], "bytes"));
    assert_eq!(owner["retained_objects"], sum(&opened["classes"], "objects"));
    assert_eq!(
        (&opened["classes"][0]["class"], &opened["classes"][0]["objects"]),
        (&"byte[]".into(), &500.into())
    );
    assert_eq!(owner["parts"][0]["instances"], 500);
    // The tree has only the first of these.
    let referrers = opened["referrers"].as_array().unwrap().iter();
    let mut referrers = Vec::from_iter(referrers.map(|it| {
        (it["link"].as_str().unwrap(), it["references"].as_u64().unwrap(), it["is_to_top"] == true)
    }));
    referrers.sort_unstable();
    let expected = [
        ("Keyed$Ledger.pages", 1, true),
        ("Keyed$Watcher.page", 1, false),
        ("weak Reference.referent", 7, true),
    ];
    assert_eq!(referrers, expected);

    let text = hookspot(["why", &file, "--in", &rank.to_string(), "--top", "1"]);
    for wanted in
        ["Keyed$Ledger.pages\n", "500 x byte[]", "static Keyed.watchers", "thread \"reader\""]
    {
        assert!(text.success().contains(wanted), "no {wanted}: {text}");
    }
    for (wanted, complaint) in [
        ("Keyed.t", ["Keyed.tenants", "owners have \"Keyed.t\" in their titles"]),
        ("absent", ["Keyed.nodes", "no owner has \"absent\" in its title"]),
        ("999", ["no owner has the rank 999", "the ranks go from 1 to"]),
    ] {
        let output = hookspot(["why", &file, "--in", wanted]);
        assert!(complaint.iter().all(|it| output.failure().contains(it)), "{output}");
    }
    let refused = hookspot(["why", &file, "-o", &jvm.file("b.hkg")]);
    assert!(refused.failure().contains("-o keeps the graph of a running JVM"), "{refused}");
}

#[test]
fn every_owner_of_the_graphs_of_earlier_releases_opens() {
    for name in ["format-1.hkg", "format-2.hkg"] {
        let path = format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
        let all = hookspot(["why", &path, "--json"]).json();
        for (rank, owner) in (1..).zip(all["owners"].as_array().unwrap()) {
            let opened = hookspot(["why", &path, "--in", &format!("{rank}"), "--json"]).json();
            assert_eq!(owner["retained_bytes"], sum(&opened["classes"], "bytes"));
            assert!(
                !hookspot(["why", &path, "--in", &format!("{rank}")]).success().contains('\x1b')
            );
        }
    }
}
