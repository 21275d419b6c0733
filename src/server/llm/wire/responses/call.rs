//! The items of a response that the client would run, and the items that answer them.

use serde_json::{Value, json};
use taskgate_core::ParseError;

use crate::server::llm::reply::ProposedCall;
use crate::server::llm::wire::arguments::{
    ArgumentText, free_text_arguments, or_unnamed, proposed_call, qualified_name, rebuild,
};
use crate::server::llm::wire::json::{field, list, member, merge, pick, set, text};

const VIDEO_ARGUMENTS: &str = "file_id video_id start_seconds end_seconds modalities frames compression";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CallItemKind {
    Function,
    Custom,
    Computer,
    LocalShell,
    Shell,
    ApplyPatch,
    ToolSearch,
    Video,
}

impl CallItemKind {
    pub(super) fn from_type(item_type: &str) -> Option<Self> {
        Some(match item_type {
            "function_call" => Self::Function,
            "custom_tool_call" => Self::Custom,
            "computer_call" => Self::Computer,
            "local_shell_call" => Self::LocalShell,
            "shell_call" => Self::Shell,
            "apply_patch_call" => Self::ApplyPatch,
            "tool_search_call" => Self::ToolSearch,
            "video_read_call" | "video_metadata_call" => Self::Video,
            _ => return None,
        })
    }

    fn arguments_key(self, call: &Value) -> &'static str {
        match self {
            Self::Function | Self::ToolSearch => "arguments",
            Self::Computer if field(call, "action").is_none() && !list(call, "actions").is_empty() => {
                "actions"
            }
            Self::ApplyPatch => "operation",
            _ => "action",
        }
    }

    pub(super) fn proposed(self, call: &Value, max_depth: usize) -> ProposedCall {
        let action = match self {
            Self::Function | Self::Custom => qualified_name(call, "namespace"),
            _ => text(call, "type").trim_end_matches("_call").to_owned(),
        };
        let given = match (self, self.arguments_key(call)) {
            (Self::Function, key) => Some(member(call, key).clone()),
            (Self::Custom, _) => field(call, "input").filter(|input| input.is_string()).cloned(),
            (Self::Video, _) => Some(pick(call, VIDEO_ARGUMENTS)),
            (_, "actions") => Some(json!({ "value": call.get("actions") })),
            (_, key) => field(call, key).cloned(),
        };
        let args =
            given.ok_or_else(|| ParseError::malformed("it has no arguments")).and_then(|given| match self {
                Self::Custom => free_text_arguments(given.as_str().unwrap_or_default()),
                _ => ArgumentText::of(&given).parse(max_depth),
            });
        proposed_call(text(call, "call_id"), action, args)
    }

    /// Builds the call's item with the given id and arguments.
    pub(super) fn build_call(self, call: &Value, id: &str, args: Value) -> Value {
        let mut item = pick(call, "type id");
        set(&mut item, "call_id", id);
        if field(call, "status").is_some() {
            set(&mut item, "status", "completed");
        }
        match self {
            Self::Function | Self::Custom => {
                set(&mut item, "name", or_unnamed(text(call, "name")));
                if !text(call, "namespace").is_empty() {
                    merge(&mut item, pick(call, "namespace"));
                }
            }
            Self::ToolSearch | Self::Video => set(&mut item, "execution", "client"),
            Self::Shell if field(call, "environment").is_some() => {
                set(&mut item, "environment", json!({ "type": "local" }))
            }
            _ => {}
        }
        match (self, self.arguments_key(call)) {
            (Self::Function, key) => set(&mut item, key, args.to_string()),
            (Self::Custom, _) => set(&mut item, "input", text(&args, "value")),
            (Self::Video, _) => merge(&mut item, args),
            (_, "actions") => set(&mut item, "actions", list(&args, "value")),
            (_, key) => set(&mut item, key, args),
        }
        // The arguments of a video call are its own fields, so an unknown one could be an argument too.
        if self == Self::Video { rebuild(&pick(call, "caller"), item) } else { rebuild(call, item) }
    }

    /// The field that holds a call's streamed arguments.
    pub(super) fn streamed_key(self) -> Option<&'static str> {
        match self {
            Self::Function => Some("arguments"),
            Self::Custom => Some("input"),
            _ => None,
        }
    }

    /// Builds the input item that answers a call with a text. Returns `None` if its output cannot be text.
    pub(super) fn build_output(self, call: &Value, id: &str, output: &str) -> Option<Value> {
        let mut item =
            json!({ "type": format!("{}_output", text(call, "type")), "call_id": id, "output": output });
        match self {
            Self::Function | Self::Custom => {}
            Self::LocalShell => set(&mut item, "id", id),
            Self::ApplyPatch => set(&mut item, "status", "failed"),
            Self::Shell => {
                let outcome = json!({ "type": "exit", "exit_code": 126 });
                set(&mut item, "output", json!([{ "stdout": "", "stderr": output, "outcome": outcome }]));
            }
            Self::Computer | Self::ToolSearch | Self::Video => return None,
        }
        if field(call, "caller").is_some() {
            merge(&mut item, pick(call, "caller"));
        }
        Some(item)
    }
}

/// Returns the id of the call that an input item answers.
pub(crate) fn answered_id(item: &Value) -> Option<&str> {
    let call_type = text(item, "type").strip_suffix("_output")?;
    let id = field(item, "call_id").or(field(item, "id"))?.as_str();
    id.filter(|_| CallItemKind::from_type(call_type).is_some() || call_type == "tool_search")
}
