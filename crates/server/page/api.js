// The service's API. The token stays in this tab's session storage, and travels only in a header.

import { query } from "./route.js";

const ROOT = new URL("../v1/", import.meta.url);
const TOKEN_KEY = `token ${ROOT.pathname}`;

export class ApiError extends Error {
  /** @param {{ code: string, message: string, marked?: string | null }} fault */
  constructor(fault) {
    super(fault.message);
    this.code = fault.code;
    this.marked = fault.marked;
  }
}

export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(TOKEN_KEY, value.trim()),
  forget: () => sessionStorage.removeItem(TOKEN_KEY),
};

/**
 * The address of a partition, of one of its routes, or of a path in one.
 * @param {string} name
 * @param {string[]} rest
 */
export function of(name, ...rest) {
  const segments = rest.flatMap((part) => part.split("/"));
  return ["partitions", name, ...segments].map(encodeURIComponent).join("/");
}

/**
 * A header holds bytes, so text goes in as its UTF-8.
 * @param {string} text
 */
export function headerValue(text) {
  return String.fromCharCode(...new TextEncoder().encode(text));
}

/**
 * @param {string} address
 * @param {Params} params
 * @param {RequestInit & { headers?: Record<string, string> }} options
 */
export async function request(address, params = {}, options = {}) {
  const url = new URL(address, ROOT);
  url.search = query(params);
  const headers = { ...options.headers, authorization: `Bearer ${headerValue(token.get() ?? "")}` };
  const response = await fetch(url, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new ApiError({ code: "unreachable", message: "the service cannot be reached" });
  });
  if (response.ok) return response;
  const fromProxy = { code: "unreachable", message: `the service's address answered ${response.status}` };
  throw new ApiError(await response.json().catch(() => fromProxy));
}

/**
 * @template T
 * @param {string} address
 * @param {Params} params
 * @returns {Promise<T>}
 */
export async function get(address, params = {}) {
  return (await request(address, params)).json();
}

/**
 * @template T
 * @param {string} address
 * @param {object} body
 * @param {Record<string, string>} headers
 * @returns {Promise<T>}
 */
export async function post(address, body = {}, headers = {}) {
  return (await request(address, {}, { method: "POST", body: JSON.stringify(body), headers })).json();
}
