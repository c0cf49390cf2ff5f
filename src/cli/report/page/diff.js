// What changed between two snapshots, or between two graphs or heap dumps.

const CHANGE_COLUMNS = [
  { title: "Instances gained", value: (row) => row.moreInstances, format: signed(count), sum: true },
  { title: "Size gained", value: (row) => row.moreBytes, format: signed(size), sum: true },
  { title: "Bytes gained", value: (row) => row.moreBytes, format: signed(count), sum: true, extra: true },
  { ...INSTANCES, extra: true },
  byteColumns()[0],
];

function snapshotDiffPage() {
  const change = (from, to) => ({ ...to, moreInstances: to.instances - from.instances, moreBytes: to.bytes - from.bytes });
  function contents(from, to) {
    const before = counts.rows(from);
    const rows = counts.rows(to).map((row, index) => change(before[index], row));
    const whole = ["The live heap", change(counts.snapshots[from], counts.snapshots[to])];
    const [a, b] = [from, to].map((place) => counts.snapshots[place].number);
    const empty = a === b ? `Both are snapshot ${a}. Choose another to see a change.` : `None of these classes has changed between snapshots ${a} and ${b}.`;
    return { rows: rows.filter((row) => row.moreInstances || row.moreBytes), whole, empty };
  }
  const choosers = [snapshotChooser("from", "From", 0), snapshotChooser("to", "To", latest)];
  return [heading(1, "Diff"), note("The classes that changed between two snapshots."), classTable(choosers, CHANGE_COLUMNS, 1, contents)];
}

function heapDiffPage() {
  const { heaps, summary, warnings, rest, classes, whole } = data.diff;
  const change = ([instances, bytes, moreInstances, moreBytes]) => ({ instances, bytes, moreInstances, moreBytes });
  const rows = classes.map(([name, ...figures]) => ({ name, ...change(figures) }));
  // A class that is gone, or a pattern for generated ones, has no page.
  const name = { ...CLASS, show: (row) => (row.instances > 0 && !row.name.includes("*") ? classLink(row.name) : code(row.name)) };
  const contents = () => ({ rows, whole: ["The live heap", change(whole)], rest: "Other classes", empty: "No class has changed." });
  return [
    heading(1, "Diff"),
    html("dl", {}, ["From", "To"].map((label, at) => [html("dt", {}, label), html("dd", {}, prose(heaps[at]))])),
    html("p", { class: "verdict", id: "verdict" }, prose(summary)),
    warnings.map(mark),
    section("changes", "By owner", cardsOf("changes").map((it, at) => foldedCard(it, at === 0)), note(rest)),
    section("classes", "By class", filterMark(), card(table("", [name, ...CHANGE_COLUMNS], contents, { sortBy: 2, search: CLASS_SEARCH }))),
  ];
}
