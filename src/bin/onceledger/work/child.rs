//! A child process, whose output is passed on and recorded as it comes.

use std::io::{self, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;

use parking_lot::Mutex;

use super::echo::Echo;
use super::transcript::{Chunk, Recording, Stream};

/// Output with no line ending is held back for no more than this many bytes.
const LONGEST_LINE: usize = 1 << 20;

pub fn start(mut command: Command, has_input: bool) -> io::Result<Child> {
    let input = if has_input { Stdio::piped() } else { Stdio::inherit() };
    command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
}

/// Returns once the child has ended, and whatever it started has closed its output too. The
/// output is `None` if it took more than `limit` bytes.
pub fn follow(
    mut child: Child,
    input: Option<&[u8]>,
    echo: &Echo,
    limit: usize,
) -> io::Result<(ExitStatus, Option<Vec<Chunk>>)> {
    let recording = Mutex::new(Recording::new(limit));
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    thread::scope(|threads| {
        if let (Some(mut stdin), Some(input)) = (stdin, input) {
            // A command is free to end without reading its input.
            threads.spawn(move || stdin.write_all(input));
        }
        threads.spawn(|| relay(stderr, Stream::Stderr, echo, &recording));
        relay(stdout, Stream::Stdout, echo, &recording);
    });
    Ok((child.wait()?, recording.into_inner().finish()))
}

fn relay(pipe: Option<impl Read>, stream: Stream, echo: &Echo, recording: &Mutex<Recording>) {
    let Some(mut pipe) = pipe else { return };
    let (mut buffer, mut unsent) = (vec![0; 32 << 10], Vec::new());
    loop {
        let bytes = match pipe.read(&mut buffer) {
            Ok(0) => break,
            Ok(len) => &buffer[..len],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(_) => break recording.lock().lose(),
        };
        // Held while echoing, so that a replay interleaves the streams as the first run did.
        let mut recording = recording.lock();
        recording.push(stream, bytes);
        unsent.extend_from_slice(bytes);
        let ready = if echo.by_line() && unsent.len() < LONGEST_LINE {
            memchr::memrchr(b'\n', bytes).map_or(0, |at| unsent.len() - bytes.len() + at + 1)
        } else {
            unsent.len()
        };
        echo.write(stream, unsent.drain(..ready).as_slice());
    }
    if !unsent.is_empty() {
        unsent.push(b'\n');
        echo.write(stream, &unsent);
    }
}
