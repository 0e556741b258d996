// Asks weir.

import { PAGE } from "./dom.js";

// A Refusal is an answer from weir that is not the one asked for.
class Refusal extends Error {
  constructor(status, text) {
    super(status === 401 ? "weir no longer takes this login. Reload the page to log in again." : text);
    this.status = status;
  }
}

// SLOW_MS is longer than weir gives a question that it has to put to Redis.
export const SLOW_MS = 30000;

export async function ask(route, query, timeout, signal = new AbortController().signal) {
  const url = new URL(`api/v1/${route}`, PAGE);
  url.search = new URLSearchParams(query);
  const response = await fetch(url, {
    headers: { "X-Requested-With": "fetch" }, // see access.go
    signal: AbortSignal.any([signal, AbortSignal.timeout(timeout)]),
  });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim() || response.statusText);
  return response.json();
}

// latestOnly returns a function that gives out signals, each of which aborts the one before.
// A slow answer to an old question then cannot replace a newer one.
export function latestOnly() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}
