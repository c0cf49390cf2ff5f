//! The little of JNI and JVMTI that the agent uses. It asks for no capability.
//!
//! From JDK 21, asking for a JVMTI environment makes each virtual thread report whenever it mounts or
//! unmounts, for the rest of the VM's life. So the agent calls JVMTI's functions with a [`StandIn`], and
//! has an environment only if it is loaded at start, when it can get one without those reports.

use std::ffi::{c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::memory::{Switch, read};
use super::vm::early_switch;

/// A `JavaVM*` or `jvmtiEnv*`: a pointer to a pointer to a table of functions.
pub(super) type Interface = *const *const usize;

const JNI_ERR: i32 = -1;
const JNI_VERSION_1_6: i32 = 0x0001_0006;
const JVMTI_VERSION_1_0: i32 = 0x3001_0000;
const JVMTI_ENABLE: i32 = 1;
const JVMTI_PHASE_DEAD: u32 = 8;
const JVMTI_ERROR_WRONG_PHASE: i32 = 112;
const EVENT_VM_INIT: i32 = 50;
const EVENT_VM_DEATH: i32 = 51;

// Places in `JNIInvokeInterface`.
const DETACH_CURRENT_THREAD: usize = 5;
const GET_ENV: usize = 6;
const ATTACH_CURRENT_THREAD_AS_DAEMON: usize = 7;

// Places in `JNINativeInterface`.
const EXCEPTION_CLEAR: usize = 17;
const NEW_BYTE_ARRAY: usize = 176;
const NEW_WEAK_GLOBAL_REF: usize = 226;
const DELETE_WEAK_GLOBAL_REF: usize = 227;

// Places in `jvmtiInterface_1`, which the specification numbers from 1.
const SET_EVENT_NOTIFICATION_MODE: usize = 2 - 1;
const DEALLOCATE: usize = 47 - 1;
const GET_LOADED_CLASSES: usize = 78 - 1;
const FORCE_GARBAGE_COLLECTION: usize = 108 - 1;
const SET_EVENT_CALLBACKS: usize = 122 - 1;

static JVMTI: OnceLock<Jvmti> = OnceLock::new();

/// The VM's tool interface.
pub struct Jvmti {
    vm: usize,
    /// For the events of the VM's start and death.
    env: OnceLock<Result<usize, String>>,
    on_init: OnceLock<fn()>,
    on_death: fn(),
    dead: AtomicBool,
    /// How many threads are joining the VM, which must not be torn down beneath them.
    attaching: AtomicUsize,
}

/// Serves as the environment of those JVMTI functions that keep nothing in theirs. They only check
/// its mark. The VM is never told of it.
pub struct StandIn {
    /// The table of functions and the mark, as in a `JvmtiEnvBase`. The zeros after them say that it
    /// has no capability and no callback.
    words: Box<[usize; 256]>,
    phase: usize,
}

impl StandIn {
    /// # Safety
    /// `functions` must be the address of the VM's `jvmtiInterface_1`, and `phase` that of its
    /// `jvmtiPhase`.
    pub unsafe fn new(functions: usize, phase: usize, mark: u32) -> Self {
        let mut words = Box::new([0; _]);
        (words[0], words[1]) = (functions, mark as usize);
        Self { words, phase }
    }

    pub(super) fn env(&self) -> Interface {
        self.words.as_ptr().cast()
    }

    pub(super) fn has_vm_died(&self) -> bool {
        // SAFETY: by the contract of `new`.
        unsafe { read::<u32>(self.phase) == JVMTI_PHASE_DEAD }
    }
}

/// Weak global handles of JNI. Dropping this gives them back.
pub struct WeakHandles {
    jvmti: &'static Jvmti,
    handles: Vec<usize>,
}

/// Why the VM did not do what was asked.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the JVM is shutting down")]
    Exiting,
    #[error("the JVM's heap has no room for another thread")]
    NoRoom,
    #[error("{0}")]
    Other(String),
}

#[repr(C)]
struct AttachArgs {
    version: i32,
    name: *const c_char,
    group: *mut c_void,
}

/// Calls entry `$index` of an [`Interface`]. It returns a 32-bit status, unless a type comes first.
macro_rules! call {
    (-> $result:ty, $interface:expr, $index:expr $(, $argument:expr => $type:ty)*) => {{
        type Function = unsafe extern "C" fn(Interface $(, $type)*) -> $result;
        let interface = $interface as Interface;
        (*(*interface).add($index).cast::<Function>())(interface $(, $argument)*)
    }};
    ($($rest:tt)*) => { call!(-> i32, $($rest)*) };
}
pub(super) use call;

