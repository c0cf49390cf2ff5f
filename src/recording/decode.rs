//! A snapshot record to its census.

use super::census::{Census, Class, Edge, Held, Holder, Loader, Source};
use super::encode::FIELD_KINDS;
use super::error::Error;
use super::limits;
use super::names::{Name, Names};
use super::snapshot::{Sections, Snapshot};
use super::varint::Input;

/// The class counts of a snapshot with no text copied, for passes over many snapshots.
#[derive(Debug, Default)]
pub struct Counts {
    /// The id and name of each loader.
    pub loaders: Vec<(u64, Name)>,
    /// The classes, in the order of [`Census::classes`].
    pub rows: Vec<Row>,
}

/// A [`Class`] with its name left in the recording.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub name: Name,
    pub loader: u32,
    pub instances: u64,
    pub bytes: u64,
}

pub struct Decoder<'a> {
    sections: Sections<'a>,
    table: &'a Names,
    names: Vec<Name>,
    /// What the result may still take: a short record can stand for a great deal of text.
    memory_left: usize,
    /// The counts and sizes read so far in this section.
    totals: (u64, u64),
}

impl<'a> Decoder<'a> {
    pub fn new(payload: &'a [u8], table: &'a Names) -> Result<Self, Error> {
        let sections = Sections::split(payload)?;
        // It takes at least a byte to use a name.
        let names = table.resolve(sections.names, payload.len())?;
        Ok(Self { sections, table, names, memory_left: limits::MEMORY_BYTES, totals: (0, 0) })
    }

    pub fn counts(&mut self, head: &Snapshot) -> Result<Counts, Error> {
        let mut input = Input(self.sections.classes);
        let mut counts = Counts::default();
        while !input.is_empty() {
            let loader = counts.loaders.len() as u32;
            counts.loaders.push((input.number()?, self.name(input.number()?)?));
            let rows = input.index(input.0.len())? as usize;
            self.spend(size_of::<Loader>() + rows * (size_of::<Row>() + size_of::<Class>()))?;
            counts.rows.reserve(rows);
            let mut name = 0;
            for _ in 0..rows {
                name = input.after(name)?;
                let (instances, bytes) = self.amount(&mut input)?;
                counts.rows.push(Row { name: self.name(name)?, loader, instances, bytes });
            }
        }
        let whole = std::mem::take(&mut self.totals) == (head.instances, head.bytes);
        if whole { Ok(counts) } else { Err(Error::Malformed) }
    }

    pub fn census(&mut self, head: &Snapshot) -> Result<Census, Error> {
        let Counts { loaders, rows } = self.counts(head)?;
        let mut census = Census { summary: head.summary.clone(), ..Census::default() };
        for (id, name) in loaders {
            census.loaders.push(Loader { id, name: self.text(name)? });
        }
        for &Row { name, loader, instances, bytes } in &rows {
            census.classes.push(Class { name: self.text(name)?, loader, instances, bytes });
        }
        if head.has_references {
            census.references = Some(self.references(rows.len())?);
        }
        if head.has_holders {
            census.holders = Some(self.holders(rows.len())?);
        }
        Ok(census)
    }

    fn references(&mut self, classes: usize) -> Result<Vec<Edge>, Error> {
        let mut input = Input(self.sections.references);
        let (mut edges, mut total) = (Vec::new(), 0u64);
        while !input.is_empty() {
            self.spend(size_of::<Edge>())?;
            let from = self.source(&mut input, classes)?;
            let (to, references) = (input.index(classes)?, input.number()?);
            let (objects, bytes) = self.amount(&mut input)?;
            total = total.saturating_add(references);
            edges.push(Edge { from, to, references, objects, bytes });
        }
        if total <= limits::TOTAL { Ok(edges) } else { Err(Error::Malformed) }
    }

    fn holders(&mut self, classes: usize) -> Result<Vec<Holder>, Error> {
        let mut input = Input(self.sections.holders);
        let mut holders = Vec::new();
        while !input.is_empty() {
            let source = self.source(&mut input, classes)?;
            let container = input.index(classes)?;
            let count = input.index(input.0.len())? as usize;
            self.spend(size_of::<Holder>() + count * size_of::<Held>())?;
            let mut held = Vec::with_capacity(count);
            for _ in 0..count {
                let class = input.index(classes)?;
                let (instances, bytes) = self.amount(&mut input)?;
                held.push(Held { class, instances, bytes });
            }
            holders.push(Holder { source, container, held });
        }
        Ok(holders)
    }

    fn source(&mut self, input: &mut Input, classes: usize) -> Result<Source, Error> {
        Ok(match input.index(2 + FIELD_KINDS.len())? {
            0 => Source::Root,
            1 => Source::Elements { class: input.index(classes)? },
            code => Source::Field {
                kind: FIELD_KINDS[code as usize - 2],
                class: input.index(classes)?,
                name: self.text(self.name(input.number()?)?)?,
                declared_in: match input.number()? {
                    0 => None,
                    index => Some(self.text(self.name(index - 1)?)?),
                },
            },
        })
    }

    #[inline]
    fn amount(&mut self, input: &mut Input) -> Result<(u64, u64), Error> {
        let (instances, size) = (input.number()?, input.number()?);
        let bytes = if size & 1 == 0 { instances.saturating_mul(size >> 1) } else { size >> 1 };
        self.totals =
            (self.totals.0.saturating_add(instances), self.totals.1.saturating_add(bytes));
        let possible = self.totals.0.max(self.totals.1) <= limits::TOTAL;
        if possible { Ok((instances, bytes)) } else { Err(Error::Malformed) }
    }

    #[inline]
    fn name(&self, index: u64) -> Result<Name, Error> {
        match self.names.get(index as usize) {
            Some(&name) => Ok(name),
            None => Err(Error::Malformed),
        }
    }

    fn text(&mut self, name: Name) -> Result<String, Error> {
        let text = self.table.text(name);
        self.spend(text.len() + 16)?;
        Ok(text.to_owned())
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        let left = self.memory_left.checked_sub(bytes);
        self.memory_left = left.ok_or(Error::PastLimit("one census needs more than 256 MiB"))?;
        Ok(())
    }
}
