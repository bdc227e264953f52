// The nodes: a map of them all, a page of them with their cards, and one with its links.
import { amount, ask, deviceText, input, make, part, reasonOf, remark, show, table }
  from "./page.js";

/** @typedef {import("./page.js").Device} Device */
/** @typedef {[string, string, number, number, number, boolean]} Row */
/** @typedef {{name: string, model: string, cards: number, free: number, stranded: number,
 *   aside: boolean}} Summary */
/** @typedef {{model: string, healthy: boolean, cordoned?: boolean, notice?: string, numa: number,
 *   allocated: number, isolation?: string, slices?: string}} Card */
/** @typedef {{pod: string, state: string, accuracy: string, devices: Device[]}} Tenant */
/** @typedef {{name: string, stack: string, placement: string, free: number, stranded: number,
 *   problem?: string, cards: Card[], pods: Tenant[],
 *   links?: {a: number, b: number, code: string}[]}} Machine */

const PAGE = 24;
const map = /** @type {HTMLCanvasElement} */ (part("map"));
const dialog = /** @type {any} */ (part("node"));
const byName = new Intl.Collator("en", { numeric: true }).compare;

/** @type {Summary[]} */
let all = [];
/** @type {Summary[]} */
let found = [];
/** @type {Map<string, Machine>} */
let shown = new Map();
let first = 0;
let square = 1;
let asked = 0;

/**
 * A bar with a part for each tenant. MIG instances lie at their memory slices.
 * @param {Machine} node
 * @param {number} index
 */
function cardBar(node, index) {
  const card = node.cards[index];
  const held = node.pods.flatMap(({ pod, devices }) =>
    devices.filter(device => device.card === index).map(device => ({ pod, ...device })));
  held.sort((a, b) => (a.mig_start || 0) - (b.mig_start || 0));
  // A pod's init containers may use the same room as its others.
  const scale = Math.min(1, card.allocated / held.reduce((sum, each) => sum + each.cards, 0));
  let end = 0;
  const parts = held.map(each => {
    const placed = card.slices && each.mig_start !== undefined;
    const gap = placed ? Math.max(0, Number(each.mig_start) / `${card.slices}`.length - end) : 0;
    const width = placed ? each.cards : each.cards * scale;
    end += gap + width;
    return make("span", {
      title: `${each.pod}: ${each.mig_profile || `${amount(each.cards)} card`}, ${each.isolation}`,
      style: `margin-left: ${100 * gap}%; width: ${100 * width}%; ` +
        `background: var(--${each.isolation})`,
    }, each.mig_profile && width >= 0.25 ? each.mig_profile.split(".")[0] : "");
  });
  const closed = !card.healthy || card.cordoned;
  return make("span", { class: closed ? "card closed" : "card", title: card.notice || "" },
    ...parts);
}

/** @param {Machine} node */
function tile(node) {
  const models = [...new Set(node.cards.map(card => card.model))].join(", ");
  const state = `${amount(node.free)} free` +
    (node.stranded >= 0.005 ? `, ${amount(node.stranded)} stranded` : "");
  return make("button", { type: "button", class: "tile panel", "data-key": node.name },
    make("span", {}, make("b", {}, node.name), make("span", { class: "faint" }, ` ${models}`)),
    make("span", { class: "cards" }, ...node.cards.map((_, index) => cardBar(node, index))),
    make("span", { class: node.problem ? "bad" : "faint" },
      node.problem || `${state}; ${node.stack}; pods: ${node.pods.length}`));
}

/** @param {Machine} node */
function linkGraph(node) {
  if (!node.links || node.links.length === 0) return [remark("Its links are not known.")];
  /** @type {(index: number) => number[]} */
  const at = index => [Math.sin, Math.cos].map(turn =>
    130 * turn(Math.PI * (1 + (2 * index + 1) / node.cards.length)));
  const lines = node.links.map(({ a, b, code }) => {
    const [[x1, y1], [x2, y2]] = [at(a), at(b)];
    const style = code.startsWith("NV")
      ? `stroke: var(--whole); stroke-width: ${1 + Math.sqrt(Number(code.slice(2))) / 2}`
      : `stroke: var(--faint); opacity: .5; stroke-dasharray: ${code === "SYS" ? "2 5" : "none"}`;
    return make("svg:line", { x1, y1, x2, y2, style },
      make("svg:title", {}, `${a} to ${b}: ${code}`));
  });
  const cards = node.cards.flatMap((card, index) => {
    const [x, y] = at(index);
    const style = `fill: var(--panel); stroke: var(--${card.isolation || "rule"}); stroke-width: 4`;
    return [make("svg:circle", { cx: x, cy: y, r: Math.min(17, 300 / node.cards.length), style }),
      make("svg:text", { x, y }, `${index}`)];
  });
  /** @type {Map<string, string[]>} */
  const pairs = new Map();
  for (const { a, b, code } of node.links) {
    pairs.set(code, [...pairs.get(code) || [], `${a}-${b}`]);
  }
  return [make("svg:svg", { viewBox: "-160 -160 320 320", role: "img", "aria-label": "Its links" },
    ...lines, ...cards),
  remark("Blue is NVLink, grey is PCIe, and dotted crosses sockets."),
  ...[...pairs].map(([code, list]) =>
    remark(`${code}: ${pairs.size === 1 ? "every pair" : list.join(", ")}`))];
}

