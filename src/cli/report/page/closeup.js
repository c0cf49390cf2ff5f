// Which one: what divides an owner, the threads that work on it, its classes, and all that refers to it.

function divisionView({ title, bytes, rows }) {
  const row = ([part, text, depth]) => [
    html("dt", {}, breakable(`${size(part)}, ${percent(part, bytes)}`)),
    html("dd", { style: `padding-left: ${depth}em` }, breakable(text)),
  ];
  return [html("h4", {}, breakable(title)), html("dl", { class: "division" }, rows.map(row))];
}

function threadView(id, { name, threads, method, stack }) {
  const who = (name ? `thread \u201c${name}\u201d` : "a thread") + (threads > 1 ? ` and ${count(threads - 1)} like it` : "");
  const at = Math.max(stack.indexOf(method), 0);
  const near = stack.length > 0 ? stack.slice(Math.max(at - 2, 0), at + 6) : [method].filter(Boolean);
  return [html("h4", {}, breakable(`In use by ${who}`)), stackView(id, stack, near, method, "")];
}

function referrersView(referrers) {
  const row = ([references, what, way]) => [
    html("dt", {}, count(references)),
    html("dd", {}, code(arrows(what)), way && html("div", { class: "soft" }, references > 1 ? "such as " : "by ", code(arrows(way)))),
  ];
  return [html("h4", {}, "References from outside"), referrers.length > 0 ? html("dl", { class: "division" }, referrers.map(row)) : "There are none."];
}

// The parts that a card gains from the owner with its rank, and what stands below them.
function closeUp({ id, rank }) {
  const { under_keys = [], divisions = [], threads = [], classes, referrers } = data.owners[rank]?.closeup ?? {};
  const keys = under_keys.length > 0 && breakable(`It is under the key ${under_keys.map((it) => `\u201c${it}\u201d`).join(", and there under ")}.`);
  const parts = [keys, ...divisions.map(divisionView), ...threads.map((it, at) => threadView(`${id}-thread-${at + 1}`, it))];
  const halves = classes && [divisionView(classes), referrersView(referrers)].map((part) => html("div", {}, part));
  return [parts, halves && fold(`${id}-inside`, { class: "brief inside" }, "Its classes, and all that refers to it", html("div", { class: "pair" }, halves))];
}
