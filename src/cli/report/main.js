// Lays out the page.

const data = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");
const counts = new Counts(data.counts, data.snapshots);
const latest = counts.snapshots.length - 1;
const pointsOf = (snapshots) => snapshots.map(({ number, time_ms }) => ({ snapshot: number, time_ms }));
const CLASS_COLUMNS = [{ title: "Class" }, { title: "Loader" }];
const AMOUNT_COLUMNS = [{ title: "Instances", format: count }, { title: "Size", format: size }];
const classChart = html("div", { id: "class-chart" });

function section(title, ...children) {
  const id = title.toLowerCase().replace(/\W+/g, "-");
  document.querySelector("nav").append(html("a", { href: `#${id}` }, title));
  main.append(html("section", { id }, html("h2", {}, title), ...children));
}

function header() {
  const { origin, snapshots } = data;
  document.title = visible(`${origin?.main || "JVM"} - hookspot report`);
  fill(main, {}, [
    html("h1", {}, origin?.main || "JVM"),
    data.leaks.ending && html("p", { class: "verdict full", id: "ending" }, data.leaks.ending),
    origin && note(`pid ${origin.pid}, JVM ${origin.jvm_version}, ${origin.collector}, recorded from ${time(origin.start_ms)} UTC`),
    data.warnings.map(mark),
    data.filtered && mark("Filtered: only some classes are shown. Totals are of the whole heap."),
  ]);
  if (snapshots.length === 0) return;
  const [first, last] = [snapshots[0], snapshots.at(-1)];
  const tile = ([label, value]) => card(html("span", { class: "soft" }, label), html("b", {}, value));
  const tiles = [
    ["Live heap", size(last.bytes)],
    [`Since snapshot ${first.number}`, signed(size)(last.bytes - first.bytes)],
    ["Heap limit", size(last.heap_max)],
    ["Live objects", count(last.instances)],
    ["Snapshots", count(snapshots.length)],
  ];
  fill(main, {}, [html("div", { class: "tiles" }, tiles.map(tile)), marks(last).map(mark)]);
}

function suspects() {
  const { verdict, summary, owners, leads, notes } = data.leaks;
  const suspect = ({ headline, evidence, series }, rank) => {
    const words = headline.map((part, at) => (at % 2 ? html("code", {}, part) : part));
    const facts = evidence.map(([label, fact], at) => [
      html("dt", {}, evidence[at - 1]?.[0] === label ? "" : label),
      html("dd", {}, fact),
    ]);
    const line = { name: "Size", colour: "var(--bad)", values: series.map((point) => point.bytes) };
    const body = html("div", { class: "pair" }, html("dl", {}, facts), chart(series, [line], 190));
    return html("div", { class: "card suspect" }, html("h3", {}, `${rank + 1}. `, words), body);
  };
  const cards = data.leaks.suspects.map(suspect);
  const slower = cards.splice(3);
  section(
    "Suspects",
    html("p", { class: `verdict ${verdict}` }, summary),
    owners && card(html("pre", {}, owners.split("\n").map((line) => html("div", {}, line || " ")))),
    cards,
    slower.length > 0 && html("details", {}, html("summary", {}, `The next ${slower.length}`), slower),
    leads.map(mark),
    notes.map((text) => (/^(INEXACT|NOTE)/.test(text) ? mark(text) : note(text))),
  );
}

function chartClasses(title, indices) {
  const picture = chart(pointsOf(counts.snapshots), counts.trends(indices));
  classChart.replaceChildren(html("h3", {}, title), picture);
}

function pickClass(row) {
  chartClasses("The chosen class", [row.at(-1)]);
  classChart.scrollIntoView({ block: "center" });
}

function trends() {
  const values = (name) => data.snapshots.map((snapshot) => snapshot[name]);
  const lines = [{ name: "Live", values: values("bytes") }, { name: "In use", values: values("heap_used"), dashed: true }];
  const [before, after] = [counts.at(0).bytes, counts.at(latest).bytes];
  const growth = (index) => after[index] - before[index];
  const ranked = [...counts.classes.keys()].sort((a, b) => growth(b) - growth(a) || after[b] - after[a]);
  chartClasses("The classes that grew most", ranked.slice(0, 6));
  const heap = card(html("h3", {}, "Heap"), chart(pointsOf(data.snapshots), lines));
  section("Trends", html("div", { class: "pair" }, heap, card(classChart)));
}

