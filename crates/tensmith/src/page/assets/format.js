// Numbers as text.

/** The SQNR of equal results. */
const EXACT_DB = 200;

const digits = (number) => String(Number(number.toPrecision(3)));
const real = (number) =>
  number && (Math.abs(number) < 1e-3 || Math.abs(number) >= 1e6) ? number.toExponential(2) : digits(number);
const whole = (number) => number.toLocaleString("en-US");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) =>
  share > 0 && share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(share < 0.0995 && share ? 1 : 0)}%`;
const decibels = (db) => (db === null ? "not finite" : db >= EXACT_DB ? "exact" : `${db.toFixed(1)} dB`);
const shape = (sizes) => (sizes ? sizes.map((size) => size ?? "?").join("×") || "scalar" : "any shape");
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const greatest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);
const clamp = (number, low, high) => Math.max(low, Math.min(high, number));

/** A number in the first of `units` in which it is under 1,000. */
function scaled(number, units) {
  const fits = number < 999.5 || units.length === 1;
  return fits ? `${digits(number)} ${units[0]}`.trim() : scaled(number / 1000, units.slice(1));
}

const bytes = (count) => scaled(count, ["B", "kB", "MB", "GB"]);
const duration = (ms) => scaled(ms * 1000, ["µs", "ms", "s"]);
const amount = (count) => scaled(count, ["", "k", "M", "G"]);

/** The class that colours an output's SQNR. */
const grade = (db) => (db >= 30 ? "good" : db >= 10 ? "fair" : "bad");
