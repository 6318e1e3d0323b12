//! What a request says besides its fragments.

use std::sync::Arc;

use tersec_ir::{Digest, Fragment, FragmentId, Kind, Lifetime, Marker, Tokens};

use crate::count::Meter;
use crate::dialect::Header;
use crate::document::Document;
use crate::draft::ToolChoice;
use crate::format::Format;
use crate::json::Json;
use crate::layout::{Placed, sites};

/// The settings of a request that bear on compiling it.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// Part of the history is on the provider's server.
    pub server_held: bool,
    /// The provider stores this request, so the next may refer to it instead of repeating it.
    pub is_stored: bool,
    /// The provider may clear or compact history, so what was sent may be out of the model's sight.
    pub server_clears: bool,
    /// It carries a token that is valid only with the last request's history, as that was sent.
    pub must_repeat: bool,
    /// The caller has tools of its own, and so a loop that answers calls.
    pub has_loop: bool,
    /// The caller defers tools itself.
    pub defers_tools: bool,
    /// The API takes one more tool.
    pub has_room_for_tool: bool,
    /// Tools can be narrowed only by leaving them out.
    pub narrows_by_omission: bool,
    /// Which tools may be called.
    pub choice: ToolChoice,
    /// The caller's cache markers, in order.
    pub markers: Vec<Marker>,
    /// The lifetime that the request gives to markers that name none, the implicit one included.
    pub lifetime: Option<Lifetime>,
    /// Each of the caller's markers can be given another lifetime.
    pub may_change_lifetime: bool,
    /// The API can read its cache for no output, which renews that.
    pub can_be_renewed: bool,
    /// The caller has taken the placing of markers into its own hands.
    pub manual_cache: bool,
    /// A fingerprint of the settings whose change forfeits the cached messages.
    pub setup: Digest,
    /// Tokens that the provider puts ahead of the first fragment.
    pub hidden: Tokens,
    /// The number of fragments that the model no longer reads.
    pub unseen: usize,
    /// Fragments at the end that the provider never caches.
    pub trailing: usize,
    /// What the caller should know of how it was read.
    pub warnings: Vec<String>,
}

impl Frame {
    pub(crate) fn new(
        document: &Document,
        format: Format,
        header: &Header,
        units: &[Placed],
        fragments: &[Arc<Fragment>],
        meter: &Meter,
    ) -> Self {
        let facts = format.facts();
        let settings = facts.prefix_settings.iter().filter_map(|name| document.setting(name));
        let tools: usize = units.iter().map(|placed| placed.unit.findings.tools.len()).sum();
        let has_tools = fragments.iter().any(|fragment| fragment.kind == Kind::Tool);
        Self {
            server_held: header.server_held || units.iter().any(|placed| placed.unit.findings.is_reference),
            is_stored: header.is_stored,
            server_clears: header.server_clears,
            must_repeat: header.must_repeat,
            has_loop: sites(units).any(|site| site.answered_by_caller)
                || units.iter().any(|placed| placed.unit.findings.defers_callers_tool),
            defers_tools: units.iter().any(|placed| placed.unit.findings.has_deferral),
            has_room_for_tool: facts.most_tools.is_none_or(|most| tools < most),
            narrows_by_omission: facts.narrows_by_omission,
            choice: header.choice.clone(),
            markers: markers(header, units, fragments),
            lifetime: header.lifetime,
            may_change_lifetime: sites(units).flat_map(|site| &site.markers).all(|own| own.span.is_some()),
            can_be_renewed: header.can_be_renewed && !header.server_held && !header.must_repeat,
            manual_cache: header.manual_cache,
            setup: settings.map(Json::minified).fold(Digest::default(), Digest::and),
            hidden: hidden(header, has_tools, meter),
            unseen: fragments.iter().filter(|fragment| fragment.unseen).count(),
            warnings: header.warning.into_iter().map(str::to_owned).collect(),
            ..Self::default()
        }
    }
}

fn markers(header: &Header, units: &[Placed], fragments: &[Arc<Fragment>]) -> Vec<Marker> {
    let inherited = header.lifetime.unwrap_or(Lifetime::Short);
    let mut markers = Vec::new();
    let mut last_eligible = None;
    for (index, (site, fragment)) in sites(units).zip(fragments).enumerate() {
        let after = FragmentId::new(index);
        markers.extend(
            site.markers.iter().map(|own| Marker { after, lifetime: own.lifetime.unwrap_or(inherited) }),
        );
        if fragment.markable || !site.markers.is_empty() {
            last_eligible = Some(after);
        }
    }
    // A marker at the top level of a request lands on the last block that can take one.
    if let Some(lifetime) = header.automatic_marker
        && let Some(after) = last_eligible
    {
        markers.push(Marker { after, lifetime });
    }
    markers
}

/// The tokens of the prompts that the provider adds by itself.
fn hidden(header: &Header, has_tools: bool, meter: &Meter) -> Tokens {
    let rule = meter.rule();
    let mut tokens = rule.request;
    if has_tools {
        tokens += rule.tool_prompt;
        if matches!(header.choice, ToolChoice::Any | ToolChoice::Forced(_)) {
            tokens += rule.forced;
        }
    }
    if header.thinks {
        tokens += rule.thinking_prompt;
    }
    if let Some(schema) = header.schema {
        tokens += meter.output_schema(schema);
    }
    tokens
}
