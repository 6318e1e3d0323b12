//! Whether a call succeeded, where the request proves it.
//!
//! Only an exit code proves success. An error flag that is not set proves nothing: many tools never set it, and
//! report a failure in words. Words get no verdict. They are quoted, and the reader judges them.

use std::fmt;

use crate::input::Input;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    Exited(i64),
    Failed,
}

impl Verdict {
    pub const SUCCESS: Self = Self::Exited(0);

    /// The verdict on the whole result that the input is a part of.
    pub fn of(input: &Input) -> Option<Self> {
        let codes: Vec<i64> = input.parts().flat_map(|(_, split)| split.exit_codes.iter().copied()).collect();
        // A script may print the status of only some of its calls.
        let calls = input.call().map_or(0, |call| call.scripted.len()).max(1);
        if let Some(&code) = codes.iter().find(|&&code| code != 0) {
            Some(Self::Exited(code))
        } else if input.parts().any(|(_, split)| split.is_failure) {
            Some(Self::Failed)
        } else if codes.len() >= calls && !input.call().is_some_and(|call| call.may_repeat) {
            Some(Self::SUCCESS)
        } else {
            None
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(0) => f.write_str("exit code 0"),
            Self::Exited(code) => write!(f, "failed with exit code {code}"),
            Self::Failed => f.write_str("failed"),
        }
    }
}
