const COLOURS = ["plain", "loss", "ours", "read", "write"];
const colour = (index) => COLOURS[index % COLOURS.length];
const recalls = (policy) => policy.recalls / policy.requests;

function drawTradeoff() {
  const most = (value) => Math.max(...data.policies.map(value));
  const ranges = { xs: [0, most(recalls) * 1.25 || 0.01], ys: [0, most((policy) => policy.bill) * 1.1] };
  const { canvas, x, y } = plot(byId("tradeoff"), { height: 260, ...ranges, xLabel: percent, yLabel: (bill) => bill.toFixed(1) });
  data.policies.forEach((policy, index) => {
    const [cx, cy] = [x(recalls(policy)), y(policy.bill)];
    canvas.append(shape("circle", { class: colour(index), cx, cy, r: 6 }), shape("text", { x: cx + 9, y: cy + (index % 2 ? 14 : -6) }, policy.name));
  });
}

function drawConversations() {
  const [width, left] = [byId("conversations").clientWidth, 280];
  const all = [...data.conversations].sort((a, b) => b.outcomes[0].dollars - a.outcomes[0].dollars);
  const top = Math.max(1.1, ...data.policies.map((policy) => policy.worst));
  const [x, bottom] = [(bill) => left + (bill / top) * (width - left - 20), all.length * 20 + 24];
  const canvas = shape("svg", { viewBox: `0 0 ${width} ${bottom}`, role: "img" });
  canvas.append(...ticks([0, top], 0).map((bill) => shape("text", { x: x(bill), y: 10, "text-anchor": "middle" }, bill.toFixed(1))));
  all.forEach(({ path, outcomes }, row) => {
    const cy = row * 20 + 28;
    const name = `${path.split(/[\\/]/).at(-1).slice(0, 34)} (${dollars(outcomes[0].dollars)})`;
    canvas.append(shape("text", { x: 0, y: cy + 4 }, name), shape("line", { class: "grid", x1: left, x2: x(top), y1: cy, y2: cy }));
    outcomes.slice(1).forEach((outcome, index) => {
      const bill = outcome.dollars / outcomes[0].dollars || 1;
      canvas.append(shape("circle", { class: colour(index + 1), cx: x(bill), cy, r: 4.5 }, shape("title", {}, `${data.policies[index + 1].name}: ${bill.toFixed(3)}`)));
    });
  });
  canvas.append(shape("line", { class: "cursor", x1: x(1), x2: x(1), y1: 16, y2: bottom }));
  byId("conversations").replaceChildren(canvas);
}

const row = (policy) => ({
  cells: [policy.name, dollars(policy.dollars), policy.bill.toFixed(3), policy.worst.toFixed(3), count(policy.tokens), percent(recalls(policy))],
});
byId("totals").append(table(["", ">Input", ">Bill", ">Worst", ">Tokens", ">Recalls"], data.policies.map(row)));
fill(byId("legend"), {}, data.policies.slice(1).map((policy, index) => [html("i", { class: colour(index + 1) }), policy.name]));
window.onresize = () => [drawTradeoff, drawConversations].forEach((draw) => draw());
window.onresize();
