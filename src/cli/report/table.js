// A table that sorts and searches all of its rows, but draws only a page of them.
// A row is an array; a column is {title, format}, and is text unless it has a format.
function table(columns, { sortBy = null, controls = [], pick = null } = {}) {
  const PAGE = 20;
  let [rows, descending, shown] = [[], true, PAGE];
  const texts = columns.flatMap((column, index) => (column.format ? [] : [index]));
  const body = html("tbody", {});
  const status = html("span", { class: "soft status" });
  const more = html("button", { class: "more", click: () => draw((shown = shown * 5)) }, "Show more");
  const search = html("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search",
    input: () => draw((shown = PAGE)),
  });
  const heads = columns.map(({ title, format }, index) => {
    const click = () => {
      descending = sortBy === index ? !descending : Boolean(format);
      sortBy = index;
      setRows(rows);
    };
    return html("th", { class: format ? "number" : "" }, html("button", { click }, title));
  });

  function setRows(next) {
    rows = next;
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    if (sortBy !== null) {
      const sign = descending ? -1 : 1;
      rows.sort((a, b) => sign * ((a[sortBy] > b[sortBy]) - (a[sortBy] < b[sortBy])));
      heads[sortBy].setAttribute("aria-sort", descending ? "descending" : "ascending");
    }
    draw();
  }

  function draw() {
    const wanted = search.value.trim().toLowerCase();
    const matches = (row) => texts.some((index) => String(row[index]).toLowerCase().includes(wanted));
    const found = wanted ? rows.filter(matches) : rows;
    body.replaceChildren(fill(new DocumentFragment(), {}, found.slice(0, shown).map(line)));
    status.textContent = `${count(Math.min(shown, found.length))} of ${count(found.length)} rows`;
    more.hidden = found.length <= shown;
  }

  function line(row) {
    const cell = ({ format }, index) =>
      html("td", { class: format ? "number" : "name" }, format && row[index] !== null ? format(row[index]) : row[index]);
    const keydown = (event) => event.key === "Enter" && pick(row);
    return html("tr", pick ? { class: "pick", tabindex: 0, click: () => pick(row), keydown } : {}, columns.map(cell));
  }

  const node = html(
    "div",
    {},
    html("div", { class: "controls" }, controls, search),
    html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, heads)), body)),
    html("div", { class: "controls" }, status, more),
  );
  return { node, setRows };
}
