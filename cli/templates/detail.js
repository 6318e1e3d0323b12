// One fragment: why it was sent as it was, and the original beside what was sent.
function describe(fragment) {
  if (!fragment) return [html("p", { class: "quiet" }, "Select a fragment.")];
  const { image } = fragment;
  const side = (title, content) => html("div", {}, html("h3", {}, title), content);
  const original = fragment.thumbnail
    ? html("img", { src: fragment.thumbnail, alt: data.texts[image.description] })
    : html("pre", { id: "original" }, fragment.text ?? "(an image that is not in the request)");
  const isChanged = fragment.sent !== null;
  return [
    html("h2", {}, `${fragment.id} · ${fragment.kind} · ${fragment.tool ?? fragment.role}`, html("span", { class: "quiet" }, fragment.path)),
    html("p", { id: "reason" }, data.texts[fragment.reason]),
    image && html("p", {}, `${data.texts[image.description]} — ${image.fate}, ${scored(image)}.`),
    image?.fallback && html("p", { class: "loss" }, `Fallback: ${image.fallback}.`),
    html(
      "div",
      { class: "pair" },
      side(`${isChanged ? "Given" : "Given and sent"}: ${count(fragment.tokens)} tokens`, original),
      isChanged && side(`Sent (${fragment.rendering}): ${count(fragment.sentTokens)} tokens`, html("pre", { id: "sent" }, data.texts[fragment.sent])),
    ),
    image?.source != null && html("details", {}, html("summary", {}, "The scorer's source"), html("pre", {}, data.texts[image.source])),
  ].filter(Boolean);
}

function scored(image) {
  return image.score === null ? "not scored" : `score ${Math.round(image.score)} (${image.scorer})`;
}
