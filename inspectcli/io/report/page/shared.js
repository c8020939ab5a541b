// The report's data, and the making of elements. Text from the data only ever becomes text nodes and attributes.
const $ = (id) => document.getElementById(id);
const report = JSON.parse($("data").textContent);
const { rows, photos, unit } = report;
const colours = new Map(report.classes);
const classes = [...colours.keys()];

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const dot = (colour) => html("i", { class: "dot", style: `background: ${colour}` });
const number = new Intl.NumberFormat("en", { maximumFractionDigits: 8 }).format;
const measure = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 3,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
}).format;
const hasBefores = rows.some((row) => row.before);

function clock(seconds, digits = 1) {
  const scale = 10 ** digits;
  const total = Math.round(seconds * scale) / scale;
  const second = (total % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  const minutes = Math.floor(total / 60);
  if (minutes < 60) return `${minutes}:${second}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${second}`;
}

// A row as the review has left it. `mark` is set by review.js.
const labelOf = (row) => row.mark?.label ?? row.label;
const reviewOf = (row) => (row.mark ? row.mark.review : row.review) || "";
const isClosed = (row) => ["false", "repaired"].includes(reviewOf(row));
const statusesOf = (row) => [row.status, row.change, reviewOf(row)].filter(Boolean);
