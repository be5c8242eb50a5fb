// The pieces that several views share.

import { hasCode } from "./api.js";
import { byId, el } from "./dom.js";
import { capital, exact, prose, withCode } from "./format.js";
import { current, href } from "./route.js";

/** @type {Record<string, string>} */
const TONES = {
  converged: "good",
  "up to date": "good",
  added: "good",
  failing: "bad",
  withheld: "bad",
  removed: "bad",
  deleted: "bad",
  blocked: "warn",
  conflict: "warn",
  behind: "warn",
  diverged: "info",
  "catching up": "info",
  changed: "info",
  edited: "info",
  "local change": "info",
};
const TOAST_MS = 10_000;
const MOST_TOASTS = 3;

/** @param {string} word */
export function tone(word) {
  return TONES[word] ?? "plain";
}

/** @param {string} word */
export function badge(word) {
  return el(`span.badge.${tone(word)}`, {}, capital(word));
}

/**
 * A partition's one name, which is its urgency, and then whatever qualifies it.
 * @param {Pick<Api["Brief"], "state" | "urgency" | "running" | "behind">} partition
 */
export function standing({ state, urgency, running, behind }) {
  return el(
    "span.badges",
    {},
    badge(urgency),
    ["withheld", "new", "unknown"].includes(state) && badge(state),
    behind && badge("behind"),
    running && el("span.syncing.badge.info.busy", {}, "Syncing"),
  );
}

/**
 * @param {Params} route
 * @param {Child[]} content
 */
export function link(route, ...content) {
  return el("a", { href: href(route) }, content);
}

/**
 * A link to a node or a folder.
 * @param {string} partition
 * @param {string} path
 * @param {string | number} [at]
 */
export function pathLink(partition, path, at, label = path) {
  const target = path.endsWith("/") ? { prefix: path === "./" ? null : path } : { path };
  return link({ partition, tab: "files", at, ...target }, exact(label));
}

/**
 * A reason, in which each of `paths` that it quotes is a link. Whatever else it quotes stays text.
 * @param {string} partition
 * @param {string} reason
 * @param {(string | null | undefined)[]} paths From the fields that came with the reason.
 * @param {string | number} [at]
 */
export function linkedProse(partition, reason, paths, at) {
  /** @type {(text: string) => Child} */
  const linked = (text) => {
    const path = text.includes("`") && paths.find((each) => each && text.includes(`\`${each}\``));
    if (!path) return withCode(text);
    return text.split(`\`${path}\``).map((part, index) => [index > 0 && pathLink(partition, path, at), linked(part)]);
  };
  return linked(capital(reason));
}

/**
 * A button that reports its work's failure.
 * @param {string} label
 * @param {() => unknown} work
 */
export function button(label, work, { classes = "", isOff = false } = {}) {
  const click = async () => {
    try {
      if (!isOff) await work();
    } catch (error) {
      toast(messageOf(error), "bad");
    }
  };
  // Unlike `disabled`, this leaves the keyboard's focus where it is.
  return el(`button.${classes}`, { type: "button", "aria-disabled": isOff && "true", click }, label);
}

/** @param {unknown} error */
export function messageOf(error) {
  return prose(error instanceof Error ? error.message : String(error));
}

/** @param {Child} message */
export function toast(message, colour = "plain") {
  const [toasts, shown] = [byId("toasts"), el(`p.${colour}`, { click: () => shown.remove() }, message)];
  toasts.append(shown);
  if (toasts.childElementCount > MOST_TOASTS) toasts.firstElementChild?.remove();
  setTimeout(() => shown.remove(), TOAST_MS);
}

/**
 * @param {string} colour
 * @param {Child[]} content
 */
export function notice(colour, ...content) {
  return el(`p.notice.${colour}`, {}, content);
}

/**
 * @param {string} key What tells it from the other cards.
 * @param {Child} title
 * @param {Child} tools
 * @param {Child[]} content
 */
export function card(key, title, tools, ...content) {
  return el("section.card", { "data-key": key }, el("header", {}, el("h2", {}, title), tools), content);
}

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export function empty(title, ...advice) {
  return el("div.empty", {}, el("strong", {}, title), el("p", {}, advice));
}

/**
 * In place of what the service refused. While a partition is withheld, its overview still lists what people wrote.
 * @param {unknown} error
 */
export function unshown(error, title = "This cannot be shown") {
  const overview = link({ partition: current().partition }, "overview");
  const advice = hasCode(error, "withheld") && [" What people wrote here can still be read, from the ", overview, "."];
  return empty(title, messageOf(error), ".", advice);
}

/**
 * @param {Record<string, string>} columns Each heading with its cells' classes.
 * @param {[key: string, ...cells: Child[]][]} rows
 */
export function table(columns, rows) {
  const classes = Object.values(columns);
  const headings = Object.keys(columns).map((name, index) => el(`th.${classes[index]}`, { scope: "col" }, name));
  const body = rows.map(([key, ...cells]) =>
    el(
      "tr",
      { "data-key": key },
      cells.map((cell, index) => el(`td.${classes[index]}`, {}, cell)),
    ),
  );
  return el("table", {}, el("thead", {}, el("tr", {}, headings)), el("tbody", {}, body));
}

/**
 * @param {string} label
 * @param {string | undefined} value
 * @param {(text: string) => void} onInput
 * @param {(text: string) => void} [onEnter]
 */
export function searchField(label, value, onInput, onEnter) {
  /** @param {Event} event */
  const text = (event) => String(new FormData(/** @type {HTMLFormElement} */ (event.currentTarget)).get("search"));
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    onEnter?.(text(event));
  };
  const field = { type: "search", name: "search", value, placeholder: `${label}  ( / )`, autocomplete: "off" };
  const input = (/** @type {Event} */ event) => onInput(text(event));
  return el("form.search", { role: "search", submit, input }, el("input", { ...field, "aria-label": label }));
}

/**
 * Has the browser save a file.
 * @param {Blob} content
 * @param {string} path
 */
export function saveAs(content, path) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  el("a", { href, download: path.split("/").at(-1) }).click();
  URL.revokeObjectURL(href);
}
