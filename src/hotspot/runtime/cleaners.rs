//! The `long`s that the JDK's cleaners and finalizers are to clean up, read through JNI.
//!
//! This loads no class, runs no Java code and throws nothing: classes and fields are found through JVMTI.
//! The lists are read without their locks, so a walk ends early where an entry leaves at that moment.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::Arc;

use super::jvmti::{Interface, Jvmti, StandIn, call, finish};

// Places in `JNINativeInterface`.
const GET_SUPERCLASS: usize = 10;
const PUSH_LOCAL_FRAME: usize = 19;
const POP_LOCAL_FRAME: usize = 20;
const DELETE_LOCAL_REF: usize = 23;
const IS_SAME_OBJECT: usize = 24;
const GET_OBJECT_CLASS: usize = 31;
const GET_OBJECT_FIELD: usize = 95;
const GET_LONG_FIELD: usize = 101;
const GET_STATIC_OBJECT_FIELD: usize = 145;
const GET_ARRAY_LENGTH: usize = 171;
const GET_OBJECT_ARRAY_ELEMENT: usize = 173;

// Places in `jvmtiInterface_1`, which the specification numbers from 1.
const GET_ALL_THREADS: usize = 4 - 1;
const DEALLOCATE: usize = 47 - 1;
const GET_CLASS_SIGNATURE: usize = 48 - 1;
const GET_CLASS_FIELDS: usize = 53 - 1;
const GET_FIELD_NAME: usize = 60 - 1;
const GET_FIELD_MODIFIERS: usize = 62 - 1;
const GET_LOADED_CLASSES: usize = 78 - 1;

const STATIC: i32 = 8;
/// The most local references that JNI lets a thread announce.
const LOCAL_REFERENCES: i32 = 1 << 16;
const MOST_ENTRIES: usize = 1 << 18;
const MOST_CLASSES: usize = 256;
/// Of what an entry is to clean, so many fields are followed.
const MOST_FIELDS: usize = 12;

/// The static fields at which lists start.
const LISTS: [(&str, &str); 4] = [
    ("java.lang.ref.Finalizer", "unfinalized"),
    ("sun.misc.Cleaner", "first"),
    ("jdk.internal.ref.Cleaner", "first"),
    ("java.nio.BufferCleaner", "cleanerList"),
];
/// Each `java.lang.ref.Cleaner` is the task of a thread, with its list in one of these fields.
const CLEANER: &str = "jdk.internal.ref.CleanerImpl";
const CLEANER_LISTS: [&str; 2] = ["phantomCleanableList", "activeList"];
const FINALIZER: &str = LISTS[0].0;

/// A `long` of an object that is to be finalized, or of a cleaner's action, or of an object in their fields.
pub struct Cleanable {
    pub word: usize,
    /// That of the object or the action.
    pub class: Arc<str>,
}

impl Jvmti {
    /// All that `is_wanted`. It takes a thread that joins the JVM, and gives none if that fails.
    pub fn cleanables(
        &'static self,
        stand_in: Arc<StandIn>,
        is_wanted: impl Fn(usize) -> bool + Send + 'static,
    ) -> Vec<Cleanable> {
        if stand_in.has_vm_died() {
            return Vec::new();
        }
        let read = move |jni: usize| {
            let vm = Calls { jni: jni as Interface, jvmti: stand_in.env() };
            let mut reader = Reader {
                vm,
                classes: Vec::new(),
                left: MOST_ENTRIES,
                is_wanted: &is_wanted,
                found: Vec::new(),
            };
            // SAFETY: this thread is attached, and the frame outlasts the reader's references.
            unsafe {
                if call!(jni, PUSH_LOCAL_FRAME, LOCAL_REFERENCES => i32) == 0 {
                    reader.read_all();
                    reader.classes.clear();
                    call!(-> usize, jni, POP_LOCAL_FRAME, 0 => usize);
                }
            }
            Ok(reader.found)
        };
        self.on_own_thread(read).and_then(finish).unwrap_or_default()
    }
}

/// The interfaces of an attached thread. Each call has the arguments of the specifications, and none of
/// JVMTI's keeps anything in the environment.
#[derive(Clone, Copy)]
struct Calls {
    jni: Interface,
    jvmti: Interface,
}

/// A local reference that is not null.
struct Local(Interface, usize);

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: it is a local reference of this thread, and is used no more.
        unsafe { call!(-> (), self.0, DELETE_LOCAL_REF, self.1 => usize) }
    }
}

struct Field {
    id: usize,
    name: String,
    /// The first letter of its descriptor.
    kind: u8,
    is_static: bool,
}

struct Class {
    mirror: Local,
    name: Arc<str>,
    /// Its own come before the inherited ones.
    fields: Vec<Field>,
}

