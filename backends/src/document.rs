//! The top level of a request: its members in order, with the long lists split into units.

use std::sync::Arc;

use serde::de::IgnoredAny;
use tersec_ir::{Error, ErrorKind, Result};

use crate::format::Format;
use crate::json::{Cursor, Json, raw, spells};

/// The largest request that is read.
pub const MAX_BYTES: usize = 256 << 20;
/// The deepest nesting that is read, the request itself included.
pub const MAX_DEPTH: usize = 128;

/// The members that grow from one request to the next. Each element is a *unit*, which is read once and then reused.
const LISTS: [&str; 4] = ["tools", "messages", "input", "contents"];

/// Where the arguments of Amazon's SDKs name the model. On the wire, the path does.
pub(crate) const MODEL_ID: &str = "modelId";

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
        let mut reader = Reader { previous, document: Self::default(), is_too_deep: false, stopped_at: None };
        let mut cursor = Cursor::new(body);
        if cursor.each(b'{', b'}', |cursor| reader.member(cursor)).is_some() && cursor.rest().is_empty() {
            return Ok(reader.document);
        }
        Err(reader.failure(body))
    }

    /// The model that the request names.
    pub fn model(&self) -> Option<String> {
        self.get("model").or(self.get(MODEL_ID))?.string()
    }

    /// The JSON of a member that is no list of tools or messages.
    pub fn value(&self, key: &str) -> Option<&str> {
        Some(self.get(key)?.0)
    }

    /// Sets a member to the JSON of `value`, in place if it is there already.
    pub fn set(&mut self, key: &str, value: &(impl serde::Serialize + ?Sized)) {
        let units = vec![raw(value).get().into()];
        match self.member_mut(key) {
            Some(member) => {
                member.units = units;
                member.is_list = false;
            }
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
        self.remove("stream");
        self.remove("stream_options");
        self
    }

    /// The request that renews this one's cache, if its frame says that there is one.
    #[must_use]
    pub fn renewal(mut self, format: Format) -> Self {
        format.dialect().ask_for_no_output(&mut self);
        self.unstreamed()
    }

    /// The request as JSON text.
    pub fn to_json(&self) -> String {
        self.write(|_, member, out| {
            for (index, unit) in member.units.iter().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                out.push_str(unit);
            }
        })
    }

    /// The request as JSON text, with the units of each member written by `units`.
    pub(crate) fn write(&self, mut units: impl FnMut(usize, &Member, &mut String)) -> String {
        let mut out = String::with_capacity(self.bytes() + 1024);
        out.push('{');
        for (index, member) in self.members.iter().enumerate() {
            if index > 0 {
                out.push(',');
            }
            out.extend(["\"", &member.key, "\":"]);
            if member.is_list {
                out.push('[');
                units(index, member, &mut out);
                out.push(']');
            } else {
                units(index, member, &mut out);
            }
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

    /// The same, for keys that are joined by dots.
    pub(crate) fn setting(&self, name: &str) -> Option<Json<'_>> {
        self.at(&name.split('.').collect::<Vec<_>>())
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
    is_too_deep: bool,
    /// The path of the unit at which reading stopped, if it stopped in a member.
    stopped_at: Option<String>,
}

impl Reader<'_> {
    fn member(&mut self, cursor: &mut Cursor) -> Option<()> {
        let key = cursor.key()?.word()?;
        let is_list = LISTS.contains(&key) && cursor.rest().starts_with('[');
        let known: &[Arc<str>] = match self.previous.members.get(self.document.members.len()) {
            Some(previous) if previous.key == key && previous.is_list == is_list => &previous.units,
            _ => &[],
        };
        let mut member = Member { key: key.to_owned(), units: Vec::new(), is_list };
        let outcome = if is_list {
            cursor.each(b'[', b']', |cursor| self.unit(cursor, &mut member, known))
        } else {
            self.unit(cursor, &mut member, known)
        };
        if outcome.is_none() {
            self.stopped_at = Some(member.path(member.units.len()));
        }
        self.document.members.push(member);
        outcome
    }

    /// Adds the next value to `member`, which had the units `known` in the previous request.
    fn unit(&mut self, cursor: &mut Cursor, member: &mut Member, known: &[Arc<str>]) -> Option<()> {
        // A value that ends in a bracket or a quote cannot be the mere start of a longer one.
        if let Some(same) = known.get(member.units.len())
            && same.ends_with(['}', ']', '"'])
            && cursor.skip(same)
        {
            member.units.push(Arc::clone(same));
            return Some(());
        }
        let value = cursor.value()?;
        let enclosing = if member.is_list { 2 } else { 1 };
        if value.depth() + enclosing > MAX_DEPTH {
            self.is_too_deep = true;
            return None;
        }
        member.units.push(value.0.into());
        Some(())
    }

    fn failure(&self, body: &str) -> Error {
        let error = if self.is_too_deep {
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
        error.within(self.stopped_at.as_deref().unwrap_or("$"))
    }
}
