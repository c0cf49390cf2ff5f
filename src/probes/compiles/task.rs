//! The fields of `CompileTask` and `ciEnv`.

use std::ffi::{CStr, c_char};

use crate::hotspot::{Methods, read};
use crate::probes::events::positive;
use crate::probes::{Context, Error};
use crate::recording::{Compile, Outcome};

/// The longest reason for a failure, in bytes.
const MAX_REASON: usize = 160;

/// Where the fields of a compile task are.
pub struct Tasks {
    methods: Methods,
    method: usize,
    id: usize,
    osr_bci: usize,
    tier: usize,
    inlined_bytes: usize,
    is_success: usize,
    is_blocking: usize,
    /// In `ciEnv`. Failures go without their reasons if it cannot be confirmed.
    failure_reason: Option<usize>,
}

/// What is kept of a task, whose method may be unloaded before it leaves the queue.
pub struct CopiedTask {
    pub event: Compile,
    pub method: usize,
    pub name: Vec<u8>,
}

impl Tasks {
    pub fn new(context: &Context) -> Result<Self, Error> {
        let field = |names| context.vm.structs.field(names);
        let (osr_bci, tier) = (field("CompileTask::_osr_bci")?, field("CompileTask::_comp_level")?);
        let in_task = |name, after| private(context, name, after, "CompileTask");
        let symbol = context.optional_symbol_name("compiles-reason-keeper")?;
        let is_reason_kept = symbol.is_none_or(|name| context.vm.image.find(name).is_ok());
        let failure_reason = match field("ciEnv::_failure_reason")
            .or_else(|_| private(context, "compiles-failure-reason", 0, "ciEnv"))
        {
            Err(error @ Error::UnknownName { .. }) => return Err(error),
            offset => offset.ok(),
        };
        Ok(Self {
            methods: Methods::new(&context.vm.structs)?,
            method: field("CompileTask::_method")?,
            id: field("CompileTask::_compile_id")?,
            inlined_bytes: field("CompileTask::_num_inlined_bytecodes")
                .or_else(|_| in_task("compiles-inlined-bytes", tier))?,
            is_success: in_task("compiles-is-success", osr_bci)?,
            is_blocking: in_task("compiles-is-blocking", osr_bci)?,
            failure_reason: failure_reason.filter(|_| is_reason_kept),
            osr_bci,
            tier,
        })
    }

    /// A task as it is now, as if it had been dropped, and without its times.
    ///
    /// # Safety
    /// `task` must be an initialised `CompileTask` whose method is alive.
    pub unsafe fn copy(&self, task: usize) -> Option<CopiedTask> {
        // SAFETY: the caller's contract. Each field is read as an integer of its own width.
        unsafe {
            let method = self.methods.at(read(task + self.method))?;
            let event = Compile {
                end_us: 0,
                wait_us: None,
                queue_us: None,
                compile_us: 0,
                id: read(task + self.id),
                tier: read::<u32>(task + self.tier) as u8,
                method: 0,
                osr_bci: read::<i32>(task + self.osr_bci).try_into().ok(),
                blocking: read::<u8>(task + self.is_blocking) != 0,
                synchronized: method.is_synchronized(),
                has_handlers: method.has_handlers(),
                bytes: method.code_size(),
                inlined_bytes: 0,
                thread: 0,
                outcome: Outcome::Dropped,
            };
            Some(CopiedTask { event, method: method.address(), name: method.name().concat() })
        }
    }

    /// The task's id and tier. The policy may lower the tier while the task is queued.
    ///
    /// # Safety
    /// `task` must be an initialised `CompileTask`.
    pub unsafe fn id_and_tier(&self, task: usize) -> (u32, u8) {
        // SAFETY: the caller's contract.
        unsafe { (read(task + self.id), read::<u32>(task + self.tier) as u8) }
    }

    /// Whether the task gave code, and how many bytes it inlined.
    ///
    /// # Safety
    /// `task` must be an initialised `CompileTask`.
    pub unsafe fn result(&self, task: usize) -> (bool, u32) {
        // SAFETY: the caller's contract.
        unsafe { (read::<u8>(task + self.is_success) != 0, read(task + self.inlined_bytes)) }
    }

    /// Why the compilation in `environment` has failed, if it has.
    ///
    /// # Safety
    /// `environment` must be a `ciEnv` that has not been destroyed.
    pub unsafe fn failure(&self, environment: usize) -> Option<String> {
        // SAFETY: the field is null or a string that lives as long as the environment.
        let reason = unsafe {
            let text = read::<*const c_char>(environment + self.failure_reason?).as_ref()?;
            CStr::from_ptr(text).to_bytes()
        };
        Some(String::from_utf8_lossy(&reason[..reason.len().min(MAX_REASON)]).into_owned())
    }
}

/// The offset of a field that the VM does not publish: `after` plus the `[[value]]` row `name`. The
/// function in the `[[symbol]]` row of that name must be seen to use it.
fn private(context: &Context, name: &str, after: usize, owner: &str) -> Result<usize, Error> {
    let offset = after.saturating_add(positive(context, name)?);
    let witness = context.symbol_name(name)?;
    if offset >= context.vm.structs.size(owner)? || !context.vm.uses_offset(witness, offset)? {
        return Err(Error::Refused(format!(
            "this JVM's {owner} is not laid out as the value {name:?} says: \
             {witness} does not use offset {offset}"
        )));
    }
    Ok(offset)
}
