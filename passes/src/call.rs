//! What a call does, as far as its tool's name and its arguments tell.

use heck::ToSnakeCase;
use tersec_ir::Digest;

use crate::text::{lines, note, pattern};
use crate::value::Value;

const COMMAND_KEYS: [&str; 5] = ["command", "commands", "cmd", "script", "code"];
const PATH_WORDS: [&str; 8] = ["path", "paths", "file", "files", "filename", "filenames", "filepath", "dir"];
const SHELL_WORDS: [&str; 6] = ["bash", "shell", "exec", "terminal", "stdin", "wait"];
const SEARCH_WORDS: [&str; 8] = ["grep", "glob", "search", "find", "ls", "list", "pattern", "query"];
const CONTENT_WORDS: [&str; 7] = ["content", "contents", "text", "new", "edits", "patch", "diff"];
const READERS: [&str; 8] = ["cat", "sed", "nl", "head", "tail", "bat", "type", "Get-Content"];
const SEARCHERS: [&str; 7] = ["grep", "rg", "ag", "find", "fd", "ls", "tree"];
/// Programs that say nothing of what a command is for.
const HELPERS: [&str; 7] = ["cd", "echo", "printf", "pwd", "wc", "sort", "true"];
/// The bytes of a command or an argument that name a call.
const LONGEST_NAME: usize = 48;

/// What a call was made for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Activity {
    Read,
    Search,
    Write,
    /// A command that is neither of the first two.
    Run,
    #[default]
    Other,
}

#[derive(Debug, Default)]
pub(crate) struct Call {
    /// Its tool's name in lower case, with `_` between the words.
    tool: String,
    pub activity: Activity,
    /// What it hands to a shell or an interpreter.
    pub command: Option<String>,
    /// The files and folders that it names, the surest first.
    pub paths: Vec<String>,
    /// Words from its arguments by which a reader can tell it from others.
    pub name: String,
    /// Equal for calls that do the same again.
    pub identity: Digest,
    /// It writes a whole file anew.
    pub overwrites: bool,
}

impl Call {
    pub fn read(tool: &str, arguments: &str) -> Self {
        let mut call = Self { tool: tool.to_snake_case(), ..Self::default() };
        let arguments = if lines::is_readable(arguments) { arguments } else { "" };
        let value = Value::json(arguments).unwrap_or(Value::Text(arguments.into()));
        let strings: Vec<_> = value.strings().map(|(key, text)| (key.to_snake_case(), text)).collect();
        let has_key = |words: &[&str]| strings.iter().any(|(key, _)| has_word(key, words));

        let is_path = |(key, text): &&(String, &str)| {
            key.rsplit('_').next().is_some_and(|word| PATH_WORDS.contains(&word))
                && !text.is_empty()
                && !text.contains('\n')
        };
        call.paths = strings.iter().filter(is_path).map(|(_, path)| path.to_string()).collect();
        let is_shell = call.is_named(&SHELL_WORDS);
        let words = strings
            .iter()
            .filter(|(key, _)| COMMAND_KEYS.contains(&&**key) || is_shell && ["", "input"].contains(&&**key));
        let command = words.map(|(_, text)| *text).collect::<Vec<_>>().join(" ");
        let patched = strings.iter().flat_map(|(_, text)| patched_files(text));
        let patched: Vec<_> = patched.map(str::to_owned).collect();

        // Beside a path, a command of one word is an editor's verb.
        call.activity = if !patched.is_empty() {
            call.paths.extend(patched);
            Activity::Write
        } else if !command.is_empty() && (call.paths.is_empty() || command.contains(' ')) {
            call.paths.extend(
                command
                    .split(|c: char| c.is_whitespace() || "'\"`;|&<>()=,".contains(c))
                    .filter(|word| is_file_name(word))
                    .map(str::to_owned),
            );
            activity_of(call.command.insert(command))
        } else if is_shell {
            Activity::Run
        } else if !call.paths.is_empty() && has_key(&CONTENT_WORDS) {
            call.overwrites =
                !has_key(&["old", "new", "edits", "patch", "diff"]) && !call.is_named(&["append", "insert"]);
            Activity::Write
        } else if call.is_named(&SEARCH_WORDS) || has_key(&SEARCH_WORDS) {
            Activity::Search
        } else {
            call.paths.extend(
                strings
                    .iter()
                    .filter(|pair| !is_path(pair) && is_file_name(pair.1))
                    .map(|(_, name)| name.to_string()),
            );
            if call.paths.is_empty() { Activity::Other } else { Activity::Read }
        };

        let file = call.file().map(file_name).filter(|_| call.command.is_none());
        let strings = || strings.iter().filter(|(_, text)| !text.trim().is_empty());
        // Of a command in parts, such as `bash`, `-c` and a script, the last says most.
        let command = strings().rfind(|(key, _)| call.command.is_some() && COMMAND_KEYS.contains(&&**key));
        let said = file.or(command.or(strings().next()).map(|(_, text)| *text));
        call.name = note::opening_words(said.unwrap_or_default(), LONGEST_NAME).to_owned();
        call.identity = Digest::of(tool).and(call.command.as_deref().unwrap_or(arguments));
        call
    }

