//! Messages name a setting by its flag, as in `(--recall on)`. Python's users know it as a keyword.

use tersec::Config;

pub(crate) fn for_python(message: &str) -> String {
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
    Some(format!("{}={value}", setting.key))
}
