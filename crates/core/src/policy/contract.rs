//! The shape that a task's model replies must have.

use regex::Regex;

use crate::engine::vpp::Reading;

pub struct ReplyContract {
    pub form: Form,
    /// How often a broken reply is asked for again before it is withheld.
    pub retries: u32,
}

pub enum Form {
    Vpp(Reading),
    /// At least one is there.
    Lines {
        first: Option<Regex>,
        last: Option<Regex>,
    },
}
