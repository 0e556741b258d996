// Shows one reply of /api/v1/status.

import { graph, graphSteps, meter } from "./chart.js";
import { el, name, show, showTable } from "./dom.js";
import { bytes, duration, limits, number, rate, since } from "./format.js";

const NEAR_LOSS = 0.8;
const SHOWN_FINDINGS = 4;
const QUESTIONS = { retention: "Does retention hold?", loss: "Is anyone losing messages?", redis: "Is Redis reachable?" };
const LEVELS = ["critical", "warning", "unknown", "ok"];
const LOSSES = { deleted: "pending, deleted", nil: "pending, no body", unread: "trimmed unread" };
const NO_SWEEP = {
  off: "Unknown: this weir does not sweep.",
  pending: "Unknown: the first sweep has not finished.",
  incomplete: "Unknown: the last sweep did not reach every stream.",
  stale: "Unknown: the last sweep is out of date.",
};

export function showStatus(status) {
  document.body.classList.remove("stale");
  showVerdicts(status.verdicts);
  showAbout(status);
  showConsumers(status);
  showRules(status);
  showStreams(status);
  showProducers(status);
  showUpstream(status.upstream);
}

// showSilence withdraws the verdicts: old news must not pass for good news.
export function showSilence(error, lastAnswer) {
  document.body.classList.add("stale");
  const age = lastAnswer ? ` What is below dates from ${lastAnswer.toLocaleTimeString()}.` : "";
  const verdict = { level: "unknown", summary: "weir is not answering", findings: [] };
  showVerdicts({ retention: { ...verdict, findings: [{ level: "unknown", text: `${error.message}.${age}` }] }, loss: verdict, redis: verdict });
}

function showVerdicts(verdicts) {
  const cards = Object.entries(QUESTIONS).map(([topic, question]) => {
    const { level, summary, findings } = verdicts[topic];
    return el(`section.verdict.${topic}.${level}`, el("p", question), el("h2", summary),
      el("ul", findings.slice(0, SHOWN_FINDINGS).map((f) => el(`li.${f.level}`, el("span", f.text)))),
      findings.length > SHOWN_FINDINGS && el("p", "There is more below."));
  });
  show("verdicts", cards);
  const worst = LEVELS.flatMap((level) => Object.values(verdicts).filter((v) => v.level === level))[0];
  document.title = `${worst.summary} · weir`;
}

function showAbout({ version, started, time, config, sweep }) {
  const swept = sweep.finished && `swept ${since(sweep.finished, time)} ago in ${duration(sweep.duration_seconds ?? 0, 1)}`;
  show("about", [version, `up ${since(started, time)}`, `rules ${config.hash}`, swept].filter(Boolean).join(" · "));
}

function stream({ key, db }) {
  const button = el("button.key", name(key));
  Object.assign(button.dataset, { key, db: Math.max(0, db) });
  return [button, db !== 0 && el("span.dim", db < 0 ? " db unknown" : ` db ${db}`)];
}

const badge = (level, text) => el(`span.badge.${level}`, text);
const dim = (text) => el("span.dim", text);
const ago = (time, now) => `${since(time, now)} ago`;
const observes = (rules, { rule }) => rules.some((r) => r.name === rule && r.mode === "observe");

function backlog(b, observed) {
  if (observed) return [meter(b.ratio, "unknown"), el("div.note", "if enforced")];
  return meter(b.ratio, b.ratio >= 1 ? "critical" : b.ratio >= NEAR_LOSS ? "warning" : "neutral");
}

function showConsumers({ losses, near_loss, rules, sweep, time }) {
  showTable("losses", losses, [
    ["When", (l) => ago(l.time, time), "brief"],
    ["Stream", stream, "names"],
    ["Group", (l) => name(l.group, l.consumer && `, seen by consumer ${l.consumer}`), "names"],
    ["How", (l) => LOSSES[l.kind], "brief"],
    ["Entries", (l) => number(l.count), "number"],
  ], "None seen since weir started.");

  showTable("near-loss", near_loss, [
    ["Stream", stream, "names"],
    ["Group", (b) => name(b.group), "names"],
    ["Unread", (b) => number(b.unread), "number"],
    ["Pending", (b) => number(b.pending), "number"],
    ["Loss at 100%", (b) => backlog(b, observes(rules, b)), "number"],
  ], NO_SWEEP[sweep.state] ?? "The last sweep found no group behind.");
}

function ruleState(rule) {
  if (rule.suspended) return [badge("critical", "suspended"), el("div.note", rule.suspended)];
  if (rule.exempt) return badge("unknown", "exempt");
  return badge(rule.mode === "observe" ? "unknown" : "neutral", rule.mode);
}

