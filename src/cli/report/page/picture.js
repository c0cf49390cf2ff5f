// The picture of retained size: an icicle, in which a cell is as wide as what it keeps alive and
// its parts hang below it. The table under it has the same cells, for exact bytes and the keyboard.

// The classes and their owners come as arrays.
if (data.picture) {
  const classOwner = ([owner, through, cell, instances, bytes]) => ({ owner, through, cell, instances, bytes });
  const unpack = ([name, instances, bytes, classOwners, sites]) => ({ name, instances, bytes, classOwners: classOwners.map(classOwner), sites });
  data.picture.classes = data.picture.classes.map(unpack);
}

const cellLink = (cell, ...text) => html("a", { href: href({ cell, at: "picture" }) }, text);

// A graph also has what no root reaches.
const HEAP = data.basis?.of === "graph" ? "heap" : "live heap";

// What the picture is of, as in "the live heap in snapshot 7".
function pictureMoment() {
  if (data.basis.of !== "graph") return `snapshot ${data.basis.snapshot}`;
  return `the ${data.graph.source === "hprof" ? "heap dump" : "graph"} of ${time(data.graph.time_ms)}`;
}

// The owner or suspect that a cell is a part of.
function topCell(index) {
  const { cells } = data.picture;
  while (cells[index].parent !== 0) index = cells[index].parent;
  return index;
}

function pictureSection() {
  const { names, cells, since_ms } = data.picture;
  const [LEVELS, NARROWEST] = [6, 0.003];
  const GROWTH = [[30, "30% or more"], [15, "15 to 30%"], [5, "5 to 15%"], [0, "under 5%"]];
  const root = d3.stratify().id((_, index) => index).parentId((cell, index) => (index > 0 ? cell.parent : null))(cells);
  const isRest = (node) => ["the rest", "smaller parts"].includes(names[node.data.link]);
  root.each((node) => (node.value = node.data.bytes)).sort((a, b) => isRest(a) - isRest(b) || b.value - a.value);
  const nodes = [];
  d3.partition()(root).each((node) => (nodes[node.id] = node));

  const linkOf = (cell) => names[cell.link ?? 0];
  const isClass = (cell) => cell.class && !linkOf(cell).startsWith("class ");
  const label = (cell) => [linkOf(cell), isClass(cell) && names[cell.class]].filter(Boolean).join(" \u2192 ");
  const amount = (cell) => (cell.guessed ? "\u2248\u00a0" : "") + size(cell.bytes);
  const zoom = (node) => hrefWith({ cell: node === root ? "" : node.id, at: "picture", "parts-rows": "" });
  const zoomed = () => nodes[Number(chosen("cell"))] ?? root;

  const hasGrowth = since_ms !== null;
  const colour = hasGrowth && chooser("colour", "Colour by", [["growth", "growth"], ["top", "top row"]], "growth");
  const isByGrowth = () => hasGrowth && colour.value() === "growth";
  function paint(node) {
    if (node === root) return "plain";
    if (isByGrowth()) return `growth-${GROWTH.findIndex(([least]) => (node.data.new ?? 0) >= least)}`;
    const top = node.ancestors().at(-2);
    return isRest(top) ? "plain" : `hue-${root.children.indexOf(top) % 6}`;
  }

  const [crumbs, icicle, legend] = ["crumbs", "icicle", "legend"].map((name) => html("div", { class: name }));
  function draw() {
    const focus = zoomed();
    const [boxes, span] = [[], focus.x1 - focus.x0 || 1];
    const place = (x0, x1, level) => `left: ${(100 * (x0 - focus.x0)) / span}%; width: ${(100 * (x1 - x0)) / span}%; --level: ${level}`;
    const isWide = (node) => node.x1 - node.x0 >= NARROWEST * span;
    let levels = 1;
    for (const waiting = [focus]; waiting.length > 0; ) {
      const node = waiting.pop();
      const level = node.depth - focus.depth;
      boxes.push(box(node, node === focus ? (node.parent ?? node) : node, place(node.x0, node.x1, level)));
      if (!node.children || level + 1 === LEVELS) continue;
      levels = Math.max(levels, level + 2);
      waiting.push(...node.children.filter(isWide));
      // One hatched band stands for the parts that are too narrow to draw.
      const narrow = node.children.filter((child) => !isWide(child) && !isRest(child));
      const band = narrow.length > 0 && { x0: narrow[0].x0, x1: narrow.at(-1).x1 };
      if (band && isWide(band)) {
        boxes.push(html("div", { class: "narrow", style: place(band.x0, band.x1, level + 1), title: several(narrow.length, "narrow part") }));
      }
    }
    fill(refill(icicle, boxes), { style: `--levels: ${levels}`, "aria-hidden": true }, []);
    const crumb = (node) =>
      node === focus
        ? html("b", { class: "here", tabindex: -1 }, breakable(withoutPackages(label(node.data))))
        : [html("a", { href: zoom(node) }, breakable(withoutPackages(label(node.data)))), html("span", { class: "soft" }, " \u203a ")];
    refill(crumbs, focus.ancestors().reverse().map(crumb));
    const key = ([, text], at) => html("span", {}, html("i", { class: `growth-${at}` }), text);
    refill(legend, isByGrowth() && [html("span", { class: "soft" }, `Share that is new since ${time(since_ms)}:`), GROWTH.map(key)]);
  }
  function box(node, target, style) {
    const cell = node.data;
    const many = cell.instances > 1 && `${count(cell.instances)} instances`;
    const grown = hasGrowth && `about ${cell.new ?? 0}% is new`;
    const title = [label(cell), many, `${amount(cell)}, ${percent(cell.bytes, root.value)} of the ${HEAP}`, grown].filter(Boolean).join("; ");
    return html(
      "a",
      { href: zoom(target), class: paint(node), style, title, tabindex: -1, "data-bytes": cell.bytes },
      html("span", { class: "name" }, withoutPackages(label(cell))),
      html("span", { class: "amount" }, html("b", {}, amount(cell)), many && html("span", {}, `, ${many}`)),
    );
  }
  watch(["cell", "colour"], draw);

  function part(cell) {
    const node = nodes[cell.index];
    const opener = (text) => (node.children ? html("a", { href: zoom(node) }, text) : text);
    const [link, name] = [linkOf(cell), isClass(cell) && names[cell.class]];
    if (!name) return opener(code(link));
    const page = html("a", { class: "aside", href: href({ page: "class", name }), "aria-label": `The page of ${name}` }, "class page");
    return node.children ? [opener(code(label(cell))), " ", page] : [link && code(`${link} \u2192 `), classLink(name)];
  }
  const columns = [
    { title: "Part", value: label, show: part },
    { ...INSTANCES, value: (cell) => cell.instances ?? null, sum: false },
    hasGrowth && { title: "\u2248 New", value: (cell) => cell.new ?? 0, format: (share) => `${share}%` },
    ...byteColumns(() => root.value),
  ].filter(Boolean);
  function parts() {
    const { children = [], data: cell } = zoomed();
    const rows = children.map((node) => ({ ...node.data, index: node.id }));
    const whole = zoomed() === root ? `The ${HEAP}` : "In all";
    return { rows, whole: [whole, cell], rest: isClass(cell) ? `${several(cell.instances ?? 0, "object")} at its top` : "Its own bytes" };
  }

  const [title, explanation] = {
    graph: ["Who owns the heap", "A cell is as wide as all that it keeps alive, and its parts hang below it."],
    holders: ["Who holds the heap", "A cell is as wide as what it holds, and its parts hang below it. A census counts by class and field, so \u2248 marks a guess at which instance holds what."],
    classes: ["What fills the heap", "A cell is as wide as the instances of its package or class."],
  }[data.basis.of];
  const snapshot = data.snapshots.find((it) => it.number === data.basis.snapshot);
  return section(
    "picture",
    title,
    html("p", { class: "soft" }, `In ${pictureMoment()}. ${explanation} `, html("span", { class: "screen" }, "Click one to zoom in.")),
    snapshot && marks(snapshot).filter((it) => !data.warnings.includes(it)).map(mark),
    card(
      html("div", { class: "controls" }, crumbs, colour && colour.node),
      icicle,
      legend,
      table("parts", columns, parts, { after: ["cell", "colour"], page: 12 }),
    ),
    data.basis.of !== "classes" && card(finder(label)),
  );
}

