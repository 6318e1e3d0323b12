const COLOURS = ["plain", "loss", "ours", "read", "write"];
const colour = (index) => COLOURS[index % COLOURS.length];
const recalls = (policy) => policy.recalls / policy.requests;

function drawTradeoff() {
  const most = (value) => Math.max(...data.policies.map(value));
  const ranges = { xs: [0, most(recalls) * 1.25 || 0.01], ys: [0, most((policy) => policy.bill) * 1.1] };
  const titles = { xTitle: "Requests with a recall", yTitle: "Bill, as a share of the plain one" };
  const { canvas, x, y } = plot(byId("tradeoff"), { height: 260, ...ranges, xLabel: percent, yLabel: (bill) => bill.toFixed(1), ...titles });
  const labels = [];
  for (const policy of [...data.policies].sort((a, b) => b.bill - a.bill)) {
    const [cx, cy] = [x(recalls(policy)), y(policy.bill)];
    // A label goes below those that it would cover.
    const below = labels.filter((other) => Math.abs(other.x - cx) < 60).map((other) => other.y + 12);
    const label = { x: cx + 9, y: Math.max(cy + 4, ...below) };
    labels.push(label);
    canvas.append(shape("circle", { class: colour(data.policies.indexOf(policy)), cx, cy, r: 6 }), shape("text", label, policy.name));
  }
}

function drawConversations() {
  const bill = (index) => (one) => one.outcomes[index].dollars / one.outcomes[0].dollars || 1;
  const link = ({ page }, target, attributes, text) =>
    html("a", { href: `${page.split("/").map(encodeURIComponent).join("/")}#${new URLSearchParams({ target })}`, ...attributes }, text);
  const name = (path, one) => link(one, data.policies[2].name, { class: "name", title: path }, path.split(/[\\/]/).at(-1));
  const plain = (amount, one) => (one.guessed_models.length ? "(guess) " : "") + dollars(amount);
  // Masking is no target, so it has no inspection.
  const share = (index) => (value, one) => {
    const look = { class: value > 1 ? "loss" : "" };
    return index < 2 ? html("span", look, value.toFixed(3)) : link(one, data.policies[index].name, look, value.toFixed(3));
  };
  // Each column's title, value and look.
  const columns = [
    ["Conversation", (one) => one.path, name],
    ["Priced as", (one) => one.model, String],
    [">Requests", (one) => one.outcomes[0].requests, count],
    [">Plain", (one) => one.outcomes[0].dollars, plain],
    ...data.policies.slice(1).map((policy, index) => [`>${policy.name}`, bill(index + 1), share(index + 1)]),
    [`>Recalls, ${data.policies[2].name}`, (one) => one.outcomes[2].recalls, count],
  ];
  const given = new URLSearchParams(location.hash.slice(1));
  const [by, way] = [columns[given.get("sort")] ? Number(given.get("sort")) : 3, given.get("way") === "ascending" ? "ascending" : "descending"];
  const order = (a, b) => ((a > b) - (a < b)) * (way === "ascending" ? 1 : -1);
  const sorted = [...data.conversations].sort((a, b) => order(columns[by][1](a), columns[by][1](b)));
  const list = table(columns.map(([title]) => title), sorted.map((one) => ({ cells: columns.map(([, value, look]) => look(value(one), one)) })));
  list.querySelectorAll("th").forEach((cell, index) => {
    const sort = () => (location.hash = `sort=${index}&way=${index === by && way === "descending" ? "ascending" : "descending"}`);
    cell.replaceChildren(html("button", { type: "button", "data-focus": `sort ${index}`, onclick: sort }, cell.textContent));
    if (index === by) cell.setAttribute("aria-sort", way);
  });
  keepingFocus(() => byId("conversations").replaceChildren(list));
}

const total = (policy) => ({
  cells: [policy.name, dollars(policy.dollars), ...[policy.bill, policy.cautious, policy.worst].map((bill) => bill.toFixed(3)), percent(recalls(policy))],
});
byId("totals").append(table(["", ">Dollars", ">Bill", ">Cautious", ">Worst", ">Recalls"], data.policies.map(total)));
const lever = (one) => ({
  cells: [one.name + (one.is_on ? "" : " (off)"), dollars(one.saved_dollars).replace("-", "loses "), one.bill.toFixed(3), one.why_idle],
});
byId("levers")?.append(table(["Lever", ">Saves", ">Bill", ""], data.levers.map(lever)));
const tools = Object.entries(data.tools).sort(([, a], [, b]) => b.tokens - a.tokens);
const tool = ([name, used]) => ({ cells: [name, count(used.tokens), used.tokens ? percent(used.sent_tokens / used.tokens) : "-", count(used.recalls)] });
byId("tools").append(table(["Tool", ">Tokens in all requests", ">Share sent", ">Recalls"], tools.map(tool)));
(window.onresize = drawTradeoff)();
(window.onhashchange = drawConversations)();
