// Charts over time, drawn by uPlot. A canvas keeps its colours, so these suit a light page, a dark
// one and paper alike.

const LINE_COLOURS = ["#3b7ddd", "#d9730d", "#1c9e63", "#a463d4", "#d94f87", "#12a0b5"];
const LEAK_COLOUR = "#dd4b3e";

// It watches an empty line above each chart, whose size the chart cannot change.
const chartSizes = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) {
    const { plot } = target;
    if (contentRect.width > 0) plot.setSize({ width: contentRect.width, height: plot.height });
  }
});

// `lines` are {name, values}, with a value for each of `times`, and may have a colour or be dashed.
// The legend follows the pointer, and otherwise has the last values. With `growth` it plots the change
// since the first time, which a large size would hide.
function chart(times, lines, { format = size, height = 200, growth = false, when = (at) => time(times[at]) } = {}) {
  const colour = (index) => lines[index].colour ?? LINE_COLOURS[index % LINE_COLOURS.length];
  const legend = html("div", { class: "legend" });
  function show(at) {
    const change = (values) => growth && [signed(format)(values[at] - values[0]), ", to "];
    const entry = ({ name, values }, index) =>
      html("span", {}, html("i", { style: `background: ${colour(index)}` }), name, " ", html("span", { class: "whole" }, change(values), html("b", {}, format(values[at]))));
    refill(legend, lines.map(entry), html("span", { class: "soft" }, when(at)));
  }
  const plotted = lines.map(({ values }) => (growth ? values.map((it) => it - values[0]) : values));
  const tick = (value) => (value < 0 ? "\u2212" : growth && value > 0 ? "+" : "") + format(Math.abs(value));
  const axis = { stroke: "#7a8496", font: "11px system-ui, sans-serif", ticks: { show: false }, gap: 4 };
  const grid = { stroke: "#8890a033", width: 1 };
  const wholeSteps = Array.from({ length: 16 }, (_, power) => [1, 2, 5].map((it) => it * 10 ** power)).flat();
  const line = ({ dashed }, index) => ({
    stroke: colour(index),
    width: 2,
    dash: dashed ? [4, 5] : undefined,
    points: { show: times.length <= 40 && !dashed, size: 5, fill: colour(index) },
  });
  const options = {
    width: 400,
    height,
    ms: 1,
    padding: [10, 30, 0, 0],
    tzDate: (ms) => uPlot.tzDate(new Date(ms), "Etc/UTC"),
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    scales: { y: { range: (_, least, most) => [Math.min(least, 0) * 1.08, Math.max(most, 1) * 1.08] } },
    series: [{}, ...lines.map(line)],
    axes: [
      { ...axis, grid: { show: false }, size: 22, space: 96, values: (_, ticks, _axis, _space, step) => timeLabels(ticks, step) },
      { ...axis, grid, size: format === size ? 66 : 84, space: 28, incrs: wholeSteps, values: (_, ticks) => ticks.map(tick) },
    ],
    hooks: { setCursor: [({ cursor }) => show(cursor.idx ?? times.length - 1)] },
  };
  // uPlot draws a moment later, which must not move what is below.
  const frame = html("div", { role: "img", style: `--height: ${height}px`, "aria-label": "A chart over time, whose last values follow" });
  const ruler = html("div", {});
  ruler.plot = new uPlot(options, [times, ...plotted], frame);
  chartSizes.observe(ruler);
  show(times.length - 1);
  return html("div", { class: "chart" }, ruler, frame, legend);
}

// As much of each time as it takes to tell it from the others.
function timeLabels(ticks, step) {
  const DAY = 86400000;
  const start = step >= DAY ? 0 : ticks.at(-1) - ticks[0] >= DAY ? 5 : 11;
  const end = step >= DAY ? 10 : step >= 60000 ? 16 : step >= 1000 ? 19 : 23;
  return ticks.map((ms) => exactTime(ms).slice(start, end));
}
