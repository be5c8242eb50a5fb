// A commit in words.

import { exact, tally } from "./format.js";

/** What each kind of step says. @type {Record<string, string>} */
const WORDS = {
  build_passed: "a build passed",
  change_moved: "moved the local change with upstream",
  change_restored: "made a local change again",
  changes_arrived: "arrived upstream",
  changes_discarded: "discarded the local change to",
  changes_offered: "began to push",
  changes_pushed: "pushed",
  changes_replaced: "put upstream's version over",
  changes_settled: "upstream now has the local change to",
  checkpoint_voided: "the source's cursor is no longer valid",
  claimed: "claimed",
  claimed_nodes_erased: "erased the claimed",
  configured: "set up the source and settings",
  history_trimmed: "freed older versions",
  hooks_changed: "changed which of the host's hooks have a say",
  marker_adopted: "adopted another importer's marker",
  move_found: "found a move",
  node_added: "added",
  node_deleted: "deleted",
  node_moved: "renamed",
  node_written: "edited",
  nodes_adopted: "adopted",
  nodes_imported: "imported",
  nodes_lost: "lost from the store",
  nodes_pruned: "pruned",
  prune_approved: "approved the prune",
  purged: "purged upstream's content",
  redacted: "erased past versions of",
  reimport_scheduled: "scheduled a re-import",
  removed: "removed the partition",
  resolved_merge: "merged with upstream's version",
  resolved_ours: "kept the local version",
  resolved_theirs: "took upstream's version",
  retention_carried: "the former source's content stays only until its retention ends",
  revision_seen: "saw a new revision",
  run_failed: "a run failed",
  snapshot_refused: "refused a snapshot",
  unclaimed: "gave back the claim on",
};
/** A commit takes the first of these colours that one of its steps has. @type {[string, string[]][]} */
const COLOURS = [
  ["bad", ["run_failed", "nodes_lost", "removed", "purged", "redacted"]],
  ["warn", ["snapshot_refused", "changes_discarded", "change_restored"]],
  ["info", ["node_added", "node_written", "node_moved", "node_deleted", "changes_pushed"]],
];

/**
 * Who caused a commit.
 * @param {string} by
 */
export function person(by) {
  return by === "system" || by === "reconciler" ? `the ${by}` : exact(by);
}

/** @param {Api["CommitStep"]} step */
export function wordsFor({ kind }) {
  return WORDS[kind] ?? kind.replaceAll("_", " ");
}

/**
 * A commit's title and colour. The title is its last step's words, or else how its run ended.
 * @param {Api["CommitSummary"]} commit
 */
export function describe({ steps }) {
  const marker = steps.find((step) => step.verdict);
  if (marker?.verdict) return describeRun(marker.verdict);
  const [colour = "plain"] = COLOURS.find(([, kinds]) => steps.some(({ kind }) => kinds.includes(kind))) ?? [];
  const last = steps.at(-1);
  return { title: last ? wordsFor(last) : "", colour };
}

/** @param {Api["Verdict"]} verdict */
function describeRun({ preserved, failed, prune_refused }) {
  const undone = tally({ preserved, failed });
  const [title, colour] = prune_refused
    ? ["synced, and refused to prune", "warn"]
    : undone
      ? [`synced, with ${undone}`, failed ? "warn" : "info"]
      : ["synced, and converged", "good"];
  return { title, colour };
}
