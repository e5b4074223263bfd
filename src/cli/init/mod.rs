//! `runbook init`: writes a small working project.

use std::path::PathBuf;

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
        for (name, text) in FILES {
            let file = self.directory.join(name);
            let written =
                file.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&file, text));
            written.map_err(|cause| Error::new(format!("cannot write `{}`: {cause}", file.display())))?;
            console.print(&format!("wrote {}", file.display()));
        }
        console.print("\nIn that directory, try `runbook plan playbooks/site.yml -i inventories/prod`, then `apply`.");
        Ok(())
    }
}
