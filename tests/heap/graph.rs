//! The graphs that `detail` keeps beside the recording. `tests/holders` checks what they say.

use hookspot::recording::Census;

use crate::common::{Jvm, releases, sample};
use crate::host::{has_holders, snapshot};
use crate::oracle::*;

fn full_gc(jvm: &mut Jvm) -> Census {
    let earlier = censuses(jvm).len();
    jvm.ask("gc");
    await_census(jvm, earlier, |_| true)
}

fn times(jvm: &Jvm) -> Vec<u64> {
    numbered_graphs(jvm).iter().map(|(_, graph)| graph.head.time_ms).collect()
}

#[test]
fn detail_says_whether_a_census_has_a_graph() {
    for jdk in sample(&[21]) {
        for (detail, has_graph) in [("classes", false), ("auto", false), ("refs", true)] {
            let mut jvm = zoo(&jdk, SERIAL, &format!("detail={detail},graph-at=off"), &[]);
            let summary = full_gc(&mut jvm).summary;
            assert_eq!(summary.graph_note, None);
            assert_eq!(times(&jvm).last(), has_graph.then_some(&summary.time_ms), "{detail}");
            snapshot(&jvm, &["--allow-pause", "--detail", "classes"]).success();
            assert_eq!(times(&jvm).last(), has_graph.then_some(&summary.time_ms), "{detail}");
        }
    }
}

#[test]
fn eight_snapshots_keep_their_graphs_with_the_first_and_the_latest() {
    for jdk in sample(&[21]) {
        let jvm = zoo(&jdk, G1, "graph-at=off", &[]);
        let take = |_| snapshot(&jvm, &["--detail", "refs"]).json()["time_ms"].as_u64().unwrap();
        let (taken, kept) = (Vec::from_iter((0..9).map(take)), times(&jvm));
        assert_eq!((kept.len(), kept[0], kept[7]), (8, taken[0], taken[8]));
        assert_graphs_are_within_their_censuses(&jvm);
    }
}

#[test]
fn a_census_says_why_the_disk_has_no_room_for_its_graph() {
    for jdk in sample(&[21]) {
        let mut jvm = zoo(&jdk, G1, "detail=holders,max-graph-size=64K", &[]);
        for _ in 0..2 {
            assert!(full_gc(&mut jvm).summary.graph_note.unwrap().contains("max-graph-size"));
        }
        let output = snapshot(&jvm, &["--detail", "holders"]);
        assert!(
            output.json()["graph_note"].as_str().unwrap().contains("max-graph-size"),
            "{output}"
        );
        assert!(!has_holders(&output) && times(&jvm).is_empty());
        jvm.finish().assert_quiet();
    }
}

#[test]
fn dead_objects_that_the_heap_takes_for_live_are_not_followed() {
    for jdk in releases(&[17, 21]) {
        let mut jvm = zoo(&jdk, G1, "detail=holders", &["-Xnoclassgc"]);
        let census = full_gc(&mut jvm);
        assert_zoo(&census, jdk.release);
        match jdk.release {
            17 => assert!(census.summary.graph_note.unwrap().contains("class unloading")),
            _ => assert_graphs_are_within_their_censuses(&jvm),
        }
    }
}
