//! Masks the secrets in a command, since reports are shared.

use fancy_regex::{Captures, Regex};
use std::sync::LazyLock;

pub const MASK: &str = "***";

/// A name that has one of these anywhere, or ends in one of the next, stands for a secret.
const ANYWHERE: [&str; 5] = ["secret", "password", "passwd", "passphrase", "credential"];
const LAST: [&str; 13] = [
    "token",
    "key",
    "apikey",
    "authtoken",
    "accesskey",
    "pass",
    "pwd",
    "auth",
    "authorization",
    "cookie",
    "signature",
    "sig",
    "pat",
];
/// But `--pad_token` and `--sort-key` do not, and nor does `--password-file`.
const INNOCENT_BEFORE: [&str; 22] = [
    "bos", "eos", "pad", "unk", "sep", "cls", "mask", "stop", "start", "end", "per", "max", "sort",
    "text", "label", "input", "output", "only", "skip", "two", "use", "no",
];
const INNOCENT_LAST: [&str; 5] = ["file", "path", "dir", "env", "stdin"];

/// `hfToken`, `--hf-token` and `HF_TOKEN` all have the words `hf` and `token`.
fn words(name: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Z]+(?![a-z])|[A-Z]?[a-z]+"));
    WORD.find_iter(name).flatten().map(|word| word.as_str().to_lowercase()).collect()
}

fn names_a_secret(name: &str) -> bool {
    let words = words(name);
    let Some((last, before)) = words.split_last() else { return false };
    let is_innocent = before.last().is_some_and(|word| INNOCENT_BEFORE.contains(&word.as_str()));
    let has_one = |word: &String| ANYWHERE.iter().any(|part| word.contains(part));
    words.iter().any(has_one) && !INNOCENT_LAST.contains(&last.as_str())
        || LAST.contains(&last.as_str()) && !is_innocent
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Each has a group `value`, which is a secret unless a group `name` says otherwise.
static FORMS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    [
        r"(?i)\b(?:bearer|authorization:\s*(?:basic|token))\s+(?<value>[\w.~+/=-]+)",
        r"://[^\s/:@]*:(?<value>[^\s/]+)@",
        r"https?://(?<value>[^\s/:@]+)@",
        // Tokens that are known by their own prefix.
        r"\b(?<value>(?:hf_|gh[pousr]_)[A-Za-z0-9]{20,}|(?:github_pat_|glpat-|sk-|xox[a-z]-|AIza)[\w-]{20,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]+)",
        r#"(?<name>[\w.-]+)(?:["']?\s*=\s*|["']:\s*|:\s+)(?<value>"[^"]*"|'[^']*'|[^\s"'&;]+)"#,
        r#"(?<name>-[\w.-]+)\s+(?<value>"[^"]*"|'[^']*'|[^\s"'&;-][^\s"'&;]*)"#,
]
    .map(pattern)
});

/// Masks within one word, which may be a URL, JSON, or a whole script for `sh -c`.
fn mask_within(word: &str) -> String {
    let is_secret =
        |found: &Captures<str>| found.name("name").is_none_or(|name| names_a_secret(name.as_str()));
    let mut text = word.to_owned();
    for form in &*FORMS {
        let mut from = 0;
        while let Ok(Some(found)) = form.captures_from_pos(text.as_str(), from)
            && let Some(value) = found.name("value").map(|value| value.range())
        {
            // An innocent value may hold a secret of its own, as a URL's query does.
            from = value.start;
            if is_secret(&found) {
                let quote = usize::from(text[value.clone()].starts_with(['"', '\'']));
                text.replace_range(value.start + quote..value.end - quote, MASK);
                from += MASK.len() + 2 * quote;
            }
        }
    }
    text
}

pub fn mask(command: &[String]) -> Vec<String> {
    let is_name = |text: &str| {
        text.chars().all(|it| it.is_alphanumeric() || "_.-+".contains(it)) && names_a_secret(text)
    };
    let masked = |(index, word): (usize, &String)| {
        let flag = index.checked_sub(1).map(|before| command[before].as_str());
        let follows_flag = flag.is_some_and(|flag| flag.starts_with('-') && is_name(flag));
        match word.split_once('=') {
            _ if follows_flag && !word.starts_with("--") => MASK.into(),
            // The whole rest is the value, unless this is a script such as `KEY=x python a.py`.
            Some((name, _)) if is_name(name) && flag != Some("-c") => format!("{name}={MASK}"),
            _ => mask_within(word),
        }
    };
    command.iter().enumerate().map(masked).collect()
}

#[cfg(test)]
mod tests {
    fn masked(line: &str) -> Vec<String> {
        let once = super::mask(&shlex::split(line).unwrap());
        assert_eq!(super::mask(&once), once);
        once
    }

    #[test]
    fn secrets_are_masked_in_every_form_that_commands_give_them() {
        for line in [
            "train --hf_token SECRET --steps 3",
            "train --apiKey=SECRET -password SECRET wandb.api_key=SECRET",
            "env KEY=SECRET PGPASSWORD=SECRET aws_secret_access_key=SECRET DB_PASS=SECRET ./app",
            "app postgres://me:SECRET@db/x --url=https://SECRET@host/repo redis://:SECRET@host",
            "app '--data=https://host/a?user=me&token=SECRET&sig=SECRET&part=2'",
            "sh -c 'HF_TOKEN=SECRET python a.py --fast --token SECRET; b --key \"SECRET\"'",
            r#"app --config '{"model": "a", "api_key": "SECRET"}' -H 'X-Api-Key: SECRET'"#,
        ] {
            assert_eq!(
                masked(&line.replace("SECRET", "s3.cr-t")),
                shlex::split(&line.replace("SECRET", "***")).unwrap()
            );
        }
        let unnamed =
            format!("app hf_{} 'Authorization: Bearer abc' '--password=a b'", "x".repeat(34));
        assert_eq!(masked(&unnamed), ["app", "***", "Authorization: *** ***", "--password=***"]);
    }

    #[test]
    fn ordinary_arguments_stay() {
        let line = "env CUDA_VISIBLE_DEVICES=0 train --max-tokens 9 --tokenizer gpt2 --pad_token x \
                    --num_key_value_heads=8 --sort-key loss --password-file p --token --fast \
                    ssh://git@host/repo https://host:8080/a?b=c hf_config.json monkey=1";
        assert_eq!(masked(line), shlex::split(line).unwrap());
    }
}
