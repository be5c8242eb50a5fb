// Starts the page: asks for the token, shows the route's view, and reads it again when something happens.

import { ApiError, token } from "./api.js";
import { byId, el, fill, swap } from "./dom.js";
import { fleet } from "./fleet.js";
import { listen } from "./live.js";
import { partition } from "./partition.js";
import { current } from "./route.js";
import { empty, link, messageOf, toast } from "./widgets.js";

/** However busy the store is, the view is read again only this long after the last reading ended. */
const REFRESH_MS = 600;
/** Ages such as "5 minutes ago" change with no event. */
const TICK_MS = 30_000;

const view = byId("view");
/** @type {AbortController | null} */
let listening = null;
let latestReading = 0;
let isStale = false;

async function show(isAskedFor = true) {
  if (!token.get()) return signIn();
  const [reading, route] = [++latestReading, current()];
  /** @type {Child} */
  let content;
  try {
    content = await (route.partition ? partition(route.partition, route) : fleet(route));
  } catch (error) {
    const code = error instanceof ApiError ? error.code : null;
    if (reading !== latestReading) return;
    if (code === "unauthorised") return signIn("That is not this service's token.");
    // The last view stays up through an outage, under the header's warning.
    if (code === "unreachable" && !isAskedFor) return;
    content = el(
      "section.card",
      {},
      empty("This cannot be shown", messageOf(error), ". ", link({}, "Back to the fleet")),
    );
  }
  if (reading !== latestReading) return;
  swap(view, el("div", {}, content));
  byId("sign-out").hidden = false;
  listening ??= startListening();
}

function startListening() {
  const controller = new AbortController();
  /** @param {string | null} name */
  const onNews = (name) => {
    const shown = current().partition;
    isStale ||= !name || !shown || name === shown;
  };
  /** @param {boolean} connected */
  const onState = (connected) =>
    fill(
      byId("live"),
      el(`span.badge.${connected ? "good" : "bad"}`, {}, connected ? "Live" : "Not connected: this may be out of date"),
    );
  listen(controller.signal, onNews, onState);
  return controller;
}

async function keepFresh() {
  const isCopying = !(document.activeElement instanceof HTMLInputElement) && !getSelection()?.isCollapsed;
  if (listening && isStale && !isCopying) {
    isStale = false;
    await show(false);
  }
  setTimeout(keepFresh, REFRESH_MS);
}

function signIn(complaint = "") {
  token.forget();
  listening?.abort();
  listening = null;
  latestReading++;
  document.title = "Truemark";
  fill(byId("live"), null);
  byId("sign-out").hidden = true;
  const field = /** @type {HTMLInputElement} */ (
    el("input", { type: "password", name: "token", autocomplete: "current-password", required: true })
  );
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    token.set(field.value);
    show();
  };
  const where = [
    "It is ",
    el("code", {}, "TRUEMARK_TOKEN"),
    ", or else in the store's ",
    el("code", {}, "token"),
    " file.",
  ];
  const form = el(
    "form.card.sign-in",
    { submit },
    el("h1", {}, "Sign in"),
    // A password manager files the token under this name.
    el("input", { autocomplete: "username", value: "truemark", hidden: true }),
    el("label", {}, "The service's token", field),
    el("p.muted", {}, where),
    complaint && el("p.notice.bad", { role: "alert" }, complaint),
    el("button.primary", { type: "submit" }, "Sign in"),
  );
  fill(view, form);
  field.focus();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
  const rows = [...view.querySelectorAll("td:first-child a, .timeline a:first-child")];
  const step = { j: 1, k: -1 }[event.key];
  const target =
    event.key === "/" ? view.querySelector("input") : step && rows[rows.indexOf(document.activeElement ?? view) + step];
  if (!(target instanceof HTMLElement)) return;
  event.preventDefault();
  target.focus();
}

window.addEventListener("hashchange", async () => {
  await show();
  if (!(document.activeElement instanceof HTMLInputElement)) scrollTo(0, 0);
});
window.addEventListener("refresh", () => show());
window.addEventListener("keydown", onKey);
window.addEventListener("unhandledrejection", (event) => toast(messageOf(event.reason), "bad"));
byId("sign-out").addEventListener("click", () => signIn());
setInterval(() => {
  isStale = true;
}, TICK_MS);
keepFresh();
show();
