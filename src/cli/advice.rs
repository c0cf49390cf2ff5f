//! Fits the commands that an answer advises to the JVM's collector.

/// On these, a census and a graph come only from a full GC, which a command must be allowed.
const WITHOUT_CYCLES: [&str; 2] = ["Serial", "Parallel"];

/// The ways of asking a running JVM for either, and what each then needs.
const REQUESTS: [(&str, &str); 5] = [
    ("`hookspot snapshot PID", " --allow-pause"),
    ("`hookspot why PID", " --allow-pause"),
    ("`hookspot hunt PID", " --allow-pause"),
    ("--interval 5m", " --allow-pause"),
    ("interval=5m", ",allow-pause=true"),
];

/// Mends `texts`, and gives a note that explains the change if there was one.
pub fn fit<'a>(collector: &str, texts: impl Iterator<Item = &'a mut String>) -> Option<String> {
    let mut has_changed = false;
    for text in texts.filter(|_| WITHOUT_CYCLES.contains(&collector)) {
        for (request, addition) in REQUESTS {
            has_changed |= text.contains(request);
            *text = text.replace(request, &format!("{request}{addition}"));
        }
    }
    has_changed.then(|| {
        format!(
            "The {collector} collector shows its heap only in a full GC, which stops the program. \
             `--allow-pause` permits that."
        )
    })
}
