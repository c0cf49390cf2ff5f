//! The mappings of this process.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<usize>,
    /// Whether it is private, readable and writable, but not executable.
    pub is_data: bool,
    /// Whether it is more than a reservation of addresses.
    pub is_accessible: bool,
    pub is_shared: bool,
    /// Where in its file it starts.
    pub offset: usize,
    /// A file's path, a name such as `[heap]`, or nothing.
    pub name: String,
}

impl Mapping {
    /// In the order of their addresses.
    pub fn all() -> io::Result<Vec<Self>> {
        let mut all: Vec<Self> = Vec::new();
        for line in BufReader::new(File::open("/proc/self/maps")?).split(b'\n') {
            // A mapping that changes between two reads may be listed twice.
            let end = all.last().map_or(0, |it| it.range.end);
            if let Some(mut mapping) = Self::parse(&String::from_utf8_lossy(&line?))
                && mapping.range.end > end
            {
                mapping.range.start = mapping.range.start.max(end);
                all.push(mapping);
            }
        }
        Ok(all)
    }

    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let hex = |text| usize::from_str_radix(text, 16).ok();
        let (rights, offset) = (fields.next()?, hex(fields.next()?)?);
        let (is_data, is_shared) = (rights == "rw-p", rights.ends_with('s'));
        let is_accessible = !rights.starts_with("---");
        let name = fields.nth(2).unwrap_or_default().trim_start().to_owned();
        Some(Self {
            range: hex(start)?..hex(end)?,
            is_data,
            is_accessible,
            is_shared,
            offset,
            name,
        })
    }

    /// Newer kernels let a program name such a mapping.
    pub fn is_anonymous(&self) -> bool {
        self.name.is_empty() || self.name.starts_with("[anon:")
    }

    pub fn file_name(&self) -> &str {
        let path = self.name.trim_end_matches(" (deleted)");
        path.rsplit('/').next().unwrap_or_default()
    }
}
