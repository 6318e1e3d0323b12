//! Narrowing a request to a bundle of its tools.

use tersec_backends::ToolChoice;
use tersec_ir::{FragmentId, Kind};

use crate::read::prepared::Prepared;

/// The tools that may be left out, in a format that can narrow them in no other way.
pub(crate) fn unwanted_tools(request: &Prepared) -> Option<Vec<FragmentId>> {
    let (bundle, fragments) = (narrowing(request, true)?, &request.fragments);
    // A tool that was ever called stays declared, and one with a marker keeps the marker in place.
    let is_called =
        |name| fragments.iter().any(|call| call.kind == Kind::Call && call.tool.as_ref() == Some(name));
    let is_unwanted = |name| !bundle.contains(name) && *name != request.recall.name && !is_called(name);
    let tools = fragments.iter().enumerate().filter(|(_, tool)| tool.kind == Kind::Tool && tool.markable);
    let unwanted = tools.filter(|(_, tool)| tool.tool.as_ref().is_some_and(is_unwanted));
    Some(unwanted.map(|(index, _)| FragmentId::new(index)).collect())
}

/// The tools that may be called, in a format that takes such a list.
pub(crate) fn allowed_tools(request: &Prepared, has_recall: bool) -> Option<Vec<String>> {
    let (bundle, recall) =
        (narrowing(request, false).filter(|_| request.lowered.frame.has_loop)?, &request.recall.name);
    let declared =
        request.fragments.iter().filter(|tool| tool.kind == Kind::Tool).filter_map(|tool| tool.tool.as_ref());
    let allowed = declared.filter(|&name| bundle.contains(name) && name != recall);
    Some(allowed.chain(has_recall.then_some(recall)).cloned().collect())
}

/// A warning for each name in the bundle that no tool has.
pub(crate) fn warnings(request: &Prepared) -> impl Iterator<Item = String> {
    let is_declared = |name: &String| request.fragments.iter().any(|tool| tool.tool.as_ref() == Some(name));
    let missing = request.bundle.iter().flatten().filter(move |name| !is_declared(name));
    missing.map(|name| format!("the bundle names {name:?}, which is not among the tools"))
}

/// The bundle, unless the request has a tool choice of its own or its format narrows in the other way.
fn narrowing(request: &Prepared, by_omission: bool) -> Option<&[String]> {
    let frame = &request.lowered.frame;
    request
        .bundle
        .as_deref()
        .filter(|_| frame.narrows_by_omission == by_omission && frame.choice == ToolChoice::Auto)
}
