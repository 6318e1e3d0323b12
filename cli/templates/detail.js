// One fragment: why it was sent as it was, and the original beside what was sent.
function describe(fragment) {
  if (!fragment) return [html("p", { class: "quiet" }, "Select a fragment.")];
  const { image } = fragment;
  const side = (title, content) => html("div", {}, html("h3", {}, title), content);
  const original = fragment.thumbnail
    ? html("img", { src: fragment.thumbnail, alt: image.description })
    : html("pre", { id: "original" }, marked(fragment.text ?? "(an image that is not in the request)"));
  const isChanged = fragment.rendering !== "verbatim";
  const [sentTitle, sentText] = standIn(fragment);
  const sent = html("pre", { id: "sent" }, marked(sentText));
  return [
    html("h2", {}, `${fragment.id} · ${fragment.kind} · ${fragment.tool ?? fragment.role}`, html("span", { class: "quiet" }, fragment.path)),
    html("p", { id: "reason" }, fragment.reason),
    isChanged && fragment.kind !== "reasoning" && html("p", { class: "quiet" }, `The pass ${fragment.rendering}: ${PASSES[fragment.rendering] ?? "a shorter form"}.`),
    image && html("p", {}, `${image.description} — ${image.fate}, ${scored(image)}.`),
    image?.fallback && html("p", { class: "loss" }, `Fallback: ${image.fallback}.`),
    html(
      "div",
      { class: "pair" },
      side(`${isChanged ? "Given" : "Given and sent"}: ${count(fragment.tokens)} tokens`, original),
      isChanged && side(sentTitle, sent),
    ),
    fragment.source && html("details", {}, html("summary", {}, "The scorer's source"), html("pre", {}, fragment.source)),
  ].filter(Boolean);
}

// The title and the text of what the model reads in place of a fragment.
function standIn({ sent, line, sentTokens, image, rendering, kind }) {
  const title = `Sent: ${count(sentTokens)} tokens`;
  if (sent !== undefined) return [title, sent];
  if (line !== undefined) return ["Sent as this line of an index", line];
  if (rendering === "fold" && kind !== "reasoning") return [title, "(left out with the calls that it went with, which an index lists)"];
  return [title, sentTokens && image ? "(a smaller image)" : "(nothing)"];
}

function scored(image) {
  return image.score === null ? "not scored" : `score ${Math.round(image.score)} (${image.scorer})`;
}
