//! An option string, and after a NUL the config file that it may name. What is accepted must mean
//! the same when it is written out, since the command hands options to the agent that way.

#![no_main]

use hookspot::agent::Options;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (options, config) = text.split_once('\0').unwrap_or((text, ""));
    let parse = |text: &str| Options::parse_with(text, |_| Ok(config.into()));
    if let Ok(options) = parse(options) {
        assert_eq!(parse(&options.to_string()).map_err(|it| it.message), Ok(options));
    }
});
