//! What a new user starts with.

use crate::support::{Project, Run};

#[test]
fn a_new_project_converges_and_is_never_overwritten() {
    let project = Project::new(&[]);
    assert_eq!(project.run("init").code, 0);
    for changed in ["changed=1", "changed=0"] {
        let run = project.run("apply playbooks/site.yml -i inventories/prod");
        assert!(run.code == 0 && run.output.contains(changed), "{}", run.output);
    }
    let read = |name| std::fs::read_to_string(project.path().join(name)).expect("the file is there");
    assert_eq!(read("greeting.txt"), "Hello from here\n");
    project.write("playbooks/site.yml", "mine");
    assert_eq!((project.run("init").code, read("playbooks/site.yml").as_str()), (1, "mine"));
}

#[test]
fn git_ignores_what_a_run_leaves_and_an_existing_ignore_file_loses_nothing() {
    let own: &[u8] = b"# caf\xe9\r\n!plan.md\r\napproved.plan\r\n*.log";
    for existing in [None, Some(own)] {
        let project = Project::new(&[]);
        existing.inspect(|bytes| project.write(".gitignore", bytes));
        project.run("init").exits(0).says(if existing.is_some() {
            "extended ./.gitignore"
        } else {
            "wrote ./.gitignore"
        });
        assert!(std::fs::read(project.path().join(".gitignore")).unwrap().starts_with(existing.unwrap_or_default()));
        let git = |arguments: &str| Run::from(project.isolated("git").args(arguments.split(' ')).output().unwrap());
        git("init").exits(0);
        git("add .").exits(0);
        project
            .run("plan playbooks/site.yml -i inventories/prod --out approved.plan --report markdown=plan.md")
            .exits(0);
        project.run("apply playbooks/site.yml -i inventories/prod").exits(0);
        project.write("run.log", "");
        // The project is also the home directory, which holds the journal.
        let untracked = git("ls-files --others --exclude-standard --exclude=/.local").output;
        assert_eq!(untracked, if existing.is_some() { "plan.md\n" } else { "run.log\n" });
    }
}

#[test]
fn each_command_has_a_man_page() {
    let project = Project::new(&[]);
    assert_eq!(project.run("man pages").code, 0);
    let page = std::fs::read_to_string(project.path().join("pages/runbook-apply.1")).expect("the page is there");
    assert!(page.contains(r"\-\-shard"), "{page}");
}
