//! Writes a planned request by splicing renderings and markers into the caller's own bytes.

use std::ops::Range;

use tersec_ir::{Body, CacheKind, FragmentId, Kind, Lifetime, Plan, Reshown, Role, Tokens};

use crate::dialect::{Marking, Section};
use crate::document::Member;
use crate::draft::{Part, ToolSpec};
use crate::json::{Json, object, raw};
use crate::layout::Placed;
use crate::lower::Lowered;
use crate::lowering::{Encoding, Site, lifetime_of};
use crate::picture::ImageSource;

/// What stands for a reply that must stay although nothing of it does. Reasoning is bound to it, so it must never change.
const NO_WORDS: &str = "(no words)";

/// What an emitted request says besides its plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Emission<'a> {
    /// The cache that the markers are for. An automatic one gets none.
    pub cache: CacheKind,
    /// Where the provider would put a marker at the end, it is asked not to.
    pub implicit_off: bool,
    /// A tool to declare after the caller's own.
    pub tool: Option<&'a ToolSpec>,
    /// The model and its host can defer tools.
    pub provider_defers: bool,
    /// The only tools that may be called, in a format that can say so.
    pub allowed: Option<&'a [String]>,
    /// The size above which the provider is to clear old results, in a format that can ask for it.
    pub clear_above: Option<Tokens>,
}

/// A request that is ready to be sent.
#[derive(Clone, Debug)]
pub struct Emitted {
    /// Its JSON.
    pub body: String,
    /// The betas that it needs.
    pub betas: Vec<&'static str>,
}

impl Lowered {
    /// The request as `plan` sends it.
    pub fn emit(&self, plan: &Plan, emission: &Emission) -> Emitted {
        let dialect = self.format.dialect();
        let mut document = self.document.clone();
        let host = self.tool_host();
        if let Some(tool) = emission.tool {
            match host {
                None => dialect.declare(&mut document, std::slice::from_ref(tool)),
                // The tool is spliced into its host, which must then stand in a list.
                Some(host) if document.members[host.member].key == "tools" => _ = document.make_list("tools"),
                Some(_) => {}
            }
        }
        if let Some(names) = emission.allowed {
            dialect.narrow(&mut document, names);
        }
        // The marker at the top level of a request is the last of the caller's.
        if let Some(marker) = self.document.get("cache_control")
            && let Some(given) = self.frame.markers.last()
            && let Some(changed) = self.with_planned_lifetime(marker, given.after, plan, emission.cache)
        {
            document.set("cache_control", &Json(&changed).to_raw());
        }
        let beta = emission.clear_above.and_then(|trigger| dialect.ask_for_clearing(&mut document, trigger));
        let is_implicit = emission.cache == CacheKind::Implicit && !self.frame.manual_cache;
        let marks_end =
            is_implicit && !(emission.implicit_off && dialect.drop_implicit_marker(&mut document));
        let mut emitter = Emitter { request: self, plan, emission, host, marks_end, untie: false };
        Emitted {
            body: document.write(|index, member, out| emitter.member(index, member, out)),
            betas: Vec::from_iter(beta),
        }
    }

    /// The caller's `marker` after a fragment, if the plan gives it another lifetime.
    fn with_planned_lifetime(
        &self,
        marker: Json,
        after: FragmentId,
        plan: &Plan,
        cache: CacheKind,
    ) -> Option<String> {
        let planned = plan.markers.iter().rfind(|marker| marker.after == after)?.lifetime;
        let given = lifetime_of(marker).or(self.frame.lifetime).unwrap_or(Lifetime::Short);
        let ttl = match (cache, planned) {
            _ if planned == given || !self.frame.may_change_lifetime => return None,
            (CacheKind::Automatic, _) => return None,
            (CacheKind::Marked, Lifetime::Long) => r#""1h""#,
            (CacheKind::Marked, _) => r#""5m""#,
            (CacheKind::Implicit, Lifetime::Long) => r#""12h""#,
            (CacheKind::Implicit, _) => r#""30m""#,
        };
        Some(marker.with("ttl", ttl))
    }

    /// The unit that one more tool goes in: the first that can take it, where the caller's first tools are.
    fn tool_host(&self) -> Option<&Placed> {
        let is_preamble =
            |placed: &&Placed| placed.unit.sited.iter().all(|(fragment, _)| fragment.role == Role::System);
        let has_tools =
            !self.fragments.is_empty() && self.placed(FragmentId::new(0)).section == Section::Tools;
        let mut hosts = self
            .units
            .iter()
            .take_while(is_preamble)
            .filter(|placed| placed.unit.findings.tool_slot.is_some());
        hosts.find(|placed| placed.section == Section::Tools || !has_tools)
    }
}

