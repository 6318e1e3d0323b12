//! Writes and amends a `generateContent` request.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tersec_ir::Role;

use super::{FOREIGN_CALL, Gemini, JSON};
use crate::dialect::{Marking, WriteRequest};
use crate::document::Document;
use crate::draft::{Draft, Part, ToolChoice, ToolSpec, split_system, turns};
use crate::json::{Json, Raw, object, object_of};
use crate::picture::ImageSource;
use crate::wire::list;

impl WriteRequest for Gemini {
    fn text_block(&self, text: &str) -> Raw {
        object!("text": text)
    }

    fn image_block(&self, source: &ImageSource) -> Raw {
        match source {
            ImageSource::Inline { media_type, data } => {
                object!("inlineData": object!("mimeType": media_type, "data": data))
            }
            ImageSource::Url(uri) | ImageSource::File(uri) => {
                let media_type = image::ImageFormat::from_path(uri).ok().map(|format| format.to_mime_type());
                object!("fileData": object!("mimeType": media_type, "fileUri": uri))
            }
        }
    }

    fn marker(&self, _: Marking) -> &'static str {
        unreachable!("no Gemini fragment is markable")
    }

    fn declaration(&self, tool: &ToolSpec) -> Raw {
        object!("name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema)
    }

    fn messages(&self, parts: &[Part]) -> Vec<Raw> {
        let content = |(role, parts): (&str, &[Part])| {
            let mut signature = Some(FOREIGN_CALL);
            let mut written = Vec::new();
            let mut images = Vec::new();
            for part in parts {
                match part {
                    Part::Text(_, text) if !text.is_empty() => written.push(self.text_block(text)),
                    Part::Image(source) => written.push(self.image_block(source)),
                    Part::Call(call) => {
                        let call = object!("id": call.id, "name": call.name, "args": call.object());
                        written.push(object!("functionCall": call, "thoughtSignature": signature.take()));
                    }
                    Part::Result(result) => {
                        let response = if result.failed {
                            object!("error": result.text)
                        } else {
                            object!("output": result.text)
                        };
                        written.push(object!("functionResponse": object!("id": result.id, "name": result.name, "response": response)));
                        // Beside the responses, not inside them, which only Gemini 3 and later take.
                        images.extend(result.images.iter().map(|source| self.image_block(source)));
                    }
                    Part::Text(..) | Part::Break => {}
                }
            }
            written.append(&mut images);
            (!written.is_empty()).then(|| object!("role": role, "parts": written))
        };
        turns(parts, |role| if role == Role::Assistant { "model" } else { "user" })
            .filter_map(content)
            .collect()
    }

    fn write(&self, draft: &Draft) -> Raw {
        let (system, parts) = split_system(&draft.parts);
        let system: Vec<_> = system.into_iter().map(|text| self.text_block(text)).collect();
        let config = object!(
            "maxOutputTokens": draft.max_tokens,
            "temperature": draft.temperature,
            "topP": draft.top_p,
            "stopSequences": draft.stop,
            "responseMimeType": (draft.json || draft.schema.is_some()).then_some(JSON),
            "responseJsonSchema": draft.schema,
        );
        object!(
            "tools": (!draft.tools.is_empty()).then(|| self.tools(&draft.tools)),
            "toolConfig": write_choice(&draft.choice),
            "systemInstruction": (!system.is_empty()).then(|| object!("parts": system)),
            "contents": self.messages(parts),
            "generationConfig": (config.get() != "{}").then_some(&config),
        )
    }

    fn lost_of_tool(&self, tool: &ToolSpec) -> Option<String> {
        tool.strict.then(|| format!("`strict` on the tool {:?}", tool.name))
    }

    fn tools(&self, tools: &[ToolSpec]) -> Vec<Raw> {
        let declarations: Vec<_> = tools.iter().map(|tool| self.declaration(tool)).collect();
        vec![object!("functionDeclarations": declarations)]
    }

    /// The results of parallel calls are taken only in the order of the calls.
    fn arrange(&self, parts: &mut [Part]) {
        let mut places = FxHashMap::default();
        let is_result = |part: &Part| matches!(part, Part::Result(_));
        for run in parts.chunk_by_mut(|a, b| is_result(a) == is_result(b)) {
            run.sort_by_key(|part| match part {
                Part::Result(result) => places.get(&result.id).copied(),
                _ => None,
            });
            for (place, part) in run.iter().enumerate() {
                if let Part::Call(call) = part {
                    places.insert(call.id.clone(), place);
                }
            }
        }
    }

    /// The results of one reply must stand in one message, in the order of its calls.
    fn insert_answers(&self, messages: &mut Vec<Arc<str>>, results: Range<usize>, answers: &[Arc<str>]) {
        let Some(first) = answers.first() else { return };
        let all = messages[results.clone()].iter().chain(answers);
        let mut parts: Vec<_> = all.flat_map(|message| Json(message).items_at(&["parts"])).collect();
        let reply = results.start.checked_sub(1).map(|index| Json(&messages[index]).items_at(&["parts"]));
        let mut ordered = Vec::new();
        for call in reply.into_iter().flatten().filter_map(|part| part.at(&["functionCall"])) {
            let answers_it = |part: &Json| {
                let is_same = |key| {
                    call.at(&[key])
                        .is_none_or(|own| part.at(&["functionResponse", key]).is_some_and(|it| it.0 == own.0))
                };
                is_same("name") && is_same("id")
            };
            ordered.extend(parts.iter().position(answers_it).map(|index| parts.remove(index).0));
        }
        let joined =
            Json(first).with("parts", &list(ordered.into_iter().chain(parts.iter().map(|part| part.0))));
        messages.splice(results, [joined.into()]);
    }

    fn narrow(&self, document: &mut Document, names: &[String]) {
        let choice =
            if names.is_empty() { ToolChoice::Forbidden } else { ToolChoice::Allowed(names.to_vec()) };
        let given = document.get("toolConfig").and_then(Json::object);
        let ours = write_choice(&choice);
        let kept = given.iter().flat_map(|config| config.others(&["functionCallingConfig"]));
        let ours = ours.iter().filter_map(|ours| Json(ours.get()).object()).flat_map(|ours| ours.members);
        let members = kept.chain(ours).map(|(key, value)| (key.word().unwrap_or_default(), value.to_raw()));
        let config = object_of(members);
        document.set("toolConfig", &config);
    }
}

fn write_choice(choice: &ToolChoice) -> Option<Raw> {
    let (mode, names) = match choice {
        ToolChoice::Auto => return None,
        ToolChoice::Any => ("ANY", None),
        ToolChoice::Forbidden => ("NONE", None),
        ToolChoice::Allowed(names) => ("VALIDATED", Some(names)),
        ToolChoice::Forced(names) => ("ANY", Some(names)),
    };
    Some(object!("functionCallingConfig": object!("mode": mode, "allowedFunctionNames": names)))
}
