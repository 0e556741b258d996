// Draws the small graphs and meters.

import { el } from "./dom.js";
import { percent, rate } from "./format.js";

const HEIGHT = 30;
const MIN_STEPS = 12;
const NEAR = 0.8; // the share of a limit from which the verdicts warn

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

export const graphSteps = (rates) => Math.max(MIN_STEPS, rates?.xadds.length ?? 0);

// graph draws a rule's rates on one scale from zero, the newest at the right.
export function graph(rates) {
  const { xadds, rewritten, swept } = rates;
  const steps = graphSteps(rates);
  const first = steps - xadds.length;
  const peak = Math.max(0, ...xadds, ...swept);
  const y = (value) => (HEIGHT * (1 - value / (peak || 1))).toFixed(1);
  const area = (values) => `M${first} ${HEIGHT}${values.map((v) => `V${y(v)}h1`).join("")}V${HEIGHT}z`;
  const bars = (values) => values.map((v, i) => (v ? `M${first + i + 0.3} ${HEIGHT}V${y(v)}h.4V${HEIGHT}z` : "")).join("");

  return svg("svg", { class: peak ? "graph" : "graph flat", viewBox: `0 0 ${steps} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" },
    svg("title", {}, `The peak is ${rate(peak)}`),
    svg("path", { class: "xadds", d: area(xadds) }),
    svg("path", { class: "rewritten", d: area(rewritten) }),
    svg("path", { class: "swept", d: bars(swept) }));
}

export const riskLevel = (share) => (share >= 1 ? "critical" : share >= NEAR ? "warning" : "neutral");

export function meter(share, level) {
  const fill = el("span");
  fill.style.width = percent(Math.min(1, share));
  return el(`span.meter.${level}`, el("span.track", fill), el("span.share", percent(share)));
}
