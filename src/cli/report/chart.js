// A chart of sizes over time. `lines` are {name, values}, and may have a colour or be dashed. They
// have a value for each of `points`, which are {snapshot, time_ms}. The legend follows the pointer.
function chart(points, lines, height = 220) {
  const [width, left, right, top, bottom] = [560, 58, 10, 10, height - 22];
  const highest = (values) => values.reduce((a, b) => Math.max(a, b), 1);
  const times = points.map((point) => point.time_ms);
  const start = times.reduce((a, b) => Math.min(a, b));
  const span = Math.max(highest(times) - start, 1);
  const step = roundStep(highest(lines.map((line) => highest(line.values))) / 4);
  const steps = Math.ceil(highest(lines.map((line) => highest(line.values))) / step);
  const x = (ms) => left + ((ms - start) / span) * (width - left - right);
  const y = (bytes) => bottom - (bytes / (steps * step)) * (bottom - top);
  const colour = (index) => lines[index].colour ?? `var(--c${index % 6})`;

  const label = `Size over time: ${lines.map((line) => line.name).join(", ")}`;
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
  for (let level = 0; level <= steps; level++) {
    const at = y(level * step);
    picture.append(
      svg("line", { x1: left, x2: width - right, y1: at, y2: at }),
      svg("text", { x: left - 6, y: at + 4, "text-anchor": "end" }, size(level * step)),
    );
  }
  const DAY = 86400000;
  for (const [share, anchor] of [[0, "start"], [0.5, "middle"], [1, "end"]]) {
    const ms = start + span * share;
    const text = span > DAY ? time(ms).slice(0, 16) : time(ms).slice(11);
    picture.append(svg("text", { x: x(ms), y: height - 5, "text-anchor": anchor }, text));
  }
  lines.forEach(({ values, dashed }, index) => {
    const corners = values.map((value, at) => [x(times[at]).toFixed(1), y(value).toFixed(1)]);
    picture.append(svg("polyline", { points: corners.join(" "), stroke: colour(index), "stroke-dasharray": dashed ? "3 5" : "none" }));
    for (const [cx, cy] of corners.length <= 40 && !dashed ? corners : []) {
      picture.append(svg("circle", { cx, cy, r: 2.5, fill: colour(index) }));
    }
  });

  const cursor = picture.appendChild(svg("line", { class: "cursor", y1: top, y2: bottom }));
  const legend = html("div", { class: "legend" });
  function show(at) {
    fill(cursor, { x1: x(times[at]), x2: x(times[at]) }, []);
    const entry = ({ name, values }, index) =>
      html("span", {}, html("i", { style: `background: ${colour(index)}` }), name, " ", html("b", {}, size(values[at])));
    const when = html("span", { class: "soft" }, `Snapshot ${points[at].snapshot}, ${time(times[at])} UTC`);
    legend.replaceChildren(when, ...lines.map(entry));
  }
  picture.addEventListener("pointermove", (event) => {
    const box = picture.getBoundingClientRect();
    const distance = (at) => Math.abs(x(times[at]) - ((event.clientX - box.left) / box.width) * width);
    show(times.reduce((best, _, at) => (distance(at) < distance(best) ? at : best), 0));
  });
  picture.addEventListener("pointerleave", () => show(points.length - 1));
  show(points.length - 1);
  return html("div", { class: "chart" }, picture, legend);
}

// The next of 1, 2, 5, 10, 20, ...
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}
