// The list of rows or groups, with its filters and search.

const PAGE = 100;
const descending = (value) => (a, b) => (value(b) ?? -Infinity) - (value(a) ?? -Infinity) || 0;
const SORTS = new Map([
  ["In order", () => 0],
  ["Highest reward", descending((row) => row.reward)],
  ["Lowest reward", descending((row) => (row.reward === null ? null : -row.reward))],
  ["Longest", descending((row) => row.length)],
  ["Shortest", descending((row) => (row.length === null ? null : -row.length))],
]);

/** The rows that the list holds, one for each group in a list of groups. */
let listed = [];

const go = (changes) => (location.hash = address({ ...currentView(), ...changes }));
const badge = (text, tone = "plain") => text && el(`span.badge.${tone}`, text);
const verdictTone = (row) => ({ right: "good", wrong: "bad" })[valueOf(row, "right")] ?? "plain";
const oneLine = (text) => text.replace(/\s+/g, " ");
const ending = (text, size = 150) => (text.length > size ? `…${oneLine(text.slice(-size))}` : text);

function rowBadges(row) {
  const disagreement = Object.keys(facets).find((key) => key.startsWith("label:") && valueOf(row, key));
  return [
    badge(valueOf(row, "right"), verdictTone(row)),
    badge(valueOf(row, disagreement), "warn"),
    badge(valueOf(row, "upset"), "warn"),
    badge(valueOf(row, "truncated"), "warn"),
    row.faults.map(([step, kind]) => badge(`${step}: ${kind}`, "bad")),
  ];
}

function groupBadges(row) {
  const decider = valueOf(row, "decider");
  return [
    badge(valueOf(row, "outcome"), ["good", "accent", "bad"][codeOf(row, "outcome")]),
    badge(valueOf(row, "flat")),
    badge(decider && `decided by ${decider}`),
    badge(valueOf(row, "inverted"), "warn"),
  ];
}

const whereabouts = (row) =>
  [placeOf(row), valueOf(row, "step") && `step ${valueOf(row, "step")}`, valueOf(row, "by")]
    .filter(Boolean)
    .join(" · ");

function entry(row, view, badges, excerpt, numbers) {
  return el(
    "a.entry",
    { href: address({ ...view, open: row.index }) },
    el(
      ".entry-text",
      el(".tags", el("span.muted", whereabouts(row)), badges),
      el("p.asked", oneLine(row.prompt.slice(0, 300))),
      excerpt,
    ),
    el(".entry-numbers", numbers),
  );
}

function rowEntry(row, view) {
  const said = row.text === null ? row.fields.map((field) => field.join(": ")).join(" · ") : row.text || row.thinking;
  const excerpt = [
    el("p.said", ending(said)),
    row.faults.map(([, , message]) => el("p.said.failure", ending(message))),
  ];
  const steps = row.steps.length > 1 && row.steps.filter(([, reward]) => reward !== null);
  const parts = steps && steps.map(([name, reward]) => el("span.muted", `${name} ${figure(reward)}`));
  return entry(row, view, rowBadges(row), excerpt, [el("b", figure(row.reward)), parts]);
}

function groupEntry(row, view) {
  const rows = groupOf(row).toSorted(SORTS.get("Highest reward"));
  const squares = rows.map((one) => el(`i.${verdictTone(one)}`, { title: `${placeOf(one)}: ${figure(one.reward)}` }));
  const rewards = rows.map((one) => one.reward).filter((reward) => reward !== null);
  const span = [...new Set([figure(rewards[0]), figure(rewards.at(-1))])].join(" to ");
  const about = isWhole(row) ? span : `${rows.length} of ${whole(row.size)} in the sample`;
  return entry(row, view, groupBadges(row), null, [el(".squares", squares), el("span.muted", about)]);
}

/** How many are listed, beside how many there are where that is known. */
function tally({ view, filters, search }) {
  const noun = view === "groups" ? "group" : "row";
  if (isComplete) return count(listed.length, noun);
  const [first, ...others] = Object.entries(filters);
  const all = first ? facets[first[0]][`${noun}s`]?.[first[1]] : noun === "row" ? summary.rows : summary.groups.count;
  if (search || others.length || !all) {
    return `${count(listed.length, noun)} in this page's sample of ${whole(sample.length)} of ${count(summary.rows, "row")}`;
  }
  return listed.length < all ? `A sample of ${whole(listed.length)} of ${count(all, noun)}` : `All ${count(all, noun)}`;
}

function filterMenu() {
  const titled = new Map();
  for (const [key, facet] of Object.entries(facets)) {
    const option = (value, code) =>
      facet.rows[code] > 0 && el("option", { value: JSON.stringify({ [key]: code }) }, value);
    titled.set(facet.title, [titled.get(facet.title), facet.values.map(option)]);
  }
  // The longest lists last, so that the others need no scrolling to.
  const groups = [...titled].map(([label, options]) => el("optgroup", { label }, options));
  groups.sort((a, b) => (a.children.length > 12) - (b.children.length > 12));
  const onchange = ({ target }) => {
    go({ filters: { ...currentView().filters, ...JSON.parse(target.value) } });
    target.selectedIndex = 0;
  };
  return el(
    "select",
    { id: "filter", ariaLabel: "Add a filter", onchange },
    el("option", { value: "{}" }, "Add a filter"),
    groups,
  );
}

function setUpExplorer() {
  // Typing replaces the address, so that Back does not go through every letter.
  const oninput = ({ target }) => location.replace(address({ ...currentView(), search: target.value }));
  const placeholder = "Search prompts, replies, answers and reasons";
  const sorts = [...SORTS.keys()].map((name) => el("option", name));
  fill(
    byId("explorer"),
    el(
      ".controls",
      el("input", { id: "search", type: "search", placeholder, ariaLabel: "Search", oninput }),
      filterMenu(),
      el("select", { id: "sort", ariaLabel: "Order", onchange: ({ target }) => go({ sort: target.value }) }, sorts),
    ),
    el(".tags.chosen", { id: "chosen" }),
    el(".card.list", { id: "list" }),
  );
}

function showList(view) {
  const sort = SORTS.has(view.sort) ? view.sort : "In order";
  listed = selectedRows(view).sort(SORTS.get(sort));
  if (view.view === "groups") {
    const seen = new Set([undefined]);
    listed = listed.filter((row) => !seen.has(row.group) && seen.add(row.group));
    if (sort === "In order") listed.sort((a, b) => isWhole(b) - isWhole(a));
  }
  byId("sort").value = sort;
  if (document.activeElement !== byId("search")) byId("search").value = view.search;

  const chip = ([key, code]) => {
    const href = address({ ...view, filters: { ...view.filters, [key]: undefined } });
    return el(
      "a.chip",
      { href, title: "Remove this filter" },
      `${facets[key].title}: ${facets[key].values[code]}`,
      el("b", "×"),
    );
  };
  fill(
    byId("chosen"),
    el("span", { id: "tally", role: "status" }, tally(view)),
    Object.entries(view.filters).map(chip),
  );

  const list = fill(
    byId("list"),
    !listed.length && el("p.empty", isComplete ? "Nothing matches." : "Nothing in the sample matches."),
  );
  const showFrom = (start) => {
    list.append(
      ...listed.slice(start, start + PAGE).map((row) => (view.view === "groups" ? groupEntry : rowEntry)(row, view)),
    );
    const onclick = ({ target }) => (target.remove(), showFrom(start + PAGE));
    if (listed.length > start + PAGE) list.append(el("button.show-more", { onclick }, "Show more"));
  };
  showFrom(0);
}
