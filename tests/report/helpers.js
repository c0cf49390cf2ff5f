// What a test's script can use. It sees the report only as a reader does, through its elements.

const errors = [];
addEventListener("error", (event) => errors.push(event.message));
addEventListener("securitypolicyviolation", (event) => errors.push(event.blockedURI));

const settled = () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
const one = (selector) => document.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const textOf = (node) => node.textContent.replaceAll("\u00a0", " ");
const texts = (selector) => all(selector).map(textOf);
const rows = (selector) => all(`${selector} tr`).map((row) => all("td", row).map(textOf).join("|"));
const press = (selector, text) => all(selector).find((node) => textOf(node).includes(text)).click();
const focused = () => document.activeElement.name || textOf(document.activeElement).slice(0, 200);

function set(name, value) {
  const control = one(`[name="${name}"]`);
  control.value = value;
  control.dispatchEvent(new Event(control.tagName === "SELECT" ? "change" : "input"));
}

function travel(steps) {
  history.go(steps);
  return new Promise((done) => addEventListener("popstate", done, { once: true }));
}

// Whether it is on the screen, with nothing over it.
function isInSight(node) {
  const { left, top, width, height } = node.getClientRects()[0];
  return node.contains(document.elementFromPoint(left + width / 2, top + height / 2));
}

// The exact bytes in each row of a table. It throws unless the rows add up to the last.
function addUp(selector) {
  const bytes = (row) => Number(textOf(row.querySelector('[data-title="Bytes"]')).replace(/\D/g, ""));
  const found = all(`${selector} :is(tbody, tfoot) tr:not(.found)`).map(bytes);
  const [total, parts] = [found.at(-1), found.slice(0, -1)];
  const isNegative = texts(`${selector} [data-title="Bytes"]`).some((text) => text.includes("-"));
  if (isNegative || parts.reduce((a, b) => a + b, 0) !== total) throw new Error(`${location.hash}: ${rows(selector).join("\n")}`);
  return { total, parts };
}

// Zooms into the first cells of every level. Each must add up, and be as large as its row said.
function addUpPicture(depth = 5) {
  const { total } = addUp("#picture > .card:has(.icicle)");
  if (Number(one(".icicle a").dataset.bytes) !== total) throw new Error(`the cell is not ${total} bytes`);
  const opening = all("#picture > .card:has(.icicle) tbody tr").filter((row) => row.querySelector('a[href*="cell="]'));
  for (const row of depth > 0 ? opening.slice(0, 3) : []) {
    const said = Number(textOf(row.querySelector('[data-title="Bytes"]')).replace(/\D/g, ""));
    const link = document.body.appendChild(row.querySelector('a[href*="cell="]').cloneNode());
    link.click();
    link.remove();
    if (addUpPicture(depth - 1) !== said) throw new Error(`${textOf(row)} opens to another size`);
  }
  return total;
}

// What a reader could not make out on this page.
function illegible() {
  const faults = [];
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is wider than the screen");
  for (const box of all(".scroll, .card")) {
    if (box.scrollWidth > box.clientWidth + 1) faults.push(`too wide: ${textOf(box).slice(0, 60)}`);
  }
  const lines = (range) => new Set([...range.getClientRects()].filter((it) => it.width > 0).map((it) => Math.round(it.bottom))).size;
  const walker = document.createTreeWalker(one("main"), NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const [node, range] = [walker.currentNode, document.createRange()];
    const parent = node.parentElement;
    if (!parent.checkVisibility() || parent.closest(".icicle .name")) continue;
    // A size, a number, a name of ordinary length or a word of a longer one stays on one line, and inside its cell.
    for (const { 0: word, index } of node.data.matchAll(/\d[\d,.]*( [kMG]?B)?|(?<![A-Za-z])[A-Za-z]{2,24}(?![A-Za-z])|[A-Z][a-z]{1,15}(?![a-z])/g)) {
      range.setStart(node, index);
      range.setEnd(node, index + word.length);
      const edge = parent.closest(".icicle a, td, main").getBoundingClientRect().right;
      if (lines(range) > 1 || range.getBoundingClientRect().right > edge + 1) faults.push(`cut: ${word} in ${node.data}`);
    }
  }
  return faults;
}
