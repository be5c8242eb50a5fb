// All partitions, with those that need attention on top.

import { get } from "./api.js";
import { el } from "./dom.js";
import { ago, count, number, short, time } from "./format.js";
import { offsetOf, offsetPager } from "./pagers.js";
import { href, search } from "./route.js";
import { card, empty, link, linkedProse, searchField, standing, table, tone } from "./widgets.js";

const PAGE_SIZE = 50;
/** @type {[Api["Urgency"], string, string][]} */
const TILES = [
  ["failing", "Failing", "The source or content cannot be read"],
  ["blocked", "Blocked", "Waiting for a decision"],
  ["diverged", "Diverged", "Local changes, or a run is due"],
  ["converged", "Converged", "Equal to the source"],
];

/** @param {Route} route */
export async function fleet(route) {
  const { counts, matching, partitions } = await read(route);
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
    Why: "why",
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
      "fleet",
      count(matching, route.urgency ? `${route.urgency} partition` : "partition"),
      searchField("Search names and sources", route.search, (text) => search({ urgency: route.urgency, search: text })),
      partitions.length ? table(columns, partitions.map(row)) : nothing(route),
      offsetPager(route, "offset", PAGE_SIZE, matching),
    ),
  ];
}

/**
 * @param {Route} route
 * @param {Api["Counts"]} counts
 * @param {[Api["Urgency"], string, string]} tile
 */
function tile(route, counts, [urgency, label, meaning]) {
  const isChosen = route.urgency === urgency;
  const target = href({ search: route.search, urgency: isChosen ? null : urgency });
  return el(
    `a.tile.${counts[urgency] ? tone(urgency) : "plain"}`,
    { href: target, "aria-current": isChosen && "true" },
    el("span", {}, label),
    el("strong", {}, number(counts[urgency])),
    el("small", {}, meaning),
  );
}

/** @param {Route} route */
async function read(route) {
  const urgency = TILES.find(([each]) => each === route.urgency)?.[0];
  /** @param {number} offset */
  const page = (offset) => get("/v1/fleet", { search: route.search, urgency, offset, limit: PAGE_SIZE });
  const first = await page(offsetOf(route, "offset", PAGE_SIZE));
  return first.partitions.length || !first.matching
    ? first
    : page(offsetOf(route, "offset", PAGE_SIZE, first.matching));
}

/** @param {Route} route */
function nothing({ search }) {
  const removed = search && [
    " A removed partition is found by its whole name: ",
    link({ partition: search.trim() }, search),
    ".",
  ];
  return empty("Nothing matches", link({}, "Show all"), ".", removed);
}

/**
 * @param {Api["Brief"]} brief
 * @returns {[string, ...Child[]]}
 */
function row(brief) {
  const { partition, reason, named_path, source, revision, nodes, unconverged_since } = brief;
  return [
    partition,
    [link({ partition }, partition), el("small", { title: source }, source)],
    standing(brief),
    reason && el("div.clamp", { title: reason }, linkedProse(partition, reason, [named_path])),
    unconverged_since && [time(unconverged_since), el("small", {}, ago(unconverged_since))],
    short(revision),
    nodes != null && number(nodes),
  ];
}
