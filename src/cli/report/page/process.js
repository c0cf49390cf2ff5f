// The memory of the whole process: its rows in the last graph, and its course in the recording.

function processCard({ headline: title, resident_bytes, rows, advice, notes, is_notable }) {
  const row = ([name, bytes]) => [html("dt", {}, breakable(`${size(bytes)}, ${percent(bytes, resident_bytes)}`)), html("dd", {}, breakable(name))];
  const body = [html("dl", {}, rows.map(row)), notes.map((text) => note(`NOTE: ${text}`)), advice.map(mark)];
  return title && fold("process", { class: "card", open: is_notable }, breakable(title), body);
}

function processChart({ series }) {
  const lines = ["Resident", "Heap", "malloc"].map((name, at) => ({ name, values: series.map((point) => point[at + 1]) }));
  return series.length > 1 && section("resident", "The resident size", card(chart(series.map((point) => point[0]), lines)));
}
