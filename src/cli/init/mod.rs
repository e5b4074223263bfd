//! `runbook init`: writes a small working project.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use super::{Exit, fail};
use crate::report::Console;
use crate::value::{Error, Result};

const FILES: &[(&str, &str)] = &[
    ("ansible.cfg", "[defaults]\nroles_path = roles\n"),
    ("playbooks/site.yml", include_str!("site.yml")),
    ("inventories/prod/hosts.yml", include_str!("hosts.yml")),
    ("roles/greeting/tasks/main.yml", include_str!("tasks.yml")),
    ("roles/greeting/templates/greeting.txt.j2", "{{ greeting }} from {{ inventory_hostname }}\n"),
    (".github/workflows/deploy.yml", include_str!("../../../docs/ci/github.yml")),
];

/// What the sample playbook and the CI files leave in a checkout, and the usual name of a vault password's file.
const IGNORED: &[&str] = &["/.vault-password", "/approved.plan", "/plan.md", "/report.html", "/greeting.txt"];

#[derive(Args)]
pub(super) struct InitCommand {
    /// The directory to write the project to
    #[arg(default_value = ".")]
    directory: PathBuf,
}

impl InitCommand {
    pub(super) fn run(self) -> Exit {
        let console = Console::default();
        self.write(&console).map_or_else(|error| fail(&console, &error), |()| Exit::Success)
    }

    fn write(&self, console: &Console) -> Result<()> {
        if let Some(existing) =
            FILES.iter().map(|(name, _)| self.directory.join(name)).find(|path| path.symlink_metadata().is_ok())
        {
            return Err(Error::new(format!("`{}` exists already, so nothing is written", existing.display())));
        }
        // This comes first, because an existing file can be one that cannot be written.
        let ignore_file = self.directory.join(".gitignore");
        let done = std::fs::create_dir_all(&self.directory).and_then(|()| extend_ignore_file(&ignore_file));
        if let Some(verb) = done.map_err(|cause| write_error(&ignore_file, &cause))? {
            console.print(&format!("{verb} {}", ignore_file.display()));
        }
        for (name, text) in FILES {
            let file = self.directory.join(name);
            let written =
                file.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&file, text));
            written.map_err(|cause| write_error(&file, &cause))?;
            console.print(&format!("wrote {}", file.display()));
        }
        console.print("\nIn that directory, try `runbook plan playbooks/site.yml -i inventories/prod`, then `apply`.");
        Ok(())
    }
}

/// Appends the patterns that the file neither has nor negates. Returns what was done to it, in a word for the user.
fn extend_ignore_file(file: &Path) -> io::Result<Option<&'static str>> {
    let (existing, verb) = match std::fs::read(file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => (String::new(), "wrote"),
        bytes => (String::from_utf8_lossy(&bytes?).into_owned(), "extended"),
    };
    let is_listed = |pattern: &str| {
        existing.lines().any(|line| line.trim_start_matches('!').trim_matches('/') == pattern.trim_matches('/'))
    };
    let missing: Vec<_> = IGNORED.iter().copied().filter(|pattern| !is_listed(pattern)).collect();
    if missing.is_empty() {
        return Ok(None);
    }
    let separator = if existing.is_empty() || existing.ends_with('\n') { "" } else { "\n" };
    writeln!(OpenOptions::new().append(true).create(true).open(file)?, "{separator}{}", missing.join("\n"))?;
    Ok(Some(verb))
}

fn write_error(file: &Path, cause: &io::Error) -> Error {
    Error::new(format!("cannot write `{}`: {cause}", file.display()))
}
