//! Settings and errors, as the users of other languages know them.

use std::path::Path;

use tersec_ir::{Error, ErrorKind, Result};

use crate::Config;
use crate::config::ScorersConfig;

/// The settings of a `file`, of the environment and of `keywords` in JSON, each laid over the last.
pub fn config(keywords: &str, file: Option<&Path>) -> Result<Config> {
    let members = serde_json::from_str(keywords).map_err(|cause| Error::new(ErrorKind::Settings, cause))?;
    Ok(Config::load(file)?.with(Config::from_members(members)?))
}

/// The name of the class for an error.
pub fn error_name(error: &Error) -> &'static str {
    match error.kind() {
        ErrorKind::Input => "InputError",
        ErrorKind::Limit => "LimitError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::Budget => "BudgetError",
        ErrorKind::State => "StateError",
        ErrorKind::Settings => "SettingsError",
        ErrorKind::Helper => "HelperError",
        _ => "Error",
    }
}

/// A message that names a setting by its flag, as in `(--recall on)`, with the keyword in its place.
pub fn in_keywords(message: &str) -> String {
    let mut pieces = message.split("(--");
    let mut out = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once(')').and_then(|(flag, rest)| Some((keyword(flag)?, rest))) {
            Some((keyword, rest)) => out.extend(["(", &keyword, ")", rest]),
            None => out.extend(["(--", piece]),
        }
    }
    out
}

fn keyword(flag: &str) -> Option<String> {
    if flag == "state" {
        return Some("in a `Conversation`".into());
    }
    let (name, value) =
        flag.split_once(' ').map_or((flag, "...".into()), |(name, it)| (name, format!("{it:?}")));
    let setting = Config::settings().find(|setting| setting.flag.is_some_and(|(own, _)| own == name))?;
    let key = setting.key;
    let is_nested = ScorersConfig::SETTINGS.iter().any(|nested| nested.key == key);
    Some(if is_nested { format!("scorers={{{key:?}: {value}}}") } else { format!("{key}={value}") })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_flag_becomes_the_keyword_that_sets_it() {
        let said = super::in_keywords("one (--recall on) or another (--sidecar)");
        assert_eq!(said, r#"one (recall="on") or another (scorers={"sidecar": ...})"#);
    }
}
