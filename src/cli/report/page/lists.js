// The pages that are plain tables: the snapshots, and one for each other probe.

const pageOf = (title) => title.toLowerCase().replace(/\W+/g, "-");

function snapshotsPage() {
  const detail = (it) => [it.has_holders ? "holders" : it.has_references ? "refs" : "classes", ...marks(it)].join("; ");
  const hasClasses = new Set(counts.snapshots);
  const link = (it) => (hasClasses.has(it) ? html("a", { href: href({ page: "classes", snapshot: it.number }) }, `Snapshot ${it.number}`) : `Snapshot ${it.number}`);
  const columns = [
    { title: "Snapshot", value: (it) => it.number, show: (it) => html("span", { class: "whole" }, link(it)) },
    { title: "Time (UTC)", value: (it) => it.time_ms, format: exactTime },
    { title: "Objects", value: (it) => it.instances, format: count },
    ...byteColumns().slice(0, 2),
    { title: "Cost", value: (it) => it.cpu_ns, format: (ns) => `${fixed(ns / 1e6, 1)} ms` },
    { title: "Collection", value: (it) => `${it.kind}: ${it.cause}` },
    { title: "Detail", value: detail },
  ];
  const search = { label: "Search causes and details", texts: (it) => [String(it.number), it.kind, it.cause, detail(it)] };
  return [heading(1, "Snapshots"), data.causes.map(note), card(table("", columns, () => ({ rows: data.snapshots }), { sortBy: 1, search, page: 30 }))];
}

function probePage({ title, notes, tables }) {
  const probeTable = ({ title, columns, rows, note: cut }) => {
    const column = (title, at) => ({ title, value: (row) => row[at], format: rows.some((row) => typeof row[at] === "number") && count });
    const search = rows.length > 10 && { label: "Search names and ids", texts: (row) => row.filter((it) => typeof it === "string") };
    const id = pageOf(title);
    return html("div", { class: "card probe", id }, html("h3", {}, title), cut && mark(cut), table(id, columns.map(column), () => ({ rows }), { search }));
  };
  return [heading(1, title), notes.map(note), tables.map(probeTable)];
}
