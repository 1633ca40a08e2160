//! How each runtime is told to name its code.

use crate::diagnostic::Diagnostic;
use crate::symbols::diagnostics::no_symbols;

const PYTHON: &str = "run it with -X perf, or with PYTHONPERFSUPPORT=1";

/// How a file of the runtime starts, less any `lib`; what the runtime is called; and its flag.
const RUNTIMES: [(&str, &str, &str); 7] = [
    ("node", "Node", "run it with --perf-basic-prof"),
    (
        "jvm.so",
        "Java",
        // Its map describes one moment, so no address may be used twice.
        "run it with -XX:-MethodFlushing -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit; \
         `jcmd PID Compiler.perfmap` writes the map sooner",
    ),
    ("coreclr.so", ".NET", "run it with DOTNET_PerfMapEnabled=1"),
    ("beam.smp", "Erlang", "run it with +JPperf true"),
    ("deno", "Deno", "run it with --v8-flags=--perf-basic-prof"),
    ("ruby", "Ruby", "run it with --yjit-perf"),
    ("python3", "Python", PYTHON),
];

/// For a process that has mapped these files, and runs JIT code that nothing names.
pub fn without_map(file_names: &[&str]) -> Diagnostic {
    let is_mapped =
        |start| (file_names.iter()).any(|name| name.trim_start_matches("lib").starts_with(start));
    let reason = "it left no perf map of its own";
    match RUNTIMES.iter().find(|(start, ..)| is_mapped(start)) {
        Some((_, runtime, flag)) => no_symbols(&format!("{runtime}'s JIT code"), reason).fix(*flag),
        None => no_symbols("a process's JIT code", reason)
            .fix("have its runtime write /tmp/perf-PID.map, or a jitdump"),
    }
}

/// For a binary with samples, if it is an interpreter that could have named the functions it ran.
pub fn interpreter_without_map(file_name: &str) -> Option<Diagnostic> {
    let minor = file_name
        .trim_start_matches("lib")
        .strip_prefix("python3.")?;
    let minor: u32 = minor
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()?;
    (minor >= 12)
        .then(|| no_symbols("Python's functions", "only its interpreter is seen").fix(PYTHON))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A runtime is known by its program or its library, and Python has had its flag since 3.12.
    #[test]
    fn the_flag_is_the_runtimes() {
        for (file, flag) in [
            ("libnode.so.108", "--perf-basic-prof"),
            ("libjvm.so", "DumpPerfMapAtExit"),
            ("libjvm.so", "-XX:-MethodFlushing"),
            ("db", "perf-PID.map"),
        ] {
            assert!(without_map(&["libc.so.6", file]).to_string().contains(flag));
        }
        let pythons = ["python3.11", "python3.12", "libpython3.13t.so.1.0"];
        assert_eq!(
            pythons.map(|file| interpreter_without_map(file).is_some()),
            [false, true, true]
        );
    }
}
