// Shows what the address asks for.

let shownList = "";
let overviewScroll = 0;

function route() {
  const view = currentView();
  const name = view.view === "rows" || (view.view === "groups" && summary.groups) ? view.view : "overview";
  const wasOverview = !byId("overview").hidden;
  if (wasOverview) overviewScroll = scrollY;
  byId("overview").hidden = name !== "overview";
  byId("explorer").hidden = name === "overview";

  const list = address({ ...view, open: undefined });
  for (const tab of ["overview", "groups", "rows"]) {
    byId(`to-${tab}`).ariaCurrent = tab === name ? "page" : null;
    if (tab !== "overview") byId(`to-${tab}`).href = address({ ...view, view: tab, open: undefined });
  }
  if (name === "overview") {
    scrollTo(0, overviewScroll);
    drawCharts();
  } else if (list !== shownList || wasOverview) {
    showList({ ...view, open: undefined });
    scrollTo(0, 0);
  }
  shownList = list;
  showGroup(view);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  drawCharts();
}

history.scrollRestoration = "manual";
byId("to-groups").hidden = !summary.groups;
byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
prefersDark.onchange = () => setTheme(prefersDark.matches);
byId("group").onclose = () => byId("group").open || location.replace(address({ ...currentView(), open: undefined }));
byId("group").addEventListener("click", ({ target }) => target === byId("group") && target.close()); // its backdrop
byId("group").onkeydown = ({ key, altKey }) => {
  const label = !altKey && { ArrowLeft: "Previous", ArrowRight: "Next" }[key];
  byId("group").querySelector(`[title="${label}"]`)?.click();
};
addEventListener("hashchange", route);
addEventListener("resize", drawCharts);
// Starting Plotly takes longer than all the rest, so it waits until the findings are on the screen.
addEventListener("load", () => requestAnimationFrame(() => setTimeout(startCharts)));

setTheme(prefersDark.matches);
showOverview();
setUpExplorer();
route();