impl Jvmti {
    /// The interface, once the agent has been loaded into a JVM.
    pub fn get() -> Option<&'static Jvmti> {
        JVMTI.get()
    }

    /// Remembers the VM. `on_death` runs as it shuts down, if [`on_init`](Self::on_init) was called.
    ///
    /// # Safety
    /// `vm` must be the `JavaVM*` that an agent's entry point was given.
    pub unsafe fn register(vm: *mut c_void, on_death: fn()) -> &'static Jvmti {
        JVMTI.get_or_init(|| Jvmti {
            vm: vm as usize,
            env: OnceLock::new(),
            on_init: OnceLock::new(),
            on_death,
            dead: false.into(),
            attaching: 0.into(),
        })
    }

    /// Has the VM call `on_init` when it is up, before the program begins. For `Agent_OnLoad`.
    pub fn on_init(&self, on_init: fn()) -> Result<(), String> {
        self.on_init.get_or_init(|| on_init);
        enable(self.env()?, EVENT_VM_INIT)
    }

    /// Asks for a collection with the cause `JvmtiEnv ForceGarbageCollection`, which no flag
    /// disables, and waits as the collector sees fit.
    ///
    /// The calling thread must not belong to the JVM, and needs a stack of 512 kB. It is a daemon
    /// thread of the JVM during the call, so if the JVM exits meanwhile the call may never return.
    pub fn force_gc(&self, stand_in: &StandIn) -> Result<(), Refusal> {
        // SAFETY: the function takes the environment alone and keeps nothing in it. This thread is attached.
        let status = self.while_attached(stand_in, || unsafe {
            call!(stand_in.env(), FORCE_GARBAGE_COLLECTION)
        })?;
        match status {
            JVMTI_ERROR_WRONG_PHASE if stand_in.has_vm_died() => Err(Refusal::Exiting),
            _ => check("ForceGarbageCollection", status).map_err(Refusal::Other),
        }
    }

    /// Runs `work` with the calling thread in the JVM, on the terms of [`force_gc`](Self::force_gc).
    pub fn while_attached<T>(
        &self,
        stand_in: &StandIn,
        work: impl FnOnce() -> T,
    ) -> Result<T, Refusal> {
        struct Attached(usize);
        impl Drop for Attached {
            fn drop(&mut self) {
                // SAFETY: this thread is attached and has no Java frames. HotSpot blocks it here if the VM has exited.
                unsafe { call!(self.0, DETACH_CURRENT_THREAD) };
            }
        }
        if stand_in.has_vm_died() {
            return Err(Refusal::Exiting);
        }
        let _attached = self.attach().map(|_| Attached(self.vm))?;
        Ok(work())
    }

    /// Has the VM walk its loaded classes, for the sake of a hook on that walk.
    pub fn list_loaded_classes(&'static self, stand_in: Arc<StandIn>) -> Result<(), String> {
        if stand_in.has_vm_died() {
            return Err(Refusal::Exiting.to_string());
        }
        finish(self.on_own_thread(move |_| {
            let (env, mut count, mut classes) = (stand_in.env(), 0, null_mut());
            // SAFETY: the arguments are those of the JVMTI specification, and neither function keeps
            // anything in the environment. This thread is attached, and its references to the classes
            // end as it detaches.
            unsafe {
                let status = call!(env, GET_LOADED_CLASSES,
                    &mut count => *mut i32, &mut classes => *mut *mut c_void);
                call!(env, DEALLOCATE, classes => *mut c_void);
                check("GetLoadedClasses", status)
            }
        })?)
    }

    /// Makes `count` weak handles, to an object that is dead.
    pub fn weak_handles(&'static self, count: usize) -> Result<WeakHandles, String> {
        let handles = finish(self.on_own_thread(move |jni| {
            let mut handles = Vec::new();
            handles.try_reserve_exact(count).map_err(|cause| cause.to_string())?;
            // SAFETY: the arguments are those of the JNI specification, and this thread is attached.
            unsafe {
                let object = call!(-> usize, jni, NEW_BYTE_ARRAY, 0 => i32);
                let new = |_| call!(-> usize, jni, NEW_WEAK_GLOBAL_REF, object => usize);
                handles
                    .extend((0..count).filter(|_| object != 0).map(new).take_while(|&it| it != 0));
                call!(-> (), jni, EXCEPTION_CLEAR);
            }
            Ok(handles)
        })?)?;
        let made = WeakHandles { jvmti: self, handles };
        (made.handles.len() == count).then_some(made).ok_or("the JVM is out of memory".into())
    }

    /// Runs `work` with the `JNIEnv*` of a new thread of the JVM. The caller may be one already,
    /// which must not be detached.
    pub(super) fn on_own_thread<T: Send + 'static>(
        &'static self,
        work: impl FnOnce(usize) -> Result<T, String> + Send + 'static,
    ) -> Result<JoinHandle<Result<T, String>>, String> {
        let run = move || {
            let result = work(self.attach().map_err(|refusal| refusal.to_string())?);
            // SAFETY: this thread is attached and has no Java frames.
            unsafe { call!(self.vm, DETACH_CURRENT_THREAD) };
            result
        };
        let thread = std::thread::Builder::new().stack_size(512 << 10).spawn(run);
        thread.map_err(|cause| format!("cannot start a thread: {cause}"))
    }

    /// Lets no more threads join the VM, and gives those that are joining a moment to finish.
    pub fn close(&self) {
        // `attach` counts itself and then reads `dead`: one of the two sees the other.
        self.dead.store(true, SeqCst);
        let start = Instant::now();
        while self.attaching.load(SeqCst) > 0 && start.elapsed() < Duration::from_millis(500) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Gives the thread's `JNIEnv*`.
    fn attach(&self) -> Result<usize, Refusal> {
        let args =
            AttachArgs { version: JNI_VERSION_1_6, name: c"hookspot".as_ptr(), group: null_mut() };
        let mut jni = null_mut();
        self.attaching.fetch_add(1, SeqCst);
        // SAFETY: the arguments are those of the JNI specification, and the VM is alive.
        let status = (!self.dead.load(SeqCst)).then(|| unsafe {
            call!(self.vm, ATTACH_CURRENT_THREAD_AS_DAEMON,
                &mut jni => *mut *mut c_void, &args => *const AttachArgs)
        });
        self.attaching.fetch_sub(1, SeqCst);
        match status.ok_or(Refusal::Exiting)? {
            // That is what an exception comes to while the thread's `Thread` object is made.
            JNI_ERR => Err(Refusal::NoRoom),
            status => {
                check("AttachCurrentThread", status).map(|()| jni as usize).map_err(Refusal::Other)
            }
        }
    }

    /// The environment. For `Agent_OnLoad`.
    fn env(&self) -> Result<usize, String> {
        let make = || {
            let mut env = 0;
            // The VM turns on the reports of virtual threads only if it has continuations. It has no
            // other thread yet that could see the flag. An agent that asks later still gets them.
            let continuations = early_switch(self.vm, "VMContinuations").map(Switch::turn_off);
            // SAFETY: the arguments are those of the JNI specification.
            let status = unsafe {
                call!(self.vm, GET_ENV, &mut env => *mut usize, JVMTI_VERSION_1_0 => i32)
            };
            drop(continuations);
            check("GetEnv for JVMTI", status)?;
            let callbacks = [vm_init as *const (), vm_death as *const ()];
            // SAFETY: `jvmtiEventCallbacks` begins with these two, and the VM copies `size` bytes.
            let status = unsafe {
                call!(env, SET_EVENT_CALLBACKS,
                    callbacks.as_ptr() => *const *const (), size_of_val(&callbacks) as i32 => i32)
            };
            check("SetEventCallbacks", status)?;
            enable(env, EVENT_VM_DEATH).map(|()| env)
        };
        self.env.get_or_init(make).clone()
    }
}

