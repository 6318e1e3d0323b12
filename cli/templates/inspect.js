// The parts that sum a request up, and what ties the page together.
const signed = (amount) => (amount > 0 ? "+" : "") + preciseDollars(amount);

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
  const baseline = html("div", {}, html("span", { class: "quiet" }, "PLAIN: without tersec"), html("b", {}, dollars(plain)));
  byId("targets").replaceChildren(baseline, ...data.runs.map(card));
}

function drawStory({ rewrite, miss, added, warnings }, fragments) {
  const [at, canRecall] = [place(), added.some(([name]) => name === "recall tool") || fragments.some((one) => one.tool?.includes("tersec_recall"))];
  const recalled = run().recalled[at].map((index) => `f${index}`);
  const [ours, plain] = [run().charges[at], data.plain.charges[at]];
  const story = [
    ours
      ? `${count(ours.tokens)} tokens for ${preciseDollars(ours.dollars)}, against ${count(plain.tokens)} for ${preciseDollars(plain.dollars)} plain, with the output and any renewals.`
      : "This request is not billed here: it got no reply, or it counts elsewhere.",
    recalled.length && `That includes a recall of ${recalled.join(", ")}, which the reply quotes.`,
    ours?.dropped && `${count(ours.dropped)} tokens of the model's old reasoning are left out from here on, and cannot be recalled.`,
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
    const request = firstRequest + index;
    const follow = (fragment) => (event) => {
      event.preventDefault();
      openFragment(fragment, { request, search: "" });
    };
    const link = (fragment) => html("a", { href: address({ request, fragment, search: "" }), onclick: follow(fragment), "data-focus": `${index}${fragment}` }, request);
    const rewritten = ({ from, tokens_saved, dollars_now, dollars_each, pays_back_after: after }) => [
      link(`f${from}`), `Rewrite from f${from}`, count(tokens_saved), signed(dollars_now), preciseDollars(dollars_each),
      after === null ? "never" : after ? `at request ${request + after}` : "at once",
    ];
    const charge = run().charges[index];
    const recalled = run().recalled[index].map((fragment) => `f${fragment}`);
    const events = [
      rewrite && rewritten(rewrite.figures),
      charge?.dropped && [link(`f${rewrite?.figures.from ?? 0}`), rewrite ? "Of that, old reasoning dropped" : "Old reasoning dropped", count(charge.dropped), signed(charge.rethinking), "", ""],
      charge && recalled.length && [link(recalled[0]), `Recall of ${recalled.join(", ")}`, "", "", "", ""],
    ];
    return events.filter(Boolean).map((cells) => ({ cells }));
  });
  const columns = ["Request", "What", ">Tokens taken out", ">Adds to this bill", ">Saves each later request", "Pays back"];
  byId("events").replaceChildren(rows.length ? table(columns, rows) : html("p", {}, "There are none under this target."));
}

function drawImages(fragments) {
  const images = fragments.filter((fragment) => fragment.image);
  const card = ({ id, image, thumbnail }) =>
    html(
      "button",
      { type: "button", class: image.fate, title: image.description, "data-focus": `image ${id}`, onclick: () => openFragment(id, { search: "" }) },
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
  Object.assign(byId("request"), { min: firstRequest, max: lastRequest, value: view.request });
  byId("position").value = `${view.request} of ${data.allRequests}`;
  byId("model").textContent = `priced as ${request.model || "an unknown model"}`;
  const isPart = lastRequest - data.skipped < data.allRequests;
  const part = isPart && `This page holds requests ${firstRequest} to ${lastRequest}; tersec inspect --at picks others.`;
  byId("saving").textContent = [part, run().sentence, data.guesses].filter(Boolean).join(" ");
  byId("search").value = view.search;
  keepingFocus(() => {
    for (const draw of [drawTargets, drawTimelines, drawStrip, drawStory, drawLedger, drawEvents, drawFragments, drawPrompt]) draw(request, fragments);
    drawImages(fragments);
    select(chosenFragment(fragments));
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
    ArrowLeft: () => go({ request: Math.max(firstRequest, view.request - 1) }, "replaceState"),
    ArrowRight: () => go({ request: Math.min(lastRequest, view.request + 1) }, "replaceState"),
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
byId("search").oninput = (event) => {
  go({ search: event.target.value, fragment: "" }, "replaceState");
  byId("search").closest("section").scrollIntoView({ block: "start" });
};
byId("search").onkeydown = (event) => {
  if (event.key === "Enter") showDetail();
};
byId("whole").ontoggle = ({ target }) => target.open !== Boolean(view.prompt) && go({ prompt: target.open ? "open" : "" });
window.onpopstate = window.onresize = show;
show();
if (view.fragment) showDetail();
