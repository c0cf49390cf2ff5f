//! What a name asks for, and cheap tests that rule out most symbols before any is demangled.

use std::collections::BTreeSet;

use cpp_demangle::DemangleOptions;
use memchr::memmem::Finder;

use super::symbol::{demangle, split_clone};

/// How the names of things other than functions and variables begin, readable and mangled.
const PREFIXES: [(&str, &str); 9] = [
    ("vtable for ", "_ZTV"),
    ("VTT for ", "_ZTT"),
    ("typeinfo for ", "_ZTI"),
    ("typeinfo name for ", "_ZTS"),
    ("guard variable for ", "_ZGV"),
    ("TLS init function for ", "_ZTH"),
    ("TLS wrapper function for ", "_ZTW"),
    ("non-virtual thunk to ", "_ZTh"),
    ("virtual thunk to ", "_ZTv"),
];

/// Words of a readable name that its mangled form may spell in another way.
const UNMANGLED: &str = "void bool char short int long float double signed unsigned const volatile \
    true false wchar_t char8_t char16_t char32_t __int128 __float128 operator new delete anonymous \
    namespace lambda unnamed type auto decltype nullptr noexcept abi std allocator basic_string \
    string char_traits basic_istream basic_ostream basic_iostream istream ostream iostream";

/// How well a symbol fits. `Box<int*>` fits itself literally, and `Box<int**>` by wildcard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Wildcard,
    Qualified,
    Literal,
}

pub(super) struct Pattern {
    /// The name up to its parameter list, without spaces.
    head: String,
    /// The parameter list and qualifiers, without spaces.
    parameters: Option<String>,
    /// A suffix such as `.part.0`.
    clone: String,
    has_return_type: bool,
    mangled_prefix: &'static str,
    /// The identifier with which every match begins, if there is one.
    pub first: Option<String>,
    /// Text that the mangled name of every match holds, most telling first.
    pub needles: Vec<Finder<'static>>,
    /// The last identifier before any template arguments or parameters.
    pub last: String,
}

impl Pattern {
    pub fn new(text: &str) -> Pattern {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let (name, clone) = match text.split_once("[clone") {
            Some((name, clone)) => (name.trim(), clone.replace("[clone", "")),
            None if text.contains("...") => (&*text, String::new()),
            None => (split_clone(&text).0, split_clone(&text).1.into()),
        };
        let (head, parameters) = split_parameters(name);
        let (prefix, mangled_prefix) =
            PREFIXES.into_iter().find(|it| head.starts_with(it.0)).unwrap_or_default();
        let subject = &head[prefix.len()..];
        let qualified = without_return_type(subject);
        let has_return_type = qualified.len() < subject.len();
        // A pattern such as `vtable*` may spell out part of a prefix.
        let in_prefix = |word: &str| PREFIXES.iter().any(|it| it.0.contains(word));
        let start_is_unclear = prefix.contains("thunk") || has_return_type && head.contains('*');
        let first = words(qualified)
            .next()
            .filter(|word| word.whole && qualified.starts_with(word.text) && !in_prefix(word.text));
        let mut needles: Vec<&str> = words(subject)
            .filter(|word| word.is_mangled_as_is() && !in_prefix(word.text))
            .map(|word| word.text)
            .collect();
        let parameter_words = words(parameters.unwrap_or("")).filter(Word::is_mangled_as_is);
        needles.extend(parameter_words.map(|word| word.text));
        // The index has tested the first identifier, so the others rule out more.
        let first = first.filter(|it| it.is_mangled_as_is() && !start_is_unclear).map(|it| it.text);
        needles.sort_by_key(|it| (Some(*it) == first, std::cmp::Reverse(it.len())));
        let outermost = words(qualified).filter(|word| word.depth == 0).last();
        Pattern {
            head: without_spaces(head),
            parameters: parameters.map(without_spaces),
            clone: clone.replace([' ', ']'], ""),
            has_return_type,
            mangled_prefix,
            first: first.map(String::from),
            needles: needles.into_iter().map(|it| Finder::new(it).into_owned()).collect(),
            last: outermost.map_or("", |word| word.text).into(),
        }
    }

    pub fn fit(&self, mangled: &[u8]) -> Option<Fit> {
        if !mangled.starts_with(self.mangled_prefix.as_bytes())
            || !self.needles.iter().all(|needle| needle.find(mangled).is_some())
        {
            return None;
        }
        let (base, clone) = split_clone(str::from_utf8(mangled).ok()?);
        if clone.contains(".cold")
            || clone.is_empty() != self.clone.is_empty()
            || !glob(&self.clone, clone)
        {
            return None;
        }
        if !base.starts_with("_Z") || self.head.starts_with("_Z") {
            return self.head_fit(base).filter(|_| self.parameters.is_none());
        }
        let fit = |options| self.readable_fit(&demangle(base, options)?);
        let in_full = self.has_return_type.then(|| fit(DemangleOptions::new())).flatten();
        in_full.or_else(|| fit(DemangleOptions::new().no_return_type()))
    }

