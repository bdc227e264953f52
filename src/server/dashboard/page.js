// What the dashboard's parts share. Names enter the page only as text nodes, never as markup.

/** @typedef {Node | string} Content */
/** @typedef {{card: number, isolation: string, cards: number, container: string,
 *   memory_mib?: number, mig_profile?: string, mig_start?: number}} Device */

/** @param {string} id */
export const part = id => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
export const input = id => /** @type {HTMLInputElement} */ (part(id));

/**
 * @param {string} tag An HTML tag, or "svg:" and an SVG one.
 * @param {Record<string, string | number>} attributes
 * @param {Content[]} children
 */
export function make(tag, attributes, ...children) {
  const element = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/** @param {string} text */
export const remark = text => make("p", { class: "faint" }, text);

/**
 * @param {string[]} header
 * @param {Content[][]} rows
 */
export function table(header, rows) {
  return make("table", {},
    make("thead", {}, make("tr", {}, ...header.map(text => make("th", { scope: "col" }, text)))),
    make("tbody", {}, ...rows.map(row => make("tr", {}, ...row.map(it => make("td", {}, it))))));
}

/**
 * Replaces a part's content if that has changed, and keeps the focus on the same `data-key`.
 * @param {string} id
 * @param {Content[]} children
 */
export function show(id, ...children) {
  const holder = part(id);
  const fresh = /** @type {HTMLElement} */ (holder.cloneNode());
  fresh.append(...children);
  if (fresh.isEqualNode(holder)) return;
  const focus = holder.contains(document.activeElement) && document.activeElement;
  holder.textContent = "";
  holder.append(...Array.from(fresh.childNodes));
  for (const each of Array.from(holder.querySelectorAll("button"))) {
    if (focus && each.dataset.key === focus.getAttribute("data-key")) each.focus();
  }
}

/** @param {number} value */
export const amount = (value, decimals = 2) =>
  (value || 0).toLocaleString("en", { maximumFractionDigits: decimals });

/** @param {Device} device */
export const deviceText = device => `card ${device.card}` + (device.mig_profile
  ? ` ${device.mig_profile}` + (device.mig_start === undefined ? "" : ` at ${device.mig_start}`)
  : "");

/**
 * Throws an Error with the server's reason.
 * @param {string} report
 * @param {string[][]} query
 * @returns {Promise<any>}
 */
export async function ask(report, query = []) {
  const response = await fetch(`v1/${report}?${new URLSearchParams(query)}`);
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.Error || `HTTP ${response.status}`);
  return answer;
}

/** @param {unknown} error */
export const reasonOf = error => (error instanceof Error ? error.message : `${error}`);
