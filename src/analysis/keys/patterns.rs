//! Finds the prefixes and patterns that many of a map's bytes share.
//!
//! The keys are put in a trie of words and separators. At each step a word that has enough of the bytes gets
//! a branch of its own, and all other words share one that stands for any, as in log parsers such as Drain.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::answer::KeyPattern;
use super::weighted::{Sum, Weighted};

/// The share of the map's bytes that a pattern needs, and that one with a number in it needs.
const LEAST_SHARE: f64 = 0.05;
const LEAST_SHARE_OF_NUMBER: f64 = 0.15;
/// A pattern gives way to a narrower one that has this much of it.
const NEARLY_ALL: f64 = 0.95;
/// On all levels together.
const MOST_PATTERNS: usize = 8;

/// A key, whose text is what the trie has not yet taken of it.
type Rest<'a> = Weighted<'a>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Token<'a> {
    End,
    Separator(&'a str),
    Word(&'a str),
    AnyWord,
}

struct Trie {
    whole: Sum,
    bytes: f64,
}

/// The map has so many `bytes`.
pub fn find(keys: &[Weighted], bytes: u64) -> Vec<KeyPattern> {
    let trie = Trie { whole: Sum::of(keys), bytes: bytes as f64 };
    let mut patterns = trie.below(keys.to_vec(), "");
    // What all keys share only pushes the telling patterns aside.
    while let [only] = &mut patterns[..]
        && !only.parts.is_empty()
        && only.bytes as f64 >= NEARLY_ALL * trie.whole.bytes
    {
        patterns = std::mem::take(&mut only.parts);
    }
    let mut order = Vec::new();
    list(&patterns, &mut order);
    order.sort_by_key(|&(bytes, _)| Reverse(bytes));
    let kept = Vec::from_iter(order.into_iter().take(MOST_PATTERNS).map(|it| it.1));
    keep(&mut patterns, &kept);
    patterns
}

fn list(patterns: &[KeyPattern], all: &mut Vec<(u64, String)>) {
    for pattern in patterns {
        all.push((pattern.bytes, pattern.pattern.clone()));
        list(&pattern.parts, all);
    }
}

fn keep(patterns: &mut Vec<KeyPattern>, kept: &[String]) {
    patterns.retain(|it| kept.contains(&it.pattern));
    patterns.iter_mut().for_each(|it| keep(&mut it.parts, kept));
}

impl Trie {
    /// The patterns that add a word to `start`, heaviest first.
    fn below(&self, keys: Vec<Rest>, start: &str) -> Vec<KeyPattern> {
        let mut patterns = Vec::new();
        for (token, keys) in self.branches(keys, start) {
            match token {
                Token::End => {}
                Token::Word(word) => patterns.push(self.pattern(keys, format!("{start}{word}"))),
                Token::Separator(text) => {
                    patterns.extend(self.below(keys, &format!("{start}{text}")))
                }
                Token::AnyWord => patterns.extend(self.below(keys, &with_star(start))),
            }
        }
        patterns.sort_by_key(|pattern| Reverse(pattern.bytes));
        patterns
    }

    /// For keys that all match `start`, which has just gained a word.
    fn pattern(&self, keys: Vec<Rest>, start: String) -> KeyPattern {
        let sum = Sum::of(&keys);
        let is_nearly_all = |bytes: f64| bytes >= NEARLY_ALL * sum.bytes;
        let mut branches = self.branches(keys.clone(), &start).into_iter();
        match branches.find(|(_, keys)| is_nearly_all(Sum::of(keys).bytes)) {
            Some((Token::End, keys)) => Sum::of(&keys).pattern(start, self.whole, Vec::new()),
            Some((Token::Separator(text) | Token::Word(text), keys)) => {
                self.pattern(keys, start + text)
            }
            _ => {
                let mut parts = self.below(keys, &start);
                match parts.first() {
                    Some(part) if is_nearly_all(part.bytes as f64) => parts.swap_remove(0),
                    // What nearly all keys have after a star tells none of them from another.
                    Some(part)
                        if part.entries as f64 >= NEARLY_ALL * sum.entries
                            && part.pattern.starts_with(&with_star(&start))
                            && parts.len() == 1 =>
                    {
                        sum.pattern(with_star(&start), self.whole, parts.swap_remove(0).parts)
                    }
                    _ => sum.pattern(with_star(&start), self.whole, parts),
                }
            }
        }
    }

    /// Takes one token from each key, and leaves out the branches that are too small.
    fn branches<'a>(&self, keys: Vec<Rest<'a>>, start: &str) -> Vec<(Token<'a>, Vec<Rest<'a>>)> {
        let may_be_signed = start.is_empty() || start.ends_with(['=', '(']);
        let mut by_token = BTreeMap::<_, Vec<Rest>>::new();
        for key in keys {
            let (token, text) = split(key.text, may_be_signed);
            by_token.entry(token).or_default().push(Rest { text, ..key });
        }
        let (mut branches, mut others) = (Vec::new(), Vec::new());
        for (token, keys) in by_token {
            match token {
                _ if self.is_enough(token, &keys) => branches.push((token, keys)),
                Token::Word(_) => others.extend(keys.into_iter().map(|key| Rest {
                    text: key.text.trim_start_matches(char::is_alphanumeric),
                    ..key
                })),
                _ => {}
            }
        }
        branches
            .extend(self.is_enough(Token::AnyWord, &others).then_some((Token::AnyWord, others)));
        branches
    }

    /// One key is no pattern, nor is what the sample cannot tell from nothing.
    fn is_enough(&self, token: Token, keys: &[Rest]) -> bool {
        let is_number = matches!(token, Token::Word(word) if !word.contains(char::is_alphabetic));
        let (sum, share) =
            (Sum::of(keys), if is_number { LEAST_SHARE_OF_NUMBER } else { LEAST_SHARE });
        sum.keys > 1 && sum.bytes >= share * self.bytes && sum.bytes > sum.margin(self.whole)
    }
}

