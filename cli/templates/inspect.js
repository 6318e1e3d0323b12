// The parts that sum a request up, and what ties the page together.
const signed = (amount) => (amount < 0 ? "−" : "+") + dollars(Math.abs(amount));

function drawTargets() {
  const plain = data.plain.outcome.dollars;
  const card = ({ target, outcome }) => {
    const change = outcome.dollars / plain - 1 || 0;
    return html(
      "button",
      { type: "button", "data-focus": target, "aria-pressed": target === view.target, onclick: () => go({ target }) },
      html("span", { class: "quiet" }, `${target.toUpperCase()}: ${TARGETS[target] ?? "your own mix"}`),
      html("b", { class: change > 0 ? "loss" : "" }, `${dollars(outcome.dollars)} (${change > 0 ? "+" : "−"}${percent(Math.abs(change))})`),
      html("span", {}, `Estimated recalls: ${outcome.recalls}`),
    );
  };
  const baseline = html("div", {}, html("span", { class: "quiet" }, "PLAIN: uncompiled, well cached"), html("b", {}, dollars(plain)));
  byId("targets").replaceChildren(baseline, ...data.runs.map(card));
}

function drawStory({ sent, plainTokens, rewrite, miss, added, warnings }, fragments) {
  const [at, canRecall] = [view.request - 1, added.some(([name]) => name === "recall tool") || fragments.some((one) => one.tool?.includes("tersec_recall"))];
  const recalled = run().recalled[at].map((index) => `f${index}`);
  const story = [
    `${count(sent.tokens)} tokens for ${dollars(run().charges[at])}, against ${count(plainTokens)} for ${dollars(data.plain.charges[at])} plain.`,
    recalled.length && `That includes a recall of ${recalled.join(", ")}, which the reply quotes.`,
    rewrite?.sentence,
    miss && !rewrite && `Cache: ${miss.detail}.`,
    !canRecall && "Recall is off in this request, so nothing is hidden from the model.",
    ...[...new Set([...data.warnings, ...warnings])].map((warning) => `Warning: ${warning}.`),
  ];
  byId("story").replaceChildren(...story.filter(Boolean).map((sentence) => html("p", {}, sentence)));
}

function drawLedger({ passes, horizon }) {
  const row = (pass) => ({
    class: pass.taken ? "" : "quiet",
    cells: [
      pass.name, `${pass.fragments} ${pass.rewrites ? "already sent" : "new"}`, count(pass.tokens_saved), count(pass.cached_tokens_lost),
      signed(pass.dollars), pass.taken ? "done" : pass.sum > 0 ? "waits for a larger batch" : "not done", PASSES[pass.name],
    ],
  });
  const gain = `>Gain over ${count(horizon)} requests${view.target === "cost" ? "" : ", with time and quality priced in"}`;
  const columns = ["Pass", "Fragments", ">Tokens saved", ">Cached tokens lost", gain, "Verdict", "What it sends"];
  byId("ledger").replaceChildren(passes.length ? table(columns, passes.map(row)) : "");
}

function drawEvents() {
  const rows = run().requests.flatMap(({ rewrite }, index) => {
    const link = (fragment) => html("a", { href: address({ request: index + 1, fragment }), "data-focus": `${index}${fragment}` }, index + 1);
    const rewritten = ({ from, tokens_saved, dollars_now, dollars_each, pays_back_after: after }) => [
      link(`f${from}`), `Rewrite from f${from}`, count(tokens_saved), signed(dollars_now), `$${dollars_each.toFixed(5)}`,
      after === null ? "never" : after ? `at request ${index + 1 + after}` : "at once",
    ];
    const recalls = run().recalled[index].map((fragment) => [link(`f${fragment}`), `Recall of f${fragment}`, "", "", "", ""]);
    return [...(rewrite ? [rewritten(rewrite.figures)] : []), ...recalls].map((cells) => ({ cells }));
  });
  const columns = ["Request", "What", ">Tokens taken out", ">Adds to this bill", ">Saves each later request", "Pays back"];
  byId("events").replaceChildren(rows.length ? table(columns, rows) : html("p", {}, "There are none under this target."));
}

function drawImages(fragments) {
  const images = fragments.filter((fragment) => fragment.image);
  const card = ({ id, image, thumbnail }) =>
    html(
      "button",
      { type: "button", class: image.fate, title: image.description, "data-focus": `image ${id}`, onclick: () => go({ fragment: id }) },
      thumbnail && html("img", { src: thumbnail, alt: "", loading: "lazy" }),
      html("div", {}, `${id}: ${image.fate}`),
      html("div", { class: "quiet" }, scored(image)),
    );
  byId("gallery").hidden = !images.length;
  byId("images").replaceChildren(...images.map(card));
}

function show() {
  readAddress();
  const [request, fragments] = [current(), unfold()];
  Object.assign(byId("request"), { max: run().requests.length, value: view.request });
  byId("position").value = `${view.request} of ${run().requests.length}`;
  byId("model").textContent = `priced as ${request.model || "an unknown model"}`;
  byId("saving").textContent = run().sentence;
  byId("search").value = view.search;
  keepingFocus(() => {
    for (const draw of [drawTargets, drawTimelines, drawStrip, drawStory, drawLedger, drawEvents, drawFragments, drawPrompt]) draw(request, fragments);
    drawImages(fragments);
    const saving = (fragment) => fragment.tokens - fragment.sentTokens;
    const largest = fragments.reduce((best, fragment) => (saving(fragment) > saving(best) ? fragment : best), fragments[0]);
    const listed = fragments.filter((fragment) => !view.search || match(fragment, fragments));
    select(listed.find((fragment) => fragment.id === view.fragment) ?? (view.search ? listed[0] : largest));
  });
}

byId("fragments").onkeydown = (event) => {
  const next = event.target[{ ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[event.key]];
  if (!next?.dataset.id) return;
  event.preventDefault();
  next.focus({ preventScroll: true });
  go({ fragment: next.dataset.id }, "replaceState");
};
document.onkeydown = (event) => {
  const action = {
    ArrowLeft: () => go({ request: Math.max(1, view.request - 1) }, "replaceState"),
    ArrowRight: () => go({ request: Math.min(run().requests.length, view.request + 1) }, "replaceState"),
    "/": () => byId("search").focus(),
    ...Object.fromEntries(data.runs.map(({ target }, index) => [index + 1, () => go({ target })])),
  }[event.key];
  const box = event.target.closest(".scroll, #images");
  const scrolls = event.key.startsWith("Arrow") && box?.scrollWidth > box?.clientWidth;
  if (!action || scrolls || event.target === byId("search") || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};
for (const id of ["tokens", "money"]) {
  const keys = Object.entries({ plain: "plain", ours: "compiled", write: "rewrite", loss: "recall" });
  byId(id).previousElementSibling.append(html("span", { class: "legend" }, keys.map(([kind, name]) => [html("i", { class: kind }), name])));
}
byId("request").oninput = (event) => go({ request: event.target.value }, "replaceState");
byId("search").oninput = (event) => go({ search: event.target.value }, "replaceState");
byId("whole").ontoggle = ({ target }) => target.open !== Boolean(view.prompt) && go({ prompt: target.open ? "open" : "" });
window.onpopstate = window.onresize = show;
show();
