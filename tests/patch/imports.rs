//! The slots through which libraries call `malloc`.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_void};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use hookspot::patch::{Import, Imports};

use crate::native;

/// Only blocks of this size are counted.
const SIZE: usize = 1234;

/// There is one `malloc`, so the tests take turns.
static TURN: Mutex<()> = Mutex::new(());
static REAL: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

thread_local! {
    static HITS: Cell<usize> = const { Cell::new(0) };
}

extern "C" fn replacement<const N: usize>(argument: usize) -> usize {
    if argument == SIZE {
        HITS.set(HITS.get() + 1);
    }
    // SAFETY: `malloc` and `free` take one word, and `imports` has noted them.
    unsafe {
        std::mem::transmute::<usize, extern "C" fn(usize) -> usize>(REAL[N].load(SeqCst))(argument)
    }
}

fn imports() -> Imports {
    let import = |number: usize, name, replacement: extern "C" fn(usize) -> usize| {
        let function = Import::find(name).unwrap();
        REAL[number].store(function, SeqCst);
        Import {
            name,
            function,
            replacement: replacement as usize,
            except: vec![replacement as usize],
        }
    };
    // SAFETY: each passes its call on, and is in the program.
    unsafe {
        Imports::new(vec![
            import(0, c"malloc", replacement::<0>),
            import(1, c"free", replacement::<1>),
        ])
    }
}

struct Loaded(*mut c_void);

impl Loaded {
    fn open(path: &Path, flags: i32) -> Option<Self> {
        let path = CString::new(path.to_str().unwrap()).unwrap();
        // SAFETY: the library runs nothing when it is loaded.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | flags) };
        (!handle.is_null()).then(|| Self(handle))
    }

    fn function(&self, name: &CStr) -> extern "C" fn(usize) -> usize {
        // SAFETY: each function of the library takes one word.
        unsafe { std::mem::transmute(libc::dlsym(self.0, name.as_ptr())) }
    }

    /// How many of its two ways to `malloc` are hooked.
    fn hits(&self) -> usize {
        let before = HITS.get();
        for name in [c"take", c"take_by_data"] {
            self.function(c"give")(self.function(name)(SIZE));
        }
        HITS.get() - before
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: nothing of the library is in use.
        unsafe { libc::dlclose(self.0) };
    }
}

fn compile(folder: &Path, name: &str, flags: &[&str]) -> PathBuf {
    native::compile("tests/native/importer.cpp", folder.join(name), flags)
}

fn mappings_of(path: &Path) -> Vec<String> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().filter(|line| line.ends_with(path.to_str().unwrap())).map(Into::into).collect()
}

#[test]
fn every_kind_of_slot_is_hooked_and_put_back() {
    let (_turn, folder, mut imports) = (TURN.lock(), native::scratch(), imports());
    for (name, flags) in [("now.so", "-O2"), ("lazy.so", "-Wl,-z,lazy"), ("got.so", "-fno-plt")] {
        let path = compile(folder.path(), name, &[flags]);
        let library = Loaded::open(&path, 0).unwrap();
        let before = mappings_of(&path);
        assert!(imports.arm().unwrap() >= 3);
        assert_eq!([library.hits(), library.hits()], [2, 2], "{name}");
        assert_eq!(mappings_of(&path), before);
        imports.disarm().unwrap();
        assert_eq!(library.hits(), 0, "{name}");
        imports.arm().unwrap();
        drop(library);
        assert!(Loaded::open(&path, libc::RTLD_NOLOAD).is_none(), "{name} is pinned");
    }
}

/// It aborts if its `free` gets another allocator's block, and the C library's does the same.
#[test]
fn a_library_that_is_bound_to_its_own_allocator_is_left_alone() {
    let (_turn, folder, mut imports) = (TURN.lock(), native::scratch(), imports());
    let path = compile(folder.path(), "own.so", &["-Wl,-z,lazy", "-DOWN_MALLOC"]);
    for (flags, hits) in [(libc::RTLD_DEEPBIND, 0), (0, 2)] {
        let library = Loaded::open(&path, flags).unwrap();
        for _ in 0..2 {
            imports.arm().unwrap();
            assert_eq!(library.hits(), hits);
        }
    }
}

/// Its `malloc` is the C library's although another library has one, which says nothing of its `free`.
#[test]
fn a_slot_does_not_vouch_for_a_function_that_other_libraries_define() {
    let (_turn, folder, mut imports) = (TURN.lock(), native::scratch(), imports());
    let _other = Loaded::open(&compile(folder.path(), "other.so", &["-DOWN_MALLOC"]), 0).unwrap();
    let path = compile(folder.path(), "free.so", &["-Wl,-z,lazy", "-DOWN_FREE"]);
    let library = Loaded::open(&path, libc::RTLD_DEEPBIND).unwrap();
    imports.arm().unwrap();
    assert_eq!((library.hits(), library.function(c"frees")(0)), (2, 2));
}

#[test]
fn a_page_that_another_tool_has_made_writable_stays_so() {
    let (_turn, folder, mut imports) = (TURN.lock(), native::scratch(), imports());
    let path = compile(folder.path(), "opened.so", &[]);
    let library = Loaded::open(&path, 0).unwrap();
    let relro = mappings_of(&path).into_iter().rfind(|line| line.contains(" r--p ")).unwrap();
    let page = usize::from_str_radix(relro.split('-').next().unwrap(), 16).unwrap();
    // SAFETY: a page of the library's data, which only gains a right.
    assert_eq!(unsafe { libc::mprotect(page as _, 1, libc::PROT_READ | libc::PROT_WRITE) }, 0);
    let before = mappings_of(&path);
    imports.arm().unwrap();
    assert_eq!(library.hits(), 2);
    imports.disarm().unwrap();
    assert_eq!((library.hits(), mappings_of(&path)), (0, before));
}

#[test]
fn libraries_come_and_go_while_slots_are_switched() {
    let (_turn, folder, mut imports) = (TURN.lock(), native::scratch(), imports());
    let paths =
        [("a.so", "-O2"), ("b.so", "-Wl,-z,lazy")].map(|it| compile(folder.path(), it.0, &[it.1]));
    let (is_over, hits) = (AtomicBool::new(false), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        for path in &paths {
            scope.spawn(|| {
                while !is_over.load(SeqCst) {
                    let library = Loaded::open(path, 0).unwrap();
                    std::thread::yield_now();
                    hits.fetch_add(library.hits(), SeqCst);
                }
            });
        }
        let switched =
            (0..).take_while(|&round| round < 1000 || hits.load(SeqCst) < 10 && round < 100_000);
        let failure = switched
            .filter_map(|_| {
                imports
                    .arm()
                    .and_then(|_| {
                        std::thread::yield_now();
                        imports.disarm()
                    })
                    .err()
            })
            .next();
        is_over.store(true, SeqCst);
        assert!(failure.is_none() && hits.load(SeqCst) >= 10, "{failure:?}, {hits:?}");
    });
}
