// Draws the page that the address names, and moves the focus with the reader.

const main = document.querySelector("main");
const PAGES = [
  { id: "", title: "Overview", draw: overviewPage },
  data.picture && { id: "classes", title: "Classes", draw: classesPage },
  data.picture && { id: "class", draw: classPage },
  data.waste && { id: "waste", title: "Waste", draw: wastePage },
  latest > 0 && { id: "diff", title: "Diff", draw: diffPage },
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

// Goes to what a link led to: the picture, or else the top of the page.
function arrive() {
  const here = chosen("at") === "picture" && main.querySelector(".here");
  if (here) {
    here.focus({ preventScroll: true });
    const { top, bottom } = here.closest(".card").querySelector(".icicle").getBoundingClientRect();
    if (here.getBoundingClientRect().top < 0 || top < 0 || bottom > innerHeight) here.closest("section").scrollIntoView();
  } else {
    main.querySelector("h1").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

addEventListener("addresschange", ({ detail }) => (render() || detail.isJump) && arrive());

// Back and Forward return to the link that was followed, and to where the page was scrolled.
history.scrollRestoration = "manual";
addEventListener("popstate", ({ state }) => {
  const isOther = render();
  if (state?.scroll === undefined) return (isOther || !state || state.isJump) && arrive();
  const links = [...document.querySelectorAll("a:not([tabindex])")];
  const followed = links.find((it) => it.getAttribute("href") === state.link);
  if (followed) followed.focus({ preventScroll: true });
  else if (isOther || state.link) arrive();
  scrollTo(0, state.scroll);
});

addEventListener("click", (event) => {
  const link = event.target.closest("a")?.getAttribute("href");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link, { link });
});

// Paper cannot be clicked, so every card is printed open.
addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll("details.card:not([open])")];
  folded.forEach((it) => (it.open = true));
  addEventListener("afterprint", () => folded.forEach((it) => (it.open = false)), { once: true });
});

render();
if (chosen("at")) arrive();
