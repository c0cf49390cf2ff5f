// The table of classes, and the page of one class.

const CLASS = { title: "Class", value: (row) => row.name, show: (row) => classLink(row.name) };
const LOADER = { title: "Loader", value: (row) => counts.loaders[row.loader], extra: true };
const CLASS_SEARCH = { label: "Search class names, such as Session, byte[] or [B", texts: (row) => [row.name], matcher: classMatcher };

// It gives a place in `counts.snapshots`, though the address has the snapshot's number.
function snapshotChooser(name, label, usual) {
  const option = ({ number, time_ms, kind, mismatch }) => [number, `${number}: ${time(time_ms)}, ${kind}${mismatch === null ? "" : ", INEXACT"}`];
  const list = chooser(name, label, counts.snapshots.map(option), counts.snapshots[usual].number);
  const places = new Map(counts.snapshots.map((it, place) => [it.number, place]));
  return { ...list, value: () => places.get(list.value()) };
}

// A table of classes under some choosers of snapshots, whose places `contents` is given.
function classTable(choosers, columns, sortBy, contents) {
  const loader = chooser("loader", "Loader", [["", "all"], ...counts.loaders.entries()], "");
  const after = [...choosers, loader].map((it) => it.name);
  const warnings = html("div", {});
  function chosenContents() {
    const places = choosers.map((it) => it.value());
    refill(warnings, [...new Set(places)].flatMap((place) => marks(counts.snapshots[place])).map(mark));
    const { rows, ...more } = contents(...places);
    const wanted = loader.value();
    return { rows: rows.filter((row) => wanted === "" || row.loader === wanted), ...more, rest: "Other classes" };
  }
  const controls = [latest > 0 && choosers.map((it) => it.node), counts.loaders.length > 1 && loader.node];
  const [kept, all] = [counts.snapshots.length, data.snapshots.length];
  return [
    filterMark(),
    kept < all && mark(`To stay quick, this page has the classes of ${count(kept)} of the ${count(all)} snapshots. A report made with \`--from\` and \`--to\` has every one in a shorter range.`),
    card(warnings, table("", [CLASS, LOADER, ...columns], chosenContents, { after, sortBy: sortBy + 2, search: CLASS_SEARCH, controls, page: 30 })),
  ];
}

function classesPage() {
  const title = heading(1, "Classes");
  const explanation = (moment) => note(`The ${latest < 0 ? "" : "live "}instances of each class in ${moment}, with their own bytes. A class leads to its owners.`);
  if (latest < 0) {
    const { names, cells, classes } = data.picture;
    const rows = classes.map((it) => ({ ...it, name: names[it.name] }));
    const whole = [`The ${HEAP}`, { bytes: cells[0].bytes, instances: data.graph_objects }];
    const columns = [CLASS, INSTANCES, ...byteColumns(() => cells[0].bytes)];
    const view = table("", columns, () => ({ rows, whole, rest: "Other classes" }), { sortBy: 2, search: CLASS_SEARCH, page: 30 });
    return [title, explanation(pictureMoment()), filterMark(), card(view)];
  }
  const snapshot = snapshotChooser("snapshot", "Snapshot", latest);
  const columns = [INSTANCES, ...byteColumns(() => counts.snapshots[snapshot.value()].bytes)];
  const contents = (place) => ({ rows: counts.rows(place).filter((row) => row.instances > 0), whole: ["The live heap", counts.snapshots[place]] });
  return [title, explanation(latest > 0 ? "one snapshot" : `snapshot ${counts.snapshots[0].number}`), classTable([snapshot], columns, 1, contents)];
}

function classPage() {
  const name = chosen("name") ?? "";
  const indices = [...counts.classes.keys()].filter((index) => family(counts.classes[index][0]) === name);
  const drawn = data.picture?.classes.find((it) => data.picture.names[it.name] === name);
  const title = heading(1, code(name));
  if (indices.length === 0 && !drawn) return [title, note("This report has no live instance of that class."), filterMark()];
  return [title, latest > 0 && indices.length > 0 && classTrend(indices), classOwners(drawn), classSites(drawn), indices.length > 0 && classCopies(indices)];
}

function classTrend(indices) {
  const [{ instances, bytes }] = counts.trends([indices]);
  const half = (name, values, format) => card(html("h3", {}, name), snapshotChart(counts.snapshots, [{ name, values }], { format, height: 160, growth: true }));
  return section("trend", "Trend", html("div", { class: "pair" }, half("Size", bytes, size), half("Instances", instances, count)));
}

function classOwners(drawn) {
  if (data.basis.of === "classes") return section("classOwners", "Owners", note(data.notes.find((it) => it.startsWith("There is no graph"))));
  if (!drawn) return section("classOwners", "Owners", note(`It has no live instance in ${pictureMoment()}.`));
  const columns = [classOwnerColumn(), INSTANCES, ...byteColumns(() => drawn.bytes)];
  const contents = () => ({ rows: drawn.classOwners, whole: ["All instances", drawn], rest: "Other owners" });
  return section("classOwners", "Owners", note(`Who has its instances in ${pictureMoment()}.`), card(table("", columns, contents)));
}

function classSites(drawn) {
  const sites = namedSites(drawn?.sites);
  if (sites.length > 0) return section("sites", "Allocation sites", note("Where its live instances were made, since sampling began."), card(siteList("site", sites)));
  const why = data.picture.is_sampled ? "Too few of its live instances were sampled to tell." : "Allocations were not sampled. A hunt samples them.";
  return section("sites", "Allocation sites", note(why));
}

// A class of one name may be in several loaders, or be many hidden classes.
function classCopies(indices) {
  const all = counts.rows(latest);
  const rows = indices.map((index) => all[index]).filter((row) => row.instances > 0);
  const total = (name) => rows.reduce((sum, row) => sum + row[name], 0);
  const snapshot = counts.snapshots[latest];
  const columns = [{ ...LOADER, extra: false }, INSTANCES, ...byteColumns(() => snapshot.bytes)];
  const contents = () => ({ rows, whole: rows.length !== 1 && ["All instances", { instances: total("instances"), bytes: total("bytes") }] });
  const explanation = note(`In snapshot ${snapshot.number}, with their share of the live heap.`);
  return section("loaders", "Instances by loader", explanation, marks(snapshot).map(mark), card(table("loaders", columns, contents, { sortBy: 2 })));
}
