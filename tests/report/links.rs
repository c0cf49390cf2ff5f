//! Links to a view, and Back, in both browsers.

use serde_json::json;

use crate::browser::{Browser, Tab};
use crate::firefox::Firefox;
use crate::{growing_graphs, text};

/// The innermost and the outermost frame that can be read of the second suspect, and what is open.
const SEEN: &str = r##"
    const frames = all("#growth-2 .stack li").filter((it) => it.checkVisibility());
    const ends = frames.length > 0 ? [frames[0], frames.at(-1)].map((it) => isInSight(it) && textOf(it)) : [];
    return [ends, all("details[open]").map((it) => it.id)];"##;

fn a_stack_can_be_linked_and_back_finds_it(tab: &mut impl Tab) {
    assert_eq!(tab.run(SEEN), json!([[], []]));
    let script = r##"press("summary", "2. "); press("#growth-2 summary", "The whole stack"); return location.hash;"##;
    let link = tab.run(script);
    assert_eq!(link, "#open=growth-2-stack-1");

    tab.open(text(&link));
    let ends = [
        "com.example.shop.Desk.closed(Desk.java:10)",
        "com.example.shop.Desk.closed(Desk.java:21)",
    ];
    let whole = json!([ends, ["growth-2", "growth-2-stack-1"]]);
    assert_eq!(tab.run(SEEN), whole);

    // To another page, to the picture on this one, and to a page that has charts.
    for (selector, name) in
        [("#growth-2 .path a", "Session"), ("#growth-2 a", "Show it"), ("nav a", "Diff")]
    {
        let script = format!(
            r##"scrollBy(0, -7);
            const [top, place] = [scrollY, () => one("#growth-2").getBoundingClientRect().top];
            const before = place();
            press("{selector}", "{name}");
            await settled();
            const moved = scrollY !== top;
            await travel(-1);
            await settled();
            return [top > 0, moved, Math.floor(Math.abs(place() - before)), location.hash];"##
        );
        assert_eq!(tab.run(&script), json!([true, true, 0, link]), "{name}");
        assert_eq!(tab.run(SEEN), whole, "{name}");
    }
    // A zoom keeps what is open, and a stack that is closed leaves its card open.
    let script = r##"press("#growth-2 a", "Show it");
        press("#growth-2 summary", "The whole stack");
        return [new URLSearchParams(location.hash.slice(1)).get("open"), all("details[open]").length];"##;
    assert_eq!(tab.run(script), json!(["growth-2", 1]));

    let link = tab.run(r##"set("find", "Session"); return location.hash;"##);
    tab.open(text(&link));
    let script = r##"return [focused(), ...["input", "#classOwners tbody td"].map((it) => isInSight(one(it)))];"##;
    assert_eq!(tab.run(script), json!(["find", true, true]));
    let script = r##"const before = scrollY;
        press("#classOwners tbody a", "Session");
        await travel(-1);
        await settled();
        return Math.floor(Math.abs(scrollY - before));"##;
    assert_eq!(tab.run(script), 0);
}

#[test]
fn in_chromium() {
    let (_dir, graphs) = growing_graphs();
    let Some(mut browser) = Browser::of(&graphs) else { return };
    a_stack_can_be_linked_and_back_finds_it(&mut browser);
}

#[test]
fn in_firefox() {
    let (_dir, graphs) = growing_graphs();
    let Some(mut firefox) = Firefox::of(&graphs) else { return };
    a_stack_can_be_linked_and_back_finds_it(&mut firefox);
}