    /// Whether its tool's name has one of `words` in it.
    pub fn is_named(&self, words: &[&str]) -> bool {
        has_word(&self.tool, words)
    }

    /// The file that it reads or writes.
    pub fn file(&self) -> Option<&str> {
        self.paths
            .first()
            .filter(|_| matches!(self.activity, Activity::Read | Activity::Write))
            .map(String::as_str)
    }

    /// Whether a part of its command prints a file.
    pub fn prints_file(&self) -> bool {
        let prints =
            pattern!(r#"(^|[;&\n"'(]|\|\||\\n|-l?c )\s*(cat|sed|nl|head|tail|bat|Get-Content|git show) "#);
        self.command.as_ref().is_some_and(|command| prints.is_match(command))
    }

    /// Whether the numbers at the start of its result's lines can only be line numbers.
    pub fn lists_file(&self) -> bool {
        let is_table = |path: &str| pattern!(r"(?i)\.(tsv|tab|csv|txt|dat|log|out)$").is_match(path);
        self.command.is_none()
            && self.file().is_some_and(|path| file_name(path).contains('.') && !is_table(path))
    }
}

/// The file or folder that a call's arguments name.
pub fn path_in(arguments: &str) -> Option<String> {
    Some(Call::read("", arguments)).filter(|call| call.command.is_none())?.paths.into_iter().next()
}

/// The strings in a text that is JSON, each with its key, or else the text itself.
pub fn strings_in(text: &str) -> Vec<(String, String)> {
    match lines::is_readable(text).then(|| Value::json(text)).flatten() {
        Some(value) => value.unnested().strings().map(|(key, text)| (key.into(), text.into())).collect(),
        None => vec![(String::new(), text.to_owned())],
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.trim_end_matches(['/', '\\']).rsplit(['/', '\\']).next().unwrap_or(path)
}

fn has_word(snake_case: &str, words: &[&str]) -> bool {
    snake_case.split('_').any(|word| words.contains(&word))
}

fn is_file_name(word: &str) -> bool {
    word.len() < 300
        && word.contains('.')
        && pattern!(r"^([A-Za-z]:)?[^\s:@*]*\.[A-Za-z][A-Za-z0-9]{0,11}$").is_match(word)
}

fn patched_files(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.contains("*** Begin Patch").then(|| text.lines()).into_iter().flatten();
    lines.filter_map(|line| Some(line.strip_prefix("*** ")?.split_once(" File: ")?.1))
}

/// The first program of each pipeline in a command.
fn programs(command: &str) -> impl Iterator<Item = &str> {
    let pipelines = pattern!(r"&&|\|\||;\s|\n|^\S*sh -l?c ").split(command);
    pipelines
        .filter_map(|pipeline| pipeline.split_whitespace().next())
        .filter(|program| !HELPERS.contains(program))
}

fn activity_of(command: &str) -> Activity {
    let programs: Vec<_> = programs(command).collect();
    let writes = pattern!(r"<<|\s>>?\s*[^&\s]|sed -i").is_match(command);
    if writes || programs.is_empty() {
        Activity::Run
    } else if programs.iter().all(|program| READERS.contains(program)) {
        Activity::Read
    } else if programs.iter().all(|program| READERS.contains(program) || SEARCHERS.contains(program)) {
        Activity::Search
    } else {
        Activity::Run
    }
}
