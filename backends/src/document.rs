//! The top level of a request: its members in order, with the long lists split into units.

use std::sync::Arc;

use serde::de::IgnoredAny;
use tersec_ir::{Error, ErrorKind, Result};

use crate::json::{Cursor, Json, raw, spells};

/// The largest request that is read.
pub const MAX_BYTES: usize = 256 << 20;
/// The deepest nesting that is read, the request itself included.
pub const MAX_DEPTH: usize = 128;

const LISTS: [&str; 4] = ["tools", "messages", "input", "contents"];

/// A request body whose values are kept as the caller wrote them.
#[derive(Clone, Debug, Default)]
pub struct Document {
    pub(crate) members: Vec<Member>,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    /// The key as written, without its quotes.
    pub key: String,
    /// The elements of a list, or else the one value.
    pub units: Vec<Arc<str>>,
    pub is_list: bool,
}

impl Document {
    /// Reads `body`. Units that `previous` holds in the same place are compared, not parsed.
    pub fn parse(body: &str, previous: &Self) -> Result<Self> {
        if body.len() > MAX_BYTES {
            let message = format!("the request is over the limit of {} MiB", MAX_BYTES >> 20);
            return Err(Error::new(ErrorKind::Limit, message).within("$"));
        }
        let body = body.trim_start_matches('\u{feff}');
        let mut reader = Reader { previous, document: Self::default(), too_deep: false, in_member: false };
        let mut cursor = Cursor::new(body);
        if cursor.each(b'{', b'}', |cursor| reader.member(cursor)).is_some() && cursor.rest().is_empty() {
            return Ok(reader.document);
        }
        Err(reader.failure(body))
    }

    /// The model that the request names.
    pub fn model(&self) -> Option<String> {
        self.get("model")?.string()
    }

    /// The JSON of a member that is no list of tools or messages.
    pub fn value(&self, key: &str) -> Option<&str> {
        Some(self.get(key)?.0)
    }

    /// Sets a member to the JSON of `value`, in place if it is there already.
    pub fn set(&mut self, key: &str, value: &(impl serde::Serialize + ?Sized)) {
        let units = vec![raw(value).get().into()];
        match self.member_mut(key) {
            Some(member) => (member.units, member.is_list) = (units, false),
            None => self.members.push(Member { key: key.to_owned(), units, is_list: false }),
        }
    }

    /// Takes a member out.
    pub fn remove(&mut self, key: &str) {
        self.members.retain(|member| member.key != key);
    }

    /// The JSON of each element of a list.
    pub fn list(&self, key: &str) -> &[Arc<str>] {
        self.member(key).filter(|member| member.is_list).map_or(&[], |member| &member.units)
    }

    /// The elements of a list, to be changed.
    pub fn list_mut(&mut self, key: &str) -> Option<&mut Vec<Arc<str>>> {
        self.member_mut(key).filter(|member| member.is_list).map(|member| &mut member.units)
    }

    /// Makes a member a list, of its one value or else empty, and returns its elements.
    pub fn make_list(&mut self, key: &str) -> &mut Vec<Arc<str>> {
        let member = match self.position(key) {
            Some(index) => &mut self.members[index],
            None => self.members.push_mut(Member { key: key.to_owned(), units: Vec::new(), is_list: true }),
        };
        member.is_list = true;
        &mut member.units
    }

    /// The request for a whole response instead of a stream.
    #[must_use]
    pub fn unstreamed(mut self) -> Self {
        ["stream", "stream_options"].into_iter().for_each(|key| self.remove(key));
        self
    }

    /// The request as JSON text.
    pub fn to_json(&self) -> String {
        self.write(|_, member, out| {
            member
                .units
                .iter()
                .enumerate()
                .for_each(|(index, unit)| out.extend([if index == 0 { "" } else { "," }, unit]));
        })
    }

