// One group's replies side by side, best first.

const folded = (title, ...content) => el("details", el("summary", title), content);
const foldedText = (title, text) => text && folded(title, el("pre.muted", text));
const fieldList = (fields) =>
  fields.length > 0 &&
  el(
    "dl",
    fields.map(([name, value]) => [el("dt", name), el("dd", value)]),
  );

function stepLines(row) {
  const fault = ([, kind, message]) => [kind, message];
  const faultsOf = (step) => row.faults.filter(([name]) => name === step).map(fault);
  const step = ([name, reward, added]) =>
    el(
      ".step",
      el(
        ".step-head",
        el("i.swatch", { style: { background: `var(--${stepColour(name)})` } }),
        name,
        el("b", precise(reward)),
      ),
      fieldList(added),
      el(".failure", fieldList(faultsOf(name))),
    );
  const strays = row.faults.filter(([name]) => !row.steps.some(([step]) => step === name));
  return el(".steps", row.steps.map(step), el(".failure", fieldList(strays.map(fault))));
}

function replyCard(row, chosen, ownPrompt) {
  const facts = [
    row.advantage != null && `advantage ${signed(row.advantage)}`,
    row.length !== null && `${whole(row.length)} ${summary.length.unit}`,
  ];
  const silence = row.thinking ? "The thinking never ended, or no reply followed it." : "The reply is empty.";
  return el(
    `article.card.reply${chosen ? ".selected" : ""}`,
    el(
      ".reply-head",
      el(".reply-reward", el("b", precise(row.reward)), el("span.muted", placeOf(row))),
      el(".muted", facts.filter(Boolean).join(" · ")),
      el(".tags", rowBadges(row)),
    ),
    stepLines(row),
    el(
      ".reply-body",
      ownPrompt && [foldedText("Prompt", row.prompt), foldedText("Gold answer", row.answer)],
      foldedText("Other turns", row.turns),
      foldedText("Thinking", row.thinking),
      row.text ? el("pre.reply-text", { tabIndex: 0 }, row.text) : row.text === "" && el("p.muted", silence),
      row.text === null
        ? fieldList(row.fields)
        : row.fields.length > 0 && folded("Other columns", fieldList(row.fields)),
    ),
  );
}

function showGroup(view) {
  const dialog = byId("group");
  const row = /^\d+$/.test(view.open) && sample[view.open];
  if (!row) return dialog.open && dialog.close();

  const rows = groupOf(row).toSorted(SORTS.get("Highest reward"));
  const shared = rows.every((one) => one.prompt === row.prompt && one.answer === row.answer);
  const ofGroups = view.view === "groups";
  const position = listed.findIndex((one) => (ofGroups ? one.group === row.group : one === row));
  const move = (label, sign, by) => {
    const next = position >= 0 && listed[position + by];
    const onclick = () => location.replace(address({ ...view, open: next.index }));
    return el("button.icon", { ariaLabel: label, title: label, disabled: !next, onclick }, sign);
  };
  const size = row.size === undefined ? "One reply" : `A group of ${whole(row.size)}`;
  const held = isWhole(row) ? "" : `, with ${whole(rows.length)} in the sample`;
  fill(
    dialog,
    el(
      ".dialog-head",
      el(".tags", el("h2", size + held), el("span.muted", whereabouts(row)), groupBadges(row)),
      move("Previous", "←", -1),
      move("Next", "→", 1),
      el("button.icon", { ariaLabel: "Close", title: "Close", onclick: () => dialog.close() }, "×"),
    ),
    el(
      ".dialog-body",
      { tabIndex: -1 },
      shared &&
        (row.prompt || row.answer) &&
        el(
          ".card.question",
          fieldList(
            [
              ["Prompt", row.prompt],
              ["Gold answer", row.answer],
            ].filter(([, text]) => text),
          ),
        ),
      el(
        ".replies",
        rows.map((one) => replyCard(one, !ofGroups && rows.length > 1 && one === row, !shared)),
      ),
    ),
  );
  if (!dialog.open) dialog.showModal();
  dialog.querySelector(".dialog-body").focus();
  dialog.querySelector(".selected")?.scrollIntoView({ block: "nearest" });
}
