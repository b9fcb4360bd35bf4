//! Short names that still tell kernels apart.

use crate::names;
use crate::text::clip;
use std::collections::{BTreeMap, BTreeSet, HashMap};

const MOST_WORDS: usize = 3;
const LONGEST_WORD: usize = 72;

/// One label for each mangled name: the function's name, with the operation where that name is only
/// a wrapper's, and with the rarest words of its signature where several kernels are still alike.
pub fn labels(mangled: &[&str]) -> Vec<String> {
    labels_with(mangled, &[])
}

/// Kernels of one signature are told apart by those of their `traits` that differ, and else by a
/// number.
pub fn labels_with(mangled: &[&str], traits: &[Vec<String>]) -> Vec<String> {
    let mut labels: Vec<String> = mangled.iter().map(|name| base(name)).collect();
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
            let opened = labels[index].strip_suffix('>').map(|it| format!("{it}, "));
            telling.truncate(if opened.is_some() { 1 } else { MOST_WORDS });
            telling.sort_unstable();
            if !telling.is_empty() {
                let words: Vec<_> =
                    telling.iter().map(|(_, word)| clip(word, LONGEST_WORD)).collect();
                let start = opened.unwrap_or_else(|| format!("{}<", labels[index]));
                labels[index] = format!("{start}{}>", words.join(", "));
            }
        }
    }
    for twins in equal(&labels).into_iter().filter(|_| !traits.is_empty()) {
        let mut users: HashMap<&String, usize> = HashMap::new();
        for word in twins.iter().flat_map(|&index| &traits[index]) {
            *users.entry(word).or_default() += 1;
        }
        let differs = |word: &&String| users[word] < twins.len();
        for &index in &twins {
            let own: Vec<&str> = traits[index].iter().filter(differs).map(String::as_str).collect();
            if !own.is_empty() {
                labels[index] += &format!(" ({})", own.join(", "));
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

fn base(mangled: &str) -> String {
    names::function(mangled) + &operation(mangled).map(|it| format!("<{it}>")).unwrap_or_default()
}

/// What a kernel does, where its name is only a wrapper's.
pub fn operation(mangled: &str) -> Option<String> {
    let name = names::function(mangled);
    let is_wrapper = WRAPPERS.split(' ').any(|it| name == it) || name.contains("elementwise_");
    let signature = if is_wrapper { names::demangle(mangled) } else { String::new() };
    let arguments = signature.split_once(&format!("{name}<")).map(|it| words(it.1));
    let is_operation = |word: &&str| {
        !word.starts_with(|it: char| it.is_ascii_digit())
            && !TYPES.split_whitespace().any(|it| it == *word)
    };
    arguments?.into_iter().find(is_operation).map(|word| clip(word, LONGEST_WORD))
}

const WRAPPERS: &str = "Kernel Kernel2 device_kernel reduce_kernel multi_tensor_apply_kernel";
const TYPES: &str = "bool short int long float double Half BFloat16 complex true false";
/// Words of C++, and of libraries' plumbing, that say nothing about what a kernel does.
const FILLERS: &str = "anonymous namespace operator const lambda void std at native c10 array \
                       char unsigned detail auto type enable_if cuda templates kernel cutlass \
                       cutlass__5x_cudnn conv gemm reduction TensorIterator TensorIteratorBase \
                       OffsetCalculator TrivialOffsetCalculator TensorListMetadata \
                       gpu_kernel_impl gpu_kernel_impl_nocast binary_internal func_wrapper_t \
                       ReduceOp Scalar BinaryFunctor AUnaryFunctor BUnaryFunctor \
                       BinaryOpListAlphaFunctor BinaryOpScalarFunctor";
/// What PyTorch puts before and after the name of an operation.
const BEGINNINGS: &str = "CUDAFunctor_ CUDAFunctorOnSelf_ CUDAFunctorOnOther_ launch_";
const ENDINGS: &str =
    "_out _cuda _impl _kernel _tensor_scalar _tensor_tensor _functor Functor _scalar Ops";

fn words(signature: &str) -> Vec<&str> {
    let is_torch = signature.contains("at::native");
    let bare = |word| {
        let word = BEGINNINGS
            .split(' ')
            .fold(word, |word: &str, it| word.strip_prefix(it).unwrap_or(word));
        ENDINGS.split(' ').fold(word, |word, ending| {
            word.strip_suffix(ending).filter(|it| !it.is_empty()).unwrap_or(word)
        })
    };
    let mut seen = BTreeSet::new();
    signature
        .split(|it: char| !(it.is_alphanumeric() || it == '_'))
        .filter(|word| !word.is_empty() && !FILLERS.split_whitespace().any(|it| it == *word))
        .map(|word| if is_torch { bare(word) } else { word })
        .filter(|word| seen.insert(*word))
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_wrapper_says_its_operation_and_variants_say_what_differs() {
        let fill = "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_11FillFunctorIfEESt5arrayIPcLm1EEEEviT0_T1_";
        assert_eq!(super::labels(&[fill]), ["vectorized_elementwise_kernel<Fill>"]);
        let traits = ["2 warps", "8 warps"].map(|warps| vec![warps.into(), "32 registers".into()]);
        assert_eq!(super::labels_with(&["k", "k"], &traits), ["k (2 warps)", "k (8 warps)"]);
    }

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
