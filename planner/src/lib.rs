//! The planner, which picks among the passes' offers by what each would cost.
//!
//! Start at [`Planner::plan`]. For each request it estimates what the model will still need (`need`) and what pauses
//! will cost (`upkeep`), prices every offer (`pricing`), finds the cheapest plan (`search`, steered by `choose`) that
//! the budget for `risk` covers, places the cache markers (`markers`), and adds the outcome to the [`Journal`].
//! It reads no text, no provider's JSON and no clock. Every number that was fitted to data is in `numbers.toml`.

mod branches;
mod budget;
mod cache;
mod change;
mod choose;
mod explain;
mod fold;
mod images;
mod input;
mod journal;
mod markers;
mod need;
mod numbers;
mod pauses;
mod planner;
mod pricing;
mod rates;
mod reasoning;
mod record;
mod recurrence;
mod retrieval;
mod risk;
mod scope;
mod search;
mod siblings;
mod state;
mod target;
#[cfg(test)]
mod tests;
mod tools;
mod upkeep;

pub use change::JournalChange;
pub use explain::{Decision, LedgerEntry, Verdict};
pub use input::{Environment, Marking, Past, PlanInput, RecallTool, Settings, Summary};
pub use journal::{Journal, PricedRewrite, Renewed, Step};
pub use numbers::Numbers;
pub use pauses::{Pauses, Wait};
pub use planner::Planner;
pub use siblings::Siblings;
pub use target::Target;
pub use upkeep::Renewals;
