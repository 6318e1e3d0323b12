//! Self-contained pages. Text from a conversation reaches them only as JSON data or escaped.

use std::collections::HashMap;
use std::hash::Hash;

use anyhow::Result;
use minijinja::Environment;
use serde::Serialize;
use serde_json::{Value, json};
use tersec::report::Fragment;
use tersec::{Builder, Changes, Compiled, Report, Seen, Target};
use tersec_eval::{Outcome, Recording, Replay};

use crate::figures::Figures;
use crate::sentences;

pub const TARGETS: [Target; 3] = [Target::COST, Target::QUALITY, Target::SPEED];
/// The longest side of an image on a page, in pixels.
const THUMBNAIL: u32 = 480;
/// The most requests on a page. Each holds the whole history, so the work for all would grow with its square.
const MOST_REQUESTS: usize = 400;
const TEMPLATES: [(&str, &str); 13] = [
    ("report.html", include_str!("../templates/report.html")),
    ("page.html", include_str!("../templates/page.html")),
    ("inspect.html", include_str!("../templates/inspect.html")),
    ("bench.html", include_str!("../templates/bench.html")),
    ("page.css", include_str!("../templates/page.css")),
    ("draw.js", include_str!("../templates/draw.js")),
    ("inspect.js", include_str!("../templates/inspect.js")),
    ("detail.js", include_str!("../templates/detail.js")),
    ("charts.js", include_str!("../templates/charts.js")),
    ("fragments.js", include_str!("../templates/fragments.js")),
    ("view.js", include_str!("../templates/view.js")),
    ("terms.js", include_str!("../templates/terms.js")),
    ("bench.js", include_str!("../templates/bench.js")),
];

/// A report as a piece of HTML without scripts, for a notebook.
pub fn report_html(report: &Report) -> Result<String> {
    render("report.html", &report.to_string(), report)
}

pub fn bench(figures: &Figures) -> Result<String> {
    render("bench.html", "Targets compared", figures)
}

/// The page of `recording` under the presets and `chosen`, opened at the first of those and at the request `at`.
pub fn inspection(
    title: &str,
    mut recording: Recording,
    builder: &Builder,
    chosen: &[Target],
    at: usize,
) -> Result<String> {
    let mut targets = TARGETS.to_vec();
    targets.extend(chosen.iter().filter(|target| !TARGETS.contains(target)));
    let all_requests = recording.requests();
    let end = (at + MOST_REQUESTS / 2).max(MOST_REQUESTS).min(all_requests);
    recording.keep_requests(end.saturating_sub(MOST_REQUESTS)..end);
    let plain = recording.plain()?;
    let mut pool = Pool::default();
    let mut reports: Vec<_> = targets.iter().map(|_| (Vec::new(), Seen::default())).collect();
    let replays = recording.replay_targets(&builder.clone().build()?, &targets, |run, compiled| {
        let (requests, seen) = &mut reports[run];
        requests.push(pool.request(compiled, seen));
    })?;
    let mut runs = Vec::new();
    for ((target, replay), (requests, _)) in targets.iter().zip(replays).zip(reports) {
        runs.push(json!({
            "target": target.to_string(), "sentence": sentences::saving(&target.to_string(), replay.total(), plain.total()),
            "outcome": replay.total(), "charges": charges(&replay), "recalled": replay.recalled, "requests": requests,
        }));
    }
    let data = json!({
        "runs": runs, "plain": {"outcome": plain.total(), "charges": charges(&plain)}, "warnings": recording.warnings(),
        "fragments": pool.fragments.values, "texts": pool.texts.values, "fates": pool.fates.values,
        "guesses": sentences::guesses(&recording.guessed_models()), "skipped": recording.skipped(), "allRequests": all_requests,
        "start": {"target": chosen.first().map(Target::to_string), "request": at + 1},
    });
    render("inspect.html", title, &data)
}

/// What the replay charged for each request, unless it is only history.
fn charges(replay: &Replay) -> Vec<Option<Value>> {
    let charge = |it: &Outcome| {
        json!({
            "tokens": it.request_tokens, "read": it.request_cached_tokens, "dollars": it.dollars,
            "dropped": it.dropped_tokens, "rethinking": it.rethinking_dollars,
        })
    };
    replay.requests.iter().map(|it| (it.requests > 0).then(|| charge(it))).collect()
}

