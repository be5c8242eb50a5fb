// Settles a local change against upstream, with the three versions in view.

import { get, hasCode, post } from "./api.js";
import { dialog } from "./dialog.js";
import { el, steady } from "./dom.js";
import { Editor } from "./editor.js";
import { exact, size, time } from "./format.js";
import { NO_TEXT } from "./patch.js";
import { sync } from "./runs.js";
import { notice, pathLink } from "./widgets.js";
import { describe, person } from "./words.js";

const ADDRESS = "/v1/partitions/{name}/conflicts/{path}";
/** Past this many lines, a version is shown without marks on the lines that it changed. */
const MOST_MARKED_LINES = 5000;

/**
 * @param {Subject} subject As it was when the person chose to resolve.
 * @param {string} path
 */
export function resolve({ name, seq }, path) {
  /** Tells if someone else has resolved it since then. */
  const overtaken = async () => {
    const { commits } = await get("/v1/partitions/{name}/commits", { name, path, limit: 5 });
    const latest = commits.find(
      (each) => each.seq > seq && each.steps.some(({ kind }) => kind.startsWith("resolved_")),
    );
    const told = latest && [
      "Just resolved by ",
      person(latest.by),
      ", ",
      time(latest.at),
      ": ",
      describe(latest).title,
    ];
    return told && { content: notice("warn", told, ". Their decision stands, and you changed nothing.") };
  };

  /** @type {(offer: (next: Offer) => void) => Promise<Offer>} */
  const look = async (offer) => {
    const sides = await get(ADDRESS, { name, path }).catch((error) => {
      if (!hasCode(error, "no_local_change")) throw error;
    });
    const late = await overtaken();
    if (late || !sides) return late || { content: notice("warn", "It is no longer a local change.") };
    const { code, local, upstream, merged, is_clean } = sides;
    const start = { text: merged ?? "", base: code, before: `${local?.text}\n${upstream?.text}` };
    const editor = merged != null && !is_clean ? new Editor(`resolve ${name}/${path}`, start) : null;

    /**
     * @param {string} done
     * @param {() => Omit<Api["SettleRequest"], "code">} decision
     */
    const choice = (done, decision) => async () => {
      try {
        await post(ADDRESS, { name, path }, { code, ...decision() });
      } catch (error) {
        if (!hasCode(error, "precondition_failed", "no_local_change")) throw error;
        const next = await look(offer);
        offer(next);
        if (next.choices) throw new Error("a version has just changed, so nothing was done; look, and choose again");
        return null;
      }
      editor?.done();
      sync(name, { isQuiet: true });
      return ["Resolved ", pathLink(name, path), `: ${done}.`];
    };

    return {
      content: [versions(sides), result(sides, editor)],
      choices: {
        "Take upstream": choice("took upstream's version", () => ({ how: "theirs" })),
        "Keep local": choice("kept the local version", () => ({ how: "ours" })),
        Merge: is_clean && choice("merged the two", () => ({ how: "merge" })),
        "Save this merge": editor !== null && choice("saved your merge", () => ({ content: editor.finishedText() })),
      },
    };
  };
  dialog(["Resolve ", exact(path)], look, "large");
}

/** @param {Api["ThreeVersions"]} sides */
function versions({ code, base, local, upstream, author }) {
  const known = new Set(base?.text?.split("\n"));
  /**
   * @param {string} key
   * @param {Child} title
   * @param {Api["ShownVersion"] | null | undefined} side
   */
  const pane = (key, title, side) => {
    const facts = side && el("small", {}, `${side.version.kind}, ${size(side.version.size)}`);
    const absence = side?.no_text ? NO_TEXT[side.no_text] : "There is no node.";
    const body = side?.text != null ? marked(side.text, known) : el("p.muted", {}, absence);
    return el(`section.${key}`, {}, el("h3", {}, title, facts), body);
  };
  const panes = () => [
    pane("local", ["Local (ours), by ", exact(author)], local),
    pane("base", "Base (original)", base),
    pane("upstream", "Upstream (theirs)", upstream),
  ];
  return steady(code, () => el("div.versions", {}, panes()));
}

/**
 * A text with a mark on each line that the base lacks, scrolled to the first of them.
 * @param {string} text
 * @param {Set<string>} known
 */
function marked(text, known) {
  const lines = text.replace(/\n$/, "").split("\n");
  const mark = (/** @type {string} */ line) => [known.has(line) ? line : el("mark", {}, line), "\n"];
  const box = el("pre", { tabindex: 0 }, lines.length > MOST_MARKED_LINES ? text : lines.map(mark));
  requestAnimationFrame(() => box.scrollTo(0, (box.querySelector("mark")?.offsetTop ?? 0) - 60));
  return box;
}

/**
 * @param {Api["ThreeVersions"]} sides
 * @param {Editor | null} editor
 */
function result({ code, merged }, editor) {
  if (merged == null) return el("p.muted", {}, "Only two texts can be merged, so choose one side.");
  if (!editor) return [el("h3", {}, "They merge cleanly, to this"), el("pre", { tabindex: 0 }, merged)];
  return [
    el("h3", {}, "Merge by hand", el("small", {}, "Keep what should stay between the markers, and delete the rest.")),
    editor.base !== code &&
      notice("warn", "This draft was made before the versions above changed. Check it against them."),
    editor.element(),
  ];
}
