// The tree at any point in time, and one node with its story.

import { get, of, request } from "./api.js";
import { el } from "./dom.js";
import { ago, capital, prose, short, size } from "./format.js";
import { timeline } from "./timeline.js";
import { badge, button, card, cursorPager, empty, link, pointForm, table } from "./widgets.js";

const PAGE_SIZE = 100;
const LARGEST_SHOWN = 512 * 1024;

/**
 * @param {Status} status
 * @param {Route} route
 */
export async function files(status, route) {
  return route.path ? node(status, route, route.path) : folder(status.partition, route);
}

/**
 * @param {string} partition
 * @param {Route} route
 */
async function folder(partition, route) {
  const { prefix = "", at, cursor } = route;
  /** @type {NodePage} */
  const page = await get(of(partition, "nodes"), { prefix, at, cursor, folders: true, limit: PAGE_SIZE });
  const here = { partition, tab: "files", at };
  const rows = [
    ...page.folders.map((path) => [
      el("b", {}, link({ ...here, prefix: path }, path.slice(prefix.length))),
      null,
      null,
      null,
    ]),
    ...page.nodes.map((each) => [
      link({ ...here, path: each.path }, each.path.slice(prefix.length)),
      [each.kind !== "file" && badge(each.kind), each.local && badge("local change", "local")],
      short(each.hash),
      size(each.size),
    ]),
  ];
  const columns = { Name: "path", Notes: "fit", Hash: "fit.muted.wide", Size: "fit.right" };
  const content = rows.length
    ? table(columns, rows)
    : empty("Nothing here", `There are no nodes here after event ${page.seq}.`);
  return card(
    crumbs(route, prefix, page.seq),
    pointForm(route, { at: "At" }),
    content,
    cursorPager(route, page.next_cursor),
  );
}

/**
 * @param {Route} route
 * @param {string} path
 * @param {number} seq
 */
function crumbs({ partition, at }, path, seq) {
  const names = path.split("/");
  const folders = names.slice(0, -1).map((name, index) => {
    return [link({ partition, tab: "files", at, prefix: `${names.slice(0, index + 1).join("/")}/` }, name), " / "];
  });
  const root = link({ partition, tab: "files", at }, partition);
  return [root, " / ", folders, names.at(-1), at && el("small", {}, `after event ${seq}`)];
}

/**
 * @param {Status} status
 * @param {Route} route
 * @param {string} path
 */
async function node(status, route, path) {
  const { partition } = status;
  /** @type {[NodePage, Explanation, Child]} */
  const [page, explanation, history] = await Promise.all([
    get(of(partition, "nodes"), { prefix: path, at: route.at, limit: 1 }),
    get(of(partition, "explain", path)),
    timeline(status, route),
  ]);
  const found = page.nodes.find((each) => each.path === path);
  const read = () => request(of(partition, "nodes", path), { at: page.seq });
  const shown = found ? await content(found, read).catch(unreadable) : empty("No node here", "Its history tells why.");
  return [
    story(partition, path, explanation),
    card(crumbs(route, path, page.seq), pointForm(route, { at: "At" }), shown),
    history,
  ];
}

/** @param {Error} error */
function unreadable(error) {
  return empty("Its bytes cannot be read", prose(error.message));
}

/**
 * @param {string} partition
 * @param {string} path
 * @param {Explanation} explanation
 */
function story(partition, path, { origin, local, next_run_reason }) {
  const by = origin?.author ? ` by ${origin.author}` : "";
  return el(
    "p.notice.plain",
    {},
    origin && [el("strong", {}, capital(origin.summary), by), ", ", ago(origin.at), ". "],
    prose(next_run_reason),
    ". ",
    local && link({ partition, tab: "changes", path }, "Compare with upstream"),
  );
}

/**
 * @param {Entry} entry
 * @param {() => Promise<Response>} read
 */
async function content(entry, read) {
  const download = async () => {
    const href = URL.createObjectURL(await (await read()).blob());
    el("a", { href, download: entry.path.split("/").at(-1) }).click();
    URL.revokeObjectURL(href);
  };
  const text = entry.size <= LARGEST_SHOWN ? await (await read()).text() : null;
  const isText = text !== null && !text.includes("\0") && !text.includes("\ufffd");
  return [
    isText ? el("pre", { tabindex: 0 }, text) : empty(text === null ? "Too large to show" : "Not text"),
    el(
      "div.pager",
      {},
      el("span", {}, `${capital(entry.kind)} · ${size(entry.size)} · `, short(entry.hash)),
      button("Download", download),
    ),
  ];
}
