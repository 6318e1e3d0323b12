//! The package's types, from the declarations in Rust. Every build writes them anew, so they cannot fall behind.

use std::collections::BTreeMap;

use napi_derive::napi;
use tersec::exchange::{Outcome, Totals};
use ts_rs::{TS, TypeVisitor};

use crate::notes::Notes;

/// The text of `types.ts`.
#[napi]
pub fn types() -> String {
    let mut module =
        Module { config: ts_rs::Config::new().with_large_int("number"), by_name: BTreeMap::new() };
    module.visit::<tersec::Config>();
    module.visit::<Notes>();
    module.visit::<Outcome>();
    module.visit::<Totals>();
    module.by_name.into_values().collect()
}

/// The declarations of the types that it has visited, and of all that those name.
struct Module {
    config: ts_rs::Config,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Module {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Numbers, lists and the like need no declaration.
        if T::output_path().is_none() {
            return;
        }
        let declaration = format!("{}export {}\n\n", T::docs().unwrap_or_default(), T::decl(&self.config));
        if self.by_name.insert(T::ident(&self.config), declaration).is_none() {
            T::visit_dependencies(self);
        }
    }
}
