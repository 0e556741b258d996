// Turns values into short phrases.

const whole = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const LONG_NAME = 120; // characters
const TIME_UNITS = [["d", 86400000], ["h", 3600000], ["m", 60000], ["s", 1000], ["ms", 1]];

export const number = (n) => whole.format(n);
export const estimate = (n, estimated) => (estimated ? "~" : "") + number(n);
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const rate = (n) => `${rough.format(n)}/s`;
export const percent = (share) => `${whole.format(Math.floor(share * 100 + 1e-9))}%`; // 100% only once it is reached

// clamp keeps both ends of a long text: names often share their start, and a sentence's figures may come last.
export function clamp(text, most = LONG_NAME) {
  return text.length > most ? `${text.slice(0, most / 2)}…${text.slice(-most / 2)}`.toWellFormed() : text;
}

// clampNames clamps the names in a sentence, each of which is one word or in quotes.
export const clampNames = (sentence) => sentence.replace(/"(?:[^"\\]|\\.)*"|\S+/g, (word) => clamp(word));

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(n) / 10));
  return `${+(n / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// duration spells seconds as the configuration does, in at most the given number of units.
export function duration(seconds, units = TIME_UNITS.length) {
  let rest = Math.round(seconds * 1000);
  const parts = [];
  for (const [unit, size] of TIME_UNITS) {
    if (rest >= size) parts.push(Math.floor(rest / size) + unit);
    rest %= size;
  }
  return parts.slice(0, units).join("") || "0s";
}

// since measures by weir's clock, which the browser's need not agree with.
export function since(time, now) {
  return duration(Math.max(0, Math.floor((new Date(now) - new Date(time)) / 1000)), 1);
}

export function limits(rule) {
  return [
    rule.exempt && "left alone",
    rule.maxlen && `maxlen ${number(rule.maxlen)}`,
    rule.max_age_seconds && `max_age ${duration(rule.max_age_seconds)}`,
    rule.minid && `minid ${rule.minid}`,
    rule.max_bytes && `max_bytes ${bytes(rule.max_bytes)}`,
    rule.total_bytes && `total_bytes ${bytes(rule.total_bytes)}`,
    rule.total_bytes_percent && `total_bytes ${rule.total_bytes_percent}%`,
    rule.expire_idle_seconds && `expire_idle ${duration(rule.expire_idle_seconds)}`,
    rule.expire_consumers_seconds && `expire_consumers ${duration(rule.expire_consumers_seconds)}`,
    rule.expire_groups_seconds && `expire_groups ${duration(rule.expire_groups_seconds)}`,
    rule.exact && "exact",
    "limit" in rule && `limit ${number(rule.limit)}`,
    rule.protect_unacked && "protect_unacked",
    rule.archive && "archive",
    rule.hard_maxlen && `hard_maxlen ${number(rule.hard_maxlen)}`,
    rule.on_full === "refuse" && "on_full refuse",
    rule.hard_max_age_seconds && `hard_max_age ${duration(rule.hard_max_age_seconds)}`,
    rule.producer_trim !== "override" && `producer_trim ${rule.producer_trim}`,
    rule.references && `references ${rule.references}`,
    rule.annotate && "annotate",
  ].filter(Boolean).join(" · ");
}
