//! What to tell a user whose JVM has no symbols.

use crate::hotspot::Vm;
use crate::spelling;

/// What is amiss and what to install, if the JVM's library lacks symbols.
pub fn symbols_advice(vm: &Vm) -> Option<String> {
    let (lack, library) = (vm.image.lack_of_symbols()?, vm.image.path().to_string_lossy());
    Some(format!("{library} {lack}; {}", package_advice(&library, vm.release)))
}

/// Distributions can be told apart by the names that they give to a JDK's folder.
fn package_advice(library: &str, release: u32) -> String {
    let rpm = if release == 8 { "1.8.0".into() } else { release.to_string() };
    let debian = format!("`apt install openjdk-{release}-dbg`");
    let red_hat = format!("`dnf debuginfo-install java-{rpm}-openjdk-headless`");
    let install = if library.contains(&format!("/java-{release}-openjdk-amd64/")) {
        debian
    } else if library.contains(&format!("/java-{rpm}-openjdk")) {
        red_hat
    } else {
        format!("{debian} on Debian and Ubuntu, {red_hat} on Red Hat, or your vendor's package")
    };
    let option = spelling::option("symbols");
    format!("get its symbols with {install}, or name a file of them with {option}")
}

#[cfg(test)]
mod tests {
    use super::package_advice;

    #[test]
    fn the_package_is_that_of_the_distribution() {
        let debian = package_advice("/usr/lib/jvm/java-17-openjdk-amd64/lib/server/libjvm.so", 17);
        assert!(debian.contains("openjdk-17-dbg") && !debian.contains("dnf"));
        let red_hat = package_advice("/usr/lib/jvm/java-1.8.0-openjdk-1.8.0.392/jre/libjvm.so", 8);
        assert!(red_hat.contains("java-1.8.0-openjdk-headless") && !red_hat.contains("apt"));
    }
}
