//! The memory outside both heaps that may point to blocks.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

use crate::graph::Area;
use crate::malloc::Mapping;

type Areas = Vec<(Area, Vec<Range<usize>>)>;

/// `heaps` are left out. So are mapped files other than libraries, since reading them makes them resident.
pub fn find(mut heaps: Vec<Range<usize>>, of_jvm: Vec<Range<usize>>) -> Areas {
    let mut areas = Areas::new();
    // SAFETY: `add_library` takes its argument for the list that it is.
    unsafe { libc::dl_iterate_phdr(Some(add_library), (&raw mut areas).cast()) };
    areas.push((Area::Jvm, of_jvm));
    heaps.extend(areas.iter().flat_map(|it| it.1.iter().cloned()));
    let maps = Mapping::all().unwrap_or_default();
    let others = maps.iter().filter(|it| it.is_data && (it.is_anonymous() || it.name == "[stack]"));
    areas.push((Area::Mappings, Mapping::outside(others, heaps)));
    areas
}

unsafe extern "C" fn add_library(
    info: *mut libc::dl_phdr_info,
    _: usize,
    data: *mut c_void,
) -> c_int {
    // SAFETY: `data` is what `find` passed. The loader's record, with its name and headers, is valid
    // during this call.
    let (areas, bias, path, headers) = unsafe {
        let info = &*info;
        let path = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
        let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        (&mut *data.cast::<Areas>(), info.dlpi_addr, path.to_string_lossy(), headers)
    };
    let area = match path.rsplit('/').next().unwrap_or_default() {
        "" | "libjvm.so" => Area::Jvm,
        name => Area::Library(name.into()),
    };
    let variables =
        headers.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W != 0);
    let ranges =
        variables.map(|it| (bias + it.p_vaddr) as usize..(bias + it.p_vaddr + it.p_memsz) as usize);
    areas.push((area, ranges.collect()));
    0
}
