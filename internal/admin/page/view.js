// Shows the lists in a reply of /api/v1/status.

import { graph, graphSteps, meter, riskLevel } from "./chart.js";
import { badge, dim, el, name, note, show, streamLink } from "./dom.js";
import { bytes, clampNames, duration, limits, number, rate, since } from "./format.js";
import { showTable, weigh } from "./table.js";

const LOSSES = {
  unread: "trimmed unread",
  pending: "trimmed while pending",
  deleted: "pending, deleted",
  nil: "pending, no body",
  unaccounted: "may have been trimmed unread",
  unbounded: "loss cannot be ruled out",
  vanished: "vanished with unfinished entries",
};
const UNPROVEN = ["unaccounted", "unbounded", "vanished"];
const NO_SWEEP = {
  off: "Unknown: this weir does not sweep.",
  pending: "Unknown: the first sweep has not finished.",
  incomplete: "Unknown: the last sweep did not reach every stream.",
  stale: "Unknown: the last sweep is out of date.",
};
const STREAM = ["Stream", streamLink, "names.title"];

let latest;
let filter = "";

export function showStatus(status) {
  latest = status;
  showAbout(status);
  showLosses(status);
  showGroups(status);
  showRules(status);
  showStreams(status);
  showProducers(status);
  showUpstream(status.upstream);
}

// filterBy narrows the lists to the rows that have the text in a name.
export function filterBy(text) {
  filter = text;
  if (latest) showStatus(latest);
}

function matches(row) {
  return [row.key, row.group, row.blocking_group, row.consumer, row.rule, row.name, row.address, ...(row.match ?? [])].some((text) => text?.includes(filter));
}

// showList is showTable for the rows that pass the filter. It never lets a filtered list pass for an empty one.
function showList(id, rows, columns, options) {
  if (!filter || !rows?.length) return showTable(id, rows, columns, options);
  showTable(id, rows.filter(matches), columns, { ...options, empty: `The search hides all ${number(rows.length)}.` });
}

function showIfAny(id, rows, columns) {
  document.getElementById(id).parentElement.hidden = !rows?.length;
  showList(id, rows, columns);
}

function showAbout({ version, started, time, config, sweep }) {
  const swept = sweep.finished && `swept ${since(sweep.finished, time)} ago in ${duration(sweep.duration_seconds ?? 0, 1)}`;
  show("about", [version, `up ${since(started, time)}`, `rules ${config.hash}`, swept].filter(Boolean).join(" · "));
  for (const node of document.querySelectorAll(".outdated")) node.textContent = sweep.state === "stale" ? "out of date until the next sweep" : "";
}

const proven = ({ kind }) => !UNPROVEN.includes(kind);
const ago = (time, now) => `${since(time, now)} ago`;
const observes = (rules, { rule }) => rules.some((r) => r.name === rule && r.mode === "observe");

function lossTime(l, now) {
  if (l.state === "earlier") return [badge("unknown", "earlier"), note("before weir watched")];
  const lasted = l.since && since(l.since, l.time) !== "0s" && note(`over ${since(l.since, l.time)}`);
  if (l.state === "happening") return [badge(proven(l) ? "critical" : "warning", "now"), note(`last ${ago(l.time, now)}`), lasted];
  return [ago(l.time, now), lasted];
}

function lossCount({ kind, count }) {
  if (kind === "unbounded") return dim("unknown");
  return [UNPROVEN.includes(kind) && dim("up to "), el("strong", number(count))];
}

function lossIDs({ from, below }) {
  return [from && note("from ", el("code", from)), below && note("below ", el("code", below))];
}

// lossWeight ranks proven losses apart from bounds, which can be far larger, and first. But old losses leave room for the largest bound.
function lossWeight(losses) {
  const bySize = losses.toSorted((a, b) => b.count - a.count);
  const largest = bySize.find(proven);
  const largestBound = bySize.find((l) => !proven(l));
  return (l) => weigh(l === largest, proven(l) && l.state === "happening", l === largestBound, proven(l), l.state === "happening");
}

