//! What a call does, as far as its tool's name and its arguments tell.

mod arguments;
mod change;
mod label;
mod script;
mod shell;

use heck::ToSnakeCase;
use tersec_ir::Digest;

use crate::agents::{Agents, Names};
use crate::text::{lines, note, pattern};
use crate::value::Value;
use arguments::Arguments;
pub use script::Script;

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
    /// The names, in snake case, of the tools that do its work: its own, or those that its script calls.
    tools: Vec<String>,
    /// The tools that its script calls, as they are written there, once for each call.
    pub scripted: Vec<String>,
    /// Its script may make more calls than that.
    pub may_repeat: bool,
    pub activity: Activity,
    /// What it hands to a shell or an interpreter.
    pub command: Option<String>,
    /// The files and folders that it names, the surest first.
    pub paths: Vec<String>,
    /// Words from its arguments by which a reader can tell it from others.
    pub name: String,
    /// Its arguments in short, for an index.
    pub label: String,
    /// Equal for calls that do the same again.
    pub identity: Digest,
    /// It writes a whole file anew.
    pub overwrites: bool,
    /// A part of its command prints a file.
    pub prints_file: bool,
}

impl Call {
    pub fn read(tool: &str, text: &str, agents: &Agents) -> Self {
        let text = if lines::is_readable(text) { text } else { "" };
        let script = Script::read(tool, text, agents);
        let mut call = Self::default();
        let arguments = match &script {
            Some(script) => {
                call.may_repeat = script.may_repeat;
                call.scripted.clone_from(&script.tools);
                call.tools = script.tools.iter().map(|tool| tool.to_snake_case()).collect();
                Arguments::of_script(script)
            }
            None => {
                call.tools = vec![tool.to_snake_case()];
                Arguments::of_text(text)
            }
        };
        call.classify(&arguments, agents);
        call.name = call.opening_words(&arguments, agents).to_owned();
        call.label = label::of(&call, &arguments, agents);
        // A script does more than run its commands.
        let work = if script.is_some() { text } else { call.command.as_deref().unwrap_or(text) };
        call.identity = Digest::of(tool).and(work);
        call
    }

    /// Whether one of `names` is in the name of a tool that does its work.
    pub fn is_of(&self, names: &Names) -> bool {
        self.tool_among(names).is_some()
    }

    pub fn tool_among(&self, names: &Names) -> Option<&str> {
        self.tools.iter().map(String::as_str).find(|tool| names.is_in(tool))
    }

    /// The file that it reads or writes.
    pub fn file(&self) -> Option<&str> {
        match self.activity {
            Activity::Read | Activity::Write => self.paths.first().map(String::as_str),
            _ => None,
        }
    }

    /// Whether its result may hold the text of a file, which an edit would have to quote.
    pub fn shows_file(&self) -> bool {
        matches!(self.activity, Activity::Read | Activity::Write) || self.prints_file
    }

    /// Whether all of its result is what files hold, so that a word such as "error" in it reports nothing.
    pub fn only_looks(&self) -> bool {
        matches!(self.activity, Activity::Read | Activity::Search)
            || self.command.as_deref().is_some_and(shell::only_looks)
    }

    /// Whether the numbers at the start of its result's lines can only be line numbers.
    pub fn lists_file(&self) -> bool {
        let is_table = |path: &str| pattern!(r"(?i)\.(tsv|tab|csv|txt|dat|log|out)$").is_match(path);
        self.command.is_none()
            && self.file().is_some_and(|path| file_name(path).contains('.') && !is_table(path))
    }

    /// Finds its activity, with the command and the paths that this rests on.
    fn classify(&mut self, arguments: &Arguments, agents: &Agents) {
        self.paths = arguments.paths(agents).map(str::to_owned).collect();
        let is_shell = self.is_of(&agents.shell_tools);
        let command = arguments.command(is_shell, agents);
        let patched = arguments.patched_files(agents);
        let is_edit = arguments.has_key(&agents.edit_keys);

        // Beside a path, a command of one word is an editor's verb.
        let has_command = !command.is_empty() && (self.paths.is_empty() || command.contains(' '));
        // The command of a patch is only the patch, unless a script runs one beside it.
        let is_patch = !patched.is_empty() && (self.scripted.is_empty() || !has_command);
        self.paths.extend(patched);
        self.activity = if is_patch {
            Activity::Write
        } else if has_command {
            self.paths.extend(shell::words(&command).filter(|word| is_file_name(word)).map(str::to_owned));
            self.prints_file = shell::prints_file(&command);
            let only_runs_commands = self.tools.iter().all(|tool| agents.shell_tools.is_in(tool));
            let activity = if self.scripted.is_empty() || only_runs_commands {
                shell::activity(&command)
            } else {
                Activity::Run
            };
            self.command = Some(command);
            activity
        } else if is_shell {
            // A script may put its commands together as it runs.
            self.prints_file = arguments.source().is_some_and(shell::prints_file);
            Activity::Run
        } else if !self.paths.is_empty() && (is_edit || arguments.has_key(&agents.content_keys)) {
            self.overwrites = !is_edit && !self.is_of(&agents.append_tools);
            Activity::Write
        } else if self.is_of(&agents.search_tools) || arguments.has_key(&agents.search_keys) {
            Activity::Search
        } else {
            for (_, text) in arguments.strings() {
                if is_file_name(text) && !self.paths.iter().any(|path| path == text) {
                    self.paths.push(text.to_owned());
                }
            }
            if self.paths.is_empty() { Activity::Other } else { Activity::Read }
        };
    }

    fn opening_words<'a>(&'a self, arguments: &'a Arguments, agents: &Agents) -> &'a str {
        let mut strings = arguments.strings().filter(|(_, text)| !text.trim().is_empty());
        let first = strings.clone().next().map(|(_, text)| text);
        let telling = match self.command {
            // Of a command in parts, such as `bash`, `-c` and a script, the last says most.
            Some(_) => strings.rfind(|(key, _)| agents.command_keys.has(key)).map(|(_, text)| text),
            None => self.file().map(file_name),
        };
        note::opening_words(telling.or(first).unwrap_or_default(), LONGEST_NAME)
    }
}

/// The file or folder that a call's arguments name.
pub fn path_in(arguments: &str) -> Option<String> {
    let call = Call::read("", arguments, &Agents::default());
    match call.command {
        Some(_) => None,
        None => call.paths.into_iter().next(),
    }
}

/// The strings in a text that is data, each with its key, or else the text itself.
pub fn strings_in(text: &str) -> Vec<(String, String)> {
    match Value::of_any_notation(text) {
        Some(value) => value.unnested().strings().map(|(key, text)| (key.into(), text.into())).collect(),
        None => vec![(String::new(), text.to_owned())],
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.trim_end_matches(['/', '\\']).rsplit(['/', '\\']).next().unwrap_or(path)
}

fn is_file_name(word: &str) -> bool {
    word.len() < 300
        && word.contains('.')
        && pattern!(r"^([A-Za-z]:)?[^\s:@*]*\.[A-Za-z][A-Za-z0-9]{0,11}$").is_match(word)
}
