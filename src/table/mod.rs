//! What to hook, as TOML. `docs/hook-tables.md` describes the keys.
//!
//! A [`Table`] holds rows for many versions. [`Table::select`] picks those for one [`Target`], and
//! [`HookRow::resolve`] finds a row's slots or entry in a loaded library.

mod error;
mod parse;
mod resolve;
mod row;
mod unmatched;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

pub use error::Error;
pub use parse::ParseError;
pub use resolve::Point;
use row::Row;
pub use row::{
    Arch, Collection, Collector, HookRow, Kind, ReleaseRow, SymbolRow, ToggleRow, Value, ValueRow,
    Versions,
};

/// The files in `hooktables/`, which `build.rs` has checked. As JSON they are much quicker to read.
const BUILT_IN: &str = include_str!(concat!(env!("OUT_DIR"), "/hooktables.json"));

/// The program that rows are chosen for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Target {
    /// Its feature release, which `jdk` is compared with.
    pub version: u32,
    /// Its collector. While that is not known, rows for every collector apply.
    pub collector: Option<Collector>,
    /// Those of [`Table::flags`] that are on.
    pub flags: Vec<String>,
    /// Its processor.
    pub arch: Arch,
}

impl Default for Arch {
    /// The one that this program runs on.
    fn default() -> Self {
        if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 }
    }
}

/// Rows for any number of versions, in layers of which the later win.
#[derive(Clone, Debug, Default)]
pub struct Table {
    layers: Vec<Arc<parse::Rows>>,
}

impl Table {
    /// The rows for HotSpot that hookspot comes with.
    pub fn built_in() -> Self {
        let files: Vec<parse::Rows> =
            serde_json::from_str(BUILT_IN).expect("build.rs has checked them");
        Self { layers: files.into_iter().map(Arc::new).collect() }
    }

    /// Reads a table from text. `file` names it in errors.
    pub fn parse(file: &str, text: &str) -> Result<Self, Error> {
        Ok(Self { layers: vec![Arc::new(parse::parse(file, text)?)] })
    }

    /// Reads a table from a file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        // Opening a pipe or a terminal could wait for ever.
        let text = fs::metadata(path)
            .and_then(|found| match found.is_file() {
                true => File::open(path),
                false => Err(io::Error::other("it is not a regular file")),
            })
            .and_then(|file| io::read_to_string(file.take(parse::MAX_BYTES as u64 + 1)))
            .map_err(|cause| Error::Read { path: path.into(), cause })?;
        Self::parse(&path.display().to_string(), &text)
    }

    /// Lays `other` over this table: where its rows apply, they replace those of the same name.
    pub fn overlay(&mut self, other: Table) {
        self.layers.extend(other.layers);
    }

    /// Every hook row, whatever it applies to.
    pub(crate) fn all_hooks(&self) -> impl Iterator<Item = &HookRow> {
        self.layers.iter().flat_map(|rows| &rows.hooks)
    }

    /// Whether a `[[symbol]]` row has this name, whatever it applies to.
    pub(crate) fn has_symbol(&self, name: &str) -> bool {
        self.layers.iter().flat_map(|rows| &rows.symbols).any(|row| row.name == name)
    }

    /// Whether a `[[value]]` row has this name, whatever it applies to.
    pub(crate) fn has_value(&self, name: &str) -> bool {
        self.layers.iter().flat_map(|rows| &rows.values).any(|row| row.name == name)
    }

    /// The flags that some row depends on.
    pub fn flags(&self) -> Vec<&str> {
        fn of<R: Row>(rows: &[R]) -> impl Iterator<Item = &str> {
            rows.iter().flat_map(|row| row.condition().flags.keys().map(String::as_str))
        }
        let mut flags = Vec::new();
        for rows in &self.layers {
            flags.extend(of(&rows.hooks).chain(of(&rows.symbols)).chain(of(&rows.values)));
            flags.extend(of(&rows.toggles).chain(of(&rows.releases)));
        }
        flags.sort_unstable();
        flags.dedup();
        flags
    }

    /// The rows that apply to `target`.
    pub fn select(&self, target: &Target) -> Selection {
        let mut chosen = parse::Rows::default();
        for rows in &self.layers {
            choose(&mut chosen.hooks, &rows.hooks, target);
            choose(&mut chosen.symbols, &rows.symbols, target);
            choose(&mut chosen.values, &rows.values, target);
            choose(&mut chosen.toggles, &rows.toggles, target);
            choose(&mut chosen.releases, &rows.releases, target);
        }
        chosen.hooks.retain(|row| row.enabled);
        Selection(chosen)
    }
}

fn choose<R: Row + Clone>(chosen: &mut Vec<R>, rows: &[R], target: &Target) {
    let applies = |row: &&R| {
        let condition = row.condition();
        condition.jdk.contains(target.version)
            && (condition.collectors.is_empty()
                || target.collector.is_none_or(|used| condition.collectors.contains(&used)))
            && (condition.arch.is_empty() || condition.arch.contains(&target.arch))
            && condition.flags.iter().all(|(flag, &on)| target.flags.contains(flag) == on)
    };
    for row in rows.iter().filter(applies) {
        match chosen.iter_mut().find(|earlier| earlier.name() == row.name()) {
            Some(earlier) => *earlier = row.clone(),
            None => chosen.push(row.clone()),
        }
    }
}

/// The rows of a [`Table`] that apply to one [`Target`].
#[derive(Clone, Debug)]
pub struct Selection(parse::Rows);

impl Selection {
    /// The functions to hook.
    pub fn hooks(&self) -> &[HookRow] {
        &self.0.hooks
    }

    /// The groups to switch around collections.
    pub fn toggles(&self) -> &[ToggleRow] {
        &self.0.toggles
    }

    /// The row that covers the target's release, if there is one.
    pub fn release(&self) -> Option<&ReleaseRow> {
        self.0.releases.last()
    }

    /// The symbol that the row `name` stands for.
    pub fn symbol(&self, name: &str) -> Option<&str> {
        self.0.symbols.iter().find(|row| row.name == name).map(|row| &*row.symbol)
    }

    /// The value of the row `name`.
    pub fn value(&self, name: &str) -> Option<&Value> {
        self.0.values.iter().find(|row| row.name == name).map(|row| &row.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_rows_are_those_of_the_files() {
        let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/hooktables")).unwrap();
        let mut paths = Vec::from_iter(folder.map(|entry| entry.unwrap().path()));
        paths.retain(|path| path.extension().is_some_and(|it| it == "toml"));
        paths.sort();
        let layers = paths.iter().flat_map(|path| Table::load(path).unwrap().layers);
        assert_eq!(Table::built_in().layers, Vec::from_iter(layers));
    }
}
