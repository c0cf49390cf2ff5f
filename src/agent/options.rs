//! The agent's options, from a string and a config file. `docs/commands.md` describes them.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use toml::{Spanned, Value};

use super::faults::Result;
use crate::probes::Detail;
use crate::probes::kinds::KINDS;
use crate::spelling;

/// The longest option string or config file, in bytes.
const MAX_BYTES: usize = 64 << 10;
const MIN_SIZE: u64 = 64 << 10;
const MIN_INTERVAL: Duration = Duration::from_millis(100);
const MAX_INTERVAL: Duration = Duration::from_secs(366 * 24 * 3600);
const NAMES: &str = "file, probes, detail, interval, allow-pause, graph-at, table, symbols, max-size, \
                     max-graph-size, strict or config";

/// What the agent is asked to do.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// The recording, with `%p` and `%t` still in it, if one was named.
    pub file: Option<String>,
    pub probes: Vec<String>,
    pub detail: Detail,
    pub interval: Option<Duration>,
    pub allow_pause: bool,
    /// How many percent of the heap must be alive for a graph to be written.
    pub graph_at: Option<u8>,
    pub table: Option<PathBuf>,
    pub symbols: Option<PathBuf>,
    pub max_size: u64,
    pub max_graph_size: u64,
    pub strict: bool,
}

/// The first mistake in some options.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct OptionsError {
    pub message: String,
    /// Whether the options that could be read ask for failures to be fatal.
    pub strict: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            file: None,
            probes: vec!["heap".into()],
            detail: Detail::default(),
            interval: None,
            allow_pause: false,
            graph_at: Some(90),
            table: None,
            symbols: None,
            max_size: 100 << 20,
            max_graph_size: 1 << 30,
            strict: false,
        }
    }
}

impl Options {
    /// Reads `key=value,key=value`, and the file that `config` names, which the others override.
    pub fn parse(text: &str) -> Result<Self, OptionsError> {
        Self::parse_with(text, read_config)
    }

    /// As [`parse`](Self::parse), with `read` in place of the file system.
    pub fn parse_with(
        text: &str,
        read: impl Fn(&Path) -> io::Result<String>,
    ) -> Result<Self, OptionsError> {
        if text.len() > MAX_BYTES {
            let message = format!("the options may have {MAX_BYTES} bytes at most");
            return Err(OptionsError { message, strict: false });
        }
        let (configs, pairs): (Vec<_>, Vec<_>) =
            split(text).partition(|(key, _)| keyword(key) == "config");
        let mut options = Self::default();
        let mut result = Ok(());
        if let Some((_, path)) = configs.last() {
            let path = Path::new(path.as_deref().unwrap_or_default());
            result = read(path)
                .map_err(|cause| format!("cannot read the config file {path:?}: {cause}"))
                .and_then(|text| options.configure(path, &text));
        }
        for (key, value) in &pairs {
            let set = options.set(&keyword(key), value.as_deref(), Path::new(""));
            let name = match spelling::uses_flags() {
                true => spelling::option(key),
                false => format!("option `{key}`"),
            };
            result = result.and(set.map_err(|why| format!("{name}: {why}")));
        }
        let strict = options.strict;
        result.map(|()| options).map_err(|message| OptionsError { message, strict })
    }

    /// One `key=value` of an option string.
    pub fn pair(key: &str, value: impl fmt::Display) -> String {
        format!("{key}={}", value.to_string().replace('\\', "\\\\").replace(',', "\\,"))
    }

    /// The recording's path for this process and start time.
    pub(super) fn path(&self, pid: u32, start: std::time::SystemTime) -> PathBuf {
        let time = humantime::format_rfc3339_seconds(start).to_string().replace(['-', ':'], "");
        let fill = |part: &str| part.replace("%p", &pid.to_string()).replace("%t", &time);
        let pattern = self.file.as_deref().unwrap_or("hookspot-%p.hks");
        pattern.split("%%").map(fill).collect::<Vec<_>>().join("%").into()
    }

    fn configure(&mut self, path: &Path, text: &str) -> Result<()> {
        let line_at = |at| text.bytes().take(at).filter(|&byte| byte == b'\n').count();
        let fault = |at, why: &str| {
            let line = text.lines().nth(line_at(at)).unwrap_or_default();
            let key = line.split_once('=').map(|(key, _)| format!("`{}`: ", key.trim()));
            format!("{}:{}: {}{why}", path.display(), line_at(at) + 1, key.unwrap_or_default())
        };
        if text.len() > MAX_BYTES {
            return Err(fault(text.len(), &format!("a config may have {MAX_BYTES} bytes at most")));
        }
        let keys: BTreeMap<Spanned<String>, Value> = toml::from_str(text)
            .map_err(|error| fault(error.span().map_or(0, |span| span.start), error.message()))?;
        let mut keys = Vec::from_iter(keys);
        keys.sort_by_key(|(key, _)| key.span().start);
        let folder = path.parent().unwrap_or(path);
        let mut result = Ok(());
        for (key, value) in keys {
            let set = plain(&value)
                .and_then(|value| self.set(&keyword(key.get_ref()), Some(value.trim()), folder));
            result = result.and(set.map_err(|why| fault(key.span().start, &why)));
        }
        result
    }

