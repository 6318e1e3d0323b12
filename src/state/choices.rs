//! What has been chosen for a conversation, and holds for its later requests.

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Choices {
    pub model: Option<ChosenModel>,
    /// That of the last request.
    pub bundle: Option<String>,
    /// A request has had another bundle than the one before it.
    pub has_switched_bundle: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChosenModel {
    pub name: String,
    /// The model that the caller's requests name. The choice ends when they name another.
    pub in_place_of: String,
}

impl Choices {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn set_bundle(&mut self, bundle: Option<String>) {
        self.has_switched_bundle |= self.bundle.is_some() && self.bundle != bundle;
        self.bundle = bundle;
    }
}
