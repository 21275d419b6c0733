//! The English that several of the guesses share.

use crate::authoring::init::words;

pub(super) const READS: &str =
    "get list read search find describe show view count lookup stat status diff retrieve";
/// These count as reading only with a second sign, since `check_in` and `log_event` change things.
pub(super) const READS_IF_CONFIRMED: &str =
    "log check query calculate compute convert total tree info information history summary details snapshot";
pub(super) const RUNS: &str = "run exec execute eval evaluate shell bash command cmd script sql spawn invoke";
pub(super) const FETCHES: &str = "fetch url urls uri uris href http web webpage website browse browser download crawl scrape proxy webhook";
pub(super) const ADDRESSES: &str = "url uri href link webhook endpoint host hostname website";

/// Removes the ending of a plural, which is also that of a verb such as "sends".
pub(super) fn singular(word: &str) -> String {
    let ends_with = |endings: &str| endings.split(' ').any(|ending| word.ends_with(ending));
    match (word.strip_suffix("ies"), word.strip_suffix("es"), word.strip_suffix('s')) {
        (Some(stem), ..) if stem.len() > 1 => format!("{stem}y"),
        (_, Some(stem), _) if ends_with("sses ches shes xes") => stem.to_owned(),
        (.., Some(stem)) if stem.len() > 1 && !ends_with("ss us sis news alias") => stem.to_owned(),
        _ => word.to_owned(),
    }
}

/// The first words of a description, in the singular. Later words too often speak of something else.
pub(super) fn opening_words(description: &str) -> Vec<String> {
    let sentence = description.trim_start().split('\n').next().and_then(|line| line.split(". ").next());
    let start: String = sentence.unwrap_or_default().chars().take(200).collect();
    words(&start.to_lowercase()).iter().take(8).map(|word| singular(word)).collect()
}
