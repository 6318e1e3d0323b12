//! The passes by themselves, on histories that no format made.

mod calls;
mod data;
mod extracts;
mod lines;
mod splits;

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use tersec_ir::{Body, Counter, Fragment, FragmentId, History, Kind, Plan, Rendering, Role, Tokens};

use crate::{Analysis, Policy, Resources};

/// A tool's name, the arguments of a call, and its result.
type Round<'a> = (&'a str, Value, &'a str);

/// Ahead of a result, this stands for the error flag of a request.
const FLAGGED: &str = "(flagged) ";

struct Bytes;

impl Counter for Bytes {
    fn count(&self, text: &str) -> Tokens {
        Tokens(text.len() as u32)
    }
}

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A conversation in which each result has been sent in its shortest form that loses nothing.
#[derive(Default)]
struct Session {
    history: History,
    analysis: Analysis,
    plan: Plan,
    /// The offers for the last result.
    offers: Vec<Arc<Rendering>>,
}

impl Session {
    fn of(rounds: &[Round]) -> Self {
        let (mut session, policy) = (Self::default(), &Policy::default());
        let resources = Resources {
            counter: &Bytes,
            policy,
            recall_tool: "recall",
            may_cite: true,
            deferral: None,
            shrink: &|_, _| None,
        };
        let Self { history, analysis, plan, offers } = &mut session;
        history.push(Arc::new(Fragment {
            kind: Kind::Message,
            text: "Follow SPEC.md.".into(),
            ..Fragment::default()
        }));
        for (tool, arguments, result) in rounds {
            // Large, so that a rendering is offered however little it saves.
            let fragment = |kind, role, text: &str| Fragment {
                kind,
                role,
                text: text.into(),
                tokens: Tokens(1 << 20),
                call_id: Some("c".into()),
                failed: kind == Kind::Result && result.starts_with(FLAGGED),
                ..Fragment::default()
            };
            let result = result.trim_start_matches(FLAGGED);
            history.push(Arc::new(Fragment {
                tool: Some(tool.to_string()),
                ..fragment(Kind::Call, Role::Assistant, &arguments.to_string())
            }));
            let id = history.push(Arc::new(fragment(Kind::Result, Role::Tool, result)));
            analysis.catch_up(history, resources);
            *offers =
                [analysis[id].offers.clone(), analysis.first_offers(history, plan, id, resources)].concat();
            plan.renderings.resize(id.index(), None);
            plan.renderings.push(
                offers
                    .iter()
                    .filter(|offer| !offer.loss.needs_recall())
                    .min_by_key(|offer| offer.tokens)
                    .cloned(),
            );
            analysis.sent(id, plan.rendering(id));
        }
        session
    }

    /// The result of a round as it was sent.
    fn sent(&self, round: usize) -> &str {
        let id = FragmentId::new(2 * round + 2);
        self.plan.rendering(id).map_or(&self.history[id].text, |sent| text_of(sent))
    }

    /// What `pass` offers first for the last result.
    fn offered(&self, pass: &str) -> Option<String> {
        let last = FragmentId::new(self.history.len() - 1);
        let mut offers = self.offers.iter().chain(&self.analysis[last].folded);
        offers.find(|offer| offer.pass == pass).map(|offer| text_of(offer).to_owned())
    }
}

fn text_of(rendering: &Rendering) -> &str {
    let (Body::Text(text) | Body::Index(text)) = &rendering.body else { panic!("not a text") };
    text
}

fn shell<'a>(command: &str, output: &'a str) -> Round<'a> {
    ("Bash", serde_json::json!({"command": command}), output)
}

fn offered(pass: &str, round: Round) -> Option<String> {
    Session::of(&[round]).offered(pass)
}
