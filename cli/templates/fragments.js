// The list of fragments, and the prompt that they make.
function marked(text) {
  if (!view.search) return text;
  const pieces = text.split(new RegExp(`(${view.search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i"));
  return pieces.map((piece, index) => (index % 2 ? html("mark", {}, piece) : piece));
}

// How well a fragment matches the search, 0 being best, and the words around the match.
// A result is also found by its call, which names its file.
function match(fragment, fragments) {
  const { id, kind, tool, rendering, excerpt, text, sent, line } = fragment;
  const wanted = view.search.toLowerCase();
  if (wanted === id) return { rank: 0, words: excerpt };
  const call = fragment.call && fragments[fragment.call.slice(1)].text;
  const places = [text ?? excerpt, line, sent, call, tool, kind, rendering];
  for (const [rank, where] of places.entries()) {
    const at = where?.toLowerCase().indexOf(wanted);
    if (at >= 0) return { rank: rank + 1, words: (at > 15 ? "…" : "") + where.slice(Math.max(0, at - 15), at + 100) };
  }
}

// The one that the address names, else the best match, else the one that saves the most.
function chosenFragment(fragments) {
  const merit = (one) => (view.search ? -(match(one, fragments)?.rank ?? Infinity) : one.tokens - one.sentTokens);
  const listed = fragments.map((fragment) => ({ fragment, merit: merit(fragment) })).filter(({ merit }) => merit > -Infinity);
  const best = listed.reduce((best, next) => (next.merit > best.merit ? next : best), listed[0]);
  return (listed.find(({ fragment }) => fragment.id === view.fragment) ?? best)?.fragment;
}

function drawFragments(request, fragments) {
  const row = (fragment) => {
    const text = view.search ? match(fragment, fragments)?.words : fragment.excerpt;
    const pass = fragment.rendering === "verbatim" ? "" : html("abbr", { title: PASSES[fragment.rendering] }, fragment.rendering);
    return text !== undefined && {
      "data-id": fragment.id,
      "data-focus": fragment.id,
      onclick: () => openFragment(fragment.id),
      cells: [
        [html("i", { class: fragment.cache, title: fragment.cache }), fragment.id], fragment.kind, count(fragment.tokens),
        count(fragment.sentTokens), pass, [fragment.tool && `${fragment.tool}: `, marked(text)],
      ],
    };
  };
  const added = request.added.map(([name, tokens]) => ({ cells: ["", "added", "", count(tokens), "", ADDED[name]] }));
  const size = billedInput().tokens;
  const unlogged = size - request.sent.tokens;
  if (unlogged) added.push({ cells: ["", "unlogged", "", count(unlogged), "", ADDED.unlogged] });
  const total = { class: "total", cells: ["All", "", "", count(size), "", ""] };
  const rows = fragments.map(row).filter(Boolean);
  const list = table(["Id", "Kind", ">Given", ">Sent", "Pass", "Text"], view.search ? rows : [...added, ...rows, total]);
  byId("fragments").replaceChildren(rows.length ? list : html("p", {}, "Nothing matches."));
}

function drawPrompt(request, fragments) {
  const block = (title, content) => [html("h3", {}, title), content];
  const text = (words) => html("pre", {}, marked(words));
  const picture = ({ thumbnail, image }) => (thumbnail ? html("img", { src: thumbnail, alt: image.description }) : text("(image)"));
  const images = fragments.filter((fragment) => fragment.image?.shown_at);
  const sent = (fragment) => [
    images.filter(({ image }) => image.shown_at === fragment.id).flatMap((again) => block(`${again.id}, shown again`, picture(again))),
    block(
      [fragment.id, `${fragment.role} ${fragment.kind}`, fragment.tool].filter(Boolean).join(" · "),
      fragment.image && fragment.sent === undefined ? picture(fragment) : text(fragment.sent ?? fragment.text),
    ),
  ].flat();
  const isLeftOut = (fragment) => ["fold", "dropped"].includes(fragment.rendering) && fragment.sent === undefined;
  const added = request.added.map(([name, tokens, words]) => block(`${ADDED[name]}: ${count(tokens)} tokens`, words !== null && text(data.texts[words])));
  byId("whole").open = Boolean(view.prompt);
  byId("prompt").replaceChildren();
  if (view.prompt) fill(byId("prompt"), {}, [added, fragments.filter((fragment) => !isLeftOut(fragment)).map(sent)]);
}

function select(fragment) {
  for (const node of document.querySelectorAll("[data-id]")) {
    const isSelected = node.dataset.id === fragment?.id;
    if (node.tagName === "rect") node.classList.toggle("selected", isSelected);
    else fill(node, { "aria-selected": isSelected, tabindex: isSelected ? 0 : -1 }, []);
  }
  const [list, row] = [byId("fragments"), document.querySelector("tr[aria-selected=true]")];
  if (row && (row.offsetTop < list.scrollTop + 30 || row.offsetTop > list.scrollTop + list.clientHeight - 30)) list.scrollTop = row.offsetTop - 120;
  byId("detail").replaceChildren(...describe(fragment));
  for (const text of byId("detail").querySelectorAll("pre")) text.scrollTop = (text.querySelector("mark")?.offsetTop ?? 0) - 60;
}
