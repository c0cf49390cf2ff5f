//! Tells from an error's message or stack what has run out.

use crate::recording::{Location, Resource};

/// Netty keeps its own account of direct memory, and raises this when that is spent.
const NETTY_ERROR: &str = ".OutOfDirectMemoryError";
const JDK: [&str; 4] = ["java.", "jdk.", "sun.", "com.sun."];
/// The code that calls a constructor for someone else, as `ForkJoinTask` has it do to copy an error.
const REFLECTION: [&str; 3] = ["jdk.internal.reflect.", "sun.reflect.", "java.lang.invoke."];

/// For an error that the VM reports.
pub fn of_message(message: &str) -> Resource {
    match message {
        "Java heap space" | "GC overhead limit exceeded" => Resource::Heap,
        "Metaspace" | "Compressed class space" => Resource::Metaspace,
        "Requested array size exceeds VM limit" => Resource::ArrayLength,
        _ => Resource::Other,
    }
}

/// For an error of that class that is being constructed, with the number of frames that do only that.
/// `None` unless it is the JDK's news of a shortage: a program may make one that it never throws.
pub fn of_constructor(classes: &[String], stack: &[Location]) -> Option<(Resource, usize)> {
    let is_constructing = |frame: &&Location| classes.contains(&frame.class);
    let depth = stack.iter().take_while(is_constructing).count();
    let Location { class, method, line, .. } = stack.get(depth)?;
    let is_in = |packages: &[&str]| packages.iter().any(|it| class.starts_with(it));
    let resource = match (&**class, &**method) {
        (_, "<clinit>") => return None,
        _ if classes.iter().any(|it| it.ends_with(NETTY_ERROR)) => Resource::DirectMemory,
        _ if !is_in(&JDK) || is_in(&REFLECTION) => return None,
        // The JDK catches this one, and tries again or throws an `IOException`.
        (_, "map0") => return None,
        ("java.nio.Bits", "reserveMemory") => Resource::DirectMemory,
        ("java.lang.Thread", "start0") => Resource::Threads,
        (_, "hugeLength" | "hugeCapacity") => Resource::ArrayLength,
        _ if class.ends_with(".misc.Unsafe") => Resource::NativeMemory,
        _ if class.starts_with("java.util.zip.") && *line == 0 => Resource::NativeMemory,
        _ => Resource::Other,
    };
    Some((resource, depth))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(error: &str, raiser: &str) -> Option<(Resource, usize)> {
        let classes = [error, "java.lang.Error", "java.lang.Throwable"].map(String::from);
        let frame = |class: &str, method: &str| Location {
            class: class.into(),
            method: method.into(),
            ..Location::default()
        };
        let (class, method) = raiser.rsplit_once('.').unwrap();
        let constructors = classes.iter().rev().map(|class| frame(class, "<init>"));
        of_constructor(&classes, &Vec::from_iter(constructors.chain([frame(class, method)])))
    }

    #[test]
    fn only_a_shortage_counts() {
        let (plain, netty) =
            ("java.lang.OutOfMemoryError", "io.netty.util.internal.OutOfDirectMemoryError");
        assert_eq!(of(plain, "java.lang.Thread.start0"), Some((Resource::Threads, 3)));
        assert_eq!(of(netty, "io.netty.Platform.add"), Some((Resource::DirectMemory, 3)));
        assert_eq!(of(plain, "java.lang.String.repeat"), Some((Resource::Other, 3)));
        for harmless in [
            "com.example.Shop.main",
            "java.util.Spare.<clinit>",
            "sun.reflect.NativeConstructorAccessorImpl.newInstance0",
            "sun.nio.ch.FileChannelImpl.map0",
        ] {
            assert_eq!(of(plain, harmless), None, "{harmless}");
        }
    }
}
