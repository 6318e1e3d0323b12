// The conversation over time, and one request as a strip.
function drawTimeline(id, ours, plain, yLabel, yTitle) {
  const top = [...ours, ...plain].reduce((most, value) => Math.max(most, value), 0) * 1.08;
  const axes = { height: 190, xs: [firstRequest, lastRequest], ys: [0, top], xLabel: count, yLabel, xTitle: "Request", yTitle };
  const { canvas, x, y } = plot(byId(id), axes);
  for (const [kind, values] of [["plain", plain], ["ours", ours]]) {
    const points = values.map((value, index) => `${x(firstRequest + index)},${y(value)}`).join(" ");
    canvas.append(shape("polyline", { class: kind, points }, shape("title", {}, `Ends at ${yLabel(values.at(-1))}`)));
  }
  run().requests.forEach((request, index) => {
    const dot = (kind, r) => canvas.append(shape("circle", { class: kind, cx: x(firstRequest + index), cy: y(ours[index]), r }));
    if (run().recalled[index].length) dot("loss", 5);
    if (request.rewrite) dot("write", 3.5);
  });
  canvas.append(shape("line", { class: "cursor", x1: x(view.request), x2: x(view.request), y1: y(0), y2: y(top) }));
  canvas.onclick = (event) => {
    const share = (event.clientX - canvas.getBoundingClientRect().left - x(firstRequest)) / (x(lastRequest) - x(firstRequest) || 1);
    go({ request: firstRequest + Math.max(0, Math.round(share * (ours.length - 1))) });
  };
}

function drawTimelines() {
  const { charges } = run();
  const soFar = (charges, sum = 0) => charges.map((charge) => (sum += charge?.dollars ?? 0));
  // A request that is not billed has no size either, so the line stays level there.
  const sizes = (charges, last = charges.find(Boolean)?.tokens ?? 0) => charges.map((charge) => (last = charge?.tokens ?? last));
  drawTimeline("tokens", sizes(charges), sizes(data.plain.charges), count, "Tokens");
  // Cents are too coarse for the steps of a small bill's axis.
  const label = data.plain.outcome.dollars < 0.05 ? preciseDollars : dollars;
  drawTimeline("money", soFar(charges), soFar(data.plain.charges), label, "Dollars");
}

// The blocks of a request in order: its fragments, and what is billed besides them.
function stripBlocks(fragments, { tokens, read }) {
  const sum = (some) => some.reduce((total, fragment) => total + fragment.sentTokens, 0);
  const cached = fragments.filter((fragment) => fragment.cache === "read");
  const rest = fragments.slice(cached.length);
  const besides = Math.max(0, tokens - sum(fragments));
  // Most of it is the agent's prompt, which comes first. What the cache did not hold of it is drawn with the rest.
  const ahead = Math.max(0, Math.min(besides, read - sum(cached)));
  const unlogged = (sentTokens, cache) => (sentTokens ? [{ sentTokens, cache, rendering: "verbatim" }] : []);
  return [...unlogged(ahead, "read"), ...cached, ...unlogged(besides - ahead, rest[0]?.cache ?? "read"), ...rest];
}

function drawStrip(request, fragments) {
  const width = byId("strip").clientWidth;
  const canvas = shape("svg", { viewBox: `0 0 ${width} 74`, role: "img", "aria-label": "The request's fragments, sized by tokens" });
  const input = billedInput();
  const blocks = stripBlocks(fragments, input);
  const scale = (width - 12) / (blocks.reduce((sum, block) => sum + block.sentTokens, 0) || 1);
  const breaks = blocks.find((block) => block.cache !== "read");
  const marks = [];
  let left = 6;
  for (const block of blocks) {
    const size = block.sentTokens * scale;
    const kind = `${block.cache} ${block.rendering === "verbatim" ? "" : "shortened"}`;
    const box = { class: kind, x: left, y: 14, width: size > 3 ? size - 1 : size + 0.2, height: 40 };
    if (block.id) Object.assign(box, { "data-id": block.id, onclick: () => openFragment(block.id, { search: "" }) });
    const name = block.id ? `${block.id} ${block.kind}` : "Not in the log, such as the agent's prompt";
    canvas.append(shape("rect", box, shape("title", {}, `${name}, ${count(block.sentTokens)} tokens`)));
    if (block === breaks) {
      const isLate = left > width / 2;
      marks.push(shape("line", { class: "loss", x1: left, x2: left, y1: 12, y2: 72 }));
      const label = `${width > 700 ? "the cache ends here: " : ""}${count(input.read)} of ${count(input.tokens)} read`;
      marks.push(shape("text", { class: "loss", x: left + (isLate ? -6 : 6), y: 69, "text-anchor": isLate ? "end" : "start" }, label));
    }
    left += size;
    if (block.marker) marks.push(shape("text", { x: left, y: 11, "text-anchor": "middle" }, "▼"));
  }
  canvas.append(...marks);
  byId("strip").replaceChildren(canvas);
}
