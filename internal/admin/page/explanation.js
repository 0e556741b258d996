// Shows one reply of /api/v1/explain.

import { el, name, show } from "./dom.js";
import { limits } from "./format.js";

export function showExplanation(e) {
  const fact = (term, ...detail) => [el("dt", term), el("dd", detail)];
  const sent = ["XADD", e.key, e.rule?.mode === "enforce" && e.clause, "* field value"].filter(Boolean).join(" ");
  show("explanation", el("dl",
    fact("Rule", e.rule ? [el("strong", name(e.rule.name)), " ", limits(e.rule)] : "none"),
    e.shadowed.length > 0 && fact("Shadows", e.shadowed.map((rule) => [name(rule), " "])),
    fact("Redis gets", el("code", sent)),
    fact("Why", why(e))));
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
