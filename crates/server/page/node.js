// One node at any point in time: who wrote that version, its content, and its history.

import { getOnce, refusal, remember } from "./api.js";
import { asText, LARGEST_SHOWN, readBytes } from "./content.js";
import { el, steady } from "./dom.js";
import { edit, remove, rename, revert } from "./edit.js";
import { capital, exact, short, size, time } from "./format.js";
import { preserved } from "./overview.js";
import { pointForm, pointLabel } from "./points.js";
import { resolve } from "./resolve.js";
import { may } from "./session.js";
import { lastErasure, MOVES, timeline } from "./timeline.js";
import { button, card, empty, link, linkedProse, notice, pathLink, saveAs, unshown } from "./widgets.js";
import { person, wordsFor } from "./words.js";

/** The steps that can take a node away. */
const REMOVALS =
  /^(node_deleted|node_moved|change_moved|nodes_pruned|nodes_lost|resolved_theirs|change_restored|purged|removed)$/;
/** Of a text that is too large to show whole, this many bytes are shown. */
const START_SHOWN = 64 * 1024;

/**
 * A path with a link to each folder above it, and the point at which it is shown.
 * @param {string} name
 * @param {string} path
 * @param {string | undefined} at
 */
export async function crumbs(name, path, at) {
  const names = path.split("/");
  const folders = names
    .slice(0, -1)
    .map((each, index) => [pathLink(name, `${names.slice(0, index + 1).join("/")}/`, at, each), " / "]);
  const point = at && el("small", {}, "at ", await pointLabel(name, at));
  return [pathLink(name, "./", at, name), " / ", folders, exact(names.at(-1) ?? ""), point];
}

/**
 * The node's view, or null if the path is a folder's.
 * @param {Subject} subject
 * @param {Route} route
 * @param {string} path
 */
export async function node(subject, route, path) {
  const [{ name, seq }, { at }] = [subject, route];
  const [listed, explained, history, title] = await Promise.all([
    listing(subject, path, at).catch(refusal),
    getOnce(seq, "/v1/partitions/{name}/explain/{path}", { name, path, at }).catch(refusal),
    timeline(subject, route),
    crumbs(name, path, at),
  ]);
  const story = explained instanceof Error ? null : explained;
  const next = story && !at && outlook(subject, story);
  /** @param {Child} lead @param {Child} content */
  const framed = (lead, content) => [lead, card("node", title, pointForm(name, route, { at: "At" }), content), history];
  if (listed instanceof Error) {
    // While upstream's content is withheld there is no listing, but a person's own change can still be read.
    const own = story?.local && story.node && { ...story.node, path, local: true };
    return framed(
      next && notice("plain", next),
      own ? await content(subject, own, at ? Number(at) : null) : unshown(listed),
    );
  }
  if (listed.node) {
    const lead = notice("plain", credit(listed.node, story?.origin), next);
    return framed(lead, await content(subject, listed.node, at ? listed.seq : null));
  }
  if ((await listing(subject, `${path}/`, at)).isFolder) return null;
  const last = await lastVersion(subject, path, at, story?.origin);
  if (!last) {
    const never = at ? "There had been none by then." : "There has never been one.";
    const isKeptOut = story && (story.upstream || story.next_run === "fail" || story.excluded);
    return framed(
      isKeptOut && next && notice("warn", next),
      empty("No node here", story?.upstream ? "Upstream has one, which has not landed." : never),
    );
  }
  const lead = notice("warn", last.removal, next);
  const whose = el("p.cause", {}, "This is its last content. ", credit(last.node));
  return framed(lead, [whose, await content(subject, last.node, last.seq)]);
}

/**
 * @param {Subject} subject
 * @param {string} prefix
 * @param {string | number | undefined} at
 */
async function listing({ name, seq }, prefix, at) {
  const page = await getOnce(seq, "/v1/partitions/{name}/nodes", { name, prefix, at, limit: 1 });
  return { seq: page.seq, node: page.nodes.find((each) => each.path === prefix), isFolder: page.nodes.length > 0 };
}

