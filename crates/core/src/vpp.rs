//! The grammar of the Viable Prompt Protocol, v1.4: a reply opens with the tag that the user's
//! command asks for, and ends in a footer.

use std::fmt;

const REPLY_TAGS: [&str; 5] = ["g", "q", "o", "c", "o_f"];
/// The footer's fields after `Version`, in their strict order.
const FIELDS: [&str; 5] = ["Tag", "Sources", "Assumptions", "Cycle", "Locus"];

/// How closely a footer is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reading {
    /// `Version=v1.4`, then any of the other fields, with any values.
    #[default]
    Loose,
    /// Every field in order, `Locus` optional, each with a value of its kind.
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
    /// A footer by the loose reading only; what the strict one asks for.
    LooseFooter(&'static str),
}

/// Every way in which `reply` breaks the contract. Only the [`command_line`] of the message and
/// the reply's [`first_line`] and [`last_line`] count.
pub fn breaches(user_message: &str, reply: &str, reading: Reading) -> Vec<Breach> {
    let wanted = Command::of(user_message).map_or(REPLY_TAGS.as_slice(), |command| command.wanted());
    let of_header = match header(reply) {
        None => Some(Breach::NoHeader { wanted }),
        Some(found) => (!wanted.contains(&found)).then_some(Breach::WrongHeader { found, wanted }),
    };
    of_header.into_iter().chain(footer(reply, reading).err()).collect()
}

/// The first line that is not blank, without the space around it.
pub fn first_line(text: &str) -> &str {
    text.trim_start().lines().next().unwrap_or_default().trim_end()
}

/// The last line that is not blank, without the space around it.
pub fn last_line(text: &str) -> &str {
    text.trim_end().lines().next_back().unwrap_or_default().trim_start()
}

/// Line 1 of a user's message if it is a command, or else nothing.
pub fn command_line(user_message: &str) -> &str {
    Command::of(user_message).map_or("", |command| command.line)
}

/// The reply tag that a reply opens with, without its angle brackets.
pub fn header(reply: &str) -> Option<&'static str> {
    reply_tag(first_line(reply)).copied()
}

/// The names and values that follow `Version` in the footer that a reply ends in.
pub fn footer(reply: &str, reading: Reading) -> Result<Vec<(&str, &str)>, Breach> {
    let fields = loose_fields(last_line(reply)).ok_or(Breach::NoFooter)?;
    match reading {
        Reading::Loose => Ok(fields),
        Reading::Strict => strict(&fields).map(|()| fields).map_err(Breach::LooseFooter),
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

/// A user's command: `!<tag>`, then any modifiers.
pub struct Command<'a> {
    line: &'a str,
    pub tag: &'a str,
    /// Each without its `--`.
    pub modifiers: Vec<&'a str>,
}

impl<'a> Command<'a> {
    /// The command that line 1 of a message is, if the line holds nothing else.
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

    /// The tags that may answer it.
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
            // A bare `!<e>` names no tag to go to, so any will do.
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
                let kept =
                    |tag: &&str| breaches(message, &format!("<{tag}>\n{FOOTER}"), Reading::Strict).is_empty();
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
            let read = |reading| footer(&reply, reading).is_ok();
            assert_eq!((read(Reading::Loose), read(Reading::Strict)), (loose, strict), "{reply}");
        }
    }

    #[test]
    fn every_breach_is_told() {
        let told: Vec<_> =
            breaches("!<o> --incorrect", "<g>", Reading::Loose).iter().map(Breach::to_string).collect();
        assert_eq!(
            told,
            [
                "the first line is <g>, where the command asks for <c> or <o>",
                "the last line is not a [Version=v1.4 | …] footer"
            ]
        );
    }
}
