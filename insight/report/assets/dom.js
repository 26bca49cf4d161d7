// Elements and numbers. Text only ever enters the page as text nodes, so no markup in it is read.
"use strict";

const byId = (id) => document.getElementById(id);

/** `el("a.link", {href}, "text", child)`. Children may be nested in arrays, and false and null are passed over. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    const { style, ...properties } = children.shift();
    Object.assign(element, properties);
    for (const [name, value] of Object.entries(style ?? {})) element.style.setProperty(name, value);
  }
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Text in which backticks mark the names of steps. */
const marked = (text) => text.split("`").map((part, index) => (index % 2 ? el("code", part) : part));

/** A column is `{head, cell(item, index)}`, and `text` if it holds no numbers. A missing column is passed over. */
function table(items, columns) {
  const present = columns.filter(Boolean);
  const kind = (column) => (column.text ? ".text" : "");
  const row = (item, index) =>
    el(
      "tr",
      present.map((column) => el(`td${kind(column)}`, column.cell(item, index))),
    );
  const heads = present.map((column) => el(`th${kind(column)}`, { scope: "col" }, column.head));
  return el(".scroll", el("table", el("thead", el("tr", heads)), el("tbody", items.map(row))));
}

const formatter = (options) => {
  const format = new Intl.NumberFormat("en-US", options);
  return (value) => (value == null ? "–" : format.format(value || 0).replace("-", "−"));
};
const whole = formatter({ maximumFractionDigits: 0 });
const figure = formatter({ maximumSignificantDigits: 4 });
const precise = formatter({ maximumSignificantDigits: 6 });
const signed = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2, signDisplay: "exceptZero" });
const tenths = formatter({ style: "percent", maximumFractionDigits: 1 });
const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

/** It says 0% or 100% only if that is exact. */
function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return tenths(share > 0.999 && share < 1 ? 0.999 : share);
}
