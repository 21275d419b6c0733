//! A fuzz target that reads its input as a provider's reply in each of the three APIs.

use taskgate_core::Call;

use super::reply::{ClientReply, DecidedCall, ProposedCall, WithholdCause};
use super::wire::{Conversation, LlmApi, ModelRequest, ReplyOptions, ReplyTranslator};
use crate::server::guard::model::NotReleased;

/// A client that reads what the guard wrote finds the released calls and no other, wherever the
/// provider's bytes were cut. The input's length picks the options, and which calls are released.
pub fn stream(bytes: &[u8]) -> bool {
    let mut understood = false;
    for api in [LlmApi::Chat, LlmApi::Responses, LlmApi::Messages] {
        if let Ok(request) = ModelRequest::parse(api, bytes) {
            drop((request.tool_results(), request.last_user_message()));
        }
        let [streamed, has_contract, hosted_tools] = [1, 2, 4].map(|bit| bytes.len() & bit != 0);
        let hosted_tools =
            if hosted_tools { vec!["web_search".to_owned(), "hosted_shell".to_owned()] } else { Vec::new() };
        let options = ReplyOptions {
            streamed,
            has_contract,
            hosted_tools,
            is_stored: false,
            nonce: "n".to_owned(),
            max_size: 1 << 20,
            max_depth: 16,
        };
        let guarded = translate(api, &options, bytes, usize::MAX, bytes.len() >> 3);
        assert_eq!(guarded, translate(api, &options, bytes, 1 + bytes.len() % 13, bytes.len() >> 3));
        let Some((written, released)) = guarded else { continue };
        let seen = translate(
            api,
            &ReplyOptions { has_contract: false, ..options },
            &written,
            usize::MAX,
            usize::MAX,
        );
        assert_eq!(seen.map(|(_, calls)| calls), Some(released), "{}", String::from_utf8_lossy(&written));
        understood = true;
    }
    understood
}

/// Returns what the client gets, and the released calls. A call is released if its bit is set in `allowed`.
fn translate(
    api: LlmApi,
    options: &ReplyOptions,
    bytes: &[u8],
    chunk_size: usize,
    allowed: usize,
) -> Option<(Vec<u8>, Vec<Call>)> {
    let mut translator = ReplyTranslator::new(api, options.clone());
    let read = |translator: &mut ReplyTranslator, allowed: usize| {
        translator.begin();
        let mut fed = bytes.chunks(chunk_size).map(|chunk| translator.feed(chunk));
        let ended = fed.find(|ended| *ended != Ok(false)).unwrap_or(Ok(true));
        let Ok(mut reply) = ended.and_then(|_| translator.finish()) else {
            // Looking for the calls of an unusable reply writes nothing to the client.
            translator.take_output();
            translator.abandon();
            assert!(translator.take_output().is_empty());
            return None;
        };
        let decide = |(at, proposed): (usize, ProposedCall)| {
            let released = proposed.proposal().ok().filter(|_| allowed >> (at % 8) & 1 == 1);
            DecidedCall {
                proposed,
                released: released
                    .ok_or_else(|| NotReleased { for_user: "No.".to_owned(), ..NotReleased::default() }),
            }
        };
        let calls =
            reply.take_calls().into_iter().filter(|call| call.withheld != Some(WithholdCause::Retracted));
        let decided: Vec<_> = calls.enumerate().map(decide).collect();
        Some((reply, decided))
    };
    let (reply, mut decided) = read(&mut translator, allowed)?;
    if reply.is_worth_retrying(&decided) {
        let mut conversation = Conversation::restore(ModelRequest::parse(api, b"{}").ok()?, Vec::new());
        conversation.add_turn(translator.turn(&decided), None);
        translator.restart();
        (_, decided) = read(&mut translator, allowed.rotate_right(1))?;
    }
    let released = decided.iter().filter_map(|call| call.released.as_ref().ok().cloned()).collect();
    translator.deliver(&ClientReply { decided, handoff: None });
    Some((translator.take_output().into(), released))
}
