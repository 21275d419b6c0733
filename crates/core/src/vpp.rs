//! The grammar of the Viable Prompt Protocol, v1.4. A reply opens with the tag that the user's command asks
//! for, and ends in a footer.

use std::fmt;

const REPLY_TAGS: [&str; 5] = ["g", "q", "o", "c", "o_f"];
/// The footer's fields after `Version`, in their strict order.
const FIELDS: [&str; 5] = ["Tag", "Sources", "Assumptions", "Cycle", "Locus"];

/// How strictly a footer is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strictness {
    /// The footer starts with `Version=v1.4`. The other fields are optional, and may have any values.
    #[default]
    Loose,
    /// Every field except `Locus` is required. They must be in order and have valid values.
    Strict,
}

/// One way in which a reply broke the contract. It holds none of the reply's own text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breach {
    NoHeader {
        wanted: &'static [&'static str],
    },
    WrongHeader {
        found: &'static str,
        wanted: &'static [&'static str],
    },
    NoFooter,
    /// The footer passes only the loose check. This holds the strict rule that it breaks.
    LooseFooter(&'static str),
}

/// Returns every way in which `reply` breaks the contract. Only the [`command_line`] of the message and the
/// reply's [`first_line`] and [`last_line`] are read.
pub fn breaches(user_message: &str, reply: &str, strictness: Strictness) -> Vec<Breach> {
    let wanted = UserCommand::of(user_message).map_or(REPLY_TAGS.as_slice(), |command| command.wanted());
    let of_header = match header(reply) {
        None => Some(Breach::NoHeader { wanted }),
        Some(found) => (!wanted.contains(&found)).then_some(Breach::WrongHeader { found, wanted }),
    };
    of_header.into_iter().chain(footer(reply, strictness).err()).collect()
}

/// Returns the first line that is not blank, trimmed.
pub fn first_line(text: &str) -> &str {
    text.trim_start().lines().next().unwrap_or_default().trim_end()
}

/// Returns the last line that is not blank, trimmed.
pub fn last_line(text: &str) -> &str {
    text.trim_end().lines().next_back().unwrap_or_default().trim_start()
}

/// Returns the first line of a user's message if it is a command, and otherwise an empty text.
pub fn command_line(user_message: &str) -> &str {
    UserCommand::of(user_message).map_or("", |command| command.line)
}

/// Returns the tag that a reply opens with, without its angle brackets.
pub fn header(reply: &str) -> Option<&'static str> {
    reply_tag(first_line(reply)).copied()
}

/// Returns the names and values that follow `Version` in a reply's footer.
pub fn footer(reply: &str, strictness: Strictness) -> Result<Vec<(&str, &str)>, Breach> {
    let fields = loose_fields(last_line(reply)).ok_or(Breach::NoFooter)?;
    match strictness {
        Strictness::Loose => Ok(fields),
        Strictness::Strict => strict(&fields).map(|()| fields).map_err(Breach::LooseFooter),
    }
}

fn loose_fields(line: &str) -> Option<Vec<(&str, &str)>> {
    let mut parts = line.strip_prefix('[')?.strip_suffix(']')?.split('|').map(str::trim);
    parts.next().filter(|version| *version == "Version=v1.4")?;
    parts.map(|part| part.split_once('=').filter(|(name, _)| FIELDS.contains(name))).collect()
}

fn strict(fields: &[(&str, &str)]) -> Result<(), &'static str> {
    let ([("Tag", tag), ("Sources", sources), ("Assumptions", assumptions), ("Cycle", cycle)]
    | [("Tag", tag), ("Sources", sources), ("Assumptions", assumptions), ("Cycle", cycle), ("Locus", _)]) =
        *fields
    else {
        return Err("Tag, Sources, Assumptions and Cycle must follow Version, in that order");
    };
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    if !tag.rsplit_once('_').is_some_and(|(tag, number)| REPLY_TAGS.contains(&tag) && is_number(number)) {
        Err("Tag must be a reply tag, `_` and a number")
    } else if !matches!(sources, "none" | "web") {
        Err("Sources must be `none` or `web`")
    } else if !is_number(assumptions) {
        Err("Assumptions must be a number")
    } else if !matches!(cycle, "1/3" | "2/3" | "3/3") {
        Err("Cycle must be 1/3, 2/3 or 3/3")
    } else {
        Ok(())
    }
}

fn reply_tag(word: &str) -> Option<&'static &'static str> {
    let name = word.strip_prefix('<')?.strip_suffix('>')?;
    const { &REPLY_TAGS }.iter().find(|tag| **tag == name)
}

/// A user's command, which is `!<tag>` followed by any modifiers.
pub struct UserCommand<'a> {
    line: &'a str,
    pub tag: &'a str,
    /// The modifiers are stored without their `--`.
    pub modifiers: Vec<&'a str>,
}

impl<'a> UserCommand<'a> {
    /// Reads the first line of a message, if it holds a command and nothing else.
    pub fn of(user_message: &'a str) -> Option<Self> {
        let line = user_message.lines().next()?.trim();
        let mut words = line.split_whitespace();
        let tag = words.next()?.strip_prefix("!<")?.strip_suffix('>')?;
        if !REPLY_TAGS.contains(&tag) && !matches!(tag, "e" | "e_o") {
            return None;
        }
        let modifiers: Vec<_> = words.map(|word| word.strip_prefix("--")).collect::<Option<_>>()?;
        let may_redirect = tag == "e" || (tag == "o" && modifiers.contains(&"correct"));
        let known = |modifier: &&str| {
            matches!(*modifier, "correct" | "incorrect" | "minor" | "major")
                || (may_redirect && reply_tag(modifier).is_some())
        };
        modifiers.iter().all(known).then_some(Self { line, tag, modifiers })
    }

