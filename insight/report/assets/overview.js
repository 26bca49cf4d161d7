// The figures. They cover every row, and were computed before the page was written.

const OUTCOMES = ["all_right", "mixed", "all_wrong"];
const sectionOf = (name) => (name === "reward" ? summary : summary.steps[name]);
const words = (key) => key.replace("_", " ");

const section = (title, about, ...content) =>
  el("section", el("h2", title), about && el("p.about", marked(about)), content);
const card = (title, about, ...content) => el(".card", el(".card-head", el("h3", title), el("span", about)), content);

function meter(share, colourName) {
  const style = { width: `${100 * share}%`, "min-width": share ? "2px" : "0", background: `var(--${colourName})` };
  return el("span.meter", el("i", { style }));
}

/** Each of `bars` has a `name`, a `number`, a `colour` and `filters`. */
function barList(bars, total, most = total) {
  const parts = (bar) => [
    el("span.name", { title: bar.name }, bar.name),
    meter(bar.number / (most || 1), bar.colour),
    el("span", whole(bar.number)),
    el("span.muted", percent(bar.number / (total || 1))),
  ];
  return el(
    ".bars",
    bars.map((bar) => behind(bar.filters, parts(bar), bar.number)),
  );
}

function findingsSection() {
  const finding = ({ level, title, detail, rows }) =>
    el(
      `a.finding.${level}`,
      { href: rowsAddress(rows) },
      el("span.level", level),
      el("div", el("h3", marked(title)), el("p", marked(detail))),
      el("span.more", selectsGroups(rows) ? "Groups →" : "Rows →"),
    );
  const calm = el(".finding.fine", el("span.level", "fine"), el("h3", "Nothing stands out"));
  const list = el(".card.findings", figures.findings.length ? figures.findings.map(finding) : calm);
  return section(
    "Findings",
    null,
    list,
    figures.notes.map((note) => el("p.aside", note)),
  );
}

function tiles() {
  const { groups, right, length } = summary;
  const tile = (name, value, about, filters, rows) =>
    behind(filters, [el("span.muted", name), el("b", value), el("span.muted", about)], rows);
  const judge = right.labelled ? "the labels" : right.steps.join(" or ");
  return el(
    ".tiles",
    tile("Mean reward", figure(summary.mean), count(summary.rows, "row"), {}),
    right.share !== null && tile("Right", percent(right.share), `by ${judge}`, { right: 0 }),
    groups && tile("Flat groups", percent(groups.all_equal_share), `of ${whole(groups.count)}`, { flat: 0 }),
    tile("Faults", whole(summary.faulted), `${percent(summary.faulted / summary.rows)} of rows`, { faulted: 0 }),
    length.mean !== null && tile("Mean length", whole(length.mean), length.unit, {}),
    summary.truncated_share !== null &&
      tile("Truncated", percent(summary.truncated_share), "of rows", { truncated: 0 }),
  );
}

function groupsSection(groups) {
  const { right } = summary;
  const checker = right.steps.join(" or ");
  const rule = right.labelled ? "its label says so" : `\`${checker}\` gives it at least ${figure(figures.threshold)}`;
  const outcomes = OUTCOMES.map((key, code) => ({
    name: words(key),
    number: groups[key],
    colour: key,
    filters: { outcome: code },
  }));
  const rankings = [
    { name: "flat", number: groups.all_equal, colour: "muted", filters: { flat: 0 } },
    { name: `flat by ${checker} alone`, number: groups.hidden_flat, colour: "warn", filters: { hidden: 0 } },
    { name: "wrong above right", number: groups.inverted, colour: "bad", filters: { inverted: 0 } },
  ];
  const byLength = figures.advantage_by_length
    .map(({ step, advantage }, code) => ({
      name: `${count(facets.decider.groups[code], "group")} decided by ${step}`,
      colour: stepColour(step),
      y: advantage,
      rows: (point) => ({ decider: code, length: point }),
    }))
    // A step that decides hardly any groups would only add noise.
    .filter((one, code) => facets.decider.groups[code] > (groups.count - groups.all_equal) / 100);
  const total = groups.all_right + groups.mixed + groups.all_wrong;
  return section(
    "Groups",
    `Replies with the same \`${figures.group_by}\`. A reply is right if ${rule}. A flat group's rewards are all equal.`,
    el(
      ".grid",
      card(
        "Outcomes",
        count(total, "group"),
        barList(outcomes, total),
        el("h3.second", "Rankings"),
        barList(rankings, groups.count),
      ),
      byLength.length > 0 &&
        card(
          "Advantage by length within a group",
          `correlation ${signed(groups.length_correlation)}`,
          lineChart(facets.length.values, byLength, { format: signed, yaxis: { rangemode: "tozero" } }),
        ),
    ),
    stepNames.length > 0 &&
      card("Which step decided the ranking", "the one behind most of a group's variance", decidersTable(groups)),
  );
}

