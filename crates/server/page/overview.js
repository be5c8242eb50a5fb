// What the last run left undone, what can be done about it, and the partition's facts.

import { el } from "./dom.js";
import { followers } from "./followers.js";
import { ago, count, duration, exact, number, short, time } from "./format.js";
import { offsetOf, offsetPager } from "./pagers.js";
import { resolve } from "./resolve.js";
import { previewPrune } from "./runs.js";
import { may } from "./session.js";
import { recent } from "./timeline.js";
import { badge, button, card, link, linkedProse, notice, pathLink, table, tone } from "./widgets.js";

const PAGE_SIZE = 10;

/**
 * What is kept against upstream now.
 * @param {Api["Status"] | null} status
 */
export function preserved(status) {
  return status?.preserved_now ?? status?.paths.preserved ?? [];
}

/**
 * @param {Subject} subject
 * @param {Api["Status"]} status
 * @param {Route} route
 */
export async function overview(subject, status, route) {
  const { partition, paths } = status;
  /** @param {string} reason */
  const why = (reason) => linkedProse(partition, reason, status.named_paths);
  /**
   * @template T
   * @param {string} key Where the route keeps its offset.
   * @param {string} title
   * @param {Child} tools
   * @param {Record<string, string>} columns
   * @param {T[]} items
   * @param {(item: T) => [string, ...Child[]]} row The path, and the cells after its own.
   */
  const list = (key, title, tools, columns, items, row) => {
    const offset = offsetOf(route, key, PAGE_SIZE, items.length);
    const rows = items.slice(offset, offset + PAGE_SIZE).map(row);
    const shown = table(
      { Path: "path", ...columns },
      rows.map(([path, ...cells]) => [path, pathLink(partition, path), ...cells]),
    );
    const heading = [title, el("small", {}, count(items.length, "path"))];
    return items.length > 0 && card(key, heading, tools, shown, offsetPager(route, key, PAGE_SIZE, items.length));
  };
  /** @type {(kept: Api["Preserved"]) => [string, ...Child[]]} */
  const keptRow = ({ path, reason, author, detail }) => [
    path,
    [badge(reason), detail && el("small", {}, why(detail))],
    author && exact(author),
    reason === "conflict" && may("write")
      ? button("Resolve", () => resolve(subject, path))
      : author && link({ partition, tab: "changes", path }, "Diff"),
  ];
  const { conflicts = [], others = [] } = Object.groupBy(preserved(status), ({ reason }) =>
    reason === "conflict" ? "conflicts" : "others",
  );
  const preview = may("admin")
    ? button("Preview the prune", () => previewPrune(partition))
    : el("small", {}, "An admin can approve it");
  const review = link({ partition, tab: "changes" }, "Review");
  const lists = [
    list("unpruned", "Refused prune", preview, {}, paths.unpruned, (path) => [path]),
    list("failed", "Failed nodes", null, { Why: "why" }, paths.failed, ({ path, reason }) => [path, why(reason)]),
    list(
      "preserved",
      "Preserved",
      review,
      { Why: "", By: "person", Action: "fit.right" },
      [...conflicts, ...others],
      keptRow,
    ),
  ];
  const claims = list("claims", "Claimed", null, {}, status.claims, (path) => [path]);
  return el(
    "div.columns",
    {},
    el("div", {}, summary(status, conflicts.length), lists, await recent(subject)),
    el("aside", {}, followers(status), facts(status), claims),
  );
}

/**
 * @param {Api["Status"]} status
 * @param {number} conflicts
 */
function summary({ partition, state, urgency, reason, named_paths }, conflicts) {
  const waiting =
    conflicts > 0 && ` ${count(conflicts, "conflict")} ${conflicts === 1 ? "waits" : "wait"} for a decision.`;
  return notice(
    tone(urgency),
    linkedProse(partition, reason ?? "equal to what the source last shipped, with nothing left undone", named_paths),
    ".",
    state === "withheld" && " Until a sync succeeds, only what people wrote here can be read.",
    waiting,
  );
}

/** @param {Api["Status"]} status */
function facts({ settings, ...status }) {
  /** @param {string | null | undefined} at */
  const when = (at) => at && [time(at), el("small", {}, ` ${ago(at)}`)];
  const known = Object.entries({
    Source: el("code", {}, settings.source),
    Ref: settings.ref,
    Folder: settings.subdir,
    Polled: settings.every && `every ${duration(Math.max(settings.every.secs ?? 0, 1))}`,
    Prune: settings.prune,
    Nodes: number(status.nodes),
    Retained: status.retained > 0 && number(status.retained),
    "Local changes": number(status.local),
    "Not converged since": when(status.unconverged_since),
    "Behind the source since": when(status.behind_source_since),
    "Waiting until": status.wait_until && time(status.wait_until),
    Confirmed: when(status.confirmed_at),
    "Last tried": short(status.attempted),
    "Last converged at": short(status.baseline),
    "Green build": short(status.green),
    Fingerprint: short(status.marker?.fingerprint),
    "Last event": [`#${status.seq} · `, short(status.head)],
  }).filter(([, value]) => value);
  const rows = known.map(([name, value]) => [
    el("dt", { "data-key": name }, name),
    el("dd", { "data-key": name }, value),
  ]);
  return card("facts", "Details", null, el("dl", {}, rows));
}
