//! From what the caller handed in to fragments: format, model, conversion and hidden rounds.

use std::sync::Arc;

use tersec_backends::{Document, Format, Lowered, Meter};
use tersec_ir::{Digest, Error, ErrorKind, Result};

use crate::config::options::Options;
use crate::context::{Annotations, Context};
use crate::read::prepared::{Model, Prepared};
use crate::read::request::{Request, Source, Timing};
use crate::recall;
use crate::recall::hidden_rounds::HiddenRounds;

const UNCACHED_INSTRUCTIONS: &str =
    "this model never caches `instructions`; put stable text in a developer message at input[0]";

/// Reads requests. It changes nothing, so one that fails leaves no trace.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub options: &'a Options,
    /// The request before, whose work is reused for all that is the same.
    pub last: Option<&'a Prepared>,
    pub hidden: &'a HiddenRounds,
    /// The fragments of the last request that was planned.
    pub planned: &'a [Digest],
}

impl Reader<'_> {
    /// Reads a request that the caller is about to send.
    pub fn read(self, request: &Request) -> Result<Prepared> {
        let prepared = match request.source {
            Source::Body(body) => match request.parsed.cloned().map_or_else(|| self.parse(body), Ok)? {
                saved if Context::is_saved(&saved) => self.context(&Context::load(body)?),
                given => self.body(given),
            },
            Source::Context(context) => self.context(context),
        }?
        .annotated(request.annotations.cloned());
        let bundle = |name: &str| {
            let unknown = || Error::new(ErrorKind::Settings, format!("no bundle is named {name:?}"));
            self.options.config.bundles.get(name).cloned().ok_or_else(unknown)
        };
        Ok(Prepared { timing: request.timing, bundle: request.bundle.map(bundle).transpose()?, ..prepared })
    }

    /// Reads `last` again, with the rounds that have been hidden since.
    pub fn follow_up(self, last: &Prepared) -> Result<Prepared> {
        let Prepared { given, unconverted, timing, bundle, .. } = last.clone();
        let prepared = self.lower(last.converted.clone(), Arc::clone(&last.model), self.hidden.clone())?;
        Ok(Prepared { given, unconverted, timing, bundle, ..prepared.annotated(last.annotations.clone()) })
    }

    /// Reads as many of a body's messages as can be read, and returns the rest untouched.
    pub fn salvage(self, body: &str) -> Option<(Prepared, Vec<Arc<str>>)> {
        let mut document = self.parse(body).ok()?;
        let (_, format) = self.name_and_format(&document).ok()?;
        let key = format.messages_key();
        let is_converted = self.options.config.to.is_some_and(|to| to != format);
        let mut rest = Vec::new();
        loop {
            let error = match self.body(document.clone()) {
                Ok(prepared) => return Some((prepared, rest)),
                // The rest would be in another format than what is sent.
                Err(_) if is_converted => return None,
                Err(error) => error,
            };
            // The message that the error names is set aside, with all after it.
            let (index, _) = error.place()?.strip_prefix(&format!("$.{key}["))?.split_once(']')?;
            let messages = document.list_mut(key)?;
            let at_fault = index.parse::<usize>().ok()?.min(messages.len().checked_sub(1)?);
            rest.splice(..0, messages.drain(at_fault..));
        }
    }

    /// The last request's model is shared if it is the same, which tells later steps that its counts still hold.
    pub fn model(self, name: &str, format: Format) -> Arc<Model> {
        let same =
            self.last.map(|last| &last.model).filter(|model| model.name == name && model.format == format);
        same.cloned().unwrap_or_else(|| Arc::new(Model::find(name, format, &self.options.catalogue)))
    }

    fn parse(self, body: &str) -> Result<Document> {
        Document::parse(body, self.last.map_or(&Document::default(), |last| &last.given))
    }

    /// Parses a body that was written here, in the format to send.
    fn parse_written(self, body: &str) -> Result<Document> {
        Document::parse(body, self.last.map_or(&Document::default(), |last| &last.converted))
    }

    fn name_and_format(self, given: &Document) -> Result<(String, Format)> {
        let config = &self.options.config;
        let name = config.model.clone().or_else(|| given.model());
        let name = name.or_else(|| self.options.addressed_model.clone()).unwrap_or_default();
        let format = match config.format {
            Some(format) => format,
            None => given.format(Some(&name))?,
        };
        Ok((name, format))
    }

    fn body(self, given: Document) -> Result<Prepared> {
        let (name, from) = self.name_and_format(&given)?;
        let model = self.model(&name, self.options.config.to.unwrap_or(from));
        let mut document = given.clone();
        let annotations = Annotations::detach(&mut document)?;
        if let Some(annotations) = &annotations {
            self.add_volatile(annotations, &mut document, from, &model);
        }
        let mut unconverted = None;
        let mut losses = None;
        if model.format != from {
            let previous = self.last.and_then(|last| last.unconverted.as_deref());
            let meter = Meter::new(&self.options.tokenizer, &model.profile);
            let source = unconverted.insert(Arc::new(Lowered::new(document, from, &meter, previous)?));
            (document, losses) = self.convert(source, &model)?;
        } else if self.options.config.model.is_some() {
            document.name_model(from, &name);
        }
        let hidden = self.hidden.before(document.list(model.format.messages_key()).len());
        let mut prepared = self.lower(document, model, hidden)?;
        prepared.warnings.splice(..0, losses);
        Ok(Prepared { given, unconverted, ..prepared.annotated(annotations.map(Arc::new)) })
    }

    /// The request in the model's format, and a warning if that lost anything.
    fn convert(self, source: &Lowered, model: &Model) -> Result<(Document, Option<String>)> {
        let (mut draft, lost) = source.draft_for(model.format, &model.profile);
        let losses = format!("the conversion to {} cannot carry over {}", model.format, lost.join(", "));
        let refusal = |advice| Err(Error::new(ErrorKind::Unsupported, format!("{losses}; {advice}")));
        if source.frame.server_held {
            return refusal("part of the history is on the server");
        }
        if !lost.is_empty() && self.options.config.lossy != Some(true) {
            return refusal("allow a lossy conversion (--lossy) to go on without");
        }
        draft.model = Some(model.name.clone()).filter(|name| !name.is_empty());
        let warning = if lost.is_empty() { None } else { Some(losses) };
        Ok((self.parse_written(&draft.to_json(model.format))?, warning))
    }

    fn context(self, context: &Context) -> Result<Prepared> {
        let config = &self.options.config;
        let name = config.model.as_ref().unwrap_or(&context.model);
        let model = self.model(name, config.to.unwrap_or_else(|| self.options.catalogue.format_for(name)));
        let none = Document::default();
        let (mut document, annotations) =
            context.write(name, model.format, self.last.map_or(&none, |last| &last.converted))?;
        self.add_volatile(&annotations, &mut document, model.format, &model);
        let hidden = self.hidden.before(document.list(model.format.messages_key()).len());
        Ok(self.lower(document, model, hidden)?.annotated(Some(Arc::new(annotations))))
    }

    /// The volatile text of an earlier request stays only where the reasoning after it would be refused without it.
    fn add_volatile(self, annotations: &Annotations, document: &mut Document, format: Format, model: &Model) {
        let meter = Meter::new(&self.options.tokenizer, &model.profile);
        annotations.add_volatile(document, format, |message| {
            let reply = || Lowered::stretch(std::slice::from_ref(message), format, &meter);
            model.profile.binds_reasoning
                && reply().is_ok_and(|reply| reply.fragments.iter().any(|fragment| fragment.has_reasoning()))
        });
    }

    /// Lowers a body with those of the `hidden` rounds that still belong to it.
    fn lower(self, converted: Document, model: Arc<Model>, mut hidden: HiddenRounds) -> Result<Prepared> {
        let meter = Meter::new(&self.options.tokenizer, &model.profile);
        let previous = self.last.filter(|last| Arc::ptr_eq(&last.model, &model)).map(|last| &*last.lowered);
        let lowered = loop {
            let whole = hidden.restore(converted.clone(), model.format, &meter);
            let lowered = Lowered::to_plan(whole, model.format, &meter, previous, self.planned)?;
            if !hidden.drop_from_other_histories(&lowered) {
                break Arc::new(lowered);
            }
        };
        let mut warnings: Vec<_> = model.warning.iter().chain(&lowered.frame.warnings).cloned().collect();
        if lowered.frame.trailing > 0 {
            warnings.push(UNCACHED_INSTRUCTIONS.into());
        }
        Ok(Prepared {
            given: Document::default(),
            unconverted: None,
            converted,
            hidden,
            fragments: lowered.fragments.clone(),
            stable: lowered.fragments.len() - lowered.frame.trailing,
            annotations: None,
            warnings,
            may_be_chained: lowered.frame.is_stored,
            recall: recall::tool::Name::in_request(&lowered),
            timing: Timing::default(),
            provider_defers: lowered.has_deferral()
                && model.profile.defers_tools
                && !self.options.refuses_deferral,
            bundle: None,
            lowered,
            model,
        })
    }
}
