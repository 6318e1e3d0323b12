// The values that programs hold, as JSON for a model to read. `JSON.stringify` alone would lose some in silence.

export function valueJson(value: unknown): string {
  return JSON.stringify(value ?? null, (_, part: unknown) => plain(part));
}

function plain(value: unknown): unknown {
  if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value))) return String(value);
  if (value instanceof RegExp || value instanceof Error) return String(value);
  if (value instanceof Set) return [...value];
  if (value instanceof Map) {
    return [...value.keys()].every((key) => typeof key === "string") ? Object.fromEntries(value) : [...value];
  }
  if (typeof value === "function" || typeof value === "symbol" || value instanceof Promise) {
    throw Object.assign(new TypeError(`cannot write ${String(value)} as JSON`), { code: "InputError" });
  }
  return value;
}
