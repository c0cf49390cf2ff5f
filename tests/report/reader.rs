//! Getting around: from a class to its owner, Back, the keyboard, a narrow screen, and paper.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::browser::{Browser, Tab};
use crate::synthetic::{self, Sample};
use crate::{SESSIONS, contents, growing_graphs, text};

#[test]
fn the_keyboard_leads_from_a_class_to_its_owner_and_back_retraces_it() {
    let (_dir, graphs) = growing_graphs();
    let Some(mut browser) = Browser::of(&graphs) else { return };
    browser.tab_to("Classes");
    browser.press("Enter");
    assert_eq!(browser.get("[location.hash, focused()]"), json!(["#page=classes", "Classes"]));
    browser.tab_to("q");
    browser.type_in("byte[]");
    browser.tab_to("byte[]");
    browser.press("Enter");
    assert_eq!(browser.get("document.activeElement.tagName + focused()"), "H1byte[]");
    let owner = format!("{SESSIONS}.open");
    let first =
        format!("{owner}most through com.example.shop.Session.data|250|25.0 MB|25,000,000|29%");
    assert_eq!(browser.get("rows('#classOwners tbody')[0]"), first);
    browser.tab_to(&owner);
    browser.press("Enter");
    let seen = browser.get("[focused(), isInSight(document.activeElement), texts('.crumbs a')[1]]");
    assert_eq!(seen, json!(["Session.data → byte[]", true, "SessionRegistry.open"]));
    let link = browser.get("location.hash");

    let back = "await travel(-1); return [location.hash, focused()];";
    assert_eq!(browser.run(back), json!(["#page=class&name=byte%5B%5D", owner]));
    assert_eq!(browser.run(back), json!(["#page=classes&q=byte%5B%5D", "byte[]"]));
    assert_eq!(browser.get("[one('input').value, rows('tbody').length]"), json!(["byte[]", 1]));
    // All the keystrokes were one step.
    assert_eq!(browser.run(back)[0], "#page=classes");
    assert_eq!(browser.get("one('input').value"), "");
    assert_eq!(browser.run(back), json!(["", "Classes"]));
    assert_eq!(browser.run("await travel(4); return focused();"), seen[0]);

    browser.open(text(&link));
    assert_eq!(
        browser.get("[focused(), isInSight(document.activeElement)]"),
        json!([seen[0], true])
    );
    browser.tab_to("colour");
    browser.press("ArrowDown");
    let seen =
        browser.get("[location.hash.split('&').at(-1), one('.icicle a').className, focused()]");
    assert_eq!(seen, json!(["colour=top", "hue-0", "colour"]));
}

#[test]
fn every_choice_in_a_table_can_be_linked_and_undone() {
    let sample = Sample::new(synthetic::service());
    let Some(mut browser) = Browser::of(&[&sample.path]) else { return };
    let script = r##"
        press("nav a", "Diff");
        const seen = [rows("tbody")];
        for (const choose of [() => set("from", 5), () => set("to", 2), () => press("th button", "Class"), () => set("q", "java")]) {
            choose();
            seen.push(rows("tbody"));
        }
        const link = location.hash;
        for (const earlier of seen.slice(0, -1).reverse()) {
            await travel(-1);
            if (String(rows("tbody")) !== String(earlier)) throw new Error(location.hash);
        }
        return [link, seen.at(-1), new Set(seen.map(String)).size];"##;
    let seen = browser.run(script);
    assert_eq!(json!([seen[0], seen[2]]), json!(["#page=diff&from=5&to=2&sort=class&q=java", 5]));
    browser.open(text(&seen[0]));
    assert_eq!(browser.get("rows('tbody')"), seen[1]);

    // A link that was mistyped, or is to another report, still shows something.
    for fragment in
        ["#page=none&cell=99999", "#cell=x&at=picture", "#page=classes&snapshot=99&rows=-1"]
    {
        browser.open(fragment);
        assert!(browser.get("rows('tbody').length").as_u64() > Some(1), "{fragment}");
    }
}

/// Visits every page, with all its cards open.
const FAULTS: &str = r##"
    const faults = [];
    for (const link of [...all("nav a"), one('main a[href*="page=class&"]')].filter(Boolean)) {
        document.body.appendChild(link.cloneNode()).click();
        document.body.lastChild.remove();
        all("details").forEach((it) => (it.open = true));
        await settled();
        faults.push(...illegible().map((fault) => `${location.hash}: ${fault}`));
        const last = all("main a:not([tabindex]), main button").findLast((it) => it.checkVisibility());
        for (const node of [last, one("h1")].filter(Boolean)) {
            node.focus();
            if (!isInSight(node)) faults.push(`${location.hash}: ${textOf(node)} is covered`);
        }
    }
    return faults;"##;

#[test]
fn nothing_is_cut_or_covered_on_a_phone_or_a_desk() {
    let ((_dir, graphs), sample) = (growing_graphs(), Sample::new(synthetic::service()));
    let Some(mut browser) = Browser::of(&graphs) else { return };
    let jit = contents::jit_recording();
    for next in [Some(&sample.path), Some(&jit.path), None] {
        for width in [390, 1200] {
            browser.resize(width);
            browser.open("");
            assert_eq!(browser.run(FAULTS), json!([]), "at {width} pixels");
        }
        next.inspect(|path| browser.report(&[path]));
    }
}

#[test]
fn paper_has_every_suspect_and_the_colours() {
    let (_dir, graphs) = growing_graphs();
    let Some(mut browser) = Browser::of(&graphs) else { return };
    let paths = "['.leak .blamed', '.leak .stack li'].map((it) => all(it).filter((it) => it.checkVisibility()).length)";
    browser.run(&format!("addEventListener('beforeprint', () => (window.printed = {paths}));"));
    let pdf = browser.call("Page.printToPDF", json!({ "printBackground": false }));
    assert!(BASE64_STANDARD.decode(text(&pdf["data"])).unwrap().starts_with(b"%PDF"));
    let seen = browser.get(&format!("[printed, {paths}, location.hash]"));
    assert_eq!(seen, json!([[5, 5 * 12], [1, 6], ""]));

    let dark = json!([{ "name": "prefers-color-scheme", "value": "dark" }]);
    browser.call("Emulation.setEmulatedMedia", json!({ "media": "print", "features": dark }));
    browser.resize(720);
    let script = r##"
        const keys = all("#picture .legend i").map((it) => getComputedStyle(it));
        const inked = all(".legend i, .icicle a").every((it) => getComputedStyle(it).printColorAdjust === "exact");
        const page = getComputedStyle(document.body).backgroundColor;
        return [new Set(keys.map((it) => it.backgroundColor)).size, inked, page, one("nav").checkVisibility(), illegible()];"##;
    assert_eq!(browser.run(script), json!([4, true, "rgb(255, 255, 255)", false, []]));
    assert_eq!(browser.run(FAULTS), json!([]));
}
