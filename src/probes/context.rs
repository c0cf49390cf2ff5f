//! What a probe is made from.

use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::error::Error;
use super::resolved::Resolved;
use super::signal::Signal;
use crate::hotspot::{StandIn, Vm};
use crate::table::{Arch, Collector, Selection, Table, Target, Value};

/// How far the VM has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// `Agent_OnLoad`: no heap, no interpreter, and flags not yet final.
    Load,
    /// The VM is up, and the program has not begun.
    Init,
    /// The program has been running without this probe.
    Late,
}

/// What each census holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Detail {
    /// Instances and bytes for each class, from every collection of the whole heap.
    Classes,
    /// The same, but of cycles that come very often only some are counted.
    #[default]
    Auto,
    /// Classes, and a graph that gives the references between them.
    Refs,
    /// Classes, and a graph that gives references and holding fields.
    Holders,
}

impl Detail {
    pub fn needs_graph(self) -> bool {
        self >= Self::Refs
    }
}

impl FromStr for Detail {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match &*text.trim().to_ascii_lowercase() {
            "classes" => Ok(Self::Classes),
            "auto" => Ok(Self::Auto),
            "refs" => Ok(Self::Refs),
            "holders" => Ok(Self::Holders),
            _ => Err(format!("unknown detail {text:?}; use classes, refs, holders or auto")),
        }
    }
}

/// The VM, the rows for it, and the options that concern probes.
#[derive(Clone)]
pub struct Context {
    pub vm: &'static Vm,
    /// The rows for this VM.
    pub rows: Selection,
    /// The rows for every VM, which tell a name that is wrong from one that does not apply here.
    pub table: Table,
    pub resolved: Arc<Resolved>,
    pub phase: Phase,
    pub detail: Detail,
    pub signal: Arc<Signal>,
}

impl Context {
    /// Chooses the rows of `table` for the VM as it is now, or refuses a release that it lacks.
    pub fn new(
        vm: &'static Vm,
        table: &Table,
        phase: Phase,
        detail: Detail,
        signal: Arc<Signal>,
    ) -> Result<Self, Error> {
        let rows = table.select(&vm.target(table));
        let on_x86 = || table.select(&Target { arch: Arch::X86_64, ..vm.target(table) });
        if rows.release().is_none() && on_x86().release().is_some() {
            return Err(Error::Refused(format!(
                "JDK {} is supported only on x86-64, and this JVM is for {}",
                vm.release,
                Arch::default()
            )));
        }
        if rows.release().is_none() {
            return Err(Error::Refused(format!(
                "no hook table covers JDK {}; upgrade hookspot, try the newest with `hookspot doctor \
                 --self-test`, or give your own with {}",
                vm.release,
                crate::spelling::setting("table", "FILE")
            )));
        }
        Ok(Self { vm, rows, table: table.clone(), resolved: Arc::default(), phase, detail, signal })
    }

    /// Refuses `probe` under a collector that moves objects beside the program, except on x86-64.
    /// Reading such a heap depends on the order of memory accesses, and on how references are coloured.
    pub fn require_known_collector(&self, probe: &str) -> Result<(), Error> {
        match (self.vm.collector(), Arch::default()) {
            (Some(collector @ (Collector::Z | Collector::Shenandoah)), arch @ Arch::Aarch64) => {
                Err(Error::Refused(format!(
                    "{probe} does not work with {collector} on {arch}; use G1, Serial or Parallel"
                )))
            }
            _ => Ok(()),
        }
    }

    /// The address of the function or variable that the `[[symbol]]` row `name` stands for.
    pub fn symbol(&self, name: &str) -> Result<usize, Error> {
        Ok(self.vm.image.find(self.symbol_name(name)?)?.address)
    }

    /// What the `[[symbol]]` row `name` stands for, unresolved.
    pub fn symbol_name(&self, name: &str) -> Result<&str, Error> {
        self.optional_symbol_name(name)?.ok_or_else(|| self.missing("symbol", name))
    }

    /// As [`symbol_name`](Self::symbol_name), but `None` if the rows are all for other VMs.
    pub fn optional_symbol_name(&self, name: &str) -> Result<Option<&str>, Error> {
        match self.table.has_symbol(name) {
            true => Ok(self.rows.symbol(name)),
            false => Err(Error::unknown_name("symbol", name)),
        }
    }

    /// The function that the `[[symbol]]` row `name` stands for.
    ///
    /// # Safety
    /// `F` must be an `extern "C" fn` type that suits the function.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, Error> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        // SAFETY: the caller's contract.
        Ok(unsafe { std::mem::transmute_copy(&self.symbol(name)?) })
    }

    /// What JVMTI's functions are called with.
    pub fn jvmti_stand_in(&self) -> Result<StandIn, Error> {
        let (functions, phase) = (self.symbol("jvmti-functions")?, self.symbol("jvmti-phase")?);
        // SAFETY: the rows name those variables.
        Ok(unsafe { StandIn::new(functions, phase, self.integer("jvmti-mark")? as u32) })
    }

    /// The `[[value]]` row `name`, or `None` if the rows are all for other VMs.
    pub fn optional_value(&self, name: &str) -> Result<Option<&Value>, Error> {
        match self.table.has_value(name) {
            true => Ok(self.rows.value(name)),
            false => Err(Error::unknown_name("value", name)),
        }
    }

    /// As [`integer`](Self::integer), but `None` if the rows are all for other VMs.
    pub fn optional_integer(&self, name: &str) -> Result<Option<i64>, Error> {
        self.optional_value(name)?.map(|_| self.integer(name)).transpose()
    }

    /// Whether there is a `[[value]]` row `name` for this VM, and it is not 0.
    pub fn is_set(&self, name: &str) -> Result<bool, Error> {
        Ok(self.optional_integer(name)?.is_some_and(|it| it != 0))
    }

    /// The offset or constant in the `[[value]]` row `name`.
    pub fn integer(&self, name: &str) -> Result<i64, Error> {
        match self.optional_value(name)? {
            Some(&Value::Integer(value)) => Ok(value),
            _ => Err(self.missing("integer value", name)),
        }
    }

    /// The string in the `[[value]]` row `name`.
    pub fn text(&self, name: &str) -> Result<&str, Error> {
        match self.optional_value(name)? {
            Some(Value::Text(value)) => Ok(value),
            _ => Err(self.missing("string value", name)),
        }
    }

    fn missing(&self, what: &str, name: &str) -> Error {
        let release = self.vm.release;
        Error::Refused(format!("the hook table has no {what} {name:?} for JDK {release}"))
    }
}
