//! Keeping a claim alive for as long as its command.
//!
//! A claim dies with the process that holds it. So the process that the user starts, the wrapper,
//! holds none: it starts this program again as a supervisor, which claims, runs the command and
//! records the outcome, whatever becomes of the wrapper.

use std::ffi::c_int;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::exit::{Exit, Result};
use crate::os;

/// Signals that are noted instead of ending the process.
pub struct CaughtSignals(Arc<AtomicUsize>);

impl CaughtSignals {
    pub fn catch(signals: &[c_int]) -> Result<Self> {
        let latest = Arc::new(AtomicUsize::new(0));
        // Catching a signal that `nohup` ignores would make it fatal to the command again.
        for &signal in signals.iter().filter(|&&signal| !os::is_ignored(signal)) {
            let number = signal.unsigned_abs() as usize;
            signal_hook::flag::register_usize(signal, latest.clone(), number)?;
        }
        Ok(Self(latest))
    }

    pub fn signal(&self) -> Option<c_int> {
        c_int::try_from(self.0.load(Ordering::SeqCst)).ok().filter(|&signal| signal != 0)
    }

    /// Dies of the signal that was caught, if any, so that a shell's loop stops too.
    pub fn reraise(&self) -> Result<()> {
        Ok(self.signal().map_or(Ok(()), signal_hook::low_level::emulate_default_handler)?)
    }
}

/// Does `work` if this process is the supervisor for `wrapper`, and otherwise starts one.
pub fn supervise(wrapper: Option<u32>, work: impl FnOnce(&Supervisor) -> Result) -> Result {
    let Some(wrapper) = wrapper else { return start_supervisor() };
    let for_wrapper = |Exit(code)| Exit(os::code_for_wrapper(code));
    CaughtSignals::catch(os::STOP_SIGNALS)
        .and_then(|caught| work(&Supervisor { wrapper, caught }))
        .map(for_wrapper)
        .map_err(|error| for_wrapper(error.exit).because(error.message))
}

/// The wrapper's whole job.
fn start_supervisor() -> Result {
    // The supervisor gets these too, and has something to say before the prompt returns.
    let caught = CaughtSignals::catch(os::KEYBOARD_SIGNALS)?;
    let status = Command::new(std::env::current_exe()?)
        .arg(format!("--supervised-by={}", std::process::id()))
        .args(std::env::args_os().skip(1))
        .status()?;
    if os::supervisors_status(status) != Some(0) {
        caught.reraise()?;
    }
    os::supervisors_status(status).map(Exit).ok_or_else(|| {
        Exit::IN_DOUBT.because(format_args!(
            "the supervisor was killed ({status}); work that it had begun is in doubt, \
             and may still be running"
        ))
    })
}

pub struct Supervisor {
    wrapper: u32,
    caught: CaughtSignals,
}

impl Supervisor {
    /// Whether to begin no more work. Work that has begun is always seen through.
    pub fn should_stop(&self) -> bool {
        self.caught.signal().is_some() || os::has_lost_parent(self.wrapper)
    }
}
