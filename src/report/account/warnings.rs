//! What the caller should know of a compiled request, each with its cure.

use tersec_ir::{Kind, Role, THRESHOLD};
use tersec_planner::{Target, Verdict};

use super::Account;
use crate::compile::bundle;
use crate::config::{Reasoning, Recall};

impl Account {
    pub fn warnings(&self) -> Vec<String> {
        let overflows = self.decision.as_ref().is_some_and(|decision| decision.overflows);
        let overflow = overflows.then(|| {
            format!(
                "even at its smallest, the request seems to be over the model's {} tokens",
                self.request.model.profile.limits.input
            )
        });
        let own = [
            overflow,
            self.stranded(),
            self.no_room(),
            self.sliding(),
            self.stuck_images(),
            self.failed_scorer(),
            self.compiled_twice(),
        ]
        .into_iter()
        .flatten();
        self.request.warnings.iter().cloned().chain(bundle::warnings(&self.request)).chain(own).collect()
    }

    fn stranded(&self) -> Option<String> {
        let can_recall = self.request.lowered.frame.choice.allows(&self.request.recall.name)
            && self.options.config.recall != Some(Recall::Off);
        let mut renderings = self.plan.renderings.iter().flatten();
        (!can_recall && renderings.any(|sent| sent.loss.needs_recall())).then(|| {
            "some earlier content is still hidden, and on this turn the model cannot call the recall tool to get it; \
             allow that call in the tool choice, or pin what the model needs"
                .into()
        })
    }

    fn no_room(&self) -> Option<String> {
        let is_full = !self.request.lowered.frame.has_room_for_tool && !self.plan.recall;
        (is_full && self.options.config.recall != Some(Recall::Off))
            .then(|| "the request has as many tools as the API takes, so nothing can be hidden; leave room for the recall tool".into())
    }

    fn sliding(&self) -> Option<String> {
        self.step.slides().then(|| {
            "each request changes the start of the history, as a sliding window does, so the messages are not cached; \
             pass the whole history, and set a budget to bound it"
                .into()
        })
    }

    fn stuck_images(&self) -> Option<String> {
        let (config, frame) = (&self.options.config, &self.request.lowered.frame);
        if self.options.settings.target == Target::NONE
            || config.recall == Some(Recall::Off)
            || frame.server_held
        {
            return None;
        }
        let idle = self.images.iter().filter(|(_, image)| image.score.is_none_or(|score| score < THRESHOLD));
        let mut verdicts = idle.filter_map(|(id, _)| self.decision.as_ref()?.verdicts.get(id.index()));
        let is_toolless = !frame.has_loop && !self.plan.recall && config.recall != Some(Recall::Images);
        let why = verdicts.find_map(|verdict| match verdict {
            Verdict::Bound if config.reasoning != Some(Reasoning::MayDrop) => Some(
                "this model refuses its earlier reasoning if the history before it changes; \
                 let tersec give that reasoning up where it pays (--reasoning may-drop)",
            ),
            Verdict::NoRecall if is_toolless => Some(
                "the request has no tools, so the model could not ask for one back; send it through \
                 `wrap` or the proxy, or add the recall tool (--recall on) and answer its calls yourself",
            ),
            _ => None,
        })?;
        Some(format!("earlier images cannot be left out, because {why}"))
    }

    fn failed_scorer(&self) -> Option<String> {
        self.images.iter().find_map(|(id, image)| {
            let failure = image.fallback.as_ref()?.strip_prefix("the custom scorer failed: ")?;
            Some(format!("your scorer failed on the image {id}, so the default scorer stands in: {failure}"))
        })
    }

    fn compiled_twice(&self) -> Option<String> {
        let mut given = self.request.fragments.iter().filter(|_| self.request.recall.is_given);
        let has_note = given.any(|fragment| {
            let note = fragment.text.lines().next().filter(|line| line.starts_with("[tersec:"));
            fragment.role != Role::Assistant
                && fragment.kind != Kind::Tool
                && note.is_some_and(|note| note.contains(" recall f"))
        });
        has_note.then(|| {
            "this request has been compiled before, so what it hides cannot be recalled; \
             pass your own history instead, or send a `Context` with its `send`"
                .into()
        })
    }
}
