//! Reads a lowered request back into a [`Draft`], for writing in another format.

use rustc_hash::FxHashMap;
use tersec_ir::{FragmentId, Kind, Profile, Refusals, Role};

use crate::dialect::Section;
use crate::draft::{Call, Draft, Part, ToolChoice, ToolResult};
use crate::format::Format;
use crate::json::{Json, spells};
use crate::lower::Lowered;
use crate::picture::ImageSource;

/// Losses past this many are counted, not located.
const MOST_NAMED: usize = 20;

impl Lowered {
    /// The request for the model of `profile` in `format`, and the JSON path of each thing that cannot be carried over.
    pub fn draft_for(&self, format: Format, profile: &Profile) -> (Draft, Vec<String>) {
        let mut converter =
            Converter { from: self, format, draft: Draft::default(), lost: Vec::new(), unnamed: 0 };
        converter.settings();
        converter.content();
        converter.refusals(profile.refuses);
        let tools = converter.draft.tools.iter().filter_map(|tool| format.dialect().lost_of_tool(tool));
        converter.lose_all(tools.collect());
        format.dialect().arrange(&mut converter.draft.parts);
        for placed in &self.units {
            for &offset in &placed.unit.findings.foreign {
                let unit = self.document.members[placed.member].path(placed.index);
                converter.lose(|| unit + &Json(&placed.unit.raw).path_to(offset));
            }
        }
        let Converter { draft, mut lost, unnamed, .. } = converter;
        lost.extend((unnamed > 0).then(|| format!("{unnamed} more")));
        (draft, lost)
    }
}

struct Converter<'a> {
    from: &'a Lowered,
    format: Format,
    draft: Draft,
    lost: Vec<String>,
    unnamed: usize,
}

