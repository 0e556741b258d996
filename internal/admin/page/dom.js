// Builds the page's nodes. Strings only ever become text nodes, never markup.

const FOLDED_ROWS = 5;
const unfolded = new Set(); // the IDs of the tables that show every row

// el("td.dim.number", ...children) makes an element with classes. Empty children are left out.
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...present(children));
  return node;
}

function present(children) {
  return children.flat(Infinity).filter(Boolean);
}

// show replaces an element's content, unless nothing changed or the reader is selecting text in it.
export function show(id, ...children) {
  const target = document.getElementById(id);
  const next = target.cloneNode();
  next.append(...present(children));
  const selection = getSelection();
  if (target.isEqualNode(next) || (!selection.isCollapsed && selection.containsNode(target, true))) return;

  const focused = [...target.querySelectorAll("button")].indexOf(document.activeElement);
  target.replaceChildren(...next.childNodes);
  target.querySelectorAll("button")[focused]?.focus({ preventScroll: true });
}

// showTable lists rows under columns of [heading, cell(row), class], or shows `empty` if there are none.
export function showTable(id, rows, columns, empty, limit = FOLDED_ROWS) {
  if (!rows?.length) return show(id, el("p.dim", empty));

  const visible = unfolded.has(id) ? rows : rows.slice(0, limit);
  const table = el("table",
    el("thead", el("tr", columns.map(([heading, , style = "text"]) => el(`th.${style}`, heading)))),
    el("tbody", visible.map((row) => el("tr", columns.map(([, cell, style = "text"]) => el(`td.${style}`, cell(row)))))));
  const fold = rows.length > limit && el("button.fold", unfolded.has(id) ? "Show fewer" : `Show all ${rows.length}`);
  show(id, table, fold);

  if (!fold) return;
  document.getElementById(id).onclick = ({ target }) => {
    if (!target.matches(".fold")) return;
    if (!unfolded.delete(id)) unfolded.add(id);
    showTable(id, rows, columns, empty, limit);
  };
}

// name sets a user's name apart, so that it cannot reorder the text around it. Its tooltip has all of it.
export function name(text, detail = "") {
  const node = el("bdi.name", text);
  node.title = text + detail;
  return node;
}
