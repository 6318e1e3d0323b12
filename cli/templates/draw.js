// Content becomes text nodes and attribute values, never markup.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const count = (number) => Math.round(number).toLocaleString("en-US");
// As the command prints them: a sum to the cent, and the figures of one request with four decimals.
const dollars = (amount) => money(amount, 2);
const preciseDollars = (amount) => money(amount, 4);
const percent = (share) => (100 * share).toFixed(Math.abs(share) < 0.1 ? 1 : 0) + "%";

function money(amount, decimals) {
  const [size, least] = [Math.abs(amount), 10 ** -decimals];
  if (size < 1e-9) return "$0";
  return (amount < 0 ? "-" : "") + (size < least / 2 ? "<$" + least.toFixed(decimals) : "$" + size.toFixed(decimals));
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child || child === 0) node.append(child);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// A column whose name starts with ">" holds numbers.
function table(columns, rows) {
  const align = (index) => ({ class: columns[index].startsWith(">") ? "number" : "" });
  const head = html("tr", {}, columns.map((name, index) => html("th", align(index), name.replace(">", ""))));
  const row = ({ cells, ...attributes }) => html("tr", attributes, cells.map((cell, index) => html("td", align(index), cell)));
  return html("table", {}, html("thead", {}, head), html("tbody", {}, rows.map(row)));
}

// A control that is drawn anew keeps the focus, by its `data-focus`.
function keepingFocus(draw) {
  const name = document.activeElement.dataset.focus;
  draw();
  [...document.querySelectorAll("[data-focus]")].find((node) => node.dataset.focus === name)?.focus({ preventScroll: true });
}

// Axes over the ranges `xs` and `ys`, with the functions that place a value.
function plot(host, { height, xs, ys, xLabel, yLabel, xTitle, yTitle }) {
  const width = host.clientWidth;
  const x = (value) => 76 + ((value - xs[0]) / (xs[1] - xs[0] || 1)) * (width - 96);
  const y = (value) => height - 38 - ((value - ys[0]) / (ys[1] - ys[0] || 1)) * (height - 50);
  const canvas = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${yTitle} by ${xTitle.toLowerCase()}` });
  canvas.append(shape("text", { x: (width + 56) / 2, y: height - 4, "text-anchor": "middle" }, xTitle));
  canvas.append(shape("text", { transform: `translate(10 ${(height - 26) / 2}) rotate(-90)`, "text-anchor": "middle" }, yTitle));
  for (const value of ticks(ys, 0)) {
    canvas.append(shape("line", { class: "grid", x1: x(xs[0]), x2: x(xs[1]), y1: y(value), y2: y(value) }));
    canvas.append(shape("text", { x: 68, y: y(value) + 4, "text-anchor": "end" }, yLabel(value)));
  }
  for (const value of ticks(xs, Number.isInteger(xs[0]) && xs[0] > 0 ? 1 : 0)) {
    canvas.append(shape("text", { x: x(value), y: height - 21, "text-anchor": "middle" }, xLabel(value)));
  }
  host.replaceChildren(canvas);
  return { canvas, x, y };
}

function ticks([low, high], leastStep) {
  const rough = (high - low || 1) / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(leastStep, unit * [1, 2, 5, 10].find((factor) => unit * factor >= rough));
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

byId("theme").onclick = () => {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
};
