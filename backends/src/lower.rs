//! A whole request, lowered to fragments.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use tersec_ir::{Digest, Error, ErrorKind, Fragment, FragmentId, Result, Role, Tokens};

use crate::count::{Detail, Meter};
use crate::dialect::Section;
use crate::document::Document;
use crate::draft::Call;
use crate::format::Format;
use crate::frame::Frame;
use crate::json::Json;
use crate::layout::{self, Placed};
use crate::lowering::{Identity, Lowering, MAX_FRAGMENTS, Site, Unit, too_many_fragments};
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

impl Lowered {
    /// Lowers `document`. Units that `previous` lowered with the same meter are reused.
    pub fn new(document: Document, format: Format, meter: &Meter, previous: Option<&Self>) -> Result<Self> {
        Self::lower(document, format, meter, previous, None)?.checked()
    }

    /// The same for planning, where a deferred tool is no fragment.
    ///
    /// Such a tool is outside the prefix: loading one loses no cache, unbinds no reasoning, and must move no fragment.
    /// A stored conversation may have `planned` it as a fragment, and there it stays one.
    pub fn to_plan(
        document: Document,
        format: Format,
        meter: &Meter,
        previous: Option<&Self>,
        planned: &[Digest],
    ) -> Result<Self> {
        Self::lower(document, format, meter, previous, Some(planned))?.checked()
    }

    fn checked(self) -> Result<Self> {
        // The calls may be in the part of the history that the server holds.
        if !self.frame.server_held {
            self.check_results_have_calls()?;
        }
        Ok(self)
    }

    /// Lowers messages that are only a stretch of a conversation.
    pub fn stretch(messages: &[Arc<str>], format: Format, meter: &Meter) -> Result<Self> {
        let mut document = Document::default();
        document.make_list(format.messages_key()).extend_from_slice(messages);
        Self::lower(document, format, meter, None, None)
    }

