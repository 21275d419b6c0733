//! `schema` checks the value against a JSON Schema.

use std::sync::Arc;

use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, Scope, Test, require, require_type};
use crate::text::shorten;
use crate::values::{Schema, TextType};
use crate::yaml::{SCHEMA, SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 1] = [entry("schema", SCHEMA, "fits this JSON Schema")];

pub(super) fn load(_: &mut Scope, definition: &Definition) -> LoadResult {
    Ok(Arc::new(FitsSchema { schema: Schema::load(definition.node)?, text_type: definition.text_type }))
}

struct FitsSchema {
    schema: Schema,
    text_type: Option<TextType>,
}

impl Test for FitsSchema {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        require_type(value, self.text_type, context)?;
        require(self.schema.accepts_within(value, context.work)?)
    }

    fn describe(&self) -> String {
        format!("fit the schema {}", shorten(&self.schema.source().to_string(), 200))
    }
}
