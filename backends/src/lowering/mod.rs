//! The steps with which each API lowers one unit of a request.

mod unit;

use std::ops::Range;
use std::sync::Arc;

use tersec_ir::{
    Counter, Digest, Error, ErrorKind, Fragment, Function, Kind, Lifetime, Result, Role, Tokens, excerpt,
};

pub(crate) use self::unit::{Encoding, Findings, GivenMarker, Identity, Shown, Site, Unit};
use crate::count::{Detail, Estimate, Meter};
use crate::document::Document;
use crate::draft::ToolSpec;
use crate::json::{Json, Object};
use crate::picture::ImageSource;

/// The most blocks in a request. Each takes about a kilobyte to plan, however short it is.
pub(crate) const MAX_FRAGMENTS: usize = 200_000;

pub(crate) fn too_many_fragments() -> Error {
    Error::new(
        ErrorKind::Limit,
        format!("the request is over the limit of {MAX_FRAGMENTS} messages and blocks"),
    )
}

pub(crate) const MARKER_KEYS: [&str; 3] = ["cache_control", "prompt_cache_breakpoint", "cachePoint"];

pub(crate) struct Lowering<'a> {
    raw: &'a str,
    pub meter: &'a Meter<'a>,
    /// The resolution of images that name none.
    pub detail: Detail,
    pub findings: Findings,
    sited: Vec<Sited>,
}

/// A fragment with its site.
pub(crate) type Sited = (Fragment, Site);

impl<'a> Lowering<'a> {
    pub fn new(raw: &'a str, meter: &'a Meter<'a>, detail: Detail) -> Self {
        Self { raw, meter, detail, findings: Findings::default(), sited: Vec::new() }
    }

    pub fn finish(self, raw: Arc<str>) -> Unit {
        let is_empty = |at: &usize| {
            ["null", "[]", "{}", "\"\"", "false"].iter().any(|empty| raw[*at..].starts_with(empty))
        };
        // Carried reasoning is foreign only to other formats.
        let carried: usize = self
            .sited
            .iter()
            .filter(|(own, _)| own.carries_reasoning)
            .map(|(_, site)| site.reasoning.len())
            .sum();
        let is_unknown = |at: &&usize| !is_empty(at) && !self.findings.native.contains(at);
        let has_unknown = self.findings.foreign.iter().filter(is_unknown).count() > carried;
        let seal = |(mut fragment, mut site): Sited| {
            fragment.has_unknown = has_unknown;
            fragment.digest = digest(&fragment, &mut site.identity);
            fragment.tokens += fragment.framing;
            (Arc::new(fragment), site)
        };
        Unit { raw, sited: self.sited.into_iter().map(seal).collect(), findings: self.findings }
    }

    pub fn span(&self, value: Json) -> Range<usize> {
        value.span_in(self.raw)
    }

    pub fn member_span(&self, (key, value): (Json, Json)) -> Range<usize> {
        self.span(key).start..self.span(value).end
    }

    pub fn fault(&self, kind: ErrorKind, at: Json, message: impl std::fmt::Display) -> Error {
        Error::new(kind, message).within(Json(self.raw).path_to(self.span(at).start))
    }

