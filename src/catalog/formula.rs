//! Arithmetic over named values: `+ - * /`, comparisons, `and`, `or`, and a few functions.

use serde::{Deserialize, Serialize};

pub const MOST_TOKENS: usize = 400;

/// By rising precedence.
const OPERATORS: [&[&str]; 5] =
    [&["or"], &["and"], &["<", "<=", ">", ">=", "=="], &["+", "-"], &["*", "/"]];
/// Each function, with its fewest and most arguments.
const FUNCTIONS: [(&str, usize, usize); 5] =
    [("min", 1, usize::MAX), ("max", 1, usize::MAX), ("floor", 1, 1), ("ceil", 1, 1), ("if", 3, 3)];

#[derive(Clone, Debug, PartialEq)]
enum Term {
    Number(f64),
    Name(String),
    /// An operator or a function.
    Apply(&'static str, Vec<Term>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Formula {
    text: String,
    term: Term,
}

impl From<Formula> for String {
    fn from(formula: Formula) -> Self {
        formula.text
    }
}

impl TryFrom<String> for Formula {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.to_lowercase();
        let mut tokens = tokens(&text)?;
        tokens.reverse();
        let term = operation(&mut tokens, 0)?;
        match tokens.last() {
            Some(token) => Err(format!("an operator is expected before `{token}`")),
            None => Ok(Self { text: text.clone(), term }),
        }
    }
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.".contains(character)
}

