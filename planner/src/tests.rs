//! The planner by itself, on fragments that no format made.

use std::sync::Arc;

use tersec_ir::{
    Body, Counter, Digest, ErrorKind, Fragment, FragmentId, ImageScorer, Kind, Loss, Profile, Rendering,
    Score, Tokens, Turn,
};

use crate::*;

struct Bytes;

impl Counter for Bytes {
    fn count(&self, text: &str) -> Tokens {
        Tokens(text.len() as u32)
    }
}

impl ImageScorer for Bytes {
    fn score(&mut self, _: &Turn) -> Vec<Score> {
        Vec::new()
    }
}

#[test]
fn a_plan_that_the_verifier_refuses_leaves_no_trace_and_is_not_the_fallback() {
    let fragments = [Arc::new(Fragment { kind: Kind::Message, ..Fragment::default() })];
    let (body, loss) = (Body::Text("other words".into()), Loss::Nothing);
    let forged = Rendering::new(body, Tokens(0), loss);
    let step =
        Step { len: 1, changes: vec![(FragmentId::new(0), Some(Arc::new(forged)))], ..Step::default() };
    let journal = Journal { digests: vec![fragments[0].digest], steps: vec![step], ..Journal::default() };

    let mut profile = Profile::default();
    profile.limits.input = Tokens(1000);
    let (settings, fingerprint) = (&Settings::default(), Digest::default());
    let env = Environment { profile: &profile, counter: &Bytes, settings, fingerprint };
    let input = PlanInput {
        fragments: &fragments,
        hidden: Tokens(0),
        trailing: Tokens(0),
        recall: RecallTool::default(),
        markers: &[],
        marking: Marking::Planned,
        lifetime: None,
        may_change_lifetime: true,
        may_renew: false,
        renewed: None,
        habits: &crate::Pauses::default(),
        may_cite: true,
        setup: Digest::default(),
        at: None,
        past: None,
        siblings: None,
        deferral: None,
        unbind_from: None,
        unwanted_tools: None,
        cannot_host: &[],
        scores: &[],
        shrink: &|_, _| None,
    };
    let mut planner = Planner::resume(journal.clone());
    assert_eq!(planner.plan(&env, &input, &mut Bytes).unwrap_err().kind(), ErrorKind::Bug);
    assert_eq!(planner.plan_verbatim(&env, &input).unwrap_err().kind(), ErrorKind::Bug);
    assert_eq!(planner.journal(), &journal);
}