struct Emitter<'a> {
    request: &'a Lowered,
    plan: &'a Plan,
    emission: &'a Emission<'a>,
    /// The unit that takes the added tool.
    host: Option<&'a Placed>,
    /// The provider puts a marker at the end by itself.
    marks_end: bool,
    /// The latest reasoning was dropped.
    untie: bool,
}

/// Replaces a span of a unit. `None` takes an element out, with its comma.
pub(crate) type Edit = (Range<usize>, Option<String>);

impl Emitter<'_> {
    fn member(&mut self, index: usize, member: &Member, out: &mut String) {
        let request = self.request;
        let start = out.len();
        let mut lowered = 0;
        for (at, placed) in request.units.iter().enumerate().filter(|(_, placed)| placed.member == index) {
            let next = request.units.get(at + 1).map_or(request.fragments.len(), |next| next.first);
            if self.is_untouched(placed, next) {
                start_element(out, start);
                out.push_str(&member.units[placed.index]);
            } else if &*placed.unit.raw != "null" || !member.is_list {
                self.unit(placed, out, start);
            }
            lowered += 1;
        }
        for unit in &member.units[lowered..] {
            start_element(out, start);
            out.push_str(unit);
        }
    }

    /// Whether a unit that ends ahead of the fragment `next` goes out as it came. The plan alone tells, which is quick.
    fn is_untouched(&self, placed: &Placed, next: usize) -> bool {
        let plan = self.plan;
        let ids = placed.first..next;
        let marked =
            plan.markers.iter().map(|marker| marker.after).chain(plan.reshown.iter().map(|it| it.ahead_of));
        !ids.is_empty()
            && !self.untie
            && plan.stripped.is_empty()
            && placed.section == Section::Messages
            && self.host.is_none_or(|host| !std::ptr::eq(host, placed))
            && marked.into_iter().all(|id| !ids.contains(&id.index()))
            && ids.into_iter().all(|index| plan.rendering(FragmentId::new(index)).is_none())
    }

    fn unit(&mut self, placed: &Placed, out: &mut String, list_start: usize) {
        let unit = &placed.unit;
        let ids = (placed.first..placed.first + unit.sited.len()).map(FragmentId::new);
        // An element that holds several fragments stays while one of them does.
        let staying = ids.clone().zip(&unit.sited).filter(|&(id, _)| !self.leaves_out(id));
        let staying: Vec<_> = staying.filter_map(|(_, (_, site))| site.element.as_ref()).collect();
        let mut edits = Vec::new();
        let mut left_out = 0;
        for (id, (fragment, site)) in ids.zip(&unit.sited) {
            if fragment.kind == Kind::Reasoning || fragment.role != Role::Assistant {
                self.untie = fragment.kind == Kind::Reasoning && self.plan.drops(id);
            }
            if self.untie
                && let Some(tie) = &site.tie
            {
                edits.push((tie.clone(), None));
            }
            if fragment.carries_reasoning
                && (self.leaves_out(id) || self.plan.stripped.binary_search(&id).is_ok())
            {
                edits.extend(site.reasoning.iter().map(|member| (member.clone(), None)));
            }
            if !self.leaves_out(id) {
                self.fragment(id, &unit.raw, site, &mut edits);
                continue;
            }
            if let Some(Body::Index(text)) = self.body_of(id) {
                start_element(out, list_start);
                out.push_str(&self.index(id, text));
            }
            edits.push(match site.element.clone() {
                Some(element) if !staying.contains(&&element) => {
                    (element, site.leaves_null.then(|| "null".into()))
                }
                _ => (site.block.clone(), None),
            });
            left_out += 1;
        }
        let is_element = self.request.document.members[placed.member].is_list;
        if is_element && left_out > 0 && left_out == unit.sited.len() {
            if self.needs_stand_in(placed) {
                start_element(out, list_start);
                let stand_in = Part::Text(Role::Assistant, NO_WORDS.into());
                out.push_str(self.request.format.dialect().messages(&[stand_in])[0].get());
            }
            return;
        }
        if let Some(slot) = unit.findings.tool_slot
            && let Some(tool) = self.emission.tool
            && self.host.is_some_and(|host| std::ptr::eq(host, placed))
        {
            edits.push((slot..slot, Some(format!(",{}", self.request.format.dialect().declaration(tool)))));
        }
        start_element(out, list_start);
        splice(&unit.raw, edits, out);
    }

    /// Whether it is a reply of nothing but reasoning, without which the provider would refuse the order of the messages.
    fn needs_stand_in(&self, placed: &Placed) -> bool {
        let unit = &placed.unit;
        let Some(before) = placed.first.checked_sub(1) else { return false };
        // A system message is taken only ahead of a reply.
        let follows_system =
            self.request.fragments[before].role == Role::System && !self.leaves_out(FragmentId::new(before));
        (follows_system || self.request.format.dialect().must_alternate())
            && unit.sited.iter().all(|(fragment, _)| fragment.kind == Kind::Reasoning)
            && Json(&unit.raw).at(&["role"]).is_some()
    }

    fn body_of(&self, id: FragmentId) -> Option<&Body> {
        self.plan.rendering(id).map(|rendering| &rendering.body)
    }

    fn leaves_out(&self, id: FragmentId) -> bool {
        matches!(self.body_of(id), Some(Body::Dropped | Body::Index(_)))
    }

    /// An index from an old state, which was sent as a message of its own and must be sent so again.
    fn index(&self, id: FragmentId, text: &str) -> String {
        let dialect = self.request.format.dialect();
        let Some(marking) = self.marker(id) else {
            // An index is long and goes out with every request, so it is escaped once and not parsed again.
            let message = dialect.messages(&[Part::Text(Role::User, "?".into())]);
            return message[0].get().replacen("\"?\"", &serde_json::Value::from(text).to_string(), 1);
        };
        let block = dialect.text_block(text);
        let members = block.get().strip_suffix('}').unwrap_or_default();
        format!(r#"{{"role":"user","content":[{members},{}}}]}}"#, dialect.marker(marking))
    }

    fn fragment(&self, id: FragmentId, unit: &str, site: &Site, edits: &mut Vec<Edit>) {
        let dialect = self.request.format.dialect();
        let at = |offset| offset..offset;
        let marker = self.marker(id).map(|marking| format!(",{}", dialect.marker(marking)));
        let mut ahead = String::new();
        for Reshown { image, .. } in self.plan.reshown_at(id) {
            if let Some(source) = self.request.image(*image) {
                ahead += &format!(
                    "{},{},",
                    dialect.text_block(&Reshown::caption(*image)),
                    dialect.image_block(&source)
                );
            }
        }
        let is_bare = unit[site.block.clone()].starts_with('"');
        let becomes_list = is_bare && (!ahead.is_empty() || marker.is_some() && site.holder.is_none());
        if becomes_list {
            let empty = dialect.text_block("");
            ahead = format!("[{ahead}{}", empty.get().trim_end_matches("\"\"}"));
        }
        if !ahead.is_empty() {
            edits.push((at(site.block.start), Some(ahead)));
        }
        let body = self.body_of(id);
        let mut lifetimes = self.changed_lifetimes(id, unit, site);
        if self.plan.defers(id) {
            edits.extend(self.request.defer(id, self.plan, self.emission.provider_defers));
        } else {
            edits.extend(body.map(|body| self.body(body, unit, site, &mut lifetimes)));
        }
        edits.append(&mut lifetimes);
        if let (Some(Body::Text(text)), Encoding::Screenshot) = (body, site.encoding) {
            let note = dialect.messages(&[Part::Text(Role::User, text.clone())]);
            edits.extend(note.iter().map(|message| (at(unit.len()), Some(format!(",{message}")))));
        }
        if becomes_list {
            edits.push((at(site.block.end), Some(marker.unwrap_or_default() + "}]")));
        } else if marker.is_some() {
            let end = site.holder.as_ref().unwrap_or(&site.block).end;
            edits.push((at(if dialect.marker_is_block() { end } else { end - 1 }), marker));
        }
    }

    fn changed_lifetimes(&self, id: FragmentId, unit: &str, site: &Site) -> Vec<Edit> {
        let change = |span: Range<usize>| {
            let marker = Json(&unit[span.clone()]);
            let changed = self.request.with_planned_lifetime(marker, id, self.plan, self.emission.cache)?;
            Some((span, Some(changed)))
        };
        site.markers.iter().filter_map(|given| change(given.span.clone()?)).collect()
    }

    /// A block that is written anew takes those of `lifetimes` that lie in it.
    fn body(&self, body: &Body, unit: &str, site: &Site, lifetimes: &mut Vec<Edit>) -> Edit {
        let dialect = self.request.format.dialect();
        let block = match (body, site.encoding) {
            (Body::Dropped | Body::Index(_) | Body::Deferred { .. }, _) => {
                unreachable!("these have no text to write")
            }
            (Body::Text(text), Encoding::String) => return (site.body.clone(), Some(raw(text).to_string())),
            (Body::Text(text), Encoding::Json) => return (site.body.clone(), Some(text.clone())),
            (Body::Text(text), Encoding::Output) => {
                return (site.body.clone(), Some(object!("output": text).to_string()));
            }
            (Body::Text(text), Encoding::Blocks) => {
                return (site.body.clone(), Some(self.text_blocks(text, Json(&unit[site.body.clone()]))));
            }
            (Body::Text(text), Encoding::Block) => dialect.text_block(text),
            (Body::Text(_), Encoding::Screenshot) => dialect.screenshot_block(&ImageSource::blank()),
            (Body::Image { media_type, data }, encoding) => {
                let source = ImageSource::Inline { media_type: media_type.clone(), data: data.clone() };
                match encoding {
                    Encoding::Screenshot => dialect.screenshot_block(&source),
                    _ => dialect.image_block(&source),
                }
            }
        };
        // The closing brace stays, so that a marker goes in the same place as on any other block.
        let mut members = block.get()[..block.get().len() - 1].to_owned();
        for kept in &site.kept {
            let inside = lifetimes.extract_if(.., |(span, _)| kept.contains(&span.start));
            let edits = inside.map(|(span, text)| (span.start - kept.start..span.end - kept.start, text));
            members.push(',');
            splice(&unit[kept.clone()], edits.collect(), &mut members);
        }
        (site.block.start..site.block.end - 1, Some(members))
    }

    /// `text` as a list of blocks. Those of `given` that it starts with stay as they are, since citations count them.
    fn text_blocks(&self, text: &str, given: Json) -> String {
        let mut blocks = Vec::new();
        let mut rest = text;
        for block in given.items().unwrap_or_default() {
            let own = block.at(&["text"]).and_then(Json::string).unwrap_or_default();
            match rest.strip_prefix(&own).and_then(|after| after.strip_prefix('\n')) {
                Some(after) if !after.trim().is_empty() => rest = after,
                _ => break,
            }
            blocks.push(block.to_raw());
        }
        blocks.push(self.request.format.dialect().text_block(rest));
        raw(&blocks).to_string()
    }

    /// The marker to write after a fragment, unless the caller or the provider puts one there or none may go there.
    fn marker(&self, id: FragmentId) -> Option<Marking> {
        let lifetime = self.plan.markers.iter().find(|marker| marker.after == id)?.lifetime;
        let Lowered { fragments, frame, .. } = self.request;
        let cache = self.emission.cache;
        let inherited = frame.lifetime.unwrap_or(Lifetime::Short);
        let is_last = id.index() + 1 + frame.trailing == fragments.len();
        let is_there = self.marks_end && is_last && lifetime <= inherited
            || frame.markers.iter().any(|given| given.after == id);
        let is_allowed = cache != CacheKind::Automatic && fragments[id.index()].markable;
        (is_allowed && !is_there).then_some(Marking { cache, lifetime, inherited })
    }
}

/// Writes the comma that an element needs, unless it is the first of the list that starts at `list_start`.
fn start_element(out: &mut String, list_start: usize) {
    if out.len() > list_start {
        out.push(',');
    }
}

fn splice(unit: &str, mut edits: Vec<Edit>, out: &mut String) {
    edits.sort_by_key(|(span, _)| (span.start, span.end));
    edits.dedup();
    let mut done = 0;
    for (span, replacement) in edits {
        // It has gone already, with what holds it.
        if replacement.is_none() && span.end <= done {
            continue;
        }
        out.push_str(&unit[done.min(span.start)..span.start]);
        done = span.end;
        match replacement {
            // After a removal, the comma that would join this element to it is not wanted.
            Some(text) if out.trim_end().ends_with('[') => out.push_str(text.trim_start_matches(',')),
            Some(text) => out.push_str(&text),
            None => match unit[done..].trim_start().strip_prefix(',') {
                Some(rest) => done = unit.len() - rest.len(),
                None => out.truncate(out.trim_end().trim_end_matches(',').len()),
            },
        }
    }
    out.push_str(&unit[done..]);
}
