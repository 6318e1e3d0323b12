//! Where coding agents keep their sessions.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

#[derive(Args, Clone, Default)]
#[group(id = "sessions")]
pub struct Agents {
    /// Read your own Claude Code transcripts
    #[arg(long)]
    claude_code: bool,
    /// Read your own Codex sessions
    #[arg(long)]
    codex: bool,
    /// Read your own Gemini CLI sessions
    #[arg(long)]
    gemini: bool,
    /// Read your own opencode sessions
    #[arg(long)]
    opencode: bool,
    /// Read your own pi sessions
    #[arg(long)]
    pi: bool,
}

impl Agents {
    /// The files and folders that hold the sessions of the agents named.
    pub fn places(&self) -> Result<Vec<PathBuf>> {
        let mut places = Vec::new();
        if self.claude_code {
            places.extend(find("CLAUDE_CONFIG_DIR", ".claude", &["projects"])?);
        }
        if self.codex {
            places.extend(find("CODEX_HOME", ".codex", &["archived_sessions", "sessions"])?);
        }
        if self.gemini {
            // Each project has a folder there, in which the sessions stand beside other logs.
            for projects in find("GEMINI_CLI_HOME", "", &[".gemini/tmp"])? {
                let chats = projects.read_dir()?.flatten().map(|project| project.path().join("chats"));
                let mut chats: Vec<_> = chats.filter(|chats| chats.is_dir()).collect();
                chats.sort();
                places.extend(chats);
            }
        }
        if self.opencode {
            places.extend(find("XDG_DATA_HOME", ".local/share", &["opencode/opencode.db"])?);
        }
        if self.pi {
            places.extend(find("PI_CODING_AGENT_DIR", ".pi/agent", &["sessions"])?);
        }
        Ok(places)
    }
}

/// Those of `names` that exist in an agent's folder. That is named by `variable`, or else in the user's home.
fn find(variable: &str, in_home: &str, names: &[&str]) -> Result<Vec<PathBuf>> {
    let named = std::env::var_os(variable).map(PathBuf::from);
    let folder = named.or(dirs::home_dir().map(|home| home.join(in_home))).unwrap_or_default();
    let found: Vec<_> = names.iter().map(|name| folder.join(name)).filter(|place| place.exists()).collect();
    ensure!(
        !found.is_empty(),
        "there are no sessions in {}; set {variable} if they are elsewhere",
        folder.join(names[names.len() - 1]).display()
    );
    Ok(found)
}
