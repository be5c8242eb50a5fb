// The mirrors, hooks and notifications that follow a partition.

import { el } from "./dom.js";
import { exact, prose, time } from "./format.js";
import { badge, card, link } from "./widgets.js";

/** A mirror's name is this and the path of its link. */
const MIRROR = "mirror ";

/** @param {Api["Status"]} status */
export function followers({ partition, seq: last, behind, followers }) {
  const failing = behind.map(({ subscriber, since, reason }) =>
    row(subscriber, "behind", ["Since ", time(since), ". ", prose(reason), "."]),
  );
  const others = followers.map(({ subscriber, detail, seq, since }) => {
    const what = detail && [prose(detail), ". "];
    if (seq === 0) return row(subscriber, "waiting", [what, "The partition has no content yet."]);
    const event = link({ partition, tab: "timeline", cursor: seq }, `#${seq}`);
    return row(subscriber, seq < last ? "catching up" : "up to date", [
      what,
      "At ",
      event,
      " since ",
      time(since),
      ".",
    ]);
  });
  const rows = [...failing, ...others];
  return rows.length > 0 && card("followers", "Mirrors and hooks", null, el("ul.followers", {}, rows));
}

/**
 * @param {string} subscriber
 * @param {string} state
 * @param {Child} words
 */
function row(subscriber, state, words) {
  const place = subscriber.startsWith(MIRROR) && subscriber.slice(MIRROR.length);
  const title = place ? "Mirror" : subscriber === "notify" ? "Notifications" : exact(subscriber);
  return el(
    "li",
    { "data-key": subscriber },
    el("b", {}, title),
    badge(state),
    place && el("p", {}, el("code", {}, exact(place))),
    el("p.muted", {}, words),
  );
}
