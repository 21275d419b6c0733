//! Every call that `/llm` withholds from a reply is in the journal as a refused call, and replay agrees.

use serde_json::{Value, json};

use crate::rig::{Answer, Rig, Task};

const POLICY: &str = r#"
version: 1
upstreams:
  gpt: { openai: "${TOOL_URL}/v1" }
  claude: { anthropic: "${TOOL_URL}" }
tools: { send: {} }
tasks:
  mail:
    allow: { send: { args: any } }
    max_blocked: 1
  tagged:
    allow: { send: { args: any } }
    reply: { first_line: "^<c>$", retries: 1 }
    max_blocked: 1
limits: { result: 64KiB }
"#;
const REASON: &str = "reply_unusable";
/// Every call has this as an argument, so that a call that reached the client would show.
const MARK: &str = "MUST_NOT_ARRIVE";
const CUT_SHORT: &str = "The reply was cut short";
const UNUSABLE: &str = "The reply broke off, ended in an error or could not be read";
const TOO_LARGE: &str = "The reply is larger than `limits.result`";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Api {
    Chat,
    Responses,
    Messages,
}

const APIS: [Api; 3] = [Api::Chat, Api::Responses, Api::Messages];

impl Api {
    /// Returns the text of the guard's response.
    fn ask(self, task: &Task, rig: &Rig, stream: bool) -> String {
        let route = match self {
            Self::Chat => "gpt/v1/chat/completions",
            Self::Responses => "gpt/v1/responses",
            Self::Messages => "claude/v1/messages",
        };
        rig.agent(&format!("POST /llm/{route}"))
            .bearer(&task.token)
            .json(&json!({ "stream": stream }))
            .send()
            .text()
    }

    /// Returns one allowed call for each body.
    fn calls(self, bodies: &[&str]) -> Vec<Value> {
        let call = |(n, body): (usize, &&str)| {
            let (id, args) = (format!("call_{n}"), json!({ "to": MARK, "body": body }));
            match self {
                Self::Chat => {
                    json!({ "index": n, "id": id, "function": { "name": "send", "arguments": args.to_string() } })
                }
                Self::Responses => {
                    json!({ "type": "function_call", "call_id": id, "name": "send", "arguments": args.to_string() })
                }
                Self::Messages => json!({ "type": "tool_use", "id": id, "name": "send", "input": args }),
            }
        };
        bodies.iter().enumerate().map(call).collect()
    }

    /// Returns a whole reply, in which the text comes before the calls.
    fn whole(self, text: &str, bodies: &[&str], stop: &str) -> Value {
        let calls = self.calls(bodies);
        match self {
            Self::Chat => {
                json!({ "choices": [{ "message": { "content": text, "tool_calls": calls }, "finish_reason": stop }] })
            }
            Self::Responses => {
                let message =
                    json!({ "type": "message", "content": [{ "type": "output_text", "text": text }] });
                json!({ "id": "r", "status": stop, "output": ([vec![message], calls].concat()) })
            }
            Self::Messages => {
                let content = [vec![json!({ "type": "text", "text": text })], calls].concat();
                json!({ "id": "r", "content": content, "stop_reason": stop })
            }
        }
    }

    /// Returns a stream up to the end of its last call, followed by `rest`.
    fn stream(self, bodies: &[&str], rest: &[Value]) -> String {
        let start =
            (self == Self::Messages).then(|| json!({ "type": "message_start", "message": { "id": "r" } }));
        let calls = self.calls(bodies).into_iter().enumerate().flat_map(|(n, call)| match self {
            Self::Chat => vec![json!({ "choices": [{ "delta": { "tool_calls": [call] } }] })],
            Self::Responses => {
                vec![json!({ "type": "response.output_item.done", "output_index": n, "item": call })]
            }
            Self::Messages => vec![
                json!({ "type": "content_block_start", "index": n, "content_block": call }),
                json!({ "type": "content_block_stop", "index": n }),
            ],
        });
        start
            .into_iter()
            .chain(calls)
            .chain(rest.to_vec())
            .map(|event| format!("data: {event}\n\n"))
            .collect()
    }