impl Calls {
    fn local(self, reference: usize) -> Option<Local> {
        (reference != 0).then(|| Local(self.jni, reference))
    }

    fn are_same(self, one: &Local, other: &Local) -> bool {
        // SAFETY: two references of this thread.
        unsafe { call!(-> u8, self.jni, IS_SAME_OBJECT, one.1 => usize, other.1 => usize) != 0 }
    }

    /// Copies and frees an array that `ask` has JVMTI allocate. `ask` must set both or neither.
    unsafe fn list(self, ask: impl FnOnce(*mut i32, *mut *mut usize) -> i32) -> Vec<usize> {
        let (mut count, mut items) = (0, null_mut());
        if ask(&mut count, &mut items) != 0 || items.is_null() {
            return Vec::new();
        }
        // SAFETY: the caller's contract.
        unsafe {
            let list = std::slice::from_raw_parts(items, count as usize).to_vec();
            call!(self.jvmti, DEALLOCATE, items => *mut usize);
            list
        }
    }

    /// The same for a string, or null.
    unsafe fn text(self, text: *mut c_char) -> String {
        // SAFETY: the caller's contract.
        unsafe {
            let copy = text.as_ref().map(|it| CStr::from_ptr(it).to_string_lossy().into_owned());
            call!(self.jvmti, DEALLOCATE, text => *mut c_char);
            copy.unwrap_or_default()
        }
    }

    /// All threads or all classes.
    fn all(self, function: usize) -> Vec<Local> {
        // SAFETY: both functions take a count and an array, and give local references.
        let all = unsafe {
            self.list(|count, items| call!(self.jvmti, function, count => *mut i32, items => *mut *mut usize))
        };
        all.into_iter().filter_map(|it| self.local(it)).collect()
    }

    fn name(self, class: &Local) -> String {
        let mut signature = null_mut();
        // SAFETY: it is a class, and the generic signature may be left out.
        let signature = unsafe {
            call!(self.jvmti, GET_CLASS_SIGNATURE, class.1 => usize,
                &mut signature => *mut *mut c_char, 0 => usize);
            self.text(signature)
        };
        let name = signature.strip_prefix('L').and_then(|it| it.strip_suffix(';'));
        // A hidden class has its address after a dot.
        name.and_then(|it| it.split('.').next()).unwrap_or(&signature).replace('/', ".")
    }

    fn fields(self, class: &Local) -> Vec<Field> {
        // SAFETY: it is a class, and each id is one of its fields.
        unsafe {
            let ids = self.list(|count, items| {
                call!(self.jvmti, GET_CLASS_FIELDS, class.1 => usize, count => *mut i32, items => *mut *mut usize)
            });
            let own = ids.into_iter().filter_map(|id| {
                let (mut name, mut descriptor, mut modifiers) = (null_mut(), null_mut(), 0);
                let status = call!(self.jvmti, GET_FIELD_NAME, class.1 => usize, id => usize,
                    &mut name => *mut *mut c_char, &mut descriptor => *mut *mut c_char, 0 => usize)
                    | call!(self.jvmti, GET_FIELD_MODIFIERS, class.1 => usize, id => usize,
                    &mut modifiers => *mut i32);
                let (name, kind) = (self.text(name), self.text(descriptor).bytes().next()?);
                (status == 0).then_some(Field {
                    id,
                    name,
                    kind,
                    is_static: modifiers & STATIC != 0,
                })
            });
            let mut fields = Vec::from_iter(own);
            let superclass =
                self.local(call!(-> usize, self.jni, GET_SUPERCLASS, class.1 => usize));
            fields.extend(superclass.into_iter().flat_map(|it| self.fields(&it)));
            fields
        }
    }
}

struct Reader<'a> {
    vm: Calls,
    classes: Vec<Rc<Class>>,
    /// How many more entries are read.
    left: usize,
    is_wanted: &'a dyn Fn(usize) -> bool,
    found: Vec<Cleanable>,
}

