//! The options of `stat`, `record` and `top`.

use crate::cli::perf_flags::row::{Row, accepted, alias, differs, honoured, refused};

#[rustfmt::skip]
pub const ALL: &[Row] = &[
    honoured("-e --event, --filter, -p --pid, -t --tid, -a --all-cpus, -C --cpu, -i --no-inherit"),
    differs("-G --cgroup", "It takes one cgroup, for all events"),
    alias("--pfm-events", "event"),
    accepted("--inherit", "children are watched by default"),
];

#[rustfmt::skip]
pub const STAT: &[Row] = &[
    honoured("-M --metrics, -d --detailed, -n --null, --topdown, --td-level, --all-user, --all-kernel, -D --delay, --control, --timeout"),
    honoured("-r --repeat, --table, -S --sync, --pre, --post, -I --interval-print, --interval-count, --interval-clear, --summary, --no-csv-summary"),
    honoured("-A --no-aggr, --per-thread, --per-core, --per-cluster, --per-cache, --per-die, --per-socket, --per-node"),
    honoured("-x --field-separator, -j --json-output, -B --big-num, --no-big-num, --quiet, -o --output, --append, --log-fd"),
    differs("--metric-only", "Each metric keeps a line of its own, which has room for its status"),
    differs("--no-merge", "It keeps PMUs apart, as in perf 6.1. Add `-A` for CPUs"),
    accepted("-v --verbose", "pmu always says what is amiss, and `pmu plan` shows the encodings"),
    accepted("--scale, --hybrid-merge", "it is the default"),
    accepted("--bpf-counters, --bpf-attr-map=", "the counts are the same however they are read"),
    accepted("--metric-no-group, --metric-no-merge, --metric-no-threshold", "the planner groups what fits, and counts nothing for a threshold"),
    refused("--no-scale", "a multiplexed count is always scaled, and marked", "multiply it by its percentage, or count fewer events"),
    refused("-b --bpf-prog", "pmu does not count inside BPF programs", "sample them with `pmu record -a`"),
    refused("--for-each-cgroup", "a run has one cgroup", "start one with -G for each"),
    refused("--cputype", "an event counts on every kind of core", "name the kind, as in cpu_core/cycles/, or use --no-merge"),
    refused("--percore-show-thread", "an event has no `percore` term", "use --per-core or -A"),
    refused("-T --transaction", "it is a group of metrics", "use -M transaction"),
    refused("--smi-cost", "pmu does not freeze the counters in an SMI", "count the interrupts with -e msr/smi/"),
    refused("--iostat", "pmu does not map PCIe ports to their boxes", "name the uncore_iio events with -e, and add --no-merge"),
    refused("--record-tpebs", "`stat` takes no samples", "leave it out"),
    refused("--input", "counts are not kept in recordings", "save them with -j -o FILE, and compare with `pmu diff`"),
];

#[rustfmt::skip]
pub const SAMPLING: &[Row] = &[
    honoured("-c --count, -F --freq, -m --mmap-pages, -g, --call-graph"),
    accepted("-r --realtime=", "the rings are large, and every loss is counted"),
    accepted("--no-bpf-event, --proc-map-timeout=, --num-thread-synthesize=", "what runs at the start is always described whole"),
    refused("-u --uid", "pmu does not choose processes by user", "use -G user.slice/user-UID.slice, or -p"),
    refused("--namespaces", "pmu keeps no records of namespaces, and finds a container's names without them", "leave it out"),
    refused("--all-cgroups", "a sample does not hold its cgroup", "watch one with -G"),
];

