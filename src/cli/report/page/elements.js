// The data, elements, and the wording of numbers and names. Text enters the page only through
// `fill`, as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false && value !== undefined) node.setAttribute(name, visible(String(value)));
  }
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) node.append(child);
    else if (child || child === 0) node.append(visible(String(child)));
  }
  return node;
}

function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function refill(node, ...children) {
  node.replaceChildren();
  return fill(node, {}, children);
}

// Spells out the characters that would hide or reorder the text around them.
function visible(text) {
  const unseen = /[\u0000-\u001f\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;
  return text.replace(unseen, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`);
}

// Lets a long name break at its punctuation, and keeps a number with its unit.
function breakable(text) {
  const parts = text.split(/(?<=[^\d\s]\.|[/;,]|::)(?=[^\d\s])|(?<=\d\.)(?=[A-Za-z])|(?<=\w)(?=[$(])|(\d[\d,.]* [kMGT]?B\b)/);
  return parts.map((part, at) => {
    if (at % 2 === 0) return part.split(/(\w{25,})/).map((piece, at) => (at % 2 ? longName(piece) : piece));
    return part ? html("span", { class: "whole" }, part) : html("wbr", {});
  });
}

// It breaks only if it is longer than a line, and then between its words.
function longName(name) {
  const words = name.split(/(?<=[a-z\d])(?=[A-Z])|(?<=_)(?!_)/);
  return html("span", { class: "long" }, words.map((word, at) => [at > 0 && html("wbr", {}), word]));
}

const code = (name) => html("code", {}, breakable(name));
// A sentence, in which commands and names stand between backticks.
const prose = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? code(part) : breakable(part)));
const arrows = (text) => text.replaceAll(" -> ", " \u2192 ");
const withoutPackages = (text) => text.replace(/(?<![\w$.])(?:[a-z_]\w*\.)+(?=[A-Z$])/g, "");

const numbers = new Intl.NumberFormat("en-US", { maximumFractionDigits: 3 });
const count = (value) => numbers.format(value);
const several = (value, noun, nouns = `${noun}s`) => `${count(value)} ${value === 1 ? noun : nouns}`;

// Rounds a tie to even, as the commands do.
function fixed(value, decimals) {
  const [isTie, below] = [(value * 2 ** (decimals + 1)) % 2 === 1, Math.floor(value * 10 ** decimals)];
  return (isTie ? (below + (below % 2)) / 10 ** decimals : value).toFixed(decimals);
}

function size(bytes) {
  for (const unit of ["B", "kB", "MB", "GB"]) {
    if (bytes < 999.5) return `${fixed(bytes, unit !== "B" && bytes < 99.95 ? 1 : 0)} ${unit}`;
    bytes /= 1000;
  }
  return `${fixed(bytes, 1)} TB`;
}

function percent(part, whole) {
  const share = (100 * part) / Math.max(whole, 1);
  return part > 0 && share < 0.5 ? "<1%" : `${fixed(share, 0)}%`;
}

function signed(format) {
  return (change) => {
    if (change === 0) return "0";
    const [kind, sign] = change > 0 ? ["up", "+"] : ["down", "\u2212"];
    return html("span", { class: kind }, sign + format(Math.abs(change)));
  };
}

// `2026-01-31 14:00:00.250`, in UTC.
function exactTime(ms) {
  const END_OF_9999 = 253402300799999;
  return new Date(Math.min(ms, END_OF_9999)).toISOString().slice(0, 23).replace("T", " ");
}

const time = (ms) => `${exactTime(ms).slice(0, 19)} UTC`;

const note = (text) => html("p", { class: "soft" }, prose(text));
const mark = (text) => html("p", { class: "mark" }, prose(text));
const card = (...children) => html("div", { class: "card" }, children);
const heading = (level, ...children) => html(`h${level}`, { tabindex: -1 }, children);
const section = (id, title, ...children) => html("section", { id }, heading(2, title), children);

// What a reader must know before trusting a snapshot's numbers.
function marks({ number, mismatch, graph_note }) {
  return [
    mismatch !== null && `INEXACT (snapshot ${number}): ${mismatch}`,
    graph_note !== null && `NOTE on references and holders (snapshot ${number}): ${graph_note}`,
  ].filter(Boolean);
}
