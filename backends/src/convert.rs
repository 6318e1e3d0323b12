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
        if unnamed > 0 {
            lost.push(format!("{unnamed} more"));
        }
        (draft, lost)
    }
}

struct Converter<'a> {
    from: &'a Lowered,
    format: Format,
    draft: Draft,
    /// The place of each loss.
    lost: Vec<String>,
    /// The losses past [`MOST_NAMED`].
    unnamed: usize,
}

impl<'a> Converter<'a> {
    fn lose(&mut self, place: impl FnOnce() -> String) {
        if self.lost.len() < MOST_NAMED { self.lost.push(place()) } else { self.unnamed += 1 }
    }

    fn lose_all(&mut self, places: Vec<String>) {
        for place in places {
            self.lose(|| place);
        }
    }

    fn settings(&mut self) {
        let document = &self.from.document;
        let dialect = self.from.format.dialect();
        let from = &dialect.facts().paths;
        let to = &self.format.facts().paths;
        let mut carried: Vec<&[&str]> = [from.carried, from.max_tokens, &[&["model"], from.stream]].concat();
        // A setting is carried over only if the other format has a place for it.
        let mut take = |from: &'static [&'static str], to: &[&str]| {
            if to.is_empty() {
                return None;
            }
            let value = document.at(from)?;
            carried.push(from);
            Some(value)
        };
        let header = dialect.header(document);
        let schema_option = |key| {
            if header.schema.is_some() { document.at(&[from.schema_options, &[key]].concat()) } else { None }
        };
        let stop =
            |stop: Json| stop.string().map(|one| vec![one]).or_else(|| serde_json::from_str(stop.0).ok());
        // One format writes a schema as a string that holds it.
        let schema = |schema: Json| match schema.string() {
            Some(text) => Json::checked(&text).map(Json::to_raw),
            None => Some(schema.to_raw()),
        };
        self.draft = Draft {
            model: document.model(),
            max_tokens: from.max_tokens.iter().find_map(|path| document.at(path)?.0.parse().ok()),
            temperature: take(from.temperature, to.temperature).map(Json::to_raw),
            top_p: take(from.top_p, to.top_p).map(Json::to_raw),
            stop: take(from.stop, to.stop).and_then(stop),
            stream: take(from.stream, to.stream).map(Json::is_true),
            effort: take(from.effort, to.effort).map(Json::to_raw),
            schema: header.schema.and_then(schema),
            schema_name: schema_option("name").and_then(Json::string),
            schema_is_strict: schema_option("strict").is_some_and(Json::is_true),
            json: header.json,
            choice: header.choice,
            ..Draft::default()
        };

        let is_section = |key: &str| dialect.facts().sections.iter().any(|(section, _)| spells(key, section));
        for member in document.members.iter().filter(|member| !is_section(&member.key)) {
            for unit in &member.units {
                self.lose_uncarried(&mut vec![&member.key], Json(unit), &carried);
            }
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

    /// Names all that `value`, which stands at `path`, says outside the `carried` paths.
    fn lose_uncarried(&mut self, path: &mut Vec<&'a str>, value: Json<'a>, carried: &[&[&str]]) {
        let starts_with_path = |known: &&&[&str]| {
            known.len() >= path.len() && path.iter().zip(**known).all(|(name, key)| spells(name, key))
        };
        let carried_here: Vec<_> = carried.iter().filter(starts_with_path).collect();
        let is_carried_whole = carried_here.iter().any(|known| known.len() == path.len());
        if is_carried_whole || matches!(value.0, "null" | "[]" | "{}") {
            return;
        }
        match value.object() {
            Some(object) if !carried_here.is_empty() => {
                for (key, value) in object.members {
                    path.push(key.word().unwrap_or_default());
                    self.lose_uncarried(path, value, carried);
                    path.pop();
                }
            }
            _ => self.lose(|| format!("$.{}", path.join("."))),
        }
    }

    fn content(&mut self) {
        let from = self.from;
        let mut calls = FxHashMap::default();
        // Some models read the instructions last, and a draft wants them first.
        let mut units: Vec<_> = from.units.iter().collect();
        units.sort_by_key(|placed| placed.section == Section::Messages);
        for placed in units {
            for id in (placed.first..placed.first + placed.unit.sited.len()).map(FragmentId::new) {
                if self.carry(id, &mut calls).is_none() {
                    self.lose(|| {
                        format!("{} ({})", from.block_path(id), from.fragments[id.index()].kind.name())
                    });
                }
            }
        }
    }

    /// Adds a fragment to the draft, or gives `None` if it cannot. `calls` are those so far, by each of their keys.
    fn carry(&mut self, id: FragmentId, calls: &mut FxHashMap<&'a str, Call>) -> Option<()> {
        let from = self.from;
        let fragment = &from.fragments[id.index()];
        let own_call = || fragment.call_keys().find_map(|key| calls.get(key));
        // One provider cannot read another's file store.
        let image = || from.image(id).filter(|source| !matches!(source, ImageSource::File(_)));
        match (fragment.kind, fragment.role) {
            (Kind::Tool, _) => {
                self.draft.tools.push(from.format.dialect().tool_spec(&from.block(id).object()?)?)
            }
            (Kind::Prompt | Kind::Message, role) => {
                self.draft.parts.push(Part::Text(role, fragment.text.to_string()))
            }
            (Kind::Image, Role::User) => self.draft.parts.push(Part::Image(image()?)),
            (Kind::Image, Role::Tool) => {
                let source = image()?;
                self.result(own_call()?).images.push(source);
            }
            (Kind::Result, _) => {
                let result = self.result(own_call()?);
                if !result.text.is_empty() {
                    result.text.push('\n');
                }
                result.text += &fragment.text;
                result.failed = fragment.failed;
            }
            (Kind::Call, _) => {
                let mut call = from.call(id)?;
                // Gemini's calls may have no id, and every other format needs one.
                call.id.get_or_insert_with(|| format!("call_{}", id.index()));
                calls.extend(fragment.call_keys().map(|key| (key, call.clone())));
                self.draft.parts.push(Part::Call(call));
            }
            _ => return None,
        }
        Some(())
    }

    /// The result of `call`, which several fragments in a row may add to.
    fn result(&mut self, call: &Call) -> &mut ToolResult {
        let parts = &mut self.draft.parts;
        if !matches!(parts.last(), Some(Part::Result(result)) if result.id == call.id) {
            parts.push(Part::Result(ToolResult {
                tools: Vec::new(),
                has_hosts_id: false,
                is_custom: false,
                id: call.id.clone(),
                name: call.name.clone(),
                text: String::new(),
                images: Vec::new(),
                failed: false,
            }));
        }
        let Some(Part::Result(result)) = parts.last_mut() else { unreachable!("pushed above") };
        result
    }
}