    /// Sets one option. Files that the agent reads are found from `folder`.
    fn set(&mut self, key: &str, value: Option<&str>, folder: &Path) -> Result<()> {
        let text = || value.filter(|value| !value.is_empty()).ok_or("needs a value");
        match key {
            "file" => self.file = Some(text()?.into()),
            "probes" => self.probes = probes(text()?)?,
            "detail" => self.detail = text()?.parse()?,
            "interval" => self.interval = interval(text()?)?,
            "allow-pause" => self.allow_pause = boolean(value)?,
            "graph-at" => self.graph_at = percent(text()?)?,
            "table" => self.table = Some(folder.join(text()?)),
            "symbols" => self.symbols = Some(folder.join(text()?)),
            "max-size" => self.max_size = size(text()?)?,
            "max-graph-size" => self.max_graph_size = size(text()?)?,
            "strict" => self.strict = boolean(value)?,
            "config" => return Err("one config file cannot name another".into()),
            _ if is_probe(key) => return Err(format!("that is a probe; write probes=heap+{key}")),
            _ => return Err(format!("no such option; use {NAMES}")),
        }
        Ok(())
    }
}

/// The option string that gives these options, without those that have their default.
impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let values = |it: &Self| {
            let path = |path: &Option<PathBuf>| path.as_ref().map(|it| it.display().to_string());
            [
                ("file", it.file.clone()),
                (
                    "probes",
                    Some(if it.probes.is_empty() { "none".into() } else { it.probes.join("+") }),
                ),
                ("detail", Some(format!("{:?}", it.detail).to_lowercase())),
                ("interval", it.interval.map(|it| humantime::format_duration(it).to_string())),
                ("allow-pause", Some(it.allow_pause.to_string())),
                ("graph-at", Some(it.graph_at.map_or("off".into(), |it| it.to_string()))),
                ("table", path(&it.table)),
                ("symbols", path(&it.symbols)),
                ("max-size", Some(it.max_size.to_string())),
                ("max-graph-size", Some(it.max_graph_size.to_string())),
                ("strict", Some(it.strict.to_string())),
            ]
        };
        let defaults = values(&Self::default());
        let changed = values(self).into_iter().filter(|pair| !defaults.contains(pair));
        let pairs = changed.filter_map(|(key, value)| Some(Self::pair(key, value?)));
        f.write_str(&pairs.collect::<Vec<_>>().join(","))
    }
}

fn read_config(path: &Path) -> io::Result<String> {
    // Opening a pipe could hold up the JVM's start for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    io::read_to_string(File::open(path)?.take(MAX_BYTES as u64 + 1))
}

/// The keys, as typed, and the values of an option string, in which `\,` is a comma and `\\` a backslash.
fn split(text: &str) -> impl Iterator<Item = (String, Option<String>)> {
    let (mut items, mut item) = (Vec::new(), String::new());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            ',' => items.push(std::mem::take(&mut item)),
            '\\' => item.push(chars.next_if(|next| matches!(next, ',' | '\\')).unwrap_or(c)),
            _ => item.push(c),
        }
    }
    items.push(item);
    items.into_iter().filter(|item| !item.trim().is_empty()).map(|item| {
        match item.split_once('=') {
            Some((key, value)) => (key.trim().into(), Some(value.trim().into())),
            None => (item.trim().into(), None),
        }
    })
}

fn keyword(text: &str) -> String {
    text.trim().to_ascii_lowercase().replace('_', "-")
}

/// A TOML value as it would be written in an option string.
fn plain(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Array(items) if items.is_empty() => Ok("none".into()),
        Value::Array(items) => Ok(items.iter().map(plain).collect::<Result<Vec<_>>>()?.join("+")),
        Value::Table(_) => Err("a config file has no sections; write `key = value` lines".into()),
        other => Ok(other.to_string()),
    }
}

fn is_probe(name: &str) -> bool {
    KINDS.iter().any(|kind| kind.name == name)
}

fn probes(text: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for name in text.split(['+', ',']).map(keyword).filter(|name| name != "none") {
        if !is_probe(&name) {
            let known: Vec<_> = KINDS.iter().map(|kind| kind.name).collect();
            return Err(format!("no probe is called {name:?}; use {} or none", known.join(", ")));
        } else if !names.contains(&name) {
            names.push(name);
        }
    }
    Ok(names)
}

fn boolean(value: Option<&str>) -> Result<bool> {
    match &*keyword(value.unwrap_or("true")) {
        "true" | "yes" | "on" | "y" | "1" => Ok(true),
        "false" | "no" | "off" | "n" | "0" => Ok(false),
        other => Err(format!("{other:?} is neither true nor false")),
    }
}

fn interval(text: &str) -> Result<Option<Duration>> {
    // In lower case, `5M` is five minutes and not five months.
    match &*keyword(text) {
        "off" | "none" | "false" | "0" => Ok(None),
        text => match humantime::parse_duration(text) {
            Ok(Duration::ZERO) => Ok(None),
            Ok(time) if (MIN_INTERVAL..=MAX_INTERVAL).contains(&time) => Ok(Some(time)),
            Ok(_) => Err("must be between 100ms and a year".into()),
            Err(_) => Err(format!("{text:?} is no length of time; write 30s, 5m, 1h or off")),
        },
    }
}

fn percent(text: &str) -> Result<Option<u8>> {
    match keyword(text).trim_end_matches('%').trim() {
        "off" | "none" | "false" => Ok(None),
        number => match number.parse() {
            Ok(percent @ 1..=99) => Ok(Some(percent)),
            _ => Err(format!("{text:?} is no share of the heap; write 1 to 99 percent, or off")),
        },
    }
}

fn size(text: &str) -> Result<u64> {
    match crate::units::parse_size(text)? {
        ..MIN_SIZE => Err("must be at least 64K".into()),
        bytes => Ok(bytes),
    }
}