    fn readable_fit(&self, name: &str) -> Option<Fit> {
        let (head, parameters) = split_parameters(name);
        let fit = self.head_fit(&without_spaces(head))?;
        let Some(wanted) = &self.parameters else { return Some(fit) };
        match without_spaces(parameters?).strip_prefix(wanted.replace("(void)", "()").as_str())? {
            "" => Some(fit),
            "const" => Some(fit.min(Fit::Qualified)),
            _ => None,
        }
    }

    fn head_fit(&self, head: &str) -> Option<Fit> {
        if self.head == head {
            return Some(Fit::Literal);
        }
        glob(&self.head, head).then_some(Fit::Wildcard)
    }
}

struct Word<'a> {
    text: &'a str,
    /// No wildcard touches it.
    whole: bool,
    /// How many brackets enclose it.
    depth: i32,
}

impl Word<'_> {
    fn is_mangled_as_is(&self) -> bool {
        let is_known = UNMANGLED.contains(self.text)
            && (!self.whole || UNMANGLED.split(' ').any(|known| known == self.text));
        !is_known && !self.text.starts_with(|c: char| c.is_ascii_digit())
    }
}

fn is_identifier(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

fn nesting(c: char) -> i32 {
    i32::from("<({[".contains(c)) - i32::from(">)}]".contains(c))
}

fn words(text: &str) -> impl Iterator<Item = Word<'_>> {
    let (mut at, mut depth) = (0, 0);
    std::iter::from_fn(move || {
        let start = at + text[at..].find(is_identifier)?;
        depth += text[at..start].chars().map(nesting).sum::<i32>();
        at = text[start..].find(|c| !is_identifier(c)).map_or(text.len(), |len| start + len);
        let whole =
            !text[..start].trim_end().ends_with('*') && !text[at..].trim_start().starts_with('*');
        Some(Word { text: &text[start..at], whole, depth })
    })
}

fn without_spaces(text: &str) -> String {
    text.replace(' ', "")
}

/// Splits `A::f(int) const` into `A::f` and `(int) const`.
fn split_parameters(name: &str) -> (&str, Option<&str>) {
    let is_qualifier = |word: &str| matches!(word, "" | "const" | "volatile");
    let close = name.rfind(')').filter(|&at| name[at + 1..].split([' ', '&']).all(is_qualifier));
    let mut depth = 0;
    let open = close.and_then(|close| {
        name[..=close].rmatch_indices(['(', ')']).find(|(_, bracket)| {
            depth += if *bracket == ")" { 1 } else { -1 };
            depth == 0
        })
    });
    match open.map(|(at, _)| (name[..at].trim_end(), &name[at..])) {
        Some((head, parameters)) if head != "operator" && !head.ends_with(":operator") => {
            (head, Some(parameters))
        }
        _ => (name, None),
    }
}

/// What follows the last space that is outside brackets and stands before a new name.
fn without_return_type(head: &str) -> &str {
    let end = words(head).find(|word| word.text == "operator" && word.depth == 0);
    let end = end.map_or(head.len(), |word| word.text.as_ptr() as usize - head.as_ptr() as usize);
    let (mut depth, mut start) = (0, 0);
    for (at, c) in head[..end].char_indices() {
        depth += nesting(c);
        let (before, after) = (&head[..at], &head[at + c.len_utf8()..]);
        if c == ' '
            && depth == 0
            && !before.ends_with([':', '~'])
            && (after.starts_with(is_identifier) || after.starts_with("(anonymous"))
        {
            start = at + 1;
        }
    }
    // Only a template function's name has a return type.
    if head.ends_with(['>', '*']) { &head[start..] } else { head }
}

/// Whether `text` is `pattern` with any text in place of each `*`.
fn glob(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|it| it.strip_suffix(last));
    inner
        .and_then(|inner| {
            middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))
        })
        .is_some()
}

/// The few of `names` that share most pairs of adjacent letters with `wanted`.
pub(super) fn nearest(wanted: &str, names: impl IntoIterator<Item = String>) -> Vec<String> {
    let with_parameters = split_parameters(wanted).1.is_some();
    let pairs = |name: &str| -> BTreeSet<[u8; 2]> {
        let name = if with_parameters { name } else { split_parameters(name).0 };
        let letters = name.replace([' ', '*'], "").to_ascii_lowercase();
        letters.as_bytes().windows(2).map(|pair| [pair[0], pair[1]]).collect()
    };
    let wanted = pairs(wanted);
    let percent_alike = |name: &str| {
        let theirs = pairs(name);
        200 * wanted.intersection(&theirs).count() / (wanted.len() + theirs.len()).max(1)
    };
    let mut scored: Vec<_> = names.into_iter().map(|name| (percent_alike(&name), name)).collect();
    scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    scored.into_iter().take(5).filter(|(score, _)| *score >= 45).map(|(_, name)| name).collect()
}
