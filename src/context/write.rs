//! A context as a request in one format, and the annotations that the request has no place for.

use rustc_hash::FxHashMap;
use tersec_backends::{Call, Document, Draft, Format, Part, ToolResult};
use tersec_ir::{Error, ErrorKind, Result, Role, Terse};

use super::Context;
use super::annotations::Annotations;
use super::piece::{Content, Piece};

/// The calls so far, by the id that a result names them by.
type Calls = FxHashMap<String, Call>;

impl Context {
    /// What is the same in `previous` is not parsed again.
    pub(crate) fn write(
        &self,
        model: &str,
        format: Format,
        previous: &Document,
    ) -> Result<(Document, Annotations)> {
        let mut draft = Draft::default();
        draft.model = Some(model.into());
        draft.max_tokens = self.max_tokens.map(u64::from);
        let mut annotations = Annotations::default();
        let mut calls = Calls::default();
        // A reply in this format is sent letter for letter, so it ends one run of parts and starts the next.
        let mut runs = vec![Vec::new()];
        let mut replies = Vec::new();
        for (index, piece) in self.pieces.iter().enumerate() {
            let at = |error: Error| error.within(format_args!("piece {index}"));
            check_notes(piece).map_err(at)?;
            let parts = runs.last_mut().expect("there is always one");
            match piece.content.as_ref().map_err(|error| at(error.clone()))? {
                Content::Text(_) if piece.notes.volatile => continue,
                _ if piece.notes.volatile => {
                    return Err(at(Error::new(ErrorKind::Input, "only text can be volatile")));
                }
                Content::Tool(spec) => draft.tools.push(spec.clone()),
                Content::Reply { reply, follows } => {
                    // A call without an id is answered by its tool's name.
                    let named = |(call, _): (Call, _)| (call.id.clone().unwrap_or(call.name.clone()), call);
                    calls.extend(reply.calls().into_iter().map(named));
                    if reply.format == format {
                        replies.push((reply, follows));
                        runs.push(Vec::new());
                    } else {
                        for part in reply.parts() {
                            note_call(&part, &mut calls);
                            parts.push(part);
                        }
                    }
                    continue;
                }
                content => {
                    if let Some(part) = part(content, piece, &calls).map_err(at)? {
                        note_call(&part, &mut calls);
                        parts.push(part);
                    }
                }
            }
            annotations.note(piece);
        }

        // Every API wants the results of a reply ahead of anything else that follows it.
        for run in runs.iter_mut().flat_map(|parts| parts.chunk_by_mut(|a, b| is_reply(a) == is_reply(b))) {
            run.sort_by_key(|part| !matches!(part, Part::Result(_)));
        }
        let mut runs = runs.into_iter();
        draft.parts = runs.next().unwrap_or_default();
        let mut document = Document::parse(&draft.to_json(format), previous)?;
        let messages = document.make_list(format.messages_key());
        for ((reply, follows), parts) in replies.into_iter().zip(runs) {
            annotations.note_volatile(messages.len(), follows);
            messages.extend_from_slice(&reply.messages);
            draft.parts = parts;
            messages.extend(draft.messages(format).iter().map(|message| message.get().into()));
        }
        annotations.note_volatile(messages.len(), &self.volatile());
        Ok((document, annotations))
    }
}

fn is_reply(part: &Part) -> bool {
    matches!(part, Part::Call(_) | Part::Text(Role::Assistant, _))
}

fn check_notes(Piece { content, notes, .. }: &Piece) -> Result<()> {
    let is_arguments = |terse: &Terse| {
        terse.chance.is_none() && serde_json::from_str::<serde_json::Map<_, _>>(terse.text.get()).is_ok()
    };
    let fault = match (content, &notes.terse) {
        (Ok(Content::Call { .. }), Some(terse)) if !is_arguments(terse) => {
            "a call's terse form must be its arguments as a JSON object, and cannot be a summary"
        }
        (_, None) if notes.loses.is_some() => "`loses` says what a terse form loses, and this piece has none",
        (Ok(Content::Image(_)), _) => return Ok(()),
        _ if notes.scorer.is_some() => "only an image can have a scorer",
        _ => return Ok(()),
    };
    Err(Error::new(ErrorKind::Input, fault))
}

fn note_call(part: &Part, calls: &mut Calls) {
    if let Part::Call(call @ Call { id: Some(id), .. }) = part {
        calls.insert(id.clone(), call.clone());
    }
}

fn part(content: &Content, piece: &Piece, calls: &Calls) -> Result<Option<Part>> {
    let text = || piece.text.get().to_owned();
    Ok(Some(match content {
        Content::Tool(_) | Content::Reply { .. } => return Ok(None),
        Content::Text(own) => Part::Text(own.role, text()),
        Content::Image(source) => Part::Image(source.clone()),
        Content::Recalled(result) => Part::Result(result.clone()),
        Content::Call { id, name } => {
            Part::Call(Call { id: Some(id.clone()), name: name.clone(), arguments: text(), is_custom: false })
        }
        Content::Result { id } => {
            let orphan = || Error::new(ErrorKind::Input, format!("no earlier call has the id {id:?}"));
            let Call { id, name, .. } = calls.get(id).ok_or_else(orphan)?.clone();
            Part::Result(ToolResult {
                id,
                name,
                text: text(),
                images: Vec::new(),
                failed: false,
                tools: Vec::new(),
                has_hosts_id: false,
                is_custom: false,
            })
        }
    }))
}
