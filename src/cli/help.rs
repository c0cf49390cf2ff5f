//! The commands in `hookspot --help`, grouped by what they are for.

use std::fmt::Write;

use clap::Command;

const GROUPS: &[(&str, &[&str])] = &[
    ("Find what fills the heap", &["why", "hunt", "leaks", "waste", "diff", "report", "dump"]),
    ("Get started", &["demo", "ps", "doctor"]),
    ("Count the objects of each class", &["snapshot", "histo", "refs", "list", "top"]),
    ("Keep the agent in a JVM", &["run", "attach", "detach", "status", "enable", "disable"]),
    (
        "Look inside the JVM",
        &["trace", "hooks", "touched", "compiles", "inline-caches", "barriers"],
    ),
    ("Pass data to other tools", &["export", "serve"]),
    ("Install", &["agent-path", "completions", "man"]),
];

const START: &str = "\
The heap is full now:  hookspot why PID
It grows slowly:       hookspot hunt PID
It is just too big:    hookspot waste PID
It died last night:    hookspot why FILE, on the agent's graph or a heap dump

`hookspot help COMMAND` describes a command and its flags.";

/// Lists the subcommands under headings, which clap cannot do by itself.
pub fn grouped(mut cli: Command) -> Command {
    let names = || GROUPS.iter().flat_map(|(_, names)| *names);
    let width = names().map(|name| name.len()).max().unwrap_or(0);
    let (header, literal) = (*cli.get_styles().get_header(), *cli.get_styles().get_literal());
    let mut list = String::new();
    for (heading, names) in GROUPS {
        let _ = writeln!(list, "{header}{heading}:{header:#}");
        for name in *names {
            let about = cli.find_subcommand(name).and_then(Command::get_about);
            let about = about.map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(list, "  {literal}{name:width$}{literal:#}  {about}");
        }
        list.push('\n');
    }
    // The man page has them in the same order.
    for (order, name) in names().enumerate() {
        cli = cli.mut_subcommand(name, |command| command.display_order(order));
    }
    cli.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{header}Options:{header:#}\n{{options}}\n\n{START}\n"
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::{GROUPS, grouped};
    use crate::cli::Cli;

    #[test]
    fn every_command_is_listed_once_and_why_and_hunt_come_first() {
        let help = grouped(Cli::command()).render_help().to_string();
        let rows = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let mut listed: Vec<_> = rows.filter(|word| !word.starts_with('-')).collect();
        assert_eq!(listed[..2], ["why", "hunt"], "{help}");
        assert!(GROUPS.iter().all(|(heading, _)| help.contains(heading)), "{help}");
        let cli = Cli::command();
        let mut all: Vec<_> = cli.get_subcommands().map(|it| it.get_name()).collect();
        listed.sort_unstable();
        all.sort_unstable();
        assert_eq!(listed, all, "each command belongs in one of the groups");
    }
}
