use cpp_demangle::DemangleOptions;

/// A function or an object in an [`Image`](super::Image).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    /// Where it starts: in this process for a loaded image, as linked for one on disk.
    pub address: usize,
    /// Its length in bytes; zero if the symbol table gives none.
    pub size: usize,
    pub(super) mangled: String,
    pub(super) function: bool,
    /// How a loaded function begins in its file, which shows whether it has been patched.
    pub(crate) first_bytes: Option<[u8; 8]>,
}

impl Symbol {
    /// The name in the symbol table.
    pub fn mangled(&self) -> &str {
        &self.mangled
    }

    /// The readable name, spelled as `nm -C` does.
    pub fn name(&self) -> String {
        let (base, clone) = split_clone(&self.mangled);
        match demangle(base, DemangleOptions::new()) {
            Some(name) if clone.is_empty() => name,
            Some(name) => format!("{name} [clone {clone}]"),
            None => self.mangled.clone(),
        }
    }

    /// Whether it is code.
    pub fn is_function(&self) -> bool {
        self.function
    }
}

/// A readable name without its parameters, as a stack has it.
pub(crate) fn short_name(mangled: &str) -> String {
    let (base, _) = split_clone(mangled);
    demangle(base, DemangleOptions::new().no_params().no_return_type()).unwrap_or(base.into())
}

/// Splits `f.part.0` into `f` and `.part.0`, and drops a symbol version.
pub(super) fn split_clone(mangled: &str) -> (&str, &str) {
    let name = mangled.split('@').next().unwrap_or(mangled);
    name.split_at(name.find('.').unwrap_or(name.len()))
}

/// `None` unless this is a mangled C++ name.
pub(super) fn demangle(mangled: &str, options: DemangleOptions) -> Option<String> {
    if !mangled.starts_with("_Z") {
        return None;
    }
    let name = cpp_demangle::Symbol::new(mangled).ok()?.demangle(&options).ok()?;
    Some(respell(name))
}

/// Turns `cpp_demangle`'s spelling into that of binutils.
fn respell(mut name: String) -> String {
    for (theirs, ours) in [("{vtable(", "vtable for "), ("{vtt(", "VTT for ")] {
        if let Some(class) = name.strip_prefix(theirs).and_then(|it| it.strip_suffix(")}")) {
            name = format!("{ours}{class}");
        }
    }
    if let Some((offset, target)) = name
        .strip_prefix("{virtual override thunk(")
        .and_then(|it| it.strip_suffix(")}")?.split_once("}, "))
    {
        let kind = if offset.starts_with("{offset") { "non-virtual" } else { "virtual" };
        name = format!("{kind} thunk to {target}");
    }
    for (cast, suffix) in [("(unsigned long)", "ul"), ("(unsigned int)", "u"), ("(long)", "l")] {
        let mut from = 0;
        while let Some(at) = name[from..].find(cast).map(|at| from + at) {
            from = at + cast.len();
            let digits = name[from..].bytes().take_while(|&b| b.is_ascii_digit() || b == b'-');
            let end = from + digits.count();
            if end > from {
                name.insert_str(end, suffix);
                name.replace_range(at..from, "");
                from = at;
            }
        }
    }
    name
}
