//! Chooses methods by name.

use std::convert::Infallible;
use std::str::FromStr;

use crate::analysis::filter::Pattern;
use crate::recording::MethodName;

/// `Class::method(signature)`, in which `*` stands for any text and the signature may be left out.
/// A pattern without `::` names a class, or a method as in `java/util/Hashtable.rehash:()V`.
#[derive(Clone, Debug)]
pub struct MethodPattern {
    /// Each way to read it: a class, and a method's name.
    readings: Vec<(Pattern, Pattern)>,
    signature: Option<Pattern>,
}

impl FromStr for MethodPattern {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let pattern = |text: &str| {
            let Ok(pattern) = if text.trim().is_empty() { "*" } else { text }.parse();
            pattern
        };
        let text = text.trim();
        let (name, signature) = text.split_at(text.find('(').unwrap_or(text.len()));
        let readings = match name.split_once("::") {
            Some(reading) => vec![reading],
            None => {
                let method = name.trim_end_matches(':').rsplit_once('.');
                [(name, "*")].into_iter().chain(method).collect()
            }
        };
        let readings = readings.into_iter().map(|(class, name)| (pattern(class), pattern(name)));
        // The result type may be left out.
        let signature = match signature.ends_with(')') {
            true => format!("{signature}*"),
            false => signature.into(),
        };
        let signature = (!signature.is_empty()).then(|| pattern(&signature));
        Ok(Self { readings: readings.collect(), signature })
    }
}

impl MethodPattern {
    pub fn matches(&self, method: &MethodName) -> bool {
        let (class, name, signature) = method.parts();
        self.readings.iter().any(|reading| reading.1.matches(name) && reading.0.matches(class))
            && self.signature.as_ref().is_none_or(|pattern| pattern.matches(signature))
    }
}

/// The default lets every method through.
#[derive(Clone, Debug, Default)]
pub struct MethodFilter {
    /// If there are any, a method must match one.
    pub methods: Vec<MethodPattern>,
    /// A method must match none.
    pub exclude: Vec<MethodPattern>,
}

impl MethodFilter {
    pub fn admits(&self, method: &MethodName) -> bool {
        self.selects(method) && !self.excludes(method)
    }

    pub(super) fn selects(&self, method: &MethodName) -> bool {
        self.methods.is_empty() || self.methods.iter().any(|pattern| pattern.matches(method))
    }

    pub(super) fn excludes(&self, method: &MethodName) -> bool {
        self.exclude.iter().any(|pattern| pattern.matches(method))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_people_type_them() {
        let method =
            MethodName("java/util/HashMap.get:(Ljava/lang/Object;)Ljava/lang/Object;".into());
        for (pattern, expected) in [
            ("HashMap::*", true),
            (" hashmap::GET ", true),
            ("HashMap", true),
            ("HashMap.get", true),
            ("::get", true),
            ("*::g*", true),
            ("java.util.*", true),
            ("java/util/HashMap::get", true),
            ("HashMap::get(Ljava/lang/Object;)", true),
            (&method.0, true),
            (&method.to_string(), true),
            ("HashMap::get()", false),
            ("HashMap::getNode", false),
            ("Map::*", false),
            ("java.lang.*", false),
            ("get", false),
        ] {
            let Ok(parsed) = pattern.parse::<MethodPattern>();
            assert_eq!(parsed.matches(&method), expected, "{pattern}");
        }
    }
}
