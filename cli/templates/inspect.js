const view = { ...data.start, fragment: null };
const requests = () => data.runs[view.run].requests;
let fragments = [];

// Each request holds only what changed since the one before.
function unfold() {
  const fates = [];
  for (const request of requests().slice(0, view.request + 1)) {
    for (const [index, fate] of request.changes) fates[index] = fate;
    fates.length = request.count;
  }
  return fates.map(([sentTokens, rendering, cache, marker, reason, sent, image], index) => ({
    ...data.fragments[index], index, sentTokens, rendering, cache, marker, reason, sent, image,
  }));
}

function drawTargets() {
  const request = (bill) => `Request ${view.request + 1}: ${count(bill.tokens)} tokens, ${dollars(bill.dollars)}`;
  const plain = requests().at(-1).spentPlain;
  const card = (run, index) => {
    const change = run.outcome.dollars / plain - 1 || 0;
    return html(
      "button",
      { type: "button", "aria-pressed": index === view.run, onclick: () => show({ run: index }) },
      html("span", { class: "quiet" }, `${run.target.toUpperCase()}, with ${run.outcome.recalls} estimated recalls`),
      html("b", { class: change > 0 ? "loss" : "" }, `${dollars(run.outcome.dollars)} (${change > 0 ? "+" : "−"}${percent(Math.abs(change))})`),
      html("span", {}, request(run.requests[view.request].sent)),
    );
  };
  const baseline = html(
    "div", {},
    html("span", { class: "quiet" }, `PLAIN, all ${requests().length} requests`),
    html("b", {}, dollars(plain)),
    html("span", {}, request(requests()[view.request].plain)),
  );
  byId("targets").replaceChildren(baseline, ...data.runs.map(card));
}

function drawTimeline(id, ours, plain, yLabel) {
  const all = requests();
  const top = all.reduce((most, request) => Math.max(most, ours(request), plain(request)), 0) * 1.08;
  const { canvas, x, y } = plot(byId(id), { height: 170, xs: [1, all.length], ys: [0, top], xLabel: count, yLabel });
  for (const [kind, value] of [["plain", plain], ["ours", ours]]) {
    canvas.append(shape("polyline", { class: kind, points: all.map((request, index) => `${x(index + 1)},${y(value(request))}`).join(" ") }));
  }
  all.forEach((request, index) => {
    if (request.rewrite) canvas.append(shape("circle", { class: "write", cx: x(index + 1), cy: y(ours(request)), r: 3.5 }));
  });
  canvas.append(shape("line", { class: "cursor", x1: x(view.request + 1), x2: x(view.request + 1), y1: y(0), y2: y(top) }));
  canvas.onclick = (event) => {
    const share = (event.clientX - canvas.getBoundingClientRect().left - x(1)) / (x(all.length) - x(1) || 1);
    show({ request: Math.round(share * (all.length - 1)) });
  };
}

function drawStrip(request) {
  const width = byId("strip").clientWidth;
  const canvas = shape("svg", { viewBox: `0 0 ${width} 74`, role: "img", "aria-label": "The request's fragments, sized by tokens" });
  const scale = (width - 12) / (fragments.reduce((sum, fragment) => sum + fragment.sentTokens, 0) || 1);
  const breaks = fragments.find((fragment) => fragment.cache !== "read");
  const marks = [];
  let left = 6;
  for (const fragment of fragments) {
    const size = fragment.sentTokens * scale;
    const kind = `${fragment.cache} ${fragment.sent === null ? "" : "shortened"}`;
    const box = { class: kind, "data-index": fragment.index, x: left, y: 14, width: size > 3 ? size - 1 : size + 0.2, height: 40 };
    const title = shape("title", {}, `${fragment.id} ${fragment.kind}, ${count(fragment.sentTokens)} tokens`);
    canvas.append(shape("rect", { ...box, onclick: () => select(fragment.index) }, title));
    if (fragment === breaks) {
      const isLate = left > width / 2;
      marks.push(shape("line", { class: "loss", x1: left, x2: left, y1: 12, y2: 72 }));
      const label = `the cache ends here: ${count(request.sent.read)} tokens read`;
      marks.push(shape("text", { class: "loss", x: left + (isLate ? -6 : 6), y: 69, "text-anchor": isLate ? "end" : "start" }, label));
    }
    left += size;
    if (fragment.marker) marks.push(shape("text", { x: left, y: 11, "text-anchor": "middle" }, "▼"));
  }
  canvas.append(...marks);
  byId("strip").replaceChildren(canvas);
}

