//! The text of one of a server's settings, which may refer to environment variables.

#[derive(Default)]
pub(super) struct Setting {
    pub(super) parts: Vec<SettingPart>,
    /// Whether it is known to be a secret, however it looks.
    pub(super) is_secret: bool,
}

pub(super) enum SettingPart {
    Text(String),
    Reference(Reference),
}

pub(super) struct Reference {
    pub(super) name: String,
    pub(super) default: Option<String>,
    /// The id of the input, if an editor asks its user for the value.
    pub(super) input: Option<String>,
}

impl Reference {
    pub(super) fn to(name: &str) -> Self {
        Self { name: name.to_owned(), default: None, input: None }
    }

    /// The variable's value in the environment of `init`. As in a policy, an empty one counts as unset.
    pub(super) fn value(&self) -> Option<String> {
        std::env::var(&self.name).ok().filter(|value| !value.is_empty())
    }
}

impl Setting {
    pub(super) fn plain(text: &str) -> Self {
        Self { parts: vec![SettingPart::Text(text.to_owned())], is_secret: false }
    }

    pub(super) fn references(&self) -> impl Iterator<Item = &Reference> {
        self.parts
            .iter()
            .filter_map(|part| if let SettingPart::Reference(it) = part { Some(it) } else { None })
    }

    pub(super) fn render(&self, text: fn(&str) -> String, reference: fn(&Reference) -> String) -> String {
        let rendered = self.parts.iter().map(|part| match part {
            SettingPart::Text(it) => text(it),
            SettingPart::Reference(it) => reference(it),
        });
        rendered.collect()
    }

    /// The text as the client would pass it on now.
    pub(super) fn expanded(&self) -> String {
        self.render(str::to_owned, |it| it.value().or(it.default.clone()).unwrap_or_default())
    }
}