// Who has how much of a class, with a link to the place in the picture.
function classOwnerColumn() {
  const { names } = data.picture;
  const show = ({ owner, through, cell }) => [
    cellLink(cell, code(names[owner])),
    through > 0 && html("div", { class: "soft" }, "most through ", code(names[through])),
  ];
  return { title: "Owner", value: (classOwner) => names[classOwner.owner], show };
}

// Searches the classes that owners hold, and the fields that hold them.
function finder(label) {
  const { names, cells, classes } = data.picture;
  const matching = (list, name) => {
    const wanted = chosen("find")?.trim();
    const matches = wanted && classMatcher(wanted);
    return wanted ? list.filter((it) => matches(name(it))) : [];
  };
  const bytes = byteColumns(() => cells[0].bytes);
  const classOwners = () =>
    matching(classes, (it) => names[it.name]).flatMap(({ name, classOwners }) => classOwners.map((it) => ({ ...it, name: names[name] })));
  const places = () => matching(cells.map((cell, index) => ({ ...cell, index })).slice(1), (cell) => names[cell.link ?? 0]);
  const classColumn = { title: "Class", value: (row) => row.name, show: (row) => classLink(row.name) };
  const place = (cell) => [
    cellLink(cell.index, code(label(cell))),
    cell.parent > 0 && html("div", { class: "soft" }, "in ", code(label(cells[topCell(cell.index)]))),
  ];
  const results = [
    ["classOwners", "Classes that match, and their owners", [classColumn, classOwnerColumn(), INSTANCES, ...bytes], classOwners],
    ["fields", "Fields that match", [{ title: "Field", value: label, show: place }, ...bytes], places],
  ].map(([id, title, columns, rows]) => {
    const node = html("div", { id });
    const contents = () => {
      const found = rows().sort((a, b) => b.bytes - a.bytes);
      node.hidden = found.length === 0;
      return { rows: found };
    };
    return fill(node, {}, [html("h4", {}, title), table(id, columns, contents, { after: ["find"], page: 10 })]);
  });
  const nothing = html("p", { class: "soft", role: "status" });
  const box = searchBox("find", "Find a class or a field, such as long[] or sessions");
  watch(["find"], () => {
    const isEmpty = results.every((it) => it.hidden);
    refill(nothing, isEmpty && chosen("find")?.trim() && "No class, and no field in the picture, has that name.");
  });
  return html("div", { class: "finder" }, html("div", { class: "controls" }, box), nothing, results);
}
