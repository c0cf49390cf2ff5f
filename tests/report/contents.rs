//! What the pages say.

use hookspot::recording::{Batch, Entry, MethodName, Origin, SiteState, Transition, Writer};
use serde_json::json;

use crate::browser::{Browser, Tab};
use crate::common::{self, hookspot};
use crate::synthetic::{self, HOSTILE, Heap, Sample};
use crate::{SESSIONS, growing_graphs, text};

#[test]
fn every_part_of_a_recording_can_be_used() {
    let mut censuses = synthetic::service();
    censuses[1].summary.mismatch = Some("it does not add up".into());
    let mut last = Heap(censuses.pop().unwrap());
    for index in 0..100 {
        last.add(&format!("app.Small{index}"), 1, 16);
    }
    last.add("app.Huge", 1, 5_000_000_000);
    last.add("[Ljava.lang.Byte;@5", 1, 1_250_000);
    last.0.summary.heap_max = 50_000_000_000;
    let sample = Sample::new(censuses.into_iter().chain([last.0]));
    let Some(mut browser) = Browser::of(&[&sample.path]) else { return };
    let script = r##"
        const seen = { pages: texts("nav a"), suspect: texts("#lead h3")[0], charts: all("#trends canvas").length };
        set("find", "byte[]");
        seen.classOwners = rows("#classOwners tbody");
        set("find", "payload");
        seen.fields = rows("#fields tbody");
        press("nav a", "Classes");
        seen.largest = rows("tbody")[0];
        seen.paging = [addUp("main").parts.length, (one(".more").click(), addUp("main").parts.length)];
        press("th button", "Instances");
        seen.most = rows("tbody")[0];
        seen.searches = ["[B", "byte[]", "Byte[]", "[Ljava/lang/Byte;", "bootstrap", "app.*99"].map((it) => (set("q", it), texts("tbody a")));
        seen.tie = (set("q", "Byte[]"), rows("tbody"));
        set("q", " SESS");
        set("snapshot", 3);
        seen.found = rows(":is(tbody, tfoot)");
        press("tbody a", "Session");
        seen.trend = texts("#trend .legend b");
        press("nav a", "Diff");
        set("from", 5);
        set("to", 2);
        seen.diff = [rows("tbody").at(-1), rows("tfoot").at(-1), texts(".mark")];
        return seen;"##;
    let expected = json!({
        "pages": ["Overview", "Classes", "Diff", "Snapshots"],
        "suspect": "1. app.Session.payload",
        "charts": 2,
        "classOwners": [
            "byte[]|static field app.Images.cache|150|150 MB|150,000,000|3%",
            "byte[]|static field app.Registry.sessionsmost through field app.Session.payload|7,000|7.1 MB|7,112,000|<1%",
        ],
        "fields": ["field app.Session.payloadin static field app.Registry.sessions|7.1 MB|7,112,000|<1%"],
        "largest": "app.Huge|bootstrap|1|5.0 GB|5,000,000,000|97%",
        "paging": [31, 107],
        "most": "byte[]|bootstrap|7,150|157 MB|157,112,000|3%",
        "searches": [["byte[]"], ["byte[]"], ["java.lang.Byte[]"], ["java.lang.Byte[]"], [], ["app.Small99"]],
        "tie": ["java.lang.Byte[]|Loader|1|1.2 MB|1,250,000|<1%"],
        "found": [
            "app.Session|bootstrap|3,000|72.0 kB|72,000|<1%",
            "All that does not match||6,170|153 MB|153,146,256|100%",
            "The live heap||9,170|153 MB|153,218,256|100%",
        ],
        "trend": ["168 kB", "7,000"],
        "diff": [
            "byte[]|bootstrap|−3,000|−3.0 MB|−3,048,000|2,150|152 MB",
            "The live heap||−8,997|−3.2 MB|−3,215,640|6,171|152 MB",
            ["INEXACT (snapshot 2): it does not add up"],
        ],
    });
    assert_eq!(browser.run(script), expected);
}

