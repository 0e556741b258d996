// Polls weir's status, and keeps the search and the open stream in step with the page's address.

import { ask } from "./api.js";
import { explainAgain } from "./explanation.js";
import { search } from "./search.js";
import { closeStream, openStream, refreshStream } from "./stream.js";
import { showSilence, showVerdicts } from "./verdicts.js";
import { filterBy, showStatus } from "./view.js";

const POLL_MS = 2000;
const TIMEOUT_MS = 5000;
const TYPING_MS = 400;

const form = document.getElementById("search");
const dialog = document.getElementById("stream");
let searched = null; // the text whose streams are listed; "" lists all
let typing;

async function poll(lastAnswer, lastRules) {
  try {
    const status = await ask("status", {}, TIMEOUT_MS);
    showVerdicts(status.verdicts);
    showStatus(status);
    if (lastRules && lastRules !== status.config.hash) followRules();
    [lastAnswer, lastRules] = [new Date(), status.config.hash];
    document.body.classList.remove("stale");
  } catch (error) {
    showSilence(error, lastAnswer);
    document.body.classList.add("stale");
  }
  setTimeout(poll, POLL_MS, lastAnswer, lastRules);
}

// followRules asks again for whatever is not polled and names a rule.
function followRules() {
  explainAgain();
  refreshStream();
  search(searched);
}

function setSearch(text) {
  clearTimeout(typing);
  searched = text;
  filterBy(text ?? "");
  search(text);
}

const overviewAddress = () => (searched === null ? "#" : `#${new URLSearchParams({ q: searched })}`);

function followAddress() {
  const params = new URLSearchParams(location.hash.slice(1));
  if (params.has("key")) return openStream({ key: params.get("key"), db: params.get("db") ?? 0 });
  closeStream();
  if (params.get("q") === searched) return;
  form.elements.q.value = params.get("q") ?? "";
  setSearch(params.get("q"));
  if (searched !== null) form.scrollIntoView({ block: "nearest" });
}

function searchFor(text) {
  setSearch(text);
  if (!dialog.open) history.replaceState(null, "", overviewAddress());
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  searchFor(form.elements.q.value);
});

form.addEventListener("input", ({ target }) => {
  filterBy(target.value);
  clearTimeout(typing);
  typing = setTimeout(searchFor, TYPING_MS, target.value || null);
});

dialog.addEventListener("close", () => {
  if (!dialog.open && new URLSearchParams(location.hash.slice(1)).has("key")) history.pushState(null, "", overviewAddress());
});

addEventListener("hashchange", followAddress);
followAddress();
poll();
