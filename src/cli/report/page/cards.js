// A suspect or an owner: its figures, its path from a GC root, and the stacks that allocated it.

function pathList(steps) {
  const step = ({ link, collapsed, class: name, instances, name: label, blamed }) => {
    const isClass = name.startsWith("class ");
    return html(
      "li",
      { class: blamed && "blamed", title: blamed && "The reference to blame" },
      code(link + (collapsed > 0 ? " \u2026" : "")),
      html("span", { class: "soft" }, " \u2192 "),
      instances > 1 && `${count(instances)}\u00a0\u00d7\u00a0`,
      isClass ? code(withoutPackages(name)) : classLink(name, withoutPackages(name)),
      label && ` \u201c${label}\u201d`,
    );
  };
  return steps.length > 0 && [html("h4", {}, "Path from a GC root"), html("ol", { class: "path" }, steps.map(step))];
}

// The first shows the frames around the program's own line, and each opens to its whole stack.
function siteList(sites, title) {
  const entry = ({ site, estimated_bytes, samples, stack }, rank) => {
    const frames = (list) => html("ol", { class: "stack" }, list.map((it) => html("li", { class: it === site && "site" }, code(it))));
    const at = Math.max(stack.indexOf(site), 0);
    const near = rank === 0 ? stack.slice(Math.max(at - 2, 0), at + 4) : [site];
    const amount = `About ${size(estimated_bytes)}, by ${several(samples, "sample")}`;
    return html(
      "div",
      { class: "allocation" },
      frames(near),
      html("details", { class: "brief" }, html("summary", {}, `${amount}. The whole stack`), frames(stack)),
    );
  };
  return sites.length > 0 && [title && html("h4", {}, title), sites.map(entry)];
}

// The sites in the picture have their frames by number.
function namedSites(sites = []) {
  const name = (index) => data.picture.names[index];
  return sites.map((it) => ({ ...it, site: name(it.site), stack: it.stack.map(name) }));
}

const headline = (parts) => parts.map((part, at) => (at % 2 ? code(part) : breakable(part)));

function cardBody({ facts, path, sites, series, rank, is_leak }) {
  const fact = ([label, text], at) => [html("dt", {}, facts[at - 1]?.[0] === label ? "" : label), html("dd", {}, breakable(text.replaceAll(" -> ", " \u2192 ")))];
  const line = { name: "Size", colour: is_leak ? LEAK_COLOUR : undefined, values: series.map((point) => point[1]) };
  const isOwner = series.length === 0;
  const allocated = isOwner ? namedSites(data.picture.sites[rank]) : sites;
  const all = allocated.reduce((sum, it) => sum + it.estimated_bytes, 0);
  const large = allocated.slice(0, 3).filter((it) => 10 * it.estimated_bytes >= all);
  const cell = rank === null ? -1 : data.picture.cells.findIndex((it) => it.rank === rank);
  const figures = [html("dl", {}, facts.map(fact)), cell > 0 && html("p", { class: "screen" }, cellLink(cell, "Show it in the picture"))];
  const trend = series.length > 1 && chart(series.map((point) => point[0]), [line], { height: 120 });
  const stacks = siteList(large, isOwner ? "Its sampled objects were allocated at" : "What it gained was allocated at");
  const parts = [figures, trend, pathList(path), stacks].filter(Boolean);
  return html("div", { class: path.length > 0 ? "pair" : "pair wordy" }, parts.map((part) => html("div", {}, part)));
}

function leadCard(suspect, footnote) {
  const title = heading(3, data.lead === "owners" ? `The largest owner in ${pictureMoment()}: ` : "1. ", headline(suspect.headline));
  return html("div", { class: `card suspect${suspect.is_leak ? " leak" : ""}` }, title, cardBody(suspect), html("p", { class: "footnote" }, prose(footnote)));
}

// An OutOfMemoryError, or the spikes of the heap.
function incidentCard(id, { sentences: [first, ...rest], path, stack, series }, stackTitle) {
  const [times, values] = ["time_ms", "bytes"].map((name) => series.map((point) => point[name]));
  const trend = series.length > 1 && chart(times, [{ name: "In use after collections", values }], { height: 120 });
  const frames = stack.slice(0, 8).map((it, at) => html("li", { class: at === 0 && "site" }, code(it)));
  const parts = [trend, pathList(path), frames.length > 0 && [html("h4", {}, stackTitle), html("ol", { class: "stack" }, frames)]];
  const body = html("div", { class: "pair" }, parts.filter(Boolean).map((part) => html("div", {}, part)));
  return html("div", { class: "card suspect", id }, html("p", {}, prose(first)), body, rest.map((text) => html("p", {}, prose(text))));
}

// It opens on a click, and on paper.
function foldedCard(suspect, number) {
  const [, gist] = ["Growth", "Retains"].map((label) => suspect.facts.find((it) => it[0] === label)).find(Boolean) ?? [];
  const amount = gist && html("span", { class: "soft gist" }, " ", breakable(gist));
  const title = html("summary", {}, `${number}. `, headline(suspect.headline), amount);
  return html("details", { class: `card suspect${suspect.is_leak ? " leak" : ""}` }, title, cardBody(suspect));
}