    /// The request as JSON text, with the units of each member written by `units`.
    pub(crate) fn write(&self, mut units: impl FnMut(usize, &Member, &mut String)) -> String {
        let mut out = String::with_capacity(self.bytes() + 1024);
        out.push('{');
        for (index, member) in self.members.iter().enumerate() {
            out.extend([if index == 0 { "\"" } else { ",\"" }, &member.key, "\":"]);
            out.extend(member.is_list.then_some('['));
            units(index, member, &mut out);
            out.extend(member.is_list.then_some(']'));
        }
        out.push('}');
        out
    }

    /// About the size of the body.
    pub fn bytes(&self) -> usize {
        self.members.iter().flat_map(|member| &member.units).map(|unit| unit.len() + 1).sum()
    }

    pub(crate) fn position(&self, key: &str) -> Option<usize> {
        self.members.iter().rposition(|member| spells(&member.key, key))
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.position(key).is_some()
    }

    pub(crate) fn member(&self, key: &str) -> Option<&Member> {
        self.members.get(self.position(key)?)
    }

    fn member_mut(&mut self, key: &str) -> Option<&mut Member> {
        self.position(key).map(|index| &mut self.members[index])
    }

    /// A member that is neither a split list nor `null`.
    pub(crate) fn get(&self, key: &str) -> Option<Json<'_>> {
        let member = self.member(key).filter(|member| !member.is_list)?;
        member.units.first().map(|unit| Json(unit)).filter(|value| value.0 != "null")
    }

    /// The value at a path of keys.
    pub(crate) fn at(&self, path: &[&str]) -> Option<Json<'_>> {
        let (key, rest) = path.split_first()?;
        self.get(key)?.at(rest)
    }
}

impl Member {
    /// The JSON path of a unit.
    pub fn path(&self, unit: usize) -> String {
        if self.is_list { format!("$.{}[{unit}]", self.key) } else { format!("$.{}", self.key) }
    }
}

struct Reader<'a> {
    previous: &'a Document,
    document: Document,
    too_deep: bool,
    in_member: bool,
}

impl Reader<'_> {
    fn member(&mut self, cursor: &mut Cursor) -> Option<()> {
        let key = cursor.key()?.word()?;
        let is_list = LISTS.contains(&key) && cursor.rest().starts_with('[');
        let same_place = self.previous.members.get(self.document.members.len());
        let same_member = same_place.filter(|member| member.key == key && member.is_list == is_list);
        let known = same_member.map_or(&[][..], |member| &member.units);
        let enclosing = 1 + usize::from(is_list);
        self.document.members.push(Member { key: key.to_owned(), units: Vec::new(), is_list });
        self.in_member = true;
        let units = &mut self.document.members.last_mut()?.units;
        let mut unit = |cursor: &mut Cursor| {
            // A value that ends in a bracket or a quote cannot be the mere start of a longer one.
            let same =
                known.get(units.len()).filter(|unit| unit.ends_with(['}', ']', '"']) && cursor.skip(unit));
            units.push(match same {
                Some(unit) => Arc::clone(unit),
                None => {
                    let value = cursor.value()?;
                    self.too_deep = value.depth() + enclosing > MAX_DEPTH;
                    (!self.too_deep).then(|| value.0.into())?
                }
            });
            Some(())
        };
        if is_list { cursor.each(b'[', b']', unit) } else { unit(cursor) }?;
        self.in_member = false;
        Some(())
    }

    fn failure(&self, body: &str) -> Error {
        let member = self.document.members.last().filter(|_| self.in_member);
        let place = member.map_or("$".to_owned(), |member| member.path(member.units.len()));
        let error = if self.too_deep {
            Error::new(ErrorKind::Limit, format!("nested deeper than the limit of {MAX_DEPTH}"))
        } else if body.trim().is_empty() {
            Error::new(ErrorKind::Input, "the request is empty")
        } else if let Err(cause) = serde_json::from_str::<IgnoredAny>(body) {
            Error::new(ErrorKind::Input, format!("broken JSON: {cause}"))
        } else {
            Error::new(
                ErrorKind::Input,
                r#"this is not a request; wrap the messages as {"model": "…", "messages": […]}"#,
            )
        };
        error.within(place)
    }
}
