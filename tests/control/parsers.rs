//! Options and requests, without a JVM.

use std::time::Duration;

use hookspot::agent::Options;
use hookspot::agent::control::protocol::{Request, Setup};
use hookspot::probes::Detail;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::assert_has;

fn parse(text: &str, config: &str) -> Result<Options, String> {
    Options::parse_with(text, |_| Ok(config.into())).map_err(|error| error.message)
}

#[test]
fn options_mean_the_same_however_they_are_typed() {
    let expected = Options {
        probes: vec!["heap".into(), "marking".into()],
        detail: Detail::Refs,
        interval: Some(Duration::from_secs(300)),
        allow_pause: true,
        graph_at: Some(80),
        max_size: 3 << 19,
        ..Options::default()
    };
    let clean =
        "probes=heap+marking,detail=refs,interval=5m,allow-pause=true,max-size=1536K,graph-at=80";
    let typed = " Probes = HEAP + marking + heap, DETAIL=Refs,,interval=5M ,allow_pause,max-size=1.5 MB,Graph_At=80 %";
    let config = "\u{feff}# Saved on Windows\r\n\r\nProbes = ['heap', 'Marking']\r\ndetail = 'classes'\r\n\
                  interval = ' 300 s'\r\nallow_pause = true\r\nmax-size = 1572864\r\ngraph-at = 80\r\n";
    for text in [clean, typed, "detail=refs,config=a.toml"] {
        assert_eq!(parse(text, config), Ok(expected.clone()), "{text}");
    }
    assert_eq!(parse("", ""), Ok(Options::default()));
    assert_eq!(
        parse("config=etc/a.toml", "table = 'b.toml'").unwrap().table,
        Some("etc/b.toml".into())
    );
}

#[test]
fn a_mistake_is_named_with_its_file_line_and_key() {
    for (config, message) in [
        ("\n\ninterval = 30", "a.toml:3: `interval`: \"30\" is no length of time"),
        ("detail = refs", "a.toml:1: `detail`: "),
        ("strict = true\n[hookspot]\nfile = 'a'", "a.toml:2: a config file has no sections"),
        ("max-size = '1K'", "a.toml:1: `max-size`: must be at least 64K"),
        ("config = 'b.toml'", "a.toml:1: `config`: one config file cannot name another"),
        (&"#".repeat(70_000), "65536 bytes at most"),
    ] {
        assert_has(&parse("config=a.toml", config).unwrap_err(), message);
    }
    assert_has(&parse("file=", "").unwrap_err(), "option `file`: needs a value");
    assert_has(&parse(&",".repeat(70_000), "").unwrap_err(), "65536 bytes at most");
    assert_has(&Options::parse("config=/dev/zero").unwrap_err().message, "not a regular file");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn options_survive_being_written_out(
        file in r"[a-z,=\\%é][a-z,=\\% é]{0,12}[a-z,=\\]",
        millis in 100..1_000_000_000_u64,
        max_size in 65_536..1_u64 << 50,
        strict: bool,
    ) {
        let interval = Some(Duration::from_millis(millis));
        let (table, file, probes) = (Some(file.clone().into()), Some(file), Vec::new());
        let options = Options { file, table, probes, interval, max_size, strict, ..Options::default() };
        prop_assert_eq!(parse(&options.to_string(), ""), Ok(options));
    }

    #[test]
    fn any_options_are_read_or_refused(
        text in r#"((file|probes|interval|max-size|strict|config)|[=,\\+ "'\n\[\]]|[0-9.e-]{1,22}|[kMsh]|\PC){0,12}"#,
    ) {
        for parsed in [parse(&text, ""), parse("config=a", &text)] {
            match parsed {
                Ok(options) => prop_assert!(parse(&options.to_string(), "").is_ok()),
                Err(message) => prop_assert!(!message.is_empty()),
            }
        }
    }

    #[test]
    fn a_request_is_one_line_and_a_cut_one_is_refused(options: String, table: Option<String>, cut: usize) {
        let request = Request::Start(Setup { options, table });
        let line = request.to_line();
        prop_assert_eq!(line.iter().position(|&byte| byte == b'\n'), Some(line.len() - 1));
        prop_assert!(Request::parse(&line[..cut % (line.len() - 1)]).is_err());
        prop_assert_eq!(Request::parse(&line), Ok(request));
    }
}
