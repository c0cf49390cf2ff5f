// The picture of retained size: an icicle, in which a cell is as wide as what it keeps alive and
// its parts hang below it. The table under it has the same cells, for exact bytes and the keyboard.

// The classes and their owners come as arrays.
if (data.picture) {
  const classOwner = ([owner, through, cell, instances, bytes]) => ({ owner, through, cell, instances, bytes });
  const unpack = ([name, instances, bytes, classOwners, sites]) => ({ name, instances, bytes, classOwners: classOwners.map(classOwner), sites });
  data.picture.classes = data.picture.classes.map(unpack);
}

const cellLink = (cell, ...text) => placeLink({ "parts-rows": "", cell, at: "picture" }, {}, text);

// The cell of what a card is about: that of its owner, or else the one of its name that has gained most.
function cellOf({ list, rank, path, headline: [, title] }) {
  const { names, cells } = data.picture ?? { cells: [] };
  if (rank !== null) return cells.findIndex((it) => it.rank === rank);
  const blamed = path.find((it) => it.blamed);
  // A suspect of a census has no cell in the picture of a graph.
  const isIt = ({ link = 0, class: name = 0 }) =>
    ({ graph: names[link] === blamed?.link, holders: ` ${names[link]}`.endsWith(` ${title}`), classes: title === `class ${names[name]}` })[data.basis.of];
  const weight = (index) => cells[index].bytes * (1 + (cells[index].new ?? 0));
  const found = list === "native" ? [] : [...cells.keys()].filter((index) => isIt(cells[index]));
  return found.sort((a, b) => weight(b) - weight(a))[0] ?? -1;
}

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
  const [LEVELS, NARROWEST, PINS] = [6, 0.003, 5];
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
  const zoom = (node, attributes, ...text) => placeLink({ "parts-rows": "", cell: node === root ? "" : node.id, at: "picture" }, attributes, text);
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

  // What grew is named below the picture, since its cell may be too narrow for a name, or too deep to be drawn.
  const grown = cardsOf(data.verdict ? "growth" : "changes").filter((it) => it.is_leak || (it.number === 1 && it.list === data.lead));
  const pinned = grown.slice(0, PINS).map((it) => ({ ...it, node: nodes[cellOf(it)] })).filter((it) => it.node);
  function pin({ node, number, headline: [, title] }, focus, levels) {
    const [left, right] = [node.x0, node.x1].map((x) => (x - focus.x0) / (focus.x1 - focus.x0 || 1));
    const share = Math.max((left + right) / 2, right - 0.01);
    const level = Math.min(node.depth - focus.depth + 0.85, levels - 0.15);
    const text = zoom(node, {}, `${number}. `, breakable(`${withoutPackages(title)}, ${amount(node.data)}`));
    return [
      html("div", { class: "pin", style: `left: ${100 * share}%; --level: ${level}` }),
      html("div", { class: share < 0.5 ? "left" : "right", style: `--at: ${100 * share}%` }, text),
    ];
  }

  const [crumbs, icicle, pins, legend] = ["crumbs", "icicle", "pins", "legend"].map((name) => html("div", { class: name }));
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
    const within = pinned.filter(({ node }) => node !== focus && node.ancestors().includes(focus));
    const marks = within.sort((a, b) => a.node.x0 - b.node.x0).map((it) => pin(it, focus, levels));
    refill(pins, marks.map((it) => it[1]));
    fill(refill(icicle, boxes, marks.map((it) => it[0])), { style: `--levels: ${levels}`, "aria-hidden": true }, []);
    const crumb = (node) =>
      node === focus
        ? html("b", { class: "here", tabindex: -1 }, breakable(withoutPackages(label(node.data))))
        : [zoom(node, {}, breakable(withoutPackages(label(node.data)))), html("span", { class: "soft" }, " \u203a ")];
    refill(crumbs, focus.ancestors().reverse().map(crumb));
    const key = ([, text], at) => html("span", {}, html("i", { class: `growth-${at}` }), text);
    refill(legend, isByGrowth() && [html("span", { class: "soft" }, `Share that is new since ${time(since_ms)}:`), GROWTH.map(key)]);
  }
  function box(node, target, style) {
    const cell = node.data;
    const many = cell.instances > 1 && `${count(cell.instances)} instances`;
    const grown = hasGrowth && `about ${cell.new ?? 0}% is new`;
    const title = [label(cell), many, `${amount(cell)}, ${percent(cell.bytes, root.value)} of the ${HEAP}`, grown].filter(Boolean).join("; ");
    return zoom(
      target,
      { class: paint(node), style, title, tabindex: -1, "data-bytes": cell.bytes },
      html("span", { class: "name" }, withoutPackages(label(cell))),
      html("span", { class: "amount" }, html("b", {}, amount(cell)), many && html("span", {}, `, ${many}`)),
    );
  }
  watch(["cell", "colour"], draw);

  function part(cell) {
    const node = nodes[cell.index];
    const opener = (text) => (node.children ? zoom(node, {}, text) : text);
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
    return { rows, whole: [whole, cell], empty: "It has no parts.", rest: isClass(cell) ? `${several(cell.instances ?? 0, "object")} at its top` : "Its own bytes" };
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
      pins,
      legend,
      table("parts", columns, parts, { after: ["cell", "colour"], page: 12 }),
    ),
    data.basis.of !== "classes" && card(finder(label)),
  );
}
