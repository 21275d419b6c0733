//! The texts that matchers and reply contracts read. The first line is a value, and the rest is prose.

use std::sync::LazyLock;

use jiff::Timestamp;
use serde_json::json;
use taskgate_core::policy::Policy;
use taskgate_core::vpp::{self, Strictness};
use taskgate_core::{Call, Proposal, Session, SessionContext, TaskRequest, TextType};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let mut allow = json!({
        "prompt": "prompt",
        "path": { "under": "/srv/a" },
        "site": { "under": "https://a.example/b" },
        "host": { "under": "https://a.example" },
        "same": { "is": "https://a.example/b", "as": "url" },
        "links": { "links": "prompt" },
        "without": { "without": { "param": "secret" } },
    });
    TextType::ALL.iter().for_each(|it| allow[it.name()] = json!({ "any_of": ["prompt"], "as": it.name() }));
    let allow = allow.as_object_mut().unwrap();
    allow.values_mut().for_each(|matcher| *matcher = json!({ "args": { "value": matcher } }));
    let tools: serde_json::Map<_, _> = allow.keys().map(|name| (name.clone(), json!({}))).collect();
    let tasks = json!({ "job": { "params": { "secret": {} }, "allow": allow } });
    super::policy(&json!({ "version": 1, "tools": tools, "tasks": tasks }).to_string())
});

/// A path or a URL that passes is where the standard library, or the `url` crate, says it is.
pub fn values(bytes: &[u8]) -> bool {
    let Some((value, prose)) = std::str::from_utf8(bytes).ok().and_then(|it| it.split_once('\n')) else {
        return false;
    };
    let broken = |reading| !vpp::breaches(value, prose, reading).is_empty();
    assert!(!broken(Strictness::Loose) || broken(Strictness::Strict));

    let now = Timestamp::UNIX_EPOCH;
    let request = json!({ "kind": "job", "params": { "secret": "AB12 3456" }, "prompt": prose });
    let task = Session::new(
        serde_json::from_value::<TaskRequest>(request).unwrap().open(&POLICY, now).unwrap(),
        now,
    );
    let number = value.parse::<serde_json::Number>().ok();
    let passing = POLICY.allowed("job").filter(|action| {
        [Some(json!(value)), number.clone().map(Into::into)].into_iter().flatten().any(|value| {
            let call = Call { action: (*action).to_owned(), args: json!({ "value": value }) };
            task.run_gates(SessionContext::new(&POLICY, now), Proposal::new(Ok(call)))
                .record
                .refusal
                .is_none()
        })
    });
    for action in passing {
        match action {
            "path" => assert!(resolved(value).starts_with(&["srv", "a"])),
            "site" | "same" => {
                let url = url::Url::parse(value).unwrap();
                assert_eq!(url.origin().ascii_serialization(), "https://a.example");
                let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
                assert!(resolved(&path).starts_with(&["b"]));
                if action == "site" {
                    // A tool may send the fragment as a part of the path.
                    let url = url::Url::parse(&value.replace('#', "%23")).unwrap();
                    let first = resolved(url.path())[0];
                    assert!(first == "b" || first.starts_with("b%23"));
                }
            }
            "host" => {
                let url = url::Url::parse(value).unwrap();
                assert_eq!(url.origin().ascii_serialization(), "https://a.example");
                // A parser that ends the authority only at a slash finds no other user, domain or port.
                let authority = value.split('/').nth(2).unwrap();
                let added = authority.split_once(['?', '#']).unwrap_or_default().1;
                assert!(added.is_ascii() && !added.contains(['@', '.', ':', '%']));
            }
            "without" => assert!(!value.replace([' ', '-'], "").contains("AB123456")),
            _ => {}
        }
    }
    true
}

fn resolved(path: &str) -> Vec<&str> {
    path.split('/').fold(Vec::new(), |mut kept, segment| {
        match segment {
            "" | "." => {}
            ".." => drop(kept.pop()),
            name => kept.push(name),
        }
        kept
    })
}
