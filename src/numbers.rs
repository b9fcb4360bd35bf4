//! Numbers as people and programs read them, the same in every locale.

use crate::trace::values::Reading;
use serde::{Serialize, Serializer};

pub const MISSING: &str = "n/a";

/// With commas between the thousands of its whole part.
pub fn separated(number: &str) -> String {
    let start = number.find(|it: char| it.is_ascii_digit()).unwrap_or(0);
    let end = number.find('.').unwrap_or(number.len());
    let comma = |index: usize| {
        (index > start && index < end && (end - index).is_multiple_of(3)).then_some(',')
    };
    number
        .char_indices()
        .flat_map(|(index, digit)| comma(index).into_iter().chain([digit]))
        .collect()
}

/// With every digit that matters, and no exponent.
pub fn exact(number: f64) -> String {
    (number + 0.0).to_string()
}

pub fn rounded(number: f64) -> String {
    separated(&match number.abs() {
        _ if number.fract() == 0.0 => exact(number),
        ..0.01 => format!("{number:.5}"),
        _ => format!("{number:.2}"),
    })
}

/// The number in a unit that suits its size.
pub fn scaled(number: f64, unit: &str) -> (String, String) {
    let units: &[&str] = match unit {
        "ns" => &["ns", "us", "ms", "s"],
        "byte" => &["byte", "kB", "MB", "GB", "TB"],
        "byte/s" => &["byte/s", "kB/s", "MB/s", "GB/s", "TB/s"],
        "cycle/s" => &["Hz", "kHz", "MHz", "GHz"],
        "flop/s" => &["flop/s", "kflop/s", "Mflop/s", "Gflop/s", "Tflop/s"],
        "%" => return (format!("{number:.2}"), unit.into()),
        _ => return (rounded(number), unit.into()),
    };
    match ((number.abs().log10() / 3.0) as usize).min(units.len() - 1) {
        0 => (rounded(number), units[0].into()),
        step => {
            (separated(&format!("{:.2}", number / 1000_f64.powi(step as i32))), units[step].into())
        }
    }
}

/// A number and its unit, as they stand in a sentence or a cell.
pub fn quantity(number: f64, unit: &str) -> String {
    match scaled(number, unit) {
        (_, unit) if unit == "%" => format!("{number:.1}%"),
        (text, unit) if unit.is_empty() => text,
        (text, unit) if unit == "inst" => format!("{text} instructions"),
        (text, unit)
            if unit.len() > 3 && unit.chars().all(char::is_alphabetic) && number != 1.0 =>
        {
            format!("{text} {unit}s")
        }
        (text, unit) => format!("{text} {unit}"),
    }
}

pub fn phrase(reading: &Reading, unit: &str) -> String {
    match reading {
        Reading::Number(number) => quantity(*number, unit),
        Reading::Text(text) => text.clone(),
        Reading::Missing(_) => MISSING.into(),
    }
}

/// Serialises a whole number without a fraction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Number(pub f64);

impl Serialize for Number {
    fn serialize<Out: Serializer>(&self, out: Out) -> Result<Out::Ok, Out::Error> {
        if self.0.fract() == 0.0 && self.0.abs() < 9e15 {
            out.serialize_i64(self.0 as i64)
        } else {
            out.serialize_f64(self.0)
        }
    }
}

/// To the nanosecond, in a unit that suits it.
pub fn duration(nanoseconds: f64) -> String {
    quantity(nanoseconds.round(), "ns")
}

pub fn percent(part: f64, whole: f64) -> String {
    quantity(100.0 * part / whole.max(1.0), "%")
}

pub fn times_faster(gain: f64) -> String {
    let digits = [2.0, 10.0].into_iter().filter(|&limit| gain < limit).count();
    format!("{gain:.digits$} times faster")
}

pub fn dimensions([x, y, z]: [u32; 3]) -> String {
    format!("({x}, {y}, {z})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_scaled_and_separated() {
        assert_eq!(separated("-1234567.8912"), "-1,234,567.8912");
        assert_eq!(quantity(16_240.0, "ns"), "16.24 us");
        assert_eq!(quantity(1.98e9, "cycle/s"), "1.98 GHz");
        assert_eq!(quantity(0.0, "byte"), "0 bytes");
        assert_eq!(quantity(207.0, "%"), "207.0%");
        assert_eq!(exact(276_824_064.0), "276824064");
    }
}
