// The words of the page, explained where they appear.
const PASSES = {
  terse: "your own shorter form",
  data: "JSON without needless quotes, and rows as a table",
  gutter: "line numbers without their padding",
  prefix: "a path that many lines share, written once",
  terminal: "output without colours and redrawn lines",
  repeats: "a reference in place of lines that are shown above",
  stub: "an extract in place of a result that can be recalled",
  fold: "a line of an index in place of a finished call and its result",
  picture: "a description in place of an image that can be recalled",
  downscale: "a smaller copy of an image",
  dropped: "left out",
};
const TARGETS = { cost: "the lowest bill", quality: "hides only what is surely done with", speed: "the smallest context" };
const ADDED = {
  provider: "What the provider puts ahead of a request",
  "recall tool": "The tool by which the model gets hidden content back",
  unlogged: "What the billed usage shows beyond these estimates, such as the agent's prompt",
};
