//! Short names that still tell kernels apart.

use crate::names;
use std::collections::{BTreeMap, BTreeSet, HashMap};

const MOST_WORDS: usize = 3;
const LONGEST_WORD: usize = 72;

/// One label for each mangled name: the function's name, with the rarest words of its signature
/// where several kernels share that name, and a number where even those are equal.
pub fn labels(mangled: &[&str]) -> Vec<String> {
    let mut labels: Vec<String> = mangled.iter().map(|name| names::function(name)).collect();
    for namesakes in equal(&labels) {
        let signatures: Vec<String> =
            namesakes.iter().map(|&index| names::demangle(mangled[index])).collect();
        let words: Vec<Vec<&str>> = signatures.iter().map(|signature| words(signature)).collect();
        let mut users: HashMap<&str, usize> = HashMap::new();
        words.iter().flatten().for_each(|word| *users.entry(word).or_default() += 1);
        for (&index, own) in namesakes.iter().zip(&words) {
            let mut telling: Vec<(usize, &str)> = own
                .iter()
                .copied()
                .enumerate()
                .filter(|(_, word)| users[word] < namesakes.len())
                .collect();
            // Long words name an operation or a tile, and short ones are mostly numbers.
            telling.sort_by_key(|&(_, word)| (users[word], std::cmp::Reverse(word.len())));
            telling.truncate(MOST_WORDS);
            telling.sort_unstable();
            if !telling.is_empty() {
                labels[index] += &format!(
                    "<{}>",
                    telling
                        .iter()
                        .map(|(_, word)| crate::text::clip(word, LONGEST_WORD))
                        .collect::<Vec<_>>()
                        .join(", ")
                );
            }
        }
    }
    for twins in equal(&labels) {
        twins
            .into_iter()
            .zip(1..)
            .for_each(|(index, number)| labels[index] += &format!(" #{number}"));
    }
    labels
}

/// The indices of each text that occurs more than once.
fn equal(texts: &[String]) -> Vec<Vec<usize>> {
    let mut groups: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    texts.iter().enumerate().for_each(|(index, text)| groups.entry(text).or_default().push(index));
    groups.into_values().filter(|group| group.len() > 1).collect()
}

/// Words of C++, and of libraries' plumbing, that say nothing about what a kernel does.
const FILLERS: [&str; 24] = [
    "anonymous",
    "namespace",
    "operator",
    "const",
    "lambda",
    "void",
    "std",
    "at",
    "native",
    "c10",
    "array",
    "char",
    "unsigned",
    "detail",
    "auto",
    "type",
    "enable_if",
    "TensorIterator",
    "TensorIteratorBase",
    "OffsetCalculator",
    "TrivialOffsetCalculator",
    "gpu_kernel_impl",
    "gpu_kernel_impl_nocast",
    "binary_internal",
];
/// What PyTorch puts around the name of an operation.
const ENDINGS: [&str; 9] = [
    "_cuda",
    "_impl",
    "_kernel",
    "_tensor_scalar",
    "_tensor_tensor",
    "_functor",
    "Functor",
    "_scalar",
    "Ops",
];

fn words(signature: &str) -> Vec<&str> {
    let bare = |word| {
        ENDINGS.iter().fold(word, |word: &str, ending| {
            word.strip_suffix(ending).filter(|it| !it.is_empty()).unwrap_or(word)
        })
    };
    let mut seen = BTreeSet::new();
    signature
        .split(|it: char| !(it.is_alphanumeric() || it == '_'))
        .filter(|word| !word.is_empty() && !FILLERS.contains(word))
        .map(|word| {
            if signature.contains("at::native") {
                bare(word.strip_prefix("CUDAFunctor_").unwrap_or(word))
            } else {
                word
            }
        })
        .filter(|word| seen.insert(*word))
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn namesakes_keep_what_tells_them_apart() {
        let names = [
            "_Z3fooPf",
            "_ZN7cutlass6KernelI9gemm_128xEEvT_",
            "_ZN7cutlass6KernelI8gemm_64xEEvT_",
            "fused",
            "fused",
        ];
        assert_eq!(
            super::labels(&names),
            ["foo", "Kernel<gemm_128x>", "Kernel<gemm_64x>", "fused #1", "fused #2"]
        );
    }
}