impl WeakHandles {
    /// The words in which they keep their objects' addresses, never compressed.
    pub fn slots(&self) -> impl Iterator<Item = usize> {
        // The lowest bits of a handle tell its kind.
        self.handles.iter().map(|handle| handle & !(size_of::<usize>() - 1))
    }
}

impl Drop for WeakHandles {
    fn drop(&mut self) {
        let handles = std::mem::take(&mut self.handles);
        let thread = self.jvmti.on_own_thread(|jni| {
            // SAFETY: each is a weak global handle that is used no more, and this thread is attached.
            let delete = |it| unsafe { call!(-> (), jni, DELETE_WEAK_GLOBAL_REF, it => usize) };
            handles.into_iter().for_each(delete);
            Ok(())
        });
        // The thread must wait for any pause, which in turn may be waiting for the caller.
        let (Ok(thread), start) = (thread, Instant::now()) else { return };
        while !thread.is_finished() && start.elapsed() < Duration::from_secs(1) {
            std::thread::sleep(Duration::from_millis(1));
        }
        if thread.is_finished() {
            drop(thread.join());
        }
    }
}

pub(super) fn finish<T>(thread: JoinHandle<Result<T, String>>) -> Result<T, String> {
    thread.join().unwrap_or_else(|_| Err("a call into the JVM panicked".into()))
}

fn enable(env: usize, event: i32) -> Result<(), String> {
    type SetMode = unsafe extern "C" fn(Interface, i32, i32, *const c_void, ...) -> i32;
    let env = env as Interface;
    // SAFETY: `env` is a JVMTI environment, and this is the function's type. No thread means all.
    let status = unsafe {
        let set_mode = *(*env).add(SET_EVENT_NOTIFICATION_MODE).cast::<SetMode>();
        set_mode(env, JVMTI_ENABLE, event, null())
    };
    check("SetEventNotificationMode", status)
}

fn check(function: &str, status: i32) -> Result<(), String> {
    if status == 0 {
        Ok(())
    } else {
        Err(format!("the JVM refused {function} with error {status}"))
    }
}

extern "C" fn vm_init(_env: Interface, _jni: *mut c_void, _thread: *mut c_void) {
    if let Some(on_init) = Jvmti::get().and_then(|jvmti| jvmti.on_init.get()) {
        on_init();
    }
}

extern "C" fn vm_death(_env: Interface, _jni: *mut c_void) {
    if let Some(jvmti) = Jvmti::get() {
        (jvmti.on_death)();
    }
}
