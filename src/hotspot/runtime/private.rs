//! What vmStructs leaves out, from the hook table.

use super::vm::Vm;
use crate::hotspot::error::Error;
use crate::symbols::Symbol;
use crate::table::{Selection, Table, Value};

/// No private field is further into its object.
const MAX_OFFSET: i64 = 1 << 16;

/// The rows of the hook table for a VM.
#[derive(Clone, Copy)]
pub struct PrivateLayout<'a> {
    pub vm: &'a Vm,
    pub table: &'a Table,
    /// Those of `table` that apply.
    pub rows: &'a Selection,
}

impl<'a> PrivateLayout<'a> {
    /// The `[[value]]` row `name`.
    pub fn offset(self, name: &str) -> Result<usize, Error> {
        match self.rows.value(name) {
            Some(&Value::Integer(offset @ 0..MAX_OFFSET)) => Ok(offset as usize),
            _ => Err(Error::Unsupported(format!(
                "the hook table has no offset {name:?} for this JDK"
            ))),
        }
    }

    /// The same, if the function in the `[[symbol]]` row of that name is seen to use it.
    pub fn witnessed_offset(self, name: &str) -> Result<Option<usize>, Error> {
        let offset = self.offset(name)?;
        let is_used = |function| self.vm.uses_offset(function, offset).unwrap_or(false);
        Ok(self.symbol(name)?.is_some_and(is_used).then_some(offset))
    }

    /// The variable in the `[[symbol]]` row `name`, if this JDK has both.
    pub fn variable(self, name: &str) -> Result<Option<Symbol>, Error> {
        Ok(self.symbol(name)?.and_then(|symbol| self.vm.image.find(symbol).ok()))
    }

    /// The function or variable in that row.
    pub fn required(self, name: &str) -> Result<Symbol, Error> {
        let missing = || format!("the hook table has no symbol {name:?} for this JDK");
        Ok(self.vm.image.find(self.symbol(name)?.ok_or_else(|| Error::Unsupported(missing()))?)?)
    }

    fn symbol(self, name: &str) -> Result<Option<&'a str>, Error> {
        match self.table.has_symbol(name) {
            true => Ok(self.rows.symbol(name)),
            false => Err(Error::Unsupported(format!("no hook table has a symbol called {name:?}"))),
        }
    }
}
