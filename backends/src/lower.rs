//! A whole request, lowered to fragments.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use tersec_ir::{Digest, Error, ErrorKind, Fragment, FragmentId, Kind, Marker, Result, Role, Tokens};

use crate::count::{Detail, Meter};
use crate::dialect::{Header, Section};
use crate::document::Document;
use crate::draft::{Call, ToolChoice};
use crate::format::Format;
use crate::json::Json;
use crate::lowering::{Lowering, Site, Unit};
use crate::picture::ImageSource;

/// A request as fragments, each of which knows its place in the request's bytes.
#[derive(Clone, Debug)]
pub struct Lowered {
    /// The fragments, in the order in which the provider reads them.
    pub fragments: Vec<Arc<Fragment>>,
    /// What the request says besides.
    pub frame: Frame,
    pub(crate) format: Format,
    pub(crate) document: Document,
    pub(crate) units: Vec<Placed>,
    detail: Detail,
}

/// A unit with its place in the document and among the fragments.
#[derive(Clone, Debug)]
pub(crate) struct Placed {
    pub unit: Arc<Unit>,
    pub section: Section,
    pub member: usize,
    pub index: usize,
    pub first: usize,
}

/// The settings of a request that bear on compiling it.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// Part of the history is on the provider's server.
    pub server_held: bool,
    /// The provider stores this request, so the next may refer to it instead of repeating it.
    pub is_stored: bool,
    /// The caller has tools of its own, and so a loop that answers calls.
    pub has_loop: bool,
    /// Tools can be narrowed only by leaving them out.
    pub narrows_by_omission: bool,
    /// Which tools may be called.
    pub choice: ToolChoice,
    /// The caller's cache markers, in order.
    pub markers: Vec<Marker>,
    /// The caller has taken the placing of markers into its own hands.
    pub manual_cache: bool,
    /// A fingerprint of the settings whose change forfeits the cached messages.
    pub setup: Digest,
    /// Tokens that the provider puts ahead of the first fragment.
    pub hidden: Tokens,
    /// Fragments at the end that the provider never caches.
    pub trailing: usize,
    /// What the caller should know of how it was read.
    pub warnings: Vec<String>,
}

impl Lowered {
    /// Lowers `document`. Units that `previous` lowered with the same meter are reused.
    pub fn new(document: Document, format: Format, meter: &Meter, previous: Option<&Self>) -> Result<Self> {
        Self::lower(document, format, meter, previous, true)
    }

    /// Lowers messages that are only a stretch of a conversation.
    pub fn stretch(messages: &[Arc<str>], format: Format, meter: &Meter) -> Result<Self> {
        let mut document = Document::default();
        document.make_list(format.messages_key());
        document.members[0].units = messages.to_vec();
        Self::lower(document, format, meter, None, false)
    }

    fn lower(
        document: Document,
        format: Format,
        meter: &Meter,
        previous: Option<&Self>,
        whole: bool,
    ) -> Result<Self> {
        let dialect = format.dialect();
        let header = dialect.header(&document);
        let previous =
            previous.filter(|previous| previous.format == format && previous.detail == header.detail);
        let mut sections = format.facts().sections.to_vec();
        let trails = dialect.system_trails(meter.profile());
        sections.sort_by_key(|&(_, section)| trails && section == Section::System);

        let (mut units, mut fragments, mut trailing) = (Vec::new(), Vec::new(), 0);
        for (key, section) in sections {
            let Some(member) = document.position(key) else { continue };
            let mut known =
                previous.into_iter().flat_map(|all| &all.units).filter(|old| old.section == section);
            for (index, raw) in document.members[member].units.iter().enumerate() {
                let unit = match known.next().filter(|old| old.unit.raw == *raw) {
                    Some(old) => Arc::clone(&old.unit),
                    None => {
                        let mut lowering = Lowering::new(raw, meter, header.detail);
                        if &**raw != "null" {
                            let outcome = dialect.lower(section, Json(raw), &mut lowering);
                            outcome.map_err(|error| error.within(document.members[member].path(index)))?;
                        }
                        Arc::new(lowering.finish(Arc::clone(raw)))
                    }
                };
                let first = fragments.len();
                fragments.extend(unit.sited.iter().map(|(fragment, _)| Arc::clone(fragment)));
                trailing += if trails && section == Section::System { unit.sited.len() } else { 0 };
                units.push(Placed { unit, section, member, index, first });
            }
        }
        let frame = Frame { trailing, ..frame(&document, format, &header, &units, meter) };
        let detail = header.detail;
        let mut lowered = Self { fragments, frame, format, document, units, detail };
        lowered.check_shape(whole)?;
        lowered.frame.warnings.extend(lowered.guessed_files());
        Ok(lowered)
    }

    /// The format that the request is in.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The request that was lowered.
    pub fn document(&self) -> &Document {
        &self.document
    }

    /// The JSON path of the tool, message or item that holds a fragment.
    pub fn path(&self, id: FragmentId) -> String {
        let placed = self.placed(id);
        self.document.members[placed.member].path(placed.index)
    }

    /// The first fragment of the message or item at `index`.
    pub fn first_of_message(&self, index: usize) -> Option<FragmentId> {
        let placed =
            self.units.iter().find(|placed| placed.section == Section::Messages && placed.index == index)?;
        Some(FragmentId::new(placed.first))
    }

    /// Where an image fragment's pixels are.
    pub fn image(&self, id: FragmentId) -> Option<ImageSource> {
        self.format.dialect().image_source(&self.block(id).object()?)
    }

    /// A call fragment, with the id that the provider knows it by.
    pub fn call(&self, id: FragmentId) -> Option<Call> {
        self.format.dialect().call(&self.block(id).object()?)
    }

