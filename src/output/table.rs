//! Text that fits the terminal. Everything written here is made safe for one.

use crate::text::{clip, plain};
use anstyle::AnsiColor;
use std::io::{self, IsTerminal, Write};

/// Paragraphs are no wider than this, even in a wider window.
const READABLE: usize = 120;
const BAR: usize = 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// `None` where the output is not a terminal: nothing is cut then, and there are no bars.
    pub width: Option<usize>,
    pub colour: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Warning,
}

impl Style {
    pub fn of_standard_output() -> Self {
        if !io::stdout().is_terminal() {
            return Self::default();
        }
        let width = terminal_size::terminal_size_of(io::stdout())
            .map_or(80, |(width, _)| usize::from(width.0));
        let plain = std::env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty())
            || std::env::var_os("TERM").is_some_and(|it| it == "dumb");
        Self { width: Some(width.max(40)), colour: !plain }
    }

    /// A bar for a percentage. It stops at its full length; the number beside it does not.
    pub fn bar(self, percent: f64) -> String {
        let filled = (percent / 100.0 * BAR as f64).round().clamp(0.0, BAR as f64) as usize;
        self.width.map(|_| "█".repeat(filled) + &"·".repeat(BAR - filled)).unwrap_or_default()
    }
}

pub struct Printer<'a> {
    pub out: &'a mut dyn Write,
    pub style: Style,
}

impl Printer<'_> {
    /// One line, never cut, so that it can be copied.
    pub fn line(&mut self, tone: Tone, text: &str) -> io::Result<()> {
        let style = match tone {
            Tone::Strong if self.style.colour => anstyle::Style::new().bold(),
            Tone::Faint if self.style.colour => anstyle::Style::new().dimmed(),
            Tone::Warning if self.style.colour => AnsiColor::Yellow.on_default(),
            _ => anstyle::Style::new(),
        };
        writeln!(self.out, "{style}{}{style:#}", plain(text).trim_end())
    }

    pub fn blank(&mut self) -> io::Result<()> {
        writeln!(self.out)
    }

    /// Wrapped between words, each line with this indent.
    pub fn paragraph(&mut self, tone: Tone, indent: usize, text: &str) -> io::Result<()> {
        let width = self.style.width.unwrap_or(READABLE).min(READABLE).max(indent + 20);
        let (margin, text) = (" ".repeat(indent), plain(text));
        let options = textwrap::Options::new(width)
            .initial_indent(&margin)
            .subsequent_indent(&margin)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(self.style.width.is_some());
        textwrap::wrap(text.trim(), options).iter().try_for_each(|line| self.line(tone, line))
    }

    /// `columns` has a letter for each column: `l` or `r` for its alignment, in upper case if the
    /// column may be cut to fit the window. Columns that still do not fit are left off the right.
    pub fn table(
        &mut self,
        indent: usize,
        columns: &str,
        heading: &[&str],
        rows: &[Vec<String>],
    ) -> io::Result<()> {
        // Where nothing is cut, one enormous name must still not pad every other row.
        const WIDEST: usize = 160;
        let heading = (!heading.is_empty())
            .then(|| heading.iter().map(|&cell| cell.to_owned()).collect::<Vec<_>>());
        let cells: Vec<Vec<String>> = heading
            .iter()
            .chain(rows)
            .map(|row| row.iter().map(|cell| plain(cell)).collect())
            .collect();
        let kinds: Vec<char> = columns.chars().collect();
        let widest = |column: usize| {
            cells
                .iter()
                .filter_map(|row| row.get(column))
                .map(|cell| cell.chars().count())
                .max()
                .unwrap_or(0)
        };
        let mut widths: Vec<usize> =
            (0..kinds.len()).map(|column| widest(column).min(WIDEST)).collect();
        while let Some(limit) = self.style.width {
            let total = indent
                + widths.iter().filter(|&&width| width > 0).map(|width| width + 2).sum::<usize>();
            let shrinkable = (0..widths.len())
                .filter(|&column| kinds[column].is_uppercase() && widths[column] > 16);
            match shrinkable.max_by_key(|&column| widths[column]) {
                _ if total <= limit + 2 => break,
                Some(column) => widths[column] -= 1,
                None => drop(widths.pop()),
            }
        }
        for (index, row) in cells.iter().enumerate() {
            let mut line = " ".repeat(indent);
            for ((cell, &width), kind) in
                row.iter().zip(&widths).zip(&kinds).filter(|((_, width), _)| **width > 0)
            {
                let cell =
                    if self.style.width.is_some() { clip(cell, width) } else { cell.clone() };
                line += &if kind.eq_ignore_ascii_case(&'r') {
                    format!("{cell:>width$}  ")
                } else {
                    format!("{cell:<width$}  ")
                };
            }
            self.line(
                if index == 0 && heading.is_some() { Tone::Faint } else { Tone::Plain },
                &line,
            )?;
        }
        Ok(())
    }
}
