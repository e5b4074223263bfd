//! A running Helm, which gets to record its release as failed if its task is given up.

use std::io;
use std::process::{Output, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

const TIME_TO_STOP: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(10);

/// It keeps its pipes to the end: Helm says that it stops before it does, and would die of a closed one.
struct Running(Child);

pub(super) async fn run(command: &mut Command, input: &str) -> io::Result<Output> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut running = Running(command.spawn()?);
    let child = &mut running.0;
    let stdin = child.stdin.take();
    // A program that does not read its input says why in its own output.
    let feed = async { stdin?.write_all(input.as_bytes()).await.ok() };
    let (_, stdout, stderr) = tokio::join!(feed, all_of(&mut child.stdout), all_of(&mut child.stderr));
    Ok(Output { status: child.wait().await?, stdout: stdout?, stderr: stderr? })
}

async fn all_of(pipe: &mut Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

impl Drop for Running {
    /// Killed outright, Helm leaves the release pending, and refuses every later upgrade.
    /// This blocks, because Helm's kubeconfig is removed next.
    fn drop(&mut self) {
        let Some(id) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) else { return };
        kill_process(id, Signal::TERM).ok();
        let deadline = Instant::now() + TIME_TO_STOP;
        while matches!(self.0.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(PAUSE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Command, PAUSE, io, run};

    #[tokio::test]
    async fn a_program_that_is_given_up_gets_to_tidy_up() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let script = "trap 'echo cancelled; : >tidied; exit' TERM; : >ready; while :; do sleep 0.01; done";
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(&folder);
        let ready = async {
            while !folder.path().join("ready").exists() {
                tokio::time::sleep(PAUSE).await;
            }
        };
        tokio::select! { ended = run(&mut command, "") => panic!("{ended:?}"), () = ready => {} }
        assert!(folder.path().join("tidied").exists());
        Ok(())
    }
}
