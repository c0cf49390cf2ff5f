// The first page: the verdict, what best explains it, the picture, and then all the rest.

function overviewPage() {
  const tile = ([label, value, of]) => card(html("span", { class: "soft" }, label), html("b", {}, value), html("small", { class: "soft" }, of));
  const [first] = cardsOf(data.lead);
  const others = (list, title, remarks = []) => {
    const cards = cardsOf(list).filter((it) => it.id !== first?.id);
    return cards.length + remarks.length > 0 && section(list, title, remarks.map(note), cards.map((it) => foldedCard(it)));
  };
  // What qualifies the first card stands in it.
  const qualifier = /^\* marks|^A census /;
  const footnote = first && (data.notes.find((text) => qualifier.test(text)) ?? (first.path.length > 0 ? "* marks the reference to blame." : ""));
  const notes = data.notes.filter((text) => text !== footnote && !data.warnings.includes(text));
  return [
    html("header", {}, heading(1, breakable(data.title)), html("span", { class: "soft" }, data.about.join(", "))),
    data.limit && html("p", { class: "verdict full", id: "limit" }, prose(data.limit)),
    data.ending && html("p", { class: "verdict full", id: "ending" }, prose(data.ending)),
    data.error && incidentCard("error", data.error, "It was thrown at"),
    data.summary && html("p", { class: `verdict ${data.verdict}`, id: "verdict" }, prose(data.summary)),
    data.outlook && html("p", { id: "outlook" }, prose(data.outlook)),
    data.diff && !data.verdict && html("p", {}, prose(`The old heap is ${data.diff.heaps[0]}. `), html("a", { class: "screen", href: href({ page: "diff" }) }, "All that changed")),
    data.warnings.map(mark),
    filterMark(),
    html("div", { class: "tiles" }, data.tiles.map(tile)),
    data.process && processCard(data.process),
    first && html("div", { id: "lead" }, leadCard(first, footnote)),
    data.spikes && incidentCard("spikes", data.spikes, "It was allocated at"),
    data.leads.map(mark),
    data.picture && pictureSection(),
    others("growth", data.lead === "growth" ? "What else grew" : "What grew"),
    others("owners", data.lead === "owners" ? "The other owners" : "The paths to the owners"),
    others("native", "Outside the heap", data.about_native),
    trends(),
    data.process && processChart(data.process),
    !data.picture && data.sections.map(probeSummary),
    notes.length > 0 && section("notes", "Notes", notes.map((text) => (/^(INEXACT|NOTE)/.test(text) ? mark(text) : note(text)))),
  ];
}

function filterMark() {
  return data.filtered && mark("The report is filtered: suspects and tables have only some classes. The verdict, the picture and the totals are of the whole heap.");
}

function probeSummary({ title, notes }) {
  return card(html("h3", {}, html("a", { href: href({ page: pageOf(title) }) }, title)), notes.map(note));
}

function trends() {
  if (data.snapshots.length < 2) {
    const [times, values] = ["time_ms", "bytes"].map((name) => data.graph_series.map((point) => point[name]));
    return times.length > 1 && section("trends", "Trends", card(html("h3", {}, "Heap"), chart(times, [{ name: "Reachable", values }])));
  }
  const values = (name) => data.snapshots.map((snapshot) => snapshot[name]);
  const lines = [{ name: "Live", values: values("bytes") }, { name: "In use", values: values("heap_used"), dashed: true }];
  const heap = card(html("h3", {}, "Heap"), snapshotChart(data.snapshots, lines));

  const [before, after] = [counts.at(0).bytes, counts.at(latest).bytes];
  const growth = (index) => after[index] - before[index];
  const grown = [...counts.classes.keys()].filter((index) => growth(index) > 0).sort((a, b) => growth(b) - growth(a)).slice(0, 6);
  const classLines = counts.trends(grown.map((index) => [index])).map(({ bytes }, at) => {
    const [name] = counts.classes[grown[at]];
    return { name: classLink(name, withoutPackages(name)), values: bytes };
  });
  const classes = grown.length > 0 && card(html("h3", {}, "The classes that grew most"), snapshotChart(counts.snapshots, classLines, { growth: true }));
  return section("trends", "Trends", html("div", { class: "pair" }, heap, classes));
}