    pub fn object(&self, value: Json<'a>, what: &str) -> Result<Object<'a>> {
        value.object().ok_or_else(|| self.fault(ErrorKind::Input, value, format!("{what} must be an object")))
    }

    pub fn list(&self, value: Json<'a>, what: &str) -> Result<Vec<Json<'a>>> {
        match value.items() {
            None => Err(self.fault(ErrorKind::Input, value, format!("expected {what}"))),
            Some(items) if items.len() > MAX_FRAGMENTS => Err(too_many_fragments()),
            Some(items) => Ok(items),
        }
    }

    pub fn required(&self, object: &Object<'a>, key: &str) -> Result<Json<'a>> {
        object
            .get(key)
            .ok_or_else(|| self.fault(ErrorKind::Input, object.whole, format!("`{key}` is missing")))
    }

    pub fn string(&self, object: &Object<'a>, key: &str) -> Result<String> {
        let value = self.required(object, key)?;
        value.string().ok_or_else(|| self.fault(ErrorKind::Input, value, "expected a string"))
    }

    /// Notes the members of `object` that a conversion would lose.
    pub fn understood(&mut self, object: &Object, known: &[&str]) {
        let others =
            object.others(known).filter(|(key, _)| !key.word().is_some_and(|key| MARKER_KEYS.contains(&key)));
        for (_, value) in others {
            self.foreign(value);
        }
    }

    /// Notes members of `object` whose meaning is known, though a conversion would lose them.
    pub fn understood_here(&mut self, object: &Object, known: &[&str]) {
        for value in known.iter().filter_map(|key| object.get(key)) {
            self.findings.native.push(self.span(value).start);
        }
    }

    /// Notes a value that a conversion would lose.
    pub fn foreign(&mut self, value: Json) {
        self.findings.foreign.push(self.span(value).start);
    }

    /// The number of fragments so far, from which [`Self::since`] goes on.
    pub fn mark(&self) -> usize {
        self.sited.len()
    }

    pub fn since(&mut self, mark: usize) -> &mut [Sited] {
        &mut self.sited[mark..]
    }

    /// Text in the string `body`, held by `block`.
    pub fn text(&mut self, role: Role, block: Json<'a>, body: Json<'a>) -> Result<&mut Sited> {
        if !body.is_string() {
            return Err(self.fault(ErrorKind::Input, body, "expected a string"));
        }
        let kind = match role {
            Role::System => Kind::Prompt,
            Role::Tool => Kind::Result,
            Role::User | Role::Assistant => Kind::Message,
        };
        let sited = self.string_at(kind, role, block, body, body.0);
        sited.0.markable = !sited.0.text.trim().is_empty();
        Ok(sited)
    }

    /// A call whose arguments are an object, or a string that holds one.
    pub fn call(
        &mut self,
        block: Json<'a>,
        id: String,
        name: String,
        arguments: Option<Json<'a>>,
    ) -> &mut Sited {
        let framing = self.meter.rule().call + self.meter.count(&name);
        let sited = match arguments {
            Some(string) if string.is_string() => {
                self.string_at(Kind::Call, Role::Assistant, block, string, "")
            }
            Some(object) => self.json_at(Kind::Call, Role::Assistant, block, object),
            None => {
                let sited = self.push(Kind::Call, Role::Assistant, block, block, String::new());
                sited.0.sealed = true;
                sited
            }
        };
        let (fragment, _) = &mut *sited;
        fragment.tool = Some(name);
        fragment.call_id = Some(id);
        fragment.framing = framing;
        sited
    }

    /// Makes the fragments since `mark` the result of the call `id`. An empty result gets a fragment too.
    pub fn answers(&mut self, mark: usize, block: Json<'a>, id: Option<&str>) {
        if self.mark() == mark {
            self.push(Kind::Result, Role::Tool, block, block, String::new()).0.sealed = true;
        }
        self.sited[mark].0.framing += self.meter.rule().result;
        for (fragment, _) in self.since(mark) {
            fragment.call_id = id.map(str::to_owned);
        }
    }

    /// Notes that the fragments since `mark` are the content of one result, which lies at `holder`.
    pub fn held_in(&mut self, mark: usize, holder: Range<usize>, has_failed: bool) {
        let sited = self.since(mark);
        for (fragment, site) in sited.iter_mut() {
            site.element = Some(holder.clone());
            fragment.failed = has_failed;
            fragment.markable = false;
        }
        // Our marker goes on the result as a whole, which ends with its last fragment.
        if let Some((fragment, site)) = sited.last_mut() {
            fragment.markable = site.markers.is_empty();
            site.holder = Some(holder);
        }
    }

    pub fn image(
        &mut self,
        role: Role,
        block: &Object<'a>,
        source: &ImageSource,
        detail: Detail,
    ) -> Result<&mut Sited> {
        let place = || Json(self.raw).path_to(self.span(block.whole).start);
        let picture = source.measure().map_err(|error| error.within(place()))?;
        let tokens = self.meter.image(picture.size, detail);
        let kept = MARKER_KEYS
            .iter()
            .filter_map(|key| block.member(key))
            .map(|member| self.member_span(member))
            .collect();
        let sited = self.push(Kind::Image, role, block.whole, block.whole, String::new());
        let (fragment, site) = &mut *sited;
        fragment.picture = Some(picture);
        fragment.tokens = tokens;
        fragment.markable = true;
        fragment.digest = source.digest().and([detail as u8]);
        site.encoding = Encoding::Block;
        site.kept = kept;
        Ok(sited)
    }

    pub fn tool(&mut self, block: &Object<'a>, spec: Option<ToolSpec>) -> &mut Sited {
        let text = Self::without_markers(block);
        let tokens = self.tool_tokens(block, spec.as_ref());
        let name = spec.as_ref().map(|spec| spec.name.clone()).or_else(|| block.string("name"));
        self.declares(name.clone(), block);
        self.findings.has_deferral |= block.get("defer_loading").is_some_and(Json::is_true)
            || block.word("type").is_some_and(|kind| kind.starts_with("tool_search"));
        // Programs that the model writes may call a tool that names its callers, and they cannot load it.
        let may_defer = ["defer_loading", "allowed_callers"].iter().all(|key| block.get(key).is_none());
        let sited = self.push(Kind::Tool, Role::System, block.whole, block.whole, String::new());
        let (fragment, site) = &mut *sited;
        fragment.tool = name;
        fragment.text = text.into();
        fragment.tokens = tokens;
        site.answered_by_caller = spec.is_some();
        if may_defer && let Some(ToolSpec { description, strict, .. }) = spec {
            let function = Function { description: description.unwrap_or_default(), is_strict: strict };
            fragment.function = Some(Box::new(function));
        }
        fragment.sealed = fragment.function.is_none();
        sited
    }

    pub fn tool_tokens(&self, block: &Object, spec: Option<&ToolSpec>) -> Tokens {
        let is_deferred = block.get("defer_loading").is_some_and(Json::is_true);
        if is_deferred { Tokens(0) } else { self.meter.tool(&Self::without_markers(block), spec) }
    }

    /// Notes that `definition` declares the tool `name`.
    pub fn declares(&mut self, name: Option<String>, definition: &Object) {
        let span = self.span(definition.whole);
        self.findings.tools.extend(name.map(|name| (name, span)));
    }

    /// Reasoning. What is `visible` may be a summary or nothing, and the whole is encrypted in its `seal`.
    pub fn reasoning(&mut self, block: Json<'a>, visible: String, seal: Option<Json>) {
        let rule = self.meter.rule();
        let sealed = seal.map_or(0, |seal| seal.0.len().saturating_sub(rule.seal_envelope));
        let sealed = Tokens((sealed as f64 * rule.seal_scale) as u32);
        let (fragment, _) = self.push(Kind::Reasoning, Role::Assistant, block, block, visible);
        fragment.tokens = fragment.tokens.max(sealed);
        fragment.digest = Digest::of(block.minified());
        fragment.sealed = true;
    }

    pub fn opaque(&mut self, role: Role, block: &Object<'a>) -> &mut Sited {
        let json = Self::without_markers(block);
        let size = self.meter.opaque(Json(&json));
        self.pass_through(role, block, json, size)
    }

    /// An attached file, whose `data` is `None` if it is not in the request.
    pub fn file(&mut self, role: Role, block: &Object<'a>, data: Option<Json>) -> &mut Sited {
        self.pass_through(role, block, Self::without_markers(block), self.meter.file(data))
    }

    fn pass_through(&mut self, role: Role, block: &Object, json: String, size: Estimate) -> &mut Sited {
        let text = |is_cut| if is_cut { excerpt(&json, 80) } else { json.clone() };
        // Not a test for files, but the rule by which stored digests were made.
        let is_digested_cut =
            json.len() > 64 << 10 && !json.contains(' ') || json.contains("application/pdf");
        // Markers may sit at any depth of a block that is not understood, and each takes a slot.
        let nested = json.matches("\"cache_control\":{").count();
        let lifetime = json.contains("\"ttl\":\"1h\"").then_some(Lifetime::Long);
        let sited = self.push(Kind::Opaque, role, block.whole, block.whole, String::new());
        let (fragment, site) = &mut *sited;
        fragment.text = text(size.holds_file).into();
        fragment.tokens = size.tokens;
        fragment.digest = Digest::of(&json);
        fragment.sealed = true;
        site.identity = Identity::Text(text(is_digested_cut));
        site.is_guess = size.is_guess;
        site.markers.extend(std::iter::repeat_n(GivenMarker { lifetime, span: None }, nested));
        sited
    }

    /// Reads the opaque fragment that was just pushed as something better. Its digest stays as it is.
    pub fn recast(&mut self, kind: Kind, role: Role, text: String) -> &mut Sited {
        let sited = self.sited.last_mut().expect("an opaque fragment was pushed");
        let (fragment, site) = &mut *sited;
        fragment.digest = digest(fragment, &mut site.identity);
        fragment.kind = kind;
        fragment.role = role;
        fragment.tokens = self.meter.count(&text);
        fragment.text = text.into();
        *site = Site { block: site.block.clone(), identity: Identity::Opaque, ..Site::default() };
        sited
    }

    /// Reads the opaque fragment that was just pushed as data, whose `text` lies in `body`. Its digest stays as it is.
    pub fn open_as_data(&mut self, body: Json, text: String, encoding: Encoding) {
        let span = self.span(body);
        let (fragment, site) = self.sited.last_mut().expect("an opaque fragment was pushed");
        let around =
            [&self.raw[site.block.start..span.start], "\"\"", &self.raw[span.end..site.block.end]].concat();
        let around = Json(&around).object().map(|block| Self::without_markers(&block)).unwrap_or_default();
        fragment.framing += self.meter.opaque(Json(&around)).tokens;
        fragment.kind = Kind::Data;
        fragment.tokens = self.meter.count(&text);
        fragment.text = text.into();
        fragment.sealed = false;
        site.body = span;
        site.encoding = encoding;
        if let Identity::Text(text) = std::mem::take(&mut site.identity) {
            site.identity = Identity::OpaqueText(text);
        }
    }

    /// Records the caller's marker on `block`, whose last fragment was just pushed.
    pub fn marked(&mut self, block: &Object) {
        let marker = MARKER_KEYS.iter().find_map(|key| block.member(key));
        if let (Some((_, marker)), Some((fragment, site))) = (marker, self.sited.last_mut()) {
            // Even a `null` marker holds the key, which must not be written twice.
            fragment.markable = false;
            fragment.function = None;
            if marker.0 != "null" {
                let span = marker.object().map(|_| marker.span_in(self.raw));
                site.markers.push(GivenMarker { lifetime: lifetime_of(marker), span });
            }
        }
    }

    /// Makes the fragments of this unit one message.
    pub fn message(&mut self, opens: bool) {
        let framing = self.meter.rule().message;
        if let Some((first, _)) = self.sited.first_mut() {
            first.framing += framing;
            first.opens_message = opens;
        }
    }

    /// A fragment whose text is the JSON of `body`.
    pub fn json_at(&mut self, kind: Kind, role: Role, block: Json, body: Json) -> &mut Sited {
        let json = body.minified();
        let (text, identity) = match Json(&json).mended() {
            Some(mended) => (mended, Identity::Text(json)),
            None => (json, Identity::Own),
        };
        let sited = self.push(kind, role, block, body, text);
        sited.1.encoding = Encoding::Json;
        sited.1.identity = identity;
        sited
    }

    /// A fragment whose text is the string `body`. If that is not valid Unicode, `stand_in` is digested.
    fn string_at(&mut self, kind: Kind, role: Role, block: Json, body: Json, stand_in: &str) -> &mut Sited {
        let (text, identity) = match body.string() {
            Some(text) => (text, Identity::Own),
            None => (body.lossy_string().unwrap_or_default(), Identity::Text(stand_in.to_owned())),
        };
        let sited = self.push(kind, role, block, body, text);
        sited.1.identity = identity;
        sited
    }

    fn push(&mut self, kind: Kind, role: Role, block: Json, body: Json, text: String) -> &mut Sited {
        let tokens = self.meter.count(&text);
        let fragment = Fragment { kind, role, tokens, text: text.into(), ..Fragment::default() };
        let site = Site { block: self.span(block), body: self.span(body), ..Site::default() };
        self.sited.push_mut((fragment, site))
    }

    fn without_markers(block: &Object) -> String {
        let members =
            block.members.iter().filter(|(key, _)| !key.word().is_some_and(|key| MARKER_KEYS.contains(&key)));
        let members: Vec<_> = members.map(|(key, value)| format!("{}:{}", key.0, value.minified())).collect();
        format!("{{{}}}", members.join(","))
    }
}

/// The finished digest. A text that stood in for the fragment's own is let go.
fn digest(fragment: &Fragment, identity: &mut Identity) -> Digest {
    let kind = if matches!(identity, Identity::OpaqueText(_)) { Kind::Opaque } else { fragment.kind };
    let text = match identity {
        Identity::Own => &*fragment.text,
        Identity::Text(text) | Identity::OpaqueText(text) => &std::mem::take(text),
        Identity::Opaque => return fragment.digest,
    };
    // Earlier releases did not read which tool a block loads.
    let tool = if kind == Kind::Opaque && fragment.role == Role::Tool { &None } else { &fragment.tool };
    let [tool, id] = [tool, &fragment.call_id].map(|name| name.as_deref().unwrap_or_default());
    [kind.name(), fragment.role.name(), tool, id, text].into_iter().fold(fragment.digest, Digest::and)
}

/// Whether a call, or its result, belongs to a program that the model wrote.
pub(crate) fn is_from_program(block: &Object) -> bool {
    block.get("caller").and_then(|caller| caller.at(&["type"])?.word()).is_some_and(|kind| kind != "direct")
}

/// The lifetime that a marker, or a request's cache options, name.
pub(crate) fn lifetime_of(marker: Json) -> Option<Lifetime> {
    match marker.at(&["ttl"])?.word()? {
        "1h" | "12h" => Some(Lifetime::Long),
        _ => Some(Lifetime::Short),
    }
}

/// The lifetime of the marker at the top level of a request, which lands on its last block.
pub(crate) fn automatic_marker(document: &Document) -> Option<Lifetime> {
    document.get("cache_control").map(|marker| lifetime_of(marker).unwrap_or(Lifetime::Short))
}
