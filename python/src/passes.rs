//! Python functions as passes.

use pyo3::prelude::*;
use tersec::{Fragment, Offer, Proposal};

/// Calls `propose` with a fragment's fields, for the text, the loss and the chance of an offer, or `None`.
pub(crate) fn from_python(propose: Py<PyAny>) -> impl Fn(&Fragment) -> Proposal + Send + Sync {
    move |fragment| {
        let fields = (fragment.text, fragment.tool, fragment.arguments, fragment.failed);
        let offer: Option<(String, Option<String>, Option<f32>)> =
            Python::attach(|py| propose.call1(py, fields)?.extract(py))?;
        Ok(offer.map(|offer| match offer {
            (text, None, _) => Offer::lossless(text),
            (text, Some(what), None) => Offer::losing(text, what),
            (text, Some(what), Some(chance)) => Offer::losing(text, what).chance(chance),
        }))
    }
}
