//! A value that keeps what `serde_json::Value` would lose: number spelling and repeated keys.

use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    /// A number or a constant, as it was spelt.
    Word(Cow<'a, str>),
    Text(Cow<'a, str>),
    List(Vec<Value<'a>>),
    Map(Vec<(Cow<'a, str>, Value<'a>)>),
    /// A list or a map with a name: a Python object, or `json` for a string that holds JSON.
    Named(Cow<'a, str>, Box<Value<'a>>),
    /// Where more would follow in a list or a map.
    Cut,
}

impl<'a> Value<'a> {
    pub const CUT_MEMBER: (Cow<'a, str>, Self) = (Cow::Borrowed(""), Self::Cut);

    pub fn is_container(&self) -> bool {
        !matches!(self, Self::Word(_) | Self::Text(_) | Self::Cut)
    }

    /// Every string in order, with the nearest key above it.
    pub fn strings(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut pending = vec![("", self)];
        std::iter::from_fn(move || {
            loop {
                match pending.pop()? {
                    (key, Self::Text(text)) => return Some((key, &**text)),
                    (key, Self::List(items)) => pending.extend(items.iter().rev().map(|item| (key, item))),
                    (_, Self::Map(members)) => {
                        pending.extend(members.iter().rev().map(|(key, value)| (&**key, value)))
                    }
                    (key, Self::Named(_, inner)) => pending.push((key, inner)),
                    (_, Self::Word(_) | Self::Cut) => {}
                }
            }
        })
    }

    /// Replaces each string for which `edit` has a value.
    pub fn edit_strings(&mut self, edit: &mut dyn FnMut(&str) -> Option<Value<'a>>) {
        match self {
            Self::Text(text) => {
                if let Some(value) = edit(text) {
                    *self = value;
                }
            }
            Self::List(items) => items.iter_mut().for_each(|item| item.edit_strings(edit)),
            Self::Map(members) => members.iter_mut().for_each(|(_, value)| value.edit_strings(edit)),
            Self::Named(_, inner) => inner.edit_strings(edit),
            Self::Word(_) | Self::Cut => {}
        }
    }

    pub fn into_owned(self) -> Value<'static> {
        let own = |text: Cow<str>| Cow::Owned(text.into_owned());
        match self {
            Self::Cut => Value::Cut,
            Self::Word(word) => Value::Word(own(word)),
            Self::Text(text) => Value::Text(own(text)),
            Self::List(items) => Value::List(items.into_iter().map(Self::into_owned).collect()),
            Self::Map(members) => {
                Value::Map(members.into_iter().map(|(key, value)| (own(key), value.into_owned())).collect())
            }
            Self::Named(name, inner) => Value::Named(own(name), Box::new(inner.into_owned())),
        }
    }
}

pub(super) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
