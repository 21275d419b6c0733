//! Tells the model what people have decided, in a note at the end of the client's conversation.
//!
//! The client never sees a note, so its next request lacks it. The guard then puts the note back in its place,
//! which keeps the conversation as the provider saw it. A process that does not know of an earlier note writes a
//! new one.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use taskgate_core::Digest;

use super::wire::ModelRequest;
use crate::resources::Lease;
use crate::server::guard::Caller;
use crate::server::guard::model::resume;

const MAX_KEPT: usize = 32;

struct SentNote {
    /// How many entries of the client's history come before it.
    position: usize,
    /// Tells its conversation from the task's others.
    anchor: Digest,
    /// The numbers of the requests for approval that it is about.
    requests: Vec<u64>,
    text: String,
    _memory: Arc<Lease>,
}

pub(super) fn add(request: &mut ModelRequest, Caller { task, lease }: &Caller) {
    if task.read(|session| session.approval_statuses(jiff::Timestamp::now()).next().is_none()) {
        return;
    }
    let sent = task.pinned_attachment::<Mutex<VecDeque<Arc<SentNote>>>>();
    let (position, is_chained) = (request.history_length(), request.previous_response_id().is_some());
    let anchor = request.anchor(position);
    let mut earlier: Vec<_> = sent.lock().iter().cloned().collect();
    // In a chain of responses the provider keeps the history, with every note but one that is being sent again.
    earlier.retain(|note| match is_chained {
        true => note.anchor != anchor,
        false => note.position < position && note.anchor == request.anchor(note.position),
    });
    let tools = request.tool_names();
    let is_news = |n, action: &str| {
        let namespace = action.split('.').next().unwrap_or_default();
        (tools.contains(action) || tools.contains(namespace))
            && !earlier.iter().any(|note| note.requests.contains(&n))
    };
    let (requests, sentences): (Vec<_>, Vec<_>) = resume::decisions(task, is_news).into_iter().unzip();
    if !requests.is_empty() {
        let text = format!("[taskgate] The user does not see this note.\n{}", sentences.join("\n"));
        request.insert_note(position, &text);
        let (memory, sent) = (lease.sibling(), &mut *sent.lock());
        sent.retain(|note| (note.position, note.anchor) != (position, anchor));
        if memory.try_reserve(text.len()).is_ok() {
            sent.push_front(Arc::new(SentNote { position, anchor, requests, text, _memory: memory }));
            sent.truncate(MAX_KEPT);
        }
    }
    if !is_chained {
        // The last one goes in first, so that the other positions stay true.
        earlier.sort_by_key(|note| note.position);
        earlier.iter().rev().for_each(|note| request.insert_note(note.position, &note.text));
    }
}
