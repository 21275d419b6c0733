//! Fits a command's arguments to one usage line, in the way in which `getopt` reads them. No option may be shortened.

use super::expand::{Argument, Certainty};
use super::quoted;
use super::usage::{OptionUsage, Role, Tail, Usage};

/// Each word with the role that it has.
pub(super) struct Fitted<'u, 'a> {
    pub(super) values: Vec<(&'u Role, Argument)>,
    /// The words for the usage's [`Tail`].
    pub(super) rest: &'a [Argument],
}

/// Why the arguments do not fit. Of several usage lines, the one that got furthest is reported.
pub(super) struct Misfit {
    pub(super) words_read: usize,
    /// Completes the sentence "The line has the program with …".
    pub(super) what: String,
}

struct Fitter<'u, 'a> {
    usage: &'u Usage,
    rest: &'a [Argument],
    values: Vec<(&'u Role, Argument)>,
    groups_seen: Vec<usize>,
}

impl Usage {
    /// `arguments` is what follows the program's name.
    pub(super) fn fit<'u, 'a>(&'u self, arguments: &'a [Argument]) -> Result<Fitted<'u, 'a>, Misfit> {
        let mut fitter = Fitter { usage: self, rest: arguments, values: Vec::new(), groups_seen: Vec::new() };
        match fitter.read() {
            Ok(()) => Ok(Fitted { values: fitter.values, rest: fitter.rest }),
            Err(what) => Err(Misfit { words_read: arguments.len() - fitter.rest.len(), what }),
        }
    }
}

impl<'u, 'a> Fitter<'u, 'a> {
    fn read(&mut self) -> Result<(), String> {
        let usage = self.usage;
        for choices in &usage.subcommand {
            match self.rest.split_first() {
                Some((word, rest)) if choices.iter().any(|it| word.is(it)) => self.rest = rest,
                Some((word, _)) => return Err(quoted(&word.text)),
                None => return Err("too few words".to_owned()),
            }
        }
        let (mut operands, mut reads_options) = (Vec::new(), true);
        while let Some((word, rest)) = self.rest.split_first() {
            let is_option = reads_options && word.text.starts_with('-') && word.text != "-";
            let tail_starts = match usage.tail {
                None => false,
                Some(Tail::ArgumentsAfterDashes) => !reads_options,
                Some(Tail::Subcommand) => !(is_option && self.knows(&word.text)),
                // A wrapper's options end at its first operand.
                Some(Tail::Command) => {
                    operands.len() == usage.operands.len() && !(is_option && operands.is_empty())
                }
                Some(Tail::Find | Tail::Words | Tail::Arguments) => operands.len() == usage.operands.len(),
            };
            if tail_starts {
                break;
            }
            self.rest = rest;
            match word.certainty {
                _ if !is_option => operands.push(word),
                Certainty::Exact if word.text == "--" => reads_options = false,
                Certainty::Exact => self.option(&word.text)?,
                _ => {
                    return Err(format!(
                        "the name {}, which it would take for an option",
                        quoted(&word.text)
                    ));
                }
            }
        }
        if !(0..usage.required_groups).all(|group| self.groups_seen.contains(&group)) {
            return Err("options that the policy does not describe together".to_owned());
        }
        self.operands(&operands)
    }

    fn knows(&self, word: &str) -> bool {
        self.usage.options.contains_key(word.split('=').next().unwrap_or(word))
    }

    fn option(&mut self, word: &str) -> Result<(), String> {
        let (options, unknown) = (&self.usage.options, || format!("the option {}", quoted(word)));
        if let Some(option) = options.get(word).filter(|_| word != "-NUMBER") {
            return self.option_value(option, word, None);
        }
        if let Some((name, value)) = word.split_once('=').filter(|(name, _)| name.len() > 2)
            && let Some(option) = options.get(name)
        {
            return self.option_value(option, name, Some(value));
        }
        let mut letters =
            word.strip_prefix('-').filter(|it| !it.starts_with('-')).ok_or_else(unknown)?.chars();
        if options.contains_key("-NUMBER") && letters.clone().all(|c| c.is_ascii_digit()) {
            return Ok(());
        }
        while let Some(letter) = letters.next() {
            let name = format!("-{letter}");
            let option = options.get(&name).filter(|it| self.usage.joins_letters || it.value_is_optional);
            let option = option.ok_or_else(unknown)?;
            let joined = Some(letters.as_str()).filter(|it| option.value.is_some() && !it.is_empty());
            // Some programs drop the `=` in `-o=file`, and others keep it.
            if joined.is_some_and(|value| value.starts_with('=')) {
                return Err(unknown());
            }
            self.option_value(option, &name, joined)?;
            if option.value.is_some() {
                break;
            }
        }
        Ok(())
    }