#[test]
fn graphs_give_a_verdict_and_colour_what_grew() {
    let (_dir, graphs) = growing_graphs();
    let Some(mut browser) = Browser::of(&graphs) else { return };
    let script = r##"
        const colour = (name) => all(".icicle a").find((it) => it.title.startsWith(name)).title.split("; ").at(-1);
        return [texts("#verdict")[0], texts("#lead dd")[1], colour("a.Images.cache"), colour("com.example.shop.checkout")];"##;
    let expected = [
        &format!("Leak: {SESSIONS}.open, and 4 more."),
        "+20.0 MB and +400 objects in 20 seconds, 3.6 GB an hour",
        "about 0% is new",
        "about 80% is new",
    ];
    assert_eq!(browser.run(script), json!(expected));
}

#[test]
fn the_first_screen_of_a_hunt_has_the_owner_the_path_and_the_stack() {
    let Some(jdk) = common::jdk(21) else { return };
    let java = jdk.java("tests/java/why/Growing.java").args(["Chain"]);
    let mut jvm = java.flags(["-XX:+UseG1GC", "-Xmx512m", "-XX:TieredStopAtLevel=1"]).start();
    jvm.expect("ready");
    // A busy machine may not reach a verdict, and may need longer even for a second graph.
    let hunt = |time| {
        let folder = jvm.file(time);
        let found = hookspot(["hunt", &jvm.pid(), "--for", time, "-o", &folder, "--json"]).json();
        let mut rising = ["suspects", "undecided"].iter().map(|list| found[list][0].clone());
        let first = rising.find(|it| !it.is_null())?;
        (!first["allocations"][0].is_null()).then_some((folder, first))
    };
    let (folder, first) = ["6s", "30s", "90s"].into_iter().find_map(hunt).expect("growth");
    jvm.finish();

    let Some(mut browser) = Browser::of(&[&folder]) else { return };
    let seen = browser.get(
        "['#verdict', '#lead h3', '#lead .blamed', '#lead .site'].map(one)\
         .map((it) => isInSight(it) && textOf(it))",
    );
    let line = format!("(Growing.java:{})", first["allocations"][0]["site"]["line"]);
    let expected = [".", "Chain.latest", "Chain.latest", &line];
    for (seen, expected) in seen.as_array().unwrap().iter().zip(expected) {
        assert!(text(seen).contains(expected), "{seen} lacks {expected}");
    }
    let drawn = browser.get("(press('#lead a', 'Show it'), addUpPicture(0))");
    assert_eq!(drawn, first["retained_bytes"]);
    browser.open("#page=class&name=char[]");
    let page = browser.get("[texts('#sites .site')[0], all('#trend canvas').length]");
    assert!(text(&page[0]).contains("(Growing.java:") && page[1] == 2, "{page}");
}

#[test]
fn hostile_names_stay_text() {
    let sample = synthetic::hostile();
    let Some(mut browser) = Browser::of(&[&sample.path]) else { return };
    let script = r##"
        let everything = document.body.innerText + all("[title]").map((it) => it.title);
        const names = (press("nav a", "Classes"), texts("tbody td:first-child"));
        const pages = [];
        for (const at of names.keys()) {
            all("tbody a")[at].click();
            pages.push(rows("#classOwners tbody").length);
            everything += document.body.innerText + document.title;
            await travel(-1);
        }
        return [[names, pages, all("img").length, document.title], everything];"##;
    let seen = browser.run(script);
    let mut names = HOSTILE;
    names[2] = r"esc\u{1b}[2J\u{9b}\u{d}\u{a}\u{0}\u{202e}end";
    names.reverse();
    assert_eq!(seen[0], json!([names, ([1; 6]), 0, "Classes - app.Main - hookspot report"]));
    assert!(!text(&seen[1]).contains(['\u{1b}', '\u{202e}']));
}

