//! Any line is a request or is refused, and so is all that the agent parses within one.

#![no_main]

use hookspot::agent::Options;
use hookspot::agent::control::protocol::Request;
use hookspot::table::Table;

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let Ok(request) = Request::parse(line) else { return };
    assert_eq!(Request::parse(&request.to_line()).as_ref(), Ok(&request));
    if let Request::Start(setup) | Request::Doctor(setup) | Request::Trace(setup, _) = request {
        let _ = Options::parse_with(&setup.options, |_| Ok(String::new()));
        let _ = setup.table.map(|text| Table::parse("fuzz.toml", &text));
    }
});
