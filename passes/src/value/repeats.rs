//! A payload that one value holds twice is written once, and then as `same_as[the,keys,to,it]`.

use rustc_hash::FxHashMap;
use tersec_ir::Digest;

use super::notation;
use super::tree::Value;

pub(super) const SAME_AS: &str = "same_as";
/// A shorter payload is easier to read again than to look up.
const SHORTEST: usize = 200;

type Path = Vec<Value<'static>>;

impl Value<'_> {
    pub fn without_repeats(mut self) -> Self {
        self.refer(&mut Vec::new(), &mut FxHashMap::default(), false);
        self
    }

    fn refer(&mut self, path: &mut Path, seen: &mut FxHashMap<Digest, Path>, may_replace: bool) {
        let written = notation::write(self);
        if written.len() < SHORTEST {
            return;
        }
        let key = Digest::of(written);
        if may_replace && let Some(first) = seen.get(&key) {
            *self = Value::Named(SAME_AS.into(), Box::new(Value::List(first.clone())));
            return;
        }
        seen.entry(key).or_insert_with(|| path.clone());
        let mut visit = |step: Value<'static>, value: &mut Value, may_replace| {
            path.push(step);
            value.refer(path, seen, may_replace);
            path.pop();
        };
        match self {
            // A row stays where it is, so that its list can still be a table.
            Self::List(items) => {
                for (at, item) in items.iter_mut().enumerate() {
                    let is_row = matches!(item, Value::Map(_));
                    visit(Value::Word(at.to_string().into()), item, !is_row);
                }
            }
            Self::Map(members) => {
                for (key, value) in members {
                    visit(Value::Text(key.to_string().into()), value, true);
                }
            }
            Self::Named(name, inner) => visit(Value::Text(name.to_string().into()), inner, false),
            _ => {}
        }
    }
}
