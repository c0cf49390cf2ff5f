//! The frames of an allocation stack that tell a reader the most.

use super::names::is_plumbing;
use crate::graph::Location;

/// The first names of packages that many unrelated libraries share.
const HOSTS: [&str; 7] = [
    "org.apache.",
    "org.eclipse.",
    "org.jboss.",
    "com.google.",
    "com.github.",
    "io.github.",
    "net.sourceforge.",
];
/// The libraries that allocate only for their callers.
const RUNTIMES: [&str; 5] = ["libc.so", "libc-2", "libpthread", "libstdc++", "libc++"];

/// The index of the frame to name a stack by. That is the innermost Java frame that is not the JDK's,
/// or else the innermost Java frame, or else the innermost outside the runtimes of C and C++.
pub fn site(stack: &[Location]) -> Option<usize> {
    let first = |is_it: fn(&Location) -> bool| stack.iter().position(is_it);
    // A `native` method has no line, and would stand for all its callers.
    let has_line = |at: &usize| *at == 0 || !stack[at - 1].is_native() || stack[*at].line > 0;
    let line = (0..stack.len()).filter(has_line).find(|&at| is_of_program(&stack[at]));
    (line.or_else(|| first(is_of_program)).or_else(|| first(|frame| !frame.is_native())))
        .or_else(|| first(|frame| !is_runtime(frame)))
        .or_else(|| first(|_| true))
}

/// The index of the frame through which the library of the frame `site` was called.
pub fn caller(stack: &[Location], site: usize) -> Option<usize> {
    let own = library(&stack.get(site).filter(|frame| is_of_program(frame))?.class);
    let is_other = |frame: &Location| is_of_program(frame) && library(&frame.class) != own;
    Some(site + stack[site..].iter().position(is_other)?)
}

/// Whether it is in the runtime library of C or C++.
pub fn is_runtime(frame: &Location) -> bool {
    frame.is_native() && RUNTIMES.iter().any(|name| frame.file.starts_with(name))
}

fn is_of_program(frame: &Location) -> bool {
    !frame.is_native() && !is_plumbing(&frame.class)
}

/// The start of its package that a class shares with the rest of its library, such as `io.netty`.
pub fn library(class: &str) -> &str {
    let package = class.rsplit_once('.').map_or("", |(package, _)| package);
    let names = if HOSTS.iter().any(|host| class.starts_with(host)) { 3 } else { 2 };
    package.match_indices('.').nth(names - 1).map_or(package, |(end, _)| &package[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name that starts with `lib` is a native frame.
    fn ends(names: &[&str]) -> (Option<usize>, Option<usize>) {
        let frame = |name: &&str| match name.starts_with("lib") {
            true => Location { file: name.to_string(), ..Location::default() },
            false => Location { class: name.to_string(), ..Location::default() },
        };
        let stack = Vec::from_iter(names.iter().map(frame));
        (site(&stack), site(&stack).and_then(|site| caller(&stack, site)))
    }

    #[test]
    fn a_stack_is_followed_out_of_its_library() {
        let netty = ["java.nio.ByteBuffer", "io.netty.buffer.PoolArena", "io.netty.util.a.B"];
        assert_eq!(ends(&netty), (Some(1), None));
        assert_eq!(ends(&[&netty[..], &["java.util.List", "Shop"]].concat()), (Some(1), Some(4)));
        let apache = ["org.apache.arrow.a.A", "org.apache.arrow.B", "org.apache.spark.C"];
        assert_eq!(ends(&apache), (Some(0), Some(2)));
    }

    #[test]
    fn native_frames_name_a_stack_only_if_it_has_no_others() {
        assert_eq!(ends(&["libz.so.1", "java.util.zip.Deflater", "Shop"]), (Some(2), None));
        assert_eq!(ends(&["libstore.so", "org.store.Native", "Shop"]), (Some(2), None));
        assert_eq!(ends(&["libjvm.so", "java.lang.Thread"]), (Some(1), None));
        assert_eq!(ends(&["libc.so.6", "libstdc++.so.6", "librocks.so"]), (Some(2), None));
        assert_eq!(ends(&[]), (None, None));
    }
}
