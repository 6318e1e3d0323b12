// What is shown lives in the address, so that reload, Back and links work.
const view = {};
const run = () => data.runs.find((one) => one.target === view.target);
const current = () => run().requests[view.request - 1];

function readAddress() {
  const given = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  Object.assign(view, { fragment: "", search: "", prompt: "" }, data.start, given);
  if (!run()) view.target = data.start.target;
  view.request = Math.max(1, Math.min(Math.round(Number(view.request)) || 1, run().requests.length));
}

const address = (change) => "#" + new URLSearchParams(Object.entries({ ...view, ...change }).filter(([, value]) => value));

// Each step of a slider or a typed word does not deserve its own place in the history.
function go(change, how = "pushState") {
  history[how](null, "", address(change));
  show();
}

// Each request holds only the fragments that changed since the one before.
function unfold() {
  const rows = [];
  for (const { changes, ends } of run().requests.slice(0, view.request)) {
    for (let at = 0; at < changes.length; at += 3) rows[changes[at]] = changes.slice(at + 1, at + 3);
    rows.length = ends[2];
  }
  const [read, written] = current().ends;
  return rows.map(([given, fate], index) => {
    const cache = index < read ? "read" : index < written ? "write" : "plain";
    const [sentTokens, rendering, marker, reason, sent, judged] = data.fates[fate];
    const { image, source } = JSON.parse(data.texts[judged] ?? "{}");
    const texts = { reason: data.texts[reason], sent: data.texts[sent], source: data.texts[source] };
    return { ...data.fragments[given], ...texts, sentTokens, rendering, cache, marker, image };
  });
}
