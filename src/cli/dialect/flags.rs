//! Turns a dialect's command line into gpucount's, by the table in its file.
//!
//! An action is `ignore: WHY`, `refuse: INSTEAD`, or words in which `{}` is the flag's value. A
//! word that starts with `@` is a setting for the dialect itself, and any other is one of
//! gpucount's flags.

use crate::catalog::yaml::Node;
use crate::cli::flags::own_flag_length;
use crate::failure::usage;
use crate::text::warn;
use anyhow::Result;
use std::ffi::OsString;

#[derive(Default)]
pub struct Translated {
    pub flags: Vec<OsString>,
    pub program: Vec<OsString>,
    settings: Vec<(String, String)>,
}

impl Translated {
    pub fn all<'a>(&'a self, setting: &'a str) -> impl DoubleEndedIterator<Item = &'a str> {
        self.settings.iter().filter(move |it| it.0 == setting).map(|it| it.1.as_str())
    }

    pub fn get<'a>(&'a self, setting: &'a str) -> Option<&'a str> {
        self.all(setting).next_back()
    }

    pub fn has(&self, setting: &str) -> bool {
        self.get(setting).is_some()
    }

    fn act(&mut self, given: &str, action: &str, value: &str) -> Result<()> {
        if let Some(instead) = action.strip_prefix("refuse: ") {
            return Err(usage(format!("gpucount cannot honour {given}: {instead}")));
        }
        if let Some(why) = action.strip_prefix("ignore: ") {
            warn(&format!("{given} has no effect: {why}"));
            return Ok(());
        }
        for word in action.split_whitespace() {
            let (name, argument) = word.split_once('=').unwrap_or((word, ""));
            match name.strip_prefix('@') {
                Some(name) => self.settings.push((name.into(), argument.replace("{}", value))),
                None => self.flags.push(word.replace("{}", value).into()),
            }
        }
        Ok(())
    }
}

pub fn translate(table: &[Node], mut words: &[OsString]) -> Result<Translated> {
    let mut translated = Translated::default();
    while let Some(word) =
        words.first().and_then(|it| it.to_str()).filter(|it| it.starts_with('-') && *it != "--")
    {
        let (name, attached) =
            word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let is_its = |entry: &&Node| {
            entry
                .fields()
                .and_then(|mut it| it.texts("names"))
                .is_ok_and(|it| it.contains(&name.into()))
        };
        let Some(mut entry) = table.iter().find(is_its).map(Node::fields).transpose()? else {
            let (own, rest) = words.split_at(own_flag_length(words).min(words.len()));
            translated.flags.extend_from_slice(own);
            words = rest;
            continue;
        };
        words = &words[1..];
        let Some(values) = entry.take("values").map(Node::pairs).transpose()? else {
            translated.act(name, &entry.text("does")?, "")?;
            continue;
        };
        let value = attached.or_else(|| words.split_off_first()?.to_str());
        let value = value.ok_or_else(|| usage(format!("{name} needs a value")))?;
        let with = |wanted: &str| values.iter().find(|it| it.0.eq_ignore_ascii_case(wanted));
        let Some((_, action)) = with(value).or(with("*")) else {
            let known = Vec::from_iter(values.iter().map(|it| it.0)).join(", ");
            return Err(usage(format!("{name} takes one of {known}, not `{value}`")));
        };
        translated.act(&format!("{name} {value}"), action.text().unwrap_or_default(), value)?;
    }
    translated.program = words.strip_prefix(&["--".into()]).unwrap_or(words).into();
    Ok(translated)
}
