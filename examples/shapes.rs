//! Hooks a virtual and a plain method of a C++ library, neither of which it exports.
//!
//! ```sh
//! g++ -O2 -shared -fPIC -fno-devirtualize examples/shapes.cpp -o target/libshapes.so
//! cargo run --example shapes -- target/libshapes.so
//! ```

use std::error::Error;
use std::ffi::CString;
use std::sync::Arc;

use hookspot::patch::{self, Action, Call, Handler, Hook, PatchSet, Signature, Site};
use hookspot::symbols::Image;

struct PrintDraws;

impl Handler for PrintDraws {
    fn exit(&self, call: &mut Call) {
        // Argument 0 is `this`, and 1 the shape.
        println!("Canvas::draw(copies = {}) = {}", call.arg(2), call.result());
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: shapes LIBRARY")?;
    // SAFETY: loading the example's library runs none of its code.
    unsafe { libc::dlopen(CString::new(&*path)?.as_ptr(), libc::RTLD_NOW) };
    let library = Image::loaded(&path)?;

    let area = library.find("Square::area")?;
    let slots = patch::find_slots(&library, &library.find("vtable for Square")?, area.address);
    let slot = Site::slot(*slots.first().ok_or("Square::area is not virtual")?);
    let entry = Site::entry(&library.find("Canvas::draw")?);
    // SAFETY: both are ordinary methods without stack arguments, and `paint` has this type.
    let (areas, draws, paint) = unsafe {
        (
            Arc::new(Hook::new(slot, Action::Count, Signature::default())?),
            Arc::new(Hook::new(entry, Action::Around(Arc::new(PrintDraws)), Signature::default())?),
            std::mem::transmute::<usize, extern "C" fn(i64) -> i64>(library.find("paint")?.address),
        )
    };

    let hooks = PatchSet::new(vec![areas.clone(), draws]);
    hooks.apply()?;
    println!("hooked: paint(3) = {}", paint(3));
    hooks.remove()?;
    println!("restored: paint(3) = {}", paint(3));
    println!("{} was called {} times while hooked", area.name(), areas.hits());
    Ok(())
}
