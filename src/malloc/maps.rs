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

    /// The addresses of `mappings`, which are in order, that are in none of `taken`.
    pub fn outside<'a>(
        mappings: impl Iterator<Item = &'a Self>,
        mut taken: Vec<Range<usize>>,
    ) -> Vec<Range<usize>> {
        taken.sort_by_key(|it| it.start);
        let mut taken = taken.into_iter().peekable();
        let (mut rest, mut start) = (Vec::<Range<usize>>::new(), 0);
        for mapping in mappings {
            start = start.max(mapping.range.start);
            while start < mapping.range.end {
                if let Some(range) = taken.next_if(|it| it.start <= start) {
                    start = start.max(range.end);
                    continue;
                }
                let end = taken.peek().map_or(usize::MAX, |it| it.start).min(mapping.range.end);
                // Advice on a part of a chunk splits its mapping.
                match rest.last_mut() {
                    Some(last) if last.end == start => last.end = end,
                    _ => rest.push(start..end),
                }
                start = end;
            }
        }
        rest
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
