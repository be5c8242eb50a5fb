// The pieces that several views share.

import { byId, el, fill } from "./dom.js";
import { capital, number, prose } from "./format.js";
import { go, href } from "./route.js";

/** @type {Record<string, string>} */
const TONES = {
  converged: "good",
  added: "good",
  failing: "bad",
  failed: "bad",
  withheld: "bad",
  removed: "bad",
  blocked: "warn",
  conflict: "warn",
  diverged: "info",
  changed: "info",
  local: "info",
};
const TOAST_MS = 8000;
let toastTimer = 0;

/** @param {string} word */
export function tone(word) {
  return TONES[word] ?? "plain";
}

/**
 * @param {string} word
 * @param {string} like The word whose colour it takes.
 */
export function badge(word, like = word) {
  return el(`span.badge.${tone(like)}`, {}, capital(word));
}

/**
 * @param {Params} route
 * @param {Child[]} content
 */
export function link(route, ...content) {
  return el("a", { href: href(route) }, content);
}

/**
 * A button that is busy until its work ends, and reports a failure.
 * @param {string} label
 * @param {() => unknown} work
 */
export function button(label, work, classes = "") {
  const click = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await work();
    } catch (error) {
      toast(messageOf(error), "bad");
    }
    element.ariaBusy = null;
  };
  const element = el(`button.${classes}`, { type: "button", click }, label);
  return element;
}

/** @param {unknown} error */
export function messageOf(error) {
  return prose(error instanceof Error ? error.message : String(error));
}

/** @param {Child} message */
export function toast(message, colour = "plain") {
  fill(byId("toast"), el(`p.${colour}`, {}, message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(byId("toast"), null), TOAST_MS);
}

/**
 * @param {Child} title
 * @param {Child} tools
 * @param {Child[]} content
 */
export function card(title, tools, ...content) {
  return el("section.card", {}, el("header", {}, el("h2", {}, title), tools), content);
}

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export function empty(title, ...advice) {
  return el("div.empty", {}, el("strong", {}, title), el("p", {}, advice));
}

/**
 * @param {Record<string, string>} columns Each heading with its cells' classes.
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
  const classes = Object.values(columns);
  const headings = Object.keys(columns).map((name, index) => el(`th.${classes[index]}`, { scope: "col" }, name));
  const body = rows.map((cells) =>
    el(
      "tr",
      {},
      cells.map((cell, index) => el(`td.${classes[index]}`, {}, cell)),
    ),
  );
  return el("table", {}, el("thead", {}, el("tr", {}, headings)), el("tbody", {}, body));
}

/**
 * @param {Child} summary
 * @param {Record<string, Params | false>} steps Each label with where it leads, if anywhere.
 */
function pager(summary, steps) {
  if (!Object.values(steps).some(Boolean)) return null;
  const links = Object.entries(steps).map(([label, route]) =>
    el("a.button", route ? { href: href(route), name: label } : { "aria-disabled": "true" }, label),
  );
  return el("nav.pager", { "aria-label": "Pages" }, el("span", {}, summary), links);
}

/**
 * Steps through a list of known length. The route keeps the offset under `key`.
 * @param {Route} route
 * @param {string} key
 * @param {number} pageSize
 * @param {number} total
 */
export function offsetPager(route, key, pageSize, total) {
  const offset = offsetOf(route, key);
  const end = Math.min(offset + pageSize, total);
  return pager(offset < total && `${number(offset + 1)}–${number(end)} of ${number(total)}`, {
    Previous: offset > 0 && { ...route, [key]: Math.max(Math.min(offset, total) - pageSize, 0) },
    Next: end < total && { ...route, [key]: end },
  });
}

/**
 * @param {Route} route
 * @param {string} key
 */
export function offsetOf(route, key) {
  return Math.max(Number.parseInt(route[key] ?? "", 10) || 0, 0);
}

/**
 * Steps through a list that the service pages by cursor.
 * @param {Route} route
 * @param {string | number | null} next
 */
export function cursorPager(route, next) {
  return pager(null, {
    First: route.cursor !== undefined && { ...route, cursor: null },
    Next: next !== null && { ...route, cursor: next },
  });
}

/**
 * Fields for points in history, which go into the route.
 * @param {Route} route
 * @param {Record<string, string>} fields Each field's name with its label.
 */
export function pointForm(route, fields) {
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    const typed = new FormData(/** @type {HTMLFormElement} */ (event.target));
    go({ ...route, cursor: null, ...Object.fromEntries([...typed].map(([name, value]) => [name, `${value}`.trim()])) });
  };
  const inputs = Object.entries(fields).map(([name, label]) =>
    el("label", {}, label, el("input", { name, value: route[name], placeholder: "Event, date or time" })),
  );
  return el("form.tools", { submit }, inputs, el("button", { type: "submit" }, "Show"));
}
