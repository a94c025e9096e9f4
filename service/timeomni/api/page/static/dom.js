export const byId = (id) => document.getElementById(id);

/** Strings among the children become text nodes, never markup. */
export function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

export const amount = new Intl.NumberFormat(undefined, {
  maximumSignificantDigits: 4,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
}).format;

/** A stamp as the server wrote it, less what a reader does not need. */
export const moment = (stamp) => String(stamp).replace("T", " ").replace(/( \d\d:\d\d):00(?!\.)/, "$1");