function decidersTable(groups) {
  const of = (name) => summary.steps[name].groups;
  return table(stepNames, [
    { head: "Step", text: true, cell: (name) => name },
    { head: "Weight", cell: (name) => (summary.mean === null ? "–" : figure(figures.weights[name])) },
    { head: "Groups decided", cell: (name, code) => behind({ decider: code }, whole(of(name).decided)) },
    { head: "", text: true, cell: (name) => meter(of(name).decided / (groups.count || 1), stepColour(name)) },
    { head: "Lifts wrong above right", cell: (name, code) => behind({ inverter: code }, whole(of(name).inverted)) },
    {
      head: "Correlation with length",
      cell: (name, code) => behind({ decider: code }, signed(of(name).length_correlation)),
    },
    {
      head: "Flat in",
      cell: (name) => behind({ [`flat:${name}`]: 0 }, `${whole(of(name).all_equal)} of ${whole(of(name).count)}`),
    },
  ]);
}

function rewardsSection() {
  const histogram = (name) => {
    const { histogram: bars, none, mean } = sectionOf(name);
    const key = `reward:${name}`;
    const numbers = [...bars.map((bar) => bar.rows), ...(none ? [none] : [])];
    const colourOf = (code) => (code === bars.length ? "muted" : stepColour(name));
    const list = numbers.map((number, code) => ({
      name: facets[key].values[code],
      number,
      colour: colourOf(code),
      filters: { [key]: code },
    }));
    return card(
      name === "reward" ? "Total" : name,
      `mean ${figure(mean)}`,
      barList(list, summary.rows, Math.max(...numbers)),
    );
  };
  return section(
    "Rewards",
    "The total, and each step before its weight.",
    el(".grid.small", ["reward", ...stepNames].map(histogram)),
  );
}

function bySection({ column, values }) {
  const linked = (head, text, filters = {}, rows = () => true) => ({
    head,
    cell: (part, code) => behind({ by: code, ...filters }, text(part), rows(part)),
  });
  const ofGroups = (head, key, filters) =>
    summary.groups &&
    linked(
      head,
      (part) => whole(part.groups[key]),
      filters,
      (part) => part.groups[key],
    );
  const columns = [
    { ...linked(column, (part) => part.value || "(empty)"), text: true },
    linked("Rows", (part) => whole(part.rows)),
    linked("Reward", (part) => figure(part.mean)),
    ...(stepNames.length > 1 ? stepNames : []).map((name) => linked(name, (part) => figure(part.steps[name]))),
    linked(
      "Right",
      (part) => percent(part.right_share),
      { right: 0 },
      (part) => part.right_share,
    ),
    linked(
      "Faults",
      (part) => whole(part.faulted),
      { faulted: 0 },
      (part) => part.faulted,
    ),
    summary.length.mean !== null && linked("Length", (part) => whole(part.length)),
    summary.truncated_share !== null &&
      linked(
        "Truncated",
        (part) => percent(part.truncated_share),
        { truncated: 0 },
        (part) => part.truncated_share,
      ),
    ofGroups("All right", "all_right", { outcome: 0 }),
    ofGroups("Mixed", "mixed", { outcome: 1 }),
    ofGroups("All wrong", "all_wrong", { outcome: 2 }),
    ofGroups("Flat", "all_equal", { flat: 0 }),
  ];
  return section(`By ${column}`, null, el(".card", table(values, columns)));
}

function labelsSection() {
  const of = (name) => sectionOf(name).labels;
  const against = (head, key, code) => ({
    head,
    cell: (name) => behind({ [`label:${name}`]: code }, whole(of(name)[key])),
  });
  const columns = [
    { head: "Reward", text: true, cell: (name) => (name === "reward" ? "Total" : name) },
    { head: "Compared", cell: (name) => whole(of(name).compared) },
    { head: "Agree", cell: (name) => percent(of(name).agreement) },
    against("False positives", "false_positives", 0),
    against("False negatives", "false_negatives", 1),
  ];
  const about = `A false positive gets at least ${figure(figures.threshold)}, though its label calls it wrong.`;
  return section("Labels", about, el(".card", table([...new Set([...summary.right.steps, "reward"])], columns)));
}

function faultsSection() {
  const kinds = Object.entries(facets)
    .filter(([key]) => key.startsWith("fault:"))
    .flatMap(([key, facet]) =>
      facet.values.map((kind, code) => ({ key, code, kind, step: key.slice(6), rows: facet.rows[code] })),
    )
    .filter((fault) => fault.rows);
  const example = ({ key, code, step }) => {
    const row = sample.find((row) => codeOf(row, key) === code);
    return row?.faults
      .find(([faulted]) => faulted === step)?.[2]
      .trim()
      .split("\n")
      .at(-1);
  };
  const columns = [
    { head: "Step", text: true, cell: (fault) => fault.step },
    { head: "Kind", text: true, cell: (fault) => fault.kind },
    { head: "Rows", cell: (fault) => behind({ [fault.key]: fault.code }, whole(fault.rows)) },
    { head: "For example", text: true, cell: (fault) => el("code.excerpt", example(fault)) },
  ];
  return section("Faults", null, el(".card", table(kinds, columns)));
}

function showOverview() {
  const shown = isComplete
    ? "and the page holds them all"
    : `and the rows shown are a sample of ${whole(sample.length)}`;
  fill(
    byId("overview"),
    findingsSection(),
    tiles(),
    el("p.aside", `Figures cover all ${count(summary.rows, "row")}, ${shown}. Click a figure for the rows behind it.`),
    figures.training && trainingSection(figures.training),
    summary.groups && groupsSection(summary.groups),
    summary.by && bySection(summary.by),
    rewardsSection(),
    summary.right.labelled && labelsSection(),
    summary.faulted > 0 && faultsSection(),
  );
}
