// What is shown is in the URL's fragment, so every view has a link, and the browser's history works.

/** @param {Params} params */
export function query(params) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
}

/** @returns {Route} */
export function current() {
  return Object.fromEntries([...new URLSearchParams(location.hash.slice(1))].filter(([, value]) => value));
}

/** @param {Params} route */
export function href(route) {
  return `#${query(route) || "partition="}`;
}

/** @param {Params} route */
export function go(route) {
  location.hash = href(route);
}

/**
 * Like `go`, with no new entry in the browser's history.
 * @param {Params} route
 */
export function replace(route) {
  location.replace(href(route));
}

/** Has the view read again. */
export function refresh() {
  window.dispatchEvent(new Event("refresh"));
}
