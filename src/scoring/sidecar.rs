//! The sidecar and the records of decisions, neither of which needs the interpreter.

use tersec_ir::{Digest, History, Kind, RecallId, Role};
use tersec_sidecar::{Check, Record, Sidecar};

use super::ScoringState;
use crate::config::{ScorersConfig, SidecarApi};
use crate::read::prepared::Prepared;

pub(super) fn configured(config: &ScorersConfig) -> Option<Sidecar> {
    let url = config.sidecar.as_ref()?;
    let model = config.sidecar_model.as_deref().unwrap_or_default();
    Some(match config.sidecar_api.unwrap_or_default() {
        SidecarApi::OpenAi => Sidecar::openai(url, model),
        SidecarApi::Anthropic => Sidecar::anthropic(url, model),
    })
}

/// Records the recalls in the reply that this request brings.
pub(crate) fn record_recalls(state: &mut ScoringState, history: &History, request: &Prepared) {
    let fragments = &request.fragments[..request.stable];
    let last_turn = history.ids().rev().take_while(|&id| history.turn_of(id) == history.turns());
    for call in last_turn.map(|id| &history[id]) {
        if call.kind != Kind::Call || !call.tool.as_ref().is_some_and(|tool| request.recall.matches(tool)) {
            continue;
        }
        for written in RecallId::written_in(&call.text) {
            let Some(id) = RecallId::find(written, |id| fragments.get(id.index())) else { continue };
            let tool = history.tool_of(id.fragment).map(str::to_owned);
            // The user's first words stand for the conversation, so that a tally can count it once.
            let first_words = fragments.iter().find(|fragment| fragment.role == Role::User);
            let conversation = first_words.map_or(Digest::default(), |words| words.digest);
            state.record(Record::new("recall", Vec::from_iter(tool), conversation, Check::NeverAsked));
        }
    }
}
