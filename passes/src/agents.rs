//! What is known of agents' tools and wrappers: `agents.toml`, with any file of the user's laid over it.
//!
//! The rest of this crate asks here, and names no agent and no tool.

use std::collections::BTreeMap;
use std::ops::{Deref, Range};
use std::sync::{Arc, LazyLock};

use heck::ToSnakeCase;
use regex::bytes::{Regex, RegexBuilder};
use tersec_ir::{Digest, Error, ErrorKind, Result, read_tables};

static BUILT_IN: LazyLock<Agents> = LazyLock::new(|| {
    Agents::lay_over(Tables::new(), include_str!("agents.toml")).expect("the built-in file is valid")
});

/// The lists of each agent, by their keys.
type Tables = BTreeMap<String, BTreeMap<String, Vec<String>>>;

/// The shapes of all known agents together. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Agents(Arc<Shapes>);

/// The keys of an agents file, each with the entries of every table. `agents.toml` says what they mean.
#[derive(Debug)]
pub struct Shapes {
    tables: Tables,

    pub(crate) shell_tools: Names,
    pub(crate) script_tools: Names,
    pub(crate) search_tools: Names,
    pub(crate) file_tools: Names,
    pub(crate) append_tools: Names,
    pub(crate) subagent_tools: Names,
    pub(crate) question_tools: Names,
    pub(crate) instruction_tools: Names,
    pub(crate) plan_tools: Names,
    pub(crate) work_list_tools: Names,
    pub(crate) work_item_tools: Names,
    pub(crate) core_tools: Names,
    pub(crate) loader_tools: Names,
    pub(crate) server_tools: Pattern,

    pub(crate) command_keys: Names,
    pub(crate) path_keys: Names,
    pub(crate) search_keys: Names,
    pub(crate) content_keys: Names,
    pub(crate) edit_keys: Names,
    pub(crate) old_text_keys: Names,
    pub(crate) new_text_keys: Names,
    pub(crate) idle_keys: Names,
    pub(crate) output_keys: Names,
    pub(crate) status_keys: Names,
    pub(crate) item_id_keys: Names,
    pub(crate) item_text_keys: Names,
    pub(crate) item_state_keys: Names,
    pub(crate) closed_states: Names,

    pub(crate) script_calls: Pattern,
    pub(crate) patched_files: Pattern,
    pub(crate) instruction_files: Pattern,
    pub(crate) plan_files: Pattern,

    pub(crate) headers: Pattern,
    pub(crate) trailers: Pattern,
    pub(crate) added: Pattern,
    pub(crate) user_words: Pattern,
    pub(crate) notices: Pattern,
    pub(crate) exit_codes: Pattern,
    pub(crate) failures: Pattern,
    pub(crate) points_back: Pattern,
    pub(crate) approvals: Pattern,
    pub(crate) item_ids: Pattern,
    pub(crate) tool_definitions: Pattern,

    pub(crate) summary_requests: Pattern,
}

impl Agents {
    /// These agents with a TOML file laid over them. A table that is known already has the given keys replaced.
    pub fn with(&self, toml: &str) -> Result<Self> {
        Self::lay_over(self.tables.clone(), toml)
    }

    /// Equal for agents that are read alike.
    pub fn digest(&self) -> Digest {
        Digest::of(serde_json::json!(self.tables).to_string())
    }

    /// Whether a message asks the model for the summary that will replace the history.
    pub fn asks_for_summary(&self, message: &str) -> bool {
        self.summary_requests.is_in(message)
    }

    fn lay_over(mut tables: Tables, toml: &str) -> Result<Self> {
        for (agent, lists) in read_tables::<BTreeMap<String, Vec<String>>>(toml)? {
            tables.entry(agent).or_default().extend(lists);
        }
        Ok(Self(Arc::new(Shapes::gather(tables)?)))
    }
}

impl Default for Agents {
    fn default() -> Self {
        BUILT_IN.clone()
    }
}

impl Deref for Agents {
    type Target = Shapes;
    fn deref(&self) -> &Shapes {
        &self.0
    }
}

