//! The commands that an answer advises, as they work on the JVM's collector.

#[derive(Clone, Copy, Default)]
pub struct Advice {
    /// Whether a census and a graph come only from a full GC, which a command must be allowed.
    needs_pause: bool,
    /// Whether the answer is a hunt's own.
    pub is_of_hunt: bool,
}

impl Advice {
    pub fn new(collector: &str) -> Self {
        Self { needs_pause: ["Serial", "Parallel"].contains(&collector), is_of_hunt: false }
    }

    /// A command that asks a running JVM for either.
    pub fn command(self, name: &str) -> String {
        match self.needs_pause {
            _ if self.is_of_hunt && name == "hunt" => "a longer hunt".into(),
            true => format!(
                "`hookspot {name} PID --allow-pause` (which stops the program for a full GC)"
            ),
            false => format!("`hookspot {name} PID`"),
        }
    }

    pub fn interval(self) -> &'static str {
        match self.needs_pause {
            true => "--interval 5m --allow-pause (interval=5m,allow-pause=true in -agentpath)",
            false => "--interval 5m (interval=5m in -agentpath)",
        }
    }
}
