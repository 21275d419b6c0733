/**
 * Writes plain data as JSON. It throws for whatever `JSON.stringify` would silently change, such as `NaN`,
 * a `Date` or a `toJSON` method, because the guard would then check a different value from the caller's.
 * A property that is `undefined` is left out. `name` is what an error calls the value.
 */
export function toJson(value: unknown, name: string, parents: readonly unknown[] = []): string {
  if (value === null || typeof value === "string" || typeof value === "boolean" || Number.isFinite(value)) {
    return JSON.stringify(value);
  }
  if (parents.includes(value)) throw new TypeError(`${JSON.stringify(name)} contains itself.`);
  const inside = [...parents, value];
  if (Array.isArray(value)) {
    return `[${Array.from(value, (item, index) => toJson(item, `${name}[${index}]`, inside)).join(",")}]`;
  }
  if (isPlainObject(value)) {
    const fields = Object.entries(value)
      .filter(([, field]) => field !== undefined)
      .map(
        ([key, field]) => `${JSON.stringify(key)}:${toJson(field, name ? `${name}.${key}` : key, inside)}`,
      );
    return `{${fields.join(",")}}`;
  }
  throw new TypeError(
    `${JSON.stringify(name)} is not JSON data. Use a string, a finite number, a boolean, null, an array or a plain object.`,
  );
}

/** A copy of a call's arguments, which later changes to the original cannot reach. */
export function copyArguments(args: unknown): Record<string, unknown> {
  if (!isPlainObject(args)) throw new TypeError("A call's arguments must be one plain object.");
  return JSON.parse(toJson(args, "args")) as Record<string, unknown>;
}

function isPlainObject(value: unknown): value is object {
  if (typeof value !== "object" || value === null) return false;
  // Not compared with `Object.prototype`, because test runners such as Jest have more than one.
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
