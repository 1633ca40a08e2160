//! Flags of perf's that pmu lacks, each with what to do instead.

use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::error::Refusal;

const SAMPLING: &[&str] = &["record", "stream", "top"];
const WATCHING: &[&str] = &["record", "stream", "top", "stat", "serve"];
const READING: &[&str] = &["report", "script"];

/// The subcommands, the flag's spellings, why there is no such flag, and the way out.
#[rustfmt::skip]
const LACKING: &[(&[&str], &str, &str, &str)] = &[
    (SAMPLING, "-b --branch-any -j --branch-filter", "pmu does not record branch stacks", "use -g or --call-graph dwarf for call stacks"),
    (WATCHING, "--filter", "pmu has no tracepoint filters", "filter the lines of `pmu script --json`"),
    (SAMPLING, "-u --uid", "pmu does not choose processes by user", "use -G user.slice/user-UID.slice, or -p"),
    (SAMPLING, "--overwrite --switch-output", "a recording is one file, and is never overwritten", "use --duration or --max-samples"),
    (SAMPLING, "-W --weight --phys-data", "memory samples have these without a flag", "use --mem"),
    (SAMPLING, "-s --stat", "a recording has no totals for threads", "use --read, or `pmu stat --per-thread`"),
    (SAMPLING, "-i --no-inherit", "a command's children are always sampled", "use -t for single threads"),
    (WATCHING, "--all-user --all-kernel", "each event has its own modifiers", "add :u or :k to the events"),
    (&["stream", "top", "stat", "serve"], "-v --verbose", "pmu always says what is amiss", "`pmu plan` shows the encodings"),
    (&["stat"], "--timeout", "the time is given in seconds", "use --duration"),
    (&["stat"], "--log-fd", "the report goes to a path", "use -o /dev/fd/N"),
    (&["stat"], "--pre --post", "pmu runs one command", "run the others from a shell"),
    (&["stat"], "--topdown", "topdown is a group of metrics", "use -M TopdownL1"),
    (&["stat"], "-B --big-num --no-big-num --table --metric-only", "the text report has one form", "use -x, or -j for a script"),
    (&["script"], "-F --fields -G --hide-call-graph", "every line has all of its fields", "choose among those of --json"),
    (&["diff"], "-s --sort -b --baseline-only -p --period -F --formula --compute --order", "pmu compares the amounts of functions, in one form", "use --all or --json"),
    (&["report"], "--percentage", "shares are those of the slice", "use --filter for shares of the whole"),
    (&["report"], "-g --call-graph", "callers and callees are shown without a flag", "use --calls ROWS, or --html"),
    (READING, "-f --force", "pmu reads a recording whoever owns it", "leave it out"),
    (READING, "--header --header-only", "pmu prints no file header", "`perf report --header-only` reads the same file"),
];

/// The refusal for what clap found unknown among `words`, if it is such a flag.
pub fn refusal(error: &clap::Error, words: &[std::ffi::OsString]) -> Option<Refusal> {
    let (ErrorKind::UnknownArgument, ContextValue::String(flag)) =
        (error.kind(), error.get(ContextKind::InvalidArg)?)
    else {
        return None;
    };
    let is_subcommand =
        |word: &&str| WATCHING.contains(word) || READING.contains(word) || *word == "diff";
    let subcommand = (words.iter().filter_map(|word| word.to_str())).find(is_subcommand)?;
    let &(.., rule, fix) = LACKING.iter().find(|(subcommands, spellings, ..)| {
        subcommands.contains(&subcommand) && spellings.split(' ').any(|known| known == flag)
    })?;
    Some(Refusal::new(flag, rule, fix))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    /// Every flag of the table is unknown to its subcommands, and is refused with its own rule.
    #[test]
    fn each_flag_is_refused_by_name() {
        for &(subcommands, spellings, rule, _) in LACKING {
            for (subcommand, flag) in (subcommands.iter())
                .flat_map(|subcommand| spellings.split(' ').map(move |flag| (*subcommand, flag)))
                .filter(|pair| ![("stream", "-j"), ("top", "-s")].contains(pair))
            {
                let words = ["pmu", subcommand, flag].map(Into::into);
                let error = super::super::Cli::try_parse_from(&words).err();
                let refusal = error.and_then(|error| refusal(&error, &words));
                assert_eq!(refusal.map(|r| r.rule), Some(rule.into()), "{words:?}");
            }
        }
    }
}
