//! Narrowing a request to a bundle of its tools.

use tersec_backends::ToolChoice;
use tersec_ir::{FragmentId, Kind};

use crate::read::prepared::Prepared;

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
            !fragment.markable || bundle.contains(name) || *name == request.recall.name || is_called(name);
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
        declared.filter(|&name| bundle.contains(name) && name != recall).cloned().collect();
    if has_recall {
        allowed.push(recall.clone());
    }
    Some(allowed)
}

/// A warning for each name in the bundle that no tool has.
pub(crate) fn warnings(request: &Prepared) -> impl Iterator<Item = String> {
    let is_declared = |name: &String| request.fragments.iter().any(|tool| tool.tool.as_ref() == Some(name));
    let missing = request.bundle.iter().flatten().filter(move |name| !is_declared(name));
    missing.map(|name| format!("the bundle names {name:?}, which is not among the tools"))
}

/// The request's bundle, unless it has a tool choice of its own, which wins.
fn bundle(request: &Prepared) -> Option<&[String]> {
    if request.lowered.frame.choice == ToolChoice::Auto { request.bundle.as_deref() } else { None }
}
