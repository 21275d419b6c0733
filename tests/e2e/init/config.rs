//! What a client's configuration says of remote servers and of secrets. `tests/init` runs the clients themselves.

use serde_json::{Value, json};

use super::server;
use crate::lock::tool;
use crate::rig::{Folder, Run};

fn init(folder: &Folder, file: &str) -> Run {
    let mut command = folder.taskgate();
    command
        .args(["init", file, "--force"])
        .env("HOME", folder.path("home"))
        .env("TOKEN", "s3cret")
        .env("ORG", "7");
    Run::of(command.env_remove("UNSET"))
}

fn policy(folder: &Folder) -> Value {
    taskgate_core::yaml::value(&folder.read("taskgate.yaml")).unwrap()
}

#[test]
fn codexs_headers_and_choice_of_tools_carry_over() {
    let (folder, remote) =
        (Folder::new(), server(json!([tool("read_a", ""), tool("read_b", ""), tool("read_c", "")])));
    let config = format!(
        r#"since = 2030-01-31
[mcp_servers."my notes"]
url = "{}/mcp"
bearer_token_env_var = "TOKEN"
http_headers = {{ X-Region = "eu", x-org = "0" }}
env_http_headers = {{ X-Org = "ORG", X-Team = "UNSET" }}
enabled_tools = ["read_a", "read_b"]
disabled_tools = ["read_b"]
tool_timeout_sec = 90.5
"#,
        remote.url()
    );
    folder.write("config.toml", config);
    init(&folder, "config.toml")
        .exits(0)
        .says("Granted (1): `read_a`")
        .says("the variable `UNSET` of `my notes`: it is not set")
        .says(
            "env_vars = [\"ORG\", \"TOKEN\"]\n\n[mcp_servers.taskgate.env]\n\"MY_NOTES_X_REGION\" = \"eu\"\n",
        );
    let got = remote.last();
    let headers = ["authorization", "x-region", "x-org", "x-team"].map(|name| got.header(name));
    assert_eq!(headers, [Some("Bearer s3cret"), Some("eu"), Some("7"), None]);
    assert_eq!(policy(&folder)["upstreams"]["my-notes"]["timeout"], "91s");

    folder.write("config.toml", "[mcp_servers.a]\nenv = { KEY = \"s3cret }\n");
    assert!(!init(&folder, "config.toml").exits(2).says("line 2: not valid TOML").stderr.contains("s3cret"));
}

#[test]
fn a_reference_is_kept_unless_a_secret_is_written_beside_it() {
    let (folder, remote) = (Folder::new(), server(json!([tool("read_a", "")])));
    let url = format!("${{UNSET:-{}}}/mcp?key=${{TOKEN}}", remote.url());
    let headers = json!({
        "Authorization": "Bearer ${TOKEN}",
        "X-Key": "${UNSET:-s3cret}",
        "X-Api-Key": "s3cret-${ORG}",
        "X-Database": "postgres://ann:s3cret@${ORG}/a",
        "X-Options": "org=${ORG};password=s3cret",
        "X-Price": "$${ORG}",
    });
    let off = json!({"command": "./absent", "enabled": false});
    folder.write(
        "a.json",
        json!({"mcpServers": {"a": {"url": url, "headers": headers}, "b": off}}).to_string(),
    );
    let run = init(&folder, "a.json");
    run.exits(0).says("the server `b`: it is disabled").says("\"TOKEN\": \"${TOKEN}\"");
    assert!(!(folder.read("taskgate.yaml") + &run.stdout + &run.stderr).contains("s3cret"));
    let upstream = &policy(&folder)["upstreams"]["a"];
    assert_eq!(
        (&upstream["mcp"], &upstream["headers"]["Authorization"]),
        (&json!(url), &headers["Authorization"])
    );
    let got = remote.last();
    assert_eq!(got.line, "POST /mcp?key=s3cret");
    assert_eq!(
        ["x-key", "x-api-key", "x-price"].map(|it| got.header(it).unwrap()),
        ["s3cret", "s3cret-7", "$7"]
    );
}
