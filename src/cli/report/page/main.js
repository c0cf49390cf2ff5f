// Draws the page that the address names, and moves the focus with the reader.

const main = document.querySelector("main");
const PAGES = [
  { id: "", title: "Overview", draw: overviewPage },
  data.picture && { id: "classes", title: "Classes", draw: classesPage },
  data.picture && { id: "class", draw: classPage },
  data.waste && { id: "waste", title: "Waste", draw: wastePage },
  (data.diff || latest > 0) && { id: "diff", title: "Diff", draw: data.diff ? heapDiffPage : snapshotDiffPage },
  latest >= 0 && { id: "snapshots", title: "Snapshots", draw: snapshotsPage },
  ...data.sections.map((it) => ({ id: pageOf(it.title), title: it.title, draw: () => probePage(it) })),
].filter(Boolean);

for (const page of PAGES.filter((it) => it.title)) {
  page.tab = document.querySelector("nav").appendChild(html("a", { href: href({ page: page.id }) }, page.title));
}

let drawnPage;

// Says whether it is another page than before.
function render() {
  const page = PAGES.find((it) => it.id === chosen("page")) ?? PAGES[0];
  const key = JSON.stringify([page.id, chosen("name")]);
  if (key === drawnPage) {
    watchers.forEach((check) => check());
    return false;
  }
  [drawnPage, watchers] = [key, []];
  chartSizes.disconnect();
  refill(main, page !== PAGES[0] && html("p", { class: "soft paper" }, data.title), page.draw());
  PAGES.forEach(({ tab }) => tab && (tab.ariaCurrent = tab === page.tab ? "page" : null));
  const names = [page.id && (page.title ?? chosen("name")), data.title, "hookspot report"];
  document.title = visible(names.filter(Boolean).join(" - "));
  return true;
}

// What the latest choice in the address is about: where the focus goes, and what is to be seen.
function landing() {
  for (const [name, value] of [...new URLSearchParams(location.hash.slice(1))].reverse()) {
    const here = (name === "cell" || value === "picture") && main.querySelector(".here");
    if (here) return [here, [here, main.querySelector(".icicle")], here.closest("section")];
    const place = ["at", "open"].includes(name) && document.getElementById(listed(name).at(-1));
    if (place && main.contains(place)) return [place.querySelector("summary, [tabindex]"), [place], place.closest(".suspect") ?? place];
    const control = [...main.querySelectorAll("[name], [data-choices]")].find((it) => (it.name ?? it.dataset.choices).split(" ").includes(name));
    const box = control?.closest(".finder, .card");
    if (box) return [control.name && control, [box], box];
  }
}

// Goes to what a link led to, or else to the top of the page. It scrolls no more than it must.
function arrive(isOther) {
  const [focus, wanted = [], around] = landing() ?? [];
  (focus || main.querySelector("h1")).focus({ preventScroll: true });
  if (isOther || !around) scrollTo(0, 0);
  const isSeen = (node) => {
    const { top, bottom } = node.getBoundingClientRect();
    return top >= 0 && (bottom <= innerHeight || (node === around && top < innerHeight / 3));
  };
  for (const node of [around, wanted[0]]) if (!wanted.every(isSeen)) node.scrollIntoView();
}

addEventListener("addresschange", ({ detail }) => {
  const isOther = render();
  if (isOther || detail.isJump) arrive(isOther);
});

// Back, Forward and a reload return to the link that was followed, and to where the page was scrolled.
history.scrollRestoration = "manual";
function restore(state, isOther) {
  if (state?.scroll === undefined) return (isOther || !state || state.isJump) && arrive(isOther);
  const links = [...document.querySelectorAll("a:not([tabindex])")];
  const followed = links.find((it) => it.getAttribute("href") === state.link && it.checkVisibility());
  if (followed) followed.focus({ preventScroll: true });
  else if (isOther || state.link || state.isJump) arrive(isOther);
  scrollTo(0, state.scroll);
}
addEventListener("popstate", ({ state }) => restore(state, render()));

// Browsers limit how often the history may be written.
let scrolling;
addEventListener("scroll", () => {
  clearTimeout(scrolling);
  scrolling = setTimeout(() => history.replaceState({ ...history.state, scroll: scrollY }, ""), 150);
});

addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(destination(link), { link: link.getAttribute("href") });
});

// Paper cannot be clicked, so every card and stack is printed open.
addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll("details:not([open])")];
  const show = (isOpen) => {
    isPrinting = isOpen;
    folded.forEach((it) => (it.open = isOpen));
  };
  show(true);
  addEventListener("afterprint", () => show(false), { once: true });
});

render();
if (history.state || landing()) restore(history.state, true);
