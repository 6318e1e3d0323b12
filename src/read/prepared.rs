//! A request that has been read, and is ready to be planned.

use std::sync::Arc;

use tersec_backends::{Catalogue, Document, Format, Found, Lowered};
use tersec_ir::{Deferral, Fragment, FragmentId, Kind, Plan, Profile, Score};

use crate::context::Annotations;
use crate::read::request::Timing;
use crate::recall;
use crate::recall::hidden_rounds::HiddenRounds;

#[derive(Clone)]
pub(crate) struct Prepared {
    /// The body as the caller gave it. The next request is compared with this, and parsed only where it differs.
    pub given: Document,
    /// That body lowered in its own format, if it is written in another.
    pub unconverted: Option<Arc<Lowered>>,
    /// The body in the format to write.
    pub converted: Document,
    /// The rounds that the caller never saw and that belong in it.
    pub hidden: HiddenRounds,
    /// The body with those rounds, as fragments.
    pub lowered: Arc<Lowered>,
    pub model: Arc<Model>,
    /// The lowered fragments with the caller's notes on them.
    pub fragments: Vec<Arc<Fragment>>,
    /// How many of them lead up to what is never cached.
    pub stable: usize,
    /// Those notes, if it was made from a context.
    pub annotations: Option<Arc<Annotations>>,
    pub warnings: Vec<String>,
    /// The next request may name this one by id, and must then have the same tools.
    pub may_be_chained: bool,
    pub recall: recall::tool::Name,
    pub timing: Timing,
    /// Its format, its model and its host can all defer tools.
    pub provider_defers: bool,
    /// The tools that it is narrowed to.
    pub bundle: Option<Vec<String>>,
}

impl Prepared {
    /// This request with the notes of the context that it was made from, if it was.
    pub fn annotated(mut self, annotations: Option<Arc<Annotations>>) -> Self {
        if let Some(annotations) = annotations {
            annotations.apply(&mut self.fragments[..self.stable], &self.lowered);
            let volatile = self.fragments[..self.stable].iter().rev().take_while(|last| last.notes.volatile);
            self.stable -= volatile.count();
            // A context always sends its whole history.
            self.may_be_chained = false;
            self.annotations = Some(annotations);
        }
        self
    }

    /// How `plan` defers a tool in this request, and its line.
    pub fn deferral<'a>(&self, tool: FragmentId, plan: &'a Plan) -> Option<(Deferral, &'a str)> {
        self.lowered.deferral(tool, plan, self.provider_defers)
    }

    /// The caller's own scores for images.
    pub fn scores(&self) -> Vec<Score> {
        // Only a context's pieces have scores, so other requests need no search.
        if self.annotations.is_none() {
            return Vec::new();
        }
        let mut scores = Vec::new();
        for (index, fragment) in self.fragments[..self.stable].iter().enumerate() {
            if let (Kind::Image, Some(value)) = (fragment.kind, fragment.notes.score) {
                let image = FragmentId::new(index);
                scores.push(Score { image, value, by: "caller".into(), fallback: None, description: None });
            }
        }
        scores
    }

    /// The number of the caller's own messages. An input that is one string is one.
    pub fn messages(&self) -> usize {
        self.converted.list(self.model.format.messages_key()).len().max(1)
    }
}

/// The model that a request is for.
#[derive(Clone, Debug)]
pub(crate) struct Model {
    pub name: String,
    pub format: Format,
    pub profile: Profile,
    /// What the caller should know, if the model is not in the catalogue.
    pub warning: Option<String>,
}

impl Model {
    pub fn find(name: &str, format: Format, catalogue: &Catalogue) -> Self {
        let Found { profile, like } = catalogue.find(name, format);
        let warning = like.map(|like| match name {
            "" => "the request names no model, so prices and rules are cautious guesses; give one (--model)".into(),
            _ => format!(
                "the model {name:?} is not in the catalogue, so its prices and rules are guessed from {like:?}; \
                 to set them, add [{name:?}] with like = {like:?} to a catalogue file (--catalogue)"
            ),
        });
        Self { name: name.into(), format, profile, warning }
    }
}
