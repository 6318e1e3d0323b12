use std::fmt;

/// A result whose error is tersec's.
pub type Result<T> = std::result::Result<T, Error>;

/// Why something was refused, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    place: Option<String>,
    message: String,
}

/// The sort of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request is malformed.
    Input,
    /// The input is past a stated limit of size or nesting.
    Limit,
    /// The request is sound, but what was asked cannot be done with it.
    Unsupported,
    /// No plan fits the token budget.
    Budget,
    /// Stored state is damaged, or from a newer release.
    State,
    /// A setting, catalogue, rule or scorer is wrong or missing.
    Settings,
    /// A model file or an endpoint could not be used.
    Helper,
    /// The verifier rejected the compiler's own plan.
    Bug,
}

impl Error {
    /// An error with no place yet.
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, place: None, message: message.to_string() }
    }

    /// Puts `outer` ahead of the place, as the error travels out of a nested value.
    #[must_use]
    #[doc(hidden)]
    pub fn within(mut self, outer: impl fmt::Display) -> Self {
        self.place = Some(format!("{outer}{}", self.place.unwrap_or_default()));
        self
    }

    /// The sort of error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The JSON path or the line of the cause, where it has one.
    pub fn place(&self) -> Option<&str> {
        self.place.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "{place}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}
