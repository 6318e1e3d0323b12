//! Choosing a turn's model and its bundle of tools. Whatever goes wrong, the caller's own stand.

use tersec_backends::ToolChoice;
use tersec_sidecar::{Check, Client, MOST_CANDIDATES};

use super::Turn;
use super::request::text;
use crate::compile::bundle;
use crate::compile::compiler::Compiler;
use crate::exchange::tally::Tally;
use crate::exchange::wishes::{self, Wishes};
use crate::read::prepared::Prepared;
use crate::read::request::Request;
use crate::rules::choices::Among;
use crate::state::choices::ChosenModel;

const NO_SIDECAR: &str = "there is no sidecar to choose; give one (--sidecar)";

impl Turn {
    /// Takes over the conversation's choices, and makes those of this turn.
    pub(super) fn choose(&mut self, wishes: &Wishes, tally: &mut Tally) {
        if self.only_watches() {
            return;
        }
        self.choices = self.conversation.state.choices.clone();
        self.choices.model.take_if(|chosen| chosen.in_place_of != tally.outcome.model);
        if let Some(wish) = &wishes.model
            && let Err(why) = self.choose_model(wish, tally)
        {
            tally.warn(format!("the request's own model is used, because {why}"));
        }
        if let Some(chosen) = &self.choices.model {
            tally.price_chosen(&chosen.name);
        }
        let bundle = self.choose_bundle(wishes.bundle.as_ref(), tally).unwrap_or_else(|why| {
            tally.warn(format!("the request is narrowed to no bundle, because {why}"));
            None
        });
        tally.outcome.bundle.clone_from(&bundle);
        self.choices.set_bundle(bundle);
    }

    /// Whether the provider has yet to take a request for the model that was chosen.
    pub(super) fn tries_chosen_model(&self) -> bool {
        self.choices.model.is_some() && !self.origin.has_state()
    }

    /// Goes back to the caller's model, after the provider has refused the chosen one.
    pub(super) fn give_up_model(&mut self, tally: &mut Tally) {
        let Some(ChosenModel { name, in_place_of }) = self.choices.model.take() else { return };
        tally.warn(format!("the provider refused the candidate {name}, so the request's own model is used"));
        tally.price_chosen(&in_place_of);
        for record in tally.records.iter_mut().filter(|record| record.purpose == "model") {
            record.check = Check::Refused;
            record.chosen.clear();
            record.fallback = Some(in_place_of.clone());
        }
    }

    /// The error says why the caller's wish cannot be met.
    fn choose_model(&mut self, wish: &str, tally: &mut Tally) -> Result<(), String> {
        let config = &self.exchanger.compiler.options.config;
        if wish != "auto" {
            return Err(format!("the header {} takes only `auto`", wishes::MODEL));
        }
        if self.trail.replies() > 0 || self.origin.has_state() || self.route.counts {
            return Ok(());
        }
        if !(1..=MOST_CANDIDATES).contains(&config.candidates.len()) {
            return Err(format!("a choice needs 1 to {MOST_CANDIDATES} models (--candidate)"));
        }
        if config.model.is_some() {
            return Err("the settings name the model (--model)".into());
        }
        if self.route.model.is_some() {
            return Err("this API names the model in its address, which tersec leaves as it is".into());
        }
        let among = Among::Models(config.candidates.clone().into_iter().collect());
        let sidecar = self.sidecar()?;
        let Some(prepared) = self.read() else { return Ok(()) };
        let in_place_of = tally.outcome.model.clone();
        let chosen = self.ask(&sidecar, among, &prepared, tally).filter(|name| *name != in_place_of);
        self.choices.model = chosen.map(|name| ChosenModel { name, in_place_of });
        Ok(())
    }

    /// The bundle that the caller names, or else the sidecar's. The error says why there can be none.
    fn choose_bundle(&mut self, wish: Option<&String>, tally: &mut Tally) -> Result<Option<String>, String> {
        let options = self.exchanger.compiler.options.clone();
        let bundles = &options.config.bundles;
        match wish {
            Some(name) if bundles.contains_key(name) => return Ok(Some(name.clone())),
            Some(name) => return Err(format!("none is named {name:?} (--define-bundle)")),
            None if bundles.is_empty() => return Ok(None),
            None if self.route.counts => return Ok(self.choices.bundle.clone()),
            None => {}
        }
        let Some(prepared) = self.read() else { return Ok(None) };
        let frame = &prepared.lowered.frame;
        if !frame.has_loop || frame.choice != ToolChoice::Auto {
            return Ok(None);
        }
        if bundles.values().all(|patterns| bundle::tools(patterns, &prepared).next().is_none()) {
            return Err("none takes in any of its tools".into());
        }
        if bundles.len() > MOST_CANDIDATES {
            return Err(format!("the sidecar chooses among at most {MOST_CANDIDATES}"));
        }
        let sidecar = self.sidecar().map_err(|why| format!("{why}, or name one in {}", wishes::BUNDLE))?;
        Ok(self.ask(&sidecar, Among::Bundles { standing: self.choices.bundle.clone() }, &prepared, tally))
    }

    fn sidecar(&self) -> Result<Client, String> {
        self.exchanger.compiler.options.scorers.client().map(Client::hurried).ok_or(NO_SIDECAR.into())
    }

    /// The request with the rounds that the caller never saw. If it cannot be read, compiling will say why.
    fn read(&mut self) -> Option<Prepared> {
        self.conversation.read_with(self.options());
        self.conversation.read(&self.as_given()).ok()
    }

    fn as_given(&self) -> Request<'_> {
        Request { parsed: Some(&self.document), ..Request::from(text(&self.given)) }
    }

    /// The sidecar's answer, if it passes the check.
    fn ask(&self, sidecar: &Client, among: Among, prepared: &Prepared, tally: &mut Tally) -> Option<String> {
        let compiler = Compiler { options: self.options() };
        let choice = compiler.choose(Some(sidecar), among, self.as_given(), prepared);
        if !choice.unchecked.is_reused {
            tally.record(choice.record);
        }
        choice.chosen
    }

    /// Hands the tally what the scorers and the sidecar have done since this was last called.
    pub(super) fn account_for_helpers(&mut self, tally: &mut Tally) {
        // A count has no outcome, so the next request takes the sidecar's bill.
        if self.route.counts {
            return;
        }
        tally.outcome.gate += self.conversation.state.scoring.take_gate_counts();
        tally.add_sidecar(self.exchanger.compiler.options.take_sidecar_activity());
    }
}
