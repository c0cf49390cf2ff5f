//! Real servers under load, and the collections of other libraries and languages.

use crate::common::{self, Java, Jdk};
use crate::{bytes, instances, path, program, started, why};

pub fn tomcat(jdk: &Jdk) -> Option<Java> {
    let jars = "catalina coyote api util util-scan juli jni servlet-api annotations-api jaspic-api";
    let jars: Vec<_> = jars.split(' ').map(|jar| format!("tomcat9-{jar}")).collect();
    program(jdk, "Sessions", &Vec::from_iter(jars.iter().map(String::as_str)))
}

pub fn activemq(jdk: &Jdk) -> Option<Java> {
    let jars = [
        "activemq-broker",
        "activemq-client",
        "geronimo-jms_1.1_spec",
        "geronimo-j2ee-management-1.1-spec",
        "hawtbuf",
        "slf4j-api",
        "slf4j-nop",
    ];
    program(jdk, "Broker", &jars)
}

#[test]
fn tomcats_sessions_are_one_row_named_by_their_context() {
    for jdk in common::sample(&[11]) {
        let Some(java) = tomcat(&jdk) else { return };
        let answer = why(&started(java.args(["2000"]), true), &["--names"]);
        let first = &answer.owners()[0];
        assert_eq!(first["holder"], "org.apache.catalina.session.ManagerBase.sessions", "{answer}");
        assert_eq!(first["name"], "/shop", "{first:#}");
        let sessions = instances(first, "org.apache.catalina.session.StandardSession");
        assert!(sessions >= 2000 && bytes(first) > sessions * 3200, "{first:#}");
    }
}

#[test]
fn activemqs_queue_without_a_consumer_is_named() {
    for jdk in common::sample(&[21]) {
        let Some(java) = activemq(&jdk) else { return };
        let answer = why(&started(java.args(["10000"]), true), &["--names"]);
        let first = &answer.owners()[0];
        assert_eq!(first["name"], "orders.audit", "{first:#}");
        assert_eq!(instances(first, "org.apache.activemq.command.ActiveMQBytesMessage"), 10_000);
        assert!(bytes(first) > 10_000_000, "{answer}");
    }
}

#[test]
fn collections_of_caffeine_scala_and_clojure_come_out_as_a_hash_map_does() {
    let jars = ["caffeine", "scala-library", "clojure", "spec.alpha", "core.specs.alpha"];
    for jdk in common::sample(&[25]) {
        let Some(java) = program(&jdk, "Libraries", &jars) else { return };
        let answer = why(&started(java, true), &["--names", "--top", "12"]);
        let fields = "caffeine boundedCaffeine scalaMap scalaMutableMap scalaList scalaVector clojureMap clojureVector";
        for field in fields.split(' ') {
            let owner = answer.owner(&format!("Libraries$Shop.{field}"));
            assert_eq!(instances(owner, "Libraries$Order"), 20_000, "{field} {answer}");
            assert_eq!(path(owner).count(), 3, "{field} {answer}");
        }
        let first = &answer.owners()[0];
        assert_eq!(first["holder"], "clojure.lang.Atom.state", "{answer}");
        assert_eq!(first["name"], "visits", "{first:#}");
    }
}
