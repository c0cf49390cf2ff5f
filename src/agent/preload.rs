//! `LD_PRELOAD`: adds `-agentpath` to the arguments of `JNI_CreateJavaVM`.
//!
//! Launchers find that function with `dlsym` on the library's own handle, so a preloaded one of
//! the same name would never be called. But the start-up code that glibc links into every shared
//! object calls `__gmon_start__`, the profiler's hook, if anything defines it. This library does,
//! and so learns the moment that `libjvm.so` is loaded, in time to put a detour on the function.
//! In any other process that is all that ever runs; the environment is only read.

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex};

use super::{Options, Result, faults};
use crate::patch::{Action, Call, Handler, Hook, Signature, Site};
use crate::probes::lock;
use crate::symbols::Image;

static DETOUR: Mutex<Option<Hook>> = Mutex::new(None);

/// With one of these, HotSpot refuses to start if it is given a native agent.
const DUMP_FLAGS: [&str; 4] = [
    "-Xshare:dump",
    "-XX:ArchiveClassesAtExit",
    "-XX:+AutoCreateSharedArchive",
    "-XX:+RecordDynamicDumpInfo",
];

/// `JavaVMInitArgs`.
#[repr(C)]
#[derive(Clone, Copy)]
struct InitArgs {
    version: i32,
    count: i32,
    options: *const VmOption,
    ignore_unrecognized: u8,
}

/// `JavaVMOption`.
#[repr(C)]
#[derive(Clone, Copy)]
struct VmOption {
    text: *const c_char,
    extra: *mut c_void,
}

/// Called as each shared object is initialised. It passes its return address on.
#[unsafe(no_mangle)]
#[unsafe(naked)]
pub extern "C" fn __gmon_start__() {
    crate::arch::pass_return_address!(initialising)
}

extern "C" fn initialising(caller: usize) {
    if !object_at(caller).is_some_and(|(_, path)| path.to_bytes().ends_with(b"/libjvm.so")) {
        return;
    }
    // SAFETY: `getauxval` only reads what the kernel gave the process.
    let program = object_at(unsafe { libc::getauxval(libc::AT_PHDR) } as usize);
    // A program that is linked with this crate has not asked for the agent.
    let library = object_at(initialising as *const () as usize).filter(|&it| Some(it) != program);
    let Some((_, library)) = library.filter(|_| super::reserve::prepare()) else { return };
    faults::silence_panics();
    let options = std::env::var_os("HOOKSPOT_OPTIONS").unwrap_or_default();
    if let Err(why) = faults::catch(|| intercept(library, options.as_bytes())).flatten() {
        let parsed = Options::parse(&options.to_string_lossy());
        let strict = parsed.map_or_else(|error| error.strict, |options| options.strict);
        faults::tell(strict, Err(format!("{why}; use -agentpath in place of LD_PRELOAD")));
    }
}

/// Takes the detour out again, once it has done its work.
pub fn withdraw() {
    *lock(&DETOUR) = None;
}

fn intercept(library: &CStr, options: &[u8]) -> Result<()> {
    if library.to_bytes().contains(&b'=') {
        return Err("the JVM cannot load a library with = in its path".into());
    }
    let flag = [b"-agentpath:", library.to_bytes(), b"=", options].concat();
    let action = Action::Enter(Arc::new(AddFlag(faults::attempt(|| CString::new(flag))?)));
    let function = faults::attempt(|| Image::loaded("libjvm.so")?.find("JNI_CreateJavaVM"))?;
    let hook = faults::attempt(|| {
        // SAFETY: a C function of a pinned library, with three arguments, of which the handler
        // replaces the last with another of its type.
        let hook = unsafe { Hook::new(Site::entry(&function), action, Signature::default()) }?;
        hook.arm().map(|()| hook)
    })?;
    *lock(&DETOUR) = Some(hook);
    Ok(())
}

struct AddFlag(CString);

impl Handler for AddFlag {
    fn enter(&self, call: &mut Call) {
        // SAFETY: the third argument is a `JavaVMInitArgs*`.
        let Some(&given) = (unsafe { (call.arg(2) as *const InitArgs).as_ref() }) else { return };
        // SAFETY: it has `count` options.
        let options =
            (0..given.count).map(|index| unsafe { *given.options.offset(index as isize) });
        // SAFETY: each option's text is a C string.
        let texts = options.clone().map(|it| unsafe { CStr::from_ptr(it.text) }.to_string_lossy());
        let variables = ["JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"].into_iter().flat_map(std::env::var);
        let mut texts = texts.chain(variables.map(Into::into));
        if texts.any(|text| DUMP_FLAGS.iter().any(|flag| text.contains(flag))) {
            return faults::report("not started: a JVM that dumps a CDS archive takes no agent");
        }
        // Ours comes last, so that an `-agentpath` of the user's own is loaded first and counts.
        // The VM may keep these pointers, so they are never freed.
        let flag = VmOption { text: self.0.clone().into_raw(), extra: std::ptr::null_mut() };
        let options = options.chain([flag]).collect::<Vec<_>>().leak();
        let args = InitArgs { count: options.len() as i32, options: options.as_ptr(), ..given };
        call.set_arg(2, Box::into_raw(Box::new(args)) as usize);
    }
}

/// The base address and path of the loaded object that holds `address`.
fn object_at(address: usize) -> Option<(usize, &'static CStr)> {
    // SAFETY: `dladdr` fills in `info`, whose name lives as long as the object: for good, for those
    // whose name is kept.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(address as _, &mut info) != 0 && !info.dli_fname.is_null();
        found.then(|| (info.dli_fbase as usize, CStr::from_ptr(info.dli_fname)))
    }
}
