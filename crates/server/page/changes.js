// Diffs: between two points, or between people's changes and upstream.

import { get, of } from "./api.js";
import { el } from "./dom.js";
import { count, size } from "./format.js";
import { badge, card, cursorPager, empty, link, pointForm } from "./widgets.js";

const PAGE_SIZE = 20;
const LINES_SHOWN = 1000;
/** @type {Record<string, string>} */
const LINE_CLASSES = { "+": "added", "-": "removed", "@": "hunk" };

/**
 * @param {Status} status
 * @param {Route} route
 */
export async function changes({ partition }, route) {
  const { from, to, path, cursor } = route;
  /** @type {DiffPage} */
  const page = await get(of(partition, "diff"), { from, to, path, cursor, limit: PAGE_SIZE });
  const title = from || to ? `From ${from ?? "the start"} to ${to ?? "now"}` : "Local changes against upstream";
  /** @param {FileDiff} diff */
  const file = (diff) => {
    const what = diff.before && diff.after ? "changed" : diff.after ? "added" : "removed";
    const name = link({ partition, tab: "files", path: diff.path, at: to }, diff.path);
    return el("article.diff", {}, el("h3", {}, name, badge(what)), patch(diff));
  };
  return card(
    [title, path && el("small", {}, path, " · ", link({ ...route, path: null, cursor: null }, "all paths"))],
    pointForm(route, { from: "From", to: "To" }),
    page.diffs.length ? page.diffs.map(file) : empty("No differences", "Give two points to compare them."),
    cursorPager(route, page.next_cursor),
  );
}

/** @param {FileDiff} diff */
export function patch({ before, after, patch }) {
  /** @param {Version | null} version */
  const describe = (version) => (version ? `${version.kind}, ${size(version.size)}` : "nothing");
  const all = patch?.split("\n").slice(0, -1) ?? [];
  const start = all.findIndex((line) => line.startsWith("@@"));
  if (start < 0) return el("p.muted", {}, `No text to compare: ${describe(before)} → ${describe(after)}.`);
  const lines = all
    .slice(start, start + LINES_SHOWN)
    .map((line) => el(`span.${LINE_CLASSES[line.charAt(0)] ?? ""}`, {}, `${line}\n`));
  const left = all.length - start - lines.length;
  const rest = left > 0 && el("span.hunk", {}, `${count(left, "more line")}, which \`truemark diff\` prints`);
  return el("pre.patch", { tabindex: 0 }, lines, rest);
}
