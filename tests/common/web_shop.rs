//! The manual's server, `tests/java/why/WebShop.java`.

use std::path::PathBuf;

use super::{Java, Jdk, skip};

const TOMCAT: &str =
    "catalina coyote api util util-scan juli jni servlet-api annotations-api jaspic-api";

/// Its class path, with the jars of Debian's Tomcat 9. If one is missing, that is said.
pub fn classpath(jdk: &Jdk) -> Option<Vec<PathBuf>> {
    let jar = |name| PathBuf::from(format!("/usr/share/java/tomcat9-{name}.jar"));
    let mut entries: Vec<_> = TOMCAT.split(' ').map(jar).collect();
    if !entries.iter().all(|jar| jar.exists()) {
        skip("the web shop; install libtomcat9-java");
        return None;
    }
    entries.push(jdk.classes("tests/java/why/WebShop.java"));
    Some(entries)
}

pub fn java(jdk: &Jdk) -> Option<Java> {
    let java = jdk.main_class("WebShop").flag("-XX:+UseG1GC");
    Some(classpath(jdk)?.into_iter().fold(java, Java::classpath))
}
