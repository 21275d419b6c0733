//! A fuzzer's reply of a provider, read as each of the three APIs.

use serde_json::json;
use taskgate_core::Call;

use super::wire::{Api, Asked, Delivery, Feedback, Reader, Terms, Verdict};

/// A client that reads what the guard wrote finds the released calls and no other, wherever the
/// provider's bytes were cut. The input's length picks the terms, and which calls are released.
pub fn stream(bytes: &[u8]) -> bool {
    let mut understood = false;
    for api in [Api::Chat, Api::Responses, Api::Messages] {
        if let Ok(asked) = Asked::read(api, bytes) {
            drop((asked.results(), asked.last_user_message()));
        }
        let [streamed, held, hosted] = [1, 2, 4].map(|bit| bytes.len() & bit != 0);
        let hosted =
            if hosted { vec!["web_search".to_owned(), "hosted_shell".to_owned()] } else { Vec::new() };
        let terms = Terms { streamed, held, hosted, nonce: "n".to_owned(), limit: 1 << 20, depth: 16 };
        let guarded = relay(api, &terms, bytes, usize::MAX, bytes.len() >> 3);
        assert_eq!(guarded, relay(api, &terms, bytes, 1 + bytes.len() % 13, bytes.len() >> 3));
        let Some((written, released)) = guarded else { continue };
        let seen = relay(api, &Terms { held: false, ..terms }, &written, usize::MAX, usize::MAX);
        assert_eq!(seen.map(|(_, calls)| calls), Some(released), "{}", String::from_utf8_lossy(&written));
        understood = true;
    }
    understood
}

/// What the client gets, and the calls that were released: those whose bit is set in `allowed`.
fn relay(
    api: Api,
    terms: &Terms,
    bytes: &[u8],
    piece: usize,
    allowed: usize,
) -> Option<(Vec<u8>, Vec<Call>)> {
    let mut reader = Reader::new(api, terms.clone());
    let read = |reader: &mut Reader, allowed: usize| {
        reader.begin(!bytes.starts_with(b"{"));
        for chunk in bytes.chunks(piece) {
            if reader.feed(chunk).ok()? {
                break;
            }
        }
        let draft = reader.draft().ok()?;
        let verdicts = draft.calls.into_iter().enumerate().map(|(at, proposal)| {
            let passes = !draft.cut_short && allowed >> (at % 8) & 1 == 1;
            let released = proposal.call.clone().ok().filter(|_| passes).ok_or_else(|| "No.".to_owned());
            Verdict { proposal, released }
        });
        Some((verdicts.collect::<Vec<_>>(), draft.single))
    };
    let (mut verdicts, single) = read(&mut reader, allowed)?;
    if single && !verdicts.is_empty() && verdicts.iter().all(|verdict| verdict.released.is_err()) {
        reader.ask_again(Feedback::Refusals(&verdicts), &mut json!({}));
        (verdicts, _) = read(&mut reader, allowed.rotate_right(1))?;
    }
    reader.deliver(Delivery::Reply(&verdicts));
    let released = verdicts.into_iter().filter_map(|verdict| verdict.released.ok());
    Some((reader.out.take().unwrap_or_default().into(), released.collect()))
}
