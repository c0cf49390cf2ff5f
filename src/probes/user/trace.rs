//! Counts and times functions for a while.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::patch::{Action, Hook, PatchSet, Signature, Site};
use crate::probes::rows::USER_STACK_ARGUMENTS;
use crate::probes::timer::{Latency, Timer};
use crate::probes::{Context, Error};
use crate::symbols::{Image, Symbol};

/// Each function that was ever traced keeps a few pages for its stubs.
const MAX_FUNCTIONS: usize = 256;
const MAX_PATTERN_BYTES: usize = 1000;
/// How long calls in progress are waited for.
const SETTLE: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TraceRequest {
    pub patterns: Vec<String>,
    pub duration: Duration,
    /// Whether to leave the clock alone.
    pub count_only: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TraceReport {
    pub elapsed_ms: u64,
    /// Most called first.
    pub functions: Vec<Traced>,
    pub refused: Vec<Refused>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Traced {
    pub function: String,
    pub calls: u64,
    pub latency: Option<Latency>,
}

/// A function that matches, but cannot be hooked safely.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refused {
    pub function: String,
    pub reason: String,
}

/// A trace in progress. Dropping it removes its hooks.
pub struct Trace {
    hooks: PatchSet,
    /// For each hook.
    functions: Vec<(String, Option<Arc<Timer>>)>,
    refused: Vec<Refused>,
    start: Instant,
}

impl Trace {
    pub fn start(context: &Context, request: &TraceRequest) -> Result<Self, Error> {
        let (mut hooks, mut functions, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for symbol in resolve(&context.vm.image, &request.patterns).map_err(Error::Refused)? {
            let timer = (!request.count_only).then(Arc::<Timer>::default);
            let action = timer.clone().map_or(Action::Count, |timer| Action::Around(timer));
            let signature = Signature::with_stack_arguments(USER_STACK_ARGUMENTS);
            let hook = check(context, &symbol).and_then(|()| {
                // SAFETY: a compiled function of `libjvm.so`, none of which takes that many words
                // of stack. The timer only reads the clock and adds, which is sound anywhere.
                let hook = unsafe { Hook::new(Site::entry(&symbol), action, signature) };
                hook.map_err(|cause| cause.to_string())
            });
            match hook {
                Ok(hook) if hook.interrupts_calls() => {
                    let reason = "hooking it would interrupt the program's system calls".into();
                    refused.push(Refused { function: symbol.name(), reason });
                }
                Ok(hook) => {
                    hooks.push(Arc::new(hook));
                    functions.push((symbol.name(), timer));
                }
                Err(reason) => refused.push(Refused { function: symbol.name(), reason }),
            }
        }
        if let (true, Some(Refused { function, reason })) = (hooks.is_empty(), refused.first()) {
            return Err(Error::Refused(format!("cannot hook {function}: {reason}")));
        }
        let hooks = PatchSet::new(hooks);
        hooks.apply()?;
        Ok(Self { hooks, functions, refused, start: Instant::now() })
    }

    /// Restores the functions.
    pub fn finish(self) -> Result<TraceReport, Error> {
        self.hooks.disarm()?;
        let elapsed_ms = self.start.elapsed().as_millis() as u64;
        self.hooks.remove()?;
        self.hooks.wait_idle(SETTLE);
        let traced = |((function, timer), hook): ((_, Option<Arc<Timer>>), &Arc<Hook>)| Traced {
            function,
            latency: timer.map(|timer| timer.latency()),
            calls: hook.hits(),
        };
        let mut functions: Vec<_> =
            self.functions.into_iter().zip(self.hooks.hooks()).map(traced).collect();
        functions.sort_by_key(|function| std::cmp::Reverse(function.calls));
        Ok(TraceReport { elapsed_ms, functions, refused: self.refused })
    }
}

fn resolve(image: &Image, patterns: &[String]) -> Result<Vec<Symbol>, String> {
    if !(1..=MAX_FUNCTIONS).contains(&patterns.len())
        || patterns.iter().any(|pattern| pattern.len() > MAX_PATTERN_BYTES)
    {
        return Err(format!(
            "give 1 to {MAX_FUNCTIONS} names, of {MAX_PATTERN_BYTES} bytes at most"
        ));
    }
    let mut symbols = Vec::new();
    for pattern in patterns {
        let mut found = image.matching(pattern);
        if found.is_empty() {
            let why = image.find(pattern).err().map(|why| why.to_string()).unwrap_or_default();
            return Err(match &image.suggest(pattern)[..] {
                [] => format!("{why}; the compiler may have inlined it"),
                near => format!("{why}; near names: {}", near.join("; ")),
            });
        } else if found.iter().any(Symbol::is_function) {
            found.retain(Symbol::is_function);
        }
        symbols.append(&mut found);
        symbols.sort_by_key(|symbol| symbol.address);
        symbols.dedup_by_key(|symbol| symbol.address);
        if symbols.len() > MAX_FUNCTIONS {
            let count = symbols.len();
            return Err(format!(
                "{count} functions match, and the limit is {MAX_FUNCTIONS}; narrow `{pattern}`"
            ));
        }
    }
    Ok(symbols)
}

/// Says why a function must not be detoured, where its instructions alone would not show it.
pub(super) fn check(context: &Context, function: &Symbol) -> Result<(), String> {
    let name = function.mangled();
    let compiled = context.text("user.compiled-prefixes").map_err(|why| why.to_string())?;
    if !function.is_function() {
        Err("it is not a function".into())
    } else if !compiled.split_whitespace().any(|prefix| name.starts_with(prefix)) {
        Err("it may be written in assembly, and HotSpot knows such code by its address".into())
    } else {
        Ok(())
    }
}
