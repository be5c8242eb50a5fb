// Commits, newest first, with who caused each and why.

import { getOnce, refusal } from "./api.js";
import { el } from "./dom.js";
import { ago, capital, exact, number, prose, short, time } from "./format.js";
import { cursorPager } from "./pagers.js";
import { pointForm } from "./points.js";
import { card, empty, link, linkedProse, pathLink, unshown } from "./widgets.js";
import { describe, person, wordsFor } from "./words.js";

const PAGE_SIZE = 30;
const RECENT = 5;
/** The steps after which a node's bytes may differ. */
const CHANGES_CONTENT = /^(nodes?_|resolved_(theirs|merge)|change_(restored|moved)|purged)/;
/** The steps whose detail is the path that a node came from. */
export const MOVES = /^(node_moved|change_moved|move_found)$/;

/**
 * The commits of the partition, or of the route's path.
 * @param {Subject} subject
 * @param {Route} route
 */
export async function timeline({ name, seq }, route) {
  const { path, cursor } = route;
  const values = { name, path, at: cursor, limit: PAGE_SIZE };
  const page = await getOnce(seq, "/v1/partitions/{name}/commits", values).catch(refusal);
  const content =
    page instanceof Error
      ? [unshown(page), cursorPager(route, null, ["Newest", "Older"])]
      : [entries(name, page.commits, path), cursorPager(route, page.next, ["Newest", "Older"])];
  return card("timeline", path ? "History" : "Commits", pointForm(name, route, { cursor: "Jump to" }), content);
}

/**
 * It changes when bytes that were read earlier may have been erased or withheld. Nothing else changes the past.
 * @param {Subject} subject
 */
export async function lastErasure({ name, seq, status }) {
  const page = await getOnce(seq, "/v1/partitions/{name}/commits", { name, limit: PAGE_SIZE }).catch(refusal);
  const commits = page instanceof Error ? [] : page.commits;
  const erasure = commits.find(({ steps }) => steps.some(({ kind }) => kind === "redacted" || kind === "purged"));
  return `${erasure?.seq} ${status?.state === "withheld"}`;
}

/** @param {Subject} subject */
export async function recent({ name, seq }) {
  const page = await getOnce(seq, "/v1/partitions/{name}/commits", { name, limit: RECENT }).catch(refusal);
  const all = link({ partition: name, tab: "timeline" }, "Whole timeline");
  return card("recent", "Latest activity", all, page instanceof Error ? unshown(page) : entries(name, page.commits));
}

/**
 * @param {string} partition
 * @param {Api["CommitSummary"][]} commits
 * @param {string} [path]
 */
function entries(partition, commits, path) {
  /** @param {Api["CommitSummary"]} commit */
  const entry = (commit) => {
    const { from, seq, at, by, message, steps } = commit;
    const { title, colour } = describe(commit);
    const end = steps.find((step) => step.verdict);
    const why = end?.detail && [". ", linkedProse(partition, end.detail, [end.named_path])];
    const run = end && [el("strong", {}, capital(title)), why];
    const revision = steps.findLast((step) => step.revision)?.revision;
    const lines = steps.filter((step) => !step.verdict).map((step) => line(partition, step, commit));
    const byline = el(
      "p.muted",
      {},
      "By ",
      el("b", {}, person(by)),
      " · ",
      time(at),
      ` · ${ago(at)}`,
      revision && [" · ", short(revision)],
    );
    const changesContent = steps.some(({ kind }) => CHANGES_CONTENT.test(kind));
    return el(
      `li.${colour}`,
      { "data-key": seq },
      el("div", {}, message && el("p.message", {}, message), run && el("p", {}, run), lines, byline),
      el(
        "div.meta",
        {},
        changesContent && link({ partition, tab: "changes", from, to: seq, path }, "Diff"),
        link({ partition, tab: "files", at: seq, path }, path ? "View" : "Files"),
        el("span", {}, `#${seq}`),
      ),
    );
  };
  return commits.length
    ? el("ol.timeline", {}, commits.map(entry))
    : empty("No commits", "Nothing had happened here by then.");
}

/**
 * @param {string} partition
 * @param {Api["CommitStep"]} step
 * @param {Api["CommitSummary"]} commit
 */
function line(partition, step, { from, seq }) {
  const { kind, count, paths, detail } = step;
  const named = paths.map((path, index) => [index > 0 && ", ", pathLink(partition, path)]);
  const others = count - paths.length;
  const all = CHANGES_CONTENT.test(kind) && { partition, tab: "changes", from, to: seq };
  const more = others > 0 && [" and ", all ? link(all, `${number(others)} more`) : `${number(others)} more`];
  const words = el("strong", {}, capital(wordsFor(step)));
  if (MOVES.test(kind) && detail) {
    const lead = kind === "node_moved" ? " " : ", from ";
    return el(
      "p",
      {},
      words,
      lead,
      pathLink(partition, detail),
      " to ",
      named[0],
      count > 1 && ` and ${number(count - 1)} more`,
    );
  }
  const branch = kind === "changes_pushed" && detail && [", for review to ", el("code", {}, exact(detail))];
  const source = kind === "configured" && [": ", el("code", {}, detail)];
  const colon = kind.startsWith("resolved_") ? ": " : " ";
  return el(
    "p",
    {},
    words,
    paths.length > 0 && colon,
    named,
    more,
    branch || source || (detail && [". ", prose(detail)]),
  );
}