    fn last_events(self, stop: &str) -> Vec<Value> {
        match self {
            Self::Chat => vec![json!({ "choices": [{ "delta": {}, "finish_reason": stop }] })],
            Self::Responses => {
                vec![json!({ "type": format!("response.{stop}"), "response": { "status": stop } })]
            }
            Self::Messages => {
                vec![
                    json!({ "type": "message_delta", "delta": { "stop_reason": stop } }),
                    json!({ "type": "message_stop" }),
                ]
            }
        }
    }

    fn normal_stop(self) -> &'static str {
        match self {
            Self::Chat => "tool_calls",
            Self::Responses => "completed",
            Self::Messages => "tool_use",
        }
    }
}

fn events(stream: &str) -> Answer {
    Answer::body("text/event-stream", stream)
}

/// The connection closes before the announced end of the body.
fn hung_up(content_type: &str, body: &str) -> Answer {
    let length = body.len() + 100;
    Answer::raw(&format!(
        "HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\nContent-Length: {length}\r\n\r\n{body}"
    ))
}

/// Cuts a reply off in the middle of its last call's arguments.
fn cut_off(reply: &str) -> &str {
    &reply[..reply.rfind(MARK).unwrap() + 3]
}

/// Returns the messages of the refusals that the journal holds after its first `skip` calls.
#[track_caller]
fn refusals(rig: &Rig, skip: usize) -> Vec<String> {
    let message = |call: &Value| {
        assert_eq!([&call["refusal"]["gate"], &call["refusal"]["reason"]], ["parse", REASON], "{call}");
        call["refusal"]["message"].as_str().unwrap().to_owned()
    };
    rig.folder.events("call")[skip..].iter().map(message).collect()
}

/// Plays the answer to a client that streams and to one that does not. Each time, `count` calls must be
/// refused with this explanation, and none may reach the client.
#[track_caller]
fn assert_withheld(rig: &Rig, task: &Task, api: Api, answer: Answer, count: usize, explanation: &str) {
    rig.tool.on("POST", answer);
    for stream in [false, true] {
        let before = rig.folder.events("call").len();
        let received = api.ask(task, rig, stream);
        assert!(!received.contains(&MARK[..3]) && !received.contains("call_0"), "{api:?} {received}");
        let messages = refusals(rig, before);
        assert_eq!(messages.len(), count, "{api:?} {received}");
        assert!(messages.iter().all(|message| message.starts_with(explanation)), "{api:?} {messages:?}");
    }
}

/// The task allows one refusal, yet it must still take a call. Replay must agree with all that happened.
#[track_caller]
fn assert_no_try_was_used(rig: &Rig, task: &Task) {
    assert_eq!(task.calls("completed"), 0);
    task.call("send", json!({})).completed();
    rig.replays_as_it_ran(&[task]);
}

#[test]
fn the_calls_of_a_reply_that_the_provider_stopped_early_are_recorded() {
    let rig = Rig::start(POLICY);
    let task = rig.open("mail");
    for (api, stop, explanation) in [
        (Api::Chat, "length", CUT_SHORT),
        (Api::Chat, "content_filter", CUT_SHORT),
        (Api::Responses, "incomplete", CUT_SHORT),
        (Api::Responses, "failed", UNUSABLE),
        (Api::Messages, "max_tokens", CUT_SHORT),
        (Api::Messages, "refusal", CUT_SHORT),
    ] {
        let before = rig.tool.count();
        assert_withheld(&rig, &task, api, Answer::json(api.whole("", &["a", "b"], stop)), 2, explanation);
        assert_withheld(
            &rig,
            &task,
            api,
            events(&api.stream(&["a", "b"], &api.last_events(stop))),
            2,
            explanation,
        );
        assert_withheld(&rig, &task, api, Answer::json(api.whole("Only text", &[], stop)), 0, "");
        assert_eq!(rig.tool.count() - before, 6, "the model is not asked again");
    }
    assert!(refusals(&rig, 0).iter().all(|message| message.ends_with("The call to `send` was withheld.")));
    assert_no_try_was_used(&rig, &task);
}

