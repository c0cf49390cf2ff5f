// A table that sorts and searches all of its rows, but draws only a page of them. Its foot adds up
// the rows that are not drawn, so that what is seen comes to the whole.
//
// A column is {title, value(row)}. With a `format` it is a number, which `sum` adds up; `show(row)`
// draws a cell otherwise, and `extra` leaves the column out on a narrow screen. So does having no
// value but null.
//
// `contents()` gives {rows, whole, rest, empty}, and is asked again when a choice in `after` changes.
// `whole` is [label, a row that has the totals], and `rest` labels what the rows lack of it.
// `empty` is said if there are no rows.
// `search` is {label, texts(row), matcher}. The table's own choices have `id` before their names.
function table(id, columns, contents, { after = [], sortBy = null, search = null, controls = [], page = 20 } = {}) {
  const [Q, SORT, ROWS] = ["q", "sort", "rows"].map((name) => (id ? `${id}-${name}` : name));
  const slug = (column) => column.title.toLowerCase().replace(/\W+/g, "-").replace(/^-|-$/g, "");
  const classes = ({ format, extra }) => `${format ? "number" : "text"}${extra ? " extra" : ""}`;
  const [body, foot, status] = [html("tbody", {}), html("tfoot", {}), html("span", { class: "soft status", role: "status" })];
  const shown = () => Math.max(Number(chosen(ROWS)) || 0, page);
  const showMore = () => {
    const first = shown();
    go(hrefWith({ [ROWS]: first * 5 }));
    const row = body.rows[first];
    (row.querySelector("a") ?? fill(row, { tabindex: -1 }, [])).focus();
  };
  const more = html("button", { class: "more", click: showMore }, "Show more");

  // A number sorts from the largest down at first, and `-` before a title turns its order round.
  function order() {
    const wanted = chosen(SORT) ?? "";
    const column = columns.find((it) => slug(it) === wanted.replace(/^-/, "")) ?? columns[sortBy];
    return { column, isTurned: wanted.startsWith("-"), descends: Boolean(column?.format) !== wanted.startsWith("-") };
  }
  const heads = columns.map((column) => {
    const click = () => go(hrefWith({ [SORT]: (order().column === column && !order().isTurned ? "-" : "") + slug(column) }));
    return html("th", { class: classes(column), scope: "col" }, html("button", { click }, column.title));
  });

  const cell = (column, content) =>
    html("td", { class: classes(column), "data-title": column.title, hidden: heads[columns.indexOf(column)].hidden }, content);
  function line(row) {
    const usual = ({ value, format }) => value(row) !== null && (format ? format(value(row)) : breakable(String(value(row))));
    return html("tr", {}, columns.map((column) => cell(column, column.show ? column.show(row) : usual(column))));
  }
  const sums = (rows) => columns.map(({ sum, value }) => (sum ? rows.reduce((all, row) => all + value(row), 0) : 0));
  function sumLine(kind, label, values) {
    const content = ({ sum, format }, at) => (at === 0 ? label : sum && format(values[at]));
    return html("tr", { class: kind }, columns.map((column, at) => cell(column, content(column, at))));
  }

  const nothing = html("p", { class: "nothing", role: "status" });
  const grid = html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, heads)), body, foot));
  let current;
  function draw() {
    const { rows, whole, rest, empty = "There is nothing to list." } = current;
    const wanted = search && chosen(Q)?.trim();
    const matches = wanted && (search.matcher ?? matcher)(wanted);
    const found = rows.filter((row) => !wanted || search.texts(row).some(matches));
    const { column, descends } = order();
    heads.forEach((head, at) => (head.ariaSort = columns[at] === column ? (descends ? "descending" : "ascending") : null));
    if (column) {
      const compare = column.format ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
      found.sort((a, b) => (descends ? -1 : 1) * compare(column.value(a), column.value(b)));
    }
    const [drawn, hidden] = [found.slice(0, shown()), found.slice(shown())];
    columns.forEach(({ value }, at) => (heads[at].hidden = at > 0 && rows.length > 0 && rows.every((row) => value(row) === null)));
    refill(body, drawn.map(line));
    refill(nothing, rows.length === 0 && prose(empty));
    grid.hidden = rows.length === 0 && !(whole && sums([whole[1]]).some(Boolean));
    if (whole) {
      const [ofFound, ofWhole] = [sums(found), sums([whole[1]])];
      const lacking = ofWhole.map((value, at) => value - ofFound[at]);
      refill(
        foot,
        hidden.length > 0 && sumLine("part", several(hidden.length, "more row"), sums(hidden)),
        wanted && found.length > 1 && sumLine("found", `The ${count(found.length)} that match`, ofFound),
        lacking.some(Boolean) && sumLine("part", wanted ? "All that does not match" : rest, lacking),
        sumLine("total", whole[0], ofWhole),
      );
    }
    const of = hidden.length > 0 ? `${count(drawn.length)} of ` : "";
    refill(status, wanted ? `${of}${several(found.length, "match", "matches")} for \u201c${wanted}\u201d` : of && of + several(found.length, "row"));
    more.hidden = hidden.length === 0;
  }
  watch(after, () => (current = contents()));
  watch([...after, Q, SORT, ROWS], draw);

  return html(
    "div",
    { class: "table", "data-choices": `${SORT} ${ROWS}` },
    (search || controls.length > 0) && html("div", { class: "controls" }, controls, search && searchBox(Q, search.label)),
    nothing,
    grid,
    html("div", { class: "controls" }, status, more),
  );
}

// The columns for rows that have `bytes`. A size that rests on a guess is marked.
function byteColumns(whole) {
  const column = (title, format, extra) => ({
    title,
    value: (row) => row.bytes,
    format,
    show: (row) => (row.guessed ? "\u2248\u00a0" : "") + format(row.bytes),
    sum: true,
    extra,
  });
  return [column("Size", size), column("Bytes", count), column("Share", (bytes) => percent(bytes, whole()), true)];
}

const INSTANCES = { title: "Instances", value: (row) => row.instances, format: count, sum: true };
