//! `--fail-on`: turns findings into an exit code.

use std::process::ExitCode;

use super::console::Console;
use crate::analyzer::Severity;
use crate::report::Tally;

#[derive(clap::Args)]
#[command(next_help_heading = "Diagnoses")]
pub struct Gate {
    /// Exit with 1 if a diagnosis is at least this severe
    #[arg(long, env = "NATSLEUTH_FAIL_ON", value_name = "SEVERITY")]
    fail_on: Option<Severity>,
}

impl Gate {
    pub fn is_set(&self) -> bool {
        self.fail_on.is_some()
    }

    pub fn verdict(&self, tally: &Tally, console: &Console) -> ExitCode {
        match self.fail_on {
            Some(severity) if tally.worst() >= Some(severity) => {
                console.say(format_args!("failing because of --fail-on {severity}"));
                ExitCode::FAILURE
            }
            _ => ExitCode::SUCCESS,
        }
    }
}