fn tokens(text: &str) -> Result<Vec<&str>, String> {
    let (mut rest, mut tokens) = (text.trim_start(), Vec::new());
    while let Some(first) = rest.chars().next() {
        let word = |text: &str| text.find(|it| !is_word(it)).unwrap_or(text.len());
        let length = match first {
            '0'..='9'
                if rest[..word(rest)].ends_with('e')
                    && rest[word(rest)..].starts_with(['-', '+']) =>
            {
                word(rest) + 1 + word(&rest[word(rest) + 1..])
            }
            _ if is_word(first) => word(rest),
            '<' | '>' | '=' if rest[1..].starts_with('=') => 2,
            '<' | '>' | '+' | '-' | '*' | '/' | '(' | ')' | ',' => 1,
            _ => return Err(format!("`{first}` has no meaning in a formula")),
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_start();
        if tokens.len() > MOST_TOKENS {
            return Err(format!(
                "it has more than the limit of {MOST_TOKENS} names, numbers and signs"
            ));
        }
    }
    Ok(tokens)
}

/// `tokens` is reversed, so that the next one is the last.
fn operation(tokens: &mut Vec<&str>, level: usize) -> Result<Term, String> {
    let Some(operators) = OPERATORS.get(level) else { return operand(tokens) };
    let mut term = operation(tokens, level + 1)?;
    while let Some(&operator) = operators.iter().find(|&operator| tokens.last() == Some(operator)) {
        tokens.pop();
        term = Term::Apply(operator, vec![term, operation(tokens, level + 1)?]);
    }
    Ok(term)
}

fn operand(tokens: &mut Vec<&str>) -> Result<Term, String> {
    let close = |tokens: &mut Vec<&str>| {
        tokens.pop().filter(|&token| token == ")").map(drop).ok_or("a `)` is missing")
    };
    match tokens.pop().ok_or("it ends where a value is expected")? {
        "-" => Ok(Term::Apply("-", vec![Term::Number(0.0), operand(tokens)?])),
        "(" => {
            let term = operation(tokens, 0)?;
            close(tokens)?;
            Ok(term)
        }
        token if token.starts_with(|it: char| it.is_ascii_digit() || it == '.') => {
            token.parse().map(Term::Number).map_err(|_| format!("`{token}` is not a number"))
        }
        token if !token.starts_with(is_word) => {
            Err(format!("a value is expected before `{token}`"))
        }
        token if tokens.last() != Some(&"(") => Ok(Term::Name(token.into())),
        token => {
            let known = FUNCTIONS.into_iter().find(|(name, ..)| *name == token);
            let (name, fewest, most) =
                known.ok_or(format!("`{token}` is none of min, max, floor, ceil and if"))?;
            let mut arguments = Vec::new();
            while tokens
                .pop_if(|&mut token| token == if arguments.is_empty() { "(" } else { "," })
                .is_some()
            {
                arguments.push(operation(tokens, 0)?);
            }
            close(tokens)?;
            match (fewest..=most).contains(&arguments.len()) {
                true => Ok(Term::Apply(name, arguments)),
                false => Err(format!("`{name}` takes {fewest} arguments")),
            }
        }
    }
}

impl Term {
    fn evaluate<E>(&self, value: &mut impl FnMut(&str) -> Result<f64, E>) -> Result<f64, E> {
        let (operator, terms) = match self {
            Self::Number(number) => return Ok(*number),
            Self::Name(name) => return value(name),
            Self::Apply(operator, terms) => (*operator, terms),
        };
        let first = terms[0].evaluate(value)?;
        // A test that settles the answer spares the rest, which may be undefined in just that case.
        match operator {
            _ if !first.is_finite() => return Ok(f64::NAN),
            "if" => return terms[if first != 0.0 { 1 } else { 2 }].evaluate(value),
            "and" if first == 0.0 => return Ok(0.0),
            "floor" => return Ok(first.floor()),
            "ceil" => return Ok(first.ceil()),
            _ => {}
        }
        terms[1..].iter().try_fold(first, |a, term| {
            let b = term.evaluate(value)?;
            Ok(match operator {
                _ if !(a.is_finite() && b.is_finite()) => f64::NAN,
                "+" => a + b,
                "-" => a - b,
                "*" => a * b,
                "/" => a / b,
                "min" => a.min(b),
                "max" => a.max(b),
                "<" => f64::from(a < b),
                "<=" => f64::from(a <= b),
                ">" => f64::from(a > b),
                ">=" => f64::from(a >= b),
                "==" => f64::from(a == b),
                "and" => f64::from(b != 0.0),
                _ => f64::from(a != 0.0 || b != 0.0),
            })
        })
    }
}

impl Formula {
    pub fn zero() -> Self {
        Self { text: "0".into(), term: Term::Number(0.0) }
    }

    /// The first error that `value` gives, or a number, which is not finite where it is undefined.
    pub fn evaluate<E>(&self, mut value: impl FnMut(&str) -> Result<f64, E>) -> Result<f64, E> {
        self.term.evaluate(&mut value)
    }

    pub fn names(&self) -> Vec<&str> {
        let (mut names, mut waiting) = (Vec::new(), vec![&self.term]);
        while let Some(term) = waiting.pop() {
            match term {
                Term::Number(_) => {}
                Term::Name(name) => names.push(name.as_str()),
                Term::Apply(_, terms) => waiting.extend(terms.iter().rev()),
            }
        }
        names
    }

    /// The one name that it consists of, if it is no more than that.
    pub fn as_name(&self) -> Option<&str> {
        if let Term::Name(name) = &self.term { Some(name) } else { None }
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Result<f64, String> {
        Formula::try_from(text.to_owned())?
            .evaluate(|name| if name == "a.sum" { Ok(6.0) } else { Err(name.to_owned()) })
    }

    #[test]
    fn operators_bind_as_in_arithmetic() {
        assert_eq!(value("1 + A.sum * 2 - 8 / 4 / 2"), Ok(12.0));
        assert_eq!(value("-(1 + 1) * max(1, 3, 2) + 5e-1"), Ok(-5.5));
        assert_eq!(value("if(a.sum > 5 and 1 < 2, floor(2.5), missing)"), Ok(2.0));
    }

    #[test]
    fn a_missing_or_undefined_part_never_gives_a_number() {
        assert_eq!(value("max(1, missing)"), Err("missing".into()));
        assert_eq!(value("1 or missing"), Err("missing".into()));
        for text in ["max(1, 0 / 0)", "1 / (1 / 0)", "0 / 0 < 1"] {
            assert!(value(text).unwrap().is_nan(), "{text}");
        }
    }

    #[test]
    fn a_malformed_formula_says_what_is_wrong() {
        for (text, complaint) in [
            ("1 +", "ends"),
            ("(1", "`)`"),
            ("1 2", "operator"),
            ("sqrt(4)", "none of"),
            ("1 % 2", "`%`"),
            ("if(1)", "3 arguments"),
        ] {
            assert!(value(text).unwrap_err().contains(complaint), "{text}");
        }
        assert!(value(&"(".repeat(100_000)).unwrap_err().contains("limit"));
    }
}
