//! Private offsets from the table, each accepted only if the running binary bears it out.

use super::cursor::Cursor;
use super::evidence::Evidence;
use crate::hotspot::read;
use crate::probes::{Context, Error};

/// A function of the VM whose machine code confirms rows of the table.
pub struct Witness<'a> {
    context: &'a Context,
    name: String,
    evidence: Evidence,
}

impl<'a> Witness<'a> {
    /// The function of the `[[symbol]]` row `row`.
    pub fn new(context: &'a Context, row: &str) -> Result<Self, Error> {
        let image = &context.vm.image;
        let symbol = image.at(context.symbol(row)?);
        let found = symbol.and_then(|it| Some((it.name(), image.read(it.address, it.size)?)));
        let (name, code) = found.ok_or_else(|| Error::Refused(format!("{row} is no function")))?;
        Ok(Self { context, name, evidence: Evidence::new(code) })
    }

    /// The offsets in `rows`, if they are the first fields that the function reads from the object
    /// that `through` leads to from `argument`.
    pub fn fields<const N: usize>(
        &self,
        argument: usize,
        through: &[usize],
        rows: [&str; N],
    ) -> Result<[usize; N], Error> {
        let (values, read) = (self.values(rows)?, self.evidence.fields(argument, through));
        match read.starts_with(&values) {
            true => Ok(values),
            false => Err(self.doubt(&rows, &values, &format!("reads {read:?}"))),
        }
    }

    /// The constants in `rows`, if the function uses them one after the other.
    pub fn constants<const N: usize>(&self, rows: [&str; N]) -> Result<[usize; N], Error> {
        let values = self.values(rows)?;
        match self.evidence.uses(&values.map(|value| value as u64)) {
            true => Ok(values),
            false => Err(self.doubt(&rows, &values, "uses others")),
        }
    }

    /// Whether the function reads a field through `argument`.
    pub fn dereferences(&self, argument: usize) -> bool {
        !self.evidence.fields(argument, &[]).is_empty()
    }

    fn values<const N: usize>(&self, rows: [&str; N]) -> Result<[usize; N], Error> {
        let mut values = [0; N];
        for (value, row) in values.iter_mut().zip(rows) {
            *value = self.context.integer(row)? as usize;
        }
        Ok(values)
    }

    fn doubt(&self, rows: &[&str], values: &[usize], finding: &str) -> Error {
        Error::Refused(format!(
            "this libjvm.so does not match the hook table, which has {values:?} for {}, while {} \
             {finding}; give a table for this build with {}",
            rows.join(" and "),
            self.name,
            crate::spelling::setting("table", "FILE")
        ))
    }
}

/// Where an `Assembler` keeps the end of its code.
#[derive(Clone, Copy)]
pub struct Assembler {
    section: usize,
    end: usize,
}

impl Assembler {
    pub fn new(context: &Context) -> Result<Self, Error> {
        let emit = Witness::new(context, "barriers.emit-one-byte")?;
        let [section] = emit.fields(0, &[], ["barriers.assembler-section"])?;
        let [end] = emit.fields(0, &[section], ["barriers.section-end"])?;
        Ok(Self { section, end })
    }

    /// # Safety
    /// `assembler` must be an `Assembler` whose section suits [`Cursor::new`].
    pub unsafe fn cursor(self, assembler: usize) -> Cursor {
        // SAFETY: the caller's contract, and both offsets are verified.
        unsafe { Cursor::new(read::<usize>(assembler + self.section) + self.end) }
    }
}

/// The first word of each object of `class`, which points past the two header words of its vtable.
pub fn class_word(context: &Context, class: &str) -> Result<usize, Error> {
    Ok(context.vm.image.find(&format!("vtable for {class}"))?.address + 16)
}