#[rustfmt::skip]
pub const RECORD: &[Row] = &[
    honoured("-o --output, -z --compression-level, -q --quiet, -v --verbose, -N --no-buildid-cache, -B --no-buildid"),
    honoured("-d --data, -n --no-samples, --strict-freq, --all-user, --all-kernel, --per-thread, --off-cpu, --switch-events"),
    honoured("-D --delay, --control, --overwrite, --switch-output, --switch-max-files, --timestamp-filename"),
    honoured("-b --branch-any, -j --branch-filter"),
    differs("-k --clockid", "The clock is always `CLOCK_MONOTONIC`, and any other is refused"),
    differs("--sample-cpu", "pmu knows each sample's CPU without it. With it, so does perf"),
    accepted("-T --timestamp, -P --period, --sample-identifier, -R --raw-samples", "a sample always has its time, period and event, and a tracepoint's its fields"),
    accepted("--buildid-all, --buildid-mmap, --timestamp-boundary, --tail-synthesize, --synth=, --vmlinux=", "a recording always has its build ids, its span and what ran at its start"),
    accepted("--aio[=], --threads[=], --affinity=, --mmap-flush=, --no-buffering", "one thread reads the rings every 25 ms, and others write one file"),
    refused("--exclude-perf", "a tracepoint has only the filter that you give", "use --filter 'comm != \"pmu\"'"),
    refused("-s --stat", "a recording has no totals for threads", "use --read, or `pmu stat --per-thread`"),
    refused("-W --weight, --phys-data", "memory samples have these without a flag", "use --mem"),
    refused("--data-page-size, --code-page-size", "a sample does not hold the size of its page", "use --mem, which tells TLB misses"),
    refused("-I --intr-regs, --user-regs", "pmu keeps registers only to unwind", "use --call-graph dwarf,BYTES, which stores the user's"),
    refused("--transaction", "a sample does not hold the flags of a transaction", "sample the events that count aborts"),
    refused("--running-time", "a counter that was off the PMU is marked as absent", "leave it out"),
    refused("--kernel-callchains, --user-callchains", "a stack always has both parts", "use -g, and :k or :u on the events"),
    refused("-S --snapshot, --aux-sample", "pmu takes no processor traces", "use --overwrite for a snapshot of samples"),
    refused("--switch-output-event", "no event begins a new file", "send SIGUSR2, or `snapshot` through --control"),
    refused("--max-size", "a recording does not end by its size", "use --max-samples, or --switch-output=SIZE with --switch-max-files"),
    refused("--kcore", "a recording is one file, and the kernel's symbols are kept without a flag", "use `pmu archive` to take it elsewhere"),
    refused("--debuginfod", "debug files are fetched when a recording is read", "set DEBUGINFOD_URLS then"),
    refused("--dry-run", "`record` always records", "use `pmu plan -e EVENTS`, which opens nothing"),
    refused("--setup-filter", "pmu pins no BPF programs", "grant rights as `pmu doctor` says"),
];

#[rustfmt::skip]
pub const TOP: &[Row] = &[
    refused("-b --branch-any, -j --branch-filter", "its rows are functions, not branches", "use `pmu record -b`, then `pmu report -b`"),
    honoured("-s --sort"),
    differs("-d", "With a number it is perf's time between refreshes. Alone it adds data addresses"),
    differs("-D --delay", "It is the wait before the start, in milliseconds. Use `--refresh` or `-d`"),
    differs("-M", "It names metrics"),
    differs("-k", "It names the clock, as in `record`"),
    accepted("-v --verbose", "pmu always says what is amiss"),
    accepted("--tui, -n --show-nr-samples, --children", "the dashboard has these"),
    accepted("--force, --overwrite", "it changes no figure"),
    refused("--stdio", "the dashboard needs a terminal", "use `pmu stream`, or `pmu record` and `pmu report`"),
    refused("-z --zero", "the rows cover the last five refreshes", "shorten --refresh"),
    refused("-E --entries, -f --count-filter, --percent-limit, --fields, --show-total-period, -w --column-widths", "the dashboard fills the terminal", "use `pmu record` and `pmu report`"),
    refused("-K --hide_kernel_symbols, -U --hide_user_symbols", "what is not wanted is not sampled", "use --all-user or --all-kernel"),
    refused("--dsos, --comms, --symbols", "the dashboard is filtered as it runs", "press /"),
    refused("--max-stack, --no-children", "the dashboard uses whole stacks or none", "leave it out, or -g too"),
    refused("--sym-annotate, --dump-symtab", "the dashboard shows functions", "use `pmu record` and `pmu annotate`"),
];