#[test]
fn one_snapshot_has_no_trend_and_advice_that_suits_its_collector() {
    let sample = Sample::new([Heap::at(0).0]);
    let Some(mut browser) = Browser::of(&[&sample.path]) else { return };
    let script = r##"
        const commands = texts("main code").filter((it) => it.startsWith("hookspot"));
        return [texts("nav a"), texts("h2"), commands, one("main").textContent];"##;
    let empty = browser.run(script);

    let path = sample.dir.path().join("serial.hks");
    let origin = Origin { collector: "Serial".into(), ..synthetic::origin() };
    let mut heap = Heap::at(0);
    heap.add("com.example.Order", 10, 24);
    Writer::create(&path, &origin, u64::MAX).unwrap().append(&Entry::Census(heap.0)).unwrap();
    browser.report(&[&path]);
    let serial = browser.run(script);
    assert_eq!(browser.get("addUpPicture()"), 240);

    for seen in [empty, serial] {
        assert_eq!(seen[0], json!(["Overview", "Classes", "Snapshots"]));
        assert_eq!(seen[1], json!(["What fills the heap", "Notes"]));
        let commands = seen[2].as_array().unwrap();
        assert!(commands.len() >= 2, "{seen}");
        assert!(commands.iter().all(|it| !text(it).contains("--allow-pause")), "{seen}");
        let all = text(&seen[3]);
        assert!(all.contains("Too short to tell") && all.contains("There is no graph"));
        assert!(["NaN", "undefined", "`"].iter().all(|it| !all.contains(it)), "{all}");
    }
}

#[test]
fn the_time_labels_of_a_short_recording_differ() {
    let Some(mut browser) = Browser::of(&[&spread_over(600).path]) else { return };
    let script = r##"
        const [labels, draw] = [[], CanvasRenderingContext2D.prototype.fillText];
        one("#trends canvas").getContext("2d").fillText = function (text, ...place) {
            if (/[:-]/.test(text)) labels.push(text);
            draw.call(this, text, ...place);
        };
        one("main").style.width = "1100px";
        await settled();
        return [labels.length > 1, new Set(labels).size === labels.length, labels];"##;
    for next_ms in [3000, 200_000, 150_000_000, 0] {
        let seen = browser.run(script);
        assert!(seen[0] == true && seen[1] == true, "{seen}");
        browser.report(&[&spread_over(next_ms).path]);
    }
}

fn spread_over(ms: u64) -> Sample {
    Sample::new(synthetic::service().into_iter().zip(0..).map(|(mut census, step)| {
        census.summary.time_ms = synthetic::START_MS + ms * step / 6;
        census
    }))
}

/// 1,200 megamorphic sites, two in each compilation of one method.
pub fn jit_recording() -> Sample {
    let sample = Sample::new([]);
    let methods = [
        "com/example/shop/checkout/Basket.total:(Ljava/util/List;Ljava/util/Map;)Ljava/lang/Long;",
        "com/example/shop/checkout/Discount.apply:(Ljava/lang/Object;)Ljava/lang/Object;",
    ];
    let site = |index: u32| Transition {
        time_us: 1500,
        site: 0x7f00_0000_0000 + u64::from(index),
        direct: false,
        state: SiteState::Megamorphic,
        caller: 0,
        caller_id: 12_000 + index / 2,
        callee: Some((1, 0x50)),
        entry: 0x70,
    };
    let (methods, events) =
        (methods.map(|it| MethodName(it.into())).into(), (0..1200).map(site).collect());
    let batch = Batch { vm_start_ms: 0, earlier: 0, dropped: 0, partial: false, methods, events };
    std::fs::remove_file(&sample.path).unwrap();
    let mut writer = Writer::create(&sample.path, &synthetic::origin(), u64::MAX).unwrap();
    writer.append(&Entry::Transitions(batch)).unwrap();
    sample
}

#[test]
fn call_sites_are_told_apart_found_by_id_and_not_dropped_in_silence() {
    let Some(mut browser) = Browser::of(&[&jit_recording().path]) else { return };
    let script = r##"
        press("main a", "Inline caches");
        set("sites-by-caller-q", "12345");
        return [texts('tbody [data-title="Compile id"]'), new Set(rows("tbody")).size, texts(".mark")[0]];"##;
    let seen = browser.run(script);
    assert_eq!(json!([seen[0], seen[1]]), json!([["12345", "12345"], 2]));
    assert!(text(&seen[2]).contains("first 1,000 of 1,200 rows"), "{seen}");
}