fn render(template: &str, title: &str, data: &impl Serialize) -> Result<String> {
    let mut environment = Environment::new();
    for (name, source) in TEMPLATES {
        environment.add_template(name, source)?;
    }
    Ok(environment.get_template(template)?.render(minijinja::context!(title, data))?)
}

/// What requests have in common, written once so that the page grows with the conversation and not its square.
#[derive(Default)]
struct Pool {
    fragments: Table<(usize, String, u32), Value>,
    texts: Table<String, String>,
    fates: Table<Fate, Fate>,
}

/// How a fragment was sent, as the list that the page's scripts read: its tokens, pass and marker, and the indexes
/// of the texts of its reason, of what stood in for it, of its line in an index and of its image's verdict.
type Fate = (u32, String, bool, usize, Option<usize>, Option<usize>, Option<usize>);

/// Rows that are each kept once, and named by their index.
struct Table<Key, Row> {
    values: Vec<Row>,
    indexes: HashMap<Key, usize>,
}

impl Pool {
    /// The report, with only those fragments whose fate differs from the last request's.
    fn request(&mut self, compiled: &Compiled, seen: &mut Seen) -> Value {
        let Changes { mut report, indexes, cache_ends, fragments } = compiled.report_since(seen);
        let ends = [cache_ends.read, cache_ends.written, fragments];
        // Three numbers for each fragment that has changed.
        let mut changes = Vec::new();
        for (index, fragment) in indexes.into_iter().zip(std::mem::take(&mut report.fragments)) {
            let given = self.given(compiled, index, &fragment);
            let fate = self.fate(compiled, index, fragment);
            changes.extend([index, given, fate]);
        }
        let Report { model, sent, horizon, rewrite, miss, passes, added, warnings, .. } = report;
        let added = added
            .iter()
            .map(|added| (added.name, added.tokens, added.text.as_ref().map(|text| self.text(text))));
        json!({
            "model": model, "sent": sent, "horizon": horizon, "miss": miss, "passes": passes,
            "rewrite": rewrite.map(|rewrite| json!({"sentence": rewrite.to_string(), "figures": rewrite})),
            "added": Vec::from_iter(added), "warnings": warnings, "ends": ends, "changes": changes,
        })
    }

    /// The index of a fragment as the caller gave it.
    fn given(&mut self, compiled: &Compiled, index: usize, fragment: &Fragment) -> usize {
        let Fragment { id, path, kind, role, tool, call, excerpt, tokens, image, .. } = fragment;
        self.fragments.index((index, excerpt.clone(), *tokens), || {
            let text = if image.is_some() { None } else { compiled.original(index) };
            json!({
                "id": id, "path": path, "kind": kind, "role": role, "tool": tool, "call": call, "excerpt": excerpt,
                "tokens": tokens, "text": text, "thumbnail": compiled.thumbnail(index, THUMBNAIL),
            })
        })
    }

    fn fate(&mut self, compiled: &Compiled, index: usize, fragment: Fragment) -> usize {
        let image = fragment.image.map(|mut image| {
            // Many verdicts share one scorer's source.
            let source = image.source.take().map(|source| self.text(&source));
            self.text(&json!({"image": image, "source": source}).to_string())
        });
        let reason = self.text(&fragment.reason);
        let replacement = compiled.replacement(index).map(|text| self.text(text));
        let line = compiled.index_line(index).map(|text| self.text(&text));
        let fate =
            (fragment.sent_tokens, fragment.rendering, fragment.marker, reason, replacement, line, image);
        self.fates.index(fate.clone(), || fate)
    }

    fn text(&mut self, text: &str) -> usize {
        self.texts.index(text.to_owned(), || text.to_owned())
    }
}

impl<Key: Eq + Hash, Row> Table<Key, Row> {
    fn index(&mut self, key: Key, row: impl FnOnce() -> Row) -> usize {
        *self.indexes.entry(key).or_insert_with(|| {
            self.values.push(row());
            self.values.len() - 1
        })
    }
}

impl<Key, Row> Default for Table<Key, Row> {
    fn default() -> Self {
        Self { values: Vec::new(), indexes: HashMap::new() }
    }
}
