//! What to tell a user whose JVM has no symbols.

use crate::hotspot::Vm;
use crate::spelling;

/// What is amiss and what to install, if the JVM's library lacks symbols.
pub fn symbols_advice(vm: &Vm) -> Option<String> {
    let (lack, library) = (vm.image.lack_of_symbols()?, vm.image.path().to_string_lossy());
    let system = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    Some(format!("{library} {lack}; {}", package_advice(&library, vm.release, &system)))
}

/// The system's own JDKs have "openjdk" in the name of a folder in `/usr/lib/jvm`. `system` is its `os-release`.
fn package_advice(library: &str, release: u32, system: &str) -> String {
    let rpm = if release == 8 { "1.8.0".into() } else { release.to_string() };
    let debian = format!("`apt install openjdk-{release}-dbg`");
    let red_hat = format!("`dnf debuginfo-install java-{rpm}-openjdk-headless`");
    let names = system
        .lines()
        .filter_map(|line| line.strip_prefix("ID=").or(line.strip_prefix("ID_LIKE=")));
    let own = names.flat_map(|it| it.split(['"', '\'', ' '])).find_map(|name| match name {
        "debian" | "ubuntu" => Some(debian.clone()),
        "fedora" | "rhel" => Some(red_hat.clone()),
        "wolfi" | "chainguard" => Some(format!("`apk add openjdk-{release}-dbg`")),
        _ => None,
    });
    let is_systems = library.starts_with("/usr/lib")
        && library.contains("/jvm/java-")
        && library.contains("-openjdk");
    let install = own.filter(|_| is_systems).unwrap_or_else(|| {
        format!("{debian} on Debian and Ubuntu, {red_hat} on Red Hat, or your vendor's package")
    });
    let option = spelling::option("symbols");
    format!("get its symbols with {install}, or name a file of them with {option}")
}

#[cfg(test)]
mod tests {
    use super::package_advice;

    #[test]
    fn the_package_is_that_of_the_distribution() {
        for (folder, release, system, command) in [
            (
                "java-17-openjdk-amd64",
                17,
                "NAME=\"Debian\"\nID=debian\n",
                "apt install openjdk-17-dbg",
            ),
            (
                "java-11-openjdk-arm64",
                11,
                "ID=ubuntu\nID_LIKE=debian\n",
                "apt install openjdk-11-dbg",
            ),
            ("java-21-openjdk", 21, "ID=wolfi\n", "apk add openjdk-21-dbg"),
            (
                "java-1.8.0-openjdk-1.8.0.392",
                8,
                "ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\n",
                "dnf debuginfo-install java-1.8.0-openjdk-headless",
            ),
        ] {
            let advice = package_advice(
                &format!("/usr/lib/jvm/{folder}/lib/server/libjvm.so"),
                release,
                system,
            );
            assert!(advice.contains(&format!("with `{command}`, or name")), "{advice}");
        }
        let foreign = package_advice("/opt/java/openjdk/lib/server/libjvm.so", 21, "ID=debian\n");
        assert!(foreign.contains("your vendor's package"), "{foreign}");
    }
}
