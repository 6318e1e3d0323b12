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
  const soFar = (charges, sum = 0) => charges.map((charge) => (sum += charge?.[1] ?? 0));
  // A request that is not billed has no size either, so the line stays level there.
  const sizes = (charges, last = charges.find(Boolean)?.[0] ?? 0) => charges.map((charge) => (last = charge?.[0] ?? last));
  drawTimeline("tokens", sizes(charges), sizes(data.plain.charges), count, "Tokens");
  drawTimeline("money", soFar(charges), soFar(data.plain.charges), dollars, "Dollars");
}

function drawStrip(request, fragments) {
  const width = byId("strip").clientWidth;
  const canvas = shape("svg", { viewBox: `0 0 ${width} 74`, role: "img", "aria-label": "The request's fragments, sized by tokens" });
  const scale = (width - 12) / (fragments.reduce((sum, fragment) => sum + fragment.sentTokens, 0) || 1);
  const breaks = fragments.find((fragment) => fragment.cache !== "read");
  const marks = [];
  let left = 6;
  for (const fragment of fragments) {
    const size = fragment.sentTokens * scale;
    const kind = `${fragment.cache} ${fragment.rendering === "verbatim" ? "" : "shortened"}`;
    const box = { class: kind, "data-id": fragment.id, x: left, y: 14, width: size > 3 ? size - 1 : size + 0.2, height: 40 };
    const title = shape("title", {}, `${fragment.id} ${fragment.kind}, ${count(fragment.sentTokens)} tokens`);
    canvas.append(shape("rect", { ...box, onclick: () => openFragment(fragment.id, { search: "" }) }, title));
    if (fragment === breaks) {
      const isLate = left > width / 2;
      marks.push(shape("line", { class: "loss", x1: left, x2: left, y1: 12, y2: 72 }));
      const label = `${width > 560 ? "the cache ends here: " : ""}${count(request.sent.read)} tokens read`;
      marks.push(shape("text", { class: "loss", x: left + (isLate ? -6 : 6), y: 69, "text-anchor": isLate ? "end" : "start" }, label));
    }
    left += size;
    if (fragment.marker) marks.push(shape("text", { x: left, y: 11, "text-anchor": "middle" }, "▼"));
  }
  canvas.append(...marks);
  byId("strip").replaceChildren(canvas);
}
