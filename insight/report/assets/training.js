// The curves over training steps.

function trainingSection({ points, by, steps, steps_a_point: stride }) {
  const x = points.map((point) => point.step);
  const names = points.map((point) => `step ${point.name} · ${count(point.rows, "row")}`);
  const line = (name, colourName, value, filters = {}) => ({
    name,
    colour: colourName,
    y: points.map(value),
    // A share of nothing has no rows of its own, so it leads to all those of its training step.
    rows: (point) => ({ step: point, ...((value(points[point], point) || "by" in filters) && filters) }),
  });
  const xaxis = { ...(x.length > 1 && { range: [x[0], x.at(-1)] }), ...(x.at(-1) - x[0] < 8 && { dtick: 1 }) };
  const chart = (title, about, series, options) =>
    series.some((one) => one.y.some((value) => value !== null)) &&
    card(title, about, lineChart(x, series, { names, xaxis, ...options }));
  const shares = { format: percent, yaxis: { tickformat: ".1~%", rangemode: "nonnegative" } };
  const ofGroups =
    (key) =>
    ({ groups }) =>
      groups?.count ? groups[key] / groups.count : null;
  const outcomes = OUTCOMES.map((key, code) => line(words(key), key, ofGroups(key), { outcome: code }));
  const eachStep = stepNames.map((name) => line(name, stepColour(name), (point) => point.steps[name]));
  const eachValue = by.map((means, code) =>
    line(summary.by.values[code].value, seriesColour(code), (_, point) => means[point], { by: code }),
  );
  const faults = line("faulted", "bad", (point) => point.faulted / point.rows, { faulted: 0 });
  const truncated = line("truncated", "warn", (point) => point.truncated_share, { truncated: 0 });
  return section(
    "Over training",
    `${count(steps, "training step")}${stride > 1 ? `, ${stride} to a point` : ""}. Click a point for its rows.`,
    el(
      ".grid",
      chart("Reward", "mean", [line("reward", "accent", (point) => point.mean)]),
      chart("Right replies", "share", [line("right", "good", (point) => point.right_share, { right: 0 })], shares),
      stepNames.length > 1 && eachStep.map((one) => chart(one.name, "mean, before its weight", [one])),
      by.length > 1 &&
        chart(
          `Reward by ${summary.by.column}`,
          by.length < summary.by.values.length ? "the commonest" : "mean",
          eachValue,
        ),
      summary.groups &&
        chart("Groups", "share", [...outcomes, line("flat", "muted", ofGroups("all_equal"), { flat: 0 })], shares),
      chart(
        "Length",
        `mean, in ${summary.length.unit}`,
        [line(summary.length.unit, "accent", (point) => point.length)],
        { format: whole },
      ),
      chart("Truncation", "share of rows", [truncated], shares),
      chart(
        "Faults",
        "share of rows",
        [faults],
        summary.faulted ? shares : { ...shares, yaxis: { ...shares.yaxis, range: [0, 1] } },
      ),
    ),
  );
}
