// Every choice that the reader makes is in the URL's fragment, as in `#page=classes&q=Session`, so
// Back undoes it and a view can be linked. A control changes the address, and the page follows.

const chosen = (name) => new URLSearchParams(location.hash.slice(1)).get(name);

// A link to these choices alone, or on top of others. An empty choice is left out, and the latest
// comes last, which tells a link what to bring into view.
function href(choices, others = "") {
  const all = new URLSearchParams(others);
  for (const [name, value] of Object.entries(choices)) {
    all.delete(name);
    if (value !== null && value !== "") all.append(name, value);
  }
  return `#${all}`;
}

const hrefWith = (choices) => href(choices, location.hash.slice(1));

// A link to a place on a page. On that page it keeps the reader's other choices, but for those that
// it sets to nothing.
const placeLink = (choices, attributes, ...text) => html("a", { href: `#${new URLSearchParams(choices)}`, "data-place": "", ...attributes }, text);

function destination(link) {
  const { page = "", ...choices } = Object.fromEntries(new URLSearchParams(link.getAttribute("href").slice(1)));
  if (!("place" in link.dataset)) return link.getAttribute("href");
  if (page !== (chosen("page") ?? "")) return href({ page, ...choices });
  if (choices.open) choices.open = [...listed("open").filter((it) => it !== choices.open), choices.open].join(" ");
  return hrefWith(choices);
}

let watchers = [];

// Runs `draw` now, and again whenever one of the named choices changes on this page.
function watch(names, draw) {
  let drawn;
  const check = () => {
    const now = JSON.stringify(names.map(chosen));
    if (drawn !== now) draw();
    drawn = now;
  };
  watchers.push(check);
  check();
}

// A run of keystrokes in the field `typing` is one step of the history.
function go(to, { link, typing } = {}) {
  if (typing && history.state?.typing === typing) {
    history.replaceState({ typing }, "", to);
  } else {
    history.replaceState({ scroll: scrollY, link }, "");
    history.pushState({ typing, isJump: Boolean(link) }, "", to);
  }
  dispatchEvent(new CustomEvent("addresschange", { detail: { isJump: Boolean(link) } }));
}

const listed = (name) => (chosen(name) ?? "").split(" ").filter(Boolean);

let isPrinting = false;

// What opens on a click. The address lists those that are `open`, and those that are `closed` and
// usually not. It is no step of the history, so Back finds it as it was left. The id of a fold
// starts with that of the one around it.
function fold(id, { open: isUsual = false, ...attributes }, title, ...body) {
  const isWithin = (other) => other === id || other.startsWith(`${id}-`);
  const isOpen = () => (isUsual ? !listed("closed").includes(id) : listed("open").some(isWithin));
  function record() {
    if (isPrinting || !node.isConnected || node.open === isOpen()) return;
    const [name, around] = [isUsual ? "closed" : "open", node.parentElement.closest("details")?.id];
    const others = listed(name).filter((it) => !isWithin(it) && it !== around);
    history.replaceState(history.state, "", hrefWith({ [name]: [...others, node.open === isUsual ? around : id].filter(Boolean).join(" ") }));
    watchers.forEach((check) => check());
  }
  // The browser's own toggle tells of it too late for a script that goes straight on.
  function click(event) {
    event.preventDefault();
    node.open = !node.open;
    record();
  }
  const node = html("details", { ...attributes, id, toggle: record }, html("summary", { click }, title), body);
  // Several may be opened at once, before the address has heard of them all.
  let wasOpen;
  watch(["open", "closed"], () => {
    if (wasOpen !== isOpen()) node.open = wasOpen = isOpen();
  });
  return node;
}

// A list to choose from. `options` are [value, text].
function chooser(name, label, options, usual) {
  const values = new Map(options.map(([value]) => [String(value), value]));
  const value = () => values.get(chosen(name)) ?? usual;
  const change = () => go(hrefWith({ [name]: select.value === String(usual) ? "" : select.value }));
  const select = html("select", { name, change }, options.map(([value, text]) => html("option", { value }, text)));
  watch([name], () => (select.value = value()));
  return { name, value, node: html("label", {}, html("span", {}, label), select) };
}

function searchBox(name, label) {
  const input = () => go(hrefWith({ [name]: box.value }), { typing: name });
  const box = html("input", { type: "search", name, placeholder: label, "aria-label": label, input });
  watch([name], () => box.value !== (chosen(name) ?? "") && (box.value = chosen(name) ?? ""));
  return box;
}

// Whether a name has the text, in which `*` stands for anything.
function matcher(text, mindsCase = false) {
  const fold = (name) => (mindsCase ? name : name.toLowerCase()).replaceAll("/", ".");
  const parts = fold(text.trim()).split("*");
  return (name) => {
    let rest = fold(name);
    return parts.every((part) => {
      const at = rest.indexOf(part);
      rest = rest.slice(at + part.length);
      return at >= 0;
    });
  };
}

// The same for classes. An array may be spelled as the JVM does, and `byte[]` is not `java.lang.Byte[]`.
function classMatcher(text) {
  const PRIMITIVES = { B: "byte", C: "char", D: "double", F: "float", I: "int", J: "long", S: "short", Z: "boolean" };
  let wanted = text.trim();
  const [, brackets, letter, element] = wanted.match(/^(\[+)(?:([BCDFIJSZ])|L([^;]+);?)$/i) ?? [];
  if (brackets) wanted = (element ?? PRIMITIVES[letter.toUpperCase()]) + "[]".repeat(brackets.length);
  const [stem, ...dimensions] = wanted.split("[");
  if (dimensions.length > 0 && Object.values(PRIMITIVES).includes(stem)) {
    return (name) => (brackets ? name === wanted : name.startsWith(wanted));
  }
  return matcher(wanted, dimensions.length > 0 && /^(Boolean|Byte|Double|Float|Long|Short)$/.test(stem));
}
