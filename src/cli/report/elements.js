// Elements, and the wording of numbers. Text enters the page only through `fill`, as text nodes.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) {
    if (child instanceof Node) node.append(child);
    else if (child || child === 0) node.append(visible(String(child)));
  }
  return node;
}

function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Spells out the characters that would hide or reorder the text around them.
function visible(text) {
  const unseen = /[\u0000-\u001f\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;
  return text.replace(unseen, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`);
}

const numbers = new Intl.NumberFormat("en-US", { maximumFractionDigits: 3 });
const count = (value) => numbers.format(value);

function size(bytes) {
  for (const unit of ["B", "kB", "MB", "GB"]) {
    if (bytes < 999.5) return `${bytes.toFixed(unit !== "B" && bytes < 99.95 ? 1 : 0)} ${unit}`;
    bytes /= 1000;
  }
  return `${bytes.toFixed(1)} TB`;
}

function signed(format) {
  return (change) => {
    if (change === 0) return "0";
    const [kind, sign] = change > 0 ? ["up", "+"] : ["down", "\u2212"];
    return html("span", { class: kind }, sign + format(Math.abs(change)));
  };
}

function time(ms) {
  const END_OF_9999 = 253402300799999;
  return new Date(Math.min(ms, END_OF_9999)).toISOString().slice(0, 19).replace("T", " ");
}

const note = (text) => html("p", { class: "soft" }, text);
const mark = (text) => html("p", { class: "mark" }, text);
const card = (...children) => html("div", { class: "card" }, ...children);

// What a reader must know before trusting a snapshot's numbers.
function marks({ number, mismatch, graph_note }) {
  return [
    mismatch !== null && `INEXACT (snapshot ${number}): ${mismatch}`,
    graph_note !== null && `NOTE on references and holders (snapshot ${number}): ${graph_note}`,
  ].filter(Boolean);
}