impl Reader<'_> {
    fn read_all(&mut self) {
        let vm = self.vm;
        for thread in vm.all(GET_ALL_THREADS) {
            let holder = self.get(&thread, "holder");
            let task = holder.map_or(self.get(&thread, "target"), |it| self.get(&it, "task"));
            if let Some(task) =
                task.filter(|it| self.class(it).is_some_and(|it| &*it.name == CLEANER))
            {
                let list = CLEANER_LISTS.iter().find_map(|name| self.get(&task, name));
                self.read_list(list);
            }
        }
        let mut firsts = Vec::new();
        for class in vm.all(GET_LOADED_CLASSES) {
            let name = vm.name(&class);
            let Some((_, first)) = LISTS.iter().find(|it| it.0 == name) else { continue };
            let is_first = |it: &Field| it.is_static && it.kind == b'L' && it.name == *first;
            // SAFETY: a static reference field of that class.
            firsts.extend(vm.fields(&class).into_iter().find(is_first).map(|field| unsafe {
                vm.local(call!(-> usize, vm.jni, GET_STATIC_OBJECT_FIELD, class.1 => usize, field.id => usize))
            }));
        }
        for first in firsts {
            self.read_list(first);
        }
    }

    /// A list is a chain or a ring of entries, or has a `head` that starts a chain of arrays of them.
    fn read_list(&mut self, list: Option<Local>) -> Option<()> {
        let list = list?;
        let first = self.get(&list, "head").unwrap_or(list);
        let mut later = None;
        loop {
            let node = later.as_ref().unwrap_or(&first);
            self.left = self.left.checked_sub(1)?;
            match self.field(node, "arr", b'[') {
                Some(array) => self.read_array(&array),
                None => self.read_entry(node),
            };
            let next = self.get(node, "next")?;
            if self.vm.are_same(&next, &first) || self.vm.are_same(&next, node) {
                return Some(());
            }
            later = Some(next);
        }
    }

    fn read_array(&mut self, array: &Local) -> Option<()> {
        let vm = self.vm;
        // SAFETY: the JDK's lists have arrays of references, and the index is within this one.
        unsafe {
            for index in 0..call!(vm.jni, GET_ARRAY_LENGTH, array.1 => usize) {
                let entry = call!(-> usize, vm.jni, GET_OBJECT_ARRAY_ELEMENT, array.1 => usize, index => i32);
                let entry = vm.local(entry)?;
                self.left = self.left.checked_sub(1)?;
                self.read_entry(&entry);
            }
        }
        Some(())
    }

    fn read_entry(&mut self, entry: &Local) -> Option<()> {
        let is_finalizer = &*self.class(entry)?.name == FINALIZER;
        let names: &[_] = if is_finalizer { &["referent"] } else { &["action", "thunk"] };
        let subject = names.iter().find_map(|name| self.get(entry, name))?;
        let class = self.class(&subject)?;
        self.read_longs(&subject, &class, &class.name);
        for field in
            class.fields.iter().filter(|it| !it.is_static && it.kind == b'L').take(MOST_FIELDS)
        {
            if let Some(part) = self.follow(&subject, field)
                && let Some(of_part) = self.class(&part)
            {
                self.read_longs(&part, &of_part, &class.name);
            }
        }
        Some(())
    }

    fn read_longs(&mut self, object: &Local, class: &Class, name: &Arc<str>) {
        for field in class.fields.iter().filter(|it| !it.is_static && it.kind == b'J') {
            // SAFETY: a `long` field of the object's class.
            let word = unsafe {
                call!(-> usize, self.vm.jni, GET_LONG_FIELD, object.1 => usize, field.id => usize)
            };
            if (self.is_wanted)(word) && self.found.len() < MOST_ENTRIES {
                self.found.push(Cleanable { word, class: name.clone() });
            }
        }
    }

    fn class(&mut self, object: &Local) -> Option<Rc<Class>> {
        let vm = self.vm;
        // SAFETY: a reference of this thread.
        let mirror =
            vm.local(unsafe { call!(-> usize, vm.jni, GET_OBJECT_CLASS, object.1 => usize) })?;
        // The latest goes to the front, since entries of one kind follow each other.
        match self.classes.iter().position(|it| vm.are_same(&it.mirror, &mirror)) {
            Some(at) => self.classes[..=at].rotate_right(1),
            None => {
                let (name, fields) = (vm.name(&mirror).into(), vm.fields(&mirror));
                self.classes.truncate(MOST_CLASSES);
                self.classes.insert(0, Rc::new(Class { mirror, name, fields }));
            }
        }
        self.classes.first().cloned()
    }

    fn get(&mut self, object: &Local, name: &str) -> Option<Local> {
        self.field(object, name, b'L')
    }

    fn field(&mut self, object: &Local, name: &str, kind: u8) -> Option<Local> {
        let class = self.class(object)?;
        let field =
            class.fields.iter().find(|it| !it.is_static && it.kind == kind && it.name == name);
        self.follow(object, field?)
    }

    /// `field` must be a reference field of the object's class.
    fn follow(&self, object: &Local, field: &Field) -> Option<Local> {
        // SAFETY: the callers take the field from the object's class, by its kind.
        self.vm.local(unsafe {
            call!(-> usize, self.vm.jni, GET_OBJECT_FIELD, object.1 => usize, field.id => usize)
        })
    }
}
