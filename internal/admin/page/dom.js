// Builds the page's nodes. Strings only ever become text nodes, never markup.

import { clamp } from "./format.js";

// PAGE leaves out any user:password@ in the page's address, which fetch refuses and a shared link must not carry.
export const PAGE = location.origin + location.pathname;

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

// show gives an element new content. It touches only the nodes that differ, so the
// reader's selection and focus survive without ever holding old news on the page.
export function show(id, ...children) {
  patch(document.getElementById(id), el("div", children));
}

function patch(target, next) {
  const olds = [...target.childNodes];
  const news = [...next.childNodes];
  for (const old of olds.slice(news.length)) old.remove();
  news.forEach((node, i) => {
    const old = olds[i];
    if (!old) target.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.cloneNode().isEqualNode(node.cloneNode())) patch(old, node);
    else old.replaceWith(node);
  });
}

const unfolded = new Set();
const redraws = new Map();

export const isUnfolded = (id) => unfolded.has(id);

// foldButton switches isUnfolded(id), and then calls redraw.
export function foldButton(id, label, redraw) {
  const button = el("button.link.fold", isUnfolded(id) ? "Show fewer" : label);
  button.dataset.fold = id;
  redraws.set(id, redraw);
  return button;
}

document.addEventListener("click", ({ target }) => {
  const id = target.dataset.fold;
  if (!id) return;
  if (!unfolded.delete(id)) unfolded.add(id);
  redraws.get(id)();
  if (!isUnfolded(id)) target.scrollIntoView({ block: "nearest" });
});

// name sets a user's name apart, so that it cannot reorder the text around it. A long one is whole only in its tooltip.
export function name(text = "") {
  const node = el("bdi.name", clamp(text));
  if (node.textContent !== text) node.title = text;
  return node;
}

export const badge = (level, text) => el(`span.badge.${level}`, text);
export const dim = (text) => el("span.dim", text);
export const note = (...content) => el("div.note", content);
export const fact = (term, ...detail) => [el("dt", term), el("dd", detail)];

// link leads to another state of this page: { q } or { key, db }.
export function link(params, ...children) {
  const node = el("a", children);
  node.href = `${PAGE}#${new URLSearchParams(params)}`;
  return node;
}

export function streamLink({ key, db }) {
  const node = link({ key, db: Math.max(0, db) }, name(key));
  node.classList.add("key");
  return [node, db !== 0 && el("span.dim.brief", db < 0 ? " db unknown" : ` db ${db}`)];
}
