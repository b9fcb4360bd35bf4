//! Kernel names: demangled, shortened to the function, and matched against patterns.

pub mod labels;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use fancy_regex::Regex;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Substitutions let a short symbol expand exponentially, so demangling stops at this size.
const LONGEST_DEMANGLED: usize = 4 << 20;
const DEEPEST_NESTING: u32 = 4096;

/// Which form of a kernel's name is matched or printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum NameBase {
    #[default]
    Function,
    Demangled,
    Mangled,
}

impl NameBase {
    pub fn of(self, mangled: &str) -> String {
        match self {
            Self::Function => function(mangled),
            Self::Demangled => demangle(mangled),
            Self::Mangled => mangled.to_owned(),
        }
    }
}

/// The whole signature, or the symbol itself where it is not a C++ name.
pub fn demangle(mangled: &str) -> String {
    render(mangled, DemangleOptions::new()).unwrap_or_else(|| mangled.to_owned())
}

/// The name with its namespaces and template arguments, but no return type or parameters.
pub fn qualified(mangled: &str) -> String {
    render(mangled, DemangleOptions::new().no_params().no_return_type())
        .unwrap_or_else(|| mangled.to_owned())
}

/// The function's own name: `foo` for `void ns::foo<int>(float*)`.
pub fn function(mangled: &str) -> String {
    if let Some(name) = leading_identifier(mangled) {
        return name.to_owned();
    }
    let mut depth = 0_usize;
    let mut outer = String::new();
    for character in qualified(mangled).chars() {
        match character {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => outer.push(character),
            _ => {}
        }
    }
    match outer.rsplit("::").next() {
        Some(name) if mangled.starts_with("_Z") && !name.is_empty() => name.to_owned(),
        _ => mangled.to_owned(),
    }
}

/// For each parameter, whether it is declared as a pointer. `None` for a name with no signature.
pub fn pointer_parameters(mangled: &str) -> Option<Vec<bool>> {
    mangled.starts_with("_Z").then_some(())?;
    let (signature, mut pointers) = (demangle(mangled), Vec::new());
    let (mut depth, mut end) = (0, signature.len().saturating_sub(1));
    for (index, character) in
        signature.char_indices().rev().take_while(|_| signature.ends_with(')'))
    {
        match character {
            ')' | '>' | ']' | '}' => depth += 1,
            '(' | '<' | '[' | '{' => depth -= 1,
            _ => {}
        }
        if depth == 0 || depth == 1 && character == ',' {
            let declared =
                signature[index + 1..end].trim_end_matches(" restrict").trim_end_matches(" const");
            pointers.insert(0, declared.ends_with(['*', '&']));
            end = index;
        }
        if depth == 0 {
            break;
        }
    }
    Some(pointers)
}

/// Reads the last of the length-prefixed identifiers that open a symbol. A kernel is never a member
/// of a class, so this is its name, however deep the templates after it go.
fn leading_identifier(mangled: &str) -> Option<&str> {
    let body = mangled.strip_prefix("_Z")?;
    let nested = body.starts_with('N');
    let mut rest = body.strip_prefix('N').unwrap_or(body);
    let mut last = None;
    loop {
        rest = rest.strip_prefix('L').unwrap_or(rest);
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let Ok(length) = rest[..digits].parse::<usize>() else {
            return last.filter(|_| rest.starts_with(['I', 'E', 'B']));
        };
        let (name, after) = rest[digits..].split_at_checked(length)?;
        if !nested {
            return Some(name);
        }
        (last, rest) = (Some(name), after);
    }
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_DEMANGLED {
            return Err(fmt::Error);
        }
        Ok(())
    }
}

fn render(mangled: &str, options: DemangleOptions) -> Option<String> {
    if !mangled.starts_with("_Z") {
        return None;
    }
    let work = || {
        let parsing = ParseOptions::default().recursion_limit(DEEPEST_NESTING);
        let symbol = Symbol::new_with_options(mangled, &parsing).ok()?;
        let mut text = Bounded(String::new());
        let options = options.recursion_limit(DEEPEST_NESTING);
        symbol.structured_demangle(&mut text, &options).ok()?;
        Some(text.0)
    };
    // The demangler recurses once for each nested template.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(64 << 20);
        thread.spawn_scoped(scope, work).ok()?.join().ok()?
    })
}

/// An exact name, or `regex:` and an expression that may match any part of the name.
#[derive(Clone, Debug)]
pub enum Pattern {
    Exact(String),
    Regex(Regex),
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        match text.strip_prefix("regex:") {
            Some(expression) => Regex::new(expression)
                .map(Self::Regex)
                .map_err(|error| format!("`{expression}` is not a regular expression: {error}")),
            None => Ok(Self::Exact(text.to_owned())),
        }
    }

    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Exact(text) => text == name,
            Self::Regex(expression) => expression.is_match(name).unwrap_or(false),
        }
    }
}

/// Whether a kernel exchanges data with other ranks, and so waits for them.
pub fn is_collective(mangled: &str) -> bool {
    function(mangled).starts_with("nccl") || mangled.contains("nvshmem")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_function_name_drops_namespaces_templates_and_parameters() {
        assert_eq!(function("_Z3fooPKfPf"), "foo");
        assert_eq!(function("_ZN2at6native6reduceILi4EEEvi"), "reduce");
        assert_eq!(function("_ZN12_GLOBAL__N_14stepEv"), "step");
        assert_eq!(function("_ZN2nsL5localEv"), "local");
        assert_eq!(function("triton_poi_0"), "triton_poi_0");
        assert_eq!(function("_Z99cut"), "_Z99cut");
    }

    #[test]
    fn pointers_are_told_from_numbers_and_structs_that_hold_pointers() {
        assert_eq!(pointer_parameters("_Z9add_keyedPimm"), Some(vec![true, false, false]));
        assert_eq!(pointer_parameters("_Z1kIPKfEvT_St4pairIPiS4_E"), Some(vec![true, false]));
        assert_eq!(pointer_parameters("_Z99cut"), Some(Vec::new()));
        assert_eq!(pointer_parameters("triton_poi_0"), None);
    }

    #[test]
    fn three_hundred_nested_templates_demangle() {
        let name = format!("_Z1kI{}i{}Evv", "1AI".repeat(300), "E".repeat(300));
        assert_eq!(function(&name), "k");
        assert_eq!(demangle(&name).matches("A<").count(), 300);
    }

    #[test]
    fn a_pattern_is_exact_unless_it_says_regex() {
        assert!(!Pattern::new("fo").unwrap().matches("foo"));
        assert!(Pattern::new("regex:^fo").unwrap().matches("foo"));
        assert!(Pattern::new("regex:(").is_err());
    }

    #[test]
    fn collectives_are_known_by_name() {
        assert!(is_collective(
            "_Z40ncclDevKernel_AllReduce_Sum_f32_RING_LL_24ncclDevKernelArgsStorageILm4096EE"
        ));
        assert!(is_collective("_Z24barrier_on_stream_kernelP13nvshmemi_team"));
        assert!(!is_collective("_Z3fooPf"));
    }
}
