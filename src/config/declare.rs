//! How a setting is declared once, for serde and for the fronts that offer it in their own way.

use std::collections::BTreeMap;

/// One setting, as the command line and the environment offer it.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    /// Its key in a file and in Python.
    pub key: &'static str,
    /// The first line of its documentation.
    pub help: &'static str,
    /// Its flag, if it has one, and how the flag's text is read.
    pub flag: Option<(&'static str, Form)>,
    /// The environment variable that sets it.
    pub variable: Option<&'static str>,
    /// Its heading among the flags.
    pub heading: &'static str,
}

/// What follows a flag. The text is what `--help` calls it.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    /// Nothing.
    Switch,
    /// Any text.
    Text(&'static str),
    /// One of some words.
    OneOf(&'static [&'static str]),
    /// A whole number, from the least on.
    Number(&'static str, u32),
    /// A text each time that the flag is given.
    List(&'static str),
    /// `NAME=A,B` each time that the flag is given.
    NamedLists(&'static str),
    /// `NAME=TEXT`, or `NAME` alone, each time that the flag is given.
    NamedTexts(&'static str),
}

/// A value that one from a later source is laid over.
pub(super) trait Layer {
    fn lay(&mut self, top: Self);
}

impl<T> Layer for Option<T> {
    fn lay(&mut self, top: Self) {
        *self = top.or(self.take());
    }
}

impl<T> Layer for Vec<T> {
    fn lay(&mut self, top: Self) {
        self.extend(top);
    }
}

impl<T> Layer for BTreeMap<String, T> {
    fn lay(&mut self, top: Self) {
        self.extend(top);
    }
}

/// Declares a struct of settings, with its [`Layer`] and its list of [`Setting`]s.
macro_rules! settings {
    ($(#[$about:meta])* $name:ident { $($heading:literal { $(
        #[doc = $help:literal] $(#[$more:meta])*
        $key:ident: $type:ty $(= $flag:literal $form:expr $(, in $variable:literal)?)?;
    )* })* }) => {
        $(#[$about])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[doc = $help] $(#[$more])* pub $key: $type,)*)*
        }

        impl $name {
            #[doc(hidden)]
            pub const SETTINGS: &[Setting] = &[$($(Setting {
                key: stringify!($key),
                help: $help,
                // The first element: the value if the declaration gives one, and else `None`.
                flag: [$(Some(($flag, $form)),)? None][0],
                variable: [$($(Some($variable),)?)? None][0],
                heading: $heading,
            },)*)*];
        }

        impl Layer for $name {
            fn lay(&mut self, top: Self) {
                $($(self.$key.lay(top.$key);)*)*
            }
        }
    };
}
pub(super) use settings;
