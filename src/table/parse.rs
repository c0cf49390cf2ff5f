//! Reads and checks one table file. `build.rs` compiles this file too.

use toml::Spanned;

use super::row::{HookRow, Kind, ReleaseRow, Row, SymbolRow, ToggleRow, ValueRow};

/// The longest table file, in bytes. The built-in tables together are a twentieth of it.
pub(super) const MAX_BYTES: usize = 1 << 20;
/// The most rows of one sort in a file.
const MAX_ROWS: usize = 2000;
const REGISTER_ARGUMENTS: usize = 6;
const MAX_STACK_ARGUMENTS: usize = 16;
/// The actions that need no probe.
const USER_ACTIONS: [&str; 2] = ["count", "time"];

/// A mistake in a table file.
#[derive(Debug, thiserror::Error)]
#[error("{file}:{line}: {}{message}", key.as_ref().map_or(String::new(), |key| format!("`{key}`: ")))]
#[non_exhaustive]
pub struct ParseError {
    /// The file's name.
    pub file: String,
    /// The line, from 1.
    pub line: usize,
    /// The key at fault, if the line has one.
    pub key: Option<String>,
    /// What is wrong.
    pub message: String,
}

/// The rows of one file.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default)]
pub(super) struct Rows {
    #[serde(rename = "hook")]
    pub hooks: Vec<HookRow>,
    #[serde(rename = "symbol")]
    pub symbols: Vec<SymbolRow>,
    #[serde(rename = "value")]
    pub values: Vec<ValueRow>,
    #[serde(rename = "toggle")]
    pub toggles: Vec<ToggleRow>,
    #[serde(rename = "release")]
    pub releases: Vec<ReleaseRow>,
}

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Document {
    hook: Vec<Spanned<HookRow>>,
    symbol: Vec<Spanned<SymbolRow>>,
    value: Vec<Spanned<ValueRow>>,
    toggle: Vec<Spanned<ToggleRow>>,
    release: Vec<Spanned<ReleaseRow>>,
}

/// A key, and what is wrong with its value.
type Fault = (&'static str, String);

pub(super) fn parse(file: &str, text: &str) -> Result<Rows, ParseError> {
    let source = Source { file, text };
    if text.len() > MAX_BYTES {
        return Err(source.error(0, None, format!("a table may have {MAX_BYTES} bytes at most")));
    }
    let document: Document = toml::from_str(text).map_err(|error| {
        let at = error.span().map_or(0, |span| span.start);
        source.error(at, source.key_at(at), error.message().into())
    })?;
    Ok(Rows {
        hooks: source.check(document.hook, hook_fault)?,
        symbols: source.check(document.symbol, |_| None)?,
        values: source.check(document.value, |_| None)?,
        toggles: source.check(document.toggle, |_| None)?,
        releases: source.check(document.release, |_| None)?,
    })
}

fn hook_fault(row: &HookRow) -> Option<Fault> {
    let kind = row.kind();
    let arguments = REGISTER_ARGUMENTS.saturating_add(row.stack_arguments);
    Some(if !row.enabled {
        return None;
    } else if row.vtable.is_empty() != (kind == Kind::Detour) {
        let needs = if kind == Kind::Detour { "takes no" } else { "needs a" };
        ("vtable", format!("a hook of kind \"{kind}\" {needs} vtable"))
    } else if row.function.trim().is_empty() != (kind == Kind::Dispatch) {
        let needs = if kind == Kind::Dispatch { "takes no" } else { "needs a" };
        ("function", format!("a hook of kind \"{kind}\" {needs} function"))
    } else if row.stack_arguments > MAX_STACK_ARGUMENTS {
        ("stack-arguments", format!("at most {MAX_STACK_ARGUMENTS} are supported"))
    } else if row.argument >= arguments {
        ("argument", format!("must be under {arguments}; declare more with stack-arguments"))
    } else if row.probe == "user" && !USER_ACTIONS.contains(&&*row.action) {
        ("action", format!("unknown action {:?}, expected \"count\" or \"time\"", row.action))
    } else {
        return None;
    })
}

struct Source<'a> {
    file: &'a str,
    text: &'a str,
}

impl Source<'_> {
    fn check<R: Row>(
        &self,
        rows: Vec<Spanned<R>>,
        fault: impl Fn(&R) -> Option<Fault>,
    ) -> Result<Vec<R>, ParseError> {
        if let Some(row) = rows.get(MAX_ROWS) {
            let message = format!("a table may have {MAX_ROWS} rows of a sort at most");
            return Err(self.error(row.span().start, None, message));
        }
        for (index, spanned) in rows.iter().enumerate() {
            let row = spanned.get_ref();
            let twin = rows[..index].iter().find(|other| {
                other.get_ref().name() == row.name()
                    && other.get_ref().condition().overlaps(&row.condition())
            });
            let twin = twin.map(|twin| {
                let line = self.line_at(twin.span().start);
                ("name", format!("the row on line {line} has this name and applies to the same VM"))
            });
            if let Some((key, message)) = fault(row).or(twin) {
                let at = self.find_key(spanned.span().start, key);
                return Err(self.error(at, Some(key.into()), message));
            }
        }
        Ok(rows.into_iter().map(Spanned::into_inner).collect())
    }

    fn error(&self, at: usize, key: Option<String>, message: String) -> ParseError {
        ParseError { file: self.file.into(), line: self.line_at(at), key, message }
    }

    fn line_at(&self, at: usize) -> usize {
        self.text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1
    }

    fn key_at(&self, at: usize) -> Option<String> {
        key_of(self.text.lines().nth(self.line_at(at) - 1)?).map(Into::into)
    }

    /// Where the row that starts at `row` sets `key`; its start, if it does not.
    fn find_key(&self, row: usize, key: &str) -> usize {
        let mut at = row;
        for line in self.text.get(row..).unwrap_or_default().split_inclusive('\n') {
            if at > row && line.trim_start().starts_with("[[") {
                break;
            } else if key_of(line) == Some(key) {
                return at;
            }
            at += line.len();
        }
        row
    }
}

fn key_of(line: &str) -> Option<&str> {
    line.split_once('=').map(|(key, _)| key.trim())
}
