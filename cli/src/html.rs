//! Self-contained pages. Text from a conversation reaches them only as JSON data or escaped.

use std::collections::HashMap;
use std::hash::Hash;

use anyhow::Result;
use minijinja::Environment;
use serde::Serialize;
use serde_json::{Value, json};
use tersec::bench::{Recording, Replay};
use tersec::report::Fragment;
use tersec::{Builder, Compiled, Report, Seen, Target};

use crate::figures::{self, Figures};

pub const TARGETS: [Target; 3] = [Target::COST, Target::QUALITY, Target::SPEED];
const THUMBNAIL: u32 = 480;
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

/// The page of every request of `recording` under each target, opened at the request `at`.
pub fn inspection(
    title: &str,
    recording: &Recording,
    builder: &Builder,
    target: Target,
    at: usize,
) -> Result<String> {
    let mut targets = TARGETS.to_vec();
    targets.extend((!targets.contains(&target)).then_some(target));
    let plain = recording.plain()?;
    let (mut pool, mut runs) = (Pool::default(), Vec::new());
    let mut reports: Vec<_> = targets.iter().map(|_| (Vec::new(), Seen::default())).collect();
    let replays = recording.replay_targets(&builder.clone().build()?, &targets, |run, compiled| {
        let (requests, seen) = &mut reports[run];
        requests.push(pool.request(compiled, seen));
    })?;
    for ((target, replay), (requests, _)) in targets.iter().zip(replays).zip(reports) {
        runs.push(json!({
            "target": target.to_string(), "sentence": figures::saving(&target.to_string(), replay.total(), plain.total()),
            "outcome": replay.total(), "charges": charges(&replay), "recalled": replay.recalled, "requests": requests,
        }));
    }
    let data = json!({
        "runs": runs, "plain": {"outcome": plain.total(), "charges": charges(&plain)}, "warnings": recording.warnings(),
        "fragments": pool.fragments.values, "texts": pool.texts.values, "fates": pool.fates.values,
        "start": {"target": target.to_string(), "request": at + 1},
    });
    render("inspect.html", title, &data)
}

fn charges(replay: &Replay) -> Vec<f64> {
    replay.requests.iter().map(|request| request.dollars).collect()
}

fn render(template: &str, title: &str, data: &impl Serialize) -> Result<String> {
    let mut environment = Environment::new();
    TEMPLATES.into_iter().try_for_each(|(name, source)| environment.add_template(name, source))?;
    Ok(environment.get_template(template)?.render(minijinja::context!(title, data))?)
}

/// What requests have in common, written once so that the page grows with the conversation and not its square.
#[derive(Default)]
struct Pool {
    fragments: Table<(usize, String, u32), Value>,
    texts: Table<String, String>,
    fates: Table<Fate, Fate>,
}

/// How a fragment was sent: its tokens, pass and marker, and the texts of its reason, of what
/// stood in for it and of its image's verdict.
type Fate = (u32, String, bool, usize, Option<usize>, Option<usize>);

struct Table<Key, Row> {
    values: Vec<Row>,
    indexes: HashMap<Key, usize>,
}

impl Pool {
    /// The report, with only those fragments whose fate differs from the last request's.
    fn request(&mut self, compiled: &Compiled, seen: &mut Seen) -> Value {
        let (mut report, indexes, ends) = compiled.report_since(seen);
        let mut changes = Vec::new();
        for (index, fragment) in indexes.into_iter().zip(std::mem::take(&mut report.fragments)) {
            let Fragment { id, path, kind, role, tool, call, excerpt, tokens, .. } = &fragment;
            let given = self.fragments.index((index, excerpt.clone(), *tokens), || {
                let text = fragment.image.is_none().then(|| compiled.original(index));
                json!({
                    "id": id, "path": path, "kind": kind, "role": role, "tool": tool, "call": call, "excerpt": excerpt,
                    "tokens": tokens, "text": text, "thumbnail": compiled.thumbnail(index, THUMBNAIL),
                })
            });
            let image = fragment.image.map(|mut image| {
                let source = image.source.take().map(|source| self.text(&source));
                self.text(&json!({"image": image, "source": source}).to_string())
            });
            let (reason, sent) =
                (self.text(&fragment.reason), compiled.replacement(index).map(|text| self.text(text)));
            let fate = (fragment.sent_tokens, fragment.rendering, fragment.marker, reason, sent, image);
            changes.extend([index, given, self.fates.index(fate.clone(), || fate)]);
        }
        let Report { model, sent, plain, horizon, rewrite, miss, passes, added, warnings, .. } = report;
        let added = added
            .iter()
            .map(|added| (added.name, added.tokens, added.text.as_ref().map(|text| self.text(text))));
        json!({
            "model": model, "sent": sent, "plainTokens": plain.tokens, "horizon": horizon, "miss": miss, "passes": passes,
            "rewrite": rewrite.map(|rewrite| json!({"sentence": rewrite.to_string(), "figures": rewrite})),
            "added": Vec::from_iter(added), "warnings": warnings, "ends": ends, "changes": changes,
        })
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
