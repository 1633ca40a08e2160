//! The `pmu` command.

fn main() -> std::process::ExitCode {
    pmu_user::run_command_line()
}
