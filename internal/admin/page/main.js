// Asks weir, and hands its answers to the views.

import { el, show } from "./dom.js";
import { showExplanation } from "./explanation.js";
import { showSilence, showStatus } from "./view.js";

const POLL_MS = 2000;
const TIMEOUT_MS = 5000;
const form = document.getElementById("explain");

async function ask(path) {
  // The base leaves out any user:password@ in the page's address, which fetch refuses.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error((await response.text()).trim() || response.statusText);
  return response.json();
}

async function poll(lastAnswer) {
  try {
    showStatus(await ask("api/v1/status"));
    lastAnswer = new Date();
  } catch (error) {
    showSilence(error, lastAnswer);
  }
  setTimeout(poll, POLL_MS, lastAnswer);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    showExplanation(await ask(`api/v1/explain?${new URLSearchParams(new FormData(form))}`));
  } catch (error) {
    show("explanation", el("p.critical", error.message));
  }
});

document.addEventListener("click", ({ target }) => {
  const stream = target.closest("button.key")?.dataset;
  if (!stream) return;
  form.elements.key.value = stream.key;
  form.elements.db.value = stream.db;
  form.requestSubmit();
  form.parentElement.scrollIntoView({ block: "nearest" });
});

poll();
