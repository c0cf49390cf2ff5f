//! A frame of a stack, as recordings and graphs have it.

use serde::{Deserialize, Serialize};

/// A place in the program: one frame of a stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    /// As `Class.getName` gives it. Empty for a native frame.
    pub class: String,
    /// The name of the method or function.
    pub method: String,
    /// The source file's name, without a folder, or a native frame's library. Empty if the class does not say.
    pub file: String,
    /// 0 if the class does not say.
    pub line: u32,
}

impl Location {
    /// Whether it is in a library, and not in Java code.
    pub fn is_native(&self) -> bool {
        self.class.is_empty()
    }
}

/// As in a Java stack trace: `com.example.Shop.add(Shop.java:12)`, or `deflateInit2_(libz.so.1)`.
impl std::fmt::Display for Location {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}{}{}", self.class, if self.is_native() { "" } else { "." }, self.method)?;
        match (&*self.file, self.line) {
            ("", _) => Ok(()),
            (file, 0) => write!(out, "({file})"),
            (file, line) => write!(out, "({file}:{line})"),
        }
    }
}
