//! Every public item of the first release, with its exact type. Most breaks stop this file from compiling.

#![allow(clippy::type_complexity, reason = "signatures are spelt out")]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::AddAssign;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::str::FromStr;
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tersec::bench::{Outcome, Recording};
use tersec::report::{self, Bill, Difference, Fragment, Image, Miss, Observation, Pass, Rewrite};
use tersec::{
    Builder, Compiled, Compiler, Context, Conversation, Error, ErrorKind, Format, Lifetime,
    MAX_REQUEST_BYTES, Overflow, Past, Piece, Recall, Recalled, Report, Request, Result, Target,
};

/// Each of the types has all the bounds.
macro_rules! implement {
    ([$($bounds:tt)+] $($name:ty),+) => {
        const _: fn() = || {
            fn check<T: $($bounds)+>() {}
            $(check::<$name>();)+
        };
    };
}

/// The type has these public fields, of exactly these types.
macro_rules! fields {
    ($name:ty { $($field:ident: $kind:ty),+ $(,)? }) => {
        const _: fn(&mut $name) = |value| {
            $(let _: std::marker::PhantomData<*mut $kind> = type_of(&mut value.$field);)+
        };
    };
}

fn type_of<T>(_: &mut T) -> std::marker::PhantomData<*mut T> {
    std::marker::PhantomData
}

/// Stands for any type of the caller's that meets a bound, so that a narrower bound fails.
struct Own;

impl From<Own> for String {
    fn from(_: Own) -> Self {
        Self::new()
    }
}

impl From<Own> for Request<'_> {
    fn from(_: Own) -> Self {
        "".into()
    }
}

impl Serialize for Own {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_unit()
    }
}