impl Shapes {
    fn gather(tables: Tables) -> Result<Self> {
        let mut unread = Unread { tables: tables.clone(), keys: Vec::new() };
        let shapes = Self {
            tables,
            shell_tools: unread.names("shell_tools"),
            script_tools: unread.names("script_tools"),
            search_tools: unread.names("search_tools"),
            file_tools: unread.names("file_tools"),
            append_tools: unread.names("append_tools"),
            subagent_tools: unread.names("subagent_tools"),
            question_tools: unread.names("question_tools"),
            instruction_tools: unread.names("instruction_tools"),
            plan_tools: unread.names("plan_tools"),
            work_list_tools: unread.names("work_list_tools"),
            work_item_tools: unread.names("work_item_tools"),
            core_tools: unread.names("core_tools"),
            loader_tools: unread.names("loader_tools"),
            server_tools: unread.pattern("server_tools")?,
            command_keys: unread.names("command_keys"),
            path_keys: unread.names("path_keys"),
            search_keys: unread.names("search_keys"),
            content_keys: unread.names("content_keys"),
            edit_keys: unread.names("edit_keys"),
            old_text_keys: unread.names("old_text_keys"),
            new_text_keys: unread.names("new_text_keys"),
            idle_keys: unread.names("idle_keys"),
            output_keys: unread.names("output_keys"),
            status_keys: unread.names("status_keys"),
            item_id_keys: unread.names("item_id_keys"),
            item_text_keys: unread.names("item_text_keys"),
            item_state_keys: unread.names("item_state_keys"),
            closed_states: unread.names("closed_states"),
            script_calls: unread.pattern("script_calls")?,
            patched_files: unread.pattern("patched_files")?,
            instruction_files: unread.pattern("instruction_files")?,
            plan_files: unread.pattern("plan_files")?,
            headers: unread.pattern_between(r"\A\s*", "headers", "")?,
            trailers: unread.pattern_between("", "trailers", r"\s*\z")?,
            added: unread.pattern("added")?,
            user_words: unread.pattern("user_words")?,
            notices: unread.pattern("notices")?,
            exit_codes: unread.pattern("exit_codes")?,
            failures: unread.pattern("failures")?,
            points_back: unread.pattern("points_back")?,
            approvals: unread.pattern("approvals")?,
            item_ids: unread.pattern("item_ids")?,
            tool_definitions: unread.pattern("tool_definitions")?,
            summary_requests: unread.pattern("summary_requests")?,
        };
        unread.refuse_rest()?;
        Ok(shapes)
    }
}

/// Names of tools or keys. They are compared by their words, so `exit_plan` is in `ExitPlanMode`.
#[derive(Debug)]
pub(crate) struct Names(Vec<String>);

impl Names {
    /// Whether `name`, in snake case, is one of these.
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|own| own == name)
    }

    /// Whether one of these stands as whole words in `name`, which is in snake case.
    pub fn is_in(&self, name: &str) -> bool {
        let stands_in = |own: &String| {
            name.match_indices(own.as_str()).any(|(start, _)| {
                let rest = &name[start + own.len()..];
                (start == 0 || name[..start].ends_with('_')) && (rest.is_empty() || rest.starts_with('_'))
            })
        };
        self.0.iter().any(stands_in)
    }
}

/// Regular expressions, any of which may match. Their classes are ASCII, which keeps them quick to build and to run.
#[derive(Debug)]
pub(crate) struct Pattern(Regex);

impl Pattern {
    pub fn is_in(&self, text: &str) -> bool {
        self.0.is_match(text.as_bytes())
    }

    /// Where it matches, in order. Empty matches are left out.
    pub fn spans<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        let matches = self.0.find_iter(text.as_bytes()).filter(|found| !found.is_empty());
        matches.map(|found| whole_characters(text, found.range()))
    }

    /// For each match, where it lies and what its first group holds.
    pub fn groups<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (Range<usize>, &'a str)> + 'a {
        self.0.captures_iter(text.as_bytes()).filter_map(|found| {
            let group = found.iter().skip(1).flatten().next()?;
            let span = whole_characters(text, found.get_match().range());
            Some((span, &text[whole_characters(text, group.range())]))
        })
    }
}

/// The lists that have yet to be taken into [`Shapes`].
struct Unread {
    tables: Tables,
    /// The keys that were asked for.
    keys: Vec<&'static str>,
}

impl Unread {
    fn names(&mut self, key: &'static str) -> Names {
        Names(self.take(key).into_iter().map(|(_, name)| name.to_snake_case()).collect())
    }

    fn pattern(&mut self, key: &'static str) -> Result<Pattern> {
        self.pattern_between("", key, "")
    }

    fn pattern_between(&mut self, before: &str, key: &'static str, after: &str) -> Result<Pattern> {
        let build = |source: &str| RegexBuilder::new(source).unicode(false).build();
        let entries = self.take(key);
        let mut choices: Vec<_> = entries.iter().map(|(_, source)| format!("(?:{source})")).collect();
        if choices.is_empty() {
            choices.push(r"[^\s\S]".into());
        }
        build(&format!("{before}(?:{}){after}", choices.join("|"))).map(Pattern).map_err(|cause| {
            // The joined pattern would not tell the user which entry to mend.
            let faulty = entries.iter().find_map(|(agent, source)| Some((agent, build(source).err()?)));
            match faulty {
                Some((agent, cause)) => wrong(cause).within(format_args!("[{agent}] {key}")),
                None => wrong(cause).within(key),
            }
        })
    }

    /// The entries under `key`, each with its agent.
    fn take(&mut self, key: &'static str) -> Vec<(String, String)> {
        self.keys.push(key);
        let mut entries = Vec::new();
        for (agent, lists) in &mut self.tables {
            entries.extend(lists.remove(key).into_iter().flatten().map(|entry| (agent.clone(), entry)));
        }
        entries
    }

    fn refuse_rest(&self) -> Result<()> {
        for (agent, lists) in &self.tables {
            if let Some(key) = lists.keys().next() {
                let message = format!("there is no such key; the keys are {}", self.keys.join(", "));
                return Err(wrong(message).within(format_args!("[{agent}] {key}")));
            }
        }
        Ok(())
    }
}

fn whole_characters(text: &str, span: Range<usize>) -> Range<usize> {
    text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end)
}

fn wrong(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Settings, cause.to_string().trim_end())
}