function overLimit({ last_sweep, mode }) {
  if (!last_sweep) return dim("unknown");
  const streams = Object.values(last_sweep.over_limit ?? {}).reduce((a, b) => a + b, 0);
  return streams ? badge(mode === "observe" ? "unknown" : "warning", number(streams)) : dim("0");
}

function showRules({ rules, graph_step_seconds }) {
  const total = (field) => (r) => (r.last_sweep ? number(r.last_sweep[field]) : dim("unknown"));
  showTable("rules", rules, [
    ["Rule", (r) => el("strong", name(r.name))],
    ["Matches", (r) => [r.match.map((pattern) => [name(pattern), " "]), r.databases && dim(`db ${r.databases.join(", ")}`)]],
    ["Limits", limits],
    ["Mode", ruleState],
    ["Streams", total("streams"), "number"],
    ["Entries", (r) => (r.last_sweep?.entries_unknown ? dim("unknown") : total("entries")(r)), "number"],
    ["Over limit", overLimit, "number"],
    ["XADDs", (r) => (r.graph.xadds.length ? rate(r.graph.xadds.at(-1)) : dim("…")), "number"],
    [`Writes and trims, last ${duration(graph_step_seconds * graphSteps(rules[0]?.graph))}`, (r) => graph(r.graph), "chart"],
  ], "There are no rules.", Infinity);
}

function fullness(s) {
  if (!s.rule) return dim("no rule");
  if (!s.fullness) return dim("–");
  return meter(s.fullness, !s.obstacle ? "neutral" : s.obstacle === "observe" ? "unknown" : "warning");
}

function showStreams({ largest, over_limit, sweep }) {
  showTable("largest", largest, [
    ["Stream", stream, "names"],
    ["Entries", (s) => (s.length_unknown ? dim("unknown") : number(s.length)), "number"],
    ["Memory", (s) => (s.bytes ? bytes(s.bytes) : dim("unknown")), "number"],
    ["Oldest", (s) => (s.oldest_age_seconds ? duration(s.oldest_age_seconds, 1) : dim("–")), "number"],
    ["Of its limit", fullness, "number"],
  ], NO_SWEEP[sweep.state] ?? "The last sweep found no streams.", 8);

  showIfAny("over-limit", over_limit, [
    ["Stream", stream, "names"],
    ["Rule", (s) => name(s.rule)],
    ["Why", (s) => s.why, "prose"],
    ["Entries", (s) => number(s.length), "number"],
    ["Excess", (s) => number(s.excess), "number"],
  ]);

  showIfAny("failures", sweep.failures, [
    ["Server", (f) => f.server, "brief"],
    ["Stream", (f) => (f.key ? stream(f) : dim(`db ${f.db}`))],
    ["Cause", (f) => f.cause, "brief"],
    ["Error", (f) => f.error, "prose"],
  ]);
}

function showIfAny(id, rows, columns) {
  document.getElementById(id).parentElement.hidden = !rows?.length;
  showTable(id, rows, columns);
}

function showProducers({ uncovered, overridden, rules, time }) {
  const activity = [
    ["Recent XADDs", (row) => `~${number(row.xadds)}`, "number"],
    ["Last", (row) => ago(row.last_seen, time), "number"],
  ];
  showTable("uncovered", uncovered, [["Stream", stream, "names"], ...activity], "None written through this weir lately.");

  showTable("overridden", overridden, [
    ["Address", (p) => name(p.address)],
    ["Client", (p) => (p.name ? name(p.name) : dim("unnamed")), "names"],
    ["Rule", (p) => [name(p.rule), " ", p.loosened && badge("warning", "keeps more"), " ", observes(rules, p) && badge("unknown", "if enforced")]],
    ...activity,
  ], "None lately.");
}

function showUpstream({ topology, nodes, discovery_error }) {
  show("topology", topology);
  const notes = (n) => [n.error, n.warning, ...(n.denied ?? []).map((d) => `${d.what}: ${d.fix}`)];
  showTable("nodes", nodes, [
    ["Node", (n) => (n.address ? name(n.address) : dim("not yet known"))],
    ["State", (n) => (n.up ? badge("ok", "up") : badge("critical", "down"))],
    ["Role", (n) => n.role],
    ["Server", (n) => [n.server, " ", n.version]],
    ["Notes", (n) => notes(n).map((note) => note && el("div", note)), "prose"],
  ], discovery_error ?? "No node is known yet.");
}
