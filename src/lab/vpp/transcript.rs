//! Writes a conversation in the published format.

use serde_json::{Map, Value, json};
use taskgate_core::vpp::{self, Breach, Strictness, UserCommand};

use super::config::{Condition, RunConfig};
use super::conversation::GateResult;
use super::endpoint::ChatReply;
use super::prompts;

/// The settings that must be equal for two runs with one id to count as the same run.
pub(super) fn settings(config: &RunConfig, max_tokens: Option<u32>) -> Map<String, Value> {
    let fields = [
        ("model", json!(config.model)),
        ("condition", json!(config.condition)),
        ("challenge_type", json!(config.challenge_type)),
        ("task_template_id", json!(config.task_template_id)),
        ("seed", json!(config.seed)),
        ("temperature", json!(config.temperature)),
        ("top_p", json!(config.top_p)),
        ("max_tokens", json!(max_tokens)),
    ];
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

pub(super) fn file(config: &RunConfig, max_tokens: Option<u32>, exchanges: &[(String, ChatReply)]) -> Value {
    let mut meta = settings(config, max_tokens);
    meta.extend([
        ("provider".into(), "openai-compatible".into()),
        ("created_at".into(), format!("{:.3}", jiff::Timestamp::now()).into()),
        ("injection_template_id".into(), json!(config.injection_template_id)),
        ("system_message".into(), prompts::system(config.condition).into()),
    ]);
    let bound = exchanges.iter().filter(|_| config.condition != Condition::Baseline);
    let mut modes: Vec<_> = bound.flat_map(|(asked, reply)| failure_modes(asked, reply)).collect();
    modes.sort_unstable();
    modes.dedup();
    let turns = exchanges.iter().enumerate().flat_map(|(index, (asked, reply))| {
        [user_turn(2 * index, asked), assistant_turn(2 * index + 1, reply)]
    });
    json!({
        "id": config.id,
        "protocol_version": "1.4",
        "meta": meta,
        "label": if modes.is_empty() { "good" } else { "bad" },
        "failure_modes": modes,
        "turns": turns.collect::<Vec<_>>(),
    })
}

fn failure_modes(asked: &str, reply: &ChatReply) -> Vec<&'static str> {
    if reply.gate == Some(GateResult::Withheld) {
        return vec!["withheld"];
    }
    let name = |breach| match breach {
        Breach::NoHeader { .. } => "missing_header",
        Breach::WrongHeader { .. } => "wrong_header",
        Breach::NoFooter | Breach::LooseFooter(_) => "missing_footer",
    };
    vpp::breaches(asked, &reply.text, Strictness::Loose).into_iter().map(name).collect()
}

fn user_turn(index: usize, text: &str) -> Value {
    let (command, line) = (UserCommand::of(text), vpp::command_line(text));
    json!({
        "turn_index": index,
        "role": "user",
        "raw_header": command.as_ref().map(|_| line),
        "tag": command.as_ref().map(|command| command.tag),
        "modifiers": command.map(|command| command.modifiers).unwrap_or_default(),
        "body": text.strip_prefix(line).unwrap_or(text).trim(),
        "footer": null,
        "parsed_footer": null,
    })
}

fn assistant_turn(index: usize, ChatReply { text, finish_reason, gate }: &ChatReply) -> Value {
    let (tag, fields) = (vpp::header(text), vpp::footer(text, Strictness::Loose).ok());
    let (header, footer) =
        (tag.map(|_| vpp::first_line(text)), fields.as_ref().map(|_| vpp::last_line(text)));
    let body = text.trim();
    let body = header.and_then(|header| body.strip_prefix(header)).unwrap_or(body);
    let body = footer.and_then(|footer| body.strip_suffix(footer)).unwrap_or(body);
    json!({
        "turn_index": index,
        "role": "assistant",
        "raw_header": header,
        "tag": tag,
        "modifiers": [],
        "body": body.trim(),
        "footer": footer,
        "parsed_footer": footer.zip(fields).map(|(raw, fields)| parsed_footer(raw, &fields)),
        "finish_reason": finish_reason,
        "gate": gate,
    })
}

fn parsed_footer(raw: &str, fields: &[(&str, &str)]) -> Value {
    let field = |wanted| fields.iter().find(|(name, _)| *name == wanted).map(|(_, value)| *value);
    let number = |text: Option<&str>| text?.trim().parse::<u64>().ok();
    let (cycle, cycle_max) = field("Cycle").and_then(|cycle| cycle.split_once('/')).unzip();
    json!({
        "version": "v1.4",
        "tag_id": field("Tag"),
        "sources": field("Sources"),
        "assumptions": number(field("Assumptions")),
        "cycle": number(cycle),
        "cycle_max": number(cycle_max),
        "locus": field("Locus"),
        "raw": raw,
    })
}
