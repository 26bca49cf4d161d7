// Line charts, by Plotly. A click on a point leads to its rows.

const charts = [];
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const seriesColour = (index) => `series-${index % 8}`;
const stepColour = (name) => seriesColour(stepNames.indexOf(name) + 1);
// Plotly reads some tags and entities in its labels.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** Each of `series` has a `name`, a `colour`, its `y`, and `rows(point)`, which gives that point's filters. */
function lineChart(x, series, { names = x, xaxis = {}, yaxis = {}, format = figure } = {}) {
  const plot = el(".plot");
  charts.push({ plot, x, series, names, xaxis, yaxis, format });
  const key = (one) => el("span", el("i.swatch", { style: { background: `var(--${one.colour})` } }), one.name);
  return [series.length > 1 && el(".legend", series.map(key)), plot];
}

async function draw({ plot, x, series, names, xaxis, yaxis, format }) {
  const traces = series.map((one) => ({
    x,
    y: one.y,
    mode: one.y.filter((value) => value !== null).length > 40 ? "lines" : "lines+markers",
    connectgaps: true,
    cliponaxis: false,
    line: { color: colour(one.colour), width: x.length > 40 ? 1.5 : 2 },
    marker: { size: 6 },
    text: one.y.map(
      (value, point) => `${literal(names[point])}<br>${literal(one.name)}: <b>${literal(format(value))}</b>`,
    ),
    hoverinfo: "text",
  }));
  const axis = { fixedrange: true, automargin: true, gridcolor: colour("line"), zerolinecolor: colour("line-strong") };
  const layout = {
    margin: { l: 40, r: 12, t: 8, b: 24 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("muted") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    hovermode: "closest",
    hoverdistance: 80,
    hoverlabel: {
      bgcolor: colour("card"),
      bordercolor: colour("line-strong"),
      font: { color: colour("ink"), size: 12 },
    },
    xaxis: { ...axis, showgrid: false, ticklabelstandoff: 6, zeroline: false, ...xaxis },
    yaxis: { ...axis, nticks: 6, ticklabelstandoff: 4, ...yaxis },
  };
  await Plotly.newPlot(plot, traces, layout, { displayModeBar: false });
  plot.on("plotly_click", ({ points: [point] }) => {
    location.hash = rowsAddress(series[point.curveNumber].rows(point.pointIndex));
  });
}

function startCharts() {
  if (charts.length) document.head.append(el("script", byId("plotly").textContent));
  drawCharts();
}

/** Draws those that are not yet drawn for this width and theme, and lets the page respond between them. */
async function drawCharts() {
  for (const chart of charts) {
    const drawnFor = `${chart.plot.clientWidth} ${colour("card")}`;
    if (!window.Plotly || !chart.plot.clientWidth || chart.drawnFor === drawnFor) continue;
    chart.drawnFor = drawnFor;
    await draw(chart);
    await new Promise((resolve) => setTimeout(resolve));
  }
}
