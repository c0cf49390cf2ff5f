//! `hookspot compiles`: one line a compile task, in the format of `-XX:+PrintCompilation2`.

use std::io::{self, Write};

use anyhow::Result;
use hookspot::analysis::jit::compiles::{CompileSummary, CompileTotals, Percentiles};
use hookspot::recording::{Batch, Compile, Outcome};
use serde::Serialize;

use super::millis;
pub use super::stream::Args;
use super::stream::Line;
use crate::cli::output;
use crate::cli::table::Column::{Left, Right};
use crate::cli::table::TextTable;

#[derive(Serialize)]
struct Json<'a> {
    time_ms: u64,
    vm_time_us: u64,
    wait_us: Option<u64>,
    queue_us: Option<u64>,
    compile_us: Option<u64>,
    id: u32,
    tier: u8,
    method: String,
    osr_bci: Option<u32>,
    blocking: bool,
    synchronized: bool,
    has_handlers: bool,
    bytes: u32,
    inlined_bytes: u32,
    outcome: &'static str,
    reason: Option<&'a str>,
    total_size: Option<u32>,
    instructions_size: Option<u32>,
    thread: Option<u32>,
}

pub fn run(args: Args) -> Result<()> {
    if !args.summary {
        return args.print::<Compile>();
    }
    let mut totals = CompileTotals::default();
    let missing = args.read(|batch| {
        totals.add(batch);
        Ok(())
    })?;
    args.print_summary(&totals.summary(args.top), missing, table)
}

impl Line for Compile {
    const LIST: &'static str = "compiles";

    fn text(&self, batch: &Batch<Self>) -> String {
        let time =
            |letter, micros: Option<u64>| format!("{letter}{}", micros.map_or("-".into(), millis));
        let compile_us = (self.outcome != Outcome::Dropped).then_some(self.compile_us);
        let attributes = [
            (self.osr_bci.is_some(), '%'),
            (self.synchronized, 's'),
            (self.has_handlers, '!'),
            (self.blocking, 'b'),
        ];
        let attributes =
            String::from_iter(attributes.map(|(on, mark)| if on { mark } else { ' ' }));
        let inlined = self.inlined_bytes;
        let outcome = match &self.outcome {
            Outcome::Compiled(Some(size)) => {
                format!("(inlined {inlined}) (size {}/{})", size.total, size.instructions)
            }
            Outcome::Compiled(None) => format!("(inlined {inlined})"),
            Outcome::Failed(Some(reason)) => format!("(failed: {reason})"),
            Outcome::Failed(None) => "(failed)".into(),
            _ => "(dropped from the queue)".into(),
        };
        format!(
            "{:7} {:>7} {:>7} {:>7} {:4} {attributes:5} {}      {}{} ({} bytes) {outcome}",
            self.end_us / 1000,
            time('W', self.wait_us),
            time('Q', self.queue_us),
            time('C', compile_us),
            self.id,
            self.tier,
            batch.methods[self.method as usize],
            self.osr_bci.map_or(String::new(), |bci| format!(" @ {bci}")),
            self.bytes,
        )
    }

    fn json(&self, batch: &Batch<Self>) -> impl Serialize {
        let (outcome, size, reason) = match &self.outcome {
            Outcome::Compiled(size) => ("compiled", *size, None),
            Outcome::Failed(reason) => ("failed", None, reason.as_deref()),
            _ => ("dropped", None, None),
        };
        let ran = self.outcome != Outcome::Dropped;
        Json {
            time_ms: batch.vm_start_ms.saturating_add(self.end_us / 1000),
            vm_time_us: self.end_us,
            wait_us: self.wait_us,
            queue_us: self.queue_us,
            compile_us: ran.then_some(self.compile_us),
            id: self.id,
            tier: self.tier,
            method: batch.methods[self.method as usize].to_string(),
            osr_bci: self.osr_bci,
            blocking: self.blocking,
            synchronized: self.synchronized,
            has_handlers: self.has_handlers,
            bytes: self.bytes,
            inlined_bytes: self.inlined_bytes,
            outcome,
            reason,
            total_size: size.map(|size| size.total),
            instructions_size: size.map(|size| size.instructions),
            thread: ran.then_some(self.thread),
        }
    }
}

fn table(out: &mut dyn Write, summary: &CompileSummary) -> io::Result<()> {
    if summary.tiers.is_empty() {
        return writeln!(out, "No compile tasks.");
    }
    for tier in &summary.tiers {
        let [tasks, failed, dropped] = [tier.tasks, tier.failed, tier.dropped].map(output::count);
        let (number, code) = (tier.tier, output::size(tier.code_bytes));
        writeln!(
            out,
            "Tier {number}: {tasks} tasks, {failed} failed, {dropped} dropped, {code} of code"
        )?;
        let mut table =
            TextTable::new(&[Left(10), Right(8), Right(8), Right(8), Right(8), Right(8)]);
        table.row(&["  ms", "p50", "p90", "p99", "max", "total"]);
        for (name, times) in [("wait", tier.wait), ("queue", tier.queue), ("compile", tier.compile)]
        {
            if let Some(Percentiles { p50_us, p90_us, p99_us, max_us, total_us }) = times {
                let [a, b, c, d, e] = [p50_us, p90_us, p99_us, max_us, total_us].map(millis);
                table.row(&[&format!("  {name}"), &a, &b, &c, &d, &e]);
            }
        }
        table.write(out)?;
        writeln!(out)?;
    }
    let mut table = TextTable::new(&[Right(10), Right(10), Right(7), Right(8), Left(0)]);
    table.row(&["total ms", "longest ms", "at tier", "compiles", "method"]);
    for slow in &summary.slowest {
        let (total, longest) = (millis(slow.total_us), millis(slow.longest_us));
        table.row(&[
            &total,
            &longest,
            &slow.tier.to_string(),
            &slow.compiles.to_string(),
            &slow.method,
        ]);
    }
    table.write(out)
}
