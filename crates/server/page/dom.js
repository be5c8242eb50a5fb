// Builds elements. A string only ever becomes a text node or an attribute's value.

/** Characters that would hide or reorder what is around them. */
const INVISIBLE = /(?![\t\n\r])[\p{Cc}\p{Bidi_Control}]/gu;

/**
 * An element. `tag` may end in classes, as in `span.badge.good`, and a function among `attributes` is a listener.
 * @param {string} tag
 * @param {Record<string, string | number | boolean | null | undefined | ((event: Event) => void)>} attributes
 * @param {Child[]} children
 * @returns {HTMLElement}
 */
export function el(tag, attributes, ...children) {
  const [name = "", ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key, value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : String(value));
  }
  fill(element, children);
  return element;
}

/**
 * @param {Element} element
 * @param {Child} content
 */
export function fill(element, content) {
  element.replaceChildren();
  append(element, content);
}

/**
 * @param {Element} element
 * @param {Child} child
 */
function append(element, child) {
  if (Array.isArray(child)) for (const each of child) append(element, each);
  else if (child instanceof Node) element.append(child);
  else if (child || child === 0) element.append(String(child).replace(INVISIBLE, spell));
}

/** @param {string} character */
function spell(character) {
  return `⟨U+${character.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}⟩`;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Replaces what `container` shows, and leaves the keyboard where it was, with whatever has been typed.
 * @param {HTMLElement} container
 * @param {HTMLElement} next
 */
export function swap(container, next) {
  if (container.firstElementChild?.isEqualNode(next)) return;
  const focused = container.contains(document.activeElement) ? document.activeElement : null;
  /** @param {Element} element */
  const key = (element) => element.getAttribute("name") ?? element.getAttribute("href") ?? element.textContent;
  /**
   * @template {Element} T
   * @param {T} old
   */
  const heirOf = (old) => {
    /** @param {Element} root */
    const alike = (root) => [...root.querySelectorAll(old.tagName)].filter((each) => key(each) === key(old));
    return /** @type {T | undefined} */ (alike(next)[alike(container).indexOf(old)]);
  };
  for (const field of container.querySelectorAll("input")) {
    const heir = heirOf(field);
    if (!heir || (field !== focused && heir.defaultValue !== field.defaultValue)) continue;
    heir.value = field.value;
    heir.setSelectionRange(field.selectionStart, field.selectionEnd);
  }
  const heir = focused && heirOf(focused);
  container.replaceChildren(next);
  if (focused) (heir instanceof HTMLElement ? heir : container).focus({ preventScroll: true });
}