function showLosses({ losses, time }) {
  showList("losses", losses, [
    STREAM,
    ["Group", (l) => [l.group && name(l.group), l.consumer && note("seen by ", name(l.consumer))], "names"],
    ["Entries", lossCount, "number"],
    ["When", (l) => lossTime(l, time), "brief"],
    ["How", (l) => [LOSSES[l.kind] ?? l.kind, l.why && note(l.why)], "prose"],
    ["IDs", lossIDs, "brief"],
  ], { empty: "None seen since weir started.", weight: lossWeight(losses) });
}

function showGroups({ near_loss, groups, rules, sweep }) {
  const backlog = (count, ratio) => (b) => {
    const observed = observes(rules, b);
    return [number(b[count]), b[ratio] > 0 && [el("div", meter(b[ratio], observed ? "unknown" : riskLevel(b[ratio]))), observed && note("if enforced")]];
  };
  showList("near-loss", near_loss, [
    STREAM,
    ["Group", (b) => name(b.group), "names"],
    ["Unread", backlog("unread", "ratio"), "number"],
    ["Pending", backlog("pending", "pending_ratio"), "number"],
  ], { empty: NO_SWEEP[sweep.state] ?? "The last sweep found no group behind." });

  const total = (field, level) => (g) => (g[field] ? badge(level, number(g[field])) : dim("0"));
  showList("groups", groups, [
    ["Group", (g) => [name(g.group), note(g.rule ? ["rule ", name(g.rule)] : "no rule")], "names.title"],
    ["Delivered", (g) => number(g.delivered), "number"],
    ["Lost", total("lost", "critical"), "number"],
    ["Unaccounted", total("unaccounted", "warning"), "number"],
    ["Trimmed pending", total("pending_trimmed", "critical"), "number"],
  ], { empty: "No group has been seen yet." });
}

function ruleState(rule) {
  if (rule.suspended) return [badge("critical", "suspended"), note(rule.suspended)];
  if (rule.exempt) return badge("unknown", "exempt");
  return badge(rule.mode === "observe" ? "unknown" : "neutral", rule.mode);
}

const streamsOver = (rule) => Object.values(rule.last_sweep?.over_limit ?? {}).reduce((a, b) => a + b, 0);

function overLimit(rule) {
  if (!rule.last_sweep) return dim("unknown");
  return streamsOver(rule) ? badge(rule.mode === "observe" ? "unknown" : "warning", number(streamsOver(rule))) : dim("0");
}

// ruleWeight keeps the rules in trouble in a folded table, and then those that are written to.
// It goes by classes, not by rates, so that the rows do not change with every poll.
function ruleWeight(rule) {
  return weigh(rule.suspended, rule.mode !== "observe" && streamsOver(rule), rule.recently_skipped_xadds, rule.graph.xadds.some(Boolean), rule.last_sweep?.streams);
}

function showRules({ rules, graph_step_seconds }) {
  const total = (field) => (r) => (r.last_sweep ? number(r.last_sweep[field]) : dim("unknown"));
  showList("rules", rules, [
    ["Rule", (r) => [dim(`${rules.indexOf(r) + 1}. `), el("strong", name(r.name))], "names.title"],
    ["Matches", (r) => [r.match.map((pattern) => el("div", name(pattern))), r.databases && dim(`db ${r.databases.join(", ")}`)], "names"],
    ["Limits", limits],
    ["Mode", ruleState],
    ["Streams", total("streams"), "number"],
    ["Entries", (r) => (r.last_sweep?.entries_unknown ? dim("unknown") : total("entries")(r)), "number"],
    ["Over limit", overLimit, "number"],
    ["XADDs", (r) => (r.graph.xadds.length ? rate(r.graph.xadds.at(-1)) : dim("…")), "number"],
    [`Writes and trims, last ${duration(graph_step_seconds * graphSteps(rules.find((r) => r.graph.xadds.length)?.graph))}`, (r) => graph(r.graph), "chart"],
  ], { empty: "There are no rules.", limit: 8, weight: ruleWeight });
}