/// The first token and the rest. The number at the end of a word, as in `field12`, is a token of its own.
fn split(text: &str, may_be_signed: bool) -> (Token<'_>, &str) {
    let is_digit = |c: char| c.is_ascii_digit();
    let unsigned =
        text.strip_prefix('-').filter(|rest| may_be_signed && rest.starts_with(is_digit));
    let after = unsigned.unwrap_or(text).trim_start_matches(char::is_alphanumeric);
    let word = &text[..text.len() - after.len()];
    let stem = word.trim_end_matches(is_digit);
    // One letter before digits is often the start of a hexadecimal id.
    let is_stem = stem.len() > 1 && stem.chars().all(char::is_alphabetic);
    match text.chars().next() {
        None => (Token::End, text),
        Some(first) if word.is_empty() => {
            let (separator, rest) = text.split_at(first.len_utf8());
            (Token::Separator(separator), rest)
        }
        Some(_) if is_stem => (Token::Word(stem), &text[stem.len()..]),
        Some(_) => (Token::Word(word), after),
    }
}

/// One star does for the groups of a UUID, a date or an address.
fn with_star(start: &str) -> String {
    let joined = start.strip_suffix(['-', '.']).filter(|before| before.ends_with('*'));
    format!("{}*", joined.unwrap_or(start).trim_end_matches('*'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn of(texts: &[String]) -> Vec<KeyPattern> {
        let key = |text| Weighted { text, entries: 1.0, bytes: 1.0, variance: 0.0 };
        find(&Vec::from_iter(texts.iter().map(|text| key(text))), texts.len() as u64)
    }

    fn words(patterns: &[KeyPattern]) -> String {
        let one = |it: &KeyPattern| match &it.parts[..] {
            [] => format!("{} {}", it.bytes, it.pattern),
            parts => format!("{} {} [{}]", it.bytes, it.pattern, words(parts)),
        };
        Vec::from_iter(patterns.iter().map(one)).join("; ")
    }

    #[track_caller]
    fn check(key: impl Fn(u64) -> String, expected: &str) {
        assert_eq!(words(&of(&Vec::from_iter((0..1000).map(key)))), expected);
    }

    #[test]
    fn what_keys_share_is_found_at_their_start_and_after_what_varies() {
        let either = |n: u64, often, rarely| if n % 10 < 7 { often } else { rarely };
        let hex = |n: u64| format!("{:016x}", (n + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        check(
            |n| format!("orders-{}/field{n}", either(n, "big", "small")),
            "700 orders-big/field*; 300 orders-small/field*",
        );
        check(
            |n| format!("user:{n}:{}", either(n, "cart", "profile")),
            "700 user:*:cart; 300 user:*:profile",
        );
        check(
            |n| format!("{}-{}.{}", hex(n), hex(7 * n), either(n, "png", "css")),
            "700 *.png; 300 *.css",
        );
        check(|n| format!("tenant{}/{}", if n < 500 { 7 } else { n }, hex(n)), "500 tenant7/*");
        check(
            |n| format!("Key(id={}, of={})", n as i64 - 500, either(n, "a", "b")),
            "700 Key(id=*, of=a); 300 Key(id=*, of=b)",
        );
        check(
            |n| {
                format!(
                    "/app/{}/{}/{n}",
                    either(n, "jobs", "locks"),
                    if n < 600 { "eu" } else { "us" }
                )
            },
            "700 /app/jobs/* [420 /app/jobs/eu/*; 280 /app/jobs/us/*]; \
             300 /app/locks/* [180 /app/locks/eu/*; 120 /app/locks/us/*]",
        );
        check(|n| either(n, "cart", "user").into(), "700 cart; 300 user");
        check(|n| format!("session-{}", hex(n)), "1000 session-*");
        check(hex, "");
    }

    fn matches(pattern: &str, text: &str) -> bool {
        let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
        let Some(text) = text.strip_prefix(start) else { return false };
        (0..=text.len()).any(|at| text.get(at..).is_some_and(|text| matches(rest, text)))
    }

    fn assert_sound(patterns: &[KeyPattern], texts: &[String], most: u64) {
        assert!(patterns.iter().map(|it| it.bytes).sum::<u64>() <= most);
        for it in patterns {
            let matching = texts.iter().filter(|text| matches(&it.pattern, text)).count();
            assert!((2..=matching as u64).contains(&it.entries), "{it:?} of {texts:?}");
            assert_sound(&it.parts, texts, it.bytes);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(26), failure_persistence: None, ..ProptestConfig::with_cases(64) })]

        #[test]
        fn a_pattern_counts_only_keys_that_match_it(texts in prop::collection::vec("[ab1é/=-]{0,7}", 0..80)) {
            assert_sound(&of(&texts), &texts, texts.len() as u64);
        }
    }
}
