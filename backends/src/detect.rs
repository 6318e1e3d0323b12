//! Tells a request's format from its shape.

use tersec_ir::{Error, ErrorKind, Result};

use crate::dialect::Sign;
use crate::document::Document;
use crate::format::Format;
use crate::json::{Json, Object};

impl Document {
    /// The format that the request is in. Plain text turns are valid in two, so `model` decides.
    pub fn format(&self, model: Option<&str>) -> Result<Format> {
        let could_hold = |format: &Format| {
            self.has(format.messages_key()) || format.facts().stand_ins.iter().any(|key| self.has(key))
        };
        let first = Format::ALL.into_iter().find(could_hold).ok_or_else(|| {
            let message = "not a request in a known format: it has no `messages`, `input` or `contents`";
            Error::new(ErrorKind::Input, message).within("$")
        })?;
        let key = first.messages_key();
        let rivals: Vec<_> = Format::ALL.into_iter().filter(|format| format.messages_key() == key).collect();
        if rivals.len() == 1 {
            return Ok(first);
        }
        Ok(self.claimant(&rivals, key, model.unwrap_or_default()).unwrap_or(first))
    }

    /// Which of `rivals`, which all keep their messages under `key`, is the first to claim a sign in the request.
    fn claimant(&self, rivals: &[Format], key: &str, model: &str) -> Option<Format> {
        let claimant = |sign: Sign| rivals.iter().copied().find(|format| format.dialect().claims(sign));
        let objects = |key| self.list(key).iter().filter_map(|unit| Json(unit).object());
        let by_blocks = |message: &Object| {
            let mut blocks = message.get("content")?.items()?.into_iter();
            blocks.find_map(|block| claimant(Sign::BlockType(block.at(&["type"])?.word()?)))
        };
        objects("tools")
            .find_map(|tool| claimant(Sign::Tool(&tool)))
            .or_else(|| {
                objects(key)
                    .find_map(|message| claimant(Sign::Message(&message)).or_else(|| by_blocks(&message)))
            })
            .or_else(|| claimant(Sign::OpeningRole(objects(key).next()?.word("role")?)))
            .or_else(|| claimant(Sign::Settings(self)))
            .or_else(|| claimant(Sign::Model(model, self)))
    }
}
