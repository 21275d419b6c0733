use serde_json::{Value, json};

use super::*;

/// Guesses about an MCP tool. Every property is required, and `more` may hold `description` and `annotations`.
fn mcp(name: &str, properties: Value, more: Value) -> ToolGuess {
    guess(ToolName::of_mcp_tool(name, None), None, &properties, &more)
}

fn http(request: &str, name: &str, properties: Value) -> ToolGuess {
    let (method, path) = request.split_once(' ').unwrap();
    guess(ToolName::of_operation(name, method, path), Some(method), &properties, &json!({}))
}

fn guess(name: ToolName, method: Option<&str>, properties: &Value, more: &Value) -> ToolGuess {
    let required: Vec<_> = properties.as_object().unwrap().keys().collect();
    let schema = json!({"properties": properties, "required": required, "$defs": {"node": {"properties": {
        "left": {"$ref": "#/$defs/node"}, "right": {"$ref": "#/$defs/node"}}}}});
    let description = more["description"].as_str().unwrap_or_default();
    ToolGuess::new(ToolDefinition {
        name,
        description,
        schema: &schema,
        method,
        annotations: more.get("annotations"),
    })
}

fn roles(guess: &ToolGuess) -> Vec<Role> {
    guess.arguments.iter().flat_map(Argument::leaves).map(|(_, role, _)| role.clone()).collect()
}

#[test]
fn a_tool_reads_only_if_its_name_says_so_and_nothing_contradicts_it() {
    for name in ["read_file", "listIssues", "get-sum"] {
        assert_eq!(mcp(name, json!({}), json!({})).effect, Effect::Reads, "{name}");
    }
    let claims = json!({"description": "Returns a list.", "annotations": {"readOnlyHint": true}});
    for name in ["transfer", "zap", "shred_list", "get-env", "read_and_burn", "find_replace", "list_secrets"]
    {
        assert_eq!(mcp(name, json!({}), claims.clone()).effect, Effect::Unsafe, "{name}");
    }
    assert_eq!(mcp("issues_list", json!({}), claims).effect, Effect::ProbablyReads);
    assert_eq!(mcp("issues_list", json!({}), json!({})).effect, Effect::Unsafe);
    assert_eq!(mcp("log_event", json!({}), json!({})).effect, Effect::Unsafe);
    let changes = json!({"annotations": {"readOnlyHint": false}});
    assert_eq!(mcp("read_page", json!({}), changes).effect, Effect::Unsafe);
}

#[test]
fn a_read_that_reaches_outside_has_its_arguments_checked() {
    let open_world = json!({"annotations": {"readOnlyHint": true, "openWorldHint": true}});
    let search = mcp("search", json!({"query": {}, "limit": {"type": "integer"}}), open_world);
    assert_eq!((&search.effect, roles(&search)), (&Effect::ReadsOutside, vec![Role::Title, Role::Free]));
    for properties in [
        json!({"options": {"properties": {"imageUrl": {}}}}),
        json!({"source": {"format": "uri"}}),
        json!({"source": {"description": "The URL to read."}}),
    ] {
        let read = mcp("read_page", properties, json!({}));
        assert_eq!((&read.effect, roles(&read)), (&Effect::ReadsOutside, vec![Role::Url]));
        assert!(read.has_label("untrusted") && read.has_label("outbound") && !read.has_label("private"));
    }
}

#[test]
fn something_to_run_always_needs_approval() {
    for properties in [
        json!({"command": {}}),
        json!({"code": {}}),
        json!({"query": {"description": "A SELECT statement in SQL"}}),
        json!({"steps": {"type": "array", "items": {"properties": {"setupScript": {}}}}}),
    ] {
        for name in ["read_rows", "create_job"] {
            assert_eq!(
                mcp(name, properties.clone(), json!({})).effect,
                Effect::Unsafe,
                "{name} {properties}"
            );
        }
    }
    let harmless = json!({"path": {}, "dryRun": {"type": "boolean"}, "run_id": {}, "country_code": {}});
    assert_eq!(mcp("edit_file", harmless, json!({})).effect, Effect::Acts(Action::Edit));
}

#[test]
fn the_verb_and_its_noun_give_the_action() {
    let id = || json!({"id": {}});
    for (name, action) in [
        ("sendMail", Action::Send),
        ("send_money", Action::Pay),
        ("create_event", Action::Schedule),
        ("order_cancel", Action::Cancel),
        ("add_team_member", Action::Share),
        ("transfer_issue", Action::Other("transfer".into())),
    ] {
        assert_eq!(mcp(name, id(), json!({})).effect, Effect::Acts(action), "{name}");
    }
    let water = mcp("water_plant", id(), json!({"description": "Waters a plant."}));
    assert_eq!(water.effect, Effect::Acts(Action::Other("water".into())));
    assert_eq!(mcp("copy_and_send", id(), json!({})).effect, Effect::Unsafe);
    assert_eq!(http("delete /pets/{id}", "pet", id()).effect, Effect::Acts(Action::Delete));
    assert_eq!(http("delete /pets/{id}", "updatePet", id()).effect, Effect::Unsafe);
    assert_eq!(http("put /pets/{id}", "getPet", id()).effect, Effect::Unsafe);
    assert_eq!(http("get /pets/{id}/delete", "getPet", id()).effect, Effect::Unsafe);
    assert_eq!(http("post /pets/{id}/reboot", "post_pets_id_reboot", id()).effect, Effect::Unsafe);
    let pet = http("post /pets", "post_pets", id());
    assert_eq!(pet.effect, Effect::Unsafe, "the method's name is not a verb");
    assert_eq!(http("post /search", "searchPets", id()).effect, Effect::ProbablyReads);
}

#[test]
fn a_role_depends_on_the_tool() {
    let of = |name, properties| roles(&mcp(name, properties, json!({})));
    let number = json!({"type": "number"});
    assert_eq!(of("send_email", json!({"to": {}, "body": {}})), [Role::Recipient, Role::Text]);
    assert_eq!(of("send_chat", json!({"to": {}})), [Role::Person]);
    assert_eq!(of("pay", json!({"to": {}, "amount": number})), [Role::Account, Role::Amount]);
    assert_eq!(of("update_profile", json!({"email": {}, "limit": number})), [Role::Value, Role::Value]);
    assert_eq!(of("move_file", json!({"source": {}, "destination": {}})), [Role::Path, Role::NewPath]);
    let switches = json!({"id": {}, "force": {"type": "boolean"}, "mode": {"enum": ["keep", "purge"]}});
    assert_eq!(of("update_note", switches), [Role::Id("note".into()), Role::RiskySwitch, Role::Value]);
    assert!(of("create_tree", json!({"root": {"$ref": "#/$defs/node"}})).iter().all(|it| *it == Role::Value));
}

#[test]
fn a_call_with_no_named_value_is_tied_to_the_request_in_another_way() {
    assert_eq!(roles(&mcp("create_note", json!({"content": {}}), json!({}))), [Role::Title]);
    let switch = mcp("set_alarm", json!({"enabled": {"type": "boolean"}}), json!({}));
    assert_eq!(switch.topic.as_deref(), Some("alarm"));
    for name in ["delete_all_notes", "reset"] {
        assert_eq!(mcp(name, json!({}), json!({})).effect, Effect::Unsafe, "{name}");
    }
}