impl Converter<'_> {
    fn lose(&mut self, place: impl FnOnce() -> String) {
        if self.lost.len() < MOST_NAMED { self.lost.push(place()) } else { self.unnamed += 1 }
    }

    fn lose_all(&mut self, places: Vec<String>) {
        places.into_iter().for_each(|place| self.lose(|| place));
    }

    fn settings(&mut self) {
        let (document, dialect) = (&self.from.document, self.from.format.dialect());
        let (from, to) = (&dialect.facts().paths, &self.format.facts().paths);
        let mut carried: Vec<&[&str]> = [from.carried, from.max_tokens, &[&["model"], from.stream]].concat();
        let mut take = |from: &'static [&'static str], to: &[&str]| {
            let value = document.at(from).filter(|_| !to.is_empty())?;
            carried.push(from);
            Some(value)
        };
        let header = dialect.header(document);
        let schema_option =
            |key| document.at(&[from.schema_options, &[key]].concat()).filter(|_| header.schema.is_some());
        let stop =
            |stop: Json| stop.string().map(|one| vec![one]).or_else(|| serde_json::from_str(stop.0).ok());
        self.draft = Draft {
            model: document.model(),
            max_tokens: from.max_tokens.iter().find_map(|path| document.at(path)?.0.parse().ok()),
            temperature: take(from.temperature, to.temperature).map(Json::to_raw),
            top_p: take(from.top_p, to.top_p).map(Json::to_raw),
            stop: take(from.stop, to.stop).and_then(stop),
            stream: take(from.stream, to.stream).map(Json::is_true),
            effort: take(from.effort, to.effort).map(Json::to_raw),
            schema: header.schema.map(Json::to_raw),
            schema_name: schema_option("name").and_then(Json::string),
            schema_is_strict: schema_option("strict").is_some_and(Json::is_true),
            json: header.json,
            choice: header.choice,
            ..Draft::default()
        };

        let is_section = |key: &str| dialect.facts().sections.iter().any(|(section, _)| spells(key, section));
        for member in document.members.iter().filter(|member| !is_section(&member.key)) {
            member.units.iter().for_each(|unit| self.uncarried(&mut vec![&member.key], Json(unit), &carried));
        }
    }

    /// Names what the format or the model does not take. A call that cannot be forced is left to the model.
    fn refusals(&mut self, refuses: Refusals) {
        self.lose_all(self.format.dialect().lost_settings(&self.draft, refuses));
        if refuses.forced_call && matches!(self.draft.choice, ToolChoice::Any | ToolChoice::Forced(_)) {
            self.draft.choice = ToolChoice::Auto;
            self.lose(|| "the forced tool choice, which this model refuses".to_owned());
        }
        if refuses.prefill && matches!(self.draft.parts.last(), Some(Part::Text(Role::Assistant, _))) {
            self.lose(|| "the last turn, since this model refuses to go on from its own words".to_owned());
        }
    }

    fn uncarried<'a>(&mut self, path: &mut Vec<&'a str>, value: Json<'a>, carried: &[&[&str]]) {
        let mut along = carried.iter().filter(|known| {
            known.len() >= path.len() && path.iter().zip(**known).all(|(name, key)| spells(name, key))
        });
        if matches!(value.0, "null" | "[]" | "{}") || along.clone().any(|known| known.len() == path.len()) {
            return;
        }
        let Some(object) = along.next().and_then(|_| value.object()) else {
            return self.lose(|| format!("$.{}", path.join(".")));
        };
        for (key, value) in object.members {
            path.push(key.word().unwrap_or_default());
            self.uncarried(path, value, carried);
            path.pop();
        }
    }

    fn content(&mut self) {
        let from = self.from;
        let mut calls: FxHashMap<&str, Call> = FxHashMap::default();
        let mut order: Vec<_> = from.units.iter().collect();
        order.sort_by_key(|placed| placed.section == Section::Messages);
        for index in order.into_iter().flat_map(|placed| placed.first..placed.first + placed.unit.sited.len())
        {
            let (id, fragment) = (FragmentId::new(index), &from.fragments[index]);
            let call = fragment.call_keys().find_map(|key| calls.get(key));
            let image = || from.image(id).filter(|source| !matches!(source, ImageSource::File(_)));
            let carried = match (fragment.kind, fragment.role) {
                (Kind::Tool, _) => {
                    let spec =
                        from.block(id).object().and_then(|block| from.format.dialect().tool_spec(&block));
                    spec.map(|spec| self.draft.tools.push(spec))
                }
                (Kind::Prompt | Kind::Message, role) => {
                    self.push(Part::Text(role, fragment.text.to_string()))
                }
                (Kind::Image, Role::User) => image().and_then(|source| self.push(Part::Image(source))),
                (Kind::Image, Role::Tool) => {
                    call.zip(image()).map(|(call, source)| self.result(call).images.push(source))
                }
                (Kind::Result, _) => call.map(|call| {
                    let result = self.result(call);
                    result.text.extend([if result.text.is_empty() { "" } else { "\n" }, &fragment.text]);
                    result.failed = fragment.failed;
                }),
                (Kind::Call, _) => from.call(id).and_then(|mut call| {
                    call.id.get_or_insert_with(|| format!("call_{index}"));
                    calls.extend(fragment.call_keys().map(|key| (key, call.clone())));
                    self.push(Part::Call(call))
                }),
                _ => None,
            };
            if carried.is_none() {
                self.lose(|| format!("{} ({})", from.block_path(id), fragment.kind.name()));
            }
        }
    }

    fn push(&mut self, part: Part) -> Option<()> {
        self.draft.parts.push(part);
        Some(())
    }

    /// The result of `call`, which several fragments in a row may add to.
    fn result(&mut self, call: &Call) -> &mut ToolResult {
        let parts = &mut self.draft.parts;
        if !matches!(parts.last(), Some(Part::Result(result)) if result.id == call.id) {
            let (id, name) = (call.id.clone(), call.name.clone());
            parts.push(Part::Result(ToolResult {
                is_custom: false,
                id,
                name,
                text: String::new(),
                images: Vec::new(),
                failed: false,
            }));
        }
        let Some(Part::Result(result)) = parts.last_mut() else { unreachable!("pushed above") };
        result
    }
}
