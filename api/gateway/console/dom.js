// Builds elements. A string only ever becomes a text node.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** el("p.note", { title: "..." }, "text", child) */
export function el(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  if (classes.length) node.classList.add(...classes);
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...present(children));
  return node;
}

export const words = (name) => name.replaceAll("_", " ");

/** Stored data, for reading. The whole record of a turn has it exactly. */
export function show(value) {
  if (value === null) return "none";
  if (typeof value !== "object") return String(value) || '""';
  if (Array.isArray(value)) return `[${value.map(show).join(", ")}]`;
  if (Object.keys(value).join() === "amount,currency") return `${value.amount} ${value.currency}`;
  return `{${Object.entries(value).map(([name, item]) => `${name}: ${show(item)}`).join(", ")}}`;
}

export const badge = (status) => el("span.badge", { className: status }, words(status));

export const problemText = (error) => el("p.problem", { role: "alert" }, error.message);

export const when = (time) =>
  el("time", { dateTime: time }, new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" }));

/** Pairs of a name and a node or text. Those with no value are left out. */
export function facts(pairs) {
  const rows = pairs.filter(([, value]) => value || value === 0);
  return rows.length ? el("dl", {}, rows.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)])) : null;
}

export const fieldsOf = (object) => facts(Object.entries(object ?? {}).map(([name, value]) => [words(name), show(value)]));

export const change = (before, after) => [
  before !== undefined && [el("del", {}, before), el("span.arrow", {}, " → ")],
  el("ins", {}, after),
];
