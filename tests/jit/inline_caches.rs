use std::fs;

use serde_json::json;

use crate::common::{self, hookspot};
use crate::{FILE, KNOWN_SITES, events, finished, lines, with_probes};

const CALLER: &str = "JitSubject::site(LJitSubject$Shape;I)I";

#[test]
fn equals_the_jdks_own_log() {
    for jdk in common::jdks().iter().filter(|jdk| jdk.release >= 23) {
        let java =
            with_probes(jdk, "inline-caches").args(["square", "library", "unload", "circle"]);
        let (jvm, _) =
            finished(java.flags(["-Xbatch", "-Xlog:inlinecache=trace:file=ic.log:none"]));
        let log = fs::read_to_string(jvm.file("ic.log")).unwrap();
        let ours = lines(&["inline-caches", &jvm.file(FILE)]);
        let ours = ours
            .iter()
            .map(|line| &line[line.find(' ').unwrap() + 1..line.find(" (caller ").unwrap()]);
        // The collector's threads clean sites side by side.
        let (mut ours, mut log): (Vec<_>, Vec<_>) = (ours.collect(), log.lines().collect());
        ours.sort();
        log.sort();
        ours.iter().zip(&log).for_each(|(ours, log)| assert_eq!(ours, log, "{jdk}"));
        assert_eq!(ours.len(), log.len(), "{jdk}");
        for words in [
            "monomorphic to compiled",
            "monomorphic to interpreter",
            "to megamorphic",
            "set to compiled",
            "set to interpreter",
            "set to clean",
        ] {
            assert!(ours.iter().any(|line| line.contains(words)), "{jdk}: no {words}");
        }
    }
}

#[test]
fn a_known_site_goes_monomorphic_and_then_megamorphic() {
    for jdk in common::jdks() {
        let java = with_probes(&jdk, "inline-caches").flags(KNOWN_SITES);
        let (jvm, _) = finished(java.args(["square", "circle", "library", "unload"]));
        let file = jvm.file(FILE);
        let all = events(&["inline-caches", &file]);
        assert!(all.iter().all(|it| it["callee"].is_string() == (it["state"] != "clean")), "{jdk}");
        assert!(all.iter().any(|it| it["state"] == "clean"), "{jdk}");
        assert!(
            all.iter().any(|it| it["state"] == "interpreter" && it["direct"] == false),
            "{jdk}"
        );

        // The two sites in the first compilation of the caller.
        let ours = events(&["inline-caches", &file, "--method", "JitSubject::site"]);
        let history = |direct: bool| -> Vec<_> {
            let first = ours.iter().find(|it| it["direct"] == direct).unwrap();
            let at_site =
                ours.iter().filter(|it| it["site"] == first["site"] && it["state"] != "clean");
            at_site.map(|it| json!([it["caller"], it["state"], it["callee"]])).take(2).collect()
        };
        let virtual_call = [
            json!([CALLER, "compiled", "JitSubject$Square::area()I"]),
            json!([CALLER, "megamorphic", "JitSubject$Circle::area()I"]),
        ];
        assert_eq!(history(false), virtual_call, "{jdk}");
        let static_call =
            ["interpreter", "compiled"].map(|to| json!([CALLER, to, "JitSubject::late()I"]));
        assert_eq!(history(true), static_call, "{jdk}");

        let summary =
            hookspot(["inline-caches", &file, "--summary", "--json", "--method", "*::site"]).json();
        assert_eq!(summary["callers"][0]["caller"], CALLER, "{jdk}");
        assert_eq!(summary["callers"][0]["sites"][0]["megamorphic"], true, "{jdk}");
    }
}
