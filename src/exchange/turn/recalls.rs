//! Answering the calls of a round that are kept from the caller.

use std::sync::Arc;

use tersec_backends::{Document, Extra, Format, HostRules, Round};
use tersec_ir::Result;

use super::{Next, Outgoing, RecallRound, Turn};
use crate::exchange::tally::Tally;
use crate::recall::hidden_rounds::Ending;
use crate::recall::{self, Recalled};

const NO_MORE_RECALLS: &str =
    "No more recalls are answered in this turn. Go on with your other tools, or with what you have.";
/// So many rounds that only load tools do not count as recalls. A model may look at several before it picks one.
const FREE_LOADS: usize = 8;

impl Turn {
    /// Answers a round of nothing but recalls, and makes the request for the next.
    pub(super) fn go_round(&mut self, round: &Round, tally: &mut Tally) -> Next {
        let most = self.exchanger.max_recalls;
        let only_loads = |round: &&RecallRound| round.answers.iter().all(|answer| answer.is_definition);
        let counted =
            self.recall_rounds.len() - self.recall_rounds.iter().filter(only_loads).take(FREE_LOADS).count();
        let refusal = match (counted + 1).saturating_sub(most as usize) {
            0 => None,
            1 => Some(NO_MORE_RECALLS),
            _ => {
                return Next::Fail(format!(
                    "the model kept recalling, or calling tools that it may not, after {most} rounds and a refusal, so its reply is cut short; \
                     raise `max_recalls`"
                ));
            }
        };
        let next_request = self.answer(round, refusal, tally).and_then(|answers| {
            let round = RecallRound { reply: round.reply.clone(), messages: round.messages.clone(), answers };
            self.follow_up(round, tally)
        });
        match next_request {
            Ok(()) => Next::Round,
            Err(error) => Next::Fail(format!("a recall could not be answered: {error}")),
        }
    }

    fn follow_up(&mut self, round: RecallRound, tally: &mut Tally) -> Result<()> {
        let messages = round.as_sent(&self.approach.rules, self.format());
        let round = self.recall_rounds.push_mut(round);
        let Outgoing::Fallback(body) = &mut self.outgoing else {
            let compiled = self.conversation.follow_up(&round.reply, messages)?;
            self.set_outgoing(Ok(compiled), tally);
            return Ok(());
        };
        // The conversation may know only a part of this request, so the round is added to its text.
        let mut document = Document::parse(body, &Document::default())?;
        document.follow(&round.reply, self.route.format);
        document.make_list(self.route.format.messages_key()).extend(messages);
        *body = document.to_json();
        Ok(())
    }

    pub(super) fn end_reply(&mut self, last: &Round, tally: &mut Tally) {
        if self.compiled().is_none() {
            return;
        }
        let ending = match self.answer(last, None, tally) {
            Ok(answers) => Ending {
                messages: sent_back(&last.messages, &self.approach.rules),
                answers: recall::messages(answers, self.format()),
                shown: last.shown,
            },
            Err(error) => {
                tally.warn(format!("a recall could not be kept: {error}"));
                Ending::default()
            }
        };
        self.open_answers.clone_from(&ending.answers);
        self.conversation.end_reply(ending);
    }

    /// The answers to a round's hidden calls, with `refusal` in place of each answer if there is one.
    fn answer(&self, round: &Round, refusal: Option<&str>, tally: &mut Tally) -> Result<Vec<Recalled>> {
        let mut answers = Vec::new();
        for call in &round.hidden {
            let answer = self.conversation.recall(call)?;
            if answer.is_recall && refusal.is_none() {
                tally.outcome.recalls += 1;
            }
            answers.push(answer.or_refused(refusal));
        }
        Ok(answers)
    }
}

impl RecallRound {
    pub(super) fn as_sent(&self, rules: &HostRules, format: Format) -> Vec<Arc<str>> {
        let mut answers = self.answers.clone();
        if rules.refuses(&Extra::DeferredTools) {
            answers = answers.into_iter().map(Recalled::without_references).collect();
        }
        [sent_back(&self.messages, rules), recall::messages(answers, format)].concat()
    }
}

fn sent_back(messages: &[String], rules: &HostRules) -> Vec<Arc<str>> {
    messages.iter().map(|message| rules.sent_back(message).into()).collect()
}