/** @param {Machine} node */
function openNode(node) {
  const tenants = node.pods.flatMap(({ pod, state, accuracy, devices }) => devices.map(device =>
    [pod, device.container, deviceText(device), device.isolation, amount(device.cards, 3),
      device.memory_mib ? amount(device.memory_mib) : "", `${state}, ${accuracy}`]));
  show("node-name", node.name);
  show("node-details",
    make("p", { class: node.problem ? "bad" : "faint" },
      node.problem || `Stack: ${node.stack}. Which card a pod holds is ${node.placement}.`),
    make("div", { class: "halves" },
      make("div", { class: "panel" }, table(["Card", "NUMA", "Held", "Tenants"],
        node.cards.map((card, index) => [`${index}: ${card.model}`, `${card.numa}`,
          card.notice || `${amount(100 * card.allocated, 0)}%`, cardBar(node, index)]))),
      make("div", { class: "panel" }, ...linkGraph(node))),
    make("h3", {}, "Tenants"),
    make("div", { class: "panel" }, tenants.length === 0 ? remark("None.")
      : table(["Pod", "Container", "Device", "Isolation", "Cards", "MiB", "State"], tenants)));
  if (!dialog.open) dialog.showModal();
}

function drawMap() {
  part("all-nodes").hidden = found.length <= PAGE;
  if (found.length <= PAGE) return;
  const width = Math.floor(map.clientWidth * devicePixelRatio);
  const roomy = Math.floor(Math.sqrt(width * 300 * devicePixelRatio / found.length));
  square = Math.max(6, Math.min(Math.floor(20 * devicePixelRatio), roomy));
  const columns = Math.max(1, Math.floor(width / square));
  Object.assign(map, { width, height: square * Math.ceil(found.length / columns) });
  const pen = /** @type {CanvasRenderingContext2D} */ (map.getContext("2d"));
  /** @type {[string, (node: Summary) => number][]} */
  const layers = [
    ["free", () => 1], ["stranded", node => 1 - (node.free - node.stranded) / node.cards],
    ["whole", node => 1 - node.free / node.cards], ["bad", node => Number(node.aside)]];
  for (const [color, partOf] of layers) {
    pen.fillStyle = getComputedStyle(map).getPropertyValue(`--${color}`);
    found.forEach((node, index) => {
      const height = (square - 1) * partOf(node);
      pen.fillRect(square * (index % columns),
        square * (1 + Math.floor(index / columns)) - 1 - height, square - 1, height);
    });
  }
}

/** @param {MouseEvent} event */
function nodeUnder(event) {
  const [column, row] = [event.offsetX, event.offsetY].map(each =>
    Math.floor(each * map.width / map.clientWidth / square));
  const columns = Math.floor(map.width / square);
  return column < columns ? found[row * columns + column] : undefined;
}

/**
 * @param {string[]} names
 * @returns {Promise<Map<string, Machine>>}
 */
async function detailsOf(names) {
  const answer = await ask("nodes", names.map(name => ["name", name]));
  return new Map(answer.nodes.map((/** @type {Machine} */ node) => [node.name, node]));
}

/** @param {string} text */
async function search(text) {
  const lower = text.toLowerCase();
  const named = all.filter(node => `${node.name} ${node.model}`.toLowerCase().includes(lower));
  if (named.length > 0 || !text.includes("/")) return named;
  const pod = await ask("explain", [["pod", text], ["brief", "1"]]).catch(() => ({}));
  return all.filter(node => node.name === pod.node);
}

async function showPage() {
  const turn = ++asked;
  const order = /** @type {"name" | "stranded" | "free"} */ (input("order").value);
  const matches = await search(input("find").value.trim());
  if (order !== "name") matches.sort((a, b) => b[order] - a[order]);
  first = PAGE * Math.max(0, Math.min(first / PAGE, Math.ceil(matches.length / PAGE) - 1));
  const names = matches.slice(first, first + PAGE).map(node => node.name);
  const details = await detailsOf(names);
  if (turn !== asked) return;
  [found, shown] = [matches, details];
  drawMap();
  show("tiles", ...names.flatMap(name => details.get(name) || []).map(tile));
  show("shown", names.length === 0 ? "No node"
    : `${amount(first + 1)} to ${amount(first + names.length)} of ${amount(found.length)}`);
  part("previous").setAttribute("aria-disabled", `${first === 0}`);
  part("next").setAttribute("aria-disabled", `${first + PAGE >= found.length}`);
}

/** @param {unknown} error */
const showFailure = error => show("shown", reasonOf(error));

/** @param {number} to */
function turnTo(to) {
  first = Math.max(0, to);
  showPage().catch(showFailure);
}

/** @param {Row[]} rows */
export function showNodes(rows) {
  all = rows.map(([name, model, cards, free, stranded, aside]) =>
    ({ name, model, cards, free, stranded, aside })).sort((a, b) => byName(a.name, b.name));
  return showPage();
}

part("find").addEventListener("input", () => turnTo(0));
part("order").addEventListener("change", () => turnTo(0));
part("previous").addEventListener("click", () => turnTo(first - PAGE));
part("next").addEventListener("click", () => turnTo(first + PAGE));
part("close").addEventListener("click", () => dialog.close());
part("tiles").addEventListener("click", event => {
  const button = /** @type {Element} */ (event.target).closest("button");
  const node = button && shown.get(`${button.dataset.key}`);
  if (node) openNode(node);
});
map.addEventListener("mousemove", event => { map.title = nodeUnder(event)?.name || ""; });
map.addEventListener("click", event => {
  const node = nodeUnder(event);
  if (node) detailsOf([node.name]).then(details => details.forEach(openNode), showFailure);
});
addEventListener("resize", drawMap);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawMap);