function fullness(s, sweep) {
  if (sweep.state === "stale") return dim("unknown"); // it may have another rule by now
  if (!s.rule) return dim("no rule");
  if (!s.fullness) return dim("–");
  return meter(s.fullness, !s.obstacle ? "neutral" : s.obstacle === "observe" ? "unknown" : "warning");
}

function showStreams({ largest, over_limit, sweep }) {
  showList("largest", largest, [
    STREAM,
    ["Entries", (s) => (s.length_unknown ? dim("unknown") : number(s.length)), "number"],
    ["Memory", (s) => (s.bytes ? bytes(s.bytes) : dim("unknown")), "number"],
    ["Oldest", (s) => (s.oldest_age_seconds ? duration(s.oldest_age_seconds, 1) : dim("–")), "number"],
    ["Of its limit", (s) => fullness(s, sweep), "number"],
  ], { empty: NO_SWEEP[sweep.state] ?? "The last sweep found no streams.", limit: 8 });

  showIfAny("over-limit", over_limit, [
    STREAM,
    ["Rule", (s) => name(s.rule), "names"],
    ["Entries", (s) => number(s.length), "number"],
    ["Excess", (s) => number(s.excess), "number"],
    ["Why", (s) => clampNames(s.why ?? ""), "prose"],
  ]);

  showIfAny("failures", sweep.failures, [
    ["Stream", (f) => (f.key ? streamLink(f) : dim(`db ${f.db}`)), "names.title"],
    ["Server", (f) => name(f.server), "names"],
    ["Cause", (f) => f.cause, "brief"],
    ["Error", (f) => clampNames(f.error), "prose"],
  ]);
}

function showProducers({ uncovered, overridden, rules, time }) {
  const activity = [
    ["Recent XADDs", (row) => `~${number(row.xadds)}`, "number"],
    ["Last", (row) => ago(row.last_seen, time), "number"],
  ];
  showList("uncovered", uncovered, [STREAM, ...activity], { empty: "None written through this weir lately." });

  showList("overridden", overridden, [
    ["Client", (p) => [p.name ? name(p.name) : dim("unnamed"), note(name(p.address))], "names.title"],
    ["Rule", (p) => [name(p.rule), " ", p.loosened && badge("warning", "may keep more"), " ", observes(rules, p) && badge("unknown", "if enforced")], "names"],
    ...activity,
  ], { empty: "None lately." });
}

function nodeState({ up, loading }) {
  if (loading) return badge("critical", "loading");
  return up ? badge("ok", "up") : badge("critical", "down");
}

function nodeMemory({ memory_ratio, eviction_policy }) {
  return [memory_ratio === undefined ? dim("–") : meter(memory_ratio, riskLevel(memory_ratio)), eviction_policy && note(eviction_policy)];
}

function showUpstream({ topology, nodes, discovery_error }) {
  show("topology", topology);
  const notes = (n) => [n.error, n.warning, ...(n.denied ?? []).map((d) => `${d.what}: ${d.fix}`)].filter(Boolean);
  showTable("nodes", nodes, [
    ["Node", (n) => [n.address ? name(n.address) : dim("not yet known"), notes(n).map((text) => note(text))], "names.title"],
    ["State", nodeState],
    ["Role", (n) => n.role],
    ["Server", (n) => [n.server, " ", n.version], "brief"],
    ["Of maxmemory", nodeMemory, "number"],
  ], { empty: discovery_error ?? "No node is known yet.", weight: (n) => (!n.up || n.loading || notes(n).length ? 1 : 0) + (n.memory_ratio ?? 0) / 10 });
}
