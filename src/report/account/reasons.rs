//! Why a fragment was sent as it was, in words: what was done, and then what was not.

use tersec_ir::{FOLD, Kind, Loss, Rendering};
use tersec_planner::Verdict;

use super::Account;
use crate::report::Image;

impl Account {
    pub(super) fn reason(
        &self,
        kind: Kind,
        rendering: Option<&Rendering>,
        verdict: Option<Verdict>,
        image: Option<&Image>,
        rule: Option<&str>,
    ) -> String {
        if let Some(message) = image.and_then(|image| image.shown_at.as_ref()) {
            return format!(
                "It was left out, and is shown again with the message {message}, which needed it."
            );
        }
        let Some(done) = rendering.map(|rendering| done(kind, rendering)) else {
            return match verdict {
                Some(verdict) => self.kept(verdict, rule),
                None if self.decision.is_none() => "Nothing new was planned for this request.".into(),
                None => "It differs at each request, so it goes last and is not cached.".into(),
            };
        };
        let is_hidden = rendering.is_some_and(|sent| sent.loss.needs_recall());
        match (verdict, rule) {
            (Some(Verdict::Cached { saves }), _) => {
                format!(
                    "{done} Taking out {} tokens more would not yet pay for the cache after it.",
                    self.scaled(saves)
                )
            }
            (_, Some(rule)) if is_hidden => format!("{done} That follows {rule}."),
            (Some(Verdict::Best { recalls }), _) if is_hidden && recalls < 1.0 => {
                format!("{done} The chance that it has to is about {:.0}%.", recalls * 100.0)
            }
            (Some(Verdict::Best { .. }), _) if is_hidden => {
                format!("{done} It probably will, but sending this with every request would weigh more.")
            }
            _ => done.into(),
        }
    }

    fn kept(&self, verdict: Verdict, rule: Option<&str>) -> String {
        match verdict {
            Verdict::Cached { saves } => {
                return format!("Kept: saving {} tokens would not yet pay for the cache after it.", self.scaled(saves));
            }
            Verdict::Needed { recalls } if recalls < 1.0 => {
                return format!("Kept: a {:.0}% chance of a recall outweighs the saving.", recalls * 100.0);
            }
            Verdict::Pinned => return format!("Kept by {}.", rule.unwrap_or("the caller's pin")),
            Verdict::Needed { .. } => "Kept: the model will probably need it again.",
            Verdict::Best { .. } | Verdict::Folded => "Kept whole, since later text refers to it.",
            Verdict::NoOffer => "No pass has a shorter form.",
            Verdict::Unread => "Kept: the model has yet to read it.",
            Verdict::Nuanced => "Kept verbose: its terse form would lose more than it saves.",
            Verdict::Wanted => "Kept: this message needs it.",
            Verdict::ComesBack => "Kept: it is likely to be wanted again, and reading it from the cache costs less than resending it.",
            Verdict::Held => "Kept: a request with no image at all would lose its cached messages.",
            Verdict::Standing => "Kept: the model goes on following it, and would not know to recall it.",
            Verdict::Unfolded => "Kept: a call goes only with its reply and results, which are recent, still needed or hold reasoning.",
            Verdict::Bound => "Kept: the model would refuse the reasoning after it if this changed.",
            Verdict::Recalled => "Kept: the model has just recalled it.",
            Verdict::NoRecall if self.may_add_tool() => "Kept: hiding it would not yet pay for adding the recall tool.",
            Verdict::NoRecall => "Kept: the model cannot call the recall tool, so nothing is hidden.",
            Verdict::Uninsured => "Kept for now: getting it back once would cost more than has been saved.",
        }
        .into()
    }

    fn may_add_tool(&self) -> bool {
        self.decision.as_ref().is_some_and(|decision| decision.may_declare)
    }
}

fn done(kind: Kind, rendering: &Rendering) -> &'static str {
    match (&*rendering.pass, rendering.loss) {
        ("dropped", _) if kind == Kind::Tool => "Left out: it is a tool outside the bundle.",
        ("dropped", _) | (FOLD, Loss::Waived) => "Left out: it is old reasoning, which cannot be recalled.",
        (FOLD, _) => {
            "It is part of a finished tool call, which is now one line in a list. The model can recall it."
        }
        ("defer", _) => "Only its name and one line are in sight, and the model can load the rest.",
        ("repeats", _) => "Lines that are already shown above became a reference to them.",
        (_, Loss::Nothing) => "Sent in a shorter form that loses nothing.",
        (_, Loss::Nuance { .. }) => {
            "Sent in your terse form, whose saving outweighs what it loses under this target."
        }
        (_, Loss::Waived) => "Made smaller, as you allowed.",
        (_, Loss::Pixels) => "Its description stands in for it, and the model can recall the image.",
        _ => "Shortened, and the model can recall the rest.",
    }
}