/**
 * What was at a path that has no node, and what took it away.
 * @param {Subject} subject
 * @param {string} path
 * @param {string | undefined} at
 * @param {Api["Explanation"]["origin"]} origin
 */
async function lastVersion(subject, path, at, origin) {
  const { name, seq } = subject;
  const { commits } = await getOnce(seq, "/v1/partitions/{name}/commits", { name, path, at, limit: 20 });
  for (const { steps, from, by, at: when } of commits) {
    const step = steps.findLast(({ kind }) => REMOVALS.test(kind));
    const found = step && (await listing(subject, path, from).catch(refusal));
    if (!step || !found || found instanceof Error || !found.node) continue;
    const moved = MOVES.test(step.kind) && step.paths.map((each) => ["moved to ", pathLink(name, each)]);
    const cause = moved || (origin?.kind === step.kind ? origin.summary : wordsFor(step));
    const removal = [el("strong", {}, "It is gone: ", cause), ". By ", person(by), ", ", time(when), ". "];
    return { node: found.node, seq: from, removal };
  }
  return null;
}

/**
 * Who wrote this very version. Its last event has more exact words, such as "moved here", unless that event left the
 * node as it was.
 * @param {Api["ListedNode"]} node
 * @param {Api["Explanation"]["origin"]} [origin]
 */
function credit({ changed_by, changed_at }, origin) {
  const isSystems = changed_by === "system";
  const exactWords = origin?.at === changed_at && !origin.authored_at && capital(origin.summary);
  const words = exactWords || (isSystems ? "From the source or the system" : "Written");
  const message = (exactWords || origin?.authored_at) && origin?.message && ["“", el("i", {}, origin.message), "” "];
  return [el("strong", {}, words, !isSystems && [" by ", person(changed_by)]), ", ", time(changed_at), ". ", message];
}

/**
 * What the next run will do with it, and what a person can do first.
 * @param {Subject} subject
 * @param {Api["Explanation"]} story
 */
function outlook(subject, { path, local, claim, next_run_reason }) {
  const isInConflict = preserved(subject.status).some((each) => each.path === path && each.reason === "conflict");
  return [
    [linkedProse(subject.name, next_run_reason, [claim, ...(subject.status?.named_paths ?? [])]), ". "],
    local && [link({ partition: subject.name, tab: "changes", path }, "Compare with upstream"), " "],
    isInConflict && may("write") && button("Resolve", () => resolve(subject, path)),
  ];
}

/**
 * @param {Subject} subject
 * @param {Api["Node"]} node
 * @param {number | null} seq The point at which it is shown, or null for now.
 */
async function content(subject, node, seq) {
  const [{ name, status }, { path, kind, hash }, at] = [subject, node, seq ?? undefined];
  const isCut = node.size > LARGEST_SHOWN;
  const read = async () => asText(await readBytes(name, node, at, isCut ? START_SHOWN : node.size), isCut);
  const version = [hash, seq !== null && (await lastErasure(subject))].join();
  const text = await remember("content", version, read).catch(refusal);
  if (text instanceof Error) return unshown(text, "Its bytes cannot be read");
  const changes =
    seq === null
      ? [
          text !== null && !isCut && button("Edit", () => edit(name, node, text)),
          button("Rename", () => rename(name, node)),
          button("Delete", () => remove(name, node)),
        ]
      : button("Revert to this version", () => revert(subject, node, seq));
  const download = button("Download", async () => saveAs(await readBytes(name, node, at), path));
  const facts = el("span", {}, `${capital(kind)} · ${size(node.size)} · `, short(hash));
  const cut = isCut && el("p.cause", {}, `This is its first ${size(START_SHOWN)}. Download it to see the rest.`);
  const shown = () =>
    text ? [cut, el("pre.text", { tabindex: 0 }, text)] : empty(text === null ? "Not text" : "It is empty");
  return [el("div.bar", {}, facts, status && may("write") && changes, download), steady(hash, shown)];
}