    fn lower(
        document: Document,
        format: Format,
        meter: &Meter,
        previous: Option<&Self>,
        planned: Option<&[Digest]>,
    ) -> Result<Self> {
        let header = format.dialect().header(&document);
        let detail = header.detail;
        let previous = previous.filter(|previous| previous.format == format && previous.detail == detail);
        let system_trails = format.dialect().system_trails(meter.profile());
        let trails = |section| system_trails && section == Section::System;
        let mut sections = format.facts().sections.to_vec();
        sections.sort_by_key(|&(_, section)| trails(section));

        // Room for the last request and one more turn.
        let room = previous.map_or(0, |previous| previous.fragments.len() + 16);
        let mut units = Vec::with_capacity(room);
        let mut fragments = Vec::with_capacity(room);
        let mut trailing = 0;
        for (key, section) in sections {
            let Some(member) = document.position(key) else { continue };
            let mut known =
                previous.into_iter().flat_map(|all| &all.units).filter(|old| old.section == section);
            for (index, raw) in document.members[member].units.iter().enumerate() {
                let located = |error: Error| error.within(document.members[member].path(index));
                let unit = match known.next() {
                    Some(old) if Arc::ptr_eq(&old.unit.raw, raw) || old.unit.raw == *raw => {
                        Arc::clone(&old.unit)
                    }
                    _ => {
                        let mut unit = lower_unit(raw, format, section, meter, detail).map_err(located)?;
                        if let (Section::Tools, Some(planned)) = (section, planned) {
                            omit_if_deferred(&mut unit, planned);
                        }
                        Arc::new(unit)
                    }
                };
                let first = fragments.len();
                if units.len().max(first + unit.sited.len()) > MAX_FRAGMENTS {
                    return Err(located(too_many_fragments()));
                }
                fragments.extend(unit.sited.iter().map(|(fragment, _)| Arc::clone(fragment)));
                if trails(section) {
                    trailing += unit.sited.len();
                }
                units.push(Placed { unit, section, member, index, first });
            }
        }
        layout::settle(&mut fragments, &units, &header, meter);
        let frame = Frame { trailing, ..Frame::new(&document, format, &header, &units, &fragments, meter) };
        let mut lowered = Self { fragments, frame, format, document, units, detail };
        lowered.check_has_messages()?;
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

    /// The names of the tools, wherever they are declared. A built-in one with no name goes by its type.
    pub fn tool_names(&self) -> impl Iterator<Item = &str> {
        self.declarations().map(|(name, _)| name)
    }

    /// The name of the first tool whose name and JSON definition pass `test`.
    pub fn declared_tool(&self, test: impl Fn(&str, &str) -> bool) -> Option<String> {
        self.declarations().find(|(name, json)| test(name, json)).map(|(name, _)| name.to_owned())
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
        let placed = self.placed(id);
        if placed.section == Section::Messages { Some(placed.index) } else { None }
    }

    /// The fragments that no image can be put beside: an input that is one string.
    pub fn bare_input(&self) -> Option<FragmentId> {
        if self.document.member(self.format.messages_key())?.is_list {
            None
        } else {
            self.first_of_message(0)
        }
    }

    /// The first setting that the cache is keyed on and that `other` has otherwise, with both values.
    pub fn changed_setting(&self, other: &Self) -> Option<(&'static str, String, String)> {
        let value =
            |request: &Self, key| request.document.setting(key).map(Json::minified).unwrap_or_default();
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

    pub(crate) fn placed(&self, id: FragmentId) -> &Placed {
        &self.units[self.units.partition_point(|placed| placed.first <= id.index()) - 1]
    }

    fn declarations(&self) -> impl Iterator<Item = (&str, &str)> {
        self.units.iter().flat_map(|Placed { unit, .. }| {
            unit.findings.tools.iter().map(|(name, span)| (name.as_str(), &unit.raw[span.clone()]))
        })
    }

    fn guessed_files(&self) -> Option<String> {
        let mut guessed = layout::sites(&self.units).enumerate().filter(|(_, site)| site.is_guess);
        let place = self.block_path(FragmentId::new(guessed.next()?.0));
        let others = match guessed.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        Some(format!("the size of the file at {place}{others} is not known, so the token count is a guess"))
    }

    fn check_has_messages(&self) -> Result<()> {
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
        Ok(())
    }

    fn check_results_have_calls(&self) -> Result<()> {
        let mut calls = FxHashSet::default();
        for (index, (fragment, site)) in self.fragments.iter().zip(layout::sites(&self.units)).enumerate() {
            // Where calls pair by name and rank, as in `read#1`, any call of that name will do.
            let Some(id) = fragment.call_id.as_deref().and_then(|id| id.split('#').next()) else { continue };
            // What could have passed through unread is not refused for having been understood.
            let needs_call = fragment.role == Role::Tool && !matches!(site.identity, Identity::Opaque);
            if fragment.role == Role::Assistant {
                calls.insert(id);
            } else if needs_call && !calls.contains(id) {
                let message = format!("this result answers {id:?}, but no earlier call has that id");
                return Err(
                    Error::new(ErrorKind::Input, message).within(self.block_path(FragmentId::new(index)))
                );
            }
        }
        Ok(())
    }
}

fn omit_if_deferred(tool: &mut Unit, planned: &[Digest]) {
    let [(fragment, site)] = &tool.sited[..] else { return };
    let is_deferred = Json(&tool.raw).at(&["defer_loading"]).is_some_and(Json::is_true);
    if is_deferred && site.markers.is_empty() && !planned.contains(&fragment.digest) {
        tool.findings.defers_callers_tool = site.answered_by_caller;
        tool.sited.clear();
    }
}

fn lower_unit(
    raw: &Arc<str>,
    format: Format,
    section: Section,
    meter: &Meter,
    detail: Detail,
) -> Result<Unit> {
    let mut lowering = Lowering::new(raw, meter, detail);
    if &**raw != "null" {
        format.dialect().lower(section, Json(raw), &mut lowering)?;
    }
    Ok(lowering.finish(Arc::clone(raw)))
}
