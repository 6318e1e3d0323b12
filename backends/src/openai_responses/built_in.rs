//! Calls of the tools that OpenAI defines and the caller runs, and their outputs.

use tersec_ir::{Counter, Kind, Role, Tokens};

use crate::count::Detail;
use crate::json::{Json, Object};
use crate::lowering::{Encoding, Lowering};
use crate::picture::ImageSource;

const TOOLS: [&str; 4] = ["shell", "local_shell", "apply_patch", "computer"];

/// Makes the opaque fragment of `item` a call or a result, if it is one of these tools'.
pub(super) fn recast(kind: &str, item: &Object, lowering: &mut Lowering) {
    let Some((tool, side)) = kind.split_once("_call").filter(|(tool, _)| TOOLS.contains(tool)) else {
        return;
    };
    match (tool, side) {
        (_, "") => call(tool, item, lowering),
        ("computer", "_output") => screenshot(item, lowering),
        (_, "_output") => output(item, lowering),
        _ => {}
    }
}

/// The pixels of an input image or a screenshot.
pub(super) fn image_source(block: &Object) -> Option<ImageSource> {
    let by_url = block.string("image_url").map(ImageSource::from_url);
    by_url.or_else(|| block.string("file_id").map(ImageSource::File))
}

fn call(tool: &str, item: &Object, lowering: &mut Lowering) {
    let arguments = ["action", "actions", "operation"].into_iter().find_map(|key| item.get(key));
    let framing = lowering.meter.rule().call + lowering.meter.count(tool);
    let text = arguments.map(Json::minified).unwrap_or_default();
    let (fragment, _) = lowering.recast(Kind::Call, Role::Assistant, text);
    fragment.tool = Some(tool.to_owned());
    fragment.framing = framing;
}

/// The text of a shell's output is its longest stream. The others, and the outcomes, are sent as they are.
fn output(item: &Object, lowering: &mut Lowering) {
    let chunks: Vec<_> =
        item.get("output").and_then(Json::items).into_iter().flatten().filter_map(Json::object).collect();
    let streams = chunks.iter().flat_map(|chunk| [chunk.get("stderr"), chunk.get("stdout")]);
    let mut strings: Vec<_> =
        streams.chain([item.get("output")]).flatten().filter(|value| value.is_string()).collect();
    strings.sort_by_key(|string| string.0.len());
    let body = strings.pop();
    let decode = |string: Json| string.lossy_string().unwrap_or_default();
    let others: Tokens = strings.into_iter().map(|string| lowering.meter.count(&decode(string))).sum();
    let framing = others + lowering.meter.rule().result.scaled(1.0 + chunks.len() as f64);
    let span = body.map(|body| lowering.span(body));
    let has_failed = |chunk: &Object| {
        chunk.get("outcome").is_some_and(|end| end.at(&["exit_code"]).is_none_or(|code| code.0 != "0"))
    };

    let (fragment, site) = lowering.recast(Kind::Result, Role::Tool, body.map(decode).unwrap_or_default());
    fragment.call_id = call_id(item);
    fragment.framing = framing;
    fragment.failed = item.word("status") == Some("failed") || chunks.iter().any(has_failed);
    fragment.sealed = span.is_none();
    site.body = span.unwrap_or_default();
}

fn screenshot(item: &Object, lowering: &mut Lowering) {
    let Some(block) = item.get("output").and_then(Json::object) else { return };
    let Some(Ok(picture)) = image_source(&block).map(|source| source.measure()) else { return };
    let tokens = lowering.meter.image(picture.size, Detail::named(block.word("detail")));
    let span = lowering.span(block.whole);
    let framing = lowering.meter.rule().result;
    let kept =
        block.others(&["type", "image_url", "file_id"]).map(|member| lowering.member_span(member)).collect();

    let (fragment, site) = lowering.recast(Kind::Image, Role::Tool, String::new());
    fragment.call_id = call_id(item);
    fragment.picture = Some(picture);
    fragment.sealed = false;
    fragment.tokens = tokens;
    fragment.framing = framing;
    site.block = span;
    site.encoding = Encoding::Screenshot;
    site.kept = kept;
}

/// A local shell's output names its call by `id`.
fn call_id(output: &Object) -> Option<String> {
    output.string("call_id").or_else(|| output.string("id"))
}
