//! Chooses classes by name and loader.

use std::convert::Infallible;
use std::str::FromStr;

use super::names::source_name;
use crate::recording::{Census, Class};

/// A name in which `*` stands for any text. ASCII case does not matter, the package and an outer
/// class may be left out, and an array may be spelled `[B` or `byte[]`. Only where case alone
/// tells an array of primitives from one of their wrappers, as in `Byte[]`, does it matter.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    minds_case: bool,
}

const ALIKE_BUT_FOR_CASE: [&str; 14] = [
    "boolean", "byte", "char", "double", "float", "int", "long", "short", "Boolean", "Byte",
    "Double", "Float", "Long", "Short",
];

impl FromStr for Pattern {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let text = text.trim().replace('/', ".");
        let minds_case = text.split_once("[]").is_some_and(|it| ALIKE_BUT_FOR_CASE.contains(&it.0));
        Ok(Self { text: if minds_case { text } else { text.to_ascii_lowercase() }, minds_case })
    }
}

impl Pattern {
    pub fn matches(&self, class: &str) -> bool {
        let source = source_name(class);
        [class, &source].iter().any(|name| {
            let mut name = name.replace('/', ".");
            if !self.minds_case {
                name.make_ascii_lowercase();
            }
            let covers_after =
                |mark| name.rsplit_once(mark).is_some_and(|name| self.covers(name.1));
            self.covers(&name) || covers_after('.') || covers_after('$')
        })
    }

    fn covers(&self, text: &str) -> bool {
        let mut parts = self.text.split('*');
        let Some(mut rest) = text.strip_prefix(parts.next().unwrap_or_default()) else {
            return false;
        };
        let Some(last) = parts.next_back() else { return rest.is_empty() };
        for part in parts {
            let Some((_, after)) = rest.split_once(part) else { return false };
            rest = after;
        }
        rest.ends_with(last)
    }
}

/// The default lets every class through.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// If there are any, a class must match one.
    pub classes: Vec<Pattern>,
    /// A class must match none.
    pub exclude: Vec<Pattern>,
    /// The name of the loader's class, or its id.
    pub loader: Option<Pattern>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.classes.is_empty() && self.exclude.is_empty() && self.loader.is_none()
    }

    /// Whether each class of the census is admitted.
    pub fn choose(&self, census: &Census) -> Vec<bool> {
        let admits = |class: &Class| {
            let loader = &census.loaders[class.loader as usize];
            self.admits_class(&class.name) && self.admits_loader(&loader.name, loader.id)
        };
        census.classes.iter().map(admits).collect()
    }

    pub fn admits_class(&self, name: &str) -> bool {
        (self.classes.is_empty() || self.classes.iter().any(|pattern| pattern.matches(name)))
            && !self.exclude.iter().any(|pattern| pattern.matches(name))
    }

    pub fn admits_loader(&self, name: &str, id: u64) -> bool {
        self.loader
            .as_ref()
            .is_none_or(|pattern| pattern.matches(name) || pattern.text.parse() == Ok(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_people_type_them() {
        for (pattern, class, expected) in [
            ("java.lang.String", "java.lang.String", true),
            (" string ", "java.lang.String", true),
            ("java/lang/String", "java.lang.String", true),
            ("String", "java.lang.StringBuilder", false),
            ("String", "[Ljava.lang.String;", false),
            ("String[]", "[Ljava.lang.String;", true),
            ("byte[]", "[B", true),
            ("[B", "[B", true),
            ("byte[]", "[[B", false),
            ("byte[]", "[Ljava.lang.Byte;", false),
            ("long[][]", "[[Ljava.lang.Long;", false),
            ("int[]", "[Lscala.Int;", false),
            ("Byte[]", "[Ljava.lang.Byte;", true),
            ("Byte[]", "[B", false),
            ("BYTE[]", "[B", true),
            ("java.lang.byte[]", "[Ljava.lang.Byte;", true),
            ("com.example.*", "com.example.a.B", true),
            ("com.example.*", "org.com.example.B", false),
            ("*Map*Node", "java.util.HashMap$Node", true),
            ("Session", "com.example.Shop$Session", true),
            ("Shop", "com.example.Shop$Session", false),
            ("a*a", "a", false),
        ] {
            let parsed: Pattern = pattern.parse().unwrap();
            assert_eq!(parsed.matches(class), expected, "{pattern} on {class}");
        }
    }
}
