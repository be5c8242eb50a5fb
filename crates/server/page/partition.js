// One partition: its heading, its tabs, and the view that the route names.

import { sync } from "./actions.js";
import { ApiError, get, of } from "./api.js";
import { changes } from "./changes.js";
import { el } from "./dom.js";
import { files } from "./files.js";
import { overview, standing } from "./overview.js";
import { href } from "./route.js";
import { timeline } from "./timeline.js";
import { badge, button, empty, link, messageOf } from "./widgets.js";

/** @type {[string | undefined, string, (status: Status, route: Route) => Promise<Child>][]} */
const TABS = [
  [undefined, "Overview", overview],
  ["timeline", "Timeline", timeline],
  ["files", "Files", files],
  ["changes", "Changes", changes],
];

/**
 * @param {string} name
 * @param {Route} route
 */
export async function partition(name, route) {
  /** @type {Status} */
  const status = await get(of(name));
  document.title = `${name} · Truemark`;
  const view = TABS.find(([tab]) => tab === route.tab)?.[2] ?? overview;
  const content = await view(status, route).catch((error) => {
    if (!(error instanceof ApiError) || ["unreachable", "unauthorised"].includes(error.code)) throw error;
    const retreat = link({ partition: name, tab: route.tab }, "Start again");
    return el("section.card", {}, empty("This cannot be shown", messageOf(error), ". ", retreat));
  });
  const tabs = TABS.map(([tab, label, shows]) =>
    el("a", { href: href({ partition: name, tab }), "aria-current": shows === view && "page" }, label),
  );
  return [
    el(
      "div.heading",
      {},
      el("h1", {}, link({}, "Fleet"), el("span.muted", {}, "/"), name, badge(standing(status))),
      button("Sync now", () => sync(name), "primary"),
    ),
    el("nav.tabs", { "aria-label": "Views" }, tabs),
    content,
  ];
}
