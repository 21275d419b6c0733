//! Decides which tools a starter policy withholds. A server's hints can withhold a tool, but never grant
//! one.

use serde_json::Value;

use super::{is_one_of, members, text, words};

const READS: &str = "get list read search find describe show view count lookup stat status diff log";
const WRITES: &str = "and or then write create update delete remove set put add edit move rename send drop reset \
    clear purge kill push upload install apply replace cancel approve pay toggle trigger start stop restart \
    destroy erase wipe modify save insert mark login logout revoke unsubscribe";
const RUNS: &str = "run exec execute eval evaluate shell bash command cmd script sql spawn invoke";
const FETCHES: &str = "fetch url urls uri uris href http web webpage website browse browser download crawl scrape proxy webhook";
const REVEALS: &str = "env environ environment printenv dump secret secrets credential credentials password \
    passwords token tokens key keys apikey cookie cookies config configuration settings";
/// These are risky in an argument's name, in addition to `RUNS` and `FETCHES`.
const ADDRESSES: &str = "host hostname endpoint link";

/// The reason to withhold an MCP tool, if there is one. `common_prefix` is the first word that all the
/// tools of its server share, such as `git` in `git_log`.
pub(super) fn of_mcp_tool(name: &str, common_prefix: Option<&str>, definition: &Value) -> Option<String> {
    let hint = |key: &str| definition.get("annotations")?.get(key)?.as_bool();
    if hint("readOnlyHint") == Some(false) || hint("destructiveHint") == Some(true) {
        return Some("its server says that it changes things".to_owned());
    }
    if hint("openWorldHint") == Some(true) {
        return Some("its server says that it reaches the outside world".to_owned());
    }
    of_name_and_schema(name, definition.get("inputSchema").unwrap_or(&Value::Null)).or_else(|| {
        let leading = if common_prefix.is_some() { 2 } else { 1 };
        let reads = words(name).iter().take(leading).any(|word| is_one_of(word, READS));
        (!reads).then(|| "its name does not say that it only reads".to_owned())
    })
}

/// The risk that a tool's name or arguments suggest, whatever the tool claims about itself.
pub(super) fn of_name_and_schema(name: &str, schema: &Value) -> Option<String> {
    let kinds = [
        (WRITES, "change things"),
        (RUNS, "run things"),
        (FETCHES, "fetch URLs"),
        (REVEALS, "reveal secrets"),
    ];
    let named = kinds.iter().find(|(list, _)| has_word(name, list));
    named.map(|(_, harm)| format!("by its name it may {harm}")).or_else(|| {
        risky_argument(schema)
            .map(|name| format!("its argument `{name}` may be an address or something to run"))
    })
}

fn has_word(name: &str, list: &str) -> bool {
    words(name).iter().any(|word| is_one_of(word, list))
}

/// Searches the schema at every depth.
fn risky_argument(schema: &Value) -> Option<&String> {
    let own = members(schema.get("properties")).find(|(name, property)| {
        [RUNS, FETCHES, ADDRESSES].iter().any(|list| has_word(name, list))
            || text(property, "format").is_some_and(|format| has_word(format, FETCHES))
    });
    let mut nested = members(Some(schema)).map(|(_, inner)| inner).chain(super::items(Some(schema)));
    own.map(|(name, _)| name).or_else(|| nested.find_map(risky_argument))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_reading_name_that_nothing_contradicts_is_granted() {
        let trusting = json!({"annotations": {"readOnlyHint": true}});
        for name in ["read_file", "listIssues", "get-sum"] {
            assert_eq!(of_mcp_tool(name, None, &json!({})), None, "{name}");
        }
        assert_eq!(of_mcp_tool("git_log", Some("git"), &json!({})), None);
        for name in
            ["transfer", "shred_list", "get-env", "getURL", "read_and_burn", "find_replace", "list_secrets"]
        {
            assert!(of_mcp_tool(name, None, &trusting).is_some(), "{name}");
        }
        for definition in [
            json!({"annotations": {"readOnlyHint": false}}),
            json!({"annotations": {"readOnlyHint": true, "openWorldHint": true}}),
            json!({"inputSchema": {"properties": {"options": {"properties": {"imageUrl": {}}}}}}),
            json!({"inputSchema": {"properties": {"source": {"format": "uri"}}}}),
        ] {
            assert!(of_mcp_tool("read_page", None, &definition).is_some(), "{definition}");
        }
    }
}