    /// Returns the tags with which a reply to this command may open.
    fn wanted(&self) -> &'static [&'static str] {
        let has = |modifier| self.modifiers.contains(&modifier);
        let mut targets = self.modifiers.iter().filter_map(|modifier| reply_tag(modifier));
        let target = targets.next();
        let two_targets = targets.any(|other| Some(other) != target);
        if two_targets || (has("correct") && has("incorrect")) || (has("minor") && has("major")) {
            return &["c"];
        }
        match (self.tag, target) {
            (_, Some(target)) => std::slice::from_ref(target),
            ("e_o", _) => &["o"],
            ("o", _) if has("incorrect") => &["c", "o"],
            ("o_f", _) if has("incorrect") => &["c"],
            // A bare `!<e>` names no tag, so any tag is accepted.
            (own, _) => {
                let all: &'static [&'static str] = &REPLY_TAGS;
                all.iter().find(|tag| **tag == own).map_or(all, std::slice::from_ref)
            }
        }
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tags = |wanted: &[&str]| format!("<{}>", wanted.join("> or <"));
        match self {
            Self::NoHeader { wanted } => write!(f, "the first line is not the tag {}", tags(wanted)),
            Self::WrongHeader { found, wanted } => {
                write!(f, "the first line is <{found}>, where the command asks for {}", tags(wanted))
            }
            Self::NoFooter => f.write_str("the last line is not a [Version=v1.4 | …] footer"),
            Self::LooseFooter(rule) => write!(f, "the footer is not strict: {rule}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FOOTER: &str = "[Version=v1.4 | Tag=o_2 | Sources=none | Assumptions=2 | Cycle=2/3 | Locus=draft]";

    #[test]
    fn each_command_takes_the_tags_of_the_mirror_rule() {
        const ANY: &str = "g q o c o_f";
        for (line, wanted) in [
            ("!<g>", "g"),
            ("!<q> --minor\r", "q"),
            ("!<o> --correct", "o"),
            ("!<c> --incorrect", "c"),
            ("!<o_f>", "o_f"),
            ("!<e> --<q>", "q"),
            ("!<o> --correct --<o_f>", "o_f"),
            ("!<e_o>", "o"),
            ("!<o> --incorrect", "o c"),
            ("!<o_f> --incorrect", "c"),
            ("!<g> --correct --incorrect", "c"),
            ("!<g> --minor --major", "c"),
            ("!<e> --<g> --<q>", "c"),
            ("!<e>", ANY),
            ("!<g> --<q>", ANY),
            ("!<g> please", ANY),
            ("!<x>", ANY),
            ("Hello\n!<g>", ANY),
        ] {
            let message = format!("{line}\nSome text.\n!<c>");
            for message in [&message, command_line(&message)] {
                let kept = |tag: &&str| {
                    breaches(message, &format!("<{tag}>\n{FOOTER}"), Strictness::Strict).is_empty()
                };
                assert_eq!(
                    REPLY_TAGS.into_iter().filter(kept).collect::<Vec<_>>().join(" "),
                    wanted,
                    "{line}"
                );
            }
        }
    }

    #[test]
    fn a_header_is_a_reply_tag_alone_on_its_line() {
        assert_eq!(header("\n <o_f> \r\ntext"), Some("o_f"));
        for reply in ["!<g>", "<g> text", "<G>", "<e>", "text\n<g>", ""] {
            assert_eq!(header(reply), None, "{reply}");
        }
    }

    #[test]
    fn a_footer_is_loose_strict_or_none() {
        for (from, to, loose, strict) in [
            ("]", "] \r\n\n", true, true),
            (" | Locus=draft", "", true, true),
            ("o_2", "o_f_12", true, true),
            ("o_2", "o", true, false),
            ("o_2", "<o>", true, false),
            ("o_2", "e_2", true, false),
            ("none", "<none>", true, false),
            ("=2 ", "=some ", true, false),
            ("2/3", "4/3", true, false),
            ("Tag=o_2 | Sources=none", "Sources=none | Tag=o_2", true, false),
            (FOOTER, "[Version=v1.4]", true, false),
            ("v1.4", "v1.40", false, false),
            ("Locus", "Mood", false, false),
            ("[", "Done. [", false, false),
            ("]", "]\nDone.", false, false),
        ] {
            let reply = format!("<o>\n{}", FOOTER.replace(from, to));
            let read = |strictness| footer(&reply, strictness).is_ok();
            assert_eq!((read(Strictness::Loose), read(Strictness::Strict)), (loose, strict), "{reply}");
        }
    }

    #[test]
    fn every_breach_is_told() {
        let told: Vec<_> =
            breaches("!<o> --incorrect", "<g>", Strictness::Loose).iter().map(Breach::to_string).collect();
        assert_eq!(
            told,
            [
                "the first line is <g>, where the command asks for <c> or <o>",
                "the last line is not a [Version=v1.4 | …] footer"
            ]
        );
    }
}
