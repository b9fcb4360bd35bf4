//! YAML as a small tree that knows its lines, so that every complaint can name one.
//!
//! Keys may be in any letter case. Repeated keys and aliases are refused.

use super::text_file;
use crate::failure::{suggest, usage};
use anyhow::{Error, Result};
use std::path::Path;
use std::rc::Rc;
use yaml_rust2::parser::{Event, Parser};

pub const DEEPEST: usize = 16;
pub const MOST_NODES: usize = 200_000;

enum Value {
    Text(String),
    List(Vec<Node>),
    /// Keys and values in turn.
    Map(Vec<Node>),
}

pub struct Node {
    file: Rc<str>,
    line: usize,
    value: Value,
}

pub fn load(path: &Path) -> Result<Node> {
    parse(&path.display().to_string(), &text_file::read(path)?)
}

pub fn parse(file: &str, text: &str) -> Result<Node> {
    let file: Rc<str> = file.into();
    let mut parser = Parser::new_from_str(text);
    let mut open: Vec<Node> = Vec::new();
    let mut root = None;
    for _ in 0..MOST_NODES {
        let (event, mark) = parser.next_token().map_err(|error| {
            usage(format!("{file}:{}: {}", error.marker().line(), error.info()))
        })?;
        let node = |value| Node { file: file.clone(), line: mark.line(), value };
        let here = node(Value::List(Vec::new()));
        let done = match event {
            Event::StreamEnd => return root.ok_or_else(|| usage(format!("{file} is empty"))),
            Event::Alias(_) => {
                return Err(here.error("YAML aliases are not allowed: write the value out"));
            }
            Event::SequenceStart(..) | Event::MappingStart(..) if open.len() == DEEPEST => {
                return Err(
                    here.error(format!("this is nested deeper than the limit of {DEEPEST} levels"))
                );
            }
            Event::SequenceStart(..) | Event::MappingStart(..) => {
                open.push(if matches!(event, Event::MappingStart(..)) {
                    node(Value::Map(Vec::new()))
                } else {
                    here
                });
                continue;
            }
            Event::Scalar(text, ..) => Some(node(Value::Text(text.trim().into()))),
            Event::SequenceEnd | Event::MappingEnd => open.pop(),
            _ => None,
        };
        match (done, open.last_mut().map(|parent| &mut parent.value)) {
            (Some(done), Some(Value::List(children) | Value::Map(children))) => children.push(done),
            (Some(done), _) if root.is_some() && !done.is_blank() => {
                return Err(done.error("a second document starts here, and only one is read"));
            }
            (done, _) => root = root.or(done),
        }
    }
    Err(usage(format!("{file} has more than the limit of {MOST_NODES} values")))
}

impl Node {
    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }

    pub fn error(&self, text: impl std::fmt::Display) -> Error {
        usage(format!("{}: {text}", self.place()))
    }

    fn is_blank(&self) -> bool {
        matches!(&self.value, Value::Text(text) if text.is_empty() || text == "~")
    }

    pub fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.error("a single value is expected here")),
        }
    }

    pub fn number<T: std::str::FromStr>(&self) -> Result<T> {
        let text = self.text()?;
        text.parse()
            .map_err(|_| self.error(format!("a whole number is expected here, not `{text}`")))
    }

    /// Which of the words it is.
    pub fn choice(&self, words: &[&str]) -> Result<usize> {
        let text = self.text()?;
        let found = words.iter().position(|word| word.eq_ignore_ascii_case(text));
        found.ok_or_else(|| self.error(format!("`{text}` is none of {}", words.join(", "))))
    }

    /// A single value counts as a list of one.
    pub fn items(&self) -> Result<&[Node]> {
        match &self.value {
            Value::List(items) => Ok(items),
            Value::Text(_) if self.is_blank() => Ok(&[]),
            Value::Text(_) => Ok(std::slice::from_ref(self)),
            Value::Map(_) => Err(self.error("a list is expected here: start each item with `-`")),
        }
    }

    pub fn pairs(&self) -> Result<Vec<(&str, &Node)>> {
        let Value::Map(children) = &self.value else {
            return if self.is_blank() {
                Ok(Vec::new())
            } else {
                Err(self.error("lines of `key: value` are expected here"))
            };
        };
        let (mut pairs, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for [key, value] in children.as_chunks().0 {
            if !seen.insert(key.text()?.to_lowercase()) {
                return Err(key.error(format!("the key `{}` appears twice", key.text()?)));
            }
            pairs.push((key.text()?, value));
        }
        Ok(pairs)
    }

    pub fn fields(&self) -> Result<Fields<'_>> {
        self.pairs()?;
        let children = if let Value::Map(children) = &self.value { &children[..] } else { &[] };
        Ok(Fields {
            owner: self,
            unread: children.as_chunks().0.iter().collect(),
            asked: Vec::new(),
        })
    }
}

/// The keys of a mapping that have not been read yet.
pub struct Fields<'a> {
    owner: &'a Node,
    unread: Vec<&'a [Node; 2]>,
    asked: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    pub fn take(&mut self, key: &'static str) -> Option<&'a Node> {
        self.asked.push(key);
        let index = self
            .unread
            .iter()
            .position(|[name, _]| name.text().is_ok_and(|name| name.eq_ignore_ascii_case(key)))?;
        Some(&self.unread.remove(index)[1])
    }

    pub fn need(&mut self, key: &'static str) -> Result<&'a Node> {
        self.take(key).ok_or_else(|| {
            let misspelt = self
                .unread
                .iter()
                .find(|[name, _]| name.text().is_ok_and(|name| !suggest(name, [key]).is_empty()));
            misspelt.map_or_else(
                || self.owner.error(format!("`{key}` is missing")),
                |[name, _]| self.unknown(name),
            )
        })
    }

    /// The empty text if the key is absent.
    pub fn text(&mut self, key: &'static str) -> Result<String> {
        Ok(self.take(key).map(Node::text).transpose()?.unwrap_or_default().into())
    }

    pub fn list(&mut self, key: &'static str) -> Result<&'a [Node]> {
        Ok(self.take(key).map(Node::items).transpose()?.unwrap_or_default())
    }

    pub fn texts(&mut self, key: &'static str) -> Result<Vec<String>> {
        self.list(key)?.iter().map(|node| node.text().map(String::from)).collect()
    }

    fn unknown(&self, key: &Node) -> Error {
        let name = key.text().unwrap_or_default();
        match suggest(name, self.asked.iter().copied()) {
            near if near.is_empty() => key.error(format!(
                "unknown key `{name}`; the keys here are {}",
                self.asked.join(", ")
            )),
            near => key.error(format!("unknown key `{name}`{near}")),
        }
    }

    /// Refuses any key that nobody asked for.
    pub fn finish(self) -> Result<()> {
        self.unread.first().map_or(Ok(()), |[key, _]| Err(self.unknown(key)))
    }
}
