//! Chooses classes by name and loader.

use std::convert::Infallible;
use std::str::FromStr;

use super::names::source_name;
use crate::recording::{Census, Class};

/// A name in which `*` stands for any text. ASCII case does not matter, the package and an outer
/// class may be left out, and an array may be spelled `[B` or `byte[]`.
#[derive(Clone, Debug)]
pub struct Pattern(String);

impl FromStr for Pattern {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.trim().replace('/', ".").to_ascii_lowercase()))
    }
}

impl Pattern {
    pub fn matches(&self, class: &str) -> bool {
        let source = source_name(class);
        [class, &source].iter().any(|name| {
            let name = name.replace('/', ".").to_ascii_lowercase();
            let covers_after =
                |mark| name.rsplit_once(mark).is_some_and(|name| self.covers(name.1));
            self.covers(&name) || covers_after('.') || covers_after('$')
        })
    }

    fn covers(&self, text: &str) -> bool {
        let mut parts = self.0.split('*');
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
            .is_none_or(|pattern| pattern.matches(name) || pattern.0.parse() == Ok(id))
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
