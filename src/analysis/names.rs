//! Class names as a Java programmer writes them.

use std::borrow::Cow;

/// The class whose objects tie a `ThreadLocal` to one thread's value of it.
pub const THREAD_LOCAL_ENTRY: &str = "java.lang.ThreadLocal$ThreadLocalMap$Entry";

/// `byte[][]` for `[[B`, and `a.Foo[]` for `[La.Foo;`. Other names stay as they are.
pub fn source_name(name: &str) -> Cow<'_, str> {
    let element = name.trim_start_matches('[');
    let dimensions = name.len() - element.len();
    let element = match element {
        _ if dimensions == 0 => return name.into(),
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "Z" => "boolean",
        _ => match element.strip_prefix('L').and_then(|rest| rest.strip_suffix(';')) {
            Some(class) => class,
            None => return name.into(),
        },
    };
    format!("{element}{}", "[]".repeat(dimensions)).into()
}

/// The source name without its package.
pub fn simple_name(name: &str) -> String {
    let name = source_name(name);
    name.rsplit('.').next().unwrap_or_default().to_owned()
}

/// The name without the address and serial number of a hidden class, which differ in each loader.
pub fn family(name: &str) -> &str {
    if name.starts_with('[') {
        return name;
    }
    let name = name.split('/').next().unwrap_or(name);
    name.find("$$Lambda").map_or(name, |at| &name[..at + "$$Lambda".len()])
}

/// Whether the class is an array, or belongs to the JDK.
pub fn is_plumbing(name: &str) -> bool {
    ["[", "java.", "javax.", "jdk.", "sun.", "com.sun."].iter().any(|start| name.starts_with(start))
}
