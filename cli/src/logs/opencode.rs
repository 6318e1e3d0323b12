//! opencode's database, read into the form that `opencode export` gives.

use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, OpenFlags};

const SESSIONS: &str = "SELECT id FROM session ORDER BY time_created, id";
const EXPORT: &str = "
    SELECT json_object('info', json_object('id', ?1), 'messages', json_group_array(
        json_object('info', json(message.data), 'parts', json((
            SELECT json_group_array(json(part.data) ORDER BY part.id) FROM part WHERE part.message_id = message.id
        ))) ORDER BY message.time_created, message.id
    )) FROM message WHERE message.session_id = ?1";

pub struct Database(Connection);

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?))
    }

    /// The ids of its sessions, the oldest first.
    pub fn sessions(&self) -> Result<Vec<String>> {
        Ok(self.0.prepare(SESSIONS)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub fn export(&self, session: &str) -> Result<String> {
        Ok(self.0.query_row(EXPORT, [session], |row| row.get(0))?)
    }
}
