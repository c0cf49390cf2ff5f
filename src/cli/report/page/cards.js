// A suspect or an owner: its figures, its path from a GC root, and the stacks that allocated it.

// A long path shows its ends, its named objects and the steps around the one to blame, and opens to the whole.
function pathList(id, steps) {
  const SHORT = 9;
  const step = ({ link, collapsed, class: name, instances, name: label, blamed }) => {
    const isClass = name.startsWith("class ");
    return html(
      "li",
      { class: blamed && "blamed", title: blamed && "The reference to blame" },
      code(link + (collapsed > 0 ? " \u2026" : "")),
      html("span", { class: "soft" }, " \u2192 "),
      instances > 1 && `${count(instances)}\u00a0\u00d7\u00a0`,
      isClass ? code(withoutPackages(name)) : classLink(name, withoutPackages(name)),
      label && breakable(` \u201c${label}\u201d`),
    );
  };
  const blamed = steps.findIndex((it) => it.blamed);
  const isNear = (at) => at === 0 || at >= steps.length - 2 || (at >= blamed - 2 && at <= blamed + 1) || Boolean(steps[at].name);
  const isKept = (at) => steps.length <= SHORT || isNear(at) || (isNear(at - 1) && isNear(at + 1));
  const gap = (at) => isKept(at - 1) && html("li", { class: "soft" }, `(${steps.findIndex((_, next) => next > at && isKept(next)) - at} more steps)`);
  const short = steps.map((it, at) => (isKept(at) ? step(it) : gap(at)));
  const whole = !steps.every((_, at) => isKept(at)) && fold(`${id}-path`, { class: "brief" }, html("span", { class: "screen" }, "The whole path"), html("ol", { class: "path" }, steps.map(step)));
  return steps.length > 0 && [html("h4", {}, "Path from a GC root"), html("div", { class: "excerpt" }, html("ol", { class: "path" }, short), whole)];
}

// Shows some `near` frames, and opens to the whole stack.
function stackView(id, stack, near, site, caption) {
  const frames = (list) => html("ol", { class: "stack" }, list.map((it) => html("li", { class: it === site && "site" }, code(it))));
  const title = [caption, html("span", { class: "screen" }, caption && ". ", "The whole stack")];
  const whole = (caption || near.length < stack.length) && fold(id, { class: "brief" }, title, frames(stack));
  return html("div", { class: "excerpt" }, frames(near), whole);
}

// The first shows the frames around the program's own line. `id` is that of what they belong to.
function siteList(id, sites, title) {
  const entry = ({ site, estimated_bytes, samples, is_native, stack }, rank) => {
    const at = Math.max(stack.indexOf(site), 0);
    const near = rank === 0 ? stack.slice(Math.max(at - 2, 0), at + 6) : [site];
    const amount = `About ${size(estimated_bytes)}${is_native ? " outside the heap" : ""}, by ${several(samples, "sample")}`;
    return stackView(`${id}-stack-${rank + 1}`, stack, near, site, amount);
  };
  return sites.length > 0 && [title && html("h4", {}, title), sites.map(entry)];
}

// The sites in the picture have their frames by number.
function namedSites(sites = []) {
  const name = (index) => data.picture.names[index];
  return sites.map((it) => ({ ...it, site: name(it.site), stack: it.stack.map(name) }));
}

const headline = (parts) => parts.map((part, at) => (at % 2 ? code(part) : breakable(part)));

// The cards of one of the data's lists, each with its number and the id of its element.
const cardsOf = (list) => (data[list] ?? []).map((it, at) => ({ ...it, list, number: at + 1, id: `${list}-${at + 1}` }));

function cardBody(subject) {
  const { id, list, facts, path, sites, series, rank, is_leak } = subject;
  const fact = ([label, text], at) => [html("dt", {}, facts[at - 1]?.[0] === label ? "" : label), html("dd", {}, breakable(arrows(text)))];
  const line = { name: "Growth", colour: is_leak ? LEAK_COLOUR : undefined, values: series.map((point) => point[1]) };
  const allocated = list === "owners" ? namedSites(data.picture.sites[rank]) : sites;
  const all = allocated.reduce((sum, it) => sum + it.estimated_bytes, 0);
  const large = allocated.slice(0, 3).filter((it) => 10 * it.estimated_bytes >= all);
  const cell = cellOf(subject);
  const figures = [html("dl", {}, facts.map(fact)), cell > 0 && html("p", { class: "screen" }, cellLink(cell, "Show it in the picture"))];
  const trend = series.length > 1 && chart(series.map((point) => point[0]), [line], { height: 120, growth: true });
  const about = { owners: "Its sampled objects were allocated at", native: "It was allocated at" }[list] ?? "What it gained was allocated at";
  const [which, inside] = closeUp(subject);
  const parts = [figures, trend, pathList(id, path), siteList(id, large, about), ...which].filter(Boolean);
  return [html("div", { class: path.length > 0 ? "pair" : "pair wordy" }, parts.map((part) => html("div", {}, part))), inside];
}

function leadCard(subject, footnote) {
  const start = { owners: () => `The largest owner in ${pictureMoment()}: `, native: () => "The most outside the heap: ", changes: () => "The most growth: " }[subject.list];
  const title = heading(3, start?.() ?? "1. ", headline(subject.headline));
  return html("div", { class: `card suspect${subject.is_leak ? " leak" : ""}`, id: subject.id }, title, cardBody(subject), html("p", { class: "footnote" }, prose(footnote)));
}

// An OutOfMemoryError, or the spikes of the heap.
function incidentCard(id, { sentences: [first, ...rest], path, stack, series }, stackTitle) {
  const [times, values] = ["time_ms", "bytes"].map((name) => series.map((point) => point[name]));
  const trend = series.length > 1 && chart(times, [{ name: "In use after collections", values }], { height: 120 });
  const frames = stack.length > 0 && [html("h4", {}, stackTitle), stackView(`${id}-stack`, stack, stack.slice(0, 8), stack[0], "")];
  const body = html("div", { class: "pair" }, [trend, pathList(id, path), frames].filter(Boolean).map((part) => html("div", {}, part)));
  return html("div", { class: "card suspect", id }, html("p", { tabindex: -1 }, prose(first)), body, rest.map((text) => html("p", {}, prose(text))));
}

// It opens on a click, and on paper.
function foldedCard(subject, open = false) {
  const [, gist] = ["Change", "Growth", "Retains"].map((label) => subject.facts.find((it) => it[0] === label)).find(Boolean) ?? [];
  const amount = gist && html("span", { class: "soft gist" }, " ", breakable(gist));
  const title = [`${subject.number}. `, headline(subject.headline), amount];
  return fold(subject.id, { class: `card suspect${subject.is_leak ? " leak" : ""}`, open }, title, cardBody(subject));
}