// A list of snapshots to choose from.
function chooser(label, chosen, change) {
  const option = ({ number, time_ms, kind, mismatch }, value) =>
    html("option", { value }, `${number}: ${time(time_ms)}, ${kind}${mismatch === null ? "" : ", INEXACT"}`);
  const select = html("select", { change }, counts.snapshots.map(option));
  select.value = chosen;
  return { node: html("label", {}, `${label} `, select), value: () => Number(select.value) };
}

// A table of classes under some choosers. `cells` makes the numbers of a class from their counts.
function classTable(choices, columns, sortBy, cells) {
  const warnings = html("div", {});
  const choosers = choices.map(([label, chosen]) => chooser(label, chosen, update));
  const view = table([...CLASS_COLUMNS, ...columns], { sortBy, controls: choosers.map((c) => c.node), pick: pickClass });
  function update() {
    const chosen = choosers.map((chooser) => chooser.value());
    const amounts = chosen.map((snapshot) => counts.at(snapshot));
    view.setRows(counts.rows((index) => cells(...amounts.map((a) => [a.instances[index], a.bytes[index]]))));
    warnings.replaceChildren(...chosen.flatMap((snapshot) => marks(counts.snapshots[snapshot])).map(mark));
  }
  update();
  return card(warnings, view.node);
}

function histogramAndDiff() {
  const [kept, all] = [counts.snapshots.length, data.snapshots.length];
  const thinned = () =>
    kept < all && mark(`To stay quick, this page has the classes of ${count(kept)} of the ${count(all)} snapshots. A report made with --from and --to has every one in a shorter range.`);
  const histogram = classTable([["Snapshot", latest]], AMOUNT_COLUMNS, 3, (now) => now[0] > 0 && now);
  section("Histogram", note("Click a class to chart it."), thinned(), histogram);
  const changes = [{ title: "Instances +/\u2212", format: signed(count) }, { title: "Size +/\u2212", format: signed(size) }];
  const cells = (from, to) => (from[0] !== to[0] || from[1] !== to[1]) && [to[0] - from[0], to[1] - from[1], ...to];
  section("Diff", thinned(), classTable([["From", 0], ["To", latest]], [...changes, ...AMOUNT_COLUMNS], 3, cells));
}

function holders() {
  if (!data.holders) {
    const advice = "No snapshot has holders. Take one with `hookspot snapshot PID --detail holders`.";
    return section("Holders", note(advice));
  }
  const { unattributed, fields_left_out } = data.holders;
  const snapshot = data.snapshots[data.holders.snapshot];
  const share = ((100 * unattributed) / Math.max(snapshot.bytes, 1)).toFixed(1);
  section(
    "Holders",
    note(`In snapshot ${snapshot.number}; ${share}% is unattributed. \u2248 marks a size that counts each instance of a class as holding the same.`),
    fields_left_out > 0 && note(`The ${count(fields_left_out)} smallest fields are left out.`),
    marks(snapshot).map(mark),
    card(holderTree(data.holders)),
  );
}

function snapshots() {
  const view = table(
    [
      { title: "Number", format: String },
      { title: "Time (UTC)" },
      { title: "Collection" },
      { title: "Objects", format: count },
      { title: "Live", format: size },
      { title: "Cost", format: (ns) => `${(ns / 1e6).toFixed(1)} ms` },
      { title: "Detail" },
    ],
    { sortBy: 0 },
  );
  const detail = (s) => [s.has_holders ? "holders" : s.has_references ? "refs" : "classes", ...marks(s)].join("; ");
  view.setRows(data.snapshots.map((s) => [s.number, time(s.time_ms), `${s.kind}: ${s.cause}`, s.instances, s.bytes, s.cpu_ns, detail(s)]));
  section("Snapshots", card(view.node));
}

function probeSection({ title, notes, tables }) {
  const probeTable = ({ title, columns, rows }) => {
    const isNumber = (index) => rows.some((row) => typeof row[index] === "number");
    const format = (value) => (typeof value === "number" ? count(value) : value);
    const view = table(columns.map((title, index) => ({ title, format: isNumber(index) && format })));
    view.setRows(rows);
    return card(title && html("h3", {}, title), view.node);
  };
  section(title, notes.map(note), tables.map(probeTable));
}

header();
if (data.snapshots.length > 0) [suspects, trends, holders, histogramAndDiff, snapshots].forEach((part) => part());
data.sections.forEach(probeSection);
