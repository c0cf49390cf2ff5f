//! A private copy of the test library for each test, and ways to call and hook it.

use std::process::Command;
use std::sync::{Arc, LazyLock};

use hookspot::patch::{self, Action, Call, Error, Handler, Hook, Signature, Site};
use hookspot::symbols::Image;

use crate::native;

pub type Function = extern "C" fn(usize, usize) -> usize;

pub struct Subject {
    pub image: Image,
}

impl Subject {
    pub fn load() -> Subject {
        static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| Subject::compile(&[]));
        Subject::of(&BYTES)
    }

    pub fn compile(flags: &[&str]) -> Vec<u8> {
        let (folder, source) = (native::scratch(), "tests/native/subjects.cpp");
        let (root, arch) = (env!("CARGO_MANIFEST_DIR"), std::env::consts::ARCH);
        let assembly = format!("{root}/tests/native/subjects-{arch}.s");
        let flags = [&[&assembly, "-fvisibility=hidden", "-fno-devirtualize"], flags].concat();
        std::fs::read(native::compile(source, folder.path().join("lib.so"), &flags)).unwrap()
    }

    pub fn of(library: &[u8]) -> Subject {
        let folder = native::scratch();
        let path = folder.path().join("libsubjects.so");
        std::fs::write(&path, library).unwrap();
        Subject { image: native::load(&path) }
    }

    pub fn address(&self, name: &str) -> usize {
        self.image.find(name).unwrap().address
    }

    pub fn function(&self, name: &str) -> Function {
        // SAFETY: the tests call this way only functions of at most two integer parameters.
        unsafe { std::mem::transmute::<usize, Function>(self.address(name)) }
    }

    pub fn entry(&self, name: &str) -> Site {
        Site::entry(&self.image.find(name).unwrap())
    }

    pub fn adder_slot(&self, method: &str) -> Site {
        let vtable = self.image.find("vtable for Adder").unwrap();
        let slots = patch::find_slots(&self.image, &vtable, self.address(method));
        assert_eq!(slots.len(), 1);
        Site::slot(slots[0])
    }

    /// The eight bytes at a site.
    pub fn word(&self, site: Site) -> usize {
        usize::from_le_bytes(self.image.read(site.address(), 8).unwrap().try_into().unwrap())
    }
}

/// Changes a word as another tool would.
pub fn overwrite(site: Site, value: usize) {
    let word = site.address() as *mut usize;
    // SAFETY: the site is in a test's own copy of the library, and no thread is using it.
    unsafe {
        let _guard =
            region::protect_with_handle(word, 8, region::Protection::READ_WRITE_EXECUTE).unwrap();
        word.write_unaligned(value);
    }
}

pub fn try_hook(site: Site, action: Action, stack_arguments: usize) -> Result<Arc<Hook>, Error> {
    // SAFETY: the sites are those of the test library, with the signatures that it declares.
    unsafe { Hook::new(site, action, Signature::with_stack_arguments(stack_arguments)) }
        .map(Arc::new)
}

pub fn hook(site: Site, action: Action) -> Arc<Hook> {
    try_hook(site, action, 0).unwrap()
}

pub fn armed(site: Site, action: Action) -> Arc<Hook> {
    let hook = hook(site, action);
    hook.arm().unwrap();
    hook
}

pub trait Callback: Fn(&mut Call) + Send + Sync + 'static {}
impl<F: Fn(&mut Call) + Send + Sync + 'static> Callback for F {}

struct Callbacks<A, B>(A, B);

impl<A: Callback, B: Callback> Handler for Callbacks<A, B> {
    fn enter(&self, call: &mut Call) {
        self.0(call);
    }

    fn exit(&self, call: &mut Call) {
        self.1(call);
    }
}

pub fn enter(enter: impl Fn(&mut Call) + Send + Sync + 'static) -> Action {
    Action::Enter(Arc::new(Callbacks(enter, |_: &mut Call| panic!("`Enter` has no exit"))))
}

pub fn around(
    enter: impl Fn(&mut Call) + Send + Sync + 'static,
    exit: impl Fn(&mut Call) + Send + Sync + 'static,
) -> Action {
    Action::Around(Arc::new(Callbacks(enter, exit)))
}

/// One action of each kind that suits any site, with `work` as every callback.
pub fn each_action(work: impl Fn(&mut Call) + Clone + Send + Sync + 'static) -> [Action; 3] {
    [Action::Count, enter(work.clone()), around(work.clone(), work)]
}

/// Runs the current test again, as the only one in a process, under `wrapper` if that is not empty.
/// Returns its output, or `None` within that process.
pub fn in_own_process(wrapper: &[&str]) -> Option<String> {
    const MARK: &str = "HOOKSPOT_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return None;
    }
    let mut command = Command::new("env");
    // Without `binfmt_misc`, an emulated program must start its like through the emulator.
    command.args(wrapper).args(std::env::var_os("HOOKSPOT_EMULATOR"));
    command.arg(std::env::current_exe().unwrap()).env(MARK, "1");
    command.args(["--exact", "--include-ignored", "--nocapture"]);
    let output = command.arg(std::thread::current().name().unwrap()).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    Some(text)
}