function drawLedger({ sent, plain, rewrite, miss, passes, horizon, warnings }) {
  const signed = (number) => (number < 0 ? "−" : "+") + count(Math.abs(number));
  const story = [
    `${count(sent.tokens)} tokens for ${dollars(sent.dollars)}, against ${count(plain.tokens)} for ${dollars(plain.dollars)} plain.`,
    rewrite && `Rewritten from f${rewrite.from}: ${count(rewrite.tokens_saved)} tokens out and ${count(rewrite.cached_tokens_lost)} cached tokens lost, ` +
      `which sums to ${signed(rewrite.sum)} over ${count(horizon)} requests.`,
    miss && !rewrite && `Cache: ${miss.detail}.`,
    ...warnings.map((warning) => `Warning: ${warning}.`),
  ];
  byId("story").textContent = story.filter(Boolean).join(" ");
  const row = (pass) => ({
    class: pass.taken ? "" : "quiet",
    cells: [
      pass.name, `${pass.fragments} ${pass.rewrites ? "already sent" : "new"}`, count(pass.tokens_saved), count(pass.cached_tokens_lost),
      signed(pass.sum), pass.taken ? "taken" : pass.sum > 0 ? "waits for a larger batch" : "not taken",
    ],
  });
  const columns = ["Pass", "Fragments", ">Tokens saved", ">Cached tokens lost", ">Sum over the horizon", "Verdict"];
  byId("ledger").replaceChildren(passes.length ? table(columns, passes.map(row)) : "");
}

function drawImages() {
  const images = fragments.filter((fragment) => fragment.image);
  const card = ({ id, index, image, thumbnail }) =>
    html(
      "button",
      { type: "button", class: image.fate, title: data.texts[image.description], onclick: () => select(index) },
      thumbnail && html("img", { src: thumbnail, alt: "", loading: "lazy" }),
      html("div", {}, `${id}: ${image.fate}`),
      html("div", { class: "quiet" }, scored(image)),
    );
  byId("gallery").hidden = !images.length;
  byId("images").replaceChildren(...images.map(card));
}

function drawFragments() {
  const query = byId("search").value.toLowerCase();
  const matches = (fragment) => [fragment.id, fragment.kind, fragment.tool, fragment.rendering, fragment.excerpt, fragment.text].some((text) => text?.toLowerCase().includes(query));
  const row = (fragment) => ({
    "data-index": fragment.index,
    onclick: () => select(fragment.index),
    cells: [
      [html("i", { class: fragment.cache, title: fragment.cache }), fragment.id], fragment.kind, count(fragment.tokens),
      count(fragment.sentTokens), fragment.rendering === "verbatim" ? "" : fragment.rendering, [fragment.tool && `${fragment.tool}: `, fragment.excerpt],
    ],
  });
  const rows = (query ? fragments.filter(matches) : fragments).map(row);
  byId("fragments").replaceChildren(table(["Id", "Kind", ">Given", ">Sent", "Pass", "Text"], rows));
}

function select(index) {
  view.fragment = index;
  for (const node of document.querySelectorAll("[data-index]")) {
    const isSelected = Number(node.dataset.index) === index;
    if (node.tagName === "rect") node.classList.toggle("selected", isSelected);
    else node.setAttribute("aria-selected", isSelected);
  }
  const [list, row] = [byId("fragments"), document.querySelector("tr[aria-selected=true]")];
  if (row && (row.offsetTop < list.scrollTop + 30 || row.offsetTop > list.scrollTop + list.clientHeight - 30)) list.scrollTop = row.offsetTop - 120;
  byId("detail").replaceChildren(...describe(fragments[index]));
}

function show(change) {
  Object.assign(view, change);
  view.request = Math.max(0, Math.min(view.request, requests().length - 1));
  const request = requests()[view.request];
  fragments = unfold();
  Object.assign(byId("request"), { max: requests().length, value: view.request + 1 });
  byId("position").value = `${view.request + 1} of ${requests().length}`;
  byId("model").textContent = request.model;
  drawTargets();
  drawTimeline("tokens", (one) => one.sent.tokens, (one) => one.plain.tokens, count);
  drawTimeline("money", (one) => one.spent, (one) => one.spentPlain, (amount) => "$" + +amount.toPrecision(3));
  drawStrip(request);
  drawLedger(request);
  drawImages();
  drawFragments();
  const saving = (fragment) => fragment.tokens - fragment.sentTokens;
  const largest = fragments.reduce((best, fragment) => (saving(fragment) > saving(best) ? fragment : best), fragments[0]);
  select(view.fragment !== null && view.fragment < fragments.length ? view.fragment : largest?.index);
}

function step(by) {
  const listed = [...document.querySelectorAll("tr[data-index]")].map((row) => Number(row.dataset.index));
  select(listed[listed.indexOf(view.fragment) + by] ?? view.fragment);
}

document.onkeydown = (event) => {
  const anywhere = { ArrowUp: () => step(-1), ArrowDown: () => step(1), Escape: () => byId("search").blur() };
  const outsideSearch = {
    ArrowLeft: () => show({ request: view.request - 1 }),
    ArrowRight: () => show({ request: view.request + 1 }),
    "/": () => byId("search").focus(),
    ...Object.fromEntries(data.runs.map((_, run) => [run + 1, () => show({ run })])),
  };
  const action = anywhere[event.key] ?? (event.target !== byId("search") && outsideSearch[event.key]);
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};
for (const id of ["tokens", "money"]) {
  const key = (kind, name) => [html("i", { class: kind }), name];
  byId(id).previousElementSibling.append(html("span", { class: "legend" }, key("plain", "plain"), key("ours", "compiled"), key("write", "rewrite")));
}
byId("request").oninput = (event) => show({ request: event.target.value - 1 });
byId("search").oninput = window.onresize = () => show({});
show({});
