//! A context as a request in one format, and the annotations that the request has no place for.

use rustc_hash::FxHashMap;
use tersec_backends::{Call, Document, Draft, Format, Part, ToolResult};
use tersec_ir::{Error, ErrorKind, Result};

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
        let (mut draft, mut annotations, mut calls) =
            (Draft::default(), Annotations::default(), Calls::default());
        (draft.model, draft.max_tokens) = (Some(model.into()), self.max_tokens.map(u64::from));
        // A reply in this format is sent letter for letter, so it ends one run of parts and starts the next.
        let (mut runs, mut replies) = (vec![Vec::new()], Vec::new());
        for (index, piece) in self.pieces.iter().enumerate() {
            let at = |error: Error| error.within(format_args!("piece {index}"));
            let parts = runs.last_mut().expect("there is always one");
            match piece.content.as_ref().map_err(|error| at(error.clone()))? {
                Content::Text(_) if piece.notes.volatile => continue,
                _ if piece.notes.volatile => {
                    return Err(at(Error::new(ErrorKind::Input, "only text can be volatile")));
                }
                Content::Tool(spec) => draft.tools.push(spec.clone()),
                Content::Reply { reply, follows } => {
                    let named = |(call, _): (Call, _)| (call.id.clone().unwrap_or(call.name.clone()), call);
                    calls.extend(reply.calls().into_iter().map(named));
                    if reply.format == format {
                        replies.push((reply, follows));
                        runs.push(Vec::new());
                    } else {
                        parts.extend(reply.parts().inspect(|part| note_call(part, &mut calls)));
                    }
                    continue;
                }
                content => parts.extend(
                    part(content, piece, &calls).map_err(at)?.inspect(|part| note_call(part, &mut calls)),
                ),
            }
            annotations.note(piece);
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
            Part::Call(Call { id: Some(id.clone()), name: name.clone(), arguments: text() })
        }
        Content::Result { id } => {
            let orphan = || Error::new(ErrorKind::Input, format!("no earlier call has the id {id:?}"));
            let Call { id, name, .. } = calls.get(id).ok_or_else(orphan)?.clone();
            Part::Result(ToolResult { id, name, text: text(), images: Vec::new(), failed: false })
        }
    }))
}
