// Shows the three verdicts.

import { el, foldButton, isUnfolded, show } from "./dom.js";
import { clamp, clampNames } from "./format.js";

const FOLDED_FINDINGS = 3;
const LONG_FINDING = 600; // characters
const QUESTIONS = { retention: "Does retention hold?", loss: "Is anyone losing messages?", redis: "Is Redis reachable?" };
const LEVELS = ["critical", "warning", "unknown", "ok"];
const REFUSALS = { 401: "Log in again", 403: "weir refuses this page" };

export function showVerdicts(verdicts) {
  show("verdicts", Object.keys(QUESTIONS).map((topic) => card(topic, verdicts[topic], () => showVerdicts(verdicts))));
  const worst = LEVELS.flatMap((level) => Object.values(verdicts).filter((v) => v.level === level))[0];
  document.title = `${worst.summary} · weir`;
}

function card(topic, { level, summary, findings }, redraw) {
  const id = `verdict-${topic}`;
  const folded = findings.slice(0, FOLDED_FINDINGS).map((f) => ({ ...f, text: shorten(f.text) }));
  const more = findings.length > FOLDED_FINDINGS;
  const folds = more || folded.some((f, i) => f.text !== findings[i].text);
  return el(`section.verdict.${topic}.${level}`, el("p", QUESTIONS[topic]), el("h2", summary),
    el("ul", (isUnfolded(id) ? findings : folded).map((f) => el(`li.${f.level}`, el("span", f.text)))),
    folds && foldButton(id, more ? `Show ${findings.length - FOLDED_FINDINGS} more` : "Show in full", redraw));
}

const shorten = (text) => clamp(clampNames(text), LONG_FINDING);

// showSilence withdraws the verdicts: old news must not pass for good news.
export function showSilence(error, lastAnswer) {
  const findings = [error.message, lastAnswer && `What is below dates from ${lastAnswer.toLocaleTimeString()}.`]
    .filter(Boolean).map((text) => ({ level: "unknown", text }));
  const verdict = { level: "unknown", summary: REFUSALS[error.status] ?? "weir is not answering", findings: [] };
  showVerdicts({ retention: { ...verdict, findings }, loss: verdict, redis: verdict });
}
