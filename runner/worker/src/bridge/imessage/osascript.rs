//! Sending through Messages. The script never changes: all that varies is an argument.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use hookwake_chats::bridge::Task;
use hookwake_chats::{Done, Fault, FaultKind, PostResult};
use hookwake_core::text::head;
use hookwake_files as files;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::{IMessage, now};
use crate::bridge::link::LocalFile;

const SCRIPT: &str = r#"on run argv
    set chatId to item 1 of argv
    set content to item 2 of argv
    if (count of argv) > 2 then set content to (POSIX file (item 3 of argv)) as alias
    tell application "Messages"
        if exists chat id chatId then
            send content to chat id chatId
        else
            set AppleScript's text item delimiters to ";"
            send content to participant (last text item of chatId) of (first account whose service type is iMessage)
        end if
    end tell
end run
"#;
const TIMEOUT: Duration = Duration::from_secs(20);
/// Messages reads a file some time after it has been told to send it.
const FILES_STAY: Duration = Duration::from_secs(24 * 60 * 60);
const NOT_AUTHORIZED: &str = "-1743";

impl IMessage {
    pub(in crate::bridge) async fn post(&self, task: &Task, mut files: Vec<LocalFile>) -> PostResult {
        let Some(post) = &task.post else { return Ok(Done::default()) };
        let (handle, text, file) = (&task.address, post.text.replace('\0', ""), files.pop());
        // A chat's id starts with a letter, which keeps osascript from reading the later arguments as options.
        let chat = self
            .database
            .chat_with(handle.clone(), self.takes_sms)
            .await
            .ok()
            .flatten()
            .unwrap_or_else(|| format!("iMessage;-;{handle}"));
        let staged = file.as_ref().map(|file| self.stage(file)).transpose();
        let staged =
            staged.map_err(|error| Fault::passing(format!("the file cannot be put where Messages reads: {error}")))?;
        self.echoes.expect(handle, file.as_ref().map_or(&text, |file| &file.name), now());

        let mut command = Command::new(&self.osascript);
        command.args(["-", &chat, &text]).args(staged).kill_on_drop(true);
        command
            .env_clear()
            .envs(["PATH", "HOME", "USER"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        let run = async {
            let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
            if let Some(mut stdin) = child.stdin.take() {
                // If osascript has ended already, its status says why.
                let _ = stdin.write_all(SCRIPT.as_bytes()).await;
            }
            child.wait_with_output().await
        };
        let ended =
            tokio::time::timeout(TIMEOUT, run).await.map_err(|_| Fault::passing("Messages did not answer in time"))?;
        let ended =
            ended.map_err(|error| Fault::refused(format!("{} does not start: {error}", self.osascript.display())))?;
        match String::from_utf8_lossy(&ended.stderr).trim() {
            _ if ended.status.success() => Ok(Done::default()),
            said if said.contains(NOT_AUTHORIZED) => Err(Fault::new(
                FaultKind::Auth,
                "allow the runner to control Messages, under System Settings > Privacy & Security > Automation",
            )),
            said => Err(Fault::passing(format!("osascript failed: {}", head(said, 300)))),
        }
    }

    /// Messages is sandboxed, and reads files only from folders of its own.
    fn stage(&self, file: &LocalFile) -> io::Result<PathBuf> {
        let all = self.attachments().join("hookwake");
        files::make_private_dir(&all)?;
        for earlier in std::fs::read_dir(&all)?.flatten() {
            let modified = earlier.metadata().and_then(|found| found.modified());
            if modified.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > FILES_STAY)) {
                // An entry that cannot be removed, such as Finder's own file, is no reason to fail a post.
                let _ = std::fs::remove_dir_all(earlier.path());
            }
        }
        let name = std::path::Path::new(&file.name).file_name().unwrap_or("file".as_ref());
        let path = tempfile::Builder::new().prefix("send-").tempdir_in(all)?.keep().join(name);
        std::fs::write(&path, &file.bytes).map(|()| path)
    }
}
