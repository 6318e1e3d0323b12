//! What the pieces of a context say of themselves, on its way from a request's text to its fragments.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tersec_backends::{Document, Draft, Format, Lowered, Part};
use tersec_ir::{Digest, Error, ErrorKind, Fragment, FragmentId, Kind, LazyText, Notes, Result, Role};

use super::piece::{Content, Piece};

const MEMBER: &str = "tersec";
const VERSION: u64 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Annotations {
    version: u64,
    pieces: Vec<Annotation>,
    /// The volatile texts of each request, with the number of messages ahead of them.
    volatile: Vec<(usize, Vec<LazyText>)>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Annotation {
    /// The digest of the text or the image, which outlasts recalls that are put in between.
    of: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<Kind>,
    #[serde(flatten)]
    notes: Notes,
}

impl Default for Annotations {
    fn default() -> Self {
        Self { version: VERSION, pieces: Vec::new(), volatile: Vec::new() }
    }
}

impl Annotations {
    pub(super) fn note(&mut self, piece: &Piece) {
        let (of, kind) = match &piece.content {
            Ok(Content::Image(source)) => (source.digest(), None),
            Ok(Content::Text(text)) => (Digest::of(piece.text.get()), Some(text.kind)),
            _ => (Digest::of(piece.text.get()), None),
        };
        self.pieces.push(Annotation { of, kind, notes: piece.notes.clone() });
    }

    pub(super) fn note_volatile(&mut self, at: usize, texts: &[LazyText]) {
        if !texts.is_empty() {
            self.volatile.push((at, texts.to_vec()));
        }
    }

    pub(super) fn attach(&self, request: &mut Document) {
        request.set(MEMBER, self);
    }

    /// Takes them out of a request, if it has any.
    pub fn detach(request: &mut Document) -> Result<Option<Self>> {
        let read = request.value(MEMBER).map(serde_json::from_str::<Self>);
        request.remove(MEMBER);
        let wrong = |cause: String| Error::new(ErrorKind::Input, cause).within(format_args!("$.{MEMBER}"));
        match read.transpose().map_err(|cause| wrong(cause.to_string()))? {
            Some(Self { version, .. }) if version != VERSION => {
                Err(wrong(format!("this has version {version}, and this release reads {VERSION}")))
            }
            read => Ok(read),
        }
    }

    /// Takes the scorers out of a request's annotations, and says whether there were any.
    pub fn remove_scorers(request: &mut Document) -> bool {
        let Some(Ok(mut annotations)) = request.value(MEMBER).map(serde_json::from_str::<Self>) else {
            return false;
        };
        let mut had_any = false;
        for piece in &mut annotations.pieces {
            had_any |= piece.notes.scorer.take().is_some();
        }
        if had_any {
            annotations.attach(request);
        }
        had_any
    }

    /// The request as a provider takes it, if it has annotations.
    pub fn plain(request: &Document, format: Format) -> Option<Document> {
        request.value(MEMBER)?;
        let mut request = request.clone();
        if let Ok(Some(annotations)) = Self::detach(&mut request) {
            annotations.add_volatile(&mut request, format, |_| true);
        }
        Some(request)
    }

    /// Puts the volatile texts at the end, and ahead of each earlier reply whose first message `is_bound` to them.
    pub fn add_volatile(&self, request: &mut Document, format: Format, is_bound: impl Fn(&Arc<str>) -> bool) {
        let Some(messages) = request.list_mut(format.messages_key()) else { return };
        // From the end, so that each insertion leaves the earlier places as they are.
        for (at, texts) in self.volatile.iter().rev() {
            if *at == messages.len() || messages.get(*at).is_some_and(&is_bound) {
                let mut draft = Draft::default();
                draft.parts.extend(texts.iter().map(|text| Part::Text(Role::User, text.get().into())));
                messages.splice(*at..*at, draft.messages(format).iter().map(|message| message.get().into()));
            }
        }
    }

    /// Puts the notes on the fragments that the pieces became.
    pub fn apply(&self, fragments: &mut [Arc<Fragment>], lowered: &Lowered) {
        let mut waiting: FxHashMap<Digest, Vec<&Annotation>> = FxHashMap::default();
        // Equal pieces are handed out in order, from the end of each list.
        for piece in self.pieces.iter().rev() {
            waiting.entry(piece.of).or_default().push(piece);
        }
        let volatile = self.volatile.iter().flat_map(|(_, texts)| texts).map(|text| Digest::of(text.get()));
        let volatile: rustc_hash::FxHashSet<_> = volatile.collect();
        for (index, fragment) in fragments.iter_mut().enumerate() {
            let image =
                if fragment.kind == Kind::Image { lowered.image(FragmentId::new(index)) } else { None };
            let digest = image.map_or_else(|| Digest::of(&*fragment.text), |source| source.digest());
            if let Some(Annotation { kind, notes, .. }) = waiting.get_mut(&digest).and_then(Vec::pop) {
                let fragment = Arc::make_mut(fragment);
                // A piece that is pinned later on has to be planned afresh.
                fragment.digest = fragment.digest.and([u8::from(notes.pinned)]);
                fragment.notes = notes.clone();
                let is_words =
                    |kind| matches!(kind, Kind::Prompt | Kind::Example | Kind::Data | Kind::Message);
                // A request cannot tell an example or data from other words.
                if let Some(kind) = *kind
                    && is_words(kind)
                    && is_words(fragment.kind)
                {
                    fragment.kind = kind;
                }
            } else if fragment.role == Role::User && volatile.contains(&digest) {
                Arc::make_mut(fragment).notes.volatile = true;
            }
        }
    }
}
