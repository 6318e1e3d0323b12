// What is shown lives in the address, so that reload, Back and links work.
const view = {};
const run = () => data.runs.find((one) => one.target === view.target);
// The page of a long conversation holds only some of its requests.
const [firstRequest, lastRequest] = [data.skipped + 1, data.skipped + data.runs[0].requests.length];
const place = () => view.request - firstRequest;
const current = () => run().requests[place()];
// Its `tokens` and those `read` from the cache. The compiler's own figures lack what is not in the log.
const billedInput = () => run().charges[place()] ?? current().sent;

function readAddress() {
  const given = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  Object.assign(view, { fragment: "", search: "", prompt: "" }, data.start, given);
  if (!run()) view.target = data.start.target;
  view.request = Math.max(firstRequest, Math.min(Math.round(Number(view.request)) || 1, lastRequest));
}

const address = (change) => "#" + new URLSearchParams(Object.entries({ ...view, ...change }).filter(([, value]) => value));

// Each step of a slider or a typed word does not deserve its own place in the history.
function go(change, how = "pushState") {
  history[how](null, "", address(change));
  show();
}

// The details stand below the list on a phone, and far below the strip and the images everywhere.
function openFragment(fragment, more = {}) {
  go({ fragment, ...more });
  showDetail();
}
const showDetail = () => byId("detail").scrollIntoView({ block: "nearest" });

// How many fragments were read from the cache: as many as the compiler expected, unless the log shows a miss.
function readFragments(sizes) {
  const { tokens, read } = billedInput();
  let end = current().ends[0];
  let unread = sizes.slice(end).reduce((total, size) => total + size, 0);
  // What the log lacks blurs the place, most of all after a rewrite, so only a clear difference counts.
  const isMiss = !current().rewrite && tokens - read > unread + tokens / 10;
  while (isMiss && end > 0 && unread < tokens - read) unread += sizes[--end];
  return end;
}

// Each request holds only the fragments that changed since the one before.
function unfold() {
  const rows = [];
  for (const { changes, ends } of run().requests.slice(0, place() + 1)) {
    for (let at = 0; at < changes.length; at += 3) rows[changes[at]] = changes.slice(at + 1, at + 3);
    rows.length = ends[2];
  }
  const written = current().ends[1];
  const read = readFragments(rows.map(([, fate]) => data.fates[fate][0]));
  return rows.map(([given, fate], index) => {
    const cache = index < read ? "read" : index < written ? "write" : "plain";
    const [sentTokens, rendering, marker, reason, sent, line, judged] = data.fates[fate];
    const { image, source } = JSON.parse(data.texts[judged] ?? "{}");
    const texts = { reason: data.texts[reason], sent: data.texts[sent], line: data.texts[line], source: data.texts[source] };
    return { ...data.fragments[given], ...texts, sentTokens, rendering, cache, marker, image };
  });
}
