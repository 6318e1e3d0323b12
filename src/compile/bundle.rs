//! Narrowing a request to a bundle of its tools.

use tersec_backends::ToolChoice;
use tersec_ir::{FragmentId, Kind};
use wildmatch::WildMatch;

use crate::read::prepared::Prepared;

/// Whether a bundle takes in `tool`. In its `patterns`, `*` and `?` are wildcards.
pub(crate) fn takes_in(patterns: &[String], tool: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new(pattern).matches(tool))
}

/// The caller's tools that a bundle takes in.
pub(crate) fn tools<'a>(patterns: &'a [String], request: &'a Prepared) -> impl Iterator<Item = &'a str> {
    request.lowered.tool_names().filter(|tool| takes_in(patterns, tool) && !request.recall.matches(tool))
}

/// What the model is told in place of a result, if it has called a tool outside the request's bundle.
pub(crate) fn refusal(request: &Prepared, tool: &str) -> Option<String> {
    let patterns = request.bundle.as_deref()?;
    // The caller may have demanded this very call.
    let is_models_choice = matches!(request.lowered.frame.choice, ToolChoice::Auto | ToolChoice::Any);
    if !is_models_choice || takes_in(patterns, tool) {
        return None;
    }
    let instead = match tools(patterns, request).collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => "This step takes no tools, so answer with what you have.".into(),
        names => format!("For now you can call {names}. Others may follow at a later step."),
    };
    Some(format!("This call was not run: its tool is not available at this step. {instead}"))
}

/// The tools that may be left out, in a format that can narrow them in no other way.
pub(crate) fn unwanted_tools(request: &Prepared) -> Option<Vec<FragmentId>> {
    let bundle = bundle(request)?;
    if !request.lowered.frame.narrows_by_omission {
        return None;
    }
    let is_called = |name| {
        request.fragments.iter().any(|call| call.kind == Kind::Call && call.tool.as_ref() == Some(name))
    };
    let mut unwanted = Vec::new();
    for (index, fragment) in request.fragments.iter().enumerate() {
        let (Kind::Tool, Some(name)) = (fragment.kind, &fragment.tool) else { continue };
        // A tool that was ever called stays declared, and one with a marker keeps the marker in place.
        let stays =
            !fragment.markable || takes_in(bundle, name) || *name == request.recall.name || is_called(name);
        if !stays {
            unwanted.push(FragmentId::new(index));
        }
    }
    Some(unwanted)
}

/// The tools that may be called, in a format that takes such a list.
pub(crate) fn allowed_tools(request: &Prepared, has_recall: bool) -> Option<Vec<String>> {
    let bundle = bundle(request)?;
    let frame = &request.lowered.frame;
    if frame.narrows_by_omission || !frame.has_loop {
        return None;
    }
    let recall = &request.recall.name;
    let declared =
        request.fragments.iter().filter(|tool| tool.kind == Kind::Tool).filter_map(|tool| tool.tool.as_ref());
    let mut allowed: Vec<_> =
        declared.filter(|&name| takes_in(bundle, name) && name != recall).cloned().collect();
    if has_recall {
        allowed.push(recall.clone());
    }
    Some(allowed)
}

/// A warning for each name in the bundle that no tool has.
pub(crate) fn warnings(request: &Prepared) -> impl Iterator<Item = String> {
    let is_declared = |name: &String| tools(std::slice::from_ref(name), request).next().is_some();
    let missing = request.bundle.iter().flatten().filter(move |name| !is_declared(name));
    missing.map(|name| format!("the bundle names {name:?}, which is not among the tools"))
}

/// The request's bundle, unless it has a tool choice of its own, which wins.
fn bundle(request: &Prepared) -> Option<&[String]> {
    if request.lowered.frame.choice == ToolChoice::Auto { request.bundle.as_deref() } else { None }
}
