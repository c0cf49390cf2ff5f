// The holder tree: a field opens to the classes that it holds, and a class to its own fields.
//
// A census knows which fields hold the instances of a class, and what the fields of all those
// instances hold, but not which instance holds what. So a field that holds a tenth of the instances
// is given a tenth of what they hold, and such sizes are shown as estimates.
function holderTree({ classes, fields }) {
  const PAGE = 15;
  const ownFields = classes.map(() => []);
  const heldFromOutside = classes.map(() => 0);
  for (const field of fields) {
    field.isStart = field.kind === "static" || field.owner === null;
    if (!field.isStart) ownFields[field.owner].push(field);
    for (const [index, instances] of field.held) {
      if (field.isStart || field.owner !== index) heldFromOutside[index] += instances;
    }
  }

  // The nodes of a list hold each other, and belong to whoever leads into the list.
  function shareOf(field, [index, instances]) {
    return field.isStart || field.owner !== index ? instances / Math.max(heldFromOutside[index], 1) : 0;
  }
  const belowClass = new Map();
  function below(index, depth) {
    if (!belowClass.has(index) && depth < 300) {
      belowClass.set(index, 0); // A cycle adds nothing the second time round.
      belowClass.set(index, ownFields[index].reduce((sum, field) => sum + total(field, depth + 1), 0));
    }
    return belowClass.get(index) ?? 0;
  }
  function total(field, depth = 0) {
    const add = (sum, held) => sum + shareOf(field, held) * below(held[0], depth);
    return (field.total ??= field.held.reduce(add, field.bytes));
  }
  const whole = fields.reduce((sum, field) => sum + field.bytes, 0);

  // An item is {label, bytes, exact, children}, where `children` makes more items.
  function fieldItem(field, share, path, flat = false) {
    const kind = { root: "GC root", instance: "field", static: "static field" }[field.kind] ?? field.kind;
    const name = field.owner === null ? "" : [classes[field.owner], field.name].filter(Boolean).join(".");
    const soft = (text) => html("span", { class: "soft" }, text);
    return {
      text: `${name} ${classes[field.container]}`,
      label: () => [soft(`${kind} `), html("code", {}, name), soft(` (${classes[field.container]})`)],
      bytes: share * (flat ? field.bytes : total(field)),
      exact: share === 1 && (flat || total(field) === field.bytes),
      children: () => field.held.map((held) => classItem(field, held, share, path)),
    };
  }
  function classItem(field, held, share, path) {
    const [index, instances, bytes] = held;
    const part = share * shareOf(field, held);
    const opens = part > 0 && ownFields[index].length > 0 && !path.includes(index);
    const amount = `${share === 1 ? "" : "\u2248 "}${count(Math.ceil(share * instances))} \u00d7 `;
    return {
      label: () => [amount, html("code", {}, classes[index])],
      bytes: share * bytes + (opens ? part * below(index, 0) : 0),
      exact: share === 1 && !opens,
      children: opens && (() => ownFields[index].map((own) => fieldItem(own, part, [...path, index]))),
    };
  }

  function branch({ label, bytes, exact, children }) {
    const cells = [
      html("span", { class: "label" }, label()),
      html("span", { class: "number" }, exact ? "" : "\u2248 ", size(bytes)),
      html("span", { class: "bar" }, html("i", { style: `width: ${Math.min((100 * bytes) / whole, 100)}%` })),
    ];
    if (!children) return html("div", { class: "leaf" }, cells);
    const click = () => node.children.length === 1 && list(node, children());
    const node = html("details", {}, html("summary", { click }, cells));
    return node;
  }
  function list(parent, items, page = PAGE) {
    items.sort((a, b) => b.bytes - a.bytes);
    fill(parent, {}, items.slice(0, page).map(branch));
    if (items.length <= page) return;
    const click = (event) => {
      event.target.remove();
      list(parent, items.slice(page), page * 4);
    };
    parent.append(html("button", { click }, `${count(items.length - page)} more`));
  }

  const tree = html("div", { class: "tree" });
  function draw() {
    const [flat, wanted] = [view.value === "flat", search.value.trim().toLowerCase()];
    const starts = fields.filter((field) => flat || wanted || field.isStart);
    const items = starts.map((field) => fieldItem(field, 1, [], flat));
    tree.replaceChildren();
    list(tree, items.filter((item) => item.text.toLowerCase().includes(wanted)));
  }
  const view = html(
    "select",
    { "aria-label": "View", change: draw },
    html("option", { value: "tree" }, "From static fields and roots, with all below them"),
    html("option", { value: "flat" }, "Every field, by its own size"),
  );
  const search = html("input", { type: "search", placeholder: "Search fields", "aria-label": "Search fields", input: draw });
  // Sizes are settled from the starts down, so that a cycle is cut at its far end.
  fields.filter((field) => field.isStart).forEach((field) => total(field));
  draw();
  return [html("div", { class: "controls" }, view, search), tree];
}
