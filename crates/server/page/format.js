// Numbers, times and the service's messages, as people read them.

import { el, spell } from "./dom.js";

/** @type {[string, number][]} */
const TIME_UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];
const ZONES = new Intl.DateTimeFormat("en-GB", { timeZoneName: "short" });

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en");
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const [unit, length] = TIME_UNITS.find(([, length]) => seconds >= length) ?? ["second", 1];
  return count(Math.floor(seconds / length), unit);
}

/**
 * The name of the browser's time zone at that time, such as "UTC" or "GMT+2".
 * @param {Date} date
 */
export function zone(date) {
  return ZONES.formatToParts(date).find((part) => part.type === "timeZoneName")?.value ?? "";
}

/**
 * A date and time in the browser's zone, in a form that can be typed back as a point.
 * @param {string} at
 */
export function time(at) {
  const date = new Date(at);
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString();
  return el("time", { datetime: at }, `${local.slice(0, 10)} ${local.slice(11, 16)} ${zone(date)}`);
}

/** @param {string} at */
export function ago(at) {
  const seconds = (Date.now() - Date.parse(at)) / 1000;
  return seconds < 60 ? "just now" : `${duration(seconds)} ago`;
}

/**
 * A path or a name, with a mark on each space that could be overlooked.
 * @param {string} text
 */
export function exact(text) {
  const parts = text.replace(/[\t\n\r]/g, spell).split(/((?<=^|\/)\s+|\s+(?=$|\/)|\s{2,}|[^\S ])/);
  const marked = (/** @type {string} */ spaces) => [...spaces].map((space) => el("span.space", {}, space));
  return el(
    "span.exact",
    {},
    parts.map((part, index) => (index % 2 ? marked(part) : part)),
  );
}

/**
 * A commit or a hash by its first digits. Any other revision stays whole.
 * @param {string | null | undefined} id
 */
export function short(id) {
  return id ? el("code", { title: id }, /^[0-9a-f]{40,}$/.test(id) ? id.slice(0, 10) : id) : null;
}

/** @param {string} text */
export function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * Text from the service, with what it puts in backticks set as code.
 * @param {string} text
 */
export function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));
}

/**
 * One of the service's messages.
 * @param {string} message
 */
export function prose(message) {
  return withCode(capital(message));
}

/**
 * The counts that are not zero, as in "3 written, 1 pruned".
 * @param {Record<string, number | null | undefined>} counts
 */
export function tally(counts) {
  return Object.entries(counts)
    .flatMap(([what, value]) => (value ? [`${number(value)} ${what}`] : []))
    .join(", ");
}
