// What involves the source: a sync, the approval of a prune, and a push. Whatever gives something up is shown first.

import { get, hasCode, post } from "./api.js";
import { dialog, field, typed } from "./dialog.js";
import { el } from "./dom.js";
import { count, exact, prose, short, tally } from "./format.js";
import { pathList } from "./pagers.js";
import { refresh } from "./route.js";
import { session } from "./session.js";
import { linkedProse, notice, pathLink, toast } from "./widgets.js";

/** The partitions whose sync this page is waiting for. @type {Set<string>} */
export const syncing = new Set();

/**
 * @param {string} name
 * @param {{ isQuiet?: boolean }} options A quiet one tells only of a failure.
 */
export async function sync(name, { isQuiet = false } = {}) {
  syncing.add(name);
  refresh();
  const report = await post("/v1/partitions/{name}/sync", { name }, {}).finally(() => {
    syncing.delete(name);
    refresh();
  });
  if (!session.identity()) return;
  if (report.outcome === "failed") toast([`The sync of ${name} failed. `, prose(report.reason ?? "")], "bad");
  else if (!isQuiet)
    toast([`Synced ${name}: ${tallied(report)}. `, reasonOf(name, report)], report.reason ? "warn" : "good");
}

/**
 * @param {string} name
 * @param {Api["Report"]} report
 */
function reasonOf(name, { reason, paths }) {
  return reason && linkedProse(name, reason, [...paths.failed.map(({ path }) => path), ...paths.unpruned]);
}

/** @param {Api["Report"]} report */
function tallied({ written, pruned, preserved, failed }) {
  return tally({ written, pruned, preserved, failed }) || "nothing changed";
}

/** @param {string} name */
export function previewPrune(name) {
  /**
   * @param {Api["Report"]} shown
   * @param {(next: Offer) => void} offer
   * @returns {Offer}
   */
  const listing = (shown, offer) => {
    const { approval, paths } = shown;
    if (!approval) return { content: notice("warn", reasonOf(name, shown) || "No prune needs approval any more", ".") };
    const approve = async () => {
      try {
        const report = await post("/v1/partitions/{name}/approve", { name }, { approval });
        if (report.outcome === "failed") throw new Error(`nothing was pruned: ${report.reason}`);
        return `Approved the prune of ${name}: ${tallied(report)}.`;
      } catch (error) {
        if (!hasCode(error, "stale_approval")) throw error;
        offer(listing(/** @type {Api["Unapproved"]} */ (error.fault), offer));
        throw new Error("nothing was pruned, because the list has changed; look at it again");
      }
    };
    const lead = [el("strong", {}, count(paths.unpruned.length, "node")), " would go, since the source lacks them. "];
    return {
      content: [
        el("p", {}, lead, "People's changes stay, and the approval holds for these nodes alone."),
        pathList(name, paths.unpruned),
      ],
      choices: { "Approve the prune": approve },
    };
  };
  dialog(`Prune ${name}?`, async (offer) =>
    listing(await post("/v1/partitions/{name}/sync", { name }, { dry_run: true }), offer),
  );
}

/**
 * @param {Subject} subject As it was when the changes were reviewed.
 * @param {string[]} paths
 */
export function push({ name, seq, status }, paths) {
  /** @param {Api["PushRequest"]} request */
  const send = async (request) => {
    const report = await post("/v1/partitions/{name}/push", { name }, request);
    if (report.sync.outcome === "failed" && !report.sent.length) throw new Error(report.sync.reason ?? "it failed");
    return report;
  };
  /** @param {Api["FailedNode"][]} held */
  const heldBack = (held) =>
    held.map(({ path, reason }) =>
      notice(
        "warn",
        pathLink(name, path),
        " is held back. ",
        linkedProse(name, reason, status?.named_paths ?? []),
        ".",
      ),
    );

  dialog(`Push from ${name}?`, async (offer) => {
    const { sent, held_back } = await send({ paths, dry_run: true });
    if (!sent.length) return { content: [el("p", {}, "Nothing can be pushed."), heldBack(held_back)] };
    const confirm = async () => {
      const [message, branch] = ["message", "branch"].map((key) => typed(key).trim() || null);
      await checkUnchanged(name, seq, sent);
      const report = await send({ paths: sent, message, branch });
      const where = [
        report.branch && [" for review to ", exact(report.branch)],
        report.revision && [" as ", short(report.revision)],
      ];
      const done = [`Pushed ${count(report.sent.length, "change")}`, where, "."];
      const failure =
        report.sync.outcome === "failed" &&
        notice("bad", "The sync after it failed. ", prose(report.sync.reason ?? ""));
      if (!report.held_back.length && !failure) return done;
      offer({ content: [el("p", {}, done), heldBack(report.held_back), failure] });
      return null;
    };
    const content = [
      el(
        "p",
        {},
        el("strong", {}, count(sent.length, "change")),
        " will go to ",
        el("code", {}, status?.settings.source),
        ".",
      ),
      pathList(name, sent),
      heldBack(held_back),
      field("Message", "message", {
        placeholder: "By default, what their authors gave as the reason",
        autofocus: true,
      }),
      // Only a repository has revisions, and so branches.
      Boolean(status?.attempted) && field("Branch", "branch", { placeholder: "Optional: a git branch for review" }),
    ];
    return { content, choices: { Push: confirm } };
  });
}

/**
 * @param {string} name
 * @param {number} from
 * @param {string[]} paths
 */
async function checkUnchanged(name, from, paths) {
  for (const path of paths) {
    const { diffs } = await get("/v1/partitions/{name}/diff", { name, from, path, limit: 1 });
    if (diffs.length) throw new Error(`nothing was pushed, because \`${path}\` has changed since you reviewed it`);
  }
}
