//! The top-level domains in IANA's root zone and in the Public Suffix List.
//!
//! They are kept in a file because the `psl` crate is very slow to compile, and the `tld` crate
//! has international names only in Punycode.

use std::sync::LazyLock;

use foldhash::HashSet;

/// Whether this lowercase label is a top-level domain. International names are in Unicode, as in "рф".
pub(crate) fn contains(label: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> =
        LazyLock::new(|| include_str!("../data/top-level-domains.txt").lines().collect());
    NAMES.contains(label)
}

#[cfg(test)]
mod tests {
    /// After `cargo update tld`, this names the lines to add to the file.
    #[test]
    fn the_file_has_every_name_in_the_root_zone() {
        let names = tld::TLD.iter().map(|name| url::quirks::domain_to_unicode(name));
        let missing: Vec<_> = names.filter(|name| !super::contains(name)).collect();
        assert!(missing.is_empty(), "add these to data/top-level-domains.txt: {missing:?}");
    }
}