implement!([Send + Sync + Unpin + 'static] Compiler, Builder, Conversation, Compiled, Context, Piece,
    Request<'static>, Recalled, Recording);
implement!([Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Debug + 'static] Error, ErrorKind,
    Format, Lifetime, Overflow, Past, Recall, Target, Outcome, Report, Bill, Rewrite, Pass, Fragment, Image,
    Miss, Observation, Difference);
implement!([Clone] Compiler, Builder, Context, Piece, Recalled);
implement!([Debug] Compiled, Context, Piece, Recalled);
implement!([Copy] Request<'static>, Target, Outcome, Bill);
implement!([Copy + Eq] ErrorKind, Format, Lifetime, Overflow, Past, Recall);
implement!([PartialEq] Target, Bill, Miss);
implement!([Default] Compiler, Overflow, Recall, Target, Outcome);
implement!([Display] Report);
implement!([Display + FromStr<Err = Error>] Format, Target);
implement!([Hash] Format);
implement!([Ord] Lifetime);
implement!([Eq + std::error::Error] Error);
implement!([AddAssign] Outcome);
implement!([Serialize] Outcome, Report, Bill, Rewrite, Pass, Fragment, Image, Observation, Difference);
implement!([Serialize + DeserializeOwned] Format, Lifetime, Miss);
implement!([From<&'static str> + From<&'static String> + From<&'static Context>] Request<'static>);

const _: usize = MAX_REQUEST_BYTES;
const _: fn(Result<u8>) -> std::result::Result<u8, Error> = |result| result;
const _: fn(&Error) -> ErrorKind = Error::kind;
const _: fn(&Error) -> Option<&str> = Error::place;
const _: fn(Format) -> &'static str = Format::name;
const _: fn(f64, f64, f64) -> Result<Target> = Target::weighted;
const _: [Target; 4] = [Target::COST, Target::QUALITY, Target::SPEED, Target::NONE];
const _: [Overflow; 3] = [Overflow::Refuse, Overflow::DropReasoning, Overflow::ProviderClears];
const _: [Past; 2] = [Past::Replay, Past::Adopt];
const _: [Recall; 3] = [Recall::Auto, Recall::On, Recall::Off];
const _: [ErrorKind; 8] = [
    ErrorKind::Input,
    ErrorKind::Limit,
    ErrorKind::Unsupported,
    ErrorKind::Budget,
    ErrorKind::State,
    ErrorKind::Settings,
    ErrorKind::Helper,
    ErrorKind::Bug,
];
const _: [Lifetime; 2] = [Lifetime::Short, Lifetime::Long];

const _: fn() -> Compiler = Compiler::new;
const _: fn() -> Builder = Compiler::builder;
const _: fn(&Compiler) -> Builder = Compiler::to_builder;
const _: fn(&Compiler) -> Conversation = Compiler::conversation;
const _: fn(&Compiler, &str) -> Result<Conversation> = Compiler::restore;
const _: fn(&Compiler, Own) -> Result<Compiled> = Compiler::compile;
const _: fn(&Compiler, Own) -> Result<u32> = Compiler::count;
const _: fn(&Compiler, Own, &'static str) -> Result<Option<Difference>> = Compiler::diff;
const _: fn(&Compiler, &'static str, Own) -> Result<Option<Difference>> = Compiler::diff;
const _: fn(&Compiler, Own, &str) -> Result<Recalled> = Compiler::recall;
const _: fn(&Compiler, Format) -> String = Compiler::recall_tool;

const _: fn(Builder, Target) -> Builder = Builder::target;
const _: fn(Builder, Own) -> Builder = Builder::model;
const _: [fn(Builder, Format) -> Builder; 2] = [Builder::from, Builder::to];
const _: [fn(Builder, bool) -> Builder; 2] = [Builder::lossy_conversion, Builder::image_threshold];
const _: [fn(Builder, u32) -> Builder; 3] = [Builder::horizon, Builder::budget, Builder::downscale];
const _: [fn(Builder, &str) -> Builder; 5] =
    [Builder::rules, Builder::pin_tool, Builder::pin_path, Builder::without_pass, Builder::catalogue];
const _: fn(Builder, Past) -> Builder = Builder::past;
const _: fn(Builder, Overflow) -> Builder = Builder::overflow;
const _: fn(Builder, Lifetime) -> Builder = Builder::lifetime;
const _: fn(Builder, Recall) -> Builder = Builder::recall;
const _: fn(Builder, &str, Option<Own>) -> Builder = Builder::bundle;
const _: fn(Builder) -> Result<Compiler> = Builder::build;

const _: fn(&mut Conversation, Own) -> Result<Compiled> = Conversation::compile;
const _: fn(&mut Conversation, &str) -> String = Conversation::fallback;
const _: [fn(&Conversation, &str) -> bool; 2] = [Conversation::within_bundle, Conversation::is_recall];
const _: fn(&Conversation, &str) -> Result<Recalled> = Conversation::recall;
const _: fn(&mut Conversation, &str, bool) -> Result<Option<Compiled>> = Conversation::take_reply;
const _: fn(&mut Conversation, &str) -> Result<()> = Conversation::shown;
const _: fn(&mut Conversation, &str) -> Result<Observation> = Conversation::observe;
const _: fn(&mut Conversation, &str) -> bool = Conversation::repair;
const _: fn(&Conversation) -> String = Conversation::save;

const _: fn(&Compiled) -> &str = Compiled::body;
const _: fn(Compiled) -> String = Compiled::into_body;
const _: fn(&Compiled) -> Vec<String> = Compiled::warnings;
const _: fn(&Compiled) -> &report::Report = Compiled::report;
const _: fn(&Compiled, usize) -> Option<String> = Compiled::original;
const _: fn(&Compiled, usize) -> Option<&str> = Compiled::replacement;
const _: fn(&Compiled, usize, u32) -> Option<String> = Compiled::thumbnail;
const _: [fn(&Compiled) -> String; 2] = [Compiled::ir, Compiled::prompt];

const _: fn(&Recalled) -> &str = Recalled::text;
const _: fn(&Recalled) -> Option<String> = Recalled::image_url;
const _: fn(&Recalled) -> bool = Recalled::is_error;
const _: fn(&Recalled) -> Vec<Value> = Recalled::messages;

const _: for<'a> fn(Request<'a>, SystemTime) -> Request<'a> = |request, time| request.at(time);
const _: for<'a> fn(Request<'a>, &'a str) -> Request<'a> = |request, name| request.bundle(name);

const _: fn(Own) -> Context = Context::new;
const _: fn(Context, Piece) -> Context = Context::with;
const _: fn(&mut Context, Piece) = Context::push;
const _: fn(Context, u32) -> Context = Context::max_tokens;

type Lazy = Box<dyn FnOnce() -> String + Send>;

const _: [fn(Own) -> Piece; 3] = [Piece::system, Piece::user, Piece::assistant];
const _: [fn(&str, &str) -> Piece; 2] = [Piece::example, Piece::document];
const _: fn(&str, &[Own]) -> Piece = Piece::data;
const _: fn(&str, &[&str], &[Own]) -> Piece = Piece::table::<Own>;
const _: [fn(&str, &str, &Own) -> Piece; 2] = [Piece::tool, Piece::call];
const _: fn(&str, Own) -> Piece = Piece::result;
const _: fn(&[u8]) -> Piece = Piece::image;
const _: [fn(Piece, Lazy) -> Piece; 2] = [Piece::verbose, Piece::terse];
const _: fn(Piece, f32, Lazy) -> Piece = Piece::summary;
const _: [fn(Piece) -> Piece; 2] = [Piece::pinned, Piece::volatile];
const _: fn(Piece, &str) -> Piece = Piece::description;
const _: fn(Piece, f32) -> Piece = Piece::score;

const _: [fn(&str, &Compiler) -> Result<Recording>; 2] = [Recording::read, Recording::read_as_live];
const _: fn(&Recording) -> usize = Recording::requests;
const _: fn(&Recording, usize) -> String = Recording::request;
const _: fn(&Recording) -> &[String] = Recording::warnings;
const _: fn(&Recording) -> Format = Recording::format;
const _: fn(&Recording) -> &str = Recording::model;
const _: fn(&Recording, &Compiler, &mut dyn FnMut(usize, &Compiled)) -> Result<Outcome> =
    |recording, compiler, visit| recording.replay(compiler, visit);
const _: fn(&Recording, &Compiler, usize) -> Result<Compiled> = Recording::compile;
const _: fn(&Recording, &Compiler) -> Result<Outcome> = Recording::masked;

fields!(Outcome {
    requests: u64,
    dollars: f64,
    tokens: u64,
    cached_tokens: u64,
    recalls: u64,
    compile_seconds: f64
});
fields!(Report {
    model: String, format: Format, target: String, horizon: f64, sent: Bill, plain: Bill,
    expected_recalls: f64, expected_recall_dollars: f64, saved_dollars: f64, conversation_dollars: f64,
    conversation_plain_dollars: f64, rewrite: Option<Rewrite>, miss: Option<Miss>, passes: Vec<Pass>,
    fragments: Vec<Fragment>, warnings: Vec<String>, betas: Vec<String>,
});
fields!(Bill { tokens: u32, read: u32, written: u32, dollars: f64 });
fields!(Rewrite { from: usize, tokens_saved: u32, cached_tokens_lost: u32, sum: f64 });
fields!(Pass {
    name: String,
    rewrites: bool,
    fragments: usize,
    tokens_saved: u32,
    cached_tokens_lost: u32,
    sum: f64,
    taken: bool,
});
fields!(Fragment {
    id: String, path: String, kind: &'static str, role: &'static str, tool: Option<String>, excerpt: String,
    tokens: u32, sent_tokens: u32, rendering: String, lossy: bool, cache: &'static str, marker: bool,
    reason: String, rule: Option<String>, image: Option<Image>,
});
fields!(Image {
    description: String, score: Option<f32>, scorer: Option<String>, source: Option<String>,
    fallback: Option<String>, fate: &'static str,
});
fields!(Miss { cause: String, detail: String });
fields!(Observation { predicted: Bill, billed: Option<Bill>, miss: Option<Miss>, unbound: bool });
fields!(Difference {
    path: String,
    before: String,
    after: String,
    cached_tokens_kept: u32,
    cached_tokens_lost: u32,
    dollars: f64,
});

#[test]
fn names_and_defaults_are_as_released() {
    let formats = [
        (Format::Anthropic, "anthropic"),
        (Format::OpenAiChat, "openai-chat"),
        (Format::OpenAiResponses, "openai-responses"),
        (Format::Gemini, "gemini"),
    ];
    for (format, name) in formats {
        assert_eq!((format.name(), &*format.to_string(), json!(format)), (name, name, json!(name)));
        assert_eq!(name.parse(), Ok(format));
    }
    let targets = [
        (Target::COST, "cost"),
        (Target::QUALITY, "quality"),
        (Target::SPEED, "speed"),
        (Target::NONE, "none"),
        (Target::weighted(4.0, 2.0, 1.0).unwrap(), "cost=1,speed=0.5,quality=0.25"),
    ];
    for (target, name) in targets {
        assert_eq!((&*target.to_string(), name.parse()), (name, Ok(target)));
    }
    assert_eq!(json!([Lifetime::Short, Lifetime::Long]), json!(["short", "long"]));
    assert_eq!((Target::COST, Recall::Auto, Overflow::Refuse), Default::default());
    const { assert!(MAX_REQUEST_BYTES >= 256 << 20) };
}

#[cfg(feature = "scorers")]
mod with_scorers {
    use std::path::{Path, PathBuf};
    use std::time::Duration;

    use tersec::bench::{ImageOutcome, LiveOutcome, Relevance, Trial};
    use tersec::rules::{Suggestion, suggest};
    use tersec::{Check, Choice, Record, Scored, Scorers, Sidecar, Summary};

    use super::*;

    impl AsRef<Path> for Own {
        fn as_ref(&self) -> &Path {
            Path::new("")
        }
    }

    implement!([Send + Sync + Unpin + 'static] Scorers, Relevance, Trial);
    implement!([Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + Debug + 'static] Check, Choice,
        Record, Scored, Sidecar, Summary, ImageOutcome, LiveOutcome, Suggestion);
    implement!([Clone] Scorers);
    implement!([Copy + Eq] Check, Summary);
    implement!([PartialEq] Record);
    implement!([Default] Scorers, Summary, Trial, LiveOutcome);
    implement!([Serialize] Summary, ImageOutcome, LiveOutcome, Suggestion);
    implement!([Serialize + DeserializeOwned] Check, Record);

    const _: fn(Builder, Scorers) -> Builder = Builder::scorers;
    const _: fn(&Compiler, Own) -> Result<Choice> = Compiler::choose_bundle;
    const _: fn(&Compiler, Own, &[(&str, &str)]) -> Result<Choice> = Compiler::route;
    const _: fn(&mut Conversation) -> Vec<Record> = Conversation::take_records;
    const _: fn(&Conversation) -> u64 = Conversation::evaluations_avoided;
    const _: fn(&mut Conversation) -> bool = Conversation::wait_for_sidecar;

    const _: fn() -> Scorers = Scorers::new;
    const _: fn(Scorers, Own) -> Scorers = Scorers::models;
    #[cfg(feature = "rust-bert")]
    const _: fn(Scorers) -> Scorers = Scorers::rust_bert;
    const _: fn(Scorers, Sidecar) -> Scorers = Scorers::sidecar;
    const _: fn(Scorers, bool) -> Scorers = Scorers::judge_each_turn;
    const _: fn(&Scorers, bool, &mut dyn FnMut(&str, u64, Option<u64>)) -> Result<PathBuf> =
        |scorers, all, progress| scorers.pull(all, progress);
    const _: fn(&Scorers, &str, &str, &str) -> Result<Scored> = Scorers::score;

    const _: [fn(&str, &str) -> Sidecar; 2] = [Sidecar::anthropic, Sidecar::openai];
    const _: fn(Sidecar, &str) -> Sidecar = Sidecar::key_variable;
    const _: fn(Sidecar, Duration) -> Sidecar = Sidecar::timeout;

    const _: fn(&str) -> Result<Vec<Record>> = Record::read_lines;
    const _: fn(&[Record]) -> Summary = Summary::of;
    const _: fn(&Compiler, &str, &[Recording], &[Record]) -> Result<Suggestion> = suggest;

    const _: fn(&str) -> Result<Relevance> = Relevance::read;
    const _: fn(&Relevance, &Scorers) -> ImageOutcome = Relevance::scored;
    const _: fn(&Relevance) -> Vec<ImageOutcome> = Relevance::baselines;
    const _: fn(&mut Trial, &Recording, &Compiler, usize) -> Result<()> = Trial::sample;
    const _: fn(&Trial) -> usize = Trial::requests;
    const _: fn(&Trial) -> f64 = Trial::dollars;
    const _: fn(&Trial, &str) -> Result<LiveOutcome> = Trial::send;

    fields!(Choice { chosen: Option<String>, record: Record });
    fields!(Scored { value: f64, fallback: Option<String> });
    fields!(Record {
        purpose: String, candidates: Vec<String>, check: Check, chosen: Vec<String>,
        succeeded: Option<bool>,
    });
    fields!(Summary {
        never_asked: usize,
        followed: usize,
        model_successes: usize,
        abstained: usize,
        refused: usize,
        fallback_successes: usize,
        recalls: usize,
    });
    fields!(Suggestion {
        rules: String,
        drafted: bool,
        tallied: usize,
        replayed: usize,
        before: Outcome,
        after: Outcome
    });
    fields!(ImageOutcome {
        name: &'static str, recall: f64, sent: f64, millis: f64, fallback: Option<String>,
        decisions: Vec<Vec<Vec<String>>>,
    });
    fields!(LiveOutcome {
        plain: Vec<Bill>, compiled: Vec<Bill>, plain_seconds: f64, compiled_seconds: f64, same_tool: usize,
        same_arguments: usize,
    });

    #[test]
    fn checks_keep_their_stored_names() {
        use Check::{Abstained, Expired, Failed, NeverAsked, Passed, Stale, UnknownId};
        let names = json!(["passed", "never_asked", "failed", "abstained", "unknown_id", "stale", "expired"]);
        let checks = [Passed, NeverAsked, Failed, Abstained, UnknownId, Stale, Expired];
        assert_eq!(json!(checks), names);
        assert_eq!(serde_json::from_value::<[Check; 7]>(names).unwrap(), checks);
    }
}
