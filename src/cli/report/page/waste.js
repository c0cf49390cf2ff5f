// What the heap could do without: by the field to change, by kind, and by flag.

function wastePage() {
  const { summary, warnings, live_bytes, wasted_bytes, findings, kinds, flags, about_flags } = data.waste;
  const sizes = byteColumns(() => live_bytes);
  const whole = ["All waste", { bytes: wasted_bytes }];
  const kind = { title: "Kind", value: (row) => row.kind };
  const field = { title: "Field", value: (row) => row.holder, show: (row) => [code(row.holder), html("div", { class: "soft" }, breakable(row.text))] };
  const cure = { title: "Cure", value: (row) => row.text };
  const search = { label: "Search fields and kinds", texts: (row) => [row.holder, row.kind, row.text] };
  const flagColumns = [{ title: "Flag", value: (row) => row.flag, show: (row) => code(row.flag) }, { title: "Condition", value: (row) => row.condition }];
  const flagRows = flags.map((it) => ({ ...it, bytes: it.saved_bytes }));
  const byField = () => table("", [field, kind, ...sizes], () => ({ rows: findings, whole, rest: "Smaller findings" }), { sortBy: 2, search });
  const byKind = () => table("kinds", [kind, cure, ...sizes], () => ({ rows: kinds, whole }), { sortBy: 2 });
  const byFlag = () => table("flags", [...flagColumns, ...sizes], () => ({ rows: flagRows }), { sortBy: 2 });
  return [
    heading(1, "Waste"),
    summary && note(`${summary} No byte is counted twice.`),
    warnings.map(mark),
    summary && [section("findings", "By field", card(byField())), section("kinds", "By kind, with the cures", card(byKind()))],
    flags.length > 0 && section("flags", "What a flag of the JVM would save", note(about_flags), card(byFlag())),
  ];
}
