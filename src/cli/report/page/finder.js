// From a name to its owner.

// Who has how much of a class, with a link to its place in the picture if it is large enough for one.
function classOwnerColumn() {
  const { names, cells } = data.picture;
  const show = ({ owner, through, cell }) => [
    cell > 0 && names[cells[cell].link] !== "the rest" ? cellLink(cell, code(names[owner])) : code(names[owner]),
    through > 0 && html("div", { class: "soft" }, "most through ", code(names[through])),
  ];
  return { title: "Owner", value: (classOwner) => names[classOwner.owner], show };
}

// Each reference on each path that the report shows, with the names that it goes by and a link to its card.
function pathSteps() {
  const incidents = [["error", "the OutOfMemoryError"], ["spikes", "the spike"]].filter(([id]) => data[id]);
  const cards = ["growth", "changes", "owners", "native"].flatMap(cardsOf).map((it) => {
    const page = it.list === "changes" ? { page: "diff" } : {};
    const place = it.list === data.lead && it.number === 1 ? { at: it.id } : { ...page, open: it.id };
    return { ...it, title: it.headline.join(""), place };
  });
  const steps = [...incidents.map(([id, title]) => ({ ...data[id], title, facts: [], place: { at: id } })), ...cards].flatMap(({ title, path, facts, place }) => {
    const others = facts.filter(([label]) => label === "Also held by").flatMap(([, text]) => text.split(" -> ").map((link) => ({ link })));
    return [...path, ...others].map(({ link, field, name }) => ({ link, names: [link, field, name].filter(Boolean), title, place }));
  });
  const seen = new Set();
  return steps.filter(({ link, title }) => !seen.has(link + title) && seen.add(link + title));
}

// Searches the classes that owners hold, the fields that hold them, and the paths to the owners.
function finder(label) {
  const { names, cells, classes } = data.picture;
  const matching = (list, name) => {
    const wanted = chosen("find")?.trim();
    const matches = wanted && classMatcher(wanted);
    return wanted ? list.filter((it) => [name(it)].flat().some(matches)) : [];
  };
  const bytes = byteColumns(() => cells[0].bytes);
  const owned = classes.flatMap(({ name, classOwners }) => classOwners.map((it) => ({ ...it, name: names[name] })));
  // A field that is too small for a cell is still known by the classes that it holds.
  function classOwners() {
    const found = matching(owned, (it) => it.name);
    return found.length + places().length > 0 ? found : matching(owned, (it) => [names[it.owner], names[it.through]]);
  }
  const steps = pathSteps();
  const onPath = [
    { title: "Reference", value: (row) => row.link, show: (row) => code(row.link) },
    { title: "On the path to", value: (row) => row.title, show: (row) => placeLink(row.place, {}, code(row.title)) },
  ];
  const places = () => matching(cells.map((cell, index) => ({ ...cell, index })).slice(1), (cell) => names[cell.link ?? 0]);
  const classColumn = { title: "Class", value: (row) => row.name, show: (row) => classLink(row.name) };
  const place = (cell) => [
    cellLink(cell.index, code(label(cell))),
    cell.parent > 0 && html("div", { class: "soft" }, "in ", code(label(cells[topCell(cell.index)]))),
  ];
  const results = [
    ["classOwners", "Classes that match, and their owners", [classColumn, classOwnerColumn(), INSTANCES, ...bytes], classOwners],
    ["fields", "Fields that match", [{ title: "Field", value: label, show: place }, ...bytes], places],
    ["paths", "Paths that match", onPath, () => matching(steps, (it) => it.names)],
  ].map(([id, title, columns, rows]) => {
    const node = html("div", { id });
    const contents = () => {
      const found = rows().sort((a, b) => (b.bytes ?? 0) - (a.bytes ?? 0));
      node.hidden = found.length === 0;
      return { rows: found };
    };
    return fill(node, {}, [html("h4", {}, title), table(id, columns, contents, { after: ["find"], page: 10 })]);
  });
  const nothing = html("p", { class: "soft", role: "status" });
  const box = searchBox("find", "Find a class or a field, such as long[] or sessions");
  watch(["find"], () => {
    const isEmpty = results.every((it) => it.hidden);
    refill(nothing, isEmpty && chosen("find")?.trim() && "No class, and no field in the picture or on a path, has that name.");
  });
  return html("div", { class: "finder" }, html("div", { class: "controls" }, box), nothing, results);
}
