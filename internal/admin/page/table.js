// Lists rows in tables that fold.

import { el, foldButton, isUnfolded, show } from "./dom.js";
import { number } from "./format.js";

const FOLDED_ROWS = 5;
const LONG_PREFIX = 16;

// showTable lists rows under columns of [heading, cell(row), class], or shows `empty` if there are none.
// Folded, it shows `limit` rows, in their order: the first, or those of the greatest weight(row).
export function showTable(id, rows, columns, options = {}) {
  const { empty, limit = FOLDED_ROWS, weight } = options;
  if (!rows?.length) return show(id, empty && el("p.dim", empty));

  const visible = isUnfolded(id) ? rows : fold(rows, limit, weight);
  const table = el("table",
    el("thead", el("tr", columns.map(([heading, , style = "text"]) => el(`th.${style}`, heading)))),
    el("tbody", visible.map((row) => el("tr", columns.map((column) => cell(row, column))))));
  dimSharedPrefixes([...table.querySelectorAll(".name")]);
  show(id, table, rows.length > limit && foldButton(id, `Show all ${number(rows.length)}`, () => showTable(id, rows, columns, options)));
}

// weigh makes a row's weight of signs, each of which outweighs all that follow it.
export const weigh = (...signs) => signs.reduce((weight, sign) => 2 * weight + Boolean(sign), 0);

function fold(rows, limit, weight) {
  if (!weight) return rows.slice(0, limit);
  const kept = new Set(rows.toSorted((a, b) => weight(b) - weight(a)).slice(0, limit));
  return rows.filter((row) => kept.has(row));
}

function cell(row, [heading, content, style = "text"]) {
  const node = el(`td.${style}`, content(row));
  node.dataset.label = heading; // a narrow table has no heading row
  return node;
}

// dimSharedPrefixes makes the part that tells a name from its likes stand out.
function dimSharedPrefixes(nodes) {
  const names = [...new Set(nodes.map((node) => node.textContent))].sort();
  const shared = new Map(names.map((text, i) => [text, Math.max(sharedLength(text, names[i - 1]), sharedLength(text, names[i + 1]))]));
  for (const node of nodes) {
    const text = node.textContent;
    const prefix = text.slice(0, shared.get(text)).replace(/[\p{L}\p{N}\p{Cs}]{0,12}$/u, ""); // back to the start of the word
    if (prefix.length >= LONG_PREFIX) node.replaceChildren(el("span.shared", prefix), el("b", text.slice(prefix.length)));
  }
}

function sharedLength(a, b = "") {
  let n = 0;
  while (n < a.length && a[n] === b[n]) n++;
  return n;
}
