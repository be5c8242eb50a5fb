// All partitions, with those that need attention on top.

import { get } from "./api.js";
import { el } from "./dom.js";
import { ago, count, number, prose, short } from "./format.js";
import { current, href, replace } from "./route.js";
import { badge, card, empty, link, offsetOf, offsetPager, table, tone } from "./widgets.js";

const PAGE_SIZE = 50;
/** @type {[Urgency, string, string][]} */
const TILES = [
  ["failing", "Failing", "The last run failed"],
  ["blocked", "Blocked", "Waiting for a decision"],
  ["diverged", "Diverged", "Local changes, or a run is due"],
  ["converged", "Converged", "Equal to the source"],
];

/** @param {Route} route */
export async function fleet(route) {
  const { search, urgency } = route;
  /** @type {Fleet} */
  const { counts, matching, partitions } = await get("fleet", {
    search,
    urgency,
    offset: offsetOf(route, "offset"),
    limit: PAGE_SIZE,
  });
  const total = Object.values(counts).reduce((sum, each) => sum + each);
  const troubled = counts.failing + counts.blocked;
  document.title = `${troubled ? `(${troubled}) ` : ""}Truemark`;
  if (total === 0) {
    const advice = ["Add one with ", el("code", {}, "truemark add NAME SOURCE"), ", and it appears here."];
    return [el("h1", {}, "Fleet"), el("section.card", {}, empty("No partitions yet", advice))];
  }
  const verdict = troubled
    ? `${number(troubled)} ${troubled === 1 ? "needs" : "need"} attention`
    : "none needs attention";
  const columns = {
    Partition: "name",
    State: "fit",
    Why: "",
    Since: "fit.muted",
    Revision: "fit.wide",
    Nodes: "fit.right.wide",
  };
  return [
    el("h1", {}, "Fleet", el("small", {}, `${count(total, "partition")}, ${verdict}`)),
    el(
      "nav.tiles",
      { "aria-label": "Filter by state" },
      TILES.map((each) => tile(route, counts, each)),
    ),
    card(
      count(matching, urgency ? `${urgency} partition` : "partition"),
      searchField(search),
      partitions.length ? table(columns, partitions.map(row)) : empty("Nothing matches", link({}, "Show all")),
      offsetPager(route, "offset", PAGE_SIZE, matching),
    ),
  ];
}

/**
 * @param {Route} route
 * @param {Fleet["counts"]} counts
 * @param {[Urgency, string, string]} tile
 */
function tile(route, counts, [urgency, label, meaning]) {
  const isChosen = route.urgency === urgency;
  const target = href({ search: route.search, urgency: isChosen ? null : urgency });
  return el(
    `a.tile.${counts[urgency] ? tone(urgency) : "plain"}`,
    { href: target, name: urgency, "aria-current": isChosen && "true" },
    el("span", {}, label),
    el("strong", {}, number(counts[urgency])),
    el("small", {}, meaning),
  );
}

/** @param {string | undefined} value */
function searchField(value) {
  /** @param {Event} event */
  const input = (event) =>
    replace({ ...current(), offset: null, search: /** @type {HTMLInputElement} */ (event.target).value });
  const label = "Search names and sources";
  return el("input", {
    type: "search",
    name: "search",
    value,
    placeholder: `${label}  ( / )`,
    "aria-label": label,
    input,
  });
}

/** @param {Brief} brief */
function row({ partition, state, urgency, reason, source, revision, nodes, unconverged_since }) {
  return [
    [link({ partition }, partition), el("small", { title: source }, source)],
    badge(urgency === "blocked" ? urgency : state, urgency),
    reason && el("div.clamp", { title: reason }, prose(reason)),
    unconverged_since && ago(unconverged_since),
    short(revision),
    nodes !== null && number(nodes),
  ];
}