    fn option_value(
        &mut self,
        option: &'u OptionUsage,
        name: &str,
        joined: Option<&str>,
    ) -> Result<(), String> {
        self.groups_seen.extend(option.required_group.filter(|group| !self.groups_seen.contains(group)));
        let (role, value) = match (&option.value, joined) {
            (None, Some(_)) => return Err(format!("a value for {}", quoted(name))),
            (Some(role), Some(text)) => (role, Argument::exact(text)),
            (Some(role), None) if !option.value_is_optional => match self.rest.split_first() {
                // Not every program takes a word with a dash as the value.
                Some((value, rest))
                    if !value.text.starts_with('-') || *role == Role::Number || value.text == "-" =>
                {
                    self.rest = rest;
                    (role, value.clone())
                }
                _ => return Err(format!("no plain value for {}", quoted(name))),
            },
            (_, None) => return Ok(()),
        };
        self.add(role, value, false)
    }

    /// Optional operands are filled from the left, and the one that repeats takes what is left over.
    fn operands(&mut self, mut words: &[&Argument]) -> Result<(), String> {
        let operands = &self.usage.operands;
        let required = operands.iter().filter(|operand| !operand.is_optional).count();
        let mut spare = words.len().checked_sub(required).ok_or("too few operands")?;
        for operand in operands {
            let extra = if operand.repeats { spare } else { spare.min(operand.is_optional.into()) };
            spare -= extra;
            let count = extra + usize::from(!operand.is_optional);
            let (own, others) = words.split_at_checked(count).unwrap_or((words, &[]));
            own.iter().try_for_each(|word| self.add(&operand.role, (*word).clone(), operand.repeats))?;
            if own.is_empty() && operand.role == Role::Search {
                self.add(&operand.role, Argument::exact("."), true)?;
            }
            words = others;
        }
        words.first().map_or(Ok(()), |word| Err(format!("the operand {}", quoted(&word.text))))
    }

    fn add(&mut self, role: &'u Role, value: Argument, is_in_a_list: bool) -> Result<(), String> {
        let is_known_enough = match value.certainty {
            Certainty::Exact => true,
            Certainty::OneOfSeveral => {
                is_in_a_list
                    && matches!(
                        role,
                        Role::Read | Role::Search | Role::Write | Role::Argument | Role::Revision
                    )
            }
            // What `find` finds may be a folder, and a search would go through that whatever its files are named.
            Certainty::Found => is_in_a_list && *role == Role::Read,
            Certainty::Unknown => false,
        };
        let text = value.text.as_str();
        let has_the_form = match role {
            Role::OneOf(choices) => choices.iter().any(|choice| choice == text),
            Role::Number => is_number(text),
            Role::Negated => text.starts_with('!'),
            // An interpreter would read `-` from its input, and bash would look for a bare name on the `PATH`. Go would
            // download `name@version`, and several runners a URL.
            Role::Run => {
                text.contains(['/', '.']) && !text.starts_with(['-', '+']) && !text.contains(['@', ':'])
            }
            _ => true,
        };
        if !(is_known_enough && has_the_form) {
            return Err(format!("{} in that place", quoted(text)));
        }
        self.values.push((role, value));
        Ok(())
    }
}

/// Such as `20`, `+5`, `0.5s` or `10k`.
fn is_number(text: &str) -> bool {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let digits = digits.strip_suffix(|c: char| c.is_ascii_alphabetic()).unwrap_or(digits);
    digits.starts_with(|c: char| c.is_ascii_digit()) && digits.chars().all(|c| c.is_ascii_digit() || c == '.')
}
