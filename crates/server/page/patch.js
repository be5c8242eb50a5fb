// One node's diff, or the reason why it has none.

import { el, steady, update } from "./dom.js";
import { count, size } from "./format.js";
import { button, saveAs } from "./widgets.js";

/** How many lines are shown at first. A stretch of added or removed lines takes at most a quarter of them. */
const LINES_AT_FIRST = 400;

/** @type {Record<Api["NoText"], string>} */
export const NO_TEXT = {
  binary: "A version is binary.",
  not_utf8: "A version is not UTF-8 text.",
  too_large: "A version is too large to compare.",
  freed: "A version's bytes were freed or erased.",
  lost: "A version's bytes are lost or damaged.",
  withheld: "A version is withheld from readers.",
};
/** @type {Record<string, string>} */
const KINDS = { "+": "added", "-": "removed", "@": "hunk", "\\": "note" };

/** @typedef {{ kind: string, text: string, before?: number, after?: number }} Line */

/** @param {Api["FileDiff"]} diff */
export function patch(diff) {
  const { path, before, after, no_text } = diff;
  return steady(JSON.stringify([path, before, after, no_text]), () => {
    const lines = parse(diff.patch ?? "");
    const causes = causesOf(diff, lines).join(" ");
    return [
      causes && el("p.cause", {}, causes),
      lines.length > 0 && linesOf(lines, () => saveAs(new Blob([diff.patch ?? ""]), `${path}.patch`)),
    ];
  });
}

/** @param {string} patch */
function parse(patch) {
  let [before, after] = [0, 0];
  /** @returns {Line} */
  const numbered = (text = "") => {
    const kind = KINDS[text.charAt(0)] ?? "same";
    if (kind === "hunk") [before = 0, after = 0] = [...text.matchAll(/[-+](\d+)/g)].map((start) => Number(start[1]));
    const [isOld, isNew] = [kind === "same" || kind === "removed", kind === "same" || kind === "added"];
    return { kind, text, before: isOld ? before++ : undefined, after: isNew ? after++ : undefined };
  };
  return patch.split("\n").slice(2, -1).map(numbered);
}

/**
 * What changed that the lines do not show.
 * @param {Api["FileDiff"]} diff
 * @param {Line[]} lines
 */
function causesOf({ before, after, no_text }, lines) {
  const causes = [];
  if (before && after && before.kind !== after.kind) causes.push(`Changed from ${before.kind} to ${after.kind}.`);
  if (before && before.hash === after?.hash) return [...causes, "The content is the same."];
  const sizes = [before, after].map((version) => (version ? size(version.size) : "no node"));
  const growth = sizes[0] === sizes[1] ? `Both are ${sizes[0]}.` : `It went from ${sizes[0]} to ${sizes[1]}.`;
  if (no_text) return [...causes, `${NO_TEXT[no_text]} ${growth}`];
  if (!lines.length) return [...causes, "It is empty."];
  const [old = "", changed = ""] = ["removed", "added"].map((kind) =>
    lines.flatMap((line) => (line.kind === kind ? [`${line.text.slice(1)}\n`] : [])).join(""),
  );
  const [was, is] = [old, changed].map((text) => (text.includes("\r\n") ? "CRLF" : "LF"));
  if (old && changed && was !== is) {
    const isAll = old.replaceAll("\r\n", "\n") === changed.replaceAll("\r\n", "\n") && old !== changed;
    causes.push(`${isAll ? "Only the" : "The"} line endings changed, from ${was} to ${is}.`);
  }
  return causes;
}

/**
 * @param {Line[]} lines
 * @param {() => void} download
 */
function linesOf(lines, download) {
  const box = el("div", {});
  const ends = new Set(lines.filter((line) => line.before ?? line.after).map((line) => line.text.endsWith("\r")));
  /** @param {Line} line */
  const row = ({ kind, text, before, after }) => {
    const shown = text.replace(/\r$/, ends.size > 1 ? "⟨CR⟩" : "");
    return el(`span.line.${kind}`, { "data-before": before, "data-after": after }, el("span", {}, shown));
  };
  /** @param {number} most */
  const draw = (most) => {
    /** @param {string} what */
    const more = (what) =>
      el(
        "span.more",
        {},
        button(`Show more: ${what} left out`, () => draw(most * 10)),
      );
    const rows = [];
    let [seen, isCut] = [0, false];
    for (const stretch of stretches(lines)) {
      if (rows.length >= most) break;
      const left = stretch.length - most / 4;
      for (const line of stretch.slice(0, most / 4)) rows.push(row(line));
      if (left > 0) rows.push(more(count(left, `${stretch[0]?.kind} line`)));
      [seen, isCut] = [seen + stretch.length, isCut || left > 0];
    }
    if (seen < lines.length) rows.push(more(count(lines.length - seen, "line")));
    const whole = (isCut || seen < lines.length) && el("div.pager", {}, button("Download the whole patch", download));
    update(box, [el("pre.patch", { tabindex: 0 }, rows), whole]);
    return box;
  };
  return draw(LINES_AT_FIRST);
}

/**
 * The lines in stretches of one kind.
 * @param {Line[]} lines
 */
function* stretches(lines) {
  for (let start = 0, end = 1; start < lines.length; end++) {
    if (lines[end]?.kind === lines[start]?.kind) continue;
    yield lines.slice(start, end);
    start = end;
  }
}
