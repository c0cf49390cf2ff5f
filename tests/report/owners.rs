//! From a name or a suspect to its owner, and what changed between two heaps.

use serde_json::json;

use crate::browser::{Browser, Tab};
use crate::common::{self, hookspot};
use crate::heap::Heap;
use crate::synthetic::{self, Sample};
use crate::text;

/// A shop whose orders are a hundredth of its heap, behind a shared object. Each is of another process.
fn shop(dir: &tempfile::TempDir, pid: u32, orders: usize) -> String {
    let mut heap = Heap::new();
    heap.pid = Some(pid);
    let images = heap.bytes(50_000_000);
    heap.set_static("a.Images", "cache", images);
    let orders = heap.many("a.Order", orders);
    let orders = heap.list(&orders);
    let book = heap.object("a.Book", &[("orders", orders)]);
    let clock = heap.object("a.Clock", &[]);
    for class in ["a.Shop", "a.Admin"] {
        let desk = heap.object(&format!("{class}Desk"), &[("ledger", book)]);
        heap.set_static(class, "desk", desk);
        heap.set_static(class, "clock", clock);
    }
    let path = dir.path().join(format!("{pid}.hkg"));
    std::fs::write(&path, heap.encode()).unwrap();
    path.display().to_string()
}

#[test]
fn a_pair_has_the_answer_of_diff_and_every_name_leads_to_its_owner() {
    let dir = tempfile::tempdir().unwrap();
    let [old, new] = [shop(&dir, 1, 100), shop(&dir, 2, 500)];
    let Some(mut browser) = Browser::of(&[&old, &new]) else { return };
    let script = r##"
        const seen = { first: texts("#verdict, #lead h3"), pin: all(".pins a").map((it) => isInSight(it) && textOf(it)) };
        const links = all("#lead .path li > code:first-child").map((it) => textOf(it).replace(" \u2026", ""));
        seen.lost = [links.length, links.filter((it) => (set("find", it), !texts("#paths td").includes(it)))];
        press("nav a", "Diff");
        seen.diff = [texts("#changes summary code"), texts("#changes dd")[0], rows("tbody")[0], rows("tfoot").at(-1)];
        return seen;"##;
    let expected = json!({
        "first": ["The live heap grew by 411 kB (0.8%), from 50.1 MB to 50.5 MB.", "The most growth: a.Book.orders"],
        "pin": ["1. Book.orders, 514 kB"],
        "lost": [4, []],
        "diff": [["a.Book.orders"], "+411 kB", "byte[]|+400|+400 kB|+400,000|501|50.5 MB", "The live heap|+800|+411 kB|+411,200|1,019|50.5 MB"],
    });
    assert_eq!(browser.run(script), expected);

    browser.open("#page=class&name=a.Clock");
    let why = hookspot(["why", &new, "--class", "a.Clock", "--json"]).json();
    assert_eq!(
        browser.get("texts('#classOwners tbody code')"),
        json!([why["owners"][0]["holder"]])
    );

    browser.report(&[&old, &old]);
    let said = browser.get("(press('nav a', 'Diff'), texts('#changes p, .nothing'))");
    assert_eq!(said, json!(["No owner has changed by 100 kB or more.", "No class has changed."]));
}

#[test]
fn growth_is_plotted_and_an_empty_diff_says_so() {
    let sample = Sample::new(synthetic::service());
    let Some(mut browser) = Browser::of(&[&sample.path]) else { return };
    // 7 MB on top of 150 MB are to fill the chart.
    let script = r##"
        const [labels, draw] = [[], CanvasRenderingContext2D.prototype.fillText];
        all("#trends canvas")[1].getContext("2d").fillText = function (text, ...place) {
            if (text.endsWith("B")) labels.push(text);
            draw.call(this, text, ...place);
        };
        one("main").style.width = "1100px";
        await settled();
        return [labels[0], labels.at(-1), texts("#trends .card:last-child .legend > span")[0]];"##;
    assert_eq!(browser.run(script), json!(["0 B", "+6.0 MB", "byte[] +6.1 MB, to 157 MB"]));
    browser.open("#page=diff&from=2&to=2");
    assert_eq!(
        browser.get("texts('.nothing')"),
        json!(["Both are snapshot 2. Choose another to see a change."])
    );

    // Without holders, the page of a class says what would name its owners.
    let mut heap = synthetic::Heap::at(0);
    heap.add("a.Order", 10, 24);
    heap.0.holders = None;
    browser.report(&[&Sample::new([heap.0]).path]);
    let said = browser
        .get("(press('nav a', 'Classes'), press('tbody a', 'Order'), texts('#classOwners code'))");
    assert_eq!(said, json!(["hookspot why PID"]));
}

#[test]
fn an_owner_says_which_one() {
    let Some(jdk) = common::jdk(21) else { return };
    let mut jvm =
        jdk.java("tests/java/why/Tenants.java").flags(["-XX:+UseG1GC", "-Xmx512m"]).start();
    jvm.expect("ready");
    let graph = jvm.file("a.hkg");
    hookspot(["dump", &jvm.pid(), "--names", "--keys", "-o", &graph]).success();
    let Some(mut browser) = Browser::of(&[&graph]) else { return };
    let shown =
        browser.get("[1, 2, 3, 4, 5, 6, 7, 8, 9, 10].map((it) => texts(`#owners-${it}`)[0] ?? '')");
    let why = hookspot(["why", &graph, "--json"]).json();
    let mut seen = [0; 4];
    for (owner, card) in why["owners"].as_array().unwrap().iter().zip(shown.as_array().unwrap()) {
        let paths = [
            "/name",
            "/splits/0/shares/0/name",
            "/keys/0/heaviest/0/key",
            "/threads_at_work/0/method",
        ];
        for (seen, name) in
            seen.iter_mut().zip(paths.map(|it| owner.pointer(it).and_then(|it| it.as_str())))
        {
            assert!(name.is_none_or(|it| text(card).contains(it)), "{card} lacks {name:?}");
            *seen += usize::from(name.is_some());
        }
    }
    assert!(!seen.contains(&0), "{seen:?}");

    let opened = hookspot(["why", &graph, "--in", "1", "--json"]).json();
    browser.resize(390);
    browser.open("#open=owners-1-inside");
    let seen = browser
        .get("[texts('#owners-1-inside dl > dd:first-of-type'), illegible(), texts('.mark')]");
    for (row, name) in
        [&opened["classes"][0]["class"], &opened["referrers"][0]["link"]].into_iter().enumerate()
    {
        assert!(text(&seen[0][row]).contains(text(name)), "{seen} lacks {name}");
    }
    assert!(seen[1] == json!([]) && seen[2].to_string().contains("has contents"), "{seen}");
}
