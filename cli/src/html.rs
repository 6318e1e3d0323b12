//! Self-contained pages. Text from a conversation reaches them only as JSON data or escaped.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use minijinja::Environment;
use serde::Serialize;
use serde_json::{Value, json};
use tersec::bench::Recording;
use tersec::{Builder, Compiled, Target};

use crate::bench::Figures;

const THUMBNAIL: u32 = 480;
const TEMPLATES: [(&str, &str); 9] = [
    ("report.html", include_str!("../templates/report.html")),
    ("page.html", include_str!("../templates/page.html")),
    ("inspect.html", include_str!("../templates/inspect.html")),
    ("bench.html", include_str!("../templates/bench.html")),
    ("page.css", include_str!("../templates/page.css")),
    ("draw.js", include_str!("../templates/draw.js")),
    ("inspect.js", include_str!("../templates/inspect.js")),
    ("detail.js", include_str!("../templates/detail.js")),
    ("bench.js", include_str!("../templates/bench.js")),
];

/// A report as a piece of HTML without scripts, for a notebook.
pub fn report_html(report: &tersec::Report) -> Result<String> {
    render("report.html", &report.to_string(), report)
}

pub fn bench(figures: &Figures) -> Result<String> {
    render("bench.html", "Targets compared", figures)
}

/// The page of every request of `recording` under each target, opened at the request `at`.
pub fn inspection(
    path: &Path,
    recording: &Recording,
    builder: &Builder,
    target: Target,
    at: usize,
) -> Result<String> {
    let mut targets = vec![Target::COST, Target::QUALITY, Target::SPEED];
    targets.extend((!targets.contains(&target)).then_some(target));
    let (mut pool, mut runs) = (Pool::default(), Vec::new());
    for &target in &targets {
        let (mut requests, mut shown) = (Vec::new(), Vec::new());
        let outcome = recording.replay(&builder.clone().target(target).build()?, |_, compiled| {
            requests.push(pool.request(compiled, &mut shown))
        })?;
        runs.push(json!({"target": target.to_string(), "outcome": outcome, "requests": requests}));
    }
    let run = targets.iter().position(|&other| other == target);
    let data = json!({"runs": runs, "fragments": pool.fragments, "texts": pool.texts, "start": {"run": run, "request": at}});
    render("inspect.html", &path.file_name().unwrap_or_default().to_string_lossy(), &data)
}

fn render(template: &str, title: &str, data: &impl Serialize) -> Result<String> {
    let mut environment = Environment::new();
    TEMPLATES.into_iter().try_for_each(|(name, source)| environment.add_template(name, source))?;
    Ok(environment.get_template(template)?.render(minijinja::context!(title, data))?)
}

/// What requests have in common, written once so that the page grows with the conversation and not its square.
#[derive(Default)]
struct Pool {
    fragments: Vec<Value>,
    texts: Vec<String>,
    indexes: HashMap<String, usize>,
}

impl Pool {
    /// The report, with only those fragments whose fate differs from `shown`, the last request's.
    fn request(&mut self, compiled: &Compiled, shown: &mut Vec<Value>) -> Value {
        let (report, mut changes) = (compiled.report(), Vec::new());
        shown.resize(report.fragments.len(), Value::Null);
        for (index, fragment) in report.fragments.iter().enumerate() {
            if index == self.fragments.len() {
                let text = compiled.original(index).filter(|_| fragment.image.is_none());
                let tersec::report::Fragment { id, path, kind, role, tool, excerpt, tokens, .. } = fragment;
                let thumbnail = compiled.thumbnail(index, THUMBNAIL);
                self.fragments.push(json!({
                    "id": id, "path": path, "kind": kind, "role": role, "tool": tool, "excerpt": excerpt, "tokens": tokens,
                    "text": text, "thumbnail": thumbnail,
                }));
            }
            let image = fragment.image.as_ref().map(|image| {
                let (description, source) = (self.text(&image.description), image.source.as_deref().map(|source| self.text(source)));
                json!({"description": description, "score": image.score, "scorer": image.scorer, "source": source, "fallback": image.fallback, "fate": image.fate})
            });
            let (reason, sent) =
                (self.text(&fragment.reason), compiled.replacement(index).map(|text| self.text(text)));
            let fate = json!([
                fragment.sent_tokens,
                fragment.rendering,
                fragment.cache,
                fragment.marker,
                reason,
                sent,
                image
            ]);
            if shown[index] != fate {
                changes.push(json!([index, fate]));
                shown[index] = fate;
            }
        }
        let tersec::Report {
            model,
            sent,
            plain,
            horizon,
            rewrite,
            miss,
            passes,
            warnings,
            expected_recalls,
            ..
        } = report;
        json!({
            "model": model, "sent": sent, "plain": plain, "horizon": horizon, "rewrite": rewrite, "miss": miss, "passes": passes,
            "warnings": warnings, "recalls": expected_recalls, "spent": report.conversation_dollars,
            "spentPlain": report.conversation_plain_dollars, "count": shown.len(), "changes": changes,
        })
    }

    fn text(&mut self, text: &str) -> usize {
        self.indexes.get(text).copied().unwrap_or_else(|| {
            self.indexes.insert(text.to_owned(), self.texts.len());
            self.texts.push(text.to_owned());
            self.texts.len() - 1
        })
    }
}
