//! From what the caller handed in to lowered fragments: format, model, conversion and asides.

use std::sync::Arc;

use tersec_backends::{Document, Format, Lowered, Meter};
use tersec_ir::{Error, ErrorKind, Fragment, Profile, Result};
use tersec_passes::Score;

use crate::request::{Request, Source};
use crate::{Context, Conversation};

/// A request, ready to be planned.
#[derive(Clone)]
pub(crate) struct Intake {
    pub lowered: Arc<Lowered>,
    pub model: Arc<Model>,
    /// The lowered fragments with the caller's notes on them.
    pub fragments: Vec<Arc<Fragment>>,
    /// How many of them lead up to what is never cached.
    pub stable: usize,
    pub scores: Vec<Score>,
    pub warnings: Vec<String>,
    /// The caller's own messages, asides left out.
    pub messages: usize,
    /// The next request may name this one by id, and must then have the same tools.
    pub may_be_chained: bool,
}

/// The model that a request is for.
#[derive(Debug)]
pub(crate) struct Model {
    pub name: String,
    pub format: Format,
    pub profile: Profile,
    pub is_known: bool,
}

impl Conversation {
    /// Reads a request that the caller is about to send.
    pub(crate) fn read(&mut self, request: &Request) -> Result<Intake> {
        match request.source {
            Source::Body(body) => {
                let (document, model, warnings) = self.document(body)?;
                self.asides.open(document.list(model.format.messages_key()).len());
                self.lower(document, model, warnings)
            }
            Source::Context(context) => self.read_context(context),
        }
    }

    /// The request in the format to write, with its model.
    pub(crate) fn document(&mut self, body: &str) -> Result<(Document, Arc<Model>, Vec<String>)> {
        let options = Arc::clone(&self.compiler.options);
        self.given = Document::parse(body, &self.given)?;
        let mut document = self.given.clone();
        let name = options.model.clone().or_else(|| document.model()).unwrap_or_default();
        let from = options.from.map_or_else(|| document.format(Some(&name)), Ok)?;
        let model = self.model(&name, options.to.unwrap_or(from));
        let mut warnings = Vec::new();
        if model.format != from {
            let meter = Meter::new(&self.compiler.tokenizer, &model.profile);
            let source =
                self.unconverted.insert(Lowered::new(document, from, &meter, self.unconverted.as_ref())?);
            let (mut draft, lost) = source.draft_for(model.format);
            let losses = format!("the conversion to {} cannot carry over {}", model.format, lost.join(", "));
            if source.frame.server_held || !lost.is_empty() && !options.lossy_conversion {
                let advice = if source.frame.server_held {
                    "part of the history is on the server"
                } else {
                    "allow a lossy conversion (--lossy) to go on without"
                };
                return Err(Error::new(ErrorKind::Unsupported, format!("{losses}; {advice}")));
            }
            warnings.extend((!lost.is_empty()).then_some(losses));
            draft.model = Some(name).filter(|name| !name.is_empty());
            document = Document::parse(&draft.to_json(model.format), self.last_document())?;
        } else if options.model.is_some() && from != Format::Gemini {
            document.set("model", &name);
        }
        Ok((document, model, warnings))
    }

    /// Lowers the caller's request with the asides that still belong to it.
    pub(crate) fn lower(
        &mut self,
        document: Document,
        model: Arc<Model>,
        mut warnings: Vec<String>,
    ) -> Result<Intake> {
        let meter = Meter::new(&self.compiler.tokenizer, &model.profile);
        let previous =
            self.last.as_ref().filter(|last| Arc::ptr_eq(&last.model, &model)).map(|last| &*last.lowered);
        // An input that is one string is one message.
        let messages = document.list(model.format.messages_key()).len().max(1);
        let lowered = loop {
            let whole = self.asides.restore(document.clone(), model.format, &meter);
            let lowered = Lowered::new(whole, model.format, &meter, previous)?;
            if !self.asides.drop_from_other_histories(&lowered) {
                break Arc::new(lowered);
            }
        };
        if model.name.is_empty() {
            warnings.push(
                "the request names no model, so prices and rules are cautious guesses; give one (--model)"
                    .into(),
            );
        } else if !model.is_known {
            warnings.push(format!(
                "the model {:?} is not in the catalogue, so its prices and rules are cautious guesses",
                model.name
            ));
        }
        if lowered.frame.trailing > 0 {
            warnings.push(
                "this model never caches `instructions`; put stable text in a developer message at input[0]"
                    .into(),
            );
        }
        let (fragments, stable) =
            (lowered.fragments.clone(), lowered.fragments.len() - lowered.frame.trailing);
        let may_be_chained = lowered.frame.is_stored;
        Ok(Intake {
            lowered,
            model,
            fragments,
            stable,
            scores: Vec::new(),
            warnings,
            messages,
            may_be_chained,
        })
    }

    fn read_context(&mut self, context: &Context) -> Result<Intake> {
        let options = Arc::clone(&self.compiler.options);
        let name = options.model.as_ref().unwrap_or(&context.model);
        let native = match name {
            _ if name.starts_with("gemini") => Format::Gemini,
            _ if name.starts_with("claude") => Format::Anthropic,
            _ if name.starts_with("gpt-6") => Format::OpenAiResponses,
            _ => options.catalogue.native_format(name).unwrap_or(Format::OpenAiChat),
        };
        let model = self.model(name, options.to.unwrap_or(native));
        let (mut draft, volatile) = context.drafts()?;
        draft.model = Some(name.clone());
        let mut document = Document::parse(&draft.to_json(model.format), self.last_document())?;
        let stable_messages = document.list(model.format.messages_key()).len();
        self.asides.open(stable_messages);
        // A context holds no reasoning, so nothing is bound to the volatile text of earlier requests.
        let volatile = volatile.messages(model.format).into_iter().map(|message| message.get().into());
        document
            .list_mut(model.format.messages_key())
            .expect("a draft writes its messages as a list")
            .extend(volatile);
        let mut intake = self.lower(document, model, Vec::new())?;
        intake.stable =
            intake.lowered.first_of_message(stable_messages).map_or(intake.stable, |first| first.index());
        intake.may_be_chained = false;
        intake.scores = context.annotate(&mut intake.fragments[..intake.stable]);
        Ok(intake)
    }

    fn last_document(&self) -> &Document {
        self.last.as_ref().map_or(&self.given, |last| last.lowered.document())
    }

    pub(crate) fn model(&self, name: &str, format: Format) -> Arc<Model> {
        let same = self
            .last
            .iter()
            .map(|last| &last.model)
            .find(|model| model.name == name && model.format == format);
        same.cloned().unwrap_or_else(|| {
            let catalogue = &self.compiler.options.catalogue;
            let known = catalogue.profile(name, format);
            Arc::new(Model {
                name: name.into(),
                format,
                is_known: known.is_some(),
                profile: known.unwrap_or_else(|| catalogue.fallback(format)),
            })
        })
    }
}
