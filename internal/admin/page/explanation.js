// Runs the explain box, which shows replies of /api/v1/explain.

import { ask, latestOnly, SLOW_MS } from "./api.js";
import { el, fact, name, show, streamLink } from "./dom.js";
import { clamp, limits } from "./format.js";

const form = document.getElementById("explain");
const nextSignal = latestOnly();
let question; // the last one that was submitted

form.addEventListener("submit", (event) => {
  event.preventDefault();
  question = new FormData(form);
  explainAgain();
});

export async function explainAgain() {
  if (!question) return;
  const signal = nextSignal();
  try {
    const e = await ask("explain", question, SLOW_MS, signal);
    show("explanation", el("dl", fact("Stream", streamLink(e)), explanationFacts(e)));
  } catch (error) {
    if (!signal.aborted) show("explanation", el("p.critical", error.message));
  }
}

export function explanationFacts(e) {
  const sent = ["XADD", clamp(e.key), e.rule?.mode === "enforce" && e.clause, "* field value"].filter(Boolean).join(" ");
  return [
    fact("Rule", e.rule ? [el("strong", name(e.rule.name)), " ", limits(e.rule)] : "none"),
    e.shadowed.length > 0 && fact("Shadows", e.shadowed.map((rule) => [name(rule), " "])),
    fact("Redis gets", el("code", sent)),
    fact("Why", why(e)),
  ];
}

function why({ rule, action, reason, clause, db, needs_sweeper }) {
  if (!rule) return `No rule matches this key in database ${db}, so weir leaves it alone.`;
  if (rule.exempt) return "The rule exempts the key.";
  if (reason && action === "deferred") return `${reason}.`;
  if (reason) return `The rule is not applied: ${reason}.`;
  if (rule.mode === "observe") return `The rule only observes. Enforced, it would ${clause ? `add ${clause}` : "be applied by the sweeper"}.`;
  if (action === "deferred") return "An XADD cannot carry this rule, so the sweeper applies it.";
  if (needs_sweeper) return "This is the first rule that matches. An XADD carries part of it, and the sweeper does the rest.";
  return "This is the first rule that matches, and its clause is added.";
}