    /// The index of the message or item that holds a fragment.
    pub fn message_of(&self, id: FragmentId) -> Option<usize> {
        Some(self.placed(id)).filter(|placed| placed.section == Section::Messages).map(|placed| placed.index)
    }

    /// The fragments that no image can be put beside: an input that is one string.
    pub fn bare_input(&self) -> Option<FragmentId> {
        let is_bare = !self.document.member(self.format.messages_key())?.is_list;
        self.first_of_message(0).filter(|_| is_bare)
    }

    /// The first setting that the cache is keyed on and that `other` has otherwise, with both values.
    pub fn changed_setting(&self, other: &Self) -> Option<(&'static str, String, String)> {
        let value = |request: &Self, key| request.document.get(key).map(Json::minified).unwrap_or_default();
        let settings = self.format.facts().prefix_settings.iter();
        settings
            .map(|&key| (key, value(self, key), value(other, key)))
            .find(|(_, ours, theirs)| ours != theirs)
    }

    /// The tokens of the request as it stands.
    pub fn tokens(&self) -> Tokens {
        self.frame.hidden + self.fragments.iter().map(|fragment| fragment.tokens).sum()
    }

    /// The tokens of an image of this size in this request.
    pub fn image_tokens(&self, meter: &Meter, size: (u32, u32)) -> Tokens {
        meter.image(Some(size), self.detail)
    }

    pub(crate) fn block(&self, id: FragmentId) -> Json<'_> {
        Json(&self.placed(id).unit.raw[self.site(id).block.clone()])
    }

    pub(crate) fn site(&self, id: FragmentId) -> &Site {
        let placed = self.placed(id);
        &placed.unit.sited[id.index() - placed.first].1
    }

    /// The JSON path of the block that holds a fragment.
    pub(crate) fn block_path(&self, id: FragmentId) -> String {
        self.path(id) + &Json(&self.placed(id).unit.raw).path_to(self.site(id).block.start)
    }

    fn placed(&self, id: FragmentId) -> &Placed {
        &self.units[self.units.partition_point(|placed| placed.first <= id.index()) - 1]
    }

    fn sites(&self) -> impl Iterator<Item = &Site> {
        self.units.iter().flat_map(|placed| &placed.unit.sited).map(|(_, site)| site)
    }

    fn guessed_files(&self) -> Option<String> {
        let mut guessed = self.sites().enumerate().filter(|(_, site)| site.is_guess);
        let place = self.block_path(FragmentId::new(guessed.next()?.0));
        let others = match guessed.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        Some(format!("the size of the file at {place}{others} is not known, so the token count is a guess"))
    }

    fn check_shape(&self, whole: bool) -> Result<()> {
        let key = self.format.messages_key();
        let has_messages = match self.document.member(key) {
            Some(member) => member.is_list || self.format.facts().takes_bare_input,
            // A stored prompt or conversation can stand in for the input.
            None => self.frame.server_held,
        };
        if !has_messages {
            let message = format!("a request in the {} format needs a list of `{key}`", self.format);
            return Err(Error::new(ErrorKind::Input, message).within(format_args!("$.{key}")));
        }
        let mut calls = FxHashSet::default();
        for (index, fragment) in self.fragments.iter().enumerate() {
            let Some(id) = fragment.call_id.as_deref().and_then(|id| id.split('#').next()) else { continue };
            if fragment.role == Role::Assistant {
                calls.insert(id);
            } else if fragment.role == Role::Tool && whole && !self.frame.server_held && !calls.contains(id) {
                let message = format!("this result answers {id:?}, but no earlier call has that id");
                return Err(
                    Error::new(ErrorKind::Input, message).within(self.block_path(FragmentId::new(index)))
                );
            }
        }
        Ok(())
    }
}

fn frame(document: &Document, format: Format, header: &Header, units: &[Placed], meter: &Meter) -> Frame {
    let sited = || units.iter().flat_map(|placed| &placed.unit.sited);
    let mut markers = Vec::new();
    for (index, (_, site)) in sited().enumerate() {
        markers
            .extend(site.markers.iter().map(|&lifetime| Marker { after: FragmentId::new(index), lifetime }));
    }
    if let Some(lifetime) = header.automatic_marker {
        let eligible =
            sited().enumerate().filter(|(_, (fragment, site))| fragment.markable || !site.markers.is_empty());
        markers.extend(eligible.last().map(|(index, _)| Marker { after: FragmentId::new(index), lifetime }));
    }

    let rule = meter.rule();
    let has_tools = sited().next().is_some_and(|(fragment, _)| fragment.kind == Kind::Tool);
    let forced = matches!(header.choice, ToolChoice::Any | ToolChoice::Forced(_));
    let parts = [
        (true, rule.request),
        (has_tools, rule.tool_prompt),
        (has_tools && forced, rule.forced),
        (header.thinks, rule.thinking_prompt),
        (header.schema.is_some(), header.schema.map_or(Tokens(0), |schema| meter.output_schema(schema))),
    ];
    let settings = format.facts().prefix_settings.iter().filter_map(|key| document.get(key));
    Frame {
        server_held: header.server_held,
        is_stored: header.is_stored,
        has_loop: sited()
            .take_while(|(fragment, _)| fragment.kind == Kind::Tool)
            .any(|(_, site)| site.answered_by_caller),
        narrows_by_omission: format.facts().narrows_by_omission,
        choice: header.choice.clone(),
        markers,
        manual_cache: header.manual_cache,
        setup: settings.map(Json::minified).fold(Digest::default(), Digest::and),
        hidden: parts.into_iter().filter(|&(applies, _)| applies).map(|(_, tokens)| tokens).sum(),
        ..Frame::default()
    }
}
