// Shows one stream in a dialog. It is not polled: each look costs Redis work, and can count as a use of the key.

import { ask, latestOnly, SLOW_MS } from "./api.js";
import { meter, riskLevel } from "./chart.js";
import { badge, dim, el, fact, link, name, note, PAGE, show } from "./dom.js";
import { explanationFacts } from "./explanation.js";
import { bytes, clampNames, duration, estimate, number, plural } from "./format.js";
import { showTable, weigh } from "./table.js";

const dialog = document.getElementById("stream");
const nextSignal = latestOnly();
let subject; // { key, db }

export function openStream(stream) {
  subject = stream;
  show("stream-name", name(subject.key), " ", el("small", `db ${subject.db}`));
  document.getElementById("stream-json").href = `${PAGE}api/v1/stream?${new URLSearchParams(subject)}`;
  show("stream-state", el("p.dim", "Asking Redis…"));
  show("stream-groups");
  show("stream-rule");
  if (!dialog.open) dialog.showModal();
  refreshStream();
}

export const closeStream = () => dialog.close();

export async function refreshStream() {
  if (!dialog.open) return;
  const signal = nextSignal();
  dialog.ariaBusy = true;
  const [stream, explanation] = await Promise.allSettled(["stream", "explain"].map((route) => ask(route, subject, SLOW_MS, signal)));
  if (signal.aborted) return;
  dialog.ariaBusy = false;
  show("stream-rule", explanation.value && el("dl", explanationFacts(explanation.value)));
  if (stream.value) showStream(stream.value);
  else showFailure(stream.reason);
}

function showFailure(error) {
  const start = /^([^"].{0,199}).*…$/u.exec(subject.key)?.[1];
  show("stream-state", el("p.critical", clampNames(error.message)),
    error.status === 404 && start && el("p", "The list had only the start of this name. ", link({ q: start }, "Search for it"), "."));
  show("stream-groups");
}

const age = (seconds) => duration(Math.floor(seconds), 2);

function showStream(s) {
  const figure = (term, ...value) => el("div", fact(term, value));
  const level = s.obstacle ? (s.observed ? "unknown" : "warning") : s.notes.length ? "unknown" : "neutral";
  const risk = (ratio) => (s.observed ? "unknown" : riskLevel(ratio));
  const danger = (g) => (g.pending_trimmed ? "critical" : risk(Math.max(g.ratio, g.pending_ratio)));
  const worst = ["critical", "warning"].find((bad) => s.groups.some((g) => danger(g) === bad));
  const nearness = (ratio) => ratio > 0 && el("div", meter(ratio, risk(ratio)));
  show("stream-state",
    el(`p.summary.${worst ?? level}`, clampNames(s.summary)),
    el("dl.figures",
      figure("Entries", number(s.length)),
      figure("Memory", s.bytes ? `${s.bytes_estimated ? "~" : ""}${bytes(s.bytes)}` : dim("unknown")),
      figure("Oldest", s.oldest?.age_seconds ? age(s.oldest.age_seconds) : s.oldest?.id ?? dim("–")),
      s.fullness > 0 && figure("Of its limit", meter(s.fullness, level)),
      s.excess > 0 && figure("Excess", estimate(s.excess, s.excess_estimated)),
      figure("Groups", number(s.groups.length))),
    s.notes.map((text) => el("p.dim", text)),
    el("p.dim", `On ${s.server}, at ${new Date(s.time).toLocaleTimeString()}. ~ marks an estimate. Loss starts where a group's bar is at 100%.`));

  showTable("stream-groups", s.groups, [
    ["Group", (g) => [name(g.group), " ", g.group === s.hold?.group && badge("warning", "holds it back"), note(plural(g.consumers, "consumer"))], "names.title"],
    ["Unread", (g) => [estimate(g.unread, g.unread_estimated), nearness(g.ratio), g.oldest_unread?.age_seconds && note(`oldest ${age(g.oldest_unread.age_seconds)}`)], "number"],
    ["Pending", (g) => [number(g.pending), nearness(g.pending_ratio), trimmed(g)], "number"],
    ["Last read", lastRead, "number"],
    ["Oldest pending", oldestPending, "prose"],
  ], { limit: 10, weight: (g) => weigh(g.group === s.hold?.group, danger(g) === "critical", danger(g) === "warning") });
}

function trimmed(g) {
  return g.pending_trimmed && note(g.pending_trimmed_estimated && "at least ", `${number(g.pending_trimmed)} trimmed`);
}

function lastRead(g) {
  if (g.never_read) return "never";
  if (!("last_read_seconds" in g)) return dim("unknown");
  return `${g.last_read_estimated ? "~" : ""}${age(g.last_read_seconds)} ago`;
}

function oldestPending({ oldest_pending: p }) {
  return p && [el("code", p.id), p.age_seconds && dim(` ${age(p.age_seconds)} old`),
    note("with ", name(p.consumer), ` for ${age(p.idle_seconds)}, delivered ${plural(p.deliveries, "time")}`)];
}

document.getElementById("stream-refresh").addEventListener("click", refreshStream);
document.getElementById("stream-close").addEventListener("click", closeStream);
dialog.addEventListener("close", () => dialog.open || nextSignal());
