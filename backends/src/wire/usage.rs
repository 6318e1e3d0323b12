//! The usage of several rounds as one.

use serde_json::{Value, json};
use tersec_ir::Tokens;

use super::WireFacts;

/// Every count added up, at any depth.
pub(super) fn sum(usages: &[Value]) -> Value {
    usages.iter().fold(Value::Null, added)
}

/// The input of the last round, which is the size of the context, with the output of all.
pub(super) fn last_input(usages: &[Value], facts: &WireFacts) -> Value {
    let Some((Value::Object(last), earlier)) = usages.split_last() else { return Value::Null };
    let mut usage = last.clone();
    let earlier = sum(earlier);
    for &key in facts.output.iter().filter(|&&key| !earlier[key].is_null()) {
        usage.insert(key.into(), added(earlier[key].clone(), last.get(key).unwrap_or_default()));
    }
    if let Some(total) = usage.get_mut(facts.total) {
        *total = added(total.take(), &json!(output(&earlier, facts).0));
    }
    usage.into()
}

fn output(usage: &Value, facts: &WireFacts) -> Tokens {
    let counts = facts.output.iter().filter_map(|key| usage[key].as_u64());
    counts.map(|count| Tokens(count.try_into().unwrap_or(u32::MAX))).sum()
}

fn added(total: Value, more: &Value) -> Value {
    match (total, more) {
        (Value::Object(mut total), Value::Object(more)) => {
            for (key, value) in more {
                let sum = total.entry(key).or_insert(Value::Null);
                *sum = added(sum.take(), value);
            }
            total.into()
        }
        (Value::Array(total), Value::Array(more)) => [&total[..], more].concat().into(),
        (Value::Number(total), Value::Number(more)) => match total.as_u64().zip(more.as_u64()) {
            Some((total, more)) => total.saturating_add(more).into(),
            None => json!(total.as_f64().zip(more.as_f64()).map(|(total, more)| total + more)),
        },
        (total, Value::Null) => total,
        (_, more) => more.clone(),
    }
}
