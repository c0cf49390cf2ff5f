//! The fixtures that other tests rely on.

mod common;

use common::H2;

#[test]
fn h2_gives_one_checksum_on_any_jdk() {
    let mut checksums = Vec::new();
    for jdk in common::releases(&[11, 25]) {
        let Some(mut h2) = H2::start(&jdk, |java| java.flag("-Xmx128m")) else { return };
        let load = h2.load(2, 100);
        assert_eq!(load.transactions, 200);
        checksums.push(load.checksum);
        h2.server.finish().assert_quiet();
    }
    assert!(checksums.iter().all(|&checksum| checksum != 0 && checksum == checksums[0]));
}