#[test]
fn the_calls_of_a_reply_that_breaks_off_or_fails_are_recorded() {
    let rig = Rig::start(POLICY);
    let task = rig.open("mail");
    let error = json!({ "type": "error", "error": { "message": "Overloaded." } });
    for api in APIS {
        let (stream, whole) =
            (api.stream(&["a", "b"], &[]), api.whole("", &["a", "b"], api.normal_stop()).to_string());
        for answer in [
            events(&stream),
            events(cut_off(&stream)),
            events(&api.stream(&["a", "b"], std::slice::from_ref(&error))),
            events(&format!("{stream}data: not JSON\n\n")),
            hung_up("text/event-stream", &stream),
            hung_up("text/event-stream", cut_off(&stream)),
            hung_up("application/json", cut_off(&whole)),
            Answer::body("application/json", cut_off(&whole)),
            Answer::body("application/json", whole.replacen('{', r#"{"twice":1,"twice":2,"#, 1)),
        ] {
            assert_withheld(&rig, &task, api, answer, 2, UNUSABLE);
        }
        assert_withheld(&rig, &task, api, events(&api.stream(&[], std::slice::from_ref(&error))), 0, "");
        assert_withheld(&rig, &task, api, Answer::body("text/html", "<h1>Log in</h1>"), 0, "");
    }
    let mut with_error = Api::Chat.whole("", &["a", "b"], "error");
    with_error["error"] = error["error"].clone();
    assert_withheld(&rig, &task, Api::Chat, Answer::json(with_error), 2, UNUSABLE);
    assert_no_try_was_used(&rig, &task);
}

#[test]
fn the_calls_of_an_oversized_reply_are_recorded() {
    let rig = Rig::start(POLICY);
    let task = rig.open("mail");
    let (over, half) = ("x".repeat(70_000), "x".repeat(35_000));
    for api in APIS {
        let (stop, end) = (api.normal_stop(), api.last_events(api.normal_stop()));
        assert_withheld(&rig, &task, api, Answer::json(api.whole("", &["a", &over], stop)), 2, TOO_LARGE);
        assert_withheld(&rig, &task, api, events(&api.stream(&["a", &over], &end)), 2, TOO_LARGE);
        assert_withheld(&rig, &task, api, events(&api.stream(&[&half, &half], &end)), 2, TOO_LARGE);
        // These calls lie past the limit and are never read, so one record stands for them.
        assert_withheld(&rig, &task, api, Answer::json(api.whole(&over, &["a", "b"], stop)), 1, TOO_LARGE);
        assert_withheld(&rig, &task, api, Answer::json(api.whole("", &["a"; 129], stop)), 129, UNUSABLE);
    }
    assert_no_try_was_used(&rig, &task);
}

#[test]
fn the_calls_that_a_reply_contract_holds_back_are_recorded() {
    let rig = Rig::start(POLICY);
    let task = rig.open("tagged");
    for api in APIS {
        // The reply is asked for again once, so each call is withheld twice.
        let answer = Answer::json(api.whole("No tag", &["a", "b"], api.normal_stop()));
        assert_withheld(&rig, &task, api, answer, 4, "The reply broke the task's reply contract");
    }
    let mut two_choices = Api::Chat.whole("<c>", &[], "stop");
    let second = Api::Chat.whole("", &["a"], "tool_calls")["choices"][0].take();
    two_choices["choices"].as_array_mut().unwrap().push(second);
    assert_withheld(
        &rig,
        &task,
        Api::Chat,
        Answer::json(two_choices),
        1,
        "A task with a reply contract gets only",
    );
    assert_no_try_was_used(&rig, &task);
}

#[test]
fn shadow_mode_records_the_calls_that_it_would_have_withheld() {
    let rig = Rig::with(POLICY).flags("--shadow").start();
    let task = rig.open("mail");
    for (api, stop) in [(Api::Chat, "length"), (Api::Responses, "incomplete"), (Api::Messages, "max_tokens")]
    {
        let (stream, whole) = (api.stream(&["a", "b"], &[]), api.whole("", &["a", "b"], stop));
        for (answer, passes) in [
            (Answer::json(whole.clone()), true),
            (events(&stream), true),
            (hung_up("text/event-stream", &stream), true),
            (hung_up("application/json", cut_off(&whole.to_string())), false),
            (Answer::json(api.whole("", &["a", &"x".repeat(70_000)], stop)), false),
        ] {
            let before = rig.folder.events("call").len();
            rig.tool.on("POST", answer);
            assert_eq!(api.ask(&task, &rig, false).contains(MARK), passes, "{api:?}");
            assert_eq!(refusals(&rig, before).len(), 2, "{api:?}");
        }
    }
    assert_eq!(rig.replay(POLICY, "")["changed"], json!([]));
}
