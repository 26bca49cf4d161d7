// The data, and the address bar, which holds what is selected so that Back works and a view can be linked to.

const figures = JSON.parse(byId("figures").textContent);
const sample = JSON.parse(byId("rows").textContent);
const { summary, facets, steps: stepNames } = figures;
const facetIndex = new Map(Object.keys(facets).map((key, index) => [key, index]));
const isComplete = sample.length === summary.rows;

const sampledGroups = new Map();
sample.forEach((row, index) => {
  row.index = index;
  if (row.group === undefined) return;
  if (!sampledGroups.has(row.group)) sampledGroups.set(row.group, []);
  sampledGroups.get(row.group).push(row);
});

const groupOf = (row) => sampledGroups.get(row.group) ?? [row];
const isWhole = (row) => groupOf(row).length === (row.size ?? 1);
const codeOf = (row, key) => row.facets[facetIndex.get(key)];
const valueOf = (row, key) => facets[key]?.values[codeOf(row, key)];
const placeOf = (row) => `${figures.unit} ${whole(row.place)}`;
const selectsGroups = (filters) => Object.keys(filters).some((key) => facets[key]?.groups);

/** `filters` has a code for some of the facets. `open` is the index of the row whose group is shown. */
function currentView() {
  const {
    view,
    search = "",
    sort = "",
    open,
    ...rest
  } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const valid = Object.entries(rest).filter(
    ([key, code]) => facetIndex.has(key) && facets[key].values[code] !== undefined,
  );
  return { view, search, sort, open, filters: Object.fromEntries(valid.map(([key, code]) => [key, Number(code)])) };
}

function address({ filters, ...rest }) {
  const entries = Object.entries({ ...rest, ...filters }).filter(([, value]) => value !== undefined && value !== "");
  return `#${new URLSearchParams(entries)}`;
}

const rowsAddress = (filters) =>
  address({ view: selectsGroups(filters) && !("length" in filters) ? "groups" : "rows", filters });

/** A figure, as a link to the rows behind it if there are any. */
function behind(filters, content, rows = true) {
  const exists = rows && Object.entries(filters).every(([key, code]) => facets[key]?.rows[code]);
  return exists ? el("a", { href: rowsAddress(filters) }, content) : el("span.nil", content);
}

function searchable(row) {
  const texts = [row.prompt, row.answer, row.turns, row.thinking, row.text, row.faults, row.fields];
  texts.push(row.steps.map(([, , added]) => added.map(([, value]) => value)));
  return (row.searchable ??= texts.flat(Infinity).join("\n").toLowerCase());
}

function selectedRows({ filters, search }) {
  const wanted = Object.entries(filters);
  const phrase = search.toLowerCase();
  return sample.filter(
    (row) => wanted.every(([key, code]) => codeOf(row, key) === code) && (!phrase || searchable(row).includes(phrase)),
  );
}
