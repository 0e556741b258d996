// Lists the streams that /api/v1/streams finds.

import { ask, latestOnly, SLOW_MS } from "./api.js";
import { dim, el, link, name, show, streamLink } from "./dom.js";
import { bytes, number } from "./format.js";
import { showTable } from "./table.js";

const section = document.getElementById("found").parentElement;
const nextSignal = latestOnly();
const byName = new Intl.Collator("en", { numeric: true });
let found; // the replies so far, as one

// search starts over with a text, or hides the list if that is null.
export function search(text) {
  section.hidden = text === null;
  found = { q: text, streams: [], failures: [], next: "" };
  show("found");
  if (text === null) nextSignal();
  else goOn();
}

async function goOn() {
  const signal = nextSignal();
  show("found-state", "searching…");
  show("found-more");
  try {
    const reply = await ask("streams", { q: found.q, cursor: found.next }, SLOW_MS, signal);
    const distinct = new Map([...found.streams, ...reply.streams].map((s) => [`${s.db} ${s.key}`, s]));
    found.streams = [...distinct.values()].sort((a, b) => byName.compare(a.key, b.key) || a.db - b.db);
    found.failures.push(...reply.failures);
    found.next = reply.next;
    showFound(found);
  } catch (error) {
    if (signal.aborted) return;
    show("found-state", "the search failed");
    show("found-more", el("p.critical", error.message));
  }
}

function showFound({ q, streams, failures, next }) {
  const complete = !next && !failures.length;
  show("found-state", `${number(streams.length)} found${complete ? "" : " so far"}`);
  showTable("found", streams, [
    ["Stream", streamLink, "names.title"],
    ["Rule", (s) => (s.rule ? name(s.rule) : dim("no rule")), "names"],
    ["Memory", (s) => (s.bytes ? bytes(s.bytes) : dim("unknown")), "number"],
  ], { limit: 10, empty: complete && (q ? "No stream's name has this text. Case matters." : "Redis has no streams.") });
  show("found-more",
    failures.map((f) => el("p.critical", `Not searched: ${[f.server, `db ${f.db}`].filter(Boolean).join(", ")}: ${f.error}`)),
    next && el("p", "The search stopped before the end, to spare Redis. ", el("button.link.further", "Search further")),
    !complete && q && el("p", "If this is a whole key, ", link({ key: q, db: 0 }, "open it"), "."));
}

section.addEventListener("click", ({ target }) => target.matches(".further") && goOn());
